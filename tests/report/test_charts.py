import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nunn.report.charts import EPOCH, ERROR_RATE, MAX_POINTS, Quantity, Series, create_chart


def create_curve(values, quantity=ERROR_RATE):
    return create_chart([Series("test", "test", list(enumerate(values, 1)))], EPOCH, quantity)


@given(
    st.lists(
        st.just(0.0) | st.floats(1e-45, 1e38) | st.floats(-1e38, -1e-45), min_size=1, max_size=20
    )
)
def test_any_values_fit_between_a_few_distinct_ticks(values):
    chart = create_curve(values, Quantity("cost"))
    for x, y in chart.series[0].points:
        assert chart.left <= x <= chart.right
        assert chart.top <= y <= chart.bottom
    for axis in (chart.x, chart.y):
        assert 2 <= len({text for _, text in axis.ticks}) == len(axis.ticks) <= 10


@pytest.mark.parametrize(
    ("values", "text"), [([0.05, 0.03, 0.02], "3%"), ([0.9, 0.1, 0.01], "10%")]
)
def test_a_point_lies_level_with_its_tick(values, text):
    chart = create_curve(values)
    assert (chart.series[0].points[1][1], text) in chart.y.ticks


def test_a_long_curve_is_downsampled_and_keeps_its_spike():
    chart = create_curve([0.1] * 12_345 + [0.2] + [0.1] * 50_000)
    assert len(chart.series[0].points) <= MAX_POINTS + 2
    assert min(y for _, y in chart.series[0].points) == chart.top


def test_non_finite_points_are_dropped():
    assert len(create_curve([0.1, math.inf, math.nan]).series[0].points) == 1
    assert create_curve([]) is None
