import shutil
import tracemalloc

import numpy as np
import pytest

from nunn.data.streaming import iterate_batches
from nunn.formats.tables import csv_reader
from tests.data.tables.support import (
    build_model,
    create_columns,
    create_source,
    get_values,
    write_table,
)
from tests.data.tiny import (
    IDX_NAMES,
    create_arrays,
    get_error_message,
    write_csv,
    write_idx,
    write_npz,
)

COLUMNS = create_columns()
INPUTS = {name: COLUMNS[name] for name in ("height", "slope", "age")}


def read_batches(path, model):
    return list(iterate_batches(create_source(path), model))


@pytest.fixture
def model(tmp_path):
    return build_model(write_table(tmp_path / "train.csv", COLUMNS))[0]


def test_batches_keep_the_order_and_the_identifiers(tmp_path, model, monkeypatch):
    monkeypatch.setattr(csv_reader, "BLOCK_LENGTH", 100)
    identifiers = [f"{n:03}" for n in range(40, 0, -1)]
    columns = dict(reversed(INPUTS.items())) | {"TreeId": identifiers}
    batches = read_batches(write_table(tmp_path / "new.csv", columns), model)
    assert len(batches) > 3
    assert [item for batch in batches for item in batch.identifiers] == identifiers
    assert [v for batch in batches for v in get_values(batch.samples.inputs)[1]] == INPUTS["slope"]
    assert {(b.identifier_name, b.samples.labels, b.has_label) for b in batches} == {
        ("TreeId", None, None)
    }


def test_rows_without_a_known_label_are_kept(tmp_path, model):
    columns = COLUMNS | {"species": ["", "elm", *COLUMNS["species"][2:]]}
    (batch,) = read_batches(write_table(tmp_path / "new.csv", columns), model)
    assert (batch.identifier_name, list(batch.identifiers)) == ("row", list(range(1, 41)))
    assert batch.samples.labels[batch.has_label].tolist() == COLUMNS["species"][2:]
    assert "'elm'" in batch.notes[0]


@pytest.mark.parametrize("has_labels", [False, True])
@pytest.mark.parametrize("row_count", [1, 40])
def test_a_file_without_a_header_is_matched_by_position(tmp_path, model, has_labels, row_count):
    columns = {n: values[:row_count] for n, values in (COLUMNS if has_labels else INPUTS).items()}
    (batch,) = read_batches(write_table(tmp_path / "new.csv", columns, header=False), model)
    assert get_values(batch.samples.inputs) == list(columns.values())[:3]
    assert (batch.samples.labels is not None) == has_labels


def test_a_directory_gives_its_test_part_and_a_file_itself(tmp_path, model):
    write_table(tmp_path / "test.csv", {name: values[:5] for name, values in INPUTS.items()})
    assert len(read_batches(tmp_path, model)[0].samples) == 5
    assert len(read_batches(tmp_path / "train.csv", model)[0].samples) == 40
    path = write_table(tmp_path / "test.csv", {"height": [1], "age": [2]})
    assert "'slope'" in get_error_message(read_batches, path, model)


def test_every_form_of_pixels_fits_an_image_model(tmp_path):
    model, dataset = build_model(write_idx(tmp_path / "idx"))
    images = create_arrays()[2]
    np.save(tmp_path / "new.npy", images)
    np.savetxt(tmp_path / "new.csv", images.reshape(6, 64), "%d", ",")
    labelled = [
        tmp_path / "idx",
        tmp_path / "idx" / IDX_NAMES[2],
        write_npz(tmp_path / "set.npz"),
        write_csv(tmp_path / "bare"),
        write_csv(tmp_path / "headed", header=True),
        shutil.make_archive(tmp_path / "set", "zip", tmp_path / "headed"),
    ]
    for path in [*labelled, tmp_path / "new.npy", tmp_path / "new.csv"]:
        (batch,) = read_batches(path, model)
        np.testing.assert_array_equal(batch.samples.inputs, dataset.test.inputs, strict=True)
        np.testing.assert_array_equal(
            batch.samples.labels, dataset.test.labels if path in labelled else None
        )


def test_memory_does_not_grow_with_the_rows(tmp_path, model, monkeypatch):
    monkeypatch.setattr(csv_reader, "BLOCK_LENGTH", 2**15)
    peaks = []
    for repeat_count in (200, 2000):
        path = write_table(tmp_path / "new.csv", {n: v * repeat_count for n, v in COLUMNS.items()})
        tracemalloc.start()
        assert (
            sum(len(b.samples) for b in iterate_batches(create_source(path), model))
            == 40 * repeat_count
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 2**20


def test_an_empty_first_column_without_a_header_is_a_missing_input(tmp_path, model):
    (tmp_path / "new.csv").write_text(",north,12,oak\n")
    (batch,) = read_batches(tmp_path / "new.csv", model)
    assert get_values(batch.samples.inputs) == [[None], ["north"], [12]]


def test_a_known_category_in_the_last_row_is_not_a_summary(tmp_path):
    columns = {"quality": ["Average", "Good"] * 20} | COLUMNS
    model, _ = build_model(write_table(tmp_path / "train.csv", columns))
    path = write_table(
        tmp_path / "new.csv", {name: values[1:3] for name, values in columns.items()}
    )
    assert len(read_batches(path, model)[0].samples) == 2


def test_one_hot_columns_without_a_header_are_found_again(tmp_path):
    columns = {"p": [0, 1] * 20, "q": [1, 0] * 20} | INPUTS
    path = write_table(tmp_path / "train.csv", columns, header=False)
    (batch,) = read_batches(path, build_model(path, target="1-2")[0])
    assert get_values(batch.samples.inputs) == list(INPUTS.values())
    assert batch.samples.labels.tolist() == columns["q"]
