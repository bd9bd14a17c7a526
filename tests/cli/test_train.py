import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nunn.formats.model_file import load_model
from tests.commands import (
    data_directory,  # noqa: F401
    get_error_line,
    interrupt_after_epoch,
    load_weights,
    read_log,
    run_command,
    write_table,
)


def run_train(line, *arguments, exit_code=0):
    return run_command("train", line, *arguments, exit_code=exit_code)


@pytest.fixture(autouse=True)
def table(data_directory):  # noqa: F811
    return write_table("t.csv")


def test_a_table_trains_with_no_options_and_the_output_states_the_decisions():
    output = run_train("t.csv -s m.json --log l").stdout
    heading = output.partition("Learning epoch")[0]
    assert re.search("species.*Preset +: auto", heading, re.DOTALL)
    assert "chosen on" not in output
    assert re.search(r"Training set +: loss \S+, accuracy \S+%", output)
    last = read_log("l").epochs[-1]
    assert last["error_rate"] < 0.15 < 0.85 < last["train_accuracy"]
    assert last["train_loss"] < read_log("l").epochs[0]["train_loss"]
    assert load_model("m.json").epochs_trained == last["epoch"]


def test_a_regression_reports_metrics_in_the_targets_units():
    output = run_train("t.csv --target mass --validation 0.1 --log l").stdout
    last = read_log("l").epochs[-1]
    assert last["mae"] <= last["rmse"] < 150
    assert last["r2"] > 0.9
    assert {"validation_rmse", "train_rmse"} <= last.keys()
    assert f"RMSE         : {last['rmse']:g}\nMAE          : {last['mae']:g}\n" in output
    assert "Error rate" not in output


def test_several_binary_targets_are_multi_label():
    run_train("t.csv --target long --target heavy -s m.json --log l")
    assert load_model("m.json").task.kind == "multi_label"
    assert read_log("l").epochs[-1]["error_rate"] < 0.3


def test_without_a_test_set_only_training_metrics_are_reported():
    output = run_train("t.csv --test_size 0 -e 3 --log l --report r.html").stdout
    assert "Error rate" not in output
    assert output.count("Training set") == 4
    assert "error_rate" not in read_log("l").epochs[0]


@pytest.mark.parametrize("options", ["", "--target mass --ignore island --test_size 30"])
def test_the_logged_command_and_a_resumed_run_give_the_same_weights(options):
    run_train(f"t.csv {options} -e 5 --seed 3 -s a.json --log l")
    run_train("-s b.json", *shlex.split(read_log("l").header["command"])[1:])
    with interrupt_after_epoch(2):
        result = run_train(f"t.csv {options} -e 5 --seed 3 -s c.json", exit_code=130)
    assert get_error_line(result).endswith("nunn-train --resume c.json")
    run_train("--resume c.json")
    assert load_weights("a.json") == load_weights("b.json") == load_weights("c.json")


@pytest.mark.parametrize("data", ["", "t.csv"])
def test_a_loaded_model_keeps_its_target_and_its_test_rows(data):
    run_train("t.csv --target mass --test_size 30 -e 5 -s m.json")
    run_train(f"{data} -l m.json -e 1 --keep last -s next.json")
    assert load_model("next.json").test_scores.sample_count == 30
    assert load_model("next.json").data == load_model("m.json").data


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "name the data"),
        ("t.csv -p t.csv", "omit one"),
        ("t.csv --test_size 1.5", "--test_size"),
    ],
)
def test_usage_errors(line, cause):
    assert cause in get_error_line(run_train(line, exit_code=2))


def test_compared_models_are_scored_on_the_same_held_out_rows():
    run_train("t.csv -e 2 -s a.json")
    write_table("other.csv", 150)
    run_train("other.csv -e 2 -s b.json")
    output = run_train("t.csv -n -l b.json -l a.json").stdout
    assert "40 test samples" in output
    expected = 100 * load_model("a.json").test_scores.mse  # Summed in another order.
    percentages = [float(text) for text in re.findall(r"(\d[\d.e-]*)%", output)]
    assert pytest.approx(expected, rel=1e-4) in percentages


def test_fine_tuning_adds_a_class_and_resumes_bit_for_bit():
    for name, image in (("1", np.eye(28)), ("bar", np.eye(28)[[14]].T * np.ones(28))):
        Path("mine", name).mkdir(parents=True)
        for shift in range(5):
            pixels = 255 - 255 * np.roll(image + np.roll(image, 1, 0), shift, 0)
            Image.fromarray(pixels.astype(np.uint8)).save(f"mine/{name}/{shift}.png")
    assert "replayed" in run_train("mine --load digits -e 2 --seed 1 -s a.json").stdout
    assert load_model("a.json").task.labels[-2:] == ("9", "bar")
    with interrupt_after_epoch(1):
        run_train("mine --load digits -e 2 --seed 1 -s b.json", exit_code=130)
    run_train("--resume b.json")
    assert load_weights("a.json") == load_weights("b.json")
    run_train("-l a.json -e 1")  # Its recorded data has the same fingerprint with the new classes.


def test_the_table_is_never_overwritten():
    expected = Path("t.csv").read_bytes()
    assert "overwrite the data" in get_error_line(run_train("t.csv -s t.csv", exit_code=2))
    assert Path("t.csv").read_bytes() == expected
