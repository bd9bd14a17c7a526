"""Sample and class weights, and their equivalence to repeated samples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nunn.core.arrays import Array
from nunn.core.dataset import Label, Samples
from nunn.core.tasks import Classification, Task
from nunn.errors import NunnError, SettingsError
from nunn.estimators.inputs import to_numeric_array


def validate_sample_weights(values: Any, sample_count: int) -> Array:
    """Return a float64 weight per sample. A single number applies to all samples."""
    weights = to_numeric_array(values, "`sample_weight`").astype(float)
    weights = weights if weights.ndim else np.full(sample_count, weights)
    if weights.shape != (sample_count,) or not np.isfinite(weights).all():
        raise NunnError(
            f"`sample_weight` must be {sample_count:,} finite numbers, one per sample; "
            f"it has shape {weights.shape}"
        )
    if not weights.any():
        raise NunnError("`sample_weight` is zero for all samples; give one a non-zero weight")
    return weights


def apply_class_weights(samples: Samples, task: Task, weights: Mapping[Label, float]) -> Samples:
    """Multiply each sample's weight by that of its class. A class that is not listed has 1."""
    if not isinstance(task, Classification):
        raise SettingsError("`class_weight` needs one class per sample; omit it")
    if unknown := [label for label in weights if label not in task.labels]:
        raise SettingsError(f"`class_weight` has {unknown[0]!r}, which is not among the labels")
    values = to_numeric_array([weights.get(label, 1) for label in task.labels], "`class_weight`")
    factors = values[task.get_class_indices(samples)]
    return replace(samples, weights=factors * (1 if samples.weights is None else samples.weights))


def merge_duplicate_rows(
    arrays: Sequence[Array], weights: Array | None
) -> tuple[Array, Array | None]:
    """Return the distinct rows' indices, in a canonical order, and their total weights.

    Within one batch this leaves the gradient unchanged, but for float32 rounding, which then no
    longer depends on the samples' order or on whether a sample is weighted or repeated.
    """
    columns = [np.ascontiguousarray(a).reshape(len(a), -1).view(np.uint8) for a in arrays]
    row_bytes = np.hstack(columns)
    keys = row_bytes.view(np.dtype((np.void, row_bytes.shape[1])))[:, 0]
    _, rows, inverse = np.unique(keys, return_index=True, return_inverse=True)
    totals = np.bincount(inverse, weights).astype(float)
    rows, totals = rows[totals != 0], totals[totals != 0]
    return rows, None if (totals == 1).all() else totals
