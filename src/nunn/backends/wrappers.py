"""Back ends that add a training method to any other back end."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from nunn.backends.protocol import (
    MAX_OUTPUT_ELEMENTS,
    Backend,
    EncodedSamples,
    EpochPlan,
    Snapshot,
    TrainingSpec,
)
from nunn.backends.registry import create_predictor
from nunn.core.arrays import Array, iterate_blocks
from nunn.core.downsampling import average_blocks, downsample_network, upsample_network
from nunn.core.losses import expand_targets
from nunn.core.metrics import MetricSums
from nunn.core.network import Network

BackendFactory = Callable[[TrainingSpec], Backend]

# A mined draw prefers a sample in proportion to 1 / (its rank as a fraction + this). The offset
# bounds the preference, since the very hardest samples tend to be mislabelled.
RANK_OFFSET = 0.02
# Where errors are common, the hardest samples are ambiguous ones, and preferring them does harm.
MAX_ERROR_RATE = 0.05
# The squared error of a tie between the target and another class.
MISCLASSIFICATION_THRESHOLD = 0.5


def create_wrapped_backend(
    spec: TrainingSpec, shape: tuple[int, ...], factory: BackendFactory
) -> Backend:
    """Return a back end from `factory` that also applies `hard_mining` and `downsample`."""
    if spec.settings.hard_mining:
        factory = partial(HardMiningBackend, factory=factory)
    if spec.settings.downsample > 1:
        return DownsamplingBackend(spec, factory, shape[1])
    return factory(spec)


class _Wrapper:
    def __init__(self, inner: Backend) -> None:
        self._inner, self.description = inner, inner.description

    def train_epoch(self, plan: EpochPlan, prefetch: Callable[[], object] | None = None) -> None:
        self._inner.train_epoch(plan, prefetch)

    def get_training_metrics(self) -> MetricSums:
        return self._inner.get_training_metrics()

    def evaluate(self, name: str) -> MetricSums:
        return self._inner.evaluate(name)

    def create_snapshot(self) -> Snapshot:
        return self._inner.create_snapshot()


class DownsamplingBackend(_Wrapper):
    """Trains the equivalent network for half-size images; see `core.downsampling`."""

    def __init__(self, spec: TrainingSpec, factory: BackendFactory, width: int) -> None:
        def downsample_samples(samples: EncodedSamples) -> EncodedSamples:
            return samples._replace(inputs=average_blocks(samples.inputs, width))

        self._width = width
        downsampled_spec = replace(
            spec,
            network=downsample_network(spec.network, width),
            # A pixel's gradient is as large as its block's, so the slots are not scaled.
            slots=tuple(downsample_network(slot, width, scale=1) for slot in spec.slots),
            train=spec.train if spec.image_shape else downsample_samples(spec.train),
            evaluation_sets={n: downsample_samples(s) for n, s in spec.evaluation_sets.items()},
        )
        super().__init__(factory(downsampled_spec))

    def create_snapshot(self) -> Snapshot:
        snapshot, width = self._inner.create_snapshot(), self._width

        def unpack() -> tuple[Network, tuple[Network, ...]]:
            network, slots = snapshot.unpack()
            upsampled_slots = tuple(upsample_network(slot, width, scale=1) for slot in slots)
            return upsample_network(network, width), upsampled_slots

        return Snapshot(snapshot.max_abs_parameter, unpack)


class HardMiningBackend(_Wrapper):
    """Replaces a fraction of each epoch's samples with draws that prefer high current errors.

    Ranking costs a forward pass, so only the replaced samples are ranked, and at most half of all.
    No state is kept, so a resumed run draws the same samples.
    """

    def __init__(self, spec: TrainingSpec, factory: BackendFactory) -> None:
        super().__init__(factory(spec))
        self._spec, self._is_trained = spec, bool(spec.slots)
        self._inputs = spec.train.inputs
        if spec.image_shape and spec.settings.downsample > 1:
            self._inputs = average_blocks(self._inputs, spec.image_shape[1], keeps_bytes=True)
        draw_count = math.ceil(spec.settings.hard_mining * spec.epoch_size)
        self._candidate_count = min(draw_count, -(-spec.epoch_size // 2))
        self._ranks = repeat_ranks(self._candidate_count, draw_count)
        # One fixed permutation is enough, since each plan's order is random.
        self._permutation = np.random.default_rng(0).permutation(spec.epoch_size)

    def train_epoch(self, plan: EpochPlan, prefetch: Callable[[], object] | None = None) -> None:
        self._inner.train_epoch(self._redraw_samples(plan) if self._is_trained else plan, prefetch)
        self._is_trained = True

    def _redraw_samples(self, plan: EpochPlan) -> EpochPlan:
        errors = self._compute_errors(plan.order[: self._candidate_count])
        if np.mean(errors > MISCLASSIFICATION_THRESHOLD) > MAX_ERROR_RATE:
            return plan
        if (weights := plan.sample_weights) is not None:
            errors *= weights[: self._candidate_count]
        positions = np.arange(len(plan.order))
        positions[: len(self._ranks)] = np.argsort(-errors)[self._ranks]
        positions = positions[self._permutation]
        return plan._replace(
            order=plan.order[positions],
            sample_weights=None if weights is None else weights[positions],
        )

    def _compute_errors(self, rows: Array) -> Array:
        """Return each row's squared error, without distortion."""
        network = self._inner.create_snapshot().unpack()[0]
        predict, output_count = create_predictor(network, self._spec.settings), network.topology[-1]
        errors = np.empty(len(rows), np.float32)
        for block in iterate_blocks(
            len(rows), max(network.topology[0], output_count), MAX_OUTPUT_ELEMENTS
        ):
            targets = expand_targets(
                self._spec.train.targets[rows[block]], output_count, errors.dtype
            )
            residuals = predict(self._inputs[rows[block]]) - targets
            errors[block] = np.einsum("ij,ij->i", residuals, residuals)
        return errors


def repeat_ranks(rank_count: int, draw_count: int) -> Array:
    """Return each rank as often as its probability implies. Rank 0 is the hardest sample's."""
    preference = np.cumsum(1 / ((np.arange(rank_count) + 0.5) / rank_count + RANK_OFFSET))
    return np.searchsorted(preference, preference[-1] * (np.arange(draw_count) + 0.5) / draw_count)
