"""The subprocess that reads DuckDB and SQLite files. `database_files.py` explains why, and starts it.

It runs as a script and imports nothing from the package, to start quickly. Each request on standard input and
each response on standard output is one line of JSON. No connection stays open between requests, so an idle
process holds no lock.
"""

import contextlib
import csv
import hashlib
import json
import shutil
import sqlite3
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

lazy import duckdb

_SNAPSHOT_ATTEMPTS = 3


def detect_format(path: str) -> str | None:
    """Return "sqlite", "duckdb" or None, from the file's magic bytes."""
    with open(path, "rb") as file:
        header = file.read(16)
    if header.startswith(b"SQLite format"):
        return "sqlite"
    return "duckdb" if header[8:12] == b"DUCK" else None


def hash_files(paths: Iterable[str]) -> str:
    """Return the SHA-256 of the files' concatenated bytes."""
    digest = hashlib.sha256()
    for path in paths:
        with open(path, "rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def _connect_sqlite(path: str) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True))


def query_sqlite(path: str, query: str) -> list[Any]:
    """Return the rows of `query` on the SQLite file `path`."""
    with _connect_sqlite(path) as connection:
        return connection.execute(query).fetchall()


def write_sqlite_rows(rows: Iterable[Sequence[object]], output_path: str, float_prefix: str) -> None:
    """Write tab-separated text in which `float_prefix` marks each value that SQLite stores as a float."""

    def format_value(value: object) -> object:
        if isinstance(value, float):
            return f"{float_prefix}{value!r}"
        if isinstance(value, bytes):
            return value.hex()
        return value.replace("\r", "") if isinstance(value, str) else value

    with open(output_path, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerows(map(format_value, row) for row in rows)


def export_sqlite(path: str, query: str, output_path: str, float_prefix: str) -> None:
    """Write the rows of `query` on the SQLite file `path` with `write_sqlite_rows`."""
    with _connect_sqlite(path) as connection:
        write_sqlite_rows(connection.execute(query), output_path, float_prefix)


def _get_versions(paths: Collection[Path]) -> dict[Path, tuple[int, int]]:
    """Return the size and the modification time of each of `paths` that exists."""
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in paths if path.exists()}


def _create_snapshot(path: str, snapshot_path: str) -> None:
    """Copy a DuckDB file and its WAL. The copy is consistent if neither changed in the meantime."""
    targets = {Path(f"{path}{suffix}"): Path(f"{snapshot_path}{suffix}") for suffix in ("", ".wal")}
    for _ in range(_SNAPSHOT_ATTEMPTS):
        versions = _get_versions(targets)
        with contextlib.suppress(FileNotFoundError):  # a checkpoint deletes the WAL
            for source in versions:
                shutil.copyfile(source, targets[source])
        if _get_versions(targets) == versions:
            return
        for target in targets.values():
            target.unlink(missing_ok=True)
    raise OSError("another connection keeps writing to it. Pause the writer, or pass its connection's table")


@contextlib.contextmanager
def _connect_duckdb(path: str, snapshot_path: str, config: dict[str, Any]) -> Iterator[Any]:
    """Connect read-only. If a writer holds the file's lock, connect to a snapshot from then on."""
    if Path(snapshot_path).exists():
        path = snapshot_path
    try:
        connection = duckdb.connect(path, read_only=True, config=config)
    except duckdb.IOException as error:
        if "Could not set lock" not in str(error):
            raise
        _create_snapshot(path, snapshot_path)
        connection = duckdb.connect(snapshot_path, read_only=True, config=config)
    with connection:
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        yield connection


def query_duckdb(path: str, query: str, snapshot_path: str, config: dict[str, Any]) -> list[Any]:
    """Return the rows of `query` on the DuckDB file `path`, or on a snapshot if a writer has locked it."""
    with _connect_duckdb(path, snapshot_path, config) as connection:
        return list(connection.execute(query).fetchall())


def _handle_request(request: dict[str, Any]) -> dict[str, Any]:
    functions = (detect_format, hash_files, query_sqlite, export_sqlite, query_duckdb)
    operations: dict[str, Callable[..., object]] = {function.__name__: function for function in functions}
    try:
        return {"result": operations[request["operation"]](**request["arguments"])}
    except Exception as error:  # reported to the parent process, which raises it
        return {"error": getattr(error, "strerror", None) or str(error)}


def serve_requests() -> None:
    """Answer requests until standard input is closed."""
    for line in sys.stdin:
        response = _handle_request(json.loads(line))
        print(json.dumps(response), flush=True)


if __name__ == "__main__":
    serve_requests()
