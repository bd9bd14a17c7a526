"""The manual's examples run, its commands have the options shown, and its links resolve."""

import os
import re
import shlex
import shutil
import sysconfig
from importlib import import_module
from pathlib import Path

import pytest
from click.testing import CliRunner

from nunn.data.file_names import IDX_NAMES
from nunn.data.locating import SAMPLE_DIRECTORY
from tests.lab.support import launch_lab
from tests.reader_files import write_reader_files

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("[bd]*/*.md"))]
COMMANDS = {
    f"nunn-{name}": import_module(f"nunn.cli.{name}").main
    for name in ("mnist", "train", "predict", "topo", "ocr", "sweep", "lab")
}
OPTIONAL_MODULES = r"\b(sklearn|onnxruntime|onnx|pandas|matplotlib|torch)\b"
LONG_RUN = re.compile(r"--dataset (?!sample)|record|accurate|-p data/")  # Cut to one epoch.

on_every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def find_command_lines(page):
    for line in "".join(find_code_blocks(page, "sh")).replace("\\\n", "").splitlines():
        if match := re.search(r"(?:^|/)(nunn-[a-z]+\b[^|>&]*)", line):
            yield shlex.split(match[1], comments=True)


@pytest.fixture(scope="module")
def reader_files(tmp_path_factory):
    write_reader_files(directory := tmp_path_factory.mktemp("reader"))
    return directory


def fetch_sample_files(name, roles, progress):
    return {role: SAMPLE_DIRECTORY / f"{IDX_NAMES[role]}.gz" for role in roles}


def run_example(name, arguments):
    command, line = COMMANDS[name], " ".join([name, *arguments])
    known = {option for param in command.params for option in (*param.opts, *param.secondary_opts)}
    assert {word for word in arguments if re.match("--?[a-zA-Z]", word)} <= known | {"-h", "--help"}
    if name == "nunn-topo" and re.search(r"\.(svg|png|pdf)", line) and not shutil.which("dot"):
        pytest.skip("needs Graphviz's dot")
    if ".onnx" in line:
        pytest.importorskip("onnx")
    if re.search("opencl|device", line):
        pytest.importorskip("pyopencl")
    if name == "nunn-lab":
        with launch_lab("lab-home", *arguments, BROWSER="true") as lab:
            assert lab.url.startswith("http://127.0.0.1:")
        return
    result = CliRunner().invoke(command, arguments + ["-e", "1"] * bool(LONG_RUN.search(line)))
    assert result.exit_code == 0, f"{line}\n{result.output}"


@on_every_page
def test_examples_run(page, reader_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(reader_files, tmp_path / "reader"))
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setattr("nunn.data.locating.fetch_files", fetch_sample_files)
    for block in find_code_blocks(page, "toml")[:1]:
        Path("grid.toml").write_text(block)
    for name, *arguments in find_command_lines(page):
        run_example(name, arguments)
    namespace = {}
    for block in find_code_blocks(page, "python"):
        for module in re.findall(OPTIONAL_MODULES, block):
            pytest.importorskip(module)
        if "neural_network" in block:
            pytest.importorskip("sklearn")
        exec(block, namespace)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_commands_page_names_all_its_options(name):
    manual = (ROOT / "docs" / f"{name.removeprefix('nunn-')}.md").read_text("utf-8")
    if name == "nunn-train":  # It shares nunn-mnist's options.
        manual += (ROOT / "docs/mnist.md").read_text("utf-8")
    options = {param.opts[-1] for param in COMMANDS[name].params if param.opts[-1].startswith("--")}
    assert {option for option in options - {"--help", "--version"} if option not in manual} == set()


@on_every_page
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
            ]
