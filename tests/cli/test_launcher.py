import os

import pytest

from tests.commands import data_directory, get_error_line, start_command  # noqa: F401

# Sends SIGINT from inside the import of `module`, where the importer reports any exception as a
# broken installation, as NumPy's C extension does.
INTERRUPT_IMPORT = """
import signal, sys, time
class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
                time.sleep(0.05)
            except BaseException as error:
                raise ImportError("broken installation") from error
sys.meta_path.insert(0, Finder())
"""


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("module", ["click", "nunn.backends.cpu.backend"])
def test_ctrl_c_during_an_import_prints_one_line(module):
    line = "-p data -hl 8 -e 100000000"
    process = start_command("mnist", line, INTERRUPT_IMPORT.format(module=module))
    assert get_error_line(process.communicate()[1]) == "Error: interrupted"
    assert process.returncode == 130


def test_the_launcher_imports_no_library():
    process = start_command(
        "mnist", "", "import sys, nunn.cli.launcher; sys.exit(str(sys.modules))"
    )
    assert not {"'click'", "'numpy'"} & set(process.communicate()[1].replace(":", " ").split())


def test_a_successful_exit_runs_exit_handlers_and_flushes_their_output():
    prelude = (
        "import atexit, nunn.cli.mnist as command\n"
        "command.main.callback = lambda **_: atexit.register(print, 'handled')"
    )
    process = start_command("mnist", "", prelude)
    assert (*process.communicate(), process.returncode) == ("handled\n", "", 0)
