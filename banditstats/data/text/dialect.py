"""Detect the separator and the header row of a table that may have title rows above it."""

import csv
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from banditstats.data.names import normalize_name

# A tie goes to the earlier separator, since a comma is the most likely to be part of a value.
SEPARATORS = "\t;|,"
EMPTY_ROW_CHARACTERS = f" \r{SEPARATORS}"
MAX_TITLE_ROWS = 50
INSPECTED_ROW_COUNT = 200
_MIN_HEADER_MATCHES = 2  # a single known name may be a coincidence
_MIN_NAMED_ROWS = 3


class Dialect(NamedTuple):
    """The layout of a delimited file.

    Attributes:
        separator: The character between cells.
        header: The column names, with an empty first one if the file has row names.
        data_offset: The number of lines before the first data row.
        mean_row_bytes: The approximate size of a row, or 0 if there are no rows.
        has_row_names: Whether each row starts with a cell that the header lacks, as R's write.table writes.
    """

    separator: str
    header: tuple[str, ...]
    data_offset: int
    mean_row_bytes: float
    has_row_names: bool = False


class _Record(NamedTuple):
    cells: list[str]
    end_offset: int  # the number of lines up to and including its last


class _DialectScore(NamedTuple):
    """The evidence for a dialect. Scores compare lexicographically, and higher is better."""

    header_match_count: int
    has_multiple_columns: bool
    regular_row_fraction: float
    negative_header_index: int


class _Candidate(NamedTuple):
    dialect: Dialect
    score: _DialectScore


def count_header_matches(row: Iterable[str], header_keys: Collection[str]) -> int:
    """Return the number of the normalized names `header_keys` in `row`, or 0 if there is only one."""
    match_count = len(set(map(normalize_name, row)).intersection(header_keys))
    return match_count if match_count >= _MIN_HEADER_MATCHES else 0


def _find_first_full_row(rows: Sequence[Sequence[str]]) -> int:
    """Return the index of the first row with as many non-empty cells as most rows have."""
    cell_counts = [sum(bool(cell.strip()) for cell in row) for row in rows]
    descending_counts = sorted(set(cell_counts) - {0}, reverse=True)
    modal_count = max(descending_counts, key=cell_counts.count, default=0)
    for index, row in enumerate(rows):
        if not cell_counts[index]:
            continue
        # The header of an index column is empty.
        required_count = modal_count if row[0].strip() else modal_count - 1
        if cell_counts[index] >= required_count:
            return index
    return 0


def find_header_index(rows: Sequence[Sequence[str]], header_keys: Collection[str]) -> int:
    """Return the index of the row with the most `header_keys`, or else of the first full row."""
    match_counts = [count_header_matches(row, header_keys) for row in rows[:MAX_TITLE_ROWS]]
    if any(match_counts):
        return match_counts.index(max(match_counts))
    return _find_first_full_row(rows)


def _parse_records(lines: Sequence[str], separator: str) -> Iterator[_Record]:
    """Yield the records in `lines`. A line with malformed quotes is a record by itself."""
    offset = 0
    while offset < len(lines):
        remaining_lines = itertools.islice(lines, offset, None)
        reader = csv.reader(remaining_lines, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
            offset += reader.line_num
        except csv.Error:
            cells = [cell.strip().strip('"') for cell in lines[offset].split(separator)]
            offset += 1
        yield _Record(cells, end_offset=offset)


def _has_row_names(header: Sequence[str], data_rows: Sequence[Sequence[str]], first_data_line: str) -> bool:
    """Return whether every row has one more cell than `header`, and starts with a unique number or string."""
    if len(data_rows) < _MIN_NAMED_ROWS:
        return False
    if not all(len(row) == len(header) + 1 and row[-1].strip() for row in data_rows):
        return False
    row_names = {row[0] for row in data_rows}
    if len(row_names) < len(data_rows):
        return False
    return first_data_line.startswith('"') or all(map(str.isdecimal, row_names))


def _evaluate_separator(lines: Sequence[str], separator: str, header_keys: Collection[str]) -> _Candidate:
    """Return the most likely dialect with `separator`, and its score."""
    records = list(itertools.islice(_parse_records(lines, separator), INSPECTED_ROW_COUNT))
    rows = [record.cells for record in records]
    header_index = find_header_index(rows, header_keys)
    header = tuple(cell.strip() for cell in rows[header_index])
    data_offset = records[header_index].end_offset
    data_rows = [row for row in rows[header_index + 1 :] if "".join(row).strip()]
    has_row_names = bool(data_rows) and _has_row_names(header, data_rows, lines[data_offset])
    if has_row_names:
        header = ("", *header)

    row_count = max(len(data_rows), 1)
    regular_row_count = sum(len(row) == len(header) for row in data_rows)
    character_count = sum(len(cell) + len(separator) for row in data_rows for cell in row)
    dialect = Dialect(
        separator=separator,
        header=header,
        data_offset=data_offset,
        mean_row_bytes=character_count / row_count,
        has_row_names=has_row_names,
    )
    score = _DialectScore(
        header_match_count=count_header_matches(header, header_keys),
        has_multiple_columns=len(header) > 1,
        regular_row_fraction=round(regular_row_count / row_count, 1),
        negative_header_index=-header_index,
    )
    return _Candidate(dialect, score)


def detect_dialect(lines: Sequence[str], header_keys: Collection[str]) -> Dialect:
    """Return the dialect of a file from its first `lines`.

    Args:
        lines: At least one line, with line endings.
        header_keys: Normalized column names that identify the header row.
    """
    text = "".join(lines[:INSPECTED_ROW_COUNT])
    separators = [separator for separator in SEPARATORS if separator in text] or [","]
    candidates = [_evaluate_separator(lines, separator, header_keys) for separator in separators]
    best = max(candidates, key=lambda candidate: candidate.score)
    if not best.score.has_multiple_columns:
        space_separated = _evaluate_separator(lines, " ", header_keys)  # the default of R's write.table
        if space_separated.score.header_match_count or space_separated.dialect.has_row_names:
            return space_separated.dialect
    return best.dialect
