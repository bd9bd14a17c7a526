"""A tiny data set, and ways to write it."""

import gzip
import struct

import numpy as np
import pytest

from nunn.errors import NunnError

TYPE_CODES = {"u1": 0x08, "i1": 0x09, "i2": 0x0B, "i4": 0x0C, "f4": 0x0D, "f8": 0x0E}
IDX_NAMES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)


def create_arrays(seed=0, shape=(8, 8), labels=range(3)):
    """Return training images and labels, then test images and labels."""
    rng, labels = np.random.default_rng(seed), np.array(labels, np.uint8)
    arrays = []
    for repeats in (4, 2):
        arrays.append(rng.integers(0, 256, (repeats * len(labels), *shape), np.uint8))
        arrays.append(rng.permutation(np.tile(labels, repeats)))
    return arrays


def encode_idx(array):
    kind = array.dtype.str[1:]
    header = struct.pack(f">xxBB{array.ndim}I", TYPE_CODES[kind], array.ndim, *array.shape)
    return header + array.astype(f">{kind}").tobytes()


def write_idx(directory, data=None, names=IDX_NAMES, is_gzip=None):
    for name, array in zip(names, data or create_arrays(), strict=True):
        path, content = directory / name, encode_idx(array)
        path.parent.mkdir(parents=True, exist_ok=True)
        compress = name.lower().endswith(".gz") if is_gzip is None else is_gzip
        path.write_bytes(gzip.compress(content) if compress else content)
    return directory


def write_csv(directory, data=None, names=("mnist_train.csv", "mnist_test.csv"), header=False):
    data = data or create_arrays()
    directory.mkdir(parents=True, exist_ok=True)
    for name, images, labels in zip(names, data[::2], data[1::2], strict=True):
        table = np.column_stack([labels, images.reshape(len(images), -1)])
        column_names = ",".join(["label", *(f"pixel{n}" for n in range(images[0].size))])
        np.savetxt(directory / name, table, "%.9g", ",", header=column_names * header, comments="")
    return directory


def write_npz(path, data=None):
    keys = ("x_train", "y_train", "x_test", "y_test")
    np.savez_compressed(path, **dict(zip(keys, data or create_arrays(), strict=True)))
    return path


def assert_dataset_equal(dataset, data=None):
    data = data or create_arrays()
    for samples, images, labels in zip(
        (dataset.train, dataset.test), data[::2], data[1::2], strict=True
    ):
        assert samples.inputs.flags.c_contiguous
        assert samples.shape == images.shape[1:]
        np.testing.assert_array_equal(samples.inputs, images.reshape(len(images), -1))
        np.testing.assert_array_equal(samples.labels, labels)


def get_error_message(function, *args, **options):
    """Return the one-line message of the NunnError that the call raises."""
    with pytest.raises(NunnError) as caught:
        function(*args, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)
