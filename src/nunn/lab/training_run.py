"""One run of the Train tab: an `experiments.run.Run` on a thread, saved in its own directory."""

import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from nunn.core.model import EpochResult, Model
from nunn.errors import DivergedError, NunnError, format_error
from nunn.experiments.config import RunConfig
from nunn.experiments.run import Run
from nunn.formats.model_file import load_model
from nunn.lab.active_model import get_image_error
from nunn.lab.evaluation import Evaluation
from nunn.lab.run_record import ACTIVE_STATES, RunProgress, RunRecord, serialize_epoch, write_record
from nunn.lab.serialization import Json
from nunn.lab.train_form import LABELS, format_settings
from nunn.training.callbacks import Callback
from nunn.training.checkpoints import CheckpointInfo
from nunn.training.trainer import Trainer

MODEL_NAME = "model.json"
MIN_EVALUATION_INTERVAL_SECONDS = 0.5
MAX_EVALUATION_TIME_FRACTION = 0.03  # Of the run's time.
MAX_EVALUATION_COUNT = 3  # A page may still show an earlier one when its sample is clicked.


class TrainingRun(Callback):
    def __init__(self, directory: Path, record: RunRecord) -> None:
        self.directory, self.id, self.record = directory, directory.name, record
        self.name = f"Run {record.number}"
        self.thread: threading.Thread | None = None
        self._file_lock = FileLock(directory / "lock", blocking=False, thread_local=False)
        self._run: Run | None = None
        self._progress: RunProgress | None = None
        self._evaluations: tuple[Evaluation, ...] = ()
        self._checkpoint: CheckpointInfo | None = None
        self._is_stop_requested = self._has_unsaved_model = False
        self._next_evaluation_time = 0.0

    @property
    def is_active(self) -> bool:
        return self.record.state in ACTIVE_STATES

    @property
    def has_model(self) -> bool:
        return bool(self.record.model_file or self._evaluations)

    def check_unlocked(self) -> None:
        """Raise if another launch of the lab is training this run."""
        try:
            with self._file_lock:
                pass
        except Timeout:
            raise NunnError(f"another nunn-lab is training {self.name}; stop it there") from None

    def start(self, config: RunConfig, base: Model | None = None) -> None:
        self._file_lock.acquire()
        self.record.state, self.record.error, self.record.warning = "loading", "", ""
        self._is_stop_requested, self._checkpoint = False, None
        config = config if config.resume else replace(config, save=self.directory / MODEL_NAME)
        self.thread = threading.Thread(target=self._train, args=(config, base), daemon=True)
        self.thread.start()

    def resume(self) -> None:
        if not (self.record.is_resumable and self.record.model_file):
            raise NunnError(f"{self.name} has no epochs left; continue it as a new run")
        self.check_unlocked()
        self.start(RunConfig(resume=self.directory / self.record.model_file))

    def request_stop(self) -> None:
        self._is_stop_requested = True

    def get_status(self, include_curves: bool = True) -> Json:
        state = self.record.state  # Read first: after a final state, the rest is final too.
        status, progress = msgspec.structs.asdict(self.record), self._progress
        if not include_curves:
            del status["progress"]
        elif progress:
            status["progress"] = progress.serialize()
        if state in ACTIVE_STATES and self._is_stop_requested:
            state = "stopping"
        return status | {"id": self.id, "name": self.name, "state": state}

    def get_model(self) -> Model:
        if evaluations := self._evaluations:
            return evaluations[-1].model
        if not self.record.model_file:
            raise NunnError(f"{self.name} has no model yet; wait for its first epoch")
        return replace(load_model(self.directory / self.record.model_file), resume_state=None)

    def get_evaluation(self, epoch: int | None = None) -> Evaluation:
        """Return that of `epoch` if it is still in memory, and otherwise the latest."""
        if evaluations := self._evaluations:
            return next((item for item in evaluations if item.epoch == epoch), evaluations[-1])
        model, samples, message = self.get_model(), None, ""
        assert self.record.kept
        try:
            if self.record.kept["test"]:
                samples = Run(RunConfig(skip_training=True), model).load_dataset().test
            evaluation = Evaluation(model, self.record.kept["epoch"], samples)
        except (NunnError, OSError) as error:
            message = f"The test set cannot be evaluated: {str(error).partition(';')[0]}."
            return Evaluation(model, self.record.kept["epoch"], None, message)
        self._evaluations = (evaluation,)
        return evaluation

    def release_memory(self) -> None:
        """Drop the model and the test set, if the run's files can restore them."""
        if not self.is_active and not self._has_unsaved_model:
            self._evaluations = ()

    def save_record(self) -> None:
        # A failure matters only after a restart, and must not end the run.
        with suppress(NunnError):
            write_record(self.record, self.directory)

    def _train(self, config: RunConfig, base: Model | None) -> None:
        record, state = self.record, "failed"
        try:
            self._run = run = Run(config, base)
            dataset = run.load_dataset()
            record.state = "starting"
            run.prepare(dataset)
            run.execute([self])
            record.warning = format_error(run.diagnosis or "", LABELS)
            state = "finished" if run.trainer and run.trainer.is_finished else "stopped"
        except (NunnError, OSError) as error:
            record.error = format_error(error, LABELS)
            record.is_resumable &= not isinstance(error, DivergedError)
        except MemoryError:
            record.error = "out of memory; use a smaller model or less data"
        except Exception:
            record.error = "training failed; the terminal has the traceback"
            raise
        finally:
            self._run = self._progress = None
            if self.has_model:
                with suppress(NunnError):
                    write_record(msgspec.structs.replace(record, state=state), self.directory)
            self._file_lock.release()
            record.state = state

    def on_train_begin(self, trainer: Trainer) -> None:
        assert self._run
        record, dataset, model = self.record, self._run.dataset, trainer.initial_model
        # The sample's description ends with advice on command-line options.
        description = dataset.description
        record.data = description.partition(";")[0] if dataset.source.name else description
        record.notes = [format_error(note, LABELS) for note in dataset.notes]
        record.task, record.topology = model.task.kind, list(model.network.topology)
        record.backend = trainer.backend.description
        record.settings = format_settings(model.settings)
        self._progress = RunProgress()
        for result in trainer.results:
            self._progress.append(result)
        if self._is_stop_requested:
            trainer.request_stop()

    def on_epoch_end(self, trainer: Trainer, result: EpochResult) -> None:
        assert self._progress
        self._progress.append(result)
        if self._is_stop_requested:
            trainer.request_stop()
        elif (start_time := time.monotonic()) >= self._next_evaluation_time:
            self._evaluate_kept_model()
            interval = (time.monotonic() - start_time) / MAX_EVALUATION_TIME_FRACTION
            self._next_evaluation_time = start_time + max(MIN_EVALUATION_INTERVAL_SECONDS, interval)
        self.record.state = "training"
        if self._record_checkpoint():
            self.save_record()

    def on_train_end(self, trainer: Trainer) -> None:
        assert self._progress
        if trainer.last_epoch:
            self._record_checkpoint()
            self.record.progress = self._progress.serialize()
            self._evaluate_kept_model()
            self._has_unsaved_model = not (
                self._checkpoint and self._checkpoint.epoch == self._evaluations[-1].epoch
            )

    def on_train_error(self, trainer: Trainer, error: BaseException) -> None:
        if self._progress:  # The model kept so far is finite, and remains usable.
            self.on_train_end(trainer)

    def _evaluate_kept_model(self) -> None:
        assert self._run
        result, recent = self._run.kept_result, self._evaluations[1 - MAX_EVALUATION_COUNT :]
        if result and not (recent and recent[-1].epoch == result.epoch):
            evaluation = Evaluation(self._run.get_model(), result.epoch, self._run.dataset.test)
            self._evaluations = (*recent, evaluation)
            self.record.takes_images = not get_image_error(evaluation.model, self.name)
        self._record_kept_epoch()

    def _record_checkpoint(self) -> bool:
        """Describe the model file in the record. Return whether the file has changed."""
        assert self._run and self._progress
        if not (saved := self._run.saved) or saved == self._checkpoint:
            return False
        self._checkpoint, self.record.progress = saved, self._progress.serialize()
        self.record.model_file, self.record.is_resumable = saved.path.name, not saved.is_final
        self._record_kept_epoch()
        return True

    def _record_kept_epoch(self) -> None:
        assert self._run and self._run.kept_result
        previous, self.record.kept = self.record.kept, serialize_epoch(self._run.kept_result)
        if previous != self.record.kept:
            self.record.saved_path = None  # That file has an earlier epoch.
