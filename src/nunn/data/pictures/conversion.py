"""Converts an image to a model's input, and chooses the conversion for a new set of images.

A model records the conversion as its `image_mode` and `input_shape`.
"""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from nunn.core.arrays import Array
from nunn.data.pictures.decoding import convert_to_color, convert_to_gray
from nunn.data.pictures.handwriting import extract_writing, get_normalized_pixels, to_mnist
from nunn.data.pictures.morphology import estimate_stroke_width, get_border_pixels
from nunn.data.pictures.normalization import IMAGE_SIZE
from nunn.errors import NunnError

HANDWRITING, GRAY, COLOR = "handwriting", "gray", "color"
AUTO = "auto"  # For a model that was trained on arrays, and so records no conversion.
MNIST_SHAPE = (IMAGE_SIZE, IMAGE_SIZE)
MAX_UNSCALED_AREA = 64 * 64  # Images of one size up to this area keep it.
SCALED_AREA = 32 * 32
MIN_HANDWRITING_FRACTION = 0.75  # Of the images, for a set to be handwriting.
MAX_STROKE_WIDTH = 0.2  # As a fraction of a character's size.
MAX_GRAY_CHROMA = 8  # JPEG leaves this much difference between the channels of a gray image.


def choose_conversion(images: Sequence[Image.Image]) -> tuple[tuple[int, ...], str]:
    """Return the shape and the image mode for a set, from a sample of its images."""
    if np.mean([_is_handwriting(image) for image in images]) >= MIN_HANDWRITING_FRACTION:
        return MNIST_SHAPE, HANDWRITING
    (width, height), *others = {image.size for image in images}
    if others or width * height > MAX_UNSCALED_AREA:
        aspect = np.median([image.width / image.height for image in images]).clip(1 / 16, 16)
        width, height = (round(math.sqrt(SCALED_AREA * ratio)) for ratio in (aspect, 1 / aspect))
    thumbnails = (convert_image(image, (16, 16, 3), COLOR) for image in images)
    if any(np.ptp(pixels, axis=2).max() > MAX_GRAY_CHROMA for pixels in thumbnails):
        return (height, width, 3), COLOR
    return (height, width), GRAY


def get_image_shape(input_shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return a model's input shape as (height, width) or (height, width, 3)."""
    shape, side = input_shape, math.isqrt(input_shape[0])
    if shape == (side * side,) and side >= 8:
        shape = side, side
    elif len(shape) == 3 and 1 in (shape[0], shape[2]):
        shape = shape[:2] if shape[2] == 1 else shape[1:]
    if len(shape) < 2 or shape[2:] not in ((), (3,)):
        raise NunnError(
            f"the model takes {' x '.join(map(str, input_shape))} inputs, not an image; "
            "use a model that was trained on images"
        )
    return shape


def convert_image(image: Image.Image, shape: tuple[int, ...], image_mode: str) -> Array:
    """Return uint8 pixels of `shape`."""
    if image_mode not in (HANDWRITING, GRAY, COLOR, AUTO):
        raise NunnError(f"the model's image mode {image_mode!r} is unknown; upgrade nunn")
    if image_mode == AUTO and shape == MNIST_SHAPE:
        # An image from a data set like MNIST has this size and a black background.
        gray = np.asarray(convert_to_gray(image))
        is_from_dataset = gray.shape == shape and np.median(get_border_pixels(gray)) < 16
        image_mode = GRAY if is_from_dataset else HANDWRITING
    if image_mode == HANDWRITING:
        if (pixels := to_mnist(image)) is None:
            raise NunnError("the image has no ink; remove it, or scan it again")
        return pixels
    image = convert_to_color(image)
    resized = image.resize((shape[1], shape[0]), Image.Resampling.BILINEAR, reducing_gap=2)
    return np.asarray(resized.convert("RGB" if len(shape) == 3 else "L"))


def _is_handwriting(image: Image.Image) -> bool:
    """Whether the image is one group of thin strokes on plain paper."""
    gray = convert_to_gray(image)
    if get_normalized_pixels(gray) is not None:
        return True
    if min(gray.size) < IMAGE_SIZE or (writing := extract_writing(gray)) is None:
        return False
    digit, masses = writing.digit, writing.digit.strokes.masses
    is_thin = estimate_stroke_width(digit.ink > 0.4) < MAX_STROKE_WIDTH * max(digit.ink.shape)
    is_sparse = np.mean(digit.strokes.ink > 0.2 * digit.contrast) < 0.3
    is_alone = masses[digit.selected].sum() > 0.8 * masses.sum() and digit.selected.sum() < 8
    return bool(is_thin and is_sparse and is_alone)
