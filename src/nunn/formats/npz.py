"""NumPy's .npy and .npz files. Pickles, which can run code, are never read."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from nunn.core.arrays import Array
from nunn.files import PathLike
from nunn.formats.data_file import (
    check_compression_ratio,
    check_size,
    open_data_file,
    translate_format_errors,
)


def read_npz(path: PathLike, *names: str) -> dict[str, Array]:
    """Return the arrays in an .npz file, by name: all of them, or only those in `names`."""
    path = Path(path)
    with _open_archive(path) as archive:
        members = {
            name: archive.getinfo(f"{name}.npy") for name in names or _get_array_names(archive)
        }
        size = sum(member.file_size for member in members.values())
        check_size(path, size)
        check_compression_ratio(path, size, path.stat().st_size)
        arrays = {}
        for name, member in members.items():
            with archive.open(member) as stream:
                arrays[name] = np.lib.format.read_array(stream, allow_pickle=False)
        return arrays


def read_npy(path: Path) -> Array:
    with open_data_file(path), translate_format_errors(path, ".npy file"):
        # Mapping the file compares its declared and actual sizes before any allocation.
        mapped = np.load(path, mmap_mode="r", allow_pickle=False)
        check_size(path, mapped.nbytes)
        return np.array(mapped, order="C")


def read_array_names(path: Path) -> list[str]:
    with _open_archive(path) as archive:
        return _get_array_names(archive)


def _get_array_names(archive: zipfile.ZipFile) -> list[str]:
    return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    with (
        open_data_file(path) as stream,
        translate_format_errors(path, ".npz file"),
        zipfile.ZipFile(stream) as archive,
    ):
        yield archive
