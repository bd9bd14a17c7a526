"""Input through the browser's own event pipeline, and access to canvas pixels."""

import base64
import io

import numpy as np
from PIL import Image

# Strokes, with coordinates as fractions of the pad's size.
ONE = [[(0.5, 0.15), (0.5, 0.5), (0.5, 0.85)]]
ANGLED_SEVEN = [[(0.2, 0.2), (0.75, 0.2), (0.4, 0.85)]]


def to_page_coordinates(page, strokes):
    box = page.locator("#pad").bounding_box()
    return [np.array(stroke) * box["width"] + [box["x"], box["y"]] for stroke in strokes]


def draw_strokes(page, strokes, pointer="mouse"):
    """Coordinates are fractions of the pad's size."""
    device = page.context.new_cdp_session(page)
    for stroke in to_page_coordinates(page, strokes):
        moves = [("mouseMoved", "touchMove", point) for point in stroke[1:]]
        for mouse, touch, (x, y) in [
            ("mousePressed", "touchStart", stroke[0]),
            *moves,
            ("mouseReleased", "touchEnd", stroke[-1]),
        ]:
            if pointer == "touch":
                points = [] if touch == "touchEnd" else [{"x": x, "y": y}]
                device.send("Input.dispatchTouchEvent", {"type": touch, "touchPoints": points})
            else:
                event = {"type": mouse, "x": x, "y": y, "pointerType": pointer, "button": "left"}
                device.send("Input.dispatchMouseEvent", event | {"clickCount": 1})


def get_pixels(page, canvas):
    data_url = page.locator(canvas).evaluate("canvas => canvas.toDataURL()")
    return np.array(Image.open(io.BytesIO(base64.b64decode(data_url.split(",")[1]))))[..., :3]
