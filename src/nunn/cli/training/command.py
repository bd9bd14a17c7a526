"""Executes a run and prints its output. After a failure, reports the checkpoint's path."""

import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from threading import Thread
from typing import Any

import click

from nunn.backends.registry import BACKEND_MODULES
from nunn.cli.common import CommandError, print_error, resolve_model_path
from nunn.cli.progress import DownloadProgress, is_terminal, log_to_stderr
from nunn.cli.signals import SignalInterrupt, raise_on_signals
from nunn.cli.training.comparison import compare_models
from nunn.cli.training.epoch_printers import PipePrinter, TerminalPrinter
from nunn.cli.training.summary import format_heading, format_rows, format_scores, format_summary
from nunn.errors import DivergedError, NunnError
from nunn.experiments.config import parse_options
from nunn.experiments.run import Run

# By default, the reading thread would wait 5 ms for the GIL after each chunk.
SWITCH_INTERVAL_SECONDS = 1e-4


def run_command(options: Mapping[str, Any], **config_fields: Any) -> None:
    """`options` are click's values. `config_fields` are the command's own `RunConfig` fields."""
    # A flag that is off, or a repeatable option that is empty, counts as omitted.
    options = {name: value for name, value in options.items() if value not in (False, ())}
    if options.pop("list_devices", False):
        from nunn.backends.opencl.devices import list_devices

        return click.echo("\n".join(list_devices()))
    paths: list[Any] = [*map(resolve_model_path, options.pop("load", ()))] or [None]
    configs = [replace(parse_options(options | {"load": path}), **config_fields) for path in paths]
    run = None
    with raise_on_signals() as signals, log_to_stderr():
        try:
            with signals.ignore_after():
                if len(configs) > 1:
                    return click.echo(compare_models(configs))
                run = Run(configs[0])
                _execute_run(run)
        except SignalInterrupt as interrupt:
            raise CommandError(
                f"{interrupt}{_describe_saved_model(run)}", interrupt.exit_code
            ) from None
        except (NunnError, OSError, MemoryError) as error:
            if run is None or run.saved is None:
                raise
            location = _describe_saved_model(run, is_resumable=not isinstance(error, DivergedError))
            if not isinstance(error, BrokenPipeError):
                raise CommandError(f"{str(error) or 'out of memory'}{location}") from error
            with suppress(OSError):
                print_error(f"the output was closed{location}")
            raise


def _execute_run(run: Run) -> None:
    with closing(DownloadProgress()) as progress, _import_in_background(run.settings.backend):
        dataset = run.load_dataset(progress)
    run.prepare(dataset)
    click.echo(format_heading(run))
    if run.trainer:
        run.execute([TerminalPrinter() if is_terminal(sys.stdout) else PipePrinter()])
    else:
        assert run.initial_model.test_scores
        click.echo(f"\n{format_rows(format_scores(run.initial_model.test_scores).items())}")
        run.execute()
    if summary := format_summary(run):
        click.echo(f"\n{summary}")
    if diagnosis := run.diagnosis:
        print_error(diagnosis, "Warning")
    if run.config.save and not run.saved:
        raise NunnError(f"another program moved or replaced {run.config.save} after it was saved")


@contextmanager
def _import_in_background(backend: str) -> Iterator[None]:
    """Import what training needs while this block reads and decompresses without the GIL."""

    def import_modules() -> None:
        with suppress(Exception):  # The main thread reports it, when it imports the module.
            for name in ("numpy.ma", "numpy.random", BACKEND_MODULES[backend], "platformdirs"):
                import_module(name)

    thread, switch_interval = Thread(target=import_modules), sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_INTERVAL_SECONDS)
    try:
        thread.start()
        yield
    finally:
        sys.setswitchinterval(switch_interval)


def _describe_saved_model(run: Run | None, is_resumable: bool = True) -> str:
    if not (run and (saved := run.saved)):
        return "; nothing was saved" if run and run.config.save and not run.config.resume else ""
    location = f"; the model of epoch {saved.epoch} is in {saved.path}"
    if saved.is_final or not is_resumable:
        return location
    from subprocess import list2cmdline

    arguments = [run.config.program, "--resume", str(saved.path)]
    command = list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)
    return f"{location}; to finish the run: {command}"
