"""The rules that examine a column's distinct values one by one: ids, labels, clusters and pairs."""

import dataclasses
import functools

import numpy as np

from banditstats.analysis.screening.finding_list import FindingList, SignificanceLevels
from banditstats.analysis.screening.profiles import MAX_CATEGORIES, ColumnProfile
from banditstats.analysis.screening.suspects import ClusterSuspect, PairSuspect, StratumSuspect
from banditstats.analysis.screening.trials import ScreenedTrials
from banditstats.arrays import Array, reduce_by_group, safe_divide
from banditstats.data.screening.cells import Coding
from banditstats.stats.association import (
    Partition,
    Residuals,
    measure_cluster_trend,
    measure_reward_association,
)

_MAX_CROSSOVER_RATIO = 0.02  # of a value's trials outside its main arm, as logging errors give
_MAX_MIXED_RATIO = 0.25  # of the crossovers that per-row randomization gives, as for a named unit
_MIN_EXPECTED_CROSSOVERS = 10  # with fewer, values lie in one arm by coincidence
_MAX_UNIQUE_REPEAT_RATIO = 0.1  # of the sampled trials, up to which a column looks unique
_MIN_ROWS_PER_NUMERIC_CLUSTER = 3  # in totals, where a count repeats by coincidence
# A cluster reading of sub-treatment labels costs power, and the more the fewer they are.
_CLUSTER_ALPHA = 0.05
_FEW_CLUSTER_ALPHA = 0.02
MIN_MANY_CLUSTERS = 10
_TREND_ALPHA = 0.001
_MIN_PAIRS = 5
_MIN_PAIRED_RATIO = 0.9
_MIN_BALANCED_EXPLAINED = (
    0.2  # of the reward's variance, where each value has equally many trials in each arm
)
_MIN_UNBALANCED_EXPLAINED = 0.5
_PAIR_ALPHA = 0.01


@dataclasses.dataclass(frozen=True)
class ValueTable:
    """The values of one column that are not blank, in each experiment."""

    trials: ScreenedTrials
    coding: Coding

    @functools.cached_property
    def filled_trials(self) -> Array:
        """By cell."""
        return np.asarray(self.trials.cells.trials * ~self.coding.is_blank)

    @functools.cached_property
    def values(self) -> Partition:
        """The cells by experiment and value."""
        return self.trials.experiments.split(self.coding.codes)

    @functools.cached_property
    def sizes(self) -> Array:
        """The trials of each value."""
        return self.values.sum_cells(self.filled_trials)

    @functools.cached_property
    def value_counts(self) -> Array:
        """By experiment."""
        return self.values.sum_parts(self.sizes > 0)

    @functools.cached_property
    def trial_counts(self) -> Array:
        """By experiment."""
        return self.values.sum_parts(self.sizes)

    @functools.cached_property
    def arm_counts(self) -> Array:
        """By experiment, the arms that have a value."""
        return self.trials.count_arms(self.filled_trials)

    @property
    def looks_unique(self) -> Array:
        """By experiment, whether few trials repeat a value. In a sample, a repeating id looks so too."""
        return np.asarray(self.value_counts > (1 - _MAX_UNIQUE_REPEAT_RATIO) * self.trial_counts)

    @functools.cached_property
    def main_arm_sizes(self) -> Array:
        """The trials of each value in its most frequent arm."""
        value_arms = Partition.from_groups(self.values.part_index, len(self.sizes))
        value_arms = value_arms.split(self.trials.cells.arm_index)
        arm_sizes = value_arms.sum_cells(self.filled_trials)
        return reduce_by_group(np.fmax, value_arms.part_group, arm_sizes, len(self.sizes))

    @functools.cached_property
    def is_mixed(self) -> Array:
        """By value, whether it occurs in several arms."""
        return np.asarray(self.main_arm_sizes < (1 - _MAX_CROSSOVER_RATIO) * self.sizes)

    @functools.cached_property
    def is_nested(self) -> Array:
        """By experiment, whether nearly all values lie in one arm, which coincidence does not explain."""
        arms = self.trials.arms
        arm_squares = arms.sum_parts(arms.sum_cells(self.filled_trials) ** 2)
        same_arm_probability = safe_divide(arm_squares, self.trial_counts**2, 1)
        repeats = np.maximum(self.sizes - 1, 0)
        mixed_probability = 1 - same_arm_probability[self.values.part_group] ** repeats
        expected_mixed_trials = self.values.sum_parts(self.sizes * mixed_probability)
        mixed_trials = self.values.sum_parts(self.sizes * self.is_mixed)
        expected_crossovers = self.values.sum_parts(repeats) * (1 - same_arm_probability)
        has_enough_repeats = expected_crossovers >= _MIN_EXPECTED_CROSSOVERS
        return np.asarray(has_enough_repeats & (mixed_trials < _MAX_MIXED_RATIO * expected_mixed_trials))

    def has_thresholds(self, ranks: Array) -> Array:
        """Return, by experiment, whether a few thresholds on `ranks` (by cell) separate the arms."""
        ordered = self.trials.experiments.split(ranks)
        sizes = ordered.sum_cells(self.filled_trials)
        arm_sums = ordered.sum_cells(self.filled_trials * self.trials.cells.arm_index)
        main_arms = np.round(arm_sums[sizes > 0] / sizes[sizes > 0])
        groups = ordered.part_group[sizes > 0]
        is_change = (np.diff(main_arms) != 0) & (np.diff(groups) == 0)
        return np.asarray(np.bincount(groups[1:], is_change, ordered.group_count) <= self.arm_counts)

    @functools.cached_property
    def residuals(self) -> Residuals:
        """Of the filled cells."""
        return self.trials.compute_residuals(~self.coding.is_blank)


def classify_nested_values(
    table: ValueTable,
    profile: ColumnProfile,
    findings: FindingList,
    levels: SignificanceLevels,
    value_fraction: float,
) -> None:
    """Classify the column where each of its values lies in one arm. `table` has `value_fraction` of them."""
    is_nested = table.is_nested
    if table.trials.is_totals and not profile.is_attribute:
        row_counts = table.values.sum_groups(table.trials.cells.row_counts)
        is_nested = is_nested & (row_counts >= _MIN_ROWS_PER_NUMERIC_CLUSTER * table.value_counts)
    if not findings.is_open(is_nested):
        return
    stratum = StratumSuspect(profile.name, 1.0, needs_bins=profile.edges is not None)
    # A trait that determines the arm leaves nothing to compare, whether or not its values differ.
    if profile.is_trait and not profile.has_arm_names:
        findings.add(is_nested & (table.value_counts < 2 * table.arm_counts), lambda _: stratum)
    findings.clear(is_nested & (table.value_counts <= table.arm_counts), "arm_label")

    rewards = measure_reward_association(table.values, table.residuals, table.arm_counts)
    is_few = table.value_counts < MIN_MANY_CLUSTERS
    determines_reward = (table.value_counts <= MAX_CATEGORIES) & table.trials.is_reward_determined(
        table.values
    )
    findings.clear(is_nested & determines_reward, "follows_reward")
    if profile.kind != "text":
        # An id is arbitrary, so a slope of the reward shows a quantity whose threshold chose the arm.
        ranks = np.unique(table.coding.numbers, return_inverse=True)[1]
        trend = measure_cluster_trend(table.values, ranks.astype(float), table.residuals, table.arm_counts)
        findings.add(
            is_nested & table.has_thresholds(ranks) & (trend.pvalue < _TREND_ALPHA), lambda _: stratum
        )
    differs = levels.reward_count * rewards.pvalue < np.where(is_few, _FEW_CLUSTER_ALPHA, _CLUSTER_ALPHA)
    # With two values in an arm, the variance between clusters is too uncertain to decide by.
    findings.add(is_nested & differs & (table.value_counts <= 2 * table.arm_counts), lambda _: stratum)
    value_counts = table.value_counts / value_fraction
    findings.add(is_nested & differs, lambda index: ClusterSuspect(profile.name, int(value_counts[index])))
    findings.clear(is_nested, "nested_in_arm")


def classify_pairs(table: ValueTable, profile: ColumnProfile, findings: FindingList) -> None:
    """Classify the column where each value occurs in several arms and explains much of the reward."""
    values = table.values
    min_trials = _MIN_PAIRED_RATIO * table.trial_counts
    is_paired = (table.value_counts >= _MIN_PAIRS) & (
        values.sum_parts(table.sizes * table.is_mixed) >= min_trials
    )
    if table.trials.is_totals or not findings.is_open(is_paired):
        return
    has_equal_arms = table.main_arm_sizes * table.arm_counts[values.part_group] == table.sizes
    is_balanced = values.sum_parts(table.sizes * has_equal_arms) >= min_trials
    # Exact balance is evidence of a design. Without it, a number may as well be another outcome.
    may_be_unit = profile.is_attribute & (table.value_counts >= MIN_MANY_CLUSTERS)
    is_paired &= is_balanced | may_be_unit
    if not findings.is_open(is_paired):
        return
    rewards = measure_reward_association(values, table.residuals)
    explained = rewards.explained_variance
    min_explained = np.where(is_balanced, _MIN_BALANCED_EXPLAINED, _MIN_UNBALANCED_EXPLAINED)
    is_paired &= (rewards.pvalue < _PAIR_ALPHA) & (explained >= min_explained)
    findings.add(is_paired, lambda index: PairSuspect(profile.name, float(explained[index])))
