"""Converts a user's `y` to an array with a label, or a row of labels, per sample."""

from typing import Any

import numpy as np

from nunn.core.arrays import Array
from nunn.core.dataset import Label
from nunn.errors import NunnError


def convert_labels(
    y: Any, sample_count: int, accepts_transposed: bool
) -> tuple[Array, tuple[Label, ...] | None]:
    """Return the labels and, if `y` has named columns, their names."""
    if y is None:
        raise NunnError("y is missing; give a label for each sample")
    try:
        array = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
    except ValueError:
        raise NunnError("y has rows of unequal length; give a label for each sample") from None
    if array.ndim == 2 and len(array) != sample_count == array.shape[1] and accepts_transposed:
        return convert_labels(array.T, sample_count, accepts_transposed=False)
    columns = list(getattr(y, "column_names", getattr(y, "columns", ())))  # Arrow's, or others'.
    if array.shape in ((sample_count,), (sample_count, 1)) or (array.ndim, sample_count) == (0, 1):
        name = columns[0] if columns else getattr(y, "name", None)
        names: tuple[Label, ...] | None = (name,) if isinstance(name, str) and name else None
        return _validate_labels(array.reshape(sample_count), y), names
    if array.ndim > 2 and len(array) == sample_count:  # Images, as an autoencoder's targets.
        array = array.reshape(sample_count, -1)
    if array.ndim != 2 or len(array) != sample_count:
        raise NunnError(
            f"X has {sample_count:,} samples, but y has shape {array.shape}; "
            "give a label, a value or a row for each sample"
        )
    has_names = len(set(columns)) == array.shape[1]
    names = tuple(_validate_labels(np.array(columns), columns).tolist()) if has_names else None
    return _validate_labels(array, y), names


def _validate_labels(labels: Array, source: Any) -> Array:
    """Return labels that can be sorted, and stored in a model file."""
    shape = labels.shape
    if labels.dtype.kind not in "biuf":
        # NumPy converts a list of text and NaN to text, so inspect the original items.
        items = np.asarray(source, dtype=object).ravel().tolist()
        item_types = set(map(type, items))
        if len(shape) == 1 and all(issubclass(kind, str | bytes) for kind in item_types):
            return _decode_text(items)
        if labels.dtype.kind == "O":
            labels = np.array(labels.tolist())
    if labels.dtype.kind not in "biuf" or labels.shape != shape or not np.isfinite(labels).all():
        raise NunnError("y must be all numbers or all text, with no NaN or other missing label")
    return labels


def _decode_text(items: list[str | bytes]) -> Array:
    indices = {item: index for index, item in enumerate(dict.fromkeys(items))}
    try:
        texts = [item.decode() if isinstance(item, bytes) else item for item in indices]
        "".join(texts).encode()  # A model file cannot hold a lone surrogate.
    except (UnicodeDecodeError, UnicodeEncodeError) as error:
        raise NunnError(
            f"y has a label that is not valid UTF-8, near {error.object[error.start :][:20]!r}; "
            "decode the labels with their own encoding"
        ) from None
    return np.array(texts)[np.fromiter(map(indices.get, items), int, len(items))]
