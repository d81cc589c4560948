"""The last section of a report: the command that reproduces it, the hash of its data, and the versions."""

import contextlib
import importlib.metadata
import platform
from collections.abc import Mapping

from banditstats.data.provenance import Provenance
from banditstats.options.commands import COMMANDS_BY_FUNCTION
from banditstats.options.invocation import format_command, format_python_call
from banditstats.options.syntax import UnrepresentableError
from banditstats.reporting.blocks import Block, Code, Facts, Heading
from banditstats.version import VERSION

_REPORTED_LIBRARIES = ("numpy", "pandas", "scipy", "numba", "duckdb")


def build_reproduction_command(
    function_name: str, settings: Mapping[str, object], origin: Provenance | None = None
) -> str:
    """Return the shell command that reproduces a result, or the Python call if no command can.

    Args:
        function_name: The public function that returned the result.
        settings: Its keyword arguments.
        origin: The provenance of its data, if it read any.
    """
    command = COMMANDS_BY_FUNCTION[function_name]
    paths = origin.arguments if origin else ()
    if origin and not paths and command.positional:
        # The data was an in-memory table, so the call refers to it by a variable name.
        return format_python_call(function_name, [command.positional.name], settings)
    with contextlib.suppress(UnrepresentableError):
        return format_command(command, paths, settings)
    return format_python_call(function_name, [repr(list(paths))] if paths else [], settings)


def _format_versions() -> str:
    versions = {"banditstats": VERSION, "Python": platform.python_version()}
    versions |= {library: importlib.metadata.version(library) for library in _REPORTED_LIBRARIES}
    return ", ".join(f"{name}\N{NO-BREAK SPACE}{version}" for name, version in versions.items())


def build_closing_blocks(command: str, origin: Provenance | None = None) -> list[Block]:
    """Return the section with the reproducing command, the name and hash of the data, and the versions."""
    facts = [("Data", "", origin.name), ("Hash", "", origin.compute_fingerprint())] if origin else []
    facts.append(("Versions", "", _format_versions()))
    return [Heading("Reproducing this report"), Code(command), Facts(facts)]
