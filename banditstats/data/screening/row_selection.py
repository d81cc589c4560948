"""Which rows the screen fetches: all of a short log, and otherwise some from its whole length."""

import dataclasses
from collections.abc import Sequence

from banditstats.arrays import Array
from banditstats.data import sql
from banditstats.data.grouped_query import GroupedQuery
from banditstats.data.read_errors import convert_read_errors
from banditstats.data.relation import LogRelation
from banditstats.data.schema.fields import Field
from banditstats.data.schema.sample import SAMPLE_ROWS
from banditstats.data.sources.source_table import SourceTable, alias_columns, merge_scans

_MAX_COMPLETE_ROWS = 20_000  # up to here the log's own sample is its first rows, which sorting makes biased
_DRAWN_ROWS = 10_000
_PARQUET_RANGE_COUNT = 16  # each decodes part of one row group
_MIN_RANGED_ROWS = 1_000_000  # below it, a scan of a Parquet file costs no more than its ranges


def is_fully_fetched(log: LogRelation) -> bool:
    """Return whether the sample has every row."""
    return log.estimated_row_count <= (_MAX_COMPLETE_ROWS if log.backend.can_fetch_rows else SAMPLE_ROWS)


def compute_sample_fraction(log: LogRelation) -> float:
    """Return the proportion of the rows of `log` to sample."""
    return _DRAWN_ROWS / max(log.estimated_row_count, _DRAWN_ROWS)


def _select_bernoulli_sample(log: LogRelation, table: SourceTable, fraction: float, seed: int) -> str:
    """Return a DuckDB query for a Bernoulli sample of the rows of `table`, in their stored order."""
    # Unlike USING SAMPLE, this selects the same rows with any number of threads.
    is_sampled = log.backend.build_is_sampled_sql(f"row_number() OVER () + ({seed}::BIGINT << 40)", fraction)
    return f"SELECT * FROM {table.relation} QUALIFY {is_sampled}"


def _select_parquet_ranges(table: SourceTable, fraction: float) -> str | None:
    """Return a query for evenly spaced ranges of rows, if `table` is a long, unfiltered Parquet file."""
    scan = table.scan
    if scan is None or table.path is None or scan.function != "read_parquet":
        return None
    if scan.condition or table.constant_values or table.estimated_row_count < _MIN_RANGED_ROWS:
        return None
    stride = int(table.estimated_row_count // _PARQUET_RANGE_COUNT)
    length = int(stride * fraction)
    last_start = int(table.estimated_row_count) - length
    starts = [last_start * index // (_PARQUET_RANGE_COUNT - 1) for index in range(_PARQUET_RANGE_COUNT)]
    ranges = " OR ".join(f"file_row_number BETWEEN {start} AND {start + length}" for start in starts)
    call = f"read_parquet({sql.quote_literal(scan.escape_path(table.path))}, hive_partitioning=false)"
    return f"SELECT * FROM {alias_columns(call, len(table.header))} WHERE {ranges}"


def _thin_tables(log: LogRelation) -> list[SourceTable]:
    fraction = compute_sample_fraction(log)
    tables = log.parser.tables
    range_query = _select_parquet_ranges(tables[0], fraction) if len(tables) == 1 else None
    thinned_tables = []
    for index, table in enumerate(tables if log.executor else merge_scans(tables)):
        query = range_query or _select_bernoulli_sample(log, table, fraction, seed=index)
        thinned_tables.append(dataclasses.replace(table, relation=f"({query}) AS part", scan=None))
    return thinned_tables


def fetch_sampled_rows(log: LogRelation, fields: Sequence[Field], query: GroupedQuery) -> list[Array]:
    """Return the result of `query` on some rows of a local log in stored order, with the further `fields`."""
    if is_fully_fetched(log):
        return log.with_extra_fields(fields).run_query(query.build_sql)
    has_all_tables = len(log.sample.tables) == len(log.parser.tables)
    if log.sample.is_representative and has_all_tables:
        relation = log.row_query.build_union(log.sample.tables, [*log.parser.fields, *fields])
        with convert_read_errors(log.parser.tables):
            return log.backend.fetch_columns(query.build_sql(relation))
    wide_log = log.with_extra_fields(fields)
    parser = dataclasses.replace(wide_log.parser, tables=_thin_tables(wide_log))
    return dataclasses.replace(wide_log, parser=parser).run_query(query.build_sql)
