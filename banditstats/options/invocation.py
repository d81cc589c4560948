"""Format keyword arguments as a command line or as a Python call, by the declarations of their options."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence

from banditstats.options.commands import COMMANDS_BY_FUNCTION
from banditstats.options.declaration import Command, Option
from banditstats.options.syntax import UnrepresentableError
from banditstats.results import VariableName

_SPECIAL_IN_DOUBLE_QUOTES = frozenset('"$`\\!')


def _iterate_non_default(command: Command, settings: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """Yield the items of `settings` that are neither None nor the declared default."""
    for keyword, value in settings.items():
        option = command.find_option(keyword)
        default = option.default if option else None
        if value is not None and (default is None or value != default):
            yield keyword, value


def _format_option(option: Option, value: object) -> list[str]:
    flag = option.all_flags[0]
    if value is True:
        return [flag]
    if value is False:
        return [option.negation.flag] if option.negation else []
    arguments = []
    for text in option.syntax.format(value):
        # As a separate argument, a value that starts with a dash would be parsed as a flag.
        arguments += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return arguments


def format_options(command: Command, settings: Mapping[str, object]) -> list[str]:
    """Return `settings` as arguments of `command`.

    Raises:
        UnrepresentableError: If the command has no option for a keyword, or no syntax for a value.
    """
    arguments = []
    for keyword, value in _iterate_non_default(command, settings):
        option = command.find_option(keyword)
        if option is None or isinstance(value, VariableName):
            raise UnrepresentableError(keyword)
        arguments += _format_option(option, value)
    return arguments


def _quote_argument(argument: str) -> str:
    """Quote `argument` for a POSIX shell. Double quotes are more legible around single ones."""
    if "'" in argument and _SPECIAL_IN_DOUBLE_QUOTES.isdisjoint(argument):
        return f'"{argument}"'
    return shlex.quote(argument)


def join_command(arguments: Iterable[str]) -> str:
    """Return the shell command that runs banditstats with `arguments`."""
    return " ".join(map(_quote_argument, ["banditstats", *arguments]))


def format_command(command: Command, paths: Sequence[str], settings: Mapping[str, object]) -> str:
    """Return the shell command with `paths` as its positional arguments and `settings` as its options."""
    options = format_options(command, settings)
    if any(path.startswith("-") and path != "-" for path in paths):
        return join_command([command.name, *options, "--", *paths])
    return join_command([command.name, *paths, *options])


def format_python_call(function_name: str, arguments: Iterable[str], settings: Mapping[str, object]) -> str:
    """Return a call of a public function on the source text `arguments`, with `settings` as keywords."""
    command = COMMANDS_BY_FUNCTION[function_name]
    sources = list(arguments)
    for keyword, value in _iterate_non_default(command, settings):
        if option := command.find_option(keyword):
            sources.append(f"{option.python_keyword or keyword}={option.syntax.format_python(value)}")
        else:
            sources.append(f"{keyword}={value!r}")
    return f"bs.{function_name}({', '.join(sources)})"
