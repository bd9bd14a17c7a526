"""The hooks through which history, checkpoints, logs and progress displays observe a run."""

from typing import TYPE_CHECKING

from nunn.core.model import EpochResult

if TYPE_CHECKING:
    from nunn.training.trainer import Trainer


class Callback:
    """Override any of the hooks. A hook may call `trainer.request_stop()`."""

    def on_train_begin(self, trainer: "Trainer") -> None: ...

    def on_epoch_end(self, trainer: "Trainer", result: EpochResult) -> None: ...

    def on_train_end(self, trainer: "Trainer") -> None:
        """Called after the last epoch, an early stop or `request_stop`."""

    def on_train_error(self, trainer: "Trainer", error: BaseException) -> None:
        """Called on any exception, KeyboardInterrupt included, which then propagates."""
