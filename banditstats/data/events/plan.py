"""Decide which rewards come from the events, and how the assignments and the joined units are read."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from banditstats.data.options import LogOptions
from banditstats.data.relation import LogRelation
from banditstats.data.schema import column_inference
from banditstats.data.schema.lookup import find_matching_columns, get_column_index, merge_headers
from banditstats.data.schema.sample import draw_sample
from banditstats.data.sources.duplicates import validate_no_copies
from banditstats.data.sources.files import SourceSet
from banditstats.data.sources.merged_cells import validate_not_merged
from banditstats.data.sources.source_table import SourceContext, SourceTable
from banditstats.errors import InputError, format_suggestion
from banditstats.metrics.events import EventInput

# The tables of events by their key in the option `events`. A single source has the key None.
type EventSourceSets = Mapping[str | None, SourceSet]


class JoinPlan(NamedTuple):
    """The inputs of the event join.

    Attributes:
        event_sources: The tables of events, which may be those of the log itself.
        options: The user's options.
        assignment_options: The options for reading the log as assignments.
        rewards: The names of all rewards.
        inputs: The rewards and covariates that come from the events, by name.
    """

    event_sources: EventSourceSets
    options: LogOptions
    assignment_options: LogOptions
    rewards: tuple[str, ...]
    inputs: Mapping[str, EventInput]


def _infer_reward_column(context: SourceContext, sources: EventSourceSets, options: LogOptions) -> str:
    if len(sources) > 1:
        raise InputError("With several tables of events, name what counts with reward.", reward="NAME")
    [event_sources] = sources.values()
    table = merge_headers(event_sources.tables)
    error = InputError(
        f"Name the event or the column of {table.name} that counts with reward.", reward="NAME"
    )
    if options.event:
        raise error
    candidates = column_inference.find_primary_aliases("reward", table.header)
    if not candidates:
        used_columns = {*options.rewards, options.unit, options.time}
        for role in ("unit", "time"):
            used_columns.update(column_inference.find_primary_aliases(role, table.header))
        column_samples = draw_sample(
            context.backend, event_sources.tables, "event_sample"
        ).fetch_column_samples(table.header)
        unused_samples = {name: sample for name, sample in column_samples.items() if name not in used_columns}
        candidates = column_inference.find_candidates("reward", unused_samples)
    if not candidates:
        raise error
    return column_inference.select_single_candidate(table.name, "reward", candidates)


def _build_placeholder_labels(options: LogOptions) -> dict[str, str]:
    """Return a label for each excluded arm. Dropping its units before the join would orphan their events."""
    return {arm: f"{arm} (left out)" for arm in options.excluded_arms}


def _merge_event_headers(sources: EventSourceSets, table_key: str | None = None) -> SourceTable:
    """Return the header of the table `table_key`, or of all. Raise `InputError` for an unknown key."""
    if table_key is None:
        return merge_headers([table for source_set in sources.values() for table in source_set.tables])
    if table_key not in sources:
        keys = [key for key in sources if key is not None]
        hint = format_suggestion(table_key, keys) if keys else " Pass events as a dict of name to table."
        raise InputError(f"events has no table {table_key!r}.{hint}")
    return merge_headers(sources[table_key].tables)


def _build_input(name: str, event_table: SourceTable, options: LogOptions) -> EventInput:
    """Return the input of a reward that is given by name: a label of a column, a column or an event."""
    if success := options.successes.get(name):
        # Over events, a success is a rate: whether the unit had any.
        has_events = bool(options.event) or options.events is not None
        return EventInput("any" if has_events else "sum", column=success.column)
    if options.event and not find_matching_columns(event_table.header, name):
        return EventInput("any", event=name)
    return EventInput("sum", column=name)


def _validate_columns(sources: EventSourceSets, inputs: Mapping[str, EventInput]) -> None:
    for source in inputs.values():
        table = _merge_event_headers(sources, source.table)
        if source.column is not None:
            get_column_index(table, source.column, "reward")


def plan_join(
    context: SourceContext, sources: SourceSet, separate_events: EventSourceSets, options: LogOptions
) -> JoinPlan:
    """Return the plan for the log `sources`, whose own rows are the events if `separate_events` is empty."""
    event_sources = separate_events or {None: sources}
    event_table = _merge_event_headers(event_sources)
    if options.event:
        get_column_index(event_table, options.event, "event")
    rewards = options.rewards
    if options.find_reward:
        rewards = (_infer_reward_column(context, event_sources, options), *rewards)
    for source_set in separate_events.values():
        validate_no_copies(context.database, source_set.tables)
    log_header = merge_headers(sources.tables).header

    def is_only_in_log(reward: str) -> bool:
        column = options.get_reward_column(reward)
        return (
            reward not in options.event_inputs
            and bool(find_matching_columns(log_header, column))
            and not find_matching_columns(event_table.header, column)
        )

    log_rewards = tuple(filter(is_only_in_log, dict.fromkeys(rewards)))
    inputs = {
        name: options.event_inputs.get(name) or _build_input(name, event_table, options)
        for name in (*rewards, *options.event_inputs)
        if name not in log_rewards
    }
    _validate_columns(event_sources, inputs)
    summed_columns = [source.column for source in inputs.values() if source.column]
    for source_set in event_sources.values():
        validate_not_merged(source_set.tables, summed_columns)

    labels = {str(old_label): new_label for old_label, new_label in (options.labels or {}).items()}
    assignment_options = dataclasses.replace(
        options,
        rewards=log_rewards,
        covariates=tuple(name for name in options.covariates if name not in options.event_inputs),
        find_reward=False,
        count=False,
        labels=labels | _build_placeholder_labels(options),
    )
    return JoinPlan(event_sources, options, assignment_options, rewards, inputs)


def get_time_column(assignments: LogRelation) -> str:
    """Return the name of the time column in the table of units."""
    return assignments.schema.timestamp.column if assignments.schema.timestamp else "time"


def get_propensity_column(assignments: LogRelation) -> str:
    """Return the name of the propensity column in the table of units."""
    return assignments.schema.propensity.column if assignments.schema.propensity else "propensity"


def build_unit_options(
    assignments: LogRelation, plan: JoinPlan, internal_columns: Iterable[str]
) -> LogOptions:
    """Return the options for reading the table of units, whose `internal_columns` are not the user's."""
    schema = assignments.schema
    options = plan.options
    renamed_arms = {label: label for label in (options.labels or {}).values() if label}
    ignored_columns = [name for name in options.ignore if name in (*options.covariates, *options.by)]
    return LogOptions(
        arm=schema.arm.column,
        rewards=plan.rewards,
        time=assignments.has_time and get_time_column(assignments),
        propensity=schema.has_propensity and get_propensity_column(assignments),
        unit=schema.unit.column if schema.experiment and schema.unit else False,
        count=False,
        by=options.by,
        strata=options.strata,
        weights=options.weights,
        experiment=schema.experiment.column if schema.experiment else None,
        policy=options.policy,
        covariates=options.covariates,
        ignore=(*ignored_columns, *internal_columns),
        one_arm=options.one_arm,
        missing=options.missing,
        labels=renamed_arms | dict.fromkeys(_build_placeholder_labels(options).values()),
    )
