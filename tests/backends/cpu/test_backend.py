"""What the CPU back end offers beyond the protocol."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nunn.backends.cpu.backend import CpuBackend, create_predictor
from nunn.backends.cpu.density import find_background
from nunn.backends.protocol import EncodedSamples, EpochPlan, TrainingSpec
from nunn.backends.reference import ReferenceBackend
from nunn.core.activations import ACTIVATIONS
from nunn.core.augmentation import distort_images, draw_distortions
from nunn.core.backprop import forward
from nunn.core.network import Layer, Network
from nunn.core.optimizers import build_step_parameters
from nunn.core.settings import Settings
from tests.backends.factories import COMPILED_BACKENDS, flatten_parameters
from tests.backends.random_runs import create_random_network, create_random_plan, create_random_run


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_match_numpy_from_tiny_to_huge_inputs(name):
    magnitudes = np.concatenate([np.geomspace(1e-6, 1000, 400), [0]])
    z = np.stack([magnitudes, -magnitudes, magnitudes / 3], axis=1).astype(np.float32)
    network = Network((Layer(np.eye(3, dtype=np.float32), np.zeros(3, np.float32), name),))
    predict = create_predictor(network, Settings())
    expected = ACTIVATIONS[name].forward(z)
    is_moderate = z.max(axis=1) < 80
    assert_allclose(
        predict(z)[is_moderate],
        expected[is_moderate],
        rtol=3e-5,
        atol=1e-30 + 1e-6 * (name == "gelu"),
    )
    assert np.isfinite(predict(z)).all()
    assert np.isnan(predict(z[:1] * np.nan)).all()


@pytest.mark.parametrize("row_count", [1, 5, 300])
@pytest.mark.parametrize("density", [0.1, 1])
def test_pixels_and_their_floats_give_identical_outputs(row_count, density):
    rng = np.random.default_rng(0)
    network = create_random_network([301, 210, 7], ["relu", "softmax"], rng)
    pixels = np.uint8(rng.integers(256, size=(row_count, 301)) * (rng.random(301) < density))
    predict = create_predictor(network, Settings())
    assert_allclose(predict(pixels), forward(network, pixels)[-1].activations, atol=1e-6)
    assert (predict(pixels) == predict(np.float32(pixels) / 255)).all()


@pytest.mark.parametrize("seed", range(10))
def test_training_continues_on_other_samples_with_other_epoch_sizes(seed):
    spec, _ = create_random_run(seed)
    rng, backend = np.random.default_rng(seed), CpuBackend(spec)
    for epoch_size in (spec.epoch_size + 11, spec.batch_size + 1):
        network, slots = backend.create_snapshot().unpack()
        train = EncodedSamples(spec.train.inputs[::-1].copy(), spec.train.targets.copy())
        settings = replace(spec.settings, batch=spec.batch_size)
        spec = replace(
            spec,
            network=network,
            slots=slots,
            train=train,
            epoch_size=epoch_size,
            settings=settings,
        )
        plan, reference = create_random_plan(spec, 0, rng), ReferenceBackend(spec)
        backend.set_training_data(train)
        changes = []
        for item in backend, reference:
            item.train_epoch(plan)
            changes.append(
                flatten_parameters(item.create_snapshot().unpack()[0]) - flatten_parameters(network)
            )
        assert np.linalg.norm(changes[0] - changes[1]) <= 3e-3 * np.linalg.norm(changes[1]) + 1e-6
        assert backend.get_training_metrics().sample_count == epoch_size

    snapshot = backend.create_snapshot()
    expected = sum(np.sum(layer.weights**2) for layer in snapshot.unpack()[0].layers)
    assert snapshot.compute_squared_weight_sum() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("topology", [(3, 100, 3), (200, 70, 40, 20)])
def test_a_rows_outputs_do_not_depend_on_the_other_rows(topology):
    rng = np.random.default_rng(0)
    network = create_random_network(topology, ["relu"] * (len(topology) - 1), rng)
    inputs = np.float32(rng.random((301, topology[0])) * (rng.random(topology[0]) < 0.4))
    predict, order = create_predictor(network, Settings()), rng.permutation(301)
    for rows in order, order[:20], order[:1]:
        assert (predict(inputs[rows]) == predict(inputs)[rows]).all()


@pytest.mark.parametrize("shape", [(28, 28), (1, 3), (5, 7), (19, 33)])
def test_distorted_pixels_equal_the_references_except_for_rare_rounding(shape):
    rng, pixel_count = np.random.default_rng(0), shape[0] * shape[1]
    images = rng.integers(256, size=(50, pixel_count), dtype=np.uint8)
    order, distortions = np.arange(50, dtype=np.int32), draw_distortions(50, shape, 2, rng)
    expected = np.float32(distort_images(images, shape, distortions, order)) / 255
    # The residuals of an identity network are the differences between the images.
    identity = Layer(
        np.eye(pixel_count, dtype=np.float32), np.zeros(pixel_count, np.float32), "linear"
    )
    spec = TrainingSpec(
        Network((identity,)),
        (),
        EncodedSamples(images, expected),
        50,
        Settings(batch=0),
        image_shape=shape,
        records_training_metrics=True,
        is_regression=True,
    )
    backend = CpuBackend(spec)
    backend.train_epoch(EpochPlan(order, build_step_parameters(np.zeros(1)), (), distortions))
    assert 255 * backend.get_training_metrics().residuals[1].sum() <= 0.001 * images.size


def test_a_predictor_takes_new_parameters_for_the_same_layers():
    rng = np.random.default_rng(0)
    first, second = (create_random_network([5, 70, 3], ["relu", "linear"], rng) for _ in range(2))
    predict, inputs = create_predictor(first, Settings()), rng.random((9, 5), np.float32)
    predict(inputs)
    predict.set_network(second)
    assert_allclose(predict(inputs), forward(second, inputs)[-1].activations, atol=1e-6)
    with pytest.raises(ValueError, match="layer sizes"):
        predict.set_network(Network(second.layers[:1]))


@pytest.mark.parametrize("backend_name", [name for name in COMPILED_BACKENDS if "cpu" in name])
@pytest.mark.parametrize(("batch_size", "epoch_size"), [(450, 1000), (3, 200), (1, 70)])
@pytest.mark.parametrize("optimizer", ["sgd", "nesterov"])
def test_deferred_updates_and_split_batches_match_the_reference(
    backend_name, batch_size, epoch_size, optimizer
):
    rng = np.random.default_rng(0)
    network = create_random_network([200, 90, 10], ["tanh", "sigmoid"], rng)
    is_nonzero = rng.random((epoch_size, 200)) < np.geomspace(0.0003, 1, 200)
    pixels = np.uint8(rng.integers(256, size=is_nonzero.shape) * is_nonzero)
    samples = EncodedSamples(pixels, rng.integers(10, size=epoch_size, dtype=np.int32))
    settings = Settings(batch=batch_size, optimizer=optimizer, momentum=0.9)
    spec = TrainingSpec(network, (), samples, epoch_size, settings)
    plans, results = [create_random_plan(spec, epoch, rng) for epoch in range(2)], []
    for backend in COMPILED_BACKENDS[backend_name](spec), ReferenceBackend(spec):
        for plan in plans:
            backend.train_epoch(plan)
        weights, (velocity,) = backend.create_snapshot().unpack()
        results.append([flatten_parameters(weights), flatten_parameters(velocity)])
    assert_allclose(*results, atol=5e-6)


def test_samples_of_another_width_or_type_are_refused():
    spec, _ = create_random_run(0)
    backend, (inputs, targets) = CpuBackend(spec), spec.train
    other_type = inputs.astype(np.float32 if inputs.dtype == np.uint8 else np.uint8)
    for samples in (inputs[:, 1:], targets), (inputs, targets[1:]), (other_type, targets):
        with pytest.raises(ValueError, match=r"shape|types"):
            backend.set_training_data(EncodedSamples(*samples))


@pytest.mark.parametrize("sign", [1, -1])
def test_standardised_sparse_inputs_have_a_background_and_dense_ones_none(sign):
    rng = np.random.default_rng(0)
    ink = np.float32(rng.random((200, 90)) * (rng.random((200, 90)) < 0.2))
    background = np.linspace(-1, 1, 90, dtype=np.float32)
    assert_array_equal(find_background(background + sign * ink), background)
    for inputs in ink, np.float32(rng.normal(size=ink.shape)), ink + 1000:
        assert find_background(inputs) is None
