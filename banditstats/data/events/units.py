"""Reduce the assignments to each unit's first, and count the units whose windows have closed."""

from collections.abc import Sequence
from typing import NamedTuple

from banditstats.data import sql
from banditstats.data.backends.base import SqlBackend
from banditstats.data.events import queries
from banditstats.data.events.reducers import Reducer
from banditstats.data.events.report import InputMaturity, TimeSpan
from banditstats.data.events.timing import JoinTiming, floor_to_day
from banditstats.data.relation import LogRelation
from banditstats.errors import InputError


class AssignedUnits(NamedTuple):
    """Each unit's first assignment up to `as_of`.

    Attributes:
        relation: The result of `select_first_assignments`.
        unit_count: The number of units.
        crossover_count: Those with several arms.
        tied_count: Those whose earliest rows have different arms.
        unassigned_count: Rows of a separate table of assignments that lack an arm or a unit.
        late_count: Assignments after `as_of`.
        span: The times of the units. None if they have none.
        has_dates_only: Whether all of those times are midnights.
    """

    relation: str
    unit_count: int
    crossover_count: int
    tied_count: int
    unassigned_count: int
    late_count: int
    span: TimeSpan | None
    has_dates_only: bool

    def filter_rows(self, condition: str) -> str:
        """Return the relation of the units that meet `condition`."""
        return f"(SELECT * FROM {self.relation} AS assignments WHERE {condition})"


class Maturity(NamedTuple):
    """The maturity of each input by its name, among `unit_count` units of which some are pending for any."""

    inputs: dict[str, InputMaturity]
    unit_count: int
    pending_count: int


def find_first_assignments(
    assignments: LogRelation, columns: queries.UnitColumns, join_key: str, timing: JoinTiming
) -> AssignedUnits:
    """Return the units of `assignments`.

    Raises:
        SampleMismatchError: If a row is invalid under the formats of the sample.
        InputError: If a row is invalid, or all assignments are after `as_of`.
    """
    backend = assignments.backend
    all_rows = backend.materialize(
        "all_assignments", queries.select_assignments(assignments, columns, join_key, timing)
    )
    is_late = timing.build_is_late_sql("assigned_at")
    observed = f"(SELECT * FROM {all_rows} AS assignments WHERE NOT {is_late})"
    repeated_units = backend.materialize("repeated_units", queries.select_repeated_units(observed, columns))
    relation = backend.materialize(
        "first_assignments", queries.select_first_assignments(observed, repeated_units, columns)
    )
    unit_aggregates = {
        "units": "count(*)",
        "crossover": sql.count_where("is_crossover = 1"),
        "tied": sql.count_where("is_tied = 1"),
        "invalid": "max(is_invalid)",
        "first": "min(assigned_at)",
        "last": "max(assigned_at)",
        "intraday": sql.count_where(f"assigned_at <> {floor_to_day('assigned_at')}"),
    }
    results = backend.fetch_aggregates(relation, unit_aggregates)
    if results["invalid"]:
        assignments.raise_invalid_row()
    # In a single table, the rows without an arm are the events.
    is_incomplete = "false" if assignments.options.events is None else "arm IS NULL OR unit_key IS NULL"
    row_aggregates = {
        "unassigned": sql.count_where(is_incomplete),
        "late": sql.count_where(f"arm IS NOT NULL AND {is_late}"),
    }
    results |= backend.fetch_aggregates(all_rows, row_aggregates)
    backend.drop_tables("all_assignments", "repeated_units")
    if results["late"] and not results["units"]:
        raise InputError(
            f"All {results['late']:,} assignments in {assignments.name} are after"
            f" as_of={assignments.options.as_of!r}."
        )
    has_times = timing.has_assignment_times and results["first"] is not None
    return AssignedUnits(
        relation=relation,
        unit_count=results["units"],
        crossover_count=results["crossover"],
        tied_count=results["tied"],
        unassigned_count=results["unassigned"],
        late_count=results["late"],
        span=TimeSpan(results["first"], results["last"]) if has_times else None,
        has_dates_only=timing.is_dated and not results["intraday"],
    )


def build_all_closed_sql(reducers: Sequence[Reducer]) -> str:
    """Return SQL for whether all windows of a unit have closed."""
    return " AND ".join(dict.fromkeys(["true", *(reducer.is_closed_sql for reducer in reducers)]))


def compute_maturity(backend: SqlBackend, units: str, reducers: Sequence[Reducer]) -> Maturity:
    """Return the maturity of `reducers` among the units in the relation `units`."""
    aggregates = {"units": "count(*)", "pending": sql.count_where(f"NOT ({build_all_closed_sql(reducers)})")}
    for reducer in reducers:
        closing_time = f"{reducer.origin_sql} + {sql.format_double(reducer.closing_age or 0)}"
        pending_time = f"CASE WHEN NOT {reducer.is_closed_sql} THEN {closing_time} END"
        aggregates[f"matured {reducer.name}"] = sql.count_where(reducer.is_closed_sql)
        aggregates[f"next {reducer.name}"] = f"min({pending_time})"
        aggregates[f"last {reducer.name}"] = f"max({pending_time})"
    results = backend.fetch_aggregates(units, aggregates)
    inputs = {
        reducer.name: InputMaturity(
            window=reducer.window,
            matured_count=results[f"matured {reducer.name}"],
            pending_count=results["units"] - results[f"matured {reducer.name}"],
            next_maturity_time=results[f"next {reducer.name}"],
            last_maturity_time=results[f"last {reducer.name}"],
            observation_end=reducer.table.observation_end,
        )
        for reducer in reducers
    }
    return Maturity(inputs, results["units"], results["pending"])
