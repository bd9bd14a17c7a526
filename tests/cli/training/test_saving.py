"""No failure loses a model."""

import errno
import json
import os
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from nunn.core.network import Network
from nunn.formats.model_file import load_model, save_model
from tests.commands import (
    get_error_line,
    list_files,
    load_weights,
    read_log,
    run_mnist,
    run_training,
    start_command,
    wait_until,
)

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and pipes")
PRINT_EPOCH = "nunn.cli.training.epoch_printers.PipePrinter.on_epoch_end"
INFINITE_RUN = "-p data -hl 8 -e 100000000 -s m.json --keep last --log run.log"
# Test runners in the background pass on an ignored SIGINT.
RESTORE_SIGINT = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"


@pytest.fixture
def previous_model():
    """Return the bytes of m.json, a good model from a previous run."""
    run_training("-e 30 --keep last -s m.json")
    return Path("m.json").read_bytes()


def start_infinite_run(prelude=RESTORE_SIGINT):
    process, log = (
        start_command("mnist", INFINITE_RUN, prelude, stdout=subprocess.DEVNULL),
        Path("run.log"),
    )
    wait_until(lambda: process.poll() or (log.exists() and log.read_bytes().count(b"\n") > 5))
    return process


def simulate_full_disk(monkeypatch, after):
    writes = iter(range(after))

    def fsync(_):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)


@pytest.mark.parametrize("output", ["sigmoid", "softmax"])
@pytest.mark.filterwarnings("error")
def test_logits_of_a_thousand_give_finite_costs(output):
    run_training(f"-c --output_activation {output} -s m.json")
    model = load_model("m.json")
    hidden, last = model.network.layers
    extreme = replace(last, biases=np.float32([1000, -1000, 0]))
    save_model(replace(model, network=Network((hidden, extreme))), "m.json")
    for line in ("-n", "-e 1"):
        run_mnist(f"-p data -l m.json --log l {line}")
        (epoch,) = read_log("l").epochs
        assert np.isfinite([epoch["mse"], epoch["cross_entropy"]]).all()


def test_divergence_at_once_saves_nothing():
    assert "diverged" in get_error_line(run_training("-a linear -r 1e30 -s m.json", exit_code=1))
    assert not list_files()


def test_later_divergence_keeps_a_finite_model_and_the_previous_file(previous_model):
    line = "-a linear --output_activation linear -b full -r 1 -e 999 --keep last -s m.json"
    error = get_error_line(run_training(line, exit_code=1))
    assert "diverged" in error
    assert error.endswith("is in m.partial.json")
    assert np.isfinite(load_weights("m.partial.json")).all()
    assert Path("m.json").read_bytes() == previous_model


@pytest.mark.parametrize("option", ["-s", "--log", "--report"])
@pytest.mark.parametrize("path", ["nodir/file", "data"])
def test_a_file_that_cannot_be_written_fails_before_the_data_is_loaded(option, path):
    assert f"cannot write {path}" in get_error_line(
        run_mnist(f"-p nowhere {option} {path}", exit_code=1)
    )


def test_a_read_only_directory_fails_before_training(monkeypatch):
    def raise_permission_error(*_, **__):  # A real mode would not stop root.
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(Path, "touch", raise_permission_error)
    result = run_training("-s m.json", exit_code=1)
    assert "cannot write m.json: Permission denied" in get_error_line(result)
    assert not result.stdout


@pytest.mark.parametrize(
    "line",
    [
        "-s a --log a",
        "--log a --report ./data/../A",
        "-s m.json --log m.partial.json",
        "-l m.json --log m.json",
        "--report m.json",
        "-s data/train-images.idx3-ubyte",
        "--log data/t10k-labels.idx1-ubyte",
    ],
)
def test_no_output_overwrites_another_or_an_input(line, previous_model):
    def read_all_files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = read_all_files()
    assert line.split()[-2].lstrip("-") in get_error_line(run_training(line, exit_code=2))
    assert read_all_files() == before


def test_a_run_that_fails_its_checks_leaves_the_previous_log():
    run_training("--log l")
    run_training("--log l --validation 500", exit_code=2)
    assert len(read_log("l").epochs) == 3


def test_a_complete_run_replaces_the_file_and_leaves_no_checkpoint(previous_model):
    run_training("--keep last -s m.json")
    assert load_model("m.json").epochs_trained == 3
    assert list_files() == ["m.json"]


@requires_posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_saves_the_model_so_far_and_leaves_the_previous_file(name, previous_model):
    process = start_infinite_run(f"{RESTORE_SIGINT}; signal.signal(signal.SIGHUP, signal.SIG_DFL)")
    process.send_signal(getattr(signal, name))
    error = get_error_line(process.communicate()[1])
    assert process.returncode == 128 + getattr(signal, name)
    saved = load_model("m.partial.json").epochs_trained
    assert f"the model of epoch {saved} is in m.partial.json" in error
    assert error.endswith("nunn-mnist --resume m.partial.json")
    assert saved >= read_log("run.log").epochs[-1]["epoch"]
    assert Path("m.json").read_bytes() == previous_model


def test_a_second_ctrl_c_does_not_interrupt_the_save(monkeypatch):
    def send_sigint(*_):
        signal.getsignal(signal.SIGTERM)(signal.SIGINT, None)

    def on_epoch_end(printer, trainer, result):
        if result.epoch == 2:
            monkeypatch.setattr(os, "fsync", send_sigint)
            send_sigint()

    monkeypatch.setattr(PRINT_EPOCH, on_epoch_end)
    assert "epoch 2 is in m.json" in get_error_line(
        run_training("--keep last -s m.json", exit_code=130)
    )
    assert load_model("m.json").epochs_trained == 2


def test_a_killed_run_leaves_a_checkpoint():
    process = start_infinite_run()
    process.kill()
    process.communicate()
    assert load_model("m.json").epochs_trained >= 1


@requires_posix
def test_a_kill_during_a_save_leaves_the_previous_file(previous_model):
    kill_during_save = "import os; os.fsync = lambda _: os.kill(os.getpid(), 9)"
    process = start_command("mnist", "-p data -hl 8 -e 1 -s m.json", kill_during_save)
    process.communicate()
    assert process.returncode == -9
    assert Path("m.json").read_bytes() == previous_model


def test_a_full_disk_leaves_the_previous_file_and_the_checkpoint(previous_model, monkeypatch):
    simulate_full_disk(monkeypatch, after=1)
    error = get_error_line(run_training("--keep last -s m.json", exit_code=1))
    assert "No space left" in error
    assert "epoch 1 is in m.partial.json" in error
    assert Path("m.json").read_bytes() == previous_model
    assert list_files() == ["m.json", "m.partial.json"]


def test_a_failing_report_does_not_lose_the_model(monkeypatch):
    simulate_full_disk(monkeypatch, after=1)
    error = get_error_line(run_training("-e 1 -s m.json --report r.html", exit_code=1))
    assert "cannot write r.html" in error
    assert error.endswith("epoch 1 is in m.json")


def test_a_crash_saves_the_model_so_far(monkeypatch):
    monkeypatch.setattr(PRINT_EPOCH, lambda _, __, result: 1 / (result.epoch - 2))
    with pytest.raises(ZeroDivisionError):
        run_training("--keep last -s m.json")
    assert load_model("m.json").epochs_trained == 2


@requires_posix
def test_a_closed_pipe_ends_the_run_with_its_model_saved():
    process = start_command("mnist", INFINITE_RUN)
    while "Epoch BER" not in process.stdout.readline():
        assert process.poll() is None
    process.stdout.close()
    assert get_error_line(process.stderr.read()).endswith("--resume m.json")
    assert process.wait() == 1
    assert load_model("m.json").epochs_trained >= 1


@requires_posix
def test_a_closed_pipe_prints_no_error_without_a_model_to_save():
    process = start_command("mnist", "-p data -hl 8 -e 100000000")
    process.stdout.readline()
    process.stdout.close()
    assert "Error" not in process.stderr.read()
    assert process.wait() == 1


def test_a_better_model_is_not_replaced_by_a_worse_one(previous_model):
    """It keeps its own learning rate, and its `keep last` is not inherited."""
    output = run_mnist("-p data -l m.json -s m.json -r 10 -e 1").stdout
    assert "Saved        : m.json (the loaded model)" in output
    assert Path("m.json").read_bytes() == previous_model


def test_loading_a_checkpoint_leaves_that_checkpoint(previous_model):
    Path("m.partial.json").write_bytes(previous_model)
    run_mnist("-p data -l m.partial.json -s m.json -e 2 --keep last")
    assert load_model("m.json").epochs_trained == 32
    assert Path("m.partial.json").read_bytes() == previous_model


def create_json_edit(change):
    def edit(text):
        document = json.loads(text)
        change(document, document["layers"][1])
        return json.dumps(document)

    return edit


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda text: text[: len(text) // 2],
        create_json_edit(lambda _, layer: layer["W"][0].__setitem__(0, float("nan"))),
        create_json_edit(lambda _, layer: layer["W"][0].__setitem__(0, None)),
        create_json_edit(lambda _, layer: layer["W"][0].pop()),
        create_json_edit(lambda _, layer: layer.update(activation="swish")),
        create_json_edit(lambda document, _: document.update(version=99)),
    ],
    ids=["truncated", "NaN", "null", "ragged", "activation", "newer"],
)
def test_a_corrupt_model_fails(corrupt, previous_model):
    Path("corrupt.json").write_text(corrupt(previous_model.decode()))
    assert "corrupt.json" in get_error_line(
        run_mnist("-p data -l corrupt.json -s m.json", exit_code=1)
    )
    assert Path("m.json").read_bytes() == previous_model


def test_a_model_with_a_bom_and_crlf_loads(previous_model):
    clean = run_mnist("-p data -l m.json -n").stdout
    text = json.dumps(json.loads(previous_model), indent=1).replace("\n", "\r\n")
    Path("m.json").write_bytes(text.encode("utf-8-sig"))
    assert run_mnist("-p data -l m.json -n").stdout == clean
