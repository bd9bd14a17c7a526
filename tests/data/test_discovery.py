"""Finding a data set in the layouts that people have."""

import shutil

import numpy as np
import pytest

from nunn.data import load_dataset, search
from tests.data.tiny import (
    IDX_NAMES,
    assert_dataset_equal,
    create_arrays,
    get_error_message,
    write_csv,
    write_idx,
    write_npz,
)

DOTTED = [name.replace("-idx", ".idx") for name in IDX_NAMES]
GZIPPED = [f"{name}.gz" for name in IDX_NAMES]
OTHER = create_arrays(seed=1)


def add_prefix(prefix):
    return [f"{prefix}-{name.replace('t10k', 'test')}" for name in IDX_NAMES]


LAYOUTS = {
    "hyphens": IDX_NAMES,
    "dots": DOTTED,
    "gzip": GZIPPED,
    "mixed": [DOTTED[0], GZIPPED[1].upper(), IDX_NAMES[2].title(), f"{DOTTED[3]}.gz"],
    "underscores": [name.replace("-", "_") for name in IDX_NAMES],
    "short": ["train-images.idx", "train-labels.idx", "test-images.idx.gz", "test-labels.idx"],
    "own directories": [f"{name}/{name}" for name in IDX_NAMES],
    "own directories, dots inside": [f"{a}/{b}" for a, b in zip(IDX_NAMES, DOTTED, strict=True)],
    "train and test directories": [f"{'train' if 'train' in n else 'test'}/{n}" for n in IDX_NAMES],
    "unpacked archive": [f"archive (1)/mnist/{name}" for name in IDX_NAMES],
    "QMNIST": add_prefix("qmnist"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout):
    assert_dataset_equal(load_dataset(write_idx(tmp_path, names=LAYOUTS[layout])))


@pytest.mark.parametrize(("names", "is_gzip"), [(IDX_NAMES, True), (GZIPPED, False)])
def test_content_decides_whether_a_file_is_gzip(tmp_path, names, is_gzip):
    assert_dataset_equal(load_dataset(write_idx(tmp_path, names=names, is_gzip=is_gzip)))


def test_kaggle_has_directories_and_flat_copies(tmp_path):
    write_idx(tmp_path, names=LAYOUTS["own directories"])
    assert_dataset_equal(load_dataset(write_idx(tmp_path, names=DOTTED)))


@pytest.mark.parametrize("level", ["data", "data/MNIST", "data/MNIST/raw"])
def test_torchvision_at_any_level(tmp_path, level):
    write_idx(write_idx(tmp_path / "data/MNIST/raw"), names=GZIPPED)
    dataset = load_dataset(tmp_path / level)
    assert_dataset_equal(dataset)
    assert str(tmp_path / "data/MNIST/raw" / IDX_NAMES[0]) in dataset.description


def test_two_data_sets_are_listed_and_neither_is_taken(tmp_path):
    roots = write_idx(tmp_path / "MNIST/raw"), write_idx(tmp_path / "FashionMNIST/raw", OTHER)
    for options in ({}, {"test_only": True}, {"files": {"train_images": DOTTED[0]}}):
        message = get_error_message(load_dataset, tmp_path, **options)
        assert all(str(root) in message for root in roots)


def test_a_set_in_the_directory_itself_takes_precedence(tmp_path):
    write_idx(tmp_path / "old", OTHER)
    assert_dataset_equal(load_dataset(write_idx(tmp_path)))


def test_a_directory_that_happens_to_be_called_test(tmp_path):
    assert_dataset_equal(load_dataset(write_idx(write_idx(tmp_path, OTHER) / "test")))


def test_two_sets_under_the_same_names_are_not_treated_as_copies(tmp_path):
    write_idx(write_idx(tmp_path), OTHER, GZIPPED)
    assert "equivalent names but differ" in get_error_message(load_dataset, tmp_path)
    files = dict(zip(ROLES, GZIPPED, strict=True))
    assert_dataset_equal(load_dataset(tmp_path, files=files), OTHER)


def test_halves_of_two_sets_are_never_joined(tmp_path):
    write_idx(tmp_path / "a", create_arrays()[:2], IDX_NAMES[:2])
    write_idx(tmp_path / "b", OTHER[2:], IDX_NAMES[2:])
    assert "has no test images" in get_error_message(load_dataset, tmp_path)


ROLES = ("train_images", "train_labels", "test_images", "test_labels")


@pytest.mark.parametrize("role", ROLES)
def test_any_one_file_name_chooses_among_splits(tmp_path, role):
    write_idx(tmp_path / "raw", OTHER, add_prefix("set-digits"))
    write_idx(tmp_path / "raw", names=[f"{name}.gz" for name in add_prefix("set-letters")])
    message = get_error_message(load_dataset, tmp_path)
    assert all(
        text in message for text in ("set-digits-train", "set-letters-train", "`train_images`")
    )
    files = {role: add_prefix("set-letters")[ROLES.index(role)]}
    assert_dataset_equal(load_dataset(tmp_path, files=files))
    test = load_dataset(tmp_path, files=files, test_only=True).test
    np.testing.assert_array_equal(test.inputs.ravel(), create_arrays()[2].ravel())


def test_the_path_of_a_file_chooses_its_set(tmp_path):
    write_idx(write_idx(tmp_path, OTHER), names=add_prefix("qmnist"))
    write_npz(tmp_path / "mnist.npz")
    write_csv(tmp_path)
    for name in (add_prefix("qmnist")[0], "mnist.npz", "mnist_train.csv", "mnist_test.csv"):
        assert_dataset_equal(load_dataset(tmp_path / name))
    for name in ("mnist.npz", "mnist_train.csv"):
        assert_dataset_equal(load_dataset(tmp_path, files={"train_images": name}))


def test_files_may_have_any_names(tmp_path):
    files = dict(zip(ROLES, ["a.bin", "b", "sub/c.gz", "d.dat"], strict=True))
    assert_dataset_equal(load_dataset(write_idx(tmp_path, names=files.values()), files=files))
    write_csv(tmp_path, OTHER, ["one.csv", "two.txt"])
    files = {"train_images": "one.csv", "test_images": "two.txt"}
    assert_dataset_equal(load_dataset(tmp_path, files=files), OTHER)


def test_another_test_set_can_be_named(tmp_path):
    write_idx(write_idx(tmp_path), OTHER, [f"other/{name}" for name in IDX_NAMES])
    dataset = load_dataset(tmp_path, files={"test_images": f"other/{IDX_NAMES[2]}"})
    assert_dataset_equal(dataset, create_arrays()[:2] + OTHER[2:])


def test_files_that_are_not_named_keep_their_usual_names(tmp_path):
    write_idx(write_idx(tmp_path), OTHER[2:3], ["noisy.bin"])
    dataset = load_dataset(tmp_path, files={"test_images": "noisy.bin"})
    assert_dataset_equal(dataset, [*create_arrays()[:2], OTHER[2], create_arrays()[3]])


def test_a_name_matches_its_other_spellings(tmp_path):
    files = dict(zip(ROLES, DOTTED, strict=True))
    assert_dataset_equal(load_dataset(write_idx(tmp_path, names=GZIPPED), files=files))


def test_a_name_that_matches_nothing_is_not_ignored(tmp_path):
    message = get_error_message(load_dataset, write_idx(tmp_path), files={"test_labels": "nope"})
    assert f"{tmp_path / 'nope'} does not exist" in message


def test_keras_npz(tmp_path):
    assert_dataset_equal(load_dataset(write_npz(tmp_path / "mnist.npz").parent))


def test_kmnist_has_an_npz_per_array(tmp_path):
    names = ["train-imgs", "train-labels", "test-imgs", "test-labels"]
    for name, array in zip(names, create_arrays(), strict=True):
        np.savez(tmp_path / f"kmnist-{name}.npz", array)
    dataset = load_dataset(tmp_path)
    assert_dataset_equal(dataset)
    assert dataset.test.names[1] == "ki"


@pytest.mark.parametrize("header", [False, True])
def test_csv(tmp_path, header):
    assert_dataset_equal(load_dataset(write_csv(tmp_path, header=header)))


def test_of_one_set_in_two_formats_the_idx_files_are_read(tmp_path):
    write_csv(write_idx(tmp_path), names=["fashion-mnist_train.csv", "fashion-mnist_test.csv"])
    assert IDX_NAMES[0] in load_dataset(tmp_path).description


@pytest.mark.parametrize("name", ["mnist.npz", IDX_NAMES[0]])
def test_a_page_under_the_files_name_is_named_as_such(tmp_path, name):
    if name in IDX_NAMES:
        write_idx(tmp_path)
    (tmp_path / name).write_text("<!doctype html>")
    assert f"{tmp_path / name} is a web page" in get_error_message(load_dataset, tmp_path)


def test_what_is_missing_is_named(tmp_path):
    assert "does not exist" in get_error_message(load_dataset, tmp_path / "absent")
    assert "`dataset` to mnist" in get_error_message(load_dataset, tmp_path)
    (tmp_path / "archive.zip").touch()
    assert "archive.zip, set `path`" in get_error_message(load_dataset, tmp_path)
    assert "not a valid archive" in get_error_message(load_dataset, tmp_path / "archive.zip")
    (write_idx(tmp_path) / IDX_NAMES[1]).unlink()
    assert f"no train labels ({IDX_NAMES[1]})" in get_error_message(load_dataset, tmp_path)


def test_what_macos_adds_to_an_archive_is_skipped(tmp_path):
    write_idx(write_idx(tmp_path / "mnist"), OTHER, [f"._{name}" for name in IDX_NAMES])
    shutil.copytree(tmp_path / "mnist", tmp_path / "__MACOSX")
    assert_dataset_equal(load_dataset(tmp_path))


def test_links_are_followed_without_cycles(tmp_path):
    write_idx(tmp_path / "store")
    (tmp_path / "data").mkdir()
    try:
        for name, target in {"mnist": "store", "again": "store", "up": ".", "lost": "no"}.items():
            (tmp_path / "data" / name).symlink_to(tmp_path / target)
    except OSError:
        pytest.skip("this account may not make links")
    assert_dataset_equal(load_dataset(tmp_path / "data"))


def test_the_search_of_a_huge_directory_fails_at_the_cost_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "MAX_SEARCH_COST", 1000)
    write_idx(tmp_path / "mnist")
    for number in range(30):
        (tmp_path / "photos" / str(number)).mkdir(parents=True)
    message = get_error_message(load_dataset, tmp_path)
    assert "too large to search" in message
    assert str(tmp_path / "mnist") in message
    assert_dataset_equal(load_dataset(write_idx(tmp_path)))
