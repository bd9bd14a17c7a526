"""Builds and validates `Samples` from an array of inputs and an array of labels."""

import math
from dataclasses import replace

import numpy as np

from nunn.core.arrays import PIXEL_MAX, Array
from nunn.core.dataset import Samples
from nunn.core.scaling import MAX_LOW_DEPTH, MAX_MAGNITUDE, infer_square_shape
from nunn.core.task_fitting import infer_task_kind
from nunn.core.tasks import is_binary, is_one_hot
from nunn.data.file_names import DataFile
from nunn.errors import NunnError
from nunn.formats.idx import read_idx
from nunn.formats.npz import read_npy, read_npz

QMNIST_COLUMN_COUNT = 8


def read_array_samples(
    inputs_file: DataFile, labels_file: DataFile | None, task: str | None
) -> Samples:
    """The labels decide the task, unless `task` does."""
    labels = None if labels_file is None else _read_labels(labels_file)
    inputs = _read_array(inputs_file)
    if inputs.ndim == 1 and inputs_file.format != "idx" and (labels is None or labels.ndim == 1):
        inputs = inputs[:, None]
    if inputs.ndim < 2 or not inputs.size or inputs.dtype.kind not in "buif":
        raise _create_shape_error(inputs_file, "images or rows of numbers", inputs)
    is_image = inputs.ndim > 2
    if (
        is_image
        and inputs.dtype.kind == "f"
        and not max(inputs.max(), -inputs.min()) < MAX_MAGNITUDE
    ):
        raise NunnError(f"{inputs_file} holds NaN or infinite values; remove those samples")
    rows = np.ascontiguousarray(inputs.reshape(len(inputs), -1))
    samples = Samples(rows, labels, infer_sample_shape(inputs))
    if labels is None:
        return samples
    if len(inputs) != len(labels):
        raise NunnError(
            f"{inputs_file} has {len(inputs):,} {'images' if is_image else 'samples'}, but "
            f"{labels_file} has {len(labels):,} labels; use the files that belong together"
        )
    if task == "classification" and labels.ndim == 2 and not is_one_hot(labels):
        task = "multi_label" if is_binary(labels) else task
    task = infer_task_kind(samples, task or "auto")
    if task == "classification" and is_one_hot(labels):
        labels = labels.argmax(axis=1)
    if task == "classification" and labels.dtype.kind in "uif" and not (labels % 1).any():
        labels = labels.astype(np.int64) if np.abs(labels).max() < 2e18 else labels
    return replace(samples, labels=labels, task=task)


def infer_sample_shape(inputs: Array) -> tuple[int, ...]:
    """Flat rows are square images if their length and their range fit."""
    sizes = inputs.shape[1:]
    if len(sizes) == 3 and 1 in (sizes[0], sizes[2]):  # One channel, first or last.
        sizes = sizes[:2] if sizes[2] == 1 else sizes[1:]
    if len(sizes) > 1:
        return sizes if sizes[2:] in ((), (3,)) else (math.prod(sizes),)
    if (square := infer_square_shape(sizes)) == sizes or inputs.min() < 0:
        return sizes
    return square if (high := inputs.max()) <= 1 or MAX_LOW_DEPTH < high <= PIXEL_MAX else sizes


def _read_array(file: DataFile) -> Array:
    if file.is_table:
        raise NunnError(f"{file} is a table, so its labels or inputs must be in a table too")
    if file.format == "npz":
        return read_npz(file.path, file.member)[file.member]
    return read_npy(file.path) if file.format == "npy" else read_idx(file.path)


def _read_labels(file: DataFile) -> Array:
    labels = _read_array(file)
    is_qmnist = file.format == "idx" and labels.shape[1:] == (QMNIST_COLUMN_COUNT,)
    if labels.shape[1:] == (1,) or (
        is_qmnist and labels.dtype.kind == "i" and not is_binary(labels)
    ):
        labels = labels[:, 0]
    if labels.ndim > 2 and file.format != "idx":  # Images as targets, as for an autoencoder.
        labels = labels.reshape(len(labels), -1)
    kinds = "buifSU" if labels.ndim == 1 else "buif"
    if labels.ndim not in (1, 2) or not labels.size or labels.dtype.kind not in kinds:
        raise _create_shape_error(file, "labels", labels)
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        raise NunnError(f"{file} has NaN or infinite labels; remove those samples")
    if labels.dtype.kind == "S":
        return np.strings.decode(labels, "utf-8", "backslashreplace")
    if labels.dtype.kind == "U" and (np.ascontiguousarray(labels).view(np.uint32) >= 0xD800).any():
        # Lone surrogates, which undecodable file names leave, cannot be written to a model file.
        return np.strings.decode(np.strings.encode(labels, "utf-8", "backslashreplace"), "utf-8")
    return labels


def _create_shape_error(file: DataFile, expected: str, array: Array) -> NunnError:
    return NunnError(
        f"{file} should hold {expected}, but has {' x '.join(f'{n:,}' for n in array.shape) or 1} "
        f"values of type {array.dtype}; check that images and labels are not swapped"
    )
