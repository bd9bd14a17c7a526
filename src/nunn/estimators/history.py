"""The result of `fit`: for each metric, a list with a value per epoch."""

from typing import TYPE_CHECKING, Any

import msgspec

from nunn.core.metrics import Scores
from nunn.core.model import EpochResult
from nunn.errors import NunnError
from nunn.training.callbacks import Callback
from nunn.training.trainer import Trainer

if TYPE_CHECKING:
    from nunn.report.figures import Figure


class History(dict[str, list[float]]):
    """A dict of lists. `results` holds the same epochs as the trainer reported them."""

    __module__ = "nunn"  # Pickles refer to the public name.

    def __init__(self) -> None:
        self.results: list[EpochResult] = []
        self.kept_epoch: int | None = None  # As counted in `results`.

    def plot(self) -> "Figure":
        """Return the learning curves."""
        from nunn.report.figures import plot_history

        if not self.results:
            raise NunnError("the history has no epochs to plot; call fit first")
        return plot_history(self.results)

    def __repr__(self) -> str:
        names = [name for name in self if not name.endswith(("epoch", "seconds", "mse", "mae"))]
        names += [name for name in self if name.endswith("rmse")]
        metrics = "".join(f", {name}={self[name][-1]:.4g}" for name in names)
        seconds = sum(self.get("seconds", ()))
        return f"History(epochs={len(self.results)}, seconds={seconds:.3g}{metrics})"

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(repr(self))  # IPython would print a dict in full.

    def __getstate__(self) -> dict[str, Any]:
        return {"results": msgspec.to_builtins(self.results), "kept_epoch": self.kept_epoch}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.results = msgspec.convert(state["results"], list[EpochResult])
        self.kept_epoch = state["kept_epoch"]


class HistoryRecorder(Callback):
    def __init__(self, history: History) -> None:
        self._history = history

    def on_train_begin(self, trainer: Trainer) -> None:
        for result in trainer.results:  # Those of a resumed run.
            if result.epoch:
                self.on_epoch_end(trainer, result)

    def on_epoch_end(self, trainer: Trainer, result: EpochResult) -> None:
        history, kept = self._history, trainer.kept_result
        history.results.append(result)
        history.kept_epoch = kept.epoch if kept else None
        history.setdefault("epoch", []).append(trainer.initial_model.epochs_trained + result.epoch)
        history.setdefault("seconds", []).append(result.seconds)
        for prefix, scores in get_scores_by_prefix(result).items():
            for name, value in _get_metrics(scores).items():
                history.setdefault(prefix + name, []).append(value)


def get_scores_by_prefix(result: EpochResult) -> dict[str, Scores]:
    sets = (("", result.train), ("validation_", result.validation), ("test_", result.test))
    return {prefix: scores for prefix, scores in sets if scores}


def _get_metrics(scores: Scores) -> dict[str, Any]:
    if scores.rmse is None:
        return {"loss": scores.loss, "accuracy": 1 - scores.error_rate, "mse": scores.mse}
    return {"loss": scores.loss, "rmse": scores.rmse, "mae": scores.mae, "r2": scores.r2}
