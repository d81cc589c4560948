"""List the files behind a path, a directory or a glob."""

import enum
import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import NoReturn

from banditstats.data.names import get_natural_sort_key
from banditstats.data.sources.database_files import is_sidecar_file
from banditstats.errors import InputError

MAX_FILES = 100_000

# What operating systems, editors and data tools write beside a log. It holds none of the log's rows.
_METADATA_NAME_PATTERN = re.compile(
    r"_SUCCESS|_metadata|_common_metadata|_spark_metadata|_(started|committed)_\w+|\..*\.crc"
    r"|\.DS_Store|\._.*|__MACOSX|~\$.*|\.~lock\..*"
    r"|\.git(ignore|keep|attributes)?|\.venv|__pycache__|\.ipynb_checkpoints|\.Rhistory|\.Rproj\.user"
)


class Selection(enum.IntEnum):
    """How a file was reached. If it was reached in several ways, the highest value applies."""

    HIDDEN = 1  # reported, and not read
    UNVISITED = 2  # a directory that was not entered, or a broken link; also reported
    DISCOVERED = 3  # in a directory, where it may be a note or a report
    EXPLICIT = 4  # by its path or by a glob


def is_metadata(relative_path: PurePath) -> bool:
    """Return whether a component is a metadata file or directory, such as _SUCCESS or .git."""
    return any(map(_METADATA_NAME_PATTERN.fullmatch, relative_path.parts))


def is_hidden(relative_path: PurePath) -> bool:
    """Return whether a component starts with "." or "_". A partition such as _day=1 is not hidden."""
    directories = [name for name in relative_path.parent.parts if name != ".." and "=" not in name]
    return any(name.startswith((".", "_")) for name in (*directories, relative_path.name))


def _is_auxiliary_file(path: Path) -> bool:
    return bool(_METADATA_NAME_PATTERN.fullmatch(path.name) or is_sidecar_file(path))


def _raise_listing_error(error: OSError) -> NoReturn:
    raise InputError(f"The directory {error.filename} cannot be listed: {error.strerror}.") from error


def _walk_directory(root: Path) -> Iterator[tuple[Path, Selection]]:
    for directory, subdirectories, names in root.walk(on_error=_raise_listing_error):
        # Such as lost+found on a mounted volume: the caller reports it, and reads the rest.
        unreadable = [name for name in subdirectories if not os.access(directory / name, os.R_OK | os.X_OK)]
        yield from ((directory / name, Selection.UNVISITED) for name in unreadable)
        subdirectories[:] = [
            name for name in subdirectories if name not in unreadable and not is_metadata(PurePath(name))
        ]
        for path in (directory / name for name in names):
            if _is_auxiliary_file(path):
                continue
            if path.is_file():
                yield path, Selection.HIDDEN if is_hidden(path.relative_to(root)) else Selection.DISCOVERED
            elif not (path.is_dir() and path.resolve().is_relative_to(root.resolve())):
                yield path, Selection.UNVISITED


def _expand_glob(pattern: Path) -> Iterator[tuple[Path, Selection]]:
    matches = [Path(match) for match in glob.glob(str(pattern), recursive=True)]
    visited = {parent for path in matches for parent in path.parents}
    for path in matches:
        if _is_auxiliary_file(path) or path in visited:
            continue
        yield path, Selection.EXPLICIT if path.is_file() else Selection.UNVISITED


def find_files(location: str | os.PathLike[str]) -> dict[Path, Selection]:
    """Return the files at `location`, in natural order."""
    if re.match(r"[a-z][a-z\d+]+://", os.fspath(location)):  # the message omits it, as it may hold a password
        raise InputError(
            "A log cannot be a URL. Download the file, or for a database pass a table of an Ibis connection."
        )
    path = Path(location).expanduser()
    if path.is_dir():
        selections = dict(_walk_directory(path))
    elif path.exists():
        selections = {path: Selection.EXPLICIT}
    else:
        selections = dict(_expand_glob(path))
    if not selections:
        raise InputError(f"No log file found at {str(location)!r}. Check the path.")
    if len(selections) > MAX_FILES:
        raise InputError(f"{location} has {len(selections):,} files, and the limit is {MAX_FILES:,}.")
    return dict(sorted(selections.items(), key=lambda item: get_natural_sort_key(str(item[0]))))
