"""Recover the randomized time blocks of a switchback."""

import numpy as np

from banditstats.arrays import Array, combine_codes
from banditstats.calibration.blocks import Assignments
from banditstats.stats.block_grid import Exposures, find_block_sequence

# Of the switches that independent trials would give. Blocks of two trials give half. Searching a log above
# this for a grid would only cost time.
_MAX_SWITCH_RATIO = 0.6


def _sum_exposures(assignments: Assignments, region_index: Array) -> Exposures:
    """Return the trials of each region, time and arm."""
    _, time_index = np.unique(assignments.time, return_inverse=True)
    cell_index = combine_codes(combine_codes(region_index, time_index), assignments.arm_index)
    trial_counts = np.bincount(cell_index, assignments.trial_counts)
    cell_rows = np.empty(len(trial_counts), int)
    cell_rows[cell_index] = np.arange(len(cell_index))
    times = assignments.time[cell_rows]
    exposures = Exposures(
        region=region_index[cell_rows],
        arm=assignments.arm_index[cell_rows],
        start=times,
        end=times,
        trial_counts=trial_counts,
        reward_sums=np.zeros(len(times)),
    )
    return exposures.select(np.flatnonzero(~np.isnan(times) & (trial_counts > 0)))


def find_time_blocks(assignments: Assignments, region_index: Array, *, is_dated: bool) -> Array | None:
    """Return each row's time block, or None unless each region's traffic was switched between arms whole.

    Args:
        assignments: The rows.
        region_index: By row.
        is_dated: Whether times are in seconds.
    """
    has_time = ~np.isnan(assignments.time)
    if not has_time.any():
        return None
    exposures = _sum_exposures(assignments, region_index)
    arm_trials = np.bincount(exposures.arm, exposures.trial_counts)
    expected_switches = arm_trials.sum() - (arm_trials**2).sum() / arm_trials.sum()
    if np.count_nonzero(np.diff(exposures.arm)) > _MAX_SWITCH_RATIO * expected_switches:
        return None
    sequence = find_block_sequence(exposures, is_dated=is_dated)
    if sequence is None:
        return None
    block_numbers = sequence.grid.locate_times(np.where(has_time, assignments.time, exposures.start[0]))
    # A row without a time is a block of its own.
    block_numbers = np.where(has_time, block_numbers, block_numbers.max() + np.cumsum(~has_time))
    return combine_codes(region_index, block_numbers - block_numbers.min())
