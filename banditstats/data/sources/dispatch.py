"""Open any `DataSource` with the reader for its kind."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Callable, Collection, Iterator, Mapping

from banditstats.data.backends.duckdb_backend import connect
from banditstats.data.backends.ibis_backend import create_ibis_backend
from banditstats.data.backends.ibis_support import is_ibis_database_table
from banditstats.data.options import FileOptions, LogOptions
from banditstats.data.read_errors import IrregularFileError, convert_read_errors
from banditstats.data.sources.counts import open_counts, parse_count_arguments
from banditstats.data.sources.data_source import DEFAULT_TABLE_NAME, DataSource
from banditstats.data.sources.files import SourceSet, open_files
from banditstats.data.sources.frames import is_table, open_table
from banditstats.data.sources.ibis_tables import copy_embedded_table, open_ibis_table
from banditstats.data.sources.source_table import SourceContext, SourceTable, create_placeholder_table
from banditstats.errors import InputError

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def create_source_context(
    source: DataSource, options: FileOptions, header_keys: Collection[str]
) -> Iterator[SourceContext]:
    """Yield the backends for `source`. `header_keys` are the normalized names that identify a header row."""
    events = options.events if isinstance(options, LogOptions) else None
    ibis_backend = create_ibis_backend(source, events)
    with connect() as database:
        yield SourceContext(database, options, header_keys, ibis_backend)


def _open_single_table(context: SourceContext, source: DataSource) -> SourceTable | None:
    """Return the table for a source that is an object, or None for any other."""
    if context.ibis_backend:
        return open_ibis_table(context.ibis_backend, source)
    if is_ibis_database_table(source):
        return copy_embedded_table(context, source)
    if isinstance(source, Mapping):
        return open_counts(source)
    if is_table(source):
        with convert_read_errors([create_placeholder_table(DEFAULT_TABLE_NAME)]):
            return open_table(context, source)
    return None


def open_source(context: SourceContext, source: DataSource) -> SourceSet:
    """Return the tables of `source`."""
    if table := _open_single_table(context, source):
        return SourceSet([table], paths=[], skipped_names=[])
    items = source if isinstance(source, list | tuple) else [source]
    paths = [item for item in items if isinstance(item, str | os.PathLike)]
    if not paths or len(paths) < len(items):
        raise InputError(f"A log is a path, a glob, a directory or a table, got {type(source).__name__}.")
    if counts := parse_count_arguments(list(map(str, paths))):
        return SourceSet([open_counts(counts)], paths=[], skipped_names=[])
    return open_files(context, paths)


def _normalize_table(table: SourceTable) -> SourceTable:
    if table.copy_normalized is None:
        return table
    with convert_read_errors([table]):
        return dataclasses.replace(table.copy_normalized(), label=table.label)


def normalize_sources(sources: SourceSet) -> SourceSet | None:
    """Return `sources` with a normalized copy of each file that is read in place. None if there is none.

    DuckDB accepts irregular files only in a mode that would also drop ragged rows silently.
    """
    if not any(table.copy_normalized for table in sources.tables):
        return None
    # The error that led here quotes a line of the file, so it is not logged.
    logger.info("Retrying on a normalized copy: a file has irregular line endings, quotes or blank rows")
    return sources._replace(tables=list(map(_normalize_table, sources.tables)))


def read_source[T](
    source: DataSource,
    read_tables: Callable[[SourceContext, SourceSet], T],
    header_keys: Collection[str],
    options: FileOptions,
) -> T:
    """Return the result of `read_tables` on a source that is not a log, which `open_log` would read.

    `read_tables` is called a second time if a file must be normalized.
    """
    with create_source_context(source, options, header_keys) as context:
        sources = open_source(context, source)
        try:
            return read_tables(context, sources)
        except IrregularFileError:
            normalized_sources = normalize_sources(sources)
            if normalized_sources is None:
                raise
        return read_tables(context, normalized_sources)
