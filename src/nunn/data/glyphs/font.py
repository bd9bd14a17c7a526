"""Renders digits in Pillow's default font, from light to bold, upright to italic."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from nunn.core.arrays import PIXEL_MAX, Array
from nunn.data.pictures.normalization import normalize_ink

CANVAS_SIZE = 64
MAX_OUTLINE_WIDTH = 4  # In pixels.


def render_printed(digit: int, count: int, rng: np.random.Generator) -> list[Array]:
    """Return `count` images in MNIST's form."""
    font, center = ImageFont.load_default(CANVAS_SIZE), CANVAS_SIZE / 2
    images = [Image.new("L", (CANVAS_SIZE, CANVAS_SIZE)) for _ in range(MAX_OUTLINE_WIDTH + 1)]
    for outline, image in enumerate(images):
        ImageDraw.Draw(image).text(
            (center, center), str(digit), PIXEL_MAX, font, "mm", stroke_width=outline
        )
    glyphs = []
    for index in rng.integers(len(images), size=count):
        inverse_width, shear, rotation = rng.normal([1.05, 0.05, 0], [0.15, 0.12, 0.08])
        matrix = np.array([[inverse_width, shear + rotation], [-rotation, 1]])
        affine = np.column_stack([matrix, center - matrix.sum(axis=1) * center])
        image = images[index].transform(
            (CANVAS_SIZE, CANVAS_SIZE), Image.Transform.AFFINE, affine.ravel().tolist()
        )
        glyphs.append(normalize_ink(np.asarray(image, np.float32) / PIXEL_MAX))
    return glyphs
