"""The backend for files and in-memory tables: a private DuckDB connection."""

import contextlib
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, override

import duckdb
import numpy as np

from banditstats.arrays import Array
from banditstats.data.backends.base import SqlBackend, log_query
from banditstats.data.backends.duckdb_pool import Settings, borrow_connection
from banditstats.data.backends.temporary_directory import create_temporary_directory
from banditstats.data.sql import quote_literal
from banditstats.workers import resolve_worker_count

_MAX_THREADS = 8
_MEGABYTES_PER_THREAD = 200  # beyond the limit, DuckDB spills to the temporary directory
_JOIN_MEMORY_FACTOR = 2.2
# The buffers of a query of this many characters, or of a table of this many columns, equal the default limit.
_BUFFER_FILLING_QUERY_LENGTH = 100_000
_BUFFER_FILLING_COLUMN_COUNT = 400
_MAX_UNRESERVED_BUFFER_RATIO = 0.5
_MAX_HASH = 2**64 - 2**11  # the largest float that fits a UBIGINT
_SIGNAL_POLL_SECONDS = 0.2
_INTERRUPT_POLL_SECONDS = 0.05


def _get_thread_count() -> int:
    return min(resolve_worker_count(None), _MAX_THREADS)


def _compute_megabytes(factor: float) -> float:
    return factor * _MEGABYTES_PER_THREAD * max(_get_thread_count(), 2)


def _build_settings(memory_factor: float = 1) -> Settings:
    return {
        "autoinstall_known_extensions": False,
        "memory_limit": f"{_compute_megabytes(memory_factor):.0f}MB",
        "threads": _get_thread_count(),
    }


def _fill_masked(column: Any) -> Array:
    fill_value: Any = None if column.dtype == object else np.nan
    filled: Array = np.where(column.mask, fill_value, column.data) if hasattr(column, "mask") else column
    return filled


class DuckDBBackend(SqlBackend):
    """A DuckDB connection with a temporary directory. `connect` creates one.

    Attributes:
        exit_stack: For resources that must be released before the connection and the directory are.
    """

    can_fetch_rows = True
    non_alphanumeric_pattern = r"[^\pL\pN]"

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, temporary_directory: Path, query_thread: Executor
    ) -> None:
        self.exit_stack = contextlib.ExitStack()
        self._connection = connection
        self._temporary_directory = temporary_directory
        self._query_thread = query_thread
        # Multiples of the default memory limit. The larger applies, so that neither lowers the other.
        self._buffer_memory_factor = 1.0
        self._join_memory_factor = 1.0

    @property
    def settings(self) -> Settings:
        """The configuration that a DuckDB connection in a subprocess must inherit."""
        return _build_settings(max(self._buffer_memory_factor, self._join_memory_factor))

    @override
    def fetch_rows(self, query: str) -> list[tuple[Any, ...]]:
        start_time = time.perf_counter()
        rows = self._execute(query, duckdb.DuckDBPyConnection.fetchall)
        log_query(query, start_time, len(rows))
        return rows

    @override
    def fetch_columns(self, query: str) -> list[Array]:
        return list(self.fetch_named_columns(query).values())

    def fetch_named_columns(self, query: str) -> dict[str, Array]:
        """Return the result of `query` as arrays, by column name."""
        start_time = time.perf_counter()
        columns = self._execute(query, duckdb.DuckDBPyConnection.fetchnumpy)
        log_query(query, start_time, max(map(len, columns.values())))
        return {name: _fill_masked(column) for name, column in columns.items()}

    @override
    def materialize(self, name: str, query: str, *, column_count: int = 0) -> str:
        self._reserve_buffers(column_count / _BUFFER_FILLING_COLUMN_COUNT)
        self.fetch_rows(f"CREATE OR REPLACE TEMP TABLE {name} AS {query}")
        return name

    @override
    def drop_tables(self, *names: str) -> None:
        if names:
            self.fetch_rows("".join(f"DROP TABLE IF EXISTS {name};" for name in names))

    @property
    @override
    def join_memory_bytes(self) -> float:
        return 1e6 * _compute_megabytes(_JOIN_MEMORY_FACTOR)

    @override
    @contextlib.contextmanager
    def configure_for_join(self) -> Iterator[None]:
        # Preserving the order of long tables would hold them in memory.
        self._connection.execute("SET preserve_insertion_order = false")
        self._join_memory_factor = _JOIN_MEMORY_FACTOR
        self._apply_memory_limit()
        try:
            yield
        finally:
            # A retry of the first pass needs the order again, for the row numbers in error messages.
            self._connection.execute("RESET preserve_insertion_order")
        self._join_memory_factor = 1
        self._apply_memory_limit()

    @override
    def build_id_text_sql(self, column: str) -> str:
        return f"{column}::VARCHAR"

    @property
    @override
    def unit_key_sql(self) -> str:
        # Ids are trimmed, so none starts with a space.
        return f"coalesce({self.build_id_text_sql('unit')}, ' ' || uuid()::VARCHAR)"

    @override
    def build_is_sampled_sql(self, text: str, fraction: float) -> str:
        return f"hash({text}) <= {int(fraction * _MAX_HASH)}::UBIGINT"

    @override
    def build_digest_sql(self, columns: Sequence[str]) -> str:
        # With 31 bits of each hash, the sum over four billion rows fits a BIGINT.
        return f"sum(hash({', '.join(columns)}) >> 33)::BIGINT"

    def create_temporary_path(self, suffix: str) -> Path:
        """Return an unused path in the temporary directory."""
        return self._temporary_directory / f"{uuid.uuid4().hex}{suffix}"

    def register(self, table: object) -> str:
        """Return the name of a new view of an in-memory table, which is not copied."""
        view = f"view_{uuid.uuid4().hex}"
        self._connection.register(view, table)
        return view

    def attach(self, path: Path | str) -> str:
        """Attach a DuckDB file read-only until the connection ends, and return its catalog's name."""
        catalog = f"catalog_{uuid.uuid4().hex}"
        self.fetch_rows(f"ATTACH {quote_literal(str(path))} AS {catalog} (READ_ONLY)")
        return catalog

    def _apply_memory_limit(self) -> None:
        self._connection.execute(f"SET memory_limit = '{self.settings['memory_limit']}'")

    def _reserve_buffers(self, buffer_ratio: float) -> None:
        """Raise the limit for buffers of `buffer_ratio` times the default limit, which cannot spill."""
        if buffer_ratio > _MAX_UNRESERVED_BUFFER_RATIO:
            self._buffer_memory_factor = max(self._buffer_memory_factor, 1 + buffer_ratio)
            self._apply_memory_limit()

    def _execute[T](self, query: str, fetch: Callable[[duckdb.DuckDBPyConnection], T]) -> T:
        """Run `query` on another thread, since DuckDB does not always check for signals such as SIGINT."""
        self._reserve_buffers(len(query) / _BUFFER_FILLING_QUERY_LENGTH)
        future = self._query_thread.submit(lambda: fetch(self._connection.execute(query)))
        try:
            while not wait([future], _SIGNAL_POLL_SECONDS).done:
                pass
            return future.result()
        finally:
            while not future.done():
                self._connection.interrupt()
                wait([future], _INTERRUPT_POLL_SECONDS)


@contextlib.contextmanager
def connect() -> Iterator[DuckDBBackend]:
    """Yield a backend in UTC that downloads nothing. Its tables and temporary files end with the block."""
    settings = {**_build_settings(), "python_enable_replacements": False}
    with (
        create_temporary_directory() as directory,
        borrow_connection(settings, Path(directory)) as connection,
        ThreadPoolExecutor(1) as query_thread,
    ):
        backend = DuckDBBackend(connection, Path(directory), query_thread)
        with backend.exit_stack:
            yield backend
