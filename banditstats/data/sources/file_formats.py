"""Open one file, archive or stream with the reader for its suffix."""

import bz2
import dataclasses
import lzma
import re
import sys
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import IO
from urllib.parse import unquote

from banditstats.data.names import get_natural_sort_key, normalize_name
from banditstats.data.read_errors import convert_read_errors
from banditstats.data.sources import databases, pandas_files, r_files, table_formats
from banditstats.data.sources.data_source import FilePath
from banditstats.data.sources.database_files import DATABASE_SUFFIXES, validate_not_database
from banditstats.data.sources.delimited import open_delimited
from banditstats.data.sources.discovery import is_hidden, is_metadata
from banditstats.data.sources.frames import open_table
from banditstats.data.sources.parquet import open_parquet
from banditstats.data.sources.records import open_records
from banditstats.data.sources.source_table import (
    SourceContext,
    SourceTable,
    add_constant_columns,
    create_placeholder_table,
)
from banditstats.data.sources.workbook import open_workbook
from banditstats.data.sql import quote_literal
from banditstats.data.text.lines import read_blocks, read_json_blocks, read_line_blocks
from banditstats.errors import InputError

Opener = Callable[[SourceContext, str, Path], SourceTable]  # takes the name for messages, and the path


def _create_pandas_opener(read_frame: Callable[[Path], object]) -> Opener:
    def open_frame(context: SourceContext, name: str, path: Path) -> SourceTable:
        try:
            frame = read_frame(path)
        except Exception as error:  # each format's library has exception classes of its own
            raise InputError(f"{name} cannot be read: {error}") from error
        return open_table(context, frame, name)

    return open_frame


_OPENERS: dict[str, Opener] = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), open_delimited),
    **dict.fromkeys((".parquet", ".pq"), open_parquet),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), open_records),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), open_workbook),
    **dict.fromkeys((".feather", ".arrow", ".ipc"), _create_pandas_opener(pandas_files.read_feather)),
    **dict.fromkeys(DATABASE_SUFFIXES, databases.open_database),
    **dict.fromkeys(r_files.R_SUFFIXES, r_files.open_r_file),
    ".dta": _create_pandas_opener(pandas_files.read_stata),
}
# DuckDB decompresses gzip itself.
_DECOMPRESSORS: dict[str, Callable[[Path], IO[bytes]]] = {".bz2": bz2.open, ".xz": lzma.open}
_UNSUPPORTED_SUFFIXES = (
    *(".zst", ".zstd", ".lz4", ".7z", ".rar", ".tar", ".tgz", ".orc", ".avro", ".h5", ".pkl", ".pickle"),
    *(".sav", ".sas7bdat", ".numbers"),
)
# A .json file is as often a configuration as a log.
_DATA_SUFFIXES = {*_OPENERS, *_UNSUPPORTED_SUFFIXES, ".zip"} - {".json"}
_ROTATION_AND_COMPRESSION = re.compile(r"(\.[\d-]+)?(\.gz|\.gzip|\.bz2|\.xz)?(\.\d+)?$")
_ZIP_ENCRYPTED_FLAG = 1
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def _get_original_path(name: str) -> Path:
    """Return log.csv for a rotated or compressed file such as LOG.csv.1.gz."""
    return Path(_ROTATION_AND_COMPRESSION.sub("", name.lower(), count=1))


def _get_format_suffix(name: str) -> str:
    return _get_original_path(name).suffix


def _get_file_label(name: str) -> str:
    """Return the file's name without its suffixes, in its own letter case."""
    file_name = Path(name).name
    return file_name[: len(_get_original_path(file_name).stem)]


def has_data_suffix(path: Path) -> bool:
    """Return whether the file's suffix is that of a table, supported or not."""
    return _get_format_suffix(path.name) in _DATA_SUFFIXES


def add_partition_columns(table: SourceTable, path: Path) -> SourceTable:
    """Return `table` with a column for each directory in `path` that has the form day=2026-01-01."""
    existing_keys = set(map(normalize_name, table.header))
    constants = {}
    for directory in path.parent.parts:
        name, separator, value = unquote(directory).partition("=")
        if separator and normalize_name(name) not in existing_keys:
            constants[name] = "NULL" if value == _NULL_PARTITION else quote_literal(value)
    return add_constant_columns(table, constants) if constants else table


def _list_members(name: str, archive: zipfile.ZipFile, hidden_names: list[str]) -> list[zipfile.ZipInfo]:
    """Return the members to read, in natural order, and append the hidden ones to `hidden_names`."""
    table_formats.validate_archive(name, list(map(PurePath, archive.namelist())))
    members = []
    for member in archive.infolist():
        if member.is_dir() or is_metadata(PurePath(member.filename)):
            continue
        if not is_hidden(PurePath(member.filename)):
            members.append(member)
        elif member.file_size:
            hidden_names.append(f"{name}/{member.filename}")
    is_encrypted = any(member.flag_bits & _ZIP_ENCRYPTED_FLAG for member in members)
    is_nested = any(_get_format_suffix(member.filename) == ".zip" for member in members)
    if not members or is_encrypted or is_nested:
        raise InputError(f"{name} is empty, or holds an encrypted file or another archive. Unpack it first.")
    return sorted(members, key=lambda member: get_natural_sort_key(member.filename))


class FileReader:
    """Opens files as source tables.

    Attributes:
        hidden_names: The hidden archive members and sheets that were skipped so far.
    """

    def __init__(self, context: SourceContext) -> None:
        self._context = context
        self.hidden_names: list[str] = []

    def open_file(self, name: str, path: Path) -> list[SourceTable]:
        """Return the tables in the file at `path`, which messages call `name`."""
        format_suffix = _get_format_suffix(path.name)
        last_suffix = path.suffix.lower()
        with convert_read_errors([create_placeholder_table(name)]):
            if format_suffix in _UNSUPPORTED_SUFFIXES:
                raise InputError(
                    f"{name} is a {format_suffix} file, which cannot be read. Unpack it, or save it as CSV or"
                    " Parquet."
                )
            if not path.stat().st_size:
                raise InputError(f"{name} is empty.")
            if format_suffix not in DATABASE_SUFFIXES or last_suffix in (*_DECOMPRESSORS, ".zip"):
                validate_not_database(name, path)
            if last_suffix in _DECOMPRESSORS:
                with _DECOMPRESSORS[last_suffix](path) as stream:
                    return self.open_file(name, self._copy_stream(name, stream, format_suffix))
            if last_suffix == ".zip":
                return list(self._open_archive(name, path))
            return self._open_tables(name, path, format_suffix)

    def open_pipe(self, path: FilePath) -> list[SourceTable]:
        """Return the table in a named pipe or, for "-", in standard input. Either can be read only once."""
        is_stdin = path == "-"
        name = "Standard input" if is_stdin else str(path)
        with (
            convert_read_errors([create_placeholder_table(name)]),
            open(sys.stdin.fileno() if is_stdin else path, "rb", closefd=not is_stdin) as stream,
        ):
            suffix = ".jsonl" if stream.peek(1)[:1] == b"{" else ".csv"
            copy_path = self._copy_stream(name, stream, suffix)
        return self.open_file(name, copy_path)

    def _open_tables(self, name: str, path: Path, format_suffix: str) -> list[SourceTable]:
        opener = _OPENERS.get(format_suffix, open_delimited)
        sheets = self._context.options.sheet
        if opener is open_workbook and isinstance(sheets, tuple):
            return [
                dataclasses.replace(
                    open_workbook(self._context, f"{name} ({sheet})", path, sheet), label=sheet
                )
                for sheet in sheets
            ]
        table = opener(self._context, name, path)
        self.hidden_names += (f"{name} (hidden sheet {sheet!r})" for sheet in table.hidden_sheets)
        if table.content_path is None and format_suffix not in DATABASE_SUFFIXES:
            table = dataclasses.replace(table, content_path=path)
        return [dataclasses.replace(table, label=_get_file_label(name))]

    def _open_archive(self, name: str, path: Path) -> Iterator[SourceTable]:
        with zipfile.ZipFile(path) as archive:
            for member in _list_members(name, archive, self.hidden_names):
                member_name = f"{name}/{member.filename}"
                member_path = Path(member.filename)
                with archive.open(member) as stream:
                    copy_path = self._copy_stream(member_name, stream, "".join(member_path.suffixes[-2:]))
                for table in self.open_file(member_name, copy_path):
                    yield add_partition_columns(table, member_path)

    def _copy_stream(self, name: str, stream: IO[bytes], suffix: str) -> Path:
        """Copy `stream` to a temporary file. For text, an overlong line raises before it fills the disk."""
        copy_path = self._context.database.create_temporary_path(suffix)
        is_compressed = copy_path.suffix.lower() in (".gz", ".zip", *_DECOMPRESSORS, *_UNSUPPORTED_SUFFIXES)
        opener = None if is_compressed else _OPENERS.get(_get_format_suffix(copy_path.name), open_delimited)
        if opener is open_delimited:
            blocks = read_line_blocks(name, stream)
        elif opener is open_records:
            blocks = read_json_blocks(name, stream)
        else:
            blocks = read_blocks(stream)
        with copy_path.open("wb") as file:
            file.writelines(blocks)
        return copy_path
