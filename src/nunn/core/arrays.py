"""The array type, and the meaning of a network input's dtype."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

PIXEL_MAX = 255


def to_float_inputs(inputs: Array, dtype: DTypeLike = np.float32) -> Array:
    """Return network inputs as floats. uint8 inputs are pixels and represent pixel / 255."""
    values = inputs.astype(dtype, copy=False)
    return values / PIXEL_MAX if inputs.dtype == np.uint8 else values


def get_probe_slice(row_count: int, max_count: int) -> slice:
    """Return a slice that selects at most `max_count` evenly spaced rows."""
    return slice(None, None, -(-row_count // max_count))


def iterate_blocks(
    row_count: int, column_count: int, element_count: int = 2**18
) -> Iterator[slice]:
    """Yield row slices of about `element_count` elements, to bound temporary arrays."""
    step = max(1, element_count // max(1, column_count))
    return (slice(start, start + step) for start in range(0, row_count, step))
