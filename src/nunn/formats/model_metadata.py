"""The `nunn` key of a model file: each field of `Model` that nuNN's own keys do not hold.

The fields are stored by name and validated against their type annotations, so a new field that has
a default needs no change here. Renaming or removing one needs a new version and a migration.
"""

import math
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from nunn.core.dataset import Label
from nunn.core.metrics import Scores
from nunn.core.model import Model
from nunn.core.network import Network
from nunn.core.preprocessing import Preprocessor
from nunn.core.scaling import PIXEL_SCALE
from nunn.core.settings import MACHINE_SETTINGS, Settings
from nunn.core.tasks import TASKS, create_default_task
from nunn.errors import NunnError, SettingsError
from nunn.files import decode_path, encode_path
from nunn.formats.model_schema import (
    Document,
    check_version,
    convert_value,
    create_corruption_error,
    to_json_value,
)

FORMAT_VERSION = 2
MNIST_SHAPE = (28, 28)
MAX_COUNT = 2**53
FIELD_TYPES = {
    f.name: f.type for f in fields(Model) if f.name not in ("network", "optimizer_state")
}


def write_metadata(model: Model, directory: Path | None) -> Document:
    for label in model.task.labels:
        if not isinstance(label, Label) or (type(label) is float and not math.isfinite(label)):
            raise NunnError(f"a model file cannot hold the label {label!r}; use numbers or text")
    values = {name: to_json_value(_drop_non_finite(getattr(model, name))) for name in FIELD_TYPES}
    for name in MACHINE_SETTINGS:
        del values["settings"][name]
    values["task"] = {"kind": model.task.kind} | values["task"]
    if model.data and model.data.source.path:
        values["data"]["source"]["path"] = encode_path(model.data.source.path, directory)
    return {"format_version": FORMAT_VERSION, "precision": model.network.dtype.name} | values


def _drop_non_finite(value: Any) -> Any:
    """JSON has no infinity, and an overflowed score must not prevent saving the weights."""
    is_scores = isinstance(value, Scores)
    return None if is_scores and not math.isfinite(value.mse + value.cross_entropy) else value


def get_metadata(document: Document) -> Document:
    """Return the `nunn` key, or an empty dictionary for a file that nuNN wrote."""
    if "nunn" not in document:
        return {}
    metadata: Document = convert_value(document["nunn"], Document, "nunn")
    version = convert_value(metadata.get("format_version"), int, "nunn.format_version")
    check_version(version, FORMAT_VERSION)
    return metadata


def build_model(
    network: Network, header: Document, metadata: Document, directory: Path | None
) -> Model:
    """`header` has the settings from nuNN's own keys."""
    input_count, output_count = network.topology[0], network.topology[-1]
    stored = convert_value(metadata.get("settings"), Document, "nunn.settings") if metadata else {}
    settings = _read_settings(network, header, stored)
    if not metadata:
        is_mnist = input_count == math.prod(MNIST_SHAPE)
        arguments: Any = (MNIST_SHAPE, PIXEL_SCALE) if is_mnist else ((input_count,),)
        return Model(network, settings, Preprocessor(*arguments), create_default_task(output_count))

    if metadata["format_version"] == 1:
        metadata = _migrate_version_1(metadata, settings.cost, output_count)
    kind = convert_value(metadata.get("task"), Document, "nunn.task").get("kind")
    if not isinstance(kind, str) or kind not in TASKS:
        raise create_corruption_error(f"nunn.task.kind must be one of {', '.join(TASKS)}")
    values = {
        name: convert_value(metadata.get(name), expected_type, f"nunn.{name}")
        for name, expected_type in (FIELD_TYPES | {"task": TASKS[kind]}).items()
        if name == "preprocessor" or (name in metadata and name != "settings")
    }
    model = Model(network, settings, **values)
    _check_consistency(model)
    if model.data and (path := model.data.source.path):
        source = replace(model.data.source, path=str(decode_path(path, directory)))
        model = replace(model, data=replace(model.data, source=source))
    return model


def _migrate_version_1(metadata: Document, cost: str, output_count: int) -> Document:
    def rename_keys(name: str, **old_keys: str) -> Document | None:
        value = convert_value(metadata.get(name), Document | None, f"nunn.{name}")
        return value and value | {new: value.get(old) for new, old in old_keys.items()}

    scores = {"sample_count": "samples", "error_count": "errors", "loss": cost}
    return metadata | {
        "preprocessor": {name: metadata.get(name) for name in ("input_shape", "input_scale")},
        "task": {
            "kind": "classification",
            "labels": metadata.get("labels"),
            "names": metadata.get("names"),
            "has_single_output": output_count == 1,
        },
        "split": rename_keys("split", validation_count="held_out", sample_count="total"),
        "test_scores": rename_keys("test_scores", **scores),
        "validation_scores": rename_keys("validation_scores", **scores),
    }


def _read_settings(network: Network, header: Document, stored: Document) -> Settings:
    """nuNN's keys take precedence over the `stored` settings, because users edit those."""
    values = {name: value for name, value in stored.items() if name not in MACHINE_SETTINGS}
    *hidden, output = network.activations
    values |= {"hidden_layers": network.topology[1:-1], "output_activation": output}
    values |= {"activation": hidden[0]} if hidden else {}
    values |= {"batch": 1} if header["online"] else {}
    hyperparameters = {name: header.pop(name) for name in ("learning_rate", "momentum")}
    settings: Settings = convert_value(values | header, Settings, "nunn.settings")
    for name, value in hyperparameters.items():
        with suppress(SettingsError):  # nuNN accepts any value, and the weights are still usable.
            settings = replace(settings, **{name: value})
    return settings


def _check_consistency(model: Model) -> None:
    """Check what the type annotations cannot express."""
    topology, preprocessor, task = model.network.topology, model.preprocessor, model.task
    shape, split, names = preprocessor.input_shape, model.split, preprocessor.feature_names
    scores = filter(None, (model.test_scores, model.validation_scores))
    conditions = {
        f"input_shape does not fit {topology[0]:,} inputs": 0 < len(shape) <= 32
        and min(shape) > 0
        and preprocessor.output_count == topology[0],
        "input_scale must be positive": preprocessor.input_scale > 0,
        "feature_names does not fit input_shape": not names or len(names) == math.prod(shape),
        f"labels does not fit {topology[-1]:,} outputs": task.output_count == topology[-1]
        and (task.kind != "classification" or len(task.labels) == max(topology[-1], 2)),
        "labels has a duplicate": len(set(task.labels)) == len(task.labels),
        "names does not fit labels": len(task.display_names) == len(task.labels),
        "epochs_trained is out of range": 0 <= model.epochs_trained < MAX_COUNT,
        "split is out of range": not split or 0 < split.validation_count < split.sample_count,
        "scores have no samples": all(item.sample_count > 0 for item in scores),
    }
    for cause, is_satisfied in conditions.items():
        if not is_satisfied:
            raise create_corruption_error(f"in its nunn key, {cause}")
