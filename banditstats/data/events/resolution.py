"""Resolve the inputs of a join against its tables: each one's table, window and end of observation."""

from collections.abc import Sequence
from typing import NamedTuple

from banditstats.data.events.ages import build_age_reducers, estimate_durations
from banditstats.data.events.event_table import EventTable
from banditstats.data.events.observation import Observation, estimate_observation
from banditstats.data.events.plan import JoinPlan
from banditstats.data.events.reducers import JoinedTable, Reducer
from banditstats.data.events.survey import SurveyedTable, SurveyRequest, choose_bin_width, survey_events
from banditstats.data.events.table_selection import list_named_events, select_table, validate_absent_events
from banditstats.data.events.timing import SECONDS_PER_DAY, JoinTiming
from banditstats.data.events.units import AssignedUnits
from banditstats.errors import InputError
from banditstats.metrics.events import EventInput
from banditstats.metrics.windows import to_window


class ResolvedInputs(NamedTuple):
    """The inputs of a join, ready to be computed.

    Attributes:
        tables: All tables of events, whether or not an input reads them.
        reducers: One for each input.
        age_reducers: The rewards at earlier ages.
        trigger: The selection of the trigger's events, if there is one.
        observation: When observation ended.
        absent_events: The named events that have not occurred, and the columns that have no value yet.
    """

    tables: list[JoinedTable]
    reducers: list[Reducer]
    age_reducers: list[Reducer]
    trigger: Reducer | None
    observation: Observation
    absent_events: tuple[str, ...]

    @property
    def all_reducers(self) -> list[Reducer]:
        """One reducer for each column that the join computes."""
        return [*self.reducers, *self.age_reducers]


def _needs_cut_to_days(survey: SurveyedTable, units: AssignedUnits) -> bool:
    """Return whether exactly one of the two tables has dates without a time of day."""
    if not survey.histogram.bins or units.span is None:
        return False
    if units.has_dates_only:
        # A single midnight may be the exact time at which a campaign was sent.
        return not survey.has_dates_only and units.span.first < units.span.last
    return survey.has_dates_only


def _validate_reducer(reducer: Reducer) -> None:
    survey = reducer.table.survey
    table = survey.table
    if reducer.source.steps and table.time_field is None:
        raise InputError(f"{reducer.name} needs the time of each event in {table.name}. Name it with time.")
    window = reducer.window
    if (
        window
        and reducer.table.is_cut_to_days
        and (window.start % SECONDS_PER_DAY or window.end % SECONDS_PER_DAY)
    ):
        subject = f"{table.name} has" if survey.has_dates_only else "the assignments have"
        raise InputError(
            f"The window of {reducer.name} is not a whole number of days, and {subject} dates without a time"
            ' of day. Use a window such as "1d", or times in both tables.'
        )
    # Beside a column of event names, the events that have a value may be yet to come.
    if _lacks_values(reducer) and survey.row_count and not table.has_event_column:
        raise InputError(f"The column {reducer.source.column!r} of {table.name} has no values.")


def _lacks_values(reducer: Reducer) -> bool:
    return reducer.value_alias is not None and reducer.value_alias not in reducer.table.survey.filled_aliases


def _build_reducer(
    name: str, source: EventInput, tables: Sequence[JoinedTable], plan: JoinPlan, timing: JoinTiming
) -> Reducer:
    """Return the reducer of the input `name`. Raise `InputError` if `tables` cannot provide it."""
    table = tables[select_table([table.survey for table in tables], name, source)]
    events = table.survey.table
    window = timing.measure_window(source.window or to_window(plan.options.window), events)
    field = events.value_fields.get(name)
    needs_trigger = plan.options.trigger is not None and name in plan.rewards
    reducer = Reducer(name, source, table, field.alias if field else None, window, needs_trigger)
    _validate_reducer(reducer)
    return reducer


def _build_trigger(event: str, tables: Sequence[JoinedTable]) -> Reducer:
    name = f"trigger={event!r}"
    source = EventInput("any", event=event)
    table = tables[select_table([table.survey for table in tables], name, source)]
    return Reducer(name, source, table, value_alias=None, window=None)


def _find_absent_events(reducers: Sequence[Reducer], surveys: Sequence[SurveyedTable]) -> tuple[str, ...]:
    absent_events = []
    for reducer in reducers:
        survey = reducer.table.survey
        for event in list_named_events(reducer.source):
            if event in survey.occurring_events:
                continue
            for other in surveys:
                if event in other.occurring_events:
                    raise InputError(
                        f"{reducer.name} reads {survey.table.name}, but the event {event!r} occurs only in"
                        f" {other.table.name}. A metric reads one table."
                    )
            absent_events.append(event)
    if absent_events:
        validate_absent_events(surveys, absent_events)
    empty_columns = [str(reducer.source.column) for reducer in reducers if _lacks_values(reducer)]
    return tuple(dict.fromkeys([*absent_events, *empty_columns]))


def resolve_inputs(
    plan: JoinPlan, tables: Sequence[EventTable], units: AssignedUnits, timing: JoinTiming, join_key: str
) -> ResolvedInputs:
    """Scan each of `tables` once, and return the inputs of `plan`."""
    options = plan.options
    event_names = [event for source in plan.inputs.values() for event in list_named_events(source)]
    if options.trigger is not None:
        event_names.append(options.trigger)
    bin_width = choose_bin_width(timing, units.span.last - units.span.first if units.span else 0)
    request = SurveyRequest(timing, join_key, list(dict.fromkeys(event_names)), bin_width)
    surveys = [
        survey_events(table, time_sql, request)
        for table, time_sql in zip(tables, timing.event_time_sqls, strict=True)
    ]
    observation = estimate_observation([survey.histogram for survey in surveys], timing.as_of)
    joined_tables = [
        JoinedTable(
            survey=survey,
            is_comparable=timing.is_comparable(survey.table),
            is_cut_to_days=options.events is not None and _needs_cut_to_days(survey, units),
            observation_end=end,
        )
        for survey, end in zip(surveys, observation.table_ends, strict=True)
    ]
    reducers = [
        _build_reducer(name, source, joined_tables, plan, timing) for name, source in plan.inputs.items()
    ]
    trigger = None if options.trigger is None else _build_trigger(options.trigger, joined_tables)
    absent_events = _find_absent_events([*reducers, *filter(None, [trigger])], surveys)
    age_reducers = []
    if (options.events is not None or options.event) and units.span and observation.end is not None:
        timed_rewards = [
            reducer for reducer in reducers if reducer.name in plan.rewards and reducer.table.is_comparable
        ]
        durations = estimate_durations(
            tables[0].parser.backend,
            units.relation,
            observation.end,
            has_experiment=options.experiment is not None,
        )
        age_reducers = build_age_reducers(
            timed_rewards, durations, units.unit_count, is_dated=timing.is_dated
        )
    return ResolvedInputs(joined_tables, reducers, age_reducers, trigger, observation, absent_events)
