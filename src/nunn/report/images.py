"""Thumbnails of samples and weights, as PNG data URIs."""

import base64
import io

import numpy as np
from PIL import Image

from nunn.core.arrays import PIXEL_MAX, Array, to_float_inputs
from nunn.report.colors import SIGNED_PALETTE, Palette

MAX_SIDE = 128
GRAY_PALETTE: Palette = ((16, 20, 28), (136, 138, 142), (255, 255, 255))


def encode_sample_image(image: Array) -> str:
    """`image` has network inputs, as (height, width) or (height, width, 3)."""
    values = to_float_inputs(image)
    if values.min() < 0 or values.max() > 1:
        values = (values - values.min()) / (np.ptp(values) or 1)
    return _encode_fractions(values, GRAY_PALETTE)


def encode_weight_image(weights: Array) -> str:
    """The colour saturates at the 99th percentile of the magnitudes."""
    limit = np.quantile(np.abs(weights), 0.99, method="higher") or 1
    return _encode_fractions(0.5 + 0.5 * (weights / limit).clip(-1, 1), SIGNED_PALETTE)


def encode_png(image: Image.Image) -> str:
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _encode_fractions(fractions: Array, palette: Palette) -> str:
    image = Image.fromarray(np.rint(fractions * PIXEL_MAX).astype(np.uint8))
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    if fractions.ndim == 2:
        channels = zip(*palette, strict=True)
        ramps = [np.interp(range(256), (0, 127.5, 255), stops) for stops in channels]
        image.putpalette(np.stack(ramps, axis=1).round().astype(np.uint8).tobytes())
    return encode_png(image)
