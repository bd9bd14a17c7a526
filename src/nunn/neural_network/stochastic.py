"""The `adam` and `sgd` solvers: one `Trainer` run, planned and stopped as in scikit-learn."""

import warnings
from functools import lru_cache, partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from nunn.core.arrays import Array
from nunn.core.model import Model
from nunn.core.network import OptimizerState
from nunn.core.preprocessing import Preprocessor
from nunn.core.settings import MAX_COUNT, Settings
from nunn.core.tasks import Regression, Task, create_default_task
from nunn.errors import DivergedError
from nunn.neural_network.backends import BackendCache
from nunn.neural_network.convergence import ConvergenceMonitor, ValidationSet
from nunn.neural_network.encoding import encode_data, merge_single_batch
from nunn.neural_network.network import COST_NAMES, build_network, store_network
from nunn.neural_network.planner import SolverPlanner
from nunn.training.trainer import Trainer

AUTO_BATCH_SIZE = 200
DIVERGENCE_MESSAGE = (
    "Solver produced non-finite parameter weights, or ones that grow without bound; "
    "scale X and y, or lower learning_rate_init"
)

_create_settings = lru_cache(64)(Settings)


class _LossOnlyRegression(Regression):
    compute_scores = Task.compute_scores  # RMSE and R² would take a third of a small epoch.


def fit_stochastic(
    estimator: BaseEstimator,
    X: Any,
    targets: Array,
    sample_weights: Array | None,
    random_state: np.random.RandomState,
    is_incremental: bool,
) -> None:
    """Train the estimator's weights, and update its attributes and `_solver_state`."""
    _prepare_curves(estimator)
    rows, validation = np.arange(len(targets)), None
    if estimator.early_stopping:
        rows, validation = _split_rows(estimator, X, targets, sample_weights, random_state)
    batch_size, sample_count = _get_batch_size(estimator, len(rows)), len(rows)
    epoch_count = 1 if is_incremental else estimator.max_iter
    data = encode_data(X, targets, sample_weights, rows, epoch_count)
    if batch_size == sample_count and not is_incremental:
        data = merge_single_batch(data)
    state = estimator._solver_state if is_incremental else {}
    model = _build_model(estimator, batch_size, epoch_count, state)
    learning_rate = state.get("learning_rate", estimator.learning_rate_init)
    cache = vars(estimator).pop("_backend_cache", None)
    cache = cache if cache and is_incremental else BackendCache()
    trainer = Trainer(
        model,
        data,
        backend_factory=cache.get_backend,
        planner_factory=partial(
            SolverPlanner,
            estimator=estimator,
            random_state=random_state,
            learning_rate=learning_rate,
        ),
    )
    monitor = ConvergenceMonitor(estimator, trainer, validation, sample_count)
    estimator.n_iter_ = 0
    try:
        model = trainer.run([monitor])
        if is_incremental:
            estimator._backend_cache, cache.network = cache, model.network
    except KeyboardInterrupt:
        model = trainer.get_model()
        warnings.warn("Training interrupted by user.", stacklevel=5)
    except DivergedError:
        if not validation:
            raise DivergedError(DIVERGENCE_MESSAGE) from None
        model = trainer.initial_model  # The best epoch's weights are still usable.
        estimator.validation_scores_.append(np.nan)
        warnings.warn(DIVERGENCE_MESSAGE, ConvergenceWarning, stacklevel=5)
    network = monitor.best_network if validation else model.network
    store_network(estimator, network, np.asarray(estimator.coefs_[0]).dtype)
    optimizer_state = model.optimizer_state or OptimizerState(())
    estimator._solver_state = {  # Only built-in types and arrays, so that pickles stay readable.
        "optimizer": model.settings.optimizer,
        "slots": [slot.parameters for slot in optimizer_state.slots],
        "step_count": optimizer_state.step_count,
        "learning_rate": monitor.planner.learning_rate,
        "stale_epoch_count": monitor.stale_epoch_count,
    }
    if estimator.n_iter_ == estimator.max_iter and not (monitor.has_converged or is_incremental):
        warnings.warn(
            f"Stochastic Optimizer: Maximum iterations ({estimator.max_iter}) reached before "
            "convergence; increase max_iter",
            ConvergenceWarning,
            stacklevel=5,
        )


def _prepare_curves(estimator: BaseEstimator) -> None:
    """Reset the curves of a new fit, and those that a change of `early_stopping` now requires."""
    if is_new := not estimator._solver_state:
        estimator.loss_curve_, estimator.best_loss_ = [], None
        estimator.validation_scores_ = estimator.best_validation_score_ = None
    if estimator.early_stopping and (is_new or estimator.validation_scores_ is None):
        estimator.validation_scores_, estimator.best_validation_score_ = [], -np.inf
    if not estimator.early_stopping and estimator.best_loss_ is None:
        estimator.best_loss_ = np.inf


def _split_rows(
    estimator: BaseEstimator,
    X: Any,
    targets: Array,
    weights: Array | None,
    random_state: np.random.RandomState,
) -> tuple[Array, ValidationSet]:
    is_binary = is_classifier(estimator) and estimator.n_outputs_ == 1
    rows, held_out = train_test_split(
        np.arange(len(targets)),
        test_size=estimator.validation_fraction,
        random_state=random_state,
        stratify=targets[:, 0] if is_binary else None,
    )
    if len(held_out) < 2:
        raise ValueError("The validation set is too small; increase validation_fraction")
    return rows, (X[held_out], targets[held_out], None if weights is None else weights[held_out])


def _get_batch_size(estimator: BaseEstimator, sample_count: int) -> int:
    if estimator.batch_size == "auto":
        return min(AUTO_BATCH_SIZE, sample_count)
    if estimator.batch_size > sample_count:
        message = f"`batch_size` exceeds the sample count, and is clipped to {sample_count}"
        warnings.warn(message, stacklevel=6)
    return min(estimator.batch_size, sample_count)


def _build_model(
    estimator: BaseEstimator, batch_size: int, epoch_count: int, state: dict[str, Any]
) -> Model:
    network = build_network(estimator).map_parameters(lambda array: np.asarray(array, np.float32))
    is_nesterov = estimator.solver == "sgd" and estimator.nesterovs_momentum
    settings = _create_settings(
        cost=COST_NAMES[estimator.loss],
        optimizer="nesterov" if is_nesterov else estimator.solver,
        batch=batch_size,
        epochs=min(epoch_count, MAX_COUNT),
    )
    optimizer_state = None
    if state.get("optimizer") == settings.optimizer:
        slots = tuple(map(network.replace_parameters, state["slots"]))
        optimizer_state = OptimizerState(slots, state["step_count"])
    task: Task = create_default_task(estimator.n_outputs_)
    if not is_classifier(estimator):
        task = _LossOnlyRegression(**vars(create_default_task(estimator.n_outputs_, "regression")))
    return Model(network, settings, Preprocessor(network.topology[:1]), task, optimizer_state)
