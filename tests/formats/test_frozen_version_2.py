"""Files of format version 2 keep their meaning. Never regenerate them; add new ones."""

import json
import shutil
from pathlib import Path

import pytest

from nunn.formats.model_file import load_model
from tests.commands import read_log, run_command

FROZEN = Path(__file__).parents[1] / "frozen"
PREDICTIONS = json.loads((FROZEN / "predictions-v2.json").read_text("utf-8"))
FINISHED = "finished.json"  # The key of the uninterrupted run's predictions.


@pytest.fixture(autouse=True)
def frozen_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FROZEN, tmp_path / "frozen"))


def parse_cells(lines, parse_number=float):
    cells = ",".join(lines).split(",")
    return [parse_number(cell) if cell[0].isdigit() else cell for cell in cells]


def check_predictions(name, expected):
    options = "" if load_model(name).task.kind == "regression" else "--probabilities"
    lines = run_command("predict", f"-l {name} birds.csv {options}").stdout.splitlines()
    assert parse_cells(lines[: len(expected)]) == parse_cells(
        expected, lambda cell: pytest.approx(float(cell), rel=1e-3)
    )


@pytest.mark.parametrize("name", sorted(PREDICTIONS.keys() - {FINISHED}))
def test_a_model_keeps_its_predictions_and_recognises_its_data(name):
    check_predictions(name, PREDICTIONS[name])
    run_command("train", f"-l {name} -e 1")


def test_a_checkpoint_resumes_to_the_uninterrupted_runs_model():
    run_command("train", "--resume checkpoint-v2.json")
    check_predictions("checkpoint-v2.json", PREDICTIONS[FINISHED])
    assert [record["epoch"] for record in read_log("checkpoint-v2.jsonl").epochs] == [*range(1, 7)]


def test_a_regression_log_has_every_metric():
    header, epochs = read_log("regression-v2.jsonl")
    scores = load_model("regression-v2.json").test_scores
    assert (header["log_version"], len(epochs)) == (2, 3)
    assert [epochs[-1][name] for name in ("rmse", "mae", "r2")] == [
        scores.rmse,
        scores.mae,
        scores.r2,
    ]
