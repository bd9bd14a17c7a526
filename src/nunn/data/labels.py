"""Matches the labels in a file, which are text, to a model's classes."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from nunn.core.arrays import Array
from nunn.core.dataset import Label
from nunn.formats.tables import cells


def _normalize_label(text: str) -> str:
    """Ignore letter case and a final period, except in a single character such as EMNIST's."""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".") if len(text) > 1 else text


def find_similar_labels(texts: Sequence[str]) -> list[str]:
    """Return the labels that may be misspellings of each other."""
    counts = Counter(map(_normalize_label, texts))
    return [text for text in texts if counts[_normalize_label(text)] > 1]


def match_labels(texts: Sequence[str], classes: dict[Label, str]) -> list[Label]:
    """Return the label in `classes` that each text spells, or the text itself."""
    lookup: dict[object, Label] = {name: label for label, name in classes.items()}
    lookup |= {str(label): label for label in classes}
    lookup |= {label: label for label in classes if not isinstance(label, str)}
    # Adult's test file has "<=50K." for "<=50K". Such a match must be the only one.
    counts = Counter(_normalize_label(str(label)) for label in classes)
    loose = {key: label for label in classes if counts[key := _normalize_label(str(label))] == 1}
    is_numeric = not any(isinstance(label, str) for label in classes)

    def match_label(text: str) -> Label:
        if text in lookup:
            return lookup[text]
        value = cells.parse_number(text, "," if "," in text else ".") if is_numeric else None
        if value is None:
            return loose.get(_normalize_label(text), text)
        return lookup.get(value, int(value) if value.is_integer() else value)

    return list(map(match_label, texts))


def match_classes(
    texts: Sequence[str], classes: dict[Label, str]
) -> tuple[Array, Array, list[Label]]:
    """Return each text's class (any, if it has none), whether it has one, and unknown labels."""
    labels, placeholder = match_labels(texts, classes), next(iter(classes), 0)
    is_known = np.array([label in classes for label in labels], bool)
    unknown = [
        label for label in labels if label not in classes and label not in cells.MISSING_VALUES
    ]
    return (
        np.array([label if label in classes else placeholder for label in labels]),
        is_known,
        unknown,
    )
