"""Runs the networks on images in MNIST's form. It uses NumPy, so nothing is compiled.

A digit classifier is confident about any mark. A second bundled network, the verifier, has two
more classes, and so can tell a digit from a letter, from part of a digit and from a pair.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from nunn.core.arrays import Array
from nunn.core.backprop import forward
from nunn.core.model import Model
from nunn.data.pictures.normalization import normalize_ink
from nunn.errors import NunnError
from nunn.formats.model_file import load_model

BUNDLED_MODEL = Path(__file__).with_name("digits.json")
VERIFIER_MODEL = Path(__file__).with_name("verifier.json")
IMAGE_SHAPE = (28, 28)
DIGITS = {str(digit): digit for digit in range(10)}
OTHER_CLASS, MISSEGMENTED_CLASS = 10, 11  # The verifier's outputs after the ten digits.
MIN_CHARACTER_PROBABILITY, MAX_OTHER_PROBABILITY = 0.015, 0.5
MIN_AGREEMENT = 0.85  # With less, other views of a character are tried.
MODEL_VOTE_WEIGHT = 0.5  # Of the model's output alone, relative to the agreement.
# Each view's horizontal scale, slant, and exponent of the ink's contrast.
VIEWS = (1, 0.2, 1), (1, -0.2, 1), (0.8, 0, 1), (1.25, 0, 1), (1, 0, 0.4)


class Candidate(NamedTuple):
    """The networks' outputs for one image that may be a character."""

    pixels: Array
    outputs: Array  # The model's, one per class.
    character_probability: float = 1  # That it is one whole character of the model's classes.
    other_probability: float = 0  # That it is one whole mark of another kind.
    curved_digit_probability: float = 0  # That it is a digit other than 1, which edges resemble.
    agreement: float = 1  # The model's largest output, times the verifier's for the same digit.

    @property
    def is_rejected(self) -> bool:
        is_other = self.other_probability > MAX_OTHER_PROBABILITY
        return is_other or self.character_probability < MIN_CHARACTER_PROBABILITY


@cache
def load_bundled_model(path: Path = BUNDLED_MODEL) -> Model:
    return load_model(path)


def check_image_model(model: Model, name: str) -> None:
    """Refuse a model that does not take 28 x 28 pixels. Error messages call it `name`."""
    preprocessor = model.preprocessor
    if tuple(side for side in preprocessor.input_shape if side > 1) not in (IMAGE_SHAPE, (784,)):
        raise NunnError(
            f"{name} takes {' x '.join(map(str, preprocessor.input_shape))} inputs, not an image "
            "of 28 x 28 pixels; choose a model trained on MNIST or on data like it"
        )
    # nuNN's own files, which are float64, record no scale.
    if model.is_fitted and model.network.dtype == np.float32 and not preprocessor.takes_pixels:
        raise NunnError(
            f"{name} takes standardised or unscaled inputs, and an image has plain pixels; "
            "train on pixels from 0 to 255, or from 0 to 1, and omit `input_scale`"
        )


def compute_class_outputs(model: Model, inputs: Array) -> Array:
    """Return a column per class."""
    with np.errstate(all="ignore"):
        outputs = forward(model.network, inputs.reshape(len(inputs), -1))[-1].activations
    if not np.isfinite(outputs).all():
        raise NunnError("the model's outputs overflow; use another model")
    # A single output is the second class's probability.
    return outputs if outputs.shape[1] > 1 else np.hstack([1 - outputs, outputs])


def refine_candidate(model: Model, candidate: Candidate, ink: Array) -> Candidate:
    """Let several views of `ink` vote, and return the first that gives the winning class."""
    if candidate.agreement > MIN_AGREEMENT:
        return candidate
    (height, width), images = ink.shape, []
    for scale, slant, exponent in VIEWS:
        matrix = np.array([[scale, slant, max(0, -slant) * height + 1], [0, 1, 0]], float)
        size = int(scale * width + abs(slant) * height) + 3, height
        images.append(normalize_ink(cv2.warpAffine(ink**exponent, matrix, size)))
    views = [candidate, *classify_candidates(model, images)]
    classes = [view.outputs.argmax() for view in views]
    weights = [view.agreement + MODEL_VOTE_WEIGHT * view.outputs.max() ** 2 for view in views]
    winner = np.bincount(classes, weights).argmax()
    return next(view for view, index in zip(views, classes, strict=True) if index == winner)


def classify_candidates(model: Model, images: list[Array]) -> list[Candidate]:
    if not images:
        return []
    inputs = np.array(images)
    outputs = compute_class_outputs(model, inputs)
    verifier_outputs = compute_class_outputs(load_bundled_model(VERIFIER_MODEL), inputs).tolist()
    names, candidates = model.task.display_names, []
    for pixels, row, probabilities in zip(inputs, outputs, verifier_outputs, strict=True):
        character, other = sum(probabilities[:OTHER_CLASS]), probabilities[OTHER_CLASS]
        index = row.argmax()
        agreement = float(row[index])
        if names[index] in DIGITS:
            agreement *= probabilities[DIGITS[names[index]]]
        else:  # The verifier was not trained on this class, so it must not reject it.
            character, other = character + other, 0
        curved = character - probabilities[1]
        candidates.append(Candidate(pixels, row, character, other, curved, agreement))
    return candidates
