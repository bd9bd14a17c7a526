// Sums one metric over a chunk's samples, in a fixed order.

typedef struct { float reduction[GROUP_SIZE]; } Shared;

INLINE void run(Arguments p, local Shared *shared)
{
    float sum = 0;
    FOR_EACH_ITEM(sample, p.count)
        sum += p.metrics[get_offset(sample, p.metric_count, GROUP_INDEX)];
    sum = REDUCE(sum, true);
    if (ITEM_INDEX == 0)
        p.sums[get_offset(p.first / p.chunk_size, p.metric_count, GROUP_INDEX)] = sum;
}
