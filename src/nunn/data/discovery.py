"""Selects the files of the requested data set. An ambiguous request is an error."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from nunn.data.file_names import (
    IDX_NAMES,
    SUFFIXES,
    DataFile,
    DatasetKey,
    is_archive,
    parse_file_name,
)
from nunn.data.search import MAX_DEPTH, search_directory
from nunn.errors import NunnError
from nunn.formats.data_file import format_list, open_data_file

UNSUPPORTED_NAME = re.compile(r"(?i)\.(pkl(\.gz)?|pickle|h5|hdf5|mat|arff|feather|7z|xz|bz2|rar)$")

FileGroup = dict[str, list[DataFile]]  # The copies of each role's file in one data set.


class IncompleteDatasetError(NunnError):
    """No data set has a file for every requested role."""


def discover_files(
    path: Path, names: Mapping[str, str], roles: Sequence[str]
) -> dict[str, DataFile]:
    """Return each role's file: the one in `names`, else the one that belongs with those."""
    if not path.exists():
        raise NunnError(f"{path} does not exist; check `path`")
    if not (path.is_file() or path.is_dir()):
        raise NunnError(f"{path} is a pipe or a device; save the data to a file first")
    if path.is_dir():
        # The name of a training file selects the test files even if it is not read.
        unused_names = [name for role, name in names.items() if role not in roles]
        directory, hints = path, [file for name in unused_names for file in _match_name(path, name)]
    else:
        directory, hints = path.parent, [f for f in parse_file_name(path) if f.part and f.kind]
    named = {role: find_named_file(directory, names[role], role) for role in roles if role in names}
    selected = dict(named)
    for role in (role for role in roles if role not in named):
        part, kind = role.split("_")
        counterpart = selected.get(f"{part}_{'labels' if kind == 'images' else 'images'}")
        if counterpart and counterpart.is_table and not _has_separate_labels(counterpart):
            selected[role] = counterpart
            continue
        anchors = filter(None, [counterpart, selected.get("train_images"), *hints])
        sibling = next(filter(None, (find_sibling(anchor, role) for anchor in anchors)), None)
        missing = [role for role in roles if role not in selected]
        if not sibling and path != directory:  # Other data sets beside a file are unrelated to it.
            raise _create_missing_file_error(next(iter(hints or parse_file_name(path)), path), role)
        selected[role] = sibling or select_copy(_find_only_group(directory, missing, named)[role])
    return selected


def _has_separate_labels(file: DataFile) -> bool:
    """Whether the inputs and the labels are in separate tables, as X_train.csv and y_train.csv."""
    other = find_sibling(file, f"{file.part}_{'labels' if file.kind == 'images' else 'images'}")
    return other is not None and other.path != file.path


def find_named_file(directory: Path, name: str, role: str) -> DataFile:
    if not (matches := _match_name(directory, name)):
        raise NunnError(f"{directory / name} does not exist; check `path` and `{role}`")
    if len(roots := sorted({str(file.root) for file in matches})) > 1:
        raise NunnError(f"{name} is in {format_list(roots)}; set `path` to one of them")
    part, kind = role.split("_")
    if matches[0].format == "npz" and len(matches) > 1:
        matches = [f for f in matches if f.role == role] or [f for f in matches if f.kind == kind]
        if len({file.member for file in matches}) != 1:
            raise NunnError(f"{directory / name} has no {part} {kind}; use Keras's array names")
    return select_copy(matches)


def _match_name(directory: Path, name: str) -> list[DataFile]:
    """Return the file called `name`, or else its other spellings in and below `directory`."""
    path = directory / Path(name).expanduser()
    for spelling in (path, Path(f"{path}.gz")):
        if spelling.is_file():
            return parse_file_name(spelling)
    expected = {(file.title, file.format, file.role) for file in parse_file_name(path)}
    for recursive in (False, True):
        files = search_directory(path.parent, recursive).files
        if matches := [file for file in files if (file.title, file.format, file.role) in expected]:
            return matches
    return []


def find_sibling(anchor: DataFile, role: str) -> DataFile | None:
    """Return the file with `role` in the data set that `anchor` belongs to."""
    if own := [file for file in parse_file_name(anchor.path) if file.role == role]:
        return own[0]
    for directory in dict.fromkeys([anchor.path.parent, anchor.root]):
        files = search_directory(directory, recursive=False).files
        if copies := [f for f in files if (f.dataset_key, f.role) == (anchor.dataset_key, role)]:
            return select_copy(copies)
    return None


def _find_only_group(directory: Path, roles: list[str], named: Mapping[str, DataFile]) -> FileGroup:
    for recursive in (False, True):  # A data set in `directory` itself takes precedence.
        files, is_complete = search_directory(directory, recursive)
        groups: dict[DatasetKey, FileGroup] = defaultdict(dict)
        for file in (file for file in files if file.part):
            groups[file.dataset_key].setdefault(file.role, []).append(file)
        complete = {key for key, group in groups.items() if group.keys() >= set(roles)}
        if keys := sorted(select_preferred_formats(complete)):
            break
    keys = [key for key in keys if key in {file.dataset_key for file in named.values()}] or keys
    first_files, roots = [groups[key][roles[0]][0] for key in keys], [key[0] for key in keys]
    choices = [str(file.path if roots.count(file.root) > 1 else file.root) for file in first_files]
    if len(keys) > 1:
        has_unique_names = len({file.path.name for file in first_files}) == len(keys)
        raise NunnError(
            f"{directory} holds {len(keys)} data sets: {format_list(choices)}; set `path` to one"
            + f", or `{roles[0]}` to its file's name" * has_unique_names
        )
    if not is_complete:
        raise IncompleteDatasetError(
            f"{directory} is too large to search; set `path` to the data set's own directory"
            + "".join(f", such as {choice}" for choice in choices)
        )
    if not keys:
        raise _create_incomplete_error(directory, [groups[key] for key in sorted(groups)], roles)
    return groups[keys[0]]


def select_preferred_formats(keys: set[DatasetKey]) -> set[DatasetKey]:
    """Kaggle's directories hold a data set in several formats. MNIST's own names come first."""
    formats = list(SUFFIXES)
    return {
        (root, title, format)
        for root, title, format in keys
        if (format == "idx" or (root, "", "idx") not in keys)
        and not any((root, title, other) in keys for other in formats[: formats.index(format)])
    }


def select_copy(copies: list[DataFile]) -> DataFile:
    """Decompression leaves copies of a file, but MNIST's variants also share its file names."""
    # QMNIST publishes its labels both plain (idx1) and with more columns (idx2).
    copies = [file for file in copies if "idx1" in file.path.name.lower()] or copies
    best, *others = sorted(copies, key=lambda file: (file.path.suffix.lower() == ".gz", file.path))
    for other in others:
        if other.path != best.path and _read_prefix(other.path) != _read_prefix(best.path):
            raise NunnError(
                f"{best} and {other} have equivalent names but differ; move one away, or select "
                f"one with `{best.role if best.role in IDX_NAMES else 'train_images'}`"
            )
    return best


def _read_prefix(path: Path) -> bytes:
    with open_data_file(path) as stream:
        return stream.read(2**16)


def _create_incomplete_error(
    directory: Path, groups: list[FileGroup], roles: list[str]
) -> NunnError:
    if groups:
        largest = max(groups, key=len)
        role = next(role for role in roles if role not in largest)
        return _create_missing_file_error(next(iter(largest.values()))[0], role)
    paths = sorted(directory.iterdir())
    remedy = "check `path`"
    if archive := next(filter(is_archive, paths), None):
        remedy = f"if it is in {archive.name}, set `path` to that file"
    elif other := next((p for p in paths if UNSUPPORTED_NAME.search(p.name)), None):
        try:
            _read_prefix(other)
        except NunnError as error:
            return IncompleteDatasetError(str(error))
    return IncompleteDatasetError(
        f"no data set in {directory} or {MAX_DEPTH} levels below it: expected a table, NumPy "
        f"files, a subdirectory of images per class, or IDX files such as "
        f"{IDX_NAMES[roles[0]]}; {remedy}, or set `dataset` to mnist to download MNIST"
    )


def _create_missing_file_error(present: DataFile | Path, role: str) -> NunnError:
    if isinstance(present, Path) or not present.part:
        path = present if isinstance(present, Path) else present.path
        return IncompleteDatasetError(
            f"{path} is not a data set; name the arrays or files of its inputs and labels X and "
            "y, or x_train, y_train, x_test and y_test"
        )
    holdout_hint = ", or hold samples out with `test_size`" if role == "test_images" else ""
    name = f" ({IDX_NAMES[role]})" if (present.title, present.format) == ("", "idx") else ""
    return IncompleteDatasetError(
        f"{present} has no {role.replace('_', ' ')}{name} beside it; put that file there, "
        f"or name it with `{role}`{holdout_hint}"
    )
