"""Erases the boxes of a form or a table, which it recognizes by their rectangular interiors."""

from typing import NamedTuple

import cv2
import numpy as np

from nunn.core.arrays import Array
from nunn.data.pictures.morphology import Region, close_image, dilate_image

MIN_CELL_SIZE = 10  # Pixels.
MIN_RECTANGULARITY = 0.92  # The convex hull's area over its rectangle's; 0.79 for an ellipse.
MIN_FILLED_FRACTION = 0.35  # Of a form's boxes; squared paper has more empty cells.
MIN_CELLS_IN_GRID = 3  # A square 8 has two.


class _Cell(NamedTuple):
    region: Region  # With a margin for the outline.
    distances: Array  # From the interior's edge, over `region`: positive outside, negative inside.
    size: float
    parent: int  # The index of the enclosing contour.


def erase_boxes(ink: Array, threshold: float, may_be_ruled: bool = False) -> Array:
    """Return `ink` itself if it has no boxes. With `may_be_ruled`, leave squared paper as it is."""
    # Noise in the mask would break up the interiors.
    mask = ink > max(1.2 * threshold, 0.15 * ink.max())
    cells = _find_cells(close_image(mask, 3, 3))
    if not cells:
        return ink
    parents, sizes = [cell.parent for cell in cells], np.array([cell.size for cell in cells])
    # A square 0 has a rectangular interior too, but nothing is written in it.
    is_filled = np.array([_has_writing(cell, mask) for cell in cells])
    is_box = is_filled | (np.bincount(parents)[parents] >= MIN_CELLS_IN_GRID)
    if not is_box.any() or (may_be_ruled and np.mean(is_filled) < MIN_FILLED_FRACTION):
        return ink
    is_outline, max_width, min_size = np.zeros_like(mask), 0, 0.6 * np.median(sizes[is_box])
    for cell in cells:
        if cell.size > min_size and (width := _measure_outline(cell, mask)) < cell.size / 6:
            is_outline[cell.region] |= (cell.distances > -2.5) & (cell.distances < width + 1.5)
            max_width = max(max_width, width)
    # Keep the outline next to a stroke that crosses it, so that the stroke stays connected.
    radius = max_width // 2 + 2
    is_stroke = (ink > max(threshold, 0.3 * ink.max())) & ~dilate_image(is_outline, 1, 1)
    return np.where(is_outline & ~dilate_image(is_stroke, radius + 1, radius + 1), 0, ink)


def _find_cells(mask: Array) -> list[_Cell]:
    contours, hierarchy = cv2.findContours(
        mask.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
    )
    cells = []
    for index in np.flatnonzero(hierarchy[0, :, 3] >= 0).tolist() if contours else ():
        hull = cv2.convexHull(contours[index])
        sides = cv2.minAreaRect(hull)[1]
        area = sides[0] * sides[1]
        if min(sides) < MIN_CELL_SIZE or cv2.contourArea(hull) < MIN_RECTANGULARITY * area:
            continue
        left, top, width, height = cv2.boundingRect(hull)
        margin = int(min(sides) / 6) + 3
        x, y = max(0, left - margin), max(0, top - margin)
        region = slice(y, top + height + margin), slice(x, left + width + margin)
        interior = np.zeros(mask[region].shape, np.uint8)
        cv2.fillConvexPoly(interior, hull - np.array([x, y], np.int32), (1,))
        outside, inside = (
            cv2.distanceTransform(m, cv2.DIST_L2, 3) for m in (1 - interior, interior)
        )
        cells.append(_Cell(region, outside - inside, min(sides), hierarchy[0, index, 3]))
    return cells


def _has_writing(cell: _Cell, mask: Array) -> bool:
    is_inner_ink = mask[cell.region] & (cell.distances < -2 - 0.1 * cell.size)
    return bool(np.count_nonzero(is_inner_ink.any(axis=1)) > max(5, 0.15 * cell.size))


def _measure_outline(cell: _Cell, mask: Array) -> int:
    """Return the width of the outline: the first distance at which most pixels are blank."""
    is_outside = cell.distances > 0
    rings = np.ceil(cell.distances[is_outside]).astype(np.intp) - 1
    coverage = np.bincount(rings, mask[cell.region][is_outside]) / np.bincount(rings).clip(1)
    return 1 + int(np.append(coverage < 0.25, True).argmax())
