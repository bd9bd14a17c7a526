"""Backpropagation in plain NumPy: the specification that every back end is tested against.

Arrays have a row per sample. `dropout_masks` has, for each hidden layer, a factor per sample and
neuron, which is 0 for a dropped neuron.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nunn.core.activations import ACTIVATIONS
from nunn.core.arrays import Array, to_float_inputs
from nunn.core.losses import LOSSES
from nunn.core.network import Network, OptimizerState
from nunn.core.optimizers import BIAS_OVERRIDES, OPTIMIZERS, StepParameters


class LayerValues(NamedTuple):
    """What one layer computed in the forward pass."""

    inputs: Array  # After dropout.
    pre_activations: Array  # z
    activations: Array  # a = f(z)


def forward(
    network: Network, inputs: Array, dropout_masks: Sequence[Array] = ()
) -> list[LayerValues]:
    """Return each layer's values. The network's outputs are the last layer's `activations`."""
    values, x = [], to_float_inputs(inputs, network.dtype)
    for index, layer in enumerate(network.layers):
        z = x @ layer.weights.T + layer.biases
        a = ACTIVATIONS[layer.activation].forward(z)
        values.append(LayerValues(x, z, a))
        x = a * dropout_masks[index] if index < len(dropout_masks) else a
    return values


def compute_deltas(
    network: Network,
    values: Sequence[LayerValues],
    targets: Array,
    cost: str,
    dropout_masks: Sequence[Array] = (),
) -> list[Array]:
    """Return dLoss/dz for each layer, with shape (batch_size, neuron_count)."""
    layers, (_, z, a) = network.layers, values[-1]
    deltas = [LOSSES[cost].delta(z, a, targets, layers[-1].activation)]
    for index in reversed(range(len(layers) - 1)):
        output_gradient = deltas[0] @ layers[index + 1].weights
        if dropout_masks:
            output_gradient = output_gradient * dropout_masks[index]
        _, z, a = values[index]
        deltas.insert(0, ACTIVATIONS[layers[index].activation].backward(z, a, output_gradient))
    return deltas


def compute_gradients(
    network: Network,
    values: Sequence[LayerValues],
    deltas: Sequence[Array],
    sample_weights: Array | None = None,
) -> Network:
    """Return the gradient of the batch's mean loss, shaped like the network."""
    gradients = []
    for layer_values, delta in zip(values, deltas, strict=True):
        if sample_weights is not None:
            delta = delta * sample_weights[:, None]
        gradients += [delta.T @ layer_values.inputs / len(delta), delta.mean(axis=0)]
    return network.replace_parameters(gradients)


def apply_update(
    network: Network,
    gradients: Network,
    state: OptimizerState | None,
    optimizer: str,
    step: StepParameters,
) -> tuple[Network, OptimizerState]:
    """Apply one `optimizer` update; return the new network and optimizer state."""
    rule, slot_count, _ = OPTIMIZERS[optimizer]
    state = state or OptimizerState((network.map_parameters(np.zeros_like),) * slot_count)
    bias_step, updated = step._replace(**BIAS_OVERRIDES), []
    for parameter, gradient, *slots in zip(
        *(source.parameters for source in (network, gradients, *state.slots)), strict=True
    ):
        is_bias = parameter.ndim == 1
        parameter, new_slots = rule(
            parameter, gradient, tuple(slots), bias_step if is_bias else step
        )
        updated.append((parameter, *new_slots))
    network, *slot_networks = map(network.replace_parameters, zip(*updated, strict=True))
    return network, OptimizerState(tuple(slot_networks), state.step_count + 1)
