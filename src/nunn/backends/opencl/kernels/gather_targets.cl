// Copies a chunk's targets to dense rows, with each sample's weight and position in the epoch.

typedef int Shared;

INLINE void run(Arguments p, local Shared *shared)
{
    const int sample = GROUP_INDEX, position = p.first + sample;
    if (sample >= p.count)
        return;
    const int row = p.has_order ? p.order[position] : position;
    FOR_EACH_ITEM(column, p.output_count)
        p.targets[get_offset(sample, p.output_count, column)] = p.has_class_indices
            ? p.source[row] == column : p.source[get_offset(row, p.output_count, column)];
    if (ITEM_INDEX == 0) {
        p.positions[sample] = position;
        p.sample_weights[sample] = p.has_weights ? p.source_weights[position] : 1;
    }
}
