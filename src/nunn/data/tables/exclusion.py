"""Recognises the columns that are not inputs: row numbers, identifiers, free text, empty ones."""

import re

import numpy as np

from nunn.core.arrays import Array
from nunn.core.dataset import TextColumn
from nunn.data.tables.columns import (
    MIN_DISTINCT_COUNT,
    Column,
    are_integers,
    is_mostly,
    is_serial_date_column,
)

ROW_NUMBER_HEADER = re.compile(
    r"(?i)#|id|idx|index|row[ ._]?(names?|num(ber)?|no|id)?|unnamed: [\d.]+|__index_level_\d+__"
)
ID_HEADER = re.compile(r"(?i:(.*[ ._-])?(id|uuid|guid|key)|image_?id|no\.?|nr\.?)|.*[a-z](Id|ID)")
MIN_UNIQUE_FRACTION = 0.9  # Identifiers may have a few duplicates.
PROBE_ROW_COUNT = 1000
MIN_YEAR, MAX_YEAR = 1800, 2200


def find_exclusion_reason(name: str, column: Column, is_first: bool) -> str | None:
    """Return why the column is not an input, or None if it is one."""
    if is_empty(column):
        return "empty"
    if isinstance(column, TextColumn):
        distinct_count, present_count = len(column.categories), np.count_nonzero(column.codes >= 0)
        if is_identifier_name(name) and distinct_count > MIN_UNIQUE_FRACTION * present_count:
            return "identifiers"
        if distinct_count > max(MIN_DISTINCT_COUNT, present_count / 2):
            has_spaces = is_mostly(lambda text: " " in text, column.categories)
            return "names or free text" if has_spaces else "identifiers"
        return None
    is_date = column.dtype.kind == "M" or is_serial_date_column(name, column)
    if is_date or not are_integers(column[:PROBE_ROW_COUNT]):
        return None
    if ROW_NUMBER_HEADER.fullmatch(name) and (is_first or _are_unique(column)):
        return "row numbers"
    if ID_HEADER.fullmatch(name) and _are_unique(column):
        return "identifiers"
    # Elsewhere than in the first column, unordered distinct integers are more likely a rank.
    is_index = are_row_numbers(column) if is_first else len(column) >= 10 and _is_range(column)
    return "row numbers" if is_index else None


def is_empty(column: Column) -> bool:
    if isinstance(column, TextColumn):
        return not column.categories
    return bool(np.isnan(column[0]) and np.isnan(column).all())


def is_identifier_name(name: str) -> bool:
    return bool(ROW_NUMBER_HEADER.fullmatch(name) or ID_HEADER.fullmatch(name))


def are_row_numbers(column: Column) -> bool:
    """Whether the values number the rows, even after shuffling or the removal of some rows."""
    if isinstance(column, TextColumn):
        return False
    probe = column[:PROBE_ROW_COUNT]
    if not are_integers(probe) or len(set(probe.tolist())) < len(probe):
        return False
    low, high, count = float(column.min()), float(column.max()), len(column)
    if count > 2 and _is_range(column):
        return True
    are_years = MIN_YEAR <= low <= high <= MAX_YEAR
    is_dense = high - low < (count if count < 30 else 2 * count)
    return count >= 10 and is_dense and not are_years and _are_unique(column)


def _is_range(column: Array) -> bool:
    """Whether the values count up from 0 or 1."""
    return column[0] in (0, 1) and np.array_equal(column, column[0] + np.arange(len(column)))


def _are_unique(column: Array) -> bool:
    ordered = np.sort(column)
    distinct_count = np.count_nonzero(ordered[1:] != ordered[:-1]) + 1
    return bool(distinct_count > MIN_UNIQUE_FRACTION * len(column))
