"""Delimited text, such as CSV and TSV.

DuckDB is never told to skip rows, so it alone decides where a row starts. A UTF-8 file whose first line is
its header is read in place, and a filter removes the header. Any other file is copied in normalized form.
"""

import codecs
import csv
import dataclasses
import functools
import gzip
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from banditstats.data.sources.source_table import (
    MIXED_TYPE,
    Scan,
    SourceContext,
    SourceTable,
    create_scanned_table,
)
from banditstats.data.sql import quote_literal
from banditstats.data.text.dialect import EMPTY_ROW_CHARACTERS, MAX_TITLE_ROWS, Dialect, detect_dialect
from banditstats.data.text.lines import MAX_LINE_BYTES, read_line_blocks, read_lines
from banditstats.data.text.quotes import QuoteValidator, has_only_short_unquoted_lines
from banditstats.errors import InputError

_DEFAULT_ENCODING = "utf-8-sig"
_DEFAULT_ROW_BYTES = 100
_HEAD_CHARACTERS = 1 << 16  # inspected after the lines that may hold a title and the header
_NULL_CHECK_LINE_COUNT = 3
_COPY_CHUNK_CHARACTERS = 1 << 22
_NUMERIC_NAME_PATTERN = re.compile(r"[\d.,+\-\s]+")

# A long file is sampled from evenly spaced excerpts.
_EXCERPT_COUNT = 16
_EXCERPT_BYTES = 1 << 14
_MIN_EXCERPTED_FILE_BYTES = 1 << 19
_MAX_GZIP_EXCERPTS = 4_096  # held in memory until the uncompressed size is known
_MIN_EXCERPT_LINES = 200
_MIN_ROWS_PER_SAMPLED_ROW = 4


class _ScanResult(NamedTuple):
    byte_count: int  # uncompressed
    excerpts: list[bytes]  # each starts and ends in the middle of a line


def is_gzip(path: Path) -> bool:
    """Return whether `path` has the suffix .gz."""
    return path.suffix.lower() == ".gz"


def open_binary(path: Path) -> io.BufferedIOBase:
    """Open a file's uncompressed bytes. Reading them all verifies a gzip checksum, which DuckDB ignores."""
    return gzip.open(path) if is_gzip(path) else path.open("rb")


def _open_text(path: Path, encoding: str, newline: str | None = None) -> IO[str]:
    try:
        if is_gzip(path):
            return gzip.open(path, "rt", encoding=encoding, newline=newline)
        return path.open(encoding=encoding, newline=newline)
    except LookupError as error:
        raise InputError(f"Unknown encoding {encoding!r}. Try 'cp1252', 'latin-1' or 'utf-16'.") from error


def _read_validated_blocks(name: str, path: Path, validator: QuoteValidator | None) -> Iterator[bytes]:
    with open_binary(path) as file:
        for block in read_line_blocks(name, file):
            if validator is not None:
                validator.validate_block(block)
            yield block


def _scan_gzip_file(name: str, path: Path, validator: QuoteValidator | None) -> _ScanResult:
    """Validate the file and collect its excerpts in one pass, since gzip does not allow seeking."""
    byte_count = 0
    block_starts: list[bytes] = []
    file_end = b""
    for block in _read_validated_blocks(name, path, validator):
        byte_count += len(block)
        file_end = block[-_EXCERPT_BYTES:]
        if len(block_starts) < _MAX_GZIP_EXCERPTS:
            block_starts.append(block[:_EXCERPT_BYTES])
    stride = len(block_starts) // _EXCERPT_COUNT + 1
    return _ScanResult(byte_count, excerpts=[*block_starts[::stride], file_end])


def _scan_uncompressed_file(name: str, path: Path, validator: QuoteValidator | None) -> _ScanResult:
    if not has_only_short_unquoted_lines(path):
        for _ in _read_validated_blocks(name, path, validator):
            pass
    byte_count = path.stat().st_size
    excerpts = []
    if byte_count > _MIN_EXCERPTED_FILE_BYTES:
        with path.open("rb") as file:
            for index in range(_EXCERPT_COUNT):
                file.seek((byte_count - _EXCERPT_BYTES) * index // (_EXCERPT_COUNT - 1))
                excerpts.append(file.read(_EXCERPT_BYTES))
    return _ScanResult(byte_count, excerpts)


def build_csv_scan(separator: str, column_count: int, compression: str = "none") -> Scan:
    """Return a scan that reads every cell as text and detects nothing."""
    columns = ", ".join(f"c{index}: 'VARCHAR'" for index in range(column_count))
    options = (
        f", auto_detect=false, header=false, columns={{{columns}}}, delim={quote_literal(separator)},"
        f" quote='\"', escape='\"', compression='{compression}', max_line_size={MAX_LINE_BYTES},"
        f" buffer_size={2 * MAX_LINE_BYTES}"
    )
    return Scan("read_csv", options)


def _build_sample_relation(
    context: SourceContext, dialect: Dialect, excerpts: Iterable[bytes], row_count: float, sample_size: int
) -> str | None:
    """Return a relation of rows from all of a long file, or None if its first rows are the better sample."""
    if row_count < _MIN_ROWS_PER_SAMPLED_ROW * sample_size:
        return None
    complete_lines = (line for excerpt in excerpts for line in excerpt.splitlines()[1:-1])
    lines = [line for line in complete_lines if line.count(b'"') % 2 == 0]
    if len(lines) < _MIN_EXCERPT_LINES:
        return None
    stride = len(lines) // sample_size + 1
    sample_path = context.database.create_temporary_path(".csv")
    sample_path.write_bytes(b"\n".join(lines[::stride]))
    scan = build_csv_scan(dialect.separator, len(dialect.header))
    # An excerpt may start inside a multi-line cell.
    lenient_scan = scan._replace(options=f"{scan.options}, ignore_errors=true")
    return lenient_scan.build_relation([sample_path], len(dialect.header))


def open_utf8_rows(
    context: SourceContext, name: str, path: Path, dialect: Dialect, column_type: str = "VARCHAR"
) -> SourceTable:
    """Return the table for a UTF-8 file in which every non-empty line belongs to a row."""
    # A worksheet's copy is quoted by the csv module, and so has no stray quotes.
    validator = None if column_type == MIXED_TYPE else QuoteValidator(name, dialect)
    scan_file = _scan_gzip_file if is_gzip(path) else _scan_uncompressed_file
    byte_count, excerpts = scan_file(name, path, validator)
    row_count = byte_count / (dialect.mean_row_bytes or _DEFAULT_ROW_BYTES)
    column_count = len(dialect.header)
    scan = build_csv_scan(dialect.separator, column_count, compression="gzip" if is_gzip(path) else "none")
    return dataclasses.replace(
        create_scanned_table(name, path, scan, dialect.header, [column_type] * column_count, row_count),
        dialect=dialect,
        content_path=path,
        sample_rows=functools.partial(_build_sample_relation, context, dialect, excerpts, row_count),
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class _DelimitedFile:
    """A file whose encoding and dialect are known. `name` is shown in messages."""

    context: SourceContext
    name: str
    path: Path
    encoding: str
    dialect: Dialect
    has_data_rows: bool

    @property
    def is_header_filterable(self) -> bool:
        """Whether a row that equals the header must be a header. One of numbers could be a data row."""
        has_numeric_name = any(map(_NUMERIC_NAME_PATTERN.fullmatch, self.dialect.header))
        return not has_numeric_name and not self.dialect.has_row_names

    def can_read_in_place(self, first_line: str) -> bool:
        """Return whether DuckDB parses `first_line` as exactly the header, which a filter can remove."""
        if (
            self.dialect.data_offset > 1
            or self.encoding != _DEFAULT_ENCODING
            or not self.is_header_filterable
        ):
            return False
        if '" ' in first_line or ' "' in first_line:
            return False
        header_line = self.dialect.separator.join(self.dialect.header)
        return re.sub(r'[\s"]', "", first_line) == re.sub(r"\s", "", header_line)

    def find_line_number(self, row_number: int) -> int | None:
        """Return the line on which a data row ends, counting both from 1, or None if it is unknown."""
        with _open_text(self.path, self.encoding, newline="") as file:
            data_lines = itertools.islice(file, self.dialect.data_offset, None)
            reader = csv.reader(data_lines, delimiter=self.dialect.separator)
            data_rows = (row for row in reader if row and tuple(row) != self.dialect.header)
            try:
                row = next(itertools.islice(data_rows, row_number - 1, None), None)
            except csv.Error:  # a cell exceeds the field size limit of the csv module
                return None
            return None if row is None else self.dialect.data_offset + reader.line_num

    def open_rows(self, utf8_path: Path) -> SourceTable:
        """Return the table that reads `utf8_path`, which is this file or its normalized copy."""
        table = open_utf8_rows(self.context, self.name, utf8_path, self.dialect)
        return dataclasses.replace(
            table,
            estimated_row_count=max(table.estimated_row_count, 1) if self.has_data_rows else 0,
            has_header_rows=self.is_header_filterable,
            get_line_number=self.find_line_number,
        )

    def open_normalized_copy(self) -> SourceTable:
        """Return the table for a copy in UTF-8 with line feeds.

        The title, the header and ragged empty rows become empty lines, which preserves line numbers.
        """
        # Empty rows with the header's cell count stay, so that they are counted as in a file read in place.
        regular_empty_row = re.escape(self.dialect.separator * (len(self.dialect.header) - 1))
        ragged_empty_row = re.compile(f"\n(?!{regular_empty_row}\n)[{EMPTY_ROW_CHARACTERS}]+(?=\n|\\Z)")
        copy_path = self.context.database.create_temporary_path(".csv")
        with (
            _open_text(self.path, self.encoding) as source,
            copy_path.open("w", encoding="utf-8", newline="") as copy,
        ):
            source_lines = read_lines(self.name, source)
            copy.writelines("\n" for _ in itertools.islice(source_lines, self.dialect.data_offset))
            while chunk := source.read(_COPY_CHUNK_CHARACTERS) + next(source_lines, ""):
                copy.write(ragged_empty_row.sub("\n", f"\n{chunk}").removeprefix("\n"))
        return self.open_rows(copy_path)


def _detect_encoding(path: Path) -> str:
    with open_binary(path) as file:
        has_utf16_mark = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return "utf-16" if has_utf16_mark else _DEFAULT_ENCODING


def _read_head(name: str, file: IO[str]) -> list[str]:
    """Return the lines that may hold a title and the header, and `_HEAD_CHARACTERS` after them."""
    lines = []
    character_count = 0
    character_limit = 2 * MAX_LINE_BYTES
    for line in read_lines(name, file):
        lines.append(line)
        character_count += len(line)
        if len(lines) == MAX_TITLE_ROWS:
            character_limit = character_count + _HEAD_CHARACTERS
        if character_count >= character_limit:
            break
    return lines


def _validate_is_text(name: str, head_lines: Sequence[str]) -> None:
    if not any(map(str.strip, head_lines)):
        raise InputError(f"{name} is empty.")
    # UTF-16 without a byte order mark decodes as UTF-8 with null characters.
    if any("\0" in line for line in head_lines[:_NULL_CHECK_LINE_COUNT]):
        raise UnicodeError("a null character")


def open_delimited(context: SourceContext, name: str, path: Path) -> SourceTable:
    """Return the table in the delimited file `path`, which messages call `name`."""
    encoding = context.options.encoding or _detect_encoding(path)
    with _open_text(path, encoding) as file:
        head_lines = _read_head(name, file)
        has_more_text = bool(file.read(1))
    _validate_is_text(name, head_lines)
    head_lines[0] = head_lines[0].removeprefix("\ufeff")
    dialect = detect_dialect(head_lines, context.header_keys)

    # A copy omits the title and the header, so their quotes are validated here.
    preamble = "".join(head_lines[: dialect.data_offset])
    QuoteValidator(name, dialect).validate_block(preamble.encode())

    head_data = "".join(head_lines[dialect.data_offset :]).strip(f"{EMPTY_ROW_CHARACTERS}\n")
    source = _DelimitedFile(
        context=context,
        name=name,
        path=path,
        encoding=encoding,
        dialect=dialect,
        has_data_rows=has_more_text or bool(head_data),
    )
    if source.can_read_in_place(head_lines[0]):
        return dataclasses.replace(source.open_rows(path), copy_normalized=source.open_normalized_copy)
    return source.open_normalized_copy()
