"""Tables in DuckDB and SQLite files. One subprocess opens them read-only and copies the columns in use."""

import functools
import uuid
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from banditstats.data.backends.duckdb_backend import DuckDBBackend
from banditstats.data.sources import database_worker
from banditstats.data.sources.database_files import DatabaseWorker, start_worker
from banditstats.data.sources.delimited import build_csv_scan
from banditstats.data.sources.source_table import (
    MIXED_TYPE,
    NUMBER_PREFIX,
    SourceContext,
    SourceTable,
    alias_columns,
)
from banditstats.data.sources.table_selection import select_table
from banditstats.data.sql import quote_identifier, quote_literal
from banditstats.errors import InputError

_SAMPLE_ROWS = 5_000
_SQLITE_NO_LIMIT = -1

_workers: WeakKeyDictionary[DuckDBBackend, DatabaseWorker] = WeakKeyDictionary()


def _get_worker(backend: DuckDBBackend) -> DatabaseWorker:
    """Return the subprocess that serves every database file of `backend` until the backend closes."""
    if backend not in _workers:
        _workers[backend] = backend.exit_stack.enter_context(start_worker())
    return _workers[backend]


class _DuckDBFile:
    """A DuckDB file that only the subprocess opens."""

    def __init__(self, backend: DuckDBBackend, path: str) -> None:
        self._backend = backend
        self._path = path
        self._config = {**backend.settings, "temp_directory": str(backend.create_temporary_path(".tmp"))}
        # Views may refer to their catalog, which is named after the file, so a snapshot keeps that name.
        snapshot_directory = backend.create_temporary_path("")
        snapshot_directory.mkdir()
        self._snapshot_path = str(snapshot_directory / Path(path).name)

    def _run_query(self, query: str) -> Any:
        return _get_worker(self._backend).run_operation(
            database_worker.query_duckdb,
            path=self._path,
            query=query,
            snapshot_path=self._snapshot_path,
            config=self._config,
        )

    def list_tables(self) -> dict[str, str]:
        """Return the quoted identifier of each table and view, by its value for the option `table`."""
        rows = self._run_query(
            "SELECT table_schema, table_name FROM information_schema.tables"
            " WHERE table_catalog = current_database() ORDER BY ALL"
        )
        identifiers = {}
        for schema_name, table_name in rows:
            label = table_name if schema_name == "main" else f"{schema_name}.{table_name}"
            identifiers[label] = f"{quote_identifier(schema_name)}.{quote_identifier(table_name)}"
        return identifiers

    def count_rows(self, identifier: str) -> int:
        """Return the row count of the table `identifier`."""
        [(row_count,)] = self._run_query(f"SELECT count(*) FROM {identifier}")
        return int(row_count)

    def copy_result(self, query: str) -> str:
        """Return a relation in the backend that holds the result of `query`."""
        copy_path = self._backend.create_temporary_path(".duckdb")
        catalog = f"copy_{uuid.uuid4().hex}"
        self._run_query(
            f"ATTACH {quote_literal(str(copy_path))} AS {catalog} (READ_WRITE, STORAGE_VERSION 'latest');"
            f" CREATE TABLE {catalog}.copied AS {query}; DETACH {catalog}"
        )
        return f"{self._backend.attach(copy_path)}.copied"

    def copy_columns(self, identifier: str, column_indexes: Collection[int]) -> str:
        """Return a relation in the backend that holds these columns of the table `identifier`."""
        columns = ", ".join(f"#{index + 1} AS c{index}" for index in sorted(column_indexes))
        return self.copy_result(f"SELECT {columns} FROM {identifier}")


def _open_duckdb(context: SourceContext, name: str, path: str) -> SourceTable:
    file = _DuckDBFile(context.database, path)
    identifiers = file.list_tables()
    table_name = select_table(name, list(identifiers), context.options.table)
    identifier = identifiers[table_name]
    sample_relation = file.copy_result(f"FROM {identifier} LIMIT {_SAMPLE_ROWS}")
    row_count = file.count_rows(identifier)
    header, column_types, *_ = zip(
        *context.database.fetch_rows(f"DESCRIBE FROM {sample_relation}"), strict=True
    )
    return SourceTable(
        name=f"{name} ({table_name})",
        relation=alias_columns(sample_relation, len(header)),
        header=header,
        types=column_types,
        estimated_row_count=row_count,
        load_columns=functools.partial(file.copy_columns, identifier) if row_count > _SAMPLE_ROWS else None,
    )


def copy_sqlite_table(
    context: SourceContext,
    name: str,
    from_clause: str,
    header: Sequence[str],
    row_count: int,
    export_query: Callable[[str, str], object],
    *,
    has_row_order: bool,
) -> SourceTable:
    """Return a table that copies its columns in use from SQLite, which DuckDB reads only with a download.

    Args:
        context: The backend that receives the copy.
        name: The name in messages.
        from_clause: The table or subquery in SQLite.
        header: Its column names.
        row_count: Its row count.
        export_query: Takes a query and an output path, and writes the rows as `write_sqlite_rows` does.
        has_row_order: Whether the rows come in insertion order.
    """

    def copy_columns(column_indexes: Collection[int], row_limit: int = _SQLITE_NO_LIMIT) -> str:
        output_path = context.database.create_temporary_path(".csv")
        columns = ", ".join(
            quote_identifier(column) if index in column_indexes else "NULL"
            for index, column in enumerate(header)
        )
        export_query(f"SELECT {columns} FROM {from_clause} LIMIT {row_limit}", str(output_path))
        return build_csv_scan("\t", len(header)).build_relation([output_path], len(header))

    return SourceTable(
        name=name,
        relation=copy_columns(range(len(header)), row_limit=_SAMPLE_ROWS),
        header=tuple(header),
        types=(MIXED_TYPE,) * len(header),
        estimated_row_count=row_count,
        has_row_order=has_row_order,
        load_columns=copy_columns if row_count > _SAMPLE_ROWS else None,
    )


def _open_sqlite(context: SourceContext, name: str, path: str) -> SourceTable:
    worker = _get_worker(context.database)

    def run_query(query: str) -> Any:
        return worker.run_operation(database_worker.query_sqlite, path=path, query=query)

    def export_query(query: str, output_path: str) -> None:
        worker.run_operation(
            database_worker.export_sqlite,
            path=path,
            query=query,
            output_path=output_path,
            float_prefix=NUMBER_PREFIX,
        )

    # index_info lists a table's key only if the table is WITHOUT ROWID.
    has_rowid_by_table = dict(
        run_query(
            "SELECT name, type = 'table' AND NOT EXISTS (SELECT 1 FROM pragma_index_info(entry.name))"
            " FROM sqlite_master AS entry WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
        )
    )
    table_name = select_table(name, sorted(has_rowid_by_table), context.options.table)
    column_rows = run_query(
        f"SELECT name FROM pragma_table_xinfo({quote_literal(table_name)}) WHERE hidden != 1 ORDER BY cid"
    )
    [(row_count,)] = run_query(f"SELECT count(*) FROM {quote_identifier(table_name)}")
    return copy_sqlite_table(
        context,
        name=f"{name} ({table_name})",
        # A scan of a covering index would return the rows in the order of the index.
        from_clause=f"{quote_identifier(table_name)} NOT INDEXED",
        header=[column for (column,) in column_rows],
        row_count=row_count,
        export_query=export_query,
        has_row_order=bool(has_rowid_by_table[table_name]),
    )


def open_database(context: SourceContext, name: str, path: Path) -> SourceTable:
    """Return the selected table in the DuckDB or SQLite file `path`, which messages call `name`."""
    resolved_path = str(path.resolve())
    file_format = _get_worker(context.database).run_operation(
        database_worker.detect_format, path=resolved_path
    )
    if file_format is None:
        raise InputError(f"{name} cannot be read: it is neither a DuckDB nor an SQLite database.")
    open_file = _open_sqlite if file_format == "sqlite" else _open_duckdb
    return open_file(context, name, resolved_path)
