"""Converts between scikit-learn's `coefs_` and a `Network`, and computes its logits."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from nunn.backends.cpu.backend import create_predictor
from nunn.backends.cpu.predictor import CpuPredictor
from nunn.backends.cpu_count import count_available_cpus
from nunn.backends.protocol import Predictor
from nunn.core.activations import ACTIVATIONS
from nunn.core.arrays import Array, iterate_blocks
from nunn.core.losses import LOSSES
from nunn.core.network import Layer, Network, count_weights
from nunn.core.settings import Settings

ACTIVATION_NAMES = {"identity": "linear", "logistic": "sigmoid"}  # The others have nunn's names.
COST_NAMES = {"log_loss": "cross_entropy", "squared_error": "mse", "poisson": "poisson"}
DEFAULT_SETTINGS = Settings()

# Costs are in multiply-adds. Below these sizes, building a predictor takes longer than it saves.
MIN_KERNEL_ROW_COUNT, MIN_KERNEL_OPERATIONS = 256, 75 * 10**7
ACTIVATION_OPERATIONS = 1000  # What the kernels save per neuron, relative to a weight.
MIN_SPARSE_THREAD_OPERATIONS, MAX_SPARSE_BLOCK_ROWS = 4 * 10**6, 1024
KERNEL_BLOCK_ELEMENTS = 2**20
NUMPY_BLOCK_ELEMENTS = 2**17  # A block's temporary arrays stay in the cache.
MAX_CACHED_PREDICTORS, MAX_CACHED_WEIGHTS = 4, 10**6

# By architecture. A caller removes the one that it uses, so threads never share one.
_idle_predictors: dict[object, CpuPredictor] = {}


def build_network(estimator: BaseEstimator) -> Network:
    """Return views of the estimator's weights."""
    names = [estimator.activation] * (len(estimator.coefs_) - 1) + [estimator.out_activation_]
    layers = zip(estimator.coefs_, estimator.intercepts_, names, strict=True)
    return Network(
        tuple(Layer(np.asarray(w).T, b, ACTIVATION_NAMES.get(name, name)) for w, b, name in layers)
    )


def store_network(estimator: BaseEstimator, network: Network, dtype: np.dtype) -> None:
    estimator.coefs_ = [layer.weights.T.astype(dtype, order="C") for layer in network.layers]
    estimator.intercepts_ = [layer.biases.astype(dtype) for layer in network.layers]


def get_loss_factor(estimator: BaseEstimator) -> float:
    """Return the factor from nunn's reported loss to scikit-learn's."""
    output_count = estimator.n_outputs_
    if estimator.loss == "squared_error":
        return 1 / output_count
    activation = ACTIVATION_NAMES.get(estimator.out_activation_, estimator.out_activation_)
    return LOSSES[COST_NAMES[estimator.loss]].get_divisor(activation, output_count)


def compute_logits(network: Network, X: Any) -> Array:
    """Return the output layer's pre-activations, in the dtype that scikit-learn would use.

    Callers apply the activation in that dtype, so probabilities near 0 and 1 keep their order.
    """
    *hidden_layers, last = network.layers
    network = Network((*hidden_layers, replace(last, activation="linear")))
    topology, row_count = network.topology, X.shape[0]
    logits = np.empty((row_count, topology[-1]), np.result_type(X.dtype, network.dtype))
    if not isinstance(X, np.ndarray):
        _run_sparse(network, X.tocsr(), logits)
        return logits
    row_operations = count_weights(topology) + ACTIVATION_OPERATIONS * sum(topology[1:])
    if row_count >= MIN_KERNEL_ROW_COUNT and row_count * row_operations >= MIN_KERNEL_OPERATIONS:
        _run_kernels(network, X, logits)
        if np.isfinite(logits).all():  # Otherwise the values exceed float32's range.
            return logits
    for block in iterate_blocks(row_count, max(topology[1:]), NUMPY_BLOCK_ELEMENTS):
        logits[block] = _run_numpy(network, X[block])
    return logits


def _run_numpy(network: Network, X: Any) -> Array:
    values = X
    for layer in network.layers:
        values = values @ layer.weights.T
        values += layer.biases
        if layer.activation == "relu":  # Allocating the result would take longer than computing it.
            np.maximum(values, 0, out=values)
        else:
            values = ACTIVATIONS[layer.activation].forward(values)
    return values


def _run_sparse(network: Network, X: Any, outputs: Array) -> None:
    """SciPy's product has one thread, but it releases the GIL."""
    max_thread_count = X.nnz * network.topology[1] // MIN_SPARSE_THREAD_OPERATIONS
    if max_thread_count < 2:
        outputs[:] = _run_numpy(network, X)
        return
    thread_count = min(max_thread_count, count_available_cpus())
    blocks = iterate_blocks(
        len(outputs), 1, min(-(-len(outputs) // thread_count), MAX_SPARSE_BLOCK_ROWS)
    )

    def run_block(block: slice) -> None:
        outputs[block] = _run_numpy(network, X[block])

    with ThreadPoolExecutor(thread_count) as executor:
        list(executor.map(run_block, blocks))


def _run_kernels(network: Network, X: Array, outputs: Array) -> None:
    """Building a predictor takes longer than 1,000 rows, so an idle one gets the new weights."""
    key = network.topology, network.activations
    with np.errstate(over="ignore"):
        predict: Predictor
        if idle := _idle_predictors.pop(key, None):
            idle.set_network(network)
            predict = idle
        else:
            predict = create_predictor(network, DEFAULT_SETTINGS)
        for block in iterate_blocks(len(X), X.shape[1], KERNEL_BLOCK_ELEMENTS):
            outputs[block] = predict(np.ascontiguousarray(X[block], np.float32))
    if isinstance(predict, CpuPredictor) and count_weights(key[0]) <= MAX_CACHED_WEIGHTS:
        if len(_idle_predictors) >= MAX_CACHED_PREDICTORS:
            _idle_predictors.clear()
        _idle_predictors[key] = predict
