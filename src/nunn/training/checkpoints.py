"""Saves a run's model as it trains. A previous run's file is replaced only on completion."""

import logging
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nunn.core.model import EpochResult, Model
from nunn.errors import NunnError
from nunn.files import FileIdentity, find_unused_path, get_file_identity, is_same_file
from nunn.formats.model_file import save_model
from nunn.training.callbacks import Callback
from nunn.training.trainer import Trainer

logger = logging.getLogger(__name__)

MAX_TIME_FRACTION = 0.02  # Of the run's duration, spent on checkpoints.


class CheckpointInfo(NamedTuple):
    path: Path
    epoch: int  # Of the kept model.
    is_final: bool = True  # False for a checkpoint, from which the run can be resumed.


def get_checkpoint_path(target: Path) -> Path | None:
    """Return `target` if it is new, else a new file beside it; None for a pipe or a device."""
    if not target.exists():
        return target
    if not target.is_file():
        return None
    # An existing checkpoint may be the only result of an interrupted run.
    return find_unused_path(target, "partial")


def _is_checkpoint_name(path: Path, target: Path) -> bool:
    """Whether a run that saves to `target` could have chosen `path`, unlike a user's own copy."""
    pattern = rf"{re.escape(target.stem)}\.partial(-\d+)?\.json"
    return is_same_file(path, target) or bool(re.fullmatch(pattern, path.name))


def _get_kept_model(trainer: Trainer) -> tuple[Model, int]:
    return trainer.get_model(), trainer.kept_result.epoch if trainer.kept_result else 0


class _ForeignFileError(Exception):
    """The checkpoint's path holds a file that this run did not write."""


class CheckpointWriter(Callback):
    """Writes resumable checkpoints, and the final model to `target` when the run completes.

    `resumed_from` is the checkpoint that the trainer continues. A run that stops on request keeps
    its checkpoint. The two functions are called only for a save, because unpacking takes time.
    """

    def __init__(
        self,
        target: Path,
        resumed_from: Path | None = None,
        get_checkpoint: Callable[[Trainer], Model] = Trainer.get_checkpoint,
        get_final_model: Callable[[Trainer], tuple[Model, int]] = _get_kept_model,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self._target, self._path = target, get_checkpoint_path(target)
        self._resumed_from = resumed_from
        self._get_checkpoint, self._get_final_model = get_checkpoint, get_final_model
        self._clock, self._start_time = clock, clock()
        self._total_seconds = self._last_seconds = 0.0
        self._saved: CheckpointInfo | None = None
        self._saved_last_epoch = 0
        self._identities: dict[Path, set[FileIdentity]] = {}  # Of this run's files.
        self._has_warned = False

    @property
    def saved(self) -> CheckpointInfo | None:
        """The file that holds this run's model now; None if it was moved or replaced since."""
        return self._saved if self._saved and self._owns_file(self._saved.path) else None

    def on_train_begin(self, trainer: Trainer) -> None:
        if (path := self._resumed_from) and _is_checkpoint_name(path, self._target):
            self._path = path
            self._record_identity(path, path)
            self._record_checkpoint(path, trainer)

    def on_epoch_end(self, trainer: Trainer, result: EpochResult) -> None:
        start_time = self._clock()
        budget = MAX_TIME_FRACTION * (start_time - self._start_time)
        if self._total_seconds + self._last_seconds > budget or trainer.is_finished:
            return
        try:
            self._save_checkpoint(trainer)
        except (NunnError, MemoryError) as error:
            if not self._has_warned:
                cause = str(error) or "out of memory"
                logger.warning("Warning: a checkpoint failed, and training continues: %s", cause)
            self._has_warned = True
        self._last_seconds = self._clock() - start_time
        self._total_seconds += self._last_seconds

    def on_train_end(self, trainer: Trainer) -> None:
        if trainer.is_finished:
            self.save_final_model(*self._get_final_model(trainer))
        else:
            self._save_checkpoint(trainer)

    def on_train_error(self, trainer: Trainer, error: BaseException) -> None:
        # Suppress checkpoint errors so that the original exception propagates.
        with suppress(NunnError, MemoryError):
            self._save_last_checkpoint(trainer)

    def save_final_model(self, model: Model, epoch: int) -> None:
        save_model(model, self._target, partial(self._record_identity, self._target))
        self._saved, self._path = CheckpointInfo(self._target, epoch), None
        for path in self._identities:
            if self._owns_file(path) and not is_same_file(path, self._target):
                with suppress(OSError):
                    path.unlink()

    def _save_last_checkpoint(self, trainer: Trainer) -> None:
        try:
            self._save_checkpoint(trainer)
        except NunnError:  # Another program may have locked the file, so try a new one.
            self._path = get_checkpoint_path(self._target)
            self._save_checkpoint(trainer)

    def _save_checkpoint(self, trainer: Trainer) -> None:
        is_current = self.saved and self._saved_last_epoch == trainer.last_epoch
        while self._path and trainer.last_epoch and not is_current:
            try:
                save_model(
                    self._get_checkpoint(trainer),
                    self._path,
                    partial(self._check_ownership, self._path),
                )
            except _ForeignFileError:
                self._path = get_checkpoint_path(self._target)
            else:
                return self._record_checkpoint(self._path, trainer)

    def _record_checkpoint(self, path: Path, trainer: Trainer) -> None:
        assert trainer.kept_result
        self._saved = CheckpointInfo(path, trainer.kept_result.epoch, is_final=False)
        self._saved_last_epoch = trainer.last_epoch

    def _check_ownership(self, path: Path, temporary: Path) -> None:
        if path.exists() and not self._owns_file(path):
            raise _ForeignFileError
        self._record_identity(path, temporary)

    def _record_identity(self, path: Path, temporary: Path) -> None:
        # A rename preserves the identity. Keep the previous one too, in case the rename fails.
        if identity := get_file_identity(temporary):
            self._identities.setdefault(path, set()).add(identity)

    def _owns_file(self, path: Path) -> bool:
        is_stream = path.exists() and not path.is_file()
        return is_stream or get_file_identity(path) in self._identities.get(path, ())
