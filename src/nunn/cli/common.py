"""The base of all commands: option spellings, one-line errors and exit codes."""

import io
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import IO, Any

import click

from nunn import __version__
from nunn.errors import NunnError, SettingsError, format_error

EXIT_FAILURE, EXIT_USAGE, EXIT_INTERRUPTED = 1, 2, 130

# For shell completion only: the code that opens a path has the more specific error message.
FILE = click.Path(readable=False, path_type=Path)
# Text, because `Path` would turn an unset shell variable's "" into the current directory.
PATH_TEXT = click.Path(readable=False)
DIRECTORY = click.Path(readable=False, file_okay=False, path_type=Path)


def define_command(name: str, **attributes: Any) -> Callable[[Callable[..., Any]], click.Command]:
    """`click.command`, with -h, -v, case-insensitive long options and one-line errors."""

    def decorate(function: Callable[..., Any]) -> click.Command:
        context = {
            "help_option_names": ["-h", "--help"],
            "token_normalize_func": _normalize_token,
            "max_content_width": 100,
        }
        command = click.command(name, cls=Command, context_settings=context, **attributes)(function)
        version = click.version_option(
            __version__, "-v", "--version", message=f"{name} %(version)s"
        )
        return version(command)

    return decorate


def spell_options(message: str) -> str:
    """Replace each backticked option name with the current command's spelling."""
    if "`" not in message:
        return message
    from nunn.experiments.config import FLAG_SPELLINGS

    context = click.get_current_context(silent=True)
    spellings = getattr(context.command, "spellings", {}) if context else {}
    return format_error(message, FLAG_SPELLINGS | spellings)


def print_error(message: str, severity: str = "Error") -> None:
    """Print one line on stderr, without exiting."""
    lines = spell_options(message).splitlines()
    click.echo(f"{severity}: {' '.join(map(str.strip, lines))}", err=True)


def resolve_model_path(text: str) -> str:
    """Return the bundled model's path for the name "digits", unless that is a file."""
    if text != "digits" or Path(text).is_file():
        return text
    from nunn.ocr import BUNDLED_MODEL

    return str(BUNDLED_MODEL)


def limit_blas_threads() -> None:
    """Use one OpenBLAS thread: idle ones would spin and compete with the kernels' threads."""
    if "numpy" not in sys.modules:  # It reads the variable only on import.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


class CommandError(click.ClickException):
    """Ends a command with one line on stderr and `exit_code`."""

    def __init__(self, message: str, exit_code: int = EXIT_FAILURE) -> None:
        super().__init__(spell_options(message))
        self.exit_code = exit_code  # type: ignore[misc]

    def show(self, file: IO[Any] | None = None) -> None:
        print_error(self.message)


class Command(click.Command):
    def __init__(
        self, *args: Any, spellings: Mapping[str, str] | None = None, **kwargs: Any
    ) -> None:
        """`spellings` has this command's names for options, where they are not nunn-mnist's."""
        super().__init__(*args, **kwargs)
        self.spellings = dict(spellings or {})

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with self._translate_errors():
            flags = {name for param in self.get_params(ctx) for name in param.opts}
            for argument in takewhile(lambda argument: argument != "--", args):
                # click would parse -hl300 as -h and exit 0.
                if argument.startswith("-h") and argument.partition("=")[0].lower() not in flags:
                    raise click.UsageError(
                        f"no such option: {argument}; put a space before a value, and two "
                        "dashes before a long option"
                    )
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
            # A character that the stream cannot encode must not abort a run.
            sys.stdout.reconfigure(errors="backslashreplace")
        with self._translate_errors():
            return super().invoke(ctx)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except click.UsageError as error:
            message = f"{error.format_message()} (see {self.name} --help)"
            raise CommandError(message, EXIT_USAGE) from error
        except NunnError as error:
            exit_code = EXIT_USAGE if isinstance(error, SettingsError) else EXIT_FAILURE
            raise CommandError(str(error), exit_code) from error
        except BrokenPipeError:
            raise  # click exits silently when the reader closes the pipe.
        except OSError as error:
            cause = error.strerror or str(error)
            raise CommandError(f"{error.filename}: {cause}" if error.filename else cause) from error
        except MemoryError as error:
            raise CommandError("out of memory; use a smaller model or less data") from error
        except KeyboardInterrupt as error:
            exit_code = getattr(error, "exit_code", EXIT_INTERRUPTED)  # See `SignalInterrupt`.
            raise CommandError(str(error) or "interrupted", exit_code) from error


def _normalize_token(name: str) -> str:
    # Single letters keep their case: -m is not -M.
    return name if len(name) == 1 else name.lower().replace("-", "_")
