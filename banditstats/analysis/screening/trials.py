"""Cells with the strata and residuals that the tests of all columns share."""

import dataclasses
import functools

import numpy as np

from banditstats.arrays import Array
from banditstats.data.screening.cells import Cells
from banditstats.stats.association import ArmCounts, Partition, Residuals
from banditstats.stats.strata import MAX_PERIODS, split_groups_by_traffic

_STRATUM_TRIALS = 50  # over which the allocation is about constant
_PERIOD_TRIALS = 1_000  # over which a learner's rule is about constant
_MAX_UNDETERMINED_VARIANCE = 0.001  # of the reward, in a column that merely restates it
_MAX_ARM_CLASSES = 16  # further arms share classes, which bounds the time of a test


@dataclasses.dataclass(frozen=True)
class ScreenedTrials:
    """The cells of some experiments.

    Attributes:
        cells: The trials.
        control_index: By experiment, the arm index of its control.
        is_totals: Whether a row of the log has many trials.
    """

    cells: Cells
    control_index: Array
    is_totals: bool

    @functools.cached_property
    def experiments(self) -> Partition:
        """The cells by experiment."""
        return Partition.from_groups(self.cells.experiment_index, len(self.control_index))

    @functools.cached_property
    def arms(self) -> Partition:
        """The cells by experiment and arm."""
        return self.experiments.split(self.cells.arm_index)

    @functools.cached_property
    def trial_counts(self) -> Array:
        """By experiment."""
        return self.experiments.sum_cells(self.cells.trials)

    def count_arms(self, trials: Array) -> Array:
        """Return, by experiment, the arms that have some of `trials`, which are by cell."""
        return self.arms.sum_parts(self.arms.sum_cells(trials) > 0)

    @functools.cached_property
    def _times(self) -> Partition:
        return self.experiments.split(np.unique(self.cells.time, return_inverse=True)[1])

    def _split_by_time(self, part_counts: Array) -> Partition:
        """Return time windows with about equally many trials. Cells of one time stay together."""
        times = self._times
        windows = split_groups_by_traffic(
            times.sum_cells(self.cells.trials), times.part_group, np.maximum(part_counts, 1).astype(int)
        )
        window_group = times.part_group[np.flatnonzero(np.diff(windows, prepend=-1))]
        return Partition(windows[times.part_index], window_group, times.group_count)

    @functools.cached_property
    def periods(self) -> Partition:
        """Long time windows."""
        return self._split_by_time(np.minimum(self.trial_counts // _PERIOD_TRIALS, MAX_PERIODS))

    @functools.cached_property
    def strata(self) -> Partition:
        """Short time windows within the user's blocks."""
        blocks = self.experiments.split(self.cells.block_index)
        block_counts = np.maximum(blocks.count_parts(), 1)
        windows = self._split_by_time(self.trial_counts // (_STRATUM_TRIALS * block_counts))
        return windows.split(self.cells.block_index)

    @functools.cached_property
    def _arm_classes(self) -> Array:
        arms = self.arms
        first_parts = np.searchsorted(arms.part_group, arms.part_group)
        return ((np.arange(len(first_parts)) - first_parts) % _MAX_ARM_CLASSES)[arms.part_index]

    @functools.cached_property
    def arm_counts(self) -> ArmCounts:
        """The trials of each arm, and their expectation within `strata`."""
        return ArmCounts.from_strata(self.strata, self._arm_classes, self.cells.trials)

    @functools.cached_property
    def arm_counts_given_reward(self) -> ArmCounts:
        """The same, with the expectation within periods, blocks and classes of the reward."""
        strata = self.periods.split(self.cells.block_index).split(self.cells.reward_class)
        return ArmCounts.from_strata(strata, self._arm_classes, self.cells.trials)

    @functools.cached_property
    def _arm_strata(self) -> Partition:
        return self.strata.split(self.cells.arm_index)

    def is_reward_determined(self, categories: Partition) -> Array:
        """Return, by experiment, whether arm and category fix the reward, while the arm alone does not."""
        sums = self.cells.trials, self.cells.reward_sums, self.cells.reward_square_sums
        within = Residuals.from_sums(categories.split(self.cells.arm_index), *sums)
        max_squares = _MAX_UNDETERMINED_VARIANCE * Residuals.from_sums(self.arms, *sums).squares
        return np.asarray(
            (within.squares < max_squares) & (within.degrees_of_freedom > self.trial_counts / 2)
        )

    def compute_residuals(self, is_included: Array | bool = True) -> Residuals:
        """Return the rewards less the mean of their stratum and arm, in the cells of the mask."""
        cells = self.cells
        return Residuals.from_sums(
            self._arm_strata,
            cells.trials * is_included,
            cells.reward_sums * is_included,
            cells.reward_square_sums * is_included,
        )
