"""The columns, types and classes of the training data, to which other data must conform."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nunn.core.arrays import Array
from nunn.core.dataset import Label, Samples, Table, TextColumn
from nunn.core.model import Model
from nunn.core.tasks import Classification


@dataclass(frozen=True, eq=False)
class Schema:
    shape: tuple[int, ...]
    feature_names: tuple[str, ...] | None
    column_kinds: tuple[str, ...]  # As in `ColumnEncoder.kind`. Empty if the inputs are an array.
    task: str
    target_names: tuple[Label, ...]
    classes: dict[Label, str]  # Each label's display name. Empty for other tasks.
    categories: frozenset[str]  # Of all columns, and the classes.
    target_specifiers: tuple[str, ...]  # The `target` option of the model's training run.
    image_mode: str | None = None
    date_formats: dict[int, list[str]] = field(default_factory=dict)  # By feature index.


class LoadedPart(NamedTuple):
    samples: Samples
    notes: tuple[str, ...] = ()
    date_formats: dict[int, list[str]] | None = None


def get_model_schema(model: Model) -> Schema:
    preprocessor, task = model.preprocessor, model.task
    target_names, classes = task.labels, {}
    if isinstance(task, Classification):
        classes = dict(zip(task.labels, task.display_names, strict=True))
        # Without a target name, the classes may be the names of one-hot columns.
        target_names = (task.target_name,) if task.target_name else task.labels
    return Schema(
        preprocessor.input_shape,
        preprocessor.feature_names,
        tuple(column.kind for column in preprocessor.columns),
        task.kind,
        target_names,
        classes,
        frozenset(classes.values()).union(*(c.categories for c in preprocessor.columns)),
        model.data.source.target if model.data else (),
        preprocessor.image_mode,
    )


def get_training_schema(part: LoadedPart) -> Schema:
    samples, labels = part.samples, part.samples.labels
    classes: Sequence[Label] = ()
    if samples.task == "classification":
        classes = np.unique(labels).tolist() if labels.ndim == 1 else samples.target_names or ()
    columns = samples.inputs.columns if isinstance(samples.inputs, Table) else ()
    return Schema(
        samples.shape,
        samples.feature_names,
        tuple(map(_get_column_kind, columns)),
        str(samples.task),
        samples.target_names or (),
        {label: str(label) for label in classes},
        frozenset(map(str, classes)).union(*(getattr(c, "categories", ()) for c in columns)),
        (),
        samples.image_mode,
        part.date_formats or {},
    )


def _get_column_kind(column: Array | TextColumn) -> str:
    if isinstance(column, TextColumn):
        return "category"
    return "datetime" if column.dtype.kind == "M" else "number"
