"""The steps of the event join, each a query on the relations of earlier steps."""

from collections.abc import Sequence
from typing import NamedTuple

from banditstats.data import sql
from banditstats.data.events.event_table import EventTable
from banditstats.data.events.timing import JoinTiming
from banditstats.data.relation import LogRelation, build_is_invalid_sql
from banditstats.data.schema.column_types import INTEGER_TYPES
from banditstats.data.schema.stored_columns import locate_column
from banditstats.data.schema.value_parser import ValueParser

ROW_NUMBER = "assignment_row"
INTEGER_JOIN_KEY = "unit"


class UnitColumns(NamedTuple):
    """The columns of an assignment, apart from `unit_key`, `arm` and `assigned_at`.

    Attributes:
        groups: Those that identify a unit together with `unit_key`.
        attributes: Those that a unit takes from its first assignment.
        has_row_number: Whether `ROW_NUMBER` is the last attribute.
    """

    groups: list[str]
    attributes: list[str]
    has_row_number: bool

    @property
    def key_list(self) -> str:
        """The comma-separated columns that identify a unit."""
        return ", ".join([*self.groups, "unit_key"])


def list_unit_columns(assignments: LogRelation, spare_aliases: list[str]) -> UnitColumns:
    """Return the columns that `assignments` contribute, among them `spare_aliases`."""
    schema = assignments.schema
    attribute_fields = (*schema.attributes, *schema.rewards.values())
    attributes = [field.alias for field in attribute_fields]
    if schema.has_propensity:
        attributes.append("propensity")
    attributes += spare_aliases
    # Without a time, the order of the rows is the only evidence of a ramp.
    has_row_number = not assignments.has_time and all(
        table.has_row_order for table in assignments.parser.tables
    )
    if has_row_number:
        attributes.append(ROW_NUMBER)
    return UnitColumns(["experiment"] if schema.experiment else [], attributes, has_row_number)


def _has_integer_ids(parser: ValueParser) -> bool:
    [unit_field] = (field for field in parser.fields if field.alias == "unit")
    return all(locate_column(table, unit_field).sql_type in INTEGER_TYPES for table in parser.tables)


def build_join_key_sql(assignments: LogRelation, tables: Sequence[EventTable]) -> str:
    """Return SQL for the unit id in any table: as integers if all have them, and otherwise as text."""
    if _has_integer_ids(assignments.parser) and all(_has_integer_ids(table.parser) for table in tables):
        return INTEGER_JOIN_KEY
    return assignments.backend.build_id_text_sql("unit")


def select_assignments(
    assignments: LogRelation, columns: UnitColumns, join_key: str, timing: JoinTiming
) -> str:
    """Return every row of the log, with `unit_key`, `assigned_at` and `is_invalid`."""
    derived_columns = {
        "unit_key": join_key,
        "assigned_at": timing.assignment_time_sql,
        "is_invalid": sql.build_indicator(build_is_invalid_sql(assignments)),
    }
    if columns.has_row_number:
        derived_columns[ROW_NUMBER] = "row_number() OVER ()"
    copied_columns = {name: name for name in (*columns.groups, *columns.attributes, "arm")}
    select_list = sql.list_aliased(copied_columns | derived_columns)
    return f"SELECT {select_list} FROM {assignments.row_query.relation} AS log"


def _filter_complete(assignments: str) -> str:
    return f"(SELECT * FROM {assignments} AS assignments WHERE arm IS NOT NULL AND unit_key IS NOT NULL)"


def select_repeated_units(assignments: str, columns: UnitColumns) -> str:
    """Return the units that have several assignments. Only their rows need sorting."""
    return (
        f"SELECT {columns.key_list}, 1 AS is_repeated FROM {_filter_complete(assignments)} AS assignments"
        f" GROUP BY {columns.key_list} HAVING count(*) > 1"
    )


def select_first_assignments(assignments: str, repeated_units: str, columns: UnitColumns) -> str:
    """Return each unit's first assignment, with the indicators `is_invalid`, `is_crossover` and `is_tied`."""
    marked = (
        f"(SELECT * FROM {_filter_complete(assignments)} AS assignments"
        f" LEFT JOIN {repeated_units} AS repeated USING ({columns.key_list}))"
    )
    partition = f"PARTITION BY {columns.key_list}"
    sort_keys = ", ".join(["assigned_at", "arm", *columns.attributes])
    window_columns = {
        "has_invalid_row": f"max(is_invalid) OVER ({partition})",
        "is_crossover": sql.build_indicator(f"min(arm) OVER ({partition}) <> max(arm) OVER ({partition})"),
        "is_tied": sql.build_indicator(f"arm <> max(arm) OVER ({partition}, assigned_at)"),
        "assignment_rank": f"row_number() OVER ({partition} ORDER BY {sort_keys})",
    }
    ranked = f"SELECT *, {sql.list_aliased(window_columns)} FROM {marked} AS marked WHERE is_repeated = 1"
    shared_columns = ", ".join([columns.key_list, *columns.attributes, "arm", "assigned_at"])
    # PostgreSQL expects IS NULL to keep 0.5% of the rows, and would then join them by nested loops.
    return (
        f"SELECT {shared_columns}, is_invalid, 0 AS is_crossover, 0 AS is_tied"
        f" FROM {marked} AS marked WHERE coalesce(is_repeated, 0) <> 1"
        f" UNION ALL SELECT {shared_columns}, has_invalid_row, is_crossover, is_tied"
        f" FROM ({ranked}) AS ranked WHERE assignment_rank = 1"
    )


def select_union(relations: Sequence[str]) -> str:
    """Return the relation of the rows of all `relations`."""
    if len(relations) == 1:
        return relations[0]
    return sql.join_balanced("UNION ALL", [f"SELECT * FROM {relation} AS part" for relation in relations])


def select_units(units: str, totals: Sequence[str], columns: UnitColumns) -> str:
    """Return each row of the relation `units`, with its columns in each relation of `totals`."""
    joins = "".join(
        f" LEFT JOIN {relation} AS totals_{index} USING ({columns.key_list})"
        for index, relation in enumerate(totals)
    )
    return f"SELECT * FROM {units} AS assignments{joins}"
