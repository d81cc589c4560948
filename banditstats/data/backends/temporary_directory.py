"""A temporary directory for copies of the user's data, which is deleted even if a signal ends the process."""

import contextlib
import ctypes
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

# Those that terminate by default and that terminals, schedulers and resource limits send.
_SIGNAL_NAMES = (
    "SIGTERM",
    "SIGHUP",
    "SIGINT",
    "SIGQUIT",
    "SIGALRM",
    "SIGUSR1",
    "SIGUSR2",
    "SIGXCPU",
    "SIGBREAK",
)

# signal.getsignal does not see handlers that C code installed, as faulthandler and an embedded R do.
_get_os_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))


def _find_unhandled_signals() -> list[int]:
    """Return the terminating signals that have their default action. Only the main thread may handle any."""
    if threading.current_thread() is not threading.main_thread():
        return []
    numbers = [getattr(signal, name) for name in _SIGNAL_NAMES if hasattr(signal, name)]
    return [number for number in numbers if _get_os_handler(number) is None]  # SIG_DFL is the null pointer


@contextlib.contextmanager
def create_temporary_directory() -> Iterator[str]:
    """Yield the path. A terminating signal unwinds the stack, and takes effect after the deletion."""
    signal_numbers = _find_unhandled_signals()
    received_signals: list[int] = []

    def handle_signal(number: int, frame: object) -> None:
        received_signals.append(number)
        # A closing terminal sends SIGHUP twice, and the second must not interrupt the cleanup.
        if len(received_signals) == 1:
            raise SystemExit(128 + number)

    directory = tempfile.TemporaryDirectory(prefix="banditstats-")
    try:
        with directory as path:
            for number in signal_numbers:
                signal.signal(number, handle_signal)
            yield path
    finally:
        if received_signals and Path(directory.name).exists():  # the signal interrupted the deletion itself
            shutil.rmtree(directory.name, ignore_errors=True)
        for number in signal_numbers:
            signal.signal(number, signal.SIG_DFL)
        if received_signals:
            signal.raise_signal(received_signals[0])
