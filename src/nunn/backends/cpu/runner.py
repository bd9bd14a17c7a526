"""Calls the kernels on a program, from as many threads as it has parts."""

import ctypes
import sys
import threading
from functools import cache, partial
from time import perf_counter

import numpy as np

from nunn.backends.cpu.arena import get_address
from nunn.backends.cpu.builder import ProgramBuilder, describe_matrix
from nunn.backends.cpu.compiler import load_kernels
from nunn.backends.cpu.cost_model import SHORT_RUN_SECONDS
from nunn.backends.cpu.program import PROGRESS_STRIDE, Call, Role

# Python handles signals only between calls, so the main thread leaves longer runs to workers.
MAX_BLOCKING_SECONDS = 0.1
MAX_SERIES_GAP_SECONDS = 0.0002
THREAD_NAME = "nunn-worker"
POST_AND_WORK = int(Role.POST | Role.WORK)


class Runner:
    """Workers exit with their run, or just after it, so there is no pool for a fork to break."""

    def __init__(self, builder: ProgramBuilder) -> None:
        self._arena = builder.arena  # The operations point into it.
        self._tables = parts, operations = builder.build_tables()
        self._part_count = part_count = builder.part_count
        self._counters = self._arena.allocate(part_count + 2, PROGRESS_STRIDE // 8, dtype=np.int64)
        counters = get_address(self._counters)
        self.call = Call(
            parts=ctypes.addressof(parts),
            operations=ctypes.addressof(operations),
            phase_count=len(parts) // part_count,
            part_count=part_count,
            block_step_count=1,
            stop=counters,
            request=counters + PROGRESS_STRIDE,
            progress=counters + 2 * PROGRESS_STRIDE,
            yield_function=_find_yield_function(),
            sample_weights=describe_matrix(builder.one),
        )
        self._run_kernels = partial(load_kernels(), ctypes.addressof(self.call))
        self._workers: list[threading.Thread] = []
        self._last_run_time = 0.0
        self._interrupt_count = 0

    def run(self, expected_seconds: float) -> None:
        if expected_seconds > SHORT_RUN_SECONDS:
            self._run_long(is_caller_working=expected_seconds < MAX_BLOCKING_SECONDS)
        elif self._part_count == 1:
            self._run_kernels(0, POST_AND_WORK)
        else:
            # Starting a thread costs more than one very short run, but pays in a series of them.
            if not (self._workers and self._workers[0].is_alive()):
                is_in_series = perf_counter() - self._last_run_time < MAX_SERIES_GAP_SECONDS
                if is_in_series or expected_seconds > MAX_SERIES_GAP_SECONDS:
                    self._start_workers(range(1, self._part_count), Role.WORK | Role.LINGER)
            self._run_kernels(0, POST_AND_WORK)
            self._last_run_time = perf_counter()

    def _run_long(self, is_caller_working: bool) -> None:
        try:
            self._run_kernels(0, Role.POST)
            self._start_workers(range(is_caller_working, self._part_count), Role.WORK)
            if is_caller_working or not self._workers:
                self._run_kernels(0, Role.WORK)
            _join_threads(self._workers)
        except BaseException:
            self._interrupt_count += 1
            self._counters[0].fill(1)  # `Call.stop`
            _join_threads(self._workers)
            self._counters.fill(0)
            raise

    def _start_workers(self, indices: range, role: Role) -> None:
        self._workers = [worker for worker in self._workers if worker.is_alive()]
        for index in indices:
            arguments = index, role, self._interrupt_count
            worker = threading.Thread(
                target=self._run_worker, args=arguments, name=THREAD_NAME, daemon=False
            )
            # Listed first: Ctrl-C may arrive inside `start`, when the thread already exists.
            self._workers.append(worker)
            try:
                worker.start()
            except RuntimeError:  # The system refuses more threads; the others execute all parts.
                self._workers.pop()
                return

    def _run_worker(self, index: int, role: Role, interrupt_count: int) -> None:
        # A worker that starts after its run was interrupted would read freed buffers.
        if interrupt_count == self._interrupt_count:
            self._run_kernels(index, role)  # The reference to `self` keeps the tables alive.


def _join_threads(threads: list[threading.Thread]) -> None:
    for thread in threads:
        while thread.is_alive():
            # On Windows, a wait without a timeout ignores Ctrl-C.
            thread.join(MAX_BLOCKING_SECONDS)


@cache
def _find_yield_function() -> int | None:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value
