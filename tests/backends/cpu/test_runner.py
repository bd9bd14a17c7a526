"""The kernels among other threads and processes."""

import multiprocessing
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nunn.backends.cpu import runner
from nunn.backends.cpu.backend import CpuBackend, create_predictor
from nunn.backends.cpu.cost_model import ExecutionPlan, FirstLayer
from nunn.backends.protocol import EncodedSamples, EpochPlan, TrainingSpec
from nunn.core.backprop import forward
from nunn.core.optimizers import build_step_parameters
from nunn.core.settings import Settings
from tests.backends.factories import flatten_parameters
from tests.backends.random_runs import create_random_network
from tests.commands import wait_until


def train_weights(_=None, step_count=100, batch_size=10):
    rng = np.random.default_rng(0)
    network = create_random_network([200, 100, 50, 4], ["relu", "tanh", "sigmoid"], rng)
    samples = EncodedSamples(rng.integers(256, size=(500, 200), dtype=np.uint8), np.arange(500) % 4)
    order = rng.integers(500, size=step_count * batch_size, dtype=np.int32)
    spec = TrainingSpec(network, (), samples, len(order), Settings(batch=batch_size))
    backend = CpuBackend(spec, ExecutionPlan(3, 0, FirstLayer.GROUPED))
    steps = build_step_parameters(np.full(step_count, 0.01), momentum=0.5)
    backend.train_epoch(EpochPlan(order, steps))
    return flatten_parameters(backend.create_snapshot().unpack()[0])


def test_results_do_not_depend_on_thread_scheduling():
    expected = train_weights()
    with ThreadPoolExecutor(6) as pool:
        for weights in pool.map(train_weights, range(6)):
            assert_array_equal(weights, expected)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
def test_training_works_in_a_forked_pool_after_training_in_the_parent():
    expected = train_weights()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        for weights in pool.map(train_weights, range(2)):
            assert_array_equal(weights, expected)


def test_ctrl_c_interrupts_a_long_epoch():
    train_weights()
    worker_counts = []

    def count_workers():
        return sum(thread.name == runner.THREAD_NAME for thread in threading.enumerate())

    def interrupt():
        try:
            worker_counts.append(wait_until(count_workers))
        finally:
            signal.raise_signal(signal.SIGINT)

    wait_until(lambda: not count_workers())
    threading.Timer(0, interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        train_weights(step_count=50_000, batch_size=400)
    assert worker_counts[0] > 0
    wait_until(lambda: not count_workers())


def test_ctrl_c_while_a_worker_starts_leaves_no_worker_running(monkeypatch):
    start_thread, threads = threading.Thread.start, []

    def start_and_interrupt(thread):
        start_thread(thread)
        threads.append(thread)
        raise KeyboardInterrupt

    train_weights()
    monkeypatch.setattr(threading.Thread, "start", start_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        train_weights(step_count=2000, batch_size=400)
    assert [thread.is_alive() for thread in threads] == [False]


def test_each_prediction_of_a_series_gets_its_own_outputs():
    rng = np.random.default_rng(0)
    network = create_random_network([500, 400, 100, 4], ["relu", "tanh", "softmax"], rng)
    inputs = rng.standard_normal((1000, 500), np.float32)
    predict, expected = create_predictor(network, Settings()), forward(network, inputs)[-1]
    for row_count in (1, 10):
        outputs = [predict(rows) for rows in inputs.reshape(-1, row_count, 500)]
        assert_allclose(np.concatenate(outputs), expected.activations, atol=1e-5)


def test_the_callers_denormal_mode_is_restored():
    train_weights()
    assert np.float32(1e-30) * np.float32(1e-10) > 0
