"""The base of the classifier and the regressor: input validation, initial weights and fitting."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from nunn.core.arrays import Array
from nunn.estimators.sample_weights import validate_sample_weights
from nunn.neural_network.lbfgs import fit_lbfgs
from nunn.neural_network.network import build_network, compute_logits
from nunn.neural_network.stochastic import fit_stochastic

FLOAT_DTYPES = (np.float64, np.float32)
SPARSE_FORMATS = ["csr", "csc"]
PLAIN_TYPES = (np.ndarray, sparse.csr_array, sparse.csr_matrix)


class MLPMixin(BaseEstimator):
    """Replaces the computation of scikit-learn's classes, which supply the parameters and tags.

    `coefs_` and `intercepts_` are the only copy of the weights, so callers may modify them.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {name: v for name, v in super().__getstate__().items() if name != "_backend_cache"}

    def _fit_targets(
        self, X: Any, targets: Array, sample_weight: Any, is_new: bool, is_incremental: bool
    ) -> None:
        """`targets` are int32 class indices, or a row of target outputs per sample."""
        if sample_weight is not None:
            sample_weight = validate_sample_weights(sample_weight, len(targets))
        random_state = check_random_state(self.random_state)
        if is_new:
            self._initialize_attributes(X.shape[1], X.dtype, random_state)
        elif targets.ndim == 2 and targets.shape[1] != self.n_outputs_:
            raise ValueError(f"y has {targets.shape[1]} output(s), not {self.n_outputs_} as before")
        X = X if isinstance(X, np.ndarray) else X.tocsr()
        if self.solver == "lbfgs":
            fit_lbfgs(self, X, targets, sample_weight)
        else:
            fit_stochastic(self, X, targets, sample_weight, random_state, is_incremental)

    def _begin_fit(self, is_incremental: bool) -> bool:
        """Validate the parameters, and return whether the weights are to be initialised."""
        is_fitted = hasattr(self, "coefs_")
        if not (is_fitted and is_incremental) and not get_config()["skip_parameter_validation"]:
            self._validate_params()
        if is_incremental and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        return not (is_fitted and (is_incremental or self.warm_start))

    def _initialize_attributes(
        self, feature_count: int, dtype: np.dtype, random_state: np.random.RandomState
    ) -> None:
        sizes = self.hidden_layer_sizes
        sizes = list(sizes) if hasattr(sizes, "__iter__") else [sizes]
        if any(size <= 0 for size in sizes):
            raise ValueError(f"hidden_layer_sizes must be > 0, got {sizes}.")
        # Glorot's uniform limits, drawn in scikit-learn's order so that a seed gives the same.
        variance_factor, parameters = 2 if self.activation == "logistic" else 6, []
        for shape in pairwise([feature_count, *sizes, self.n_outputs_]):
            limit = np.sqrt(variance_factor / sum(shape))
            parameters += [random_state.uniform(-limit, limit, s) for s in (shape, shape[1])]
        parameters = [array.astype(dtype, copy=False) for array in parameters]
        self.coefs_, self.intercepts_ = parameters[::2], parameters[1::2]
        self.n_layers_, self.n_iter_, self.t_ = len(sizes) + 2, 0, 0
        self._solver_state: dict[str, Any] = {}

    def _validate_training_data(self, X: Any, y: Any, is_new: bool, **options: Any) -> Any:
        is_vector = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuf"
        is_plain = is_vector and self._is_plain_matrix(X, is_new) and X.dtype in FLOAT_DTYPES
        if is_plain and X.shape[0] == len(y) and np.isfinite(y).all():
            self.n_features_in_: int = X.shape[1]
            return X, y
        options |= {"accept_sparse": SPARSE_FORMATS, "dtype": FLOAT_DTYPES, "multi_output": True}
        X, y = validate_data(self, X, y, reset=is_new, **options)
        return X, column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y

    def _compute_logits(self, X: Any) -> Array:
        if not hasattr(self, "coefs_"):
            check_is_fitted(self, "coefs_")
        if not self._is_plain_matrix(X, is_new=False):
            X = validate_data(self, X, accept_sparse=SPARSE_FORMATS, reset=False)
        return compute_logits(build_network(self), X)

    def _is_plain_matrix(self, X: Any, is_new: bool) -> bool:
        """Whether `validate_data`, which takes longer than a small batch, would accept X as is."""
        if type(X) not in PLAIN_TYPES or X.ndim != 2 or X.dtype.kind not in "iuf" or not X.size:
            return False
        if hasattr(self, "feature_names_in_"):
            return False
        if not is_new and X.shape[1] != getattr(self, "n_features_in_", X.shape[1]):
            return False
        if X.dtype.kind != "f" or get_config()["assume_finite"]:
            return True
        with np.errstate(all="ignore"):
            total = np.einsum("ij->", X) if type(X) is np.ndarray else X.data.sum()
        return bool(np.isfinite(total))


def supports_partial_fit(estimator: BaseEstimator) -> bool:
    if estimator.solver == "lbfgs":
        raise AttributeError("partial_fit requires solver='adam' or solver='sgd', not 'lbfgs'")
    return True
