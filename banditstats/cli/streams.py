"""Standard output and standard error. This module is imported for `--help`, so it must not load NumPy."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator
lazy import logging

from banditstats.errors import InputError
lazy from banditstats.formatting import escape_control_characters


def configure_encoding() -> None:
    """Write UTF-8 to both streams, whatever the locale."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def discard_stdout() -> None:
    """Redirect standard output to the null device, so that the flush at exit cannot fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def write_stdout(text: str) -> None:
    """Write and flush `text`. Any write error but a closed pipe becomes an `InputError`."""
    try:
        print(text, end="", flush=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        discard_stdout()
        raise InputError(f"Cannot write to standard output: {error.strerror}.") from error


def _escape_lines(text: str) -> str:
    return "\n".join(map(escape_control_characters, text.split("\n")))


def print_error(message: str) -> None:
    """Print `message` to standard error, with control characters other than newlines escaped."""
    print("Error:", _escape_lines(message), file=sys.stderr)


def _add_escaped_message(record: logging.LogRecord) -> bool:
    # A logged query contains column names and labels from the user's data.
    record.escaped_message = _escape_lines(record.getMessage())
    return True


@contextlib.contextmanager
def log_to_stderr(*, is_enabled: bool) -> Iterator[None]:
    """Print the records of all `banditstats` loggers to standard error while the context is active."""
    if not is_enabled:
        yield
        return
    handler = logging.StreamHandler(sys.stderr)
    handler.addFilter(_add_escaped_message)
    handler.setFormatter(
        logging.Formatter("%(asctime)s.%(msecs)03d %(name)s: %(escaped_message)s", "%H:%M:%S")
    )
    logger = logging.getLogger("banditstats")
    previous_level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
