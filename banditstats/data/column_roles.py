"""Every column of a log's input, with the role that it has."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from banditstats.data.options import LogOptions
from banditstats.data.relation import LogRelation
from banditstats.data.schema.lookup import find_matching_columns


class InputColumn(NamedTuple):
    """One column of the log or of its events.

    Attributes:
        name: As in the header.
        role: The name of the option that selects it, or None.
        is_of_events: Whether it describes events, and not assignments.
    """

    name: str
    role: str | None
    is_of_events: bool = False


def _list_roles(log: LogRelation, options: LogOptions) -> dict[str, Iterable[str | None]]:
    """Return the columns of each role. A column with several roles is reported with the first."""
    schema = log.schema
    roles: dict[str, Iterable[str | None]] = {**schema.columns_by_option}
    roles["reward"] = [*roles["reward"], *map(options.get_reward_column, options.rewards)]
    propensity_fields = filter(None, (schema.propensity, *schema.arm_propensities.values()))
    roles["propensity"] = [field.column for field in propensity_fields]
    roles["event"] = [options.event]
    if schema.policy:
        roles["policy"] = [schema.policy.column]
    if schema.dispersion:
        roles[schema.dispersion.alias] = [schema.dispersion.column]
    if log.join_report:
        roles["unit"] = [log.join_report.unit_column]
    if log.filter_report:
        roles["where"] = log.filter_report.columns
    return roles


def list_input_columns(
    log: LogRelation, options: LogOptions, header: Sequence[str], event_header: Sequence[str]
) -> list[InputColumn]:
    """Return the columns of `header`, followed by those that only `event_header` has.

    Args:
        log: The rows, after any event join.
        options: The caller's options.
        header: The column names of the log's tables.
        event_header: The column names of the events.
    """
    names = list(dict.fromkeys([*header, *event_header]))
    role_by_column: dict[str, str] = {}
    for role, columns in _list_roles(log, options).items():
        for column in filter(None, columns):
            for index in find_matching_columns(names, column):
                role_by_column.setdefault(names[index], role)
    event_names = set(event_header)
    return [InputColumn(name, role_by_column.get(name), name in event_names) for name in names]
