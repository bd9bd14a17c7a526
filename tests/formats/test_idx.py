import gzip
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as strategies

from nunn.data import read_idx
from nunn.errors import NunnError
from tests.data.tiny import TYPE_CODES, create_arrays, encode_idx, get_error_message

VALID = encode_idx(create_arrays()[0])
with_and_without_gzip = pytest.mark.parametrize(
    "compress", [bytes, gzip.compress], ids=["raw", "gzip"]
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("idx") / "images"


def get_read_error(path, content):
    """Return the error message, and check that the reader allocated little memory."""
    path.write_bytes(content)
    tracemalloc.start()
    try:
        message = get_error_message(read_idx, path)
        assert tracemalloc.get_traced_memory()[1] < 4 * 2**20
    finally:
        tracemalloc.stop()
    assert str(path) in message
    return message


def encode_header(*shape):
    return struct.pack(f">xxBB{len(shape)}I", 8, len(shape), *shape)


def test_sizes_and_values_are_big_endian(path):
    path.write_bytes(bytes.fromhex("00000b02 00000001 00000002 0102 fffe"))
    assert read_idx(str(path)).tolist() == [[258, -2]]


@given(
    strategies.arrays(st.sampled_from(list(TYPE_CODES)), strategies.array_shapes(max_dims=4)),
    st.booleans(),
)
def test_any_array_round_trips(path, array, is_gzip):
    path.write_bytes((gzip.compress if is_gzip else bytes)(encode_idx(array)))
    np.testing.assert_array_equal(read_idx(path), array, strict=True)


@given(st.lists(st.tuples(st.integers(0, 30), st.binary(max_size=4))), st.booleans(), st.data())
def test_corruption_gives_an_array_or_a_nunn_error(path, edits, is_gzip, data):
    content = bytearray(gzip.compress(VALID, mtime=0) if is_gzip else VALID)
    for offset, chunk in edits:
        content[offset : offset + len(chunk)] = chunk
    path.write_bytes(content[: len(content) - data.draw(st.integers(0, len(content)))])
    try:
        assert read_idx(path).nbytes <= len(VALID)
    except NunnError as error:
        assert str(path) in str(error)


@with_and_without_gzip
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty (0 bytes)"),
        (b"\n<!DOCTYPE html>\n<html><title>403</title>", "is a web page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\n", "Git LFS pointer"),
        (b"\xfd7zXZ\0\0", "unpack it first"),
        (b"label,pixel0\n", "not an IDX file: its magic number is 0x6c616265"),
        (b"\0\0\x0a\x01\0\0\0\1\0", "not an IDX file"),
        (VALID[:10], "holds 10 bytes, and its IDX header alone needs 16"),
        (VALID[:116], "declares 12 x 8 x 8 values (768 bytes), but the file holds 100 bytes"),
        (VALID + b"\0", "769 bytes"),
        (encode_header(0, 28, 28), "holds no data"),
        (
            encode_header(4 * 10**9, 28, 28) + bytes(784),
            "(3,136,000,000,000 bytes), but the file holds 784",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(path, content, cause, compress):
    assert cause in get_read_error(path, compress(content))


def test_a_download_that_is_truncated_gives_both_sizes(path):
    assert "(768 bytes), but the file holds" in get_read_error(path, gzip.compress(VALID)[:400])


def test_a_flipped_bit_fails_the_gzip_checksum(path):
    content = bytearray(gzip.compress(VALID, compresslevel=0))
    content[400] ^= 1
    assert "corrupt" in get_read_error(path, content)


@pytest.mark.parametrize(
    ("images", "cause"),
    [(1, "holds at least 1,025"), (2**20, "compression bombs"), (2**23, "past the limit of 4,294")],
)
def test_a_gzip_bomb_is_refused_without_being_decompressed(path, images, cause):
    gigabyte = gzip.compress(bytes(2**22)) * 2**8
    assert cause in get_read_error(path, gzip.compress(encode_header(images, 32, 32)) + gigabyte)


def test_a_bomb_with_a_plausible_header_is_stopped_early(path):
    path.write_bytes(
        gzip.compress(encode_header(2**18, 32, 32)) + gzip.compress(bytes(2**22)) * 2**9
    )
    assert "compression bombs" in get_error_message(read_idx, path)


@with_and_without_gzip
def test_reading_makes_no_second_copy(path, compress):
    path.write_bytes(compress(encode_header(8, 2**20) + bytes(2**23)))
    tracemalloc.start()
    size = read_idx(path).nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size == 2**23
    assert peak < 1.2 * size


def test_a_missing_file_is_a_nunn_error(tmp_path):
    assert "cannot read" in get_error_message(read_idx, tmp_path / "absent")
