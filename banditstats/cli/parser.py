"""The argument parser, built from the declarations in `banditstats.options`. It never discards an option."""

import argparse
import functools
import itertools
import re
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from banditstats.errors import InputError
from banditstats.options.commands import COMMANDS
from banditstats.options.declaration import Command, Option
from banditstats.version import VERSION


class UsageError(Exception):
    """The arguments do not match the command's syntax."""


class ParsedArguments(NamedTuple):
    """A command, and the values of the options that were given, by name."""

    command: Command
    options: dict[str, Any]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See {self.prog} --help.")


class _StoreOnce(argparse.Action):
    """Store a value, and reject a different one for the same destination."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: Any, values: Any, option_string: str | None = None
    ) -> None:
        value = self.const if self.nargs == 0 else values
        previous_value = getattr(namespace, self.dest, value)
        if previous_value != value:
            parser.error(
                f"{option_string} sets {self.dest} to {value!r}, but an earlier option set it to"
                f" {previous_value!r}. It takes one value"
            )
        setattr(namespace, self.dest, value)


class _MergeMappings(argparse.Action):
    """Merge the dicts of a repeated option, and reject a second value for one key."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: Any, values: Any, option_string: str | None = None
    ) -> None:
        mapping = vars(namespace).setdefault(self.dest, {})
        for key, value in values.items():
            if mapping.setdefault(key, value) != value:
                parser.error(f"{option_string} maps {key!r} to both {mapping[key]!r} and {value!r}")


_ACTIONS_BY_REPEAT = {None: _StoreOnce, "append": "append", "extend": "extend", "merge": _MergeMappings}


def _parse_value(parse: Callable[[str], object], text: str) -> object:
    """Return `parse(text)`. argparse would replace the message of a `ValueError` with "invalid value"."""
    try:
        return parse(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"cannot parse {text!r}: {error}") from error


def _add_option(add_argument: Callable[..., object], option: Option) -> None:
    value_settings: dict[str, object] = {
        "type": functools.partial(_parse_value, option.syntax.parse),
        "metavar": option.metavar,
        "choices": option.choices,
    }
    if option.takes_value == "never":
        value_settings = {"nargs": 0, "const": True}
    elif option.takes_value == "optional":
        value_settings |= {"nargs": "?", "const": True}
    add_argument(
        *option.all_flags,
        dest=option.name,
        action=_ACTIONS_BY_REPEAT[option.repeat],
        required=option.is_required,
        help=option.help,
        **value_settings,
    )
    if negation := option.negation:
        add_argument(
            negation.flag, dest=option.name, action=_StoreOnce, nargs=0, const=False, help=negation.help
        )


def _add_command_arguments(parser: argparse.ArgumentParser, command: Command) -> None:
    if positional := command.positional:
        parser.add_argument(
            positional.name, nargs=positional.nargs, metavar=positional.metavar, help=positional.help
        )
    for group in command.groups:
        container = parser.add_argument_group(group.title) if group.title else parser
        for option in group.options:
            _add_option(container.add_argument, option)


def _build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="banditstats", description="Conclusions you can trust from A/B and bandit experiments."
    )
    parser.add_argument("--version", action="version", version=f"banditstats {VERSION}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")
    for command in COMMANDS.values():
        subparser = subparsers.add_parser(
            command.name,
            help=command.summary,
            description=f"{command.summary[0].upper()}{command.summary[1:]}.",
            argument_default=argparse.SUPPRESS,
        )
        _add_command_arguments(subparser, command)
    return parser


def _bind_bare_monitoring(arguments: list[str]) -> list[str]:
    """Give `--monitoring` the value 1 (True) unless a number follows, so that it cannot consume a path."""
    bound_arguments = []
    for argument, next_argument in itertools.zip_longest(arguments, arguments[1:], fillvalue=""):
        is_bare = argument == "--monitoring" and not re.fullmatch(r"[\d_.e]+", next_argument)
        bound_arguments.append("--monitoring=1" if is_bare else argument)
    return bound_arguments


def parse_arguments(arguments: list[str]) -> ParsedArguments:
    """Parse a command line without the program's name.

    Raises:
        UsageError: If `arguments` are invalid.
        SystemExit: After printing the help or the version.
    """
    parser = _build_parser()
    options = vars(parser.parse_args(_bind_bare_monitoring(arguments)))
    command_name = options.pop("command")
    if command_name is None:
        parser.print_help()
        parser.exit()
    return ParsedArguments(COMMANDS[command_name], options)
