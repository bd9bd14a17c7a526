"""Reads CSV and its variants block by block, and removes the lines that are not samples."""

import csv
import io
import os
import re
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TextIO

import numpy as np

from nunn.core.arrays import Array
from nunn.errors import NunnError
from nunn.formats.data_file import measure_decompressed_size
from nunn.formats.tables import cells
from nunn.formats.tables.csv_layout import LayoutHints, infer_layout, read_records
from nunn.formats.tables.csv_parser import parse_block
from nunn.formats.tables.reader import Rows, TableReader
from nunn.formats.text_file import create_binary_error, open_text_file

BLOCK_LENGTH = 2**22
PIXEL_BLOCK_LENGTH = 2**18  # The pixel parser's temporary arrays fit in the L2 cache.
MAX_THREAD_COUNT = 4  # More would wait for the thread that reads and decodes.
ROW_COUNT_MARGIN = 1.1
MAX_LINE_LENGTH = 2**24
HEAD_LENGTH, MIN_HEAD_LINE_COUNT, MAX_HEAD_LINE_COUNT = 2**14, 12, 200
MAX_FOOTER_LINE_COUNT = 8
MAX_QUOTED_LINE_COUNT = 10_000
SUMMARY_LABEL = re.compile(r"(?i)((grand )?totals?|totale|sum|summe|gesamt|mean|average)\b\W*")


class CsvReader(TableReader):
    line_unit = "line"

    def __init__(self, path: Path, hints: LayoutHints) -> None:
        self.path, self.hints = path, hints
        size, lines = self.measure_size(), self._read_head()
        if any("\0" in line for line in lines):
            raise create_binary_error(path)
        if not (layout := infer_layout(lines, hints)):
            raise self.create_empty_error()
        super().__init__(path, layout.header, len(layout.columns))
        self.layout, self.decimal_mark = layout, layout.decimal_mark
        probe = lines[len(lines) // 2 :]
        row_length = max(sum(map(len, probe)) / len(probe) + 1, self.column_count)
        self.estimated_row_count = int(ROW_COUNT_MARGIN * size / row_length)
        if skipped := layout.skipped_lines:
            self.add_note(f"skipped {self.line_unit} {', '.join(map(str, skipped))} (no data)")

    def measure_size(self) -> int:
        return measure_decompressed_size(self.path)

    def open_text(self) -> AbstractContextManager[TextIO]:
        return open_text_file(self.path)

    def read_batches(self, text_columns: Collection[int] = ()) -> Iterator[Rows]:
        def parse_rows(item: tuple[str, Array]) -> Rows | None:
            rows = self._parse_regular_block(*item, text_columns)
            return rows or self._parse_irregular_block(*item, text_columns)

        # After it frees a large block, glibc reuses memory instead of mapping it anew each time.
        np.empty(4 * BLOCK_LENGTH, np.uint8)
        thread_count = min(os.process_cpu_count() or 1, MAX_THREAD_COUNT)
        with self.open_text() as text, ThreadPoolExecutor(thread_count) as pool:
            blocks = self._iterate_blocks(text)
            yield from filter(None, pool.map(parse_rows, blocks, buffersize=thread_count))

    def _iterate_blocks(self, text: TextIO) -> Iterator[tuple[str, Array]]:
        """Yield the text between the header and the footer, with its line numbers."""
        length = PIXEL_BLOCK_LENGTH if self.layout.has_small_integers else BLOCK_LENGTH
        for _ in range(self.layout.first_line - 1):
            self._read_line(text)
        line, block = self.layout.first_line, self._read_block(text, length)
        while block:
            following = self._read_block(text, length)
            if len(following) < length:
                block, following = self._remove_footer(block + following, line), ""
            if line_count := block.count("\n"):
                yield block, np.arange(line, line + line_count)
            line, block = line + line_count, following

    def _read_head(self) -> list[str]:
        """Return the lines from which the layout is inferred."""
        lines, length, count = [], 0, 0
        with self.open_text() as text:
            while count < MIN_HEAD_LINE_COUNT or (
                count < MAX_HEAD_LINE_COUNT and length < HEAD_LENGTH
            ):
                if not (line := self._read_line(text)):
                    break
                lines.append(line.rstrip("\n\x1a"))
                length, count = length + len(line), count + bool(line.strip())
        return lines

    def _read_line(self, text: TextIO) -> str:
        if len(line := text.readline(MAX_LINE_LENGTH)) == MAX_LINE_LENGTH:
            raise NunnError(
                f"{self.path} has a line past the limit of {MAX_LINE_LENGTH:,} characters; "
                "check that it is a CSV file with a sample in each row"
            )
        return line

    def _read_block(self, text: TextIO, length: int) -> str:
        """Return whole lines, and do not end inside a quoted cell."""
        parts = [text.read(length), self._read_line(text)]
        quote_count = sum(part.count('"') for part in parts if '"' in part)
        while quote_count % 2 and parts[-1] and len(parts) < MAX_QUOTED_LINE_COUNT:
            parts.append(self._read_line(text))
            quote_count += parts[-1].count('"')
        return "".join(parts)

    def _remove_footer(self, block: str, first_line: int) -> str:
        """Remove final rows of totals, and notes that fill only one cell."""
        block, delimiter = block.rstrip("\n\x1a"), self.layout.delimiter
        for _ in range(MAX_FOOTER_LINE_COUNT):
            rest, _, last = block.rpartition("\n")
            if not rest or last.count('"') % 2:
                break
            if filled := [c for _, record in read_records([last], delimiter) for c in record if c]:
                text = filled[0]
                is_note = len(filled) == 1 < self.column_count - 1 and not cells.is_number(text)
                if not (is_note or SUMMARY_LABEL.fullmatch(text)) or text in cells.MISSING_VALUES:
                    break
                if text in self.hints.categories or re.search(
                    rf'(?m)(^|[{delimiter}"]) *{re.escape(text)} *($|[{delimiter}"])', rest
                ):
                    break  # It is one of the table's categories.
                line = first_line + block.count("\n")
                self.add_note(f"skipped {self.line_unit} {line} ({text[:40]!r} is not a sample)")
            block = rest.rstrip("\n")
        return block and f"{block}\n"

    def _parse_regular_block(
        self, block: str, lines: Array, text_columns: Collection[int]
    ) -> Rows | None:
        """Return None unless each line is exactly one sample."""
        layout, delimiter = self.layout, self.layout.delimiter
        if suffix := " " if delimiter == " " else delimiter * layout.trailing_count:
            block = block.replace(f"{suffix}\n", "\n")
        has_odd_quotes = '"' in block and (f'{delimiter} "' in block or block.count('"') % 2)
        is_padded = delimiter == " " and (block[0] == " " or "  " in block or "\n " in block)
        if layout.columns.start or has_odd_quotes or is_padded:
            return None
        if not (rows := parse_block(block, delimiter, layout, lines, text_columns)):
            return None
        is_blank = np.ones(len(rows), bool)
        for column in map(rows.get_column, range(self.column_count)):
            is_blank &= np.isnan(column) if isinstance(column, np.ndarray) else column.codes < 0
            if not is_blank.any():
                break
        header = self.header
        repeats_header = header and any(
            header[i] in rows.texts[i].categories for i in rows.non_numeric
        )
        return None if is_blank.any() or repeats_header else rows

    def _parse_irregular_block(
        self, block: str, lines: Array, text_columns: Collection[int]
    ) -> Rows | None:
        """Drop what is not a sample, check each row's width, and parse the remainder."""
        layout, sample_lines, output = self.layout, [], io.StringIO()
        start, stop = layout.columns.start, layout.columns.stop
        writer = csv.writer(output, lineterminator="\n")
        # An unclosed quote absorbs this marker, which otherwise forms the last record.
        *records, last = read_records([*block.split("\n"), "\0"], layout.delimiter, int(lines[0]))
        if last[1] != ["\0"]:
            raise self.create_error(last[0], "a quote is not closed; correct the row")
        for line, record in records:
            record[0] = record[0].removeprefix("\ufeff")  # Concatenated files repeat the BOM.
            is_comment = record[0].startswith("#") and len(record) < stop
            if is_comment or record == layout.header_record:
                continue
            if len(record) < stop or any(record[:start]) or any(record[stop:]):
                cause = f"it has {len(record) - start:,} cells, but the table has {stop - start:,}"
                raise self.create_error(line, f"{cause} columns; correct or remove the row")
            writer.writerow(record[start:stop])
            sample_lines.append(line)
        if not sample_lines:
            return None
        rows = parse_block(output.getvalue(), ",", layout, np.array(sample_lines), text_columns)
        assert rows, "Arrow rejected rows that csv.writer wrote"
        return rows
