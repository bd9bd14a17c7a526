"""scikit-learn estimators with nunn's own options, for pipelines and searches."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from nunn.core.arrays import Array
from nunn.estimators import MatrixMlp
from nunn.estimators.inputs import to_numeric_array
from nunn.estimators.sample_weights import merge_duplicate_rows, validate_sample_weights
from nunn.extras import import_optional
from nunn.training.setup import ModelSpec

import_optional("sklearn", "scikit-learn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

VALIDATION_OPTIONS = {"accept_sparse": "csr", "allow_nd": True}
# These suit a small table, on which nuNN's defaults take too few steps.
DEFAULTS: dict[str, Any] = {
    "hidden_layers": (100,),
    "activation": "relu",
    "output_activation": "softmax",
    "cost": "cross_entropy",
    "optimizer": "adam",
    "batch": 32,
    "epochs": 200,
}


class _MlpEstimator(BaseEstimator):
    def __init__(
        self,
        hidden_layers: Sequence[int] | int | None = None,
        *,
        preset: str | None = None,
        activation: str | None = None,
        output_activation: str | None = None,
        cost: str | None = None,
        optimizer: str | None = None,
        learning_rate: float | None = None,
        momentum: float | None = None,
        epochs: int | None = None,
        batch: int | None = None,
        init: str | None = None,
        schedule: str | None = None,
        weight_decay: float | None = None,
        dropout: float | None = None,
        label_smoothing: float | None = None,
        augment: float | None = None,
        l2_penalty: float | None = None,
        downsample: int | None = None,
        hard_mining: float | None = None,
        weight_averaging: float | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        validation: float | None = None,
        patience: int | None = None,
        keep: str | None = None,
        threads: int | None = None,
        backend: str | None = None,
        device: str | None = None,
        input_scale: float | None = None,
        random_state: int | np.random.RandomState | None = None,
        warm_start: bool = False,
        verbose: int = False,
    ) -> None:
        # scikit-learn requires every parameter to be named above and stored unmodified.
        for name, value in dict(locals()).items():
            if name != "self":
                setattr(self, name, value)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        return tags

    @property
    def _is_new_fit(self) -> bool:
        return not (self.warm_start and hasattr(self, "model_"))

    def _fit_model(self, X: Any, y: Array, sample_weight: Any, task: str) -> None:
        options = self.get_params()
        seed, input_scale = options.pop("random_state"), options.pop("input_scale")
        del options["warm_start"]
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(10**9)
        spec = ModelSpec({"seed": seed}, DEFAULTS, input_scale=input_scale)
        model = MatrixMlp.from_spec(spec) if self._is_new_fit else self.model_
        weights = None if sample_weight is None else validate_sample_weights(sample_weight, len(y))
        is_single_batch = len(y) <= min(DEFAULTS["batch"], self.batch or len(y))
        if is_single_batch and not self.validation:
            X, y, weights = _merge_single_batch(to_numeric_array(X), y, weights, task)
        self.history_ = model.fit(X, y, sample_weight=weights, task=task, progress=False, **options)
        self.model_: MatrixMlp = model

    def _validate_inputs(self, X: Any) -> Any:
        check_is_fitted(self, "model_")
        return validate_data(self, X, reset=False, **VALIDATION_OPTIONS)


class MlpClassifier(ClassifierMixin, _MlpEstimator):
    """`MatrixMlp` as a classifier.

    A parameter left at None comes from `preset` or else from the defaults: 100 ReLU neurons,
    softmax with cross-entropy, Adam, batch 32 and 200 epochs. `fit` reinitialises unless
    `warm_start` is set. It leaves the model in `model_`, and each epoch's metrics in `history_`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        is_new = self._is_new_fit
        X, y = validate_data(self, X, y, reset=is_new, **VALIDATION_OPTIONS)
        check_classification_targets(y)
        self._fit_model(X, y, sample_weight, "classification")
        self.classes_: Array = np.array(self.model_.labels, y.dtype) if is_new else self.classes_
        return self

    def predict(self, X: Any) -> Array:
        X = self._validate_inputs(X)
        return self.model_.predict(X).astype(self.classes_.dtype)

    def predict_proba(self, X: Any) -> Array:
        X = self._validate_inputs(X)
        probabilities = self.model_.predict_proba(X).astype(float)
        return probabilities / probabilities.sum(axis=1, keepdims=True)  # Sums of 1 in float64.


class MlpRegressor(RegressorMixin, _MlpEstimator):
    """Like `MlpClassifier`, with linear outputs and MSE. Targets are standardised internally."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        options = VALIDATION_OPTIONS | {"multi_output": True, "y_numeric": True}
        X, y = validate_data(self, X, y, reset=self._is_new_fit, **options)
        self._fit_model(X, y, sample_weight, "regression")
        return self

    def predict(self, X: Any) -> Array:
        X = self._validate_inputs(X)
        return self.model_.predict(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _merge_single_batch(
    X: Array, y: Array, weights: Array | None, task: str
) -> tuple[Array, Array, Array | None]:
    """scikit-learn requires integer weights to equal repeated samples, which one batch allows."""
    codes = np.unique(y, return_inverse=True)[1]  # Labels may be objects.
    rows, totals = merge_duplicate_rows([X, codes], weights)
    if task == "classification" and len(np.unique(codes[rows])) <= codes.max():
        return X, y, weights  # A class with no weight still needs its output.
    return X[rows], y[rows], totals
