"""The columns that the screen examines, and the SQL for their values."""

import collections
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from banditstats.data.names import normalize_name
from banditstats.data.options import LogOptions
from banditstats.data.schema.column_types import FLOAT_TYPES, is_numeric_type
from banditstats.data.schema.fields import Field, FieldKind, Schema
from banditstats.data.schema.lookup import get_column_index, merge_headers
from banditstats.data.schema.stored_columns import locate_column
from banditstats.data.sources.source_table import SourceTable

_TIMESTAMP_DIGITS = 14  # down to seconds, in an ISO 8601 timestamp


class SpareColumn(NamedTuple):
    """A column without a role in the design.

    Attributes:
        field: Its kind is "number" or "time" only if every table stores it with such a type.
        is_declared: Whether it is a segment or a covariate, and so is stated to precede the assignment.
        is_float: Whether its stored numbers identify its values, so that their text is not needed.
    """

    field: Field
    is_declared: bool = False
    is_float: bool = False

    @property
    def name(self) -> str:
        """The name in the header."""
        return self.field.column

    @property
    def text_sql(self) -> str:
        """SQL for the value as text, which is exact for ids of any length."""
        if self.field.kind == "label":
            return self.field.alias
        return f"CASE WHEN {self.field.alias} IS NOT NULL THEN {self.field.raw_text_sql} END"

    @property
    def parsed_text_sql(self) -> str:
        """SQL for the number that a label spells, with a decimal point or comma. NULL for other text."""
        return f"TRY_CAST(replace({self.field.alias}, ',', '.') AS DOUBLE)"

    @property
    def number_sql(self) -> str:
        """SQL for a number that is close for close values. Only quantile bins are taken from it.

        The digits of a text stand for dates and amounts, since the full parsers cost a query per column.
        """
        alias = self.field.alias
        if self.field.kind != "label":
            return alias
        digits = f"substr(regexp_replace({alias}, '[^0-9]', '', 'g'), 1, {_TIMESTAMP_DIGITS})"
        return f"coalesce({self.parsed_text_sql}, TRY_CAST({digits} AS DOUBLE))"


class TrialUnit(NamedTuple):
    """The rows that count as one trial: those of an arm with equal `key_sql`, which may read `field`."""

    key_sql: str
    field: Field | None = None


def list_fields(columns: Iterable[SpareColumn], unit: TrialUnit | None) -> list[Field]:
    """Return the fields that a query on `columns` and `unit` needs, beside those of the schema."""
    fields = [column.field for column in columns]
    if unit and unit.field:
        fields.append(unit.field)
    return list(dict.fromkeys(fields))


class SpareColumns(NamedTuple):
    """The columns of a log that have no role in its design.

    Attributes:
        readable: Those to screen.
        ignored: The names of those that the option `ignore` lists.
        unreadable: The names of the nested and the ambiguously named ones.
    """

    readable: list[SpareColumn]
    ignored: list[str]
    unreadable: list[str]


def find_unreadable_columns(tables: Sequence[SourceTable]) -> set[str]:
    """Return the names of columns that cannot be read as labels: nested or ambiguously named ones."""
    names = {name for table in tables for name in table.nested_columns}
    for header in {table.header for table in tables}:
        key_counts = collections.Counter(map(normalize_name, header))
        names |= {name for name in header if key_counts[normalize_name(name)] > 1}
    return names


def _create_column(tables: Sequence[SourceTable], name: str, index: int, *, is_declared: bool) -> SpareColumn:
    field = Field(name, f"spare_{index}", is_optional=True)
    sql_types = {locate_column(table, field).sql_type for table in tables}
    if len(sql_types) > 1:
        return SpareColumn(field, is_declared)
    [sql_type] = sql_types
    kind: FieldKind = "label"
    if is_numeric_type(sql_type):
        kind = "number"
    elif sql_type.startswith(("TIMESTAMP", "DATE")):
        kind = "time"
    return SpareColumn(field._replace(kind=kind), is_declared, is_float=sql_type in FLOAT_TYPES)


def list_spare_columns(tables: Sequence[SourceTable], schema: Schema, options: LogOptions) -> SpareColumns:
    """Return the columns without a role, and the segments and covariates. Raise for an unknown `ignore`."""
    merged = merge_headers(tables)
    declared_fields = (*schema.segments, *schema.covariates)
    declared_names = {field.column for field in declared_fields}
    role_names = {field.column for field in schema.fields if field not in declared_fields}
    unreadable_names = find_unreadable_columns(tables)
    ignored_names = {
        name if name in merged.header else merged.header[get_column_index(merged, name, "ignore")]
        for name in options.ignore
    }
    distinct_tables = list({(table.header, table.types): table for table in tables}.values())
    columns = SpareColumns([], [], [])
    for index, name in enumerate(dict.fromkeys(merged.header)):
        if name in role_names:
            continue
        if name in ignored_names:
            columns.ignored.append(name)
        elif name in unreadable_names:
            columns.unreadable.append(name)
        else:
            is_declared = name in declared_names
            columns.readable.append(_create_column(distinct_tables, name, index, is_declared=is_declared))
    return columns
