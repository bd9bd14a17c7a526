import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix

import nunn
from nunn import MatrixMlp, NeuralNetwork, NunnError

MATRIX = np.random.default_rng(0).integers(0, 2, (12, 5))
LABELS = MATRIX[:, 0]


def fit_model(X, y=LABELS, topology=(5, 4, 2)):
    model = NeuralNetwork(topology, seed=1)
    model.fit(X, y, epochs=3)
    return model


def create_read_only(matrix):
    matrix = matrix.astype(np.float32)
    matrix.flags.writeable = False
    return matrix


FORMS = {
    "lists": np.ndarray.tolist,
    "bool": lambda matrix: matrix.astype(bool),
    "bytes": lambda matrix: matrix.astype(np.uint8),
    "half": lambda matrix: matrix.astype(np.float16),
    "big-endian": lambda matrix: matrix.astype(">f4"),
    "objects": lambda matrix: matrix.astype(object),
    "fortran": np.asfortranarray,
    "strided": lambda matrix: np.repeat(matrix, 2, axis=1).astype(np.float32)[:, ::2],
    "read-only": create_read_only,
    "transposed": np.transpose,
    "a channel": lambda matrix: matrix[:, :, None],
    "sparse": csr_matrix,
    "data frame": lambda matrix: pytest.importorskip("pandas").DataFrame(matrix).convert_dtypes(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_matrix_gives_the_same_model(form):
    X, reference = FORMS[form](MATRIX), fit_model(MATRIX)
    assert_array_equal(fit_model(X).weights[0], reference.weights[0])
    assert_array_equal(reference.outputs(X), reference.outputs(MATRIX))


def test_a_square_matrix_has_a_row_per_sample():
    model = fit_model(MATRIX)
    assert_allclose(model.outputs(MATRIX[:5]), model.outputs(MATRIX)[:5], rtol=1e-5)


def test_an_unbatched_sample_gives_one_prediction(digits):
    images, labels = digits
    model = fit_model(images, labels, [784, 10])
    for sample in (images[0], images[0].ravel(), images[0].tolist()):
        assert model.predict(sample) == model.predict(images)[0]
        assert type(model.predict(sample)) is int
        assert model.predict_proba(sample).shape == (10,)
    assert model.predict(images[:1]).shape == (1,)
    assert model.predict_proba(images[:0]).shape == (0, 10)
    with pytest.raises(NunnError, match="28 x 28 images"):
        model.predict(images.reshape(-1, 14, 56))


def test_a_list_of_numbers_is_one_feature():
    model = MatrixMlp(hidden_layers=[])
    model.fit([-2, -1, 1, 2], ["low", "low", "high", "high"], epochs=200, learning_rate=2)
    assert model.predict([-3, 3]).tolist() == ["low", "high"]


def test_the_readers_samples_stand_for_inputs_and_labels():
    iris = nunn.load_iris()
    model = fit_model(iris, None, None)
    assert model.score(iris) == model.score(iris.inputs, iris.labels)
    assert model.model.task.display_names == ("setosa", "versicolor", "virginica")


def test_a_data_frames_columns_are_matched_by_name():
    frame = pytest.importorskip("pandas").DataFrame(MATRIX, columns=list("abcde"))
    model = fit_model(frame)
    assert_array_equal(model.outputs(frame[list("bacde")]), model.outputs(frame))
    with pytest.raises(NunnError, match="lacks 1 of the model's columns: 'e'"):
        model.predict(frame[list("abcd")])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[0, -np.inf], [1, 0]], "infinite"),
        ([[0, 1e300], [1, 0]], "huge"),
        ([[0, 1], [1]], "equal length"),
        (np.ma.array([[0, 1], [1, 0]], mask=[[0, 1], [0, 0]]), "masked"),
        ([[0, 1j], [1, 0]], "complex"),
        ([[0, 1, 2]] * 4, r"2 features per sample, but X has shape \(4, 3\)"),
        ([[0, 1, 2]] * 2, "transpose it"),
        (3, r"shape \(\)"),
    ],
)
def test_invalid_inputs_raise_clear_errors(X, message):
    model = MatrixMlp([2, 2])
    with pytest.raises(NunnError, match=message):
        model.fit(X, [0, 1])
    with pytest.raises(NunnError, match=message):
        model.predict(X)


@pytest.mark.parametrize("X", [[[0, 1], [np.nan, 0]], [[0, 1], [None, 0]]])
def test_a_model_trained_on_unscaled_inputs_refuses_missing_values(X):
    with pytest.raises(NunnError, match="NaN in sample 1, feature 0"):
        fit_model(np.eye(2), [0, 1], [2, 2]).predict(X)


def test_empty_inputs_are_refused():
    with pytest.raises(NunnError, match="at least one sample"):
        MatrixMlp().fit([], [])
