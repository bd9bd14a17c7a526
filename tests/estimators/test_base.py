import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nunn
from nunn import DivergedError, MatrixMlp, Mlp, NeuralNetwork, NunnError, SettingsError
from nunn.core.dataset import DataSource, ValidationSplit
from nunn.core.model import DataRecord
from nunn.core.presets import PRESETS
from tests.small_models import create_small_model

ESTIMATOR_CLASSES = [Mlp, MatrixMlp, NeuralNetwork]


class Interrupter(nunn.Callback):
    def __init__(self, epoch):
        self.epoch = epoch

    def on_epoch_end(self, trainer, result):
        if result.epoch == self.epoch:
            raise KeyboardInterrupt


def assert_same_weights(first, second, tolerance=0):
    for actual, expected in zip(
        first.weights + first.biases, second.weights + second.biases, strict=True
    ):
        assert_allclose(actual, expected, atol=tolerance, rtol=0)


def test_importing_the_package_imports_nothing_heavy():
    code = "import sys, nunn; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_public_name_exists():
    assert all(callable(getattr(nunn, name)) and name in dir(nunn) for name in nunn.__all__)
    assert not hasattr(nunn, "Perceptron")


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_learns_iris_and_round_trips_through_file_pickle_and_copy(estimator_class, iris, tmp_path):
    X, y = iris
    model = estimator_class([4, 8, 3], seed=1)
    history = model.fit(X, y, epochs=150, learning_rate=0.5)
    assert len(history["loss"]) == len(history["accuracy"]) == 150
    assert history["loss"][-1] < history["loss"][0] / 2
    assert model.score(X, y) == np.mean(model.predict(X) == y) > 0.9
    assert_allclose(model.predict_proba(X).sum(axis=1), 1, rtol=1e-5)
    assert_array_equal(np.take(model.labels, model.predict_proba(X).argmax(1)), model.predict(X))

    model.save(tmp_path / "iris.json")
    loaded = nunn.load(str(tmp_path / "iris.json"))
    assert isinstance(loaded, Mlp if estimator_class is Mlp else MatrixMlp)
    for duplicate in (loaded, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_array_equal(duplicate.outputs(X), model.outputs(X))
        assert_array_equal(duplicate.predict(X), model.predict(X))


def test_the_textbook_network_is_plain_gradient_descent(iris):
    X, y = iris
    model = NeuralNetwork([4, 5, 3], seed=2)
    (w1, w2), (b1, b2) = model.weights, model.biases
    targets, losses = np.eye(3)[np.unique(y, return_inverse=True)[1]], []
    for _ in range(5):
        hidden = np.maximum(X @ w1.T + b1, 0)
        exponentials = np.exp(hidden @ w2.T + b2)
        probabilities = exponentials / exponentials.sum(axis=1, keepdims=True)
        losses.append(-np.log(probabilities[targets == 1]).mean())
        delta2 = (probabilities - targets) / len(X)
        delta1 = delta2 @ w2 * (hidden > 0)
        w2, b2 = w2 - 0.1 * delta2.T @ hidden, b2 - 0.1 * delta2.sum(axis=0)
        w1, b1 = w1 - 0.1 * delta1.T @ X, b1 - 0.1 * delta1.sum(axis=0)
    assert_allclose(model.fit(X, y, epochs=5, learning_rate=0.1)["loss"], losses, rtol=1e-4)
    assert_allclose(model.weights[0], w1, atol=1e-5)


def test_the_seed_determines_the_weights(iris):
    models = [
        MatrixMlp([4, 5, 3], seed=7),
        MatrixMlp(hidden_layers=[5], seed=7),
        MatrixMlp([4, 5, 3]),
    ]
    for model in models:
        model.fit(*iris, epochs=3)
    assert_same_weights(models[0], models[1])
    assert not np.array_equal(models[0].weights[0], models[2].weights[0])
    repeated = MatrixMlp([4, 5, 3])
    repeated.fit(*iris, epochs=3, seed=models[2].settings.seed)
    assert_same_weights(repeated, models[2])


@pytest.mark.parametrize("options", [{"momentum": 0.9}, {"optimizer": "adam"}])
def test_a_second_fit_continues_the_first(options, iris):
    single, split = (NeuralNetwork([4, 5, 3], seed=1, threads=1, **options) for _ in range(2))
    single.fit(*iris, epochs=10)
    split.fit(*iris, epochs=5)
    split.predict(iris[0])  # Its predictor must not outlive these weights.
    assert split.fit(*iris)["epoch"] == [6, 7, 8, 9, 10]
    assert_same_weights(single, split, 1e-6)
    assert_allclose(split.outputs(iris[0]), single.outputs(iris[0]), atol=1e-5)
    assert split.settings.threads == 1


def test_early_stopping_keeps_the_best_validation_epoch(iris):
    model = NeuralNetwork([4, 8, 3], seed=1)
    history = model.fit(*iris, validation=0.2, patience=10)
    best = int(np.argmax(history["validation_accuracy"])) + 1
    assert len(history["loss"]) == best + 10
    assert (model.model.epochs_trained, model.model.split) == (best, ValidationSplit(30, 150))


def test_test_data_is_evaluated_and_selects_nothing(iris):
    X, y = iris
    monitored, unmonitored = NeuralNetwork([4, 8, 3], seed=1), NeuralNetwork([4, 8, 3], seed=1)
    history = monitored.fit(X, y, epochs=40, test=(X, y[::-1]))
    unmonitored.fit(X, y, epochs=40)
    assert_same_weights(monitored, unmonitored)
    assert history["test_accuracy"][-1] == pytest.approx(monitored.score(X, y[::-1]))


@pytest.mark.parametrize(
    ("verbose", "printed"), [(False, []), (10, [1, 10, 20, 25]), (True, [1, *range(2, 25, 2), 25])]
)
def test_verbose_prints_at_intervals(verbose, printed, iris, capsys):
    NeuralNetwork([4, 3]).fit(*iris, epochs=25, verbose=verbose)
    assert [int(line.split()[1]) for line in capsys.readouterr().out.splitlines()] == printed


def test_keyboard_interrupt_keeps_the_finished_epochs(iris):
    finished = NeuralNetwork([4, 5, 3], seed=1)
    finished.fit(*iris, epochs=3)
    model = NeuralNetwork([4, 5, 3], seed=1)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*iris, callbacks=[Interrupter(3)])
    assert_same_weights(model, finished)
    assert model.history["epoch"] == [1, 2, 3]


@pytest.mark.parametrize("epochs_before", [0, 20])
def test_divergence_reverts_the_fit_so_that_a_lower_rate_works(epochs_before, iris):
    model = NeuralNetwork([4, 5, 3], seed=1, activation="linear")
    if epochs_before:
        model.fit(*iris, epochs=epochs_before)
    before = copy.deepcopy(model)
    with pytest.raises(DivergedError):
        model.fit(*iris, epochs=500, learning_rate=1000)
    assert_same_weights(model, before)
    model.fit(*iris, epochs=100, learning_rate=0.1)
    assert model.score(*iris) > 0.9


def test_a_refused_fit_changes_nothing(iris):
    model = MatrixMlp([4, 5, 3])
    before = repr(model), model.labels
    with pytest.raises(SettingsError, match="leaves none"):
        model.fit(*iris, validation=150, momentum=0.1)
    assert (repr(model), model.labels) == before


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_overrides_the_defaults_but_not_the_options(estimator_class, preset):
    settings = estimator_class(preset=preset, epochs=2).settings
    assert (settings.optimizer, settings.epochs) == ("adam", 2)
    assert settings.hidden_layers == PRESETS[preset]["hidden_layers"]
    assert settings.batch == (1 if estimator_class is Mlp else PRESETS[preset]["batch"])


def test_a_preset_distorts_images_in_any_form(digits):
    images, labels = digits
    models = [MatrixMlp([784, 32, 10], preset="fast", seed=1, epochs=2) for _ in range(3)]
    for model, X in zip(models, (images, images.reshape(-1, 784) / 255, images * 1.0), strict=True):
        model.fit(X, labels)
        assert_same_weights(model, models[0])


def test_a_preset_does_not_treat_a_square_table_as_images():
    X, y = np.random.default_rng(0).random((20, 100)), [0, 1] * 10
    with pytest.raises(SettingsError, match="set `augment` to 0"):
        MatrixMlp(preset="fast").fit(X, y)
    for augment, shape in ((0, (100,)), (1, (10, 10))):
        model = MatrixMlp([100, 2], preset="fast")
        model.fit(X, y, epochs=1, augment=augment)
        assert model.model.preprocessor.input_shape == shape


def test_explicit_weights_are_used_and_kept_for_training(iris):
    model = NeuralNetwork([4, 3])
    model.set_weights([np.eye(3, 4)], [[0, 0, 0]])
    assert model.predict([0, 5, 0, 9]) == 1
    model.fit(*iris, epochs=1, learning_rate=0)
    assert_array_equal(model.weights[0], np.eye(3, 4))
    with pytest.raises(NunnError, match="have shapes"):
        model.set_weights([np.eye(4, 3)], [[0, 0, 0]])
    with pytest.raises(ValueError, match="read-only"):
        model.weights[0][0, 0] = 1


@pytest.mark.parametrize("estimator_class", [Mlp, MatrixMlp])
def test_a_model_saved_untrained_still_adapts_to_its_data(estimator_class, digits, tmp_path):
    images, labels = digits
    model = estimator_class([784, 8, 10], epochs=1)
    model.save(tmp_path / "start.json")
    loaded = nunn.load(tmp_path / "start.json")
    for estimator in (model, loaded):
        estimator.fit(images, labels + 1)
    assert_same_weights(model, loaded)


@pytest.mark.parametrize("name", ["ocr_test.net", "ocr_test.json"])
def test_nunns_own_model_makes_322_errors(name, real_data):
    model = nunn.load(real_data / "nunn" / name)
    test = nunn.load_dataset(real_data / "mnist", test_only=True).test
    for X in (test, test.inputs / 255, test.inputs.astype(int)):
        assert np.count_nonzero(model.predict(X) != test.labels) == 322


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MatrixMlp(learning_rat=1), "did you mean learning_rate"),
        (lambda: NeuralNetwork([1, 2]).fit([0, 1], [0, 1], batch_size=1), "did you mean batch"),
        (lambda: MatrixMlp([300]), "from input to output"),
        (lambda: MatrixMlp("784"), "from input to output"),
        (lambda: MatrixMlp([4, 0, 3]), "1 to 1,000,000 neurons"),
        (lambda: MatrixMlp([4, 5, 3], hidden_layers=6), "has `hidden_layers` 5, not 6"),
        (lambda: MatrixMlp([4, 1], output_activation="softmax"), "always 1"),
        (lambda: MatrixMlp(online=True), "Mlp is online"),
        (lambda: MatrixMlp(input_scale=0), "positive"),
        (lambda: Mlp(batch=32), "after every sample"),
        (lambda: MatrixMlp().predict([[1]]), "call fit"),
        (lambda: MatrixMlp().fit([0, 1], [0, 1], test=0.2), "must be a pair"),
        (lambda: MatrixMlp().fit([0, 1], [0, 1], verbose="yes"), "verbose"),
        (lambda: nunn.load("no-such-model.json"), "no-such-model.json"),
    ],
)
def test_invalid_arguments_raise_clear_errors(call, message):
    with pytest.raises(NunnError, match=message):
        call()


@pytest.mark.parametrize("epochs", [0, 3])
def test_a_pickle_names_only_the_public_class_and_continues_identically(epochs, iris):
    model = MatrixMlp([4, 5, 3], optimizer="adam", threads=1, keep="last")
    if epochs:
        model.fit(*iris, epochs=epochs)
    data = pickle.dumps(model)
    assert b"nunn." not in data
    restored = pickle.loads(data)
    assert (repr(restored), restored.history) == (repr(model), model.history)
    for estimator in (model, restored):
        estimator.fit(*iris, epochs=2)
    assert_same_weights(model, restored)


def test_saving_with_the_onnx_suffix_exports(iris, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    model = NeuralNetwork([4, 5, 3], epochs=1)
    model.fit(X := iris[0].astype(np.float32) * 30, iris[1])
    model.save(tmp_path / "model.onnx")
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    outputs = session.run(None, {session.get_inputs()[0].name: X})[0]
    assert_allclose(outputs, model.outputs(X), atol=1e-5)


def test_options_of_a_diverged_first_fit_stay_in_force(iris):
    model = NeuralNetwork([4, 5, 3], seed=1, activation="linear")
    with pytest.raises(DivergedError):
        model.fit(*iris, epochs=30, learning_rate=1000)
    assert len(model.fit(*iris, learning_rate=0.1)["epoch"]) == 30


def test_fitting_other_data_clears_the_data_record(iris):
    record = DataRecord(DataSource(name="sample"), "0")
    model = MatrixMlp.from_model(create_small_model(epochs_trained=1, data=record))
    assert model.model.data == record
    model.fit(iris[0], np.arange(150) % 3, epochs=1)
    assert model.model.data is None


def test_a_frozen_pickle_predicts_and_trains(iris):
    model, expected = pickle.loads((Path(__file__).parent / "frozen-0.2.pickle").read_bytes())
    assert_allclose(model.outputs(iris[0][:3]), expected, atol=1e-6)
    assert model.history["epoch"] == [1, 2] and model.model.optimizer_state.step_count == 4
    assert model.fit(*iris)["epoch"] == [3, 4]
