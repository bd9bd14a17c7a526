import numpy as np
import pytest

from nunn.core.random import draw_dropout_mask, draw_normal

KEY, ROWS = (12345, 67890), np.arange(4000)


@pytest.mark.parametrize("column_shift", range(-2, 3))
@pytest.mark.parametrize("row_shift", [1, 2])
def test_masks_of_nearby_samples_are_independent_at_any_shift(row_shift, column_shift):
    is_dropped = draw_dropout_mask(KEY, ROWS, 100, 0.3) == 0
    shifted = np.roll(is_dropped, (row_shift, column_shift), (0, 1))
    assert is_dropped.mean() == pytest.approx(0.3, abs=0.003)
    assert (is_dropped & shifted).mean() == pytest.approx(0.3**2, abs=0.002)


def test_normal_values_are_standardised_and_uncorrelated():
    values = draw_normal(KEY, ROWS, 50)
    pairs = np.hstack([values[:-1], values[1:], draw_normal((12346, 67890), ROWS[:-1], 50)])
    assert np.abs(np.cov(pairs.T) - np.eye(150)).max() < 0.09
    assert abs(values.mean()) < 0.01


def test_a_row_does_not_depend_on_the_rows_drawn_with_it():
    assert (draw_normal(KEY, np.array([7]), 9) == draw_normal(KEY, ROWS, 9)[7]).all()
