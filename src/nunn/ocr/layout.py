"""Arranges the strokes of an image into lines of text, in reading order."""

from functools import cached_property
from statistics import median
from typing import NamedTuple

import cv2
import numpy as np

from nunn.core.arrays import Array
from nunn.data.pictures.handwriting import Writing
from nunn.data.pictures.morphology import estimate_stroke_width
from nunn.data.pictures.strokes import MIN_DIGIT_SIZE, estimate_height
from nunn.errors import NunnError

MAX_STROKE_COUNT, MAX_CELL_COUNT = 5000, 30
MAX_TILT, MIN_CORRECTED_TILT = np.radians(32), np.radians(4)
# Multiples of a character's height.
MIN_ANCHOR_HEIGHT, MAX_ANCHOR_HEIGHT = 0.6, 2.2  # Strokes of such a height define a line.
MAX_LINE_OFFSET, MAX_ATTACHMENT_OFFSET = 0.65, 1.0
DIGIT_LENGTH = 2.2  # Of the strokes of a typical digit.
MIN_SECONDARY_HEIGHT = 0.3  # Of the writing in a smaller line.


class Mark:
    """A set of ink pixels, in coordinates in which the lines are horizontal."""

    def __init__(self, points: Array, values: Array, is_uncertain: bool = False) -> None:
        self.points = points  # Shape (2, point_count): rows and columns.
        self.values = values  # From 0 to 1.
        self.is_uncertain = is_uncertain  # See `StrokeRoles`.
        self.top, self.left = points.min(axis=1).tolist()
        self.bottom, self.right = (points.max(axis=1) + 1).tolist()  # Exclusive.
        self.height, self.width = self.bottom - self.top, self.right - self.left
        self.center = (self.top + self.bottom) / 2, (self.left + self.right) / 2

    @cached_property
    def centroid_x(self) -> float:
        return float(self.points[1].mean())

    @cached_property
    def stroke_width(self) -> float:
        return estimate_stroke_width(self.render_ink() > 0)

    @cached_property
    def cells(self) -> Array:
        """The center row, center column and height of each character-sized part, as rows."""
        count = round(1.4 * self.width / self.height) if self.width > 1.5 * self.height else 1
        if not 1 < count <= MAX_CELL_COUNT:
            return np.array([[*self.center, self.height]])
        indices = (self.points[1] - self.left) * count // self.width
        parts = (self.select_points(indices == index) for index in np.unique(indices))
        return np.array([[*part.center, part.height] for part in parts])

    def select_points(self, is_selected: Array) -> "Mark":
        points = self.points.compress(is_selected, axis=1)  # Indexing would give Fortran order.
        return Mark(points, self.values[is_selected], self.is_uncertain)

    def render_ink(self) -> Array:
        ink = np.zeros((self.height, self.width), np.float32)
        ink[self.points[0] - self.top, self.points[1] - self.left] = self.values
        return ink


class Line(NamedTuple):
    marks: list[Mark]  # From left to right.
    dots: list[Mark]  # They are part of no character.
    height: float  # Of its characters.
    stroke_width: float
    is_secondary: bool  # Its height is far from that of the main writing.

    @property
    def digit_area(self) -> float:
        """The number of ink pixels of a typical digit."""
        return DIGIT_LENGTH * self.height * self.stroke_width


def merge_marks(marks: list[Mark]) -> Mark:
    if len(marks) == 1:
        return marks[0]
    points = np.concatenate([mark.points for mark in marks], axis=1)
    values = np.concatenate([mark.values for mark in marks])
    return Mark(points, values, max(marks, key=lambda mark: len(mark.values)).is_uncertain)


def find_lines(writing: Writing) -> tuple[list[Line], Array]:
    """Return the lines from top to bottom, and the affine map from (x, y, 1) back to `writing`."""
    strokes = writing.digit.strokes
    if np.count_nonzero(writing.roles.is_writing | writing.roles.is_dot) > MAX_STROKE_COUNT:
        raise NunnError(f"the image has over {MAX_STROKE_COUNT:,} strokes; crop it to the writing")
    marks, indices, to_writing = _extract_marks(writing, 0)
    if tilt := _estimate_tilt(marks, writing.roles.height):
        marks, indices, to_writing = _extract_marks(writing, tilt)

    lines: list[Line] = []
    scores, main_height = strokes.scores[indices], 0.0
    centers, widths = np.array([m.center for m in marks]), np.array([m.width for m in marks])
    heights = np.array([mark.cells[:, 2].mean() for mark in marks])
    is_dot, is_unassigned = writing.roles.is_dot[indices], np.ones(len(marks), bool)
    is_visited = is_dot | (
        heights < max(MIN_DIGIT_SIZE, MIN_SECONDARY_HEIGHT * writing.roles.height)
    )
    while (is_pending := is_unassigned & ~is_visited).any():
        height = estimate_height(heights[is_pending], widths[is_pending], scores[is_pending])
        main_height = main_height or height
        is_anchor = is_pending & _is_anchor(heights, widths, height)
        is_visited |= is_anchor | (heights == height)
        is_member = is_unassigned & (heights < MAX_ANCHOR_HEIGHT * height)
        for members in _group_marks(centers, is_anchor, is_member, height):
            anchors = members[is_anchor[members]]
            line_height = estimate_height(heights[anchors], heights[anchors], scores[anchors])
            stroke_width = median(marks[i].stroke_width for i in anchors)
            ordered = [marks[i] for i in members if not is_dot[i]]
            ordered.sort(key=lambda mark: mark.centroid_x)
            dots = [marks[i] for i in members if is_dot[i]]
            lines.append(Line(ordered, dots, line_height, stroke_width, height != main_height))
            is_unassigned[members] = False
    lines.sort(key=lambda line: median(mark.center[0] for mark in line.marks))
    return lines, to_writing


def _is_anchor(heights: Array, widths: Array, height: float) -> Array:
    is_sized = (heights > MIN_ANCHOR_HEIGHT * height) & (heights < MAX_ANCHOR_HEIGHT * height)
    return is_sized & (widths < 20 * heights)


def _estimate_tilt(marks: list[Mark], height: float) -> float:
    """Return the angle at which the most pairs of characters are in the same line."""
    cells = np.vstack([mark.cells for mark in marks])
    centers = cells[_is_anchor(cells[:, 2], cells[:, 2], 0.9 * height), :2]
    if len(centers) < 3:  # Two characters at different heights are no evidence of a tilt.
        return 0
    centers = centers[np.argsort(centers[:, 0])[:300]]
    dy, dx = (centers[:, None] - centers)[np.triu_indices(len(centers), 1)].T.astype(np.float32)
    angles = np.linspace(-MAX_TILT, MAX_TILT, 65, dtype=np.float32)[:, None]
    offsets = (dy * np.cos(angles) - dx * np.sin(angles)) / height
    agreement = np.exp(-((offsets / 0.3) ** 2).clip(max=20)).sum(axis=1)
    best = (agreement * np.exp(-(angles[:, 0] ** 2))).argmax()  # A prior for small angles.
    is_clear = agreement[best] > 0.5 * len(centers) and abs(angles[best, 0]) > MIN_CORRECTED_TILT
    return float(angles[best, 0]) if is_clear else 0


def _extract_marks(writing: Writing, tilt: float) -> tuple[list[Mark], list[int], Array]:
    """Return the strokes rotated by `tilt`, their indices, and the inverse transformation."""
    strokes, cos, sin = writing.digit.strokes, np.cos(tilt), np.sin(tilt)
    rotation, marks, indices = np.array([[cos, sin], [-sin, cos]]), [], []
    for index in np.flatnonzero(writing.roles.is_writing | writing.roles.is_dot):
        (top, left), (bottom, right) = strokes.starts[index], strokes.stops[index]
        region, corner = (slice(top, bottom), slice(left, right)), np.array([left, top])
        # Each large stroke has its own contrast, because pens and pressures differ.
        is_in_stroke = strokes.labels[region] == index + 1
        contrast = min(writing.digit.contrast, 1.15 * strokes.contrasts[index])
        ink = np.minimum(strokes.ink[region] * is_in_stroke / np.float32(contrast), 1)
        if tilt:
            corners = rotation @ [[left, left, right, right], [top, bottom, top, bottom]]
            low, high = np.floor(corners.min(axis=1)) - 1, np.ceil(corners.max(axis=1)) + 1
            matrix = np.column_stack([rotation, rotation @ corner - low])
            ink = cv2.warpAffine(ink, matrix, (high - low).astype(int).tolist())
            corner = low.astype(int)
        if (points := np.array(np.nonzero(ink > 0.2))).size:
            marks.append(
                Mark(points + corner[::-1, None], ink[*points], writing.roles.is_uncertain[index])
            )
            indices.append(int(index))
    return marks, indices, rotation.T


def _group_marks(centers: Array, is_anchor: Array, is_member: Array, height: float) -> list[Array]:
    """Chain the anchors from left to right, so that a line may curve; then attach the rest."""
    anchors = np.flatnonzero(is_anchor)
    if not len(anchors):
        return []
    groups: list[list[int]] = []
    mean_rows: list[float] = []  # The running mean of each line's row.
    group_indices = np.zeros(len(centers), int)
    for index in anchors[np.argsort(centers[anchors, 1])]:
        offsets = np.abs(np.array(mean_rows) - centers[index, 0])
        if offsets.min(initial=np.inf) < MAX_LINE_OFFSET * height:
            group_indices[index] = offsets.argmin()
            mean_rows[group_indices[index]] += (
                centers[index, 0] - mean_rows[group_indices[index]]
            ) / 2
            groups[group_indices[index]].append(index)
        else:
            group_indices[index] = len(groups)
            groups.append([index])
            mean_rows.append(centers[index, 0])
    for index in np.flatnonzero(is_member & ~is_anchor):
        dy, dx = np.abs(centers[anchors] - centers[index]).T
        nearest = (dy + 0.3 * dx).argmin()
        if dy[nearest] < MAX_ATTACHMENT_OFFSET * height:
            groups[group_indices[anchors[nearest]]].append(index)
    return [np.array(group) for group in groups]
