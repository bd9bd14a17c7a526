"""`backend="auto"`, with the OpenCL device standing in for a GPU."""

import subprocess
import sys

import pytest

from nunn.backends import auto
from nunn.backends.opencl import devices, formulas
from tests.backends.opencl.runs import create_images, create_opencl_runtime, create_trainer

pytest.importorskip("pyopencl")
self_test = pytest.importorskip("nunn.backends.opencl.self_test")

# A device with a latency of 100 µs, and ten times the CPU's throughput.
RESULTS = [
    self_test.ProbeResult(n, n * 1e-9, 1e-4 + n * 1e-10, True) for n in (10**3, 10**4, 10**6, 10**8)
]
LARGE = {"hidden_layers": (800,), "batch": 50, "epochs": 10**7}


@pytest.fixture
def runtime(monkeypatch, tmp_path):
    runtime = create_opencl_runtime()
    monkeypatch.setattr(devices, "is_gpu", lambda device: True)
    monkeypatch.setattr(self_test, "get_cache_directory", lambda: tmp_path)
    monkeypatch.setattr(self_test, "PROBES", (((16, 9, 3), 1, 5), ((16, 9, 3), 4, 5)))
    return runtime


def select_backend(monkeypatch, results=RESULTS, **options):
    monkeypatch.setattr(self_test, "load_results", lambda *_: results)
    trainer = create_trainer(create_images(), auto.create_backend, **LARGE | options)
    return trainer.backend.description.partition(",")[0]


def test_a_large_job_runs_on_a_faster_gpu(monkeypatch, runtime):
    assert select_backend(monkeypatch) == "opencl"


@pytest.mark.parametrize("options", [{"batch": 2}, {"epochs": 100}], ids=str)
def test_small_batches_and_short_runs_stay_on_the_cpu(monkeypatch, runtime, options):
    monkeypatch.setattr(auto, "MIN_RUN_PRODUCTS", 0)
    assert select_backend(monkeypatch, **options) == "cpu"


@pytest.mark.parametrize("change", [{"is_accurate": False}, {"device_seconds": 9}], ids=str)
def test_an_inaccurate_or_slow_device_is_not_used(monkeypatch, runtime, change):
    assert select_backend(monkeypatch, [*RESULTS[:3], RESULTS[3]._replace(**change)]) == "cpu"


def test_an_opencl_device_that_is_no_gpu_is_not_used(monkeypatch, runtime):
    monkeypatch.setattr(devices, "is_gpu", lambda device: False)
    assert select_backend(monkeypatch) == "cpu"


@pytest.mark.parametrize("renderer", ["render_optimizer", "render_losses", "render_random"])
def test_any_build_failure_falls_back_to_the_cpu(monkeypatch, runtime, renderer):
    monkeypatch.setattr(formulas, renderer, lambda *_: "not C")
    assert select_backend(monkeypatch, augment=1) == "cpu"


def test_the_self_test_is_cached_per_driver(runtime, tmp_path):
    results = self_test.load_results(runtime, 1)
    assert [(item.product_count, item.is_accurate) for item in results] == [
        (171, True),
        (684, True),
    ]
    assert self_test.load_results(runtime, 1) == results
    next(tmp_path.glob("gpu/*.json")).write_text("[[1")
    assert (repeated := self_test.load_results(runtime, 1)) != results  # The times differ.
    runtime.driver_version += " updated"
    assert self_test.load_results(runtime, 1) != repeated


def test_the_self_test_detects_wrong_arithmetic(monkeypatch, runtime):
    monkeypatch.setitem(formulas.TEMPLATES, "exp", "exp2({0})")
    assert not any(result.is_accurate for result in self_test.load_results(runtime, 1))


def test_a_small_job_loads_no_gpu_library():
    code = (
        "import sys, nunn; nunn.NeuralNetwork(epochs=1).fit([[0], [1]], [0, 1]);"
        "print([m for m in sys.modules if m in ('pyopencl', 'nunn.backends.opencl')])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("[]\n")
