"""Real handwriting from the directory of test data, split by writer.

Of the writers in order, the first, third and so on are held out. Develop on the others only.
"""

import gzip

import numpy as np
from PIL import Image, ImageDraw

TABLET_SIZE = 500


def find_scans(data, held_out):
    """(path, digit) pairs. A file's name starts with its writer's number."""
    paths = sorted((data / "digits/scans").glob("*/*.png"))
    writers = _select_writers({path.name[:4] for path in paths}, held_out)
    return [(path, int(path.parent.name)) for path in paths if path.name[:4] in writers]


def load_pen_digits(data, held_out, with_writers=False):
    """(strokes, digit) pairs. Each digit's UNIPEN comment holds its class, then its writer."""
    text = gzip.decompress((data / "digits/pen/pendigits-train.gz").read_bytes()).decode()
    digits = []
    for segment in text.split(".SEGMENT")[1:]:
        head, *strokes = segment.split(".PEN_DOWN")
        digit, writer = map(int, head.split(".COMMENT")[1].split()[:2])
        points = [np.array(stroke.split(".PEN_UP")[0].split(), float) for stroke in strokes]
        digits.append(([stroke.reshape(-1, 2) for stroke in points], digit, writer))
    writers = _select_writers({writer for *_, writer in digits}, held_out)
    return [item if with_writers else item[:2] for item in digits if item[2] in writers]


def draw_strokes(strokes, brush_width=12, size=280):
    """The tablet's whole surface as a canvas, drawn on in white with a round brush."""
    canvas = Image.new("L", (size, size))
    draw = ImageDraw.Draw(canvas)
    for stroke in strokes:
        points = (stroke * [1, -1] + [0, TABLET_SIZE]) * size / TABLET_SIZE
        draw.line(points.ravel().tolist(), 255, brush_width)
        for point in points:
            draw.ellipse([*(point - (brush_width - 1) / 2), *(point + (brush_width - 1) / 2)], 255)
    return canvas


def _select_writers(writers, held_out):
    return sorted(writers)[0 if held_out else 1 :: 2]
