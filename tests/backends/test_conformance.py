"""Every back end against nuNN's recorded steps, and against the reference on random runs."""

import json
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nunn.backends.cpu.density import find_background
from nunn.backends.protocol import EncodedSamples, EpochPlan, TrainingSpec
from nunn.backends.reference import ReferenceBackend
from nunn.core.network import Layer, Network
from nunn.core.optimizers import build_step_parameters
from nunn.core.settings import Settings
from tests.backends.factories import ALL_BACKENDS, COMPILED_BACKENDS, flatten_parameters
from tests.backends.random_runs import create_random_network, create_random_plan, create_random_run


@pytest.mark.parametrize("backend_name", ALL_BACKENDS)
def test_training_reproduces_nunns_recorded_steps(backend_name, real_data):
    recorded = json.loads((real_data / "nunn/training-steps.json").read_text())
    dtype, tolerance = (np.float64, 1e-12) if backend_name == "numpy" else (np.float32, 1e-5)
    samples = EncodedSamples(np.array(recorded["inputs"], dtype), np.int32(recorded["labels"]))
    sample_count = len(samples.inputs)
    assert len(recorded["cases"]) == 30
    for case in recorded["cases"]:
        activations = [case["activation"], case["activation"], "sigmoid"]
        initial, expected = (
            Network(
                tuple(
                    Layer(np.array(layer["weights"], dtype), np.array(layer["biases"], dtype), name)
                    for layer, name in zip(layers, activations, strict=True)
                )
            )
            for layers in (recorded["start"], case["end"])
        )
        options = {name: case[name] for name in ("cost", "optimizer", "momentum", "batch")}
        settings = Settings(hidden_layers=initial.topology[1:-1], **options)
        spec = TrainingSpec(initial, (), samples, sample_count, settings, {"all": samples})
        backend = ALL_BACKENDS[backend_name](spec)
        rates = np.full(-(-sample_count // case["batch"]), case["learning_rate"])
        for epoch in range(case["epochs"]):
            steps = build_step_parameters(rates, epoch * len(rates), momentum=case["momentum"])
            backend.train_epoch(EpochPlan(np.arange(sample_count, dtype=np.int32), steps))

        actual = backend.create_snapshot().unpack()[0]
        assert_allclose(*map(flatten_parameters, (actual, expected)), atol=tolerance, rtol=0)
        for name, loss_sum in backend.evaluate("all").losses.items():
            assert loss_sum / sample_count == pytest.approx(case[name], abs=tolerance)


def assert_close_by_norm(actual, expected):
    # By norm, because rounding may flip one ReLU, one distorted pixel or one of Adam's signs.
    assert np.linalg.norm(actual - expected) <= 3e-3 * np.linalg.norm(expected) + 1e-6


def assert_metrics_close(actual, expected):
    assert actual.sample_count == expected.sample_count
    assert abs(actual.error_count - expected.error_count) <= 1  # Rounding may break a near tie.
    assert actual.losses == pytest.approx(expected.losses, rel=1e-3, abs=1e-5)
    assert_close_by_norm(actual.residuals, expected.residuals)


@lru_cache(maxsize=1)
def run_reference(seed):
    spec, plans = create_random_run(seed)
    reference, metrics = ReferenceBackend(spec), []
    for plan in plans:
        reference.train_epoch(plan)
        metrics.append(reference.get_training_metrics())
    return spec, plans, metrics, reference


@pytest.mark.parametrize("backend_name", COMPILED_BACKENDS)
@pytest.mark.parametrize("seed", range(1, 41))  # Seed 0 comes within rounding of a ReLU kink.
def test_random_runs_match_the_reference(backend_name, seed):
    spec, plans, expected_metrics, reference = run_reference(seed)
    backend = COMPILED_BACKENDS[backend_name](spec)
    for plan, expected_sums in zip(plans, expected_metrics, strict=True):
        backend.train_epoch(plan)
        assert_metrics_close(backend.get_training_metrics(), expected_sums)

    snapshot = backend.create_snapshot()
    actual, actual_slots = snapshot.unpack()
    expected, expected_slots = reference.create_snapshot().unpack()
    # Compare weight changes: the weights are large enough to hide a wrong update.
    for initial, *arrays in zip(
        spec.network.parameters, actual.parameters, expected.parameters, strict=True
    ):
        assert_close_by_norm(*(array - initial for array in arrays))
    for slots in zip(actual_slots, expected_slots, strict=True):
        assert_close_by_norm(*map(flatten_parameters, slots))
    for name in spec.evaluation_sets:
        assert_metrics_close(backend.evaluate(name), reference.evaluate(name))
    assert snapshot.max_abs_parameter == pytest.approx(actual.compute_max_abs())


@pytest.mark.parametrize("backend_name", ALL_BACKENDS)
@pytest.mark.parametrize("seed", range(8))
def test_a_backend_built_from_a_snapshot_continues_bit_for_bit(backend_name, seed):
    spec, (first_plan, second_plan) = create_random_run(seed)
    original = ALL_BACKENDS[backend_name](spec)
    original.train_epoch(first_plan)
    snapshot = original.create_snapshot()
    original.train_epoch(second_plan)
    network, slots = snapshot.unpack()
    resumed = ALL_BACKENDS[backend_name](replace(spec, network=network, slots=slots))
    resumed.train_epoch(second_plan)

    (actual, actual_slots), (expected, expected_slots) = (
        backend.create_snapshot().unpack() for backend in (resumed, original)
    )
    for networks in zip((actual, *actual_slots), (expected, *expected_slots), strict=True):
        assert_array_equal(*map(flatten_parameters, networks))
    assert resumed.get_training_metrics().losses == original.get_training_metrics().losses


@pytest.mark.parametrize("backend_name", COMPILED_BACKENDS)
@pytest.mark.parametrize(
    ("batch", "optimizer", "hidden_layers"),
    [(1, "sgd", [40]), (7, "nesterov", []), (64, "adam", [100, 9]), (130, "sgd", [20])],
)
def test_inputs_with_a_constant_background_match_the_reference(
    backend_name, batch, optimizer, hidden_layers
):
    rng = np.random.default_rng(batch)
    ink = rng.random((150, 101)) * (rng.random((150, 101)) < 0.1)
    background = np.linspace(-1, 1, 101) * (np.arange(101) % 20 > 3)
    samples = EncodedSamples(np.float32(ink + background), np.int32(np.arange(150) % 4))
    assert find_background(samples.inputs) is not None
    settings = Settings(hidden_layers, "tanh", optimizer=optimizer, batch=batch, learning_rate=0.01)
    network = create_random_network((101, *hidden_layers, 4), settings.activations, rng)
    spec = TrainingSpec(network, (), samples, 150, settings)
    backends = COMPILED_BACKENDS[backend_name](spec), ReferenceBackend(spec)
    for epoch in range(2):
        plan = create_random_plan(spec, epoch, rng)
        for backend in backends:
            backend.train_epoch(plan)
    results = (flatten_parameters(backend.create_snapshot().unpack()[0]) for backend in backends)
    assert_close_by_norm(*(result - flatten_parameters(network) for result in results))
