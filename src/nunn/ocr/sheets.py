"""What `--show` saves: a contact sheet of the network's inputs, or of annotated images."""

import io
import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from PIL import Image, ImageDraw, PngImagePlugin

from nunn.data.pictures.decoding import DRAFT_FACTOR_KEY, convert_to_color, open_image
from nunn.errors import NunnError
from nunn.files import check_writable, write_atomically
from nunn.ocr.classification import IMAGE_SHAPE
from nunn.ocr.reading import UNKNOWN, Reading

SOFTWARE_KEY, SOFTWARE_NAME = "Software", "nunn-ocr"
MAX_SHEET_SIZE = 4000  # Of a sheet of annotated images, in pixels.
MIN_PANEL_SIZE, MAX_PANEL_SIZE = 160, 1600
DIGIT_COLOR, UNKNOWN_COLOR = "#0072b2", "#d55e00"


def check_sheet_path(path: Path) -> None:
    """Only an earlier sheet may be replaced: `--show *.png` must not overwrite a user's image."""
    check_writable(path)
    with suppress(NunnError):
        if path.is_file() and open_image(path).info.get(SOFTWARE_KEY) != SOFTWARE_NAME:
            raise FileExistsError(0, "--show would replace this image; give a new name", str(path))


def render_inputs(reading: Reading) -> list[Image.Image]:
    """Return each character's network input; for an image with no ink, one black cell."""
    cells = [Image.fromarray(character.pixels) for character in reading.characters]
    return cells or [Image.new("L", IMAGE_SHAPE)]


def render_boxes(image: Image.Image, reading: Reading, image_count: int = 1) -> Image.Image:
    """Draw each character's box and prediction, at a size for a sheet of `image_count` images."""
    limit = min(MAX_PANEL_SIZE, max(MIN_PANEL_SIZE, MAX_SHEET_SIZE / math.sqrt(image_count)))
    scale = min(max(*image.size, 2 * MIN_PANEL_SIZE), limit) / max(image.size)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    panel = convert_to_color(image).resize(size).convert("RGB")
    draw, scale = ImageDraw.Draw(panel), scale / image.info.get(DRAFT_FACTOR_KEY, 1)
    for character in reading.characters:
        left, top, right, bottom = (value * scale for value in character.box)
        color = UNKNOWN_COLOR if character.prediction == UNKNOWN else DIGIT_COLOR
        font_size = min(max(12, round((bottom - top) / 2.5)), 32)
        draw.rectangle((left - 2, top - 2, right + 1, bottom + 1), outline=color, width=2)
        position = max(2, left), max(0, top - font_size - 5)
        draw.text(
            position,
            character.prediction,
            color,
            font_size=font_size,
            stroke_width=2,
            stroke_fill="white",
        )
    return panel


def save_sheet(cells: Sequence[Image.Image], path: Path) -> None:
    """Save `cells` in rows, unscaled. Small cells are in rows of a multiple of ten."""
    width, height = max(cell.width for cell in cells), max(cell.height for cell in cells)
    column_count = math.ceil(math.sqrt(len(cells)))
    if max(width, height) < MIN_PANEL_SIZE:
        column_count = min(len(cells), 10 * math.ceil(column_count / 10))
    sheet = Image.new(
        cells[0].mode, (column_count * width, math.ceil(len(cells) / column_count) * height)
    )
    for index, cell in enumerate(cells):
        sheet.paste(cell, (index % column_count * width, index // column_count * height))
    metadata, file = PngImagePlugin.PngInfo(), io.BytesIO()
    metadata.add_text(SOFTWARE_KEY, SOFTWARE_NAME)
    sheet.save(file, "PNG", pnginfo=metadata, compress_level=3)
    write_atomically(path, file.getvalue())
