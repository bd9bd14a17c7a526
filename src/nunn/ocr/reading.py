"""Reads every digit of an image. The command, the library and the lab all call `read_number`."""

import os
from itertools import groupby
from typing import NamedTuple, Protocol

import numpy as np
from PIL import Image

from nunn.core.arrays import Array
from nunn.core.dataset import Samples
from nunn.core.model import Model
from nunn.data.pictures.conversion import COLOR, GRAY, convert_image
from nunn.data.pictures.decoding import DRAFT_FACTOR_KEY, convert_to_gray, open_image
from nunn.data.pictures.handwriting import Writing, extract_writing, get_normalized_pixels
from nunn.data.pictures.morphology import get_bounding_box
from nunn.errors import NunnError, SettingsError
from nunn.ocr.classification import (
    Candidate,
    check_image_model,
    compute_class_outputs,
    load_bundled_model,
    refine_candidate,
)
from nunn.ocr.layout import Mark, find_lines
from nunn.ocr.postprocessing import prefer_single_digit, remove_clutter, split_numbers
from nunn.ocr.segmentation import classify_single_digit, segment_lines

UNKNOWN = "?"
MAX_DIGIT_COUNT = 1000

Box = tuple[int, int, int, int]  # Left, top, right and bottom, in pixels of the upright image.


class Estimator(Protocol):
    """A model of the library, as `nunn.load` returns it."""

    @property
    def model(self) -> Model: ...


class Character(NamedTuple):
    prediction: str  # A class name, or "?" for a mark that is no digit.
    confidence: float  # The model's output for that class; 0 for "?".
    box: Box
    pixels: Array  # The network's input.
    outputs: dict[str, float]  # By class.


class Reading(NamedTuple):
    text: str | None  # With a space between numbers and between lines. None if there is no ink.
    confidence: float  # The minimum over the characters.
    characters: tuple[Character, ...]


def read_number(
    image: Image.Image | str | os.PathLike[str],
    model: Model | Estimator | None = None,
    *,
    digit_count: int | None = None,
) -> Reading:
    """Read all digits in reading order, by default with the bundled model.

    With `digit_count`, choose the best reading of that length. If there is none, return the
    longest one with a confidence of 0.
    """
    if digit_count is not None and digit_count not in range(1, MAX_DIGIT_COUNT + 1):
        raise SettingsError(
            f"`digit_count` must be from 1 to {MAX_DIGIT_COUNT:,}, not {digit_count!r}"
        )
    if not isinstance(model, Model):
        model = load_bundled_model() if model is None else model.model
    check_reader_model(model, "the model")
    image = image if isinstance(image, Image.Image) else open_image(image)
    gray, scale = convert_to_gray(image), image.info.get(DRAFT_FACTOR_KEY, 1)
    if model.preprocessor.image_mode in (GRAY, COLOR):
        box = 0, 0, round(gray.width * scale), round(gray.height * scale)
        character = _classify_photo(image, model, box)
        return Reading(character.prediction, character.confidence, (character,))
    if (pixels := get_normalized_pixels(gray)) is not None:
        candidate = Candidate(pixels, compute_class_outputs(model, pixels[None])[0])
        rows, columns = get_bounding_box(pixels > 0)
        box = columns.start, rows.start, columns.stop, rows.stop
        numbers = [[_create_character(candidate, box, model)]]
    elif writing := extract_writing(gray):
        numbers = _read_writing(writing, model, digit_count, scale, gray.size)
    else:
        numbers = []
    characters = tuple(character for number in numbers for character in number)
    text = " ".join("".join(character.prediction for character in number) for number in numbers)
    confidence = min((character.confidence for character in characters), default=0.0)
    has_expected_count = digit_count in (None, len(characters))
    return Reading(text or None, confidence if has_expected_count else 0.0, characters)


def check_reader_model(model: Model, name: str) -> None:
    """Refuse a model that `read_number` cannot use. Error messages call it `name`."""
    if model.task.kind != "classification":
        raise NunnError(f"{name} is a {model.task.kind} model; choose a classifier of images")
    if model.preprocessor.image_mode not in (GRAY, COLOR):
        check_image_model(model, name)


def _classify_photo(image: Image.Image, model: Model, box: Box) -> Character:
    """A model that was trained on whole images, not on handwriting, sees the whole image."""
    preprocessor = model.preprocessor
    pixels = convert_image(image, preprocessor.input_shape, str(preprocessor.image_mode))
    inputs = preprocessor.transform_samples(Samples(pixels.reshape(1, -1), None, pixels.shape))
    return _create_character(Candidate(pixels, compute_class_outputs(model, inputs)[0]), box, model)


def _read_writing(
    writing: Writing, model: Model, digit_count: int | None, scale: float, size: tuple[int, int]
) -> list[list[Character]]:
    """Return each number's characters. `scale` times `size` is the size of the image's file."""

    def get_box(points: Array) -> Box:
        """`points` has a row of x and a row of y, in the coordinates of `writing`."""
        corners = np.array([points.min(axis=1), points.max(axis=1) + 1]) * writing.factor
        corners = (corners + writing.origin[::-1]).clip(0, size) * scale
        return tuple(corners.round().astype(int).ravel().tolist())

    if digit_count in (None, 1) and (single := classify_single_digit(writing, model)):
        strokes, selected = writing.digit.strokes, writing.digit.selected
        points = np.vstack([strokes.starts[selected], strokes.stops[selected] - 1]).T
        return [[_create_character(single, get_box(points[::-1]), model)]]
    lines, rotation = find_lines(writing)

    def create_character(mark: Mark, candidate: Candidate) -> Character:
        if not candidate.is_rejected:
            candidate = refine_candidate(model, candidate, mark.render_ink())
        return _create_character(candidate, get_box(rotation @ mark.points[::-1]), model)

    segments = remove_clutter(segment_lines(lines, model), lines)
    segments = prefer_single_digit(segments, writing, model)
    if digit_count and digit_count != sum(s.candidate is not None for s in segments):
        segments = segment_lines(lines, model, digit_count)
    return [
        [create_character(s.mark, s.candidate) for s in number if s.candidate]
        for index, group in groupby(segments, lambda segment: segment.line_index)
        for number in split_numbers(list(group), lines[index])
    ]


def _create_character(candidate: Candidate, box: Box, model: Model) -> Character:
    outputs = dict(zip(model.task.display_names, candidate.outputs.tolist(), strict=True))
    if candidate.is_rejected:
        return Character(UNKNOWN, 0.0, box, candidate.pixels, outputs)
    prediction = max(outputs, key=outputs.__getitem__)
    return Character(prediction, outputs[prediction], box, candidate.pixels, outputs)
