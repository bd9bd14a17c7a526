import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from nunn.cli.topo import main
from nunn.formats.model_file import load_model
from tests.small_models import get_network_bytes

LEGACY = Path(__file__).parents[1] / "frozen/legacy.net"


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_topo(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("sizes", ["2,3,1", "2, 3, 1", "2-3-1", "2 3 1", "[2, 3, 1]", "2x3x1"])
def test_dot_goes_to_stdout(sizes):
    result = run_topo("--topology", sizes)
    assert result.exit_code == 0
    assert result.output.startswith("digraph")
    assert result.output.count("->") == 9


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
@pytest.mark.parametrize(
    ("name", "signature"), [("a.svg", b"<svg"), ("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF")]
)
def test_the_extension_selects_the_format(name, signature):
    assert run_topo("-l", LEGACY, "-s", name).exit_code == 0
    assert signature in Path(name).read_bytes()[:500]


def test_without_graphviz_dot_works_and_images_fail_cleanly(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert run_topo("-l", LEGACY, "-s", "net.dot").exit_code == 0
    result = run_topo("-l", LEGACY, "-s", "net.svg")
    assert result.exit_code == 1
    assert "install graphviz" in result.output
    assert [path.name for path in tmp_path.iterdir()] == ["net.dot"]


@pytest.mark.skipif(not sys.platform.startswith("linux"), reason="needs a shell script as dot")
@pytest.mark.parametrize(
    "message",
    ['There is no layout engine support for "neato"', 'Layout type: "nop" not recognized.'],
)
def test_a_missing_layout_plugin_is_named(message, monkeypatch, tmp_path):
    Path("dot").write_text(f"#!/bin/sh\necho '{message}' >&2\nexit 1\n")
    Path("dot").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    result = run_topo("--topology", "2,1", "-s", "net.png")
    assert result.exit_code == 1
    assert "apt install libgvplugin-neato-layout8" in result.output


def test_labels_show_numbers_and_input_names():
    layer = load_model(LEGACY).network.layers[0]
    output = run_topo("-l", LEGACY, "--labels", "--input-names", "a, b,c,last one").output
    assert f"{abs(layer.weights[0, 0]):.2f}" in output
    assert f"{abs(layer.biases[0]):.2f}" in output
    assert "last one" in output


def test_a_legacy_model_is_converted():
    assert run_topo("-l", LEGACY, "-s", "m.json").exit_code == 0
    assert get_network_bytes(load_model("m.json").network) == get_network_bytes(
        load_model(LEGACY).network
    )


def test_a_model_is_exported():
    onnx = pytest.importorskip("onnx")
    assert "N x 4 float32" in run_topo("-l", LEGACY, "-s", "m.onnx").output
    assert onnx.load("m.onnx").graph.input[0].name == "input"


def test_export_names_the_missing_library(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    result = run_topo("-l", LEGACY, "-s", "m.onnx")
    assert result.exit_code == 1
    assert 'pip install "onnx"' in result.output


@pytest.mark.parametrize(
    ("arguments", "exit_code", "cause"),
    [
        ([], 2, "either --load"),
        (["-l", LEGACY, "--topology", "2,1"], 2, "either --load"),
        (["--topology", "2,,1"], 2, "such as 784,300,10"),
        (["--topology", "2,-3"], 2, "such as 784,300,10"),
        (["--topology", "2"], 2, "2 to 100 layers"),
        (["--topology", "2,0,1"], 2, "1 to 1,000,000 neurons"),
        (["--topology", "2,1000000000"], 2, "1 to 1,000,000 neurons"),
        (["--topology", "2000,2000", "--full"], 2, "omit --full"),
        (["--topology", "2,1", "-s", "net.bmp"], 2, ".svg"),
        (["--topology", "2,1", "-s", "m.json"], 2, "give --load"),
        (["--topology", "2,1", "-s", "nodir/a.dot"], 1, "create its directory"),
        (["--topology", "2,1", "--labels"], 2, "give --load"),
        (["--topology", "2,1", "--input_names", "a"], 2, "--input_names has 1 name"),
        (["-l", "missing.json"], 1, "missing.json"),
    ],
)
def test_usage_errors_get_one_line(arguments, exit_code, cause, tmp_path):
    result = run_topo(*arguments)
    assert result.exit_code == exit_code
    assert cause in result.output
    assert result.output.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_drawing_never_imports_llvmlite():
    command = [sys.executable, "-X", "importtime", "-c", "from nunn.cli.topo import main; main()"]
    process = subprocess.run([*command, "-l", LEGACY], capture_output=True)
    assert process.stdout.startswith(b"digraph")
    assert b"graphviz" in process.stderr
    assert b"llvmlite" not in process.stderr
