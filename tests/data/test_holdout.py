import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nunn.core.dataset import Samples
from nunn.data import load_dataset
from nunn.data.holdout import split_samples
from nunn.errors import SettingsError


def create_samples(labels, task="classification"):
    return Samples(np.arange(len(labels))[:, None], np.array(labels), (1,), task=task)


@given(st.lists(st.integers(1, 50), min_size=2, max_size=8))
def test_the_split_is_a_stratified_partition(sizes):
    train, test = split_samples(create_samples(np.repeat(range(len(sizes)), sizes)), None)
    rows = [row for part in (train, test) if part for row in part.inputs[:, 0]]
    assert sorted(rows) == list(range(sum(sizes)))
    counts = np.bincount(train.labels)
    assert len(counts) == len(sizes) and counts.all()
    assert np.abs(counts - 0.8 * np.array(sizes)).max() < 2.5


def test_the_split_is_fixed():
    test = split_samples(create_samples([0, 1] * 10), 4)[1]
    assert test.inputs[:, 0].tolist() == [1, 8, 18, 19]


def test_a_regression_is_stratified_by_decile():
    test = split_samples(create_samples(np.arange(100.0), "regression"), None)[1]
    assert np.bincount(test.inputs[:, 0] // 10).tolist() == [2] * 10


@pytest.mark.parametrize("test_size", [-0.1, 1.5, float("nan"), float("inf"), "half"])
def test_an_invalid_size(test_size):
    with pytest.raises(SettingsError, match="`test_size`"):
        load_dataset(name="sample", test_size=test_size)


def test_a_size_that_leaves_a_class_without_samples():
    with pytest.raises(SettingsError, match="at most 2"):
        split_samples(create_samples([0, 1] * 2), 3)
