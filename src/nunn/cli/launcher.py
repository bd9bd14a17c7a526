"""The installed commands' entry points. They import nothing until they can handle Ctrl-C."""

import atexit
import os
import sys


class Launcher:
    def __init__(self, name: str) -> None:
        self._module_name = f"nunn.cli.{name}"
        self._exit_code: object = None

    def __call__(self) -> None:
        atexit.register(self._skip_finalization)  # Registered first, so it runs last.
        try:
            self._run_command()
        except SystemExit as error:
            self._exit_code = error.code
            raise

    def _run_command(self) -> None:
        try:
            from nunn.cli.imports import import_without_gc
            from nunn.cli.signals import defer_sigint_during_imports

            with defer_sigint_during_imports():
                import_without_gc(self._module_name).main()
        except KeyboardInterrupt:
            print("Error: interrupted", file=sys.stderr)
            sys.exit(130)

    def _skip_finalization(self) -> None:
        """After a success all files are closed, and freeing every module would only take time."""
        if self._exit_code == 0:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(0)


run_lab = Launcher("lab")
run_mnist = Launcher("mnist")
run_ocr = Launcher("ocr")
run_predict = Launcher("predict")
run_sweep = Launcher("sweep")
run_topo = Launcher("topo")
run_train = Launcher("train")
