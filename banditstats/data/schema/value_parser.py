"""SQL that parses the stored values of source tables as numbers, times and labels, and locates errors."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import ClassVar, NoReturn, override

from banditstats.data import sql
from banditstats.data.backends.base import SqlBackend
from banditstats.data.options import FileOptions
from banditstats.data.read_errors import convert_read_errors
from banditstats.data.schema import portable_values, value_constraints
from banditstats.data.schema.column_types import FLOAT_TYPES, is_numeric_type
from banditstats.data.schema.fields import Field
from banditstats.data.schema.format_inference import TextCells, infer_number_formats, survey_date_fields
from banditstats.data.schema.labels import ROUNDED_ID_PROBLEM, build_label_sql, build_rounded_id_sql
from banditstats.data.schema.sample import SampleMismatchError
from banditstats.data.schema.stored_columns import (
    StoredColumn,
    build_is_marked_sql,
    list_column_indexes,
    locate_column,
)
from banditstats.data.schema.success import build_success_sql
from banditstats.data.schema.value_constraints import RowConstraint
from banditstats.data.sources.source_table import MIXED_TYPE, SourceTable, merge_scans
from banditstats.data.text import value_formats
from banditstats.data.text.date_formats import DateFormats, DateInference
from banditstats.data.text.number_formats import NumberFormat
from banditstats.errors import InputError

_YEAR_9000_SECONDS = 221_845_392_000  # later dates, such as 9999-12-31, are sentinels for a missing date
_MAX_QUOTED_CHARACTERS = 80

RowQueryBuilder = Callable[[SourceTable, bool], str]  # with the signature of `ValueParser.build_query`


def load_columns(table: SourceTable, fields: Sequence[Field]) -> SourceTable:
    """Return `table` with a relation of all its rows. Raise `InputError` if it lacks one of `fields`."""
    column_indexes = list_column_indexes(table, fields)
    if table.load_columns is None:
        return table
    with convert_read_errors([table]):
        return dataclasses.replace(table, relation=table.load_columns(set(column_indexes)))


def _drop_header_rows(table: SourceTable, fields: Sequence[Field]) -> SourceTable:
    if not table.has_header_rows:
        return table
    relation = f"(SELECT * FROM {table.filter_header_rows(list_column_indexes(table, fields))}) AS part"
    return dataclasses.replace(table, relation=relation, has_header_rows=False)


def build_number_sql(column: str, column_type: str, number_format: NumberFormat) -> str:
    """Return SQL for the number in a text or `MIXED` column, or NULL if it is blank or invalid."""
    value = value_formats.build_parse_number_sql(
        f"{column}::VARCHAR", number_format.decimal, number_format.currency
    )
    if column_type == MIXED_TYPE:
        value = (
            f"CASE WHEN {build_is_marked_sql(column)} THEN TRY_CAST({column}[2:] AS DOUBLE) ELSE {value} END"
        )
    return f"nullif({value}, 'NaN'::DOUBLE)"


def _build_typed_number_sql(column: StoredColumn) -> str:
    if column.sql_type == "BOOLEAN":
        return f"CASE WHEN {column.sql} THEN 1 WHEN NOT {column.sql} THEN 0 END::DOUBLE"
    # PostgreSQL's NUMERIC can be NaN too, and is reported as BIGINT if its scale is 0.
    return f"nullif({column.sql}::DOUBLE, 'NaN'::DOUBLE)"


@dataclasses.dataclass(frozen=True)
class ValueParser:
    """The SQL for some fields of some tables.

    Attributes:
        backend: The backend that holds the tables.
        tables: The tables.
        fields: The columns to parse.
        is_sampled: Whether the formats come from a sample, so that other rows may contradict them.
        number_formats: The format of each field of numbers.
        date_formats: The formats of each context of dates, and of the time unless it is numbers as text.
    """

    backend: SqlBackend
    tables: Sequence[SourceTable]
    fields: Sequence[Field]
    is_sampled: bool
    number_formats: Mapping[Field, NumberFormat]
    date_formats: Mapping[Field, DateFormats]

    _is_portable: ClassVar[bool] = False
    _row_number_sql: ClassVar[str] = "row_number() OVER ()"

    @staticmethod
    def infer_formats(
        backend: SqlBackend,
        tables: Sequence[SourceTable],
        fields: Sequence[Field],
        options: FileOptions,
        sample: Sequence[SourceTable] | None,
        *,
        is_matrix: bool = False,
        integer_fields: Collection[Field] = (),
    ) -> ValueParser:
        """Return a parser with inferred formats.

        Args:
            backend: Holds the tables.
            tables: The tables to parse.
            fields: The columns to parse.
            options: `decimal` and `dayfirst`.
            sample: The rows to infer the formats from. None uses all rows.
            is_matrix: Whether all columns hold one quantity.
            integer_fields: The fields in which 1,000 can only be a thousand.

        Raises:
            SampleMismatchError: If `sample` does not determine the order of day and month.
            InputError: If all rows do not.
        """
        parser_class = ValueParser if backend.can_fetch_rows else _PortableValueParser
        is_sampled = bool(sample)
        cells = TextCells(backend, [] if parser_class._is_portable else sample or merge_scans(tables))
        surveys = survey_date_fields(cells, fields, options)
        number_fields = [
            field
            for field in fields
            if field.kind != "label"
            and field.success is None
            and field.element_index is None
            and field not in surveys
        ]
        number_formats = infer_number_formats(
            cells,
            number_fields,
            options,
            is_sampled=is_sampled,
            is_matrix=is_matrix,
            integer_fields=integer_fields,
        )
        date_formats = {field: survey.best_formats for field, survey in surveys.items()}
        parser = parser_class(backend, tables, fields, is_sampled, number_formats, date_formats)
        for field, survey in surveys.items():
            parser._validate_day_order(field, survey)
        return parser

    def _validate_day_order(self, field: Field, survey: DateInference) -> None:
        if survey.tied_formats is None:
            return
        if self.is_sampled:
            raise SampleMismatchError(f"the sampled dates of {field.column!r} fit both day and month first")
        if survey.is_ambiguous:
            self.raise_violation(
                [
                    value_constraints.build_day_order_constraint(
                        field, survey.best_formats, survey.tied_formats
                    )
                ],
                self.build_query,
            )

    def select_fields(self, fields: Sequence[Field]) -> ValueParser:
        """Return a parser of some of the fields, whose rows align with those of any other selection."""
        tables = [_drop_header_rows(table, self.fields) for table in self.tables]
        return dataclasses.replace(self, tables=tables, fields=fields)

    def has_dates(self, field: Field) -> bool:
        """Return whether a time field holds dates, as text or typed, and not numbers or durations."""
        sql_type = locate_column(self.tables[0], field).sql_type
        return field in self.date_formats and not is_numeric_type(sql_type) and sql_type != "INTERVAL"

    def build_probability_sql(self, label: str) -> str:
        """Return SQL for the probability in the text `label`, or NULL. A comma is a decimal separator."""
        with_comma = build_number_sql(label, "VARCHAR", NumberFormat(decimal=","))
        return f"CASE WHEN contains({label}, ',') THEN {with_comma} ELSE TRY_CAST({label} AS DOUBLE) END"

    def _build_label_sql(self, column: StoredColumn, field: Field) -> str:
        return build_label_sql(
            column.sql,
            column.sql_type,
            text=column.text_sql,
            is_remote=self._is_portable,
            is_unit_id=field.alias == "unit",
        )

    def _build_conversion_sql(self, column: StoredColumn, field: Field) -> str:
        """Return SQL for a column of a non-numeric type as a number, or as epoch seconds."""
        if not column.needs_parsing:
            timestamp = f"{column.sql}::TIMESTAMPTZ" if column.sql_type == "TIMESTAMPTZ_NS" else column.sql
            return f"epoch_us({timestamp}) / 1e6"
        if field in self.date_formats:
            return self.date_formats[field].build_epoch_seconds_sql(column.text_sql)
        return build_number_sql(column.sql, column.sql_type, self.number_formats[field])

    def _build_value_sql(self, column: StoredColumn, field: Field) -> str:
        if field.kind == "label" and field in self.date_formats:  # becomes ISO 8601 text, in UTC
            seconds = self.date_formats[field].build_epoch_seconds_sql(column.text_sql)
            return f"make_timestamp(({seconds} * 1e6)::BIGINT)::VARCHAR"
        if field.kind == "label":
            return self._build_label_sql(column, field)
        if field.success is not None:
            return build_success_sql(self._build_label_sql(column, field), field.success)
        if is_numeric_type(column.sql_type):
            return _build_typed_number_sql(column)
        if field.element_index is not None:  # arrays are written by programs, in no locale
            return f"nullif(TRY_CAST({column.sql} AS DOUBLE), 'NaN'::DOUBLE)"
        return self._build_conversion_sql(column, field)

    def _get_sql_types(self, field: Field) -> set[str]:
        return {locate_column(table, field).sql_type for table in self.tables}

    @functools.cached_property
    def _typed_fields(self) -> set[Field]:
        """The number and time fields that need no parsing, and have one type in all tables."""
        return {
            field
            for field in self.fields
            if field.kind != "label"
            and len(self._get_sql_types(field)) == 1
            and not locate_column(self.tables[0], field).needs_parsing
        }

    def build_query(self, table: SourceTable, with_row_number: bool = False) -> str:
        """Return a query for each field's parsed and stored value in `table`, and optionally `row`."""
        expressions = {}
        for field in self.fields:
            column = locate_column(table, field)
            expressions[field.alias] = self._build_value_sql(column, field)
            # Formatting a typed value takes far longer than summing it, and only an error message needs it.
            expressions[field.raw_alias] = column.sql if field in self._typed_fields else column.text_sql
        if with_row_number:
            expressions["row"] = self._row_number_sql
        relation = table.filter_header_rows(list_column_indexes(table, self.fields))
        query = f"SELECT {sql.list_aliased(expressions)} FROM {relation}"
        without_sentinels = {
            name: f"CASE WHEN {field.alias} >= {_YEAR_9000_SECONDS} THEN NULL ELSE {name} END"
            for field in self.fields
            if field.kind == "time" and self.has_dates(field)
            for name in (field.alias, field.raw_alias)
        }
        return sql.replace_columns(query, expressions, without_sentinels)

    def list_column_names(self, with_row_number: bool = False) -> list[str]:
        """Return the columns of `build_query`."""
        names = [name for field in self.fields for name in (field.alias, field.raw_alias)]
        return [*names, "row"] if with_row_number else names

    def build_constraints(self) -> list[RowConstraint]:
        """Return the constraints that every number and time is valid or blank, and every unit id is exact."""
        constraints = []
        for field in self.fields:
            if field.kind != "label" or field in self.date_formats:
                constraints += self._build_field_constraints(field)
        for field in self.fields:
            if field.alias == "unit":
                is_rounded = build_rounded_id_sql(
                    field.raw_text_sql, self._get_sql_types(field), is_remote=self._is_portable
                )
                constraints.append(RowConstraint(is_rounded, field, ROUNDED_ID_PROBLEM))
        return constraints

    def _build_field_constraints(self, field: Field) -> list[RowConstraint]:
        if field in self._typed_fields:
            [sql_type] = self._get_sql_types(field)
            if not is_numeric_type(sql_type):
                return [value_constraints.build_timestamp_constraint(field)]
            may_overflow = sql_type in FLOAT_TYPES and field.kind == "number"
            return [value_constraints.build_magnitude_constraint(field)] if may_overflow else []
        # With sampled formats, any violation only starts a retry, which then finds the reason.
        diagnose = not self.is_sampled and field.element_index is None
        if field in self.date_formats:
            return value_constraints.build_date_constraints(field, diagnose=diagnose)
        number_format = self.number_formats.get(field, NumberFormat())
        return value_constraints.build_number_constraints(field, number_format, diagnose=diagnose)

    def raise_violation(
        self, constraints: Sequence[RowConstraint], build_query: RowQueryBuilder, where: str = "true"
    ) -> NoReturn:
        """Raise `InputError` for the first row that meets `where` and violates one of `constraints`."""
        index_cases = " ".join(
            f"WHEN {constraint.violation_sql} THEN {index}" for index, constraint in enumerate(constraints)
        )
        value_cases = " ".join(
            f"WHEN {index} THEN {constraint.field.raw_text_sql}"
            for index, constraint in enumerate(constraints)
        )
        for table in self.tables:
            checked = (
                f"SELECT *, CASE {index_cases} END AS violation FROM ({build_query(table, True)}) AS parsed"
            )
            with convert_read_errors([table]):
                violations = self.backend.fetch_rows(
                    f"SELECT checked.row, violation, CASE violation {value_cases} END"
                    f" FROM ({checked}) AS checked WHERE violation IS NOT NULL AND {where} LIMIT 1"
                )
            for row_number, constraint_index, value in violations:
                constraint = constraints[int(constraint_index)]
                quoted_value = "an empty cell" if value is None else repr(value[:_MAX_QUOTED_CHARACTERS])
                raise InputError(
                    f"{table.format_row_location(row_number)}, column {constraint.field.column!r}:"
                    f" {quoted_value} {constraint.problem}",
                    **constraint.cure,
                )
        raise InputError(f"{self.tables[0].name} changed while it was being read. Try again on a copy.")


class _PortableValueParser(ValueParser):
    """For rows that stay in the user's database, which converts text by its own rules and numbers no row."""

    _is_portable = True
    _row_number_sql = "NULL::BIGINT"

    @override
    def build_probability_sql(self, label: str) -> str:
        return f"TRY_CAST({label} AS DOUBLE)"

    @override
    def _build_conversion_sql(self, column: StoredColumn, field: Field) -> str:
        return portable_values.build_portable_value_sql(
            column.sql, column.sql_type, is_time=field.kind == "time"
        )

    @override
    def _build_field_constraints(self, field: Field) -> list[RowConstraint]:
        if field.kind == "time" and locate_column(self.tables[0], field).needs_parsing:
            has_unknown_zone = portable_values.build_unknown_time_zone_sql(field.raw_text_sql)
            return [RowConstraint(has_unknown_zone, field, portable_values.TIME_ZONE_PROBLEM)]
        return [value_constraints.build_magnitude_constraint(field)]
