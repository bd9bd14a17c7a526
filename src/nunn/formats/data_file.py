"""Opens a data file: gzip detection, size limits, and signatures of content that is not data."""

import gzip
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

from nunn.errors import NunnError

MAX_BYTES = 4 * 2**30
# Real data has a compression ratio of 5 to 50, and a decompression bomb about 1,000.
MAX_COMPRESSION_RATIO, RATIO_EXEMPT_BYTES = 250, 64 * 2**20

GZIP_MAGIC = b"\x1f\x8b"
NON_DATA_SIGNATURES = {
    rb"\Z": "is empty (0 bytes); download or copy it again",
    rb"version https://git-lfs": "is a Git LFS pointer, not the data; run `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|!--|\?xml|html|head|body|script|meta|title|h1)": (
        "is a web page, not the data; download the file itself, not the page that links to it"
    ),
    rb"BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd|(?s:.{257})ustar": (
        "is an archive; unpack it first"
    ),
    rb"\x80[\x02-\x05]|\((c|[dl]p\d+\n)(numpy|S'|\()|PK(?s:.{28})[\w.-]+/data\.pkl": (
        "is a pickle, which can run code and is never loaded; if you trust it, load it in Python "
        "and save its arrays with numpy.savez"
    ),
    rb"\x89PNG|\xff\xd8\xff": "is one image; use a directory with a subdirectory for each class",
} | {
    signature: f"is {name}, which nunn does not read; convert it to CSV or Parquet with {tool}"
    for signature, name, tool in (
        (rb"\x89HDF", "an HDF5 file", "h5py or pandas.read_hdf"),
        (rb"MATLAB ", "a MATLAB file", "scipy.io.loadmat"),
        (rb"SQLite format", "an SQLite database", "pandas.read_sql"),
        (rb"ARROW1|FEA1", "an Arrow or Feather file", "pandas.read_feather"),
        (rb"RD[AX]\d|X\n\0\0\0", "an R data file", "R's write.csv"),
        (rb"(?i)(%[^\n]*\n\s*+)*+@relation", "an ARFF file", "scipy.io.arff"),
        (rb'(\xef\xbb\xbf)?\s*(\[\s*[\[{]|\{\s*")', "a JSON file", "pandas.read_json"),
    )
}


@contextmanager
def open_data_file(path: Path) -> Iterator[BufferedIOBase]:
    """Yield the file's bytes, decompressed if its content (not its name) is gzip."""
    try:
        with translate_memory_error(path), path.open("rb") as file:
            is_gzip = file.peek(2).startswith(GZIP_MAGIC)
            with gzip.GzipFile(fileobj=file) if is_gzip else file as stream:
                start = stream.peek(512)[:512]
                for pattern, message in NON_DATA_SIGNATURES.items():
                    if re.match(pattern, start):
                        raise NunnError(f"{path} {message}")
                yield stream
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise NunnError(f"{path} is truncated or corrupt ({error}); download it again") from None
    except OSError as error:
        reason = error.strerror or error
        raise NunnError(f"cannot read {path}: {reason}; check its name and permissions") from None


@contextmanager
def translate_memory_error(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise NunnError(f"{path} does not fit in the available memory; use less data") from None


@contextmanager
def translate_format_errors(path: Path, format_name: str) -> Iterator[None]:
    """Libraries raise many exception types for a corrupt file."""
    try:
        with translate_memory_error(path):
            yield
    except NunnError:
        raise
    except Exception as error:
        if "allow_pickle" in str(error) or "Python objects" in str(error):
            raise NunnError(
                f"{path} holds pickled Python objects, which are not safe to load; "
                "save it again with arrays of numbers or of str"
            ) from None
        reason = str(error).partition("\n")[0][:100]
        raise NunnError(
            f"{path} is not a valid {format_name} ({reason}); download or save it again"
        ) from None


def format_list(items: Sequence[str], max_count: int = 8) -> str:
    """Join `items` for a one-line message."""
    excess = len(items) - max_count
    return ", ".join(items[:max_count]) + (f" and {excess:,} more" if excess > 0 else "")


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise NunnError(
            f"{path} needs {size:,} bytes, past the limit of {MAX_BYTES:,}; use less data"
        )


def measure_decompressed_size(path: Path) -> int:
    """Check the limits. gzip declares no size, and decompressing is far faster than parsing."""
    with open_data_file(path) as stream:
        check_size(path, size := path.stat().st_size)
        while isinstance(stream, gzip.GzipFile) and stream.read(2**18):
            check_decompressed_size(path, stream)
            size = stream.tell()
    return size


def check_decompressed_size(path: Path, stream: BufferedIOBase) -> None:
    if isinstance(stream, gzip.GzipFile):
        check_size(path, stream.tell())
        check_compression_ratio(path, stream.tell(), stream.fileobj.tell())  # type: ignore[union-attr]


def check_compression_ratio(path: Path, size: int, compressed_size: int) -> None:
    if size > max(RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * compressed_size):
        raise NunnError(
            f"{path} has a compression ratio above {MAX_COMPRESSION_RATIO}, past the limit that "
            "stops decompression bombs; if you trust it, decompress it first"
        )
