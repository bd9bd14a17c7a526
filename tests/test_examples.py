"""Each Python example runs in an empty directory, on the bundled sample, and learns its task."""

import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    def run_example(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    return run_example


@pytest.fixture
def pyplot():
    pytest.importorskip("matplotlib", reason="needs the plot extra").use("agg")
    yield
    sys.modules["matplotlib.pyplot"].close("all")


def test_xor(run_example, capsys):
    run_example("xor.py")
    assert [line[-1] for line in capsys.readouterr().out.splitlines()[-4:]] == list("0110")


def test_two_moons(run_example, pyplot):
    assert run_example("two_moons.py")["history"]["test_accuracy"][-1] >= 0.98
    assert Path("two_moons.png").stat().st_size


def test_mnist_textbook(run_example, pyplot):
    assert run_example("mnist_textbook.py")["history"]["test_accuracy"][-1] >= 0.88
    assert Path("mnist_textbook.png").stat().st_size


def test_mnist_online(run_example, pyplot):
    curves = run_example("mnist_online.py")["axes"].lines
    accuracy = {curve.get_label(): curve.get_ydata()[-1] for curve in curves}
    assert accuracy["128 neurons, he"] > max(0.88, accuracy["128 neurons, uniform"])
    assert Path("mnist_online.png").stat().st_size


def test_a_directory_replaces_the_sample(run_example, pyplot, real_data):
    assert len(run_example("mnist_textbook.py", real_data / "mnist")["data"].train) == 60_000
