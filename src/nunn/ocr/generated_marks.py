"""Generates the marks that the verifier learns to reject: letters, symbols and scribbles."""

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from nunn.core.arrays import PIXEL_MAX, Array
from nunn.core.dataset import Samples
from nunn.data.pictures.morphology import get_bounding_box
from nunn.data.pictures.normalization import IMAGE_SIZE, normalize_ink
from nunn.ocr.classification import OTHER_CLASS

CANVAS_SIZE = 96
# Each word is a stroke through points "xy" on a grid of 0 to 9. A leading ~ makes it a curve.
LETTER_STROKES = (
    "094089 2666", "094089 1777", "09023060828289 0585", "~09002070808289 0585",
    "~82400004094987", "~80000989", "80000989 0464", "80000989 0464", "~80000989 0464",
    "800009 0464", "800009 0464", "0009 8089 0484", "0009 8089 0585", "0009 800589",
    "0009 700579 ", "09004690 9099", "09204570 7099", "09008980", "0009 ~0080850505",
    "0009 ~0080840404 2479", "004980", "0029437990", "0089 8009", "0090 4049", "000979",
    "0009 ~0463738589", "~0585801000091987", "0309 ~05234349 ~45638389", "0484 4048",
    "~7010000979 7089", "0009 ~035080 ", "2029 6069 0383 0686", "0282 0787",
    "~0009898080 8089", "0444 0089 8009 4049", "~70302029 0464", "0939 0880 0899",
)  # fmt: skip
PRINTED_LETTERS = "AACCEEFFHHKMNPRTVWXaefhkmnprtvwx#%&@+=*?$"


def generate_marks(count: int) -> Samples:
    """Return `count` images of letters, scribbles and printed digits."""
    rng = np.random.default_rng(0)
    generators = _draw_letter, _print_letter, _draw_scribble, _print_digit
    inputs, labels = np.empty((count, IMAGE_SIZE**2), np.uint8), np.empty(count, np.uint8)
    for row, index in enumerate(rng.choice(len(generators), count, p=(0.48, 0.24, 0.16, 0.12))):
        ink = np.zeros(1)
        while np.count_nonzero(ink > 0.5) < 20:  # A distortion can move the ink off the canvas.
            ink, labels[row] = generators[index](rng)
        inputs[row] = normalize_ink(ink).ravel()
    return Samples(inputs, labels, (IMAGE_SIZE, IMAGE_SIZE))


def _draw_letter(rng: np.random.Generator) -> tuple[Array, int]:
    canvas, has_serifs = np.zeros((CANVAS_SIZE, CANVAS_SIZE), np.uint8), rng.random() < 0.3
    width, jitter = int(np.exp(rng.uniform(1, 2.8))), rng.uniform(0.3, 2.5)
    grid = np.mgrid[:10, :10].transpose(1, 2, 0) * 5.5 + 23 + rng.normal(0, jitter, (10, 10, 2))
    for stroke in rng.choice(LETTER_STROKES).split():
        x, y = np.array(list(stroke.lstrip("~")), int).reshape(-1, 2).T
        points = _smooth_polyline(grid[x, y]) if stroke[0] == "~" else grid[x, y]
        _draw_polyline(canvas, points, max(2, round(width * rng.uniform(0.6, 1))))
        for point, neighbor in ((points[0], points[1]), (points[-1], points[-2])):
            if has_serifs:
                axis = np.eye(2)[np.abs(point - neighbor).argmin()] * (4 + width / 2)
                _draw_polyline(canvas, np.array([point - axis, point + axis]), 2 + width // 4)
    return _distort_canvas(canvas, rng), OTHER_CLASS


def _print_letter(rng: np.random.Generator) -> tuple[Array, int]:
    ink = _print_character(str(rng.choice(list(PRINTED_LETTERS))), rng)
    if rng.random() < 0.1:  # Light on a filled rectangle.
        ink = 1 - np.pad(ink[get_bounding_box(ink > 0.5)], rng.integers(2, 12))
    return ink, OTHER_CLASS


def _print_digit(rng: np.random.Generator) -> tuple[Array, int]:
    """Without these, the verifier would learn that everything bold or printed is a letter."""
    digit = int(rng.integers(10))
    return _print_character(str(digit), rng), digit


def _print_character(character: str, rng: np.random.Generator) -> Array:
    image, size = Image.new("L", (CANVAS_SIZE, CANVAS_SIZE)), 64
    if rng.random() < 0.5:
        font, center = ImageFont.load_default(size), (CANVAS_SIZE / 2, CANVAS_SIZE / 2)
        outline = int(rng.integers(6))
        ImageDraw.Draw(image).text(center, character, PIXEL_MAX, font, "mm", stroke_width=outline)
        return _distort_canvas(np.array(image), rng)
    canvas, weight = np.array(image), int(rng.integers(3, 10)) * 100
    cv2.putText(canvas, character, (24, 70), (PIXEL_MAX,), cv2.FontFace("sans"), size, weight)
    return _distort_canvas(canvas, rng)


def _draw_scribble(rng: np.random.Generator) -> tuple[Array, int]:
    canvas = np.zeros((CANVAS_SIZE, CANVAS_SIZE), np.uint8)
    points = rng.uniform(15, 81, (rng.integers(7, 24), 2))
    if rng.random() < 0.4:  # A zigzag.
        axis = rng.integers(2)
        points[:, axis] = np.linspace(20, 76, len(points))
        points[:, 1 - axis] = 20 + np.arange(len(points)) % 2 * 40 + points[:, 1 - axis] / 5
    points = _smooth_polyline(points) if rng.random() < 0.6 else points
    _draw_polyline(canvas, points, int(rng.integers(2, 7)))
    return _distort_canvas(canvas, rng), OTHER_CLASS


def _smooth_polyline(points: Array) -> Array:
    """Chaikin's corner cutting."""
    for _ in range(3):
        pairs = np.stack([3 * points[:-1] + points[1:], points[:-1] + 3 * points[1:]], axis=1) / 4
        points = np.vstack([points[0], pairs.reshape(-1, 2), points[-1]])
    return points


def _draw_polyline(canvas: Array, points: Array, width: int) -> None:
    cv2.polylines(
        canvas, [points.round().astype(np.int32)], False, (PIXEL_MAX,), width, cv2.LINE_AA
    )


def _distort_canvas(canvas: Array, rng: np.random.Generator) -> Array:
    if rng.random() < 0.3 and np.mean(canvas) < 20:  # Thick verticals, as in a serif typeface.
        canvas = cv2.dilate(canvas, np.ones((1, rng.integers(3, 11)), np.uint8))
    width, slant, rotation = rng.normal([0.95, -0.05, 0], [0.17, 0.13, 0.05])
    linear = np.array([[width, slant - rotation], [rotation, 1]])
    matrix = np.column_stack([linear, (1 - linear.sum(axis=1)) * CANVAS_SIZE / 2])
    return cv2.warpAffine(canvas, matrix, canvas.shape) / np.float32(PIXEL_MAX)
