"""The interface that every table format implements, and reading a whole table through it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nunn.core.arrays import Array
from nunn.core.dataset import TextColumn
from nunn.errors import NunnError
from nunn.formats.data_file import check_size, translate_memory_error
from nunn.formats.tables.cells import create_text_column, format_numbers
from nunn.formats.tables.matrix import MatrixBuilder


@dataclass(frozen=True, eq=False)
class Rows:
    """Consecutive rows of a table. A column may be both in `numbers` and in `texts`."""

    numbers: Array  # (row_count, column_count). NaN is missing; `non_numeric` columns hold 0.
    texts: dict[int, TextColumn]  # By column index; see `read_batches`.
    non_numeric: frozenset[int]
    lines: Array  # Each row's position in the file, from 1.

    def __len__(self) -> int:
        return len(self.lines)

    def get_text(self, index: int) -> TextColumn:
        return self.texts.get(index) or format_numbers(self.numbers[:, index])

    def get_column(self, index: int) -> Array | TextColumn:
        return self.texts[index] if index in self.non_numeric else self.numbers[:, index]


class TableReader(ABC):
    line_unit = "row"
    decimal_mark: str | None = "."  # None if the file does not determine it.
    estimated_row_count = 0
    is_typed = False  # Whether the format declares which columns are text.

    def __init__(self, path: Path, header: Sequence[str] | None, column_count: int) -> None:
        self.path, self.column_count = path, column_count
        self.header = None if header is None else _deduplicate_names(header)
        self.notes: list[str] = []  # What was skipped.

    @abstractmethod
    def read_batches(self, text_columns: Collection[int] = ()) -> Iterator[Rows]:
        """Yield non-empty batches of bounded size.

        `texts` has the non-numeric columns, and `text_columns` unless they are plain integers.
        """

    def read_all(self, text_columns: Collection[int] = ()) -> Rows:
        numbers = MatrixBuilder(self.estimated_row_count, self.column_count)
        lines, texts, non_numeric = [], [], frozenset[int]()
        with translate_memory_error(self.path):
            for batch in self.read_batches(text_columns):
                numbers.append_rows(batch.numbers)
                check_size(self.path, numbers.matrix.nbytes)
                lines.append(batch.lines)
                texts.append(batch.texts)
                non_numeric |= batch.non_numeric
            if not lines:
                raise self.create_empty_error()
            if any(non_numeric.difference(text_columns, batch) for batch in texts):
                # A column's first text came late, so its earlier cells are not as written.
                del numbers, texts
                return self.read_all({*text_columns, *non_numeric})
            blocks = np.split(numbers.matrix, np.cumsum(list(map(len, lines[:-1])), dtype=int))
            joined = {
                index: _concatenate_columns(
                    [
                        batch.get(index) or format_numbers(block[:, index])
                        for batch, block in zip(texts, blocks, strict=True)
                    ]
                )
                for index in set().union(*texts)
            }
        return Rows(numbers.matrix, joined, non_numeric, np.concatenate(lines))

    def format_column(self, index: int) -> str:
        return f"column {self.header[index]!r}" if self.header else f"column {index + 1}"

    def create_error(self, line: int, cause: str, column: int | None = None) -> NunnError:
        suffix = "" if column is None else f", {self.format_column(column)}"
        return NunnError(f"{self.path}, {self.line_unit} {line}{suffix}: {cause}")

    def create_empty_error(self) -> NunnError:
        return NunnError(f"{self.path} has no rows of data; each row should be a sample")

    def add_note(self, note: str) -> None:
        if (note := f"{self.path.name}: {note}") not in self.notes:
            self.notes.append(note)


def _concatenate_columns(columns: list[TextColumn]) -> TextColumn:
    if len(columns) == 1:
        return columns[0]
    codes, texts = [], list[str]()
    for column in columns:
        codes.append(np.where(column.codes < 0, -1, column.codes + len(texts)))
        texts += column.categories
    return create_text_column(np.concatenate(codes), texts)


def _deduplicate_names(header: Sequence[str]) -> tuple[str, ...]:
    """Name empty and repeated headers as pandas does, so that a model accepts its data frames."""
    counts: dict[str, int] = {}
    for index, name in enumerate(header):
        unique = name = name or f"Unnamed: {index}"
        while unique in counts:
            counts[name] += 1
            unique = f"{name}.{counts[name]}"
        counts[unique] = 0
    return tuple(counts)
