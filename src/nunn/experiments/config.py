"""A run's configuration, parsed from nunn-mnist's long option names, and its command line."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nunn.core.dataset import DataSource
from nunn.core.options import Option
from nunn.core.settings import MACHINE_SETTINGS, MAX_COUNT, OPTIONS, Settings
from nunn.data.catalog import DATASET_NAMES
from nunn.errors import SettingsError
from nunn.files import expand_path, is_same_file

FILE_OPTIONS = {
    "training_imgsfn": "train_images",
    "training_lblsfn": "train_labels",
    "test_imgsfn": "test_images",
    "test_lblsfn": "test_labels",
}
TABLE_OPTIONS = ("target", "ignore", "include", "test_size")
TEST_SIZE = Option(
    "test_size", 0.2, "Test size",
    "Without a labelled test file, hold out this fraction or count. 0 trains on everything.",
    "data", int, ("--test_size",), maximum=MAX_COUNT, accepts_fraction=True,
)  # fmt: skip
# Boolean options that stand for a setting: its name, its value if true and its value if false.
SWITCHES = {
    "use_cross_entropy": ("cost", "cross_entropy", "mse"),
    "mlp": ("online", True, False),
    "matrix": ("online", False, True),
    "opencl": ("backend", "opencl", "cpu"),
}
# From each long option name to the library's name.
SETTING_OPTIONS = {
    next(flag[2:] for flag in option.flags if flag.startswith("--")): name
    for name, option in OPTIONS.items()
    if name != "online"
}
OUTPUT_OPTIONS = ("save", "log", "report")
OPTION_NAMES = (
    *("training_files_path", "dataset", *FILE_OPTIONS, *TABLE_OPTIONS),
    *("load", "resume", "skip_training"),
    *(*SWITCHES, *SETTING_OPTIONS, *OUTPUT_OPTIONS),
)
ALIASES = {"learningrate": "learning_rate", "epoch_num": "epoch_cnt"}
# For `format_error`.
FLAG_SPELLINGS = (
    {name: f"--{name}" for name in OPTION_NAMES}
    | {name: f"--{option}" for option, name in (SETTING_OPTIONS | FILE_OPTIONS).items()}
    | {"online": "--mlp", "path": "-p"}
)


@dataclass(frozen=True)
class RunConfig:
    overrides: Mapping[str, Any] = field(default_factory=dict)  # The explicit options.
    source: DataSource = field(default_factory=DataSource)
    defaults: Mapping[str, Any] = field(default_factory=dict)  # Those of the calling interface.
    skip_training: bool = False
    load: Path | None = None
    resume: Path | None = None  # A checkpoint. Its run's options replace all but the machine's.
    save: Path | None = None
    log: Path | None = None
    report: Path | None = None
    selects_on_test: bool = False
    program: str = "nunn-mnist"

    @property
    def replaces_loaded_model(self) -> bool:
        return bool(self.load and self.save and is_same_file(self.load, self.save))


def normalize_option_name(spelling: str) -> str:
    """Return the canonical name, ignoring letter case and dashes."""
    name = spelling.lower().lstrip("-").replace("-", "_")
    name = ALIASES.get(name, name)
    if name not in OPTION_NAMES:
        import difflib

        matches = difflib.get_close_matches(name, OPTION_NAMES, n=1)
        hint = f"did you mean {matches[0]}?" if matches else "see nunn-mnist --help"
        raise SettingsError(f"unknown option {spelling!r}; {hint}")
    return name


def parse_options(options: Mapping[str, Any]) -> RunConfig:
    """`options` has text or typed values by canonical name. None means not given."""
    options = {name: value for name, value in options.items() if value is not None}
    paths: dict[str, Any] = {
        name: expand_path(_get_path_text(options, name))
        for name in ("load", "resume", *OUTPUT_OPTIONS)
        if name in options
    }
    skip_training = bool(options.get("skip_training"))
    if skip_training and "load" not in options:
        raise SettingsError("`skip_training` scores a saved model; name one with `load`")
    overrides = _parse_overrides(options)
    conflicts = [name for name in overrides if name not in MACHINE_SETTINGS]
    conflicts += [name for name in (*TABLE_OPTIONS, "load", "skip_training") if name in options]
    if "resume" in options and conflicts:
        raise SettingsError(
            f"`resume` continues a run with its own options; omit `{conflicts[0]}`, "
            "or start a new run from the checkpoint with `load`"
        )
    return RunConfig(overrides, _parse_source(options), {}, skip_training, **paths)


def format_command(config: RunConfig, settings: Settings, preset: str | None = None) -> str:
    """Return the command that repeats a run. It names no output file, so it overwrites none."""
    source = config.source
    options: list[tuple[str, Any]] = [
        ("training_files_path", source.path),
        ("dataset", source.name),
        *((option, dict(source.files).get(role)) for option, role in FILE_OPTIONS.items()),
        *(("target", column) for column in source.target),
        *(("ignore", column) for column in source.ignore),
        *(("include", column) for column in source.include),
        ("test_size", source.test_size),
        ("load", config.load),
        ("preset", preset),
    ]
    # A loaded model, a preset or the task may supply values that differ from the defaults.
    is_complete = config.load or preset or settings.output_activation != Settings.output_activation
    for option, name in SETTING_OPTIONS.items():
        value = getattr(settings, name, None)
        if name == "hidden_layers":
            options += [(option, size) for size in value or ["none"]]
        elif value != OPTIONS[name].default or name in ("seed", "learning_rate") or is_complete:
            options.append((option, value))
    arguments = [config.program]
    for option, value in options:
        arguments += [] if value in (None, "") else [f"--{option}", str(value)]
    arguments += ["--mlp"] if settings.online else ["--matrix"] if config.load else []
    return shlex.join(arguments + ["--skip_training"] * config.skip_training)


def _parse_overrides(options: Mapping[str, Any]) -> dict[str, Any]:
    origins = {name: option for option, name in SETTING_OPTIONS.items() if option in options}
    overrides = {name: _parse_value(OPTIONS[name], options[key]) for name, key in origins.items()}
    for switch in filter(options.__contains__, SWITCHES):
        name, if_true, if_false = SWITCHES[switch]
        if not isinstance(options[switch], bool):
            raise SettingsError(f"`{switch}` must be true or false, not {options[switch]!r}")
        value = if_true if options[switch] else if_false
        if overrides.setdefault(name, value) != value:
            raise SettingsError(f"`{switch}` contradicts `{origins[name]}`; omit one of them")
        origins[name] = switch
    return overrides


def _parse_value(option: Option, value: Any) -> Any:
    if option.kind is tuple and isinstance(value, list | tuple):  # The option was repeated.
        return tuple(size for item in value for size in _parse_value(option, item))
    return option.parse(value) if isinstance(value, str) else option.validate(value)


def _parse_source(options: Mapping[str, Any]) -> DataSource:
    path = _get_path_text(options, "training_files_path")
    name = str(options["dataset"]).lower() if "dataset" in options else None
    files = {
        role: _get_path_text(options, key) for key, role in FILE_OPTIONS.items() if key in options
    }
    if name is not None and name not in DATASET_NAMES:
        raise SettingsError(f"`dataset` must be one of {', '.join(DATASET_NAMES)}, not {name!r}")
    if name and (path or files):
        raise SettingsError("`dataset` and `path` or a file name both select the data; omit one")
    columns = {key: _parse_columns(options.get(key, ())) for key in ("target", "ignore", "include")}
    test_size = _parse_value(TEST_SIZE, options["test_size"]) if "test_size" in options else None
    path = str(expand_path(path)) if path else ""
    return DataSource(path or None, name, tuple(files.items()), test_size=test_size, **columns)


def _parse_columns(value: Any) -> tuple[str, ...]:
    return tuple(map(str, value if isinstance(value, list | tuple) else [value]))


def _get_path_text(options: Mapping[str, Any], name: str) -> str:
    value = options.get(name, "")
    # An empty name usually comes from an unset shell variable.
    if name in options and not (isinstance(value, str | os.PathLike) and os.fspath(value)):
        raise SettingsError(f"`{name}` must name a file or directory, not {value!r}")
    return os.fspath(value)
