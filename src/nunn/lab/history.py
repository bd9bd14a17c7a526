"""A history of unbounded length in bounded memory, whose downsampling preserves the extremes."""

from collections.abc import Sequence

import numpy as np

from nunn.core.arrays import Array

MAX_BUCKET_COUNT = 256
MIN_BUCKET_WIDTH = 4  # A narrower bucket would keep all of its rows.


class DownsampledHistory:
    """Rows of a step number and `value_count` values. One thread may append while others read."""

    def __init__(self, value_count: int) -> None:
        # Twice the maximum row count after downsampling, so that compaction is rare.
        self._buffer = np.empty((4 * MAX_BUCKET_COUNT * (1 + value_count), 1 + value_count))
        self._rows = self._buffer[:0]

    def append(self, step: int, values: Sequence[float] | Array) -> None:
        count = len(self._rows)
        if count == len(self._buffer):
            retained = self._rows[_select_extreme_rows(self._rows)]
            self._buffer, count = np.empty_like(self._buffer), len(retained)
            self._buffer[:count] = retained
        self._buffer[count] = step, *values
        self._rows = self._buffer[: count + 1]

    def get_rows(self, value_indices: Sequence[int] | Array) -> Array:
        """Return rows of the step and the selected values, without those that are not finite."""
        rows = self._rows[:, [0, *(index + 1 for index in value_indices)]]
        rows = rows[np.isfinite(rows).all(axis=1)]
        return rows[_select_extreme_rows(rows)] if len(rows) else rows


def _select_extreme_rows(rows: Array) -> Array:
    """M4 aggregation: each bucket of steps keeps the row of each column's minimum and maximum.

    Bucket widths are powers of two, so that downsampling twice equals downsampling once.
    """
    indices, width = np.arange(len(rows)), 1 << (int(rows[-1, 0]) // MAX_BUCKET_COUNT).bit_length()
    if width <= MIN_BUCKET_WIDTH:
        return indices
    starts = np.flatnonzero(np.diff(rows[:, 0] // width, prepend=-1))
    values = np.hstack([rows, -rows])
    minimums = np.fmin.reduceat(values, starts).repeat(np.diff(starts, append=len(rows)), axis=0)
    candidates = np.where(values == minimums, indices[:, None], indices[-1])
    return np.unique(np.minimum.reduceat(candidates, starts))
