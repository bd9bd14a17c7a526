"""The callbacks that display the progress of `fit`: printed lines, or a progress bar."""

import sys
import time
from typing import Any

from nunn.core.model import EpochResult
from nunn.errors import SettingsError
from nunn.estimators.history import get_scores_by_prefix
from nunn.training.callbacks import Callback
from nunn.training.diagnosis import diagnose_run
from nunn.training.trainer import Trainer

DEFAULT_LINE_COUNT = 10
BAR_DELAY_SECONDS = 0.5  # A shorter fit shows no bar, unless `progress` is True.
BAR_FORMAT = "epoch {n_fmt}/{total_fmt} |{bar:20}| {remaining} left{postfix}"


def create_displays(verbose: int, progress: bool | None) -> list[Callback]:
    """By default, a terminal or a notebook shows a bar unless lines are printed."""
    if not isinstance(verbose, int) or verbose < 0:
        raise SettingsError(f"`verbose` must be True or a number of epochs, not {verbose!r}")
    displays: list[Callback] = [EpochPrinter(verbose)] if verbose else []
    if progress:
        displays.append(ProgressBar(0))
    elif progress is None and not verbose and (_is_notebook() or _is_terminal()):
        displays.append(ProgressBar(BAR_DELAY_SECONDS))
    return displays


class EpochPrinter(Callback):
    def __init__(self, interval: int) -> None:
        self._interval = interval  # True selects about `DEFAULT_LINE_COUNT` lines.

    def on_train_begin(self, trainer: Trainer) -> None:
        if self._interval is True:
            self._interval = max(1, trainer.settings.epochs // DEFAULT_LINE_COUNT)

    def on_epoch_end(self, trainer: Trainer, result: EpochResult) -> None:
        if result.epoch == 1 or result.epoch % self._interval == 0 or trainer.is_finished:
            epoch = trainer.initial_model.epochs_trained + result.epoch
            print(f"epoch {epoch:>4}", _format_scores(result), sep="  |  ", flush=True)

    def on_train_end(self, trainer: Trainer) -> None:
        if diagnosis := diagnose_run(trainer):
            print(f"warning: {diagnosis}", file=sys.stderr)


class ProgressBar(Callback):
    def __init__(self, delay_seconds: float) -> None:
        self._display_time = time.monotonic() + delay_seconds
        self._bar: Any = None

    def on_epoch_end(self, trainer: Trainer, result: EpochResult) -> None:
        if self._bar is not None:
            self._bar.set_postfix_str(_format_scores(result), refresh=False)
            self._bar.update()
        elif time.monotonic() >= self._display_time:
            from tqdm import tqdm

            self._bar = tqdm(
                total=trainer.settings.epochs,
                initial=result.epoch,
                postfix=_format_scores(result),
                bar_format=BAR_FORMAT,
                file=sys.stdout if _is_notebook() else sys.stderr,  # Jupyter shows stderr in red.
            )

    def on_train_end(self, trainer: Trainer) -> None:
        if self._bar is not None:
            self._bar.close()

    def on_train_error(self, trainer: Trainer, error: BaseException) -> None:
        self.on_train_end(trainer)


def _format_scores(result: EpochResult) -> str:
    return "  |  ".join(
        f"{prefix.replace('_', ' ')}loss {scores.loss:.4f}  "
        + (
            f"accuracy {1 - scores.error_rate:7.2%}"
            if scores.rmse is None
            else f"RMSE {scores.rmse:.4g}"
        )
        for prefix, scores in get_scores_by_prefix(result).items()
    )


def _is_notebook() -> bool:
    return type(sys.stdout).__module__.startswith("ipykernel")


def _is_terminal() -> bool:
    return bool(sys.stderr) and sys.stderr.isatty()
