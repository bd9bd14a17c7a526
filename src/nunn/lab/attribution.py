"""Integrated gradients (Sundararajan, Taly and Yan, 2017), with a blank image as the baseline."""

import numpy as np

from nunn.core.activations import ACTIVATIONS
from nunn.core.arrays import Array
from nunn.core.backprop import forward
from nunn.core.network import Network, count_weights

INITIAL_SEGMENT_COUNT = 32
SPLIT_COUNT_RANGE = (16, 256)  # Per round.
MAX_SPLIT_COST = 10**8  # Splits per round times weights; it bounds the time for a large network.
MAX_ROUND_COUNT = 12
SEGMENT_TOLERANCE = 2e-5  # Relative to the activation's magnitude, where that exceeds 1.


def compute_mean_gradient(network: Network, neuron: int, inputs: Array) -> Array:
    """Average an output's gradient over the line from 0 to `inputs`.

    The result's dot product with `inputs` is the output's change along that line. The midpoint
    rule is applied adaptively: a segment is bisected if it mispredicts its own change.
    """
    points = np.linspace(0, 1, INITIAL_SEGMENT_COUNT + 1)
    outputs = _compute_gradients(network, neuron, np.outer(points, inputs))[0]
    tolerance = SEGMENT_TOLERANCE * max(1, np.abs(outputs).max())
    starts, width, left, right = points[:-1], points[1], outputs[:-1], outputs[1:]
    split_count = np.clip(MAX_SPLIT_COST // count_weights(network.topology), *SPLIT_COUNT_RANGE)
    total = np.zeros(len(inputs))
    for remaining_count in reversed(range(MAX_ROUND_COUNT)):
        midpoints = starts + width / 2
        middle, gradients = _compute_gradients(network, neuron, np.outer(midpoints, inputs))
        errors = np.abs(right - left - width * gradients @ inputs)
        split = np.argsort(-errors)[: split_count if remaining_count else 0]
        split = split[errors[split] > tolerance]
        total += width * np.delete(gradients, split, axis=0).sum(axis=0)
        if not len(split):
            break
        starts, width = np.r_[starts[split], midpoints[split]], width / 2
        left, right = np.r_[left[split], middle[split]], np.r_[middle[split], right[split]]
    return total


def _compute_gradients(network: Network, neuron: int, inputs: Array) -> tuple[Array, Array]:
    """Return the output of `neuron` for each row of `inputs`, and its gradient by that row."""
    values = forward(network, inputs)
    gradient = np.zeros_like(values[-1].activations)
    gradient[:, neuron] = 1
    for layer, (_, z, a) in zip(reversed(network.layers), reversed(values), strict=True):
        gradient = ACTIVATIONS[layer.activation].backward(z, a, gradient) @ layer.weights
    return values[-1].activations[:, neuron], gradient
