"""The permutation blocks of a log: sets of units that were randomized at the same allocation."""

from typing import NamedTuple

import numpy as np

from banditstats.analysis.thresholds import CHECK_ALPHA
from banditstats.arrays import Array, combine_codes, safe_divide
from banditstats.stats.significance import compute_independence_pvalue
from banditstats.stats.strata import (
    MAX_PERIODS,
    choose_stratum_count,
    split_by_traffic,
    split_groups_by_traffic,
)

# A fifth of an analysis's time stratum, so that copies keep changes of allocation within one.
_TRIALS_PER_TIME_BLOCK = 50
_TRIALS_PER_TIME_BLOCK_AND_ARM = 6


class Assignments(NamedTuple):
    """Logged acts of randomization. Arrays have one element for each.

    Attributes:
        arm_index: Into the log's arms.
        time: In seconds if it is a date. NaN where it is missing, or if the log has none.
        stratum_index: The combination of the values of `strata`.
        trial_counts: 1, except for a row of totals.
    """

    arm_index: Array
    time: Array
    stratum_index: Array
    trial_counts: Array

    def select_units(self, first_rows: Array) -> Assignments:
        """Return one assignment for each unit, which is that of its row in `first_rows`."""
        return Assignments(*(column[first_rows] for column in self))._replace(
            trial_counts=np.ones(len(first_rows))
        )


class Blocks(NamedTuple):
    """Each assignment's block, from 0, and whether blocks divide time because the allocation changed."""

    block_index: Array
    is_by_time: bool


def sum_by_block_and_arm(block_index: Array, arm_index: Array, values: Array) -> Array:
    """Return the sums of `values`, with shape (block, arm)."""
    arm_count = int(arm_index.max()) + 1
    size = (int(block_index.max()) + 1) * arm_count
    return np.bincount(block_index * arm_count + arm_index, values, size).reshape(-1, arm_count)


def compute_allocations(block_index: Array, assignments: Assignments) -> Array:
    """Return each arm's proportion of each block's trials, with shape (block, arm)."""
    counts = sum_by_block_and_arm(block_index, assignments.arm_index, assignments.trial_counts)
    return safe_divide(counts, counts.sum(axis=1, keepdims=True), 0)


def assign_blocks(assignments: Assignments) -> Blocks:
    """Return the strata, which are also divided by time if the arms' proportions differ between periods."""
    _, time_index = np.unique(assignments.time, return_inverse=True)  # missing times share the last index
    time_trials = np.bincount(time_index, assignments.trial_counts)
    total_trials = time_trials.sum()
    arm_count = int(assignments.arm_index.max()) + 1
    stratum_count = int(choose_stratum_count(total_trials, arm_count))
    period_index = split_by_traffic(time_trials, min(stratum_count, MAX_PERIODS))[time_index]
    period_trials = sum_by_block_and_arm(period_index, assignments.arm_index, assignments.trial_counts)
    if not compute_independence_pvalue(period_trials) < CHECK_ALPHA:
        return Blocks(np.unique(assignments.stratum_index, return_inverse=True)[1], is_by_time=False)

    # Each stratum's time is divided by itself, so that small strata are not cut into blocks of one unit.
    cell_index = combine_codes(assignments.stratum_index, time_index)
    cell_trials = np.bincount(cell_index, assignments.trial_counts)
    cell_stratum = np.zeros(len(cell_trials), int)
    cell_stratum[cell_index] = assignments.stratum_index
    stratum_trials = np.bincount(cell_stratum, cell_trials)
    block_size = max(_TRIALS_PER_TIME_BLOCK, _TRIALS_PER_TIME_BLOCK_AND_ARM * arm_count)
    block_counts = np.maximum(stratum_trials // block_size, choose_stratum_count(stratum_trials, arm_count))
    cell_block = split_groups_by_traffic(cell_trials, cell_stratum, block_counts)
    return Blocks(cell_block[cell_index], is_by_time=True)
