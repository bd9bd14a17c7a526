"""Splits lines into characters by finding the cheapest path through each line's graph.

An edge's cost is a negative log-likelihood, from the networks' outputs and from its size.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from nunn.core.model import Model
from nunn.data.pictures.handwriting import Writing
from nunn.data.pictures.normalization import normalize_ink
from nunn.ocr.classification import MIN_AGREEMENT, Candidate, classify_candidates
from nunn.ocr.graph import SegmentGraph, measure_inner_gap
from nunn.ocr.layout import Line, Mark, merge_marks

# Multiples of the line's height.
MIN_HEIGHT, MIN_TYPICAL_HEIGHT, MAX_TYPICAL_HEIGHT = 0.35, 0.7, 1.4
MAX_TYPICAL_WIDTH, MIN_PAIR_WIDTH = 1.0, 1.45
MIN_CUT_WIDTH, MAX_CUT_WIDTH, MAX_UNCUT_WIDTH = 0.5, 15, 1.2
MAX_CUT_STROKE_WIDTH = 0.3  # Of a mark's own height. Thicker strokes form no legible digits.
MIN_ROW_COVERAGE = 0.92  # Ink with more blank rows may be two lines.

UNCUT_PROBABILITY = 0.9  # A stroke that is one whole mark with this probability is not cut.
OTHER_PRIOR = 0.4  # Of a mark that is no digit, relative to a digit.
WIDE_OTHER_DECAY = 15  # The growth of OTHER_PRIOR's exponent per line height of excess width.
MIN_LIKELIHOOD = 1e-4
AGREEMENT_WEIGHT = 0.7
CHARACTER_COST = 0.3
# Per seam, and per stroke width of ink that it crosses. The first offsets CHARACTER_COST.
SEAM_COST, SEAM_LENGTH_COST = -0.3, 0.06
NARROW_SEAM_COST = 3  # In a mark that is too narrow for a typical pair of digits.
GAP_COST = 6  # Per line height of blank columns inside a character.
SKIP_COST = 14  # Per typical digit's area of ink that belongs to no character.
BEAM_MARGIN = 2.5  # A cost.
BEAM_WIDTH, BEAM_RADIUS = 4, 8  # The seams that are expanded, of those within this many cuts.


class Segment(NamedTuple):
    line_index: int
    mark: Mark
    cost: float
    candidate: Candidate | None  # None if the ink is skipped.


class _Path(NamedTuple):
    cost: float
    segment: Segment | None = None  # The last one.
    previous: "_Path | None" = None


_Paths = dict[int, _Path]  # The cheapest path to a cut, for each number of characters.


def segment_lines(lines: list[Line], model: Model, character_count: int = 0) -> list[Segment]:
    """Return the best segments in reading order; with `character_count`, as near it as possible."""
    paths = {0: _Path(0)}
    for index, line in enumerate(lines):
        paths = _LineSearch(line, index, model, character_count).extend_paths(paths)
    path, segments = paths[max(paths)], []
    while path.segment and path.previous:
        segments.append(path.segment)
        path = path.previous
    return segments[::-1]


def classify_single_digit(writing: Writing, model: Model) -> Candidate | None:
    """Return a candidate if all the writing is one confident digit, which needs no search."""
    ink = writing.digit.ink
    if (writing.roles.is_writing != writing.digit.selected).any():
        return None
    has_gap = not ink.any(axis=0).all() or ink.any(axis=1).mean() < MIN_ROW_COVERAGE
    if has_gap or ink.shape[1] > MAX_UNCUT_WIDTH * len(ink):
        return None
    (candidate,) = classify_candidates(model, [normalize_ink(ink)])
    return candidate if candidate.agreement > MIN_AGREEMENT else None


def compute_recognition_cost(candidate: Candidate, relative_width: float = 1) -> float:
    # A row of several digits resembles a scribble, so a wide mark is rarely taken for one.
    other_prior = OTHER_PRIOR ** (1 + WIDE_OTHER_DECAY * max(0, relative_width - MAX_TYPICAL_WIDTH))
    likelihood = candidate.character_probability ** (1 - AGREEMENT_WEIGHT)
    likelihood *= min(max(candidate.agreement, 0), 1) ** AGREEMENT_WEIGHT
    likelihood += other_prior * candidate.other_probability
    return CHARACTER_COST - math.log(likelihood + MIN_LIKELIHOOD)


class _LineSearch:
    """With a `character_count`, any stroke may be cut or skipped."""

    def __init__(self, line: Line, line_index: int, model: Model, character_count: int) -> None:
        self.line, self.line_index, self.model = line, line_index, model
        self.character_count = character_count
        self.candidates: dict[Mark, Candidate] = {}
        marks = [mark for mark in line.marks if mark.height >= MIN_HEIGHT * line.height]
        self._classify_marks(marks)
        self.graph = SegmentGraph(line, list(filter(self._should_cut, marks)))
        self.costs = [math.inf] * len(self.graph.cuts)  # Of the cheapest path found to each cut.

    def extend_paths(self, initial: _Paths) -> _Paths:
        """A beam search: return the cheapest extension of `initial` to the end of the line."""
        cuts, costs, limit = self.graph.cuts, self.costs, self.character_count
        paths: list[_Paths] = [initial, *({} for _ in cuts[1:])]
        costs[0] = min(path.cost for path in initial.values())
        for source, cut in enumerate(cuts[:-1]):
            if cut.seam and self._is_pruned(source):
                continue
            for target, segment in self._score_edges(source):
                step = int(bool(limit and segment.candidate))
                for count, path in paths[source].items():
                    best, cost = paths[target].get(count + step), path.cost + segment.cost
                    if count + step <= limit and (not best or cost < best.cost):
                        paths[target][count + step] = _Path(cost, segment, path)
                        costs[target] = min(costs[target], cost)
        return paths[-1]

    def _is_pruned(self, source: int) -> bool:
        """Whether one later cut is much cheaper than this seam, or many nearby ones are cheaper."""
        cost, factor = self.costs[source], 3 if self.character_count else 1
        if cost >= min(self.costs[source:]) + factor * BEAM_MARGIN:
            return True
        nearby_costs = self.costs[max(1, source - BEAM_RADIUS) : source + BEAM_RADIUS]
        return sum(other < cost for other in nearby_costs) >= factor * BEAM_WIDTH

    def _score_edges(self, source: int) -> Iterator[tuple[int, Segment]]:
        """Yield the classified edges first: their paths bound which others need classifying."""
        graph, height, unclassified = self.graph, self.line.height, []
        for target, parts in graph.iterate_edges(source):
            mark = merge_marks(parts)
            is_whole_stroke = mark is graph.marks[graph.cuts[source].mark_index]
            is_small = mark.height < MIN_TYPICAL_HEIGHT * height
            if is_whole_stroke and (is_small or self.character_count):
                cost = SKIP_COST * len(mark.values) / self.line.digit_area
                yield target, Segment(self.line_index, mark, cost, None)
            if mark.height < MIN_HEIGHT * height:
                continue
            cost = _compute_shape_cost(mark, parts, height) + self._compute_cut_cost(target)
            if mark in self.candidates:
                yield target, self._create_segment(mark, cost)
            else:
                unclassified.append((target, parts, mark, cost))
        edges = [
            (target, mark, cost)
            for target, parts, mark, cost in unclassified
            if cost + CHARACTER_COST < self._compute_cost_bound(source, target, parts)
        ]
        self._classify_marks([mark for _, mark, _ in edges])
        for target, mark, cost in edges:
            yield target, self._create_segment(mark, cost)

    def _compute_cost_bound(self, source: int, target: int, parts: list[Mark]) -> float:
        """Return the cost from which an edge cannot be part of the cheapest path."""
        if self.character_count:  # A costlier path may be the only one of that length.
            return math.inf
        remaining_cost = CHARACTER_COST if self.graph.cuts[target].seam else 0
        bound = min(self.costs[target], self.costs[-1] - remaining_cost) - self.costs[source]
        if all(part in self.candidates for part in parts):
            return min(bound, sum(map(self._compute_stroke_cost, parts)))
        return bound

    def _create_segment(self, mark: Mark, prior_cost: float) -> Segment:
        candidate = self.candidates[mark]
        cost = prior_cost + compute_recognition_cost(candidate, mark.width / self.line.height)
        return Segment(self.line_index, mark, cost, candidate)

    def _compute_stroke_cost(self, mark: Mark) -> float:
        """Return the cost of a classified stroke as one character."""
        return self._create_segment(mark, _compute_shape_cost(mark, [mark], self.line.height)).cost

    def _compute_cut_cost(self, cut_index: int) -> float:
        mark_index, seam = self.graph.cuts[cut_index]
        if seam is None:
            return 0
        width = self.graph.marks[mark_index].width / self.line.height
        return _compute_seam_cost(width, seam.length)

    def _classify_marks(self, marks: list[Mark]) -> None:
        images = [normalize_ink(mark.render_ink()) for mark in marks]
        self.candidates.update(zip(marks, classify_candidates(self.model, images), strict=True))

    def _should_cut(self, mark: Mark) -> bool:
        candidate, width = self.candidates[mark], mark.width / self.line.height
        if not MIN_CUT_WIDTH < width < MAX_CUT_WIDTH:
            return False
        if self.character_count:
            return True
        if mark.stroke_width > MAX_CUT_STROKE_WIDTH * mark.height:
            return False
        # No split of the stroke alone is cheaper than two perfect characters and the shortest seam.
        is_whole = self._compute_stroke_cost(mark) < 2 * CHARACTER_COST + _compute_seam_cost(
            width, 0
        )
        if width >= MAX_UNCUT_WIDTH:  # Part of it may belong with another stroke.
            return not is_whole or len(self.line.marks) > 1
        probability = candidate.character_probability + candidate.other_probability
        return not (
            is_whole or probability > UNCUT_PROBABILITY or candidate.other_probability > 0.5
        )


def _compute_seam_cost(relative_width: float, length: float) -> float:
    narrowness = min(max(0, MIN_PAIR_WIDTH - relative_width) / 0.3, 1)
    return SEAM_COST + SEAM_LENGTH_COST * length + NARROW_SEAM_COST * narrowness


def _compute_shape_cost(mark: Mark, parts: list[Mark], height: float) -> float:
    """The networks see a normalized image, so they cannot judge a segment's size."""
    shortness = max(0, MIN_TYPICAL_HEIGHT - mark.height / height) / 0.12
    tallness = max(0, mark.height / height - MAX_TYPICAL_HEIGHT) / 0.3
    wideness = max(0, mark.width / height - MAX_TYPICAL_WIDTH) / 0.3
    return shortness**2 + tallness**2 + wideness**2 + GAP_COST * measure_inner_gap(parts) / height
