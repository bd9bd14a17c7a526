"""JAX: an epoch is one compiled scan, which updates donated buffers in place."""

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks.peers.base import BasePeer
from nunn.backends.protocol import EpochPlan, TrainingSpec
from nunn.core.activations import NEGATIVE_SLOPE
from nunn.core.arrays import Array
from nunn.core.optimizers import ADAM_BETAS, ADAM_EPSILON, OPTIMIZERS, StepParameters

MEAN_DECAY, SQUARE_DECAY = ADAM_BETAS

# Each function, and its derivative in terms of its output.
ACTIVATIONS = {
    "sigmoid": (jax.nn.sigmoid, lambda a: a * (1 - a)),
    "tanh": (jnp.tanh, lambda a: 1 - a * a),
    "relu": (jax.nn.relu, lambda a: jnp.where(a > 0, 1.0, 0.0)),
    "leaky_relu": (
        lambda z: jax.nn.leaky_relu(z, NEGATIVE_SLOPE),
        lambda a: jnp.where(a > 0, 1.0, NEGATIVE_SLOPE),
    ),
    "linear": (lambda z: z, lambda a: 1.0),
    "softmax": (jax.nn.softmax, None),
}


class PeerBackend(BasePeer):
    unroll_count = 1

    def __init__(self, spec: TrainingSpec) -> None:
        super().__init__(spec)
        self._data = jnp.asarray(self.inputs), jnp.asarray(self.targets)
        layers = [
            (jnp.array(layer.weights.T), jnp.array(layer.biases)) for layer in spec.network.layers
        ]
        slots = OPTIMIZERS[self.settings.optimizer].slot_count
        self._state = (layers, *(jax.tree.map(jnp.zeros_like, layers) for _ in range(slots)))
        self._epoch = jax.jit(self._scan_epoch, donate_argnums=0)

    def train_epoch(self, plan: EpochPlan, prefetch: object = None) -> None:
        state = self._epoch(self._state, self._data, plan.order, plan.steps.astype("float32"))
        self._state = jax.block_until_ready(state)

    def get_parameters(self) -> Iterable[tuple[Array, Array]]:
        return [(weights.T, biases) for weights, biases in jax.device_get(self._state[0])]

    def _scan_epoch(self, state: Any, data: Any, order: Any, steps: Any) -> Any:
        def train_batch(state: Any, batch: Any) -> Any:
            rows, step = batch
            x, target = (array.at[rows].get(mode="promise_in_bounds") for array in data)
            return self._apply_update(
                state, self._compute_gradient(state[0], x, target), StepParameters(*step)
            ), None

        batch_count, remainder = divmod(len(order), self.spec.batch_size)
        batches = order[: len(order) - remainder].reshape(batch_count, -1)
        state, _ = jax.lax.scan(
            train_batch, state, (batches, steps[:batch_count]), unroll=self.unroll_count
        )
        return train_batch(state, (order[-remainder:], steps[-1]))[0] if remainder else state

    def _compute_gradient(self, layers: Any, x: Any, target: Any) -> Any:
        functions, derivatives = zip(*map(ACTIVATIONS.get, self.settings.activations), strict=True)
        outputs = [x]
        for (weights, biases), function in zip(layers, functions, strict=True):
            outputs.append(function(outputs[-1] @ weights + biases))
        delta = (outputs[-1] - target) / len(x)
        if self.settings.cost == "mse":
            delta *= derivatives[-1](outputs[-1])
        gradient = []
        for index in reversed(range(len(layers))):
            gradient.insert(0, (outputs[index].T @ delta, delta.sum(axis=0)))
            if index:
                delta = delta @ layers[index][0].T * derivatives[index - 1](outputs[index])
        return gradient

    def _apply_update(self, state: Any, gradient: Any, step: StepParameters) -> Any:
        map_tree = jax.tree.map
        if self.settings.optimizer == "sgd":
            layers, velocity = state
            velocity = map_tree(
                lambda v, g: step.momentum * v - step.learning_rate * g, velocity, gradient
            )
            return map_tree(jnp.add, layers, velocity), velocity
        layers, mean, square = state
        mean = map_tree(lambda m, g: MEAN_DECAY * m + (1 - MEAN_DECAY) * g, mean, gradient)
        square = map_tree(
            lambda s, g: SQUARE_DECAY * s + (1 - SQUARE_DECAY) * g * g, square, gradient
        )
        rate = step.learning_rate * step.mean_correction

        def update_weight(weight: Any, m: Any, s: Any) -> Any:
            return weight - rate * m / (step.root_correction * jnp.sqrt(s) + ADAM_EPSILON)

        return map_tree(update_weight, layers, mean, square), mean, square
