"""Paths, and atomic writes: a crash or a full disk never destroys the previous file."""

import errno
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

from nunn.errors import NunnError

PathLike = str | os.PathLike[str]
FileIdentity = tuple[int, int, int]
Guard = Callable[[Path], None]

RETRY_DELAYS_SECONDS = (0.01, 0.03, 0.1, 0.3, 0.6, 1.0)
REMEDY_BY_ERRNO: dict[int | None, str] = {
    errno.ENOENT: "create its directory first",
    errno.EISDIR: "give the name of a file",
    errno.ENOSPC: "free some space, or choose another disk",
    errno.EACCES: "change the permissions, or choose another location",
}


def get_cache_directory() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("NUNN_CACHE_DIR") or user_cache_path("nunn", appauthor=False))


def expand_path(path: PathLike) -> Path:
    """Expand `~`. As in a shell, `~name` stays literal if there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (`Path.expanduser` would raise)


def get_real_directory(path: PathLike) -> Path | None:
    """Return the directory that holds the file `path`, or None for a pipe or a device."""
    return None if _is_stream(Path(path)) else Path(os.path.realpath(path)).parent


def encode_path(path: PathLike, directory: Path | None) -> str:
    """Return `path` as portable text for a file in `directory`: relative, where possible."""
    path = os.path.realpath(path)
    with suppress(ValueError):  # On Windows, there is no relative path to another drive.
        path = os.path.relpath(path, directory) if directory else path
    # JSON cannot hold the surrogates that represent undecodable bytes: percent-encode those.
    return re.sub("[%\udc80-\udcff]", lambda m: f"%{ord(m[0]) & 255:X}", Path(path).as_posix())


def decode_path(text: str, directory: Path | None) -> Path:
    """The inverse of `encode_path`."""
    return Path(os.path.normpath(Path(directory or "", unquote(text, errors="surrogateescape"))))


def find_unused_path(path: Path, tag: str) -> Path:
    """For m.json, return the first of m.TAG.json, m.TAG-2.json and so on that does not exist."""
    names = (f"{path.stem}.{tag}{f'-{number}' * (number > 1)}.json" for number in count(1))
    return next(candidate for candidate in map(path.with_name, names) if not candidate.exists())


def get_file_identity(path: PathLike) -> FileIdentity | None:
    """Return a value that changes when the file is replaced or modified; None if there is none."""
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def is_same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.is_file() and first.samefile(second)  # Outputs may share /dev/null.
    # Many file systems ignore letter case.
    return os.path.realpath(first).casefold() == os.path.realpath(second).casefold()


def write_atomically(path: PathLike, data: bytes, guard: Guard | None = None) -> None:
    with open_atomically(path, guard) as file, translate_write_errors(path):
        file.write(data)


@contextmanager
def open_atomically(path: PathLike, guard: Guard | None = None) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` on success. After any failure, `path` is unchanged.

    `guard` receives the finished temporary file just before the rename, and may raise to cancel it.
    """
    is_stream = _is_stream(Path(path))
    with ExitStack() as stack:
        with translate_write_errors(path):
            if not is_stream:
                temporary, target = stack.enter_context(_create_temporary_file(path))
                with suppress(OSError):  # No previous file, or a file system without modes.
                    shutil.copymode(target, temporary)
            file = (Path(path) if is_stream else temporary).open("wb")
        try:
            yield file
            with translate_write_errors(path):
                file.flush()
                if not is_stream:
                    os.fsync(file.fileno())  # The data must be durable before the rename.
                    file.close()
                    _retry_while_locked(lambda: _replace_file(temporary, target, guard))
        finally:
            with suppress(OSError):  # After a failed write, closing tries to write again.
                file.close()


def check_writable(path: PathLike) -> None:
    """Raise now, before any long computation, if `path` cannot be written. Creates no file."""
    with translate_write_errors(path):
        if not _is_stream(Path(path)):
            with _create_temporary_file(path):
                pass


def _replace_file(temporary: Path, target: Path, guard: Guard | None) -> None:
    if guard:
        guard(temporary)
    temporary.replace(target)


def _retry_while_locked(operation: Callable[[], object]) -> None:
    """On Windows, virus scanners and indexers lock a new file briefly."""
    for delay in RETRY_DELAYS_SECONDS:
        with suppress(PermissionError):
            operation()
            return
        time.sleep(delay)
    operation()


def _is_stream(path: Path) -> bool:
    """A device or a pipe, such as /dev/null, is written to and must never be replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


@contextmanager
def _create_temporary_file(path: PathLike) -> Iterator[tuple[Path, Path]]:
    """Yield a new, empty file, and the file in the same directory that it will replace."""
    target = Path(os.path.realpath(path))  # A symbolic link stays, and its file is replaced.
    with suppress(FileNotFoundError):
        # A rename would replace even a read-only file, so check for write permission.
        _retry_while_locked(lambda: os.close(os.open(target, os.O_WRONLY)))
    temporary = target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.tmp")
    temporary.touch(exist_ok=False)
    try:
        yield temporary, target
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def translate_write_errors(path: PathLike) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        remedy = REMEDY_BY_ERRNO.get(error.errno, "choose another location")
        raise NunnError(f"cannot write {path}: {error.strerror or error}; {remedy}") from error
