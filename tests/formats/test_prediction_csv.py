import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from nunn.formats.prediction_csv import format_cells, format_matrix, join_columns
from nunn.formats.spreadsheet import escape_formula


@given(
    st.lists(st.text('a1 ,"\r\né=-'), min_size=3, max_size=3),
    arrays(np.float32, (3, 2), elements=st.floats(-1, 1, width=32)),
)
def test_text_and_numbers_round_trip(texts, numbers):
    data = join_columns([format_cells(range(3)), format_cells(texts), format_matrix(numbers)])
    rows = list(csv.reader(io.StringIO(data.decode(), newline="")))
    assert [row[:2] for row in rows] == [[str(n), escape_formula(t)] for n, t in enumerate(texts)]
    assert np.array([row[2:] for row in rows], np.float32).tolist() == numbers.tolist()


@pytest.mark.parametrize("text", ["=A1", "+1+1", "-x", "@SUM(A1)", "\t=1", "-1\n=2"])
def test_a_formula_is_escaped(text):
    assert escape_formula(text) == f"'{text}"


@pytest.mark.parametrize("text", ["", "-", "+", "-1", "+2.5e-3", "<=50K", "a=b"])
def test_other_text_is_unchanged(text):
    assert escape_formula(text) == text
