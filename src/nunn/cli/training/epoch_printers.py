"""Callbacks that print each epoch: nuNN's lines for a pipe, and a table for a terminal."""

import shutil

import click
import numpy as np

from nunn.cli.progress import create_progress_bar
from nunn.cli.training.summary import (
    format_error_metric,
    format_percent,
    format_rows,
    format_scores,
    format_training_scores,
)
from nunn.core.model import EpochResult
from nunn.training.callbacks import Callback
from nunn.training.trainer import Trainer

CLASSIFICATION_TITLES = ("Test error", "MSE", "Cross-entropy")
REGRESSION_TITLES = ("Test RMSE", "R2", "MAE")
MIN_COLUMN_WIDTH = 8
THROUGHPUT_WIDTH = 10


def _get_test_error(result: EpochResult) -> float:
    return result.test.error if result.test else 0


class PipePrinter(Callback):
    """Scripts written for nuNN parse these lines, so their labels and formats are fixed."""

    def on_train_begin(self, trainer: Trainer) -> None:
        self._best = min(trainer.results, key=_get_test_error, default=None)

    def on_epoch_end(self, trainer: Trainer, result: EpochResult) -> None:
        settings, previous = trainer.settings, trainer.results[-2:][0]
        self._best = best = min(self._best or result, result, key=_get_test_error)
        rows = list(format_scores(result.test).items()) if result.test else []
        timing = [
            ("Epoch time", f"{1000 * result.seconds:.0f} ms"),
            ("Throughput", f"{result.samples_per_second} samples/s"),
        ]
        if result.test and previous.test and result.test.rmse is None:
            percent = 100 * _get_test_error(best)
            digits = np.format_float_positional(percent, 6, fractional=False, trim="0")
            rows.insert(-1, ("dLoss/depoch", format_percent(result.test.mse - previous.test.mse)))
            rows += [*timing, ("BER", f"{digits}%"), ("Epoch BER", str(best.epoch))]
        else:
            rows += [("Training set", format_training_scores(result.train))] if result.train else []
            rows += timing
        if result.validation:
            rows.append(("Validation", next(iter(format_scores(result.validation).values()))))
        click.echo(
            f"\nLearning epoch {result.epoch} of {settings.epochs} "
            f"( LR = {result.learning_rate:g}, M = {settings.momentum:g} )\n{format_rows(rows)}"
        )


class TerminalPrinter(Callback):
    """A row per epoch above a progress bar. An asterisk marks each new best epoch."""

    def on_train_begin(self, trainer: Trainer) -> None:
        epochs, sets = trainer.settings.epochs, trainer.data.evaluation_sets
        self._bar = create_progress_bar(epochs, "epoch", initial=trainer.last_epoch)
        is_regression = trainer.initial_model.task.kind == "regression"
        test_titles = REGRESSION_TITLES if is_regression else CLASSIFICATION_TITLES
        titles = [
            *("Epoch", "Train loss", "Train RMSE" if is_regression else "Train acc."),
            *["Validation"] * ("validation" in sets),
            *test_titles * ("test" in sets),
            *("Time", "Samples/s"),
        ]
        self._widths = {title: max(len(title), MIN_COLUMN_WIDTH) for title in titles}
        self._widths["Samples/s"] = THROUGHPUT_WIDTH
        self._widths["Epoch"] = max(len("Epoch"), len(str(epochs)))
        for title in ("Samples/s", *test_titles[:0:-1]):  # Dropped in turn, until a row fits.
            if len(f"{self._format_row({})} *") > shutil.get_terminal_size().columns:
                self._widths.pop(title, None)
        heading = self._format_row(dict(zip(titles, titles, strict=True)))
        self._print_line("\n" + click.style(heading, bold=True))
        for result in trainer.results[-1:]:  # A loaded model, or the last epoch before resuming.
            self._print_row(trainer, result)

    def on_epoch_end(self, trainer: Trainer, result: EpochResult) -> None:
        self._bar.update()
        self._print_row(trainer, result)

    def on_train_end(self, trainer: Trainer) -> None:
        self._bar.close()

    def on_train_error(self, trainer: Trainer, error: BaseException) -> None:
        if hasattr(self, "_bar"):
            self._bar.close()

    def _print_row(self, trainer: Trainer, result: EpochResult) -> None:
        cells, seconds = {"Epoch": str(result.epoch)}, result.seconds
        if train := result.train:
            cells["Train loss"] = f"{train.loss:.4f}"
            cells["Train acc."] = f"{1 - train.error_rate:.2%}"
            cells["Train RMSE"] = format_error_metric(train)
        if result.validation:
            cells["Validation"] = format_error_metric(result.validation)
        if (test := result.test) and test.rmse is not None:
            values = (f"{test.rmse:.5g}", f"{test.r2:.4f}", f"{test.mae:.5g}")
            cells |= zip(REGRESSION_TITLES, values, strict=True)
        elif test:
            values = (f"{test.error_rate:.2%}", f"{test.mse:.3%}", f"{test.cross_entropy:.3%}")
            cells |= zip(CLASSIFICATION_TITLES, values, strict=True)
        if result.epoch:
            cells["Time"] = f"{1000 * seconds:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"
            cells["Samples/s"] = f"{result.samples_per_second:,}"
        is_best = result.epoch and trainer.selection_set and result is trainer.best_result
        self._print_line(self._format_row(cells) + " *" * bool(is_best))

    def _format_row(self, cells: dict[str, str]) -> str:
        return "  ".join(cells.get(title, "").rjust(width) for title, width in self._widths.items())

    def _print_line(self, line: str) -> None:
        with self._bar.external_write_mode():
            click.echo(line)
