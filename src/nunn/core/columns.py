"""Encodes the columns of a table: standardised numbers, one-hot text, and dates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from nunn.core.arrays import Array, iterate_blocks
from nunn.core.dataset import Table, TextColumn
from nunn.core.scaling import MAX_MAGNITUDE, create_value_error
from nunn.errors import NunnError

BLOCK_ELEMENT_COUNT = 120_000  # With a power of two, the transposes would thrash the cache.
MAX_STANDARD_SCORE = 1e15  # Its square still fits in float32.
MAX_DOT_SIZE = 10_000  # BLAS starts threads for a longer dot product.


@dataclass(frozen=True)
class ColumnEncoder:
    """One column's fitted encoding. Model files store these fields by name.

    Every column first becomes a number: a date its days since 1970, and text its index in
    `categories`. A missing or unseen value is NaN, and is imputed with `center`.
    """

    kind: str  # "number", "datetime" or "category".
    center: float = 0.0
    scale: float = 1.0
    categories: tuple[str, ...] = ()
    is_one_hot: bool = False  # An output per category, in place of the standardised value.
    flags_missing: bool = False  # An output that is 1 where the value is missing.
    bin_edges: tuple[float, ...] = ()  # Standardised; an output per bin ramps from -1 to 1 over it.
    periods: tuple[float, ...] = ()  # In days; a sine and a cosine for each.

    @cached_property
    def category_indices(self) -> dict[str, int]:
        return {text: index for index, text in enumerate(self.categories)}


class TableEncoder:
    """The encoders of all columns, as arrays. Each `*_columns` lists the source of each output.

    The outputs are, in order: standardised values, bins, one-hot categories, missing-value flags,
    and sinusoids.
    """

    def __init__(self, encoders: tuple[ColumnEncoder, ...], clip_limit: float) -> None:
        self.encoders, self.clip_limit = encoders, clip_limit
        self.centers = np.array([encoder.center for encoder in encoders])
        self.scales = np.array([encoder.scale for encoder in encoders])
        values, bins, categories, flags, waves = [], [], [], [], []
        for index, encoder in enumerate(encoders):
            edges = encoder.bin_edges
            bins += [(index, (a + b) / 2, 2 / (b - a)) for a, b in pairwise(edges)]
            waves += [(index, days, phase) for days in encoder.periods for phase in (0, np.pi / 2)]
            flags += [index] * encoder.flags_missing
            if encoder.is_one_hot:
                categories += [(index, code) for code in range(len(encoder.categories))]
            else:
                values.append(index)
        self.value_columns, self.flag_columns = np.array(values, int), np.array(flags, int)
        self.bin_columns, self.bin_centers, self.bin_slopes = _unzip(bins, int, "f4", "f4")
        self.category_columns, self.category_codes = _unzip(categories, int, float)
        self.wave_columns, self.wave_periods, self.wave_phases = _unzip(waves, int, float, float)
        self.output_count = len(values) + len(bins) + len(categories) + len(flags) + len(waves)
        self._is_numeric = all(encoder.kind == "number" for encoder in encoders)
        self._centers, self._scales = self.centers[:, None], self.scales[:, None]
        self._bins = self.bin_centers[:, None], self.bin_slopes[:, None]

    def transform(self, inputs: Array | Table, names: tuple[str, ...] | None) -> Array:
        is_array = isinstance(inputs, np.ndarray) and self._is_numeric
        source: Any = inputs if is_array else convert_columns(inputs, self.encoders, names)
        if len(inputs) * self.output_count <= BLOCK_ELEMENT_COUNT:
            block = self._encode_block(source.T if is_array else source, 0, names)
            return np.ascontiguousarray(block.T)
        outputs = np.empty((len(inputs), self.output_count), np.float32)
        for rows in iterate_blocks(*outputs.shape, BLOCK_ELEMENT_COUNT):
            columns = source[rows].T if is_array else [column[rows] for column in source]
            outputs[rows] = self._encode_block(columns, rows.start, names).T
        return outputs

    def _encode_block(self, columns: Any, first_row: int, names: tuple[str, ...] | None) -> Array:
        """Return a row per output. In this layout, selecting columns copies contiguous runs."""
        raw = np.asarray(columns, float, order="C")
        z = (raw - self._centers) / self._scales
        # One dot product shows that a small block has no missing or huge value.
        if not (z.size <= MAX_DOT_SIZE and np.vdot(z, z) < MAX_STANDARD_SCORE**2):
            _check_magnitudes(raw, first_row, names)
            z.clip(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE, out=z)[np.isnan(raw)] = 0
        z = z.astype(np.float32)
        values = z if len(self.value_columns) == len(z) else z.take(self.value_columns, 0)
        parts = [clip_smoothly(values, self.clip_limit) if self.clip_limit else values]
        if len(self.bin_columns):
            parts.append(ramp(z.take(self.bin_columns, 0), *self._bins))
        if len(self.category_columns):
            parts.append(raw.take(self.category_columns, 0) == self.category_codes[:, None])
        if len(self.flag_columns):
            parts.append(np.isnan(raw.take(self.flag_columns, 0)))
        if len(self.wave_columns):
            turns = raw[self.wave_columns] / self.wave_periods[:, None]
            parts.append(np.nan_to_num(np.sin(2 * np.pi * turns + self.wave_phases[:, None])))
        return np.concatenate(parts, dtype=np.float32) if len(parts) > 1 else parts[0]


def clip_smoothly(z: Any, limit: float) -> Any:
    """Bound outliers by ±limit, and leave small values almost unchanged."""
    return z / np.sqrt(1 + z * z * limit**-2)


def ramp(z: Any, center: Any, slope: Any) -> Any:
    return np.minimum(np.maximum((z - center) * slope, -1), 1)


def get_columns(inputs: Array | Table) -> tuple[Array | TextColumn, ...]:
    return inputs.columns if isinstance(inputs, Table) else tuple(inputs.T)


def convert_columns(
    inputs: Array | Table, encoders: Sequence[ColumnEncoder], names: Sequence[str] | None
) -> list[Array]:
    return [
        convert_column(column, encoders[index], names[index] if names else index + 1)
        for index, column in enumerate(get_columns(inputs))
    ]


def convert_column(column: Array | TextColumn, encoder: ColumnEncoder, name: str | int) -> Array:
    """Return the column's numbers. A file may give a column another type than training did."""
    if encoder.kind == "category":
        return _convert_to_codes(column, encoder)
    is_date = encoder.kind == "datetime"
    try:
        if isinstance(column, TextColumn):
            dtype, missing = ("datetime64[s]", "NaT") if is_date else ("float64", "nan")
            used = np.unique(column.codes)
            texts = [column.categories[code] if code >= 0 else missing for code in used.tolist()]
            column = np.array(texts).astype(dtype)[np.searchsorted(used, column.codes)]
        elif is_date and column.dtype.kind != "M" and not np.isnan(column).all():
            raise ValueError("it has numbers, whose unit and origin are unknown")
    except ValueError as error:
        raise NunnError(
            f"column {name!r} must hold a {encoder.kind} in each row, as it did in training "
            f"({error}); correct that value, or leave the cell empty"
        ) from None
    if column.dtype.kind == "M":
        column = (column.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    return column


def _convert_to_codes(column: Array | TextColumn, encoder: ColumnEncoder) -> Array:
    if not isinstance(column, TextColumn):
        values, inverse = np.unique(column, return_inverse=True)
        texts = (str(value).removesuffix(".0") for value in values.tolist())
        column = TextColumn(inverse, tuple(texts))
    # An unseen category is -1, which is not missing; a missing value indexes the final NaN.
    codes = [*(encoder.category_indices.get(text, -1) for text in column.categories), np.nan]
    return np.array(codes, np.float32)[column.codes]


def _check_magnitudes(raw: Array, first_row: int, names: tuple[str, ...] | None) -> None:
    if (is_huge := np.abs(raw) >= MAX_MAGNITUDE).any():
        column, row = np.argwhere(is_huge)[0]
        feature = names[column] if names else column
        raise create_value_error(raw[column, row], first_row + row, feature)


def _unzip(rows: list[Any], *dtypes: Any) -> list[Array]:
    return [np.array([row[index] for row in rows], dtype) for index, dtype in enumerate(dtypes)]
