"""Activation functions, each beside its derivative.

NumPy calls these on arrays with a row per sample; the other back ends and the ONNX export trace
the same functions (`core.tracing`). To add one, write the pair and list it in `ACTIVATIONS`.

A `backward` function maps dLoss/da to dLoss/dz, where `z` is the pre-activation and a = f(z).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nunn.core.arrays import Array

NEGATIVE_SLOPE = 0.01


def sigmoid(z: Array) -> Array:
    # Clamp -z to 80: exp overflows float32 above 88.
    return 1 / (1 + np.exp(np.minimum(-z, 80)))


def sigmoid_backward(z: Array, a: Array, gradient: Array) -> Array:
    return gradient * a * (1 - a)


def tanh(z: Array) -> Array:
    return np.tanh(z)


def tanh_backward(z: Array, a: Array, gradient: Array) -> Array:
    return gradient * (1 - a * a)


def relu(z: Array) -> Array:
    return np.maximum(z, 0)


def relu_backward(z: Array, a: Array, gradient: Array) -> Array:
    return np.where(a > 0, gradient, 0)


def leaky_relu(z: Array) -> Array:
    return np.where(z > 0, z, NEGATIVE_SLOPE * z)


def leaky_relu_backward(z: Array, a: Array, gradient: Array) -> Array:
    return np.where(a > 0, gradient, NEGATIVE_SLOPE * gradient)


def gelu(z: Array) -> Array:
    return z * _compute_normal_cdf(z)


def gelu_backward(z: Array, a: Array, gradient: Array) -> Array:
    return gradient * (_compute_normal_cdf(z) + z * _compute_normal_pdf(z))


def silu(z: Array) -> Array:
    return z * sigmoid(z)


def silu_backward(z: Array, a: Array, gradient: Array) -> Array:
    return gradient * (a + sigmoid(z) * (1 - a))


def linear(z: Array) -> Array:
    return z


def linear_backward(z: Array, a: Array, gradient: Array) -> Array:
    return gradient


def exp(z: Array) -> Array:
    return np.exp(np.minimum(np.maximum(z, -80), 80))


def exp_backward(z: Array, a: Array, gradient: Array) -> Array:
    return gradient * a


def softmax(z: Array) -> Array:
    # Softmax is invariant to a shift of the row; subtracting the maximum prevents overflow.
    powers = np.exp(z - z.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def softmax_backward(z: Array, a: Array, gradient: Array) -> Array:
    # The product with the full Jacobian, diag(a) - a aᵀ, which is never materialised.
    return a * (gradient - (a * gradient).sum(axis=-1, keepdims=True))


def _compute_normal_pdf(z: Array) -> Array:
    return 0.3989422804 * np.exp(np.maximum(-0.5 * z * z, -80))


def _compute_normal_cdf(z: Array) -> Array:
    # NumPy has no erf. Abramowitz and Stegun's formula 26.2.17 is within 7.5e-8 of it.
    t = 1 / (1 + 0.2316419 * abs(z))
    series = 0.31938153 + t * (
        -0.356563782 + t * (1.781477937 + t * (t * 1.330274429 - 1.821255978))
    )
    tail = _compute_normal_pdf(z) * t * series
    return np.where(z > 0, 1 - tail, tail)


class Activation(NamedTuple):
    forward: Callable[[Array], Array]
    backward: Callable[[Array, Array, Array], Array]
    initializer: str = "glorot"  # What `init="auto"` selects.
    gain: float = 1  # The factor by which `init="auto"` scales Glorot weights.
    is_output_only: bool = False
    onnx_operator: str | None = None  # An equivalent operator; None exports the traced `forward`.


ACTIVATIONS = {
    # The sigmoid's derivative at 0 is 1/4, so a gain of 4 preserves the signal's variance.
    "sigmoid": Activation(sigmoid, sigmoid_backward, gain=4, onnx_operator="Sigmoid"),
    "tanh": Activation(tanh, tanh_backward),
    "relu": Activation(relu, relu_backward, "he", onnx_operator="Relu"),
    "leaky_relu": Activation(leaky_relu, leaky_relu_backward, "he", onnx_operator="LeakyRelu"),
    "gelu": Activation(gelu, gelu_backward, "he"),
    "silu": Activation(silu, silu_backward, "he"),
    "linear": Activation(linear, linear_backward),
    "exp": Activation(exp, exp_backward, is_output_only=True),
    "softmax": Activation(softmax, softmax_backward, is_output_only=True, onnx_operator="Softmax"),
}
HIDDEN_ACTIVATIONS = tuple(name for name in ACTIVATIONS if not ACTIVATIONS[name].is_output_only)
