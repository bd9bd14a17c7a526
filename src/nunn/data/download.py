"""Downloads a public data set into the user's cache, once."""

import gzip
import hashlib
import io
import os
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from nunn.data.catalog import PUBLIC_DATASETS
from nunn.data.file_names import IDX_NAMES
from nunn.errors import NunnError
from nunn.files import get_cache_directory, write_atomically
from nunn.formats.data_file import GZIP_MAGIC, open_data_file

Progress = Callable[[str, int, int], None]  # A name, the amount done and the total (0 if unknown).

READ_TIMEOUT_SECONDS = 15
MIN_BYTES_PER_SECOND = 2000
MAX_BYTES = 64 * 2**20  # The largest published file has 47 MB after decompression.
RETRY_STATUSES = (429, 500, 502, 503, 504)
RETRY_BACKOFF_SECONDS = 0.5


class MirrorError(Exception):
    """The reason why a mirror's response is unusable."""


def fetch_files(name: str, roles: Sequence[str], progress: Progress | None) -> dict[str, Path]:
    """Return the verified file for each role. Download only missing or corrupt ones."""
    directory = get_cache_directory() / "datasets" / name
    checksums = dict(zip(IDX_NAMES, PUBLIC_DATASETS[name].checksums, strict=True))
    mirrors = _get_mirrors(name)

    def fetch_file(path: Path, checksum: str) -> Path:
        if cached := _find_cached_file(path, checksum):
            return cached
        from filelock import FileLock

        directory.mkdir(parents=True, exist_ok=True)
        with FileLock(directory.with_suffix(".lock")):
            # Another process may have downloaded it while this one waited for the lock.
            return _find_cached_file(path, checksum) or _download_file(
                path, checksum, mirrors, progress
            )

    try:
        return {role: fetch_file(directory / IDX_NAMES[role], checksums[role]) for role in roles}
    except OSError as error:
        raise NunnError(
            f"cannot store {name} in {directory}: {error.strerror or error}; "
            "set NUNN_CACHE_DIR to a writable directory with free space"
        ) from None


def _get_mirrors(name: str) -> list[str]:
    if not (mirror := os.environ.get("NUNN_MIRROR", "").strip().rstrip("/")):
        return list(PUBLIC_DATASETS[name].mirrors)
    # Plain HTTP is a safe default, because every file is verified by its checksum.
    return [f"{'' if '://' in mirror else 'http://'}{mirror}/{name}/"]


def _matches_checksum(content: bytes, checksum: str) -> bool:
    algorithm, digest = checksum.split(":")
    return hashlib.new(algorithm, content, usedforsecurity=False).hexdigest() == digest


def _find_cached_file(path: Path, checksum: str) -> Path | None:
    is_compressed_checksum = checksum.startswith("md5:")
    for candidate in (path, path.with_suffix(".gz")):
        with (
            suppress(NunnError, OSError),
            candidate.open("rb") if is_compressed_checksum else open_data_file(candidate) as stream,
        ):
            if _matches_checksum(stream.read(MAX_BYTES), checksum):
                return candidate
    return None


def _download_file(
    path: Path, checksum: str, mirrors: list[str], progress: Progress | None
) -> Path:
    reasons = []
    for mirror in list(mirrors):
        url = f"{mirror}{path.name}.gz"
        try:
            content = _verify_content(_request_content(url, progress), checksum)
        except MirrorError as error:
            reasons.append(f"{url}: {error}")
            mirrors.append(mirrors.pop(mirrors.index(mirror)))  # Try it last for the other files.
        else:
            path = path.with_suffix(".gz") if content.startswith(GZIP_MAGIC) else path
            write_atomically(path, content)
            return path
    raise NunnError(
        f"cannot download {path.parent.name}: {'; '.join(reasons)}; try again, or put "
        f"{', '.join(f'{name}.gz' for name in IDX_NAMES.values())} in {path.parent}"
    )


def _request_content(url: str, progress: Progress | None) -> bytes:
    """Return the response body as it was sent, without undoing any Content-Encoding."""
    import requests
    import urllib3

    retry = urllib3.Retry(
        3,
        connect=0,
        read=0,
        other=0,
        status_forcelist=RETRY_STATUSES,
        backoff_factor=RETRY_BACKOFF_SECONDS,
        retry_after_max=READ_TIMEOUT_SECONDS,
        raise_on_status=False,
    )
    content, deadline = bytearray(), time.monotonic() + 4 * READ_TIMEOUT_SECONDS
    try:
        with requests.Session() as session:
            for scheme in ("http://", "https://"):
                session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
            session.headers["Accept-Encoding"] = "identity"
            response = session.get(url, stream=True, timeout=READ_TIMEOUT_SECONDS)
            if not response.ok:
                raise MirrorError(f"HTTP {response.status_code} {response.reason}")
            total = response.raw.length_remaining or 0
            while True:
                if progress:
                    progress(url.rpartition("/")[2], len(content), total)
                if not (chunk := response.raw.read1(2**18, decode_content=False)):
                    return bytes(content)
                content += chunk
                if time.monotonic() > deadline + len(content) / MIN_BYTES_PER_SECOND:
                    raise MirrorError("timed out")
                if len(content) > MAX_BYTES:
                    raise MirrorError(f"it sent more than {MAX_BYTES:,} bytes")
    except (OSError, urllib3.exceptions.HTTPError) as error:
        raise MirrorError(_describe_request_error(error)) from None


def _describe_request_error(error: Exception) -> str:
    import requests

    if isinstance(error, requests.exceptions.SSLError) or "CA certificate bundle" in str(error):
        variables = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
        variable = next(filter(os.environ.get, variables), variables[0])
        return f"TLS verification failed (check {variable}={os.environ.get(variable, '')})"
    if isinstance(error, ValueError):
        return "not a valid HTTP address (check NUNN_MIRROR)"
    is_timeout = "timed out" in str(error)
    return "timed out" if is_timeout else f"the connection failed ({type(error).__name__})"


def _verify_content(content: bytes, checksum: str) -> bytes:
    """Remove gzip layers until `checksum` matches: a server may add one, or remove the file's."""
    if not content.startswith((GZIP_MAGIC, b"\0\0")):
        raise MirrorError("it sent a web page, not the data" if content else "it sent nothing")
    for _ in range(3):
        if _matches_checksum(content, checksum):
            return content
        if content.startswith(GZIP_MAGIC):
            try:
                content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES)
            except (EOFError, zlib.error, gzip.BadGzipFile):
                raise MirrorError("the file is truncated or corrupt") from None
    raise MirrorError("the checksum is wrong")
