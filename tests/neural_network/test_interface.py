import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

pytest.importorskip("sklearn", reason="needs scikit-learn")

from nunn.neural_network import MLPClassifier, MLPRegressor
from nunn.neural_network.convergence import ConvergenceMonitor
from tests.test_sklearn import assert_estimator_checks_pass

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(60, 3))
LABELS = X.argmax(axis=1)


@pytest.mark.parametrize("estimator_class", [MLPClassifier, MLPRegressor])
def test_estimator_checks_pass(estimator_class):
    assert_estimator_checks_pass(estimator_class())


def test_a_pickle_names_only_the_public_class_and_continues_identically():
    estimator = MLPClassifier(random_state=0).partial_fit(X, LABELS, classes=[0, 1, 2])
    data = pickle.dumps(estimator)
    assert data.count(b"nunn.") == data.count(b"nunn.neural_network\x94") == 1
    restored = pickle.loads(data).partial_fit(X, LABELS)
    assert_array_equal(restored.coefs_[0], estimator.partial_fit(X, LABELS).coefs_[0])


def test_a_sparse_matrix_is_predicted_in_threads_and_checked_for_nan():
    estimator = MLPRegressor(max_iter=1).fit(X, X[:, 0])
    matrix = sparse.csr_array(np.tile(X, (500, 1)))
    assert_allclose(estimator.predict(matrix), np.tile(estimator.predict(X), 500))
    matrix.data[-1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        estimator.predict(matrix)


def test_predictions_follow_modified_weights():
    estimator = MLPRegressor(max_iter=1).fit(X, X[:, 0])
    estimator.predict(X)
    estimator.coefs_[1][:], estimator.intercepts_[1] = 0, np.array([4.0])
    for rows in (X, np.tile(X, (50, 1))):
        assert_allclose(estimator.predict(rows), 4)


def test_values_beyond_float32_are_predicted_in_float64():
    estimator = MLPRegressor(max_iter=1).fit(X, X[:, 0])
    rows = np.tile(X, (50, 1)) * 1e100
    assert_allclose(estimator.predict(rows)[:60], estimator.predict(rows[:60]))


def test_keyboard_interrupt_keeps_the_finished_epochs(monkeypatch):
    expected = MLPClassifier(max_iter=3, random_state=0).fit(X, LABELS)
    record = ConvergenceMonitor.on_epoch_end

    def record_and_interrupt(self, trainer, result):
        record(self, trainer, result)
        if result.epoch == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(ConvergenceMonitor, "on_epoch_end", record_and_interrupt)
    with pytest.warns(UserWarning, match="interrupted"):
        actual = MLPClassifier(random_state=0).fit(X, LABELS)
    assert_array_equal(actual.coefs_[0], expected.coefs_[0])


def test_verbose_prints_each_iteration(capsys):
    estimator = MLPClassifier(max_iter=2, verbose=True).fit(X, LABELS)
    assert capsys.readouterr().out.splitlines()[1] == f"Iteration 2, loss = {estimator.loss_:.8f}"


def test_lbfgs_has_no_partial_fit():
    assert not hasattr(MLPClassifier(solver="lbfgs"), "partial_fit")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MLPClassifier(activation="gelu").fit(X, LABELS), "'activation' parameter"),
        (lambda: MLPClassifier((3, 0)).fit(X, LABELS), "must be > 0"),
        (lambda: MLPClassifier().fit(X, X[:, 0]), "Unknown label type"),
        (lambda: MLPClassifier().partial_fit(X, LABELS), "classes must be passed"),
        (lambda: MLPClassifier().partial_fit(X, LABELS, classes=[0, 1]), "y has classes"),
        (lambda: MLPClassifier().fit(X, LABELS).partial_fit(X, LABELS, classes=[0]), "differs"),
        (lambda: MLPRegressor(early_stopping=True).partial_fit(X, LABELS), "early_stopping"),
        (lambda: MLPRegressor(early_stopping=True).fit(X[:5], LABELS[:5]), "too small"),
        (lambda: MLPRegressor("poisson").fit(X, -LABELS), "non-negative"),
        (lambda: MLPRegressor(solver="sgd").fit(X * 1e9, LABELS), "non-finite"),
        (lambda: MLPRegressor().fit(X, LABELS).partial_fit(X, X), r"3 output\(s\), not 1"),
    ],
)
def test_invalid_calls_raise_value_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_divergence_with_early_stopping_keeps_the_best_weights():
    estimator = MLPRegressor(solver="sgd", learning_rate_init=1e3, early_stopping=True)
    with pytest.warns(UserWarning, match="non-finite"):
        estimator.fit(X, X[:, 0])
    assert np.isnan(estimator.validation_scores_[-1]) and np.isfinite(estimator.predict(X)).all()


def test_estimators_of_one_architecture_predict_independently_from_threads():
    estimators = [MLPRegressor(max_iter=1, random_state=seed).fit(X, LABELS) for seed in range(4)]
    rows = np.tile(X, (50, 1))
    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(lambda estimator: estimator.predict(rows), estimators * 5))
    for estimator, actual in zip(estimators * 5, results, strict=True):
        assert_allclose(actual[:60], estimator.predict(X), atol=1e-5)


def test_a_large_lbfgs_fit_restores_the_blas_thread_counts(monkeypatch):
    from threadpoolctl import threadpool_info

    expected = MLPClassifier(solver="lbfgs", max_iter=5, random_state=0).fit(X, LABELS)
    thread_pools = threadpool_info()
    monkeypatch.setattr("nunn.neural_network.lbfgs.MIN_THREADED_OPERATIONS", 0)
    actual = MLPClassifier(solver="lbfgs", max_iter=5, random_state=0).fit(X, LABELS)
    assert_allclose(actual.coefs_[0], expected.coefs_[0])
    assert threadpool_info() == thread_pools


def test_a_frozen_pickle_predicts_and_continues_its_optimizer():
    path = Path(__file__).parents[1] / "frozen/drop-in-0.2.pickle"
    estimator, X, y, probabilities, next_weights = pickle.loads(path.read_bytes())
    assert_allclose(estimator.predict_proba(X), probabilities, atol=1e-6)
    assert_allclose(estimator.partial_fit(X, y).coefs_[0], next_weights, atol=1e-5)
