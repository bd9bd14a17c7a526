"""Reads handwritten and printed numbers.

`layout` arranges strokes into lines, `seams` proposes cuts through digits that touch,
`graph` lists the candidate characters, `classification` scores them, `segmentation` chooses among
them, `postprocessing` groups them into numbers, and `reading` returns the text.
"""

from nunn.ocr.classification import BUNDLED_MODEL, IMAGE_SHAPE, check_image_model
from nunn.ocr.reading import Character, Reading, read_number

__all__ = [
    "BUNDLED_MODEL",
    "IMAGE_SHAPE",
    "Character",
    "Reading",
    "check_image_model",
    "read_number",
]
