"""Find the grid of equal time blocks on which a log switches between its arms.

A *region* is a part of the traffic that is switched as a whole. Most logs have one.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from banditstats.arrays import Array, sum_by_group

MINUTE = 60
HOUR = 3_600
DAY = 86_400
MIN_SWITCHES = 3  # with fewer, a difference between the arms cannot be told from a trend
_CLOCK_LENGTHS = (
    *(MINUTE * count for count in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30, 40, 45, 80, 90)),
    *(HOUR * count for count in (1, 2, 3, 4, 6, 8, 12)),
    *(DAY * count for count in (1, 2, 3, 7, 14)),
)
_OFFSET_STEPS = (DAY, HOUR, 15 * MINUTE, MINUTE, 1)
_MAX_BLOCKS_PER_RUN = 4  # in the median run, which has one or two if blocks are randomized evenly
_MAX_LENGTH_RATIO = 1.3  # to the median run, whose duration is imprecise in a sparse log
# Sessions that outlast a switch leave some trials in the previous arm. This is relative to the proportion of
# all trials that is outside the largest arm.
_MAX_IMPURITY = 0.1
_MIN_RUN_RATIO = (
    0.05  # of a run's trials to those of the average trial's run; a shorter run is such a session
)
_MERGE_ROUNDS = 3
_MIN_RUN_COVERAGE = 0.85  # of all trials, by the runs that remain
_MIN_TRIALS_PER_BLOCK = 2


class Exposures(NamedTuple):
    """Sets of trials that each have one region and one arm, sorted by region and then by time."""

    region: Array
    arm: Array
    start: Array
    end: Array
    trial_counts: Array
    reward_sums: Array

    def select(self, indices: Array) -> Self:
        """Return the sets that `indices` selects."""
        return type(self)(*(column[indices] for column in self))


class BlockGrid(NamedTuple):
    """Blocks of equal `length`, of which number 0 starts at the time `offset`."""

    length: float
    offset: float

    def locate_times(self, times: Array) -> Array:
        """Return the number of the block of each time."""
        return np.floor((times - self.offset) / self.length).astype(np.int64)


class BlockSequence(NamedTuple):
    """The blocks that have trials, sorted by region and then by time. Arrays are by block.

    Attributes:
        grid: The blocks' times.
        region: The index of the region.
        number: The block's number on `grid`.
        arm: The arm that has most of its trials.
        trial_counts: Of that arm.
        reward_sums: Of that arm.
    """

    grid: BlockGrid
    region: Array
    number: Array
    arm: Array
    trial_counts: Array
    reward_sums: Array

    @property
    def has_predecessor(self) -> Array:
        """Whether the block's region has an earlier one."""
        return np.asarray(np.diff(self.region, prepend=-1) == 0)

    @property
    def is_switch(self) -> Array:
        """Whether the previous block of the region had another arm."""
        return np.asarray(self.has_predecessor & (np.diff(self.arm, prepend=-1) != 0))


def _merge_runs(exposures: Exposures) -> Exposures:
    """Return the maximal runs of one arm in one region."""
    is_first = (np.diff(exposures.region, prepend=-1) != 0) | (np.diff(exposures.arm, prepend=-1) != 0)
    first = np.flatnonzero(is_first)
    return exposures.select(first)._replace(trial_counts=np.add.reduceat(exposures.trial_counts, first))


def _find_runs(exposures: Exposures) -> Exposures:
    """Return the runs of one arm, without the few trials that interrupt them."""
    runs = _merge_runs(exposures)
    for _ in range(_MERGE_ROUNDS):
        counts = runs.trial_counts
        region_runs = np.bincount(runs.region, counts**2)[runs.region]
        region_trials = np.bincount(runs.region, counts)[runs.region]
        runs = _merge_runs(runs.select(counts * region_trials >= _MIN_RUN_RATIO * region_runs))
    return runs


def _list_lengths(median_run: float, is_dated: bool) -> list[float]:
    """Return the candidates for the length of a block, longest first."""
    lengths = set(map(float, _CLOCK_LENGTHS))
    for block_count in range(1, _MAX_BLOCKS_PER_RUN + 1):
        length = median_run / block_count
        if is_dated:
            lengths.add(float(round(length / MINUTE) * MINUTE or round(length)))
        else:
            lengths |= {float(f"{length:.{digits}g}") for digits in (1, 2, 3)}
    shortest = median_run / _MAX_BLOCKS_PER_RUN
    longest = median_run * _MAX_LENGTH_RATIO
    return sorted((length for length in lengths if shortest <= length <= longest), reverse=True)


def _list_grids(length: float, switch_times: Array) -> Iterator[BlockGrid]:
    """Yield grids near the switches, with the roundest offset first."""
    angle = np.angle(np.exp(2j * np.pi * (switch_times % length) / length).sum())
    phase = angle / (2 * np.pi) * length
    anchor = switch_times[0] + (phase - switch_times[0] + length / 2) % length - length / 2
    steps = [length, *(step for step in _OFFSET_STEPS if step < length)]
    # The first trial after a switch is late, so the true time may be the round one below the nearest.
    offsets = [rounding(anchor / step) * step % length for step in steps for rounding in (np.round, np.floor)]
    for offset in dict.fromkeys(offsets):
        yield BlockGrid(length, float(offset))


def _assign_blocks(exposures: Exposures, grid: BlockGrid) -> BlockSequence:
    number = grid.locate_times((exposures.start + exposures.end) / 2)
    is_first = np.append(True, (np.diff(exposures.region) != 0) | (np.diff(number) != 0))
    first = np.flatnonzero(is_first)
    arm_count = exposures.arm.max() + 1
    keys = (np.cumsum(is_first) - 1) * arm_count + exposures.arm
    trial_counts = sum_by_group(keys, exposures.trial_counts, len(first) * arm_count)
    reward_sums = sum_by_group(keys, exposures.reward_sums, len(first) * arm_count)
    arm = trial_counts.reshape(-1, arm_count).argmax(axis=1)
    chosen = np.arange(len(first)) * arm_count + arm
    return BlockSequence(
        grid, exposures.region[first], number[first], arm, trial_counts[chosen], reward_sums[chosen]
    )


def find_block_sequence(exposures: Exposures, *, is_dated: bool) -> BlockSequence | None:
    """Return the longest blocks that each have one arm, or None if the switches follow no grid.

    With `is_dated`, times are in seconds.
    """
    runs = _find_runs(exposures)
    is_switch = np.diff(runs.region, prepend=-1) == 0
    total_trials = exposures.trial_counts.sum()
    if is_switch.sum() < MIN_SWITCHES or runs.trial_counts.sum() < _MIN_RUN_COVERAGE * total_trials:
        return None
    median_run = float(np.median(np.diff(runs.start)[is_switch[1:]]))
    if median_run <= 0:
        return None
    max_other_trials = _MAX_IMPURITY * (
        total_trials - np.bincount(exposures.arm, exposures.trial_counts).max()
    )
    candidates = []
    for length in _list_lengths(median_run, is_dated):
        sequences = (_assign_blocks(exposures, grid) for grid in _list_grids(length, runs.start[is_switch]))
        blocks = max(sequences, key=lambda sequence: sequence.trial_counts.sum())
        other_trials = total_trials - blocks.trial_counts.sum()
        if other_trials <= max_other_trials and total_trials >= _MIN_TRIALS_PER_BLOCK * len(blocks.arm):
            candidates.append((other_trials, blocks))
    if not candidates:
        return None
    # A slightly longer grid fits a short log nearly as well as the true one.
    tolerance = 2 * min(other_trials for other_trials, _ in candidates)
    return next(blocks for other_trials, blocks in candidates if other_trials <= tolerance)
