"""Output files: atomic replacement, and the check that no output overwrites an input or another output.

Files are compared by `stat` and never opened: closing a handle on a database file would release the POSIX
locks that the process holds on it.
"""

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
lazy import shutil
lazy import uuid

from banditstats.errors import InputError

# SQLite and DuckDB keep transactions in these files, next to the database.
_JOURNAL_SUFFIXES = ("-wal", "-shm", "-journal", ".wal")


class _FileId(NamedTuple):
    device: int
    inode: int


def _identify_file(path: Path) -> _FileId | str:
    """Return a key that is equal for all links to one file, or the resolved path if there is no file."""
    resolved_path = os.path.realpath(path)
    try:
        status = os.stat(resolved_path)
    except OSError:
        return resolved_path
    return _FileId(status.st_dev, status.st_ino)


def _list_files(location: Path) -> Iterator[Path]:
    """Yield the existing files that a file path, a directory or a glob pattern refers to."""
    if os.path.isdir(location):
        yield from location.rglob("*")
    elif os.path.exists(location):
        yield location
        journals = (Path(f"{location}{suffix}") for suffix in _JOURNAL_SUFFIXES)
        yield from filter(os.path.exists, journals)
    else:
        yield from map(Path, glob.iglob(str(location), recursive=True))


def validate_output_paths(output_paths: Sequence[Path], input_paths: Iterable[Path]) -> None:
    """Raise `InputError` if two outputs are the same file, or if an output is an input file."""
    outputs_by_id: dict[_FileId | str, Path] = {}
    for output_path in output_paths:
        file_id = _identify_file(output_path)
        if file_id in outputs_by_id:
            raise InputError(
                f"The outputs {outputs_by_id[file_id]} and {output_path} are the same file. Output paths"
                " must be distinct."
            )
        outputs_by_id[file_id] = output_path
    if not any(map(os.path.exists, output_paths)):
        return
    for location in input_paths:
        for input_path in _list_files(location):
            if conflicting_path := outputs_by_id.get(_identify_file(input_path)):
                raise InputError(
                    f"The output {conflicting_path} would overwrite the input file {input_path}. Write to"
                    " another file."
                )


def validate_regular_file(path: str | os.PathLike[str]) -> Path:
    """Return `path` with `~` expanded, or raise `InputError` if it exists and is not a regular file."""
    expanded_path = Path(path).expanduser()
    if expanded_path.exists() and not expanded_path.is_file():
        raise InputError(f"Cannot write to {str(path)!r}, which is not a regular file. Name another.")
    return expanded_path


def replace_file(path: Path, content: bytes) -> None:
    """Write `content` to `path` atomically, so that a failure leaves any existing file unchanged."""
    target_path = path.resolve()
    temporary_path = target_path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        target_path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path.write_bytes(content)
        if target_path.exists():
            shutil.copymode(target_path, temporary_path)
        temporary_path.replace(target_path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        if os.path.exists(temporary_path):
            temporary_path.unlink()
