"""A model's errors on labelled samples. Memory does not grow with samples times outputs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nunn.backends.protocol import MAX_OUTPUT_ELEMENTS, EncodedSamples
from nunn.backends.registry import create_predictor
from nunn.core.arrays import Array, iterate_blocks
from nunn.core.metrics import DECISION_THRESHOLD
from nunn.core.model import Model
from nunn.core.tasks import Classification

MAX_ROWS = 64  # Of a table with a row per class or label.
MAX_MISTAKES = 24
MAX_SCATTER_POINTS = 2000


class ClassPredictions(NamedTuple):
    """Each array has a value per sample."""

    expected: Array
    predicted: Array
    expected_outputs: Array
    predicted_outputs: Array

    def find_mistakes(self) -> list[int]:
        """Return the rows of the most confident mistakes."""
        rows = np.flatnonzero(self.predicted != self.expected)
        # Saturated outputs tie at 1; the lower output for the expected class breaks the tie.
        order = np.lexsort((self.expected_outputs[rows], -self.predicted_outputs[rows]))
        return rows[order[:MAX_MISTAKES]].tolist()

    def count_class_errors(self) -> list[tuple[int, int, int]]:
        """Return (class, error count, sample count) for the classes that have samples."""
        totals = np.bincount(self.expected)
        errors = np.bincount(self.expected[self.predicted != self.expected], minlength=len(totals))
        classes = np.flatnonzero(totals)
        classes = classes[_select_worst(errors[classes] / totals[classes])]
        return [(int(index), int(errors[index]), int(totals[index])) for index in classes]

    def count_confusions(self) -> list[tuple[int, int, int]]:
        """Return (expected class, predicted class, count) for the most frequent mistakes."""
        pairs = np.column_stack([self.expected, self.predicted])[self.predicted != self.expected]
        pairs, counts = np.unique(pairs, axis=0, return_counts=True)
        order = np.argsort(-counts, stable=True)[:MAX_MISTAKES]
        return np.column_stack([pairs, counts])[order].tolist()


class LabelScores(NamedTuple):
    label_index: int
    positive_count: int
    precision: float | None  # None if the label is never predicted.
    recall: float | None  # None if no sample has the label.
    error_rate: float


class Residuals(NamedTuple):
    """In the targets' own units."""

    rows: Array  # The samples with the largest errors, in descending order, and then a subsample.
    worst_count: int
    expected: Array  # [index into `rows`, output]
    predicted: Array


def predict_classes(model: Model, samples: EncodedSamples) -> ClassPredictions:
    task = model.task
    assert isinstance(task, Classification)
    expected, blocks = samples.targets.reshape(-1).astype(np.intp), []
    for block, outputs in _iterate_outputs(model, samples):
        predicted, rows = task.predict_class_indices(outputs), np.arange(len(outputs))
        outputs = np.hstack([1 - outputs, outputs]) if task.has_single_output else outputs
        blocks.append((predicted, outputs[rows, expected[block]], outputs[rows, predicted]))
    return ClassPredictions(expected, *map(np.concatenate, zip(*blocks, strict=True)))


def score_labels(model: Model, samples: EncodedSamples) -> list[LabelScores]:
    counts = np.zeros((3, model.task.output_count), int)
    for block, outputs in _iterate_outputs(model, samples):
        expected, predicted = samples.targets[block] == 1, outputs > DECISION_THRESHOLD
        counts += [mask.sum(axis=0) for mask in (expected, predicted, expected & predicted)]
    error_rates = (counts[0] + counts[1] - 2 * counts[2]) / len(samples.targets)
    scores = []
    for index in _select_worst(error_rates).tolist():
        positives, predictions, true_positives = counts[:, index].tolist()
        precision, recall = (true_positives / n if n else None for n in (predictions, positives))
        scores.append(LabelScores(index, positives, precision, recall, error_rates[index]))
    return scores


def compute_residuals(model: Model, samples: EncodedSamples) -> Residuals:
    """The subsample is random, and small enough to plot."""
    blocks = _iterate_outputs(model, samples)
    errors = np.concatenate([np.square(y - samples.targets[b]).sum(axis=1) for b, y in blocks])
    worst = np.argsort(-errors, stable=True)[: MAX_MISTAKES // 2]
    subsample = np.random.default_rng(0).permutation(len(errors))
    row_limit = min(MAX_SCATTER_POINTS, MAX_OUTPUT_ELEMENTS // model.task.output_count)
    rows = np.concatenate([worst, subsample[~np.isin(subsample, worst)][:row_limit]])
    outputs = create_predictor(model.network, model.settings)(samples.inputs[rows])
    decoded = (
        model.task.decode(y).reshape(len(rows), -1) for y in (samples.targets[rows], outputs)
    )
    return Residuals(rows, len(worst), *decoded)


def _iterate_outputs(model: Model, samples: EncodedSamples) -> Iterator[tuple[slice, Array]]:
    predict = create_predictor(model.network, model.settings)
    for block in iterate_blocks(len(samples.inputs), model.task.output_count, MAX_OUTPUT_ELEMENTS):
        yield block, predict(samples.inputs[block])


def _select_worst(error_rates: Array) -> Array:
    """Return all indices in order or, beyond `MAX_ROWS`, those of the highest error rates."""
    if len(error_rates) <= MAX_ROWS:
        return np.arange(len(error_rates))
    return np.argsort(-error_rates, stable=True)[:MAX_ROWS]
