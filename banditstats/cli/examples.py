"""The corrected command that follows an error message."""

from banditstats.cli.parser import UsageError, parse_arguments
from banditstats.errors import ArbitraryChoiceError, InputError
from banditstats.options.declaration import Command
from banditstats.options.invocation import format_options, join_command
from banditstats.options.syntax import UnrepresentableError

_PLACEHOLDERS = ("COLUMN", "NAME")


def _remove_option(arguments: list[str], flag: str) -> list[str] | None:
    """Return `arguments` without `flag` and its value. None if it repeats, as either value may be wrong."""
    indices = [index for index, argument in enumerate(arguments) if argument.partition("=")[0] == flag]
    if not indices:
        return arguments
    if len(indices) > 1:
        return None
    [index] = indices
    argument_count = 1 if "=" in arguments[index] else 2
    return arguments[:index] + arguments[index + argument_count :]


def _has_plausible_cure(error: InputError) -> bool:
    if not error.cure or isinstance(error, ArbitraryChoiceError):
        return False
    return not any(value in _PLACEHOLDERS for value in error.cure.values())


def build_example_command(command: Command, arguments: list[str], error: InputError) -> str | None:
    """Return `arguments` corrected by `error.cure`, or None if that is not a plausible command."""
    if not _has_plausible_cure(error):
        return None
    end_index = arguments.index("--") if "--" in arguments else len(arguments)
    kept_arguments = arguments[:end_index]
    for keyword, value in error.cure.items():
        option = command.find_option(keyword)
        if option is None or option.repeat == "merge" or isinstance(value, bool):
            continue
        remaining_arguments = _remove_option(kept_arguments, option.all_flags[0])
        if remaining_arguments is None:
            return None
        kept_arguments = remaining_arguments
    try:
        corrected_arguments = [*kept_arguments, *format_options(command, error.cure), *arguments[end_index:]]
        parse_arguments(corrected_arguments)
    except UnrepresentableError, UsageError:
        return None
    return join_command(corrected_arguments)
