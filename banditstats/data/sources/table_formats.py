"""Reject the data files of Delta Lake, Hudi and Iceberg tables.

These formats keep deleted and overwritten rows on disk. Only their metadata tells which rows are current.
"""

from collections.abc import Collection, Iterable
from pathlib import Path, PurePath
from typing import NamedTuple, NoReturn

from banditstats.errors import InputError

_DATA_SUFFIXES = (".parquet", ".orc", ".avro")


class TableFormat(NamedTuple):
    """A table format that stores its rows in a directory of data files.

    Attributes:
        name: The name in messages.
        marker_pattern: A glob for its metadata, relative to the table's root directory.
        example_code: Python code that loads the current snapshot.
    """

    name: str
    marker_pattern: str
    example_code: str


_FORMATS = (
    TableFormat("Delta Lake", "_delta_log", "deltalake.DeltaTable(path).to_pyarrow_table()"),
    TableFormat("Hudi", ".hoodie", "spark.read.format('hudi').load(path).toArrow()"),
    TableFormat("Iceberg", "metadata/*.metadata.json*", "catalog.load_table(name).scan().to_arrow()"),
)


def _is_data_file(path: PurePath) -> bool:
    return path.suffix.lower() in _DATA_SUFFIXES


def _raise_table_error(root: PurePath, table_format: TableFormat) -> NoReturn:
    raise InputError(
        f"{root} is a table in the {table_format.name} format, whose files may hold deleted or overwritten"
        f" rows. Pass its current snapshot as a table, such as {table_format.example_code}, or export that to"
        " a Parquet file."
    )


def validate_directories(paths: Iterable[Path]) -> None:
    """Raise `InputError` if a data file in `paths` is below the root directory of a table."""
    parents = {path.resolve().parent for path in paths if _is_data_file(path)}
    directories = {directory for parent in parents for directory in (parent, *parent.parents)}
    for directory in sorted(directories):
        for table_format in _FORMATS:
            if any(directory.glob(table_format.marker_pattern)):
                _raise_table_error(directory, table_format)


def validate_archive(name: str, members: Collection[PurePath]) -> None:
    """Raise `InputError` if the archive `name` holds a table's metadata and data files."""
    if not any(map(_is_data_file, members)):
        return
    for entry in sorted({entry for member in members for entry in (member, *member.parents)}):
        for table_format in _FORMATS:
            if entry.match(table_format.marker_pattern):
                marker_depth = len(PurePath(table_format.marker_pattern).parts)
                _raise_table_error(PurePath(name, *entry.parts[:-marker_depth]), table_format)
