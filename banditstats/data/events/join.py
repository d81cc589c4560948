"""Run the event join. A unit's first assignment counts, and each input reduces its events in a window."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from banditstats.data.events import queries
from banditstats.data.events.event_table import EventTable, open_event_table
from banditstats.data.events.partitions import Partitioning, count_partitions
from banditstats.data.events.plan import JoinPlan, build_unit_options
from banditstats.data.events.reducers import JoinedTable
from banditstats.data.events.report import JoinReport, MatchedEvents
from banditstats.data.events.resolution import ResolvedInputs, resolve_inputs
from banditstats.data.events.spare_columns import CarriedColumn, list_carried_columns
from banditstats.data.events.timing import JoinTiming, infer_timing
from banditstats.data.events.totals import (
    EventTotals,
    JoinContext,
    build_matched_events,
    compute_totals,
    list_distinct_aggregates,
    select_matched_events,
)
from banditstats.data.events.trigger import select_trigger_times
from banditstats.data.events.unit_table import create_unit_table, list_internal_columns
from banditstats.data.events.units import (
    AssignedUnits,
    Maturity,
    build_all_closed_sql,
    compute_maturity,
    find_first_assignments,
)
from banditstats.data.options import LogOptions
from banditstats.data.read_errors import convert_read_errors
from banditstats.data.relation import LogRelation
from banditstats.data.schema.fields import Field
from banditstats.data.sources.files import SourceSet
from banditstats.errors import InputError

logger = logging.getLogger(__name__)

_MIN_MATCH_RATE = 0.01  # of the ids in the table that has fewer
_MIN_MISMATCH_ID_COUNT = 10  # fewer unmatched ids may be the first events of a new log


class JoinResult(NamedTuple):
    """The table of units, which is then read as a log with `options`, and the events of each input."""

    sources: SourceSet
    options: LogOptions
    report: JoinReport
    matched_events: Mapping[str, MatchedEvents]


def _get_unit_field(assignments: LogRelation) -> Field:
    if assignments.schema.unit is None:
        raise InputError(
            f"Events are matched to assignments by unit, and {assignments.name} has no column with a usual"
            " name for it. Name it with unit.",
            unit="COLUMN",
        )
    return assignments.schema.unit


def _validate_matches(
    assignments: LogRelation, units: AssignedUnits, table: JoinedTable, totals: EventTotals
) -> None:
    """Raise `InputError` if so few ids of `table` match that they must be of another kind."""
    unmatched_count = totals.unmatched_id_count
    min_matched_count = max(1, _MIN_MATCH_RATE * min(units.unit_count, unmatched_count))
    has_few_ids = unmatched_count < min(_MIN_MISMATCH_ID_COUNT, max(units.unit_count // 2, 1))
    if has_few_ids or totals.counted_unit_count >= min_matched_count:
        return
    matched = select_matched_events(table.survey.relation, units.relation)
    [(matched_count,)] = assignments.backend.fetch_rows(
        f"SELECT count(DISTINCT unit_key) FROM {matched} AS matched WHERE arm IS NOT NULL"
    )
    if matched_count < min_matched_count:
        raise InputError(
            f"Only {matched_count:,} of the {units.unit_count:,} units in {assignments.name} have"
            f" an event, and {unmatched_count:,} ids among the events match no unit. Check that"
            f" {_get_unit_field(assignments).column!r} holds the same kind of id in both tables."
        )


def _count_included_units(assignments: LogRelation, units: AssignedUnits, maturity: Maturity) -> int:
    """Return the number of rows in the table of units. Raise `InputError` if it would have none."""
    unit_count = units.unit_count - units.tied_count
    if not unit_count:
        raise InputError(f"{assignments.name} has no unit whose first assignment is to a single arm.")
    if not assignments.options.matured_only:
        return unit_count
    if not maturity.unit_count:
        raise InputError(f"No unit has had the event trigger={assignments.options.trigger!r}.")
    if maturity.pending_count == maturity.unit_count:
        raise InputError(
            f"No unit's window had closed when observation ended: all {maturity.unit_count:,} are pending."
            " Shorten window, or wait."
        )
    return maturity.unit_count - maturity.pending_count


def _build_report(
    assignments: LogRelation,
    units: AssignedUnits,
    inputs: ResolvedInputs,
    totals: Sequence[EventTotals],
    maturity: Maturity,
    timing: JoinTiming,
) -> JoinReport:
    surveys = [table.survey for table in inputs.tables]
    # The events without a unit count as one id.
    missing_id_count = any(survey.has_missing_unit for survey in surveys)
    return JoinReport(
        unit_column=_get_unit_field(assignments).column,
        unit_count=units.unit_count,
        crossover_unit_count=units.crossover_count,
        tied_unit_count=units.tied_count,
        early_event_count=sum(total.early_count for total in totals),
        untimed_event_count=sum(survey.untimed_count for survey in surveys),
        unmatched_id_count=sum(total.unmatched_id_count for total in totals) + missing_id_count,
        open_window_unit_count=maturity.pending_count,
        unassigned_row_count=units.unassigned_count,
        filter_report=assignments.filter_report,
        inputs=maturity.inputs,
        observation_end=inputs.observation.end,
        has_as_of=timing.as_of is not None,
        is_dated=timing.is_dated,
        has_times=all(table.is_comparable for table in inputs.tables),
        late_assignment_count=units.late_count,
        late_event_count=sum(survey.late_count for survey in surveys),
        outlier_event_count=inputs.observation.outlier_count,
        absent_events=inputs.absent_events,
        empty_tables=tuple(survey.table.name for survey in surveys if not survey.row_count),
        date_cut_tables=tuple(table.survey.table.name for table in inputs.tables if table.is_cut_to_days),
        assignment_span=units.span,
        age_inputs={reducer.name: reducer.window for reducer in inputs.age_reducers if reducer.window},
        trigger=assignments.options.trigger,
    )


def _join_tables(
    assignments: LogRelation, plan: JoinPlan, tables: Sequence[EventTable], carried: Sequence[CarriedColumn]
) -> JoinResult:
    backend = assignments.backend
    timing = infer_timing(assignments, tables)
    columns = queries.list_unit_columns(assignments, [column.alias for column in carried])
    join_key = queries.build_join_key_sql(assignments, tables)
    units = find_first_assignments(assignments, columns, join_key, timing)
    inputs = resolve_inputs(plan, tables, units, timing, join_key)
    reducers = inputs.reducers
    is_eligible = "is_tied <> 1"
    if trigger := inputs.trigger:
        query = select_trigger_times(
            units.relation, trigger.table.survey.relation, columns.key_list, trigger.is_selected_sql
        )
        units = units._replace(relation=backend.materialize("triggered_assignments", query))
        backend.drop_tables("first_assignments")
        is_eligible += " AND triggered_at IS NOT NULL"
    maturity = compute_maturity(backend, units.filter_rows(is_eligible), reducers)
    unit_count = _count_included_units(assignments, units, maturity)

    event_count = max(table.survey.row_count for table in inputs.tables)
    partition_count = count_partitions(
        backend, event_count, len(list_distinct_aggregates(inputs.all_reducers))
    )
    # Partitions would lose the order of the rows.
    partitioning = Partitioning(
        1 if columns.has_row_number else partition_count, join_key == queries.INTEGER_JOIN_KEY
    )
    context = JoinContext(backend, units.relation, columns, partitioning)
    totals = []
    for index, table in enumerate(inputs.tables):
        if table_reducers := [reducer for reducer in inputs.all_reducers if reducer.table is table]:
            totals.append(compute_totals(table_reducers, context, f"totals_{index}"))
            # While every unit is pending, their events may all be yet to come.
            if any(
                maturity.inputs[reducer.name].matured_count for reducer in reducers if reducer.table is table
            ):
                _validate_matches(assignments, units, table, totals[-1])

    is_matured = f"{is_eligible} AND {build_all_closed_sql(reducers)}"
    included = units.filter_rows(is_matured if assignments.options.matured_only else "is_tied <> 1")
    unit_table = create_unit_table(
        assignments, context._replace(units=included), inputs, totals, carried, unit_count
    )
    backend.drop_tables(*(name for total in totals for name in total.table_names))

    all_sources = (assignments.sources, *plan.event_sources.values())
    unused_names = dict.fromkeys(name for sources in all_sources for name in sources.list_unused_names())
    return JoinResult(
        sources=assignments.sources._replace(tables=[unit_table], skipped_names=list(unused_names)),
        options=build_unit_options(assignments, plan, list_internal_columns(inputs)),
        report=_build_report(assignments, units, inputs, totals, maturity, timing),
        matched_events={
            reducer.name: build_matched_events(reducer, included, columns) for reducer in reducers
        },
    )


def join_events(assignments: LogRelation, plan: JoinPlan) -> JoinResult:
    """Return a table with one row for each unit of `assignments`, and a column for each input of `plan`.

    Raises:
        SampleMismatchError: If a row of any table is invalid under the formats of its sample.
        InputError: If a row is invalid, no table provides an input, or too few ids match.
    """
    unit_field = _get_unit_field(assignments)
    tables = [open_event_table(assignments, plan, key, unit_field) for key in plan.event_sources]
    event_names = ", ".join(table.name for table in tables)
    logger.info("Joining the events of %s to the assignments of %s", event_names, assignments.name)
    carried = list_carried_columns(assignments, plan)
    if carried:
        assignments = assignments.with_extra_fields([column.field for column in carried])
    source_tables = [*assignments.parser.tables, *(part for table in tables for part in table.parser.tables)]
    with assignments.backend.configure_for_join(), convert_read_errors(source_tables):
        return _join_tables(assignments, plan, tables, carried)
