"""The types with which options and commands are declared."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from banditstats.options.syntax import TEXT, Syntax


def _derive_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class Negation(NamedTuple):
    """A flag that sets an option to False."""

    flag: str
    help: str


class Option(NamedTuple):
    """A command-line option.

    Attributes:
        name: The keyword argument that it sets, which is also its key in a study file and in the settings of
            a result. An option that is absent from the command line is not passed.
        help: Its description in `--help`.
        syntax: The representations of its value.
        metavar: The placeholder for its value in `--help`.
        flags: Its flags, if they are not just `--name`. Reproducing commands use the first.
        takes_value: With "never" the flag sets True, as it does with "optional" if no value follows.
        repeat: How the values of a repeated flag are combined. By default, different values are an error.
        choices: The valid values, if they can be enumerated.
        negation: The flag that sets it to False.
        default: The function's default value, which reproducing commands omit.
        python_keyword: The keyword in a reproducing Python call, if it is not `name`.
        is_required: Whether the command needs it.
        is_input_path: Whether it names files that the command reads, and so must not overwrite.
    """

    name: str
    help: str
    syntax: Syntax = TEXT
    metavar: str | None = None
    flags: tuple[str, ...] = ()
    takes_value: Literal["always", "optional", "never"] = "always"
    repeat: Literal["append", "extend", "merge"] | None = None
    choices: tuple[str, ...] | None = None
    negation: Negation | None = None
    default: object = None
    python_keyword: str | None = None
    is_required: bool = False
    is_input_path: bool = False

    @property
    def all_flags(self) -> tuple[str, ...]:
        """The primary flag and its aliases."""
        return self.flags or (_derive_flag(self.name),)


def declare_switch(name: str, description: str) -> Option:
    """Return an option that `--name` sets to True and `--no-name` sets to False."""
    negation = Negation(f"--no-{name}", f"the opposite of --{name}")
    return Option(name, description, takes_value="never", negation=negation)


class Positional(NamedTuple):
    """A command's positional arguments. `nargs` has the meaning that it has in argparse."""

    name: str
    help: str
    nargs: Literal["?", "*", "+"]
    metavar: str | None = None
    is_input_path: bool = True


class OptionGroup(NamedTuple):
    """Options that `--help` lists together, under `title` or else under "options"."""

    options: Sequence[Option]
    title: str | None = None


class Command(NamedTuple):
    """A subcommand.

    Attributes:
        name: Its name on the command line.
        summary: Its description in `--help`.
        positional: Its positional arguments.
        groups: Its options.
        functions: The names of the public functions whose results it reproduces.
    """

    name: str
    summary: str
    positional: Positional | None
    groups: Sequence[OptionGroup]
    functions: tuple[str, ...] = ()

    def iterate_options(self) -> Iterator[Option]:
        """Yield the options of all groups."""
        for group in self.groups:
            yield from group.options

    def find_option(self, keyword: str) -> Option | None:
        """Return the option with the flag `--keyword`, or else the one named `keyword`, or else None."""
        flag = _derive_flag(keyword)
        matches = [option for option in self.iterate_options() if flag in option.all_flags]
        matches += [option for option in self.iterate_options() if option.name == keyword]
        return matches[0] if matches else None

    def list_input_names(self) -> list[str]:
        """Return the names of the arguments that hold input paths."""
        arguments: list[Option | Positional | None] = [self.positional, *self.iterate_options()]
        return [argument.name for argument in arguments if argument and argument.is_input_path]
