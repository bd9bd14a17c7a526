import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nunn
from nunn import DivergedError, Mlp, NunnError


def test_a_step_matches_a_manual_calculation():
    model = Mlp([2, 1, 1], learning_rate=0.5, momentum=0)
    model.set_weights([[[1, -1]], [[2]]], [[0], [-1]])
    assert model.layers[0][0].output is None
    assert model.feed_forward([3, 3]).tolist() == [0.5]  # Both sums are 0.
    assert model.neuron(0, 0).error is None
    assert model.back_propagate(1) == 0.125
    [[hidden], [last]] = model.layers
    assert (last.output, last.error) == (0.5, -0.5 * 0.25)
    assert (hidden.output, hidden.error) == (0.5, last.error * 2 * 0.25)
    model.update()
    assert model.neuron(-1, 0).weights.tolist() == [2 + 0.5 * 0.125 * 0.5]
    assert model.neuron(0, 0).weights.tolist() == [1 + 1.5 * 0.0625, -1 + 1.5 * 0.0625]
    assert model.neuron(0, 0).bias == 0.5 * 0.0625
    assert model.neuron(0, 0).error == hidden.error


@pytest.mark.parametrize(
    "options", [{}, {"optimizer": "adam", "weight_decay": 0.1, "label_smoothing": 0.1}]
)
def test_stepping_and_fitting_are_the_same_arithmetic(options, iris):
    X, y = iris
    stepped = Mlp([4, 5, 3], seed=1, epochs=1, **options)
    stepped.fit(X, y)
    fitted = copy.deepcopy(stepped)
    for row in (0, 60, 120, 7):
        cost = stepped.step(X[row], y[row])
        assert fitted.fit(X[row], y[row])["loss"] == [
            pytest.approx(cost, abs=0.1 if options else 1e-6)
        ]
    assert_allclose(stepped.weights[0], fitted.weights[0], atol=1e-5)
    assert_allclose(stepped.outputs(X), fitted.outputs(X), atol=1e-5)


def test_a_target_is_a_label_or_the_target_outputs():
    models = [Mlp([2, 3], seed=1) for _ in range(2)]
    models[0].step([1, 2], 2)
    models[1].step([1, 2], [0, 0, 1])
    assert_array_equal(models[0].weights[0], models[1].weights[0])


def test_a_first_step_recognises_pixels_and_saving_keeps_it(digits, tmp_path):
    images, labels = digits
    raw, divided = Mlp([784, 4, 10], seed=1), Mlp([784, 4, 10], seed=1)
    raw.step(images[0], labels[0])
    divided.step(images[0].ravel() / 255, labels[0])
    raw.save(tmp_path / "model.json")
    assert_allclose(
        nunn.load(tmp_path / "model.json").outputs(images), divided.outputs(images), atol=1e-5
    )


def test_fitting_clears_the_last_samples_values():
    model = Mlp([1, 2])
    model.step(0.5, 1)
    model.fit([0, 1], [0, 1], epochs=1)
    assert model.layers[0][0].output is None


def test_a_diverging_step_is_refused():
    model = Mlp([2, 2], learning_rate=1e30)
    before = model.weights[0]
    with pytest.raises(DivergedError):
        model.step([1, 1], 0)
    assert_array_equal(model.weights[0], before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.back_propagate(1), "requires a feed_forward"),
        (lambda model: model.update(), "requires a back_propagate"),
        (lambda model: model.step(np.eye(2), 1), "one sample, not 2"),
        (lambda model: model.step([0, 1], 5), "label 5, for which the model has no output"),
        (lambda model: model.step([0, 1], [1, 0, 0]), "2 finite number"),
    ],
)
def test_invalid_calls_raise_clear_errors(call, message):
    model = Mlp([2, 2])
    model.step([0, 1], 1)
    with pytest.raises(NunnError, match=message):
        call(model)


def test_cross_entropy_with_other_outputs_is_refused():
    with pytest.raises(NunnError, match="requires `output_activation` sigmoid or softmax"):
        Mlp([2, 2], cost="cross_entropy", output_activation="tanh").step([0, 1], 1)
