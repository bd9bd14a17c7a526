"""Learning rate schedules: a factor for the rate, as `progress` goes from 0 to 1."""

from collections.abc import Callable

import numpy as np

from nunn.core.arrays import Array

WARMUP_FRACTION = 0.15
INITIAL_FACTOR = 0.04


def constant(progress: Array) -> Array:
    return np.ones_like(progress)


def step(progress: Array) -> Array:
    return 0.1 ** np.floor(3 * progress)


def linear(progress: Array) -> Array:
    return 1 - progress


def cosine(progress: Array) -> Array:
    return (1 + np.cos(np.pi * progress)) / 2


def one_cycle(progress: Array) -> Array:
    return np.interp(progress, [0, WARMUP_FRACTION, 1], [INITIAL_FACTOR, 1, 0])


SCHEDULES: dict[str, Callable[[Array], Array]] = {
    schedule.__name__: schedule for schedule in (constant, step, linear, cosine, one_cycle)
}
