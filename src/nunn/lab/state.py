"""The state of one launch of the lab: the model in use, the runs and the Iris networks."""

import os
import threading
from functools import lru_cache
from pathlib import Path

from flask import current_app

from nunn.core.model import Model
from nunn.files import is_same_file
from nunn.formats.model_file import load_model
from nunn.lab.active_model import ActiveModel
from nunn.lab.iris_trainer import IrisTrainer
from nunn.lab.model_store import ModelStore
from nunn.lab.run_store import RunStore
from nunn.lab.settings_store import SettingsStore, get_home_directory
from nunn.lab.train_form import TrainForm
from nunn.lab.training_run import TrainingRun
from nunn.ocr.classification import BUNDLED_MODEL, VERIFIER_MODEL, load_bundled_model

MAX_IRIS_SESSION_COUNT = 32


class LabState:
    def __init__(self, model_path: Path | None = None) -> None:
        home = get_home_directory()
        self.settings_store = SettingsStore(home / "lab.json")
        self.model_store = ModelStore(home / "models", self.settings_store)
        self.run_store = RunStore(home / "runs")
        self.get_iris_trainer = lru_cache(MAX_IRIS_SESSION_COUNT)(lambda session: IrisTrainer())
        self.iris_lock = threading.Lock()
        self.load_model(model_path or BUNDLED_MODEL)
        load_bundled_model(VERIFIER_MODEL)  # Otherwise the first stroke would wait for it.

    def load_model(self, path: Path) -> None:
        self.active = ActiveModel(load_model(path), path.name, path=path)
        if path != BUNDLED_MODEL:
            self.settings_store.add_recent_path("recent_models", path)

    def get_base_model(self, form: TrainForm) -> tuple[Model | None, str]:
        """Return the model that `form` starts from, and its name."""
        if form.start_from == "new":
            return None, ""
        if form.start_from == "active":
            return self.active.model, self.active.name
        run = self.run_store.get_run(form.start_from)
        return run.get_model(), run.name

    def start_run(self, form: TrainForm) -> TrainingRun:
        base, base_name = self.get_base_model(form)
        form.resolve_values(base)
        config = form.create_config()
        run = self.run_store.start_run(config, base, base_name)
        if config.source.path and os.path.exists(config.source.path):  # noqa: PTH110  It never raises.
            self.settings_store.add_recent_path("recent_data", Path(config.source.path))
        return run

    def activate_run(self, run_id: str, epoch: int | None) -> None:
        run = self.run_store.get_run(run_id)
        evaluation = run.get_evaluation(epoch)
        name = f"{run.name}, epoch {evaluation.epoch}"
        if name != self.active.name or evaluation.model is not self.active.model:
            self.active = ActiveModel(evaluation.model, name, evaluation.samples)

    def save_run(self, run_id: str, name: str, overwrite: bool) -> Path:
        saved_run = self.run_store.get_ended_run(run_id)
        path = self.model_store.save_model(saved_run.get_model(), name, overwrite)
        # The file may have replaced another run's copy, or the active model's file.
        for run in self.run_store.list_runs():
            previous_path = run.record.saved_path
            if run is saved_run or (previous_path and is_same_file(Path(previous_path), path)):
                run.record.saved_path = str(path) if run is saved_run else None
                run.save_record()
        if (active := self.active).path and is_same_file(active.path, path):
            self.active = ActiveModel(active.model, f"{active.name} before it was replaced")
        return path


def get_state() -> LabState:
    """Return the state of the app that handles the current request."""
    return current_app.extensions["lab"]
