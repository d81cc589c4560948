"""Each arm by itself: the interval of its mean over its own trials, and the drift of that mean over time."""

import numpy as np

from banditstats.analysis.estimation import MetricData, floor_sparse_variance, summarize_arms
from banditstats.arrays import Array, safe_divide
from banditstats.stats.intervals import (
    Interval,
    compute_t_interval,
    compute_t_quantile,
    compute_wilson_interval,
    widen_for_skewness,
)
from banditstats.stats.mantel_haenszel import STARVED_ALPHA_DIVISOR
from banditstats.stats.significance import compute_drift_pvalue


def _compute_skewness_of_means(data: MetricData) -> Array:
    if not data.spec.metric.is_mean:
        return np.zeros(data.sample_sizes.shape)
    # The sums of few clusters are skewed by their sizes, which a mean over rows divides out.
    sample = data.counted if data.design.clusters else data.randomized
    products = sample.statistics.sum_by_arm(sample.moments.products)
    total = products[..., 0, sample.value_index]
    squares = products[..., sample.value_index, sample.value_index]
    mean = safe_divide(total, products[..., 0, 0], 0)
    central_cubes = (
        sample.statistics.sum_by_arm(sample.values.cube_sums) - 3 * mean * squares + 2 * mean**2 * total
    )
    central_squares = squares - mean * total
    central_squares = np.where(central_squares > 1e-9 * squares, central_squares, 0)
    return safe_divide(central_cubes, central_squares**1.5, 0).clip(-1, 1)


def compute_marginal_intervals(data: MetricData) -> Interval:
    """Return each arm's mean over its own trials, with a confidence interval."""
    summary = summarize_arms(data.compared, data.boundary) if data.is_adjusted else data.pooled
    observations = np.minimum(summary.effective_size, data.events.observations)
    if data.cluster_counts is not None:
        observations = np.minimum(observations, data.cluster_counts)
    alpha_divisor = np.where(data.design.compared_strata.is_adaptive, STARVED_ALPHA_DIVISOR, 1)[:, None]
    critical_value = data.boundary.compute_critical_value(alpha_divisor, summary.effective_size)
    if not data.is_binary:
        standard_error = np.sqrt(floor_sparse_variance(summary, data.events) * data.design_effect)
        interval = compute_t_interval(summary.mean, standard_error, observations - 1, critical_value)
        return widen_for_skewness(interval, _compute_skewness_of_means(data))
    rate = summary.mean.clip(0, 1)
    sizes = summary.effective_size
    if data.is_clustered or data.is_adjusted:  # the size at which a binomial rate has this variance
        squares = sizes * rate * (1 - rate)
        scaled_variance = summary.variance * data.design_effect * (sizes - 1) * (squares > 0)
        sizes = safe_divide(squares, scaled_variance, observations)
    if data.is_clustered:
        critical_value = compute_t_quantile(critical_value, np.maximum(observations - 1, 1))
    elif data.design.weighted_strata:
        # A few events that happen to have small weights would understate their own variance.
        sizes = np.minimum(sizes, summary.effective_size)
    return compute_wilson_interval(rate, sizes, critical_value)


def compute_drift_pvalues(data: MetricData) -> Array:
    """Return, by experiment, the p-value for a change in the base rate. NaN without two periods."""
    strata = data.design.strata
    if not strata.has_time.any():
        return np.full(len(strata.has_time), np.nan)
    sample = data.randomized if data.design.weighted_strata else data.compared
    period_count = strata.stratum_period.max() + 1
    period_moments = sample.moments.map(strata.sum_by_period)[:, :period_count]
    arm_moments = period_moments.sum(axis=1)
    coefficients = sample.estimand.linearize(arm_moments.means)
    influence_sums = (period_moments.products[..., 0, :] * coefficients[:, None]).sum(axis=-1)
    sum_of_squares = arm_moments.sum_squares(coefficients)[0].sum(axis=1)
    # The units of a panel are in every period, so their levels add no variance to a change between periods.
    design_effect = 1.0 if data.design.has_unit_effects else data.design_effect.max(axis=1)
    pvalues = compute_drift_pvalue(period_moments.weight, influence_sums, sum_of_squares, design_effect)
    return np.where(strata.has_time, pvalues, np.nan)
