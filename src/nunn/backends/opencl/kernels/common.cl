// A kernel reads its arguments from `p`. It processes `p.count` samples from index `p.first`.
// Surplus work-groups do not return before a row loop's barriers, which PoCL 3 miscompiles.

#define FOR_EACH_ITEM(index, size) for (int index = ITEM_INDEX; index < (size); index += GROUP_SIZE)
#define UNROLL(index, size) _Pragma("unroll") for (int index = 0; index < (size); index++)
#define REDUCE(value, is_sum) reduce_group(shared->reduction, value, is_sum)

// The first layer reads the chunk's inputs; the others read the batch's activations.
#define BATCH_INPUTS (p.inputs + get_offset(p.is_first_layer ? p.first : 0, p.input_stride, 0))

INLINE size_t get_offset(int row, int stride, int column) { return (size_t)row * stride + column; }

// Returns the sum or the maximum of all work-items' values to each of them.
INLINE float reduce_group(local float *values, float value, bool is_sum)
{
    values[ITEM_INDEX] = value;
    BARRIER();
    value = values[0];
    for (int index = 1; index < GROUP_SIZE; index++)
        value = is_sum ? value + values[index] : fmax(value, values[index]);
    BARRIER();
    return value;
}

// result[row][column] is the sum over k of left[row][k] * right[k][column]. A kernel that defines
// `get_product` also defines `load_cell` and `store_cell`, which fuse its elementwise work.
typedef struct {
    global const float *left, *right;
    int left_stride, right_stride, row_count, column_count, term_count;
} Product;

INLINE float get_dropout_factor(Arguments p, int sample, int neuron)
{
#if HAS_DROPOUT
    global const uint *key = p.dropout_keys + 2 * p.layer_index;
    const uint bits = hash_counter(key[0], key[1], p.positions[p.first] + sample, neuron);
    return bits >= p.dropout_threshold ? p.dropout_scale : 0;
#else
    return 1;
#endif
}
