"""`MLPRegressor`: targets are used as they are, without scaling."""

from typing import Any, Self

import numpy as np
from sklearn import neural_network
from sklearn.utils.metaestimators import available_if

from nunn.core.arrays import Array
from nunn.neural_network.base import MLPMixin, supports_partial_fit


class MLPRegressor(MLPMixin, neural_network.MLPRegressor):
    """`sklearn.neural_network.MLPRegressor`, trained by nunn. See that class's parameters."""

    __module__ = "nunn.neural_network"  # Pickles refer to the public name.

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train until convergence or for `max_iter` iterations."""
        return self._fit_values(X, y, sample_weight, is_incremental=False)

    @available_if(supports_partial_fit)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch."""
        return self._fit_values(X, y, sample_weight, is_incremental=True)

    def predict(self, X: Any) -> Array:
        """Return a value per sample or, for several outputs, a row per sample."""
        values = self._compute_logits(X)
        if self.out_activation_ == "exp":
            np.exp(values, out=values)
        return values[:, 0] if values.shape[1] == 1 else values

    def _fit_values(self, X: Any, y: Any, sample_weight: Any, is_incremental: bool) -> Self:
        is_new = self._begin_fit(is_incremental)
        X, y = self._validate_training_data(X, y, is_new, y_numeric=True)
        targets = y.reshape(len(y), -1)
        if self.loss == "poisson" and targets.min() < 0:
            raise ValueError("loss='poisson' requires non-negative targets; y has negative values")
        if is_new:
            self.n_outputs_ = targets.shape[1]
            self.out_activation_ = "exp" if self.loss == "poisson" else "identity"
        self._fit_targets(X, targets, sample_weight, is_new, is_incremental)
        return self
