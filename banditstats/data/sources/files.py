"""From paths, globs and directories to the set of tables that make up a log."""

import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from banditstats.data.names import normalize_name
from banditstats.data.sources import table_formats
from banditstats.data.sources.data_source import FilePath
from banditstats.data.sources.discovery import Selection, find_files
from banditstats.data.sources.file_formats import FileReader, add_partition_columns, has_data_suffix
from banditstats.data.sources.source_table import SourceContext, SourceTable
from banditstats.errors import InputError, format_quoted_list

_MIN_SHARED_COLUMNS = 2  # for a file without a data suffix to count as part of the log


class SourceSet(NamedTuple):
    """The tables of one source.

    Attributes:
        tables: The tables, in reading order.
        paths: The user's files that were read.
        skipped_names: The names of files and sheets that were found and not read.
    """

    tables: list[SourceTable]
    paths: list[Path]
    skipped_names: list[str]

    def list_unused_names(self) -> list[str]:
        """Return the names of the files and sheets that were skipped or have no rows."""
        return [*self.skipped_names, *(table.name for table in self.tables if not table.estimated_row_count)]


def _select_files(locations: Sequence[FilePath]) -> dict[Path, Selection]:
    """Return the files at all `locations`, each once however many paths lead to it."""
    first_paths: dict[Path, Path] = {}
    selections: dict[Path, Selection] = {}
    for location in locations:
        for path, selection in find_files(location).items():
            first_path = first_paths.setdefault(path.resolve(), path)
            selections[first_path] = max(selection, selections.get(first_path, selection))
    return selections


def _open_if_similar(context: SourceContext, path: Path, header_keys: Collection[str]) -> list[SourceTable]:
    """Return the tables of a file with an unknown suffix if their headers resemble the log's."""
    try:
        tables = FileReader(context).open_file(str(path), path)
    except InputError:
        return []
    shared_keys = (set(map(normalize_name, table.header)).intersection(header_keys) for table in tables)
    return tables if all(len(keys) >= _MIN_SHARED_COLUMNS for keys in shared_keys) else []


def _open_selected(
    context: SourceContext, reader: FileReader, selections: Mapping[Path, Selection]
) -> dict[Path, list[SourceTable]]:
    """Return the tables of each selected file that belongs to the log."""
    known_tables = {
        path: reader.open_file(str(path), path)
        for path, selection in selections.items()
        if selection is Selection.EXPLICIT or has_data_suffix(path)
    }
    known_keys = {normalize_name(name) for tables in known_tables.values() for name in tables[0].header}
    header_keys = (known_keys - {""}) or context.header_keys
    tables_by_path = {
        path: known_tables.get(path) or _open_if_similar(context, path, header_keys) for path in selections
    }
    return {path: tables for path, tables in tables_by_path.items() if tables}


def _warn_hidden(names: Sequence[str]) -> None:
    """Warn of unread hidden files, since `audit` and `Agent.from_log` have no `missing` check."""
    if names:
        warnings.warn(
            f"Hidden files or sheets were not read: {format_quoted_list(names)}. To read them, list the files"
            " explicitly, or name the sheets with sheet.",
            stacklevel=2,
        )


def open_files(context: SourceContext, locations: Sequence[FilePath]) -> SourceSet:
    """Return the tables at `locations`: paths, globs, directories, or one pipe."""
    reader = FileReader(context)
    if len(locations) == 1 and (locations[0] == "-" or Path(locations[0]).is_fifo()):
        return SourceSet(reader.open_pipe(locations[0]), paths=[], skipped_names=[])

    selections = _select_files(locations)
    candidates = {
        path: selection for path, selection in selections.items() if selection >= Selection.DISCOVERED
    }
    if special_paths := [path for path in candidates if not path.is_file()]:
        raise InputError(f"{special_paths[0]} is not a regular file. Save the log to a file first.")
    is_single_file = list(candidates) == [Path(locations[0])]
    if not is_single_file:
        table_formats.validate_directories(list(candidates))

    tables_by_path = _open_selected(context, reader, candidates)
    skipped_paths = [path for path in selections if path not in tables_by_path]
    skipped_names = list(map(str, skipped_paths))
    if not tables_by_path:
        raise InputError(
            f"No log file found at {os.fspath(locations[0])!r}. Check the path, or pass one of these"
            f" explicitly: {format_quoted_list(skipped_names)}."
        )
    hidden_names = [
        str(path) for path in skipped_paths if selections[path] is Selection.HIDDEN and has_data_suffix(path)
    ]
    _warn_hidden([*hidden_names, *reader.hidden_names])

    tables = [
        table if is_single_file else add_partition_columns(table, path)
        for path, file_tables in tables_by_path.items()
        for table in file_tables
    ]
    return SourceSet(tables, paths=list(tables_by_path), skipped_names=[*skipped_names, *reader.hidden_names])
