"""Draws each epoch's sample order, learning rates, dropout keys and distortions."""

import numpy as np

from nunn.backends.protocol import EpochPlan, TrainingSpec
from nunn.core.arrays import Array
from nunn.core.augmentation import draw_distortions
from nunn.core.optimizers import build_step_parameters
from nunn.core.random import draw_key
from nunn.core.schedules import SCHEDULES
from nunn.training.training_data import TrainingData

# The last epochs are distorted less, so that training ends on images like the real ones.
ANNEALING_START, ANNEALED_STRENGTH = 0.85, 0.4
# PCG64's jump, its period over the golden ratio, separates the epochs' random streams.
STREAM_STRIDE = 0x9E3779B97F4A7C15F39CC0605CEDC835
STEP_BLOCK_SIZE = 1024


class EpochPlanner:
    """A plan depends only on the seed and the epoch's number, so a run can resume at any epoch."""

    def __init__(
        self, spec: TrainingSpec, data: TrainingData, epochs_trained: int, step_count: int
    ) -> None:
        """`epochs_trained` and `step_count` are the model's at the start of the run."""
        self.spec, self.data, self.initial_step_count = spec, data, step_count
        self.batch_count = spec.batch_count
        # With `epochs_trained` in the seed, further training does not repeat earlier orders.
        self._rng = np.random.default_rng([spec.settings.seed, epochs_trained, 1])
        self._initial_rng_state = self._rng.bit_generator.state
        self._step_block: tuple[int, Array] = (-1, np.empty(0))

    def create_plan(self, epoch: int) -> EpochPlan:
        """`epoch` counts from 1."""
        settings, rng, weights = self.spec.settings, self._rng, self.data.sample_weights
        is_shuffled = self.batch_count > 1 or settings.hard_mining
        # Seeking takes longer than a tiny epoch that draws nothing.
        if is_shuffled or settings.dropout or settings.augment:
            rng.bit_generator.state = self._initial_rng_state
            rng.bit_generator.advance(epoch * STREAM_STRIDE % 2**128)  # type: ignore[attr-defined]
        order = rng.permutation(self.data.rows) if is_shuffled else self.data.rows
        keys = tuple(draw_key(rng) for _ in settings.hidden_layers) if settings.dropout else ()
        distortions = None
        if shape := self.spec.image_shape:
            factor = ANNEALED_STRENGTH if epoch - 1 >= ANNEALING_START * settings.epochs else 1
            distortions = draw_distortions(
                len(order), shape, settings.augment * factor, rng, settings.downsample
            )
        weights = None if weights is None else weights[order]
        return EpochPlan(order, self._get_steps(epoch), keys, distortions, weights)

    def _get_steps(self, epoch: int) -> Array:
        # A small epoch takes less time than these formulas, so several share one evaluation.
        settings, epochs_per_block = self.spec.settings, max(1, STEP_BLOCK_SIZE // self.batch_count)
        if settings.schedule == "constant" and settings.optimizer != "adam":
            epoch = 1  # No value that the optimizer reads depends on the step.
        block_index, offset = divmod(epoch - 1, epochs_per_block)
        if self._step_block[0] != block_index:
            block_size = epochs_per_block * self.batch_count
            total = settings.epochs * self.batch_count
            first = block_index * block_size
            progress = np.arange(first, min(first + block_size, total)) / total
            steps = build_step_parameters(
                settings.learning_rate * SCHEDULES[settings.schedule](progress),
                self.initial_step_count + first,
                momentum=settings.momentum,
                weight_decay=settings.weight_decay,
                l2_penalty=settings.l2_penalty,
            )
            self._step_block = block_index, steps.reshape(-1, self.batch_count, steps.shape[1])
        return self._step_block[1][offset]
