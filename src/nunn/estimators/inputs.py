"""Converts a user's `X`, in any container, to a matrix or a table with a row per sample."""

import math
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np

from nunn.core.arrays import Array
from nunn.core.dataset import Samples, Table
from nunn.core.preprocessing import Preprocessor
from nunn.core.scaling import infer_square_shape
from nunn.errors import NunnError
from nunn.estimators.labels import convert_labels


def convert_samples(
    X: Any, y: Any, preprocessor: Preprocessor | None, accepts_transposed: bool
) -> Samples:
    """Return raw labelled samples. `preprocessor` is the model's, if its input size is fixed."""
    samples = (
        X if isinstance(X, Samples) else _convert_unlabelled(X, preprocessor, accepts_transposed)
    )
    if y is None and samples.labels is not None:
        return samples
    labels, target_names = convert_labels(y, len(samples), accepts_transposed)
    return replace(samples, labels=labels, target_names=target_names, task=None)


def convert_inputs(
    X: Any, preprocessor: Preprocessor, accepts_transposed: bool = False
) -> tuple[Array, bool]:
    """Return the network's inputs, and whether X was one unbatched sample."""
    if type(X) is np.ndarray and X.dtype.kind in "biuf":
        if X.ndim == 2 and X.shape[1] == preprocessor.feature_count:  # A fast path.
            return preprocessor.transform(X), False
        rows, is_unbatched = _reshape_rows(X, preprocessor.input_shape, accepts_transposed)
        return preprocessor.transform(rows), is_unbatched
    if isinstance(X, Samples):
        return preprocessor.transform_samples(X), False
    values, names = _read_values(X, preprocessor)
    if names or isinstance(values, Table):
        is_vector = len(values) == 1 and not hasattr(X, "columns") and np.ndim(X) == 1
        return preprocessor.transform(values, names), is_vector and preprocessor.feature_count > 1
    return convert_inputs(values, preprocessor, accepts_transposed)


def _convert_unlabelled(
    X: Any, preprocessor: Preprocessor | None, accepts_transposed: bool
) -> Samples:
    values, names = _read_values(X, preprocessor)
    if not values.shape or not all(values.shape):
        raise NunnError(f"X has shape {values.shape}; give at least one sample with a feature")
    if names or isinstance(values, Table):
        return Samples(values, None, values.shape[1:], feature_names=names)
    shape = _get_sample_shape(values)
    expected_shape = preprocessor.input_shape if preprocessor else shape
    rows, is_unbatched = _reshape_rows(values, expected_shape, accepts_transposed)
    return Samples(rows, None, rows.shape[1:] if values.ndim <= 2 or is_unbatched else shape)


def to_numeric_array(values: Any, name: str = "X") -> Array:
    """Return an array of bools, integers or floats, from lists, data frames, tensors and so on."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return values
    if hasattr(values, "toarray"):  # A SciPy sparse matrix.
        values = values.toarray()
    try:
        if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
            raise ValueError("some values are masked")
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise NunnError(
            f"{name} must be numbers in rows of equal length, with none missing ({error})"
        ) from None
    if array.dtype.kind not in "biuf":
        kind = "text" if array.dtype.kind in "SUT" else array.dtype
        raise NunnError(f"{name} must hold real numbers, not {kind}; convert or encode it first")
    return array


def _reshape_rows(
    array: Array, shape: tuple[int, ...], accepts_transposed: bool
) -> tuple[Array, bool]:
    """Return a row per sample of `shape`, and whether `array` was one unbatched sample."""
    feature_count, actual = math.prod(shape), array.shape
    if len(actual) == 2 and actual[1] == feature_count:
        return array, False
    if len(actual) == feature_count == 1:
        return array[:, None], False
    if actual == (feature_count,) or actual == infer_square_shape(shape):
        return array.reshape(1, feature_count), True
    if len(actual) > 2 and math.prod(actual[1:]) == feature_count:
        sample_shape = _get_sample_shape(array)
        if sample_shape == shape or 1 in (len(sample_shape), len(shape)):
            return array.reshape(-1, feature_count), False
    is_transposed = len(actual) == 2 and actual[0] == feature_count
    if is_transposed and accepts_transposed:
        return array.T, False
    images = f" or {' x '.join(map(str, shape))} images" if len(shape) > 1 else ""
    raise NunnError(
        f"the model takes {feature_count} features per sample{images}, but X has shape {actual}; "
        + ("transpose it" if is_transposed else "give a row per sample")
    )


def _read_values(
    X: Any, preprocessor: Preprocessor | None
) -> tuple[Array | Table, tuple[str, ...] | None]:
    """Return a numeric array of any shape or, if X has text or dates, a table; and its names."""
    if isinstance(X, Table):
        return X, None
    if _is_named_row(X, preprocessor):
        X = X.to_frame().T.infer_objects()
    if hasattr(X, "columns"):
        from nunn.data.frames import convert_frame

        return convert_frame(X, preprocessor)
    try:
        return to_numeric_array(X), None
    except NunnError:
        cells = np.array(X, dtype=object, ndmin=1)
        if cells.ndim > 2 or not any(isinstance(cell, str | date) for cell in cells.flat):
            raise
    from nunn.data.frames import convert_object_array

    is_row = cells.ndim == 1 and preprocessor and preprocessor.feature_count > 1
    return convert_object_array(cells.reshape(1 if is_row else len(cells), -1)), None


def _is_named_row(X: Any, preprocessor: Preprocessor | None) -> bool:
    """Whether X is a row of a pandas data frame, whose index holds the column names."""
    names = preprocessor and preprocessor.feature_names
    is_series = hasattr(X, "infer_objects") and X.ndim == 1
    return bool(names and is_series and any(name in X.index for name in names))


def _get_sample_shape(array: Array) -> tuple[int, ...]:
    """Return (height, width) or (height, width, 3) for images, and otherwise (feature_count,)."""
    sizes = tuple(size for size in array.shape[1:] if size != 1)
    return sizes if len(sizes) == 2 or sizes[2:] == (3,) else (math.prod(sizes),)
