"""A loaded model uses its own data, and a worse one never replaces it."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from nunn.formats.model_file import load_model, save_model
from tests.commands import (
    get_error_line,
    interrupt_after_epoch,
    load_weights,
    run_command,
    run_mnist,
    run_training,
    write_data,
)


@pytest.fixture(autouse=True)
def model_bytes(data_directory):
    run_training("-e 30 --keep last -s m.json")
    return Path("m.json").read_bytes()


def test_it_trains_and_is_scored_on_its_recorded_data(monkeypatch):
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert "120 training and 50 test" in run_mnist("-l ../m.json -e 1 -s next.json").stdout
    assert "50 test" in run_mnist("-l next.json -n").stdout


@pytest.mark.parametrize(
    ("change", "cause", "exit_code"),
    [
        (lambda: shutil.rmtree("data"), "no longer exists", 1),
        (lambda: write_data(Path("data"), seed=1), "has changed", 1),
        (lambda: save_model(replace(load_model("m.json"), data=None), "m.json"), "not record", 2),
    ],
)
def test_training_is_refused_if_its_data_is_gone_changed_or_unknown(change, cause, exit_code):
    change()
    expected = Path("m.json").read_bytes()
    error = get_error_line(run_mnist("-l m.json -s m.json", exit_code=exit_code))
    assert re.search(f"m.json .*{cause}.*-p", error)
    assert Path("m.json").read_bytes() == expected
    write_data(Path("other"), seed=2)
    run_mnist("-p other -l m.json -s m.json -e 1")


@pytest.mark.parametrize("command", ["mnist", "train"])
@pytest.mark.parametrize("preset", ["", "--preset auto"])
@pytest.mark.parametrize("is_interrupted", [False, True])
def test_a_worse_result_does_not_replace_it(command, preset, is_interrupted, model_bytes):
    line = f"-l m.json -s ./m.json -r 40 -e 2 {preset}"
    if is_interrupted:
        with interrupt_after_epoch(1):
            run_command(command, line, exit_code=130)
        line = "--resume m.partial.json"
    assert "m.json (the loaded model)" in run_command(command, line).stdout
    assert Path("m.json").read_bytes() == model_bytes


def test_a_presets_keep_last_does_not_lift_the_protection():
    run_mnist("-p data --preset fast -hl 8 -e 40 -b 10 -s fast.json")
    expected = Path("fast.json").read_bytes()
    run_mnist("-l fast.json -s fast.json --preset fast -hl 8 -e 1 -b 10 -r 20")
    assert Path("fast.json").read_bytes() == expected


def test_a_better_result_replaces_it_without_held_out_samples():
    run_training("-e 1 -s weak.json")
    run_command("train", "-l weak.json -s weak.json -e 20")
    assert load_model("weak.json").epochs_trained == 21


@pytest.mark.parametrize("is_overfitted", [False, True])
def test_it_is_backed_up_if_the_test_error_rises(is_overfitted):
    run_training("-e 8 -s weak.json")
    expected = load_weights("weak.json")
    if is_overfitted:  # Only the test labels still match what the model has learned.
        path = Path("data/train-labels.idx1-ubyte")
        data = path.read_bytes()
        path.write_bytes(data[:8] + bytes((label + 1) % 3 for label in data[8:]))
    output = run_command("train", "data -l weak.json -s weak.json -e 20").stdout
    assert load_weights("weak.json") != expected
    assert ("weak.previous.json" in output) == Path("weak.previous.json").exists() == is_overfitted
    if is_overfitted:
        assert load_weights("weak.previous.json") == expected


def test_several_models_are_scored_side_by_side():
    run_training("-e 1 -hl 5 -s weak.json")
    rates = [
        re.search(r"Error rate +: (\S+)", run_mnist(f"-n -l {name}").stdout)[1]
        for name in ("m.json", "weak.json")
    ]
    output = run_mnist("-n -l m.json -l weak.json").stdout
    assert re.search(r"Model +: m.json +weak.json", output)
    assert re.search(r"Error rate +: (.*)", output)[1].split() == rates != rates[::-1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [("", "--skip_training"), ("-n -s x.json", "--save"), ("-n", "different data")],
)
def test_several_models_cannot_be_trained_saved_or_scored_on_different_data(line, cause):
    write_data(Path("other"), seed=2)
    run_mnist("-p other -e 1 -hl 4 -s other.json")
    assert cause in get_error_line(run_mnist(f"-l m.json -l other.json {line}", exit_code=2))
