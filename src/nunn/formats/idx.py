"""IDX, the format of MNIST: two zero bytes, a dtype code, the rank, the shape, then the values."""

import gzip
import math
import struct
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path

import numpy as np
from zlib_ng import gzip_ng, zlib_ng

from nunn.core.arrays import Array
from nunn.errors import NunnError
from nunn.files import PathLike
from nunn.formats.data_file import (
    RATIO_EXEMPT_BYTES,
    check_compression_ratio,
    check_decompressed_size,
    check_size,
    open_data_file,
)

DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
MAX_DIMENSIONS = 8
CHUNK_BYTES = 2**18
ZLIB_NG_CHUNK_BYTES = 2**22  # Large, because a reading thread waits for the GIL after each chunk.


def read_idx(path: PathLike) -> Array:
    """Return the array in an IDX file, raw or gzipped, with the file's shape and dtype."""
    path = Path(path)
    with open_data_file(path) as stream:
        dtype, shape = _read_header(stream, path)
        size = math.prod(shape) * dtype.itemsize

        def check_found_size(found: int, at_least: bool = False) -> None:
            if found != size:
                raise NunnError(
                    f"{path}: the header declares {' x '.join(f'{n:,}' for n in shape)} values "
                    f"({size:,} bytes), but the file holds {'at least ' * at_least}{found:,} "
                    "bytes; download or copy it again"
                )

        if not (is_gzip := isinstance(stream, gzip.GzipFile)):
            check_found_size(path.stat().st_size - stream.tell())
        elif size > RATIO_EXEMPT_BYTES and (found := _count_remaining_bytes(stream)) is not None:
            check_found_size(found)
        check_size(path, size)
        check_compression_ratio(path, size, path.stat().st_size)

        data = np.empty(size, np.uint8)
        if not (is_gzip and _decompress_with_zlib_ng(data, path, stream.tell())):
            check_found_size(_read_into(data, stream, path, CHUNK_BYTES))
            # Reading to the end also makes gzip verify its checksum.
            check_found_size(size + len(stream.read(1)), at_least=True)

    values = data.view(dtype).reshape(shape)
    return values if dtype.isnative else values.byteswap(inplace=True).view(dtype.newbyteorder())


def _read_header(stream: BufferedIOBase, path: Path) -> tuple[np.dtype, tuple[int, ...]]:
    def read_exactly(count: int) -> bytes:
        if len(chunk := stream.read(count)) < count:
            raise NunnError(
                f"{path} is truncated: it holds {stream.tell()} bytes, and its IDX header alone "
                f"needs {stream.tell() - len(chunk) + count}; download or copy it again"
            )
        return chunk

    magic = read_exactly(4)
    if magic[:2] != b"\0\0" or magic[2] not in DTYPES or not 1 <= magic[3] <= MAX_DIMENSIONS:
        raise NunnError(
            f"{path} is not an IDX file: its magic number is 0x{magic.hex()}, where MNIST has "
            "0x00000803 (images) or 0x00000801 (labels); check that it is the right file"
        )
    shape = struct.unpack(f">{magic[3]}I", read_exactly(4 * magic[3]))
    if 0 in shape:
        raise NunnError(f"{path} holds no data: its header gives a size of 0; use another file")
    return np.dtype(DTYPES[magic[2]]), shape


def _decompress_with_zlib_ng(data: Array, path: Path, offset: int) -> bool:
    """Return whether the file is intact and fills `data` exactly.

    zlib-ng is twice as fast as gzip, but does not report how many bytes a truncated file holds.
    """
    with suppress(EOFError, zlib_ng.error), gzip_ng.GzipNGFile(path) as stream:  # type: ignore[arg-type]
        stream.read(offset)
        filled_count = _read_into(data, stream, path, ZLIB_NG_CHUNK_BYTES)
        return filled_count == len(data) and not stream.read(1)
    return False


def _read_into(data: Array, stream: BufferedIOBase, path: Path, chunk_size: int) -> int:
    """Read into `data` without a second copy, and return the number of bytes read."""
    filled = 0
    with suppress(EOFError):
        while filled < len(data) and (
            count := stream.readinto1(data[filled : filled + chunk_size].data)
        ):
            filled += count
            check_decompressed_size(path, stream)
    return filled


def _count_remaining_bytes(stream: BufferedIOBase) -> int | None:
    """Return the remaining byte count, or None if finding it takes much decompression."""
    start, found = stream.tell(), 0
    with suppress(EOFError):
        while chunk := stream.read1(CHUNK_BYTES):
            found += len(chunk)
            if found > 16 * CHUNK_BYTES:
                stream.seek(start)
                return None
    return found
