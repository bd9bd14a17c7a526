"""The Draw tab: from a drawing to the network's input, activations and outputs."""

import io

import cv2
import numpy as np
from PIL import Image

from nunn.core.arrays import PIXEL_MAX, Array
from nunn.core.tasks import Classification
from nunn.data.pictures import open_image
from nunn.lab.active_model import MAX_DRAWN_NEURONS, ActiveModel, normalize_activations
from nunn.lab.serialization import Json, encode_image
from nunn.ocr import IMAGE_SHAPE, read_number

MAX_BAR_COUNT = 10
PIXEL_LINKS_PER_NEURON = 4
MAX_LINK_COUNT = 320  # Over all layers; more are slow to render and illegible.


def read_canvas(active: ActiveModel, png: bytes) -> Json:
    """`read_number` normalises the ink to full intensity, so the brush's is restored afterwards."""
    canvas = np.asarray(open_image(io.BytesIO(png)).convert("L"))
    if not (intensity := canvas.max() / PIXEL_MAX):
        return run_inference(active, None)
    image = Image.fromarray(cv2.convertScaleAbs(canvas, alpha=1 / intensity))
    return read_image(active, image, intensity)


def read_image(active: ActiveModel, image: Image.Image, intensity: float = 1) -> Json:
    """Return the text and its characters, with the inference of the last character."""
    reading, task = read_number(image, active.model), active.model.task
    if reading.text is None:
        return run_inference(active, None)
    assert isinstance(task, Classification)
    inputs = np.rint([c.pixels * intensity for c in reading.characters]).astype(np.uint8)
    text, remainder, characters = "", reading.text, []
    for character, pixels in zip(reading.characters, inputs, strict=True):
        prediction = character.prediction
        if intensity < 1 and character.confidence:  # A dimmed input can have another class.
            outputs = active.forward(pixels[None])[-1].activations[0]
            prediction = task.display_names[task.predict_class_indices(outputs)]
        separator, _, remainder = remainder.partition(character.prediction)
        text += separator + prediction
        characters.append({"prediction": prediction, "input": encode_image(pixels)})
    number = {"text": text, "characters": characters, "selected": len(characters) - 1}
    return run_inference(active, inputs[-1]) | number


def run_inference(active: ActiveModel, pixels: Array | None) -> Json:
    """`pixels` is None for a blank input, which gives zero activations and no prediction."""
    has_ink, task, layers = pixels is not None, active.model.task, active.model.network.layers
    image = np.zeros(IMAGE_SHAPE, np.uint8) if pixels is None else pixels
    values = active.forward(image[None])
    assert isinstance(task, Classification)
    activations = [has_ink * layer.activations[0] for layer in values]
    outputs, names = activations[-1], task.display_names
    # With "softmax", the outputs are not renormalised: the bars show the activations.
    scores = has_ink * task.compute_probabilities(outputs, "softmax")
    drawn = [*active.drawn_neurons, _find_largest(outputs, MAX_DRAWN_NEURONS)]
    link_count = max(MAX_DRAWN_NEURONS, MAX_LINK_COUNT // max(1, len(layers) - 1))
    links = [_select_pixel_links(layers[0].weights[drawn[0]], values[0].inputs[0])]
    for index in range(1, len(layers)):
        sources = drawn[index - 1]
        weights = layers[index].weights[np.ix_(drawn[index], sources)]
        links.append(_select_layer_links(weights, activations[index - 1][sources], link_count))
    levels = normalize_activations(scores)
    return {
        "model_id": active.id,
        "input": encode_image(image),
        "prediction": names[task.predict_class_indices(outputs)] if has_ink else None,
        "outputs": [
            {"name": names[index], "value": scores[index], "level": levels[index]}
            for index in _find_largest(scores, MAX_BAR_COUNT)
        ],
        "columns": [
            {"neurons": neurons, "levels": normalize_activations(layer)[neurons] * has_ink}
            for neurons, layer in zip(drawn, activations, strict=True)
        ],
        "links": links,
    }


def _find_largest(values: Array, count: int) -> Array:
    """Return the indices of the `count` largest values, in ascending order."""
    return np.sort(np.argsort(-values, kind="stable")[:count])


def _select_pixel_links(weights: Array, pixels: Array) -> Json:
    """Select each neuron's largest contributions or, for a blank input, its largest weights."""
    contributions = np.abs(weights * pixels if pixels.any() else weights)
    sources = np.argsort(-contributions, axis=1)[:, :PIXEL_LINKS_PER_NEURON]
    return _encode_links(sources, np.indices(sources.shape)[0], weights, pixels)


def _select_layer_links(weights: Array, inputs: Array, count: int) -> Json:
    """Select the largest contributions, and break ties by weight."""
    order = np.lexsort((np.abs(weights).ravel(), np.abs(weights * inputs).ravel()))
    targets, sources = np.divmod(order[-count:], len(inputs))
    return _encode_links(sources, targets, weights, inputs)


def _encode_links(sources: Array, targets: Array, weights: Array, inputs: Array) -> Json:
    """`weights` and `contributions` (weight times input) are integer percentages of the largest."""
    return {
        "sources": sources.ravel(),
        "targets": targets.ravel(),
        "weights": _to_percentages(weights[targets, sources]),
        "contributions": _to_percentages(np.abs(weights[targets, sources] * inputs[sources])),
    }


def _to_percentages(values: Array) -> Array:
    return np.rint(values.ravel() / (np.abs(values).max() or 1) * 100).astype(int)
