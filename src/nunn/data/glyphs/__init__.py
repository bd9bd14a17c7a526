"""Generated digits in MNIST's form, in styles that it lacks: printed, and European handwriting."""

import numpy as np

from nunn.core.dataset import Dataset, Samples
from nunn.data.glyphs.font import render_printed
from nunn.data.glyphs.pen import render_handwritten
from nunn.data.pictures.normalization import IMAGE_SIZE, center_ink

TRAIN_COUNT, TEST_COUNT = 10_000, 2_000
PRINTED_FRACTION = 0.06


def generate_glyphs(train_count: int = TRAIN_COUNT) -> Dataset:
    """Return the same glyphs on every call."""
    return Dataset(
        _generate_samples(train_count, seed=1),
        _generate_samples(TEST_COUNT, seed=2),
        "glyphs, generated from a font and from drawn strokes",
    )


def _generate_samples(count: int, seed: int) -> Samples:
    rng = np.random.default_rng(seed)
    labels = (np.arange(count) % 10).astype(np.uint8)
    inputs = np.empty((count, IMAGE_SIZE * IMAGE_SIZE), np.uint8)
    for digit in range(10):
        rows = rng.permutation(np.flatnonzero(labels == digit))
        printed_count = int(PRINTED_FRACTION * len(rows))
        glyphs = [
            *render_printed(digit, printed_count, rng),
            *map(center_ink, render_handwritten(digit, len(rows) - printed_count, rng)),
        ]
        inputs[rows] = [glyph.ravel() for glyph in glyphs]
    return Samples(inputs, labels, (IMAGE_SIZE, IMAGE_SIZE))
