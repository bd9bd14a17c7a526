// The last layer's outputs and deltas, with a work-group per sample, as softmax needs a whole row.
// With at most FUSED_OUTPUT_COUNT outputs, this also does that layer's forward and backward
// products, which take less time than their launches would.

#define FOR_EACH_COLUMN FOR_EACH_ITEM(column, column_count)
#define OUTPUT p.outputs[row + column]
#define TARGET (p.target_scale * (column == ITEM_INDEX ? target : p.targets[row + column]) \
                + p.target_offset)
#define FOR_EACH_OUTPUT UNROLL(j, FUSED_OUTPUT_COUNT)
#define WEIGHT p.state[get_offset(min(j, p.output_count - 1), p.input_stride, input)]
#if FUSED_OUTPUT_COUNT
#define PRE_ACTIVATION shared->sums[column][0]
#define DELTA shared->deltas[column] = p.deltas[get_offset(sample, p.stride, column)]
#else
#define PRE_ACTIVATION p.pre_activations[get_offset(sample, p.stride, column)]
#define DELTA p.deltas[get_offset(sample, p.stride, column)]
#endif

typedef struct {
    float reduction[GROUP_SIZE], deltas[FUSED_OUTPUT_COUNT + 1];
    float sums[FUSED_OUTPUT_COUNT + 1][GROUP_SIZE + 1];
} Shared;

INLINE void run(Arguments p, local Shared *shared)
{
    const bool is_active = GROUP_INDEX < p.count;
    const int sample = is_active ? GROUP_INDEX : 0, column_count = is_active ? p.output_count : 0;
    // Values for each item's first iteration are loaded early, to overlap their latencies.
    const size_t row = get_offset(p.first + sample, p.output_count, 0);
    const float sample_weight = p.sample_weights[p.first + sample];
    const float target = p.targets[row + min(ITEM_INDEX, p.output_count - 1)];
#if HAS_BACKWARD
    global const float *input_z = p.input_pre_activations + get_offset(sample, p.input_stride, 0);
    const float first_z = input_z[min(ITEM_INDEX, p.input_count - 1)];
#endif

#if FUSED_OUTPUT_COUNT
    float sums[FUSED_OUTPUT_COUNT] = {0};
    FOR_EACH_ITEM(input, p.input_count + 1) {
        const float value = BATCH_INPUTS[get_offset(sample, p.input_stride, input)];
        FOR_EACH_OUTPUT sums[j] += value * WEIGHT;
    }
    FOR_EACH_OUTPUT shared->sums[j][ITEM_INDEX] = sums[j];
    BARRIER();
    FOR_EACH_COLUMN
        for (int index = 1; index < GROUP_SIZE; index++)
            PRE_ACTIVATION += shared->sums[column][index];
#endif

    OUTPUT_FORMULAS

#if HAS_BACKWARD
    BARRIER();
    FOR_EACH_ITEM(input, is_active ? p.input_count : 0) {
        float gradient = 0;
        FOR_EACH_OUTPUT gradient += (j < p.output_count ? shared->deltas[j] : 0) * WEIGHT;
        p.input_deltas[get_offset(sample, p.input_stride, input)] = backpropagate(
            input == ITEM_INDEX ? first_z : input_z[input],
            gradient * get_dropout_factor(p, sample, input));
    }
#endif
}
