"""Where a field is stored in a source table, and with which type."""

from collections.abc import Sequence
from typing import NamedTuple

from banditstats.data.schema.array_elements import build_element_text_sql, get_element_type
from banditstats.data.schema.cell_counts import PLACEHOLDER_PATTERN
from banditstats.data.schema.column_types import is_numeric_type
from banditstats.data.schema.fields import Field
from banditstats.data.schema.lookup import find_matching_columns, get_column_index
from banditstats.data.sources.source_table import MIXED_TYPE, NUMBER_PREFIX, SourceTable

_TEMPORAL_TYPES = ("TIMESTAMP", "DATE", "INTERVAL")


def build_is_marked_sql(column: str) -> str:
    """Return SQL for whether a value of a `MIXED` column was stored as a number."""
    return f"starts_with({column}, '{NUMBER_PREFIX}')"


class StoredColumn(NamedTuple):
    """A field's column in one table.

    Attributes:
        column_index: None if the field is optional and the table lacks it.
        sql_type: The column's entry in `SourceTable.types`.
        needs_parsing: Whether the type is neither numeric nor, for a time field, temporal.
        derived_sql: SQL that replaces the column: an array's element, or a time without placeholders.
    """

    column_index: int | None
    sql_type: str
    needs_parsing: bool
    derived_sql: str | None = None

    @property
    def sql(self) -> str:
        """SQL for the stored value."""
        return "NULL" if self.column_index is None else self.derived_sql or f"c{self.column_index}"

    @property
    def text_sql(self) -> str:
        """SQL for the stored value as text."""
        if self.sql_type == MIXED_TYPE:
            return f"CASE WHEN {build_is_marked_sql(self.sql)} THEN {self.sql}[2:] ELSE {self.sql} END"
        return f"{self.sql}::VARCHAR"


def _locate_element(array: StoredColumn, element_index: int) -> StoredColumn:
    if element_type := get_element_type(array.sql_type):
        return StoredColumn(array.column_index, element_type, False, f"{array.sql}[{element_index + 1}]")
    return StoredColumn(
        array.column_index, "VARCHAR", True, build_element_text_sql(array.text_sql, element_index)
    )


def locate_column(table: SourceTable, field: Field) -> StoredColumn:
    """Return the column of `field` in `table`. Raise `InputError` if a required one is missing."""
    if field.is_optional and not find_matching_columns(table.header, field.column):
        return StoredColumn(column_index=None, sql_type="DOUBLE", needs_parsing=False)
    may_be_nested = field.may_be_nested or field.element_index is not None
    column_index = get_column_index(table, field.column, may_be_nested=may_be_nested)
    sql_type = table.types[column_index]
    is_temporal = field.kind == "time" and sql_type.startswith(_TEMPORAL_TYPES)
    column = StoredColumn(
        column_index, sql_type, needs_parsing=not (is_numeric_type(sql_type) or is_temporal)
    )
    if field.allows_placeholders and column.needs_parsing:
        text = column.text_sql
        time_sql = f"CASE WHEN NOT regexp_matches({text}, '{PLACEHOLDER_PATTERN}') THEN {column.sql} END"
        return column._replace(derived_sql=f"({time_sql})")
    return column if field.element_index is None else _locate_element(column, field.element_index)


def list_column_indexes(table: SourceTable, fields: Sequence[Field]) -> list[int]:
    """Return the index in `table` of each of `fields` that it has."""
    indexes = (locate_column(table, field).column_index for field in fields)
    return [index for index in indexes if index is not None]
