"""Initial weights and biases."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from nunn.core.activations import ACTIVATIONS
from nunn.core.network import Layer, Network, check_topology, count_weights

INITIALIZERS = ("auto", "glorot", "he", "uniform", "nunn")
MAX_UNIFORM_LIMIT = 1  # Small layers would otherwise start saturated.


def initialize_network(
    topology: Sequence[int],
    activations: Sequence[str],
    init: str,
    rng: np.random.Generator,
    has_one_hot_targets: bool = True,
) -> Network:
    check_topology(topology)
    layers: list[Layer] = []
    for (fan_in, fan_out), activation in zip(pairwise(topology), activations, strict=True):
        scheme = ACTIVATIONS[activation].initializer if init == "auto" else init
        shape, biases = (fan_out, fan_in), np.zeros(fan_out)
        if scheme == "he":
            weights = rng.normal(0, np.sqrt(2 / fan_in), shape)
        elif scheme == "glorot":
            limit = float(np.sqrt(6 / (fan_in + fan_out)))
            if init == "auto":
                # After ReLU or tanh, a gain above 1 would saturate some outputs permanently.
                names = [activation, *(layer.activation for layer in layers[-1:])]
                limit = min(
                    limit * min(ACTIVATIONS[name].gain for name in names), MAX_UNIFORM_LIMIT
                )
            weights = rng.uniform(-1, 1, shape) * limit
        elif scheme == "uniform":
            weights, biases = rng.uniform(-1, 1, shape), rng.uniform(-1, 1, fan_out)
        else:
            weights = rng.uniform(-1, 1, shape) / np.sqrt(count_weights(topology))
            biases = rng.random(fan_out)
        if init == "auto" and layers:
            # Centre the pre-activations: sigmoid(0) is 1/2, and the sum of many saturates a neuron.
            biases -= weights.sum(axis=1) * ACTIVATIONS[layers[-1].activation].forward(np.zeros(1))
        is_output = len(layers) == len(activations) - 1
        if init == "auto" and activation == "sigmoid" and is_output and has_one_hot_targets:
            # Start each output at the uniform class prior. From 1/2, the first steps overshoot
            # into saturation, and with MSE that class is never learned.
            biases -= np.log(max(fan_out - 1, 1))
        layers.append(Layer(weights.astype(np.float32), biases.astype(np.float32), activation))
    return Network(tuple(layers))
