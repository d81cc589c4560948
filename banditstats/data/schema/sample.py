"""A few thousand rows from which a log's column roles, value formats and time span are inferred.

An inferred format or span only saves time: the first pass verifies it on all rows, and is repeated if it
was wrong.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from banditstats.data.backends.base import SqlBackend
from banditstats.data.read_errors import convert_read_errors
from banditstats.data.schema.cell_counts import fetch_cell_counts
from banditstats.data.schema.column_sample import ColumnSample
from banditstats.data.sources.source_table import NUMBER_PREFIX, SourceTable

SAMPLE_ROWS = 5_000

_MAX_SAMPLED_TABLES = 8
_REPRESENTATIVE_HEAD_FACTOR = 4  # the first n rows of a table under this many times n stand for all of it


class SampleMismatchError(Exception):
    """A row contradicts what was inferred from the sample. The message is logged, so it quotes no value."""


class _CacheKey(NamedTuple):
    relations: tuple[str, ...]  # so that a copy of the sample with other tables reads its own rows
    column: str


class Sample(NamedTuple):
    """The sampled rows of a source.

    Attributes:
        backend: The backend that holds them.
        tables: Some of the source's tables, each with its sampled rows as its relation.
        is_representative: Whether the rows come from the whole length of the log, not only its start.
        is_partial: Whether the log has more rows than the sample.
        cache: The columns that were already fetched.
    """

    backend: SqlBackend
    tables: list[SourceTable]
    is_representative: bool
    is_partial: bool
    cache: dict[_CacheKey, ColumnSample]

    def fetch_column_samples(self, names: Sequence[str]) -> dict[str, ColumnSample]:
        """Return the sample of each of the columns `names`, with at most one query for each table."""
        relations = tuple(table.relation for table in self.tables)
        new_names = [name for name in dict.fromkeys(names) if _CacheKey(relations, name) not in self.cache]
        fetch = self._fetch_cells if self.backend.can_fetch_rows else self._fetch_counts
        if new_names:
            self.cache.update(
                {_CacheKey(relations, name): sample for name, sample in fetch(new_names).items()}
            )
        return {name: self.cache[_CacheKey(relations, name)] for name in names}

    def _fetch_counts(self, names: Sequence[str]) -> dict[str, ColumnSample]:
        [table] = self.tables
        indexes = {name: table.header.index(name) for name in names if name in table.header}
        counts = fetch_cell_counts(self.backend, table, list(indexes.values())) if indexes else []
        return dict.fromkeys(names, ColumnSample([])) | {
            name: ColumnSample([], table.types[index], self.is_partial, column_counts)
            for (name, index), column_counts in zip(indexes.items(), counts, strict=True)
        }

    def _fetch_cells(self, names: Sequence[str]) -> dict[str, ColumnSample]:
        cells: dict[str, list[str | None]] = {name: [] for name in names}
        types: dict[str, set[str]] = {name: set() for name in names}
        for table in self.tables:
            indexes = {name: table.header.index(name) for name in names if name in table.header}
            for name, index in indexes.items():
                types[name].add(table.types[index])
            if indexes:
                texts = ", ".join(
                    f"trim(c{index}::VARCHAR, ' {NUMBER_PREFIX}')" for index in indexes.values()
                )
                with convert_read_errors([table]):
                    columns = self.backend.fetch_columns(
                        f"SELECT {texts} FROM {table.filter_header_rows(indexes.values())}"
                    )
                for name, column in zip(indexes, columns, strict=True):
                    cells[name] += column.tolist()
        return {
            name: ColumnSample(
                cells[name], types[name].pop() if len(types[name]) == 1 else "", self.is_partial
            )
            for name in cells
        }


def _select_tables(tables: Sequence[SourceTable]) -> list[SourceTable]:
    """Return evenly spaced tables that have rows, including the first and the last."""
    candidates = [table for table in tables if table.estimated_row_count] or tables
    table_count = min(len(candidates), _MAX_SAMPLED_TABLES)
    last_index = len(candidates) - 1
    return [candidates[last_index * step // max(table_count - 1, 1)] for step in range(table_count)]


def draw_sample(backend: SqlBackend, tables: Sequence[SourceTable], name: str) -> Sample:
    """Return about `SAMPLE_ROWS` rows of `tables`, in temporary tables whose names start with `name`."""
    selected_tables = _select_tables(tables)
    row_count = SAMPLE_ROWS // len(selected_tables)
    sampled_tables = []
    is_representative = True
    for index, table in enumerate(selected_tables):
        with convert_read_errors([table]):
            relation = table.sample_rows(row_count)
            is_representative &= (
                bool(relation) or table.estimated_row_count < _REPRESENTATIVE_HEAD_FACTOR * row_count
            )
            if relation is None or not table.is_sample_materialized:
                source = relation or f"{table.relation} LIMIT {row_count}"
                stored = backend.materialize(
                    f"{name}_{index}", f"SELECT * FROM {source}", column_count=len(table.header)
                )
                relation = f"{stored} AS sampled"
        sampled_tables.append(dataclasses.replace(table, relation=relation))
    is_partial = len(selected_tables) < len(tables) or any(
        table.estimated_row_count > row_count for table in selected_tables
    )
    return Sample(backend, sampled_tables, is_representative, is_partial, cache={})
