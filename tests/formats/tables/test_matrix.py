import numpy as np
import pytest

from nunn.formats.tables import matrix
from nunn.formats.tables.matrix import MatrixBuilder


@pytest.mark.parametrize("capacity", [0, 3, 100])
@pytest.mark.parametrize("column_count", [2, 64])
def test_batches_are_concatenated_whatever_the_capacity(capacity, column_count):
    values = (np.uint8(7), np.float32(np.nan), np.float64(0.1), np.uint8(9))
    batches = [np.full((2, column_count), value) for value in values]
    builder = MatrixBuilder(capacity, column_count)
    for batch in batches:
        builder.append_rows(batch)
    np.testing.assert_array_equal(builder.matrix, np.concatenate(batches), strict=True)


@pytest.mark.parametrize(("value", "dtype"), [(0.5, np.float32), (-(2**24) - 1, np.float64)])
def test_a_large_matrix_is_float32_unless_that_rounds_integers(monkeypatch, value, dtype):
    monkeypatch.setattr(matrix, "MAX_FLOAT64_CELL_COUNT", 2)
    builder = MatrixBuilder(3, 2)
    for row in ([np.nan, np.nan], [np.nan, value], [1.0, 2.0]):
        builder.append_rows(np.array([row]))
    assert (builder.matrix.dtype, builder.matrix[1, 1]) == (dtype, value)
