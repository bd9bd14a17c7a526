"""Half-size images, and the equivalent networks for both sizes.

A network whose first-layer weights are equal within each 2 x 2 block of pixels sees only the
blocks' means. So it can be trained as a network with a quarter of the inputs.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nunn.core.arrays import PIXEL_MAX, Array, iterate_blocks
from nunn.core.network import Network

BLOCK_PIXEL_COUNT = 4
MIN_SIDE = 28  # Smaller images would lose too much detail.


def can_downsample(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and all(side >= MIN_SIDE and side % 2 == 0 for side in shape)


def average_blocks(rows: Array, width: int, keeps_bytes: bool = False) -> Array:
    """Return the mean of each block, for rows that are flattened images of `width` columns.

    uint8 pixels give exact floats from 0 to 1 or, with `keeps_bytes`, rounded pixels.
    """
    lines, is_pixels = np.ascontiguousarray(rows).reshape(-1, 2 * width), rows.dtype == np.uint8
    dtype = np.uint8 if is_pixels and keeps_bytes else np.result_type(rows, np.float32)
    means = np.empty((len(lines), width // 2), dtype)
    for block in iterate_blocks(*lines.shape):
        if is_pixels:  # Splitting 16-bit words is several times faster than strided slices.
            words = lines[block].view(np.uint16)
            pairs = (words & 255) + (words >> 8)
        else:
            pairs = lines[block, ::2] + lines[block, 1::2]
        sums = np.add(*np.hsplit(pairs, 2))
        if dtype == np.uint8:
            means[block] = (sums + 2) >> 2
        else:
            np.divide(
                sums, BLOCK_PIXEL_COUNT * (PIXEL_MAX if is_pixels else 1), means[block], dtype=dtype
            )
    return means.reshape(len(rows), -1)


def downsample_network(network: Network, width: int, scale: float = BLOCK_PIXEL_COUNT) -> Network:
    """Return the network for half-size images: a weight is `scale` times its block's mean."""
    return _map_first_weights(network, lambda weights: scale * average_blocks(weights, width))


def upsample_network(network: Network, width: int, scale: float = BLOCK_PIXEL_COUNT) -> Network:
    """The inverse of `downsample_network`. It is exact, as the factors are powers of two."""

    def repeat_weights(weights: Array) -> Array:
        lines = (weights / scale).repeat(2).reshape(-1, width)
        return lines.repeat(2, axis=0).reshape(len(weights), -1)

    return _map_first_weights(network, repeat_weights)


def _map_first_weights(network: Network, function: Callable[[Array], Array]) -> Network:
    first, *others = network.layers
    return Network((replace(first, weights=function(first.weights)), *others))
