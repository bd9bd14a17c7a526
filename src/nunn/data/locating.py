"""Resolves a `DataSource` to files: a named set, an archive, a set of files, or a single one."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from nunn.core.dataset import DataSource
from nunn.data.catalog import DATASET_NAMES, PUBLIC_DATASETS
from nunn.data.discovery import IncompleteDatasetError, discover_files
from nunn.data.download import Progress, fetch_files
from nunn.data.file_names import IDX_NAMES, DataFile, is_archive, parse_file_name
from nunn.data.holdout import check_test_size
from nunn.data.image_sets import find_image_parts
from nunn.data.search import search_directory
from nunn.data.unpaired import discover_unpaired_files
from nunn.errors import SettingsError
from nunn.files import expand_path

SAMPLE_DIRECTORY = Path(__file__).parent / "sample"


def normalize_source(source: DataSource) -> DataSource:
    """Validate `source`, and return it with exactly one of `path` and `name`."""
    check_test_size(source.test_size)
    if unknown := sorted(dict(source.files).keys() - IDX_NAMES.keys()):
        raise SettingsError(f"`files` accepts the keys {', '.join(IDX_NAMES)}, not {unknown[0]!r}")
    if source.path is not None or source.files:
        if source.name is not None:
            raise SettingsError("`dataset` and `path` both select the data; omit one")
        return replace(source, path=source.path or ".")
    if source.name is None:
        files = search_directory(Path(), recursive=False).files
        if any(file.format == "idx" and file.part for file in files):
            return replace(source, path=".")
        return replace(source, name="sample")
    if (name := source.name.lower()) not in DATASET_NAMES:
        raise SettingsError(f"`dataset` must be one of {', '.join(DATASET_NAMES)}, not {name!r}")
    return replace(source, name=name)


@contextmanager
def open_source(source: DataSource) -> Iterator[Path]:
    """Yield the source's path, or a temporary directory with the contents of its archive."""
    path = SAMPLE_DIRECTORY if source.path is None else expand_path(source.path)
    if is_archive(path) and path.is_file():
        from nunn.data.archives import extract_archive

        with extract_archive(path) as directory:
            yield directory
    else:
        yield path


def locate_files(
    source: DataSource, path: Path, test_only: bool, progress: Progress | None
) -> dict[str, DataFile]:
    """Return files by role. A set without a test part has only the training roles."""
    roles = [role for role in IDX_NAMES if not test_only or role.startswith("test")]
    if source.name in PUBLIC_DATASETS:
        paths = fetch_files(source.name, roles, progress)
        return {role: parse_file_name(paths[role])[0] for role in roles}
    names = dict(source.files)
    try:
        return discover_files(path, names, roles)
    except IncompleteDatasetError:
        # A directory of images may also hold a table that describes them.
        files = (
            _locate_images(path, names, is_strict=True)
            # MNIST's test files are more likely lost than absent, unless `test_size` is set.
            or discover_unpaired_files(path, names, accepts_idx=source.test_size is not None)
            or _locate_images(path, names, is_strict=False)
        )
        if not files:
            raise
        return files


def _locate_images(path: Path, names: Mapping[str, str], is_strict: bool) -> dict[str, DataFile]:
    parts = find_image_parts(path, is_strict) if path.is_dir() and not names else {}
    return {
        f"{part}_{kind}": DataFile(directory, "image_files", "", part, kind)
        for part, directory in parts.items()
        for kind in ("images", "labels")
    }
