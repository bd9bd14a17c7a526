"""Reads a table for an existing `Schema`: a test file, or the input of a prediction."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from nunn.core.arrays import Array
from nunn.core.dataset import DataSource, Label, Samples
from nunn.core.scaling import MIN_PIXEL_COUNT
from nunn.data.arrays import infer_sample_shape
from nunn.data.schema import LoadedPart, Schema
from nunn.data.tables import columns, exclusion, inference, target
from nunn.errors import NunnError, SettingsError
from nunn.formats.data_file import format_list
from nunn.formats.tables import LayoutHints, Rows, TableReader, cells, open_table

POSITIONAL_NAME = re.compile(r"column (\d+) of (\d+)")


class MatchedTable:
    """A table file, and the indices of the schema's `features` and `targets` in it."""

    def __init__(self, path: Path, schema: Schema, source: DataSource) -> None:
        self.schema, self.feature_count = schema, math.prod(schema.shape)
        names = {*(schema.feature_names or ()), *source.target}
        widths = (self.feature_count, self.feature_count + 1)
        self.reader = open_table(path, LayoutHints(names, widths, schema.categories))
        self.features, self.targets = (
            self._match_names(source)
            or self._match_recorded_positions()
            or self._infer_positions(source)
        )
        kinds = zip(self.features, schema.column_kinds, strict=False)
        self.text_columns = {index for index, kind in kinds if kind == "category"}
        if len(self.targets) == 1:
            self.text_columns.add(self.targets[0])

    def find_identifier_column(self) -> int | None:
        used = {*self.features, *self.targets}
        for index, name in enumerate(self.reader.header or ()):
            is_unnamed = name.startswith(("Unnamed: ", "__index_level_"))
            if index not in used and not is_unnamed and exclusion.is_identifier_name(name):
                return index
        return None

    def convert_inputs(self, rows: Rows, selection: Array | slice = slice(None)) -> Samples:
        schema, reader = self.schema, self.reader
        if not schema.column_kinds:
            matrix = columns.select_numbers(reader, rows, self.features)
            if matrix.dtype.kind == "f":
                if (is_invalid := ~np.isfinite(matrix)).any():
                    row, position = np.argwhere(is_invalid)[0]
                    cause = "the model needs a finite number in every input; fill in the cell"
                    raise reader.create_error(rows.lines[row], cause, self.features[position])
                matrix = matrix.astype(np.float32, copy=False)
            shape = schema.shape if len(schema.shape) > 1 else infer_sample_shape(matrix)
            inputs = np.ascontiguousarray(matrix[selection])
            return Samples(inputs, None, shape, feature_names=schema.feature_names)
        parsed = {}
        for column_number, (index, kind) in enumerate(
            zip(self.features, schema.column_kinds, strict=True)
        ):
            formats = schema.date_formats.setdefault(column_number, list(cells.DATE_FORMATS))
            parsed[index] = columns.parse_column(reader, rows, index, kind, formats)
        table = columns.create_table(reader, rows, parsed, selection)
        return Samples(table, None, schema.shape, feature_names=schema.feature_names)

    def _match_names(self, source: DataSource) -> tuple[list[int], list[int]] | None:
        header, names = self.reader.header, self.schema.feature_names
        if not header or not names or POSITIONAL_NAME.fullmatch(names[0]):
            return None
        lookup = {name.casefold(): index for index, name in enumerate(header)}
        lookup |= {name: index for index, name in enumerate(header)}

        def find_column(name: Label) -> int | None:
            return lookup.get(text := str(name).strip(), lookup.get(text.casefold()))

        features = [index for name in names if (index := find_column(name)) is not None]
        if not features and not self.schema.column_kinds and len(names) >= MIN_PIXEL_COUNT:
            return None  # Publishers name the same pixels differently.
        if len(set(features)) < len(names):
            missing = [repr(name) for name in names if find_column(name) is None] or [
                "two that differ only in case"
            ]
            raise NunnError(
                f"{self.reader.path} lacks {len(missing):,} of the training data's columns: "
                f"{format_list(missing)}; add or rename them"
            )
        others = sorted(set(range(len(header))).difference(features))
        for target_names in (self.schema.target_names, source.target):
            targets = [index for name in target_names if (index := find_column(name)) is not None]
            if len(targets) == len(target_names) > 0 and set(targets) <= set(others):
                return features, targets
        # A model that was trained on arrays has no name for its target.
        has_name = len(self.schema.target_names) == 1 and isinstance(
            self.schema.target_names[0], str
        )
        conventional = target.find_conventional_columns(self.reader, others)
        return features, conventional if len(conventional) == 1 and not has_name else []

    def _match_recorded_positions(self) -> tuple[list[int], list[int]] | None:
        """Match a file like the training file, which had no header, with or without its target."""
        targets, width = _parse_positions(self.schema.target_names)
        features, feature_width = _parse_positions(self.schema.feature_names or ())
        width = feature_width or width
        features = features or sorted(set(range(width)).difference(targets))
        if not targets or len(features) != self.feature_count or set(features) & set(targets):
            return None
        if self.reader.column_count == width:
            has_id = self.reader.header and exclusion.is_identifier_name(self.reader.header[0])
            is_named = target.find_conventional_columns(self.reader, features)
            return None if is_named or (has_id and 0 in features + targets) else (features, targets)
        if self.reader.column_count == width - len(targets):
            return [index - sum(other < index for other in targets) for index in features], []
        return None

    def _infer_positions(self, source: DataSource) -> tuple[list[int], list[int]]:
        """Remove the target and any row numbers, until the schema's inputs remain."""
        reader, count = self.reader, self.feature_count
        indices = list(range(reader.column_count))
        targets = target.find_conventional_columns(reader, indices)[:1]
        if len(indices) == count and not targets:
            return indices, []
        if (rows := next(reader.read_batches(), None)) is None:
            raise reader.create_empty_error()
        with suppress(SettingsError):  # A test file may lack the columns that were named.
            specifiers = source.target or (() if targets else self.schema.target_specifiers)
            targets = columns.resolve_columns(reader, specifiers, "target") or targets
        with suppress(SettingsError):
            indices = sorted(
                set(indices).difference(columns.resolve_columns(reader, source.ignore, "ignore"))
            )
        indices = sorted(set(indices).difference(targets))
        if len(indices) > count:
            # In a short file, the labels 0, 1, 2 look like row numbers.
            may_be_labels = (
                not targets and len(indices) == count + 1 and len(rows) <= len(self.schema.classes)
            )
            if exclusion.is_identifier_name(columns.get_column_name(reader, indices[0])) or (
                not may_be_labels and exclusion.are_row_numbers(rows.get_column(indices[0]))
            ):
                del indices[0]
        if not targets and len(indices) == count + 1:
            targets = [self._select_end_column(rows, indices)]
            indices.remove(targets[0])
        if len(indices) != count:
            raise NunnError(
                f"{reader.path} has {len(indices):,} input columns, but the training data has "
                f"{count:,}; use the same columns, or exclude the others with `ignore`"
            )
        return indices, targets

    def _select_end_column(self, rows: Rows, indices: list[int]) -> int:
        """Return the end column that holds the schema's classes, if only one does."""
        classes = self.schema.classes
        ends = []
        for index in (indices[0], indices[-1]) if classes else ():
            found, unknown = target.read_known_labels(rows, index, classes)
            if found.is_present.any() and not unknown:
                ends.append(index)
        if len(ends) == 2 and target.has_pixel_range(rows, indices[1:]):
            ends = [index for index in ends if rows.numbers[:, index].any()] or ends[:1]
        return ends[0] if len(ends) == 1 else target.select_target(self.reader, rows, indices)


def convert_labels(
    reader: TableReader, rows: Rows, indices: Sequence[int], schema: Schema
) -> tuple[target.Target, list[Label]]:
    """Return labels like the training data's, and any classes that it lacks."""
    if schema.classes and len(indices) == 1:
        return target.read_known_labels(rows, indices[0], schema.classes)
    if len(indices) == 1 and schema.task == "regression":
        return target.infer_labels(reader, rows, indices, schema.task, is_image=False), []
    result = target.read_label_columns(reader, rows, indices, schema.task)
    if result.task == "classification" and not isinstance(next(iter(schema.classes)), str):
        result = result._replace(
            labels=np.array(list(schema.classes))[result.labels.argmax(axis=1)]
        )
    return result, []


def read_matching_table(
    path: Path, schema: Schema, source: DataSource, labels_path: Path | None = None
) -> LoadedPart:
    """The samples' `labels` are None if the table has no target."""
    table = MatchedTable(path, schema, source)
    reader, rows, targets = table.reader, table.reader.read_all(table.text_columns), table.targets
    labels_reader, labels_rows = reader, rows
    if labels_path:
        labels_reader, labels_rows, targets = inference.read_labels_table(
            labels_path, source, path, len(rows)
        )
    if targets:
        (labels, is_present, _), unknown = convert_labels(
            labels_reader, labels_rows, targets, schema
        )
        if unknown:
            raise NunnError(
                f"{labels_reader.path} has label {unknown[0]!r}, for which the model has no "
                "output; train on data that has every label"
            )
    if not targets or not is_present.any():
        return LoadedPart(table.convert_inputs(rows), tuple(reader.notes))
    selection = inference.select_labelled_rows(labels_reader, labels_rows, is_present)
    samples = table.convert_inputs(rows, selection)
    is_named = labels.ndim == 2 or len(schema.target_names) == 1
    names = schema.target_names if is_named and schema.target_names else None
    samples = replace(samples, labels=labels[selection], target_names=names, task=schema.task)
    note = inference.describe_target(labels_reader, targets, schema.task)
    return LoadedPart(samples, tuple(dict.fromkeys([note, *reader.notes, *labels_reader.notes])))


def _parse_positions(names: Sequence[Label]) -> tuple[list[int], int]:
    """Return the column indices and the table's width, if all `names` are positional."""
    matches = [match for name in names if (match := POSITIONAL_NAME.fullmatch(str(name)))]
    if not names or len(matches) < len(names):
        return [], 0
    return [int(match[1]) - 1 for match in matches], int(matches[0][2])
