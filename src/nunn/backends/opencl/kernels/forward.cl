// A layer's pre-activations and activations: [sample][neuron], summed over its inputs.

#define LEFT_IS_K_MAJOR 1
#define RIGHT_IS_K_MAJOR 1

typedef float Cell;

INLINE Product get_product(Arguments p)
{
    const Product product = {
        BATCH_INPUTS, p.state, p.input_stride, p.input_stride,
        p.count, p.neuron_count, p.input_count + 1};
    return product;
}

INLINE Cell load_cell(Arguments p, int sample, int neuron)
{
    return get_dropout_factor(p, sample, neuron);
}

INLINE void store_cell(Arguments p, int sample, int neuron, float z, Cell dropout_factor)
{
    const size_t offset = get_offset(sample, p.stride, neuron);
    p.pre_activations[offset] = z;
#if IS_HIDDEN
    p.activations[offset] = activate(z) * dropout_factor;
    if (neuron == p.neuron_count - 1)
        p.activations[offset + 1] = 1;
#endif
}
