"""Random affine and elastic distortions of images: how they are drawn, and their reference."""

from dataclasses import dataclass

import numpy as np

from nunn.core.arrays import Array
from nunn.core.random import Key, draw_key, draw_normal

# At strength 1. Lengths are fractions of the image's side: 1.4 and 1 pixels of MNIST's 28.
MAX_ROTATION, MAX_ZOOM, MAX_SHEAR, MAX_SHIFT, ELASTIC_STD = 0.22, 0.14, 0.15, 1.4 / 28, 1 / 28
KNOT_COUNT = 5  # The elastic field is a square grid of displacements, upsampled smoothly.
FIELD_SIZE = 2 * KNOT_COUNT * KNOT_COUNT


@dataclass(frozen=True, eq=False)
class Distortions:
    """The source coordinates of each image of an epoch, by the image's position in the epoch.

    The field of position p is `elastic_std * draw_normal(elastic_key, p, FIELD_SIZE)`, indexed as
    [x or y, row, column].
    """

    affine: Array  # float32 [position, source x or y, coefficient of (x, y, 1)]
    elastic_key: Key
    elastic_std: float  # In pixels.


def draw_distortions(
    image_count: int,
    shape: tuple[int, int],
    strength: float,
    rng: np.random.Generator,
    stride: int = 1,
) -> Distortions:
    """Each pixel of a distorted image samples the centre of `stride` x `stride` source pixels."""
    height, width = shape
    noise = strength * (2 * rng.random((6, image_count), np.float32) - 1)
    cos, sin = np.cos(MAX_ROTATION * noise[0]), np.sin(MAX_ROTATION * noise[0])
    zoom_x, zoom_y, shear = 1 + MAX_ZOOM * noise[1], 1 + MAX_ZOOM * noise[2], MAX_SHEAR * noise[3]
    affine = np.empty((image_count, 2, 3), np.float32)
    center = (width - 1) / 2, (height - 1) / 2
    left, top = (distance - (stride - 1) / 2 for distance in center)
    matrix = [
        (zoom_x * cos, zoom_x * (shear * cos - sin)),
        (zoom_y * sin, zoom_y * (shear * sin + cos)),
    ]
    for axis, (x_factor, y_factor) in enumerate(matrix):
        shift = MAX_SHIFT * (width, height)[axis] * noise[4 + axis]
        affine[:, axis, 0], affine[:, axis, 1] = stride * x_factor, stride * y_factor
        affine[:, axis, 2] = center[axis] + shift - x_factor * left - y_factor * top
    return Distortions(affine, draw_key(rng), strength * ELASTIC_STD * min(shape))


def build_upsampling_matrix(size: int) -> Array:
    """Return the Catmull-Rom weights that interpolate KNOT_COUNT values to `size` pixels."""
    knots = np.arange(-1, KNOT_COUNT + 1)
    t = np.abs(np.linspace(0, KNOT_COUNT - 1, size)[:, None] - knots).clip(max=2)  # Distances.
    weights = np.where(t < 1, (1.5 * t - 2.5) * t * t + 1, ((2.5 - 0.5 * t) * t - 4) * t + 2)
    # The knots outside the grid replicate its edge.
    return (weights @ np.eye(KNOT_COUNT)[knots.clip(0, KNOT_COUNT - 1)]).astype(np.float32)


def distort_images(
    images: Array,
    shape: tuple[int, int],
    distortions: Distortions,
    positions: Array,
    stride: int = 1,
) -> Array:
    """Resample flattened uint8 images bilinearly, with zero padding."""
    height, width = shape
    y, x = np.mgrid[: height // stride, : width // stride].astype(np.float32)
    noise = draw_normal(distortions.elastic_key, positions, FIELD_SIZE)
    fields = distortions.elastic_std * noise.reshape(-1, 2, KNOT_COUNT, KNOT_COUNT)
    source = build_upsampling_matrix(x.shape[0]) @ fields @ build_upsampling_matrix(x.shape[1]).T
    source += np.tensordot(distortions.affine[positions], np.stack([x, y, np.ones_like(x)]), 1)

    padded = np.pad(images.reshape(-1, height, width), ((0, 0), (1, 2), (1, 2)))
    dx, left = np.modf(source[:, 0].clip(-1, width) + 1)
    dy, top = np.modf(source[:, 1].clip(-1, height) + 1)
    image, top, left = np.arange(len(images))[:, None, None], top.astype(int), left.astype(int)
    upper = padded[image, top, left] * (1 - dx) + padded[image, top, left + 1] * dx
    lower = padded[image, top + 1, left] * (1 - dx) + padded[image, top + 1, left + 1] * dx
    return np.rint(upper * (1 - dy) + lower * dy).astype(np.uint8).reshape(len(images), -1)
