"""`MLPClassifier`: labels to targets, and logits to labels and probabilities."""

from typing import Any, Self

import numpy as np
from scipy import sparse, special
from sklearn import neural_network
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import unique_labels

from nunn.core.activations import softmax
from nunn.core.arrays import Array, iterate_blocks
from nunn.neural_network.base import MLPMixin, supports_partial_fit


class MLPClassifier(MLPMixin, neural_network.MLPClassifier):
    """`sklearn.neural_network.MLPClassifier`, trained by nunn. See that class's parameters."""

    __module__ = "nunn.neural_network"  # Pickles refer to the public name.

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train until convergence or for `max_iter` iterations."""
        return self._fit_labels(X, y, sample_weight, None, is_incremental=False)

    @available_if(supports_partial_fit)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch. The first call requires `classes`, which lists every label."""
        if classes is not None:
            classes = _find_classes(np.asarray(classes))
        if not hasattr(self, "classes_"):
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
        elif classes is not None and not np.array_equal(classes, self.classes_):
            raise ValueError(f"classes={classes!r} differs from the earlier {self.classes_!r}")
        return self._fit_labels(X, y, sample_weight, classes, is_incremental=True)

    def predict(self, X: Any) -> Array:
        """Return a label per sample or, for multi-label targets, a row of 0s and 1s."""
        logits = self._compute_logits(X)
        if self.n_outputs_ == 1:
            return self.classes_.take(logits[:, 0] > 0, mode="clip")  # There may be one class.
        if self.out_activation_ == "softmax":
            return self.classes_[logits.argmax(axis=1)]
        indicators = (logits > 0).astype(int)
        return sparse.csr_matrix(indicators) if self._has_sparse_labels else indicators

    def predict_proba(self, X: Any) -> Array:
        """Return a probability per sample for each of `classes_`."""
        values = self._compute_logits(X)
        if self.out_activation_ == "softmax":
            for block in iterate_blocks(len(values), self.n_outputs_, 2**15):
                # NumPy reduces across short rows faster in column-major order.
                values[block] = softmax(np.asfortranarray(values[block]))
            return values
        special.expit(values, out=values)
        return np.hstack([1 - values, values]) if self.n_outputs_ == 1 else values

    def _fit_labels(
        self, X: Any, y: Any, sample_weight: Any, classes: Array | None, is_incremental: bool
    ) -> Self:
        is_new = self._begin_fit(is_incremental)
        X, y = self._validate_training_data(X, y, is_new)
        labels = _find_classes(y)
        if is_new:
            self.classes_: Array = labels if classes is None else classes
            is_binary = y.ndim == 1 and len(self.classes_) <= 2
            self.n_outputs_ = 1 if is_binary else len(self.classes_)
            self.out_activation_ = "logistic" if is_binary or y.ndim == 2 else "softmax"
            self._has_sparse_labels = sparse.issparse(y)
        label_set, class_set = set(labels.tolist()), set(self.classes_.tolist())
        if not label_set <= class_set or (self.warm_start and label_set != class_set):
            prefix = "warm_start requires the same classes in each fit: " * bool(self.warm_start)
            raise ValueError(f"{prefix}y has classes {labels}, but `classes_` is {self.classes_}")
        if y.ndim == 2:
            targets = (y.toarray() if sparse.issparse(y) else y) > 0
        else:
            indices = np.searchsorted(self.classes_, y).astype(np.int32)
            targets = indices[:, None] if self.n_outputs_ == 1 else indices
        self._fit_targets(X, targets, sample_weight, is_new, is_incremental)
        return self


def _find_classes(y: Any) -> Array:
    """Return the sorted labels, or the column indices of multi-label targets."""
    if y.ndim == 2:
        return LabelBinarizer().fit(y).classes_
    return np.unique(y) if y.dtype.kind in "biuU" else unique_labels(y)
