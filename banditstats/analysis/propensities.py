"""What logged propensities show about the design: a fixed split, a bandit, or assignment by context."""

from typing import NamedTuple

import numpy as np

from banditstats.analysis.stratification import EXCLUDED, Stratification
from banditstats.arrays import Array, reduce_by_group, safe_divide
from banditstats.data.aggregation.statistics import NO_TIME, PropensityStatistics, SufficientStatistics
from banditstats.stats.propensities import get_rounding_tolerance, is_fixed_split
from banditstats.stats.strata import MAX_PERIODS

# A stratum is mixed if its arms' largest propensities sum to more than this.
_MIXED_SUM = 1.03
_MAX_MIXED_PROPORTION = 0.1
# Learning does not move propensities this far in most strata.
_STRONGLY_MIXED_SUM = 1.3
_MAX_STRONGLY_MIXED_PROPORTION = 0.75
_MAX_VON_NEUMANN_RATIO = 0.4


class ConstantPropensities(NamedTuple):
    """Whether an experiment's propensities never change and sum to 1, and their values (experiment, arm)."""

    is_constant: Array
    values: Array


def find_constant_propensities(statistics: SufficientStatistics) -> ConstantPropensities:
    """Return which experiments have one propensity for each arm throughout."""
    if statistics.propensities is None:
        return ConstantPropensities(np.zeros(len(statistics.groups), bool), np.ones(statistics.shape))
    lowest = statistics.reduce_by_arm(np.fmin, statistics.propensities.minimum)
    highest = statistics.reduce_by_arm(np.fmax, statistics.propensities.maximum)
    is_constant = is_fixed_split(lowest, highest)
    return ConstantPropensities(is_constant, np.where(is_constant[:, None], highest, 1.0))


def _compute_von_neumann_ratio(strata: Stratification, propensities: PropensityStatistics) -> Array:
    """Return, by stratum, the proportion of the propensities' variance that lies between adjacent trials.

    A learner moves propensities in small steps, which gives a ratio near 0. If they depend on the visitor,
    adjacent trials differ as much as any two, which gives about 1.
    """
    statistics = strata.statistics
    stratum_count, arm_count = strata.stratum_trials.shape
    is_used = (statistics.bin_index != NO_TIME) & (propensities.max_below_one > 0)
    # A series is one arm in one stratum. Its points are time bins, in time order.
    cell_series = strata.stratum_index * arm_count + statistics.arm_index
    bin_limit = statistics.bin_index.max() + 2
    keys, point_index = np.unique(
        (cell_series * bin_limit + statistics.bin_index)[is_used], return_inverse=True
    )
    series = keys // bin_limit
    low = reduce_by_group(np.fmin, point_index, propensities.minimum[is_used], len(keys))
    high = reduce_by_group(np.fmax, point_index, propensities.max_below_one[is_used], len(keys))
    midpoint = (low + high) / 2
    within_variance = ((high - low) / 2) ** 2
    trial_counts = np.bincount(point_index, propensities.trial_counts[is_used])
    series_trials = np.bincount(series, trial_counts)
    series_mean = safe_divide(np.bincount(series, trial_counts * midpoint), series_trials, 0)
    total_squares = trial_counts * (within_variance + (midpoint - series_mean[series]) ** 2)
    step_squares = np.append(np.diff(midpoint) ** 2 / 2 * (np.diff(series) == 0), 0)
    step_squares *= series_trials[series] > 3  # among two or three trials, one step is all the variance
    stratum = series // arm_count
    adjacent_squares = np.bincount(stratum, trial_counts * within_variance + step_squares, stratum_count)
    return safe_divide(adjacent_squares, np.bincount(stratum, total_squares, stratum_count), 0)


def find_contextual_assignment(strata: Stratification) -> Array:
    """Return, by experiment, whether visitors of one time had different propensities.

    Propensities that a stratum's trials share sum to 1, and the largest of several sets sum to more. Without
    times, any change in the propensities may be due to context.
    """
    statistics = strata.statistics
    propensities = statistics.propensities
    group_count, arm_count = statistics.shape
    if propensities is None:
        return np.zeros(group_count, bool)
    is_randomized = statistics.sum_by_group(~np.isnan(propensities.max_below_one)) > 0
    is_candidate = is_randomized & ~find_constant_propensities(statistics).is_constant

    is_included = strata.stratum_index != EXCLUDED
    keys = (strata.stratum_index * arm_count + statistics.arm_index)[is_included]
    largest = reduce_by_group(
        np.fmax, keys, propensities.max_below_one[is_included], strata.stratum_trials.size
    )
    propensity_sums = np.nansum(largest.reshape(-1, arm_count), axis=1)
    stratum_trials = strata.stratum_trials.sum(axis=1)

    def compute_trial_proportion(is_selected: Array) -> Array:
        selected_trials = np.bincount(strata.stratum_group, stratum_trials * is_selected)
        return safe_divide(selected_trials, strata.period_trials.sum(axis=(1, 2)), 0)

    is_mixed = propensity_sums > max(_MIXED_SUM, 1 + get_rounding_tolerance(arm_count))
    is_contextual = is_candidate & (compute_trial_proportion(is_mixed) > _MAX_MIXED_PROPORTION)
    if (is_contextual & strata.has_time).any():
        is_noisy = is_mixed & (_compute_von_neumann_ratio(strata, propensities) > _MAX_VON_NEUMANN_RATIO)
        strong_proportion = compute_trial_proportion(propensity_sums > _STRONGLY_MIXED_SUM)
        is_strong = (strata.stratum_count >= MAX_PERIODS) & (
            strong_proportion > _MAX_STRONGLY_MIXED_PROPORTION
        )
        is_contextual &= is_strong | (compute_trial_proportion(is_noisy) > _MAX_MIXED_PROPORTION)
    return np.where(strata.has_time, is_contextual, is_candidate)
