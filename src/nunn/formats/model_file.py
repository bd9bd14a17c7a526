"""Saves and loads model files. A file's content, never its name, determines how it is read.

Paths inside a file are relative to `directory`, the one that holds it; without that, absolute.
"""

import json
import os
from collections.abc import Callable
from pathlib import Path

from nunn.core.model import Model
from nunn.errors import NunnError
from nunn.files import Guard, PathLike, get_real_directory, write_atomically
from nunn.formats import legacy_net, model_json
from nunn.formats.model_schema import TRUNCATED, Document, create_corruption_error

MAX_FILE_BYTES = 4 * 10**9  # Enough for the largest network, with its velocity.
PREFIX_BYTES = 4096
MODEL_FILE_HINT = "choose a .json or .net file saved by nunn or nuNN"


def save_model(model: Model, path: PathLike, guard: Guard | None = None) -> None:
    """Write JSON, or export ONNX if `path` ends in .onnx. See `open_atomically` for `guard`."""
    try:
        if Path(path).suffix.lower() == ".onnx":
            from nunn.formats.onnx import export_onnx

            data = export_onnx(model)
        else:
            data = serialize_model(model, get_real_directory(path))
    except NunnError as error:
        raise type(error)(f"cannot save {path}: {error}") from None
    write_atomically(path, data, guard)


def serialize_model(model: Model, directory: Path | None = None) -> bytes:
    """Return the online or the matrix format, according to `model.settings.online`."""
    return model_json.write_document(model, directory)


def load_model(path: PathLike) -> Model:
    try:
        with Path(path).open("rb") as file:
            prefix = file.read(PREFIX_BYTES)
            _select_parser(prefix, str(path))  # Refuse a huge file of another type unread.
            if (size := os.fstat(file.fileno()).st_size) > MAX_FILE_BYTES:
                raise NunnError(
                    f"cannot load {path}: its {size:,} bytes exceed the limit of "
                    f"{MAX_FILE_BYTES:,}; use a smaller model"
                )
            data = prefix + file.read()
    except OSError as error:
        raise NunnError(f"cannot load {path}: {error.strerror}; {MODEL_FILE_HINT}") from error
    return parse_model(data, str(path), get_real_directory(path))


def parse_model(data: bytes, name: str, directory: Path | None = None) -> Model:
    """`name` identifies the file in error messages."""
    parse_document = _select_parser(data[:PREFIX_BYTES], name)
    try:
        return model_json.read_model(parse_document(_decode_text(data)), directory)
    except NunnError as error:
        raise NunnError(f"cannot load {name}: {error}") from None


def _decode_text(data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        if error.end == len(error.object):
            raise create_corruption_error(TRUNCATED) from None
        raise NunnError("it is not Unicode text; save it as UTF-8") from None


def _select_parser(prefix: bytes, name: str) -> Callable[[str], Document]:
    text = prefix.decode(json.detect_encoding(prefix), errors="replace").lstrip()
    if text.startswith("{"):
        return model_json.parse_document
    if text.split(maxsplit=1)[:1] == ["ann"]:
        return legacy_net.parse_document
    cause = f"{'it is not a model' if text else 'the file is empty'}; {MODEL_FILE_HINT}"
    if text.startswith("version https://git-lfs"):
        cause = "it is a Git LFS pointer; fetch the model with: git lfs pull"
    elif text.startswith("<"):
        cause = "it is a web page; download the raw file"
    elif prefix.startswith((b"\x1f\x8b", b"PK")):
        cause = "it is a compressed archive; extract it first"
    elif name.lower().endswith(".onnx"):
        cause = f"ONNX is only exported; {MODEL_FILE_HINT}"
    raise NunnError(f"cannot load {name}: {cause}")
