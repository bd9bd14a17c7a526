"""Composes numbers from images of single digits, and scores their readings."""

import cv2
import numpy as np
from PIL import Image

from nunn.data import read_idx
from tests.ocr import camera, handwriting

DIGIT_HEIGHT = 60
LAYOUTS = ("spaced", "touching", "boxes", "comb")
UNAMBIGUOUS_LETTERS = "ACEFH"  # notMNIST's B, D, G, I and J resemble 8, 0, 6, 1 and 3.


def load_writers(data, held_out):
    """For each writer, a list of (coverage, digit) pairs at the writer's own relative sizes."""
    writers = {}
    for path, digit in handwriting.find_scans(data, held_out):
        coverage = np.asarray(camera.extract_coverage(Image.open(path)))
        writers.setdefault(path.name[:4], []).append((crop_digit(coverage), digit))
    return list(writers.values())


def crop_digit(coverage):
    """Crop to the large strokes, without the scan's specks and its neighbors' ends."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(
        cv2.dilate(np.uint8(coverage > 60), None)
    )
    areas = stats[:, cv2.CC_STAT_AREA] * (np.arange(len(stats)) > 0)
    x, y, width, height = cv2.boundingRect(np.uint8(areas[labels] > 0.12 * areas.max()))
    return coverage[y : y + height, x : x + width]


def compose_page(writer, rng, lines, layout="spaced", tilt=0.0):
    """Return the coverage and its text. `lines` has the digit count of each number of each line."""
    scale = DIGIT_HEIGHT / np.median([len(coverage) for coverage, _ in writer])
    cell, line_pitch = np.array([1.45, 1.9]) * DIGIT_HEIGHT, 2 * DIGIT_HEIGHT
    width = max(sum(line) + len(line) for line in lines) * 2 * DIGIT_HEIGHT + 200
    page, numbers = np.zeros((line_pitch * (len(lines) + 1), width), np.uint8), []
    for row, line in enumerate(lines, 1):
        x = 60
        for count in line:
            selected_digits = [writer[index] for index in rng.integers(len(writer), size=count)]
            numbers.append("".join(str(digit) for _, digit in selected_digits))
            for position, (coverage, _) in enumerate(selected_digits):
                ink = cv2.resize(coverage, None, fx=scale, fy=scale)
                top = round(row * line_pitch - len(ink) / 2 + rng.normal(0, 0.06 * DIGIT_HEIGHT))
                rows = page[max(top, 0) :][: len(ink)]
                if layout in ("boxes", "comb"):
                    corner = np.array([x, row * line_pitch - cell[1] / 2])
                    cv2.rectangle(page, np.int32(corner), np.int32(corner + cell), (200,), 2)
                    left = round(x + (cell[0] - ink.shape[1]) / 2 + rng.normal(0, 4))
                    x += cell[0] + 12 * (layout == "boxes")
                else:
                    left = x + round(rng.uniform(0.03, 0.5) * DIGIT_HEIGHT)
                    if layout == "touching" and position:
                        left = _find_contact(rows, ink, x) - rng.integers(1, 4)
                    x = left + ink.shape[1]
                target = rows[:, left : left + ink.shape[1]]
                np.maximum(target, ink, out=target)
            x += round(1.6 * DIGIT_HEIGHT)
    image = Image.fromarray(page).rotate(tilt, Image.Resampling.BICUBIC, expand=True)
    return image.crop(image.getbbox()), " ".join(numbers)


def photograph_number(writer, rng, lines=((5,),), layout="spaced"):
    """Return a JPEG, tilted by up to 12 degrees and with one degradation, and its text."""
    ink, text = compose_page(writer, rng, lines, layout, rng.uniform(-12, 12))
    is_form = layout in ("boxes", "comb")
    choices = [
        name for name in camera.DEGRADATIONS if not is_form or name not in ("ruled", "squared")
    ]
    return camera.simulate_photo(ink, rng, [rng.choice(choices)], extent=(0.45, 0.75)), text


def load_letters(data, held_out):
    """Return notMNIST's unambiguous letters, dark on white. The second half is held out."""
    images = read_idx(data / "idx/notmnist/t10k-images-idx3-ubyte.gz")
    labels = read_idx(data / "idx/notmnist/t10k-labels-idx1-ubyte.gz")
    is_selected = np.isin(labels, [ord(letter) - ord("A") for letter in UNAMBIGUOUS_LETTERS])
    is_selected &= (np.arange(len(labels)) >= len(labels) // 2) == held_out
    return [Image.fromarray(~np.pad(image, 14)).resize((112, 112)) for image in images[is_selected]]


def count_digit_errors(actual, expected):
    """The edit distance without spaces: wrong, missing and extra digits all count."""
    actual, expected = (actual or "").replace(" ", ""), expected.replace(" ", "")
    distances = list(range(len(actual) + 1))
    for row, digit in enumerate(expected, 1):
        previous, distances = distances, [row]
        for column, actual_digit in enumerate(actual):
            substitution = previous[column] + (actual_digit != digit)
            distances.append(min(substitution, previous[column + 1] + 1, distances[-1] + 1))
    return distances[-1]


def _find_contact(rows, ink, x):
    """Return the column at which `ink`, moving left from `x`, first touches what is written."""
    for left in range(x, x - ink.shape[1], -1):
        if (np.minimum(rows[:, left : left + ink.shape[1]], ink) > 100).any():
            return left
    return x
