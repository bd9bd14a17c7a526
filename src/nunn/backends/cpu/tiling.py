"""The tile and block sizes of one product, from its shape, the registers and the caches."""

from functools import lru_cache

from nunn.backends.cpu.program import WORD_BITS
from nunn.backends.cpu.target import (
    DENSE_TILE_HEIGHTS,
    GROUP_TILE_WIDTH,
    LANES,
    LINE_FLOATS,
    PANEL_WIDTH,
    VECTOR_BYTES,
    count_vectors,
    read_cache_sizes,
)
from nunn.core.arrays import Array

# Per vector: an FMA in a tile, one with an operand from the L1 cache, and a load from the L2 cache.
FMA, LOADING_FMA, L2_LOAD = 0.55, 0.85, max(1, VECTOR_BYTES / 32) * 1.1
MIN_SPARSE_SIZE = 48  # With fewer inputs or neurons, skipping zeros costs more than it saves.
STRIP_BYTES = 4096
GRADIENT_DEPTH_BLOCK = 128  # A gradient's operands are strided, so deeper ones leave the cache.
MAX_DOT_ROW_COUNT = 10  # For more rows, transposing the weights is faster than dot products.


@lru_cache(256)
def choose_dense_tile(row_count: int, column_count: int) -> tuple[int, int]:
    """Return a tile's height in rows and width in vectors."""
    vector_count = count_vectors(column_count)

    def estimate_cycles(width: int) -> float:
        height = min(row_count, DENSE_TILE_HEIGHTS[width - 1])
        tile_count, remainder = divmod(vector_count, width)
        # An iteration is bound by the FMAs, by their latency, or by the loads.
        cycles = [
            max(4, height * size / 2, 0.7 * (height + size)) + 0.1 * size
            for size in (width, remainder)
        ]
        return (tile_count * cycles[0] + bool(remainder) * cycles[1]) / height

    width = min(range(1, min(vector_count, PANEL_WIDTH) + 1), key=estimate_cycles)
    return DENSE_TILE_HEIGHTS[width - 1], width


def choose_strip_height(row_count: int, column_count: int, is_depth_blocked: bool) -> int:
    """Return how many rows of a gradient to compute before they are applied."""
    height = choose_dense_tile(row_count, column_count)[0]
    size = STRIP_BYTES * (8 if is_depth_blocked else 1)  # To reuse each block of the depth.
    return min(row_count, height * max(1, size // (4 * column_count * height)))


def is_narrow_layer(input_count: int, neuron_count: int) -> bool:
    return neuron_count <= 16 and input_count >= 4 * LANES


def choose_depth_block(column_count: int) -> int:
    """Return how many rows of a panel fit the L1 cache, in whole words of a mask."""
    return WORD_BITS * max(1, read_cache_sizes()[0] // (WORD_BITS * 4 * column_count))


def choose_word_block() -> int:
    """Return how many words of 64 rows of a grouped tile fit the L1 cache."""
    return max(
        1, round(0.75 * read_cache_sizes()[0] / (WORD_BITS * GROUP_TILE_WIDTH * VECTOR_BYTES))
    )


def get_max_depth() -> int:
    """Return the depth, in vectors, at which a panel still stays in the L2 cache."""
    panel_bytes = min(read_cache_sizes()[1], 2**20) * 3 // 8
    row_count = panel_bytes // (PANEL_WIDTH * VECTOR_BYTES) // LINE_FLOATS * LINE_FLOATS
    return row_count // LANES


def get_max_sparse_density(row_count: int, column_count: int) -> float:
    width = count_vectors(column_count)
    return min(
        0.8, estimate_dense_cycles(row_count, width) / estimate_masked_cycles(row_count, width)
    )


def is_worth_masking(depth: int, column_count: int) -> bool:
    return min(depth, column_count) >= MIN_SPARSE_SIZE


def count_prefetched_planes(planes: Array, thread_count: int) -> int:
    """Prefetching parameters before their update pays only if they far exceed the caches."""
    return len(planes) if planes.nbytes > 12 * thread_count * read_cache_sizes()[1] else 0


def estimate_dense_cycles(row_count: int, width: float) -> float:
    # FMAs reach their peak rate only if enough rows share each load.
    return max(LOADING_FMA, width * max(FMA, L2_LOAD / row_count))


def estimate_masked_cycles(row_count: int, width: float) -> float:
    return max(5, 1 + width * (LOADING_FMA if row_count > 8 else L2_LOAD))
