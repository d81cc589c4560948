"""Confidence intervals and p-values from a stratified comparison: Newcombe's for rates, and t for means."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from banditstats.arrays import Array, safe_divide
from banditstats.stats.intervals import (
    Interval,
    compute_difference_interval,
    compute_t_interval,
    compute_t_quantile,
    compute_wilson_interval,
)
from banditstats.stats.mantel_haenszel import StratifiedComparison
from banditstats.stats.rare_events import NullDistribution, RateTest, correct_for_rare_events
from banditstats.stats.sequential import SequentialBoundary

# Just inside an interval, so that rounding cannot exclude a tied value at its very end.
WOODRUFF_RANGE = 0.999
# The boundary is then at most 3.7 at α = 0.05, where six clusters an arm would otherwise put it at 10.
_MIN_CLUSTERED_INFORMATION = 50


class DifferenceTest(NamedTuple):
    """The first side of each pair minus the second."""

    means: Interval  # (side, pair)
    effective_sizes: Array  # (side, pair)
    difference: Interval
    pvalue: Array
    critical_value: Array  # the normal quantile that the intervals correspond to


def _compute_information(sizes: Array) -> Array:
    return safe_divide(sizes[0] * sizes[1], sizes[0] + sizes[1], 0)


def _compute_monitored_information(comparison: StratifiedComparison, sizes: Array) -> Array:
    """Return the information that sets an always-valid boundary. Few clusters grow in rows, not in number."""
    return np.maximum(_compute_information(sizes), _MIN_CLUSTERED_INFORMATION if comparison.jackknife else 0)


def _compute_binomial_sizes(comparison: StratifiedComparison, rates: Array) -> Array:
    """Return the sizes at which independent trials in one stratum would have the comparison's variance."""
    sizes = comparison.effective_sizes
    sums_of_squares = sizes * rates * (1 - rates)
    pooled = safe_divide(safe_divide(sums_of_squares.sum(axis=0), sizes.sum(axis=0) - 2, 0), sizes, 0)
    unpooled = safe_divide(sums_of_squares, sizes * (sizes - 1 - 1e-12), pooled)
    binomial_variance = np.maximum(unpooled.sum(axis=0), pooled.sum(axis=0))
    actual_variance = np.maximum(comparison.variances.sum(axis=0), 1e-6 * binomial_variance)
    return np.asarray(sizes * safe_divide(binomial_variance, actual_variance * (binomial_variance > 0), 1))


def compare_rates(
    comparison: StratifiedComparison, boundary: SequentialBoundary, *, is_clustered: bool, is_adjusted: bool
) -> DifferenceTest:
    """Return Wilson intervals and Newcombe's difference.

    The p-value is the Mantel-Haenszel test's, unless units (`is_clustered`), or weights or covariates
    (`is_adjusted`), make the trials non-exchangeable. Then it is a score test on the effective sizes.
    """
    rates = comparison.means.clip(0, 1)
    sizes = _compute_binomial_sizes(comparison, rates)
    information = _compute_monitored_information(comparison, sizes)
    degrees_of_freedom = (
        np.maximum(comparison.degrees_of_freedom, 1) if is_clustered else comparison.dispersion_df
    )
    critical_value = boundary.compute_critical_value(comparison.alpha_divisor, information)
    t_quantile = compute_t_quantile(critical_value, degrees_of_freedom)
    means = compute_wilson_interval(rates, sizes, t_quantile)
    null_variance = comparison.null_variance
    if is_clustered or is_adjusted:
        pooled_rate = safe_divide((rates * sizes).sum(axis=0), sizes.sum(axis=0))
        null_variance = safe_divide(pooled_rate - pooled_rate**2, _compute_information(sizes))
    statistic = safe_divide(np.abs(rates[0] - rates[1]), np.sqrt(np.abs(null_variance)), 0)
    is_exchangeable = (comparison.alpha_divisor == 1) & (not (is_clustered or is_adjusted))
    null = NullDistribution(sizes, null_variance, comparison.imbalances, is_exchangeable)
    means, statistic = correct_for_rare_events(RateTest(means, statistic), null, t_quantile)
    tail = special.stdtr(degrees_of_freedom, -statistic)
    return DifferenceTest(
        means=means,
        effective_sizes=sizes,
        difference=compute_difference_interval(means.select(0), means.select(1)),
        pvalue=boundary.compute_pvalue(tail, comparison.alpha_divisor, information),
        critical_value=critical_value,
    )


def compare_means(comparison: StratifiedComparison, boundary: SequentialBoundary) -> DifferenceTest:
    """Return t intervals, with the larger of the HC2 and the pooled variance.

    Welch's variance alone gives false winners on sparse rewards with an uneven split.
    """
    estimates = comparison.means
    variances = comparison.variances
    degrees_of_freedom = comparison.degrees_of_freedom
    information = _compute_monitored_information(comparison, comparison.effective_sizes)
    critical_value = boundary.compute_critical_value(comparison.alpha_divisor, information)
    rounding_error = 1e-12 * np.abs(estimates[0] + estimates[1])  # equal constants must not differ
    standard_errors = np.maximum(np.sqrt(variances), rounding_error)
    means = compute_t_interval(estimates, standard_errors, degrees_of_freedom, critical_value)
    difference_error = np.maximum(np.sqrt(variances.sum(axis=0)), rounding_error + 1e-100)
    statistic = np.abs(estimates[0] - estimates[1]) / difference_error
    is_defined = (degrees_of_freedom > 0) & (statistic > 0)
    tail = np.where(is_defined, special.stdtr(degrees_of_freedom, -statistic), 0.5)
    return DifferenceTest(
        means=means,
        effective_sizes=comparison.effective_sizes,
        difference=compute_difference_interval(means.select(0), means.select(1)),
        pvalue=boundary.compute_pvalue(tail, comparison.alpha_divisor, information),
        critical_value=critical_value,
    )


def rescale_to_quantile(
    comparison: StratifiedComparison,
    compute_slope: Callable[[Array, Array], Array],
    boundary: SequentialBoundary,
) -> StratifiedComparison:
    """Convert variances of a proportion below a quantile into variances of the quantile (Woodruff, 1952).

    `compute_slope` takes the mean vectors and a half-width, and returns the slope of the quantile function.
    """
    standard_errors = np.sqrt(comparison.variances)
    information = _compute_monitored_information(comparison, comparison.effective_sizes)
    critical_value = boundary.compute_critical_value(comparison.alpha_divisor, information)
    slopes = compute_slope(comparison.mean_vectors, WOODRUFF_RANGE * critical_value * standard_errors)
    variances = (standard_errors * slopes) ** 2
    return comparison._replace(hc2_variances=variances, pooled_variances=variances)
