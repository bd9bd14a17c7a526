"""Interprets text cells as missing values, numbers or dates, in their common notations."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np

from nunn.core.arrays import Array
from nunn.core.dataset import TextColumn

MISSING_TEXTS = frozenset(
    {"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"}
)
# These may be categories in a text column, so they are missing only among numbers and dates.
MISSING_VALUES = MISSING_TEXTS | {"None", "none", "na", "n.a.", "NAN", "NaT", "\\N", ".", "-", "--"}
MISSING_VALUES |= {"–", "—", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NV"}
BOOLEANS = {"true": 1.0, "false": 0.0}

_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_DURATION = re.compile(r"(\d{1,9}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")  # Becomes hours.
_CURRENCY = "[$€£¥₹]"
_AFFIXES = re.compile(rf"([-+]?) ?{_CURRENCY}? ?([-+]?)([\d.,].*?) ?(?:{_CURRENCY}|(%))?")
_CHARACTERS = str.maketrans({"−": "-", "’": "'"})
_DIGIT_PATTERN = str.maketrans("23456789", "1" * 8)
_DIGITS = {
    mark: re.compile(
        rf"(\d+|[1-9]\d{{0,2}}([{other} ']\d{{2,3}})*[{other} ']\d{{3}}|(?=\{mark}\d))"
        rf"(\{mark}\d*)?([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}

_TIME = re.compile(
    r"(?:,? |T)(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?([AP]M)? ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
_WORDS = re.compile(r"[%\w]+")
_DATE_PREFIX = re.compile(r"\d+[-/. ]\w|[A-Za-z]{3,9} \d\d?, ")
DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m", "%d.%m.%Y", "%d.%m.%y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y"),
    *("%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
# Spreadsheets store a date as the days since this one. The range is from 1927 to 2099.
SERIAL_EPOCH, MIN_SERIAL_DATE, MAX_SERIAL_DATE = np.datetime64("1899-12-30", "s"), 10_000, 73_050


class AmbiguousCellError(Exception):
    """`args` are the index of an ambiguous text, and the cause with its remedy."""


def create_text_column(codes: Array, texts: Sequence[str]) -> TextColumn:
    """Strip, deduplicate and sort `texts`, which `codes` index. Missing values get the code -1."""
    texts = [unicodedata.normalize("NFC", text.strip()) for text in texts]
    categories = sorted(set(texts) - MISSING_TEXTS)
    indices = {text: index for index, text in enumerate(categories)}
    recoding = np.array([*(indices.get(text, -1) for text in texts), -1], np.int32)
    return TextColumn(recoding[codes], tuple(categories))


def expand_values(values: Array, column: TextColumn) -> Array:
    """Return a value per row from `values`, which has one per category. Missing is NaN or NaT."""
    missing = np.array("NaT" if values.dtype.kind == "M" else "nan", values.dtype)
    return np.append(values, missing)[column.codes]


def format_numbers(values: Array) -> TextColumn:
    distinct, codes = np.unique(values, return_inverse=True)
    return create_text_column(codes, [str(value).removesuffix(".0") for value in distinct])


def parse_number(text: str, decimal_mark: str) -> float | None:
    """Accept thousands separators, currency symbols, percentages, (negatives) and h:mm:ss."""
    text = unicodedata.normalize("NFKC", text).translate(_CHARACTERS)
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    if text.lower().lstrip("+-") in ("inf", "infinity"):
        return float(text.replace("+", "").replace("--", ""))
    if clock := _DURATION.fullmatch(text):
        return int(clock[1]) + int(clock[2]) / 60 + float(clock[3] or 0) / 3600
    match = _AFFIXES.fullmatch(text)
    if not match or not _DIGITS[decimal_mark].fullmatch(match[3]):
        return BOOLEANS.get(text.lower())
    digits = re.sub(rf"[^\w+\-{decimal_mark}]", "", match[3]).replace(",", ".")
    return float(digits) * (-1 if "-" in match[1] + match[2] else 1) / (100 if match[4] else 1)


def is_number(text: str) -> bool:
    return bool(_PLAIN_NUMBER.fullmatch(text)) or any(
        parse_number(text, mark) is not None for mark in ".,"
    )


def find_decimal_marks(texts: Iterable[str]) -> set[str]:
    """Return each decimal mark that is the only valid one for one of `texts`."""
    marks: set[str] = set()
    # Validity depends only on which digits are zeros, so most texts have the same few patterns.
    for text in set("\0".join(texts).translate(_DIGIT_PATTERN).split("\0")):
        # A text with only the known mark cannot prove the other, unless it is like 1,000,000.
        if any(text.count(mark) > (mark in marks) for mark in ".,"):
            valid = [mark for mark in ".," if parse_number(text, mark) is not None]
            marks.update(valid if len(valid) == 1 else ())
    return marks


def parse_numbers(texts: Sequence[str], decimal_mark: str | None) -> tuple[Array, Array]:
    """Return each text's value (NaN if it is missing or invalid) and whether it is valid.

    `decimal_mark` is the file's, and applies unless `texts` prove another.
    """
    joined = "".join(texts)
    if "_" not in joined and (decimal_mark == "." or "." not in joined):
        with suppress(ValueError):
            return np.array(texts, np.float64), np.ones(len(texts), bool)
    marks = find_decimal_marks(texts)
    mark = marks.pop() if len(marks) == 1 else decimal_mark
    values = [
        math.nan if text in MISSING_VALUES else parse_number(text, mark or ".") for text in texts
    ]
    for index, text in enumerate(texts if mark is None else ()):
        value, other = values[index], parse_number(text, ",")
        if value is not None and other is not None and value != other:
            raise AmbiguousCellError(
                index,
                f"{text!r} is ambiguous: {value:g} or {other:g}; save the table without thousands "
                "separators or, if it has none, append a 0 to this value",
            )
    return np.array(values, np.float64), np.array([value is not None for value in values], bool)


def parse_dates(texts: Sequence[str], formats: list[str]) -> tuple[Array, Array]:
    """Return each text's local time as datetime64[s] (or NaT), and whether it is valid.

    `formats` is narrowed in place to those that fit, so later rows are read like these.
    """
    parts = [_split_time(text) for text in texts]
    days = sorted({day for day, _ in parts} - MISSING_VALUES)
    probe = days[:: len(days) // 8 + 1]
    parsed = {
        format: {day: date for day in days if (date := _parse_day(day, format))}
        for format in formats
        if any(_parse_day(day, format) for day in probe)
    }
    count = max(map(len, parsed.values()), default=0)
    formats[:] = [format for format in parsed if len(parsed[format]) == count] or formats
    dates, *others = [parsed.get(format, {}) for format in formats]
    for other in others:
        for index, (day, _) in enumerate(parts):
            if dates.get(day) != other.get(day):
                cause = "is ambiguous: day or month first; write dates as 2024-12-31"
                raise AmbiguousCellError(index, f"{texts[index]!r} {cause}")
    epoch, missing = datetime(1970, 1, 1), np.iinfo(np.int64).min
    starts = {day: (date - epoch) // timedelta(seconds=1) for day, date in dates.items()}
    values = [starts[day] + seconds if day in starts else missing for day, seconds in parts]
    is_valid = [day in starts or day in MISSING_VALUES for day, _ in parts]
    return np.array(values, np.int64).view("datetime64[s]"), np.array(is_valid, bool)


def are_serial_dates(values: Array) -> bool:
    return not ((values < MIN_SERIAL_DATE) | (values > MAX_SERIAL_DATE)).any()


def convert_serial_dates(values: Array) -> Array:
    return SERIAL_EPOCH + np.rint(values.astype(float) * 86_400).astype("timedelta64[s]")


def is_date(text: str) -> bool:
    if len(text) > 40 or not _DATE_PREFIX.match(text):
        return False
    day = _split_time(text)[0]
    return any(_parse_day(day, format) for format in DATE_FORMATS)


def _split_time(text: str) -> tuple[str, int]:
    """Return the date's text, and the time of day in seconds."""
    if not (match := _TIME.search(text)):
        return text, 0
    hour = int(match[1]) % 12 + 12 * (match[4].upper() == "PM") if match[4] else int(match[1])
    return text[: match.start()], 3600 * hour + 60 * int(match[2]) + int(match[3] or 0)


def _parse_day(text: str, format: str) -> datetime | None:
    # Compiling a format is slow, so first compare the separators.
    if _WORDS.sub("", format) == _WORDS.sub("", text):
        with suppress(ValueError):
            return datetime.strptime(text, format)
    return None
