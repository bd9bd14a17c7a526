import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from nunn.lab.history import MAX_BUCKET_COUNT, DownsampledHistory


@settings(max_examples=15)
@given(st.integers(1, 5000))
@example(20_000)
def test_a_bounded_history_keeps_the_ends_and_the_extremes_of_every_interval(count):
    values, history = np.random.default_rng(count).normal(size=(count, 2)), DownsampledHistory(2)
    for step, row in enumerate(values):
        history.append(step, row)
    steps, kept = history.get_rows([1]).T
    assert (steps[0], steps[-1]) == (0, count - 1)
    assert (np.diff(steps) > 0).all() and (kept == values[steps.astype(int), 1]).all()
    assert len(steps) <= 4 * MAX_BUCKET_COUNT
    for start in range(0, count, 128):
        interval = values[start : start + 128, 1]
        assert {interval.min(), interval.max()} <= set(kept)


def test_missing_values_are_omitted():
    history = DownsampledHistory(2)
    history.append(0, [np.nan, 5])
    history.append(1, [3, np.inf])
    assert (history.get_rows([0]).tolist(), history.get_rows([1]).tolist()) == ([[1, 3]], [[0, 5]])
