"""Runs a few small jobs on a device and on the CPU, to compare their results and their speed."""

import hashlib
import json
import time
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from filelock import FileLock

from nunn.backends.cpu import backend as cpu
from nunn.backends.cpu_count import count_available_cpus
from nunn.backends.opencl.backend import OpenClBackend
from nunn.backends.opencl.runtime import KERNEL_DIRECTORY, Runtime
from nunn.backends.protocol import Backend, EncodedSamples, EpochPlan, TrainingSpec
from nunn.core.arrays import Array
from nunn.core.initializers import initialize_network
from nunn.core.network import count_weights
from nunn.core.optimizers import build_step_parameters
from nunn.core.settings import Settings
from nunn.errors import NunnError
from nunn.files import get_cache_directory, write_atomically

# (topology, batch size, batch count), in increasing size.
PROBES = (
    ((784, 32, 10), 32, 200),
    ((784, 300, 10), 100, 50),
    ((784, 1024, 1024, 10), 256, 4),
)
TOLERANCE = 0.01  # Of the weight change and the loss, relative to the CPU's.
MIN_SPEEDUP, MIN_SAVED_SECONDS = 1.2, 2  # The saving has to cover compilation and uploads.


class ProbeResult(NamedTuple):
    product_count: int  # Weights x batch size.
    cpu_seconds: float  # Per batch.
    device_seconds: float
    is_accurate: bool


def is_faster_than_cpu(spec: TrainingSpec, runtime: Runtime) -> bool:
    """Whether the device agrees with the CPU, and is expected to finish `spec` sooner."""
    results = load_results(runtime, count_available_cpus(spec.settings.threads))
    sizes, cpu_times, device_times, _ = zip(*results, strict=True)
    size = count_weights(spec.network.topology) * spec.batch_size
    # Below the smallest probe, a device's time is latency and stays, while the CPU's shrinks.
    cpu_seconds = np.interp(size, [0, *sizes], [0, *cpu_times])
    device_seconds = np.interp(size, sizes, device_times)
    scale = spec.batch_count * spec.settings.epochs * max(1, size / sizes[-1])
    return bool(
        all(result.is_accurate for result in results)
        and cpu_seconds > MIN_SPEEDUP * device_seconds
        and (cpu_seconds - device_seconds) * scale > MIN_SAVED_SECONDS
    )


def load_results(runtime: Runtime, thread_count: int) -> list[ProbeResult]:
    """Run the probes once per device, driver, thread count and version of the kernels."""
    files = KERNEL_DIRECTORY.iterdir()
    key = runtime.description, runtime.driver_version, thread_count, PROBES
    digest = hashlib.sha256(b"".join([repr(key).encode(), *sorted(f.read_bytes() for f in files)]))
    path = get_cache_directory() / "gpu" / f"{digest.hexdigest()[:32]}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):  # Concurrent probes would distort each other's times.
        with suppress(OSError, ValueError, TypeError):
            return [ProbeResult(*row) for row in json.loads(path.read_bytes())]
        results = [_run_probe(runtime, thread_count, *probe) for probe in PROBES]
        with suppress(NunnError):
            write_atomically(path, json.dumps(results).encode())
    return results


def _run_probe(
    runtime: Runtime, thread_count: int, topology: tuple[int, ...], batch: int, batch_count: int
) -> ProbeResult:
    rng, count = np.random.default_rng(0), batch * batch_count
    settings = Settings(hidden_layers=topology[1:-1], batch=batch, threads=min(thread_count, 256))
    # Images that are as sparse as MNIST's, as the CPU kernels skip zeros.
    is_ink = (rng.random((count, topology[0] // 4), np.float32) < 0.2).repeat(4, axis=1)
    inputs = rng.integers(256, size=is_ink.shape, dtype=np.uint8) * is_ink
    samples = EncodedSamples(inputs, rng.integers(topology[-1], size=count, dtype=np.int32))
    network = initialize_network(topology, settings.activations, "auto", rng, False)
    spec = TrainingSpec(network, (), samples, count, settings, records_training_metrics=True)
    steps = build_step_parameters(np.full(batch_count, 0.01), momentum=settings.momentum)
    plan = EpochPlan(rng.permutation(count).astype(np.int32), steps)

    def measure_backend(backend: Backend) -> tuple[float, list[Array]]:
        backend.train_epoch(plan)
        trained_network, _ = backend.create_snapshot().unpack()
        values = [*map(np.subtract, trained_network.parameters, network.parameters)]
        values.append(np.array([backend.get_training_metrics().losses["mse"]]))
        times = []
        for _ in range(2):
            start_time = time.perf_counter()
            backend.train_epoch(plan)
            times.append((time.perf_counter() - start_time) / batch_count)
        return min(times), values

    cpu_seconds, expected_values = measure_backend(cpu.create_backend(spec))
    device_seconds, actual_values = measure_backend(OpenClBackend(spec, runtime))
    is_accurate = all(
        np.linalg.norm(actual - expected) <= TOLERANCE * np.linalg.norm(expected)
        for actual, expected in zip(actual_values, expected_values, strict=True)
    )
    return ProbeResult(count_weights(topology) * batch, cpu_seconds, device_seconds, is_accurate)
