"""Filters and measurements that several stages share. A mask is a boolean image."""

import cv2
import numpy as np

from nunn.core.arrays import Array

Region = tuple[slice, slice]  # Rows and columns.


def get_bounding_box(mask: Array) -> Region:
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return slice(top, top + height), slice(left, left + width)


def estimate_stroke_width(mask: Array) -> float:
    """A stroke's area is its width times its length, and its perimeter is twice its length."""
    area = np.count_nonzero(mask)
    pairs = np.count_nonzero(mask[1:] & mask[:-1]) + np.count_nonzero(mask[:, 1:] & mask[:, :-1])
    perimeter = (4 * area - 2 * pairs) * np.pi / 4  # Pixel edges overestimate a curve by 4 / pi.
    return float(2 * area / max(perimeter, 1))


def get_border_pixels(image: Array) -> Array:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def is_bilevel(gray: Array) -> bool:
    """Whether intermediate levels occur only at edges, as in a drawing or a clean scan."""
    low, high = int(gray.min()), int(gray.max())
    margin = (high - low) // 8
    is_midtone = (gray > low + margin) & (gray < high - margin)
    midtone_count, max_flat_count = np.count_nonzero(is_midtone), 0.02 * gray.size
    if midtone_count <= max_flat_count:
        return True
    signed = gray.astype(np.int16)
    gradient = np.abs(signed[1:, 1:] - signed[1:, :-1]) + np.abs(signed[1:, 1:] - signed[:-1, 1:])
    is_flat = is_midtone[1:, 1:] & (gradient <= margin // 3)
    return bool(midtone_count < 0.55 * gray.size and np.count_nonzero(is_flat) <= max_flat_count)


def dilate_image(image: Array, row_radius: int, column_radius: int) -> Array:
    kernel = np.ones((2 * row_radius + 1, 2 * column_radius + 1), np.uint8)
    return cv2.dilate(_view_as_numbers(image), kernel).view(image.dtype)


def close_image(image: Array, height: int, width: int, fill: int = 0) -> Array:
    """Remove dark structures smaller than `height` x `width`. `fill` is the value outside."""
    padded = pad_image(_view_as_numbers(image), height // 2, width // 2, fill)
    kernel = np.ones((height, width), np.uint8)
    # OpenCV's own closing shifts the image if a side of the kernel is even.
    dilated = cv2.dilate(padded, kernel, anchor=((width - 1) // 2, (height - 1) // 2))
    closed = cv2.erode(dilated, kernel).view(image.dtype)
    return closed[height // 2 :, width // 2 :][: image.shape[0], : image.shape[1]]


def pad_image(image: Array, rows: int, columns: int, fill: int = 0) -> Array:
    return cv2.copyMakeBorder(image, rows, rows, columns, columns, cv2.BORDER_CONSTANT, value=fill)


def _view_as_numbers(image: Array) -> Array:
    return image.view(np.uint8) if image.dtype == bool else image  # OpenCV filters no booleans.
