"""The lab's runs. Each has a directory, so that all of them survive a restart."""

import os
import shutil
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from nunn.core.model import Model
from nunn.errors import NunnError
from nunn.experiments.config import RunConfig
from nunn.lab.run_record import RECORD_NAME, RunRecord, read_record
from nunn.lab.training_run import TrainingRun


class RunStore:
    def __init__(self, directory: Path) -> None:
        self.directory, self._lock = directory, threading.RLock()
        self._runs: dict[str, TrainingRun] = {}
        for path in directory.glob(f"*/{RECORD_NAME}"):
            with suppress(OSError, ValueError):  # It is damaged, or another launch is training it.
                run = TrainingRun(path.parent, read_record(path.parent))
                if run.is_active:
                    run.check_unlocked()
                    run.record.state = "interrupted"
                self._runs[run.id] = run

    def list_runs(self) -> list[TrainingRun]:
        """Return the latest first, without the runs that ended before their first epoch."""
        with self._lock:
            runs = [run for run in self._runs.values() if run.is_active or run.has_model]
        return sorted(runs, key=lambda run: -run.record.number)

    def get_run(self, run_id: str) -> TrainingRun:
        if not (run := self._runs.get(run_id)):
            raise NunnError("that run has been deleted; select another")
        return run

    def get_ended_run(self, run_id: str) -> TrainingRun:
        if (run := self.get_run(run_id)).is_active:
            raise NunnError(f"{run.name} is in progress; stop it first")
        return run

    def start_run(self, config: RunConfig, base: Model | None, base_name: str) -> TrainingRun:
        with self._lock:
            self._check_idle()
            self._remove_empty_runs()
            number = max((run.record.number for run in self._runs.values()), default=0) + 1
            record = RunRecord(number=number, base_name=base_name)
            run = TrainingRun(self._create_directory(number), record)
            run.start(config, base)
            self._runs[run.id] = run
        self.release_memory(run)
        return run

    def resume_run(self, run_id: str) -> None:
        with self._lock:
            self._check_idle()
            self.get_run(run_id).resume()

    def delete_run(self, run_id: str) -> None:
        with self._lock:
            run = self.get_ended_run(run_id)
            with suppress(FileNotFoundError):
                run.check_unlocked()
                shutil.rmtree(run.directory)
            del self._runs[run_id]

    def release_memory(self, retained: TrainingRun) -> None:
        for run in self.list_runs():
            if run is not retained:
                run.release_memory()

    def get_active_run(self) -> TrainingRun | None:
        return next((run for run in self.list_runs() if run.is_active), None)

    def close(self) -> None:
        """Stop training, and wait until the current epoch is saved."""
        if run := self.get_active_run():
            run.request_stop()
            if run.thread and run.record.state != "loading":
                run.thread.join()
        self._remove_empty_runs()

    def _check_idle(self) -> None:
        if run := self.get_active_run():
            raise NunnError(f"{run.name} is in progress; stop it first")

    def _remove_empty_runs(self) -> None:
        for run in [run for run in self._runs.values() if not (run.is_active or run.has_model)]:
            self.delete_run(run.id)

    def _create_directory(self, number: int) -> Path:
        # The random part keeps a deleted run's id from ever meaning another run.
        name = f"{number}-{os.urandom(4).hex()}"
        try:
            (self.directory / name).mkdir(parents=True)
        except OSError:  # The lab must also train where its home is read-only.
            self.directory = Path(tempfile.mkdtemp(prefix="nunn-lab-"))
            (self.directory / name).mkdir()
        return self.directory / name
