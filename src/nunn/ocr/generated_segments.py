"""Generates the segments that the verifier learns to judge, by cutting composed numbers."""

from collections.abc import Iterator
from itertools import chain, islice, repeat

import cv2
import numpy as np

from nunn.core.arrays import Array
from nunn.core.dataset import Samples
from nunn.data.pictures.morphology import estimate_stroke_width
from nunn.data.pictures.normalization import IMAGE_SIZE, INK_SIZE, normalize_ink
from nunn.ocr.classification import MISSEGMENTED_CLASS
from nunn.ocr.graph import SegmentGraph
from nunn.ocr.layout import Line, Mark, merge_marks

DIGIT_COUNT, DIGIT_HEIGHT, CANVAS_SIZE = 3, 44, (224, 80)
# The fraction of a digit's ink that a segment has, and its other ink relative to that digit's.
MIN_CORRECT_COVERAGE, MAX_CORRECT_EXCESS = 0.88, 0.17
MAX_WRONG_COVERAGE, MIN_WRONG_EXCESS = 0.76, 0.3
CORRECT_COUNT, WRONG_COUNT = 7, 18  # The segments taken from each number.


def generate_segments(digits: Samples, count: int) -> Samples:
    """Return `count` correct and wrong segments. `digits` supplies the handwriting."""
    rng = np.random.default_rng(0)
    segments = chain.from_iterable(map(_cut_number, repeat(digits), repeat(rng)))
    inputs, labels = np.empty((count, IMAGE_SIZE**2), np.uint8), np.empty(count, np.uint8)
    for row, (mark, label) in enumerate(islice(segments, count)):
        inputs[row], labels[row] = normalize_ink(mark.render_ink()).ravel(), label
    return Samples(inputs, labels, (IMAGE_SIZE, IMAGE_SIZE))


def _cut_number(digits: Samples, rng: np.random.Generator) -> Iterator[tuple[Mark, int]]:
    rows = rng.integers(len(digits), size=DIGIT_COUNT)
    layers = _compose_number(digits.inputs[rows], rng)
    ink, is_digit_ink = layers.max(axis=0), layers > 0.25
    points, areas = np.array(np.nonzero(ink > 0.25)), is_digit_ink.sum(axis=(1, 2)).clip(1)
    number = Mark(points, ink[*points])
    line = Line([number], [], DIGIT_HEIGHT, estimate_stroke_width(ink > 0.25), False)
    graph, correct, wrong = SegmentGraph(line, [number]), [], []
    # Sample the sources, but always include the first: it gives the pairs with a whole digit.
    for source in {0, *rng.integers(len(graph.cuts) - 1, size=9).tolist()}:
        for _, parts in graph.iterate_edges(source):
            mark = merge_marks(parts)
            counts = is_digit_ink[:, *mark.points].sum(axis=1)
            coverage = counts / areas
            excess = (len(mark.values) - counts) / areas.clip(0.85 * line.digit_area)
            best = (coverage - excess).argmax()
            if coverage[best] > MIN_CORRECT_COVERAGE and excess[best] < MAX_CORRECT_EXCESS:
                correct.append((mark, int(digits.labels[rows[best]])))
            elif coverage[best] < MAX_WRONG_COVERAGE or excess[best] > MIN_WRONG_EXCESS:
                wrong.append((mark, MISSEGMENTED_CLASS))
    rng.shuffle(correct)
    rng.shuffle(wrong)
    yield from correct[:CORRECT_COUNT]
    yield from islice((item for item in wrong if _is_informative(item[0])), WRONG_COUNT)


def _is_informative(mark: Mark) -> bool:
    """A straight fragment is a valid 1, and a low one is rejected by its size."""
    moments = cv2.moments(mark.render_ink())
    spread = moments["mu20"] * moments["mu02"] - moments["mu11"] ** 2
    is_straight = spread < 0.035 * (moments["mu20"] + moments["mu02"]) ** 2
    return not is_straight and mark.height > 0.55 * DIGIT_HEIGHT


def _compose_number(images: Array, rng: np.random.Generator) -> Array:
    """Return a layer per digit. Most neighbors touch."""
    layers: list[Array] = []
    stroke_width, slant = rng.uniform(2.5, 6), rng.normal(0, 0.08)
    for pixels in images.reshape(-1, IMAGE_SIZE, IMAGE_SIZE):
        scale = DIGIT_HEIGHT / INK_SIZE * np.exp(rng.normal(0, 0.13))
        linear = scale * np.array([[np.exp(rng.normal(-0.05, 0.1)), slant], [0, 1]])
        corner = np.array([40, 40 + rng.normal(0, 3)]) - linear.sum(axis=1) * IMAGE_SIZE / 2
        matrix = np.column_stack([linear, corner])
        ink = cv2.warpAffine(pixels / np.float32(pixels.max()), matrix, CANVAS_SIZE)
        # A higher threshold thins the strokes to those of a ballpoint pen.
        excess = np.clip(estimate_stroke_width(ink > 0.5) - stroke_width, 0, 1.5)
        ink = ((ink - 0.32 - excess / 5) * np.float32(3.5)).clip(0, 1).astype(np.float32)
        if layers:
            left, right = layers[-1] > 0.5, ink > 0.5
            overlaps = left.shape[1] - left[:, ::-1].argmax(axis=1) - right.argmax(axis=1)
            contact = overlaps[left.any(axis=1) & right.any(axis=1)].max(initial=10)
            gap = rng.integers(-4, 1) if rng.random() < 0.8 else rng.integers(1, 14)
            ink = np.roll(ink, contact + gap, axis=1)
        layers.append(ink)
    return np.array(layers)
