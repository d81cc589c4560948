"""Infer how each text column writes its numbers or dates. Typed columns cost no query."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from banditstats.data.backends.base import SqlBackend
from banditstats.data.options import FileOptions
from banditstats.data.read_errors import convert_read_errors
from banditstats.data.schema.column_sample import ColumnSample
from banditstats.data.schema.fields import Field
from banditstats.data.schema.sample import SAMPLE_ROWS
from banditstats.data.schema.stored_columns import build_is_marked_sql, list_column_indexes, locate_column
from banditstats.data.sources.source_table import MIXED_TYPE, SourceTable
from banditstats.data.text import value_formats
from banditstats.data.text.date_formats import DateInference, infer_date_formats, is_mostly_numeric
from banditstats.data.text.number_formats import (
    NumberFormat,
    NumberProfile,
    build_stacked_sql,
    find_table_decimal,
    infer_number_format,
    profile_numbers,
)

# Prefixes of `Field.alias`.
_AMOUNT_ALIASES = ("reward", "covariate", "column")  # may have a currency
_PROPENSITY_ALIASES = ("propensity", "offer")
_CONTEXT_ALIASES = ("covariate", "column")  # may hold dates


def _build_text_sql(table: SourceTable, field: Field) -> str:
    column = locate_column(table, field)
    if column.sql_type == MIXED_TYPE and field.kind == "number":  # a typed number says nothing about the text
        return f"CASE WHEN NOT {build_is_marked_sql(column.sql)} THEN {column.sql} END"
    return column.text_sql


@dataclasses.dataclass(frozen=True)
class TextCells:
    """Runs queries on the text cells of `tables`, as the relation `cells` with the column `x`."""

    backend: SqlBackend
    tables: Sequence[SourceTable]

    def run_query(self, fields: Sequence[Field], query: str) -> list[tuple[Any, ...]]:
        """Return the rows of `query` for each table. `column_index` in `cells` is an index into `fields`."""
        rows = []
        for table in self.tables:
            text_fields = {
                index: field
                for index, field in enumerate(fields)
                if locate_column(table, field).needs_parsing
            }
            if not text_fields:
                continue
            texts = {index: _build_text_sql(table, field) for index, field in text_fields.items()}
            relation = table.filter_header_rows(list_column_indexes(table, list(text_fields.values())))
            with convert_read_errors(self.tables):
                rows += self.backend.fetch_rows(
                    f"WITH cells AS ({build_stacked_sql(relation, texts)}) {query}"
                )
        return rows


def _is_date_field(cells: TextCells, field: Field) -> bool:
    if field.kind == "time":
        return not is_mostly_numeric(functools.partial(cells.run_query, [field]))
    if field.kind != "label" or not field.alias.startswith(_CONTEXT_ALIASES):
        return False
    query = f"SELECT trim(x) FROM cells WHERE NOT {value_formats.build_is_blank_sql('x')} LIMIT {SAMPLE_ROWS}"
    return ColumnSample([text for (text,) in cells.run_query([field], query)]).holds_dates


def survey_date_fields(
    cells: TextCells, fields: Sequence[Field], options: FileOptions
) -> dict[Field, DateInference]:
    """Return the formats of each context that holds dates, and of the time unless it is numbers as text."""
    return {
        field: infer_date_formats(functools.partial(cells.run_query, [field]), options.dayfirst)
        for field in fields
        if _is_date_field(cells, field)
    }


def _apply_options(
    field: Field, number_format: NumberFormat, profile: NumberProfile, options: FileOptions
) -> NumberFormat:
    """Return the inferred format with `options.decimal` applied, and a currency only where one is valid."""
    if not field.alias.startswith(_AMOUNT_ALIASES):
        number_format = number_format._replace(currency="")
    # A propensity of 0.5 has one interpretation, even if the amounts beside it need decimal=",".
    is_unambiguous = field.alias.startswith(_PROPENSITY_ALIASES) and len(profile.decimal_separators) == 1
    if options.decimal and not is_unambiguous:
        return number_format._replace(decimal=options.decimal)
    return number_format


def infer_number_formats(
    cells: TextCells,
    fields: Sequence[Field],
    options: FileOptions,
    *,
    is_sampled: bool,
    is_matrix: bool,
    integer_fields: Collection[Field],
) -> Mapping[Field, NumberFormat]:
    """Return the format of each of the numeric `fields`. `ValueParser` documents the keyword arguments."""
    profiles = profile_numbers(functools.partial(cells.run_query, fields))
    # A row outside the sample could contradict a separator that was taken from other columns.
    table_decimal = None if is_sampled else find_table_decimal(profiles.values())
    number_formats = {}
    for index, field in enumerate(fields):
        profile = profiles.get(index, NumberProfile())
        inferred_format = infer_number_format(
            profile, table_decimal, is_strict=not is_matrix, is_integer=field in integer_fields
        )
        number_formats[field] = _apply_options(field, inferred_format, profile, options)
    return number_formats
