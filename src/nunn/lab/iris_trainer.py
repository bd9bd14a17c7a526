"""The Backpropagation tab's network: full-batch gradient descent on Iris, one step at a time."""

from typing import NamedTuple

import numpy as np

from nunn.core import backprop
from nunn.core.arrays import Array
from nunn.core.initializers import initialize_network
from nunn.core.metrics import MetricSpec, compute_metric_sums
from nunn.core.network import Network
from nunn.core.optimizers import StepParameters, build_step_parameters
from nunn.data.iris import load_iris
from nunn.lab.history import DownsampledHistory

TOPOLOGY = (4, 5, 4, 3)
ACTIVATIONS = ("sigmoid", "sigmoid", "softmax")
COST = "cross_entropy"
TARGETS = np.eye(TOPOLOGY[-1])
LOSS_INDEX = TOPOLOGY[-1] * TOPOLOGY[-2]

IRIS = load_iris()
MEASUREMENTS = IRIS.inputs.astype(float).round(1)  # The data has one decimal, unlike its float32.


def scale_measurements(measurements: Array) -> Array:
    return (measurements - MEASUREMENTS.min(axis=0)) / np.ptp(MEASUREMENTS, axis=0)


INPUTS = scale_measurements(MEASUREMENTS)


class IterationState(NamedTuple):
    iteration: int
    network: Network
    loss: float
    accuracy: float
    gradients: Network


class IrisTrainer:
    def __init__(self) -> None:
        self.reset(seed=0)

    def reset(self, seed: int) -> None:
        self.seed = seed
        # The values are the output layer's weights, and then the loss.
        self.history = DownsampledHistory(LOSS_INDEX + 1)
        network = initialize_network(TOPOLOGY, ACTIVATIONS, "auto", np.random.default_rng(seed))
        self._record_state(0, network.map_parameters(lambda array: array.astype(float)))

    def step(self, learning_rate: float) -> None:
        self._record_state(self.state.iteration + 1, self.compute_next_network(learning_rate))

    def compute_next_network(self, learning_rate: float) -> Network:
        step = StepParameters(*build_step_parameters(np.array([learning_rate]))[0])
        return backprop.apply_update(self.state.network, self.state.gradients, None, "sgd", step)[0]

    def _record_state(self, iteration: int, network: Network) -> None:
        values = backprop.forward(network, INPUTS)
        deltas = backprop.compute_deltas(network, values, TARGETS[IRIS.labels], COST)
        gradients = backprop.compute_gradients(network, values, deltas)
        spec = MetricSpec(ACTIVATIONS[-1], COST)
        sums = compute_metric_sums(values[-1].activations, IRIS.labels, spec)
        loss, accuracy = sums.losses[COST] / len(IRIS), 1 - sums.error_count / len(IRIS)
        self.state = IterationState(iteration, network, loss, accuracy, gradients)
        self.history.append(iteration, np.append(network.layers[-1].weights, loss))
