"""What a checkpoint records of its run beyond the trainer's state, and how it is restored."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nunn.core.model import Model
from nunn.core.settings import MACHINE_SETTINGS, resolve_settings
from nunn.errors import NunnError, SettingsError
from nunn.experiments.config import OUTPUT_OPTIONS, RunConfig
from nunn.files import decode_path, encode_path, get_real_directory
from nunn.formats.model_file import load_model
from nunn.formats.model_schema import convert_value, to_json_value
from nunn.formats.run_log import parse_log

PATH_OPTIONS = ("load", *OUTPUT_OPTIONS)


@dataclass(frozen=True)
class RunContext:
    """Stored as `ResumeState.context`. The defaults describe a checkpoint from the library."""

    paths: dict[str, str] | None = None  # By option name, relative to the checkpoint.
    command: str = ""
    preset: str | None = None
    selects_on_test: bool = False


def create_context(config: RunConfig, command: str, preset: str | None) -> dict[str, Any]:
    assert config.save
    directory = get_real_directory(config.save)
    paths = {n: encode_path(p, directory) for n in PATH_OPTIONS if (p := getattr(config, n))}
    return dict(to_json_value(RunContext(paths, command, preset, config.selects_on_test)))


def load_checkpoint(config: RunConfig) -> tuple[Model, RunContext, RunConfig]:
    """Return `config.resume` with `config`'s machine settings, and the config of its run."""
    path = config.resume
    assert path
    checkpoint = load_model(path)
    if not (state := checkpoint.resume_state):
        raise SettingsError(
            f"{path} is a finished model, not the checkpoint of an interrupted run; "
            "train it further with `load`"
        )
    context: RunContext = convert_value(state.context, RunContext, f"the context of {path}")
    machine = {name: getattr(state.settings, name) for name in MACHINE_SETTINGS}
    if overrides := {n: v for n, v in config.overrides.items() if n in MACHINE_SETTINGS}:
        machine = {"threads": machine["threads"]} if overrides.keys() - {"threads"} else machine
        state = replace(state, settings=resolve_settings(machine | overrides, state.settings))
    paths: dict[str, Any] = {
        name: _shorten_path(decode_path(text, get_real_directory(path)))
        for name, text in (context.paths or {"save": path.name}).items()
        if name in PATH_OPTIONS and not getattr(config, name)
    }
    if "log" in paths:
        _check_log(paths["log"], context.command)
    config = replace(config, overrides={}, selects_on_test=context.selects_on_test, **paths)
    return replace(checkpoint, resume_state=state), context, config


def restore_base(checkpoint: Model, config: RunConfig) -> Model | None:
    """Return the model that the interrupted run had loaded, for as long as it may be kept."""
    if config.load and config.replaces_loaded_model:
        with suppress(NunnError):
            return load_model(config.load)
    # If epoch 0 is still the best, the checkpoint holds its weights and settings.
    assert checkpoint.resume_state
    return None if checkpoint.resume_state.results[0].epoch else checkpoint


def _shorten_path(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _check_log(path: Path, command: str) -> None:
    if path.is_file() and (data := path.read_bytes()):
        with suppress(NunnError):
            if parse_log(data, str(path)).header.get("command") == command:
                return
        raise SettingsError(f"{path} is no longer this run's log; name a new file with `log`")
