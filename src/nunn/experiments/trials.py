"""Expands a grid into trials: validated runs, each with its data and its directory."""

import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from nunn.core.dataset import Dataset
from nunn.core.network import count_weights
from nunn.core.presets import AUTO_PRESET
from nunn.core.settings import Settings
from nunn.data.download import Progress
from nunn.errors import NunnError, SettingsError, format_error
from nunn.experiments import trial_names
from nunn.experiments.config import FLAG_SPELLINGS, SETTING_OPTIONS, SWITCHES, parse_options
from nunn.experiments.grid import Grid, Options, describe_options
from nunn.experiments.run import Run
from nunn.formats.model_file import load_model

DEFAULT_SEED = 1  # Fixed, so that a second sweep finds the first one's runs.
DEFAULT_VALIDATION = 0.1
# Whether a run suits its data depends on these, and on whether it augments or stops early.
DATA_SETTINGS = ("cost", "output_activation", "validation", "class_weight")
KEY_SPELLINGS = {name: flag.lstrip("-") for name, flag in FLAG_SPELLINGS.items()}
KEY_SPELLINGS |= {"path": "training_files_path"}


@dataclass(frozen=True, eq=False)
class Trial:
    options: Options  # This run's value of each option that the grid varies.
    explicit_options: Options  # The options that [grid] or [[run]] sets explicitly.
    run: Run
    dataset: Dataset
    settings: Settings  # Including those that depend on the data.
    is_regression: bool
    directory: Path

    @property
    def weight_count(self) -> int:
        """An estimate, from the raw inputs and one output."""
        assert self.dataset.train is not None
        return count_weights((self.dataset.train.inputs.shape[1], *self.settings.hidden_layers, 1))


def create_runs(grid: Grid) -> list[Run]:
    """Validate each run of the grid, as far as is possible without data."""
    runs, load_base = [], cache(load_model)
    for options in grid.runs:
        with add_error_context(grid, options):
            config = parse_options({"seed": DEFAULT_SEED} | grid.resolve_options(options))
            runs.append(Run(config, load_base(config.load) if config.load else None))
    return runs


def create_trials(grid: Grid, directory: Path, progress: Progress | None = None) -> list[Trial]:
    """Runs with the same settings, data and base model become one trial under `directory`."""
    runs = create_runs(grid)
    datasets = _load_datasets(grid, runs, progress)
    hash_file = cache(lambda path: path and hashlib.sha256(path.read_bytes()).hexdigest())
    version_1_paths = _find_version_1_directories(runs, datasets, directory, hash_file)
    # Further runs must be comparable with those that are reused.
    has_default_split = not any(
        _lacks_validation_option(run) and not run.settings.validation for run in version_1_paths
    )
    if not has_default_split:
        logging.getLogger("nunn").info("Reusing nunn 0.1's runs, which have no validation split")
    trials: dict[Path, Trial] = {}
    names, hash_dataset = grid.varied_names, cache(trial_names.hash_dataset)
    for options, run, dataset in zip(grid.runs, runs, datasets, strict=True):
        assert dataset.train is not None
        with add_error_context(grid, options):
            path = version_1_paths.get(run)
            run, settings, task_kind = _resolve_run(run, dataset, has_default_split and not path)
            # The preset "auto" also selects the encoding of a table.
            is_auto = run.spec.get_preset(dataset.train) == AUTO_PRESET
            data_hash = f"{hash_dataset(dataset)} {task_kind}{' auto' * is_auto}"
            name = trial_names.create_directory_name(
                settings, data_hash, hash_file(run.config.load)
            )
        settings, path = (run.settings, path) if path else (settings, directory / name)
        values = {name: _get_option_value(name, grid.base | options, settings) for name in names}
        trials.setdefault(
            path, Trial(values, options, run, dataset, settings, task_kind == "regression", path)
        )
    if len({trial.is_regression for trial in trials.values()}) > 1:
        raise NunnError(
            f"{grid.path} mixes regression with classification, whose errors are not comparable; "
            "split the grid"
        )
    return list(trials.values())


def check_trials(grid: Grid, trials: list[Trial]) -> None:
    """Each check encodes the data, so only the largest network of each group is checked."""
    groups = {}
    for trial in sorted(trials, key=lambda trial: trial.weight_count):
        settings = trial.settings
        key = [getattr(settings, name) for name in DATA_SETTINGS]
        groups[trial.dataset, bool(settings.augment), bool(settings.patience), *key] = trial
    for trial in groups.values():
        with add_error_context(grid, trial.options):
            trial.run.check_dataset(trial.dataset)


def describe_dataset(dataset: Dataset) -> list[str]:
    """Return its description and the loader's notes, with options spelled as in a grid file."""
    return [format_error(line, KEY_SPELLINGS) for line in (dataset.description, *dataset.notes)]


@contextmanager
def add_error_context(grid: Grid, options: Options) -> Iterator[None]:
    try:
        yield
    except NunnError as error:
        run_name = f", the run with {describe_options(options)}" if options else ""
        raise NunnError(f"{grid.path}{run_name}: {format_error(error, KEY_SPELLINGS)}") from None


def _load_datasets(grid: Grid, runs: list[Run], progress: Progress | None) -> list[Dataset]:
    """Return each run's data set. Runs that read the same data share one object."""
    loaded: dict[tuple[Any, ...], Dataset] = {}
    datasets = []
    for options, run in zip(grid.runs, runs, strict=True):
        key = run.source, run.config.load, run.settings.task
        if key not in loaded:
            with add_error_context(grid, options):
                loaded[key] = run.load_dataset(progress)
        datasets.append(loaded[key])
    return datasets


def _find_version_1_directories(
    runs: list[Run], datasets: list[Dataset], directory: Path, hash_file: Callable[..., Any]
) -> dict[Run, Path]:
    if not (directory / trial_names.VERSION_1_MARKER).exists():
        return {}
    paths, data_hashes = {}, {}
    for run, dataset in zip(runs, datasets, strict=True):
        if dataset not in data_hashes:
            data_hashes[dataset] = trial_names.hash_version_1_dataset(dataset, run.base)
        base_hash = hash_file(run.config.load)
        name = trial_names.create_directory_name(run.settings, data_hashes[dataset], base_hash)
        if (directory / name).is_dir():
            paths[run] = directory / name
    return paths


def _lacks_validation_option(run: Run) -> bool:
    return "validation" not in run.config.overrides and not (run.base and run.base.split)


def _resolve_run(run: Run, dataset: Dataset, has_default_split: bool) -> tuple[Run, Settings, str]:
    if has_default_split and _lacks_validation_option(run):
        with suppress(SettingsError):  # A base model has been trained on all of the samples.
            config = replace(run.config, defaults={"validation": DEFAULT_VALIDATION})
            return _resolve_run(Run(config, run.base), dataset, has_default_split=False)
    return run, *run.resolve_data_settings(dataset)


def _get_option_value(name: str, options: Options, settings: Settings) -> Any:
    if name in SWITCHES:
        setting, value, _ = SWITCHES[name]
        return getattr(settings, setting) == value
    return getattr(settings, SETTING_OPTIONS.get(name, ""), options.get(name))
