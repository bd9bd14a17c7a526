// Precedes the generated formulas and every kernel. A work-group has SIDE x SIDE items.

#define GROUP_SIZE (SIDE * SIDE)
#define INLINE static inline __attribute__((always_inline))
#define ITEM_INDEX (int)get_local_id(0)
#define GROUP_INDEX (int)get_group_id(0)
#define GROUP_COUNT (int)get_num_groups(0)
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
