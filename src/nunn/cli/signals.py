"""Turns SIGINT, SIGTERM and SIGHUP into an exception, so that a run can save its model."""

import _thread
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

REDELIVERY_DELAY_SECONDS = 0.01
STOP_SIGNALS = [item for item in signal.Signals if item.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class SignalInterrupt(KeyboardInterrupt):
    def __init__(self, signal_number: int) -> None:
        name = signal.Signals(signal_number).name
        super().__init__("interrupted" if name == "SIGINT" else f"stopped by {name}")
        self.exit_code = 128 + signal_number  # The shell's convention.


def _defer_if_importing(signal_number: int, frame: FrameType | None) -> bool:
    """If `frame` is inside an import, deliver the signal again shortly, and return True.

    An exception there may be discarded, or reported as a broken installation of the library.
    """
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    if frame:
        # Not `threading`, whose locks the interrupted code may hold.
        _thread.start_new_thread(_redeliver_signal, (signal_number,))
    return frame is not None


def _redeliver_signal(signal_number: int) -> None:
    time.sleep(REDELIVERY_DELAY_SECONDS)
    if hasattr(signal, "pthread_kill"):  # This also interrupts a blocking system call.
        signal.pthread_kill(threading.main_thread().ident or 0, signal_number)
    else:
        signal.raise_signal(signal_number)


@contextmanager
def defer_sigint_during_imports() -> Iterator[None]:
    """Wraps a whole process. Afterwards, SIGINT is ignored while the interpreter exits."""

    def handle_sigint(signal_number: int, frame: FrameType | None) -> None:
        if not _defer_if_importing(signal_number, frame):
            raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, handle_sigint)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


class SignalHandler:
    """Ignores further signals during the cleanup after the first, which saves the model."""

    _is_ignoring = False

    def __call__(self, signal_number: int, frame: FrameType | None) -> None:
        is_cleaning_up = self._is_ignoring or isinstance(sys.exception(), SignalInterrupt)
        if not is_cleaning_up and not _defer_if_importing(signal_number, frame):
            raise SignalInterrupt(signal_number)

    @contextmanager
    def ignore_after(self) -> Iterator[None]:
        """Ignore all signals once this block has ended, for any reason."""
        try:
            yield
        finally:
            self._is_ignoring = True


@contextmanager
def raise_on_signals() -> Iterator[SignalHandler]:
    handler, previous_handlers = SignalHandler(), {}
    if threading.current_thread() is threading.main_thread():
        for signal_number in STOP_SIGNALS:
            if signal.getsignal(signal_number) != signal.SIG_IGN:  # As under nohup.
                previous_handlers[signal_number] = signal.signal(signal_number, handler)
    try:
        yield handler
    finally:
        for signal_number, previous in previous_handlers.items():
            signal.signal(signal_number, previous)
