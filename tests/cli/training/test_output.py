import logging
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from nunn.backends.registry import create_backend
from nunn.formats.model_file import load_model
from nunn.training.trainer import Trainer
from tests.commands import (
    read_log,
    run_mnist,
    run_training,
    start_command,
)

NUMBER = r"-?\d+(?:\.\d+)?(?:e-\d+)?"
EPOCH_LINES = rf"""Learning epoch (?P<epoch>\d+) of 6 \( LR = 0.5, M = 0.5 \)
Error rate   : (?P<error_rate>{NUMBER})%
MSE          : (?P<mse>{NUMBER})%
Cross-entropy: (?P<cross_entropy>{NUMBER})%
dLoss/depoch : (?P<change>{NUMBER})%
Success rate : (?P<success>{NUMBER})%
Epoch time   : \d+ ms
Throughput   : (?P<samples_per_second>\d+) samples/s
BER          : (?P<best>\d+\.\d+)%
Epoch BER    : (?P<best_epoch>\d+)
"""


@pytest.mark.parametrize("line", ["", "--validation 20"])
def test_a_pipe_gets_nunns_lines_with_the_metrics_of_the_log(line):
    output = run_training(f"-e 6 --log run.log {line}").stdout
    blocks, epochs = list(re.finditer(EPOCH_LINES, output)), read_log("run.log").epochs
    assert len(blocks) == len(epochs) == 6
    for index, (block, epoch) in enumerate(zip(blocks, epochs, strict=True)):
        best = min(epochs[: index + 1], key=lambda item: item["error_rate"])
        expected = {
            "epoch": index + 1,
            **{name: 100 * epoch[name] for name in ("error_rate", "mse", "cross_entropy")},
            "change": 100 * (epoch["mse"] - epochs[max(index - 1, 0)]["mse"]),
            "success": 100 - 100 * epoch["error_rate"],
            "samples_per_second": epoch["samples_per_second"],
            "best": 100 * best["error_rate"],
            "best_epoch": best["epoch"],
        }
        printed = {name: float(text) for name, text in block.groupdict().items()}
        assert printed == pytest.approx(expected, rel=1e-5)
        assert ("validation_error_rate" in epoch) == bool(line)
    # A script's grep finds nothing else.
    assert output.count("Error rate") == len(re.findall("^BER", output, re.MULTILINE)) == 6
    assert output.count("Validation   : ") == 6 * bool(line)


def test_the_summary_names_the_selection_set():
    assert "chosen on the test set" in run_training().stdout
    assert "chosen on the validation set" in run_training("--validation 20").stdout


def test_a_run_no_better_than_chance_prints_a_warning_with_a_cause():
    assert re.search("Warning: .*chance.*--learning_rate", run_training("-r 500").stderr)
    assert "Warning" not in run_training("-e 30").stderr


def test_patience_stops_early_and_the_best_epoch_is_saved():
    assert (
        "stopped early"
        in run_training("-e 99 --validation 20 --patience 2 -s m.json --log l").stdout
    )
    errors = [epoch["validation_error_rate"] for epoch in read_log("l").epochs]
    assert load_model("m.json").epochs_trained == errors.index(min(errors)) + 1 == len(errors) - 2


def test_skip_training_needs_only_the_test_files_and_repeats_the_last_scores():
    trained = run_training("--keep last -s m.json").stdout
    for path in Path("data").glob("train*"):
        path.unlink()
    scored = run_mnist("-p data -l m.json -n --log l --report r.html").stdout
    pattern = r"^(?:Error rate|MSE|Cross-entropy|Success rate|BER|Learning epoch).*"
    last_block = re.findall(pattern, trained, re.MULTILINE)[-5:-1]
    assert re.findall(pattern, scored, re.MULTILINE) == last_block
    assert [epoch["epoch"] for epoch in read_log("l").epochs] == [0]
    assert "--skip_training" in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize("name", ["ocr_test.net", "ocr_test.json"])
def test_nunns_own_model_gets_nunns_metrics(real_data, name):
    output = run_mnist("-n -p", real_data / "mnist", "-l", real_data / "nunn" / name).stdout
    assert "Error rate   : 3.22%\nMSE          : 3.35748%\nCross-entropy: 4.90241%\n" in output


def test_the_report_has_the_command():
    run_training("--report r.html --log l")
    assert read_log("l").header["command"] in Path("r.html").read_text("utf-8")


def test_the_librarys_log_messages_go_to_stderr(monkeypatch):
    def create_logging_backend(spec):
        logging.getLogger("nunn").info("One moment.")
        return create_backend(spec)

    monkeypatch.setitem(Trainer.__init__.__kwdefaults__, "backend_factory", create_logging_backend)
    result = run_training()
    assert "One moment.\n" in result.stderr
    assert "One moment" not in result.stdout


def test_both_streams_in_one_file_give_clean_lines():
    with Path("log").open("wb") as log:
        process = start_command("mnist", "-p data -hl 8 -e 3", stdout=log, stderr=subprocess.STDOUT)
        assert process.wait() == 0
    text = Path("log").read_bytes().decode().replace(os.linesep, "\n")
    assert text.count("Learning epoch") == 3
    assert text.replace("\n", "").isprintable()


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_bar_and_aligned_rows():
    import fcntl
    import struct
    import termios

    master, slave = os.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    process = start_command("mnist", "-p data -hl 8 -e 11 -s m.json", stdout=slave, stderr=slave)
    os.close(slave)
    screen = b""
    with (
        os.fdopen(master, "rb", buffering=0) as terminal,
        suppress(OSError),
    ):  # Linux's end of file.
        while chunk := terminal.read(4096):
            screen += chunk
    assert process.wait() == 0
    text = screen.decode()
    lines = [line.rpartition("\r")[2].removesuffix(" *") for line in text.split("\r\n")]
    rows = [line for line in lines if re.match(r" +\d+ +[\d.]+ +[\d.]+%", line)]
    assert [int(row.split()[0]) for row in rows] == list(range(1, 12))
    assert len(set(map(len, rows))) == 1
    assert re.search(r"Train loss +Train acc\. +Test error", text)
    assert "epoch/s" in text
    assert "Learning epoch" not in text
    assert re.search("Best epoch.*Last epoch.*Saved +: m.json", text, re.DOTALL)
