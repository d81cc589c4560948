"""A column by category, and its tests against the arm and the reward."""

import dataclasses
import functools

import numpy as np

from banditstats.analysis.screening.trials import ScreenedTrials
from banditstats.arrays import Array, safe_divide
from banditstats.data.screening.cells import ZERO_REWARD_CLASS, Coding
from banditstats.stats.association import (
    ArmCounts,
    Association,
    Partition,
    measure_arm_association,
    measure_reward_association,
    measure_reward_trend,
)

_MIN_EXPECTED_REWARDS = 5  # for their absence from a category to be evidence
_MAX_LEAKED_RATIO = 0.02  # of those expected rewards, as logging errors give
_MIN_KEY_BALANCE = 0.9  # of the rows of totals, that have the same value as a row of each other arm
_MAX_SMOOTH_CHANGE_RATIO = 0.5


@dataclasses.dataclass(frozen=True)
class CategoryTable:
    """One column's categories in each experiment.

    Attributes:
        trials: The cells.
        coding: The category of each.
        is_binned: Whether the categories are bins of numbers.
        is_sparse: Whether they are the distinct values of a column that has many.
    """

    trials: ScreenedTrials
    coding: Coding
    is_binned: bool = False
    is_sparse: bool = False

    @functools.cached_property
    def categories(self) -> Partition:
        """The cells by experiment and category."""
        return self.trials.experiments.split(self.coding.codes)

    @functools.cached_property
    def sizes(self) -> Array:
        """The trials of each category."""
        return self.categories.sum_cells(self.trials.cells.trials)

    @functools.cached_property
    def _period_categories(self) -> Partition | None:
        """The categories by period, which shows a rule that changes over time."""
        periods = self.trials.periods
        if self.is_sparse or periods.count_parts().max() < 2:
            return None
        return periods.split(self.coding.codes)

    @property
    def is_constant(self) -> Array:
        """By experiment."""
        return np.asarray(self.categories.sum_parts(self.sizes > 0) < 2)

    def _measure_arm_association(self, counts: ArmCounts) -> Association:
        # A single trial says nothing about its value, and would only add a degree of freedom.
        overall = measure_arm_association(self.categories, counts, is_tested=self.sizes > 1)
        if self._period_categories is None:
            return overall
        by_period = measure_arm_association(self._period_categories, counts, parents=self.trials.periods)
        is_stronger = by_period.pvalue <= overall.pvalue
        return Association(*np.where(is_stronger, by_period, overall))

    @functools.cached_property
    def arm_association(self) -> Association:
        """The test against the arm within time strata: the stronger of those overall and by period."""
        return self._measure_arm_association(self.trials.arm_counts)

    def measure_arm_association_given_reward(self) -> Association:
        """Return the same test within classes of the reward."""
        return self._measure_arm_association(self.trials.arm_counts_given_reward)

    def _compute_scores(self) -> Array:
        """Return, by cell, a number along which the reward would rise or fall if the column biased it."""
        if self.is_binned:
            return np.nan_to_num(self.coding.numbers)
        counts = self.trials.arm_counts
        return self.categories.compute_means(
            counts.observed[0] - counts.expected[0], self.trials.cells.trials
        )

    def measure_reward_association(self) -> Association:
        """Return the test against the reward within arms, with the Bonferroni p-value of its variants."""
        residuals = self.trials.compute_residuals()
        overall = measure_reward_association(self.categories, residuals)
        pvalues = [overall.pvalue, measure_reward_trend(self._compute_scores(), residuals).pvalue]
        if self._period_categories is not None:
            period_counts = self.trials.periods.count_parts()
            pvalues.append(
                measure_reward_association(self._period_categories, residuals, period_counts).pvalue
            )
        return overall._replace(pvalue=len(pvalues) * np.min(pvalues, axis=0))

    def _lacks_trials(
        self, is_counted: Array, partition: Partition, is_included: Array | bool = True
    ) -> Array:
        """Return, by experiment, whether the included cells of some part have far too few counted trials."""
        trials = self.trials.cells.trials
        rates = self.trials.experiments.compute_means(trials * is_counted, trials)
        expected = partition.sum_cells(rates * trials * is_included)
        is_empty = partition.sum_cells(trials * is_counted * is_included) <= _MAX_LEAKED_RATIO * expected
        return np.asarray(partition.sum_parts(is_empty & (expected >= _MIN_EXPECTED_REWARDS)) > 0)

    @property
    def _is_rewarded(self) -> Array:
        return np.asarray(self.trials.cells.reward_class != ZERO_REWARD_CLASS)

    @property
    def has_unrewarded_category(self) -> Array:
        """By experiment, whether the reward is 0 throughout some category."""
        return self._lacks_trials(self._is_rewarded, self.categories)

    @property
    def is_required_for_reward(self) -> Array:
        """By experiment, whether the reward is 0 wherever the column is blank, 0 or false."""
        return self._lacks_trials(self._is_rewarded, self.trials.experiments, self.coding.is_zero)

    @property
    def requires_reward(self) -> Array:
        """By experiment, whether the column is blank, 0 or false wherever the reward is 0."""
        return self._lacks_trials(~self._is_rewarded, self.trials.experiments, ~self.coding.is_zero)

    @property
    def is_zero_in_control(self) -> Array:
        """By experiment, whether the column is blank, 0 or false in every trial of the control."""
        cells = self.trials.cells
        control_trials = cells.trials * (cells.arm_index == self.trials.control_index[cells.experiment_index])
        experiments = self.trials.experiments
        filled_count = experiments.sum_cells(control_trials * ~self.coding.is_zero)
        return np.asarray((filled_count == 0) & (experiments.sum_cells(control_trials) > 0))

    @property
    def is_key_of_totals(self) -> Array:
        """By experiment, whether the arms have equally many rows of totals for each category and time."""
        trials = self.trials
        keys = trials.strata.split(self.coding.codes)
        key_arms = Partition.from_groups(keys.part_index, len(keys.part_group)).split(trials.cells.arm_index)
        arm_rows = key_arms.sum_cells(trials.cells.row_counts)
        key_rows = key_arms.sum_parts(arm_rows)
        max_rows = np.maximum.reduceat(arm_rows, np.flatnonzero(np.diff(key_arms.part_group, prepend=-1)))
        is_shared = key_arms.count_parts() > 1
        matched_rows = is_shared * np.minimum(key_rows, 2 * (key_rows - max_rows))
        return np.asarray(keys.sum_parts(matched_rows) >= _MIN_KEY_BALANCE * keys.sum_parts(key_rows))

    def _count_changes(self, partition: Partition) -> Array:
        """Return, by experiment, the changes of category between consecutive trials of the same part."""
        order = np.lexsort((self.trials.cells.time, partition.part_index))
        parts = partition.part_index[order]
        is_change = (np.diff(self.coding.codes[order]) != 0) & (np.diff(parts) == 0)
        return np.bincount(partition.part_group[parts[1:]], is_change, partition.group_count)

    @property
    def is_arm_state(self) -> Array:
        """By experiment, whether it changes slowly within each arm, but not across arms."""
        trials = self.trials
        arm_changes = self._count_changes(trials.arms)
        arm_categories = trials.arms.split(self.coding.codes)
        sizes = trials.cells.trials
        arm_sizes = trials.arms.sum_cells(sizes)[trials.arms.part_index]
        proportions = safe_divide(arm_categories.sum_cells(sizes)[arm_categories.part_index], arm_sizes, 0)
        shuffled_changes = trials.experiments.sum_cells(sizes * (1 - proportions))
        max_changes = np.minimum(shuffled_changes, self._count_changes(trials.experiments))
        return np.asarray(arm_changes < _MAX_SMOOTH_CHANGE_RATIO * max_changes)
