"""The same data, options and seed give the same weights through every interface."""

from pathlib import Path

import numpy as np
import pytest

import nunn
from nunn.formats.model_file import save_model
from tests.commands import load_weights, run_mnist, run_sweep
from tests.lab.support import train_in_lab

SAMPLE_COUNT = 90
OPTIONS = {"epochs": 2, "batch": 10, "learning_rate": 0.3, "seed": 7, "threads": 1, "keep": "last"}
FLAG_NAMES = {"hidden_layers": "hidden_layer", "epochs": "epoch_cnt"}
INPUT_KINDS = {
    "byte images": lambda rng: rng.integers(0, 256, (SAMPLE_COUNT, 8, 8), np.uint8),
    "unit images": lambda rng: rng.integers(0, 256, (SAMPLE_COUNT, 8, 8)) / 255,
    "4-bit images": lambda rng: rng.integers(0, 17, (SAMPLE_COUNT, 8, 8), np.uint8),
    "16-bit images": lambda rng: rng.integers(0, 2**16, (SAMPLE_COUNT, 8, 8), np.uint16),
    "standardised images": lambda rng: rng.standard_normal((SAMPLE_COUNT, 8, 8)),
    "flat pixels": lambda rng: rng.integers(0, 256, (SAMPLE_COUNT, 70)),
    "large measurements": lambda rng: rng.integers(100, 250, (SAMPLE_COUNT, 5)),
}


def train_with_command(options, load_path):
    flags = " ".join(f"--{FLAG_NAMES.get(name, name)} {value}" for name, value in options.items())
    run_mnist(f"-p data -s command.json {flags}" + (f" -l {load_path}" if load_path else ""))
    return "command.json"


def train_with_fit(options, load_path):
    arrays = np.load("data/data.npz")
    model = nunn.load(load_path) if load_path else nunn.MatrixMlp()
    model.fit(arrays["x_train"], arrays["y_train"], **options)
    model.save("fit.json")
    return "fit.json"


def train_with_sweep(options, load_path):
    options = options | {"training_files_path": "data", "validation": 0}
    options |= {"load": load_path} if load_path else {}
    run_sweep("[base]\n" + "".join(f"{FLAG_NAMES.get(k, k)} = {v!r}\n" for k, v in options.items()))
    (path,) = Path("out").glob("runs/*/model.json")
    return path


def train_with_lab(options, load_path):
    save_model(train_in_lab(options, "data", load_path), "lab.json")
    return "lab.json"


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize("kind", INPUT_KINDS)
def test_interfaces_train_the_same_weights(kind, is_loaded, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUNN_LAB_HOME", str(tmp_path / "home"))
    inputs, labels = INPUT_KINDS[kind](np.random.default_rng(0)), np.arange(SAMPLE_COUNT) % 3
    Path("data").mkdir()
    np.savez(
        "data/data.npz", x_train=inputs, y_train=labels, x_test=inputs[:30], y_test=labels[:30]
    )
    options, load_path = OPTIONS | {"hidden_layers": 12}, None
    if is_loaded:
        load_path = str(Path(train_with_command(options, None)).rename("start.json"))
    expected = load_weights(train_with_command(options, load_path))
    for train in (train_with_fit, train_with_sweep, train_with_lab):
        assert load_weights(train(options, load_path)) == expected, train.__name__
