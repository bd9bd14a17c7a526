"""Encodes and checks a run's data. It needs no back end, so it also validates a run in advance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from zlib_ng import zlib_ng

from nunn.backends.protocol import EncodedSamples
from nunn.core.arrays import PIXEL_MAX, Array
from nunn.core.dataset import Samples
from nunn.core.losses import check_loss
from nunn.core.model import Model
from nunn.core.tasks import Classification
from nunn.errors import NunnError, SettingsError
from nunn.training.evaluation import encode_samples


@dataclass(frozen=True, eq=False)
class TrainingData:
    train: EncodedSamples  # Including the rows of a validation split, which saves a copy.
    rows: Array  # int32: the rows of `train` to train on.
    evaluation_sets: dict[str, EncodedSamples]  # "validation" and "test", where they exist.
    sample_weights: Array | None = None  # By row of `train`; their mean over `rows` is 1.

    def collect_targets(self) -> dict[str, Array]:
        """Return the targets of each evaluation set and, under "train", those of `rows`."""
        train = self.train.targets
        targets = {name: samples.targets for name, samples in self.evaluation_sets.items()}
        return targets | {"train": train[self.rows] if len(self.rows) < len(train) else train}

    @cached_property
    def fingerprint(self) -> str:
        """A checksum of all that decides the trained weights, to detect a change of data."""
        arrays = [*self.train, self.rows, *self.evaluation_sets.get("validation", ())]
        checksum = 0
        for array in arrays if self.sample_weights is None else [*arrays, self.sample_weights]:
            checksum = zlib_ng.crc32(np.ascontiguousarray(array).data, checksum)
        return f"{checksum:08x}"


def prepare_training_data(
    model: Model, train: Samples, validation: Samples | None = None, test: Samples | None = None
) -> TrainingData:
    settings = model.settings
    check_loss(settings.cost, model.network.activations[-1])
    if settings.patience and not model.split and validation is None:
        raise SettingsError("`patience` stops early on validation samples; set `validation` too")
    encoded, rows, evaluation_sets = encode_samples(model, train), np.arange(len(train)), {}
    if model.split:
        rows, held_out = model.split.rows
        evaluation_sets["validation"] = EncodedSamples(*(array[held_out] for array in encoded))
    for name, samples in (("validation", validation), ("test", test)):
        if samples is not None:
            evaluation_sets[name] = encode_samples(model, samples)
    if settings.augment:
        encoded = encoded._replace(inputs=_quantize_pixels(encoded.inputs))
    weights = _compute_sample_weights(model, train, rows)
    return TrainingData(encoded, rows.astype(np.int32), evaluation_sets, weights)


def _compute_sample_weights(model: Model, train: Samples, rows: Array) -> Array | None:
    is_balanced = model.settings.class_weight == "balanced"
    if train.weights is None and not is_balanced:
        return None
    weights = np.ones(len(train)) if train.weights is None else np.asarray(train.weights, float)
    is_valid = weights.shape == (len(train),) and np.isfinite(weights).all() and weights.min() >= 0
    if not is_valid or not weights[rows].any():
        raise NunnError(
            f"sample weights must be {len(train):,} finite, non-negative numbers, not all zero"
        )
    if is_balanced:
        if not isinstance(model.task, Classification):
            raise SettingsError("`class_weight` needs one class per sample; omit it")
        classes = model.task.get_class_indices(train)
        totals = np.bincount(classes[rows], weights[rows], len(model.task.labels))
        weights = weights / np.where(totals > 0, totals, 1)[classes]
    # A mean of 1 keeps the meaning of the learning rate.
    return (weights / weights[rows].mean()).astype(np.float32)


def _quantize_pixels(inputs: Array) -> Array:
    """The distortion kernels take uint8 images."""
    if inputs.dtype == np.uint8:
        return inputs
    if inputs.min() < 0 or inputs.max() > 1:
        raise SettingsError("`augment` needs pixels from 0 (blank) to 1; scale them, or omit it")
    return np.rint(inputs * PIXEL_MAX).astype(np.uint8)
