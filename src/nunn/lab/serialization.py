"""Decodes requests, and encodes the small images that requests and responses hold."""

import base64
import re
from pathlib import PurePath
from typing import Annotated, Any

import msgspec
import numpy as np
from flask import request
from msgspec import Meta, Struct

from nunn.core.arrays import PIXEL_MAX, Array
from nunn.errors import NunnError
from nunn.lab.security import MAX_UPLOAD_BYTES

Json = dict[str, Any]
Index = Annotated[int, Meta(ge=0)]
# JSON.stringify escapes only the surrogates that lack a partner, which msgspec rejects.
ESCAPED_SURROGATE = re.compile(rb"\\ud[89a-f]", re.IGNORECASE)


class EncodedImage(Struct):
    width: Annotated[int, Meta(ge=1, le=4096)]
    height: Annotated[int, Meta(ge=1, le=4096)]
    data: bytes  # A byte per pixel; base64 in JSON.

    def decode(self) -> Array:
        if len(self.data) != self.width * self.height:
            raise NunnError(f"the image must have {self.width * self.height} bytes")
        return np.frombuffer(self.data, np.uint8).reshape(self.height, self.width)


def quantize_image(image: Array) -> Array:
    """Convert floats in [0, 1] to uint8."""
    if image.dtype == np.uint8:
        return image
    return np.rint(image.clip(0, 1) * PIXEL_MAX).astype(np.uint8)


def encode_image(image: Array) -> Json:
    """Return the JSON form of an `EncodedImage`; an RGB image has three bytes per pixel."""
    image, (height, width) = quantize_image(image), image.shape[:2]
    return {"width": width, "height": height, "data": base64.b64encode(image.tobytes()).decode()}


def decode_request[T](request_type: type[T]) -> T:
    try:
        return msgspec.json.decode(request.get_data(), type=request_type)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        if ESCAPED_SURROGATE.search(request.get_data()):
            raise NunnError("the text has an invalid Unicode character; type it again") from None
        raise NunnError(f"invalid request: {error}") from None


def read_upload() -> tuple[str, bytes]:
    """Return the file's name and its content."""
    request.max_content_length = MAX_UPLOAD_BYTES
    return PurePath(request.args.get("name", "the file").replace("\0", "")).name, request.get_data()


def check_range(name: str, value: int, minimum: int, maximum: int) -> None:
    if not minimum <= value <= maximum:
        raise NunnError(f"{name} must be an integer from {minimum} to {maximum}, not {value}")
