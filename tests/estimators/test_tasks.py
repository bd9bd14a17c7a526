"""Regression, multi-label targets, autoencoders, data frames and sample weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nunn
from nunn import MatrixMlp, Mlp, NeuralNetwork, NunnError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3))


@pytest.fixture(params=["pandas", "polars"])
def frame(request):
    module = pytest.importorskip(request.param)
    height = np.where(np.arange(300) % 10, 1700 + 100 * X[:, 0], np.nan)
    color = [None if value > 2 else "red" if value > 0 else "blue" for value in X[:, 1]]
    day = np.datetime64("2020-01-01", "us") + (X[:, 2] * 100).astype("timedelta64[D]")
    return module.DataFrame({"height": height, "color": color, "day": day})


@pytest.mark.parametrize("y", [1000 + 50 * X[:, 0] * X[:, 1], X[:, :2] * [1, 1e4]])
def test_regression_predicts_in_the_targets_units_also_after_saving(y, tmp_path):
    model = MatrixMlp(seed=1)
    history = model.fit(X, y, test=(X, y))
    r2 = 1 - np.mean((model.predict(X) - y) ** 2, axis=0) / y.var(axis=0)
    assert model.score(X, y) == pytest.approx(r2.mean(), abs=1e-5)
    assert history["test_r2"][-1] == pytest.approx(r2.mean(), abs=1e-5) and r2.min() > 0.85
    assert np.shape(model.predict(X[0])) == y.shape[1:]
    model.save(tmp_path / "model.json")
    assert_array_equal(nunn.load(tmp_path / "model.json").predict(X), model.predict(X))
    with pytest.raises(NunnError, match="no probabilities"):
        model.predict_proba(X)


def test_the_task_option_overrides_the_inference():
    y = (X[:, 0] > 0) + 2 * (X[:, 1] > 0)
    models = [NeuralNetwork(task=task, epochs=5) for task in (None, "regression")]
    for model in models:
        model.fit(X, y)
    assert [model.topology[-1] for model in models] == [4, 1]


def test_multi_label_targets_give_a_row_of_decisions():
    model = MatrixMlp(seed=1)
    model.fit(X, X > 0)
    assert model.score(X, X > 0) == np.mean((model.predict(X) == (X > 0)).all(axis=1)) > 0.9
    assert_array_equal(model.predict_proba(X) > 0.5, model.predict(X))


def test_an_autoencoder_reconstructs_images(digits):
    images, _ = digits
    model = MatrixMlp([784, 32, 784], optimizer="adam", activation="relu", batch=32, seed=1)
    model.fit(images, images, epochs=15)
    rows = images.reshape(-1, 784)
    assert np.mean((model.predict(images) - rows) ** 2) < 0.5 * rows.var(axis=0).mean()


@pytest.mark.parametrize("divisor", [1, 255])
def test_an_autoencoder_learns_from_steps(divisor, digits):
    rows = digits[0].reshape(-1, 784) / divisor
    model = Mlp([784, 32, 784], seed=1)
    costs = [model.step(row, row) for row in np.tile(rows, (3, 1))]
    assert np.mean(costs[-600:]) < 0.75 * (digits[0] / 255).var(axis=0).sum() / 2
    assert np.mean((model.predict(rows) - rows) ** 2) < 0.75 * rows.var(axis=0).mean()


def test_a_regression_learns_from_steps():
    model = Mlp([3, 1], task="regression", seed=1)
    for row in X:
        model.step(row, 5 * row[0] - 2)
    assert model.predict([1, 0, 0]) == pytest.approx(3, abs=0.01)


def test_a_frame_with_text_dates_and_missing_values_is_matched_by_name(frame, tmp_path):
    y = np.where((X[:, 1] > 0) == (X[:, 2] > 0), "same", "different")
    model = MatrixMlp(seed=1)
    model.fit(frame, y)
    assert model.settings.optimizer == "adam"  # From the preset "auto".
    model.save(tmp_path / "model.json")
    loaded = nunn.load(tmp_path / "model.json")
    assert loaded.score(frame[["day", "height", "color"]], y) > 0.95
    assert_array_equal(loaded.outputs(frame[["day", "height", "color"]]), model.outputs(frame))
    with pytest.raises(NunnError, match="'color'"):
        loaded.predict(frame[["day", "height"]])


def test_a_row_of_a_frame_is_one_sample_and_is_matched_by_name():
    frame = pytest.importorskip("pandas").DataFrame(X * [1, 10, 100], columns=list("abc"))
    model = MatrixMlp(seed=1, epochs=1)
    model.fit(frame, X.argmax(axis=1))
    assert_allclose(model.outputs(frame.iloc[4][::-1]), model.outputs(frame)[4], rtol=1e-5)


def test_lists_may_mix_text_and_numbers():
    rows = [[float(row[0]), "up" if row[1] > 0 else "down"] for row in X]
    model = MatrixMlp(seed=1)
    model.fit(rows, X[:, 1] > 0)
    assert model.predict([0.5, "up"]) is True
    assert model.predict([[None, "down"], [0, "up"]]).tolist() == [False, True]


def test_weights_equal_repeated_samples_and_class_weights():
    y = np.where(X[:, 0] > 1, "rare", "common")
    counts = np.where(y == "rare", 3, 1)
    models = [NeuralNetwork([3, 4, 2], seed=1, epochs=20) for _ in range(3)]
    models[0].fit(X.repeat(counts, axis=0), y.repeat(counts))
    models[1].fit(X, y, sample_weight=counts)
    models[2].fit(X, y, class_weight={"rare": 3})
    for model in models[1:]:
        assert_allclose(model.weights[0], models[0].weights[0], atol=1e-5)


def test_balanced_class_weights_raise_the_recall_of_a_rare_class():
    y = X[:, 0] + RNG.normal(size=300) > 2
    recalls = []
    for class_weight in (None, "balanced"):
        model = NeuralNetwork([3, 2], seed=1, class_weight=class_weight)
        model.fit(X, y)
        recalls.append(model.predict(X[y]).mean())
    assert recalls[1] > recalls[0] + 0.3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sample_weight": [1, 2]}, "300 finite numbers"),
        ({"sample_weight": 0}, "zero for all"),
        ({"sample_weight": X[:, 0]}, "non-negative"),
        ({"class_weight": {7: 2}}, "7, which is not among"),
        ({"class_weight": {1: 2}, "task": "regression"}, "one class per sample"),
        ({"validation": (X,)}, "must be a pair"),
        ({"callbacks": [print]}, "nunn.Callback"),
        ({"resume": True}, "no interrupted fit"),
        ({"checkpoint": "no-such-directory/model.json"}, "no-such-directory"),
    ],
)
def test_invalid_fit_arguments_raise_clear_errors(arguments, message):
    with pytest.raises(NunnError, match=message):
        MatrixMlp().fit(X, X.argmax(axis=1), **arguments)
