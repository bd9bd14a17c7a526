"""scikit-learn's loss curve, stopping rules and rate schedules, as a trainer callback."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from nunn.core.activations import ACTIVATIONS
from nunn.core.arrays import Array
from nunn.core.model import EpochResult
from nunn.core.network import Network
from nunn.neural_network.network import compute_logits, get_loss_factor
from nunn.neural_network.planner import SolverPlanner
from nunn.training.callbacks import Callback
from nunn.training.trainer import Trainer

ADAPTIVE_RATE_DIVISOR, MIN_ADAPTIVE_RATE = 5, 1e-6

ValidationSet = tuple[Any, Array, Array | None]  # Inputs, targets and sample weights.


class ConvergenceMonitor(Callback):
    def __init__(
        self,
        estimator: BaseEstimator,
        trainer: Trainer,
        validation: ValidationSet | None,
        sample_count: int,
    ) -> None:
        assert isinstance(trainer.planner, SolverPlanner)
        self._estimator, self.planner, self._validation = estimator, trainer.planner, validation
        self._loss_factor, self._sample_count = get_loss_factor(estimator), sample_count
        self._schedule = estimator.learning_rate if estimator.solver == "sgd" else "constant"
        self._squared_sum = _sum_squared_weights(trainer.initial_model.network)
        self.best_network = trainer.initial_model.network
        self.stale_epoch_count: int = estimator._solver_state.get("stale_epoch_count", 0)
        self.has_converged = False

    def on_epoch_end(self, trainer: Trainer, result: EpochResult) -> None:
        estimator, snapshot = self._estimator, trainer.last_snapshot
        assert snapshot and result.train
        loss = result.train.loss * self._loss_factor
        if estimator.alpha:
            compute_sum = snapshot.compute_squared_weight_sum
            loss += self._estimate_l2_term(
                compute_sum() if compute_sum else _sum_squared_weights(snapshot.unpack()[0])
            )
        estimator.n_iter_, estimator.loss_ = result.epoch, loss
        estimator.t_ += self._sample_count
        estimator.loss_curve_.append(loss)
        if estimator.verbose:
            print(f"Iteration {result.epoch}, loss = {loss:.8f}")
        if self._validation:
            has_improved = self._record_validation_score(snapshot.unpack()[0], *self._validation)
        else:
            has_improved = not loss > estimator.best_loss_ - estimator.tol
            estimator.best_loss_ = min(estimator.best_loss_, loss)
        self.stale_epoch_count = 0 if has_improved else self.stale_epoch_count + 1
        if self._schedule == "invscaling":
            decay = (estimator.t_ + 1) ** estimator.power_t
            self.planner.learning_rate = estimator.learning_rate_init / decay
        if self.stale_epoch_count > estimator.n_iter_no_change:
            self._handle_plateau(trainer)

    def _estimate_l2_term(self, squared_sum: float) -> float:
        """Interpolate the weights' norm at each batch between the epoch's start and its end."""
        start, self._squared_sum = self._squared_sum, squared_sum
        mean_progress = (1 - 1 / self.planner.batch_count) / 2
        return self.planner.mean_penalty / 2 * (start + mean_progress * (squared_sum - start))

    def _record_validation_score(
        self, network: Network, X: Any, targets: Array, weights: Array | None
    ) -> bool:
        estimator, logits = self._estimator, compute_logits(network, X)
        if not is_classifier(estimator):
            outputs = ACTIVATIONS[network.activations[-1]].forward(logits)
            score = _compute_r2(targets, outputs, weights)
        elif targets.ndim == 1:
            score = float(np.average(logits.argmax(axis=1) == targets, weights=weights))
        else:
            score = float(np.average(((logits > 0) == targets).all(axis=1), weights=weights))
        estimator.validation_scores_.append(score)
        if estimator.verbose:
            print(f"Validation score: {score:f}")
        best_score = estimator.best_validation_score_
        if score > best_score:
            estimator.best_validation_score_, self.best_network = score, network
        return score >= best_score + estimator.tol

    def _handle_plateau(self, trainer: Trainer) -> None:
        estimator, planner = self._estimator, self.planner
        if self._schedule == "adaptive" and planner.learning_rate > MIN_ADAPTIVE_RATE:
            planner.learning_rate /= ADAPTIVE_RATE_DIVISOR
            self.stale_epoch_count = 0
            action = f"Setting learning rate to {planner.learning_rate:f}"
        else:
            self.has_converged, action = True, "Stopping."
            trainer.request_stop()
        if estimator.verbose:
            metric = "Validation score" if self._validation else "Training loss"
            limits = f"tol={estimator.tol:f} in {estimator.n_iter_no_change} consecutive epochs"
            print(f"{metric} improved by less than {limits}. {action}")


def _compute_r2(targets: Array, outputs: Array, weights: Array | None) -> float:
    """Like scikit-learn's `r2_score`, whose input validation takes longer than a small epoch."""
    weights = np.ones(len(targets)) if weights is None else weights
    errors = weights @ (targets - outputs) ** 2
    variances = weights @ (targets - weights @ targets / weights.sum()) ** 2
    # A constant target scores 1 if it is predicted exactly, and otherwise 0.
    return float(1 - np.divide(errors, variances, out=np.sign(errors), where=variances > 0).mean())


def _sum_squared_weights(network: Network) -> float:
    flattened = (layer.weights.ravel("K") for layer in network.layers)
    return sum(float(np.einsum("i,i", weights, weights)) for weights in flattened)
