"""The `auto` preset: a recipe from the data's kind and size. It never looks at held-out data."""

import math
from typing import Any

import numpy as np

from nunn.core.arrays import Array, get_probe_slice
from nunn.core.dataset import Samples, ValidationSplit
from nunn.core.preprocessing import fit_preprocessor
from nunn.core.presets import SHARED_OPTIONS
from nunn.core.tasks import check_finite_targets

CLIP_LIMIT, MAX_BIN_COUNT, SAMPLES_PER_BIN = 3, 12, 10
MIN_BLANK_FRACTION = 0.65  # Handwriting has at least this fraction of zero pixels.
MAX_EPOCHS = 200

# A small or noisy table needs few steps and strong weight decay; a large or clean one the opposite.
# Each row is interpolated, on logarithmic axes, at the table's effective sample count.
EFFECTIVE_SAMPLE_COUNTS = (100, 700, 2500, 10**4, 10**6)
STEP_COUNTS = (80, 250, 1400, 2000, 2000)
LEARNING_RATES = (0.004, 0.004, 0.008, 0.008, 0.004)
WEIGHT_DECAYS = (8, 2.5, 0.25, 0.1, 0.02)
# A table with less noise counts as having more samples, up to a limit.
TYPICAL_NOISE, MAX_BOOSTED_COUNT = 0.5, 10**4
NOISE_PROBE_SIZE, IMAGE_PROBE_SIZE = 300, 200


def choose_recipe(
    samples: Samples, task_kind: str, split: ValidationSplit | None
) -> dict[str, Any]:
    if not samples.is_tabular:
        return _choose_image_recipe(samples, task_kind)
    rows = split.rows[0] if split else np.arange(len(samples))
    return _choose_table_recipe(samples, task_kind, rows)


def choose_table_encoding(samples: Samples, task_kind: str) -> dict[str, Any]:
    """Return options for `fit_preprocessor`. Too many bins overfit, a regression soonest."""
    bin_count = len(samples) // (SAMPLES_PER_BIN * samples.inputs.shape[1])
    if task_kind != "regression":
        bin_count = max(2 * bin_count, 3)
    return {"bin_count": min(bin_count, MAX_BIN_COUNT), "clip_limit": CLIP_LIMIT}


def _choose_table_recipe(samples: Samples, task_kind: str, rows: Array) -> dict[str, Any]:
    """Choose from the training `rows` alone."""
    sample_count, noise = len(rows), TYPICAL_NOISE
    if sample_count < MAX_BOOSTED_COUNT:
        probe = samples.select_rows(rows[get_probe_slice(sample_count, NOISE_PROBE_SIZE)])
        noise = min(_estimate_noise(probe, task_kind), TYPICAL_NOISE)

    def interpolate(values: tuple[float, ...], noise_exponent: float = 2) -> float:
        boosted_count = sample_count * (TYPICAL_NOISE / max(noise, 1e-3)) ** noise_exponent
        count = max(sample_count, min(round(boosted_count), MAX_BOOSTED_COUNT))
        logarithm = np.interp(np.log(count), np.log(EFFECTIVE_SAMPLE_COUNTS), np.log(values))
        return float(f"{np.exp(logarithm):.2g}")

    batch_size = 32 if sample_count < 300 else 64 if sample_count < 20_000 else 256
    min_epochs = round(float(np.interp(np.log10(sample_count), (4, 6), (16, 6))))
    dropout = 0.3 if sample_count < 20_000 else 0.1 if sample_count < 200_000 else 0
    weight_decay = interpolate(WEIGHT_DECAYS)
    if task_kind == "regression":
        # Dropout biases the outputs, so weight decay has to keep a small table from overfitting.
        dropout, weight_decay = dropout * noise / 2, interpolate(WEIGHT_DECAYS, 0.5)
    return SHARED_OPTIONS | {
        "hidden_layers": (128, 128),
        "batch": batch_size,
        "epochs": _count_epochs(interpolate(STEP_COUNTS), sample_count, batch_size, min_epochs),
        "learning_rate": interpolate(LEARNING_RATES),
        "weight_decay": weight_decay,
        "dropout": round(dropout, 2),
        "label_smoothing": 0.1,
    }


def _estimate_noise(samples: Samples, task_kind: str) -> float:
    """Return the fraction of the target's variance that kernel ridge regression cannot explain.

    It is the lowest leave-one-out error of a linear and two Gaussian kernels, in closed form.
    """
    preprocessor = fit_preprocessor(samples, clip_limit=CLIP_LIMIT)
    inputs = preprocessor.transform_samples(samples).astype(float)
    targets = samples.labels.reshape(len(samples), -1)
    if task_kind == "regression":
        targets = check_finite_targets(targets)
    elif targets.shape[1] == 1:
        targets = targets == np.unique(targets)
    else:
        targets = targets == 1
    inputs, targets = inputs - inputs.mean(axis=0), targets - targets.mean(axis=0, dtype=float)
    if not (inputs.any() and targets.any()):
        return 1
    gram = inputs @ inputs.T
    gram /= gram.diagonal().mean()
    distances = gram.diagonal()[:, None] + gram.diagonal() - 2 * gram
    errors = []
    for kernel in (gram, np.exp(-0.5 * distances), np.exp(-8 * distances)):
        inverse = np.linalg.inv(kernel + 0.1 * np.eye(len(kernel)))
        errors.append(np.sum((inverse @ targets / inverse.diagonal()[:, None]) ** 2))
    return float(min(errors) / np.sum(targets**2))


def is_handwriting(samples: Samples) -> bool:
    """Whether the samples are images that are mostly blank."""
    if samples.is_tabular:
        return False
    probe = samples.inputs[get_probe_slice(len(samples), IMAGE_PROBE_SIZE)]
    return bool(np.mean(probe == 0) >= MIN_BLANK_FRACTION)


def _choose_image_recipe(samples: Samples, task_kind: str) -> dict[str, Any]:
    sample_count, probe = (
        len(samples),
        samples.inputs[get_probe_slice(len(samples), IMAGE_PROBE_SIZE)],
    )
    can_distort = len(samples.shape) == 2 and probe.min() >= 0 and task_kind != "regression"
    has_handwriting = is_handwriting(samples)
    batch_size = 64 if sample_count < 10_000 else 256
    return SHARED_OPTIONS | {
        "hidden_layers": (256, 128),
        "batch": batch_size,
        "epochs": _count_epochs(3000, sample_count, batch_size, 10),
        "learning_rate": 0.006 if has_handwriting else 0.002,
        "augment": (0.8 if has_handwriting else 0.2) if can_distort else 0,
    }


def _count_epochs(step_count: float, sample_count: int, batch_size: int, minimum: int) -> int:
    return max(minimum, min(MAX_EPOCHS, round(step_count / math.ceil(sample_count / batch_size))))
