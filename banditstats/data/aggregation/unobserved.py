"""The rewards that the event join leaves NULL by design: in an open window, or without the trigger."""

from collections.abc import Mapping
from typing import NamedTuple

from banditstats.arrays import Array
from banditstats.data.events.trigger import TRIGGER_FIELD
from banditstats.data.relation import LogRelation
from banditstats.data.sql import count_where

_UNTRIGGERED_COUNT = "untriggered_count"


class RewardCounts(NamedTuple):
    """The `filled_counts` and `pending_counts` of `ExperimentProfile`."""

    filled_counts: dict[str, Array]
    pending_counts: dict[str, Array]


def _has_untriggered_units(log: LogRelation) -> bool:
    """Return whether a trigger leaves rewards NULL. The analysis of the trigger rate itself has all units."""
    has_trigger = log.join_report is not None and log.join_report.trigger is not None
    return has_trigger and TRIGGER_FIELD not in log.schema.rewards.values()


def _list_pending_rewards(log: LogRelation) -> list[str]:
    inputs = log.join_report.inputs if log.join_report else {}
    return [name for name in log.schema.rewards if name in inputs and inputs[name].pending_count]


def has_unobserved_rewards(log: LogRelation) -> bool:
    """Return whether some reward is NULL by design in some units."""
    return _has_untriggered_units(log) or bool(_list_pending_rewards(log))


def add_trigger_field(log: LogRelation) -> LogRelation:
    """Return `log` with the column that `build_reward_count_aggregates` needs under a trigger."""
    return log.with_extra_fields([TRIGGER_FIELD]) if _has_untriggered_units(log) else log


def build_reward_count_aggregates(log: LogRelation) -> dict[str, str]:
    """Return the SQL aggregates that `read_reward_counts` needs, by name."""
    aggregates = {f"filled_{field.alias}": f"count({field.alias})" for field in log.schema.rewards.values()}
    if _has_untriggered_units(log):
        aggregates[_UNTRIGGERED_COUNT] = count_where(f"{TRIGGER_FIELD.alias} = 0")
    return aggregates


def read_reward_counts(log: LogRelation, columns: Mapping[str, Array]) -> RewardCounts:
    """Return the counts by cell in `columns`, which also has "row_count"."""
    pending_rewards = _list_pending_rewards(log)
    counts = RewardCounts({}, {})
    for name, field in log.schema.rewards.items():
        filled = columns[f"filled_{field.alias}"] + columns.get(_UNTRIGGERED_COUNT, 0)
        if name in pending_rewards:
            counts.pending_counts[name] = columns["row_count"] - filled
            filled = columns["row_count"]
        counts.filled_counts[field.column] = filled
    return counts
