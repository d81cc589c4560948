"""The assignment of trials to strata of time and block, and of strata to periods."""

import dataclasses

import numpy as np

from banditstats.analysis.thresholds import CHECK_ALPHA
from banditstats.arrays import Array, sum_by_group
from banditstats.data.aggregation.statistics import NO_TIME, SufficientStatistics
from banditstats.stats.significance import compute_independence_pvalue
from banditstats.stats.strata import (
    MAX_PERIODS,
    MAX_STRATA,
    choose_stratum_count,
    split_groups_by_traffic,
    split_panel_times,
)

EXCLUDED = -1  # the stratum or period of a cell that is left out
_MAX_UNTIMED_IF_STEADY = 0.01
# Under a changing allocation a small block is cut this finely, since drift within a stratum is a bias.
_MIN_ADAPTIVE_TRIALS_PER_ARM = 3


def sum_by_part_and_arm(
    statistics: SufficientStatistics, part_index: Array, part_count: int, values: Array
) -> Array:
    """Return sums with shape (part, arm, ...) of `values` by cell. The part `EXCLUDED` is left out."""
    _, arm_count = statistics.shape
    keys = (part_index + 1) * arm_count + statistics.arm_index
    sums = sum_by_group(keys, values, (part_count + 1) * arm_count)
    return sums[arm_count:].reshape(part_count, arm_count, *values.shape[1:])


@dataclasses.dataclass(frozen=True, slots=True)
class Stratification:
    """The strata of a batch of experiments, numbered across the batch by block and then by time.

    Attributes:
        statistics: The trials.
        stratum_index: By cell, or `EXCLUDED`.
        stratum_group: By stratum, its experiment.
        stratum_period: By stratum, its period within its experiment.
        stratum_trials: With shape (stratum, arm).
        period_trials: With shape (experiment, period, arm), padded with zeros to `MAX_PERIODS`.
        stratum_count: By experiment, the number of time strata, regardless of blocks.
        is_adaptive: By experiment, whether the arms' proportions differ between periods.
    """

    statistics: SufficientStatistics
    stratum_index: Array
    stratum_group: Array
    stratum_period: Array
    stratum_trials: Array
    period_trials: Array
    stratum_count: Array
    is_adaptive: Array

    @property
    def has_time(self) -> Array:
        """By experiment, whether earlier trials can be told from later ones."""
        return self.stratum_count > 1

    @property
    def cell_period(self) -> Array:
        """By cell, experiment × `MAX_PERIODS` + period, or `EXCLUDED`."""
        return np.append(self.stratum_group * MAX_PERIODS + self.stratum_period, EXCLUDED)[self.stratum_index]

    def sum_by_stratum(self, values: Array) -> Array:
        """Return sums with shape (stratum, arm, ...) of `values` by cell."""
        return sum_by_part_and_arm(self.statistics, self.stratum_index, len(self.stratum_group), values)

    def sum_by_period(self, values: Array) -> Array:
        """Return sums with shape (experiment, period, arm, ...) of `values` by cell."""
        group_count = len(self.stratum_count)
        sums = sum_by_part_and_arm(self.statistics, self.cell_period, group_count * MAX_PERIODS, values)
        return sums.reshape(group_count, MAX_PERIODS, *sums.shape[1:])


def count_rewarded_trials(statistics: SufficientStatistics) -> Array:
    """Return, by cell, the trials that have a reward, so that other rows do not move the edges of strata."""
    if statistics.has_unobserved_trials:  # they have no reward yet, but they show the allocation
        return statistics.trial_counts
    moments = [metric.moments for metric in statistics.metrics.values()]
    if moments[0].squared_weight_products is not None:  # weights are no counts
        return statistics.trial_counts
    return np.asarray(np.max([metric_moments.weight for metric_moments in moments], axis=0))


def _sum_trials_by_period(
    stratum_trials: Array, stratum_group: Array, stratum_period: Array, group_count: int
) -> Array:
    sums = sum_by_group(
        stratum_group * MAX_PERIODS + stratum_period, stratum_trials, group_count * MAX_PERIODS
    )
    return sums.reshape(group_count, MAX_PERIODS, -1)


def _assign_strata(statistics: SufficientStatistics, uses_time: Array, max_strata: int) -> Stratification:
    """Stratify the experiments in `uses_time` by time. Each of the others is a single stratum."""
    group_count, arm_count = statistics.shape
    group_index = statistics.group_index
    bin_index = np.where(uses_time[group_index], statistics.bin_index, 0)
    is_included = bin_index != NO_TIME
    bin_counts = np.ones(group_count, int)
    np.maximum.at(bin_counts, group_index, bin_index + 1)
    bin_group = np.repeat(np.arange(group_count), bin_counts)
    global_bin = (np.cumsum(bin_counts) - bin_counts)[group_index] + np.maximum(bin_index, 0)
    bin_trials = np.bincount(global_bin, count_rewarded_trials(statistics) * is_included, len(bin_group))
    target_counts = np.minimum(
        choose_stratum_count(np.bincount(bin_group, bin_trials), arm_count), max_strata
    )
    is_panel = statistics.clusters is not None and statistics.clusters.has_effects
    split_times = split_panel_times if is_panel else split_groups_by_traffic
    bin_stratum = split_times(bin_trials, bin_group, target_counts)
    stratum_index = np.where(is_included, bin_stratum[global_bin], EXCLUDED)

    stratum_group = bin_group[np.flatnonzero(np.diff(bin_stratum, prepend=-1))]
    stratum_count = np.bincount(stratum_group)
    first_stratum = (np.cumsum(stratum_count) - stratum_count)[stratum_group]
    stratum_trials = sum_by_part_and_arm(
        statistics, stratum_index, len(stratum_group), statistics.trial_counts
    )
    merged = split_groups_by_traffic(
        stratum_trials.sum(axis=1), stratum_group, np.full(group_count, MAX_PERIODS)
    )
    global_period = np.where(
        stratum_count[stratum_group] > MAX_PERIODS, merged, np.arange(len(stratum_group))
    )
    stratum_period = global_period - global_period[first_stratum]
    period_trials = _sum_trials_by_period(stratum_trials, stratum_group, stratum_period, group_count)
    return Stratification(
        statistics=statistics,
        stratum_index=stratum_index,
        stratum_group=stratum_group,
        stratum_period=stratum_period,
        stratum_trials=stratum_trials,
        period_trials=period_trials,
        stratum_count=stratum_count,
        is_adaptive=compute_independence_pvalue(period_trials) < CHECK_ALPHA,
    )


def _is_outcome_time(statistics: SufficientStatistics, is_untimed: Array) -> Array:
    """Return, by experiment, whether only trials with a time have a reward, as with a time of conversion."""
    metric = next(iter(statistics.metrics.values()))
    zero_counts = metric.zero_counts
    cell_counts = np.column_stack(
        [zero_counts, np.maximum(count_rewarded_trials(statistics) - zero_counts, 0)]
    )
    untimed_counts = statistics.sum_by_group(cell_counts * is_untimed[:, None])
    timed_counts = statistics.sum_by_group(cell_counts) - untimed_counts
    is_dependent = compute_independence_pvalue(np.stack([timed_counts, untimed_counts], axis=1)) < CHECK_ALPHA
    has_untimed_reward = (metric.minimum < 0) | (metric.maximum > 0)
    return np.asarray(is_dependent & (statistics.sum_by_group(has_untimed_reward & is_untimed) == 0))


def _is_separate_phase(timed_trials: Array, untimed_trials: Array) -> Array:
    """Return whether the trials without a time have another split, as the days before times were logged may.

    Both arguments have the shape (experiment, arm). An arm that never logs a time is no phase.
    """
    pvalues = compute_independence_pvalue(np.stack([timed_trials, untimed_trials], axis=1))
    has_mixed_arm = (timed_trials * untimed_trials).any(axis=1)
    return np.asarray((pvalues < CHECK_ALPHA) & has_mixed_arm)


def _stratify_by_time(statistics: SufficientStatistics, max_strata: int) -> Stratification:
    """Return each experiment's time strata.

    Trials without a time are left out, unless they are many and nothing shows that the allocation changed.
    """
    is_untimed = statistics.bin_index == NO_TIME
    if not is_untimed.any():
        return _assign_strata(statistics, statistics.sum_by_group(statistics.bin_index > 0) > 0, max_strata)
    timed_trials = statistics.sum_by_arm(statistics.trial_counts * ~is_untimed)
    untimed_trials = statistics.sum_by_arm(statistics.trial_counts * is_untimed)
    total_trials = statistics.sum_by_group(statistics.trial_counts)
    has_few_untimed = untimed_trials.sum(axis=1) <= _MAX_UNTIMED_IF_STEADY * total_trials
    has_other_split = _is_separate_phase(timed_trials, untimed_trials)
    uses_time = has_other_split | (statistics.sum_by_group(statistics.bin_index > 0) > 0)
    # Leaving those trials out would select on the reward.
    uses_time &= has_few_untimed | ~_is_outcome_time(statistics, is_untimed)
    strata = _assign_strata(statistics, uses_time, max_strata)
    can_drop_untimed = strata.is_adaptive | has_other_split | has_few_untimed
    if can_drop_untimed[uses_time].all():
        return strata
    return _assign_strata(statistics, uses_time & can_drop_untimed, max_strata)


def _split_by_block(by_time: Stratification) -> Stratification:
    """Return strata that each lie within one block, by merging a block's consecutive time strata."""
    statistics = by_time.statistics
    assert statistics.blocks is not None
    group_count, arm_count = statistics.shape
    cells = np.flatnonzero(by_time.stratum_index != EXCLUDED)
    time_stratum_count = len(by_time.stratum_group)
    block_codes = statistics.group_index * len(statistics.blocks.labels) + statistics.blocks.indices
    _, cell_block = np.unique(block_codes[cells], return_inverse=True)
    # A part is one block within one time stratum.
    part_codes, cell_part = np.unique(
        cell_block * time_stratum_count + by_time.stratum_index[cells], return_inverse=True
    )
    part_block, part_time = np.divmod(part_codes, time_stratum_count)
    part_group = by_time.stratum_group[part_time]
    part_trials = np.bincount(cell_part, count_rewarded_trials(statistics)[cells])

    block_trials = np.bincount(part_block, part_trials)
    is_block_adaptive = np.bincount(part_block, by_time.is_adaptive[part_group]) > 0
    adaptive_counts = np.minimum(block_trials // (_MIN_ADAPTIVE_TRIALS_PER_ARM * arm_count), MAX_PERIODS)
    target_counts = np.maximum(
        choose_stratum_count(block_trials, arm_count), is_block_adaptive * adaptive_counts
    )
    part_stratum = split_groups_by_traffic(part_trials, part_block, target_counts)

    stratum_index = np.full(len(block_codes), EXCLUDED)
    stratum_index[cells] = part_stratum[cell_part]
    stratum_group = part_group[np.flatnonzero(np.diff(part_stratum, prepend=-1))]
    period_sums = np.bincount(part_stratum, by_time.stratum_period[part_time])
    stratum_period = (period_sums // np.bincount(part_stratum)).astype(int)
    stratum_trials = sum_by_part_and_arm(
        statistics, stratum_index, len(stratum_group), statistics.trial_counts
    )
    return dataclasses.replace(
        by_time,
        stratum_index=stratum_index,
        stratum_group=stratum_group,
        stratum_period=stratum_period,
        stratum_trials=stratum_trials,
        period_trials=_sum_trials_by_period(stratum_trials, stratum_group, stratum_period, group_count),
    )


def stratify(statistics: SufficientStatistics, max_time_strata: int = MAX_STRATA) -> Stratification:
    """Return each experiment's strata: by time, and by block if the log has blocks."""
    by_time = _stratify_by_time(statistics, max_time_strata)
    return _split_by_block(by_time) if statistics.blocks and len(statistics.group_index) else by_time
