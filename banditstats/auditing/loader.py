"""Read a log as a `History` for each agent."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.auditing.agents import has_separate_sequences, split_by_agent, to_agent_labels
from banditstats.auditing.history import History
from banditstats.data.loader import open_log
from banditstats.data.names import get_natural_sort_key, normalize_name
from banditstats.data.options import ColumnChoice, LogOptions
from banditstats.data.relation import LogRelation
from banditstats.data.schema.lookup import get_column_index, merge_headers
from banditstats.data.sources.data_source import DataSource
from banditstats.data.trials import Trials, read_trials
from banditstats.errors import InputError, format_quoted_list, validate_arm_labels

MAX_ARRAY_SIZE = 100_000_000  # rows × arms

_STEP_COLUMN_NAMES = ("step", "t", "round", "iteration", "iter")
_REPETITION_COLUMN_NAMES = ("repetition", "rep", "run", "replicate", "replication", "sim", "simulation")
_AGENT_COLUMN_NAMES = ("agent", "agentname", "algorithm", "algo", "strategy", "policy")


class GroupColumns(NamedTuple):
    """The columns that divide a log into runs and agents. None means inference, and False no column."""

    repetition: ColumnChoice
    agent: ColumnChoice
    is_agent_inferred: bool = False


class _InferredColumns(NamedTuple):
    """Columns that the options do not name, but that the header suggests."""

    step: str | None
    repetition: str | None
    agent: str | None


def _find_unused_column(log: LogRelation, normalized_names: Iterable[str]) -> str | None:
    """Return the column without a role that matches the earliest of `normalized_names`."""
    used_columns = {field.column for field in log.schema.fields}
    header = merge_headers(log.parser.tables).header
    unused_columns = {normalize_name(column): column for column in header if column not in used_columns}
    return next((unused_columns[name] for name in normalized_names if name in unused_columns), None)


def _find_agent_column(log: LogRelation) -> str | None:
    # With labels such as A and B, `agent` is inferred as the arm column, although `choice` holds the arms.
    arm_column = log.schema.arm.column
    is_arm_named_agent = log.options.arm is None and normalize_name(arm_column) == "agent"
    if is_arm_named_agent and _find_unused_column(log, ["choice"]):
        return arm_column
    return _find_unused_column(log, _AGENT_COLUMN_NAMES)


def _infer_columns(log: LogRelation, options: LogOptions, columns: GroupColumns) -> _InferredColumns:
    needs_step = options.time is None and not log.has_time
    return _InferredColumns(
        step=_find_unused_column(log, _STEP_COLUMN_NAMES) if needs_step else None,
        repetition=_find_unused_column(log, _REPETITION_COLUMN_NAMES) if columns.repetition is None else None,
        agent=_find_agent_column(log) if columns.agent is None else None,
    )


def _infer_arm_labels(log: LogRelation, played_arms: list[str]) -> tuple[str, ...]:
    """Return the arms that have a propensity column, or else the played arms in natural order."""
    labels = list(log.schema.arm_propensities)
    if not set(played_arms) <= set(labels):
        labels = sorted(played_arms, key=get_natural_sort_key)
    if len(labels) < 2:
        raise InputError(f"{log.name} has only the arm {labels[0]!r}. List all available arms with arms.")
    return validate_arm_labels(labels)


def _validate_declared_arms(arms: object, played_arms: list[str], log_name: str) -> tuple[str, ...]:
    if not isinstance(arms, Iterable):
        raise InputError(f"arms must list the arms' labels, such as [1, 2, 3], got {arms!r}.")
    labels = validate_arm_labels(arms)
    if unknown_arms := [arm for arm in played_arms if arm not in labels]:
        raise InputError(
            f"{log_name} has the arms {format_quoted_list(unknown_arms)}, which arms omits. List them all."
        )
    return labels


def _read_decisions(log: LogRelation, arms: Iterable[object] | None) -> tuple[Trials, tuple[str, ...]]:
    """Return the rows and the labels of all arms, into which the rows' `arm` is an index."""
    if log.schema.trials:
        raise InputError(f"{log.name} holds totals, and audit needs a row for each decision.")
    log.validate_row_order()
    trials = read_trials(log)
    if arms is None:
        labels = _infer_arm_labels(log, trials.arms)
    else:
        labels = _validate_declared_arms(arms, trials.arms, log.name)
    if len(labels) * len(trials.arm) > MAX_ARRAY_SIZE:
        raise InputError(
            f"{log.name} has {len(trials.arm):,} rows and {len(labels):,} arms, and the limit for their"
            f" product is {MAX_ARRAY_SIZE:,}. Audit a prefix of the log."
        )
    if np.isnan(trials.time).any():
        row_number = trials.row_index[np.isnan(trials.time)].min() + 1
        raise InputError(
            f"Decision {row_number:,} of {log.name} has no time. Fill it in, or pass time=False."
        )
    arm_indices = np.array([labels.index(arm) for arm in trials.arms])
    return trials._replace(arm=arm_indices[trials.arm]), labels


def _get_run_indices(trials: Trials, repetition_column: str | None) -> Array:
    if repetition_column is None:
        return np.zeros(len(trials.arm), int)
    run_labels = trials.context[repetition_column]
    if run_labels.dtype == object:
        run_labels = run_labels.astype(str)
    return np.unique(run_labels, return_inverse=True)[1]


def _validate_no_restart(history: History, log_name: str) -> None:
    """Raise `InputError` if a run's first time recurs in rows that are not adjacent in the file."""
    for run in history.run_slices:
        rows = history.trials.row_index[run]
        times = history.trials.time[run]
        first_time_rows = rows[times == times[0]]
        if len(first_time_rows) < 2:
            continue
        row_distances = np.diff(np.searchsorted(np.sort(rows), first_time_rows))
        if row_distances.min() > len(history.arms):
            raise InputError(
                f"The times of {log_name} start again at decision {first_time_rows[1] + 1:,}. Name the column"
                " that identifies independent runs with repetition, or the one that identifies agents with"
                " agent."
            )


def _build_history(
    trials: Trials, arms: tuple[str, ...], repetition_column: str | None, log_name: str
) -> History:
    run_indices = _get_run_indices(trials, repetition_column)
    run_lengths = np.bincount(run_indices)
    if repetition_column is not None:
        trials = trials.select_rows(np.argsort(run_indices, kind="stable"))
    history = History(
        trials=trials,
        arms=arms,
        run_starts=run_lengths.cumsum() - run_lengths,
        repetition_column=repetition_column,
    )
    _validate_no_restart(history, log_name)
    return history


def _resolve_column_name(log: LogRelation, column: ColumnChoice) -> str | None:
    """Return `column` as the header spells it."""
    if not column:
        return None
    table = merge_headers(log.parser.tables)
    return table.header[get_column_index(table, column)]


def _build_histories(log: LogRelation, arms: Iterable[object] | None, columns: GroupColumns) -> list[History]:
    trials, arm_labels = _read_decisions(log, arms)
    repetition_column = _resolve_column_name(log, columns.repetition)
    agent_column = _resolve_column_name(log, columns.agent)
    if agent_column is None:
        return [_build_history(trials, arm_labels, repetition_column, log.name)]
    if agent_column == repetition_column:
        raise InputError(
            f"agent and repetition both name the column {agent_column!r}. Pass only one of them."
        )
    context = dict(trials.context)
    agent_labels = to_agent_labels(context.pop(agent_column))
    trials = trials._replace(context=context)
    if columns.is_agent_inferred:
        if (agent_labels == agent_labels[0]).all():
            return [_build_history(trials, arm_labels, repetition_column, log.name)]
        if not has_separate_sequences(agent_labels, _get_run_indices(trials, repetition_column), trials.time):
            history = _build_history(trials, arm_labels, repetition_column, log.name)
            return [history._replace(ambiguous_agent_column=agent_column)]
    return [
        _build_history(agent_trials, arm_labels, repetition_column, log.name)._replace(agent=agent)
        for agent, agent_trials in split_by_agent(trials, agent_labels, agent_column).items()
    ]


def read_histories(
    source: DataSource, options: LogOptions, arms: Iterable[object] | None, columns: GroupColumns
) -> list[History]:
    """Return a history for each agent.

    The log is opened again if it has a column of steps, runs or agents that the options do not name.
    """

    def read_or_infer(log: LogRelation) -> list[History] | _InferredColumns:
        inferred = _infer_columns(log, options, columns)
        return inferred if any(inferred) else _build_histories(log, arms, columns)

    group_names = [name for name in (columns.repetition, columns.agent) if name]
    covariates = (*options.covariates, *group_names)
    log_options = dataclasses.replace(options, covariates=covariates, allows_stacked_tables=True)
    with open_log(source, log_options, read_or_infer) as log:
        if not isinstance(log.first_pass_result, _InferredColumns):
            return log.first_pass_result
        inferred = log.first_pass_result
    if isinstance(source, str) and source == "-":
        raise InputError(
            f"Standard input is read once, so {format_quoted_list(filter(None, inferred))} cannot be"
            " inferred. Name the columns with time, repetition and agent, or set those to False."
        )
    resolved_options = dataclasses.replace(options, time=inferred.step or options.time)
    resolved_columns = GroupColumns(
        repetition=inferred.repetition or columns.repetition or False,
        agent=inferred.agent or columns.agent or False,
        is_agent_inferred=inferred.agent is not None,
    )
    return read_histories(source, resolved_options, arms, resolved_columns)
