"""Shapes, labels and consistency checks of array files."""

import numpy as np
import pytest

from nunn.data import load_dataset
from tests.data.tiny import (
    IDX_NAMES,
    assert_dataset_equal,
    create_arrays,
    get_error_message,
    write_csv,
    write_idx,
    write_npz,
)


def transform_arrays(images=lambda array: array, labels=lambda array: array, data=None):
    return [
        change(array)
        for change, array in zip([images, labels] * 2, data or create_arrays(), strict=True)
    ]


def get_emnist_names(split):
    return [f"emnist-{split}-{name.replace('t10k', 'test')}" for name in IDX_NAMES]


def transpose_images(data):
    return transform_arrays(lambda images: images.transpose(0, 2, 1), data=data)


@pytest.mark.parametrize("dtype", ["i2", "i4", "f4", "f8"])
def test_values_of_any_dtype_are_returned_unscaled(tmp_path, dtype):
    assert_dataset_equal(
        load_dataset(write_idx(tmp_path, [array.astype(dtype) for array in create_arrays()]))
    )


@pytest.mark.parametrize(
    "data",
    [
        transform_arrays(lambda x: x.reshape(-1, 64)),
        transform_arrays(lambda x: x[..., None]),
        transform_arrays(lambda x: x[:, None]),
        transform_arrays(np.asfortranarray),
        transform_arrays(labels=lambda y: y[:, None]),
        transform_arrays(labels=lambda y: np.eye(3)[y]),
    ],
    ids=["flat", "channel last", "channel first", "column order", "label column", "one-hot"],
)
def test_arrays_as_tutorials_reshape_them(tmp_path, data):
    assert_dataset_equal(load_dataset(write_npz(tmp_path / "mnist.npz", data)))


def test_emnist_is_transposed_and_named(tmp_path):
    data = create_arrays(shape=(5, 9), labels=[1, 2])
    write_idx(tmp_path, transpose_images(data), get_emnist_names("letters"))
    assert load_dataset(tmp_path).train.names[26] == "Z"
    mapping = tmp_path / "emnist-letters-mapping.txt"
    mapping.write_bytes(b"\xef\xbb\xbf1 88 120\r\n\r\n2 89 121\r\n")
    dataset = load_dataset(tmp_path)
    assert_dataset_equal(dataset, data)
    assert dataset.train.names == dataset.test.names == {1: "X", 2: "Y"}
    assert mapping in dataset.files
    mapping.write_text("1 A\n")
    assert str(mapping) in get_error_message(load_dataset, tmp_path)


def test_kaggles_emnist_tables_are_transposed_too(tmp_path):
    write_csv(
        tmp_path,
        transpose_images(create_arrays()),
        ["emnist-balanced-train.csv", "emnist-balanced-test.csv"],
    )
    dataset = load_dataset(tmp_path)
    assert_dataset_equal(dataset)
    assert [dataset.train.names[label] for label in (9, 10, 36, 46)] == ["9", "A", "a", "t"]


def test_qmnist_labels_are_column_0(tmp_path):
    data = transform_arrays(labels=lambda y: np.column_stack([y, *[y + 100] * 7]).astype("i4"))
    names = [f"qmnist-{name.replace('idx1-ubyte', 'idx2-int')}.gz" for name in IDX_NAMES]
    assert_dataset_equal(load_dataset(write_idx(tmp_path, data, names)))


X, Y, TEST_X, TEST_Y = create_arrays()


@pytest.mark.parametrize(
    ("data", "file_index", "cause"),
    [
        ([Y, X, TEST_X, TEST_Y], 1, "swapped"),
        ([Y, Y, TEST_X, TEST_Y], 0, "swapped"),
        ([X, Y[:-1], TEST_X, TEST_Y], 0, "has 12 images, but"),
        ([X, Y, TEST_X[:, :7], TEST_Y], 2, "has images of 7 x 8"),
        ([X, Y, TEST_X.reshape(6, 4, 16), TEST_Y], 2, "has images of 4 x 16"),
        ([np.where(X > 9, X, np.nan), Y, TEST_X, TEST_Y], 0, "NaN"),
        ([X, np.full(12, 0x7F800001, "u4").view("f4"), TEST_X, TEST_Y], 1, "NaN"),
        ([X / 80 - 1, Y, TEST_X, TEST_Y], 0, "standardised"),
    ],
)
def test_files_that_are_inconsistent(tmp_path, data, file_index, cause):
    message = get_error_message(load_dataset, write_idx(tmp_path, data))
    assert IDX_NAMES[file_index] in message
    assert cause in message


@pytest.mark.parametrize("shape", [(5,), (64,)])
def test_ratings_are_not_treated_as_dark_pixels(tmp_path, shape):
    data = transform_arrays(lambda x: x % 5 + 1, data=create_arrays(shape=shape))
    train = load_dataset(write_csv(tmp_path, data), target="first").train
    assert train.shape == shape
    np.testing.assert_array_equal(np.column_stack(train.inputs.columns), data[0])


def test_a_table_of_images_that_are_not_square_is_still_pixels(tmp_path):
    data = create_arrays(shape=(9 * 10,))
    assert_dataset_equal(load_dataset(write_csv(tmp_path, data)), data)


@pytest.mark.parametrize(
    ("labels", "task", "expected"),
    [
        (2 * np.eye(3)[Y] - 1, "classification", Y),
        (Y.astype(float), "classification", Y),
        (np.column_stack([Y > 0, Y > 1]), "multi_label", None),
        (np.linspace(0, 1, 12), "regression", None),
        (np.column_stack([Y, Y + 100]), "regression", None),
        (X / 255, "regression", X.reshape(12, 64) / 255),
        (np.array([b"caf\xc3\xa9", b"\xff"] * 6), "classification", ["café", "\\xff"] * 6),
        (np.array(["a", "\udcff"] * 6), "classification", ["a", "\\udcff"] * 6),
    ],
    ids=["±1", "floats", "tags", "values", "two values", "autoencoder", "bytes", "surrogate"],
)
def test_the_labels_decide_the_task(tmp_path, labels, task, expected):
    np.savez(tmp_path / "data.npz", X=X, y=labels)
    train = load_dataset(tmp_path / "data.npz", test_size=0).train
    assert train.task == task
    np.testing.assert_array_equal(train.labels, labels if expected is None else expected)


def test_npy_files(tmp_path):
    for name, array in zip(
        ["X_train", "y_train", "X_test", "y_test"], create_arrays(), strict=True
    ):
        np.save(tmp_path / name, array)
    assert_dataset_equal(load_dataset(tmp_path))
    (tmp_path / "y_test.npy").unlink()
    assert "X_test.npy has no labels, so it is not scored" in load_dataset(tmp_path).notes
    np.save(tmp_path / "y_train", np.array([{}] * 12))
    assert "pickled" in get_error_message(load_dataset, tmp_path)
    (tmp_path / "y_train.npy").write_bytes((tmp_path / "X_train.npy").read_bytes()[:200])
    assert "not a valid .npy file" in get_error_message(load_dataset, tmp_path)


@pytest.mark.parametrize("names", [("X", "y"), ("data", "target"), ("arr_0", "arr_1")])
def test_arrays_without_a_test_part_are_split(tmp_path, names):
    np.savez(tmp_path / "set.npz", **dict(zip(names, (X, Y), strict=True)))
    for name, array in zip(["features", "labels"], (X, Y), strict=True):
        (tmp_path / "npy").mkdir(exist_ok=True)
        np.save(tmp_path / "npy" / name, array)
    for path in (tmp_path, tmp_path / "set.npz", tmp_path / "npy", tmp_path / "npy/features.npy"):
        dataset = load_dataset(path)
        assert (len(dataset.train), sorted(dataset.test.labels)) == (9, [0, 1, 2])


def test_idx_training_files_alone_need_an_explicit_test_size(tmp_path):
    write_idx(tmp_path, [X, Y], IDX_NAMES[:2])
    assert "`test_size`" in get_error_message(load_dataset, tmp_path)
    assert len(load_dataset(tmp_path, test_size=3).test) == 3


def test_colour_images_keep_their_shape(tmp_path):
    data = create_arrays(shape=(4, 5, 3))
    assert_dataset_equal(load_dataset(write_npz(tmp_path / "set.npz", data)), data)


def test_qmnist_with_both_kinds_of_label_file(tmp_path):
    names = [f"qmnist-{name}" for name in IDX_NAMES]
    data = transform_arrays(labels=lambda y: np.column_stack([y, *[y + 100] * 7]).astype("i4"))
    write_idx(tmp_path, data, [name.replace("idx1-ubyte", "idx2-int") for name in names])
    assert_dataset_equal(load_dataset(write_idx(tmp_path, names=names)))
