"""Memory for the kernels: zeroed, aligned to cache lines, and alive as long as its arena."""

import math

import numpy as np
from numpy.typing import DTypeLike

from nunn.backends.cpu.target import CACHE_LINE_BYTES, round_up
from nunn.core.arrays import Array

HUGE_PAGE_BYTES = 2 * 1024**2
SMALL_BLOCK_BYTES = 256 * 1024


class Arena:
    """A bump allocator. NumPy requests huge pages for large blocks, and on them a working set
    maps evenly to the cache sets. Clearing one takes long, so the first block is a small one."""

    def __init__(self) -> None:
        self._blocks: list[Array] = []
        self._free = np.empty(0, np.uint8)

    def allocate(self, *shape: int, dtype: DTypeLike = np.float32) -> Array:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        # Kernels may read past the end. The gap also prevents false sharing.
        reserved = round_up(size, CACHE_LINE_BYTES) + 2 * CACHE_LINE_BYTES
        if reserved > len(self._free):
            is_small = not self._blocks and reserved <= SMALL_BLOCK_BYTES
            alignment = CACHE_LINE_BYTES if is_small else HUGE_PAGE_BYTES
            capacity = SMALL_BLOCK_BYTES if is_small else max(reserved, 2 * HUGE_PAGE_BYTES)
            self._blocks.append(block := np.empty(capacity + alignment, np.uint8))
            self._free = block[-get_address(block) % alignment :]
        memory, self._free = self._free[:reserved], self._free[reserved:]
        memory.fill(0)
        return np.ndarray(shape, dtype, memory)

    def copy_array(self, array: Array) -> Array:
        copy = self.allocate(*array.shape, dtype=array.dtype)
        copy[...] = array
        return copy

    def allocate_matrix(self, *shape: int, dtype: DTypeLike = np.float32) -> Array:
        """Rows are an odd number of cache lines apart, so a column uses all the cache sets."""
        items_per_line = CACHE_LINE_BYTES // np.dtype(dtype).itemsize
        line_count = -(-shape[-1] // items_per_line) | 1
        return self.allocate(*shape[:-1], line_count * items_per_line, dtype=dtype)[
            ..., : shape[-1]
        ]


def get_address(array: Array) -> int:
    return array.ctypes.data
