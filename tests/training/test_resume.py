import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nunn.core.dataset import Samples
from nunn.errors import NunnError
from nunn.formats.model_file import parse_model, serialize_model
from nunn.training.callbacks import Callback
from nunn.training.setup import ModelSpec
from nunn.training.trainer import Trainer
from tests.tables import create_mixed_samples

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(256, size=(120, 64), dtype=np.uint8) * (RNG.random((120, 64)) < 0.2)
IMAGES = Samples(PIXELS, np.arange(120) % 3, (8, 8))
BASE_OPTIONS = {"hidden_layers": [12], "epochs": 8, "batch": 16, "seed": 3}
CASES = {
    "momentum": (IMAGES, {"momentum": 0.9}),
    "online": (IMAGES, {"online": True, "batch": 1}),
    "preset": (IMAGES, {"preset": "fast", "dropout": 0.2}),
    "downsampled and mined": (
        Samples(np.tile(PIXELS, 14)[:, :840], IMAGES.labels, (30, 28)),
        {"preset": "fast", "downsample": 2, "hard_mining": 0.8},
    ),
    "early stop": (IMAGES, {"validation": 30, "patience": 4, "learning_rate": 3}),
    "averaging": (IMAGES, {"weight_averaging": 0.75, "validation": 30}),
    "regression": (create_mixed_samples("regression"), {"preset": "auto", "validation": 0.2}),
}


class CheckpointRecorder(Callback):
    def __init__(self):
        self.checkpoints = []

    def on_epoch_end(self, trainer, result):
        self.checkpoints.append(trainer.get_checkpoint())


def train_with_checkpoints(samples, options):
    trainer = Trainer(ModelSpec(BASE_OPTIONS | options).build_model(samples), samples)
    trainer.run([recorder := CheckpointRecorder()])
    return trainer, recorder.checkpoints


def flatten(network):
    return np.concatenate([array.ravel() for array in network.parameters])


@pytest.mark.parametrize("case", CASES)
def test_resuming_at_any_epoch_gives_the_uninterrupted_runs_model(case):
    samples, options = CASES[case]
    uninterrupted, checkpoints = train_with_checkpoints(samples, options)
    expected = uninterrupted.get_model()
    for checkpoint in checkpoints:
        trainer = Trainer(parse_model(serialize_model(checkpoint), "checkpoint"), samples)
        actual = trainer.run()
        assert_array_equal(flatten(actual.network), flatten(expected.network))
        assert (actual.epochs_trained, actual.resume_state) == (expected.epochs_trained, None)
        assert [r.train for r in trainer.results] == [r.train for r in uninterrupted.results]


def test_resuming_on_other_data_is_refused():
    _, checkpoints = train_with_checkpoints(IMAGES, {})
    with pytest.raises(NunnError, match="differs"):
        Trainer(checkpoints[0], IMAGES.select_rows(np.arange(120)[::-1]))


def test_weight_averaging_is_the_mean_of_the_last_epochs():
    _, checkpoints = train_with_checkpoints(IMAGES, {"learning_rate": 1})
    trainer, _ = train_with_checkpoints(IMAGES, {"learning_rate": 1, "weight_averaging": 0.5})
    expected = np.mean([flatten(model.network) for model in checkpoints[4:]], axis=0)
    assert_allclose(flatten(trainer.get_model().network), expected, atol=1e-6)
