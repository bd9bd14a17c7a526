"""`downsample` and `hard_mining`, on top of the other back ends."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nunn.backends.reference import ReferenceBackend
from nunn.backends.wrappers import repeat_ranks
from nunn.core.augmentation import distort_images, draw_distortions
from nunn.core.dataset import Samples
from nunn.core.downsampling import average_blocks, downsample_network, upsample_network
from nunn.errors import SettingsError
from nunn.training.evaluation import evaluate_model
from nunn.training.setup import ModelSpec
from nunn.training.trainer import Trainer
from tests.backends.factories import COMPILED_BACKENDS, flatten_parameters

SHAPE = (28, 38)
RNG = np.random.default_rng(0)
PIXELS = RNG.integers(256, size=(90, 28 * 38), dtype=np.uint8) * (RNG.random((90, 28 * 38)) < 0.2)
IMAGES = Samples(PIXELS, np.arange(90) % 3, SHAPE)
OPTIONS = {"hidden_layers": [50], "activation": "tanh", "epochs": 2, "batch": 16, "seed": 1}


def train_model(options, samples=IMAGES, base=None, **arguments):
    model = ModelSpec(OPTIONS | options, base=base).build_model(samples)
    return Trainer(model, samples, **arguments).run()


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_block_means_match_a_direct_computation(dtype):
    expected = PIXELS.reshape(-1, 14, 2, 19, 2).mean(axis=(2, 4)).reshape(90, -1)
    scale = 255 if dtype == np.uint8 else 1
    assert_allclose(average_blocks(PIXELS.astype(dtype), 38) * scale, expected, rtol=1e-6)
    assert_allclose(average_blocks(PIXELS.astype(dtype), 38, keeps_bytes=True), expected, atol=0.5)


def test_a_distortion_of_strength_0_with_stride_2_gives_the_block_means():
    distortions = draw_distortions(90, SHAPE, 0, np.random.default_rng(0), stride=2)
    actual = distort_images(PIXELS, SHAPE, distortions, np.arange(90), stride=2)
    assert_allclose(actual, 255 * average_blocks(PIXELS, 38), atol=0.501)


@pytest.mark.parametrize("augment", [0, 1])
def test_the_saved_model_takes_whole_images_and_has_the_reported_scores(augment):
    model = train_model({"downsample": 2, "augment": augment}, test=IMAGES)
    assert model.network.topology[0] == 28 * 38
    assert evaluate_model(model, IMAGES).mse == pytest.approx(model.test_scores.mse, rel=1e-5)
    restored = upsample_network(downsample_network(model.network, 38), 38)
    assert_array_equal(flatten_parameters(restored), flatten_parameters(model.network))


@pytest.mark.parametrize("backend_name", COMPILED_BACKENDS)
def test_downsampled_distortion_matches_the_reference(backend_name):
    options = {"downsample": 2, "augment": 1}
    initial = flatten_parameters(ModelSpec(OPTIONS | options).build_model(IMAGES).network)
    actual, expected = (
        flatten_parameters(train_model(options, backend_factory=factory).network) - initial
        for factory in (COMPILED_BACKENDS[backend_name], ReferenceBackend)
    )
    assert np.linalg.norm(actual - expected) < 3e-3 * np.linalg.norm(expected)


def test_a_model_trained_at_full_size_is_never_downsampled():
    options = {"preset": "fast", "hidden_layers": [50]}
    base = train_model(options | {"downsample": 1})
    assert train_model(options, base=base).settings.downsample == 1
    with pytest.raises(SettingsError, match="would discard"):
        train_model({"downsample": 2}, base=base)
    assert train_model({}, base=train_model(options)).settings.downsample == 2


@pytest.mark.parametrize("shape", [(8, 8), (29, 28)])
def test_a_preset_keeps_small_or_odd_images_whole(shape):
    samples = replace(IMAGES, inputs=PIXELS[:, : shape[0] * shape[1]], shape=shape)
    assert train_model({"preset": "fast"}, samples).settings.downsample == 1
    with pytest.raises(SettingsError, match="even sides"):
        train_model({"downsample": 2}, samples)


def test_a_preset_downsamples_and_mines_only_handwriting():
    photos = replace(IMAGES, inputs=PIXELS | 16)
    for samples, expected in (IMAGES, (2, True)), (photos, (1, False)):
        settings = ModelSpec({"preset": "fast"}).build_model(samples).settings
        assert (settings.downsample, settings.hard_mining > 0) == expected
    assert train_model({"preset": "fast", "downsample": 2}, photos).settings.downsample == 2


def test_ranks_repeat_in_inverse_proportion_to_their_offset_fraction():
    counts = np.bincount(repeat_ranks(500, 100_000))
    assert (len(counts), counts.sum()) == (500, 100_000)
    assert counts[0] / counts[-1] == pytest.approx(1.019 / 0.021, rel=0.03)


def record_mined_orders(mislabelled_count, batch):
    """Return each epoch's order, for 300 separable samples of which the first are mislabelled."""
    labels, orders = np.arange(300) % 3, []
    inputs = np.float32(np.eye(3)[labels])
    labels[:mislabelled_count] = (labels[:mislabelled_count] + 1) % 3

    class RecordingBackend(ReferenceBackend):
        def train_epoch(self, plan, prefetch=None):
            orders.append(plan.order)
            super().train_epoch(plan)

    options = {"hard_mining": 0.5, "optimizer": "adam", "learning_rate": 0.02, "batch": batch}
    options |= {"epochs": 30, "cost": "cross_entropy"}
    train_model(options, Samples(inputs, labels, (3,)), backend_factory=RecordingBackend)
    return orders


@pytest.mark.parametrize("batch", [16, 0])
def test_mining_draws_rare_errors_more_often_after_the_first_epoch(batch):
    orders = record_mined_orders(6, batch)
    assert sorted(orders[0]) == list(range(300))
    assert np.mean(np.concatenate(orders[-10:]) < 6) > 3 * 6 / 300


def test_mining_leaves_epochs_unchanged_while_errors_are_common():
    assert all(sorted(order) == list(range(300)) for order in record_mined_orders(60, 16))
