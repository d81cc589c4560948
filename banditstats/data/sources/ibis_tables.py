"""Ibis tables as source tables: queried in their database, or copied from a database in this process."""

import dataclasses
from typing import Any

from banditstats.data.backends.ibis_backend import IbisBackend
from banditstats.data.backends.ibis_support import (
    EMBEDDED_BACKENDS,
    convert_backend_errors,
    describe_table,
    get_supported_backend,
)
from banditstats.data.sources.database_worker import write_sqlite_rows
from banditstats.data.sources.databases import copy_sqlite_table
from banditstats.data.sources.frames import open_table
from banditstats.data.sources.source_table import NUMBER_PREFIX, SourceContext, SourceTable
from banditstats.errors import InputError


def open_ibis_table(backend: IbisBackend, table: Any) -> SourceTable:
    """Return a table whose rows stay in the database of `backend`."""
    relation, types = backend.register(table)
    [(row_count,)] = backend.fetch_rows(f"SELECT count(*) FROM {relation}")
    nested_columns = tuple(name for name in table.columns if table[name].type().is_nested())
    return SourceTable(
        describe_table(table),
        relation,
        tuple(table.columns),
        types,
        row_count,
        nested_columns=nested_columns,
        has_row_order=False,
    )


def _copy_sqlite_table(context: SourceContext, table: Any, name: str) -> SourceTable:
    """Copy the values as stored, since an SQLite column may hold other types than it declares."""
    backend = table.get_backend()

    def export_query(query: str, output_path: str) -> None:
        with convert_backend_errors(name):
            write_sqlite_rows(backend.raw_sql(query), output_path, NUMBER_PREFIX)

    source = f"({backend.compile(table)})"
    row_count = int(table.count().execute())
    return copy_sqlite_table(
        context, name, source, table.columns, row_count, export_query, has_row_order=False
    )


def copy_embedded_table(context: SourceContext, table: Any) -> SourceTable:
    """Copy the columns in use of a table on one of `EMBEDDED_BACKENDS` to the private database."""
    backend = get_supported_backend(table)
    name = describe_table(table)
    if backend.name not in EMBEDDED_BACKENDS:
        raise InputError(
            f"{name} is joined inside its database, so log and events must be tables of the same Ibis"
            " connection object. Take both from one connection, or pass table.to_pyarrow()."
        )
    with convert_backend_errors(name):
        if backend.name == "sqlite":
            return _copy_sqlite_table(context, table, name)
        compiled = backend.compile(table)
        frame = compiled if backend.name == "polars" else backend.con.sql(compiled)
        return dataclasses.replace(open_table(context, frame, name), has_row_order=False)
