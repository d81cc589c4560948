"""Create the table with one row for each unit, which is then read as a log."""

from collections.abc import Sequence

from banditstats.data import sql
from banditstats.data.events import queries
from banditstats.data.events.event_quantiles import UNIT_KEY_FIELD, build_unit_key_sql
from banditstats.data.events.plan import get_propensity_column, get_time_column
from banditstats.data.events.resolution import ResolvedInputs
from banditstats.data.events.spare_columns import CarriedColumn
from banditstats.data.events.totals import EventTotals, JoinContext
from banditstats.data.events.trigger import IS_TRIGGERED_SQL, TRIGGER_FIELD
from banditstats.data.relation import LogRelation
from banditstats.data.sources.source_table import SourceTable


def _list_number_columns(assignments: LogRelation) -> dict[str, str]:
    """Return SQL for the numeric columns that come from the assignments, by the user's names."""
    schema = assignments.schema
    fields = (*schema.attributes, *schema.rewards.values())
    columns = {field.column: field.alias for field in fields if field.kind == "number"}
    if schema.has_propensity:
        columns[get_propensity_column(assignments)] = "propensity"
    if assignments.has_time:
        columns[get_time_column(assignments)] = "assigned_at"
    return columns | {
        name: field.alias for name, field in schema.rewards.items() if field.success is not None
    }


def _list_derived_columns(
    assignments: LogRelation, inputs: ResolvedInputs, totals: Sequence[EventTotals]
) -> dict[str, str]:
    """Return SQL for the numeric columns that depend on the events, by name."""
    columns = {}
    if inputs.trigger:
        for name, field in assignments.schema.rewards.items():
            column = field.column if field.success is None else name
            reward = assignments.build_reward_sql(field)
            columns[column] = f"CASE WHEN triggered_at IS NOT NULL THEN {reward} END"
        columns[TRIGGER_FIELD.column] = IS_TRIGGERED_SQL
    value_sqls = {name: value for total in totals for name, value in total.value_sqls.items()}
    for reducer in inputs.all_reducers:
        columns[reducer.name] = f"CASE WHEN {reducer.has_value_sql} THEN {value_sqls[reducer.name]} END"
    return columns


def list_internal_columns(inputs: ResolvedInputs) -> list[str]:
    """Return the columns of the table of units that are neither the user's nor an input."""
    names = [reducer.name for reducer in inputs.age_reducers]
    if inputs.trigger:
        names.append(TRIGGER_FIELD.column)
    if any(reducer.source.reduction == "values" for reducer in inputs.reducers):
        names.append(UNIT_KEY_FIELD.column)
    return names


def create_unit_table(
    assignments: LogRelation,
    context: JoinContext,
    inputs: ResolvedInputs,
    totals: Sequence[EventTotals],
    carried: Sequence[CarriedColumn],
    unit_count: int,
) -> SourceTable:
    """Return the units and their values as a source table with the user's column names.

    Args:
        assignments: The log.
        context: The units that get a row.
        inputs: The values to compute.
        totals: The result of joining each table.
        carried: The spare columns, which come last.
        unit_count: The number of rows.
    """
    backend, units, columns, partitioning = context
    schema = assignments.schema
    fields = filter(None, (schema.arm, schema.experiment, *schema.attributes))
    label_columns = {field.column: field.alias for field in fields if field.kind == "label"}
    if schema.experiment and schema.unit:  # overlapping experiments are found by their shared units
        label_columns[schema.unit.column] = "unit_key::VARCHAR"
    if UNIT_KEY_FIELD.column in list_internal_columns(inputs):
        label_columns[UNIT_KEY_FIELD.column] = build_unit_key_sql(columns.key_list)
    number_columns = _list_number_columns(assignments) | _list_derived_columns(assignments, inputs, totals)
    # Counts and indicators take half the space as integers, and this table may be larger than memory.
    count_names = {reducer.name for reducer in inputs.all_reducers if reducer.source.reduction != "sum"}
    number_types = ["INTEGER" if name in count_names else "DOUBLE" for name in number_columns]
    numbers = zip(number_columns.values(), number_types, strict=True)
    expressions = [*label_columns.values(), *(f"({number})::{sql_type}" for number, sql_type in numbers)]
    expressions += [column.alias for column in carried]
    select_list = sql.list_aliased({f"c{index}": expression for index, expression in enumerate(expressions)})
    order = ""
    if columns.has_row_number:
        order = f" ORDER BY {queries.ROW_NUMBER}"
    elif partitioning.partition_count > 1:
        # Later passes group by time, and are several times faster if consecutive rows share a group.
        order = " ORDER BY assigned_at"
    parts = []
    for index in range(partitioning.partition_count):
        relations = [relation for total in totals for relation in total.relations[index]]
        joined = queries.select_units(partitioning.filter_rows(units, index), relations, columns)
        parts.append(
            backend.materialize(f"units_{index}", f"SELECT {select_list} FROM ({joined}) AS joined{order}")
        )

    def sample_rows(row_count: int) -> str | None:
        # The first rows tend to be the oldest units, of which none is pending.
        step = unit_count // row_count
        if step < 2 or not backend.can_fetch_rows:
            return None
        samples = [f"(SELECT * FROM {part} WHERE rowid % {step} = 0)" for part in parts]
        return f"{queries.select_union(samples)} AS part"

    return SourceTable(
        assignments.name,
        relation=f"{queries.select_union(parts)} AS part",
        header=(*label_columns, *number_columns, *(column.field.column for column in carried)),
        types=(
            *("VARCHAR" for _ in label_columns),
            *number_types,
            *(column.sql_type for column in carried),
        ),
        estimated_row_count=unit_count,
        has_row_order=columns.has_row_number,
        sample_rows=sample_rows,
    )
