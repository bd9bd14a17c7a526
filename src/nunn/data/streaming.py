"""Yields the samples to predict in batches, so that a table's size does not affect memory."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nunn.core.arrays import Array, iterate_blocks
from nunn.core.dataset import DataSource, Label, Samples
from nunn.core.model import Model
from nunn.data import image_sets
from nunn.data.discovery import IncompleteDatasetError, discover_files, find_sibling
from nunn.data.download import Progress
from nunn.data.file_names import DataFile, parse_file_name
from nunn.data.labels import match_classes
from nunn.data.loader import load_source
from nunn.data.locating import locate_files, normalize_source, open_source
from nunn.data.parts import PartReader
from nunn.data.schema import Schema, get_model_schema
from nunn.data.tables.matching import MatchedTable, convert_labels
from nunn.files import expand_path
from nunn.formats.data_file import format_list

IMAGE_BATCH_SIZE = 1024
ARRAY_BATCH_VALUE_COUNT = 2**23


class Batch(NamedTuple):
    samples: Samples  # With the model's columns, in its order. `labels` is None if there are none.
    identifier_name: str  # "row", "path", or the header of the table's own id column.
    identifiers: Sequence[str | int]
    has_label: Array | None = None  # False where the label is missing or is not the model's.
    notes: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()  # One for each image file that could not be read.


def iterate_batches(
    source: DataSource, model: Model, *, progress: Progress | None = None
) -> Iterator[Batch]:
    """Yield every sample of a single file, or the test part of a data set, in order."""
    source, schema = normalize_source(source), get_model_schema(model)
    if source.name:
        test = load_source(source, test_only=True, progress=progress, model=model).test
        assert test
        yield from _iterate_arrays(test, schema)
        return
    with open_source(source) as path:
        files = _select_files(source, path, progress)
        file = files["test_images"]
        if file.format == "image_files":
            paths = list(image_sets.iterate_image_files(file.path)) if path.is_dir() else [path]
            names = image_sets.get_subdirectory_names(file.path, paths)
            original_path = str(expand_path(str(source.path)))
            for batch in iterate_image_batches(paths, model, class_names=names, progress=progress):
                # An archive's members are named after it, not after the temporary directory.
                identifiers, errors = (
                    tuple(str(text).replace(str(path), original_path, 1) for text in texts)
                    for texts in (batch.identifiers, batch.errors)
                )
                yield batch._replace(identifiers=identifiers, errors=errors)
        elif file.is_table and files.get("test_labels", file).path == file.path:
            yield from _iterate_table(MatchedTable(file.path, schema, source))
        else:
            part = PartReader(source, None, progress, schema).read_part(files, "test")
            yield from _iterate_arrays(part.samples, schema)


def iterate_image_batches(
    paths: Sequence[Path],
    model: Model,
    *,
    class_names: Sequence[str | None] = (),
    progress: Progress | None = None,
) -> Iterator[Batch]:
    """Decode image files in parallel. `class_names` has each one's label or None, if given."""
    from nunn.data.pictures.directory import read_images

    schema = get_model_schema(model)
    names = dict(zip(paths, class_names, strict=False))
    codes = {name: code for code, name in enumerate(dict.fromkeys(class_names))}
    labels, is_known, unknown = match_classes([name or "" for name in codes], schema.classes)
    notes = _describe_unknown_labels(unknown)
    for start in range(0, len(paths), IMAGE_BATCH_SIZE):
        chunk = paths[start : start + IMAGE_BATCH_SIZE]
        samples, errors = read_images(chunk, shape=schema.shape, image_mode=schema.image_mode)
        if progress:
            progress("images", start + len(chunk), len(paths))
        chunk = [path for path in chunk if path not in errors]
        batch = Batch(samples, "path", list(map(str, chunk)), errors=tuple(errors.values()))
        if is_known.any():  # Otherwise the subdirectories are not classes.
            indices = [codes[names[path]] for path in chunk]
            samples = replace(samples, labels=labels[indices])
            batch = batch._replace(samples=samples, has_label=is_known[indices], notes=notes)
            notes = ()
        yield batch


def _select_files(source: DataSource, path: Path, progress: Progress | None) -> dict[str, DataFile]:
    """Return the inputs under the role "test_images", and any labels under "test_labels"."""
    image_files = {"test_images": DataFile(path, "image_files", "", "test", "images")}
    if path.is_file() and not source.files:
        if image_sets.is_image_file(path.name):
            return image_files
        files = parse_file_name(path)
        inputs = [file for file in files if file.kind == "images" or len(files) == 1]
        if inputs := [file for file in inputs if file.part == "test"] or inputs:
            labels = (
                None if inputs[0].is_table else find_sibling(inputs[0], f"{inputs[0].part}_labels")
            )
            return {"test_images": inputs[0]} | ({"test_labels": labels} if labels else {})
    if path.is_dir():
        with suppress(IncompleteDatasetError):
            return discover_files(path, dict(source.files), ["test_images", "test_labels"])
        with suppress(IncompleteDatasetError):
            return discover_files(path, dict(source.files), ["test_images"])
    try:
        found = locate_files(replace(source, test_size=0), path, False, progress)
    except IncompleteDatasetError:
        if path.is_dir() and any(image_sets.iterate_image_files(path)):
            return image_files
        raise
    part = "test" if "test_images" in found else "train"
    return {f"test_{role.split('_')[1]}": f for role, f in found.items() if role.startswith(part)}


def _iterate_table(table: MatchedTable) -> Iterator[Batch]:
    reader, id_index = table.reader, table.find_identifier_column()
    text_columns = table.text_columns if id_index is None else {*table.text_columns, id_index}
    row_count, reported_notes, unknown_notes = 0, set[str](), tuple[str, ...]()
    for rows in reader.read_batches(text_columns):
        first_row, row_count = row_count + 1, row_count + len(rows)
        samples, has_label = table.convert_inputs(rows), None
        id_name = "row"
        identifiers: Sequence[str | int] = range(first_row, row_count + 1)
        if id_index is not None and reader.header:
            id_name, column = reader.header[id_index], rows.get_text(id_index)
            identifiers = np.array([*column.categories, ""], object)[column.codes].tolist()
        if table.targets:
            target, unknown = convert_labels(reader, rows, table.targets, table.schema)
            if target.is_present.any():
                samples, has_label = replace(samples, labels=target.labels), target.is_present
            unknown_notes = unknown_notes or _describe_unknown_labels(unknown)
        file_notes = [*reader.notes, *(f"{reader.path.name}: {note}" for note in unknown_notes)]
        notes = tuple(note for note in file_notes if note not in reported_notes)
        reported_notes.update(notes)
        yield Batch(samples, id_name, identifiers, has_label, notes)
    if not row_count:
        raise reader.create_empty_error()


def _iterate_arrays(samples: Samples, schema: Schema) -> Iterator[Batch]:
    has_label, notes = None, tuple[str, ...]()
    if (labels := samples.labels) is not None:
        has_label = np.ones(len(samples), bool)
        if schema.classes and labels.ndim == 1:
            distinct, codes = np.unique(labels, return_inverse=True)
            known, is_known, unknown = match_classes(list(map(str, distinct)), schema.classes)
            samples, has_label = replace(samples, labels=known[codes]), is_known[codes]
            notes = _describe_unknown_labels(unknown)
    for block in iterate_blocks(len(samples), samples.inputs.shape[1], ARRAY_BATCH_VALUE_COUNT):
        identifiers = range(1, len(samples) + 1)[block]
        is_scored = None if has_label is None else has_label[block]
        yield Batch(samples.select_rows(block), "row", identifiers, is_scored, notes)
        notes = ()


def _describe_unknown_labels(labels: list[Label]) -> tuple[str, ...]:
    names = format_list(list(map(repr, labels)))
    return (f"the score omits labels that the model lacks: {names}",) if labels else ()
