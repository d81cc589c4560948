"""A source table with only the rows that meet a condition, which is otherwise read like any other."""

import dataclasses
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple, override

from banditstats.data import sql
from banditstats.data.backends.base import SqlBackend
from banditstats.data.sources.source_table import SourceTable, filter_relation

# If the condition leaves less than this of the existing sample, a scan of all rows draws a new one.
_MIN_SAMPLE_RATIO = 0.5


class Term(NamedTuple):
    """One of the parts of a condition that AND joins.

    Attributes:
        sql: On the columns of one table.
        columns: The header's names of the columns that it reads.
        value_columns: Those of which it tests more than that they are not NULL.
    """

    sql: str
    columns: frozenset[str]
    value_columns: frozenset[str]


def join_terms(terms: Sequence[Term]) -> str:
    """Return SQL for whether all `terms` hold."""
    return sql.join_balanced("AND", [term.sql for term in terms] or ["true"])


class TableFilter(NamedTuple):
    """A condition on one table.

    Attributes:
        backend: Holds the table.
        original: The table with all its rows.
        terms: The condition.
        column_indexes: The columns that the condition reads.
    """

    backend: SqlBackend
    original: SourceTable
    terms: Sequence[Term]
    column_indexes: frozenset[int]

    def build_data_relation(self) -> str:
        """Return the FROM clause of all data rows, with the columns of the condition loaded."""
        if self.original.load_columns:
            return self.original.load_columns(self.column_indexes)
        # The first column keeps a row whose value merely equals its column's name from counting as a header.
        return self.original.filter_header_rows(sorted({0, *self.column_indexes}))

    def build_numbered_relation(self) -> str:
        """Return the relation of all data rows with `is_kept`, and with `row_index` counted from 1."""
        columns = f"*, {join_terms(self.terms)} AS is_kept, row_number() OVER () AS row_index"
        return f"(SELECT {columns} FROM {self.build_data_relation()}) AS numbered"

    def select_rows(self, condition: str) -> SourceTable:
        """Return the original table with only the rows that meet `condition`, which is SQL on its columns."""
        original = self.original

        def load_columns(column_indexes: Collection[int]) -> str:
            assert original.load_columns is not None
            return filter_relation(original.load_columns({*column_indexes, *self.column_indexes}), condition)

        return dataclasses.replace(
            original,
            relation=filter_relation(original.relation, condition),
            scan=original.scan and original.scan._replace(condition=condition),
            load_columns=load_columns if original.load_columns else None,
        )


class RowCounts(NamedTuple):
    """The rows of a table under a condition. It is NULL for the `unknown` ones, which are left out."""

    total: int
    kept: int
    unknown: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class FilteredTable(SourceTable):
    """The rows of a table that meet `where`."""

    row_filter: TableFilter
    row_counts: RowCounts

    @override
    def format_row_location(self, row_number: int | None) -> str:
        if row_number is not None:
            [(row_number,)] = self.row_filter.backend.fetch_rows(
                f"SELECT row_index FROM {self.row_filter.build_numbered_relation()} WHERE is_kept"
                f" ORDER BY row_index LIMIT 1 OFFSET {row_number - 1}"
            )
        return super().format_row_location(row_number)


def _build_systematic_sample(table: SourceTable, kept_count: int, sample_size: int) -> str:
    """Return the relation of about `sample_size` evenly spaced rows of a filtered `table`, in all columns."""
    relation = table.load_columns(range(len(table.header))) if table.load_columns else table.relation
    step = max(math.floor(kept_count / sample_size), 1)
    return f"(SELECT * FROM {relation} QUALIFY (row_number() OVER () - 1) % {step} = 0) AS part"


def create_filtered_table(row_filter: TableFilter, row_counts: RowCounts) -> FilteredTable:
    """Return the rows that meet the condition, with a sample that is as large as the original's."""
    original = row_filter.original
    condition = join_terms(row_filter.terms)
    table = row_filter.select_rows(condition)

    def sample_rows(sample_size: int) -> str | None:
        original_sample = original.sample_rows(sample_size)
        if original_sample is None and original.load_columns is None:
            return None  # the first rows that meet the condition are the sample
        if original_sample is not None:
            sample = filter_relation(original_sample, condition)
            [(sampled_count,)] = row_filter.backend.fetch_rows(f"SELECT count(*) FROM {sample}")
            if sampled_count >= _MIN_SAMPLE_RATIO * min(sample_size, row_counts.kept):
                return sample
        return _build_systematic_sample(table, row_counts.kept, sample_size)

    attributes = {field.name: getattr(table, field.name) for field in dataclasses.fields(table)}
    attributes |= {
        "estimated_row_count": row_counts.kept,
        "sample_rows": sample_rows,
        "is_sample_materialized": False,
    }
    return FilteredTable(**attributes, row_filter=row_filter, row_counts=row_counts)


def list_filters(tables: Sequence[SourceTable]) -> list[TableFilter]:
    """Return the condition on each of `tables`, or an empty list if they are not filtered."""
    return [table.row_filter for table in tables if isinstance(table, FilteredTable)]
