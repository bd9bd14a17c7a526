"""Decides a new model's task from its training labels, and fits it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nunn.core import tasks
from nunn.core.arrays import Array
from nunn.core.dataset import MAX_CLASSES, Label, Samples
from nunn.core.scaling import MIN_PIXEL_COUNT
from nunn.errors import NunnError, SettingsError

MAX_CERTAIN_CLASSES = 20  # Up to this many distinct integers are always classes.
MIN_CLASS_SIZE = 10  # More integers are classes if consecutive, or if their mean count is this.


def infer_task_kind(
    samples: Samples, requested: str = "auto", output_count: int | None = None
) -> str:
    labels = samples.require_labels()
    if requested != "auto":
        return requested
    if samples.task:
        return samples.task
    if labels.ndim == 2 and labels.shape[1] > 1:
        if not tasks.is_binary(labels):
            return "regression"
        return "classification" if tasks.is_one_hot(labels) else "multi_label"
    if labels.dtype.kind not in "iuf":
        return "classification"
    values = np.unique(labels).astype(float)
    if output_count:  # Explicit layer sizes decide.
        are_classes = output_count > 1 or len(values) <= 2
    elif (values % 1).any():
        are_classes = len(values) <= min(MAX_CERTAIN_CLASSES, max(2, len(labels) / 3))
    else:
        is_consecutive = values[-1] - values[0] < 1.5 * len(values)
        max_class_count = max(MAX_CERTAIN_CLASSES, len(labels) / MIN_CLASS_SIZE)
        are_classes = is_consecutive or len(values) <= max_class_count
    return "classification" if are_classes else "regression"


def get_task_defaults(kind: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that the task requires, where they differ from a classifier's."""
    if kind == "regression":
        if overrides.get("label_smoothing") or overrides.get("class_weight") == "balanced":
            raise SettingsError("`label_smoothing` and `class_weight` need classes; omit them")
        activation = {"poisson": "exp", "cross_entropy": "sigmoid"}.get(overrides.get("cost", ""))
        return {"output_activation": activation or "linear", "cost": "mse", "label_smoothing": 0}
    if kind == "multi_label":
        if overrides.get("output_activation") == "softmax":
            raise SettingsError(
                "softmax selects one class; omit `output_activation` for several labels"
            )
        return {"output_activation": "sigmoid"}
    return {}


def fit_task(
    samples: Samples,
    kind: str = "classification",
    output_count: int | None = None,
    output_activation: str = "linear",
    rows: Array | slice = slice(None),
) -> tasks.Task:
    """Fit to the labels; statistics come from `rows`. Without `output_count`, the data decides."""
    if kind == "classification":
        return _fit_classification(samples, output_count)
    columns = samples.labels.reshape(len(samples), -1)
    names: tuple[Label, ...] = samples.target_names or tuple(range(columns.shape[1]))
    if output_count not in (None, len(names)):
        raise NunnError(
            f"the data has {len(names):,} target column(s), but the network has {output_count:,} "
            "output(s); give the last layer a neuron for each"
        )
    if kind == "multi_label":
        return tasks.MultiLabel(names)
    values = tasks.check_finite_targets(columns)[rows]
    offsets, scales = np.zeros(len(names)), np.ones(len(names))
    if output_activation == "linear":
        offsets, scales = values.mean(axis=0, dtype=float), values.std(axis=0, dtype=float)
        if len(names) >= MIN_PIXEL_COUNT:  # Standardising each pixel would amplify the blank ones.
            scales[:] = np.sqrt(np.mean(scales**2))
        scales[scales <= 1e-12 * np.abs(offsets)] = 1
    elif output_activation in ("sigmoid", "tanh"):
        scales *= max(1, np.abs(values).max())
    if output_activation in ("sigmoid", "relu", "exp", "softmax") and values.min() < 0:
        raise SettingsError(
            f"`output_activation` {output_activation} cannot reach the target {values.min():g}; "
            "use linear, with `cost` mse"
        )
    return tasks.Regression(names, tuple(offsets.tolist()), tuple(scales.tolist()))


def _fit_classification(samples: Samples, output_count: int | None) -> tasks.Classification:
    labels, target_names = samples.labels, samples.target_names
    is_one_hot = labels.ndim == 2 and labels.shape[1] > 1
    if is_one_hot:
        classes = target_names or tuple(range(labels.shape[1]))
    else:
        classes = tuple(np.unique(labels).tolist())
    if not 2 <= len(classes) <= MAX_CLASSES and output_count is None:
        raise NunnError(
            f"the training labels have {len(classes):,} class(es), and a model needs 2 to "
            f"{MAX_CLASSES:,}; check the labels"
        )
    task = tasks.create_default_task(output_count or len(classes))
    assert isinstance(task, tasks.Classification)
    if len(classes) == len(task.labels):
        task = replace(task, labels=classes)
    elif is_one_hot or not set(classes) <= set(task.labels):  # A later fit may bring the others.
        raise NunnError(
            f"the labels have {len(classes):,} class(es), but the network has {output_count:,} "
            "output(s); give the last layer a neuron for each class"
        )
    names = tuple(samples.names.get(label, str(label)) for label in task.labels)
    target_name = str(target_names[0]) if target_names and not is_one_hot else None
    return replace(task, names=names if samples.names else None, target_name=target_name)
