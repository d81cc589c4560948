"""One scan of a table of events, before the join: validate its rows, and count its events by time."""

from collections.abc import Sequence
from typing import NamedTuple

from banditstats.data import sql
from banditstats.data.events.event_table import EventTable
from banditstats.data.events.observation import EventHistogram, TimeBin
from banditstats.data.events.timing import SECONDS_PER_DAY, JoinTiming
from banditstats.data.grouped_query import GroupedQuery
from banditstats.data.read_errors import convert_read_errors
from banditstats.data.schema.sample import SampleMismatchError


class SurveyedTable(NamedTuple):
    """A table of events, and what its rows up to `as_of` contain.

    Attributes:
        table: The events.
        relation: Those rows, with `unit_key`, `occurred_at`, any `event`, and the value fields' aliases.
        histogram: Their times. It has no bins if they cannot be compared with the assignments'.
        row_count: Their number.
        late_count: The rows after `as_of`.
        untimed_count: The rows that have a unit and no time.
        has_missing_unit: Whether a row has no unit.
        has_dates_only: Whether there are times, and all are midnights.
        occurring_events: Those of the named events that occur.
        filled_aliases: Those of the value fields that have a value.
    """

    table: EventTable
    relation: str
    histogram: EventHistogram
    row_count: int
    late_count: int
    untimed_count: int
    has_missing_unit: bool
    has_dates_only: bool
    occurring_events: frozenset[str]
    filled_aliases: frozenset[str]


class SurveyRequest(NamedTuple):
    """What the surveys of all tables share.

    Attributes:
        timing: The time scale.
        join_key: SQL for the unit id.
        event_names: The events that the inputs name.
        bin_width: Of the histogram, in seconds or steps.
    """

    timing: JoinTiming
    join_key: str
    event_names: Sequence[str]
    bin_width: float


def _raise_invalid_row(table: EventTable) -> None:
    parser = table.parser
    if parser.is_sampled:
        raise SampleMismatchError(f"a row of {table.name} is invalid or differs from the sampled rows")
    parser.raise_violation(parser.build_constraints(), parser.build_query)


def survey_events(table: EventTable, time_sql: str, request: SurveyRequest) -> SurveyedTable:
    """Return the survey of `table`, in which `time_sql` is an event's time.

    Raises:
        SampleMismatchError: If a row is invalid under the formats of the sample.
        InputError: If a row is invalid under the formats of all rows.
    """
    timing = request.timing
    is_late = timing.build_is_late_sql(time_sql)
    is_invalid = sql.join_any([constraint.violation_sql for constraint in table.parser.build_constraints()])
    event_names = request.event_names if table.has_event_column else []
    conditions = {
        "untimed": f"{time_sql} IS NULL AND unit IS NOT NULL",
        "missing_unit": "unit IS NULL",
        **{f"event {name}": f"event = {sql.quote_literal(name)}" for name in event_names},
        **{alias: f"{alias} IS NOT NULL" for alias in table.value_aliases},
    }
    aggregates = {name: sql.count_where(condition) for name, condition in conditions.items()}
    aggregates |= {
        "rows": "count(*)",
        "invalid": sql.count_where(is_invalid),
        "first": f"min({time_sql})",
        "last": f"max({time_sql})",
    }
    keys = {} if timing.as_of is None else {"is_late": sql.build_indicator(is_late)}
    if timing.is_comparable(table):
        keys["bin"] = f"floor({time_sql} / {sql.format_double(request.bin_width)})"
    query = GroupedQuery(keys, aggregates)
    with convert_read_errors(table.parser.tables):
        rows = table.parser.backend.fetch_rows(query.build_sql(table.relation))
    all_groups = [query.name_columns(row) for row in rows]
    if any(group["invalid"] for group in all_groups):
        _raise_invalid_row(table)

    groups = [group for group in all_groups if not group.get("is_late")]
    totals = {name: sum(int(group[name]) for group in groups) for name in (*conditions, "rows")}
    timed_groups = [group for group in groups if group.get("bin") is not None]
    bins = sorted(TimeBin(group["first"], group["last"], int(group["rows"])) for group in timed_groups)
    columns = {"unit_key": request.join_key, "occurred_at": time_sql}
    columns |= {alias: alias for alias in table.value_aliases}
    if table.has_event_column:
        columns["event"] = "event"
    return SurveyedTable(
        table=table,
        relation=f"(SELECT {sql.list_aliased(columns)} FROM {table.relation} AS events WHERE NOT {is_late})",
        histogram=EventHistogram(bins, request.bin_width),
        row_count=totals["rows"],
        late_count=sum(int(group["rows"]) for group in all_groups) - totals["rows"],
        untimed_count=totals["untimed"],
        has_missing_unit=bool(totals["missing_unit"]),
        has_dates_only=timing.is_dated
        and bool(bins)
        and not any(day.last_time % SECONDS_PER_DAY for day in bins),
        occurring_events=frozenset(name for name in event_names if totals[f"event {name}"]),
        filled_aliases=frozenset(alias for alias in table.value_aliases if totals[alias]),
    )


def choose_bin_width(timing: JoinTiming, assignment_duration: float) -> float:
    """Return a day, or for steps a hundredth of `assignment_duration` and at least 1."""
    return SECONDS_PER_DAY if timing.is_dated else max(assignment_duration / 100, 1)
