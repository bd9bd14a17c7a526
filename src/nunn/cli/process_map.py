"""Maps a function over many small tasks in forked processes, which share the loaded models."""

import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from nunn.backends.cpu_count import count_available_cpus
from nunn.errors import NunnError

MIN_TASKS_PER_WORKER, MAX_WORKER_COUNT, CHUNK_SIZE = 24, 8, 8

_worker_function: Callable[[Any], Any]


def map_in_processes[T, R](function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Yield the results in order. The first call runs before the fork, to fill the caches."""
    yield from map(function, items[:1])
    worker_count = min(len(items) // MIN_TASKS_PER_WORKER, MAX_WORKER_COUNT, count_available_cpus())
    if worker_count < 2 or sys.platform != "linux":  # Elsewhere, fork is unsafe or missing.
        yield from map(function, items[1:])
        return
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import get_context

    executor = ProcessPoolExecutor(worker_count, get_context("fork"), _init_worker, (function,))
    try:
        yield from executor.map(_call_function, items[1:], chunksize=CHUNK_SIZE)
    except BrokenExecutor:
        raise NunnError(
            "a worker process was killed; set OMP_NUM_THREADS=1 to save memory"
        ) from None
    finally:
        executor.shutdown(cancel_futures=True)


def _init_worker(function: Callable[[Any], Any]) -> None:
    import ctypes

    global _worker_function
    _worker_function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG: exit with the parent.


def _call_function(item: Any) -> Any:
    return _worker_function(item)
