"""Where a log came from, for the last page of a report."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from banditstats.data.sources.data_source import DEFAULT_TABLE_NAME
from banditstats.data.sources.database_files import compute_sha256, find_wal_files
from banditstats.formatting import format_list

_MAX_LISTED_NAMES = 2


class FileStamp(NamedTuple):
    """What shows whether a file has changed."""

    path: Path
    size: int
    modified_nanoseconds: int


def _stamp_file(path: Path) -> FileStamp:
    status = path.stat()
    return FileStamp(path.absolute(), status.st_size, status.st_mtime_ns)


def _stamp_files(paths: Iterable[Path]) -> tuple[FileStamp, ...]:
    """Return a stamp for each file, with each database followed by its write-ahead log."""
    all_paths = dict.fromkeys(file for path in paths for file in (path, *find_wal_files(path)))
    return tuple(map(_stamp_file, all_paths))


class Provenance(NamedTuple):
    """The identity of a source.

    Attributes:
        arguments: The paths or counts as the user passed them. Empty for a table.
        files: The files that were read.
        table_name: The name in messages of a source that is not a file.
        digest: The hash of the rows of an in-memory table.
    """

    arguments: tuple[str, ...]
    files: tuple[FileStamp, ...]
    table_name: str = ""
    digest: int | None = None

    @classmethod
    def from_source(cls, source: object, paths: Sequence[Path], table_name: str = "") -> Provenance:
        """Return the provenance of a `DataSource`, from which the files at `paths` were read."""
        if isinstance(source, Mapping):
            counts = tuple(f"{arm}={successes}/{trials}" for arm, (successes, trials) in source.items())
            return cls(counts, ())
        items = source if isinstance(source, list | tuple) else [source]
        arguments = tuple(os.fspath(item) for item in items if isinstance(item, str | os.PathLike))
        return cls(arguments, _stamp_files(paths), table_name)

    @property
    def name(self) -> str:
        """A short description, for the middle of a sentence."""
        if self.arguments:
            names = [Path(path).name or path for path in self.arguments] if self.files else self.arguments
            return format_list(names, _MAX_LISTED_NAMES)
        if self.table_name in ("", DEFAULT_TABLE_NAME):
            return "a table in memory"
        return f"t{self.table_name[1:]}"

    def compute_fingerprint(self) -> str:
        """Return the SHA-256 of the files, or the hash of a table's arms, rewards and times, as text."""
        if self.digest is None and not self.files:
            return "none: the rows stayed in their database"
        if not self.files:
            return f"{self.digest:x} (of the rows' arms, rewards and times)"
        paths = [stamp.path for stamp in self.files]
        try:
            digest = compute_sha256(paths)
            is_unchanged = _stamp_files(paths) == self.files
        except OSError:
            is_unchanged = False
        return f"{digest} (SHA-256)" if is_unchanged else "unknown: a file has changed since it was read"
