"""Access to DuckDB and SQLite files that preserves the calling process's locks on them.

Closing any descriptor of a file releases every POSIX lock that the process holds on that file. If the caller
has a connection to it, another process could then write concurrently and lose its commit. So only a
subprocess ever opens a database file.
"""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from banditstats.data.sources import database_worker
from banditstats.errors import InputError

DATABASE_SUFFIXES: tuple[str, ...] = (".duckdb", ".ddb", ".db", ".sqlite", ".sqlite3")
_WAL_SUFFIXES = ("-wal", ".wal")
_SIDECAR_SUFFIXES = (*_WAL_SUFFIXES, "-shm", "-journal")


class DatabaseWorker:
    """A running `database_worker` process. `start_worker` creates it."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process

    def run_operation(self, operation: Callable[..., object], **arguments: object) -> Any:
        """Return the result of `operation`, a function of `database_worker`, or raise `OSError`."""
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        request = json.dumps({"operation": operation.__name__, "arguments": arguments})
        with contextlib.suppress(BrokenPipeError):  # the process has exited, which is reported below
            self._process.stdin.write(f"{request}\n".encode())
            self._process.stdin.flush()
        response_line = self._process.stdout.readline()
        if not response_line.endswith(b"\n"):
            raise OSError(f"the subprocess that reads it exited with status {self._process.wait()}")
        response = json.loads(response_line)
        if "error" in response:
            first_line = response["error"].partition("\n")[0]
            raise OSError(first_line.rstrip("."))
        return response["result"]


@contextlib.contextmanager
def start_worker() -> Iterator[DatabaseWorker]:
    """Start a `database_worker` process, and end it on exit."""
    import_path = os.pathsep.join(str(entry) for entry in sys.path if entry)
    process = subprocess.Popen(
        [sys.executable, "-P", database_worker.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": import_path},
    )
    try:
        yield DatabaseWorker(process)
    finally:
        # Killing is safe, since the process writes only temporary files, and it also ends a running query.
        process.kill()
        process.communicate()


def _call_in_new_worker(operation: Callable[..., object], **arguments: object) -> Any:
    with start_worker() as worker:
        return worker.run_operation(operation, **arguments)


def has_database_suffix(path: Path) -> bool:
    """Return whether the name is a database's, including a rotated one such as shop.db.1."""
    return any(suffix.lower() in DATABASE_SUFFIXES for suffix in path.suffixes)


def is_sidecar_file(path: Path) -> bool:
    """Return whether `path` is the WAL, shared-memory file or journal of a database next to it."""
    return any(
        path.name.endswith(suffix) and os.path.isfile(str(path).removesuffix(suffix))
        for suffix in _SIDECAR_SUFFIXES
    )


def find_wal_files(path: Path) -> list[Path]:
    """Return the non-empty write-ahead log of a database file, which holds its latest commits."""
    if not has_database_suffix(path):
        return []
    candidates = (Path(f"{path.resolve()}{suffix}") for suffix in _WAL_SUFFIXES)
    return [candidate for candidate in candidates if candidate.is_file() and candidate.stat().st_size]


def _is_open_in_process(path: Path) -> bool:
    if os.name != "posix":
        return False
    file_status = path.stat()
    for descriptor in os.listdir("/dev/fd"):
        with contextlib.suppress(OSError):  # the listing's own descriptor is already closed
            if os.path.samestat(file_status, os.fstat(int(descriptor))):
                return True
    return False


def validate_not_database(name: str, path: Path) -> None:
    """Raise `InputError` if `path` belongs to a database that this process has open.

    Call this before opening a file as another format, since a database may have any name.
    """
    if not _is_open_in_process(path):
        return
    if is_sidecar_file(path) or _call_in_new_worker(database_worker.detect_format, path=str(path)):
        raise InputError(
            f"{name} belongs to an open database. Pass a database file whose name ends in"
            f" {', '.join(DATABASE_SUFFIXES)}, or a table of an Ibis connection."
        )


def compute_sha256(paths: Sequence[Path]) -> str:
    """Return the SHA-256 of the files' concatenated bytes. Any of them may be a database in use."""
    path_strings = list(map(str, paths))
    if any(has_database_suffix(path) or _is_open_in_process(path) for path in paths):
        return str(_call_in_new_worker(database_worker.hash_files, paths=path_strings))
    return database_worker.hash_files(path_strings)
