"""Chunks, transfers and prediction. `test_conformance.py` checks its arithmetic."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nunn.backends.opencl import formulas
from nunn.backends.reference import ReferenceBackend
from nunn.core import tracing
from nunn.core.activations import ACTIVATIONS, Activation
from nunn.core.backprop import forward
from nunn.errors import DivergedError
from tests.backends.opencl.runs import (
    assert_trains_like_the_reference,
    create_images,
    create_opencl_runtime,
    create_trainer,
    import_backend,
)
from tests.backends.random_runs import create_random_network, create_random_run

backend = import_backend()


@pytest.fixture
def runtime():
    return create_opencl_runtime()


@pytest.fixture
def create_backend(runtime):
    return partial(backend.OpenClBackend, runtime=runtime)


def test_exactly_the_declared_operators_are_rendered():
    declared = tracing.FLOAT_OPERATORS | tracing.INTEGER_OPERATORS
    assert formulas.TEMPLATES.keys() == declared - tracing.REDUCTIONS


def test_a_new_activation_with_every_operator_needs_no_kernel_code(monkeypatch, runtime):
    def compute_activation(z):
        z = np.minimum(np.maximum(z, -np.inf), 0.7) + np.log(np.sqrt(1 + z**2)) / 3
        for index, condition in enumerate([z < 0, z <= 0.1, z > 0.2, z >= 0.3, z == 9, z != 9]):
            z = np.where(condition, z + index / 8, z)
        return np.tanh(-np.abs(z)) - np.exp(z / 9)

    monkeypatch.setitem(ACTIVATIONS, "new", Activation(compute_activation, lambda z, a, g: g * z))
    rng = np.random.default_rng(0)
    network, inputs = create_random_network((5, 9, 4), ["new"] * 2, rng), rng.normal(size=(30, 5))
    expected = forward(network, inputs)[-1].activations
    assert_allclose(backend.OpenClPredictor(network, runtime)(inputs), expected, atol=1e-5)


@pytest.mark.parametrize("batch", [1, 4])
def test_an_epoch_of_many_chunks(monkeypatch, create_backend, batch):
    monkeypatch.setattr(backend, "MAX_CHUNK_ROWS", 9)
    monkeypatch.setattr(backend, "MAX_QUEUED_CHUNKS", 2)
    options = {"dropout": 0.2, "augment": 1, "schedule": "one_cycle", "batch": batch}
    assert_trains_like_the_reference(create_images(), create_backend, **options)


def test_only_metrics_return_to_the_host_during_training(monkeypatch, runtime, create_backend):
    trainer = create_trainer(create_images(300, (28, 28)), create_backend, hidden_layers=[99])
    shapes, read, write = [], runtime.read, runtime.write
    monkeypatch.setattr(runtime, "read", lambda b: shapes.append(b.shape) or read(b))
    monkeypatch.setattr(runtime, "write", lambda b, a: shapes.append(b.shape) or write(b, a))
    monkeypatch.setattr(trainer, "get_model", lambda: None)
    trainer.run()
    assert 300 <= max(map(np.prod, shapes)) < 1000  # The order has 300, and the weights 78,000.


def test_prefetch_runs_after_the_epoch_is_enqueued_and_before_it_is_awaited(
    monkeypatch, runtime, create_backend
):
    spec, (plan, _) = create_random_run(0)
    gpu, calls = create_backend(spec), []
    monkeypatch.setattr(
        runtime, "record_event", lambda: calls.append("enqueue") or partial(calls.append, "wait")
    )
    gpu.train_epoch(plan, partial(calls.append, "prefetch"))
    count = calls.count("wait")
    assert calls == ["enqueue"] * count + ["prefetch"] + ["wait"] * count


def test_a_run_moves_between_back_ends_with_its_optimizer_state(create_backend):
    spec, plans = create_random_run(1)
    results = []
    for factories in ([create_backend, ReferenceBackend], [ReferenceBackend, create_backend]):
        state = spec
        for factory, plan in zip(factories, plans, strict=True):
            instance = factory(state)
            instance.train_epoch(plan)
            network, slots = instance.create_snapshot().unpack()
            state = replace(spec, network=network, slots=slots)
        results.append(network.layers[-1].weights)
    assert_allclose(*results, atol=2e-5)


@pytest.mark.parametrize("count", [0, 1, 150])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_prediction_takes_any_sample_count_and_layout(monkeypatch, runtime, count, dtype):
    monkeypatch.setattr(backend, "MAX_CHUNK_ROWS", 64)
    network = create_random_network((42, 9, 3), ["sigmoid"] * 2, np.random.default_rng(0))
    inputs = np.asfortranarray(create_images(count).inputs // 64, dtype)
    expected = forward(network, inputs)[-1].activations
    assert_allclose(backend.OpenClPredictor(network, runtime)(inputs), expected, atol=1e-5)


def test_divergence_is_detected(create_backend):
    options = {"activation": "linear", "output_activation": "linear", "learning_rate": 1e20}
    with pytest.raises(DivergedError):
        create_trainer(create_images(), create_backend, **options).run()
