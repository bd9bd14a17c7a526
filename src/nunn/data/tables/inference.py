"""Reads a training table, whose contents decide the target, the task and the inputs."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from nunn.core.arrays import Array, iterate_blocks
from nunn.core.dataset import DataSource, Samples, Table, TextColumn
from nunn.data.arrays import infer_sample_shape
from nunn.data.schema import LoadedPart
from nunn.data.tables import columns, exclusion, target
from nunn.data.tables.columns import get_column_name
from nunn.errors import NunnError, SettingsError
from nunn.formats.data_file import format_list
from nunn.formats.tables import LayoutHints, Rows, TableReader, cells, open_table

MAX_INSPECTED_COLUMN_COUNT = 250  # Wider tables are searched for identifiers in two columns.


def read_training_table(
    path: Path, source: DataSource, task: str | None = None, labels_path: Path | None = None
) -> LoadedPart:
    """With `labels_path`, the target is in that table and not in this one."""
    reader = open_table(path, LayoutHints(source.target))
    rows, features, targets, reasons = _select_columns(reader, source, has_target=not labels_path)
    pixels = _select_pixels(reader, rows, features)
    labels_reader, labels_rows = reader, rows
    if labels_path:
        labels_reader, labels_rows, targets = read_labels_table(
            labels_path, source, path, len(rows)
        )
    labels, is_present, task = target.infer_labels(
        labels_reader, labels_rows, targets, task, is_image=pixels is not None
    )
    selection = select_labelled_rows(labels_reader, labels_rows, is_present)
    target_names = tuple(get_column_name(labels_reader, index) for index in targets)
    if task == "classification" and labels.ndim == 2 and labels_reader.header is None:
        labels, target_names = labels.argmax(axis=1), ()
    inputs: Array | Table
    date_formats: dict[int, list[str]] = {}
    duplicates: list[int] = []
    if pixels is not None:
        shape = infer_sample_shape(pixels)
        inputs = _compact_rows(pixels, rows.numbers)[selection]
    else:
        parsed, date_formats = _parse_features(reader, rows, features, source, reasons)
        features, shape = list(parsed), (len(parsed),)
        inputs = columns.create_table(reader, rows, parsed, selection)
        is_single = len(targets) == 1 and not labels_path
        duplicates = target.find_duplicates(rows, targets[0], features) if is_single else []
    names = tuple(get_column_name(reader, index) for index in features)
    samples = Samples(
        inputs,
        labels[selection],
        shape,
        feature_names=names if reader.header or reasons else None,
        target_names=target_names or None,
        task=task,
    )
    notes = [describe_target(labels_reader, targets, task), *_describe_exclusions(reader, reasons)]
    notes += [
        f"{reader.format_column(index)} duplicates the target; use `ignore` on it unless it is "
        "known before each prediction"
        for index in duplicates
    ]
    notes += dict.fromkeys(reader.notes + labels_reader.notes)
    return LoadedPart(samples, tuple(notes), date_formats)


def _select_columns(
    reader: TableReader, source: DataSource, has_target: bool
) -> tuple[Rows, list[int], list[int], dict[int, str]]:
    """Return the rows, the input columns, the target columns, and why each other is excluded."""
    requested = {
        "target": columns.resolve_columns(reader, source.target if has_target else (), "target"),
        "ignore": columns.resolve_columns(reader, source.ignore, "ignore"),
        "include": columns.resolve_columns(reader, source.include, "include"),
    }
    for first, second in combinations(requested, 2):
        if both := set(requested[first]).intersection(requested[second]):
            name = reader.format_column(min(both))
            raise SettingsError(f"{name} is in both `{first}` and `{second}`; omit one")
    targets, included = requested["target"], set(requested["include"])
    reasons = dict.fromkeys(requested["ignore"], "as requested")
    indices = [index for index in range(reader.column_count) if index not in reasons]
    # Labels stay as written, so each possible target is also read as text.
    candidates = targets or target.find_conventional_columns(reader, indices)
    rows = reader.read_all((candidates or indices[:2] + indices[-1:]) if len(targets) < 2 else ())
    target_count = max(len(targets), has_target)
    if len(indices) <= target_count:
        raise NunnError(f"{reader.path} has no columns besides the target; check its delimiter")
    excluded = _find_excluded_columns(reader, rows, indices, included.union(candidates))
    # Row numbers are the input of a table that has no other, such as y = f(x) for x = 1, 2, 3.
    if len(indices) - len(excluded) > target_count:
        reasons |= excluded
    indices = [index for index in indices if index not in reasons]
    if has_target and not targets:
        unassigned = [index for index in indices if index not in included] or indices
        targets = [target.select_target(reader, rows, unassigned)]
    return rows, sorted(set(indices).difference(targets)), targets, reasons


def _find_excluded_columns(
    reader: TableReader, rows: Rows, indices: list[int], protected: set[int]
) -> dict[int, str]:
    """Return the reasons that are known before parsing. Other text may still hold dates."""
    is_wide = len(indices) > MAX_INSPECTED_COLUMN_COUNT
    reasons = {}
    for index in indices[:2] if is_wide or target.has_pixel_range(rows, indices[2:-1]) else indices:
        name, column = get_column_name(reader, index), rows.get_column(index)
        is_decidable = not isinstance(column, TextColumn) or exclusion.is_identifier_name(name)
        if is_decidable and index not in protected:
            reasons[index] = exclusion.find_exclusion_reason(name, column, index == indices[0])
    return {index: reason for index, reason in reasons.items() if reason}


def _parse_features(
    reader: TableReader,
    rows: Rows,
    features: list[int],
    source: DataSource,
    reasons: dict[int, str],
) -> tuple[dict[int, columns.Column], dict[int, list[str]]]:
    """Return the typed columns and their date formats. Add those that are excluded to `reasons`."""
    parsed: dict[int, columns.Column] = {}
    date_formats, included = {}, columns.resolve_columns(reader, source.include, "include")
    for index in features:
        name = get_column_name(reader, index)
        formats = date_formats[len(parsed)] = list(cells.DATE_FORMATS)
        kind = "datetime" if columns.is_serial_date_column(name, rows.get_column(index)) else None
        column = columns.parse_column(reader, rows, index, kind, formats)
        is_undecided = index in rows.non_numeric and index not in included
        if is_undecided and (reason := exclusion.find_exclusion_reason(name, column, not index)):
            reasons[index] = reason
        else:
            parsed[index] = column
    if all(map(exclusion.is_empty, parsed.values())):
        raise NunnError(
            f"{reader.path} has no usable input column, only identifiers, free text, lists or "
            "empty cells; put a number, a category or a date in each cell"
        )
    return parsed, date_formats


def _compact_rows(view: Array, matrix: Array) -> Array:
    """Return `view` C-contiguous. If it is part of `matrix`, overwrite that to avoid a copy."""
    if not (np.may_share_memory(view, matrix) and matrix.flags.c_contiguous):
        return np.ascontiguousarray(view)
    result = matrix.reshape(-1)[: view.size].reshape(view.shape)
    for block in iterate_blocks(*view.shape):
        result[block] = view[block]
    return result


def read_labels_table(
    path: Path, source: DataSource, inputs_path: Path, row_count: int
) -> tuple[TableReader, Rows, list[int]]:
    reader = open_table(path)
    rows = reader.read_all({reader.column_count - 1})
    if len(rows) != row_count:
        raise NunnError(
            f"{inputs_path} has {row_count:,} rows, but {path} has {len(rows):,} labels; use the "
            "files that belong together, with a name above each column"
        )
    name, column = get_column_name(reader, 0), rows.get_column(0)
    has_index = reader.column_count > 1 and exclusion.find_exclusion_reason(name, column, True)
    targets = columns.resolve_columns(reader, source.target, "target")
    return reader, rows, targets or list(range(bool(has_index), reader.column_count))


def select_labelled_rows(reader: TableReader, rows: Rows, is_present: Array) -> Array | slice:
    if is_present.all():
        return slice(None)
    if not is_present.any():
        raise NunnError(f"{reader.path}: the target is missing in every row; check `target`")
    lines = format_list(list(map(str, rows.lines[~is_present].tolist())), 5)
    reader.add_note(f"skipped {reader.line_unit} {lines} (no target)")
    return np.flatnonzero(is_present)


def describe_target(reader: TableReader, indices: Sequence[int], task: str) -> str:
    first, last = reader.format_column(indices[0]), reader.format_column(indices[-1])
    names = format_list(list(map(reader.format_column, indices)))
    if len(indices) > 3 and list(indices) == list(range(indices[0], indices[-1] + 1)):
        names = f"{first} to {last}"
    return f"target: {names}; task: {task.replace('multi_label', 'multi-label classification')}"


def _select_pixels(reader: TableReader, rows: Rows, features: list[int]) -> Array | None:
    if not target.has_pixel_range(rows, features):
        return None
    matrix = columns.select_numbers(reader, rows, features)
    if matrix.dtype.kind == "f":
        if not np.isfinite(matrix.max()):
            return None
        matrix = matrix.astype(np.float32, copy=False)
    return None if Samples(matrix, None, infer_sample_shape(matrix)).is_tabular else matrix


def _describe_exclusions(reader: TableReader, reasons: dict[int, str]) -> list[str]:
    names: dict[str, list[str]] = {}
    for index in sorted(reasons):
        names.setdefault(reasons[index], []).append(reader.format_column(index))
    return [
        f"excluded {format_list(names[reason], 30)}: {reason}"
        + " (`include` keeps a column)" * (reason == "row numbers")
        for reason in names
    ]
