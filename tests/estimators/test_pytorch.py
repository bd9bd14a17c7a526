import numpy as np
import pytest
from numpy.testing import assert_allclose

from nunn import MatrixMlp, NunnError
from nunn.core.activations import HIDDEN_ACTIVATIONS

torch = pytest.importorskip("torch", reason="needs PyTorch")
nn = torch.nn

X = np.random.default_rng(0).normal(size=(60, 4))
LABELS = X.argmax(axis=1)


def run_module(module, inputs):
    return module(torch.tensor(inputs, dtype=torch.float32)).detach().numpy()


@pytest.mark.parametrize("activation", HIDDEN_ACTIVATIONS)
def test_a_round_trip_keeps_the_outputs(activation):
    model = MatrixMlp([4, 6, 5, 3], activation=activation, output_activation="softmax")
    sequential = model.to_torch()
    assert_allclose(run_module(sequential, X), model.outputs(X), atol=1e-5)
    assert_allclose(MatrixMlp.from_torch(sequential).outputs(X), model.outputs(X), atol=1e-6)


@pytest.mark.parametrize(
    ("inputs", "options"),
    [(X * 50 + 200, {"epochs": 2}), (X + 1e4, {"epochs": 2}), (X, {"input_scale": 3}), (X * 9, {})],
)
def test_the_export_includes_the_preprocessing(inputs, options):
    inputs, model = inputs.astype(np.float32), MatrixMlp(**options)
    model.fit(inputs, LABELS)
    assert_allclose(run_module(model.to_torch(), inputs), model.outputs(inputs), atol=2e-5)


def test_an_image_model_takes_pixels_from_0_to_1(digits):
    model = MatrixMlp([784, 8, 10], epochs=1)
    model.fit(*digits)
    actual = run_module(model.to_torch(), digits[0][:, None] / 255)
    assert_allclose(actual, model.outputs(digits[0]), atol=1e-5)


@pytest.mark.parametrize("output_activation", ["linear", "sigmoid"])
def test_a_regression_is_exported_in_the_targets_units(output_activation):
    model = MatrixMlp([4, 5, 2], epochs=2, output_activation=output_activation)
    model.fit(X, 100 + X[:, :2])
    assert_allclose(run_module(model.to_torch(), X), model.predict(X), rtol=1e-5)


def test_an_imported_network_trains_on_unscaled_inputs():
    block = nn.Sequential(nn.Linear(4, 7, bias=False), nn.ReLU(), nn.Dropout())
    sequential = nn.Sequential(nn.Flatten(), block, nn.Linear(7, 4)).eval()
    logits = run_module(sequential, X * 20)
    assert_allclose(MatrixMlp.from_torch(sequential).outputs(X * 20), logits, atol=1e-4)
    probabilities = MatrixMlp.from_torch(sequential).predict_proba(X * 20)
    assert_allclose(probabilities, torch.tensor(logits).softmax(1), atol=1e-5)
    model = MatrixMlp.from_torch(sequential, output_activation="softmax")
    model.fit(X * 20, LABELS + 5, epochs=1, learning_rate=0)
    assert_allclose(model.predict_proba(X * 20), torch.tensor(logits).softmax(1), atol=1e-5)
    assert model.labels == (5, 6, 7, 8)


def test_a_single_linear_output_is_a_regression():
    sequential = nn.Sequential(nn.Linear(4, 1))
    actual = MatrixMlp.from_torch(sequential).predict(X)
    assert_allclose(actual, run_module(sequential, X)[:, 0], atol=1e-5)


@pytest.mark.parametrize(
    "modules",
    [
        [],
        [nn.ReLU()],
        [nn.Linear(2, 2), nn.LeakyReLU(0.2)],
        [nn.Linear(2, 2), nn.GELU("tanh")],
        [nn.Linear(2, 2), nn.BatchNorm1d(2)],
        [nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 2)],
    ],
)
def test_a_network_that_would_change_is_refused(modules):
    with pytest.raises(NunnError, match=r"nn\.Linear"):
        MatrixMlp.from_torch(nn.Sequential(*modules))
