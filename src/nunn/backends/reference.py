"""The `numpy` back end: `core.backprop` as it is, in the network's own precision."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from nunn.backends.protocol import EpochPlan, Predictor, Snapshot, TrainingSpec, evaluate_predictor
from nunn.core import backprop
from nunn.core.arrays import Array
from nunn.core.augmentation import distort_images
from nunn.core.losses import expand_targets
from nunn.core.metrics import MetricSums, compute_metric_sums
from nunn.core.network import Network, OptimizerState
from nunn.core.optimizers import StepParameters
from nunn.core.random import draw_dropout_mask
from nunn.core.settings import Settings

PREDICTION_BATCH_SIZE = 1024


class ReferenceBackend:
    description = "numpy"

    def __init__(self, spec: TrainingSpec) -> None:
        self._spec, self._network = spec, spec.network
        self._state = OptimizerState(spec.slots) if spec.slots else None
        self._batch_metrics: list[MetricSums] = []

    def train_epoch(self, plan: EpochPlan, prefetch: Callable[[], object] | None = None) -> None:
        self._batch_metrics, batch_size = [], self._spec.batch_size
        with np.errstate(all="ignore"):  # The trainer reports divergence.
            for index, step in enumerate(plan.steps.tolist()):
                end = min((index + 1) * batch_size, len(plan.order))
                self._train_batch(plan, np.arange(index * batch_size, end), StepParameters(*step))

    def get_training_metrics(self) -> MetricSums:
        return reduce(MetricSums.add, self._batch_metrics)

    def evaluate(self, name: str) -> MetricSums:
        spec, output_count = self._spec, self._network.topology[-1]
        predict = create_predictor(self._network, spec.settings)
        return evaluate_predictor(
            predict, spec.evaluation_sets[name], spec.metric_spec, output_count
        )

    def create_snapshot(self) -> Snapshot:
        network, slots = self._network, self._state.slots if self._state else ()
        return Snapshot(network.compute_max_abs(), lambda: (network, slots))

    def _train_batch(self, plan: EpochPlan, positions: Array, step: StepParameters) -> None:
        spec, settings, network = self._spec, self._spec.settings, self._network
        inputs, labels = (array[plan.order[positions]] for array in spec.train)
        if plan.distortions and spec.image_shape:
            inputs = distort_images(
                inputs, spec.image_shape, plan.distortions, positions, settings.downsample
            )
        scale, offset = spec.smoothing_coefficients
        targets = scale * expand_targets(labels, network.topology[-1], network.dtype) + offset
        weights = None if plan.sample_weights is None else plan.sample_weights[positions]
        masks = [
            draw_dropout_mask(key, positions, neuron_count, settings.dropout)
            for key, neuron_count in zip(plan.dropout_keys, network.topology[1:], strict=False)
        ]
        values = backprop.forward(network, inputs, masks)
        deltas = backprop.compute_deltas(network, values, targets, settings.cost, masks)
        gradients = backprop.compute_gradients(network, values, deltas, weights)
        self._network, self._state = backprop.apply_update(
            network, gradients, self._state, settings.optimizer, step
        )
        if spec.records_training_metrics:
            outputs = values[-1].activations
            self._batch_metrics.append(
                compute_metric_sums(outputs, labels, spec.metric_spec, weights)
            )


def create_backend(spec: TrainingSpec) -> ReferenceBackend:
    return ReferenceBackend(spec)


def create_predictor(network: Network, settings: Settings) -> Predictor:
    def predict(inputs: Array) -> Array:
        batches = np.array_split(inputs, len(inputs) // PREDICTION_BATCH_SIZE + 1)
        with np.errstate(all="ignore"):
            return np.concatenate([backprop.forward(network, b)[-1].activations for b in batches])

    return predict
