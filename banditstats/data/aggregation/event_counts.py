"""For a quantile of events: each unit's single values, and its counts of them at the knots."""

import zlib
from collections.abc import Sequence

from banditstats.data import sql
from banditstats.data.events.event_quantiles import UNIT_KEY_FIELD, build_unit_key_sql
from banditstats.data.relation import LogRelation

EVENT_VALUE = "event_value"
_KEY = UNIT_KEY_FIELD.alias
_COMPARISONS = {"below": "<", "at_most": "<="}


def add_unit_key(log: LogRelation) -> LogRelation:
    """Return `log` with the column that links its rows to their events, if the join added it."""
    if log.join_report is None or UNIT_KEY_FIELD.column not in log.parser.tables[0].header:
        return log
    return log.with_extra_fields([UNIT_KEY_FIELD])


def materialize_event_values(log: LogRelation, column: str) -> str | None:
    """Return the relation of the single values behind the reward `column`, or None if it has one a row."""
    matched = log.matched_events.get(column)
    if matched is None or matched.reduction != "values":
        return None
    query = (
        f"SELECT {build_unit_key_sql(matched.key_list)} AS {_KEY}, {EVENT_VALUE}::DOUBLE AS {EVENT_VALUE}"
        f" FROM {matched.events} AS matched WHERE {EVENT_VALUE} IS NOT NULL"
    )
    # Another reading of the log, as with another window, must not replace this one's table.
    return log.backend.materialize(f"event_values_{zlib.crc32(query.encode()):08x}", query)


def join_event_values(units: str, event_values: str) -> str:
    """Return the rows of `units`, each repeated for each of its `event_values`."""
    return f"(SELECT * FROM {units} AS unit_rows JOIN {event_values} AS event_values USING ({_KEY}))"


def build_count_aggregates(knot_columns: Sequence[str]) -> dict[str, str]:
    """Return the aggregates that count the values below and at most each knot in turn, by column name."""
    return {
        f"{knot}_{suffix}": sql.count_where(f"{EVENT_VALUE} {operator} {knot}")
        for knot in knot_columns
        for suffix, operator in _COMPARISONS.items()
    }


def join_event_counts(
    units: str, event_values: str, knot_columns: Sequence[str], group_keys: Sequence[str]
) -> str:
    """Return `units` with the columns of `build_count_aggregates`, which are NULL without events."""
    # Naming the relation keeps the length of the SQL linear in the number of quantiles.
    name = f"{knot_columns[0]}_units"
    keys = ", ".join([*group_keys, _KEY])  # where experiments overlap, a unit is in several segments
    counts = (
        f"SELECT {keys}, {sql.list_aliased(build_count_aggregates(knot_columns))}"
        f" FROM {join_event_values(name, event_values)} AS unit_events GROUP BY {keys}"
    )
    return (
        f"(WITH {name} AS (SELECT * FROM {units} AS unit_rows)"
        f" SELECT * FROM {name} LEFT JOIN ({counts}) AS event_counts USING ({keys}))"
    )
