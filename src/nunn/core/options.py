"""The description of an option, from which every interface derives its parsing and its help."""

import numbers
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from nunn.errors import SettingsError


@dataclass(frozen=True)
class Option:
    name: str
    default: Any
    label: str  # For forms and reports.
    help: str
    group: str  # "data", "network", "training", "regularization", "stopping" or "machine".
    kind: type = str  # str, bool, int, float, or tuple for a list of integers.
    flags: tuple[str, ...] = ()  # Command-line spellings; the first long one is canonical.
    choices: Collection[str] = ()
    minimum: float = 0
    maximum: float = 0  # Inclusive for an int, exclusive for a float.
    accepts_fraction: bool = False  # An int option that also takes a fraction below 1.

    def validate(self, value: Any) -> Any:
        """Return `value` as a plain Python value, which JSON can hold."""
        if self.choices:
            normalized = str(value).lower().replace("-", "_")
            if normalized in self.choices:
                return normalized
            expected = f"one of {', '.join(self.choices)}"
        elif self.kind is int:
            if _is_number(value, numbers.Integral) and self.minimum <= value <= self.maximum:
                return int(value)
            if self.accepts_fraction and _is_number(value, numbers.Real) and 0 <= value < 1:
                return float(value) or 0
            expected = f"an integer from {self.minimum} to {self.maximum:,}"
            expected += ", or a fraction below 1" * self.accepts_fraction
        elif self.kind is float:
            if _is_number(value, numbers.Real) and self.minimum <= value < self.maximum:
                return float(value)
            expected = f"a number from {self.minimum:g} to below {self.maximum:g}"
        elif self.kind is tuple:
            is_sequence = isinstance(value, Iterable) and not isinstance(value, str)
            items = list(value) if is_sequence else [value]
            if all(_is_number(item, numbers.Integral) for item in items):
                return tuple(map(int, items))
            expected = "integers"
        elif self.kind is bool:
            if value in (True, False):
                return bool(value)
            expected = "true or false"
        else:
            return str(value)
        raise SettingsError(f"`{self.name}` must be {expected}, not {value!r}")

    def parse(self, text: str) -> Any:
        """Return the validated value of `text`, as typed on a command line or in a form."""
        value: Any = text.strip()
        word = value.lower()
        try:
            if self.kind is tuple:
                value = [] if word == "none" else self._parse_sizes(word)
            elif self.kind is bool:
                value = {"true": True, "false": False}.get(word, value)
            elif (self.name, word) == ("batch", "full"):
                value = 0
            elif self.kind in (int, float):
                value = float(word) if self.accepts_fraction and "." in word else self.kind(word)
        except SettingsError:
            raise
        except ValueError:
            pass  # `validate` reports the expected form.
        return self.validate(value)

    def format(self, value: Any) -> str:
        """The inverse of `parse`."""
        return (", ".join(map(str, value)) or "none") if self.kind is tuple else str(value)

    def _parse_sizes(self, text: str) -> list[int]:
        # A leading zero or a one-digit layer before the comma suggests a thousands separator.
        if match := re.search(r"\b\d+[, ]0\d\d\b|\b\d[, ]\d{3}\b", text):
            raise SettingsError(
                f"`{self.name}` {match[0]} is ambiguous; write {re.sub('[, ]', '', match[0])} for "
                f"one layer, or {re.sub('[, ]0*', '-', match[0])} for two"
            )
        return [int(size) for size in re.split(r"(?<=\d)[\s,;x×–-]+", text.rstrip(", "))]


def _is_number(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)
