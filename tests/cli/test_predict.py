import csv
import io
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nunn.formats.model_file import load_model
from tests.commands import (
    data_directory,  # noqa: F401
    get_error_line,
    list_files,
    run_command,
    run_training,
    write_table,
)


def run_predict(line, exit_code=0):
    return run_command("predict", f"-l m.json {line}", exit_code=exit_code)


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def write_rows(path, rows, columns):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore", restval="x")
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture
def rows():
    rows = write_table("t.csv")
    run_command("train", "t.csv -e 40 --seed 1 -s m.json")
    return rows


def test_a_row_per_sample_in_order_and_the_score_on_stderr(rows):
    result = run_predict("t.csv")
    predictions = parse_csv(result.stdout)
    assert [item["row"] for item in predictions] == [str(n + 1) for n in range(len(rows))]
    errors = [a["prediction"] != b["species"] for a, b in zip(predictions, rows, strict=True)]
    assert np.mean(errors) < 0.15
    assert f"Error rate   : {100 * np.mean(errors):g}%" in result.stderr


def test_columns_are_matched_by_name_and_labels_are_optional(rows):
    write_rows("new.csv", rows, ["extra", "heavy", "long", "mass", "island", "length"])
    result = run_predict("new.csv")
    assert result.stdout == run_predict("t.csv").stdout
    assert "Error rate" not in result.stderr


def test_a_missing_column_is_named_and_the_previous_output_is_kept(rows):
    write_rows("new.csv", rows, ["heavy", "long", "mass", "island"])
    Path("out.csv").write_text("previous")
    assert "length" in get_error_line(run_predict("new.csv -o out.csv", exit_code=1))
    assert Path("out.csv").read_text() == "previous"
    assert list_files() == ["m.json", "new.csv", "out.csv", "t.csv"]


def test_an_unknown_label_is_excluded_from_the_score(rows):
    write_rows("new.csv", [rows[0] | {"species": "dodo"}, *rows[1:]], rows[0])
    result = run_predict("new.csv")
    assert len(parse_csv(result.stdout)) == len(rows)
    assert re.search(f"dodo.*{len(rows) - 1} labelled", result.stderr, re.DOTALL)


def test_an_unknown_category_is_predicted_with_a_warning(rows):
    write_rows("new.csv", [rows[0] | {"island": "North"}, *rows[1:]], rows[0])
    assert re.findall("Warning.*'island'.*as (.*)", run_predict("new.csv").stderr) == ["'North'"]
    assert "Warning" not in run_predict("t.csv").stderr


def test_probabilities_and_renamed_columns(rows):
    run_predict("t.csv t.csv --probabilities --header Id,Label -o out.csv")
    predictions = parse_csv(Path("out.csv").read_text("utf-8"))
    assert [item.pop("Id") for item in predictions] == [str(n + 1) for n in range(2 * len(rows))]
    for item in predictions:
        label = item.pop("Label")
        assert label == max(item, key=lambda name: float(item[name]))
        assert sum(map(float, item.values())) == pytest.approx(1, abs=1e-5)


def test_the_tables_own_identifiers_stay_text_in_a_spreadsheet(rows):
    identifiers = ["=1+1", "007", 'a,"b"', "-5", "@x"]
    identified = [row | {"id": text} for row, text in zip(rows, identifiers, strict=False)]
    write_rows("new.csv", identified, ["id", *rows[0]])
    actual = [item["id"] for item in parse_csv(run_predict("new.csv").stdout)]
    assert actual == ["'=1+1", "007", 'a,"b"', "-5", "'@x"]


def test_a_regression_is_scored_in_the_targets_units():
    expected = np.array([row["mass"] for row in write_table("t.csv")])
    run_command("train", "t.csv --target mass -e 40 -s m.json")
    result = run_predict("t.csv")
    residuals = [float(item["prediction"]) for item in parse_csv(result.stdout)] - expected
    scores = dict(re.findall(r"(RMSE|R2) +: (\S+)", result.stderr))
    assert float(scores["RMSE"]) == pytest.approx(np.sqrt(np.mean(residuals**2)), rel=1e-4)
    assert float(scores["R2"]) == pytest.approx(1 - np.mean(residuals**2) / expected.var(), 1e-4)
    assert "no probabilities" in get_error_line(run_predict("t.csv --probabilities", exit_code=2))


def test_several_outputs_get_a_column_each():
    write_table("t.csv")
    run_command("train", "t.csv --target long --target heavy -e 5 -s m.json")
    lines = run_predict("t.csv --probabilities").stdout.splitlines()
    assert lines[0] == "row,prediction_long,prediction_heavy,long,heavy"
    assert re.fullmatch(r"1,[01],[01],\S+,\S+", lines[1])


def test_a_data_set_gives_its_test_part():
    run_training("--keep last -s m.json")
    result = run_predict("data")
    assert len(parse_csv(result.stdout)) == 50
    assert f"{100 * load_model('m.json').test_scores.error_rate:g}%" in result.stderr


def test_a_broken_image_is_reported_and_the_rest_are_predicted():
    run_training("-s m.json")
    for name in ("a.png", "c.png"):
        Image.fromarray(np.eye(6, dtype=np.uint8) * 255).save(name)
    Path("b.png").write_bytes(b"broken")
    result = run_predict("c.png b.png a.png", exit_code=1)
    assert [item["path"] for item in parse_csv(result.stdout)] == ["c.png", "a.png"]
    assert "b.png" in result.stderr


@pytest.mark.parametrize(
    "line",
    [
        "data -o m.json",
        "data -o data/t10k-images.idx3-ubyte",
        "data --header a",
        "data --header a,b,c",
    ],
)
def test_usage_errors_change_no_file(line):
    run_training("-s m.json")
    expected = {path: path.read_bytes() for path in Path().rglob("*.*")}
    run_predict(line, exit_code=2)
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == expected
