"""Renders the paths in `styles` with random distortions."""

import re
from functools import cache
from itertools import pairwise

import numpy as np

from nunn.core.arrays import Array
from nunn.data.glyphs.styles import SEVEN_SEGMENT_STYLES, STYLES
from nunn.data.pictures.normalization import INK_SIZE

MAX_JITTER_STD = 4.5  # Of a control point, in the units of `styles`.
SAMPLE_SPACING = 3.5  # Between the sampled points of a stroke, in the same units.
WIDTH_QUANTILES = 1.4, 2.0, 2.3, 2.5, 2.8, 3.3, 4.8  # Of the pen, in pixels.
VARIANT_COUNT = 8  # Glyphs rendered from each expansion of a style's alternatives.
SEVEN_SEGMENT_FRACTION = 0.03


def render_handwritten(digit: int, count: int, rng: np.random.Generator) -> Array:
    """Return intensities from 0 to 1, with shape (count, INK_SIZE, INK_SIZE)."""
    glyphs = []
    for _ in range(0, count, VARIANT_COUNT):
        style = (
            SEVEN_SEGMENT_STYLES[digit]
            if rng.random() < SEVEN_SEGMENT_FRACTION
            else _choose_item(STYLES[digit], rng)
        )
        path = re.sub(r"\{(.*?)\}", lambda match: _choose_item(match[1].split("|"), rng), style)
        points, basis = _parse_path(_relax_path(path, rng))
        glyphs.append(_rasterize_strokes(basis @ _distort_points(points, rng), rng))
    return np.concatenate(glyphs)[:count]


def _choose_item(choices: list[str], rng: np.random.Generator) -> str:
    return choices[rng.integers(len(choices))]


def _relax_path(path: str, rng: np.random.Generator) -> str:
    """Randomly round corners and join two strokes, as fast handwriting does."""
    path = re.sub("!", lambda _: "" if rng.random() < 0.2 else "!", path)
    return re.sub(r"!? ;", "!", path, count=1) if rng.random() < 0.06 else path


def _parse_path(path: str) -> tuple[Array, Array]:
    """Return the control points, and the matrix that interpolates them along the curves."""
    points: list[list[float]] = []
    curves: list[list[int]] = []
    for stroke in path.split(";"):
        curves.append([])
        for word in stroke.split():
            curves[-1].append(len(points))
            if word.endswith("!"):
                curves.append([len(points)])
            points.append([float(number) for number in word.rstrip("!").split(",")])
    coordinates, identity = np.array(points), np.eye(len(points))
    basis = []
    for curve in curves:
        padded = [curve[0], *curve, curve[-1]]
        for index, (start, end) in enumerate(pairwise(curve)):
            count = int(np.hypot(*(coordinates[end] - coordinates[start])) / SAMPLE_SPACING) + 3
            basis.append(_compute_catmull_rom_basis(count) @ identity[padded[index : index + 4]])
    return coordinates, np.concatenate(basis)


@cache
def _compute_catmull_rom_basis(count: int) -> Array:
    """Return the weights of four control points, for a curve from the second to the third."""
    t = np.linspace(0, 1, count)[:, None]
    factors = np.array([[0, 2, 0, 0], [-1, 0, 1, 0], [2, -5, 4, -1], [-1, 3, -3, 1]]) / 2
    return t ** np.arange(4) @ factors


def _distort_points(points: Array, rng: np.random.Generator) -> Array:
    """Return independent distortions of `points`, with shape (VARIANT_COUNT, point_count, 2)."""

    def draw_normal(std: float) -> Array:
        return rng.normal(0, std, (VARIANT_COUNT, 1))

    jitter_std = MAX_JITTER_STD * rng.uniform(0.2, 1, (VARIANT_COUNT, 1))
    x, y = (
        points.T[:, None] + jitter_std * rng.standard_normal((2, VARIANT_COUNT, len(points)))
    ) / 100
    x, y = x - 0.3, y - 0.5
    bulge = 0.25 - y * y
    # Shift the middle vertically and horizontally, and taper the width.
    x, y = x * (1 + draw_normal(0.3) * y) + draw_normal(0.16) * bulge, y + draw_normal(0.22) * bulge
    x = x * np.exp(draw_normal(0.24))
    x, y = x - (0.1 + draw_normal(0.18)) * y, y - (0.03 + draw_normal(0.12)) * x
    rotation = draw_normal(0.07)
    return np.stack([x - rotation * y, y + rotation * x], axis=-1)


def _rasterize_strokes(points: Array, rng: np.random.Generator) -> Array:
    """A pixel's intensity is a function of its distance to the nearest point."""
    widths = np.quantile(WIDTH_QUANTILES, rng.random(VARIANT_COUNT))[:, None, None]
    points = points - points.min(axis=1, keepdims=True)
    points = points * (INK_SIZE - widths) / points.max(axis=(1, 2), keepdims=True) + widths / 2
    squares = np.square(points[..., None] - np.arange(0.5, INK_SIZE), dtype=np.float32)
    # Leave a short gap in a fifth of the glyphs.
    positions = np.linspace(0, 1, points.shape[1])
    squares[np.abs(positions - rng.uniform(-2, 3, (VARIANT_COUNT, 1))) < 0.035] = np.inf
    distance = np.sqrt((squares[:, :, 1, :, None] + squares[:, :, 0, None, :]).min(axis=1))
    return (widths / 2 + 0.5 - distance).clip(0, 1)
