// A layer's gradient: [neuron][input], summed over the samples. It is applied, and never stored.

#define LEFT_IS_K_MAJOR 0
#define RIGHT_IS_K_MAJOR 0
#define STATE(index) p.state[get_offset(index * p.neuron_count + neuron, p.input_stride, input)]

typedef struct { float state[STATE_SIZE]; StepParameters step; } Cell;

INLINE Product get_product(Arguments p)
{
    const Product product = {
        p.deltas, BATCH_INPUTS, p.stride, p.input_stride,
        p.count ? p.neuron_count : 0, p.input_count + 1, p.count};
    return product;
}

INLINE Cell load_cell(Arguments p, int neuron, int input)
{
    Cell cell;
    for (int index = 0; index < STATE_SIZE; index++)
        cell.state[index] = STATE(index);
    cell.step = ((global const StepParameters *)p.steps)[p.positions[p.first] / p.batch_size];
    return cell;
}

INLINE void store_cell(Arguments p, int neuron, int input, float sum, Cell cell)
{
    apply_rule(cell.state, sum * (1.0f / p.count), cell.step, input == p.input_count);
    for (int index = 0; index < STATE_SIZE; index++)
        STATE(index) = cell.state[index];
}
