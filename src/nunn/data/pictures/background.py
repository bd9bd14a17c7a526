"""Separates ink from paper. Illumination varies slowly or in wide shadows; strokes are narrow."""

import numpy as np

from nunn.core.arrays import PIXEL_MAX, Array
from nunn.data.pictures.components import ConnectedComponents
from nunn.data.pictures.morphology import (
    close_image,
    dilate_image,
    estimate_stroke_width,
    get_border_pixels,
    is_bilevel,
)

MIN_INK_CONTRAST = 0.04  # As a fraction of the paper's brightness.
NOISE_FACTOR = 9  # The ink threshold, in units of the difference between adjacent paper pixels.


def subtract_background(gray: Array, noise_lag: int = 1) -> tuple[Array, float, Array]:
    """Return the dark ink's contrast (0 to 1), the noise threshold, and the image without ink.

    The noise is measured between pixels `noise_lag` apart, which must exceed any blur.
    """
    background = _estimate_background(gray)
    # Dividing equalizes ink in shadow and in light; the floor limits the noise of a dark desk.
    floor = max(int(background.max()), PIXEL_MAX // 4) * 0.6
    ink = (background - gray) / np.maximum(background, floor, dtype=np.float32)
    if min(gray.shape) < 16:  # Too few pixels to estimate the noise.
        return ink, MIN_INK_CONTRAST, background
    # A closing follows the maxima of the noise, so blank paper has a positive offset.
    rows = ink[:: max(gray.shape) // 32 + 1]
    offset = _average_lower_half(rows)
    noise = min(
        NOISE_FACTOR * _average_lower_half(np.abs(rows - np.roll(rows, noise_lag))), 4 * offset
    )
    return np.maximum(ink - min(1.2 * offset, noise), 0), max(MIN_INK_CONTRAST, noise), background


def _estimate_background(gray: Array) -> Array:
    if is_bilevel(gray) and _is_evenly_lit(gray) and not _has_dark_border(gray):
        return np.full_like(gray, gray.max())
    size = max(gray.shape)
    for window in (max(7, size // 8), max(7, size // 4), max(7, size // 2)):
        background = close_image(gray, window, window)
        contrast = background - gray
        if contrast.max() < 0.15 * np.ptp(gray):
            return background
        mask = contrast > contrast.max() * 0.6
        stroke_width = estimate_stroke_width(mask)
        if stroke_width < window / 4 and not _has_strokes_in_background(mask, background, contrast):
            # With thin strokes, a smaller window also removes narrow shadows.
            smaller = max(7, size // 20, round(6 * stroke_width))
            return close_image(gray, smaller, smaller) if smaller < window else background
    return close_image(gray, window, window, fill=int(gray.max()))  # A tightly cropped digit.


def _has_strokes_in_background(mask: Array, background: Array, contrast: Array) -> bool:
    """Strokes wider than the window stay in `background`, and only their tips are in `mask`."""
    step = background - ~dilate_image(~background, 2, 2)
    is_at_step = mask & (step > contrast * np.float32(0.6))
    return bool(np.count_nonzero(is_at_step) > 0.1 * np.count_nonzero(mask))


def _is_evenly_lit(gray: Array) -> bool:
    depth, level_range = gray.max() - gray, np.ptp(gray)
    paper_count = np.count_nonzero(depth <= level_range // 4)
    return bool(np.count_nonzero(depth <= level_range // 16) > paper_count / 2)


def _has_dark_border(gray: Array) -> bool:
    """Whether dark pixels touch the border while the writing lies inside."""
    is_dark = gray < gray.max() - np.ptp(gray) // 5
    if not get_border_pixels(is_dark).any():
        return False
    components = ConnectedComponents(is_dark)
    return bool(components.create_mask(~components.touches_border).any(axis=1).mean() > 0.1)


def _average_lower_half(values: Array) -> float:
    """The lower half is blank paper, even on squared paper."""
    return float(np.sort(values, axis=None)[: values.size // 2 + 1].mean())
