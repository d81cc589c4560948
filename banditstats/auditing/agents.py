"""Split the rows of a log by the agent that made each decision."""

import numpy as np

from banditstats.arrays import Array
from banditstats.data.trials import Trials
from banditstats.errors import InputError

MAX_AGENTS = 100


def to_agent_labels(values: Array) -> Array:
    """Return a text or numeric column as text, with "" for a missing value."""
    if values.dtype == object:
        return np.array([value or "" for value in values])
    return np.where(np.isnan(values), "", np.char.mod("%.15g", values))


def _count_distinct_rows(*columns: Array) -> int:
    return len(np.unique(np.column_stack(columns), axis=0))


def has_separate_sequences(labels: Array, run_indices: Array, times: Array) -> bool:
    """Return whether each label has a separate sequence of decisions. The rows are in time order.

    A column such as `policy` can also describe the decisions of one agent, so its name is not enough. In a
    run, each label must have one contiguous block of rows, or the labels must repeat each other's times.
    """
    agent_names, agent_indices = np.unique(labels, return_inverse=True)
    if "" in agent_names or len(agent_names) > MAX_AGENTS:
        return False
    order = np.argsort(run_indices, kind="stable")
    block_count = 1 + np.count_nonzero(np.diff(run_indices[order]) | np.diff(agent_indices[order]))
    if block_count == _count_distinct_rows(run_indices, agent_indices):
        return True
    has_repeated_steps = _count_distinct_rows(run_indices, times) < len(times)
    return has_repeated_steps and _count_distinct_rows(run_indices, agent_indices, times) == len(times)


def split_by_agent(trials: Trials, labels: Array, column: str) -> dict[str, Trials]:
    """Return each agent's rows by its label. `labels` are the values of the agent column `column`."""
    agent_names = np.unique(labels).tolist()
    if "" in agent_names:
        row_number = trials.row_index[labels == ""].min() + 1
        raise InputError(f"Decision {row_number:,} has no value in the agent column {column!r}. Fill it in.")
    if len(agent_names) > MAX_AGENTS:
        raise InputError(
            f"The column {column!r} has {len(agent_names):,} agents, and the limit is {MAX_AGENTS}. If they"
            f" are independent runs of one strategy, pass repetition={column!r}."
        )
    return {name: trials.select_rows(labels == name) for name in agent_names}
