"""Test files, and files for an existing model."""

from datetime import datetime

import pytest

from nunn.data import load_dataset
from nunn.data.fingerprint import compute_fingerprint
from nunn.data.loader import load_source
from tests.data.tables.support import (
    build_model,
    create_columns,
    create_source,
    get_values,
    write_table,
)
from tests.data.tiny import assert_dataset_equal, get_error_message, write_csv

COLUMNS = create_columns()


def write_pair(directory, test, train=COLUMNS, header=True):
    write_table(directory / "train.csv", train, header)
    write_table(directory / "test.csv", test, header)
    return directory


def test_test_columns_are_matched_by_name_and_take_the_training_types(tmp_path):
    test = {"Species": ["Ash."], "extra": ["x"], "age": ["NA"], "slope": [1], "height": [2]}
    samples = load_dataset(write_pair(tmp_path, test)).test
    assert (get_values(samples.inputs), samples.labels.tolist()) == ([[2], ["1"], [None]], ["ash"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"age": None}, "lacks 1 of the training data's columns: 'age'"),
        ({"age": ["old"] * 40}, "line 2, column 'age': 'old' is not a number"),
        ({"species": ["elm"] * 40}, "label 'elm'"),
    ],
)
def test_a_test_file_that_does_not_match(tmp_path, change, cause):
    test = {name: values for name, values in (COLUMNS | change).items() if values}
    assert cause in get_error_message(load_dataset, write_pair(tmp_path, test))


def test_label_types_and_date_formats_come_from_the_training_file(tmp_path):
    train = {"label": ["A", "B", 1, 2], "day": [f"12/{n}/2024" for n in (1, 5, 20, 31)]}
    test = load_dataset(write_pair(tmp_path, {"label": [1], "day": ["01/02/2024"]}, train)).test
    assert (test.labels.tolist(), get_values(test.inputs)) == (["1"], [[datetime(2024, 1, 2)]])


def test_serial_numbers_are_dates_where_the_training_file_has_dates(tmp_path):
    train = {"label": ["a", "b"], "sold": ["2024-03-01", "2024-03-02"]}
    test = {"label": ["a", "b"], "sold": [45292.5, ""]}
    inputs = load_dataset(write_pair(tmp_path, test, train)).test.inputs
    assert get_values(inputs) == [[datetime(2024, 1, 1, 12), None]]


@pytest.mark.parametrize("header", [False, True])
def test_a_test_file_without_labels_is_not_scored(tmp_path, header):
    test = {name: COLUMNS[name] for name in ("height", "slope", "age")}
    write_table(tmp_path / "sample_submission.csv", {"row": [1], "species": ["oak"]})
    dataset = load_dataset(write_pair(tmp_path, test, header=header))
    assert (len(dataset.train), len(dataset.test)) == (32, 8)
    assert "test.csv has no labels, so it is not scored" in dataset.notes


def test_row_numbers_without_a_header_are_excluded_from_both_files(tmp_path):
    write_pair(
        tmp_path, {"n": range(41, 81)} | COLUMNS, {"n": range(1, 41)} | COLUMNS, header=False
    )
    dataset = load_dataset(tmp_path)
    assert get_values(dataset.test.inputs) == list(COLUMNS.values())[:3]


def test_the_training_file_as_the_test_file_gives_training_scores(tmp_path):
    write_table(tmp_path / "a.csv", COLUMNS)
    dataset = load_dataset(tmp_path, files={"train_images": "a.csv", "test_images": "a.csv"})
    assert (len(dataset.train), dataset.test) == (40, None)
    assert "training scores" in dataset.notes[-1]
    assert "training scores" in load_dataset(write_pair(tmp_path, COLUMNS)).notes[-1]


def test_names_with_an_extra_word_are_one_data_set(tmp_path):
    write_csv(tmp_path, names=["mnist_train_60.csv", "mnist_test_20.csv"])
    for path in (tmp_path, tmp_path / "mnist_train_60.csv"):
        assert_dataset_equal(load_dataset(path))


def test_inputs_and_labels_in_separate_tables(tmp_path):
    for part in ("train", "test"):
        write_table(tmp_path / f"X_{part}.csv", {name: COLUMNS[name] for name in ("height", "age")})
        write_table(tmp_path / f"y_{part}.csv", {"": range(40), "tree": COLUMNS["species"]})
    dataset = load_dataset(tmp_path)
    assert dataset.train.labels.tolist() == dataset.test.labels.tolist() == COLUMNS["species"]


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("target", ["last", 3])
def test_a_model_reloads_its_own_data_identically(tmp_path, header, target):
    path = write_table(tmp_path / "trees-test.csv", {"id": range(40)} | COLUMNS, header)
    model, expected = build_model(path, target=target, test_size=0.3)
    dataset = load_source(create_source(path), model=model)
    test = load_source(create_source(path), model=model, test_only=True).test
    for actual, part in ((dataset.train, expected.train), (test, expected.test)):
        assert compute_fingerprint(actual) == compute_fingerprint(part)
    other = path.copy(tmp_path / "other.csv")
    assert len(load_source(create_source(other), model=model, test_only=True).test) == 40


def test_a_named_test_file_is_never_trained_on_or_dropped(tmp_path):
    write_table(tmp_path / "old.csv", COLUMNS)
    write_table(tmp_path / "new.csv", create_columns(6))
    for path in (tmp_path, tmp_path / "old.csv"):
        dataset = load_dataset(path, files={"test_images": "new.csv"})
        assert (len(dataset.train), len(dataset.test)) == (40, 6)
