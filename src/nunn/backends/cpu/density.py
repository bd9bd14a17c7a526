"""Estimates, from a few rows, how many of the inputs the sparse kernels can skip."""

from typing import NamedTuple

import numpy as np

from nunn.backends.cpu.target import GROUP_SIZE
from nunn.backends.cpu.tiling import MIN_SPARSE_SIZE
from nunn.core.arrays import Array, get_probe_slice

PROBE_ROW_COUNT = 31
MAX_BACKGROUND = 4  # Subtracting a larger one would cost the other inputs their precision.
MIN_BACKGROUND_GAIN = 0.25  # The fraction of all inputs that it must turn into zeros.


class Density(NamedTuple):
    """The fractions are rounded, so that plans can be cached."""

    inputs: float = 1  # The fraction that is not zero.
    groups: float = 1  # The fraction of groups that differ from the background, or else from zero.
    has_background: bool = False


def find_background(inputs: Array) -> Array | None:
    """Return a value per column that many rows share, such as standardised images' paper."""
    if inputs.shape[1] < MIN_SPARSE_SIZE or inputs.dtype == np.uint8:
        return None
    probe = inputs[get_probe_slice(len(inputs), PROBE_ROW_COUNT)]
    low, middle, high = np.sort(probe, axis=0)[[0, len(probe) // 2, -1]]
    background = middle
    for extreme in low, high:  # The median misses it where most rows have ink.
        is_more_frequent = (probe == extreme).sum(axis=0) > (probe == background).sum(axis=0)
        background = np.where(is_more_frequent, extreme, background)
    background[~(np.abs(background) <= MAX_BACKGROUND)] = 0
    # One row equals each column's background by construction.
    gain = np.count_nonzero(probe) - np.count_nonzero(probe != background) - len(background)
    return background if gain >= MIN_BACKGROUND_GAIN * probe.size else None


def measure_density(inputs: Array, background: Array | None = None) -> Density:
    if inputs.shape[1] < MIN_SPARSE_SIZE:
        return Density()
    probe = inputs[get_probe_slice(len(inputs), PROBE_ROW_COUNT)]
    is_nonzero = probe != 0
    differs = is_nonzero if background is None else probe != background
    stop = inputs.shape[1] // GROUP_SIZE * GROUP_SIZE
    in_groups = differs[:, 0:stop:3] | differs[:, 1:stop:3] | differs[:, 2:stop:3]
    return Density(_get_fraction(is_nonzero), _get_fraction(in_groups), background is not None)


def _get_fraction(flags: Array) -> float:
    return round(int(np.count_nonzero(flags)) / flags.size, 2)
