"""What a network's outputs mean: how labels are encoded as targets, decoded and scored.

Encoded targets are int32 class indices, shape (sample_count,), or float32 target outputs, shape
(sample_count, output_count). Model files store each task's fields by name.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from nunn.core.arrays import Array, iterate_blocks
from nunn.core.dataset import Label, Samples
from nunn.core.metrics import DECISION_THRESHOLD, MetricSums, Scores
from nunn.core.scaling import MAX_MAGNITUDE, MIN_PIXEL_COUNT
from nunn.errors import NunnError

MIN_OUTPUT = np.array(1e-30, np.float32)  # Outputs that are all 0 give equal probabilities.


@dataclass(frozen=True)
class Task(ABC):
    kind: ClassVar[str]

    labels: tuple[Label, ...]  # The classes or, for other tasks, the name of each output.

    @property
    def output_count(self) -> int:
        return len(self.labels)

    @property
    def display_names(self) -> tuple[str, ...]:
        return tuple(map(str, self.labels))

    @abstractmethod
    def encode(self, samples: Samples) -> Array:
        """Return the targets for `samples.labels`."""

    @abstractmethod
    def decode(self, outputs: Array) -> Array:
        """Return a prediction per row of `outputs`, in the form of the training labels."""

    def compute_probabilities(self, outputs: Array, output_activation: str) -> Array:
        """Return a column for each of `labels`."""
        raise NunnError(f"a {self.kind} model has no probabilities; use its predictions")

    def compute_scores(self, sums: MetricSums, cost: str, target_variance: Array) -> Scores:
        """`target_variance` is that of each encoded target column, which R² needs."""
        count, losses = sums.sample_count, sums.losses
        means = (losses.get(name, 0) / count for name in (cost, "mse", "cross_entropy"))
        return Scores(count, sums.error_count, *means)


@dataclass(frozen=True)
class Classification(Task):
    kind: ClassVar[str] = "classification"

    names: tuple[str, ...] | None = None  # One per class, where the labels are only codes.
    has_single_output: bool = False  # One output, which is the second class's probability.
    target_name: str | None = None  # The table column that holds the labels.

    @property
    def output_count(self) -> int:
        return 1 if self.has_single_output else len(self.labels)

    @property
    def display_names(self) -> tuple[str, ...]:
        return self.names or super().display_names

    def encode(self, samples: Samples) -> Array:
        classes = self.get_class_indices(samples)
        return classes[:, None].astype(np.float32) if self.has_single_output else classes

    def decode(self, outputs: Array) -> Array:
        return self._label_array[self.predict_class_indices(outputs)]

    def get_class_indices(self, samples: Samples) -> Array:
        """Return each sample's index into `labels`, from a label or from a one-hot row."""
        if samples.labels.ndim == 1 or samples.labels.shape[1] == 1:
            present, inverse = np.unique(samples.labels.ravel(), return_inverse=True)
            found = present.tolist()
        else:
            found, inverse = list(samples.target_names or ()), _decode_one_hot(samples.labels)
            if not found or not set(found) <= set(self.labels):
                found = list(self.labels)
            if len(found) != samples.labels.shape[1]:
                raise NunnError(
                    f"the labels have {samples.labels.shape[1]} one-hot columns, but the model has "
                    f"{len(self.labels)} classes; give a column for each"
                )
        # A file may hold as numbers the labels that training had as text, or the reverse.
        indices: dict[Label, int] = {str(label): index for index, label in enumerate(self.labels)}
        indices |= {label: index for index, label in enumerate(self.labels)}
        found = [str(label) if str(label) in indices else label for label in found]
        if unknown := [label for label in found if label not in indices]:
            raise NunnError(
                f"the data has label {unknown[0]!r}, for which the model has no output; "
                "train on data that has every label"
            )
        return np.array([indices[label] for label in found], np.int32)[inverse]

    def predict_class_indices(self, outputs: Array) -> Array:
        if self.has_single_output:
            return (outputs[..., 0] > DECISION_THRESHOLD).astype(np.intp)
        return outputs.argmax(axis=-1)

    def compute_probabilities(self, outputs: Array, output_activation: str) -> Array:
        if self.has_single_output:
            return np.concatenate([1 - outputs, outputs], axis=-1).clip(0, 1)
        if output_activation == "softmax":
            return outputs
        outputs = np.maximum(outputs, MIN_OUTPUT)
        if outputs.size == outputs.shape[-1]:  # For one row, `sum` has less overhead than NumPy.
            return outputs / sum(outputs.ravel().tolist())
        return outputs / outputs.sum(axis=-1, keepdims=True)

    @cached_property
    def _label_array(self) -> Array:
        return np.array(self.labels)


@dataclass(frozen=True)
class MultiLabel(Task):
    """An independent yes or no for each of `labels`."""

    kind: ClassVar[str] = "multi_label"

    def encode(self, samples: Samples) -> Array:
        columns = _select_target_columns(samples, self.labels)
        if not is_binary(columns):
            raise NunnError("multi-label targets must be 0 or 1; correct the labels")
        return (columns == 1).astype(np.float32, order="C")

    def decode(self, outputs: Array) -> Array:
        return (outputs > DECISION_THRESHOLD).astype(np.int64)

    def compute_probabilities(self, outputs: Array, output_activation: str) -> Array:
        return outputs.clip(0, 1)


@dataclass(frozen=True)
class Regression(Task):
    """The network learns (value - offset) / scale for each output."""

    kind: ClassVar[str] = "regression"

    offsets: tuple[float, ...]
    scales: tuple[float, ...]

    def encode(self, samples: Samples) -> Array:
        values = _select_target_columns(samples, self.labels)
        targets = np.empty(values.shape, np.float32)
        for block in iterate_blocks(*values.shape):
            targets[block] = (check_finite_targets(values[block]) - self._offsets) / self._scales
        return targets

    def decode(self, outputs: Array) -> Array:
        """One target gives a value per sample, and several a row per sample."""
        values = outputs * self._scales + self._offsets
        return values[..., 0] if self.output_count == 1 else values

    def compute_scores(self, sums: MetricSums, cost: str, target_variance: Array) -> Scores:
        """Several outputs count equally, as in scikit-learn's `uniform_average`.

        The R² of an image is `variance_weighted`, or its nearly constant pixels would dominate.
        """
        squared, absolute = sums.residuals / sums.sample_count
        is_variable = target_variance > 0  # R² is undefined for a constant target.
        ratios = squared[is_variable] / target_variance[is_variable]
        if self.output_count >= MIN_PIXEL_COUNT and len(ratios):
            ratios = squared.sum(keepdims=True) / target_variance.sum()
        return replace(
            super().compute_scores(sums, cost, target_variance),
            rmse=float(np.sqrt(np.mean(squared * self._scales**2))),
            mae=float(np.mean(absolute * self._scales)),
            r2=float(1 - ratios.mean()) if len(ratios) else 0.0,
        )

    @cached_property
    def _offsets(self) -> Array:
        return np.array(self.offsets)

    @cached_property
    def _scales(self) -> Array:
        return np.array(self.scales)


TASKS: dict[str, type[Task]] = {
    task.kind: task for task in (Classification, MultiLabel, Regression)
}


def create_default_task(output_count: int, kind: str = "classification") -> Task:
    """Return the task of a network that has seen no labels. They are 0, 1, 2 and so on."""
    labels = tuple(range(output_count))
    if kind == "regression":
        return Regression(labels, (0.0,) * output_count, (1.0,) * output_count)
    if kind == "multi_label":
        return MultiLabel(labels)
    if output_count == 1:
        return Classification((0, 1), has_single_output=True)
    return Classification(labels)


def is_one_hot(labels: Array) -> bool:
    """Whether each row has a single 1 among zeros, or among -1s."""
    has_columns = labels.ndim == 2 and labels.shape[1] > 1
    return has_columns and is_binary(labels) and bool(((labels == 1).sum(axis=1) == 1).all())


def is_binary(labels: Array) -> bool:
    """Whether all values are 0 or 1, or all are -1 or 1."""
    if labels.dtype.kind not in "biuf":
        return False
    negative = -1 if labels.min() == -1 else 0
    return bool(((labels == 1) | (labels == negative)).all())


def check_finite_targets(values: Array) -> Array:
    if values.dtype.kind not in "biuf" or not (np.abs(values) < MAX_MAGNITUDE).all():
        raise NunnError("regression targets must be finite numbers; drop the rows that lack one")
    return values


def _select_target_columns(samples: Samples, names: tuple[Label, ...]) -> Array:
    columns, found = samples.labels.reshape(len(samples), -1), samples.target_names
    if found and found != names and set(names) <= set(found):
        return columns[:, [found.index(name) for name in names]]
    if columns.shape[1] != len(names):
        raise NunnError(
            f"the model has {len(names)} output(s), but the data has {columns.shape[1]} target "
            "column(s); give a column for each output"
        )
    return columns


def _decode_one_hot(labels: Array) -> Array:
    if not is_one_hot(labels):
        raise NunnError(
            "the labels have several columns but are not one-hot (a single 1 among zeros); "
            "give each sample one class"
        )
    return labels.argmax(axis=1)
