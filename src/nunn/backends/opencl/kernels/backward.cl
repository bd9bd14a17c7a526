// The deltas of a layer's inputs: [sample][input], summed over its neurons.

#define LEFT_IS_K_MAJOR 1
#define RIGHT_IS_K_MAJOR 0

typedef struct { float z, dropout_factor; } Cell;

INLINE Product get_product(Arguments p)
{
    const Product product = {
        p.deltas, p.state, p.stride, p.input_stride, p.count, p.input_count, p.neuron_count};
    return product;
}

INLINE Cell load_cell(Arguments p, int sample, int input)
{
    const size_t offset = get_offset(sample, p.input_stride, input);
    const Cell cell = {p.input_pre_activations[offset], get_dropout_factor(p, sample, input)};
    return cell;
}

INLINE void store_cell(Arguments p, int sample, int input, float gradient, Cell cell)
{
    const size_t offset = get_offset(sample, p.input_stride, input);
    p.input_deltas[offset] = backpropagate(cell.z, gradient * cell.dropout_factor);
}
