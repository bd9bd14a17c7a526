"""Metrics of a network's outputs against encoded targets."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nunn.core.arrays import Array, iterate_blocks
from nunn.core.losses import LOSSES, expand_targets

DECISION_THRESHOLD = 0.5


@dataclass(frozen=True)
class Scores:
    """Means over a set of samples. Model files store these fields by name."""

    sample_count: int
    error_count: int  # Samples with any wrong label; 0 for a regression.
    loss: float  # The value of the model's `cost`.
    mse: float
    cross_entropy: float  # 0 for a regression.
    # For a regression only, in the target's own units.
    rmse: float | None = None
    mae: float | None = None
    r2: float | None = None

    @property
    def error_rate(self) -> float:
        return self.error_count / self.sample_count

    @property
    def error(self) -> float:
        """The metric that ranks models: `rmse` for a regression, otherwise `error_rate`."""
        return self.error_rate if self.rmse is None else self.rmse


class MetricSpec(NamedTuple):
    output_activation: str
    cost: str
    is_regression: bool = False

    @property
    def loss_names(self) -> tuple[str, ...]:
        """The losses that are summed."""
        reported = ("mse",) if self.is_regression else ("mse", "cross_entropy")
        return tuple(dict.fromkeys((*reported, self.cost)))


@dataclass(eq=False)
class MetricSums:
    """Sums over samples, which a back end computes and a `Task` turns into `Scores`."""

    sample_count: int
    error_count: int
    losses: dict[str, float]  # For each of `MetricSpec.loss_names`; weighted, if there are weights.
    residuals: Array  # For a regression: [squared or absolute, output]. Otherwise zeros.

    def add(self, other: "MetricSums") -> "MetricSums":
        return MetricSums(
            self.sample_count + other.sample_count,
            self.error_count + other.error_count,
            {name: value + other.losses[name] for name, value in self.losses.items()},
            self.residuals + other.residuals,
        )


def compute_metric_sums(
    outputs: Array, targets: Array, spec: MetricSpec, sample_weights: Array | None = None
) -> MetricSums:
    """`targets` has a class index per sample, or a row of target outputs per sample."""
    sample_count, output_count = outputs.shape
    losses = dict.fromkeys(spec.loss_names, 0.0)
    sums = MetricSums(sample_count, 0, losses, np.zeros((2, output_count)))
    for block in iterate_blocks(sample_count, output_count, 2**16):
        actual = outputs[block]
        expected = expand_targets(targets[block], output_count, actual.dtype)
        for name in losses:
            values = LOSSES[name].value(actual, expected, spec.output_activation)
            if sample_weights is not None:
                values = values * sample_weights[block]
            losses[name] += float(values.sum(dtype=float))
        if spec.is_regression:
            residuals = np.abs(actual - expected, dtype=float)
            sums.residuals += np.einsum("ij,ij->j", residuals, residuals), residuals.sum(axis=0)
        elif targets.ndim == 1:
            sums.error_count += int(np.count_nonzero(actual.argmax(axis=1) != targets[block]))
        else:
            is_wrong = (actual > DECISION_THRESHOLD) != (expected > DECISION_THRESHOLD)
            sums.error_count += int(np.count_nonzero(is_wrong.any(axis=1)))
    return sums


def compute_confusion_matrix(expected: Array, predicted: Array, class_count: int) -> Array:
    """Count class indices, with a row per expected class and a column per predicted one."""
    cells = expected.astype(np.intp) * class_count + predicted
    return np.bincount(cells, minlength=class_count**2).reshape(class_count, class_count)
