"""The One neuron tab: two inputs, their weighted sum, and every activation function of it."""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from nunn.core.activations import ACTIVATIONS, softmax
from nunn.core.arrays import Array
from nunn.core.settings import OPTIONS
from nunn.lab.serialization import Json, encode_image

INPUT_LIMIT, WEIGHT_LIMIT = 2, 3  # The sliders' ranges are symmetric about 0.
MIN_CURVE_LIMIT = 6
CURVE_POINT_COUNT, PLANE_SIZE = 121, 96

Input = Annotated[float, Meta(ge=-INPUT_LIMIT, le=INPUT_LIMIT)]
Weight = Annotated[float, Meta(ge=-WEIGHT_LIMIT, le=WEIGHT_LIMIT)]


class NeuronRequest(Struct):
    x1: Input
    x2: Input
    w1: Weight
    w2: Weight
    b: Weight
    activation: str


def evaluate_neuron(request: NeuronRequest) -> Json:
    selected = OPTIONS["output_activation"].validate(request.activation)
    weights = np.array([request.w1, request.w2])
    products = weights * [request.x1, request.x2]
    # Remove rounding error, whose sign would otherwise decide ReLU's derivative at 0.
    z = round(float(products.sum() + request.b), 10)
    limit = max(MIN_CURVE_LIMIT, math.ceil(abs(z)))
    axis = np.linspace(-limit, limit, CURVE_POINT_COUNT)
    curves = {}
    for name in ACTIVATIONS:
        outputs, derivatives = _apply_activation(name, np.append(axis, z))
        curves[name] = {"output": outputs[-1], "derivative": derivatives[-1], "curve": outputs[:-1]}
    return {
        "products": products,
        "z": z,
        "axis": axis,
        "activations": curves,
        "binary_softmax": softmax(np.array([z, 0])),
        "plane": _compute_plane(weights, request.b, selected),
    }


def _apply_activation(name: str, z: Array) -> tuple[Array, Array]:
    """Return f(z) and f'(z). Softmax is taken against a second logit of 0."""
    logits = np.stack([z, np.zeros_like(z)], axis=1)
    outputs = ACTIVATIONS[name].forward(logits)
    gradient = np.broadcast_to([1.0, 0.0], outputs.shape)
    return outputs[:, 0], ACTIVATIONS[name].backward(logits, outputs, gradient)[:, 0]


def _compute_plane(weights: Array, bias: float, activation: str) -> Json:
    """Return the output for every pair of inputs, with x2 upward, and the line where z is 0."""
    axis = np.linspace(-INPUT_LIMIT, INPUT_LIMIT, PLANE_SIZE)
    pairs = np.stack(np.meshgrid(axis, axis[::-1]), axis=-1).reshape(-1, 2)
    outputs = _apply_activation(activation, pairs @ weights + bias)[0].reshape(PLANE_SIZE, -1)
    low, high = min(outputs.min(), 0), max(outputs.max(), 1)
    image = encode_image((outputs - low) / (high - low))
    return {"image": image, "low": low, "high": high, "boundary": _find_boundary(weights, bias)}


def _find_boundary(weights: Array, bias: float) -> list[Array] | None:
    if (norm := np.linalg.norm(weights)) < 1e-6:
        return None
    nearest_point = -bias * weights / norm**2
    direction = 2 * INPUT_LIMIT * np.array([-weights[1], weights[0]]) / norm
    return [nearest_point - direction, nearest_point + direction]
