"""From a table's columns to samples: the target, the inputs and their types."""

from pathlib import Path
from typing import NamedTuple

from nunn.core.arrays import Array
from nunn.core.dataset import DataSource, Table
from nunn.data.tables.columns import combine_columns
from nunn.data.tables.inference import read_training_table
from nunn.files import PathLike


class LabelledInputs(NamedTuple):
    inputs: Array | Table  # A `Table` only if there is text, a date or a missing value.
    labels: Array


def read_csv(path: PathLike, target: str | int | None = None) -> LabelledInputs:
    """Read a table file. `target` is a column's name, its number from 1, "first" or "last"."""
    source = DataSource(target=() if target is None else (str(target),))
    samples = read_training_table(Path(path), source).samples
    inputs = samples.inputs
    if isinstance(inputs, Table):
        inputs = combine_columns(inputs.columns)
    return LabelledInputs(inputs, samples.labels)
