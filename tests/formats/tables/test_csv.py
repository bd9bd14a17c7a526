import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as strategies

from nunn.data import read_csv
from nunn.errors import NunnError
from nunn.formats.tables import csv_parser, csv_reader, open_table
from tests.data.tiny import get_error_message

ROWS = "7,0,255,3\n2,9,0,100\n"
HEADED = "label,a,b,c\n" + ROWS


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("csv") / "table.csv"


def write_file(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


SAVED_FORMS = {
    "plain": ROWS,
    "header": HEADED,
    "BOM": "\ufeff" + ROWS,
    "BOM and header": "\ufeff" + HEADED,
    "UTF-16": HEADED.encode("utf-16"),
    "Windows-1252": HEADED.replace("a,b", "é,ü").encode("cp1252"),
    "CRLF": HEADED.replace("\n", "\r\n"),
    "CR": HEADED.replace("\n", "\r"),
    "no last newline": ROWS.rstrip(),
    "semicolons": HEADED.replace(",", ";"),
    "tabs": HEADED.replace(",", "\t"),
    "spaces": "7   0 255   3\n2   9   0 100\n",
    "padded": HEADED.replace(",", " , "),
    "quoted": '"label","a","b","c"\n"7","0","255","3"\n"2","9","0","100"\n',
    "blank rows": "\n" + HEADED.replace("\n", "\n\n,,,\n  \n"),
    "empty columns after": HEADED.replace("\n", ",,\n"),
    "empty columns before": "".join(f",{line}\n" for line in ROWS.split()),
    "title": "Digits, exported today\n\n" + HEADED,
    "Excel's hint": "sep=;\n" + HEADED.replace(",", ";"),
    "fractions": "7.0,0.0,2.55e+02,3.0\n2.0,9.0,0.0,100.0\n",
    "decimal commas": "7,0;0,0;255,0;3,0\n2,0;9,0;0,0;100,0\n",
    "NumPy's header": "# " + HEADED,
    "label last": "a,b,c,Class\n0,255,3,7\n9,0,100,2\n",
    "row numbers": ",label,a,b,c\n0,7,0,255,3\n1,2,9,0,100\n",
    "numbers as column_names": "label,0,1,2\n" + ROWS,
    "numbers as column_names, label last": "0,1,2,label\n0,255,3,7\n9,0,100,2\n",
    "joined files": HEADED.replace("2,9", "label,a,b,c\n2,9"),
    "indented, with comments": "# Digits\n 7 0 255 3\n# More\n 2 9 0 100 \n",
    "bars": HEADED.replace(",", "|"),
    "padded title": "Digits,,,\nYear,2024,,\n" + HEADED,
    "group titles": ",size,size,count\n" + HEADED,
    "units": HEADED.replace("c\n", "c\n,cm,cm,kg\n"),
    "totals and a source": HEADED + "Total,9,255,103\n\nSource: a survey,,,\n",
    "R's row names": '"label" "a" "b" "c"\n"1" 7 0 255 3\n"2" 2 9 0 100\n',
    "padded quotes": HEADED.replace("0,255", '0, "255"'),
    "end-of-file mark": HEADED + "\x1a",
    "gzip": gzip.compress(HEADED.encode()),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_every_saved_form_gives_the_same_table(path, form):
    reader = open_table(write_file(path, SAVED_FORMS[form]))
    inputs, labels = read_csv(path, None if reader.header else "first")
    assert (inputs.tolist(), labels.tolist()) == ([[0, 255, 3], [9, 0, 100]], [7, 2])
    assert labels.dtype == np.int64


@pytest.mark.parametrize(
    ("content", "header"),
    [
        ("0,1,2\n0.5,1,7\n0.25,2,8\n", ("0", "1", "2")),
        (",0,1,2\n0,5,1,7\n1,6,2,8\n", ("Unnamed: 0", "0", "1", "2")),
        ("wine,400,410,420\nred,0.1,0.2,0.3\nrose,0.3,0.2,0.1\n", ("wine", "400", "410", "420")),
        ("cap,odor\nflat,none\nflat,foul\nbell,none\n", ("cap", "odor")),
        ("a,a,,b\n1,2,3,4\n", ("a", "a.1", "Unnamed: 2", "b")),
        ("flat,none\nflat,foul\nbell,none\n", None),
        ("Y,2,8,3\nN,5,12,3\nY,4,11,6\n", None),
        ("cat,NA,NA\ndog,1,2\ncat,3,4\n", None),
        ("cat,1,2,3\ndog,3,4,5\ndog,5,6,7\n", None),
        ("0,1,2\n1,1,0\n", None),
        ("cat,unknown\ndog,1\ncat,3\ndog,5\n", None),
        ("label,age\ncat,unknown\ndog,1\ncat,3\ndog,5\n", ("label", "age")),
    ],
)
def test_header_detection_loses_no_row(path, content, header):
    reader = open_table(write_file(path, content))
    assert reader.header == header
    assert len(reader.read_all()) == content.count("\n") - bool(header)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_labels_stay_as_written(path, encoding, delimiter):
    expected = ["red, dark", "red. dark", "a;b", "two\nlines", "émeu", '5" disk', "01", "1", "3.10"]
    cells = ['"' + label.replace('"', '""') + '"' for label in expected]
    content = f"label{delimiter}a\n" + "".join(f"{cell}{delimiter}2\n" for cell in cells)
    assert read_csv(write_file(path, content.encode(encoding))).labels.tolist() == expected


@pytest.mark.parametrize(
    "label", ["größe", "coração", "hääyö", "à", "€€", "£££", "12\xa0€ net", "“é”x", "°C", "Þýðing"]
)
def test_western_european_text_in_windows_1252(path, label):
    content = f"label,a\n{label},1\nother,2\n".encode("cp1252")
    assert read_csv(write_file(path, content)).labels.tolist() == [label, "other"]


@pytest.mark.parametrize(
    ("label", "encoding"),
    [
        *(("кот", "cp1251"), ("собака", "koi8-r"), ("γάτα", "cp1253"), ("男", "gbk")),
        *(("体重", "shift_jis"), ("고양이", "cp949"), ("體重", "big5")),
    ],
)
@pytest.mark.parametrize("row_count", [1, 1000])
def test_other_legacy_encodings_are_refused(path, label, encoding, row_count):
    content = "label,a\n" + "other,2\n" * row_count + f"{label},1\n"
    message = get_error_message(read_csv, write_file(path, content.encode(encoding)))
    assert "save it as UTF-8" in message


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        (";", ["1,5", "1.400", "2"], [1.5, 1400, 2]),
        ("\t", ["1,5", "-2,25", "3"], [1.5, -2.25, 3]),
        (";", ["1.200", "0.5", "3"], [1.2, 0.5, 3]),
        (";", ["1 200,5", "1\xa0000", "12 %"], [1200.5, 1000, 0.12]),
        (",", ['"1,200"', '"$3,000.50"', "(5)"], [1200, 3000.5, -5]),
        (",", ["−1", "1e3", "+.5"], [-1, 1000, 0.5]),
        (",", ["9:30", "13:15:00", "0:00"], [9.5, 13.25, 0]),
        (",", ["TRUE", "false", "True"], [1, 0, 1]),
    ],
)
def test_number_notations(path, delimiter, cells, expected):
    content = f"label{delimiter}a\n" + "".join(f"x{delimiter}{cell}\n" for cell in cells)
    assert read_csv(write_file(path, content)).inputs[:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("\n,,\n", "no rows of data"),
        ("label,a,b\n", "no rows of data"),
        ("<html><body>1,2</body>", "web page"),
        (b"PK\x03\x04\x14\0", "not a valid workbook"),
        (b"PAR1\0\0", "not a valid Parquet file"),
        (b"\x80\x04\x95", "is a pickle"),
        ('[{"a": 1}]', "pandas.read_json"),
        ("% Iris\n@RELATION iris\n", "ARFF"),
        ("1,\0\1\2\3", "binary file"),
        (b"12,\0\x81\x90", "binary file"),
        (ROWS + "\n1,2,3\n", "line 4: it has 3 cells, but the table has 4"),
        (ROWS * 2 + "1,2,3,4,5\n", "line 5: it has 5 cells"),
        ("cat,1\ndog,1,2\ncat,3,4\ndog,5,6\n", "line 1: it has 2 cells"),
        ("label,a,b,c\n1,2,3\n1,2,3\n", "line 2: it has 3 cells"),
        (HEADED + "1,2,about 3,4\n", "line 4, column 'b': 'about 3' is not a number"),
        (HEADED + "1,2,1e99,4\n", "line 4, column 'b': 1e+99 is infinite or too large"),
        (HEADED + "oops,2,3,4\n" + ROWS, "line 4, column 'label': 'oops'"),
        (HEADED + '1,2,3,"4\n5,6,7,8\n', "line 4: a quote is not closed"),
        ("class;a\n0;1.200\n1;15\n", "line 2, column 'a': '1.200' is ambiguous"),
        ("class\ta\n0\t1,200\n1\t15\n", "'1,200' is ambiguous"),
        ("class,a\n0,01/02/2024\n1,03/04/2024\n", "day or month first"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_table_is_named_with_its_cause(path, content, cause):
    message = get_error_message(read_csv, write_file(path, content), "first")
    assert str(path) in message
    assert cause in message


def test_blocks_are_joined_and_lines_are_counted(path, monkeypatch):
    monkeypatch.setattr(csv_reader, "BLOCK_LENGTH", 40)
    monkeypatch.setattr(csv_reader, "PIXEL_BLOCK_LENGTH", 40)
    monkeypatch.setattr(csv_reader, "MAX_HEAD_LINE_COUNT", 5)
    inputs, labels = read_csv(write_file(path, HEADED + ROWS * 20 + "1,0.5,300,0\n"))
    assert inputs.tolist() == [[0, 255, 3], [9, 0, 100]] * 20 + [
        [0, 255, 3],
        [9, 0, 100],
        [0.5, 300, 0],
    ]
    assert labels.tolist() == [7, 2] * 21 + [1]
    write_file(path, HEADED + ROWS * 19 + "\n\n1,xx,2,3\n")
    assert "line 44, column 'a'" in get_error_message(read_csv, path)
    # A column that turns out to be text keeps its earlier cells as they were written.
    column = read_csv(write_file(path, HEADED + ROWS * 20 + "1,low,2,3\n" * 9)).inputs.columns[0]
    assert (column.categories, column.codes[[0, 1, -1]].tolist()) == (("0", "9", "low"), [0, 1, 2])
    labels = read_csv(write_file(path, "label,a\n" + '"x\ny",1\nz,2\n' * 30)).labels
    assert labels.tolist() == ["x\ny", "z"] * 30


@pytest.mark.parametrize("filler", [b"\n", b"0", b"1,0\n", b"\0"])
def test_a_gzip_bomb_is_refused(path, filler):
    bomb = gzip.compress(ROWS.encode()) + gzip.compress(filler * 2**20) * 2**10
    assert "past the limit" in get_error_message(read_csv, write_file(path, bomb))


@given(
    strategies.arrays(
        np.float64,
        strategies.array_shapes(min_dims=2, max_dims=2, min_side=2),
        elements=st.integers(0, 255) | st.floats(-1e20, 1e20),
    ),
    st.sampled_from(",;\t "),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_matrix_round_trips(path, matrix, delimiter, newline):
    rows = [delimiter.join(f"{value:.17e}" for value in row) for row in matrix]
    assert (
        open_table(write_file(path, newline.join(rows))).read_all().numbers.tolist()
        == matrix.tolist()
    )


@given(
    st.lists(
        st.lists(st.integers(0, 1100).map(str) | st.text("09", max_size=4), min_size=3, max_size=3),
        min_size=1,
    )
)
def test_the_pixel_parser_agrees_with_float(path, cells):
    write_file(path, HEADED + "".join(f"1,{','.join(row)}\n" for row in cells))
    rows = open_table(path).read_all({1})
    np.testing.assert_array_equal(
        rows.numbers[2:, 1:], [[float(c or "nan") for c in row] for row in cells]
    )
    texts = (*rows.get_text(1).categories, "")
    assert [texts[code] for code in rows.get_text(1).codes[2:]] == [row[0] for row in cells]


@settings(max_examples=200)
@given(st.text('0123456789,,,;\t ."e-x\n\n\r\0é', max_size=40))
def test_any_text_gives_a_table_or_a_nunn_error(path, text):
    try:
        inputs, labels = read_csv(write_file(path, text), "first")
    except NunnError as error:
        assert str(path) in str(error)
    else:
        assert len(inputs) == len(labels) > 0


def test_arrows_blocks_share_one_dictionary(path, monkeypatch):
    monkeypatch.setattr(csv_parser, "ARROW_BLOCK_BYTES", 1)
    expected = [f"class {n // 300}" for n in range(1500)]
    content = "label,a\n" + "".join(f'"{label}",{n % 9}.5\n' for n, label in enumerate(expected))
    inputs, labels = read_csv(write_file(path, content))
    assert (inputs[:, 0].tolist(), labels.tolist()) == (
        [n % 9 + 0.5 for n in range(1500)],
        expected,
    )


def test_a_large_table_of_fractional_pixels_is_float32(path):
    pixels = np.random.default_rng(0).integers(0, 256, (1500, 64)) / 255
    np.savetxt(path, np.column_stack([np.arange(1500) % 3, pixels]), "%.9g", ",")
    inputs, labels = read_csv(path)
    np.testing.assert_allclose(inputs, pixels.astype(np.float32), 2e-7, strict=True)
    assert labels.tolist() == [0, 1, 2] * 500
