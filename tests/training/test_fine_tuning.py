from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw

from nunn.core.dataset import Samples
from nunn.data import load_dataset
from nunn.data.pictures import to_mnist
from nunn.training import fine_tuning
from nunn.training.callbacks import Callback
from nunn.training.evaluation import evaluate_model
from nunn.training.fine_tuning import prepare_fine_tuning, restore_replay
from nunn.training.setup import ModelSpec
from nunn.training.trainer import Trainer
from tests.ocr.support import get_bundled_model

# A plus sign, and a 1 with a long flag and a base, of which the bundled model is unsure.
SHAPES = {
    "plus": [(20, 50, 80, 50), (50, 20, 50, 80)],
    "1": [(15, 62, 55, 15, 55, 85), (15, 85, 90, 85)],
}


def draw_samples(labels, seed):
    rng, inputs = np.random.default_rng(seed), []
    for label in labels:
        image = Image.new("L", (100, 100))
        for stroke in SHAPES[label]:
            ImageDraw.Draw(image).line(rng.normal(stroke, 3).tolist(), 255, 4)
        inputs.append(to_mnist(image).ravel())
    return Samples(np.array(inputs), np.array(labels), (28, 28), image_mode="handwriting")


def create_spec(**overrides):
    return ModelSpec({"seed": 1, **overrides}, base=get_bundled_model())


@pytest.fixture(scope="module")
def fine_tuned():
    return Trainer(*prepare_fine_tuning(create_spec(), draw_samples(["plus", "1"] * 15, 0))).run()


def test_a_new_class_is_learned(fine_tuned):
    assert fine_tuned.task.labels == (*"0123456789", "plus")
    assert evaluate_model(fine_tuned, draw_samples(["plus"] * 30, 1)).error_count <= 1


def test_the_writers_unseen_digits_improve(fine_tuned):
    unseen = draw_samples(["1"] * 30, 1)
    before, after = (evaluate_model(m, unseen) for m in (get_bundled_model(), fine_tuned))
    assert after.error_count < before.error_count
    assert after.cross_entropy < before.cross_entropy / 2


def test_mnist_is_not_forgotten(fine_tuned, real_data):
    test = load_dataset(real_data / "mnist", test_only=True).test
    assert evaluate_model(fine_tuned, test).error_rate < 0.01


def test_explicit_options_outrank_the_defaults():
    model, _ = prepare_fine_tuning(create_spec(epochs=3), draw_samples(["1"], 0))
    assert model.settings.epochs == 3
    assert model.settings.learning_rate == fine_tuning.FINE_TUNING_DEFAULTS["learning_rate"]


def test_a_whole_data_set_gets_no_replay():
    train = load_dataset(name="sample").train
    model, samples = prepare_fine_tuning(create_spec(), train)
    assert samples is train
    assert model.settings.learning_rate == get_bundled_model().settings.learning_rate


def test_a_model_that_reads_no_digits_gets_new_classes_but_no_replay():
    base = get_bundled_model()
    base = replace(base, network=base.network.map_parameters(np.zeros_like))
    train = draw_samples(["plus", "1"], 0)
    model, samples = prepare_fine_tuning(ModelSpec(base=base), train)
    assert samples is train
    assert model.network.topology[-1] == 11


def test_no_sample_is_repeated_into_a_validation_split():
    train = draw_samples(["1"] * 5, 0)
    _, samples = prepare_fine_tuning(create_spec(validation=100), train)
    assert (samples.inputs == train.inputs[0]).all(axis=1).sum() == 1
    assert samples.weights[0] > samples.weights[-1]


def test_a_checkpoint_restores_the_same_samples():
    class StopAfterOneEpoch(Callback):
        def on_epoch_end(self, trainer, result):
            trainer.request_stop()

    train = draw_samples(["plus", "1"], 0)
    model, samples = prepare_fine_tuning(create_spec(), train)
    trainer = Trainer(model, samples)
    trainer.run([StopAfterOneEpoch()])
    restored = restore_replay(trainer.get_checkpoint(), train)
    assert_array_equal(restored.inputs, samples.inputs)
    assert_array_equal(restored.labels, samples.labels)
