// One sample's terms of `core.metrics.compute_metric_sums`: [error, losses..., residuals...].

typedef struct { float reduction[GROUP_SIZE]; } Shared;

INLINE void run(Arguments p, local Shared *shared)
{
    const bool is_active = GROUP_INDEX < p.count;
    const int sample = GROUP_INDEX, column_count = is_active ? p.output_count : 0;
    global const float *outputs = p.outputs + get_offset(sample, p.output_count, 0);
    global const float *targets = p.targets + get_offset(sample, p.output_count, 0);
    global float *metrics = p.metrics + get_offset(sample, p.metric_count, 0);
    float losses[LOSS_COUNT] = {0}, label = 0, wrong_count = 0;
    FOR_EACH_ITEM(column, column_count) {
        const float a = outputs[column], target = targets[column];
        add_losses(losses, a, target);
        label += target * column;
        wrong_count += (a > p.threshold) != (target > p.threshold);
        if (p.is_regression) {
            metrics[1 + LOSS_COUNT + column] = (a - target) * (a - target);
            metrics[1 + LOSS_COUNT + p.output_count + column] = fabs(a - target);
        }
    }
    label = REDUCE(label, true);
    // As in argmax, the first of equal outputs is the prediction.
    const float output = outputs[p.has_class_indices ? (int)label : 0];
    wrong_count = p.has_class_indices ? 0 : wrong_count;
    FOR_EACH_ITEM(column, p.has_class_indices ? column_count : 0)
        wrong_count += outputs[column] > output || (outputs[column] == output && column < label);
    wrong_count = REDUCE(wrong_count, true);
    #pragma unroll
    for (int index = 0; index < LOSS_COUNT; index++)
        losses[index] = REDUCE(losses[index], true);
    if (is_active && ITEM_INDEX == 0) {
        metrics[0] = !p.is_regression && wrong_count > 0;
        for (int index = 0; index < LOSS_COUNT; index++)
            metrics[1 + index] = losses[index] * p.sample_weights[sample];
    }
}
