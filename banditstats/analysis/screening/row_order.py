"""Whether the order of a log's rows may be a time that the analysis does not use."""

import numpy as np

from banditstats.analysis.screening.profiles import is_monotone
from banditstats.analysis.screening.trials import ScreenedTrials
from banditstats.arrays import Array, reduce_by_group, safe_divide
from banditstats.data.names import is_primary_alias
from banditstats.data.relation import LogRelation
from banditstats.data.sources.source_table import SourceTable
from banditstats.stats.association import Partition

_WINDOW_ROWS = 50
# Of the changes of arm that shuffling each window would give. Sorting by arm leaves one change in a window.
_MIN_CHANGE_RATIO = 0.25
_MIN_ARM_CHANGES = 10
_MAX_UNTIMED_RATIO = 0.5  # beyond it, the analysis does not stratify by time


def _is_from_path(table: SourceTable, column: str) -> bool:
    """Return whether `column` comes from a partition directory or the name of the file."""
    return column in table.header[len(table.header) - len(table.constant_values) :]


def may_order_be_time(log: LogRelation, *, has_time_strata: bool) -> bool:
    """Return whether the rows have an order, and their time is absent, unusable or only guessed."""
    if log.options.ordered or not all(table.has_row_order for table in log.parser.tables):
        return False
    timestamp = log.schema.timestamp
    if timestamp is None or not has_time_strata:
        return True
    if log.options.time is not None or is_primary_alias(timestamp.column, "time"):
        return False
    # The order of files is that of their names, so it adds nothing to a time that is taken from those.
    return not all(_is_from_path(table, timestamp.column) for table in log.parser.tables)


def follows_time(times: Array) -> bool:
    """Return whether `times`, which are in row order, make that order redundant."""
    return bool(np.isnan(times).mean() <= _MAX_UNTIMED_RATIO) and is_monotone(times)


def find_interleaved_experiments(trials: ScreenedTrials) -> Array:
    """Return, by experiment, whether adjacent rows change arms about as often as nearby rows differ."""
    cells = trials.cells
    order = np.argsort(cells.experiment_index, kind="stable")
    experiments = Partition.from_groups(cells.experiment_index[order], trials.experiments.group_count)
    arm_index = cells.arm_index[order]
    rows = cells.row_counts[order]
    windows = experiments.split((np.cumsum(rows) // _WINDOW_ROWS).astype(int))
    window_arms = windows.split(arm_index)
    arm_rows = window_arms.sum_cells(rows)[window_arms.part_index]
    proportions = safe_divide(arm_rows, windows.sum_cells(rows)[windows.part_index], 0)
    shuffled_changes = experiments.sum_cells(rows * (1 - proportions))
    changes = experiments.sum_cells(np.diff(arm_index, prepend=arm_index[0]) != 0)
    return np.asarray(changes >= np.maximum(_MIN_CHANGE_RATIO * shuffled_changes, _MIN_ARM_CHANGES))


def compute_progress(trials: ScreenedTrials) -> Array:
    """Return, by cell, its relative position among the rows of its experiment.

    Rows of totals are numbered within their arm, so that no bin separates the arms of one day.
    """
    cells = trials.cells
    series = trials.arms if trials.is_totals else trials.experiments
    order = np.argsort(series.part_index, kind="stable")
    row_counts = series.sum_cells(cells.row_counts)
    offsets = np.cumsum(row_counts) - row_counts
    row_numbers = np.empty(len(order))
    row_numbers[order] = np.ceil(np.cumsum(cells.row_counts[order]) - offsets[series.part_index[order]])
    max_counts = reduce_by_group(np.fmax, series.part_group, row_counts, series.group_count)
    return np.asarray(row_numbers / max_counts[cells.experiment_index])
