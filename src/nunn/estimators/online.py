"""The online model, which can be stepped one sample at a time and inspected neuron by neuron."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nunn.core import backprop
from nunn.core.arrays import PIXEL_MAX, Array
from nunn.core.dataset import Samples
from nunn.core.initializers import initialize_network
from nunn.core.losses import LOSSES, check_loss, expand_targets, get_smoothing_coefficients
from nunn.core.model import Model
from nunn.core.optimizers import StepParameters, build_step_parameters
from nunn.core.preprocessing import Preprocessor
from nunn.core.scaling import MIN_PIXEL_COUNT, PIXEL_SCALE, choose_scale, infer_square_shape
from nunn.core.tasks import Regression, is_one_hot
from nunn.errors import DivergedError, NunnError
from nunn.estimators.inputs import convert_inputs, to_numeric_array
from nunn.estimators.inspection import InspectableEstimator
from nunn.training.trainer import MAX_ABS_PARAMETER


@dataclass(frozen=True, eq=False)
class Neuron:
    """A snapshot of one neuron."""

    weights: Array
    bias: float
    activation: str
    output: float | None  # For the latest sample that was fed forward.
    error: float | None  # The gradient of that sample's cost with respect to the pre-activation.


class Mlp(InspectableEstimator):
    """A multilayer perceptron that is updated after every sample, with nuNN's defaults.

    `fit` runs at full speed. `step`, or its three parts, pass one sample through the readable
    `core.backprop`, and leave each neuron's output and error in `layers`.

    >>> model = Mlp([2, 2, 1], seed=1)
    >>> cost = model.step([0, 1], 1)
    >>> model.layers[0][1].error
    """

    __module__ = "nunn"  # Pickles refer to the public name.
    IS_ONLINE = True

    _values: Sequence[backprop.LayerValues] = ()  # Of the latest sample.
    _deltas: Sequence[Array] = ()
    _is_stale = True  # Whether the weights have changed since `feed_forward`.

    @property
    def layers(self) -> list[list[Neuron]]:
        """The neurons of each layer after the input."""
        return [
            [self.neuron(layer, index) for index in range(size)]
            for layer, size in enumerate(self.topology[1:])
        ]

    def neuron(self, layer: int, index: int) -> Neuron:
        """Return `layers[layer][index]` without creating the other neurons."""
        return Neuron(
            weights=self.weights[layer][index],
            bias=float(self.biases[layer][index]),
            activation=self.model.network.activations[layer],
            output=float(self._values[layer].activations[0, index]) if self._values else None,
            error=float(self._deltas[layer][0, index]) if self._deltas else None,
        )

    def step(self, sample: Any, target: Any) -> float:
        """Train on one sample. Return its cost before the update."""
        self.feed_forward(sample)
        cost = self.back_propagate(target)
        self.update()
        return cost

    def feed_forward(self, sample: Any) -> Array:
        """Compute every neuron's output. Return the last layer's."""
        sample = sample if np.ndim(sample) else [sample]
        self._detect_pixels(sample)
        inputs, _ = convert_inputs(sample, self.model.preprocessor)
        if len(inputs) != 1:
            raise NunnError(f"a step takes one sample, not {len(inputs):,}; loop, or use fit")
        with np.errstate(all="ignore"):  # `update` reports divergence.
            # Copy, because the caller may reuse the array before the update.
            self._values = backprop.forward(self.model.network, inputs.copy())
        self._deltas, self._is_stale = (), False
        return self._values[-1].activations[0].copy()

    def back_propagate(self, target: Any) -> float:
        """Compute every neuron's error for a label or for target outputs. Return the cost."""
        if self._is_stale:
            raise NunnError("back_propagate() requires a feed_forward() call since the last update")
        check_loss(cost := self.settings.cost, self.model.network.activations[-1])
        targets = self._encode_target(target)
        network, outputs = self.model.network, self._values[-1].activations
        with np.errstate(all="ignore"):
            self._deltas = backprop.compute_deltas(network, self._values, targets, cost)
            return float(LOSSES[cost].value(outputs, targets, network.activations[-1])[0])

    def update(self) -> None:
        """Apply one optimizer update to every weight and bias."""
        if self._is_stale or not self._deltas:
            raise NunnError("update() requires a back_propagate() call since the last update")
        model, settings, values, deltas = self.model, self.settings, self._values, self._deltas
        state = model.optimizer_state
        [step] = build_step_parameters(
            np.array([settings.learning_rate]),
            state.step_count if state else 0,
            momentum=settings.momentum,
            weight_decay=settings.weight_decay,
            l2_penalty=settings.l2_penalty,
        ).tolist()
        with np.errstate(all="ignore"):
            gradients = backprop.compute_gradients(model.network, values, deltas)
            network, state = backprop.apply_update(
                model.network, gradients, state, settings.optimizer, StepParameters(*step)
            )
        if not network.compute_max_abs() < MAX_ABS_PARAMETER:
            raise DivergedError(
                "the update was not applied, because the weights would grow without bound; "
                f"use a `learning_rate` below {settings.learning_rate:g}"
            )
        self._set_model(replace(model.replace_network(network, state), data=None), is_trained=True)
        self._values, self._deltas = values, deltas

    def _detect_pixels(self, sample: Any) -> None:
        """One sample can show that the inputs are pixels, but cannot determine another scale."""
        if self._is_trained or self._spec.input_scale or self.topology[0] < MIN_PIXEL_COUNT:
            return
        row = to_numeric_array(sample).reshape(1, -1)
        if row.size == self.topology[0] and choose_scale(row, is_image=False) == PIXEL_SCALE:
            preprocessor = Preprocessor(infer_square_shape((row.size,)), PIXEL_SCALE)
            self._set_model(replace(self.model, preprocessor=preprocessor), is_trained=False)

    def _adapt_to_target(self, target: Array) -> None:
        """A new model's first row of targets may show that its outputs are not one-hot classes."""
        model, settings, inputs = self.model, self.settings, self._values[0].inputs
        if self._is_trained or model.task.kind != "classification" or is_one_hot(target):
            return
        if not self._spec.base:  # The initial biases assumed one-hot targets.
            rng = np.random.default_rng(settings.seed)
            network = initialize_network(
                self.topology, settings.activations, settings.init, rng, has_one_hot_targets=False
            )
            model = replace(model, network=network)
        if target.shape == inputs.shape and target.size > 2 and inputs.any():
            for scale in (1.0, PIXEL_MAX):  # An autoencoder's targets are its inputs.
                if np.allclose(target, inputs * scale):
                    names, scales = tuple(range(target.size)), (float(scale),) * target.size
                    model = replace(model, task=Regression(names, (0.0,) * target.size, scales))
        self._set_model(model, is_trained=False)
        self._values, self._is_stale = backprop.forward(model.network, inputs), False

    def _encode_target(self, target: Any) -> Array:
        output_count = self.topology[-1]
        if np.ndim(target) == 0:
            labels = np.array([target])
        else:
            labels = to_numeric_array(target, "the target").reshape(1, -1)
            if labels.size != output_count or not np.isfinite(labels).all():
                raise NunnError(f"the target must be a label, or {output_count} finite number(s)")
            self._adapt_to_target(labels)
        task, dtype = self.model.task, self.model.network.dtype
        if labels.ndim == 2 and task.kind == "classification":
            return labels.astype(dtype)
        class_count = len(task.labels) if task.kind == "classification" else 2
        scale, offset = get_smoothing_coefficients(self.settings.label_smoothing, class_count)
        encoded = task.encode(Samples(self._values[0].inputs, labels, ()))
        return scale * expand_targets(encoded, output_count, dtype) + offset

    def _set_model(self, model: Model, is_trained: bool) -> None:
        super()._set_model(model, is_trained)
        self._values, self._deltas, self._is_stale = (), (), True
