"""The matrix of a table's numbers: its memory order and its dtype."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nunn.core.arrays import PIXEL_MAX, Array
from nunn.core.scaling import MIN_PIXEL_COUNT

MAX_FLOAT32_INTEGER = 2**24
MAX_FLOAT64_CELL_COUNT = 2**22  # A larger table is float32, unless that would round integers.
MAX_PREALLOCATED_CELL_COUNT = 2**28


class MatrixBuilder:
    """Concatenates batches of rows. If `capacity` rows suffice, each is copied only once."""

    def __init__(self, capacity: int, column_count: int) -> None:
        capacity = min(capacity, MAX_PREALLOCATED_CELL_COUNT // column_count)
        self._buffer = allocate_matrix(capacity, column_count, np.uint8)
        self._has_large_values = False
        self.matrix = self._buffer[:0]

    def append_rows(self, rows: Array) -> None:
        start, stop = len(self.matrix), len(self.matrix) + len(rows)
        dtype = np.promote_types(self.matrix.dtype, rows.dtype)
        if dtype == np.float64:
            low, high = np.fmin.reduce(rows, None, float), np.fmax.reduce(rows, None, float)
            self._has_large_values |= bool(max(-low, high) > MAX_FLOAT32_INTEGER)
            if self.matrix.size >= MAX_FLOAT64_CELL_COUNT and not self._has_large_values:
                dtype = np.dtype(np.float32)
        if stop > len(self._buffer) or dtype != self.matrix.dtype:
            capacity = len(self._buffer) if stop <= len(self._buffer) else 2 * stop
            self._buffer = allocate_matrix(capacity, rows.shape[1], dtype)
            self._buffer[:start] = self.matrix
        self._buffer[start:stop] = rows
        self.matrix = self._buffer[:stop]


def allocate_matrix(row_count: int, column_count: int, dtype: DTypeLike) -> Array:
    """Return zeros. Pixels are used by row, and the values of a narrower table by column."""
    return np.zeros(
        (row_count, column_count), dtype, "F" if column_count < MIN_PIXEL_COUNT else "C"
    )


def convert_arrow_numbers(batch: Any, destination: Array) -> Array:
    """Return a record batch of floats, with NaN for null, in the memory order of `destination`."""
    return np.asarray(batch.to_tensor(null_to_nan=True, row_major=destination.flags.c_contiguous))


def narrow_dtype(values: Array) -> Array:
    """Return `values` as uint8 if that is exact, and otherwise as floats."""
    if values.dtype == np.uint8 or not values.size:
        return values
    has_fractions = values.dtype.kind == "f" and (values[0] != np.rint(values[0])).any()
    if not has_fractions and values.min() >= 0 and values.max() <= PIXEL_MAX:
        narrowed = values.astype(np.uint8)
        if values.dtype.kind == "u" or (narrowed == values).all():
            return narrowed
    return values if values.dtype.kind == "f" else values.astype(np.float64)
