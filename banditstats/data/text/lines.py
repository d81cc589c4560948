"""Read text in bounded blocks, so that an overlong line fails before it fills the memory or the disk."""

import functools
import io
from collections.abc import Iterator
from typing import IO

from banditstats.errors import InputError

MAX_LINE_BYTES = 1 << 23
MAX_JSON_RECORD_BYTES = 1 << 24  # DuckDB's maximum_object_size
BLOCK_BYTES = 1 << 19


class LineTooLongError(InputError):
    """A line of delimited text exceeds `MAX_LINE_BYTES`."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} has a line longer than the limit of {MAX_LINE_BYTES >> 20} MB. Check that it is"
            " delimited text with one row per line."
        )


class RecordTooLongError(InputError):
    """A JSON record exceeds `MAX_JSON_RECORD_BYTES`."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} has a JSON record longer than the limit of {MAX_JSON_RECORD_BYTES >> 20} MB. Save it as"
            " JSON Lines, with one flat record per line."
        )


def read_lines(name: str, file: IO[str]) -> Iterator[str]:
    """Yield the lines of `file`, reading no further than the caller iterates."""
    while line := file.readline(MAX_LINE_BYTES + 1):
        if len(line) > MAX_LINE_BYTES:
            raise LineTooLongError(name)
        yield line


def read_blocks(file: io.Reader[bytes]) -> Iterator[bytes]:
    """Yield all bytes of `file` in blocks of at most `BLOCK_BYTES`."""
    return iter(functools.partial(file.read, BLOCK_BYTES), b"")


def read_line_blocks(name: str, file: io.Reader[bytes]) -> Iterator[bytes]:
    """Yield all bytes of `file` in blocks that end at a line break."""
    remainder = b""
    for block in read_blocks(file):
        # A CR in the last byte may be the first half of a CRLF.
        end_offset = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
        if end_offset:
            yield remainder + memoryview(block)[:end_offset]
            remainder = block[end_offset:]
        else:
            remainder += block
        if len(remainder) > MAX_LINE_BYTES:
            raise LineTooLongError(name)
    if remainder:
        yield remainder


def read_json_blocks(name: str, file: io.Reader[bytes]) -> Iterator[bytes]:
    """Yield all bytes of `file`. An array of records may be one line, so the limit applies between braces."""
    unclosed_bytes = 0
    for block in read_blocks(file):
        unclosed_bytes = 0 if b"}" in block else unclosed_bytes + len(block)
        if unclosed_bytes > MAX_JSON_RECORD_BYTES:
            raise RecordTooLongError(name)
        yield block
