"""The syntax of the options for events: named tables, windows and times."""

import glob
import os
import re
from collections.abc import Mapping, Sequence

from banditstats.errors import InputError
from banditstats.options.syntax import Syntax, UnrepresentableError, format_each
lazy from banditstats.metrics.naming import parse_window
lazy from banditstats.metrics.windows import WindowChoice, shorten_window, to_window

_NAMED_PATH = re.compile(r"(?P<name>[^=/\\]+)=(?P<path>.+)")


def _split_named_path(text: str) -> tuple[str, str]:
    """Return the name, which may be empty, and the path. A Hive partition such as day=1 is only a path."""
    match = _NAMED_PATH.fullmatch(text)
    if match is None or os.path.exists(text) or next(glob.iglob(text, recursive=True), None):
        return "", text
    return match["name"], match["path"]


def parse_event_tables(arguments: Sequence[str]) -> str | list[str] | dict[str, str | list[str]]:
    """Convert the arguments of `--events`, each FILE or NAME=FILE, to the keyword `events`."""
    paths_by_name: dict[str, list[str]] = {}
    for name, path in map(_split_named_path, arguments):
        paths_by_name.setdefault(name, []).append(path)
    tables = {name: paths[0] if len(paths) == 1 else paths for name, paths in paths_by_name.items()}
    if "" in tables and len(tables) > 1:
        raise InputError(
            f"--events has named tables, but {paths_by_name[''][0]!r} has no name. Write each as NAME=FILE."
        )
    return tables.get("", tables)


def _format_event_tables(events: object) -> list[str]:
    if not isinstance(events, Mapping):
        return format_each(events)
    arguments = []
    for name, paths in events.items():
        for path in format_each(paths):
            if _split_named_path(f"{name}={path}") != (name, path):
                raise UnrepresentableError(name)
            arguments.append(f"{name}={path}")
    return arguments


def _convert_paths_to_text(events: object) -> object:
    if isinstance(events, Mapping):
        return {name: _convert_paths_to_text(paths) for name, paths in events.items()}
    if isinstance(events, list | tuple):
        return list(map(_convert_paths_to_text, events))
    return os.fspath(events) if isinstance(events, os.PathLike) else events


def _format_event_tables_source(events: object) -> str:
    return repr(_convert_paths_to_text(events))


def _parse_window_option(text: str) -> object:
    return parse_window(f"({text})" if "," in text and not text.startswith(("(", "[")) else text)


def _format_window(window: WindowChoice) -> list[str]:
    return [",".join(format_each(shorten_window(to_window(window))))]


def _format_window_source(window: WindowChoice) -> str:
    return repr(shorten_window(to_window(window)))


def _format_time_source(time: object) -> str:
    """Return a literal, since the repr of a date needs an import."""
    return repr(time) if type(time) in (int, float) else repr(str(time))


EVENT_TABLES = Syntax(format=_format_event_tables, format_python=_format_event_tables_source)
WINDOW = Syntax(_parse_window_option, _format_window, _format_window_source)
TIME = Syntax(format_python=_format_time_source)
