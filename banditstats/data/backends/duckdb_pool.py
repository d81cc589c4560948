"""Reuse of DuckDB instances, since starting one takes longer than analyzing a small table.

An instance serves one caller at a time, through a connection of its own, whose temporary tables and views
end with it. It is kept for the next caller only if it holds no data and has its default settings.
"""

import atexit
import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import duckdb

from banditstats.data.sql import quote_literal

Settings = Mapping[str, str | int | bool]

# The process id is part of the key because a fork from C code runs no hook, and copies no worker thread.
# `pop` and `setdefault` are atomic, so threads need no lock.
_idle_instances: dict[tuple[int, str], duckdb.DuckDBPyConnection] = {}


def close_idle_instances() -> None:
    """Close this process's idle instances, which ends their worker threads."""
    for key in list(_idle_instances):
        process_id, _ = key
        if process_id == os.getpid() and (instance := _idle_instances.pop(key, None)) is not None:
            instance.close()


atexit.register(close_idle_instances)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=close_idle_instances)


def _configure_connection(connection: duckdb.DuckDBPyConnection, temporary_directory: Path) -> None:
    connection.execute(
        f"SET temp_directory = {quote_literal(str(temporary_directory))}; SET TimeZone = 'UTC';"
        " SELECT current_setting('enable_progress_bar')"
    )
    [(has_progress_bar,)] = connection.fetchall()
    # The bar would go to standard output. In a notebook without widgets it is off, and setting it raises.
    if has_progress_bar:
        connection.execute("SET enable_progress_bar = false")


def _reset_instance(instance: duckdb.DuckDBPyConnection, settings: Settings) -> bool:
    """Restore the instance's settings, and return whether it is empty and can be reused."""
    try:
        # DuckDB refuses to change temp_directory once it has spilled to it.
        instance.execute(
            f"SET temp_directory = ''; SET memory_limit = '{settings['memory_limit']}';"
            " RESET preserve_insertion_order; SELECT sum(memory_usage_bytes) FROM duckdb_memory()"
        )
        [(used_bytes,)] = instance.fetchall()
        [(database_count,)] = instance.execute(
            "SELECT count(*) FROM duckdb_databases() WHERE NOT internal"
        ).fetchall()
    except duckdb.Error:
        return False
    return bool(used_bytes == 0 and database_count == 1)


@contextlib.contextmanager
def borrow_connection(settings: Settings, temporary_directory: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a new connection to an in-memory instance that no other caller is using.

    Args:
        settings: DuckDB's configuration options, including `memory_limit`.
        temporary_directory: Where the instance may spill until the block ends.
    """
    key = (os.getpid(), repr(settings))
    instance = _idle_instances.pop(key, None) or duckdb.connect(config=dict(settings))
    is_kept = False
    try:
        with instance.cursor() as connection:
            _configure_connection(connection, temporary_directory)
            yield connection
        is_kept = (
            _reset_instance(instance, settings) and _idle_instances.setdefault(key, instance) is instance
        )
    finally:
        if not is_kept:
            instance.close()
