"""Converts a table's columns to their types, and resolves their names and numbers."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nunn.core.arrays import Array, iterate_blocks
from nunn.core.dataset import Table, TextColumn
from nunn.core.scaling import MAX_MAGNITUDE
from nunn.errors import NunnError, SettingsError
from nunn.formats.data_file import format_list
from nunn.formats.tables import Rows, TableReader, cells
from nunn.formats.tables.matrix import narrow_dtype

Column = Array | TextColumn

DATE_HEADER = re.compile(r"(?i:(.*[^a-z])?(date(time)?|datum|fecha|day)([^a-z].*)?)|.*[a-z]Date")
MIN_DISTINCT_COUNT = 10  # A column with no more distinct values is harmless as categories.
PROBE_SIZE = 100


def parse_column(
    reader: TableReader,
    rows: Rows,
    index: int,
    kind: str | None = None,
    date_formats: list[str] | None = None,
) -> Column:
    """Return the column as `kind` ("number", "datetime" or "category"), or infer its kind."""
    if index not in rows.non_numeric and kind in (None, "number"):
        return rows.numbers[:, index]
    is_numeric_date = index not in rows.non_numeric and kind == "datetime"
    if is_numeric_date and cells.are_serial_dates(rows.numbers[:, index]):
        return cells.convert_serial_dates(rows.numbers[:, index])
    column = rows.get_text(index)
    texts, codes, is_inferred = column.categories, column.codes, kind is None
    if kind is None:
        is_numeric = not reader.is_typed and is_mostly(cells.is_number, texts)
        kind = "number" if is_numeric else "datetime" if is_mostly(cells.is_date, texts) else None
    if kind in (None, "category"):
        return column
    try:
        if kind == "number":
            values, is_valid = cells.parse_numbers(texts, reader.decimal_mark)
        else:
            values, is_valid = cells.parse_dates(texts, date_formats or list(cells.DATE_FORMATS))
    except cells.AmbiguousCellError as error:
        code, cause = error.args
        raise reader.create_error(rows.lines[np.argmax(codes == code)], cause, index) from None
    if is_valid.all():
        return cells.expand_values(values, column)
    invalid_rows = np.flatnonzero(~np.append(is_valid, True)[codes])
    text = texts[codes[invalid_rows[0]]]
    is_single_typo = len(invalid_rows) == 1 and not (len(text) == 1 and text.isalpha())
    is_rare = is_valid.sum() > MIN_DISTINCT_COUNT and len(invalid_rows) < len(codes) / 10
    if is_inferred and not is_single_typo and not is_rare:
        return column
    cause = f"{text[:40]!r} is not a {kind.removesuffix('time')} like the column's other values"
    raise reader.create_error(
        rows.lines[invalid_rows[0]],
        f"{cause}; correct it or leave the cell empty"
        + ", or exclude the column with `ignore`" * is_inferred,
        index,
    )


def is_serial_date_column(name: str, column: Column) -> bool:
    """Whether a column that is named as a date holds a spreadsheet's day numbers."""
    if isinstance(column, TextColumn) or column.dtype.kind not in "iuf":
        return False
    return bool(DATE_HEADER.fullmatch(name)) and cells.are_serial_dates(column)


def is_mostly(predicate: Callable[[str], bool], texts: Sequence[str]) -> bool:
    probe = [t for t in texts[:: len(texts) // PROBE_SIZE + 1] if t not in cells.MISSING_VALUES]
    return 2 * sum(map(predicate, probe)) >= max(len(probe), 1)


def select_numbers(reader: TableReader, rows: Rows, indices: Sequence[int]) -> Array:
    """Return the columns as a matrix. Text in any of them is an error."""
    if indices[-1] - indices[0] + 1 == len(indices) and list(indices) == sorted(indices):
        matrix = rows.numbers[:, indices[0] : indices[-1] + 1]
    else:
        matrix = rows.numbers.take(indices, axis=1)
    if not rows.non_numeric.isdisjoint(indices):
        matrix = matrix.astype(np.float64)
        for position, index in enumerate(indices):
            if index in rows.non_numeric:
                matrix[:, position] = parse_column(reader, rows, index, "number")
    return narrow_dtype(matrix)


def create_table(
    reader: TableReader, rows: Rows, columns: dict[int, Column], selection: Array | slice
) -> Table:
    """Return the `selection` of rows, with each numeric column as contiguous floats."""
    indices = np.array(
        [i for i, column in columns.items() if _needs_copy(column, rows.numbers)], int
    )
    dtype = np.float32 if rows.numbers.itemsize < 8 else np.float64
    transposed = np.empty((len(indices), len(rows)), dtype)
    for block in iterate_blocks(len(rows), rows.numbers.shape[1], 2**15):  # Blocks stay in cache.
        transposed[:, block] = rows.numbers[block, indices].T
    columns = columns | dict(zip(indices.tolist(), transposed, strict=True))
    for index, column in columns.items():
        if isinstance(column, np.ndarray) and column.dtype.kind == "f":
            check_magnitude(reader, rows, column, index)
    return Table(tuple(columns.values()))[selection]


def combine_columns(columns: Sequence[Any]) -> Array | Table:
    """Return a matrix if every value is a number, and otherwise a table."""
    if not columns:
        raise NunnError("X has no columns; pass at least one feature")
    if all(
        isinstance(column, np.ndarray) and column.dtype.kind == "f" and not np.isnan(column).any()
        for column in columns
    ):
        return np.column_stack(columns)
    return Table(tuple(columns))


def check_magnitude(reader: TableReader, rows: Rows, values: Array, index: int) -> None:
    if (is_huge := np.abs(values) >= MAX_MAGNITUDE).any():
        cause = f"{values[is_huge][0]:g} is infinite or too large; correct it or leave it empty"
        raise reader.create_error(rows.lines[is_huge.argmax()], cause, index)


def resolve_columns(reader: TableReader, specifiers: Sequence[str], option: str) -> list[int]:
    """Return the indices for names, numbers from 1, "first", "last" and ranges such as 3-5."""
    indices: list[int] = []
    count, names = reader.column_count, reader.header or ()
    for text in map(str, specifiers):
        matches = [i for i, name in enumerate(names) if name == text.strip()] or [
            i for i, name in enumerate(names) if name.casefold() == text.strip().casefold()
        ]
        bounds = re.sub("first|last", lambda m: str(count if m[0] == "last" else 1), text.lower())
        match = re.fullmatch(r"\s*(\d{1,9})(?:\s*-\s*(\d{1,9}))?\s*", bounds)
        if len(matches) == 1:
            indices += matches
        elif match and 1 <= int(match[1]) <= int(match[2] or match[1]) <= count:
            indices += range(int(match[1]) - 1, int(match[2] or match[1]))
        elif "," in text:
            indices += resolve_columns(reader, text.split(","), option)
        else:
            known = f"one of {format_list([repr(n) for n in names], 30)}, or " * bool(names)
            raise SettingsError(
                f"{reader.path} has no column {text!r}; set `{option}` to {known}a number from 1 "
                f"to {count}, first, last or a range"
            )
    return list(dict.fromkeys(indices))


def get_column_name(reader: TableReader, index: int) -> str:
    """Without a header, the name records the position, by which other files are matched."""
    return reader.header[index] if reader.header else f"column {index + 1} of {reader.column_count}"


def are_integers(values: Array) -> bool:
    return bool((values == np.rint(values)).all()) if values.dtype.kind == "f" else True


def _needs_copy(column: Column, matrix: Array) -> bool:
    """Whether `column` is a view of `matrix` that is not contiguous floats."""
    if isinstance(column, TextColumn) or not np.may_share_memory(column, matrix):
        return False
    return not column.flags.c_contiguous or column.dtype.kind != "f"
