import zipfile

import numpy as np
import pytest

from nunn.data import read_npz
from tests.data.tiny import create_arrays, get_error_message, write_npz


def test_arrays_are_returned_by_name(tmp_path):
    path = write_npz(tmp_path / "mnist.npz")
    assert list(read_npz(path)) == ["x_train", "y_train", "x_test", "y_test"]
    np.testing.assert_array_equal(
        read_npz(path, "x_test")["x_test"], create_arrays()[2], strict=True
    )


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_pickle_is_never_run(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=np.array([Marker(tmp_path / "ran")]))
    assert "pickled" in get_error_message(read_npz, tmp_path / "a.npz")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("length", [3, 100, 1000])
def test_a_file_that_is_truncated(tmp_path, length):
    path = write_npz(tmp_path / "mnist.npz")
    path.write_bytes(path.read_bytes()[:length])
    assert f"{path} is not a valid .npz file" in get_error_message(read_npz, path)


def test_a_header_that_declares_too_many_values(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("x.npy", "w") as member:
        header = {"descr": "|u1", "fortran_order": False, "shape": (4 * 10**9, 28, 28)}
        np.lib.format.write_array_header_1_0(member, header)
    assert str(tmp_path / "a.npz") in get_error_message(read_npz, tmp_path / "a.npz")


def test_a_zip_bomb_is_refused(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", x=np.zeros(2**26 + 1, np.uint8))
    assert "compression bombs" in get_error_message(read_npz, tmp_path / "a.npz")
