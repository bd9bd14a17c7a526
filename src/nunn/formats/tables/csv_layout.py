"""Infers a CSV file's delimiter, header and decimal mark from its first lines."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from nunn.core.scaling import MIN_PIXEL_COUNT
from nunn.formats.tables import cells
from nunn.formats.tables.cells import MISSING_VALUES
from nunn.formats.tables.csv_header import HeaderDetector, is_value

DELIMITERS = ",;\t| "
SMALL_NUMBER = re.compile(r"\d{1,3}([.,]\d+)?(e-\d+|e\+0[0-2])?")
MAX_CELL_LENGTH = 2**24
PROBE_ROW_COUNT = 20  # Taken from the end of the first lines, where no titles are.

Record = tuple[int, list[str]]  # The number of its first line, and its stripped cells.

csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))


@dataclass(frozen=True)
class LayoutHints:
    """What the caller expects of a table."""

    names: Collection[str] = ()  # A row that has these is the header.
    widths: Collection[int] = ()  # Without a header, a table this wide keeps its empty columns.
    categories: Collection[str] = ()  # A last row that starts with one is a sample, not a total.


@dataclass(frozen=True)
class CsvLayout:
    delimiter: str
    header: tuple[str, ...] | None
    header_record: list[str] | None  # As written, to recognise a repetition.
    first_line: int  # Of the data.
    columns: range  # Excludes empty columns on either side.
    trailing_count: int  # Delimiters after the last column.
    numeric_columns: frozenset[int]
    has_small_integers: bool  # Whether every sampled cell has 1 to 3 digits, as pixels do.
    has_pixel_range: bool  # Whether it is wide, and no sampled number has over 3 integer digits.
    decimal_mark: str | None
    skipped_lines: tuple[int, ...]  # Those before the data, other than the header and blank ones.


def read_records(lines: Sequence[str], delimiter: str, first_line: int = 1) -> Iterator[Record]:
    """Yield the records that are not blank. `lines` have no line terminators."""
    if delimiter == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    line = first_line
    for record in reader:
        if any(record := [cell.strip() for cell in record]):
            yield line, record
        line = first_line + reader.line_num


def infer_layout(lines: Sequence[str], hints: LayoutHints) -> CsvLayout | None:
    """Return None if all `lines` are blank."""
    text = "".join(lines[-PROBE_ROW_COUNT:])
    candidates = {d: list(read_records(lines, d)) for d in DELIMITERS if d in text or d == ","}
    delimiter = max(candidates, key=lambda d: _score_delimiter(d, candidates[d]))
    if not (records := candidates[delimiter]):
        return None
    rows = [record for _, record in records]
    width = _get_modal_width(rows[-PROBE_ROW_COUNT:])
    header_index, start = HeaderDetector(rows, width, hints.names).find_header()
    header = [] if header_index is None else _clean_header(rows[header_index])
    data = [row for row in rows[start:] if len(row) == width]
    distinct = [set(column) for column in zip(*data, strict=True)]
    filled = [index for index, column in enumerate(distinct) if column != {""}]
    if header and filled and len(header) == filled[-1] and len(distinct[0]) == len(data):
        header.insert(0, "")  # R writes no header above its row names.
    filled += [index for index, name in enumerate(header) if name]
    columns = range(min(filled, default=0), max(filled, default=0) + 1)
    columns = range(width) if not header and width in hints.widths else columns
    distinct = [column - MISSING_VALUES for column in distinct[columns.start : columns.stop]]
    texts = set[str]().union(*distinct)
    numbers = set(filter(cells.is_number, texts))
    return CsvLayout(
        delimiter,
        tuple((header + [""] * columns.stop)[columns.start : columns.stop]) if header else None,
        None if header_index is None else rows[header_index],
        records[start][0] if start < len(records) else len(lines) + 1,
        columns,
        max(width - columns.stop, 0),
        frozenset(index for index, column in enumerate(distinct) if column <= numbers),
        all(len(text) <= 3 and text.isdecimal() for text in texts),
        width >= MIN_PIXEL_COUNT and all(map(SMALL_NUMBER.fullmatch, numbers)),
        _infer_decimal_mark(numbers, delimiter),
        tuple(line for index, (line, _) in enumerate(records[:start]) if index != header_index),
    )


def _score_delimiter(delimiter: str, records: list[Record]) -> float:
    """Add the fraction of rows that have the modal width, and half the fraction of values."""
    rows = [record for _, record in records[-PROBE_ROW_COUNT:]]
    rows = [row for row in rows if not row[0].startswith("#")] or rows
    sample = [cell for row in rows for cell in row[:100] if cell] or [""]
    value_fraction = sum(map(is_value, sample)) / len(sample)
    if not rows or (width := _get_modal_width(rows)) == 1:
        return 0.6 + value_fraction / 4 if delimiter == "," else 0
    # R's header has one cell fewer than its rows.
    matching_count = sum(width - (i == 0) <= len(row) <= width for i, row in enumerate(rows))
    # Semicolons and tabs win a tie, since commas may be decimal. Spaces occur in any text.
    prior = {";": 0.02, "\t": 0.03, " ": -0.45}.get(delimiter, 0)
    return matching_count / len(rows) + value_fraction / 2 + prior


def _get_modal_width(rows: list[list[str]]) -> int:
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def _clean_header(record: list[str]) -> list[str]:
    first = record[0].removeprefix("# ")  # numpy.savetxt writes its header as a comment.
    names = [first, *record[1:]] if len(record) < 2 or first != "#" else list(record)
    return [unicodedata.normalize("NFC", name) for name in names]


def _infer_decimal_mark(texts: set[str], delimiter: str) -> str | None:
    marks = cells.find_decimal_marks(texts)
    if len(marks) == 1:
        return marks.pop()
    has_commas = delimiter != "," and any(re.search(r"\d,\d{3}\b", text) for text in texts)
    return None if delimiter == ";" or has_commas else "."
