"""Revises the chosen segments in their context, and groups them into numbers."""

from itertools import compress, pairwise

import numpy as np

from nunn.core.arrays import Array
from nunn.core.model import Model
from nunn.data.pictures.handwriting import Writing
from nunn.data.pictures.normalization import normalize_ink
from nunn.ocr.classification import MIN_AGREEMENT, classify_candidates
from nunn.ocr.graph import measure_inner_gap
from nunn.ocr.layout import Line, Mark, merge_marks
from nunn.ocr.segmentation import Segment, compute_recognition_cost

MAX_FRAGMENT_COUNT = 30
MIN_RELATIVE_STROKE_WIDTH = 0.45  # Residue of printed lines is thinner than the writing.
MAX_ADJACENT_HEIGHT = 1.3  # Of an uncertain mark that continues a number, in line heights.
SIDE_BY_SIDE_MARGIN = 0.5
# A gap separates two numbers if it exceeds SPACE_OFFSET heights plus SPACE_FACTOR typical gaps.
SPACE_OFFSET, SPACE_FACTOR = 0.6, 1.3
DEFAULT_GAP, MAX_TYPICAL_GAP, MIN_CELL_WIDTH = 0.5, 1.0, 0.6  # Multiples of the line's height.


def remove_clutter(segments: list[Segment], lines: list[Line]) -> list[Segment]:
    """Drop edges, ends of lines and printed labels. Most of them are read as 1 or as UNKNOWN."""
    if len(segments) == 1:
        return segments
    rejected_lines = {s.line_index for s in segments if s.candidate and s.candidate.is_rejected}
    label_lines = {index for index in rejected_lines if lines[index].is_secondary}
    characters = [s for s in segments if s.candidate and s.line_index not in label_lines]
    if not characters:
        return segments
    widths, areas = np.array([(s.mark.stroke_width, len(s.mark.values)) for s in characters]).T
    min_width = MIN_RELATIVE_STROKE_WIDTH * np.quantile(
        widths, 0.75, weights=areas, method="inverted_cdf"
    )
    is_retained = [_is_writing(s, lines[s.line_index], min_width) for s in characters]
    if not any(is_retained):
        return segments
    # An uncertain mark counts if it continues a number, to the right or to the left.
    pairs = list(pairwise(range(len(characters))))
    for known, index in [*pairs, *(pair[::-1] for pair in pairs[::-1])]:
        is_retained[index] |= is_retained[known] and _is_adjacent(
            characters[known], characters[index], lines
        )
    retained = {segment.mark for segment in compress(characters, is_retained)}
    return [segment for segment in segments if not segment.candidate or segment.mark in retained]


def _is_writing(segment: Segment, line: Line, min_stroke_width: float) -> bool:
    is_thin, is_uncertain = segment.mark.stroke_width < min_stroke_width, segment.mark.is_uncertain
    if _is_curved_digit(segment):
        return not (is_thin and is_uncertain)
    return not (is_thin or is_uncertain or line.is_secondary)


def _is_curved_digit(segment: Segment) -> bool:
    return segment.candidate is not None and segment.candidate.curved_digit_probability > 0.8


def _is_adjacent(known: Segment, segment: Segment, lines: list[Line]) -> bool:
    height, first, second = lines[known.line_index].height, known.mark, segment.mark
    gap = max(first.left - second.right, second.left - first.right)
    offset = abs(first.center[0] - second.center[0])
    is_aligned = offset < 0.4 * height and 0.5 < second.height / height < MAX_ADJACENT_HEIGHT
    is_aligned &= second.stroke_width > MIN_RELATIVE_STROKE_WIDTH * first.stroke_width
    return bool(known.line_index == segment.line_index and is_aligned and gap < 1.5 * height)


def prefer_single_digit(segments: list[Segment], writing: Writing, model: Model) -> list[Segment]:
    """Alone in an image, a mark in several fragments gives no evidence of its own height."""
    characters = [segment for segment in segments if segment.candidate]
    if (
        not characters
        or len(characters) > MAX_FRAGMENT_COUNT
        or (len(segments) == 1 and writing.digit.selected.sum() == 1)
    ):
        return segments
    mark, (height, width) = merge_marks([s.mark for s in characters]), writing.digit.ink.shape
    if mark.height > 1.1 * height or mark.width > 1.1 * width + 2:
        return segments
    if width > 1.5 * height or measure_inner_gap([s.mark for s in characters]) > 0.1 * height:
        return segments
    (candidate,) = classify_candidates(model, [normalize_ink(writing.digit.ink)])
    # Small lines of digits resemble one scribble. The two loops of an 8 resemble two digits.
    curved_count = sum(map(_is_curved_digit, characters))
    if writing.roles.height < 0.5 * height and curved_count > 1 + (
        candidate.agreement > MIN_AGREEMENT
    ):
        return segments
    cost = compute_recognition_cost(candidate, width / height)
    # Fragments side by side may be a number, so they are merged only on the networks' evidence.
    is_side_by_side = height < 1.3 * max(s.mark.height for s in characters)
    margin = -SIDE_BY_SIDE_MARGIN if is_side_by_side else 1
    is_cheaper = cost < sum(segment.cost for segment in characters) + margin * (len(characters) - 1)
    is_letter = candidate.other_probability > 0.8 and width < 1.2 * height and len(characters) > 1
    if is_letter or is_cheaper:
        return [Segment(characters[0].line_index, mark, cost, candidate)]
    return segments


def split_numbers(segments: list[Segment], line: Line) -> list[list[Segment]]:
    """Split a line at wide gaps, and at dashes, points and commas."""
    indices = [index for index, segment in enumerate(segments) if segment.candidate]
    if not indices:
        return []
    marks = [segments[index].mark for index in indices]
    # A narrow digit, such as a 1, occupies a wider cell than its ink does.
    padding = [max(0, MIN_CELL_WIDTH * line.height - mark.width) / 2 for mark in marks]
    gaps = [b.left - a.right for a, b in pairwise(marks)] - np.add(padding[:-1], padding[1:])
    gaps = gaps.clip(0) / line.height
    numbers = [[segments[indices[0]]]]
    for position, (previous, index) in enumerate(pairwise(indices)):
        left, right = segments[previous].mark, segments[index].mark
        between = [*line.dots, *(segment.mark for segment in segments[previous + 1 : index])]
        if _is_space(gaps, position) or any(
            _is_separator(mark, left, right, line) for mark in between
        ):
            numbers.append([])
        numbers[-1].append(segments[index])
    return numbers


def _is_space(gaps: Array, index: int) -> bool:
    if gaps[index] <= SPACE_OFFSET:
        return False
    others = np.delete(gaps, index)
    typical = min(np.quantile(others, 0.4), MAX_TYPICAL_GAP) if len(others) else DEFAULT_GAP
    return bool(gaps[index] > SPACE_OFFSET + SPACE_FACTOR * typical)


def _is_separator(mark: Mark, left: Mark, right: Mark, line: Line) -> bool:
    depth = (mark.center[0] - (left.bottom + right.bottom) / 2) / line.height
    is_dash = mark.width > max(0.25 * line.height, 2 * mark.height) and -0.75 < depth < -0.25
    is_point = abs(depth) < 0.2 and min(mark.height, mark.width) >= line.stroke_width
    return bool(left.right < mark.centroid_x < right.left and (is_dash or is_point))
