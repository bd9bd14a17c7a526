import shutil
import subprocess
import sys

import numpy as np
import pytest

from nunn.data import load_dataset
from nunn.data.locating import SAMPLE_DIRECTORY
from nunn.errors import SettingsError
from tests.data.tiny import (
    IDX_NAMES,
    assert_dataset_equal,
    create_arrays,
    get_error_message,
    write_csv,
    write_idx,
)


def test_the_default_is_the_sample_and_says_so(tmp_path, monkeypatch):
    write_idx(write_csv(tmp_path) / "below")
    monkeypatch.chdir(tmp_path)
    dataset = load_dataset()
    assert (dataset.train.inputs.shape, dataset.test.inputs.shape) == ((5000, 784), (1000, 784))
    assert dataset.train.labels[:5].tolist() == [5, 0, 4, 1, 9]
    assert dataset.test.labels[:5].tolist() == [7, 2, 1, 0, 4]
    assert "bundled sample" in dataset.description
    assert "--dataset mnist" in dataset.description


def test_idx_files_in_the_current_directory_come_before_the_sample(tmp_path, monkeypatch):
    monkeypatch.chdir(write_idx(tmp_path))
    assert_dataset_equal(load_dataset())
    assert len(load_dataset(name="sample").test) == 1000
    (tmp_path / IDX_NAMES[3]).unlink()
    assert IDX_NAMES[3] in get_error_message(load_dataset)


def test_evaluation_needs_only_the_test_files(tmp_path):
    dataset = load_dataset(write_idx(tmp_path, create_arrays()[2:], IDX_NAMES[2:]), test_only=True)
    assert dataset.train is None
    assert dataset.files == (tmp_path / IDX_NAMES[2], tmp_path / IDX_NAMES[3])
    assert dataset.description == f"{tmp_path / IDX_NAMES[2]}: 6 test images of 8 x 8, 3 classes"


@pytest.mark.parametrize(
    "options", [{"name": "cifar"}, {"name": "sample", "folder": "."}, {"files": {"images": "a"}}]
)
def test_usage_errors(options):
    with pytest.raises(SettingsError):
        load_dataset(**options)


def test_the_sample_carries_its_credit_and_licence():
    notice = (SAMPLE_DIRECTORY / "README.md").read_text()
    assert "LeCun" in notice
    assert "by-sa/3.0" in notice


def test_loading_files_imports_nothing_heavy():
    code = "import sys, nunn.data; nunn.data.load_dataset(name='sample'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pyarrow", "nunn.formats.tables", "requests", "llvmlite", "scipy", "PIL"} & set(
        modules
    )


def test_the_sample_is_the_start_of_mnist(real_data):
    mnist, sample = load_dataset(real_data / "mnist"), load_dataset(name="sample")
    assert (len(mnist.train), len(mnist.test)) == (60_000, 10_000)
    for full, part in ((mnist.train, sample.train), (mnist.test, sample.test)):
        np.testing.assert_array_equal(full.inputs[: len(part)], part.inputs)
        np.testing.assert_array_equal(full.labels[: len(part)], part.labels)


def test_real_qmnist_labels_go_with_mnists_images(real_data, tmp_path):
    labels = shutil.copy(real_data / "idx/qmnist/qmnist-train-labels-idx2-int.gz", tmp_path)
    train = load_dataset(real_data / "mnist", files={"train_labels": labels}).train
    np.testing.assert_array_equal(train.labels[:5000], load_dataset(name="sample").train.labels)
