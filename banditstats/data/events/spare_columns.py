"""The assignments' columns without a role, which the table of units keeps so that they can be screened."""

import dataclasses
from typing import NamedTuple

from banditstats.data.events.plan import JoinPlan, get_propensity_column, get_time_column
from banditstats.data.names import normalize_name
from banditstats.data.relation import LogRelation
from banditstats.data.schema.fields import Field
from banditstats.data.schema.lookup import find_matching_columns, merge_headers
from banditstats.data.schema.stored_columns import locate_column
from banditstats.data.screening.columns import list_spare_columns


class CarriedColumn(NamedTuple):
    """A column that a unit takes from its first assignment.

    Attributes:
        field: How the assignments read it.
        alias: Its name in the queries of the join. A typed value is not converted, so that an id stays exact.
        sql_type: Its type in the table of units.
    """

    field: Field
    alias: str
    sql_type: str


def list_carried_columns(assignments: LogRelation, plan: JoinPlan) -> list[CarriedColumn]:
    """Return the readable spare columns, apart from those that the table of units has under another role."""
    tables = assignments.parser.tables
    options = plan.options
    header = merge_headers(tables).header
    # The other names in `ignore` are columns of the events.
    ignored = tuple(name for name in options.ignore if find_matching_columns(header, name))
    spare = list_spare_columns(tables, assignments.schema, dataclasses.replace(options, ignore=ignored))
    used_names = [*plan.rewards, *map(options.get_reward_column, plan.rewards)]
    if options.events is None:  # the log's columns then describe events
        used_names += [source.column for source in plan.inputs.values() if source.column]
    if assignments.has_time:
        used_names.append(get_time_column(assignments))
    if assignments.schema.has_propensity:
        used_names.append(get_propensity_column(assignments))
    if options.event and options.events is None:
        used_names.append(options.event)
    used_keys = set(map(normalize_name, used_names))
    columns = []
    for field, is_declared, _ in spare.readable:
        if is_declared or normalize_name(field.column) in used_keys:
            continue
        if field.kind == "label":
            columns.append(CarriedColumn(field, field.alias, "VARCHAR"))
        else:
            columns.append(CarriedColumn(field, field.raw_alias, locate_column(tables[0], field).sql_type))
    return columns
