"""The target, the task and the inputs of a training table."""

import subprocess
import sys
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from nunn.data import load_dataset
from nunn.errors import SettingsError
from tests.data.tables.support import create_columns, get_values, write_table
from tests.data.tiny import assert_dataset_equal, create_arrays, get_error_message, write_csv

COLUMNS = create_columns()
HEIGHT, SLOPE, AGE, SPECIES = COLUMNS.values()
BITS = [0, 1, 1, 0] * 10


@pytest.fixture
def load_table(tmp_path):
    def load_table(columns, header=True, **options):
        path = write_table(tmp_path / "table.csv", columns, header)
        return load_dataset(path, test_size=0, **options)

    return load_table


@pytest.mark.parametrize(
    ("columns", "header", "expected"),
    [
        ({"a": AGE, "b": HEIGHT, "Outcome": BITS}, True, BITS),
        ({"a": AGE, "y": BITS, "x1": HEIGHT}, True, BITS),
        ({"a": HEIGHT, "b": AGE, "c": SPECIES}, False, SPECIES),
        ({"a": BITS, "b": AGE, "c": HEIGHT}, False, BITS),
        ({"row": range(1, 41), "a": BITS, "b": HEIGHT}, False, BITS),
    ],
)
def test_an_unambiguous_target_is_selected(load_table, columns, header, expected):
    assert load_table(columns, header).train.labels.tolist() == expected


@pytest.mark.parametrize(
    ("columns", "header"),
    [
        ({"cluster": BITS, "x": HEIGHT, "y": HEIGHT}, True),
        ({"label": BITS, "a": HEIGHT, "category": SPECIES}, True),
        ({"kind": SPECIES, "a": HEIGHT}, True),
        ({"alive": BITS, "code": [0, 1] * 20, "class": SPECIES, "a": HEIGHT}, True),
        ({"a": AGE, "b": HEIGHT, "c": BITS}, False),
        ({"a": SPECIES, "b": HEIGHT, "c": AGE}, False),
        ({"a": HEIGHT, "b": HEIGHT}, False),
    ],
)
def test_an_ambiguous_target_is_a_usage_error(load_table, columns, header):
    with pytest.raises(SettingsError, match=r"set `target` .* Likely: column"):
        load_table(columns, header)


@pytest.mark.parametrize("target", ["age", "AGE", 3, "3-3"])
def test_target_spellings(load_table, target):
    dataset = load_table(COLUMNS, target=target, ignore=["first", "last"])
    assert (dataset.train.labels.tolist(), dataset.train.feature_names) == (AGE, ("slope",))
    assert dataset.notes == (
        "target: column 'age'; task: regression",
        "excluded column 'height', column 'species': as requested",
    )


@pytest.mark.parametrize(
    "options",
    [
        {"target": "weight"},
        {"target": 0},
        {"ignore": "2-9"},
        {"target": 1, "ignore": "height"},
        {"include": 2, "ignore": "slope"},
    ],
)
def test_a_bad_column_is_a_usage_error(load_table, options):
    with pytest.raises(SettingsError):
        load_table(COLUMNS, **options)


@pytest.mark.parametrize(
    ("name", "values", "task", "expected_task", "dtype"),
    [
        ("t", HEIGHT, None, "regression", "f"),
        ("t", AGE, None, "regression", "f"),
        ("t", AGE, "classification", "classification", "i"),
        ("label", AGE, None, "classification", "i"),
        ("label", HEIGHT, None, "regression", "f"),
        ("t", BITS, "regression", "regression", "f"),
        ("t", ["1.0", "2.0"] * 20, None, "classification", "i"),
        ("t", ["True", "False"] * 20, None, "classification", "b"),
        ("t", ["01", "1"] * 20, None, "classification", "U"),
        ("t", ["A", "B", "1", "2"] * 10, None, "classification", "U"),
        ("label", ["3.1", "3.10"] * 20, None, "classification", "U"),
    ],
)
def test_the_target_decides_the_task(load_table, name, values, task, expected_task, dtype):
    train = load_table({"a": HEIGHT, name: values}, target=name, task=task).train
    assert (train.task, train.labels.dtype.kind) == (expected_task, dtype)


@pytest.mark.parametrize(
    ("second", "task"),
    [
        ([1 - bit for bit in BITS], "classification"),
        ([1, 0] * 20, "multi_label"),
        (AGE, "regression"),
    ],
)
def test_several_target_columns(load_table, second, task):
    train = load_table({"a": HEIGHT, "p": BITS, "q": second}, target="2-3").train
    assert (train.task, train.target_names) == (task, ("p", "q"))
    assert train.labels.T.tolist() == [BITS, second]


def test_columns_that_are_not_inputs_are_excluded_and_reported(load_table):
    shuffled = np.random.default_rng(0).permutation(40)
    extra = {
        "n": range(40),
        "CustomerID": 1000 + 37 * shuffled,
        "counter": range(1, 41),
        "ticket": [f"T{n}" for n in shuffled],
        "remark": [f"seen {n} times" for n in shuffled],
        "blank": [""] * 40,
    }
    inputs = {"year": 1980 + shuffled, "rank": shuffled, "store_id": BITS}
    dataset = load_table(extra | inputs | COLUMNS)
    assert dataset.train.feature_names == (*inputs, "height", "slope", "age")
    assert all(any(repr(name) in note for note in dataset.notes) for name in extra)


def test_include_keeps_columns_that_look_like_row_numbers_or_identifiers(load_table):
    columns = {"dose": range(40), "ticket": [f"T{n}" for n in range(40)]} | COLUMNS
    assert "`include`" in load_table(columns).notes[1]
    train = load_table(columns, include="1-2").train
    assert train.feature_names == ("dose", "ticket", "height", "slope", "age")
    assert get_values(train.inputs)[:2] == [list(range(40)), columns["ticket"]]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("date", datetime(2024, 1, 1)), ("OrderDate", datetime(2024, 1, 1)), ("updates", 45292)],
)
def test_serial_numbers_under_a_date_header_are_dates(load_table, name, expected):
    columns = COLUMNS | {name: range(45292, 45332)}
    assert get_values(load_table(columns).train.inputs)[-1][0] == expected


def test_consecutive_serial_dates_are_not_row_numbers(load_table):
    train = load_table({"date": range(45292, 45332)} | COLUMNS).train
    assert train.feature_names[0] == "date"


def test_the_only_input_is_kept_even_if_it_counts_up(load_table):
    assert get_values(load_table({"n": range(40), "y": HEIGHT}).train.inputs) == [list(range(40))]


def test_missing_values_and_dates(load_table):
    columns = {
        "a": ["1.5", "NA", "", "?", "-", "2"],
        "b": ["None", "x", "", "N/A", "x", "x"],
        "c": ["31/01/2024", "01/02/2024 1:30 PM", "", "NA", "3/2/2024", "04/02/2024"],
        "label": ["p", "q", "p", "q", "p", "NA"],
    }
    dataset = load_table(columns)
    assert get_values(dataset.train.inputs) == [
        [1.5, None, None, None, None],
        ["None", "x", None, None, "x"],
        [datetime(2024, 1, 31), datetime(2024, 2, 1, 13, 30), None, None, datetime(2024, 2, 3)],
    ]
    assert "table.csv: skipped line 7 (no target)" in dataset.notes


def test_suspicious_labels_and_copies_of_the_target_are_reported(load_table):
    assert (
        "column 'code' duplicates the target"
        in load_table(COLUMNS | {"code": [4, 7] * 20}, target="species").notes[-1]
    )
    assert (
        "'Oak', 'oak' are separate"
        in load_table(COLUMNS | {"species": ["Oak", *SPECIES[1:]]}).notes[-1]
    )


@pytest.mark.parametrize("is_last", [False, True])
@pytest.mark.parametrize("header", [False, True])
def test_the_end_that_holds_classes_is_the_target_of_pixels(load_table, is_last, header):
    images, labels, *_ = create_arrays()
    pixels = {f"p{index}": column for index, column in enumerate(images.reshape(12, 64).T)}
    train = load_table(pixels | {"t": labels} if is_last else {"t": labels} | pixels, header).train
    assert (train.shape, train.inputs.dtype, train.labels.tolist()) == (
        (8, 8),
        np.uint8,
        labels.tolist(),
    )
    with pytest.raises(SettingsError, match="pixels of 8 x 8 images"):
        load_table(pixels, header)


def test_a_header_of_50176_pixel_names(tmp_path):
    data = create_arrays(shape=(224, 224), labels=[0, 1])
    assert_dataset_equal(load_dataset(write_csv(tmp_path, data, header=True)), data)


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx"])
def test_typed_formats_give_the_same_samples_as_csv(tmp_path, load_table, suffix):
    columns = COLUMNS | {
        "day": [date(2024, 1, n % 28 + 1) for n in range(40)],
        "ok": [True, False, False, True] * 10,
    }
    columns["height"] = [None, *HEIGHT[1:]]
    path = tmp_path / f"table{suffix}"
    if suffix == ".parquet":
        pq.write_table(pa.table(columns), path, row_group_size=7)
    else:
        workbook = Workbook()
        workbook.active.append(["Notes on the survey"])
        sheet = workbook.create_sheet("Trees")
        for row in [["Trees"], [], list(columns), *zip(*columns.values(), strict=True)]:
            sheet.append(row)
        workbook.save(path)
    train, expected = load_dataset(path, test_size=0).train, load_table(columns).train
    assert get_values(train.inputs) == get_values(expected.inputs)
    assert (train.feature_names, train.labels.tolist()) == (expected.feature_names, SPECIES)


def test_reading_a_table_does_not_import_pandas(tmp_path):
    path = write_table(tmp_path / "table.csv", COLUMNS)
    code = "import sys, nunn.data; nunn.data.load_dataset(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert not {"pandas", "pyarrow.compute", "PIL", "cv2"} & set(modules)


def test_a_directory_of_several_tables_is_ambiguous(tmp_path):
    for name in ("a.csv", "b.csv"):
        write_table(tmp_path / name, COLUMNS)
    assert "several data sets" in get_error_message(load_dataset, tmp_path)


@pytest.mark.parametrize(
    ("name", "target", "summary"),
    [
        ("iris", (), "120 training and 30 test samples of 4 inputs, 3 classes"),
        ("wine", (), "142 training and 36 test samples of 13 inputs, 3 classes"),
        ("sonar", (), "166 training and 42 test samples of 60 inputs, 2 classes"),
        ("winequality-red", (), "1,279 training and 320 test samples of 11 inputs, 6 classes"),
        ("penguins", (), "275 training and 69 test samples of 6 inputs, 3 classes"),
        ("pima", "last", "614 training and 154 test samples of 8 inputs, 2 classes"),
        ("german", "last", "800 training and 200 test samples of 20 inputs, 2 classes"),
        ("adult-test", "last", "13,024 training and 3,257 test samples of 14 inputs, 2 classes"),
        ("abalone", "last", "3,341 training and 836 test samples of 8 inputs, 1 regression target"),
        ("titanic", "survived", "712 training and 179 test samples of 14 inputs, 2 classes"),
        ("mpg", "mpg", "318 training and 80 test samples of 7 inputs, 1 regression target"),
    ],
)
def test_real_tables(real_data, name, target, summary):
    path = real_data / "tables" / f"{name}.csv"
    assert load_dataset(path, target=target).description == f"{path}: {summary}"
    if target:
        assert "`target`" in get_error_message(load_dataset, path)


def test_a_merged_cell_applies_to_each_of_its_rows(tmp_path):
    workbook = Workbook()
    for row in [["label", "a"], ["oak", 5], [None, 2], ["ash", 3]]:
        workbook.active.append(row)
    workbook.active.merge_cells("A2:A3")
    workbook.save(tmp_path / "a.xlsx")
    labels = load_dataset(tmp_path / "a.xlsx", test_size=0).train.labels
    assert labels.tolist() == ["oak", "oak", "ash"]


def test_a_nested_parquet_column_is_excluded(tmp_path):
    pq.write_table(pa.table(COLUMNS | {"tags": [[1]] * 40}), tmp_path / "a.parquet")
    dataset = load_dataset(tmp_path)
    assert dataset.train.feature_names == ("height", "slope", "age")
    assert "a.parquet: column 'tags' holds lists or structs, and counts as empty" in dataset.notes
    pq.write_table(pa.table({"label": SPECIES, "image": [[1]] * 40}), tmp_path / "a.parquet")
    assert "no usable input column" in get_error_message(load_dataset, tmp_path)
