"""Splits one set of samples into a training and a test part."""

import math
import numbers

import numpy as np

from nunn.core.arrays import Array
from nunn.core.dataset import Samples
from nunn.errors import SettingsError

DEFAULT_TEST_SIZE = 0.2
REGRESSION_STRATUM_COUNT = 10


def check_test_size(test_size: float | None) -> None:
    if test_size is not None and not (
        isinstance(test_size, numbers.Real)
        and (0 <= test_size < 1 or (test_size >= 1 and test_size % 1 == 0))
    ):
        raise SettingsError(
            f"`test_size` must be a fraction below 1 or a sample count, not {test_size!r}"
        )


def split_samples(samples: Samples, test_size: float | None) -> tuple[Samples, Samples | None]:
    """Hold out a stratified fraction or count. Every class keeps a training sample.

    NumPy guarantees RandomState's stream, so every seed and version gets the same split.
    """
    size = DEFAULT_TEST_SIZE if test_size is None else test_size
    count = math.ceil(round(size * len(samples), 6)) if size < 1 else int(size)
    if not count:
        return samples, None
    keys = _get_stratum_keys(samples)
    distinct = np.unique(keys)  # With `return_inverse` it sorts, which is slow for text.
    # Small integers get a radix sort.
    strata = np.searchsorted(distinct, keys).astype(np.min_scalar_type(len(distinct)))
    sizes = np.bincount(strata)
    shuffled = np.random.RandomState(0).permutation(len(samples))
    order = shuffled[np.argsort(strata[shuffled], kind="stable")]
    ranks = np.empty(len(samples))
    ranks[order] = np.arange(len(samples)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    # Taking the lowest quantiles within their strata apportions `count` by stratum size.
    quantiles = np.where(ranks + 1 < sizes[strata], (ranks + 0.5) / sizes[strata], np.inf)
    if count > (max_count := len(samples) - len(sizes)):
        if test_size is not None:
            raise SettingsError(
                f"`test_size` {test_size:g} leaves too few of the {len(samples):,} samples to "
                f"train on; hold out at most {max_count:,}"
            )
        count = max_count
    is_test = np.zeros(len(samples), bool)
    is_test[shuffled[np.argsort(quantiles[shuffled], kind="stable")[:count]]] = True
    test = samples.select_rows(np.flatnonzero(is_test)) if count else None
    return samples.select_rows(np.flatnonzero(~is_test)), test


def _get_stratum_keys(samples: Samples) -> Array:
    labels = samples.labels
    if samples.task != "regression":
        return labels if labels.ndim == 1 else labels.argmax(axis=1)
    values = labels.reshape(len(labels), -1)[:, 0]
    stratum_count = min(REGRESSION_STRATUM_COUNT, len(values) // 5 + 1)
    return np.searchsorted(np.sort(values), values) * stratum_count // len(values)
