import io
import shutil
import tarfile
import tempfile
import zipfile

import pytest

from nunn.data import archives, load_dataset
from tests.data.tiny import IDX_NAMES, assert_dataset_equal, get_error_message, write_csv, write_idx


@pytest.fixture(autouse=True)
def temporary_directory(tmp_path, monkeypatch):
    """Every test also checks that nothing is left behind."""
    (directory := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    yield directory
    assert not list(directory.iterdir())


@pytest.mark.parametrize("format", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_loads_like_its_directory(tmp_path, format):
    write_idx(tmp_path / "source" / "mnist")
    path = shutil.make_archive(tmp_path / "set", format, tmp_path / "source")
    dataset = load_dataset(path)
    assert_dataset_equal(dataset)
    assert (list(map(str, dataset.files)), dataset.source.path) == ([path], path)
    assert dataset.description.startswith(path)


def test_errors_name_the_archive_and_its_member(tmp_path):
    (write_idx(tmp_path / "source") / IDX_NAMES[0]).write_text("<html>")
    path = shutil.make_archive(tmp_path / "set", "zip", tmp_path / "source")
    assert get_error_message(load_dataset, path).startswith(
        f"{tmp_path / 'set.zip' / IDX_NAMES[0]} is"
    )


def test_members_stay_inside_the_temporary_directory(tmp_path):
    names = ["../../../outside.txt", str(tmp_path / "outside.txt")]
    with (
        zipfile.ZipFile(tmp_path / "a.zip", "w") as zipped,
        tarfile.open(tmp_path / "a.tar", "w") as tar,
    ):
        for name in names:
            zipped.writestr(name, "")
            tar.addfile(tarfile.TarInfo(name), io.BytesIO())
    for name in ("a.zip", "a.tar"):
        assert name in get_error_message(load_dataset, tmp_path / name)
    assert not (tmp_path / "outside.txt").exists()


@pytest.mark.parametrize("format", ["zip", "gztar"])
def test_limits_apply_before_extraction(tmp_path, format, monkeypatch):
    write_idx(tmp_path / "source")
    path = shutil.make_archive(tmp_path / "many", format, tmp_path / "source")
    monkeypatch.setattr(archives, "MAX_MEMBER_COUNT", 3)
    assert "past the limit of 3" in get_error_message(load_dataset, path)
    monkeypatch.undo()
    monkeypatch.setattr("nunn.formats.data_file.RATIO_EXEMPT_BYTES", 2**20)
    (tmp_path / "source" / "zeros.csv").write_bytes(bytes(2**22))
    path = shutil.make_archive(tmp_path / "bomb", format, tmp_path / "source")
    assert "decompression bombs" in get_error_message(load_dataset, path)


def test_kaggles_archives_within_an_archive(tmp_path):
    write_csv(tmp_path / "source", names=["train.csv", "test.csv"])
    for name in ("train.csv", "test.csv"):
        shutil.make_archive(tmp_path / "inner" / name, "zip", tmp_path / "source", name)
    assert_dataset_equal(
        load_dataset(shutil.make_archive(tmp_path / "set", "zip", tmp_path / "inner"))
    )
