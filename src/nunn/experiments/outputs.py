"""Checks that a run can write its files, and that they overwrite no other output or input."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

from nunn.errors import NunnError, SettingsError
from nunn.experiments.config import OUTPUT_OPTIONS, RunConfig
from nunn.files import check_writable, is_same_file
from nunn.formats.model_file import load_model
from nunn.training.checkpoints import get_checkpoint_path


def check_outputs(config: RunConfig) -> None:
    outputs = _get_outputs(config)
    for path in outputs.values():
        check_writable(path)
    if config.save:
        if config.save.suffix.lower() == ".onnx":
            raise SettingsError(
                f"`save` {config.save} would hold JSON; save to a .json file, "
                "and convert that with nunn-topo"
            )
        if (checkpoint := get_checkpoint_path(config.save)) not in (None, config.save):
            outputs["the checkpoint of `save`"] = checkpoint
    for (first, path), (second, second_path) in combinations(outputs.items(), 2):
        if is_same_file(path, second_path):
            raise SettingsError(f"{first} and {second} are both {path}; give each its own file")
    for option in ("`log`", "`report`"):
        if option in outputs and _is_model_file(path := outputs[option]):
            raise SettingsError(f"{option} {path} would overwrite a model; choose another name")


def check_data_is_preserved(config: RunConfig, data_files: Sequence[Path]) -> None:
    for option, path in _get_outputs(config).items():
        if path.exists() and any(is_same_file(path, file) for file in data_files):
            raise SettingsError(f"{option} {path} would overwrite the data; choose another name")


def _get_outputs(config: RunConfig) -> dict[str, Path]:
    return {f"`{name}`": path for name in OUTPUT_OPTIONS if (path := getattr(config, name))}


def _is_model_file(path: Path) -> bool:
    try:
        return path.is_file() and load_model(path) is not None
    except NunnError:
        return False
