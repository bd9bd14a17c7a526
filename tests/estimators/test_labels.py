import numpy as np
import pyarrow
import pytest
from numpy.testing import assert_array_equal

import nunn
from nunn import MatrixMlp, NeuralNetwork, NunnError

XOR_INPUTS = [[0, 0], [0, 1], [1, 0], [1, 1]]
X = np.tile(np.eye(3), (2, 1))[:5]
CLASSES = np.array([0, 1, 2, 0, 1])


def fit_model(y, topology=(3, 3), X=X):
    model = NeuralNetwork(topology, seed=1)
    model.fit(X, y, epochs=50, learning_rate=1)
    return model


@pytest.mark.parametrize(
    "labels", [[7, -1, 30], ["pear", "", "äpfel"], [0.5, 2.0, 1.5], [True, False, True]]
)
def test_predictions_are_in_the_users_labels_also_after_saving(labels, tmp_path):
    y = [labels[index] for index in CLASSES]
    fit_model(y, (3, len(set(labels)))).save(tmp_path / "model.json")
    predicted = nunn.load(tmp_path / "model.json").predict(X).tolist()
    assert predicted == y
    assert type(predicted[0]) is type(y[0])


@pytest.mark.parametrize(
    "y",
    [
        CLASSES[:, None],
        CLASSES[None],
        CLASSES.astype(object),
        np.eye(3)[CLASSES],
        np.eye(3, dtype=bool)[CLASSES].T,
    ],
)
def test_every_form_of_the_labels_gives_the_same_model(y):
    model = fit_model(y)
    assert_array_equal(model.weights[0], fit_model(CLASSES).weights[0])
    assert model.score(X, y) == model.score(X, CLASSES) == 1


def test_named_one_hot_columns_are_the_labels():
    pandas = pytest.importorskip("pandas")
    y = pandas.Series(list("abcab"), dtype="category")
    one_hot = pandas.get_dummies(y)[list("cab")]
    model = fit_model(one_hot)
    assert model.predict(X).tolist() == list(y)
    assert model.score(X, y) == model.score(X, one_hot[list("bca")]) == 1


def test_a_class_that_is_missing_at_first_keeps_its_output():
    assert fit_model([0, 2, 2, 0, 2]).labels == (0, 1, 2)
    assert fit_model(np.eye(3)[[0, 2, 2, 0, 2]], None).labels == (0, 1, 2)


@pytest.mark.parametrize("y", [[0, 1, 1, 0], [[0], [1], [1], [0]], ["same", "odd", "odd", "same"]])
def test_a_single_output_learns_xor(y):
    model = NeuralNetwork([2, 8, 1], seed=1)
    model.fit(XOR_INPUTS, y, learning_rate=0.5)
    assert_array_equal(model.predict(XOR_INPUTS), np.ravel(y))
    assert_array_equal(
        np.take(model.labels, model.predict_proba(XOR_INPUTS).argmax(1)), np.ravel(y)
    )


def test_a_label_that_the_model_lacks_is_refused():
    model = fit_model(CLASSES)
    for method in (model.fit, model.score):
        with pytest.raises(NunnError, match="label 'a'"):
            method(X, list("abcab"))
        with pytest.raises(NunnError, match="4 one-hot columns"):
            method(X, np.eye(4)[CLASSES])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "y is missing"),
        ([0, 1], r"5 samples, but y has shape \(2,\)"),
        ([0, 1, 2, 0, np.nan], "missing label"),
        (["a", "b", "c", "a", np.nan], "missing label"),
        (["a", "b", "c", "a", None], "missing label"),
        ([0, 1, 2, 3, 4], r"5 class\(es\), but the network has 3"),
        (list("ababa"), r"2 class\(es\), but the network has 3"),
        ([b"caf\xe9", b"b", b"c", b"b", b"b"], "not valid UTF-8"),
        (["caf\udce9", "b", "c", "b", "b"], "not valid UTF-8"),
        ([[0], [1], [2], [0], [1, 1]], "unequal length"),
    ],
)
def test_invalid_labels_raise_clear_errors(y, message):
    with pytest.raises(NunnError, match=message):
        fit_model(y)


def test_a_single_class_is_refused():
    with pytest.raises(NunnError, match="1 class"):
        MatrixMlp().fit(np.eye(50), [1] * 50)


def test_an_arrow_tables_columns_name_the_targets():
    model = fit_model(pyarrow.table({"low": X[:, 0] / 3, "high": X[:, 1] * 3}), None)
    assert model.labels == ("low", "high")
