"""Convert the exceptions of DuckDB and of file libraries to `InputError`s that name the file and line."""

import contextlib
import lzma
import re
import sqlite3
import zipfile
import zlib
from collections.abc import Iterator, Sequence

import duckdb

from banditstats.data.sources.source_table import SourceTable
from banditstats.data.text.dialect import EMPTY_ROW_CHARACTERS
from banditstats.data.text.lines import MAX_LINE_BYTES, RecordTooLongError
from banditstats.errors import InputError

_ENCODING_ADVICE = "Save it as UTF-8, or name its encoding, such as encoding='cp1252' or 'utf-16'."
_MAX_QUOTED_CHARACTERS = 80
_FILE_ERRORS = (
    OSError,
    EOFError,
    NotImplementedError,  # from zipfile, for an unsupported compression method
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    sqlite3.Error,
)


class IrregularFileError(InputError):
    """An error that a normalized copy of the file may not have: mixed line endings, or a ragged blank row."""


def _find_quoted_line(message: str) -> str | None:
    match = re.search(r"Original Line: ?(?:\r?\n(?!Expected))?(.*)", message)
    return match[1] if match else None


def _format_location(table_name: str, message: str) -> str:
    """Return the file's name, with the line number and the line if DuckDB's `message` has them."""
    location = table_name
    if line_number := re.search(r"Error on Line: (\d+)", message):
        location += f", line {int(line_number[1]):,}"
    if (line := _find_quoted_line(message)) is not None:
        location += f" ({line.strip()[:_MAX_QUOTED_CHARACTERS]!r})"
    return location


def _convert_duckdb_error(tables: Sequence[SourceTable], error: duckdb.Error) -> InputError:
    """Return the matching `InputError`. The message quotes the user's line, so the phrases are long."""
    message = str(error)
    name = next((table for table in tables if table.is_named_in(message)), tables[0]).name
    location = _format_location(name, message)
    if isinstance(error, duckdb.OutOfMemoryException):
        return InputError(
            f"{name} has too many distinct values to aggregate in memory. Check that no id column is given"
            " as arm, by or experiment."
        )
    if counts := re.search(r"^Expected Number of Columns: (\d+) Found: (\d+)", message, re.MULTILINE):
        expected_count, actual_count = map(int, counts.groups())
        has_content = (_find_quoted_line(message) or "").strip(EMPTY_ROW_CHARACTERS)
        error_class = InputError if has_content else IrregularFileError
        return error_class(
            f"{location} has {'fewer' if actual_count < expected_count else 'more'} cells than the header's"
            f" {expected_count}. It may be truncated, be a footer, or hold an unquoted separator. Fix or"
            " remove that line."
        )
    if "Invalid unicode (byte sequence" in message:
        return InputError(f"{location} is not UTF-8 text. {_ENCODING_ADVICE}", encoding="cp1252")
    if "Maximum line size" in message:
        return InputError(
            f"{location} is longer than {MAX_LINE_BYTES >> 20} MB, or has a quote that is never closed."
        )
    if '"maximum_object_size" of' in message:
        return RecordTooLongError(name)
    if "unterminated quote" in message:
        return IrregularFileError(f"{location} has a quote that is not closed properly. Fix that line.")
    if "state machine" in message.lower():
        return IrregularFileError(f"{name} has a stray quote. Export it again with standard CSV quoting.")
    reason = message.splitlines()[0].partition(": ")[2]
    return InputError(f"{location} cannot be read: {reason}")


@contextlib.contextmanager
def convert_read_errors(tables: Sequence[SourceTable]) -> Iterator[None]:
    """Raise a library's error about one of `tables` as an `InputError`."""
    name = tables[0].name
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{name} is not text in the expected encoding, by default UTF-8. {_ENCODING_ADVICE}",
            encoding="cp1252",
        ) from error
    except _FILE_ERRORS as error:
        raise InputError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}.") from error
    except duckdb.Error as error:
        raise _convert_duckdb_error(tables, error) from error
