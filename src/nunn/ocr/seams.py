"""Proposes cuts through digits that touch."""

from typing import NamedTuple

import cv2
import numpy as np

from nunn.core.arrays import Array
from nunn.ocr.layout import Line, Mark

GRID_HEIGHT = 24  # Seams are computed on a grid with this many rows per character.
SEAM_SPACING = 2  # Grid columns.
SIDESTEP_COST = 0.05  # Of moving a seam by one column, relative to crossing one cell of ink.
# Straight seams separate strokes that overlap lengthwise, which the cheapest path would avoid.
STRAIGHT_SLANTS = (-0.25, 0, 0.25, 0.5)
# In stroke widths: how far each side extends past a seam, and the length of a seam through ink.
OVERLAP, MAX_LENGTH = 0.3, 8
# Fractions of a typical digit's ink: on either side of a seam, and between two distinct seams.
MIN_SIDE_AREA, MIN_DIFFERENCE = 0.15, 0.07


class Seam(NamedTuple):
    """Each mask has a flag per point of the mark. The points at the seam belong to both sides."""

    is_left: Array
    is_right: Array
    x: float  # Its column at half height.
    length: float  # Of its part through ink, in stroke widths.


def propose_seams(mark: Mark, line: Line) -> list[Seam]:
    """Return distinct seams through `mark`, from left to right."""
    ink, overlap = mark.render_ink(), OVERLAP * line.stroke_width
    paths = _compute_paths(ink, min(1, GRID_HEIGHT / line.height))
    cumulative = np.zeros((mark.height, mark.width + 1), np.intp)
    np.cumsum(ink > 0, axis=1, out=cumulative[:, 1:])

    def count_left_points(offset: float) -> Array:
        """Return, by path and row, the number of points left of the path plus `offset`."""
        columns = np.ceil(paths + offset - 0.5).astype(np.intp).clip(0, mark.width)
        return cumulative[np.arange(mark.height), columns]

    lengths = (count_left_points(0.5) - count_left_points(-0.5)).sum(axis=1) / line.stroke_width
    left_counts = count_left_points(0).sum(axis=1)
    side_counts = np.minimum(left_counts, len(mark.values) - left_counts)
    is_eligible = (lengths < MAX_LENGTH) & (side_counts > MIN_SIDE_AREA * line.digit_area)
    row_counts = count_left_points(overlap)
    selected = []
    for index in np.argsort(lengths, kind="stable"):  # Non-maximum suppression, shortest first.
        if is_eligible[index]:
            selected.append(index)
            differences = np.abs(row_counts - row_counts[index]).sum(axis=1)
            is_eligible &= differences > MIN_DIFFERENCE * line.digit_area

    seams, y, x = [], mark.points[0] - mark.top, mark.points[1] - mark.left + 0.5
    for index in sorted(selected, key=lambda index: row_counts[index].sum()):
        distances, column = x - paths[index][y], mark.left + paths[index, mark.height // 2]
        seams.append(Seam(distances < overlap, distances > -overlap, column, lengths[index]))
    return seams


def _compute_paths(ink: Array, scale: float) -> Array:
    """Return each path's column in every row of `ink`, from a grid of `scale` times its size."""
    height, width = ink.shape
    size = max(1, round(width * scale)), max(2, round(height * scale))
    grid = cv2.resize(ink, size, interpolation=cv2.INTER_AREA)
    columns, middle = np.arange(1, size[0] - 1, SEAM_SPACING), len(grid) // 2
    upper = _trace_seams(grid[: middle + 1], columns)
    lower = _trace_seams(grid[middle:][::-1], columns)
    offsets = middle - np.arange(len(grid))[:, None]
    straight = (columns + slant * offsets for slant in STRAIGHT_SLANTS)
    paths = np.hstack([np.vstack([upper, lower[-2::-1]]), *straight])
    return (paths[np.arange(height) * len(grid) // height].T + 0.5) * width / size[0]


def _trace_seams(ink: Array, columns: Array) -> Array:
    """Return the cheapest path from the first row to each of `columns` in the last, by row."""
    costs, steps = np.full(ink.shape[1] + 2, np.inf), []
    costs[1:-1] = ink[0]
    for row in ink[1:]:
        options = np.array([costs[:-2] + SIDESTEP_COST, costs[1:-1], costs[2:] + SIDESTEP_COST])
        steps.append(options.argmin(axis=0) - 1)
        costs[1:-1] = options.min(axis=0) + row
    path = [columns]
    for step in reversed(steps):
        path.append(path[-1] + step[path[-1]])
    return np.array(path[::-1])
