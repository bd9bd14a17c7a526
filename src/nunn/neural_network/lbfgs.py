"""The `lbfgs` solver: SciPy's L-BFGS-B over the float64 gradients of `core.backprop`."""

import warnings
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from scipy import optimize
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController

from nunn.core import backprop
from nunn.core.arrays import Array, iterate_blocks
from nunn.core.losses import LOSSES, expand_targets
from nunn.core.network import Network
from nunn.neural_network.network import COST_NAMES, build_network, get_loss_factor, store_network

MIN_BLOCK_ELEMENTS = 2**14  # A block's temporary arrays stay in the cache.
MIN_THREADED_OPERATIONS = 10**8  # Samples x parameters. Finding the BLAS libraries takes 10 ms.


class Objective:
    """The mean loss plus the L2 term, as a function of all parameters in one vector."""

    def __init__(
        self, estimator: BaseEstimator, X: Any, targets: Array, sample_weights: Array | None
    ) -> None:
        self._network, self._cost = build_network(estimator), COST_NAMES[estimator.loss]
        parameters, topology = self._network.parameters, self._network.topology
        self.initial_vector = np.concatenate([np.ravel(p) for p in parameters], dtype=float)
        ends = np.cumsum([np.size(array) for array in parameters]).tolist()
        self._layout = list(zip([0, *ends], ends, map(np.shape, parameters), strict=False))
        self._weight_sum = len(targets) if sample_weights is None else sample_weights.sum()
        self._penalty = estimator.alpha / self._weight_sum
        X = X.astype(float, copy=False)
        targets = expand_targets(targets, topology[-1], np.dtype(float))
        # Each block also passes over all of the weights, so a block is at least that large.
        element_count = max(MIN_BLOCK_ELEMENTS, 4 * len(self.initial_vector))
        self._blocks = [
            (X[block], targets[block], None if sample_weights is None else sample_weights[block])
            for block in iterate_blocks(len(targets), max(topology[1:]), element_count)
        ]

    def unpack(self, vector: Array) -> Network:
        views = [vector[start:end].reshape(shape) for start, end, shape in self._layout]
        return self._network.replace_parameters(views)

    def compute_l2_term(self, network: Network) -> float:
        squared_sum = sum(np.vdot(layer.weights, layer.weights) for layer in network.layers)
        return self._penalty / 2 * squared_sum

    def compute_value_and_gradient(self, vector: Array) -> tuple[float, Array]:
        network, loss_sum = self.unpack(vector), 0.0
        gradient = self._penalty * vector
        totals = self.unpack(gradient).parameters
        for biases in totals[1::2]:
            biases[:] = 0
        for inputs, targets, weights in self._blocks:
            values = backprop.forward(network, inputs)
            terms = LOSSES[self._cost].terms(
                values[-1].activations, targets, network.layers[-1].activation
            )
            loss_sum += terms.sum() if weights is None else (weights @ terms).sum()
            deltas = backprop.compute_deltas(network, values, targets, self._cost)
            means = backprop.compute_gradients(network, values, deltas, weights).parameters
            for total, mean in zip(totals, means, strict=True):
                total += mean * (len(targets) / self._weight_sum)
        return loss_sum / self._weight_sum + self.compute_l2_term(network), gradient


def fit_lbfgs(
    estimator: BaseEstimator, X: Any, targets: Array, sample_weights: Array | None
) -> None:
    objective = Objective(estimator, X, targets, sample_weights)
    is_large = len(targets) * len(objective.initial_vector) >= MIN_THREADED_OPERATIONS
    options = {"maxiter": estimator.max_iter, "maxfun": estimator.max_fun, "gtol": estimator.tol}
    with _limit_scipy_blas_threads() if is_large else nullcontext():
        result = optimize.minimize(
            objective.compute_value_and_gradient,
            objective.initial_vector,
            method="L-BFGS-B",
            jac=True,
            options=options,
        )
    if not np.isfinite(result.x).all():
        raise ValueError("lbfgs produced non-finite parameter weights; scale the inputs")
    if result.status:
        warnings.warn(
            f"lbfgs failed to converge after {result.nit} iteration(s): {result.message}; "
            "increase max_iter or scale the inputs",
            ConvergenceWarning,
            stacklevel=5,
        )
    network = objective.unpack(result.x)
    store_network(estimator, network, network.dtype)
    estimator.n_iter_, estimator.loss_ = min(result.nit, estimator.max_iter), result.fun
    if estimator.loss == "squared_error":  # scikit-learn reports the mean over the outputs.
        l2_term = objective.compute_l2_term(network)
        estimator.loss_ = (result.fun - l2_term) * get_loss_factor(estimator) + l2_term


def _limit_scipy_blas_threads() -> AbstractContextManager[object]:
    """SciPy's wheels bundle a second OpenBLAS, whose idle threads spin and slow down NumPy's."""
    controller = ThreadpoolController()
    paths = [library.filepath for library in controller.lib_controllers]
    scipy_paths = [path for path in paths if Path(path).parent.name == "scipy.libs"]
    return controller.select(filepath=scipy_paths).limit(limits=1)
