"""Apply `where` to the tables of a log, before anything is inferred from their rows."""

import logging
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

import duckdb

from banditstats.data import sql
from banditstats.data.filtering.columns import ParsedColumn, TableReader, TextFormats
from banditstats.data.filtering.compilation import ConditionCompiler
from banditstats.data.filtering.expressions import Expression, list_columns
from banditstats.data.filtering.filtered_table import (
    RowCounts,
    TableFilter,
    Term,
    create_filtered_table,
    join_terms,
)
from banditstats.data.filtering.parsing import parse_condition
from banditstats.data.options import LogOptions
from banditstats.data.read_errors import convert_read_errors
from banditstats.data.schema.lookup import find_matching_columns, get_column_index, merge_headers
from banditstats.data.schema.sample import SampleMismatchError
from banditstats.data.sources.files import SourceSet
from banditstats.data.sources.source_table import SourceContext, SourceTable
from banditstats.errors import InputError, format_quoted_list

logger = logging.getLogger(__name__)

_MAX_QUOTED_CHARACTERS = 80
_MAX_EXAMPLE_VALUES = 5
_EXPECTED_VALUES = {
    "number": "a number or a boolean. Correct that cell, set the decimal separator with decimal",
    "time": "a date. Correct that cell",
}


class _CountedFilter(NamedTuple):
    row_filter: TableFilter
    row_counts: RowCounts
    parsed_columns: list[ParsedColumn]
    has_invalid_cell: bool


def _resolve_column_names(
    tables: Sequence[SourceTable], names: Sequence[str], options: LogOptions
) -> dict[str, str]:
    """Return the header's name for each of `names`."""
    merged = merge_headers(tables)
    header_names = {}
    for name in names:
        table = next((table for table in tables if find_matching_columns(table.header, name)), merged)
        try:
            header_names[name] = table.header[get_column_index(table, name)]
        except InputError as error:
            hint = (
                "It selects assignments, not events."
                if options.events is not None
                else "Text needs single quotes."
            )
            raise InputError(f"In where: {error} {hint}") from error
    return header_names


def _count_rows(
    table: SourceTable, terms: Sequence[Expression], formats: TextFormats, header_names: dict[str, str]
) -> _CountedFilter:
    reader = TableReader(table, formats, header_names)
    compiler = ConditionCompiler(reader)
    compiled_terms = [
        Term(
            sql=compiler.compile_expression(term, "boolean"),
            columns=frozenset(header_names[name] for name in list_columns(term)),
            value_columns=frozenset(header_names[name] for name in list_columns(term, skip_null_tests=True)),
        )
        for term in terms
    ]
    column_indexes = frozenset(get_column_index(table, name) for name in header_names.values())
    row_filter = TableFilter(formats.backend, table, compiled_terms, column_indexes)
    parsed_columns = sorted(reader.parsed_columns, key=lambda column: (column.name, column.kind))
    is_invalid = sql.join_any([column.is_invalid_sql for column in parsed_columns])
    aggregates = {
        "total": "count(*)",
        "kept": sql.count_where("is_kept"),
        "unknown": sql.count_where("is_kept IS NULL"),
        # Where the condition is false whatever such a cell holds, the row is left out and not validated.
        "invalid": sql.count_where(f"CASE WHEN NOT is_kept THEN false ELSE {is_invalid} END"),
    }
    with convert_read_errors([table]):
        rows = f"(SELECT *, {join_terms(compiled_terms)} AS is_kept FROM {row_filter.build_data_relation()})"
        try:
            counts = formats.backend.fetch_aggregates(rows, aggregates)
        except (duckdb.ProgrammingError, duckdb.DataError) as error:
            if table.is_named_in(str(error)) or "CSV" in str(error):  # the file is at fault
                raise
            reason = str(error).splitlines()[0].partition(": ")[2]
            raise InputError(f"where cannot be evaluated on {table.name}: {reason}") from error
    row_counts = RowCounts(int(counts["total"]), int(counts["kept"]), int(counts["unknown"]))
    return _CountedFilter(row_filter, row_counts, parsed_columns, bool(counts["invalid"]))


def _raise_invalid_cell(counted: _CountedFilter) -> NoReturn:
    row_filter = counted.row_filter
    table = row_filter.original
    for column in counted.parsed_columns:
        for row_number, text in row_filter.backend.fetch_rows(
            f"SELECT row_index, {column.text_sql} FROM {row_filter.build_numbered_relation()}"
            f" WHERE coalesce(is_kept, true) AND {column.is_invalid_sql} LIMIT 1"
        ):
            location = table.format_row_location(row_number if table.has_row_order else None)
            raise InputError(
                f"{location}, column {column.name!r}: where cannot read {text[:_MAX_QUOTED_CHARACTERS]!r} as"
                f" {_EXPECTED_VALUES[column.kind]}, or leave out such rows with a further condition."
            )
    raise InputError(f"{table.name} changed while it was being read. Try again on a copy.")


def _raise_no_rows(
    condition: str, counted: Sequence[_CountedFilter], formats: TextFormats, columns: Sequence[str]
) -> NoReturn:
    row_count = sum(table.row_counts.total for table in counted)
    message = (
        f"where={condition!r} keeps none of the {row_count:,} rows of {counted[0].row_filter.original.name}."
    )
    for column in columns:
        if values := sorted(formats.get_column_sample(column).values)[:_MAX_EXAMPLE_VALUES]:
            message += f" The column {column!r} has values such as {format_quoted_list(values)}."
    raise InputError(message)


def filter_sources(context: SourceContext, sources: SourceSet, options: LogOptions) -> SourceSet:
    """Return `sources` with only the rows that meet `options.where`.

    Raises:
        InputError: If the condition is invalid, cannot read a cell that it depends on, or keeps no row.
    """
    if options.where is None:
        return sources
    terms = parse_condition(context.database, options.where)
    names = [name for term in terms for name in list_columns(term)]
    if not names:
        raise InputError(
            f"where={options.where!r} reads no column. Write a column's name bare or in double quotes, since"
            " single quotes enclose text."
        )
    tables = sources.tables
    header_names = _resolve_column_names(tables, names, options)
    formats = TextFormats(context.backend, tables, options)
    logger.info("Counting the rows that meet the condition")

    def count_tables() -> list[_CountedFilter]:
        return [_count_rows(table, terms, formats, header_names) for table in tables]

    try:
        counted = count_tables()
    except SampleMismatchError:
        counted = []
    if not counted or any(table.has_invalid_cell for table in counted):
        formats.discard_sample()
        counted = count_tables()
    for table in counted:
        if table.has_invalid_cell:
            _raise_invalid_cell(table)
    if not any(table.row_counts.kept for table in counted):
        _raise_no_rows(options.where, counted, formats, list(dict.fromkeys(header_names.values())))
    return sources._replace(
        tables=[create_filtered_table(table.row_filter, table.row_counts) for table in counted]
    )
