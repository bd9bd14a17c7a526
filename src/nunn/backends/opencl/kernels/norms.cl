// The largest magnitude in one work-group's part of a layer's parameters, or NaN; and the sum of
// its squared weights.

typedef struct { float reduction[GROUP_SIZE]; } Shared;

INLINE void run(Arguments p, local Shared *shared)
{
    const int size = p.neuron_count * p.input_stride;
    float maximum = 0, nan_sum = 0, square_sum = 0;
    for (int i = GROUP_INDEX * GROUP_SIZE + ITEM_INDEX; i < size; i += GROUP_COUNT * GROUP_SIZE) {
        const float value = p.state[i];
        maximum = fmax(maximum, fabs(value));
        nan_sum += isnan(value) ? value : 0;
        square_sum += i % p.input_stride < p.input_count ? value * value : 0;
    }
    maximum = REDUCE(maximum, false);
    nan_sum = REDUCE(nan_sum, true);
    square_sum = REDUCE(square_sum, true);
    if (ITEM_INDEX == 0) {
        global float *norms = p.norms + 2 * (p.layer_index * GROUP_COUNT + GROUP_INDEX);
        norms[0] = maximum + nan_sum;
        norms[1] = square_sum;
    }
}
