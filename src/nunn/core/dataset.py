"""Data as loaders return it: raw values, before any preprocessing."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from nunn.core.arrays import Array
from nunn.core.scaling import are_pixel_rows
from nunn.errors import NunnError

Label = int | float | str | bool

MAX_CLASSES = 10_000


@dataclass(frozen=True, eq=False)
class TextColumn:
    """A dictionary-encoded column."""

    codes: Array  # int32 indices into `categories`; -1 is a missing value.
    categories: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array | slice) -> "TextColumn":
        return TextColumn(self.codes[rows], self.categories)


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of mixed types: numbers (NaN is missing), datetime64 (NaT is missing) or text."""

    columns: tuple[Array | TextColumn, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.columns)

    def __len__(self) -> int:
        return len(self.columns[0])

    def __getitem__(self, rows: Array | slice) -> "Table":
        return Table(tuple(column[rows] for column in self.columns))


@dataclass(frozen=True, eq=False)
class Samples:
    inputs: Any  # An `Array` of shape (sample_count, feature_count), or a `Table`.
    labels: Any  # An `Array` with a value or a row of values per sample; None if unlabelled.
    shape: tuple[int, ...]  # Of one sample: (features,), (height, width) or (height, width, 3).
    names: Mapping[Label, str] = field(default_factory=dict)  # For labels that have a name.
    feature_names: tuple[str, ...] | None = None
    target_names: tuple[Label, ...] | None = None  # One per column of `labels`.
    weights: Array | None = None  # One per sample.
    image_mode: str | None = None  # How image files were converted to `inputs`, if they were.
    task: str | None = None  # The kind of task, if the loader has decided it.

    def __len__(self) -> int:
        return len(self.inputs)

    @cached_property
    def is_tabular(self) -> bool:
        """Whether the features are separate quantities, and not pixels."""
        is_table = isinstance(self.inputs, Table)
        return is_table or (len(self.shape) == 1 and not are_pixel_rows(self.inputs))

    def require_labels(self) -> Array:
        if self.labels is None:
            raise NunnError("the samples have no labels; give a label for each sample")
        return self.labels

    def select_rows(self, rows: Array | slice) -> "Samples":
        arrays = {name: getattr(self, name) for name in ("inputs", "labels", "weights")}
        return replace(self, **{name: a[rows] for name, a in arrays.items() if a is not None})


@dataclass(frozen=True)
class DataSource:
    """The arguments that load a data set. With neither `path` nor `name`, it is the default."""

    path: str | None = None
    name: str | None = None
    files: tuple[tuple[str, str], ...] = ()  # Pairs such as ("test_images", "my.idx").
    target: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    test_size: float | None = None
    include: tuple[str, ...] = ()  # Columns to keep although they look like identifiers.


@dataclass(frozen=True, eq=False)
class Dataset:
    train: Samples | None  # None if only the test part was requested.
    test: Samples | None  # None if every sample is for training.
    description: str  # Its origin and size, in one line.
    files: tuple[Path, ...] = ()  # Those that were read.
    source: DataSource = DataSource()  # Loads the same data from any working directory.
    notes: tuple[str, ...] = ()  # The loader's decisions, such as each column that was excluded.


@dataclass(frozen=True)
class ValidationSplit:
    validation_count: int
    sample_count: int

    @cached_property
    def rows(self) -> tuple[Array, Array]:
        """The training rows and the validation rows, each in ascending order.

        They do not depend on a run's seed, so runs are compared on the same samples. NumPy
        guarantees RandomState's stream, so a saved split selects the same rows in every version.
        """
        shuffled = np.random.RandomState(0).permutation(self.sample_count)
        held_out = np.sort(shuffled[: self.validation_count])
        return np.delete(np.arange(self.sample_count), held_out), held_out
