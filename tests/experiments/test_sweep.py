import csv
import multiprocessing
import os
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock
from PIL import Image, ImageDraw

from nunn.core.options import Option
from nunn.core.settings import OPTIONS, Settings
from nunn.experiments.executors import ThreadExecutor, divide_cpus, execute_trials
from nunn.experiments.grid import read_grid
from nunn.experiments.sweep import Sweep
from nunn.experiments.trial_names import create_directory_name
from nunn.experiments.worker import NOT_RUN, create_worker_config, execute_trial
from nunn.formats.model_file import load_model
from nunn.ocr import BUNDLED_MODEL
from tests.commands import (
    data_directory,  # noqa: F401
    get_error_line,
    load_weights,
    read_log,
    run_mnist,
    run_sweep,
    start_command,
    wait_until,
    write_data,
)

FROZEN = Path(__file__).parents[1] / "frozen"
BASE = """
[base]
training_files_path = "data"
hidden_layer = 8
epoch_cnt = 3
batch = 10
learning_rate = 0.5
"""
GRID = BASE + "[grid]\nactivation = ['tanh', 'sigmoid']\nseed = [1, 2]\n"
INFINITE_RUN = "[[run]]\nepoch_cnt = 100_000_000\n"


def read_results():
    with Path("out/results.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def find_pending(text):
    Path("grid.toml").write_text(text)
    return Sweep(read_grid(Path("grid.toml")), Path("out")).pending


def test_each_run_is_what_nunn_mnist_gives_and_the_table_ranks_them():
    output = run_sweep(GRID).stdout
    rows = read_results()
    assert len(rows) == 4
    for row in rows:
        directory = Path("out", row["folder"])
        log = read_log(directory / "log.jsonl")
        errors = [epoch["error_rate"] for epoch in log.epochs]
        assert float(row["error_rate"]) == errors[-1]
        assert float(row["best_error_rate"]) == errors[int(row["best_epoch"]) - 1] == min(errors)
        assert (log.header["activation"], log.header["seed"]) == (
            row["activation"],
            int(row["seed"]),
        )
        run_mnist("-s alone.json", *shlex.split(log.header["command"])[1:])
        assert load_weights("alone.json") == load_weights(directory / "model.json")
        model = load_model(directory / "model.json")
        assert float(row["validation_error_rate"]) == model.validation_scores.error_rate
        assert float(row["saved_error_rate"]) == model.test_scores.error_rate
        assert (int(row["saved_epoch"]), model.chosen_on) == (model.epochs_trained, "validation")
    errors = [float(row["validation_error_rate"]) for row in rows]
    assert errors == sorted(errors)
    tanh = [float(row["validation_error_rate"]) for row in rows if row["activation"] == "tanh"]
    assert f"{statistics.mean(tanh):.2%} ± {100 * statistics.stdev(tanh):.2f}" in output
    assert "Ranked by validation_error_rate" in output
    assert "tanh" in Path("out/report.html").read_text("utf-8")


def test_a_second_sweep_does_only_what_is_missing_or_changed(monkeypatch):
    first = run_sweep(GRID).stdout
    with monkeypatch.context() as patch:
        patch.delattr("nunn.experiments.sweep.execute_trials")
        assert run_sweep(GRID).stdout == first
    assert len(find_pending(GRID.replace("[1, 2]", "[3, 2, 1]"))) == 2
    assert len(find_pending(GRID.replace("0.5", "0.4"))) == 4
    assert not find_pending(GRID.replace("hidden_layer = 8", "hidden_layer = [8]\nmomentum = 0.5"))
    write_data(Path("data"))
    assert not find_pending(GRID)
    Path("out", read_results()[0]["folder"], "model.json").unlink()
    assert len(find_pending(GRID)) == 1
    write_data(Path("data"), seed=1)
    assert len(find_pending(GRID)) == 4


def test_files_that_take_precedence_in_the_data_directory_are_new_data():
    Path("data").rename("raw")
    Path("data").mkdir()
    Path("raw").rename("data/raw")
    run_sweep(BASE)
    write_data(Path("data"), seed=1)  # The files that were read are unchanged.
    assert find_pending(BASE)


def test_an_interrupted_run_resumes_to_the_same_weights():
    grid = BASE + "optimizer = 'adam'\nschedule = 'cosine'\nkeep = 'last'"
    (trial,) = find_pending(grid)
    arguments = create_worker_config(trial, 1), None, trial.dataset
    assert execute_trial(*arguments, trial.directory, should_stop=lambda: True) == NOT_RUN
    (first_epoch,) = read_log(trial.directory / "log.jsonl").epochs
    run_sweep(grid)
    epochs = read_log(trial.directory / "log.jsonl").epochs
    assert (len(epochs), epochs[0]) == (3, first_epoch)  # Its duration shows that it ran only once.
    execute_trial(*arguments, Path("uninterrupted"))
    assert load_weights(trial.directory / "model.json") == load_weights("uninterrupted/model.json")


def test_threads_give_the_same_weights_as_one_run_at_a_time():
    trials = find_pending(GRID)
    with closing(ThreadExecutor(4)) as executor:
        assert [status for _, status in execute_trials(executor, trials, 4)] == ["ok"] * 4
    for index, trial in enumerate(trials):
        execute_trial(create_worker_config(trial, 1), None, trial.dataset, Path(str(index)))
        assert load_weights(trial.directory / "model.json") == load_weights(f"{index}/model.json")


def test_fine_tuning_the_bundled_model_gets_its_recipe_and_a_split():
    for digit in (1, 7):
        Path(f"images/{digit}").mkdir(parents=True)
        for index in range(5):
            image = Image.new("L", (40, 40), 255)
            ImageDraw.Draw(image).line([(20 - digit, 8), (20, 8), (18 - index, 32)], 0, 3)
            image.save(f"images/{digit}/{index}.png")
    (trial,) = find_pending(f"[base]\ntraining_files_path = 'images'\nload = '{BUNDLED_MODEL}'")
    model = trial.run.check_dataset(trial.dataset)
    assert trial.settings.validation and model.split
    assert trial.settings.learning_rate == model.settings.learning_rate


def test_a_changed_base_model_is_a_changed_run():
    grid = BASE + "load = 'start.json'"
    run_mnist("-p data -hl 8 -e 1 --seed 1 -s start.json")
    run_sweep(grid)
    assert not find_pending(grid)
    run_mnist("-p data -hl 8 -e 1 --seed 1 -r 0.1 -s start.json")
    assert find_pending(grid)


def test_a_directory_saved_by_version_2_is_resumed_and_summarised():
    shutil.rmtree("data")
    shutil.copytree(FROZEN / "sweep-v1/data", "data")
    shutil.copy(FROZEN / "birds.csv", ".")
    shutil.copytree(FROZEN / "sweep-v2", ".", dirs_exist_ok=True)
    *finished, interrupted = read_results()
    log_path = Path("out", interrupted["folder"], "log.jsonl")
    (first_epoch,) = read_log(log_path).epochs

    result = run_sweep(Path("grid.toml").read_text())
    assert "Runs: 4, of which 1 to do" in result.stderr
    assert "61.67% ± 7.07" in result.stdout  # The two seeds' validation errors.
    rows = {row["folder"]: row for row in read_results()}
    assert all(rows[row["folder"]] == row for row in finished)
    assert rows[interrupted["folder"]]["status"] == "ok"
    epochs = read_log(log_path).epochs
    assert (len(epochs), epochs[0]) == (3, first_epoch)


def test_a_directory_saved_by_version_1_is_reused():
    shutil.copytree(FROZEN / "sweep-v1", ".", dirs_exist_ok=True)
    grid = Path("grid.toml").read_text()
    expected = {row["folder"]: row for row in read_results()}
    assert "of which 0 to do" in run_sweep(grid).stderr
    for row in read_results():
        assert expected.pop(row["folder"]).items() <= row.items()
    assert not expected
    (trial,) = find_pending(grid.replace("[1, 2]", "[1, 2, 3]"))
    assert trial.settings.validation == 0  # Like the runs that it is averaged with.
    write_data(Path("data"), seed=1)
    assert len(find_pending(grid)) == 5


def test_a_new_option_changes_a_directory_name_only_if_it_is_set(monkeypatch):
    @dataclass(frozen=True)
    class FutureSettings(Settings):
        new_option: bool = False

    monkeypatch.setitem(OPTIONS, "new_option", Option("new_option", False, "", "", "", bool))
    names = [
        create_directory_name(settings, "data", None)
        for settings in (Settings(), FutureSettings(), FutureSettings(new_option=True))
    ]
    assert names[0] == names[1] != names[2]


def test_divergence_affects_only_its_run_and_a_split_decides_the_ranking():
    grid = (
        BASE + "validation = 30\n[grid]\nlearning_rate = [1e30, 0.01, 0.5]\nactivation = 'linear'"
    )
    assert "Ranked by validation_error_rate" in run_sweep(grid).stdout
    *finished, diverged = read_results()
    assert [row["status"] for row in finished] == ["ok", "ok"]
    assert float(finished[0]["validation_error_rate"]) <= float(
        finished[1]["validation_error_rate"]
    )
    assert (diverged["status"], diverged["error_rate"]) == ("diverged", "")
    assert not find_pending(grid)


def test_a_dead_worker_affects_only_its_run():
    def kill_the_worker():
        wait_until(lambda: list(Path("out").glob("runs/*/model.json")))
        multiprocessing.active_children()[0].kill()

    killer = threading.Thread(target=kill_the_worker)
    killer.start()
    result = run_sweep(GRID + INFINITE_RUN, "--jobs 1", exit_code=1)
    killer.join()
    assert [row["status"] for row in read_results()] == ["ok"] * 4 + ["worker died"]
    assert "1 of 5 runs did not finish" in result.stderr
    assert len(find_pending(GRID + INFINITE_RUN)) == 1


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_stopped_sweep_keeps_its_finished_runs_and_leaves_no_worker(name):
    Path("grid.toml").write_text(GRID + INFINITE_RUN)
    process = start_command("sweep", "grid.toml --out out --jobs 2")
    while "[4/5]" not in process.stderr.readline():
        assert process.poll() is None
    wait_until(lambda: len(list(Path("out").glob("runs/*/model.json"))) == 5)
    process.send_signal(getattr(signal, name))
    error = process.communicate(timeout=120)[1]  # This waits for workers too: they share the pipe.
    (trial,) = find_pending(GRID + INFINITE_RUN)
    assert load_model(trial.directory / "model.json").resume_state
    if name == "SIGTERM":
        assert "repeat the command to resume" in get_error_line(error)
        assert [row["status"] for row in read_results()] == ["ok"] * 4 + ["not run"]


def test_a_missing_gpu_stops_the_sweep_before_any_run():
    result = run_sweep(BASE + "device = 'no such device'", exit_code=1)
    assert "OpenCL" in result.stderr or "opencl" in result.stderr
    assert [row["status"] for row in read_results()] == ["not run"]


def test_the_csv_is_safe_in_a_spreadsheet():
    write_data(Path("=1+1"))
    run_sweep(BASE + "[grid]\ntraining_files_path = ['=1+1']\nhidden_layer = [[10, 5]]")
    (row,) = read_results()
    assert (row["training_files_path"], row["hidden_layer"]) == ("'=1+1", "[10, 5]")


def test_two_sweeps_cannot_share_a_directory():
    Path("out/runs").mkdir(parents=True)
    with FileLock("out/runs/.lock"):
        assert "another sweep is using out" in run_sweep(GRID, exit_code=1).stderr


@pytest.mark.parametrize(
    ("runs", "line", "jobs", "expected"),
    [
        (20, "", None, (8, 1)),
        (2, "", None, (2, 4)),
        (20, "", 3, (3, 2)),
        (20, "threads = 4", None, (2, 4)),
    ],
)
def test_workers_times_threads_stay_within_the_cores(runs, line, jobs, expected, monkeypatch):
    monkeypatch.setattr("nunn.experiments.executors.count_available_cpus", lambda: 8)
    trials = find_pending(f"{BASE}{line}\n[grid]\nseed = {list(range(runs))}")
    assert divide_cpus(trials, jobs) == expected


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
def test_the_shell_matrix_prints_each_runs_last_error():
    script = Path(__file__).parents[2] / "examples" / "matrix.sh"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["sh", script, "-p", "data", "-e", "2"]
    output = subprocess.check_output(command, text=True, env=os.environ | {"PATH": path})
    rows = [row.split() for row in output.splitlines()[1:]]
    assert len(rows) == 4
    for activation, neurons, error in rows:
        log = read_log(f"matrix/{activation}-{neurons}.jsonl")
        assert float(error) == log.epochs[-1]["error_rate"]
