"""Finds and labels image files in a directory that has a subdirectory per class."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from nunn.core.dataset import Label
from nunn.data.download import Progress
from nunn.data.file_names import PARTS
from nunn.data.pictures import IMAGE_SUFFIXES
from nunn.data.schema import LoadedPart, Schema
from nunn.data.search import MAX_DEPTH, is_skipped
from nunn.errors import NunnError

VALIDATION_NAMES = ("val", "valid", "validation")
MAX_REPORTED_COUNT = 20
MAX_PROBE_COUNT = 1000


def iterate_image_files(directory: Path, depth: int = MAX_DEPTH) -> Iterator[Path]:
    """Yield the images in and below `directory`, with numbers in their names sorted by value."""
    entries = _list_entries(directory)
    entries.sort(key=lambda e: (re.sub(r"\d+", lambda match: match[0].zfill(20), e.name), e.name))
    for entry in entries:
        if entry.is_dir():
            yield from iterate_image_files(Path(entry), depth - 1) if depth else ()
        elif is_image_file(entry.name):
            yield Path(entry)


def is_image_file(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def find_image_parts(directory: Path, is_strict: bool, depth: int = MAX_DEPTH) -> dict[str, Path]:
    """Return the "train" and "test" directories; an undivided set is "train".

    With `is_strict`, every subdirectory must hold images. A test directory may lack classes.
    """
    children = _list_subdirectories(directory)
    parts = {PARTS[child.name.lower()]: child for child in children if child.name.lower() in PARTS}
    if depth and "train" in parts:
        for child in children:  # As in ImageNet, the validation part is used as the test part.
            if child.name.lower() in VALIDATION_NAMES:
                parts.setdefault("test", child)
        # An archive often repeats the name, as in train/train/cat.
        found = find_image_parts(parts["train"], is_strict, depth - 1)
        if found and "test" in parts and any(iterate_image_files(parts["test"])):
            test = find_image_parts(parts["test"], False, depth - 1).get("train", parts["test"])
            return {"train": found["train"], "test": test}
        return found
    classes = [child for child in children if _has_images(child)]
    if len(classes) == len(children) > is_strict or (classes and not is_strict):
        is_wrapper = len(classes) == 1 and classes[0].name.lower() in PARTS
        return {} if is_wrapper else {"train": directory}
    return (
        find_image_parts(children[0], is_strict, depth - 1) if depth and len(children) == 1 else {}
    )


def get_subdirectory_names(directory: Path, paths: list[Path]) -> list[str | None]:
    """Return each image's subdirectory of `directory`, or None if it is in `directory` itself."""
    depth = len(directory.parts)
    return [_decode_name(p.parts[depth]) if len(p.parts) > depth + 1 else None for p in paths]


def read_image_part(
    directory: Path, schema: Schema | None, progress: Progress | None
) -> tuple[LoadedPart, list[Path]]:
    """Return the samples and their files. Without class subdirectories, `labels` is None."""
    from nunn.data.labels import match_labels
    from nunn.data.pictures.directory import read_images

    paths = list(iterate_image_files(directory))
    names = dict(zip(paths, get_subdirectory_names(directory, paths), strict=True))
    notes = []
    if (labelled := [path for path in paths if names[path]]) and len(labelled) < len(paths):
        notes.append(f"skipped {len(paths) - len(labelled):,} image(s) in no class's directory")
    paths = labelled or paths
    samples, errors = read_images(
        paths,
        shape=schema.shape if schema else None,
        image_mode=schema.image_mode if schema else None,
        progress=partial(progress, "images") if progress else None,
    )
    notes += [f"skipped {message}" for message in list(errors.values())[:MAX_REPORTED_COUNT]]
    if len(errors) > MAX_REPORTED_COUNT:
        notes.append(f"skipped {len(errors) - MAX_REPORTED_COUNT:,} more unreadable images")
    if not (paths := [path for path in paths if path not in errors]):
        raise NunnError(
            f"{directory} has no readable image; the first: {next(iter(errors.values()))}"
        )
    if labelled:
        texts, codes = np.unique([str(names[path]) for path in paths], return_inverse=True)
        labels: list[Label] = texts.tolist()
        if schema and schema.classes:
            labels = match_labels(texts.tolist(), schema.classes)
        elif all(re.fullmatch(r"0|[1-9]\d{0,14}", text) for text in texts):
            labels = list(map(int, texts))
        samples = replace(samples, labels=np.array(labels)[codes], task="classification")
        notes.insert(0, "target: the subdirectory's name; task: classification")
    return LoadedPart(samples, tuple(notes)), paths


def _list_entries(directory: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as entries:
            return [entry for entry in entries if not is_skipped(entry.name)]
    except OSError as error:
        raise NunnError(
            f"cannot list {directory}: {error.strerror}; check its permissions"
        ) from None


def _list_subdirectories(directory: Path) -> list[Path]:
    return sorted(Path(entry) for entry in _list_entries(directory) if entry.is_dir())


def _has_images(directory: Path) -> bool:
    try:
        with os.scandir(directory) as entries:
            probe = zip(range(MAX_PROBE_COUNT), entries, strict=False)
            return any(is_image_file(e.name) and not is_skipped(e.name) for _, e in probe)
    except OSError:
        return False


def _decode_name(name: str) -> str:
    return os.fsencode(name).decode("utf-8", "backslashreplace")
