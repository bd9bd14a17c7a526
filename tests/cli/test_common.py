import errno
import os
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from nunn import __version__
from nunn.cli import common
from nunn.errors import NunnError, SettingsError


@common.define_command("nunn-try")
@click.option("-m", "--learningRate", "--learning_rate", "rate", type=float)
@click.option("-M", "--matrix", is_flag=True)
@click.option("-tri", "--training_imgsfn", "name")
@click.pass_obj
def main(failure, rate, matrix, name):
    if failure:
        raise failure
    click.echo(f"{rate} {matrix} {name}")


def invoke_command(*arguments, **options):
    return CliRunner().invoke(main, arguments, catch_exceptions=False, **options)


@pytest.mark.parametrize(
    "option", ["--learning-rate", "--LEARNING_RATE", "--learningRate", "--learningrate", "-m"]
)
def test_long_options_take_any_spelling(option):
    assert invoke_command(option, "2").output == "2.0 False None\n"


def test_single_letters_and_values_keep_their_case():
    assert invoke_command("-M", "--Training-Imgsfn=My-File").output == "None True My-File\n"
    assert invoke_command("-tri", "My-File").output == "None False My-File\n"


def test_help_and_version_succeed():
    assert (invoke_command("-h").exit_code, invoke_command("-v").exit_code) == (0, 0)
    assert "--matrix" in invoke_command("--HELP").output
    assert invoke_command("--version").output == f"nunn-try {__version__}\n"


@pytest.mark.parametrize("arguments", [["--matrx"], ["-hl300"], ["-m"], ["-m", "fast"], ["stray"]])
def test_a_usage_error_is_one_line(arguments):
    result = invoke_command(*arguments)
    assert result.exit_code == 2
    assert result.output.endswith("(see nunn-try --help)\n")
    assert result.output.count("\n") == 1


@pytest.mark.parametrize(
    ("failure", "exit_code", "line"),
    [
        (SettingsError("lower `epochs`"), 2, "lower --epoch_cnt"),
        (NunnError("two\nlines"), 1, "two lines"),
        (OSError(errno.EIO, "I/O error", "a.csv"), 1, "a.csv: I/O error"),
        (MemoryError(), 1, "out of memory; use a smaller model or less data"),
        (KeyboardInterrupt(), 130, "interrupted"),
    ],
)
def test_a_failure_is_one_line(failure, exit_code, line):
    result = invoke_command(obj=failure)
    assert (result.exit_code, result.output) == (exit_code, f"Error: {line}\n")


def test_the_shell_completes_options():
    environment = {
        "_NUNN_TRY_COMPLETE": "bash_complete",
        "COMP_WORDS": "x --mat",
        "COMP_CWORD": "1",
    }
    assert invoke_command(env=environment).output == "plain,--matrix\n"


def start_process(body, **environment):
    code = f"from nunn.cli.common import *\n@define_command('x')\ndef main():\n    {body}\nmain()"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", code], env=os.environ | environment, **pipes)


def test_a_closed_pipe_prints_no_error():
    with start_process("while True: print('line')") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_text_that_the_pipe_cannot_encode_is_escaped():
    with start_process("print('\\u304a')", PYTHONIOENCODING="cp1252") as process:
        assert process.stdout.read().strip() == rb"\u304a"
