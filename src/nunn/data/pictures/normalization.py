"""MNIST's form: the ink's longer side is 20 pixels, and its center of mass is at (14, 14)."""

import math

import cv2
import numpy as np

from nunn.core.arrays import PIXEL_MAX, Array
from nunn.data.pictures.morphology import (
    dilate_image,
    estimate_stroke_width,
    get_bounding_box,
    pad_image,
)

IMAGE_SIZE, INK_SIZE, CENTER = 28, 20, 14
SUPERSAMPLED_SIZE = 3 * INK_SIZE  # Strokes are thickened at this size.
MIN_STROKE_WIDTH = 0.1  # Of MNIST's thinner strokes, as a fraction of the digit's longer side.
# Dilating with a cross and a square in turn approximates a disk.
DISK_STEPS = [
    cv2.getStructuringElement(shape, (3, 3)) for shape in (cv2.MORPH_CROSS, cv2.MORPH_RECT)
]


def is_normalized(pixels: Array) -> bool:
    """Whether a uint8 image of 28 x 28 is in MNIST's form."""
    if not 0 < np.count_nonzero(pixels) < pixels.size * 0.6:
        return False
    size = max(pixels[get_bounding_box(pixels > 0)].shape)
    offset = max(abs(coordinate - CENTER) for coordinate in _compute_center_of_mass(pixels))
    return bool(abs(size - INK_SIZE) <= 2 and offset <= 1 and pixels.max() > PIXEL_MAX / 2)


def normalize_ink(ink: Array) -> Array:
    """Convert a character's ink (0 to 1, of any size) to a uint8 image of 28 x 28."""
    ink = ink[get_bounding_box(ink > 0.25)]
    if radius := max(ink.shape) // (2 * SUPERSAMPLED_SIZE):  # Downsampling would erase a hairline.
        ink = dilate_image(pad_image(ink, radius, radius), radius, radius)
    ink = _resize_image(_thicken_strokes(_resize_image(ink, SUPERSAMPLED_SIZE)), INK_SIZE)
    return center_ink(ink, gain=1.1 / float(ink.max()))


def center_ink(ink: Array, gain: float = 1) -> Array:
    """Quantize `gain * ink`, whose longer side is INK_SIZE, and center it in 28 x 28 pixels."""
    pixels = cv2.convertScaleAbs(ink[get_bounding_box(ink > 0)], alpha=gain * PIXEL_MAX)
    top, left = (
        min(max(0, round(CENTER - coordinate)), IMAGE_SIZE - size)
        for coordinate, size in zip(_compute_center_of_mass(pixels), pixels.shape, strict=True)
    )
    image = np.zeros((IMAGE_SIZE, IMAGE_SIZE), np.uint8)
    image[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
    return image


def _thicken_strokes(ink: Array) -> Array:
    # Stretching the contrast equalizes the pen's pressure.
    ink = np.minimum(np.maximum(ink * (2 / ink.max()) - 0.3, 0), 1)
    width = estimate_stroke_width(ink > 0.5)
    radius = max(0, (MIN_STROKE_WIDTH * SUPERSAMPLED_SIZE - width) / (1 - MIN_STROKE_WIDTH) / 2)
    step_count = math.ceil(radius)
    ink = pad_image(ink, step_count, step_count)
    for step in range(step_count):
        dilated, weight = cv2.dilate(ink, DISK_STEPS[step % 2]), radius - step
        ink = dilated if weight >= 1 else cv2.addWeighted(dilated, weight, ink, 1 - weight, 0)
    return ink[get_bounding_box(ink > 0.25)]


def _resize_image(ink: Array, size: int) -> Array:
    height, width = ink.shape
    longer_side = max(height, width)
    new_size = max(1, round(width * size / longer_side)), max(1, round(height * size / longer_side))
    method = cv2.INTER_AREA if size < longer_side else cv2.INTER_LINEAR
    return cv2.resize(ink, new_size, interpolation=method)


def _compute_center_of_mass(pixels: Array) -> tuple[float, float]:
    moments = cv2.moments(pixels)
    return moments["m01"] / moments["m00"], moments["m10"] / moments["m00"]
