"""One run, from a `RunConfig` to its model, log and report. Commands, sweeps and the lab use it."""

from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from nunn import __version__
from nunn.core.dataset import Dataset, Samples
from nunn.core.model import EpochResult, Model
from nunn.core.settings import Settings
from nunn.data.download import Progress
from nunn.data.loader import load_source
from nunn.errors import NunnError, SettingsError, format_error
from nunn.experiments.config import FLAG_SPELLINGS, RunConfig, format_command
from nunn.experiments.data_record import create_data_record, load_checked_data, select_source
from nunn.experiments.log_writer import RunLogWriter
from nunn.experiments.outputs import check_data_is_preserved, check_outputs
from nunn.experiments.resume import create_context, load_checkpoint, restore_base
from nunn.files import find_unused_path, write_atomically
from nunn.formats.model_file import load_model, save_model
from nunn.training.callbacks import Callback
from nunn.training.checkpoints import CheckpointInfo, CheckpointWriter
from nunn.training.diagnosis import diagnose_run
from nunn.training.evaluation import encode_samples, evaluate_model
from nunn.training.fine_tuning import adapt_spec, prepare_fine_tuning, restore_replay
from nunn.training.setup import LOADED_MODEL_DEFAULTS, ModelSpec, adapt_foreign_model
from nunn.training.trainer import Trainer
from nunn.training.training_data import prepare_training_data

REPLAY_NOTE = "fine-tuning: the bundled digits are replayed, so that the model does not forget them"


class Run:
    """Call `load_dataset`, `prepare` and `execute` in turn. Construction checks what needs no data.

    If `execute` raises, the model kept so far is saved, and `saved` has its location. `base` is a
    model to use in place of reading `config.load`.
    """

    dataset: Dataset
    initial_model: Model

    def __init__(self, config: RunConfig, base: Model | None = None) -> None:
        self._checkpoint = self._context = None
        if config.resume:
            self._checkpoint, self._context, config = load_checkpoint(config)
            base = restore_base(self._checkpoint, config)
        elif base is None and config.load:
            base = load_model(config.load)
        self.config, self.base = config, base and replace(base, resume_state=None)
        overrides, defaults = dict(config.overrides), dict(config.defaults)
        if self.base:
            defaults |= LOADED_MODEL_DEFAULTS
            if config.replaces_loaded_model:
                # This takes precedence over a preset's "last".
                overrides.setdefault("keep", "best")
        if self._checkpoint and self._checkpoint.resume_state:
            self.spec, self.settings = ModelSpec(), self._checkpoint.resume_state.settings
        else:
            self.spec = ModelSpec(overrides, defaults, self.base)
            self.settings = self.spec.resolve_settings()
        self.source = select_source(config, self._checkpoint or self.base)
        check_outputs(config)
        self.preset = self._context.preset if self._context else overrides.get("preset")
        self.trainer: Trainer | None = None  # None with `skip_training`.
        self.results: list[EpochResult] = []
        self._checkpoints: CheckpointWriter | None = None
        self._is_result_rejected = False
        self.backup_path: Path | None = None  # Of a loaded model that the run has replaced.

    @property
    def command(self) -> str:
        """The command line that repeats the run."""
        if self._context:
            return self._context.command
        return format_command(replace(self.config, source=self.source), self.settings, self.preset)

    @property
    def diagnosis(self) -> str | None:
        """A warning, with options in backticks, if the result is no better than chance."""
        return diagnose_run(self.trainer) if self.trainer and not self._is_result_rejected else None

    @property
    def saved(self) -> CheckpointInfo | None:
        return self._checkpoints.saved if self._checkpoints else None

    @property
    def kept_result(self) -> EpochResult | None:
        if self.trainer and not self._is_result_rejected:
            return self.trainer.kept_result
        return next(iter(self.results), None)

    @property
    def backend_description(self) -> str:
        if self.trainer:
            return self.trainer.backend.description
        return "cpu" if self.settings.backend == "auto" else self.settings.backend

    def load_dataset(self, progress: Progress | None = None) -> Dataset:
        model, task = self._checkpoint or self.base, self.config.overrides.get("task", "auto")
        load = partial(
            load_source,
            self.source,
            test_only=self.config.skip_training,
            progress=progress,
            task=None if task == "auto" else task,
            model=model if model and model.is_fitted else None,
        )
        dataset = load_checked_data(load, self.config, model)
        check_data_is_preserved(self.config, dataset.files)
        return dataset

    def resolve_data_settings(self, dataset: Dataset) -> tuple[Settings, str]:
        """Return the final settings and the kind of task, without fitting anything."""
        assert dataset.train is not None
        spec, _ = adapt_spec(self._get_spec(dataset), dataset.train)
        return spec.resolve_data_settings(dataset.train)

    def check_dataset(self, dataset: Dataset) -> Model:
        """Return the initial model. Raise whatever `prepare` would, without creating a back end."""
        model, train = self._build_model(dataset)
        if train is not None:
            prepare_training_data(model, train, test=dataset.test)
        return model

    def prepare(self, dataset: Dataset) -> None:
        self.dataset, (model, train) = dataset, self._build_model(dataset)
        if dataset.train is None or train is None:
            assert dataset.test is not None
            scores = evaluate_model(model, dataset.test)
            model = replace(model, test_scores=scores)
            self.results = [EpochResult(0, 0, 0, model.settings.learning_rate, test=scores)]
            self.initial_model, self.settings = model, model.settings
            return
        if not self._checkpoint:
            self.preset = self.spec.get_preset(dataset.train)
            if self.base and self.base.task != model.task:  # Epoch 0 has the added classes too.
                self.base = replace(model, settings=self.base.settings)
        if len(train) > len(dataset.train):
            self.dataset = replace(dataset, notes=(*dataset.notes, REPLAY_NOTE))
        self.trainer = Trainer(
            replace(model, data=create_data_record(dataset) if self.config.save else None),
            train,
            test=dataset.test,
            evaluates_initial_model=self.base is not None,
            selects_on_test=self.config.selects_on_test,
        )
        self.initial_model, self.settings = self.trainer.initial_model, self.trainer.settings
        self.results = self.trainer.results

    def execute(self, callbacks: Sequence[Callback] = ()) -> Model:
        config, trainer, log = self.config, self.trainer, None
        if config.save:
            self._checkpoints = CheckpointWriter(
                config.save, config.resume, self._get_checkpoint, self._get_final_model
            )
        with ExitStack() as stack:
            if config.log:
                log = stack.enter_context(closing(RunLogWriter(config.log, self._get_header())))
                # A resumed run rewrites its log, which may have gone past the checkpoint.
                for result in self.results:
                    if result.epoch or not trainer:
                        log.write_result(result)
            if trainer:
                trainer.run([*filter(None, (self._checkpoints, log)), *callbacks])
            elif self._checkpoints:
                self._checkpoints.save_final_model(self.initial_model, 0)
        if config.report:
            write_atomically(config.report, self.render_report().encode(errors="replace"))
        return self.get_model()

    def get_model(self) -> Model:
        """Return the model kept so far."""
        if self.trainer and self.base and self.kept_result and not self.kept_result.epoch:
            return self.base  # No epoch improved it, so it keeps its own settings too.
        return self.trainer.get_model() if self.trainer else self.initial_model

    def render_report(self) -> str:
        from nunn.report.run import render_run_report

        trainer, kept = self.trainer, self.kept_result
        return render_run_report(
            trainer.get_model() if trainer and not self._is_result_rejected else self.get_model(),
            self.results if trainer else [],
            self.dataset.test,
            command=self.command,
            data=self.dataset.description,
            notes=[format_error(note, FLAG_SPELLINGS) for note in self.dataset.notes],
            backend=self.backend_description,
            kept_epoch=kept.epoch if trainer and kept else None,
            initial_network=self.initial_model.network if trainer else None,
        )

    def _get_spec(self, dataset: Dataset) -> ModelSpec:
        if dataset.train is None or not (self.base and self.base.data):
            return self.spec
        fingerprint = create_data_record(dataset).fingerprint
        return replace(self.spec, is_new_data=fingerprint != self.base.data.fingerprint)

    def _build_model(self, dataset: Dataset) -> tuple[Model, Samples | None]:
        """Return the initial model and its training samples."""
        train = dataset.train
        if self._checkpoint and train is not None:
            return self._checkpoint, restore_replay(self._checkpoint, train)
        if not self.base:
            return self.spec.build_model(train), train
        samples = train if dataset.test is None else dataset.test
        assert samples is not None
        try:
            if train is None:
                model = adapt_foreign_model(self.spec.build_model(), samples)
            else:
                model, train = prepare_fine_tuning(self._get_spec(dataset), train)
            encode_samples(model, samples)
            model.preprocessor.check_pixel_range(samples)
        except SettingsError:
            raise
        except NunnError as error:
            raise NunnError(f"{self.config.load or 'the loaded model'}: {error}") from None
        return model, train

    def _get_checkpoint(self, trainer: Trainer) -> Model:
        context = create_context(self.config, self.command, self.preset)
        checkpoint = trainer.get_checkpoint(context)
        is_base_kept = self.base and self.kept_result and not self.kept_result.epoch
        return (
            replace(checkpoint, settings=self.get_model().settings) if is_base_kept else checkpoint
        )

    def _get_final_model(self, trainer: Trainer) -> tuple[Model, int]:
        is_protected = self.config.replaces_loaded_model and self.settings.keep == "best"
        if self.base and is_protected and not trainer.selection_set:
            self._protect_loaded_model(self.base, trainer)
        return self.get_model(), self.kept_result.epoch if self.kept_result else 0

    def _protect_loaded_model(self, base: Model, trainer: Trainer) -> None:
        """Reject a result that fits the training samples worse; back up `base` if it may overfit.

        The test set must not select the saved model, so it decides only the backup.
        """
        train, model = self.dataset.train, trainer.get_model()
        assert train is not None and self.config.load
        with suppress(NunnError):  # The loaded model lacks some of the classes.
            old, new = evaluate_model(base, train), evaluate_model(model, train)
            self._is_result_rejected = (new.error, new.mse) > (old.error, old.mse)
        old_test, new_test = trainer.results[0].test, model.test_scores
        is_no_worse = old_test and new_test and new_test.error <= old_test.error
        if not (self._is_result_rejected or is_no_worse):
            path = find_unused_path(self.config.load, "previous")
            save_model(base, path)
            self.backup_path = path

    def _get_header(self) -> dict[str, Any]:
        return {
            "nunn_version": __version__,
            "command": self.command,
            "data": self.dataset.description,
            "ran_on": self.backend_description,
            "topology": self.initial_model.network.topology,
            **asdict(self.settings),
        }
