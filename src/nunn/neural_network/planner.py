"""scikit-learn's sample order and update scalars, expressed as `EpochPlan`s."""

import numpy as np
from sklearn.base import BaseEstimator

from nunn.backends.protocol import EpochPlan, TrainingSpec
from nunn.core.arrays import Array
from nunn.core.optimizers import StepParameters, build_step_parameters
from nunn.training.epoch_plan import STEP_BLOCK_SIZE, EpochPlanner
from nunn.training.training_data import TrainingData

LEARNING_RATE, L2_PENALTY, ROOT_CORRECTION, EPSILON = map(
    StepParameters._fields.index, ("learning_rate", "l2_penalty", "root_correction", "epsilon")
)


class SolverPlanner(EpochPlanner):
    """Plans must be created in order, because each one advances `random_state`."""

    def __init__(
        self,
        spec: TrainingSpec,
        data: TrainingData,
        epochs_trained: int,
        step_count: int,
        *,
        estimator: BaseEstimator,
        random_state: np.random.RandomState,
        learning_rate: float,
    ) -> None:
        super().__init__(spec, data, epochs_trained, step_count)
        self._estimator, self._random_state = estimator, random_state
        self._order = data.rows.copy()
        self._pending_steps: Array = np.empty(0)
        self._batch_starts = np.arange(0, spec.epoch_size, spec.batch_size)
        self._batch_sizes = np.minimum(spec.epoch_size - self._batch_starts, spec.batch_size)
        self._weights: Array | None = None
        self._penalties = estimator.alpha / self._batch_sizes
        self.learning_rate = learning_rate  # The schedule sets it between epochs.
        # The mean over the samples of their batch's L2 coefficient.
        self.mean_penalty = estimator.alpha * self.batch_count / spec.epoch_size

    def create_plan(self, epoch: int) -> EpochPlan:
        order, is_shuffled = self._order, self._estimator.shuffle and self.batch_count > 1
        if is_shuffled:
            self._random_state.shuffle(self._order)
            order = self._order.copy()
        if self.data.sample_weights is not None and (is_shuffled or epoch == 1):
            self._normalize_weights(self.data.sample_weights[order])
        if not len(self._pending_steps):
            self._pending_steps = self._build_steps(epoch)
        steps, self._pending_steps = self._pending_steps[0], self._pending_steps[1:]
        steps[:, LEARNING_RATE], steps[:, L2_PENALTY] = self.learning_rate, self._penalties
        return EpochPlan(order, steps, sample_weights=self._weights)

    def _normalize_weights(self, weights: Array) -> None:
        """scikit-learn divides a batch's loss and L2 term by its weight sum, not by its size."""
        sums = np.add.reduceat(weights, self._batch_starts)
        inverses = np.divide(1, sums, out=np.zeros_like(sums), where=sums != 0)
        factors = np.repeat(self._batch_sizes * inverses, self._batch_sizes)
        self._weights = (weights * factors).astype(np.float32)
        self._penalties = self._estimator.alpha * inverses
        self.mean_penalty = float(self._penalties @ self._batch_sizes) / len(weights)

    def _build_steps(self, epoch: int) -> Array:
        """Return the steps of as many epochs from `epoch` on as fit in a block."""
        estimator, batch_count = self._estimator, self.batch_count
        epoch_count = min(STEP_BLOCK_SIZE // batch_count + 1, self.spec.settings.epochs)
        steps = build_step_parameters(
            np.zeros(epoch_count * batch_count),
            self.initial_step_count + (epoch - 1) * batch_count,
            momentum=estimator.momentum,
            betas=(estimator.beta_1, estimator.beta_2),
        )
        # scikit-learn adds epsilon to the root before the bias correction, and nunn after it.
        steps[:, EPSILON] = estimator.epsilon * steps[:, ROOT_CORRECTION]
        return steps.reshape(epoch_count, batch_count, -1)
