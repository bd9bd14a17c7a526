"""Selects files where `discovery` finds no training and test parts with matching names."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from nunn.data import discovery
from nunn.data.file_names import DataFile, parse_file_name, split_words
from nunn.data.search import search_directory
from nunn.errors import NunnError
from nunn.formats.data_file import format_list

MAX_AUXILIARY_FILE_COUNT = 3  # Beside train.csv, such as sample_submission.csv.


def discover_unpaired_files(
    path: Path, names: Mapping[str, str], accepts_idx: bool
) -> dict[str, DataFile]:
    """Return the only labelled inputs as the training part, with any test part; or else nothing."""
    directory = path if path.is_dir() else path.parent
    files = {role: discovery.find_named_file(directory, name, role) for role, name in names.items()}
    train, test = files.get("train_images"), files.get("test_images")
    if train is None:
        found = _find_inputs(path, accepts_idx) if path.is_dir() else _get_file_inputs(path)
        train = _select_training_file(path, [file for file in found if file != test])
    if train is None or (train.format == "idx" and not accepts_idx):
        return {}
    if test is None and train.part == "train":
        test = _find_similar_test_file(train)
    for part, inputs in (("train", train), ("test", test)):
        if inputs:
            files[f"{part}_images"] = inputs
            sibling = discovery.find_sibling(inputs, f"{inputs.part}_labels")
            if labels := sibling or (inputs if inputs.is_table else None):
                files.setdefault(f"{part}_labels", labels)
    return files if "train_labels" in files else {}


def _get_file_inputs(path: Path) -> list[DataFile]:
    files = parse_file_name(path)
    if files and files[0].is_table:  # Even if its name has a word such as "labels".
        return [replace(files[0], kind="images")]
    return [file for file in files if file.kind == "images"]


def _find_inputs(directory: Path, accepts_idx: bool) -> list[DataFile]:
    for recursive in (False, True):
        files, is_complete = search_directory(directory, recursive)
        has_idx = any(file.format == "idx" and file.part for file in files)
        if not is_complete or (has_idx and not accepts_idx):
            return []
        if inputs := [file for file in files if file.kind == "images"]:
            break
    preferred = discovery.select_preferred_formats({file.dataset_key for file in inputs})
    return [file for file in inputs if file.dataset_key in preferred]


def _select_training_file(path: Path, files: list[DataFile]) -> DataFile | None:
    auxiliary_count = sum(file.part is None for file in files)
    if len({file.root for file in files}) == 1 and auxiliary_count <= MAX_AUXILIARY_FILE_COUNT:
        files = [file for file in files if file.part == "train"] or files
    if len({(file.dataset_key, file.part) for file in files}) > 1:
        choices = format_list(sorted(set(map(str, files))))
        raise NunnError(f"{path} holds several data sets: {choices}; set `path` to one of them")
    return discovery.select_copy(files) if files else None


def _find_similar_test_file(train: DataFile) -> DataFile | None:
    """Pair names that differ by a number or an extra word, as train_60.csv and test_20.csv."""

    def get_words(file: DataFile) -> set[str]:
        return {word for word in split_words(file.title) if not word.isdecimal()}

    words = get_words(train)
    tests = [
        file
        for file in search_directory(train.root, recursive=False).files
        if (file.role, file.format) == ("test_images", train.format)
        and (words <= get_words(file) or words >= get_words(file))
    ]
    return tests[0] if len(tests) == 1 else None
