"""A model's predictions on its test set, summarised as suits its task."""

import numpy as np

from nunn.core.arrays import Array
from nunn.core.dataset import Samples
from nunn.core.metrics import compute_confusion_matrix
from nunn.core.model import Model
from nunn.core.tasks import Classification, Regression
from nunn.lab.serialization import Json, encode_image
from nunn.training.evaluation import compute_outputs

MAX_CLASS_COUNT = 64  # With more classes or labels, those with the most errors are shown.
MAX_CELL_SAMPLE_COUNT = 60
MAX_PIXEL_COUNT = 64 * 64  # Larger images are counted but not shown.
MAX_PLOT_COUNT = 4  # With more regression targets, those with the highest variance are shown.
MAX_POINT_COUNT = 1000


class Evaluation:
    """`summary` is empty without samples. `epoch` is that of `model` within its run."""

    def __init__(self, model: Model, epoch: int, samples: Samples | None, error: str = "") -> None:
        self.model, self.epoch, self.samples = model, epoch, samples
        self.summary: Json = {"epoch": epoch, "error": error}
        self._rows = self._cells = np.zeros(0, int)
        if samples is None:
            return
        task, outputs = model.task, compute_outputs(model, samples)
        self.summary |= {"task": task.kind, "output_count": len(task.labels)}
        if isinstance(task, Classification):
            self.summary |= self._summarize_classes(task, task.get_class_indices(samples), outputs)
        else:
            expected, predicted = (
                task.decode(values).reshape(outputs.shape)
                for values in (task.encode(samples), outputs)
            )
            summarize = _summarize_targets if isinstance(task, Regression) else _summarize_labels
            self.summary |= summarize(task.display_names, expected, predicted)

    def get_cell_images(self, expected: int, predicted: int) -> list[Json]:
        """Return the most confident samples of a cell of the confusion matrix."""
        is_in_cell = self._cells == expected * len(self.model.task.labels) + predicted
        return self._encode_images(self._rows[is_in_cell][:MAX_CELL_SAMPLE_COUNT])

    def _summarize_classes(self, task: Classification, expected: Array, outputs: Array) -> Json:
        names, predicted = task.display_names, task.predict_class_indices(outputs)
        confidences = task.compute_probabilities(outputs, "softmax").max(axis=1)
        self._rows = np.argsort(-confidences, kind="stable")
        self._cells = (expected * len(names) + predicted)[self._rows]
        first_rows = dict(zip(self._cells[::-1].tolist(), self._rows[::-1].tolist(), strict=True))

        indices = _select_most_errors(
            np.bincount(expected[expected != predicted], minlength=len(names))
        )
        is_shown = np.isin(expected, indices) & np.isin(predicted, indices)
        rows, columns = (np.searchsorted(indices, side[is_shown]) for side in (expected, predicted))
        counts = compute_confusion_matrix(rows, columns, len(indices))
        cells = [
            {"expected": row, "predicted": column, "count": count}
            | {"images": self._encode_images([first_rows[row * len(names) + column]])}
            for (row, column), count in zip(
                indices[np.argwhere(counts)], counts[counts > 0], strict=True
            )
        ]
        return {"classes": [{"index": i, "name": names[i]} for i in indices], "cells": cells}

    def _encode_images(self, rows: Array | list[int]) -> list[Json]:
        preprocessor, samples = self.model.preprocessor, self.samples
        shape = tuple(side for side in preprocessor.input_shape if side > 1)
        is_image = len(shape) == 2 or shape[2:] == (3,)
        if samples is None or not is_image or shape[0] * shape[1] > MAX_PIXEL_COUNT:
            return []
        inputs = preprocessor.transform(samples.inputs[rows]) if len(rows) else ()
        return [encode_image(row.reshape(shape)) for row in inputs]


def _summarize_labels(names: tuple[str, ...], expected: Array, predicted: Array) -> Json:
    labels = []
    for index in _select_most_errors((expected != predicted).sum(axis=0)):
        counts = compute_confusion_matrix(expected[:, index], predicted[:, index], 2)
        labels.append({"name": names[index], "counts": counts})
    return {"labels": labels}


def _summarize_targets(names: tuple[str, ...], expected: Array, predicted: Array) -> Json:
    rows = slice(None, None, -(-len(expected) // MAX_POINT_COUNT))
    indices = np.sort(np.argsort(-expected.var(axis=0), kind="stable")[:MAX_PLOT_COUNT])
    points = np.stack([expected[rows][:, indices], predicted[rows][:, indices]]).T
    return {
        "targets": [{"name": names[i], "points": p} for i, p in zip(indices, points, strict=True)]
    }


def _select_most_errors(error_counts: Array) -> Array:
    return np.sort(np.argsort(-error_counts, kind="stable")[:MAX_CLASS_COUNT])
