"""Extracts a zip or tar archive into a temporary directory, within the limits on data files."""

import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nunn.data.file_names import contains_part_name, is_archive
from nunn.errors import NunnError
from nunn.formats.data_file import check_compression_ratio, check_size, translate_format_errors

MAX_MEMBER_COUNT = 500_000


@contextmanager
def extract_archive(path: Path) -> Iterator[Path]:
    """Yield the directory. Errors raised meanwhile name the archive, not that directory."""
    with tempfile.TemporaryDirectory(prefix="nunn-") as parent:
        directory = Path(parent).resolve() / "archive"
        directory.mkdir()
        with translate_format_errors(path, "archive"):
            limits = _ExtractionLimits(path, directory)
            _extract_members(path, directory, limits)
            # Kaggle packs each file again, as in train.csv.zip.
            for inner in [
                p for p in directory.iterdir() if is_archive(p) and contains_part_name(p.name)
            ]:
                _extract_members(inner, directory, limits)
        try:
            yield directory
        except NunnError as error:
            raise type(error)(str(error).replace(str(directory), str(path))) from None


class _ExtractionLimits:
    """Totals the members of an archive, and of those in it, before each is extracted."""

    def __init__(self, path: Path, directory: Path) -> None:
        self.path, self.free_size = path, shutil.disk_usage(directory).free
        self.size = self.member_count = 0

    def add_members(self, size: int, count: int) -> None:
        path, self.size, self.member_count = self.path, self.size + size, self.member_count + count
        check_size(path, self.size)
        check_compression_ratio(path, self.size, path.stat().st_size)
        if self.member_count > MAX_MEMBER_COUNT:
            raise NunnError(f"{path} has files past the limit of {MAX_MEMBER_COUNT:,}; unpack it")
        if self.size > self.free_size:
            raise NunnError(f"{path} does not fit in {tempfile.gettempdir()}; set TMPDIR")


def _extract_members(path: Path, directory: Path, limits: _ExtractionLimits) -> None:
    if path.suffix.lower() == ".zip":
        # zipfile confines names to `directory`, creates no links and stops at each declared size.
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            limits.add_members(sum(member.file_size for member in members), len(members))
            if any(member.flag_bits & 1 for member in members):
                raise NunnError(f"{limits.path} is encrypted; unpack it first")
            archive.extractall(directory)
    else:
        with tarfile.open(path, "r|*") as tar:
            for member in tar:
                limits.add_members(member.size, 1)
                if member.isfile():
                    tar.extract(member, directory, filter="data")
