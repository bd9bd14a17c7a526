import json
import shlex
from pathlib import Path

import numpy as np

from nunn.formats.model_file import load_model
from tests.commands import (
    data_directory,  # noqa: F401
    get_error_line,
    load_weights,
    run_mnist,
    run_sweep,
    write_table,
)
from tests.experiments.test_sweep import find_pending, read_results


def write_prices():
    rng = np.random.default_rng(0)
    rows = [f"{x:.3f},{'ab'[int(x > 0)]},{100 + 9 * x:.2f}" for x in rng.normal(size=100)]
    Path("table.csv").write_text("\n".join(["size,kind,price", *rows]))


def test_a_regression_on_a_table_is_ranked_by_rmse():
    write_prices()
    grid = "[base]\ntraining_files_path = 'table.csv'\ntarget = 'price'\npreset = 'auto'\n"
    result = run_sweep(grid + "[grid]\nepoch_cnt = [1, 40]", "--jobs 1")
    assert "Ranked by validation_rmse" in result.stdout
    best, worst = read_results()
    assert float(best["rmse"]) < float(worst["rmse"])
    directory = Path("out", best["folder"])
    command = json.loads((directory / "settings.json").read_text())["command"]
    run_mnist("-s alone.json", *shlex.split(command)[1:])
    assert load_weights("alone.json") == load_weights(directory / "model.json")


def test_a_multi_label_sweep_ranks_by_the_saved_models_error():
    write_table("birds.csv")
    grid = "[base]\ntraining_files_path = 'birds.csv'\ntarget = ['long', 'heavy']\npreset = 'auto'"
    run_sweep(grid + "\n[grid]\nlearning_rate = [1e-7, 0.01]", "--jobs 1")
    best, worst = read_results()
    assert float(best["validation_error_rate"]) < 0.1 < float(worst["validation_error_rate"])
    model = load_model(Path("out", best["folder"], "model.json"))
    assert (model.task.kind, model.task.labels) == ("multi_label", ("long", "heavy"))
    assert float(best["saved_error_rate"]) == model.test_scores.error_rate
    assert "validation error" in Path("out/report.html").read_text("utf-8")


def test_the_auto_preset_and_nunns_defaults_are_different_runs():
    write_prices()
    grid = "[base]\ntraining_files_path = 'table.csv'\ntarget = 'kind'\n"
    assert len(find_pending(grid + "[[run]]\n[[run]]\nactivation = 'sigmoid'")) == 2
    error = get_error_line(run_sweep(grid + "[grid]\ntarget = ['kind', 'price']", exit_code=1))
    assert "mixes regression with classification" in error
