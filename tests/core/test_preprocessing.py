import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from nunn.core.arrays import to_float_inputs
from nunn.core.dataset import Samples, Table, TextColumn
from nunn.core.preprocessing import fit_preprocessor
from nunn.errors import NunnError
from tests.tables import create_mixed_samples


def create_samples(inputs):
    return Samples(inputs.reshape(len(inputs), -1), None, inputs.shape[1:])


@pytest.mark.parametrize(
    ("maximum", "dtype"),
    [(1, np.uint8), (16, np.uint8), (255, np.uint8), (255, float), (65535, np.uint16)],
)
def test_images_of_any_depth_reach_the_network_from_0_to_1(maximum, dtype):
    images = np.linspace(0, maximum, 640).round().reshape(10, 8, 8).astype(dtype)
    samples = create_samples(images)
    actual = to_float_inputs(fit_preprocessor(samples).transform_samples(samples))
    assert_allclose(actual, samples.inputs / maximum, atol=1e-6)


def test_an_array_on_a_unit_scale_is_unchanged():
    inputs = np.random.default_rng(0).standard_normal((50, 4), np.float32)
    assert_array_equal(
        fit_preprocessor(create_samples(inputs), bin_count=8).transform(inputs), inputs
    )


@given(st.integers(0, 1000), st.floats(-12, 12), st.floats(-1e6, 1e6))
def test_the_encoding_does_not_depend_on_a_columns_unit(seed, log_scale, offset):
    values = np.random.default_rng(seed).standard_normal(40)
    tables = [Table((column,)) for column in (values, (values + offset) * 10**log_scale)]
    first, second = (fit_preprocessor(Samples(t, None, (1,))).transform(t) for t in tables)
    assert_allclose(first[:, 0], (values - values.mean()) / values.std(), atol=1e-5)
    assert_allclose(second, first, atol=1e-5)


def test_text_is_one_hot_and_missing_values_are_imputed_and_flagged():
    table = Table((np.array([1, np.nan, 3]), TextColumn(np.array([1, 0, -1]), ("red", "blue"))))
    preprocessor = fit_preprocessor(Samples(table, None, (2,)))
    # The standardised number, blue, red, and the two flags.
    assert preprocessor.transform(table).tolist() == [
        [-1, 1, 0, 0, 0],
        [0, 0, 1, 1, 0],
        [1, 0, 0, 0, 1],
    ]
    unseen = Table((TextColumn(np.array([0]), ("5",)), TextColumn(np.array([0]), ("green",))))
    assert preprocessor.transform(unseen).tolist() == [[3, 0, 0, 0, 0]]


def test_statistics_come_from_the_training_rows_alone():
    samples = create_samples(np.array([[10.0], [30], [1e9]]))
    (encoder,) = fit_preprocessor(samples, rows=np.array([0, 1])).columns
    assert (encoder.center, encoder.scale) == (20, 10)


def test_columns_are_matched_by_name_and_rows_are_independent():
    samples = create_mixed_samples()
    preprocessor = fit_preprocessor(samples, bin_count=8, clip_limit=3)
    expected = preprocessor.transform_samples(samples)
    reordered = Table((np.zeros(len(samples)), *samples.inputs.columns[::-1]))
    names = ("extra", *samples.feature_names[::-1])
    assert_array_equal(preprocessor.transform(reordered[5:6], names), expected[5:6])
    with pytest.raises(NunnError, match="'income'"):
        preprocessor.transform(reordered, (*names[:-1], "renamed"))


def test_explicit_layer_sizes_keep_the_input_width():
    samples = create_mixed_samples()
    assert fit_preprocessor(samples, keeps_width=True, bin_count=8).output_count == 4


@pytest.mark.parametrize(
    ("column", "expected"),
    [(np.array([np.inf]), "infinite"), (TextColumn(np.array([0]), ("tall",)), "tall")],
)
def test_a_value_that_is_no_finite_number_is_refused(column, expected):
    preprocessor = fit_preprocessor(create_samples(np.array([[10.0], [30]])))
    with pytest.raises(NunnError, match=expected):
        preprocessor.transform(Table((column,)))


def test_a_date_column_takes_empty_cells_but_no_numbers():
    dates = Table((np.arange("2024-01-01", "2024-01-04", dtype="datetime64[D]"),))
    preprocessor = fit_preprocessor(Samples(dates, None, (1,)))
    assert not preprocessor.transform(np.array([[np.nan]])).any()
    with pytest.raises(NunnError, match="must hold a datetime"):
        preprocessor.transform(np.array([[45292.0]]))
