"""Decodes an image file of any format and mode, and applies its EXIF orientation."""

import os
import warnings
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image

from nunn.core.arrays import PIXEL_MAX
from nunn.errors import NunnError
from nunn.extras import import_optional

MAX_PIXELS = 150_000_000
DRAFT_SIZE = 1400  # A JPEG decodes faster at a half or a quarter of its size, down to this size.
DRAFT_FACTOR_KEY = "nunn_draft_factor"  # In `Image.info`: the file's size over the decoded size.
UPRIGHT_KEY = "nunn_is_upright"  # In `Image.info`: the orientation has been applied.
HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
MIN_LEVEL_RANGE = 32  # Opaque pixels with a smaller range have a uniform color.


def open_image(
    source: str | os.PathLike[str] | BinaryIO, draft_size: int = DRAFT_SIZE
) -> Image.Image:
    """Decode an image. The NunnError for a bad one gives the cause; the caller names the file."""
    try:
        # Pillow warns of damaged metadata and of large images; neither matters here.
        with warnings.catch_warnings(action="ignore"), _open_file(source) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            full_width = image.width
            image.draft(None, (draft_size, draft_size))
            image.load()
            image.info[DRAFT_FACTOR_KEY] = full_width / image.width
            return _apply_orientation(image)
    except Image.DecompressionBombError:
        raise NunnError(
            f"the image exceeds the limit of {MAX_PIXELS:,} pixels; scale it down"
        ) from None
    except Image.UnidentifiedImageError:
        raise NunnError("not an image in a known format; save it as PNG or JPEG") from None
    except Exception as error:  # Pillow's decoders raise errors of many types.
        if isinstance(error, MemoryError | NunnError) or getattr(error, "errno", None):
            raise
        raise NunnError(f"the image is damaged ({error}); save or copy it again") from None


def convert_to_gray(image: Image.Image) -> Image.Image:
    """Return the upright image in mode L."""
    image = _apply_orientation(image)
    if image.mode.startswith(("I", "F")):
        return _rescale_to_8_bits(image)
    if image.has_transparency_data:
        return _flatten_alpha(image.convert("RGBA"))
    return image.getchannel("L") if image.mode == "LAB" else image.convert("L")


def convert_to_color(image: Image.Image) -> Image.Image:
    """Return the upright image over white, in mode RGB, or in mode L if it has one channel."""
    image = _apply_orientation(image)
    if image.mode.startswith(("I", "F")):
        return _rescale_to_8_bits(image)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _open_file(source: str | os.PathLike[str] | BinaryIO) -> Image.Image:
    try:
        return Image.open(source)
    except Image.UnidentifiedImageError:
        with (
            Path(source).open("rb")
            if isinstance(source, str | os.PathLike)
            else nullcontext(source) as file
        ):
            file.seek(4)
            if file.read(4) != b"ftyp" or file.read(4) not in HEIF_BRANDS:
                raise
    import_optional("pillow_heif", "pillow-heif").register_heif_opener()
    return Image.open(source)


def _apply_orientation(image: Image.Image) -> Image.Image:
    """Unlike `ImageOps.exif_transpose`, this does not rewrite the tags, which odd ones prevent."""
    if UPRIGHT_KEY not in image.info:
        image.load()  # Pillow itself orients a TIFF while loading it.
        with suppress(Exception):  # Damaged metadata does not affect the pixels.
            image = image.transpose(TRANSPOSITIONS[image.getexif()[ExifTags.Base.Orientation]])
            image.info[UPRIGHT_KEY] = True
    return image


def _rescale_to_8_bits(image: Image.Image) -> Image.Image:
    """Integer and float images use any part of their range, and Pillow would clip them at 255."""
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
    values = values - values.min(initial=0)
    return Image.fromarray(np.rint(values * (PIXEL_MAX / (values.max() or 1))).astype(np.uint8))


def _flatten_alpha(image: Image.Image) -> Image.Image:
    """The opaque region is either the ink itself, or a sheet of paper with ink on it."""
    gray, alpha = image.convert("L"), image.getchannel("A")
    if alpha.getextrema()[0] == PIXEL_MAX:
        return gray
    is_opaque = np.asarray(alpha) > np.asarray(alpha).max() // 2
    values = np.asarray(gray)[is_opaque]
    box_area = np.count_nonzero(is_opaque.any(axis=0)) * np.count_nonzero(is_opaque.any(axis=1))
    if len(values) <= 0.6 * box_area or np.ptp(values) < MIN_LEVEL_RANGE:
        return alpha
    return Image.composite(gray, Image.new("L", gray.size, int(np.median(values))), alpha)
