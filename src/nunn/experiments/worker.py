"""Executes one trial in a worker, and reads and writes the files in its directory."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from nunn.core.dataset import Dataset
from nunn.core.metrics import Scores
from nunn.core.model import EpochResult, Model
from nunn.errors import DivergedError, NunnError, format_error
from nunn.experiments.config import RunConfig
from nunn.experiments.run import Run
from nunn.experiments.trials import KEY_SPELLINGS, Trial
from nunn.files import write_atomically
from nunn.formats.model_file import load_model
from nunn.formats.run_log import parse_log
from nunn.training.callbacks import Callback
from nunn.training.trainer import Trainer

SETTINGS_FILE, LOG_FILE, MODEL_FILE = "settings.json", "log.jsonl", "model.json"
SCORES_FILE, STATUS_FILE = "scores.json", "status.txt"

OK, DIVERGED, WORKER_DIED, NOT_RUN = "ok", "diverged", "worker died", "not run"
FINAL_STATUSES = (OK, DIVERGED)  # A retry would give the same result.


class _StopCondition(Callback):
    def __init__(self, should_stop: Callable[[], bool]) -> None:
        self._should_stop = should_stop

    def on_epoch_end(self, trainer: Trainer, result: EpochResult) -> None:
        if self._should_stop():
            trainer.request_stop()


def execute_trial(
    config: RunConfig,
    base: Model | None,
    dataset: Dataset,
    directory: Path,
    should_stop: Callable[[], bool] = lambda: False,
) -> str:
    """Return the status, which is `NOT_RUN` if `should_stop` left a checkpoint to resume from.

    An exception of any kind affects only this trial.
    """
    try:
        directory.mkdir(parents=True, exist_ok=True)
        config = replace(config, save=directory / MODEL_FILE, log=directory / LOG_FILE)
        run = _prepare_run(config, base, dataset)
        _write_json(directory / SETTINGS_FILE, {"command": run.command} | asdict(run.settings))
        run.execute([_StopCondition(should_stop)])
        result = run.kept_result
        assert run.trainer and result
        if not run.trainer.is_finished:
            return NOT_RUN
        scores = _create_score_record(result.epoch, result.validation, result.test)
        warning = format_error(run.diagnosis or "", KEY_SPELLINGS) or None
        _write_json(directory / SCORES_FILE, scores | {"warning": warning})
    except DivergedError:
        return DIVERGED
    except Exception as error:
        return format_failure(error)
    return OK


def create_worker_config(trial: Trial, thread_count: int) -> RunConfig:
    """`thread_count` applies unless the grid sets `threads`."""
    overrides = {**trial.run.config.overrides, "threads": trial.settings.threads or thread_count}
    if not trial.settings.validation:  # The recorded command must not select on the test set.
        overrides["keep"] = "last"
    return replace(trial.run.config, overrides=overrides)


def format_failure(error: BaseException) -> str:
    cause = (
        format_error(error, KEY_SPELLINGS)
        if isinstance(error, NunnError)
        else f"{type(error).__name__}: {error}"
    )
    return f"failed: {' '.join(cause.split())}"


def write_status(directory: Path, status: str) -> None:
    """This file is written last, so a directory without it holds an unfinished trial."""
    directory.mkdir(parents=True, exist_ok=True)
    write_atomically(directory / STATUS_FILE, f"{status}\n".encode(errors="replace"))


def read_status_and_epochs(directory: Path) -> tuple[str, list[dict[str, Any]]]:
    """Return the status and the log's epochs. A trial with a missing file counts as not run."""
    status, epochs = NOT_RUN, []
    with suppress(OSError, NunnError):
        status = (directory / STATUS_FILE).read_text("utf-8", errors="replace").strip()
        epochs = parse_log((directory / LOG_FILE).read_bytes(), LOG_FILE).epochs
    is_complete = epochs and all((directory / n).is_file() for n in (MODEL_FILE, SETTINGS_FILE))
    return NOT_RUN if status == OK and not is_complete else status, epochs


def read_scores(trial: Trial) -> dict[str, Any]:
    """Return the saved model's epoch, errors and warning; nothing if the files are damaged."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((trial.directory / SCORES_FILE).read_bytes()))
    with suppress(NunnError):  # nunn 0.1 stored the scores only in the model, which is far larger.
        model, base = load_model(trial.directory / MODEL_FILE), trial.run.base
        epoch = model.epochs_trained - (base.epochs_trained if base else 0)
        return _create_score_record(epoch, model.validation_scores, model.test_scores)
    return {}


def _prepare_run(config: RunConfig, base: Model | None, dataset: Dataset) -> Run:
    assert config.save
    if config.save.exists():
        with suppress(NunnError):  # It is damaged, or no checkpoint.
            # The checkpoint's own thread count gives the weights of an uninterrupted run.
            run = Run(replace(config, overrides={}, resume=config.save))
            run.prepare(dataset)
            return run
        config.save.unlink()
    run = Run(config, base)
    run.prepare(dataset)
    return run


def _create_score_record(
    epoch: int, validation: Scores | None, test: Scores | None
) -> dict[str, Any]:
    return {
        "epoch": epoch,
        "validation": validation and validation.error,
        "test": test and test.error,
    }


def _write_json(path: Path, value: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(value, indent=2).encode())
