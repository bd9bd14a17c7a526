"""The ways to split a line. A node is a cut, and an edge is the ink between two cuts."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from nunn.ocr.layout import Line, Mark, merge_marks
from nunn.ocr.seams import Seam, propose_seams

# Multiples of the line's height.
MAX_WIDTH = 1.6
MAX_INNER_GAP = 0.45  # Between the strokes of one character.
MAX_STROKES_PER_CHARACTER = 12


class Cut(NamedTuple):
    mark_index: int
    seam: Seam | None = None  # Through that mark. Without one, the cut is just before the mark.


class SegmentGraph:
    def __init__(self, line: Line, marks_to_cut: Collection[Mark]) -> None:
        """Only `marks_to_cut` are cut. Each absorbs the small strokes above and below it."""
        groups = {mark: [mark] for mark in line.marks}
        for mark in line.marks:
            if mark.height < 0.5 * line.height and mark not in marks_to_cut:
                parents = (m for m in marks_to_cut if m.left < mark.centroid_x < m.right)
                if parent := next(parents, None):
                    groups[parent] += groups.pop(mark)
        self.line, self.marks, self.cuts = line, [*map(merge_marks, groups.values())], []
        for index, original in enumerate(groups):
            seams = propose_seams(self.marks[index], line) if original in marks_to_cut else []
            self.cuts += [Cut(index, seam) for seam in (None, *seams)]
        self.cuts.append(Cut(len(self.marks)))

    def iterate_edges(self, source: int) -> Iterator[tuple[int, list[Mark]]]:
        """Yield each cut that may end a character that starts at `source`, with the ink between."""
        marks, line, (first, left_seam) = self.marks, self.line, self.cuts[source]
        head = marks[first].select_points(left_seam.is_right) if left_seam else marks[first]
        max_x = (left_seam.x if left_seam else head.left) + MAX_WIDTH * line.height
        for target in range(source + 1, len(self.cuts)):
            last, right_seam = self.cuts[target]
            if right_seam and right_seam.x > max_x:
                continue
            parts = [head, *marks[first + 1 : last]] if last > first else []
            if right_seam and left_seam and last == first:
                is_inside = left_seam.is_right & right_seam.is_left
                outside_count = np.count_nonzero(~(left_seam.is_right | right_seam.is_left))
                is_crossing = outside_count > 0.02 * line.digit_area
                if is_crossing or np.count_nonzero(is_inside) < 0.3 * line.digit_area:
                    continue
                parts.append(marks[first].select_points(is_inside))
            elif right_seam:
                parts.append(marks[last].select_points(right_seam.is_left))
            if parts == [marks[first]] or _is_plausible(parts, line.height):
                yield target, parts
            elif not right_seam:
                return


def measure_inner_gap(parts: list[Mark]) -> int:
    """Return the number of blank columns between `parts`."""
    ordered = sorted(parts, key=lambda part: part.left)
    gap, stop = 0, ordered[0].right
    for part in ordered[1:]:
        gap, stop = gap + max(0, part.left - stop), max(stop, part.right)
    return gap


def _is_plausible(parts: list[Mark], height: float) -> bool:
    width = max(part.right for part in parts) - min(part.left for part in parts)
    is_small = width <= MAX_WIDTH * height and len(parts) <= MAX_STROKES_PER_CHARACTER
    return bool(is_small and measure_inner_gap(parts) <= MAX_INNER_GAP * height)
