"""Decides whether the ink is dark on light, or light on dark."""

import cv2
import numpy as np
from PIL import Image

from nunn.core.arrays import Array
from nunn.data.pictures.components import ConnectedComponents
from nunn.data.pictures.morphology import (
    close_image,
    get_border_pixels,
    get_bounding_box,
    is_bilevel,
)

MIN_BACKGROUND_FRACTION = 0.8  # A level that covers this fraction is the background.
MIN_SHEET_SIZE = 30  # Pixels.


def has_light_ink(image: Image.Image) -> bool:
    gray = np.asarray(image)
    if is_bilevel(gray):
        is_light = gray > (int(gray.min()) + int(gray.max())) // 2
        has_light_foreground = _is_foreground(is_light)
        if not _is_sheet(is_light if has_light_foreground else ~is_light):
            return has_light_foreground
    # Most photos have dark ink, so a strip of light between shadows must not suffice.
    return _sum_black_hat(image, invert=True) > 2 * _sum_black_hat(image, invert=False)


def _is_foreground(mask: Array) -> bool:
    fraction = mask.mean()
    if max(fraction, 1 - fraction) > MIN_BACKGROUND_FRACTION:
        return bool(fraction < 0.5)
    # A tightly cropped digit is one component, and splits the paper into several.
    count, inverse_count = ConnectedComponents(mask).count, ConnectedComponents(~mask).count
    if count != inverse_count and min(count, inverse_count) == 1:
        return count == 1
    return bool(get_border_pixels(mask).mean() < 0.5)


def _is_sheet(mask: Array) -> bool:
    """Whether the foreground is large and nearly convex: a sheet of paper, not a digit."""
    if mask.mean() < 0.25 or min(mask[get_bounding_box(mask)].shape) < MIN_SHEET_SIZE:
        return False
    hull = cv2.convexHull(cv2.findNonZero(mask.view(np.uint8)))
    return bool(np.count_nonzero(mask) > 0.9 * cv2.contourArea(hull))


def _sum_black_hat(image: Image.Image, invert: bool) -> float:
    """Measure narrow dark structures over an image pyramid. Step edges contribute nothing."""
    total = 0.0
    while min(image.size) >= 8:
        gray = ~np.asarray(image) if invert else np.asarray(image)
        contrast = (close_image(gray, 5, 5) - gray).astype(np.float32)
        # Cubing suppresses noise. Coarse levels count less, because gaps are narrow there too.
        total += float((contrast * contrast * contrast).sum()) * image.width
        image = image.reduce(2)
    return total
