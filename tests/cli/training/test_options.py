import re
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from nunn.cli.mnist import main
from nunn.core.preprocessing import Preprocessor
from nunn.core.presets import HANDWRITING_OPTIONS, PRESETS
from nunn.core.settings import Settings
from nunn.errors import NunnError
from nunn.experiments.config import OPTION_NAMES
from nunn.formats.model_file import load_model, save_model
from tests.commands import (
    get_error_line,
    list_files,
    load_weights,
    read_log,
    run_mnist,
    run_training,
    write_data,
)

MANUAL = Path(__file__).parents[3] / "docs" / "mnist.md"
OPTION = r"(?<![\w-])--?[a-zA-Z]\w*"


def get_saved_settings(line):
    run_mnist(f"{line} -s saved.json --keep last")
    return load_model("saved.json").settings


def test_the_manual_lists_exactly_the_options_of_the_help():
    rows = [
        row.split("|")[1] for row in MANUAL.read_text("utf-8").splitlines() if row[:4] == "| `-"
    ]
    help_rows = re.findall(r"^  (-.*?)(?:  |$)", run_mnist("--help").stdout, re.MULTILINE)
    assert set(re.findall(OPTION, " ".join(rows))) == set(re.findall(OPTION, " ".join(help_rows)))


def test_a_sweep_knows_every_option_of_the_command():
    assert {param.name for param in main.params} - {"list_devices", "version"} == set(OPTION_NAMES)


def test_help_imports_nothing_heavy():
    code = "import sys, nunn.cli.train, nunn.cli.predict, nunn.cli.sweep; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"llvmlite", "tqdm", "scipy", "PIL", "jinja2", "filelock", "pyarrow"} & set(modules)


def test_the_defaults_are_nunns():
    settings = get_saved_settings("-p data")
    assert replace(settings, seed=0, keep="best") == Settings()
    assert (settings.hidden_layers, settings.learning_rate, settings.batch) == ((300,), 0.025, 100)


@pytest.mark.parametrize(
    "line",
    [
        "-p data -hl 5 -hl 4 -a tanh -c -r 0.1 -m 0.9 -e 2 -b 7 -M",
        "--training_files_path data --hidden_layer 5 --hidden_layer 4 --activation tanh "
        "--use_cross_entropy --learningRate 0.1 --momentum 0.9 --epoch_cnt 2 --batch 7 --matrix",
        "--Training-Files-Path=data --HIDDEN-LAYER 5 -hl 4 -a TANH --cost cross-entropy "
        "--learning-rate 0.1 -m 0.9 --epoch-num 2 -b 7",
    ],
)
def test_spellings(line):
    expected = Settings((5, 4), "tanh", cost="cross_entropy", learning_rate=0.1, momentum=0.9)
    assert get_saved_settings(f"{line} --seed 0") == replace(
        expected, epochs=2, batch=7, keep="last"
    )


def test_files_may_be_named_one_by_one():
    for new, old in zip("abcd", sorted(Path("data").iterdir()), strict=True):
        old.rename(old.with_name(new))
    assert "120 training and 50 test" in run_training("-ti a -tl b -tri c -trl d").stdout


def test_with_no_data_named_it_uses_the_sample_and_says_how_to_get_more():
    assert re.search("bundled sample.*--dataset mnist", run_mnist("-e 1 -hl 8").stdout)


def test_full_batch_has_three_spellings():
    for batch in ("0", "full", "120"):
        run_training(f"-b {batch} -s {batch}.json")
    assert load_weights("0.json") == load_weights("full.json") == load_weights("120.json")


def test_a_presets_options_for_handwriting_are_printed():
    output = run_mnist("--dataset sample --preset fast -e 1").stdout
    assert all(f"{name} {PRESETS['fast'][name]}" in output for name in HANDWRITING_OPTIONS)


def test_a_preset_is_printed_in_full_and_explicit_options_take_precedence():
    output = run_mnist("-p data --preset fast -e 2 -hl 8 --cost mse").stdout
    heading = output.partition("Learning epoch")[0]
    for name, value in PRESETS["fast"].items():
        if name not in ("epochs", "hidden_layers", "cost", *HANDWRITING_OPTIONS):
            assert str(value) in heading
    assert "36-8-3" in heading
    assert "epochs 2" in heading
    assert "cost mse" in heading


def test_the_printed_seed_repeats_a_run():
    output = run_mnist("-p data -hl 8 -e 2 -s a.json").stdout
    run_mnist("-p data -hl 8 -e 2 -s b.json --seed", re.search(r"Seed +: (\d+)", output)[1])
    run_mnist("-p data -hl 8 -e 2 -s c.json")
    assert load_weights("a.json") == load_weights("b.json") != load_weights("c.json")


@pytest.mark.parametrize(
    "line",
    [
        "-e 2",
        "--preset fast -e 2 -hl 8 --validation 20",
        "--mlp -c --optimizer adam -r 0.025 --dropout 0.1 -e 2 --threads 1",
        "-l start.json --cost mse -m 0.5 --matrix -b 100 --keep last",
    ],
)
def test_the_logged_command_repeats_a_run(line):
    Path("data").rename("my data")
    run_mnist("-hl 8 -e 1 -c -m 0.9 --mlp -s start.json -p", "my data")
    run_mnist(f"{line} -s a.json --log a.log -p", "my data")
    run_mnist("-s b.json", *shlex.split(read_log("a.log").header["command"])[1:])
    assert load_weights("a.json") == load_weights("b.json")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("-r nan", "learning_rate"),
        ("-r -0.1", "learning_rate"),
        ("-r 0,1", "--learning_rate"),
        ("-m 1", "momentum"),
        ("-hl 0", "neurons"),
        ("-hl 1000000000", "neurons"),
        ("-e 0", "--epoch_cnt"),
        ("-b half", "batch"),
        ("-a swish", "leaky_relu"),
        ("--mlp -b 32", "batch"),
        ("--mlp --matrix", "--matrix contradicts --mlp"),
        ("-c --cost mse", "contradicts --cost"),
        ("-g --backend cpu", "contradicts --backend"),
        ("--dataset sample", "--dataset"),
        ("-n", "--load"),
        ("-s m.onnx", "nunn-topo"),
    ],
)
def test_a_bad_option_fails_before_the_data_is_loaded(line, cause):
    result = run_mnist(f"-p nowhere {line}", exit_code=2)
    assert cause in get_error_line(result)
    assert not result.stdout
    assert not list_files()


def test_an_unset_shell_variable_is_not_taken_for_the_current_directory():
    assert "must name a file" in get_error_line(run_mnist("-e 1 -p", "", exit_code=2))


@pytest.mark.parametrize("option", ["-s", "-l", "-p", "--log"])
def test_an_unknown_users_home_directory_is_a_missing_directory(option):
    assert "~nobody_x" in get_error_line(run_training(f"{option} ~nobody_x/m.json", exit_code=1))


def test_a_loaded_models_settings_apply_unless_given_again():
    run_training("-a tanh -c -m 0.8 --mlp -b 1 -s m.json")
    first = replace(load_model("m.json").settings, keep="last")
    assert get_saved_settings("-p data -l m.json") == first
    assert get_saved_settings("-p data -l m.json --cost mse -e 1") == replace(
        first, cost="mse", epochs=1
    )
    assert get_saved_settings("-p data -l m.json --matrix") == replace(
        first, online=False, batch=100
    )
    assert get_saved_settings("-p data -l m.json -b 30") == replace(first, online=False, batch=30)


@pytest.mark.parametrize(
    "line", ["-hl 9", "-a relu", "--output_activation softmax", "--preset fast", "--validation 30"]
)
def test_an_option_that_contradicts_the_model_fails(line):
    run_training("--validation 20 -s m.json")
    assert "the model" in get_error_line(run_mnist(f"-p data -l m.json {line}", exit_code=2))


def test_a_model_for_other_data_fails():
    run_training("-s m.json")
    write_data(Path("large"), side=7)
    for line in ("", "-n"):
        error = get_error_line(run_mnist(f"-p large -l m.json {line}", exit_code=1))
        assert "m.json: the model takes 36 inputs" in error


def test_a_model_for_standardised_images_does_not_get_plain_ones():
    run_training("-s m.json")
    save_model(replace(load_model("m.json"), preprocessor=Preprocessor((6, 6))), "m.json")
    assert "inputs times 1," in get_error_line(run_mnist("-p data -l m.json -n", exit_code=1))


def test_devices_are_listed(monkeypatch):
    monkeypatch.setattr("nunn.backends.opencl.devices.list_devices", lambda: ["0: one", "1: two"])
    assert run_mnist("--list-devices").stdout == "0: one\n1: two\n"


@pytest.mark.parametrize("line", ["-g", "--backend opencl", "--device 0", "-g -n -l m.json"])
def test_opencl_fails_without_a_device(line, monkeypatch):
    pytest.importorskip("pyopencl")

    def raise_no_device(expected):
        raise NunnError("no OpenCL device")

    monkeypatch.setattr("nunn.backends.opencl.backend.select_device", raise_no_device)
    assert "Back end     : cpu" in run_training("-s m.json").stdout
    assert "no OpenCL device" in get_error_line(run_training(line, exit_code=1))
