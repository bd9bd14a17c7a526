"""Selects a table's target columns, and converts them to labels."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nunn.core import scaling
from nunn.core.arrays import PIXEL_MAX, Array
from nunn.core.dataset import MAX_CLASSES, Label, TextColumn
from nunn.core.task_fitting import MAX_CERTAIN_CLASSES
from nunn.core.tasks import is_binary, is_one_hot
from nunn.data.labels import find_similar_labels, match_classes
from nunn.data.tables.columns import (
    Column,
    are_integers,
    check_magnitude,
    parse_column,
    select_numbers,
)
from nunn.errors import SettingsError
from nunn.formats.data_file import format_list
from nunn.formats.tables import Rows, TableReader, cells
from nunn.formats.tables.csv_header import CLASS_HEADERS, TARGET_HEADERS

MAX_LABEL_LENGTH = 200


class Target(NamedTuple):
    labels: Array  # Arbitrary where `is_present` is False.
    is_present: Array
    task: str


def find_conventional_columns(reader: TableReader, indices: Sequence[int]) -> list[int]:
    names = [name.lower() for name in reader.header or ()]
    conventional = TARGET_HEADERS - ({"y"} if "x" in names else set())
    return [index for index in indices if names and names[index] in conventional]


def select_target(reader: TableReader, rows: Rows, indices: Sequence[int]) -> int:
    """Return the one of `indices` that is unambiguously the target, or raise a SettingsError."""
    conventional, ends = find_conventional_columns(reader, indices), (indices[0], indices[-1])
    if len(conventional) == 1:
        # Among a table's inputs, a header such as "class" may only spell out another's codes.
        if conventional[0] in ends or not find_duplicates(rows, conventional[0], indices):
            return conventional[0]
    elif not conventional:
        for index, other in (ends, ends[::-1]):
            if has_pixel_range(rows, [i for i in indices if i != index]):
                if _contains_pixel_classes(rows, index) and not _contains_pixel_classes(
                    rows, other
                ):
                    return index
            elif reader.header is None and _contains_classes(reader, rows, index):
                values = parse_column(reader, rows, other)
                is_numeric = isinstance(values, np.ndarray) and values.dtype.kind == "f"
                if is_numeric and not are_integers(np.nan_to_num(values)):  # type: ignore[arg-type]
                    return index
    others = [
        i for i in indices[:40] if 2 <= _count_distinct(rows.get_column(i)) <= MAX_CERTAIN_CLASSES
    ]
    candidates = [
        f"{reader.format_column(index)} ({_count_distinct(rows.get_column(index)):,} distinct)"
        for index in dict.fromkeys([*conventional, *ends, *others])
    ]
    if len(indices) >= scaling.MIN_PIXEL_COUNT and math.isqrt(len(indices)) ** 2 == len(indices):
        side = math.isqrt(len(indices))
        candidates = [
            *candidates[:2],
            f"or none, if the columns are the pixels of {side} x {side} images",
        ]
    raise SettingsError(
        f"{reader.path}: the target column is ambiguous; set `target` to its "
        f"{'name or ' * bool(reader.header)}number. Likely: {format_list(candidates, 6)}"
    )


def find_duplicates(rows: Rows, target: int, indices: Sequence[int]) -> list[int]:
    """Return the columns that have the target's classes under other names."""
    if len(rows) < 30 or len(indices) > 1000:
        return []

    def encode_by_first_occurrence(index: int, count: int) -> list[int]:
        column, codes = rows.get_column(index)[:: len(rows) // count + 1], dict[float, int]()
        values = column.codes if isinstance(column, TextColumn) else column
        return [codes.setdefault(value, len(codes)) for value in values.tolist()]

    others = [index for index in indices if index != target]
    for count in (30, 1000):  # A small probe rules out most columns.
        expected = encode_by_first_occurrence(target, count)
        others = [index for index in others if encode_by_first_occurrence(index, count) == expected]
    return others if 0 < max(expected) < len(expected) / 5 else []


def has_pixel_range(rows: Rows, indices: Sequence[int]) -> bool:
    """Whether the columns could be an image: square or bright, and from 0 to 255."""
    if len(indices) < scaling.MIN_PIXEL_COUNT or not rows.non_numeric.isdisjoint(indices):
        return False
    probe = rows.numbers[:: len(rows) // 200 + 1, indices]
    if not (probe.min() >= 0 and probe.max() <= PIXEL_MAX):
        return False
    is_square = math.isqrt(len(indices)) ** 2 == len(indices)
    return is_square or scaling.choose_scale(probe, is_image=False) == scaling.PIXEL_SCALE


def infer_labels(
    reader: TableReader, rows: Rows, indices: Sequence[int], task: str | None, is_image: bool
) -> Target:
    """Decide the task, unless `task` does, and the type of the labels."""
    if len(indices) > 1:
        return read_label_columns(reader, rows, indices, task)
    (index,) = indices
    text = rows.get_text(index)
    values = parse_column(reader, rows, index, "number" if task == "regression" else None)
    if isinstance(values, TextColumn) or values.dtype.kind == "M":
        return _read_text_labels(reader, rows, index, text)
    check_magnitude(reader, rows, values, index)
    is_present = ~np.isnan(values)
    distinct, counts = np.unique(values[is_present], return_counts=True)
    is_integer = are_integers(distinct)
    has_class_header = reader.header is not None and reader.header[index].lower() in CLASS_HEADERS
    if task is None:
        is_few = len(distinct) <= MAX_CERTAIN_CLASSES
        are_classes = has_class_header and is_few
        if is_integer and not are_classes:
            are_classes = has_class_header or is_image or _are_class_codes(distinct, counts)
        task = "classification" if are_classes or not len(distinct) else "regression"
    if task == "regression":
        return Target(_parse_float64_labels(reader, text, values), is_present, task)
    if set(text.categories) <= {"True", "False"}:
        return Target(values == 1, is_present, task)
    is_plain = re.compile(r"-?(0|[1-9]\d{0,14})([.,]\d+)?([eE][-+]?\d+)?|\+1").fullmatch
    if is_integer and all(is_plain(t) or t in cells.MISSING_VALUES for t in text.categories):
        _check_class_count(reader, index, len(distinct))
        integers = np.nan_to_num(_parse_float64_labels(reader, text, values)).astype(np.int64)
        return Target(integers, is_present, task)
    return _read_text_labels(reader, rows, index, text)  # 01 is not 1, and 3.10 is not 3.1.


def read_label_columns(
    reader: TableReader, rows: Rows, indices: Sequence[int], task: str | None
) -> Target:
    """Read one-hot classes, several yes-or-no labels, or the outputs of a regression."""
    values = select_numbers(reader, rows, indices).astype(np.float64)
    for position, index in enumerate(indices):
        check_magnitude(reader, rows, values[:, position], index)
    is_present = ~np.isnan(values).any(axis=1)
    present = values[is_present]
    if task == "regression" or not len(present) or (task is None and not is_binary(present)):
        return Target(values, is_present, "regression")
    if not is_binary(present):
        raise SettingsError(
            f"{reader.path}: several target columns are classes only if they hold 0 and 1; "
            "select one `target`, or omit `task`"
        )
    task = "classification" if task != "multi_label" and is_one_hot(present) else "multi_label"
    return Target((values == 1).astype(np.uint8), is_present, task)


def read_known_labels(
    rows: Rows, index: int, classes: dict[Label, str]
) -> tuple[Target, list[Label]]:
    """Return labels of the type of `classes`, and those found that are not among them."""
    column = rows.get_text(index)
    labels, is_known, unknown = match_classes([*column.categories, ""], classes)
    return Target(labels[column.codes], is_known[column.codes], "classification"), unknown


def _parse_float64_labels(reader: TableReader, text: TextColumn, values: Array) -> Array:
    """A large table's numbers are float32, but its labels keep every digit."""
    if values.dtype != np.float32:
        return values.astype(np.float64)
    return cells.expand_values(cells.parse_numbers(text.categories, reader.decimal_mark)[0], text)


def _read_text_labels(reader: TableReader, rows: Rows, index: int, column: TextColumn) -> Target:
    _check_class_count(reader, index, len(column.categories))
    for code, text in enumerate(column.categories):
        if len(text) > MAX_LABEL_LENGTH:
            cause = f"a label has over {MAX_LABEL_LENGTH} characters; correct it, or check `target`"
            raise reader.create_error(rows.lines[np.argmax(column.codes == code)], cause, index)
    if similar := find_similar_labels(column.categories):
        reader.add_note(f"{format_list(list(map(repr, similar)))} are separate classes")
    labels = np.array([*column.categories, ""])[column.codes]
    return Target(labels, column.codes >= 0, "classification")


def _check_class_count(reader: TableReader, index: int, count: int) -> None:
    if count > MAX_CLASSES:
        raise SettingsError(
            f"{reader.path}: {reader.format_column(index)} has {count:,} classes, past the limit "
            f"of {MAX_CLASSES:,}; check `target` and `task`"
        )


def _are_class_codes(distinct: Array, counts: Array) -> bool:
    """Accept a few integers, or evenly used codes from 0 or 1, but not quantities such as ages."""
    span = float(distinct[-1]) - float(distinct[0]) + 1 if len(distinct) else 0
    if len(distinct) <= MAX_CERTAIN_CLASSES:
        return len(distinct) <= max(2, counts.sum() / 3) or span <= 2 * len(distinct)
    is_consecutive = distinct[0] in (0, 1) and span == len(distinct)
    return bool(is_consecutive and counts.min() >= max(2, counts.max() / 10))


def _contains_classes(reader: TableReader, rows: Rows, index: int) -> bool:
    column = parse_column(reader, rows, index)
    if isinstance(column, TextColumn):
        return True
    distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    is_integer = column.dtype.kind != "M" and are_integers(distinct)
    return is_integer and len(distinct) > 1 and _are_class_codes(distinct, counts)


def _contains_pixel_classes(rows: Rows, index: int) -> bool:
    """An image's corner is nearly constant, or else spans the range of pixels."""
    if isinstance(column := rows.get_column(index), TextColumn):
        return True
    distinct, counts = np.unique(column, return_counts=True)
    if len(distinct) < 2 or not are_integers(distinct) or counts.max() > 0.9 * len(column):
        return False
    is_dense = float(distinct[-1]) - float(distinct[0]) < 2 * len(distinct) + 10
    return bool(is_dense and not 200 < distinct[-1] <= PIXEL_MAX)


def _count_distinct(column: Column) -> int:
    return len(column.categories if isinstance(column, TextColumn) else np.unique(column))
