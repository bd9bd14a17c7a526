"""Loss functions: a term per output, and the output layer's delta (dLoss/dz).

The option that selects one is `cost`, as in nuNN.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from nunn.core.activations import ACTIVATIONS
from nunn.core.arrays import Array
from nunn.errors import SettingsError

# Bounds the loss of a confident mistake. The float64 value is nuNN's; in float32, 1 - a rounds to
# 0 so early that the smallest normal number would overstate the loss.
MIN_PROBABILITY = {np.float64: float(np.finfo(np.float64).tiny), np.float32: 1e-12}


def mse(a: Array, target: Array, activation: str) -> Array:
    residual = a - target
    return 0.5 * residual * residual


def mse_delta(z: Array, a: Array, target: Array, activation: str) -> Array:
    return ACTIVATIONS[activation].backward(z, a, a - target)


def cross_entropy(a: Array, target: Array, activation: str) -> Array:
    """Categorical for softmax, and otherwise binary."""
    terms = -target * _compute_safe_log(np.minimum(a, 1))
    if activation == "softmax":
        return terms
    return terms - (1 - target) * _compute_safe_log(np.minimum(1 - a, 1))


def poisson(a: Array, target: Array, activation: str) -> Array:
    """Half the Poisson deviance."""
    return target * (_compute_safe_log(target) - _compute_safe_log(a)) - target + a


def canonical_link_delta(z: Array, a: Array, target: Array, activation: str) -> Array:
    # The derivative of the logarithm cancels that of the matching activation.
    return a - target


def _compute_safe_log(values: Array) -> Array:
    is_float64 = isinstance(values, np.ndarray) and values.dtype == np.float64
    return np.log(np.maximum(values, MIN_PROBABILITY[np.float64 if is_float64 else np.float32]))


class Loss(NamedTuple):
    terms: Callable[[Array, Array, str], Array]  # One per output. This and `delta` are traceable.
    delta: Callable[[Array, Array, Array, str], Array]
    output_activations: Collection[str]  # Those for which `delta` is the gradient of the terms.

    def get_divisor(self, activation: str, output_count: int) -> int:
        """As in nuNN, binary cross-entropy is reported as the mean over the outputs."""
        return output_count if self.terms is cross_entropy and activation != "softmax" else 1

    def value(self, a: Array, target: Array, activation: str) -> Array:
        """Return the reported loss of each sample."""
        total = np.einsum("...i->...", self.terms(a, target, activation))
        return total / self.get_divisor(activation, a.shape[-1])


LOSSES = {
    "mse": Loss(mse, mse_delta, ACTIVATIONS),
    "cross_entropy": Loss(cross_entropy, canonical_link_delta, ("sigmoid", "softmax")),
    "poisson": Loss(poisson, canonical_link_delta, ("exp",)),
}


def check_loss(cost: str, output_activation: str) -> None:
    """Raise unless `cost` can be trained with `output_activation`."""
    if output_activation not in (supported := LOSSES[cost].output_activations):
        raise SettingsError(
            f"`cost` {cost} requires `output_activation` {' or '.join(supported)}, "
            f"not {output_activation}; change one of them"
        )


def expand_targets(targets: Array, output_count: int, dtype: np.dtype) -> Array:
    """Return a row of target outputs per sample. Class indices become one-hot rows."""
    if targets.ndim == 2:
        return targets.astype(dtype, copy=False)
    rows = np.zeros((len(targets), output_count), dtype)
    rows[np.arange(len(targets)), targets] = 1
    return rows


def get_smoothing_coefficients(label_smoothing: float, class_count: int) -> tuple[float, float]:
    """Return (scale, offset) such that a smoothed target is scale * target + offset."""
    return 1 - label_smoothing, label_smoothing / class_count
