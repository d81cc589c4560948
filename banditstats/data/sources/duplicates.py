"""Reject a file or a sheet that is a copy of another, since its rows would be counted twice."""

import collections
import hashlib
import itertools
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import PurePath
from typing import NamedTuple, NoReturn

from banditstats.data.backends.duckdb_backend import DuckDBBackend
from banditstats.data.names import normalize_name
from banditstats.data.read_errors import convert_read_errors
from banditstats.data.sources.delimited import open_binary
from banditstats.data.sources.source_table import NUMBER_PREFIX, SourceTable
from banditstats.data.text.lines import read_blocks
from banditstats.errors import InputError

_HEAD_ROW_COUNT = 100
_MAX_COINCIDENT_ROWS = 20  # up to this, two files of single trials can be equal by chance
_MAX_PARTITION_DISTINCT_ROWS = 1_000  # likewise for two partitions or arms
_MAX_SUMMARIZED_ROWS = 100_000  # of tables that are already known to be identical
_SUFFIXES_PATTERN = re.compile(r"(\.[a-z][a-z\d]*)+$")
_COPY_MARKER_PATTERN = re.compile(
    r"^copy of |\s*\(\d+\)$|[\s_-]+(copy|kopie|copie|copia|backup|bak)( ?\d+)?$"
)


class _RowSummary(NamedTuple):
    """The statistics by which the rows of two tables are compared, whatever their file formats."""

    row_count: int
    distinct_row_count: int
    has_multidigit_number: bool  # such as a time, an id or a total
    digest: int  # depends on the order of the rows


def _group_by(
    tables: Iterable[SourceTable], *key_functions: Callable[[SourceTable], Hashable]
) -> list[list[SourceTable]]:
    """Return the groups of two or more tables that agree on every key. Later keys are computed as needed."""
    groups = [list(tables)]
    for compute_key in key_functions:
        subgroups = collections.defaultdict(list)
        for group_index, group in enumerate(groups):
            for table in group:
                subgroups[group_index, compute_key(table)].append(table)
        groups = [group for group in subgroups.values() if len(group) > 1]
    return groups


def _get_stored_header(table: SourceTable) -> tuple[str, ...]:
    """Return the header without the columns that partitions and file names add."""
    return table.header[: len(table.header) - len(table.constant_values)]


def _get_original_name(table: SourceTable) -> Hashable:
    """Return a key that is equal for log.csv, log (1).csv and log.parquet in one directory."""
    path = PurePath(table.name.casefold())
    stem = _SUFFIXES_PATTERN.sub("", path.name)
    return path.parent, _COPY_MARKER_PATTERN.sub("", stem), table.constant_values


def _hash_content(table: SourceTable, block_count: int | None = None) -> bytes:
    assert table.content_path is not None
    digest = hashlib.sha256()
    with convert_read_errors([table]), open_binary(table.content_path) as file:
        for block in itertools.islice(read_blocks(file), block_count):
            digest.update(block)
    return digest.digest()


def _build_cell_sql(column_index: int) -> str:
    """Return SQL for a cell as text that is the same in every file format."""
    text = f"trim(c{column_index}::VARCHAR, ' {NUMBER_PREFIX}')"
    casts = (f"try_cast({text} AS {column_type})::VARCHAR" for column_type in ("DOUBLE", "TIMESTAMP"))
    return f"coalesce({', '.join(casts)}, lower({text}), '')"


def _summarize_rows(backend: DuckDBBackend, table: SourceTable, row_limit: int | None = None) -> _RowSummary:
    header = _get_stored_header(table)
    indexes = [index for index, name in enumerate(header) if name and name not in table.nested_columns]
    indexes.sort(key=lambda index: normalize_name(header[index]))
    cells = ", ".join(map(_build_cell_sql, indexes))
    with convert_read_errors([table]):
        relation = table.load_columns(indexes) if table.load_columns else table.filter_header_rows(indexes)
        rows = f"SELECT [{cells}]::VARCHAR AS cells FROM {relation} LIMIT {row_limit or 'ALL'}"
        [summary] = backend.fetch_rows(
            r"SELECT count(*), count(DISTINCT md5_number(cells)), bool_or(regexp_matches(cells, '\d\d')),"
            " bit_xor(md5_number(row_index || cells))"
            f" FROM (SELECT cells, row_number() OVER () AS row_index FROM ({rows}))"
        )
    return _RowSummary(*summary)


def _group_by_rows(backend: DuckDBBackend, tables: Iterable[SourceTable]) -> list[list[SourceTable]]:
    return _group_by(
        tables,
        lambda table: frozenset(map(normalize_name, _get_stored_header(table))) - {""},
        lambda table: _summarize_rows(backend, table, _HEAD_ROW_COUNT),
        lambda table: _summarize_rows(backend, table),
    )


def _group_by_content(backend: DuckDBBackend, tables: Sequence[SourceTable]) -> list[list[SourceTable]]:
    """Compare bytes where possible. Database files must not be opened here, so their rows are compared."""
    groups = []
    for candidates in _group_by(tables, lambda table: (_get_stored_header(table), table.estimated_row_count)):
        files = [table for table in candidates if table.content_path]
        groups += _group_by(files, lambda table: _hash_content(table, block_count=1), _hash_content)
        groups += _group_by_rows(backend, [table for table in candidates if not table.content_path])
    return groups


def _raise_duplicate_error(group: Sequence[SourceTable]) -> NoReturn:
    original, copy, *_ = sorted(group, key=lambda table: len(table.name))
    raise InputError(
        f"{copy.name} is an identical copy of {original.name}, so the same rows would be counted twice."
        " Remove one, or list only the files or sheets to read. If both hold real data, concatenate them."
    )


def _validate_identical_parts(group: Sequence[SourceTable], summary: _RowSummary) -> None:
    """Raise `InputError` unless the tables in `group` can be identical by chance."""
    if summary.distinct_row_count > _MAX_PARTITION_DISTINCT_ROWS:
        _raise_duplicate_error(group)
    is_small = summary.row_count <= _MAX_COINCIDENT_ROWS
    if not summary.has_multidigit_number and (is_small or summary.distinct_row_count == 1):
        return
    for partition in _group_by(group, lambda table: table.constant_values):
        directories = {str(PurePath(table.name).parent) for table in partition}
        # Directories such as 2026/01/31 are partitions too.
        directory_patterns = {re.sub(r"\d+", "0", directory) for directory in directories}
        if not (is_small and len(directories) == len(partition) and len(directory_patterns) == 1):
            _raise_duplicate_error(partition)


def validate_no_named_copies(backend: DuckDBBackend, tables: Sequence[SourceTable]) -> None:
    """Raise `InputError` for equal rows, in any format, under names such as log.csv and log (1).csv."""
    for candidates in _group_by((table for table in tables if table.estimated_row_count), _get_original_name):
        for group in _group_by_rows(backend, candidates):
            _raise_duplicate_error(group)


def validate_no_copies(backend: DuckDBBackend, tables: Sequence[SourceTable]) -> None:
    """Raise `InputError` if one of `tables` is a copy of another, under any name."""
    validate_no_named_copies(backend, tables)
    for group in _group_by_content(backend, [table for table in tables if table.estimated_row_count]):
        _validate_identical_parts(group, _summarize_rows(backend, group[0], _MAX_SUMMARIZED_ROWS))
