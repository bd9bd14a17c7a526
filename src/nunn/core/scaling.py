"""Uniform input scaling: one factor for all features, with special handling of pixels."""

import math

import numpy as np

from nunn.core.arrays import PIXEL_MAX, Array, get_probe_slice, iterate_blocks
from nunn.errors import NunnError

PIXEL_SCALE = 1 / PIXEL_MAX  # Marks a model that takes pixels, as 0..255 or as 0..1.
DEEP_PIXEL_MAX = 2**16 - 1
MIN_PIXEL_COUNT = 8 * 8  # Shorter flat rows are never treated as images.
MAX_LOW_DEPTH = 32  # Integer images with no larger value have fewer than 8 bits.
MAX_MAGNITUDE = 1e30  # Sums of such values still fit in float32.
MAX_UNSCALED_RMS = 16  # Larger inputs saturate neurons.
MAX_OVERSHOOT = 0.5  # The fraction by which noise or resampling may exceed the pixel range.
MIN_INK_LEVEL = 16  # A fractional image with a pixel at least this bright has the range 0..255.
PROBE_ROW_COUNT = 1000


def choose_scale(rows: Array, is_image: bool) -> float:
    """Return the factor for training data: 1/255 for pixels, else one that brings it near 1."""
    low, high = get_finite_range(rows)
    probe = rows[get_probe_slice(len(rows), PROBE_ROW_COUNT)].astype(float)
    if low >= 0 and _are_pixels(probe, high, is_image):
        return PIXEL_SCALE
    if is_image and low >= 0 and 1 < high <= DEEP_PIXEL_MAX and _are_integers(probe):
        return 1 / (DEEP_PIXEL_MAX if high > PIXEL_MAX else 2 ** math.ceil(math.log2(high)))
    # The median row, so that one outlier does not shrink the others. A power of two is lossless.
    rms = math.sqrt(np.median(np.mean(probe**2, axis=1)))
    return 2.0 ** -round(math.log2(rms)) if rms > MAX_UNSCALED_RMS else 1.0


def are_pixel_rows(rows: Array) -> bool:
    """Whether flat rows hold images. Those have no missing values."""
    if rows.shape[1] < MIN_PIXEL_COUNT or has_missing_values(rows):
        return False
    return choose_scale(rows, is_image=False) == PIXEL_SCALE


def has_missing_values(rows: Array) -> bool:
    return rows.dtype.kind == "f" and bool(np.isnan(rows.max()))


def scale_rows(rows: Array, scale: float) -> Array:
    if rows.dtype.kind == "f":
        get_finite_range(rows)
    if scale == 1:
        return np.ascontiguousarray(rows, np.float32)
    return np.multiply(rows, np.float64(scale), out=np.empty(rows.shape, np.float32))


def scale_pixel_rows(rows: Array) -> Array:
    """Detect each row's range from that row alone, so that no prediction depends on its batch."""
    if rows.dtype.kind in "iu":
        return _convert_integer_pixels(rows)
    low, high = get_finite_range(rows)
    if low >= -MAX_OVERSHOOT and high <= 1 + MAX_OVERSHOOT:
        return np.ascontiguousarray(rows, np.float32)
    if len(rows) == 1 and low >= 0 and MIN_INK_LEVEL <= high <= PIXEL_MAX:  # A fast path.
        return np.divide(rows, PIXEL_MAX, dtype=np.float32, order="C")
    lows, highs = rows.min(axis=1), rows.max(axis=1)
    white = np.where(highs > 1 + MAX_OVERSHOOT, PIXEL_MAX, 1).astype(np.float32)
    is_invalid = (lows < -MAX_OVERSHOOT * white) | (highs > (1 + MAX_OVERSHOOT) * white)
    if (is_faint := (white == PIXEL_MAX) & (highs < MIN_INK_LEVEL)).any():
        is_invalid[is_faint] |= ((rows[is_faint] % 1 != 0) | (rows[is_faint] < 0)).any(axis=1)
    if is_invalid.any():
        raise _create_range_error(rows, is_invalid)
    return np.divide(rows, white[:, None], dtype=np.float32, order="C")


def scale_pixel_set(rows: Array) -> Array:
    """Detect the range of a whole data set. Return uint8, which trains fastest, if it is exact."""
    low, high = (0, rows.max()) if rows.dtype == np.uint8 else get_finite_range(rows)
    if rows.dtype == np.uint8 and high > 1:
        return np.ascontiguousarray(rows)
    factor = PIXEL_MAX if high <= 1 and low >= 0 else 1
    if not _are_integers(rows, factor):
        return scale_pixel_rows(rows)
    if low < 0 or high > PIXEL_MAX:
        is_deep = max(high, -low) > (1 + MAX_OVERSHOOT) * PIXEL_MAX
        return scale_rows(rows, 1 / DEEP_PIXEL_MAX if is_deep else PIXEL_SCALE)
    pixels = np.empty(rows.shape, np.uint8)
    for block in iterate_blocks(*rows.shape):
        pixels[block] = np.rint(rows[block] * np.float32(factor))
    return pixels


def infer_square_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return a flat shape as that of a square image, if it can be one."""
    side = math.isqrt(shape[0])
    return (side, side) if shape == (side * side,) and shape[0] >= MIN_PIXEL_COUNT else shape


def get_finite_range(rows: Array) -> tuple[float, float]:
    if not rows.size:
        return 0, 0
    if len(rows) == 1:  # argmin and argmax have less call overhead than min and max.
        low, high = rows.item(rows.argmin()), rows.item(rows.argmax())
    else:
        low, high = rows.min().item(), rows.max().item()
    if not -MAX_MAGNITUDE < low <= high < MAX_MAGNITUDE:
        row, column = np.argwhere(~(np.abs(rows.astype(float)) < MAX_MAGNITUDE))[0]
        raise create_value_error(rows[row, column], row, column)
    return low, high


def create_value_error(value: float, row: int | np.integer, feature: object) -> NunnError:
    found = "NaN" if np.isnan(value) else f"an infinite or huge value ({value:g})"
    return NunnError(
        f"the inputs have {found} in sample {row}, feature {feature}; "
        "replace it or drop that sample"
    )


def _are_pixels(rows: Array, high: float, is_image: bool) -> bool:
    if high > PIXEL_MAX or (high <= 1 and np.isin(rows, (0, 1)).all()):
        return False  # Binary inputs need no scaling.
    if is_image:
        return high <= 1 or high > MAX_LOW_DEPTH
    levels = rows if high > 1 else rows * PIXEL_MAX
    if rows.shape[1] < MIN_PIXEL_COUNT or np.median(levels.max(axis=1)) < PIXEL_MAX / 2:
        return False
    rounded = np.rint(levels)
    # Ratings in thirds or fifths are multiples of 1/255 too, but they have few levels.
    return bool(
        np.abs(levels - rounded).max() < 0.01 and (high > 1 or len(np.unique(rounded)) > 20)
    )


def _are_integers(rows: Array, factor: int = 1) -> bool:
    if rows.dtype.kind != "f":
        return True
    # Multiplying by 255 does not exactly invert a division that was rounded to float32.
    tolerance = 1e-4 if factor > 1 else 0
    blocks = (rows[block] * np.float32(factor) for block in iterate_blocks(*rows.shape))
    return all(np.abs(values - np.rint(values)).max() <= tolerance for values in blocks)


def _convert_integer_pixels(rows: Array) -> Array:
    if rows.dtype != np.uint8:
        low, high = get_finite_range(rows)
        if low < 0 or high > PIXEL_MAX:
            raise _create_range_error(rows, (rows < 0) | (rows > PIXEL_MAX))
    pixels = np.ascontiguousarray(rows, np.uint8)
    if len(pixels) == 1 and pixels.item(pixels.argmax()) != 1:  # A fast path for one sample.
        return pixels
    if (is_binary := pixels.max(axis=1) == 1).any():
        raise NunnError(
            f"sample {is_binary.argmax()} has only the integers 0 and 1, which may be black and "
            "white or nearly blank; pass X / 255 if 255 is white, or X as floats if 1 is"
        )
    return pixels


def _create_range_error(rows: Array, is_invalid: Array) -> NunnError:
    row = np.argwhere(is_invalid)[0, 0]
    return NunnError(
        f"the model takes pixels, as 0 to 255 or as 0 to 1, but sample {row} ranges from "
        f"{rows[row].min():.4g} to {rows[row].max():.4g}; give pixels in one of those ranges, "
        "or train a new model on this data"
    )
