"""A tiny data set that a small network can learn, and helpers that run the commands on it."""

import csv
import signal
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from click.testing import CliRunner

from nunn.formats.model_file import load_model
from nunn.formats.run_log import parse_log

IMAGE_SIZE, CLASS_COUNT = 6, 3
TIMEOUT_SECONDS = 120
STARTED_PROCESSES = []  # Killed after each test, because some never exit.


@pytest.fixture(autouse=True)
def data_directory(tmp_path, monkeypatch):
    """Run each test in an empty working directory, with the data set in ./data."""
    monkeypatch.chdir(tmp_path)
    write_data(tmp_path / "data")
    yield tmp_path / "data"
    while STARTED_PROCESSES:
        with STARTED_PROCESSES.pop() as process:
            process.kill()


def write_data(directory, seed=0, side=IMAGE_SIZE):
    """Write noisy IDX images in which each class has its own bright row."""
    directory.mkdir(exist_ok=True)
    rng = np.random.default_rng(seed)
    for part, count in (("train", 120), ("t10k", 50)):
        labels = (np.arange(count) % CLASS_COUNT).astype(np.uint8)
        images = rng.integers(0, 180, (count, side, side), np.uint8)
        images[np.arange(count), 2 * labels] += 75
        for name, array in ((f"{part}-images.idx3", images), (f"{part}-labels.idx1", labels)):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (directory / f"{name}-ubyte").write_bytes(header + array.tobytes())


def write_table(path, row_count=200):
    """Write a CSV table with numbers, text and missing values, and return its rows."""
    rng, rows = np.random.default_rng(0), []
    for index in range(row_count):
        length = round(30 + 10 * (index % 3) + rng.normal(0, 1.5), 1)
        mass = round(100 * length + rng.normal(0, 20), 1)
        rows.append(
            {
                "species": ("auk", "tern, arctic", "émeu")[index % 3],
                "island": "NA" if index % 17 == 5 else str(rng.choice(["north", "south"])),
                "length": length,
                "mass": mass,
                "long": int(length > 35),
                "heavy": int(mass > 4500),
            }
        )
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return rows


def interrupt_after_epoch(epoch):
    """Return a context in which a training command receives SIGINT after `epoch`."""

    def on_epoch_end(printer, trainer, result):
        if result.epoch == epoch:
            signal.raise_signal(signal.SIGINT)

    return patch("nunn.cli.training.epoch_printers.PipePrinter.on_epoch_end", on_epoch_end)


def run_command(command, line, *arguments, exit_code=0):
    """Run nunn-`command` in this process."""
    main, words = import_module(f"nunn.cli.{command}").main, [*line.split(), *map(str, arguments)]
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == exit_code, result.stderr
    return result


def run_mnist(line, *arguments, exit_code=0):
    return run_command("mnist", line, *arguments, exit_code=exit_code)


def run_training(line="", exit_code=0):
    return run_mnist(f"-p data -hl 8 -e 3 -b 10 -r 0.5 --seed 1 {line}", exit_code=exit_code)


def run_sweep(grid, line="", exit_code=0):
    Path("grid.toml").write_bytes(grid.encode() if isinstance(grid, str) else grid)
    return run_command("sweep", f"grid.toml --out out {line}", exit_code=exit_code)


def start_command(command, line, prelude="", **popen_options):
    """Start nunn-`command` in a subprocess, after the Python statements in `prelude`."""
    code = f"{prelude}\nfrom nunn.cli.launcher import run_{command}; run_{command}()"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | popen_options
    arguments = [sys.executable, "-c", code, *line.split()]
    STARTED_PROCESSES.append(subprocess.Popen(arguments, text=True, **options))
    return STARTED_PROCESSES[-1]


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def get_error_line(result):
    """Return the only line on stderr, ignoring the notice that kernels are being compiled."""
    stderr = result if isinstance(result, str) else result.stderr
    (line,) = [line for line in stderr.splitlines() if not line.startswith("Compiling")]
    return line


def read_log(path):
    return parse_log(Path(path).read_bytes(), str(path))


def load_weights(path):
    return np.concatenate([array.ravel() for array in load_model(path).network.parameters]).tolist()


def list_files():
    return sorted(path.name for path in Path().iterdir() if path.is_file())
