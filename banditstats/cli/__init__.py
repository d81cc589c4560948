"""The `banditstats` command.

The exit status is 0 for success, 1 for a failed audit or parity check, 2 for invalid input and 130 for an
interrupt.
"""

import gc
import sys
import warnings

from banditstats.cli.parser import UsageError, parse_arguments
from banditstats.cli.streams import (
    configure_encoding,
    discard_stdout,
    log_to_stderr,
    print_error,
    write_stdout,
)
from banditstats.errors import InputError
lazy from banditstats.cli.commands import run_command
lazy from banditstats.cli.examples import build_example_command

_INVALID_INPUT_STATUS = 2
_INTERRUPT_STATUS = 130
# A log of many experiments allocates many small objects and few reference cycles.
_GC_THRESHOLD = 100_000


def _print_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def _parse_and_run(arguments: list[str]) -> int:
    try:
        command, options = parse_arguments(arguments)
    except SystemExit:
        write_stdout("")  # argparse does not flush --help and --version
        raise
    gc.set_threshold(_GC_THRESHOLD)
    with warnings.catch_warnings(), log_to_stderr(is_enabled=options.pop("verbose", False)):
        warnings.showwarning = _print_warning
        try:
            return run_command(command, options)
        except InputError as error:
            example = build_example_command(command, arguments, error)
            print_error(f"{error} For example: {example}" if example else str(error))
            return _INVALID_INPUT_STATUS


def main(arguments: list[str] | None = None) -> int:
    """Run the command in `arguments`, by default those of the process, and return the exit status."""
    configure_encoding()
    try:
        return _parse_and_run(sys.argv[1:] if arguments is None else arguments)
    except (UsageError, InputError) as error:
        print_error(str(error))
        return _INVALID_INPUT_STATUS
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return _INTERRUPT_STATUS
    except BrokenPipeError:  # the consumer, such as head, has exited
        discard_stdout()
        return 0
