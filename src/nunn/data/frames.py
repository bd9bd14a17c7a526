"""Converts data frames and arrays of objects to the raw inputs of `Samples`."""

import numbers
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np

from nunn.core.arrays import Array
from nunn.core.dataset import Table, TextColumn
from nunn.core.preprocessing import Preprocessor
from nunn.data.tables.columns import DATE_HEADER, combine_columns, is_mostly, is_serial_date_column
from nunn.errors import NunnError
from nunn.formats.tables import cells

NULL_TYPE_NAMES = ("NoneType", "NAType", "NaTType")


def convert_frame(
    frame: Any, preprocessor: Preprocessor | None = None
) -> tuple[Array | Table, tuple[str, ...] | None]:
    """Return a frame's values, and its column names if they are all text.

    The values are an array if they are all finite numbers. A `preprocessor` selects the columns
    by name, if the frame has them all, and decides which text holds dates.
    """
    import narwhals as nw

    try:
        wrapped = nw.from_native(frame)
    except nw.exceptions.DuplicateError:
        raise NunnError("the data frame has columns with the same name; rename them") from None
    wrapped = wrapped.collect() if isinstance(wrapped, nw.LazyFrame) else wrapped
    names, kinds = tuple(wrapped.columns), {}
    if preprocessor and set(names) >= set(expected := preprocessor.feature_names or [None]):
        names = tuple(expected)
        kinds = {name: c.kind for name, c in zip(names, preprocessor.columns, strict=False)}
    schema = wrapped.schema
    feature_names = names if all(isinstance(name, str) for name in names) else None
    for name in filter(DATE_HEADER.fullmatch, feature_names or ()):
        if preprocessor is None and is_serial_date_column(
            name, wrapped.get_column(name).to_numpy()
        ):
            kinds[name] = "datetime"
    is_numeric = "datetime" not in kinds.values() and all(t.is_numeric() for t in schema.values())
    if names == tuple(schema) and is_numeric:
        array = wrapped.to_numpy()  # Much faster than column by column, for wide frames.
        if array.dtype.kind in "iu" or (array.dtype.kind == "f" and not np.isnan(array).any()):
            return array, feature_names
    columns = []
    for name in names:
        series, dtype = wrapped.get_column(name), schema[name]
        if isinstance(dtype, nw.Datetime) and dtype.time_zone:
            series = series.dt.replace_time_zone(None)  # Local time, as in files.
        is_category = isinstance(dtype, nw.Categorical | nw.Enum)
        kind = kinds.get(name, "category" if is_category else None)
        columns.append(_convert_column(series.to_numpy(), name, kind))
    return combine_columns(columns), feature_names


def convert_object_array(array: Array) -> Array | Table:
    """Convert a matrix of strings or Python objects. Columns of numerals become numbers."""
    columns = [_convert_column(values, index + 1, None) for index, values in enumerate(array.T)]
    for index, column in enumerate(columns):
        if isinstance(column, TextColumn):
            with suppress(ValueError):
                columns[index] = np.array([*column.categories, "nan"], float)[column.codes]
    return combine_columns(columns)


def _convert_column(values: Array, name: str | int, kind: str | None) -> Array | TextColumn:
    if values.dtype.kind == "M":
        return values.astype("datetime64[s]")
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    if values.dtype.kind in "biuf":
        if kind == "category":
            return cells.format_numbers(values)
        if kind == "datetime" and cells.are_serial_dates(values):
            return cells.convert_serial_dates(values)
        return values if values.dtype.kind == "f" else values.astype(np.float64)
    indices: dict[Any, int] = {}
    try:
        codes = np.array(
            [indices.setdefault(value, len(indices)) for value in values.tolist()], int
        )
    except TypeError:
        raise NunnError(
            f"column {name!r} holds lists or arrays; put one value in each cell"
        ) from None
    distinct = [
        None if type(value).__name__ in NULL_TYPE_NAMES or value != value else value
        for value in indices
    ]
    present = [value for value in distinct if value is not None]
    if any(isinstance(value, complex) for value in present):
        raise NunnError(f"column {name!r} holds complex numbers; use real ones")
    if kind != "category" and all(
        isinstance(v, numbers.Real | Decimal | np.bool_) for v in present
    ):
        return np.array(distinct, np.float64)[codes]
    if present and all(isinstance(value, date) for value in present):
        local = [v.replace(tzinfo=None) if isinstance(v, datetime) else v for v in distinct]
        return np.array(local, "datetime64[s]")[codes]
    column = cells.create_text_column(codes, list(map(_format_value, distinct)))
    if kind == "datetime" or (kind is None and is_mostly(cells.is_date, column.categories)):
        try:
            dates, is_valid = cells.parse_dates(column.categories, list(cells.DATE_FORMATS))
        except cells.AmbiguousCellError as error:
            raise NunnError(f"column {name!r}: {error.args[1]}") from None
        if is_valid.all():
            return cells.expand_values(dates, column)
    return column


def _format_value(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return "" if value is None else str(value)
