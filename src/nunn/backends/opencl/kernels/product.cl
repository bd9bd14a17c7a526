// The matrix product. A work-group of SIDE x SIDE items computes a TILE x TILE block,
// with ITEM_TILE x ITEM_TILE results per item. It stages DEPTH terms at a time in local memory.

#define TILE (SIDE * ITEM_TILE)
#define DEPTH (4 * SIDE / ITEM_TILE)
#define LOAD_COUNT (TILE * DEPTH / GROUP_SIZE)
// The padding avoids bank conflicts, and keeps an item's rows aligned as a vector.
#define STRIDE (TILE + (ITEM_TILE < 4 ? ITEM_TILE : 4))

// Adjacent items load adjacent addresses in either layout.
#define TILE_INDEX(i, is_k_major) (int)((is_k_major) ? (i) / DEPTH : (i) % TILE)
#define TERM_INDEX(i, is_k_major) (int)((is_k_major) ? (i) % DEPTH : (i) / TILE)
#define OFFSET(index, k, stride, is_k_major) \
    ((is_k_major) ? get_offset(index, stride, k) : get_offset(k, stride, index))

typedef struct __attribute__((aligned(16))) {
    float left[DEPTH][STRIDE], right[DEPTH][STRIDE];
} Shared;

INLINE void run(Arguments p, local Shared *shared)
{
    const Product m = get_product(p);
    const uint item = ITEM_INDEX, x = item % SIDE, y = item / SIDE;
    const int tiles_per_row = (m.column_count + TILE - 1) / TILE;
    const int first_row = GROUP_INDEX / tiles_per_row * TILE;
    const int first_column = GROUP_INDEX % tiles_per_row * TILE;
    if (first_row >= m.row_count)
        return;

    float sums[ITEM_TILE][ITEM_TILE] = {{0}}, next_left[LOAD_COUNT], next_right[LOAD_COUNT];
    // Each iteration loads the next terms into registers while it multiplies the current ones.
    // Indices are clamped, because a GPU would serialise loads that are in branches.
    for (int start = 0; start < m.term_count + DEPTH; start += DEPTH) {
        #pragma unroll
        for (int load = 0; load < LOAD_COUNT; load++) {
            const uint i = item + load * GROUP_SIZE;
            int index = min(first_row + TILE_INDEX(i, LEFT_IS_K_MAJOR), m.row_count - 1);
            int k = min(start + TERM_INDEX(i, LEFT_IS_K_MAJOR), m.term_count - 1);
            next_left[load] = m.left[OFFSET(index, k, m.left_stride, LEFT_IS_K_MAJOR)];
            index = min(first_column + TILE_INDEX(i, RIGHT_IS_K_MAJOR), m.column_count - 1);
            k = min(start + TERM_INDEX(i, RIGHT_IS_K_MAJOR), m.term_count - 1);
            next_right[load] = m.right[OFFSET(index, k, m.right_stride, RIGHT_IS_K_MAJOR)];
        }
        if (start > 0) {
            #pragma unroll 8
            for (int k = 0; k < DEPTH; k++) {
                #pragma unroll
                for (int i = 0; i < ITEM_TILE; i++) {
                    const float factor = shared->left[k][y * ITEM_TILE + i];
                    #pragma unroll
                    for (int j = 0; j < ITEM_TILE; j++)
                        sums[i][j] += factor * shared->right[k][x + j * SIDE];
                }
            }
        }
        BARRIER();
        #pragma unroll
        for (int load = 0; load < LOAD_COUNT; load++) {
            const uint i = item + load * GROUP_SIZE;
            const int remaining = m.term_count - start;
            int k = TERM_INDEX(i, LEFT_IS_K_MAJOR);
            shared->left[k][TILE_INDEX(i, LEFT_IS_K_MAJOR)] = k < remaining ? next_left[load] : 0;
            k = TERM_INDEX(i, RIGHT_IS_K_MAJOR);
            shared->right[k][TILE_INDEX(i, RIGHT_IS_K_MAJOR)] = k < remaining ? next_right[load] : 0;
        }
        BARRIER();
    }

    #pragma unroll
    for (int i = 0; i < ITEM_TILE * ITEM_TILE; i++) {
        const int row = first_row + y * ITEM_TILE + i / ITEM_TILE;
        const int column = first_column + x + i % ITEM_TILE * SIDE;
        const float sum = sums[i / ITEM_TILE][i % ITEM_TILE];
        if (row < m.row_count && column < m.column_count)
            store_cell(p, row, column, sum, load_cell(p, row, column));
    }
}
