"""A counter-based random generator: a hash of (key, row, column).

It has no state, so every back end computes the same numbers in any order, where it needs them.
The integer functions run on uint32 arrays and can be traced (`core.tracing`).
"""

import math
from typing import Any

import numpy as np

from nunn.core.arrays import Array

Key = tuple[int, int]  # Two uint32 values that select an independent stream.

# The sum of four uniform bytes is close to normal, with this mean and standard deviation.
BYTE_SUM_MEAN, BYTE_SUM_STD = 510, math.sqrt(4 * (256**2 - 1) / 12)


def hash_counter(key_0: Any, key_1: Any, row: Any, column: Any) -> Any:
    """Return 32 random bits. Each row has 64 bits of its own, so no two rows overlap."""
    return _mix_bits(_mix_bits(_mix_bits(row + key_0) + column) ^ _mix_bits(row + key_1))


def sum_bytes(bits: Any) -> Any:
    pairs = (bits & 0x00FF00FF) + ((bits >> 8) & 0x00FF00FF)
    return (pairs & 0xFFFF) + (pairs >> 16)


def draw_bits(key: Key, rows: Array, column_count: int) -> Array:
    columns = np.arange(column_count, dtype=np.uint32)
    return hash_counter(*key, rows.astype(np.uint32)[:, None], columns)


def draw_normal(key: Key, rows: Array, column_count: int) -> Array:
    """Return approximately standard normal float32 values, bounded by 3.5."""
    sums = sum_bytes(draw_bits(key, rows, column_count)).astype(np.float32)
    return (sums - BYTE_SUM_MEAN) / BYTE_SUM_STD


def get_dropout_threshold(dropout: float) -> int:
    """A neuron is kept if its bits, as a uint32, are at least this."""
    return int(dropout * 2**32)


def draw_dropout_mask(key: Key, rows: Array, neuron_count: int, dropout: float) -> Array:
    # Inverted dropout: kept neurons are scaled up, so prediction needs no correction.
    is_kept = draw_bits(key, rows, neuron_count) >= get_dropout_threshold(dropout)
    return is_kept * np.float32(1 / (1 - dropout))


def draw_key(rng: np.random.Generator) -> Key:
    return divmod(int(rng.bit_generator.random_raw()), 2**32)


def _mix_bits(bits: Any) -> Any:
    # A bijective xorshift-multiply mixer, with the constants of MurmurHash3's finaliser.
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)
