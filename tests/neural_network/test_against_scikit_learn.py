"""With the same parameters and seed, the adapter follows scikit-learn's own estimators."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

original = pytest.importorskip("sklearn.neural_network", reason="needs scikit-learn")

from nunn import neural_network  # noqa: E402
from nunn.neural_network import backends  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(130, 6))
SIGNALS = X @ RNG.normal(size=(6, 3)) / 2
WEIGHTS = RNG.integers(0, 4, len(X)) * 0.7
PROBLEMS = {
    "binary": ("MLPClassifier", np.where(SIGNALS[:, 0] > 0, "yes", "no"), {}),
    "classes": ("MLPClassifier", SIGNALS.argmax(axis=1) * 5, {}),
    "multi-label": ("MLPClassifier", (SIGNALS > 0).astype(int), {}),
    "regression": ("MLPRegressor", SIGNALS[:, 0], {}),
    "multi-output": ("MLPRegressor", SIGNALS, {}),
    "poisson": ("MLPRegressor", RNG.poisson(np.exp(SIGNALS[:, 0])), {"loss": "poisson"}),
}


def create_pair(problem, **parameters):
    name, y, fixed = PROBLEMS[problem]
    defaults = {"hidden_layer_sizes": (9, 7), "batch_size": 50, "max_iter": 6, "random_state": 1}
    parameters = defaults | {"alpha": 0.1, "learning_rate_init": 0.01} | fixed | parameters
    return [getattr(module, name)(**parameters) for module in (neural_network, original)], y


def assert_same_state(actual, expected, tolerance=2e-5):
    names = [{name for name in vars(e) if not name.startswith("_")} for e in (actual, expected)]
    assert names[0] == names[1]
    for name in names[1] - {"coefs_", "intercepts_", "random_state"}:
        value = getattr(expected, name)
        if value is not None and ("loss_" in name or "score" in name):
            assert getattr(actual, name) == pytest.approx(value, rel=1e-3, abs=1e-5), name
        else:
            assert_array_equal(getattr(actual, name), value, err_msg=name)
    for name in ("coefs_", "intercepts_"):
        for pair in zip(getattr(actual, name), getattr(expected, name), strict=True):
            assert_allclose(*pair, atol=tolerance, strict=True)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("problem", PROBLEMS)
def test_fit_gives_the_same_weights_and_predictions(problem, solver, weights):
    (actual, expected), y = create_pair(problem, solver=solver)
    assert_same_state(actual.fit(X, y, weights), expected.fit(X, y, weights))
    for method in ("predict", "predict_proba", "predict_log_proba"):
        if hasattr(expected, method):
            pair = [getattr(estimator, method)(X) for estimator in (actual, expected)]
            if pair[1].dtype.kind == "f":
                assert_allclose(*pair, atol=1e-4, strict=True)
            else:
                assert_array_equal(*pair, strict=True)


@pytest.mark.parametrize(
    "parameters",
    [
        {"activation": "logistic"},
        {"activation": "tanh", "shuffle": False},
        {"activation": "identity", "hidden_layer_sizes": 5},
        {"hidden_layer_sizes": ()},
        {"batch_size": "auto"},
        {"batch_size": 1, "max_iter": 1, "solver": "sgd", "alpha": 1e-4},
        {"beta_1": 0.5, "beta_2": 0.9, "epsilon": 1e-2},
        {"solver": "sgd", "nesterovs_momentum": False, "momentum": 1},
        {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.2},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 1, "max_iter": 200},
        {"tol": 0.05, "n_iter_no_change": 2, "max_iter": 200},
        {"tol": 5, "n_iter_no_change": np.inf, "max_iter": 15},
    ],
    ids=str,
)
def test_each_parameter_has_the_same_effect(parameters):
    (actual, expected), y = create_pair("classes", **parameters)
    assert_same_state(actual.fit(X, y), expected.fit(X, y))


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("problem", PROBLEMS)
def test_early_stopping_selects_the_same_epoch(problem, weights):
    parameters = {"early_stopping": True, "n_iter_no_change": 2, "tol": 0.02, "max_iter": 30}
    (actual, expected), y = create_pair(problem, **parameters)
    assert_same_state(actual.fit(X, y, weights), expected.fit(X, y, weights), 1e-4)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("problem", PROBLEMS)
def test_partial_fit_continues_the_optimizer_across_batch_sizes(problem, solver):
    pair, y = create_pair(problem, solver=solver, batch_size="auto", learning_rate="invscaling")
    for estimator in pair:
        classes = np.unique(y) if y.ndim == 1 else np.arange(3)
        extra = {"classes": classes} if hasattr(estimator, "predict_proba") else {}
        for start, end in ((0, 2), (2, 70), (70, 130), (9, 10), (0, 60), (5, 9), (0, 130)):
            estimator.partial_fit(X[start:end], y[start:end], **extra)
            if start == 9:  # Callers may modify the weights between calls.
                estimator.coefs_[0] *= 0.9
    assert_same_state(*pair)


def test_warm_start_keeps_the_weights_and_resets_the_optimizer():
    pair, y = create_pair("classes", warm_start=True)
    for estimator in pair:
        estimator.fit(X, y).fit(X, y)
        with pytest.raises(ValueError, match="warm_start"):
            estimator.fit(X, y + 1)
    assert_same_state(*pair)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("problem", ["binary", "classes", "multi-label", "regression", "poisson"])
def test_lbfgs_takes_the_same_steps(problem, weights):
    (actual, expected), y = create_pair(problem, solver="lbfgs", max_iter=10)
    assert_same_state(actual.fit(X, y, weights), expected.fit(X, y, weights), 1e-6)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_input_is_densified_in_blocks(container, solver, monkeypatch):
    monkeypatch.setattr(backends, "BLOCK_ELEMENTS", 600)  # Two batches.
    (actual, expected), y = create_pair("classes", solver=solver)
    matrix = container(X * (X > 0))
    assert_same_state(actual.fit(matrix, y, WEIGHTS), expected.fit(matrix, y, WEIGHTS))
    assert_allclose(actual.predict_proba(matrix), expected.predict_proba(matrix), atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8, np.int64])
def test_dtypes_match_in_small_and_large_predictions(dtype):
    (actual, expected), y = create_pair("classes")
    inputs = np.abs(X * 3).astype(dtype)
    assert_same_state(actual.fit(inputs, y), expected.fit(inputs, y))
    for rows in (inputs[:1], np.tile(inputs, (200, 1))):
        pair = actual.predict_proba(rows), expected.predict_proba(rows)
        assert_allclose(*pair, atol=1e-4, strict=True)


@pytest.mark.parametrize(
    "parameters", [{}, {"batch_size": 500}, {"tol": 9, "max_iter": 50}, {"solver": "lbfgs"}]
)
def test_the_same_warnings_are_issued(parameters):
    categories = []
    pair, y = create_pair("classes", **parameters)
    for estimator in pair:
        with warnings.catch_warnings(record=True) as records:
            warnings.simplefilter("always")
            estimator.fit(X, y)
        categories.append([record.category for record in records])
    assert categories[0] == categories[1]


@pytest.mark.parametrize("last_value", [1, 0.3, -1, 2])
def test_pixels_keep_their_values_whether_or_not_they_are_stored_as_bytes(last_value):
    images = RNG.integers(0, 256, (600, 64)) * (RNG.random((600, 64)) < 0.2) / 255
    images[-1, -1], y = last_value, np.arange(600) % 3
    (actual, expected), _ = create_pair("classes", solver="sgd", activation="tanh")
    assert_same_state(actual.fit(images, y), expected.fit(images, y), 2e-6)


def test_partial_fit_may_alternate_between_sparse_and_dense_input(monkeypatch):
    monkeypatch.setattr(backends, "BLOCK_ELEMENTS", 400)
    pair, y = create_pair("regression", batch_size=20)
    matrix = sparse.csr_array(X * (X > 0.5))
    for estimator in pair:
        for inputs in (matrix[:70], matrix, matrix[:30].toarray(), matrix[:90], matrix[:75]):
            estimator.partial_fit(inputs, y[: inputs.shape[0]])
    assert_same_state(*pair)
