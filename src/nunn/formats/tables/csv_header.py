"""Classifies a table's first rows as titles, the header, units or samples."""

from collections.abc import Collection
from functools import lru_cache
from itertools import islice, pairwise

from nunn.formats.tables import cells
from nunn.formats.tables.cells import MISSING_VALUES

CLASS_HEADERS = {"label", "labels", "class", "digit", "species", "category"}
TARGET_HEADERS = CLASS_HEADERS | {"target", "outcome", "y"}
MAX_PREAMBLE_ROW_COUNT = 50
MAX_COMPARED_COLUMN_COUNT = 1000

Row = list[str]


@lru_cache(4096)
def is_value(cell: str) -> bool:
    return cells.is_number(cell) or cells.is_date(cell)


class HeaderDetector:
    """Compares each row with the later half of `rows`, which are taken to be samples."""

    def __init__(self, rows: list[Row], width: int, known_names: Collection[str]) -> None:
        self.rows, self.width, self.known_names = rows, width, set(known_names)
        full_rows = [row for row in rows if len(row) == width]
        self.body = full_rows[len(full_rows) // 2 :]
        self.filled_count = max(sum(map(bool, row)) for row in self.body)
        columns = islice(zip(*self.body, strict=True), MAX_COMPARED_COLUMN_COUNT)
        self.value_columns = {i for i, column in enumerate(columns) if _has_mostly_values(column)}

    def find_header(self) -> tuple[int | None, int]:
        """Return the indices of the header, if there is one, and of the first sample."""
        rows, header = self.rows, None
        for index, row in enumerate(rows[:MAX_PREAMBLE_ROW_COUNT]):
            word_count, value_count = self._count_words_and_values(row)
            if header is not None:
                if value_count or not word_count:
                    return header, index
                # The row has units, or else the names below a row of group titles.
                header = max(header, index, key=lambda i: self._rank_header(rows[i]))
            elif 2 * sum(map(bool, row)) > self.filled_count and "sep=" not in row:
                is_r_header = len(row) == self.width - 1 and not any(map(is_value, row))
                has_words = len(row) >= self.width - 1 and word_count >= max(value_count, 1)
                if is_r_header or has_words or self._is_header_without_words(index):
                    header = index
                elif len(row) == self.width:
                    break
        if header is not None:
            return header, index + 1
        return None, next((i for i, row in enumerate(rows) if not self._is_title(row)), 0)

    def _count_words_and_values(self, row: Row) -> tuple[int, int]:
        """Count the cells of both kinds in the columns that hold numbers or dates."""
        value_count = word_count = 0
        is_sample, others = False, [other for other in self.body if other != row]
        for index, cell in enumerate(row[: min(self.width, MAX_COMPARED_COLUMN_COUNT)]):
            if index not in self.value_columns:
                # A sample with a word among its numbers still has one of the table's categories.
                is_sample |= len(cell) > 1 and any(cell == other[index] for other in others)
            elif cell not in MISSING_VALUES:
                value_count += is_value(cell)
                word_count += not is_value(cell)
        return 0 if is_sample else word_count, value_count

    def _rank_header(self, row: Row) -> tuple[int, int]:
        names = set(row) - {""}
        return sum(n in self.known_names or n.lower() in TARGET_HEADERS for n in names), len(names)

    def _is_header_without_words(self, index: int) -> bool:
        """Decide for a row that has numbers above the numbers, or if there are only categories."""
        row = self.rows[index]
        if len(row) != self.width:
            return False
        if 2 * len(self.known_names.intersection(row)) > min(len(row), len(self.known_names)):
            return True
        body = [other for other in self.rows[index + 1 :] if len(other) == self.width]
        filled = [cell for cell in row if cell]
        if len(filled) > 2 and filled == list(map(str, range(len(filled)))):  # From pandas.
            has_only_integers = all(cell.isdecimal() for other in body for cell in other)
            return len(filled) > 16 or not has_only_integers or not row[0]
        words = {i: cell for i, cell in enumerate(row) if cell and not cells.is_number(cell)}
        if not words or any(other[i] == word for other in body for i, word in words.items()):
            return False
        if any(word.lower() in TARGET_HEADERS - {"y"} for word in words.values()):
            return True
        if not self.value_columns:
            has_categories = any(len(set(c)) < len(body) for c in zip(*body, strict=True))
            return has_categories and len(set(row)) == len(row)
        indices = sorted(self.value_columns.difference(words))
        return _is_numeric_header(
            [row[i] for i in indices], [r[i] for r in body for i in indices[:50]]
        )

    def _is_title(self, row: Row) -> bool:
        filled = [cell for cell in row if cell]
        if len(filled) >= self.filled_count and not filled[0].startswith("# "):
            return False
        if filled[0].startswith(("#", "sep=")):
            return True
        is_category = any(filled[0] in other for other in self.body)
        return not is_category and not any(
            cells.is_number(c) or c in MISSING_VALUES for c in filled
        )


def _has_mostly_values(column: Collection[str]) -> bool:
    present_count = sum(cell not in MISSING_VALUES for cell in column)
    return 2 * sum(map(is_value, column)) >= max(1, present_count)


def _is_numeric_header(texts: Row, samples: Row) -> bool:
    """Whether `texts` are wavelengths or years: a monotonic sequence that is unlike `samples`."""
    numbers = [value for text in texts if (value := cells.parse_number(text, ".")) is not None]
    steps = {b - a for a, b in pairwise(numbers)}
    if len(numbers) < 3 or not samples or not (min(steps) > 0 or max(steps) < 0):
        return False
    values = [cells.parse_number(text, ".") or 0 for text in samples]
    is_fractional = any(value % 1 for value in values) and not any(value % 1 for value in numbers)
    is_regular = len(steps) == 1 and (is_fractional or min(numbers) >= 1900)
    return is_regular or min(numbers) > 3 * max(map(abs, values))
