"""Join one table of events to the units, and aggregate all of its inputs in that join."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from banditstats.data import sql
from banditstats.data.backends.base import SqlBackend
from banditstats.data.events import queries
from banditstats.data.events.partitions import Partitioning
from banditstats.data.events.queries import UnitColumns
from banditstats.data.events.reducers import Reducer
from banditstats.data.events.report import AgeWindow, MatchedEvents
from banditstats.data.events.table_selection import list_named_events


class JoinContext(NamedTuple):
    """What the joins of all tables share. `units` is the relation of each unit's first assignment."""

    backend: SqlBackend
    units: str
    columns: UnitColumns
    partitioning: Partitioning


class EventTotals(NamedTuple):
    """The result of joining one table.

    Attributes:
        relations: For each partition, those that are to be joined to its units.
        table_names: The temporary tables behind them.
        value_sqls: Each input's value on those joins, whether or not its window has closed, by its name.
        counted_unit_count: Units with an event that may count for some input.
        unmatched_id_count: Ids among the events that match no unit.
        early_count: Events before their unit's assignment that no look-back window counts.
    """

    relations: list[list[str]]
    table_names: list[str]
    value_sqls: dict[str, str]
    counted_unit_count: int
    unmatched_id_count: int
    early_count: int


def select_matched_events(events: str, units: str) -> str:
    """Return the relation of all events with their unit's columns. `arm` is NULL without a unit."""
    return f"(SELECT * FROM {events} AS events LEFT JOIN {units} AS assignments USING (unit_key))"


def build_matched_events(reducer: Reducer, units: str, columns: UnitColumns) -> MatchedEvents:
    """Return the events that count for `reducer`, of the units in the relation `units`."""
    events = (
        f"(SELECT *, {reducer.age_sql} AS age, {reducer.value_alias or 1} AS event_value"
        f" FROM {select_matched_events(reducer.table.survey.relation, units)} AS matched"
        f" WHERE arm IS NOT NULL AND {reducer.is_selected_sql} AND {reducer.has_value_sql})"
    )
    return MatchedEvents(events, units, columns.key_list, reducer.source.reduction)


def _get_order_operator(steps: Sequence[str], index: int) -> str:
    """Return how step `index` compares in time with the one before. One event cannot be both of them."""
    return ">" if steps[index] == steps[index - 1] else ">="


def _select_funnel_completions(
    reducer: Reducer, totals: str, time_aliases: Sequence[str], columns: UnitColumns
) -> str:
    """Return a query for the keys of the units that complete a funnel of three or more steps.

    The first and the last step bound the others, so each of those only looks up its own events. Sorting all
    events by unit takes several times as long, and lists of times cannot spill to disk.
    """
    steps = reducer.source.steps
    first_alias, last_alias = time_aliases
    reached = (
        f"(SELECT {columns.key_list}, {first_alias} AS reached_at, {last_alias} AS last_step_at"
        f" FROM {totals} AS totals WHERE {first_alias} <= {last_alias})"
    )
    for index in range(1, len(steps) - 1):
        reached = (
            f"(SELECT {columns.key_list}, min(occurred_at) AS reached_at, max(last_step_at) AS last_step_at"
            f" FROM {reducer.table.survey.relation} AS events JOIN {reached} AS reached USING (unit_key)"
            f" WHERE event = {sql.quote_literal(steps[index])}"
            f" AND occurred_at {_get_order_operator(steps, index)} reached_at GROUP BY {columns.key_list})"
        )
    return (
        f"SELECT {columns.key_list} FROM {reached} AS reached"
        f" WHERE last_step_at {_get_order_operator(steps, len(steps) - 1)} reached_at"
    )


def _build_value_sql(reducer: Reducer, aliases: Sequence[str]) -> str:
    if steps := reducer.source.steps:
        return sql.build_indicator(f"{aliases[1]} {_get_order_operator(steps, 1)} {aliases[0]}")
    if reducer.source.reduction == "any":
        return sql.build_indicator(f"{aliases[0]} > 0")
    return f"coalesce({aliases[0]}, 0)"


def list_distinct_aggregates(reducers: Sequence[Reducer]) -> list[str]:
    """Return the aggregates that `reducers` need, each once."""
    return list(dict.fromkeys(aggregate for reducer in reducers for aggregate in reducer.list_aggregates()))


def _build_may_count_sql(reducers: Sequence[Reducer]) -> str:
    """Return SQL that holds for every event that counts, with one range of ages for each named event."""
    windows: dict[tuple[str, str | None], list[AgeWindow | None]] = {}
    for reducer in reducers:
        for event in list_named_events(reducer.source) or (None,):
            windows.setdefault((reducer.age_sql, event), []).append(reducer.window)
    conditions = []
    for (age, event), group in windows.items():
        terms = [] if event is None else [f"event = {sql.quote_literal(event)}"]
        terms.append(f"{age} >= {sql.format_double(min(window.start if window else 0 for window in group))}")
        if all(group):
            terms.append(f"{age} <= {sql.format_double(max(window.end for window in group if window))}")
        conditions.append(" AND ".join(terms))
    return sql.join_any(conditions)


def _select_marked_events(reducers: Sequence[Reducer], matched: str, columns: UnitColumns) -> str:
    """Return a query for the events with the flags `may_count`, `is_early` and `is_unmatched`.

    Most events count for no input, so one cheap test here saves them a test for each aggregate.
    """
    table = reducers[0].table
    look_backs = [
        reducer.is_selected_sql for reducer in reducers if reducer.window and reducer.window.start < 0
    ]
    is_in_look_back = f"coalesce({sql.join_any(look_backs)}, false)"
    flags = {
        "may_count": f"arm IS NOT NULL AND {_build_may_count_sql(reducers)}",
        "is_early": f"{table.build_age_sql()} < 0 AND NOT {is_in_look_back}",
        "is_unmatched": "arm IS NULL",
    }
    names = [columns.key_list, "occurred_at", "assigned_at"]
    names += dict.fromkeys(reducer.value_alias for reducer in reducers if reducer.value_alias)
    if any(list_named_events(reducer.source) for reducer in reducers):
        names.append("event")
    if any(reducer.needs_trigger for reducer in reducers):
        names.append("triggered_at")
    # Filtering on the flags would evaluate them twice, which costs more than storing every row.
    return f"SELECT {', '.join(names)}, {sql.list_aliased(flags)} FROM {matched} AS matched"


def _join_partitions(
    reducers: Sequence[Reducer], aliases: Mapping[str, str], context: JoinContext, names: Sequence[str]
) -> tuple[list[str], Counter[str]]:
    """Return each partition's totals as a table with one of `names`, and the counts of `EventTotals`.

    The keys of `aliases` are the aggregates.
    """
    backend, units, columns, partitioning = context
    survey = reducers[0].table.survey
    events = survey.relation
    is_slow_to_scan = survey.table.is_row_oriented or not partitioning.has_integer_keys
    if len(names) > 1 and is_slow_to_scan:
        events = backend.materialize("parsed_events", f"SELECT * FROM {events} AS events")
    select_list = sql.list_aliased({alias: aggregate for aggregate, alias in aliases.items()})
    count_aggregates = {
        "unmatched": "count(DISTINCT CASE WHEN is_unmatched THEN unit_key END)",
        "early": sql.count_where("is_early"),
    }
    parts = []
    counts: Counter[str] = Counter()
    for index, name in enumerate(names):
        matched = select_matched_events(
            partitioning.filter_rows(events, index), partitioning.filter_rows(units, index)
        )
        marked = backend.materialize("marked_events", _select_marked_events(reducers, matched, columns))
        counts.update(backend.fetch_aggregates(marked, count_aggregates))
        query = (
            f"SELECT {columns.key_list}, {select_list} FROM {marked} AS marked"
            f" WHERE may_count GROUP BY {columns.key_list}"
        )
        parts.append(backend.materialize(name, query))
        backend.drop_tables("marked_events")
    backend.drop_tables("parsed_events")
    return parts, counts


def compute_totals(reducers: Sequence[Reducer], context: JoinContext, name: str) -> EventTotals:
    """Return the totals of `reducers`, which read one table. `name` prefixes new tables and columns."""
    backend, _, columns, partitioning = context
    aggregates = list_distinct_aggregates(reducers)
    aliases = {aggregate: f"{name}_{index}" for index, aggregate in enumerate(aggregates)}
    table_names = [f"{name}_part_{index}" for index in range(partitioning.partition_count)]
    parts, counts = _join_partitions(reducers, aliases, context, table_names)
    totals = queries.select_union(parts)
    relations = [[part] for part in parts]
    value_sqls = {}
    for reducer in reducers:
        reducer_aliases = [aliases[aggregate] for aggregate in reducer.list_aggregates()]
        if len(reducer.source.steps) <= len(reducer_aliases):
            value_sqls[reducer.name] = _build_value_sql(reducer, reducer_aliases)
            continue
        funnel_name = f"{name}_funnel_{len(table_names)}"
        completions = backend.materialize(
            funnel_name, _select_funnel_completions(reducer, totals, reducer_aliases, columns)
        )
        table_names.append(funnel_name)
        for part_relations in relations:
            part_relations.append(f"(SELECT *, 1 AS {funnel_name} FROM {completions} AS completions)")
        value_sqls[reducer.name] = f"coalesce({funnel_name}, 0)"
    [(counted_unit_count,)] = backend.fetch_rows(f"SELECT count(*) FROM {totals} AS totals")
    return EventTotals(
        relations, table_names, value_sqls, counted_unit_count, counts["unmatched"], counts["early"]
    )
