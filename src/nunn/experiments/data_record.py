"""A loaded model uses the data that it records, unless the run names other data."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from nunn.core.dataset import Dataset, DataSource
from nunn.core.model import DataRecord, Model
from nunn.data.fingerprint import compute_fingerprint
from nunn.errors import NunnError, SettingsError
from nunn.experiments.config import RunConfig

DATA_HINT = "name the data with `path` or `dataset`"


def create_data_record(dataset: Dataset) -> DataRecord:
    assert dataset.train is not None
    return DataRecord(dataset.source, compute_fingerprint(dataset.train))


def is_recorded_data(source: DataSource, record: DataRecord) -> bool:
    """Whether `source` selects the data of `record`, by default or by its path."""
    paths = {path and Path(path).resolve() for path in (source.path, record.source.path)}
    return not _has_location(source) or (bool(source.path) and len(paths) == 1)


def select_source(config: RunConfig, model: Model | None) -> DataSource:
    source = config.source
    if not (model and model.data):
        if model and not config.skip_training and not _has_location(source):
            raise SettingsError(f"{_get_model_name(config)} does not record its data; {DATA_HINT}")
        return source
    recorded = model.data.source
    if not _has_location(source):
        source = replace(source, path=recorded.path, name=recorded.name, files=recorded.files)
    elif not config.resume and not is_recorded_data(source, model.data):
        return source
    # The same columns and the same hold-out, so that no test row becomes a training row.
    return replace(
        source,
        target=source.target or recorded.target,
        ignore=source.ignore or recorded.ignore,
        include=source.include or recorded.include,
        test_size=recorded.test_size if source.test_size is None else source.test_size,
    )


def load_checked_data(
    load: Callable[[], Dataset], config: RunConfig, model: Model | None
) -> Dataset:
    """Call `load`. If it reads the model's recorded data, refuse that if it is gone or changed."""
    if not (model and model.data) or _has_location(config.source):
        return load()
    record = model.data
    origin = f"{_get_model_name(config)} was trained on {record.source.path or record.source.name}"
    if record.source.path and not Path(record.source.path).exists():
        raise NunnError(f"{origin}, which no longer exists; {DATA_HINT}")
    dataset = load()
    is_same_selection = config.source == DataSource() and dataset.train is not None
    if is_same_selection and create_data_record(dataset).fingerprint != record.fingerprint:
        raise NunnError(f"{origin}, which has changed since; {DATA_HINT}")
    return dataset


def _has_location(source: DataSource) -> bool:
    return bool(source.path or source.name or source.files)


def _get_model_name(config: RunConfig) -> Path | str:
    return config.resume or config.load or "the model"
