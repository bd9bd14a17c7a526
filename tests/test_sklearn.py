import dataclasses
import inspect

import pytest
from numpy.testing import assert_array_equal

import nunn
from nunn.core.settings import Settings

pytest.importorskip("sklearn", reason="needs scikit-learn")

from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from nunn.sklearn import MlpClassifier, MlpRegressor

IRIS = nunn.load_iris()
X, SPECIES = IRIS.inputs, [IRIS.names[label] for label in IRIS.labels]


def assert_estimator_checks_pass(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert not [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"]
    assert sum(result["status"] == "passed" for result in results) > 45


@pytest.mark.parametrize("estimator_class", [MlpClassifier, MlpRegressor])
def test_estimator_checks_pass(estimator_class):
    assert_estimator_checks_pass(estimator_class())


def test_works_in_a_pipeline_in_a_grid_search():
    pipeline = make_pipeline(StandardScaler(), MlpClassifier(epochs=50, random_state=1))
    search = GridSearchCV(pipeline, {"mlpclassifier__learning_rate": [1e-7, 0.01]}, cv=3)
    search.fit(X, SPECIES)
    assert search.best_params_ == {"mlpclassifier__learning_rate": 0.01}
    assert search.best_score_ > 0.9
    assert search.predict(X[:1]).tolist() == ["setosa"]


def test_fit_reinitialises_unless_warm_start_is_set():
    estimator = MlpClassifier(4, epochs=2, random_state=1)
    first = estimator.fit(X, SPECIES).predict_proba(X)
    assert_array_equal(estimator.fit(X, SPECIES).predict_proba(X), first)
    assert estimator.set_params(warm_start=True).fit(X, SPECIES).history_["epoch"] == [3, 4]


def test_every_setting_is_a_parameter():
    settings = {field.name for field in dataclasses.fields(Settings)} - {"online", "seed", "task"}
    assert settings <= set(inspect.signature(MlpClassifier).parameters)
