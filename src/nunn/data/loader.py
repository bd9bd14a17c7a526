"""The entry point of data loading: from a `DataSource` to a `Dataset` of raw values."""

import filecmp
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from nunn.core.dataset import Dataset, DataSource, Samples
from nunn.core.model import Model
from nunn.data.catalog import PUBLIC_DATASETS
from nunn.data.class_names import find_mapping_files, get_class_names
from nunn.data.download import Progress
from nunn.data.file_names import DataFile
from nunn.data.holdout import split_samples
from nunn.data.locating import locate_files, normalize_source, open_source
from nunn.data.parts import PartReader, check_compatible, describe_samples
from nunn.data.schema import get_model_schema, get_training_schema
from nunn.errors import NunnError
from nunn.files import PathLike, expand_path


def load_dataset(
    folder: PathLike | None = None,
    name: str | None = None,
    *,
    files: Mapping[str, PathLike | None] | None = None,
    target: str | int | Sequence[str | int] = (),
    ignore: str | int | Sequence[str | int] = (),
    include: str | int | Sequence[str | int] = (),
    test_size: float | None = None,
    task: str | None = None,
    test_only: bool = False,
    progress: Progress | None = None,
) -> Dataset:
    """Load the data set at the path `folder`, or the one called `name` (see `DATASET_NAMES`).

    With neither, load the IDX files in the working directory, or else the bundled MNIST sample.
    `files` maps train_images, train_labels, test_images or test_labels to a file in `folder`.
    `target`, `ignore` and `include` select a table's columns by name or by number from 1; `include`
    keeps those that look like row numbers or identifiers. Without test files, the fraction or count
    `test_size` is held out. `progress` receives a name, the amount done and the total.
    """
    pairs = tuple((role, str(file)) for role, file in (files or {}).items() if file is not None)
    targets, ignored, included = map(_format_specifiers, (target, ignore, include))
    path = None if folder is None else str(folder)
    source = DataSource(path, name, pairs, targets, ignored, test_size, included)
    return load_source(source, test_only=test_only, progress=progress, task=task)


def load_source(
    source: DataSource,
    *,
    test_only: bool = False,
    progress: Progress | None = None,
    task: str | None = None,
    model: Model | None = None,
) -> Dataset:
    """Load `source`. The result's `source` is independent of the working directory.

    A fitted `model` decides the columns, their types, the target and the task.
    """
    source = normalize_source(source)
    if source.name == "glyphs":
        from nunn.data.glyphs import generate_glyphs

        glyphs = generate_glyphs()
        return replace(glyphs, train=None if test_only else glyphs.train, source=source)
    schema = get_model_schema(model) if model and model.is_fitted else None
    recorded = model.data.source if model and model.data else None
    is_recorded = _is_same_path(source, recorded)
    if recorded and is_recorded and source.test_size is None:  # Its test samples stay unseen.
        source = replace(source, test_size=recorded.test_size)
    reader = PartReader(source, None if task == "auto" else task, progress, schema)
    with open_source(source) as path:
        if test_only:
            dataset = _read_test_part(reader, path, uses_holdout=is_recorded or model is None)
        else:
            dataset = _read_both_parts(reader, locate_files(source, path, False, progress))
    if source.path is None:
        return replace(dataset, source=source)
    original = expand_path(source.path)
    if path != original:  # An archive.
        description, *notes = (
            text.replace(str(path), str(original)) for text in (dataset.description, *dataset.notes)
        )
        dataset = replace(dataset, description=description, files=(original,), notes=tuple(notes))
    return replace(dataset, source=replace(source, path=str(original.absolute())))


def _format_specifiers(columns: str | int | Sequence[str | int]) -> tuple[str, ...]:
    return tuple(map(str, [columns] if isinstance(columns, str | int) else columns))


def _is_same_path(source: DataSource, other: DataSource | None) -> bool:
    if other is None or source.path is None or other.path is None:
        return False
    return expand_path(source.path).resolve() == Path(other.path).resolve()


def _read_both_parts(reader: PartReader, files: Mapping[str, DataFile]) -> Dataset:
    train = reader.read_labelled_part(files, "train")
    notes, test_file = list(train.notes), files.get("test_images")
    if test_file and _is_same_file(test_file, files["train_images"]):
        notes.append("the test file is the training file, so all scores are training scores")
        return _create_dataset(reader, files, train.samples, None, notes)
    if test_file and "test_labels" in files:
        reader.schema = reader.schema or get_training_schema(train)
        test = reader.read_part(files, "test")
        if test.samples.labels is not None:
            check_compatible(train.samples, test.samples, files["train_images"], test_file)
            notes += [note for note in test.notes if not note.startswith("target:")]
            if _is_copy(test_file, files["train_images"]):
                notes.append(
                    "the test file is a copy of the training file: its scores are training scores"
                )
            if reader.source.test_size is not None:
                notes.append(f"`test_size` is unused, because {test_file.path.name} has labels")
            return _create_dataset(reader, files, train.samples, test.samples, notes)
    train_samples, test_samples = split_samples(train.samples, reader.source.test_size)
    if test_file:
        notes.append(f"{test_file.path.name} has no labels, so it is not scored")
    if test_samples is not None:
        notes.append(
            f"held out {len(test_samples):,} of {len(train.samples):,} samples for testing"
        )
    return _create_dataset(reader, files, train_samples, test_samples, notes)


def _read_test_part(reader: PartReader, path: Path, uses_holdout: bool) -> Dataset:
    """Without labelled test files, return the held-out samples if `uses_holdout`, and else all."""
    files = locate_files(reader.source, path, True, reader.progress)
    if "test_labels" in files and reader.schema and uses_holdout:
        with suppress(NunnError):  # A lone file that is named like a test part was split.
            files = locate_files(reader.source, path, False, reader.progress)
    part = reader.read_part(files, "test") if "test_labels" in files else None
    if part is not None and part.samples.labels is not None:
        files = {role: file for role, file in files.items() if role.startswith("test")}
        return _create_dataset(reader, files, None, part.samples, part.notes)
    if "train_images" not in files:
        files = locate_files(reader.source, path, False, reader.progress)
    part = reader.read_labelled_part(files, "train")
    test = split_samples(part.samples, reader.source.test_size)[1] if uses_holdout else None
    note = "the held-out samples are scored" if test else "every sample is scored"
    if uses_holdout and not test:
        note += "; these are training scores"
    return _create_dataset(reader, files, None, test or part.samples, [*part.notes, note])


def _is_same_file(first: DataFile, second: DataFile) -> bool:
    return first.member == second.member and first.path.samefile(second.path)


def _is_copy(first: DataFile, second: DataFile) -> bool:
    return not first.member and filecmp.cmp(first.path, second.path, shallow=False)


def _create_dataset(
    reader: PartReader,
    files: Mapping[str, DataFile],
    train: Samples | None,
    test: Samples | None,
    notes: Sequence[str],
) -> Dataset:
    samples, name = train or test, reader.source.name
    assert samples
    labels_file = files.get("test_labels") or files["train_labels"]
    if names := get_class_names(labels_file, (test or samples).labels):
        train, test = (part and replace(part, names=names) for part in (train, test))
    first, *others = dict.fromkeys(file.path for role, file in files.items() if "images" in role)
    other_names = [path.name if path.parent == first.parent else str(path) for path in others]
    origin = " and ".join([str(first), *other_names])
    if name in PUBLIC_DATASETS:
        origin = f"{PUBLIC_DATASETS[name].title} in {first.parent}"
    parts = (("training", train), ("test", test))
    counts = " and ".join(f"{len(part):,} {title}" for title, part in parts if part)
    summary = f"{counts} {describe_samples(samples)}, {_describe_labels(samples)}"
    if name == "sample":
        origin = "the bundled sample of MNIST"
        summary += "; for all of MNIST, use --dataset mnist or -p DIRECTORY"
    paths = [file.path for file in files.values() if file.format != "image_files"]
    paths += reader.image_paths + find_mapping_files(labels_file)
    description = f"{origin}: {summary}"
    return Dataset(train, test, description, tuple(dict.fromkeys(paths)), notes=tuple(notes))


def _describe_labels(samples: Samples) -> str:
    labels = samples.labels
    if samples.task == "classification":
        count = len(np.unique(labels)) if labels.ndim == 1 else labels.shape[1]
        return f"{count:,} class{'es' * (count > 1)}"
    count, unit = labels[0].size, "regression target" if samples.task == "regression" else "label"
    return f"{count:,} {unit}{'s' * (count > 1)}"
