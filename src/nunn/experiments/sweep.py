"""A sweep: validates a grid, executes the missing trials, and writes the results."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from nunn.backends.registry import create_predictor
from nunn.data.download import Progress
from nunn.errors import NunnError
from nunn.experiments.executors import (
    Executor,
    ProcessExecutor,
    ThreadExecutor,
    divide_cpus,
    execute_trials,
)
from nunn.experiments.grid import Grid
from nunn.experiments.summary import SweepSummary, TrialResult, read_result
from nunn.experiments.summary_text import format_csv
from nunn.experiments.sweep_report import render_sweep_report
from nunn.experiments.trials import Trial, check_trials, create_trials
from nunn.experiments.worker import FINAL_STATUSES, STATUS_FILE, write_status
from nunn.files import check_writable, write_atomically

RESULTS_FILE, REPORT_FILE = "results.csv", "report.html"
GPU_JOB_COUNT = 8


class Sweep:
    """The constructor validates the whole grid, and writes nothing."""

    def __init__(self, grid: Grid, directory: Path, progress: Progress | None = None) -> None:
        self.grid, self.directory = grid, directory
        trials = create_trials(grid, directory / "runs", progress)
        self.results = {trial: read_result(trial) for trial in trials}
        pending = [trial for trial in trials if self.results[trial].status not in FINAL_STATUSES]
        # Longest first within each data set, so that the workers finish at about the same time.
        self.pending = sorted(
            pending, key=lambda t: (repr(t.run.source), -t.settings.epochs * t.weight_count)
        )
        check_trials(grid, self.pending)

    def execute(
        self, job_count: int | None = None, scheduler: str | None = None
    ) -> Generator[TrialResult, None, None]:
        """Yield each pending trial's result. The summary files are written however this ends."""
        with _lock_directory(self.directory):
            for name in (RESULTS_FILE, REPORT_FILE):
                check_writable(self.directory / name)
            try:
                if self.pending:
                    yield from self._execute_pending(job_count, scheduler)
            finally:
                summary = self.summarize()
                write_atomically(self.directory / RESULTS_FILE, format_csv(summary))
                page = render_sweep_report(summary, self.grid)
                write_atomically(self.directory / REPORT_FILE, page.encode())

    def summarize(self) -> SweepSummary:
        return SweepSummary(list(self.results.values()))

    def _execute_pending(self, job_count: int | None, address: str | None) -> Iterator[TrialResult]:
        executor: Executor
        gpu_trials = [trial for trial in self.pending if trial.settings.backend == "opencl"]
        _check_devices([] if address else gpu_trials)
        if address:
            from nunn.experiments.cluster import DaskExecutor

            executor = DaskExecutor(address)
        elif gpu_trials == self.pending:
            job_count = job_count or GPU_JOB_COUNT
            executor = ThreadExecutor(job_count)
        else:
            job_count, thread_count = divide_cpus(self.pending, job_count)
            executor = ProcessExecutor(job_count, thread_count, self.directory / "runs" / ".data")
        with closing(executor):
            for trial in self.pending:
                (trial.directory / STATUS_FILE).unlink(missing_ok=True)
            max_running = job_count or len(self.pending)
            for trial, status in execute_trials(executor, self.pending, max_running):
                write_status(trial.directory, status)
                self.results[trial] = read_result(trial)
                yield self.results[trial]


def _check_devices(gpu_trials: list[Trial]) -> None:
    """Raise once for a missing GPU, and not in every trial."""
    for trial in {trial.settings.device: trial for trial in gpu_trials}.values():
        model = trial.run.check_dataset(trial.dataset)
        create_predictor(model.network, model.settings)


@contextmanager
def _lock_directory(path: Path) -> Iterator[None]:
    try:
        (path / "runs").mkdir(parents=True, exist_ok=True)
        lock = FileLock(path / "runs" / ".lock").acquire(timeout=0)
    except Timeout:
        raise NunnError(f"another sweep is using {path}; wait, or choose another --out") from None
    except OSError as error:
        raise NunnError(f"cannot write in {path}: {error.strerror}; choose another --out") from None
    with lock:
        yield
