"""Images for tests: MNIST's first test image, which is a 7, and printed text."""

import io
from functools import cache

from PIL import Image, ImageDraw, ImageFont

from nunn.data import load_dataset
from nunn.data.pictures import open_image
from nunn.ocr import read_number
from nunn.ocr.classification import load_bundled_model


@cache
def get_test_samples():
    return load_dataset(name="sample", test_only=True).test


def get_bundled_model():
    return load_bundled_model()


def create_seven(size=28):
    """Light on black."""
    image = Image.fromarray(get_test_samples().inputs[0].reshape(28, 28))
    return image.resize((size, size), Image.Resampling.BICUBIC)


def save_and_reopen(image, image_format="PNG", **options):
    """The image as it comes back from a file."""
    file = io.BytesIO()
    image.save(file, image_format, **options)
    return open_image(io.BytesIO(file.getvalue()))


def read_digit(image):
    """The digit as an integer; any other reading as it is."""
    text = read_number(image).text
    return int(text) if text in set("0123456789") else text


def write_text(text, pitch=40, size=60, margin=40):
    """Black on white, with a character every `pitch` pixels."""
    lines = text.split("\n")
    extent = pitch * max(map(len, lines)), int(1.5 * size * len(lines))
    image = Image.new("L", (extent[0] + 2 * margin, extent[1] + 2 * margin), 255)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(size)
    for row, line in enumerate(lines):
        for column, character in enumerate(line):
            position = margin + (column + 0.5) * pitch, margin + (row + 0.5) * 1.5 * size
            draw.text(position, character, 0, font, "mm")
    return image
