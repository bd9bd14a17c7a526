from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pytest

from nunn.data.frames import convert_frame, convert_object_array
from tests.data.tables.support import build_model, create_columns, get_values, write_table
from tests.data.tiny import get_error_message

COLUMNS = {
    "count": [1, None, 3],
    "flag": [True, None, False],
    "city": ["Oslo", None, " Bern"],
    "day": [date(2024, 1, 2), None, date(2024, 3, 4)],
    "time": [datetime(2024, 1, 2, 3, tzinfo=UTC), None, datetime(2024, 3, 4, tzinfo=UTC)],
    "written": ["2024-01-02", None, "2024-03-04"],
}


@pytest.fixture(params=["pyarrow", "pandas", "nullable pandas"])
def create_frame(request):
    if request.param == "pyarrow":
        return pa.table
    pd = pytest.importorskip("pandas")
    return pd.DataFrame if request.param == "pandas" else lambda c: pd.DataFrame(c).convert_dtypes()


def test_serial_dates_are_read_as_in_a_file(create_frame, tmp_path):
    columns = create_columns() | {"date": list(range(45292, 45332))}
    model, _ = build_model(write_table(tmp_path / "a.csv", columns))
    for preprocessor in (None, model.preprocessor):
        inputs, _ = convert_frame(create_frame(columns), preprocessor)
        assert get_values(inputs)[-1][0] == datetime(2024, 1, 1)


def test_mixed_columns_become_a_table(create_frame):
    inputs, names = convert_frame(create_frame(COLUMNS))
    days = [datetime(2024, 1, 2), None, datetime(2024, 3, 4)]
    times = [datetime(2024, 1, 2, 3), *days[1:]]
    assert names == tuple(COLUMNS)
    assert get_values(inputs) == [
        [1, None, 3],
        [1, None, 0],
        ["Oslo", None, "Bern"],
        days,
        times,
        days,
    ]


def test_complete_numbers_become_an_array(create_frame):
    inputs, _ = convert_frame(create_frame({"a": [1, 2], "b": [0.5, 1.5]}))
    np.testing.assert_array_equal(inputs, np.array([[1, 0.5], [2, 1.5]]), strict=True)


def test_a_preprocessor_selects_the_columns_and_their_types(create_frame, tmp_path):
    model, _ = build_model(write_table(tmp_path / "trees.csv", create_columns()))
    frame = create_frame({"age": [9], "tags": [[1, 2]], "slope": [1], "height": [2.5]})
    inputs, names = convert_frame(frame, model.preprocessor)
    assert (get_values(inputs), names) == ([[2.5], ["1"], [9]], ("height", "slope", "age"))
    assert "'tags'" in get_error_message(convert_frame, frame)


def test_object_and_text_arrays():
    for array in (
        np.array([[1.5, "a"], [None, "b"]], object),
        np.array([["1.5", "a"], ["NA", "b"]]),
    ):
        assert get_values(convert_object_array(array)) == [[1.5, None], ["a", "b"]]
