// Copies a chunk's inputs to float32 rows, with a work-group per sample.

typedef struct { float field[2 * KNOT_COUNT * KNOT_COUNT]; } Shared;

#if HAS_DISTORTION
INLINE float get_pixel(Arguments p, size_t image, int y, int x)
{
    return y >= 0 && y < p.height && x >= 0 && x < p.width ? p.source[image + y * p.width + x] : 0;
}

// One pixel of `core.augmentation.distort_images`.
INLINE float distort_pixel(Arguments p, local Shared *shared, size_t image, int position, int index)
{
    const int y = index / p.output_width, x = index % p.output_width;
    float source[2];
    #pragma unroll
    for (int axis = 0; axis < 2; axis++) {
        global const float *affine = p.affine + get_offset(position, 6, 3 * axis);
        float displacement = 0;
        for (int row = 0; row < KNOT_COUNT; row++) {
            local const float *knots = shared->field + (axis * KNOT_COUNT + row) * KNOT_COUNT;
            float sum = 0;
            for (int column = 0; column < KNOT_COUNT; column++)
                sum += knots[column] * p.x_upsampling[x * KNOT_COUNT + column];
            displacement += p.y_upsampling[y * KNOT_COUNT + row] * sum;
        }
        source[axis] = affine[0] * x + affine[1] * y + affine[2] + displacement;
    }
    const int left = floor(source[0]), top = floor(source[1]);
    const float dx = source[0] - left, dy = source[1] - top;
    const float upper = get_pixel(p, image, top, left) * (1 - dx)
                      + get_pixel(p, image, top, left + 1) * dx;
    const float lower = get_pixel(p, image, top + 1, left) * (1 - dx)
                      + get_pixel(p, image, top + 1, left + 1) * dx;
    return rint(upper * (1 - dy) + lower * dy);
}
#endif

INLINE void run(Arguments p, local Shared *shared)
{
    const int position = p.first + GROUP_INDEX;
#if HAS_DISTORTION
    FOR_EACH_ITEM(index, 2 * KNOT_COUNT * KNOT_COUNT) {
        const uint bits = hash_counter(p.elastic_key[0], p.elastic_key[1], position, index);
        const float noise = ((float)sum_bytes(bits) - BYTE_SUM_MEAN) / BYTE_SUM_STD;
        shared->field[index] = p.elastic_std[0] * noise;
    }
    BARRIER();
#endif
    if (GROUP_INDEX >= p.count)
        return;
    const int sample = p.has_order ? p.order[position] : position;
    global float *inputs = p.inputs + get_offset(GROUP_INDEX, p.input_stride, 0);
#if HAS_DISTORTION
    const size_t row = get_offset(sample, p.height * p.width, 0);
    FOR_EACH_ITEM(index, p.input_count)
        inputs[index] = distort_pixel(p, shared, row, position, index) / DIVISOR;
#else
    FOR_EACH_ITEM(index, p.input_count)
        inputs[index] = p.source[get_offset(sample, p.input_count, index)] / DIVISOR;
#endif
    if (ITEM_INDEX == 0)
        inputs[p.input_count] = 1;
}
