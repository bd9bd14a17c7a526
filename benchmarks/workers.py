"""A process per toolkit, of which only one is busy at a time, so no thread pools compete."""

import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

_workers: dict[tuple[str, int], ProcessPoolExecutor] = {}


def run_in_worker[Result](
    toolkit: str, task: Callable[..., Result], *arguments: Any, cpu_count: int = 0
) -> Result:
    """With `cpu_count`, the worker is restricted to that many CPUs, where the system allows it."""
    if (key := (toolkit, cpu_count)) not in _workers:
        context = multiprocessing.get_context("spawn")
        _workers[key] = ProcessPoolExecutor(1, context, _restrict_affinity, (cpu_count,))
    return _workers[key].submit(_run_until_idle, task, *arguments).result()


def stop_workers() -> None:
    """Make the next tasks start new processes: memory layout makes some processes slower."""
    while _workers:
        _workers.popitem()[1].shutdown()


def _restrict_affinity(cpu_count: int) -> None:
    if cpu_count and hasattr(os, "sched_setaffinity"):
        cpus = sorted(os.sched_getaffinity(0))[:cpu_count]
        os.sched_setaffinity(0, cpus)
        from threadpoolctl import threadpool_limits

        threadpool_limits(cpu_count)  # NumPy may have sized its thread pool already.


def _run_until_idle[Result](task: Callable[..., Result], *arguments: Any) -> Result:
    result = task(*arguments)
    # Thread pools spin after their last task. Wait until this process uses no CPU time.
    for _ in range(100):
        start_time = time.process_time()
        time.sleep(0.02)
        if time.process_time() - start_time < 0.002:
            break
    return result
