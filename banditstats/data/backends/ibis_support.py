"""Which Ibis tables and connections are supported, and how their errors are reported."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from banditstats.errors import InputError

AGGREGATING_BACKENDS = ("duckdb", "postgres", "pyspark")  # run the translated queries themselves
EMBEDDED_BACKENDS = ("duckdb", "polars", "sqlite")  # run in this process, so their columns can be copied


@contextlib.contextmanager
def convert_backend_errors(description: str) -> Iterator[None]:
    """Raise any exception of Ibis, sqlglot or a driver as an `InputError` about the table `description`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each driver has exception classes of its own
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"{description} cannot be read: {reason}") from error


def get_supported_backend(table: Any) -> Any:
    """Return the connection of an Ibis table without running a query, or raise `InputError`."""
    with convert_backend_errors("The Ibis table"):
        backend = table.get_backend()
    supported = sorted({*AGGREGATING_BACKENDS, *EMBEDDED_BACKENDS})
    if backend.name not in supported:
        raise InputError(
            f"The Ibis backend {backend.name!r} is not supported; {', '.join(supported)} are. Select the"
            " columns in use and pass table.to_pyarrow(), or export them with table.to_parquet(path)."
        )
    return backend


def describe_table(table: Any) -> str:
    """Return the table's name for messages and reports, which never includes connection details."""
    name = getattr(table.op(), "name", None)
    description = f"The {table.get_backend().name} table"
    return f"{description} {name}" if name else description


def is_ibis_database_table(source: object) -> bool:
    """Return whether `source` is an Ibis table in a database. An in-memory one is read as an Arrow table."""
    ibis = sys.modules.get("ibis")
    # Another package is also named ibis, and has no tables.
    if ibis is None or not hasattr(ibis, "Table") or not isinstance(source, ibis.Table):
        return False
    operations = ibis.expr.operations
    database_operations = (operations.DatabaseTable, operations.SQLQueryResult, operations.UnboundTable)
    return bool(source.op().find(database_operations))
