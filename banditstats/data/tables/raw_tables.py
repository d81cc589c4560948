"""Read the tables and matrices that another program wrote, with their labels and row names."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from banditstats.data.aliases import ROW_NAME_HEADERS
from banditstats.data.options import FileOptions
from banditstats.data.provenance import Provenance
from banditstats.data.read_errors import convert_read_errors
from banditstats.data.sources import r_files
from banditstats.data.sources.dispatch import read_source
from banditstats.data.sources.duplicates import validate_no_named_copies
from banditstats.data.sources.files import SourceSet
from banditstats.data.sources.source_table import SourceContext, SourceTable, create_placeholder_table
from banditstats.data.tables.raw_columns import read_raw_columns
from banditstats.errors import InputError, format_quoted_list, validate_choice
lazy from banditstats.data.sources.r_objects import RFile, RTable, read_r_file

_DEFAULT_LABEL = "Runs"


class RawTable(NamedTuple):
    """A table whose columns have no roles yet.

    Attributes:
        name: The name in messages.
        label: The key in a dict or an R list, or else the stem of the file name.
        frame: The values, with any row names as the index.
    """

    name: str
    label: str
    frame: pd.DataFrame


class _ReadResult(NamedTuple):
    tables: list[RawTable]
    paths: list[Path]  # the files that were read


def _select_r_tables(path: Path, r_file: RFile, requested_table: str | None) -> dict[str, RTable]:
    """Return all tables of one R object. Among several objects of a workspace, one must be requested."""
    tables = r_file.tables
    object_names = list(dict.fromkeys(name.partition("$")[0] for name in tables))
    if requested_table is not None and "" not in tables:
        prefix = validate_choice("table", requested_table, dict.fromkeys([*object_names, *tables]))
        return {name: table for name, table in tables.items() if f"{name}$".startswith(f"{prefix}$")}
    if r_file.is_workspace and len(object_names) > 1:
        raise InputError(
            f"{path} has the tables {format_quoted_list(object_names)}. Name the runs with table, or save a"
            " named list of them.",
            table=object_names[0],
        )
    return tables


def _read_r_file(path: Path, options: FileOptions) -> list[RawTable]:
    with convert_read_errors([create_placeholder_table(str(path))]):
        r_file = read_r_file(str(path), path, options.encoding)
    raw_tables = []
    for table_name, table in _select_r_tables(path, r_file, options.table).items():
        # In a workspace, the list element results$ucb has the label ucb.
        element_name = table_name.partition("$")[2] if r_file.is_workspace else ""
        name = f"{path} ({table_name})" if table_name else str(path)
        raw_tables.append(
            RawTable(name=name, label=element_name or table_name or path.stem, frame=table.frame)
        )
    return raw_tables


def _read_source_table(context: SourceContext, table: SourceTable) -> RawTable:
    columns = read_raw_columns(context, table)
    frame = pd.DataFrame(dict(enumerate(columns))).set_axis(table.header, axis=1)  # names may repeat
    return RawTable(name=table.name, label=table.label or _DEFAULT_LABEL, frame=frame.dropna(how="all"))


def _read_source_set(context: SourceContext, source_set: SourceSet) -> _ReadResult:
    # Deterministic strategies can give identical runs, so equal content alone is no error.
    validate_no_named_copies(context.database, source_set.tables)
    tables = [_read_source_table(context, table) for table in source_set.tables]
    return _ReadResult(tables, source_set.paths)


def _convert_frame(source: pd.DataFrame | pd.Series) -> RawTable:
    frame = pd.DataFrame(source)
    if all(frame.index.names):  # a named index is a column, such as the step
        frame = frame.reset_index()
    return RawTable(name="The table", label=_DEFAULT_LABEL, frame=frame)


def _convert_matrix(source: object) -> RawTable:
    try:
        frame = pd.DataFrame(np.asarray(source, float))
    except (TypeError, ValueError) as error:
        raise InputError(
            "A matrix of runs must hold numbers, with a row for each step and a column for each repetition,"
            " all of one length. For several strategies, pass a dict of label to matrix."
        ) from error
    return RawTable(name="The matrix", label=_DEFAULT_LABEL, frame=frame)


def _read_labelled_sources(
    sources: Mapping[object, object], header_keys: Collection[str], options: FileOptions
) -> _ReadResult:
    combined = _ReadResult(tables=[], paths=[])
    for label, source in sources.items():
        tables, paths = _read_tables(source, header_keys, options)
        if len(tables) != 1:
            raise InputError(f"The runs of {label!r} must be one matrix or table, got {len(tables)}.")
        combined.tables.append(
            RawTable(name=f"The table of {label!r}", label=str(label), frame=tables[0].frame)
        )
        combined.paths.extend(paths)
    return combined


def _is_r_file(path: Path) -> bool:
    return path.suffix.lower() in r_files.R_SUFFIXES and path.is_file()


def _read_tables(source: Any, header_keys: Collection[str], options: FileOptions) -> _ReadResult:
    if isinstance(source, Mapping):
        return _read_labelled_sources(source, header_keys, options)
    if isinstance(source, pd.DataFrame | pd.Series):
        return _ReadResult([_convert_frame(source)], paths=[])
    items = source if isinstance(source, list | tuple) else [source]
    if all(isinstance(item, str | os.PathLike) for item in items):
        paths = list(map(Path, items))
        if paths and all(map(_is_r_file, paths)):  # unlike a log, runs may be several tables of one file
            return _ReadResult([table for path in paths for table in _read_r_file(path, options)], paths)
    elif isinstance(source, np.ndarray | list | tuple):
        return _ReadResult([_convert_matrix(source)], paths=[])
    return read_source(source, _read_source_set, header_keys, options)


def _move_row_names_to_index(table: RawTable) -> RawTable:
    frame = table.frame
    if frame.empty:
        raise InputError(f"{table.name} is empty.")
    if frame.columns[0] in ROW_NAME_HEADERS:
        row_names = frame.iloc[:, 0].to_numpy()
        frame = frame.iloc[:, 1:].set_axis(row_names)
    return table._replace(frame=frame.rename(columns=str))


def _compute_digest(tables: Sequence[RawTable]) -> int:
    columns = (column.to_numpy() for table in tables for _, column in table.frame.items())
    return sum(int(pd.util.hash_array(column).sum()) for column in columns) % 2**64


def read_raw_tables(
    source: Any, header_keys: Collection[str], options: FileOptions
) -> tuple[list[RawTable], Provenance]:
    """Return the tables in `source`, and their provenance.

    Args:
        source: A matrix, a table, one or several paths, or a dict of label to one of those.
        header_keys: Normalized column names that identify the header row of a file.
        options: How to read files.
    """
    tables, paths = _read_tables(source, header_keys, options)
    if not tables:
        raise InputError("The dict of runs is empty. Give each strategy's matrix under its label.")
    tables = list(map(_move_row_names_to_index, tables))
    if paths and not isinstance(source, Mapping):
        return tables, Provenance.from_source(source, paths)
    return tables, Provenance.from_source(None, paths)._replace(digest=_compute_digest(tables))
