"""Update rules: pure functions from a parameter, its gradient and its state to new values."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nunn.core.arrays import Array

ADAM_BETAS, ADAM_EPSILON = (0.9, 0.999), 1e-8

Slots = tuple[Array, ...]  # The optimizer's state for one parameter array.


class StepParameters(NamedTuple):
    """The scalars that all parameters share in one update."""

    learning_rate: Any
    momentum: Any
    decay_factor: Any  # Decoupled weight decay.
    l2_penalty: Any  # Coupled weight decay: this times the weight is added to its gradient.
    mean_rate: Any  # Adam's 1 - beta_1 and 1 - beta_2, which float32 holds better than the betas.
    square_rate: Any
    mean_correction: Any  # Adam's bias corrections, of the mean and of the square's root.
    root_correction: Any
    epsilon: Any


BIAS_OVERRIDES = {"decay_factor": 1, "l2_penalty": 0}  # Biases are not regularised.


def sgd(weight: Array, gradient: Array, slots: Slots, step: StepParameters) -> tuple[Array, Slots]:
    change = step.learning_rate * (gradient + step.l2_penalty * weight)
    velocity = step.momentum * slots[0] - change
    return step.decay_factor * weight + velocity, (velocity,)


def nesterov(
    weight: Array, gradient: Array, slots: Slots, step: StepParameters
) -> tuple[Array, Slots]:
    change = step.learning_rate * (gradient + step.l2_penalty * weight)
    velocity = step.momentum * slots[0] - change
    return step.decay_factor * weight + step.momentum * velocity - change, (velocity,)


def adam(weight: Array, gradient: Array, slots: Slots, step: StepParameters) -> tuple[Array, Slots]:
    gradient = gradient + step.l2_penalty * weight
    mean = slots[0] + step.mean_rate * (gradient - slots[0])
    square = slots[1] + step.square_rate * (gradient * gradient - slots[1])
    root = step.root_correction * np.sqrt(square)
    change = step.learning_rate * step.mean_correction * mean / (root + step.epsilon)
    return step.decay_factor * weight - change, (mean, square)


class Optimizer(NamedTuple):
    rule: Callable[[Array, Array, Slots, StepParameters], tuple[Array, Slots]]
    slot_count: int
    default_learning_rate: float


OPTIMIZERS = {
    "sgd": Optimizer(sgd, slot_count=1, default_learning_rate=0.025),
    "adam": Optimizer(adam, slot_count=2, default_learning_rate=0.001),
    "nesterov": Optimizer(nesterov, slot_count=1, default_learning_rate=0.025),
}


def build_step_parameters(
    learning_rates: Array,
    step_count: int = 0,
    *,
    momentum: float = 0,
    weight_decay: float = 0,
    l2_penalty: float = 0,
    betas: tuple[float, float] = ADAM_BETAS,
) -> Array:
    """Return a row of `StepParameters` for each update that follows `step_count` earlier ones."""
    step_numbers = step_count + np.arange(1, len(learning_rates) + 1)
    # Clamp the exponent: below -40 it has no effect, and underflow is slow.
    mean_correction, square_correction = (
        -1 / np.expm1(np.maximum(step_numbers * np.log(max(beta, 1e-30)), -40)) for beta in betas
    )
    columns = StepParameters(
        learning_rates,
        momentum,
        1 - learning_rates * weight_decay,
        l2_penalty,
        1 - betas[0],
        1 - betas[1],
        mean_correction,
        np.sqrt(square_correction),
        ADAM_EPSILON,
    )
    steps = np.empty((len(learning_rates), len(columns)))
    for index, column in enumerate(columns):
        steps[:, index] = column
    return steps
