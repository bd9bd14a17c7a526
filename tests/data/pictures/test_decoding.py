import io
import struct
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from nunn.data.pictures import open_image, to_mnist
from nunn.errors import NunnError
from tests.ocr.support import create_seven, read_digit, save_and_reopen


@pytest.mark.parametrize("size", [28, 140])
@pytest.mark.parametrize("dark_ink", [False, True])
@pytest.mark.parametrize(
    ("mode", "image_format"),
    [
        ("L", "PNG"),
        ("1", "PNG"),
        ("P", "GIF"),
        ("RGB", "BMP"),
        ("RGB", "WEBP"),
        ("RGBA", "PNG"),
        ("CMYK", "JPEG"),
        ("F", "TIFF"),
    ],
)
def test_any_mode_and_either_tone(mode, image_format, dark_ink, size):
    image = ImageOps.invert(create_seven(size)) if dark_ink else create_seven(size)
    assert read_digit(save_and_reopen(image.convert(mode), image_format)) == 7


@pytest.mark.parametrize(("paper", "ink"), [(0, 65535), (60000, 9000), (4095, 300), (0, 255)])
def test_16_bits_are_not_clipped(paper, ink):
    gray = paper + np.asarray(create_seven(84)) / 255 * (ink - paper)
    assert read_digit(save_and_reopen(Image.fromarray(gray.astype(np.uint16)))) == 7


@pytest.mark.parametrize("color", ["black", "white", "red"])
@pytest.mark.parametrize("cut_out", [False, True])
def test_a_digit_in_the_alpha_channel(color, cut_out):
    image = Image.new("RGB", (84, 84), color)
    image.putalpha(ImageOps.invert(create_seven(84)) if cut_out else create_seven(84))
    assert read_digit(save_and_reopen(image)) == 7


def test_a_card_on_a_transparent_background():
    image = Image.new("RGBA", (300, 300))
    image.paste(ImageOps.invert(create_seven(140)), (30, 60))
    assert read_digit(save_and_reopen(image)) == 7


@pytest.mark.parametrize(("orientation", "angle"), [(6, 90), (3, 180), (8, 270)])
def test_exif_orientation(orientation, angle):
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = orientation
    ImageOps.invert(create_seven(140)).rotate(angle).save(file, "JPEG", exif=exif)
    assert read_digit(open_image(file)) == 7
    assert read_digit(Image.open(file)) == 7


@pytest.mark.parametrize("data", [b"", b"<html>Not found</html>"])
def test_other_content_is_refused(data):
    with pytest.raises(NunnError, match="not an image"):
        open_image(io.BytesIO(data))


@pytest.mark.parametrize("size", [13_000, 100_000])
def test_too_many_pixels_are_refused_before_decoding(size):
    file = io.BytesIO()
    create_seven().save(file, "PNG")
    data = file.getvalue()
    header = b"IHDR" + struct.pack(">II", size, size) + data[24:29]
    data = data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    with pytest.raises(NunnError, match="exceeds the limit"):
        open_image(io.BytesIO(data))


@given(st.sampled_from(["PNG", "JPEG", "GIF", "WEBP"]), st.floats(0, 0.99), st.binary(max_size=4))
def test_a_damaged_file_gives_our_error_or_an_image(image_format, fraction, suffix):
    file = io.BytesIO()
    create_seven().save(file, image_format)
    data = file.getvalue()
    cut = int(fraction * len(data))
    try:
        pixels = to_mnist(open_image(io.BytesIO(data[:cut] + suffix)))
    except NunnError as error:
        assert "; save" in str(error) or "limit" in str(error)
    else:
        assert pixels is None or pixels.shape == (28, 28)


@pytest.mark.parametrize(
    ("tag", "tag_type"), [(ExifTags.Base.Make, 5), (ExifTags.Base.XResolution, 2)]
)
def test_an_orientation_beside_an_oddly_typed_tag(tag, tag_type):
    entries = sorted(
        [(tag, tag_type, 1 if tag_type == 5 else 8, 38), (ExifTags.Base.Orientation, 3, 1, 6)]
    )
    directory = b"".join(struct.pack("<HHII", *entry) for entry in entries)
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + directory + bytes(4) + b"72 dpi.\0"
    image = ImageOps.invert(create_seven(140)).rotate(90)
    assert read_digit(save_and_reopen(image, "JPEG", exif=exif)) == 7


@pytest.mark.parametrize("image_format", ["PNG", "TIFF", "WEBP"])
def test_the_orientation_is_applied_once(image_format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    assert read_digit(save_and_reopen(create_seven(140).rotate(90), image_format, exif=exif)) == 7


def test_heic(tmp_path):
    pillow_heif = pytest.importorskip("pillow_heif")
    pillow_heif.from_pillow(create_seven(140).convert("RGB")).save(tmp_path / "seven.heic")
    assert read_digit(tmp_path / "seven.heic") == 7


def test_heic_without_its_library_names_the_library(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(NunnError, match=r"pip install.*pillow-heif"):
        open_image(io.BytesIO(b"\0\0\0\x18ftypheic"))
