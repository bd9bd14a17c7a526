"""The scheduling loop of a sweep, and the executors that use this machine."""

import logging
import multiprocessing
import os
import pickle
import shutil
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import pebble

from nunn.backends.cpu_count import count_available_cpus
from nunn.core.dataset import Dataset
from nunn.core.model import Model
from nunn.experiments.config import RunConfig
from nunn.experiments.trials import Trial
from nunn.experiments.worker import (
    NOT_RUN,
    WORKER_DIED,
    create_worker_config,
    execute_trial,
    format_failure,
)

POLL_INTERVAL_SECONDS = 0.5


class Executor(Protocol):
    max_attempts: int  # For a trial whose worker dies.

    def submit(self, trial: Trial, is_retry: bool) -> Future[str] | None:
        """Return None if no worker is free. If a worker dies, its future has `ProcessExpired`."""

    def check_workers(self) -> None: ...

    def close(self) -> None: ...


def execute_trials(
    executor: Executor, trials: Sequence[Trial], max_running: int
) -> Iterator[tuple[Trial, str]]:
    """Yield each trial with its status, in order of completion."""
    queue = deque((trial, 1) for trial in trials)
    running: dict[Future[str], tuple[Trial, int]] = {}
    while queue or running:
        executor.check_workers()
        while queue and len(running) < max_running:
            if (future := executor.submit(queue[0][0], is_retry=queue[0][1] > 1)) is None:
                break
            running[future] = queue.popleft()
        # Without a pending future, `wait` would return at once.
        for future in wait(running or [Future()], POLL_INTERVAL_SECONDS, FIRST_COMPLETED).done:
            (trial, attempt), error = running.pop(future), future.exception()
            if not error and future.result() == NOT_RUN:  # It paused at a checkpoint.
                queue.appendleft((trial, 1))
            elif not isinstance(error, pebble.ProcessExpired):
                yield trial, format_failure(error) if error else future.result()
            elif attempt < executor.max_attempts:
                queue.append((trial, attempt + 1))
            else:
                yield trial, WORKER_DIED


def divide_cpus(trials: Sequence[Trial], job_count: int | None) -> tuple[int, int]:
    """Return the worker count, and the thread count of a run that does not set `threads`."""
    cpu_count = count_available_cpus()
    max_threads = max(trial.settings.threads or 1 for trial in trials)
    worker_count = min(job_count or max(1, cpu_count // max_threads), len(trials))
    return worker_count, max(1, cpu_count // worker_count)


class ProcessExecutor:
    """Workers read the data that the sweep validated, even if its files have changed since."""

    max_attempts = 1

    def __init__(self, worker_count: int, thread_count: int, cache_directory: Path) -> None:
        self._thread_count, self._cache_directory = thread_count, cache_directory
        self._dataset_paths: dict[Dataset, Path] = {}
        pebble.CONSTS.sleep_unit = 0.02  # Closing the pool waits for this polling interval.
        context = multiprocessing.get_context("spawn")
        self._pool = pebble.ProcessPool(worker_count, initializer=_init_worker, context=context)
        # Workers inherit SIG_IGN, so that a Ctrl-C during their imports prints no traceback.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            self._pool.schedule(os.getpid)  # The first task starts the workers.
        finally:
            signal.signal(signal.SIGINT, handler)

    def submit(self, trial: Trial, is_retry: bool) -> Future[str]:
        if (path := self._dataset_paths.get(trial.dataset)) is None:
            self._cache_directory.mkdir(exist_ok=True)
            path = self._cache_directory / f"{len(self._dataset_paths)}.pickle"
            with path.open("wb") as file:
                pickle.dump(trial.dataset, file, pickle.HIGHEST_PROTOCOL)
            self._dataset_paths[trial.dataset] = path
        arguments = create_worker_config(trial, self._thread_count), trial.run.base, path
        return self._pool.schedule(_execute_locally, (*arguments, trial.directory))

    def check_workers(self) -> None:
        """The pool replaces dead workers by itself."""

    def close(self) -> None:
        self._pool.stop()
        self._pool.join()
        shutil.rmtree(self._cache_directory, ignore_errors=True)


class ThreadExecutor:
    """For a GPU, on which the kernels of one process overlap but those of several take turns."""

    max_attempts = 1

    def __init__(self, worker_count: int) -> None:
        self._pool, self._stop_event = ThreadPoolExecutor(worker_count), threading.Event()

    def submit(self, trial: Trial, is_retry: bool) -> Future[str]:
        arguments = create_worker_config(trial, 1), trial.run.base, trial.dataset, trial.directory
        return self._pool.submit(execute_trial, *arguments, self._stop_event.is_set)

    def check_workers(self) -> None:
        """A thread cannot die alone."""

    def close(self) -> None:
        self._stop_event.set()
        self._pool.shutdown(cancel_futures=True)


def _init_worker() -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("nunn").setLevel(logging.INFO)


def _exit_with_parent() -> None:
    """An orphaned worker would keep writing into a directory that the next sweep uses."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@lru_cache(1)  # Trials are sorted by data set.
def _load_dataset(path: Path) -> Dataset:
    with path.open("rb") as file:
        return pickle.load(file)


def _execute_locally(config: RunConfig, base: Model | None, data: Path, directory: Path) -> str:
    """On SIGTERM, a busy worker saves a checkpoint, and an idle one is terminated at once."""
    try:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        try:
            return execute_trial(config, base, _load_dataset(data), directory)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
    except SystemExit:  # The pool would report it as a result, and keep the worker.
        os._exit(1)
