"""Find the experiments whose times are too coarse for their allocation, and the variance that this adds."""

import numpy as np

from banditstats.analysis.estimation import MetricData
from banditstats.analysis.stratification import EXCLUDED, sum_by_part_and_arm
from banditstats.arrays import Array, reduce_by_group, safe_divide, take_per_row
from banditstats.data.aggregation.statistics import NO_TIME, SufficientStatistics
from banditstats.data.aggregation.time_encoding import TimeEncoding
from banditstats.stats.coarse_times import DailyComparisons, compute_variance_inflation

_MIN_DATES = 6  # fewer times are the phases of a plan, each with one allocation
_MAX_UNDATED_TIMES = 100  # up to this many step numbers may be the numbers of days
_MIN_DAY_SECONDS = 23 * 3600  # at the start of daylight saving time


def _find_coarse_experiments(statistics: SufficientStatistics) -> Array:
    """Return, by experiment, whether its times are dates."""
    group_count = len(statistics.groups)
    group_index = statistics.group_index
    time_counts = reduce_by_group(np.fmax, group_index, statistics.bin_index + 1.0, group_count)
    has_ranges = statistics.sum_by_group(statistics.max_time > statistics.min_time) > 0
    first = reduce_by_group(np.fmin, group_index, statistics.min_time, group_count)
    last = reduce_by_group(np.fmax, group_index, statistics.max_time, group_count)
    encoding = TimeEncoding.from_range(np.nanmin(first), np.nanmax(last), has_dates=False)
    is_coarse = time_counts <= _MAX_UNDATED_TIMES
    if encoding.kind == "digits":
        is_coarse = np.ones(group_count, bool)
    elif encoding.is_dated:
        is_coarse = encoding.to_seconds(last - first) >= _MIN_DAY_SECONDS * (time_counts - 1)
    return np.asarray(is_coarse & ~has_ranges & (time_counts >= _MIN_DATES))


def _find_constant_dates(statistics: SufficientStatistics, cell_date: Array, date_count: int) -> Array:
    """Return, by date, whether each arm has one logged propensity. A deterministic strategy logs 1."""
    propensities = statistics.propensities
    if propensities is None:
        return np.zeros(date_count, bool)
    is_constant = np.isclose(propensities.minimum, propensities.maximum) & (propensities.maximum < 1)
    return np.asarray(np.bincount(cell_date + 1, ~is_constant, date_count + 1)[1:] == 0)


def _compare_by_date(data: MetricData, reference: Array, is_selected: Array) -> DailyComparisons:
    """Return each arm against `reference` on each date, for the experiments in the mask `is_selected`."""
    statistics, _, cell_moments, estimand = data.compared
    is_included = is_selected[statistics.group_index] & (statistics.bin_index != NO_TIME)
    bin_count = statistics.bin_index.max() + 1
    cell_date = np.full(len(is_included), EXCLUDED)
    codes, cell_date[is_included] = np.unique(
        (statistics.group_index * bin_count + statistics.bin_index)[is_included], return_inverse=True
    )
    date_group = codes // bin_count
    moments = cell_moments.map(lambda sums: sum_by_part_and_arm(statistics, cell_date, len(codes), sums))

    totals = cell_moments.map(statistics.sum_by_group)
    coefficients = estimand.linearize(totals.means)
    trial_variance = safe_divide(totals.sum_squares(coefficients)[0], totals.weight, 0)
    influence = np.einsum("dai,di->da", moments.means, coefficients[date_group])
    # A mean far from 0 says nothing of its variation, so the scale is at most that of a trial.
    base_rate = np.fmin(np.abs(estimand.evaluate(totals.means)), np.sqrt(trial_variance))
    trial_sd = np.sqrt(trial_variance * data.design_effect.max(axis=1))[date_group, None]
    sizes = moments.effective_size
    date_reference = reference[date_group]
    return DailyComparisons(
        group_index=(np.cumsum(is_selected) - 1)[date_group],
        arm_trials=sizes,
        reference_trials=take_per_row(sizes, date_reference)[:, None],
        differences=safe_divide(influence - take_per_row(influence, date_reference)[:, None], trial_sd, 0),
        base_rate=safe_divide(base_rate[date_group, None], trial_sd, 0),
        is_constant=_find_constant_dates(statistics, cell_date, len(codes))[:, None],
    )


def estimate_coarse_time_inflation(data: MetricData, reference: Array) -> Array:
    """Return the factor on the variance of each arm's difference from `reference`, by experiment and arm.

    It exceeds 1 only if the times are dates, and the allocation may have moved within them.
    """
    inflation = np.ones(data.sample_sizes.shape)
    strata = data.design.compared_strata
    if data.design.is_propensity_weighted or not (strata.is_adaptive & strata.has_time).any():
        return inflation
    is_selected = strata.is_adaptive & _find_coarse_experiments(strata.statistics)
    if is_selected.any():
        inflation[is_selected] = compute_variance_inflation(_compare_by_date(data, reference, is_selected))
    return inflation
