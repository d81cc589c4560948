"""The trigger: the event that makes a unit count, and from whose first occurrence its events count."""

from banditstats.data import sql
from banditstats.data.schema.fields import Field

# The column of the table of units that is 1 for a unit that had the trigger, and otherwise 0.
TRIGGER_FIELD = Field("(is triggered)", "is_triggered", "number")
IS_TRIGGERED_SQL = sql.build_indicator("triggered_at IS NOT NULL")


def select_trigger_times(first_assignments: str, events: str, key_list: str, is_trigger_sql: str) -> str:
    """Return `first_assignments` with `triggered_at`, which is NULL for a unit without the trigger.

    Args:
        first_assignments: A relation with one row for each unit.
        events: A relation with `unit_key` and `occurred_at`.
        key_list: The comma-separated columns that identify a unit.
        is_trigger_sql: Whether an event is the trigger and was observed after its unit's assignment.
    """
    trigger_times = (
        f"SELECT {key_list}, min(occurred_at) AS triggered_at FROM {events} AS events"
        f" JOIN {first_assignments} AS assignments USING (unit_key)"
        f" WHERE {is_trigger_sql} GROUP BY {key_list}"
    )
    return (
        f"SELECT * FROM {first_assignments} AS assignments"
        f" LEFT JOIN ({trigger_times}) AS trigger_times USING ({key_list})"
    )
