"""Extracts the ink from a scan, a photo or a drawing, at a resolution that suits its size."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter, ImageOps

from nunn.core.arrays import Array
from nunn.data.pictures.background import MIN_INK_CONTRAST, subtract_background
from nunn.data.pictures.boxes import erase_boxes
from nunn.data.pictures.decoding import convert_to_gray
from nunn.data.pictures.normalization import IMAGE_SIZE, is_normalized, normalize_ink
from nunn.data.pictures.polarity import has_light_ink
from nunn.data.pictures.ruled_lines import erase_ruled_lines, erase_underlines
from nunn.data.pictures.strokes import Digit, StrokeRoles, assign_roles, find_digit

MAX_RELATIVE_NOISE = 0.25  # An image with more noise is blurred.
MAX_RESIDUE_HEIGHT = 10  # Pixels, of what erasing a line leaves behind.
MIN_WORKING_HEIGHT = 44  # Smaller characters are extracted again at a higher resolution.
MAX_WORKING_SIZE = 3000  # Pixels.


class Writing(NamedTuple):
    """Its arrays cover the part of the image from `origin` on, downsampled by `factor`."""

    digit: Digit
    roles: StrokeRoles  # Of `digit.strokes`.
    origin: Array  # Row and column.
    factor: int


def to_mnist(image: Image.Image) -> Array | None:
    """Return the digit as a uint8 image of 28 x 28, light on black, or None if there is no ink."""
    image = convert_to_gray(image)
    if (pixels := get_normalized_pixels(image)) is not None:
        return pixels
    writing = extract_writing(image)
    return normalize_ink(writing.digit.ink) if writing else None


def get_normalized_pixels(gray: Image.Image) -> Array | None:
    """Return the pixels, light on black, if the image is in MNIST's form already."""
    if gray.size != (IMAGE_SIZE, IMAGE_SIZE):
        return None
    return next(filter(is_normalized, (np.array(gray), ~np.array(gray))), None)


def extract_writing(gray: Image.Image) -> Writing | None:
    """Return None if there is no ink."""
    # Downsampling saves time and reduces noise. Large images keep more pixels, for a tiny digit.
    size = math.sqrt(gray.width * gray.height)
    factor = initial_factor = max(1, round(math.sqrt(size) / 9.3), max(gray.size) // 1200)
    reduced = gray.reduce(factor)
    is_light, is_ruled, origin = has_light_ink(reduced), False, np.zeros(2, int)
    while True:
        reduced = ImageOps.invert(reduced) if is_light else reduced
        digit, background, is_ruled = _extract_ink(reduced, is_ruled)
        if digit is None and factor == initial_factor > 2:  # Thin, faint strokes need more pixels.
            factor = round(factor * 0.6)
            reduced = gray.reduce(factor)
            continue
        if digit is None:
            return None
        writing = Writing(digit, assign_roles(digit, background), origin, factor)
        finer_factor, start, stop = _choose_crop(writing, gray)
        if finer_factor >= factor:
            return None if digit.is_speck else writing
        factor, origin = finer_factor, start
        reduced = gray.reduce(factor, (*start[::-1].tolist(), *stop[::-1].tolist()))


def _extract_ink(gray: Image.Image, is_ruled: bool) -> tuple[Digit | None, Array, bool]:
    """Return the most prominent digit, the background, and whether the paper has printed lines."""
    ink, threshold, background = subtract_background(np.asarray(gray))
    is_noisy = threshold > max(MIN_INK_CONTRAST, MAX_RELATIVE_NOISE * ink.max())
    if is_noisy and min(gray.size) > MIN_WORKING_HEIGHT:
        blurred = np.asarray(gray.filter(ImageFilter.GaussianBlur(1)))
        ink, threshold, background = subtract_background(blurred, noise_lag=3)
    ink = erase_boxes(ink, threshold, may_be_ruled=True)  # First: erasing lines would open them.
    unruled = erase_ruled_lines(ink, threshold, is_ruled)
    digit = find_digit(erase_underlines(erase_boxes(unruled, threshold), threshold), threshold)
    if digit and unruled is not ink:
        height, width = digit.ink.shape
        is_flat = height < width / 4 and np.count_nonzero(digit.selected) < 3
        return (None if height < MAX_RESIDUE_HEIGHT or is_flat else digit), background, True
    return digit, background, False


def _choose_crop(writing: Writing, gray: Image.Image) -> tuple[int, Array, Array]:
    """Return the factor that gives characters enough pixels, and the corners of the writing."""
    strokes, factor = writing.digit.strokes, writing.factor
    is_large = (
        writing.roles.is_writing & (strokes.lengths > 0.4 * writing.roles.height)
        | writing.digit.selected
    )
    margin = np.rint(np.array([1.5, 4]) * writing.roles.height).astype(int) + 4
    start = np.maximum(writing.origin + (strokes.starts[is_large].min(axis=0) - margin) * factor, 0)
    stop = writing.origin + (strokes.stops[is_large].max(axis=0) + margin) * factor
    stop = np.minimum(stop, gray.size[::-1])
    min_factor = math.ceil((stop - start).max() / MAX_WORKING_SIZE)
    return max(min_factor, int(writing.roles.height * factor / MIN_WORKING_HEIGHT)), start, stop
