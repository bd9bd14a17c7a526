"""Parses a block of CSV text in which each record is a sample."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np

from nunn.core.arrays import Array
from nunn.formats.tables import cells
from nunn.formats.tables.csv_layout import CsvLayout
from nunn.formats.tables.matrix import allocate_matrix, convert_arrow_numbers, narrow_dtype
from nunn.formats.tables.reader import Rows

ARROW_BLOCK_BYTES = 2**18  # Fits in the L2 cache.
MIN_ARROW_BLOCK_ROW_COUNT = 512  # Arrow has a fixed cost for each column of each block.
MIN_FLOAT32_BLOCK_BYTES = 2**19
NULL_VALUES = [padding + text for text in cells.MISSING_VALUES for padding in ("", " ")]


def parse_block(
    block: str, delimiter: str, layout: CsvLayout, lines: Array, text_columns: Collection[int]
) -> Rows | None:
    """Return None unless there is a record of the layout's width for each of `lines`."""
    data, column_count, mark = block.encode(), len(layout.columns), layout.decimal_mark
    if layout.has_small_integers:
        numbers = _parse_small_integers(data, ord(delimiter), column_count, text_columns)
        if numbers is not None:
            return Rows(narrow_dtype(numbers), {}, frozenset(), lines)
    # Arrow converts plain numbers. If it cannot, it reads text, which `cells` then interprets.
    is_ambiguous = mark is None and ("." in block or (delimiter != "," and "," in block))
    plain = [] if is_ambiguous else sorted(layout.numeric_columns.difference(text_columns))
    block_size = max(ARROW_BLOCK_BYTES, MIN_ARROW_BLOCK_ROW_COUNT * len(data) // len(lines))
    # Fractional pixels are stored as float32 anyway, which halves the memory traffic.
    is_float32 = layout.has_pixel_range and len(data) > MIN_FLOAT32_BLOCK_BYTES
    dtype = "float32" if is_float32 else "float64"
    table = _read_arrow_table(data, delimiter, layout, dict.fromkeys(plain, dtype), block_size)
    if table is None:
        table, plain = _read_arrow_table(data, delimiter, layout, {}, len(data) + 1), []
    if table is None or len(table) != len(lines):
        return None
    numbers, start = allocate_matrix(len(lines), column_count, dtype), 0
    is_contiguous = plain and plain[-1] - plain[0] < len(plain)
    indices = slice(plain[0], plain[-1] + 1) if is_contiguous else plain
    for batch in table.select(plain).to_batches() if plain else ():
        numbers[start : start + len(batch), indices] = convert_arrow_numbers(batch, numbers)
        start += len(batch)
    texts, non_numeric = {}, set(range(column_count)).difference(plain)
    for index in list(non_numeric):
        array = table.column(index).combine_chunks()
        # DLPack, because `to_numpy` imports pandas, which takes longer than training a small table.
        codes = np.from_dlpack(array.indices)
        column = cells.create_text_column(codes, array.dictionary.to_pylist())
        if index in layout.numeric_columns:
            with suppress(cells.AmbiguousCellError):  # It is reported later, if the column is used.
                values, is_valid = cells.parse_numbers(column.categories, mark)
                if is_valid.all():
                    numbers[:, index] = cells.expand_values(values, column)
                    non_numeric.remove(index)
        if index in non_numeric or index in text_columns:
            texts[index] = column
    return Rows(narrow_dtype(numbers), texts, frozenset(non_numeric), lines)


def _read_arrow_table(
    data: bytes, delimiter: str, layout: CsvLayout, numeric_types: dict[int, str], block_size: int
) -> Any:
    """Read the columns that are not in `numeric_types` as text. Return None on failure."""
    import pyarrow as pa
    from pyarrow import csv

    names = list(map(str, range(len(layout.columns))))
    types = dict.fromkeys(names, pa.dictionary(pa.int32(), pa.string()))
    types |= {names[index]: pa.type_for_alias(name) for index, name in numeric_types.items()}
    try:
        return csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(
                use_threads=False, block_size=min(block_size, len(data) + 1), column_names=names
            ),
            csv.ParseOptions(delimiter=delimiter, newlines_in_values=b'"' in data),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=types,
                null_values=NULL_VALUES,
                decimal_point=layout.decimal_mark or ".",
            ),
        )
    except pa.ArrowInvalid:
        return None


def _parse_small_integers(
    data: bytes, delimiter: int, column_count: int, text_columns: Collection[int]
) -> Array | None:
    """Parse pixels in half of Arrow's time. Return None unless every cell has 1 to 3 digits.

    Also return None for a leading zero in `text_columns`, where 01 and 1 must stay distinct.
    """
    characters = np.frombuffer(b"\n\n\n" + data, np.uint8)  # The first cell gets predecessors.
    digits = characters - np.uint8(ord("0"))
    is_digit = digits < 10
    # For each character: whether it, and each of the three before it, is a digit.
    current, back_1, back_2, back_3 = (is_digit[3 - n : len(characters) - n] for n in range(4))
    ends = np.flatnonzero(~current)
    row_count, remainder = divmod(len(ends), column_count)
    if (
        remainder
        or np.count_nonzero(characters == delimiter) != len(ends) - row_count
        or (characters[3:][ends[column_count - 1 :: column_count]] != ord("\n")).any()
        or not (current | back_1).all()
        or (current & back_1 & back_2 & back_3).any()
    ):
        return None
    digits *= is_digit
    ones, tens, hundreds = digits[2:-1], digits[1:-2], digits[:-3] * back_2
    numbers = (ones + 10 * tens + 100 * hundreds.astype(np.uint16)).take(ends)
    for column in text_columns:
        indices, values = ends[column::column_count], numbers[column::column_count]
        if (back_2[indices] & (values < np.where(back_3[indices], 100, 10))).any():
            return None
    return numbers.reshape(row_count, column_count)
