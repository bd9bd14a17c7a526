"""Erases the printed lines of ruled and squared paper, and keeps the strokes that cross them."""

import numpy as np

from nunn.core.arrays import Array
from nunn.data.pictures.components import ConnectedComponents
from nunn.data.pictures.morphology import close_image, dilate_image, get_bounding_box

MAX_SLOPE = 0.25
MIN_LENGTH, MIN_SINGLE_LENGTH = 0.55, 0.85  # As fractions of the image's width.
MIN_IMAGE_SIZE = 32  # Pixels.
MAX_LINES_IN_DIGIT = 3  # The bars of a square 8.
VOTING_COLUMN_COUNT = 50
MIN_NUMBER_ASPECT, MIN_UNDERLINE_ASPECT = 1.4, 2.2  # Width over height.
MIN_COVERAGE = 0.92  # The fraction of a printed line's columns that have ink.


def erase_ruled_lines(ink: Array, threshold: float, is_ruled: bool = False) -> Array:
    """Return `ink` itself if it has no printed lines. With `is_ruled`, every long line is one."""
    is_strong = ink > max(threshold, 0.15 * ink.max())
    shorter, longer = sorted(is_strong.any(axis=axis).mean() for axis in (0, 1))
    if min(ink.shape) < MIN_IMAGE_SIZE or (longer < MIN_SINGLE_LENGTH and shorter < MIN_LENGTH):
        return ink
    mask = ink > max(threshold, 0.08 * ink.max())
    horizontal, vertical = _detect_lines(mask), _detect_lines(mask.T)
    if not is_ruled and ink.shape[1] > MIN_NUMBER_ASPECT * len(ink):
        # In a tight crop of a number, the strokes of the digits are long enough to be detected.
        horizontal = [line for line in horizontal if _is_printed(ink, mask, line)]
        vertical = [line for line in vertical if _is_printed(ink.T, mask.T, line)]
        if vertical and not horizontal:
            remainder = _erase_lines(ink.T, vertical) > max(threshold, 0.5 * ink.max())
            vertical = vertical if 0.1 < remainder.any(axis=0).mean() < 0.75 else []
    if not horizontal and not vertical:
        return ink
    erased = _erase_lines(_erase_lines(ink, horizontal).T, vertical).T
    has_many = max(len(horizontal), len(vertical)) > MAX_LINES_IN_DIGIT
    if is_ruled or has_many or (ink - erased).max() < 0.7 * erased.max():
        return erased
    # A few dark lines may be a large digit's strokes. Printed lines extend well past the digit.
    remainder = erased > max(threshold, 0.3 * ink.max())
    if not (horizontal or len(vertical) > 1) or remainder.any(axis=1).mean() < 0.1:
        return ink
    is_box, axis = min(len(horizontal), len(vertical)) > 1, 1 if horizontal else 0
    digit_box, lines_box = get_bounding_box(remainder), get_bounding_box(mask)
    digit, lines, size = digit_box[axis], lines_box[axis], ink.shape[axis]
    overhang = min(digit.start - lines.start, lines.stop - digit.stop)
    is_long = lines.stop - lines.start > MIN_SINGLE_LENGTH * size
    is_small = max(ink[digit_box].shape) < 0.7 * max(ink[lines_box].shape)
    return erased if is_box or (is_long and is_small and overhang > 0.08 * size) else ink


def erase_underlines(ink: Array, threshold: float) -> Array:
    """Erase lines that join the digits of a number, but are too short for `erase_ruled_lines`."""
    components = ConnectedComponents(ink > max(threshold, 0.15 * ink.max()))
    heights, widths = components.heights, components.widths
    is_wide = (widths > MIN_UNDERLINE_ASPECT * heights) & (heights > MIN_IMAGE_SIZE / 2)
    ink = ink.copy() if is_wide.any() else ink
    for index in np.flatnonzero(is_wide):
        (top, left), (bottom, right) = components.starts[index], components.stops[index]
        region = slice(max(0, top - 8), bottom + 8), slice(left, right)
        mask = components.labels[region] == index + 1
        lines = [line for line in _detect_lines(mask) if _get_line_pixels(mask, line).mean() > 0.97]
        ink[region] = _erase_lines(ink[region], lines)
    return ink


def _is_printed(ink: Array, mask: Array, line: Array) -> bool:
    """Whether the line is unbroken from edge to edge, or much fainter than the writing."""
    is_faint = np.quantile(_get_line_pixels(ink, line), 0.7) < 0.5 * ink.max()
    return bool(is_faint or _get_line_pixels(mask, line).mean() > MIN_COVERAGE)


def _get_line_pixels(image: Array, line: Array) -> Array:
    rows = (np.rint(line).astype(int) + np.arange(-1, 2)[:, None]).clip(0, len(image) - 1)
    return image[rows, np.arange(len(line))].max(axis=0)


def _detect_lines(mask: Array) -> list[Array]:
    """Return each long, thin, nearly horizontal line as its row in every column (Hough)."""
    if mask.any(axis=0).mean() < MIN_LENGTH:
        return []
    height, width = mask.shape
    stride = max(1, width // VOTING_COLUMN_COUNT)
    is_thin = mask[:, ::stride] & close_image(~mask[:, ::stride], max(6, height // 25), 1, fill=1)
    rows, columns = np.nonzero(is_thin | np.roll(is_thin, 1, axis=0))  # Tolerates curvature.
    x = np.arange(width) - width / 2
    slopes = np.linspace(-MAX_SLOPE, MAX_SLOPE, int(MAX_SLOPE * width) | 1)
    offset = int(MAX_SLOPE * width / 2) + 1
    bin_count = height + 2 * offset + 1
    shifts = np.floor(offset - slopes[:, None] * x[::stride]).astype(np.intp)
    bins = (shifts + bin_count * np.arange(len(slopes))[:, None]).take(columns, axis=1)
    bins += rows
    votes = np.bincount(bins.ravel(), minlength=bin_count * len(slopes)).reshape(-1, bin_count)
    # A thick line peaks at several slopes and intercepts; their mean is the line.
    peaks, lines = ConnectedComponents(votes / is_thin.shape[1] >= MIN_LENGTH), []
    for (top, left), (bottom, right) in zip(peaks.starts, peaks.stops, strict=True):
        peak = votes[top:bottom, left:right]
        slope, intercept = np.nonzero(peak >= 0.95 * peak.max())
        lines.append(left + intercept.mean() - offset + slopes[top + slope].mean() * x)
    return lines


def _erase_lines(ink: Array, lines: list[Array]) -> Array:
    height, width = ink.shape
    ink, columns, radius = ink.copy(), np.arange(width), min(max(4, height // 50), 12)
    offsets = np.arange(-radius, radius + 1)[:, None]
    for line in lines:
        rows = (np.rint(line).astype(int) + offsets).clip(0, height - 1)
        band = ink[rows, columns]
        profile = _estimate_line_profile(band)
        is_line = profile > profile.min() + 0.2 * np.ptp(profile)
        # A stroke continues through the line if it is on both sides, or darker than the line.
        outside = dilate_image(np.where(is_line, 0, band), 0, 2)
        crossing = np.minimum(outside[:radius].max(axis=0), outside[radius + 1 :].max(axis=0))
        strokes = np.minimum(band, np.maximum(crossing, 2 * (band - 1.15 * profile)))
        ink[rows, columns] = np.where(is_line, strokes, band)
    return ink


def _estimate_line_profile(band: Array) -> Array:
    """Return the line's contrast in each row of `band`, dilated by one row."""
    halves = np.array_split(dilate_image(band, 1, 2), 2, axis=1)
    return np.maximum(*(np.sort(half)[:, half.shape[1] * 2 // 5] for half in halves))[:, None]
