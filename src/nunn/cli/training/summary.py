"""Formats the settings before training, and the summary after it."""

from collections.abc import Iterable
from dataclasses import replace

from nunn.cli.common import spell_options
from nunn.core.dataset import Dataset
from nunn.core.metrics import Scores
from nunn.core.model import EpochResult
from nunn.core.settings import FULL_BATCH, OPTIONS, Settings
from nunn.experiments.run import Run


def format_rows(rows: Iterable[tuple[str, object]]) -> str:
    """Return a line for each label whose value is not empty."""
    return "\n".join(f"{label:13}: {value}" for label, value in rows if value)


def format_percent(fraction: float) -> str:
    return f"{100 * fraction:g}%"


def format_error_metric(scores: Scores) -> str:
    return f"{scores.error_rate:.2%}" if scores.rmse is None else f"{scores.rmse:.5g}"


def format_scores(scores: Scores) -> dict[str, str]:
    if scores.rmse is not None:
        return {"RMSE": f"{scores.rmse:g}", "MAE": f"{scores.mae:g}", "R2": f"{scores.r2:g}"}
    return {
        "Error rate": format_percent(scores.error_rate),
        "MSE": format_percent(scores.mse),
        "Cross-entropy": format_percent(scores.cross_entropy),
        "Success rate": format_percent(1 - scores.error_rate),
    }


def format_training_scores(scores: Scores) -> str:
    if scores.rmse is None:
        return f"loss {scores.loss:.4g}, accuracy {1 - scores.error_rate:.2%}"
    return f"loss {scores.loss:.4g}, RMSE {scores.rmse:.5g}"


def format_data_rows(dataset: Dataset) -> list[tuple[str, object]]:
    return [("Data", f"\n{'':15}".join(map(spell_options, [dataset.description, *dataset.notes])))]


def format_heading(run: Run) -> str:
    config, settings, network = run.config, run.settings, run.initial_model.network
    topology = "-".join(map(str, network.topology))
    hidden = "/".join(dict.fromkeys(network.activations[:-1]))
    activations = f"{hidden} hidden, " * bool(hidden) + f"{network.activations[-1]} output"
    origin = f"loaded from {config.load}" if config.load else f"init {settings.init}"
    kind = "online" if settings.online else "matrix"
    rows: list[tuple[str, object]] = [
        *format_data_rows(run.dataset),
        ("Network", f"{topology}, {activations}, {kind} model, {origin}"),
    ]
    if run.trainer:
        if not (run.trainer.selection_set or config.replaces_loaded_model):
            settings = replace(settings, keep="last")  # There is nothing to select an epoch by.
        batch = "full" if settings.batch == FULL_BATCH else settings.batch
        training = f"epochs {settings.epochs}, batch {batch}, cost {settings.cost}"
        momentum = f", momentum {settings.momentum:g}" * (settings.optimizer != "adam")
        updates = f"{settings.optimizer}, learning_rate {settings.learning_rate:g}{momentum}"
        for name in ("class_weight", "downsample", "hard_mining"):
            if (value := getattr(settings, name)) != OPTIONS[name].default:
                training += f", {name} {value}"
        resumed = f"{config.resume}, after epoch {run.trainer.last_epoch}"
        rows += [
            ("Resumed from", config.resume and resumed),
            ("Preset", run.preset),
            ("Training", f"{training}, {_format_group(settings, 'stopping')}"),
            ("Updates", f"{updates}, schedule {settings.schedule}"),
            ("Regularising", _format_group(settings, "regularization")),
            ("Seed", str(settings.seed)),
        ]
    return format_rows([*rows, ("Back end", run.backend_description)])


def format_summary(run: Run) -> str:
    rows: list[tuple[str, object]] = []
    if (trainer := run.trainer) and (best := trainer.best_result):
        last, criterion = run.results[-1], f"chosen on the {trainer.selection_set} set"
        early_stop = ", stopped early" * (last.epoch < run.settings.epochs)
        rows += [
            ("Best epoch", trainer.selection_set and f"{_format_result(best)}, {criterion}"),
            ("Last epoch", _format_result(last) + early_stop),
            ("Training set", last.train and format_training_scores(last.train)),
            ("Training time", f"{sum(result.seconds for result in run.results):.2f} s"),
        ]
    if saved := run.saved:
        content = f"epoch {saved.epoch}" if saved.epoch else "the loaded model"
        rows.append(("Saved", f"{saved.path} ({content})"))
    if run.backup_path:
        rows.append(("Backup", f"{run.backup_path} (the loaded model, which may be better)"))
    return format_rows([*rows, ("Log", run.config.log), ("Report", run.config.report)])


def _format_result(result: EpochResult) -> str:
    parts = [str(result.epoch or "0 (the loaded model)")]
    if (test := result.test) and test.rmse is not None:
        parts += [f"test RMSE {test.rmse:.5g}", f"MAE {test.mae:.5g}", f"R2 {test.r2:.4f}"]
    elif test:
        parts += [f"test error {test.error_rate:.2%}"]
    parts += [f"validation {format_error_metric(result.validation)}"] if result.validation else []
    return ", ".join(parts)


def _format_group(settings: Settings, group: str) -> str:
    """List the settings of one `Option.group` that are not off."""
    names = (name for name in vars(settings) if OPTIONS[name].group == group)
    return ", ".join(f"{name} {value}" for name in names if (value := getattr(settings, name)))
