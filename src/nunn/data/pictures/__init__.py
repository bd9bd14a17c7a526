"""Converts image files to network inputs.

`handwriting` runs these stages: `decoding` returns grayscale, `polarity` decides whether the ink is
dark or light, `background` removes the illumination, `ruled_lines` and `boxes` erase what is
printed, `strokes` selects the writing, and `normalization` scales and centers a digit as in MNIST.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nunn.data.pictures.decoding import open_image
    from nunn.data.pictures.handwriting import to_mnist

__all__ = ["IMAGE_SUFFIXES", "open_image", "to_mnist"]

IMAGE_SUFFIXES = frozenset({
    ".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpeg", ".jpg", ".pbm", ".pgm",
    ".png", ".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp",
})  # fmt: skip
_LAZY_MODULES = {"open_image": "decoding", "to_mnist": "handwriting"}


def __getattr__(name: str) -> Any:
    """Import Pillow and OpenCV only when they are needed."""
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
