"""Detect two stray quotes that turn the rows between them into one multi-line cell.

Such a file is valid CSV, so no parser rejects it.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from banditstats.data.text.dialect import Dialect
from banditstats.data.text.lines import BLOCK_BYTES, MAX_LINE_BYTES
from banditstats.errors import InputError

_ORDINARY_BYTES = bytes(set(range(256)) - set(b'"\r\n'))
_QUOTED_TEXT_PATTERN = rb'(?:[^"]++|"")*+'
_NUMBER_OR_TIME_PATTERN = re.compile(rb"(?i)[^a-z\d]*\d[^a-su-y]*|\s*(true|false|yes|no)\s*")
_MIN_ROW_FRACTION = 0.8  # of the lines in a cell; the rest may be ragged
_CONCLUSIVE_LINE_COUNT = 5  # from here on, equal cell counts suffice without matching cell types


def has_only_short_unquoted_lines(path: Path) -> bool:
    """Return whether an uncompressed file has no quote, and a line feed in every full block.

    Such a file needs no validation. This test reuses one buffer and counts no lines, so it takes little
    more than the time to read the file.
    """
    buffer = bytearray(BLOCK_BYTES)
    with path.open("rb") as file:
        while byte_count := file.readinto(buffer):
            if buffer.find(b'"', 0, byte_count) >= 0:
                return False
            if byte_count == BLOCK_BYTES and b"\n" not in buffer:
                return False
    return True


def _has_matching_types(row: Sequence[bytes], reference: Sequence[bytes]) -> bool:
    """Return whether `row` has numbers and times in most of the columns where `reference` has them."""
    matches = [
        bool(_NUMBER_OR_TIME_PATTERN.fullmatch(cell))
        for cell, reference_cell in zip(row, reference, strict=True)
        if cell and _NUMBER_OR_TIME_PATTERN.fullmatch(reference_cell)
    ]
    return 2 * sum(matches) > len(matches)


def _has_matching_layout(row: Sequence[bytes], reference: Sequence[bytes], column_index: int) -> bool:
    """Return whether `row` has the cell count and the padding of `reference`."""
    if len(row) != len(reference):
        return False
    # Prose has a space after each comma, and most logs have none.
    return not any(
        cell.startswith(b" ") and not reference[index].startswith(b" ")
        for index, cell in enumerate(row)
        if index != column_index
    )


def _get_number_mask(row: Sequence[bytes], column_index: int) -> list[bool]:
    return [
        index != column_index and bool(_NUMBER_OR_TIME_PATTERN.fullmatch(cell))
        for index, cell in enumerate(row)
    ]


def _contains_rows(cells: Sequence[bytes], column_index: int, separator: bytes) -> bool:
    """Return whether the lines of one multi-line cell would be rows if its quotes were literal text."""
    first_line, *inner_lines, last_line = cells[column_index].split(b"\n")
    first_cells = first_line.split(separator)
    last_row = [*last_line.split(separator), *cells[column_index + 1 :]]
    # Separators in the text next to the quotes add cells to the first or the last row.
    first_excess = column_index + len(first_cells) - len(cells)
    last_excess = len(last_row) - len(cells)
    if len(cells) == 1 or min(first_excess, last_excess) < 0:
        return False
    first_row = [*cells[:column_index], b"", *first_cells[1 + first_excess :]]
    rows = [*(line.split(separator) for line in inner_lines if line.strip()), last_row]
    matching_rows = [row for row in rows if _has_matching_layout(row, first_row, column_index)]
    if first_excess or last_excess:
        if len(first_cells) == len(last_line.split(separator)) == len(cells):
            return False  # a complete table inside the cell
        number_mask = _get_number_mask(first_row, column_index)
        matching_rows = [row for row in matching_rows if _get_number_mask(row, column_index) == number_mask]
    if first_excess or last_excess or len(rows) < _CONCLUSIVE_LINE_COUNT:
        matching_rows = [row for row in matching_rows if _has_matching_types(row, first_row)]
    return len(matching_rows) >= _MIN_ROW_FRACTION * len(rows)


class QuoteValidator:
    """Checks the multi-line cells of one file, given its blocks in order."""

    def __init__(self, name: str, dialect: Dialect) -> None:
        self._name = name
        self._separator = dialect.separator.encode()
        self._column_count = len(dialect.header)
        escaped_separator = re.escape(self._separator)
        cell = rb'(?: ?"(%b)" *?|(?! ?")([^%b]*+))' % (_QUOTED_TEXT_PATTERN, escaped_separator)
        self._cell_pattern = re.compile(cell + escaped_separator)
        self._open_line_pattern = re.compile(
            rb'(?:%b%b)*+ ?"%b' % (cell, escaped_separator, _QUOTED_TEXT_PATTERN)
        )
        self._line_count = 0
        self._record = bytearray()  # the lines so far of a record that is inside a quoted cell

    def validate_block(self, block: bytes) -> None:
        """Raise `InputError` if a quoted cell holds rows. `block` must end at a line break."""
        if not self._record:
            delimiters = block.translate(None, _ORDINARY_BYTES) if b'"' in block else block
            has_unpaired_quote = b'"' in delimiters and b'"' in delimiters.replace(b'""', b"")
            if not has_unpaired_quote:
                self._line_count += delimiters.count(b"\n") or delimiters.count(b"\r")
                return
        for line in block.splitlines():
            self._line_count += 1
            if self._record:
                self._continue_record(line)
            elif b'"' in line and self._open_line_pattern.fullmatch(line):
                self._record += line

    @property
    def _start_line_number(self) -> int:
        return self._line_count - self._record.count(b"\n")

    def _continue_record(self, line: bytes) -> None:
        self._record += b"\n" + line
        if len(self._record) > MAX_LINE_BYTES:
            raise InputError(
                f"{self._name}, line {self._start_line_number:,} has a quote that is never closed within the"
                f" limit of {MAX_LINE_BYTES >> 20} MB per row. Remove the quote."
            )
        if b'"' in line and not self._open_line_pattern.fullmatch(b'"' + line):
            # Most real multi-line cells end on a line that is too short for a row, which saves splitting.
            if line.count(self._separator) >= self._column_count - 1:
                self._validate_cells(self._split_record(), self._start_line_number)
            self._record.clear()

    def _split_record(self) -> list[bytes]:
        """Return the record's cells, or none if it is malformed, which the CSV parser reports."""
        text = bytes(self._record) + self._separator
        cells = []
        offset = 0
        while match := self._cell_pattern.match(text, offset):
            cells.append(match[1] or match[2] or b"")
            offset = match.end()
        return cells if offset == len(text) else []

    def _validate_cells(self, cells: Sequence[bytes], line_number: int) -> None:
        """Raise `InputError` if a cell of the record that starts on `line_number` holds rows."""
        for column_index, cell in enumerate(cells):
            line_break_count = cell.count(b"\n")
            if line_break_count and _contains_rows(cells, column_index, self._separator):
                excerpt = '"' + cell.partition(b"\n")[0][:40].decode(errors="replace")
                raise InputError(
                    f"{self._name}, line {line_number:,}: the quote in {excerpt!r} is not closed until line"
                    f" {line_number + line_break_count:,}, so {line_break_count + 1:,} lines with the shape"
                    " of rows would be read as one cell. Remove the stray quotes, or export the file with"
                    ' quotes escaped as "".'
                )
            line_number += line_break_count
