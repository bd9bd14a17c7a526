"""NumPy by hand: every large result goes into a buffer, and all weights share one flat array."""

from collections.abc import Iterable

import numpy as np

from benchmarks.peers.base import BasePeer
from nunn.backends.protocol import EpochPlan, TrainingSpec
from nunn.core.activations import NEGATIVE_SLOPE
from nunn.core.arrays import Array
from nunn.core.optimizers import ADAM_BETAS, ADAM_EPSILON, StepParameters

MEAN_DECAY, SQUARE_DECAY = ADAM_BETAS

BLOCK_SIZE = 32768  # An update makes several passes, so it goes in blocks that stay in the cache.


def apply_activation(name: str, z: Array) -> None:
    if name == "sigmoid":  # Through tanh, which cannot overflow.
        z *= 0.5
        np.tanh(z, out=z)
        z *= 0.5
        z += 0.5
    elif name == "tanh":
        np.tanh(z, out=z)
    elif name == "relu":
        np.maximum(z, 0, out=z)
    elif name == "leaky_relu":
        np.maximum(z, NEGATIVE_SLOPE * z, out=z)
    elif name == "softmax":
        z -= z.max(axis=1, keepdims=True)
        np.exp(z, out=z)
        z /= z.sum(axis=1, keepdims=True)


def apply_derivative(name: str, a: Array, delta: Array) -> None:
    """Overwrites the outputs `a`, which are no longer needed."""
    if name == "sigmoid":
        delta *= a
        delta *= np.subtract(1, a, out=a)
    elif name == "tanh":
        a *= a
        delta *= np.subtract(1, a, out=a)
    elif name == "relu":
        delta *= a > 0
    elif name == "leaky_relu":
        delta *= np.maximum(a > 0, np.float32(NEGATIVE_SLOPE), out=a)


class PeerBackend(BasePeer):
    def __init__(self, spec: TrainingSpec) -> None:
        super().__init__(spec)
        arrays = [
            array for layer in spec.network.layers for array in (layer.weights.T, layer.biases)
        ]
        weights = np.concatenate([array.ravel() for array in arrays])
        gradient, first, second = np.zeros((3, len(weights)), np.float32)
        ends = np.cumsum([array.size for array in arrays])[:-1]

        def split_by_layer(flat: Array) -> list[tuple[Array, Array]]:
            parts = zip(np.split(flat, ends), arrays, strict=True)
            views = [part.reshape(array.shape) for part, array in parts]
            return list(zip(views[::2], views[1::2], strict=True))

        self._layers, self._gradients = split_by_layer(weights), split_by_layer(gradient)
        self._blocks = [
            [flat[start : start + BLOCK_SIZE] for flat in (weights, gradient, first, second)]
            for start in range(0, len(weights), BLOCK_SIZE)
        ]
        sizes = spec.network.topology
        self._outputs = [np.empty((spec.batch_size, size), np.float32) for size in sizes]
        self._deltas = [np.empty((spec.batch_size, size), np.float32) for size in sizes[1:]]

    def train_epoch(self, plan: EpochPlan, prefetch: object = None) -> None:
        batch, outputs, deltas = self.spec.batch_size, self._outputs, self._deltas
        targets, sgd = self.targets[plan.order], self.settings.optimizer == "sgd"
        for index, fields in enumerate(plan.steps.tolist()):
            step, span = StepParameters(*fields), slice(index * batch, (index + 1) * batch)
            rows = plan.order[span]
            if len(rows) < batch:
                outputs = [buffer[: len(rows)] for buffer in outputs]
                deltas = [buffer[: len(rows)] for buffer in deltas]
            self.inputs.take(rows, axis=0, out=outputs[0], mode="clip")
            # The update's first factor costs less on the deltas than on the gradient.
            factor = -step.learning_rate if sgd else 1 - MEAN_DECAY
            self._backpropagate(outputs, deltas, targets[span], factor / len(rows))
            (self._apply_sgd if sgd else self._apply_adam)(step)

    def get_parameters(self) -> Iterable[tuple[Array, Array]]:
        return [(weights.T, biases) for weights, biases in self._layers]

    def _backpropagate(
        self, outputs: list[Array], deltas: list[Array], target: Array, factor: float
    ) -> None:
        names = self.settings.activations
        for index, (weights, biases) in enumerate(self._layers):
            z = np.dot(outputs[index], weights, out=outputs[index + 1])
            z += biases
            apply_activation(names[index], z)
        delta = np.subtract(outputs[-1], target, out=deltas[-1])
        delta *= factor
        if self.settings.cost == "mse":
            apply_derivative(names[-1], outputs[-1], delta)
        for index in reversed(range(len(names))):
            np.dot(outputs[index].T, delta, out=self._gradients[index][0])
            np.add.reduce(delta, axis=0, out=self._gradients[index][1])
            if index:
                delta = np.dot(delta, self._layers[index][0].T, out=deltas[index - 1])
                apply_derivative(names[index - 1], outputs[index], delta)

    def _apply_sgd(self, step: StepParameters) -> None:
        for weights, change, velocity, _ in self._blocks:
            velocity *= step.momentum
            velocity += change
            weights += velocity

    def _apply_adam(self, step: StepParameters) -> None:
        # `square` is kept divided by this, which saves a pass.
        unit = (1 - SQUARE_DECAY) / (1 - MEAN_DECAY) ** 2
        root = step.root_correction * unit**0.5
        for weights, scratch, mean, square in self._blocks:
            mean *= MEAN_DECAY
            mean += scratch
            scratch *= scratch
            square *= SQUARE_DECAY
            square += scratch
            np.sqrt(square, out=scratch)
            scratch += ADAM_EPSILON / root
            np.divide(mean, scratch, out=scratch)
            scratch *= step.learning_rate * step.mean_correction / root
            weights -= scratch
