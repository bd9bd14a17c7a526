"""Progress on stderr: bars on a terminal, and plain lines otherwise."""

import logging
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

import click

BAR_WIDTH = 76


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()  # A closed stream is None.


def create_progress_bar(total: int | None, unit: str, **style: Any) -> Any:
    from tqdm import tqdm

    # Reserve 3 columns for the echo of ^C: a wrapped line would leave the bar on the screen.
    width = min(shutil.get_terminal_size().columns - 3, BAR_WIDTH)
    # If stdout is piped to tee, its lines would interleave with the bar.
    is_visible = is_terminal(sys.stdout) and is_terminal(sys.stderr)
    return tqdm(total=total, unit=unit, leave=False, ncols=width, disable=not is_visible, **style)


class DownloadProgress:
    """The `progress` callback of `load_source`: for a download, or for decoding "images"."""

    def __init__(self) -> None:
        self._name = ""
        self._bar: Any = None

    def __call__(self, name: str, count: int, total: int) -> None:
        if name != self._name:
            self.close()
            if is_download := name != "images":
                click.echo(f"Downloading {name}", err=True)
            unit = "B" if is_download else "image"
            self._name, self._bar = name, create_progress_bar(None, unit, unit_scale=is_download)
        self._bar.total = total or None
        self._bar.update(count - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Print the library's log messages, such as the notice that it is compiling."""
    logger, handler = logging.getLogger("nunn"), logging.StreamHandler(sys.stderr)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
