"""The processor that the kernels are compiled for, and the tile sizes that follow from it."""

import ctypes
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import llvmlite.binding as llvm

from nunn.errors import NunnError

CACHE_LINE_BYTES, LINE_FLOATS = 64, 16
DEFAULT_CACHE_SIZES = (32 * 1024, 512 * 1024)


class Target(NamedTuple):
    cpu: str
    features: str
    lane_count: int  # float32 values per vector register.
    register_count: int


# The values of `NUNN_CPU_TARGET`, for code that does not use all the features of the host.
BASELINE_TARGETS = {
    "sse2": Target("x86-64", "", 4, 16),
    "avx2": Target("x86-64-v3", "", 8, 16),
    "avx512": Target("x86-64-v4", "", 16, 32),
    "neon": Target("generic", "+neon", 4, 32),
}


def detect_target() -> Target:
    if name := os.environ.get("NUNN_CPU_TARGET"):
        if name not in BASELINE_TARGETS:
            raise NunnError(
                f"NUNN_CPU_TARGET must be one of {', '.join(BASELINE_TARGETS)}, not {name!r}"
            )
        return BASELINE_TARGETS[name]
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on some Arm systems; the CPU's name implies them.
        features = ""
    enabled = features.split(",")
    name = "avx512" if "+avx512f" in enabled else "avx2" if "+avx" in enabled else "sse2"
    is_x86 = llvm.get_process_triple().startswith("x86_64")
    baseline = BASELINE_TARGETS[name if is_x86 else "neon"]
    return baseline._replace(cpu=llvm.get_host_cpu_name(), features=features)


@cache
def read_cache_sizes() -> tuple[int, int]:
    """Return the bytes of a core's L1 data cache and L2 cache, or typical sizes if unknown."""
    sizes = list(DEFAULT_CACHE_SIZES)
    if sys.platform == "darwin":
        for index, name in enumerate((b"hw.l1dcachesize", b"hw.l2cachesize")):
            value, length = ctypes.c_int64(), ctypes.c_size_t(8)
            ctypes.CDLL(None).sysctlbyname(
                name, ctypes.byref(value), ctypes.byref(length), None, ctypes.c_size_t(0)
            )
            sizes[index] = value.value or sizes[index]
    for level, index in enumerate((0, 2)):  # Linux lists the L1 instruction cache as index1.
        with suppress(OSError, ValueError):
            text = Path(f"/sys/devices/system/cpu/cpu0/cache/index{index}/size").read_text()
            sizes[level] = int(text.rstrip("K\n")) * 1024 or sizes[level]
    return sizes[0], sizes[1]


TARGET = detect_target()
LANES, REGISTER_COUNT = TARGET.lane_count, TARGET.register_count
VECTOR_BYTES = 4 * LANES

# Widths are in vectors. A row of a panel fits in the registers, and is at most 10 cache lines.
PANEL_WIDTH = min(REGISTER_COUNT - 4, 16, 640 // VECTOR_BYTES)
# A tile needs a register per accumulator, per vector of its width, and for one broadcast factor.
DENSE_TILE_WIDTH = 3 if REGISTER_COUNT == 16 else 4
DENSE_TILE_HEIGHTS = tuple(
    min(8, (REGISTER_COUNT - 1 - width) // width) if width <= DENSE_TILE_WIDTH else 1
    for width in range(1, PANEL_WIDTH + 1)
)
DOT_TILE_HEIGHT, DOT_TILE_WIDTH = 3, 4  # Rows of each operand, in a tile of dot products.
# See `kernels.groups`. The rows of a batch, as wide as this tile, should fit the L1 cache.
GROUP_SIZE = 3
GROUP_TILE_WIDTH = min((REGISTER_COUNT - GROUP_SIZE - 1) // GROUP_SIZE, 8, 320 // VECTOR_BYTES)


def count_vectors(float_count: int) -> int:
    return -(-float_count // LANES)


def round_up(count: int, multiple: int = LANES) -> int:
    return -(-count // multiple) * multiple
