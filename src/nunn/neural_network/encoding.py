"""Converts validated arrays to the back end's types, without changing their float32 values."""

from typing import Any

import numpy as np

from nunn.backends.protocol import EncodedSamples
from nunn.core.arrays import PIXEL_MAX, Array, iterate_blocks, to_float_inputs
from nunn.core.scaling import MIN_PIXEL_COUNT
from nunn.estimators.sample_weights import merge_duplicate_rows
from nunn.neural_network import backends
from nunn.training.training_data import TrainingData

MIN_EPOCHS_FOR_PIXELS = 3  # With fewer, the conversion takes longer than it saves.


def encode_data(
    X: Any, targets: Array, weights: Array | None, rows: Array, epoch_count: int
) -> TrainingData:
    """A sparse matrix stays sparse, unless it fits in one dense block."""
    with np.errstate(all="ignore"):  # The trainer reports infinite values as divergence.
        if not isinstance(X, np.ndarray):
            X = X.astype(np.float32, copy=False)
            inputs = X.toarray() if X.shape[0] * X.shape[1] <= backends.BLOCK_ELEMENTS else X
        elif epoch_count < MIN_EPOCHS_FOR_PIXELS or (inputs := _recover_pixels(X)) is None:
            inputs = np.ascontiguousarray(X, np.float32)
        targets = targets if targets.ndim == 1 else np.ascontiguousarray(targets, np.float32)
    return TrainingData(EncodedSamples(inputs, targets), rows.astype(np.int32), {}, weights)


def merge_single_batch(data: TrainingData) -> TrainingData:
    """scikit-learn requires integer weights to equal repeated samples, which one batch allows."""
    if not isinstance(data.train.inputs, np.ndarray):
        return data
    weights = None if data.sample_weights is None else data.sample_weights[data.rows]
    rows, weights = merge_duplicate_rows([array[data.rows] for array in data.train], weights)
    train = EncodedSamples(*(array[data.rows[rows]] for array in data.train))
    return TrainingData(train, np.arange(len(rows), dtype=np.int32), {}, weights)


def _recover_pixels(X: Array) -> Array | None:
    """Return the uint8 pixels, which train faster, if X is exactly pixels / 255."""
    if X.shape[1] < MIN_PIXEL_COUNT:
        return None
    pixels = np.empty(X.shape, np.uint8)
    for block in iterate_blocks(len(X), X.shape[1], 2**15):
        values = X[block].astype(np.float32, copy=False)
        pixels[block] = np.rint(values * PIXEL_MAX)
        if not np.array_equal(to_float_inputs(pixels[block]), values):
            return None
    return pixels
