"""Conversion between the parsed JSON of a model file and validated, typed values."""

import struct
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import DTypeLike

from nunn.core.arrays import Array
from nunn.errors import NunnError

Document = dict[str, Any]

TRUNCATED = "the file is truncated"
# Decimals are parsed as float64 and then rounded to float32; only this value ends one ULP too high.
DOUBLE_ROUNDING_VALUE = 7.038531e-26


class _BinaryArray(msgspec.Struct):
    dtype: Annotated[str, msgspec.Meta(pattern=r"^[<|>][biuf][1248]$")]
    shape: tuple[int, ...]
    data: bytes  # Base64 in JSON.


def create_corruption_error(cause: str) -> NunnError:
    return NunnError(f"{cause}; use an intact copy, or train and save the model again")


def convert_value(value: Any, expected_type: Any, path: str = "$") -> Any:
    """Return JSON data as `expected_type`. `path` locates it in the document, for errors."""
    try:
        return msgspec.convert(value, expected_type, dec_hook=_decode_array)
    except msgspec.ValidationError as error:
        cause, _, subpath = str(error).partition(" - at `$")
        location = f"{path}{subpath.rstrip('`')}".removeprefix("$.")
        cause = f"{cause[0].lower()}{cause[1:200]}".replace("`", "")
        raise create_corruption_error(cause + f" at {location}" * (location != "$")) from None


def to_json_value(value: Any) -> Any:
    """The inverse of `convert_value`."""
    return msgspec.to_builtins(value, enc_hook=_encode_array)


def check_version(version: int, max_version: int) -> None:
    if version > max_version:
        raise NunnError(
            f"its format version {version} is newer than this nunn reads ({max_version}); "
            "upgrade nunn"
        )
    if version < 1:
        raise create_corruption_error(f"there is no format version {version}")


def convert_numbers(values: Any, shape: tuple[int, ...], name: str, dtype: DTypeLike) -> Array:
    """Return nested lists as a finite array of `shape`."""
    row_format = struct.Struct(f"{shape[-1]}d")  # It reads a list three times faster than NumPy.
    try:
        rows = values if len(shape) == 2 else [values]
        buffer = bytearray().join([row_format.pack(*row) for row in rows])
        array = np.frombuffer(buffer).reshape(shape)
    except (struct.error, TypeError, ValueError):
        cause = f"{name} contain null or text, are ragged, or do not have shape {shape}"
        raise create_corruption_error(cause) from None
    if dtype == np.float32:
        array[np.abs(array) == DOUBLE_ROUNDING_VALUE] *= 1 - 1e-9
    with np.errstate(over="ignore"):
        array = array.astype(dtype, copy=False)
    if not np.isfinite(array).all():
        raise create_corruption_error(f"{name} contain NaN or infinity")
    return array


def _encode_array(array: Any) -> Any:
    if isinstance(array, np.generic):
        return array.item()
    return _BinaryArray(array.dtype.str, array.shape, array.tobytes())


def _decode_array(_: Any, value: Any) -> Array:
    array = msgspec.convert(value, _BinaryArray)
    return np.frombuffer(array.data, array.dtype).reshape(array.shape).copy()
