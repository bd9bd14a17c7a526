from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nunn.backends.registry import BACKEND_MODULES
from nunn.core.dataset import ValidationSplit
from nunn.core.metrics import compute_confusion_matrix
from nunn.core.presets import PRESETS
from nunn.core.settings import BACKEND_NAMES
from nunn.data import load_dataset
from nunn.errors import DivergedError, NunnError, SettingsError
from nunn.training.callbacks import Callback
from nunn.training.evaluation import compute_outputs, evaluate_model
from nunn.training.setup import ModelSpec
from nunn.training.trainer import Trainer

BASE_OPTIONS = {"hidden_layers": [20], "epochs": 4, "seed": 1, "learning_rate": 1}


@pytest.fixture(scope="module")
def sample():
    return load_dataset(name="sample")


def create_trainer(data, test=None, selects_on_test=False, **overrides):
    model = ModelSpec(BASE_OPTIONS | overrides).build_model(data.train)
    return Trainer(model, data.train, test=test or data.test, selects_on_test=selects_on_test)


def flatten(model):
    return np.concatenate([array.ravel() for array in model.network.parameters])


def test_every_backend_name_is_registered():
    assert set(BACKEND_NAMES) == set(BACKEND_MODULES)


def test_a_seed_fixes_the_weights_and_the_test_set_does_not_affect_them(sample):
    other_test = replace(sample.test, labels=sample.test.labels[::-1])
    options = {"dropout": 0.1, "augment": 0.5, "hidden_layers": [200]}
    first = flatten(create_trainer(sample, **options).run())
    assert_array_equal(first, flatten(create_trainer(sample, other_test, **options).run()))
    assert (first != flatten(create_trainer(sample, **options, seed=2).run())).any()


def test_the_kept_model_is_the_best_epochs_own(sample):
    options = {"optimizer": "adam", "learning_rate": 0.05, "epochs": 30}
    for seed in range(1, 9):  # Rounding decides in which runs the last epoch is the best.
        trainer = create_trainer(sample, selects_on_test=True, seed=seed, **options)
        model = trainer.run()
        error_counts = [result.test.error_count for result in trainer.results]
        if min(error_counts) < error_counts[-1]:
            break
    assert min(error_counts) < error_counts[-1]
    assert evaluate_model(model, sample.test).error_count == min(error_counts)
    assert (model.epochs_trained, model.chosen_on) == (np.argmin(error_counts) + 1, "test")


def test_validation_samples_are_never_trained_on(sample):
    planner = create_trainer(sample, validation=700).planner
    orders = [planner.create_plan(epoch).order for epoch in (1, 2)]
    validation_rows = ValidationSplit(700, 5000).rows[1]
    for order in orders:
        assert_array_equal(np.sort(np.concatenate([order, validation_rows])), np.arange(5000))
    assert set(orders[0][:100]) != set(orders[1][:100])


def test_a_saved_split_always_selects_the_same_rows():
    assert ValidationSplit(3, 10).rows[1].tolist() == [2, 4, 8]


def test_patience_stops_that_many_epochs_after_the_best(sample):
    trainer = create_trainer(sample, validation=300, patience=2, epochs=500, learning_rate=10)
    assert trainer.run().chosen_on == "validation"
    assert trainer.last_epoch == trainer.best_result.epoch + 2


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"patience": 3}, "validation"),
        ({"validation": 5000}, "leaves none"),
        *(
            ({"cost": "cross_entropy", "output_activation": name}, name)
            for name in ("tanh", "relu", "linear")
        ),
    ],
)
def test_settings_that_cannot_train_are_refused(sample, overrides, expected):
    with pytest.raises(SettingsError, match=expected):
        create_trainer(sample, **overrides)


@pytest.mark.parametrize(("first", "second"), [(500, 400), (500, 0), (0, 500)])
def test_further_training_cannot_change_the_split(sample, first, second):
    model = create_trainer(sample, validation=first, epochs=1).run()
    assert ModelSpec(base=model).build_model(sample.train).split == model.split
    with pytest.raises(SettingsError, match="validation"):
        ModelSpec({"validation": second}, base=model).build_model(sample.train)


def test_a_loaded_model_beats_a_worse_run(sample):
    model = create_trainer(sample, validation=500).run()
    worse = ModelSpec({"learning_rate": 1000, "epochs": 1}, base=model).build_model(sample.train)
    kept = Trainer(worse, sample.train, evaluates_initial_model=True).run()
    assert_array_equal(flatten(kept), flatten(model))


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_two_full_batch_runs_equal_one_twice_as_long(sample, optimizer):
    options = {"batch": 0, "optimizer": optimizer, "learning_rate": 0.01}
    halfway = create_trainer(sample, **options, epochs=2).run()
    twice = Trainer(ModelSpec(base=halfway).build_model(sample.train), sample.train).run()
    assert_array_equal(flatten(twice), flatten(create_trainer(sample, **options).run()))


@pytest.mark.parametrize("cost", ["mse", "cross_entropy"])
def test_divergence_is_reported_and_leaves_a_finite_model(sample, cost):
    trainer = create_trainer(sample, activation="linear", learning_rate=1e30, cost=cost)
    with pytest.raises(DivergedError, match="epoch 1"):
        trainer.run()
    assert np.isfinite(flatten(trainer.get_model())).all()


def test_callbacks_see_each_epoch_and_can_stop_the_run(sample):
    events = []

    class Recorder(Callback):
        def on_train_begin(self, trainer):
            events.append("begin")

        def on_epoch_end(self, trainer, result):
            events.append(result.epoch)
            if result.epoch == 2:
                trainer.request_stop()

        def on_train_end(self, trainer):
            events.append("end")

    assert create_trainer(sample).run([Recorder()]).epochs_trained == 2
    assert events == ["begin", 1, 2, "end"]


def test_a_test_label_without_an_output_is_refused(sample):
    with pytest.raises(NunnError, match="label 10"):
        create_trainer(sample, replace(sample.test, labels=sample.test.labels + 1))


@pytest.mark.parametrize(
    "options",
    [{}, {"activation": "relu", "epochs": 20}, {"momentum": 0.9, "batch": 32, "epochs": 20}],
)
def test_the_default_initialization_leaves_no_class_unlearned(sample, options):
    model = Trainer(ModelSpec(options | {"seed": 0}).build_model(sample.train), sample.train).run()
    predicted = compute_outputs(model, sample.train).argmax(axis=1)
    counts = compute_confusion_matrix(sample.train.labels, predicted, 10)
    assert (counts.diagonal() > 0.3 * counts.sum(axis=1)).all()


@pytest.mark.parametrize("preset", ["auto", *PRESETS])
def test_presets_learn_the_sample(sample, preset):
    model = ModelSpec({"preset": preset, "epochs": 4, "seed": 1}).build_model(sample.train)
    assert Trainer(model, sample.train, test=sample.test).run().test_scores.error_rate < 0.1
