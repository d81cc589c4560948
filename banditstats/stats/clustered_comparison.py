"""The stratified comparison with the jackknife's means and variances in place of its own."""

import numpy as np

from banditstats.arrays import Array, safe_divide
from banditstats.stats.intervals import Interval, compute_critical_value, compute_t_quantile
from banditstats.stats.jackknife import ClusterEntries, JackknifeFit
from banditstats.stats.mantel_haenszel import StratifiedComparison

_MIN_RELATIVE_VARIANCE = 1e-12  # to that of independent trials, so that rounding error is no difference
_LIFT_ITERATIONS = 20  # each one shrinks the error by the relative margin of the base
_POSTERIOR_ALPHA = 0.05  # the level at which a normal posterior agrees with the t interval


def apply_jackknife(
    comparison: StratifiedComparison, fit: JackknifeFit, entries: ClusterEntries
) -> StratifiedComparison:
    """Return `comparison` with the results of `fit`.

    Intervals treat the two means as independent, so the variance of the difference is divided between them.
    `comparison` is of the same trials as `entries`, as if they were independent.
    """
    independent = comparison.variances / comparison.dispersion
    # Like Welch's variance, the jackknife's is too low for a sparse arm, so it is raised as much.
    pooling_factor = safe_divide(comparison.variances.sum(axis=0), comparison.hc2_variances.sum(axis=0), 1)
    variance = fit.difference_variance * np.where(entries.is_sparse, pooling_factor, 1)
    variance = np.fmax(variance, _MIN_RELATIVE_VARIANCE * independent.sum(axis=0))
    variances = variance * safe_divide(fit.mean_variances, fit.mean_variances.sum(axis=0), 0.5)
    # Where one cluster is indispensable, assume the worst: that each arm is a single observation.
    worst_case = np.fmax(independent * comparison.effective_sizes, (fit.means[0] - fit.means[1]) ** 2 / 2)
    variances = np.where(fit.degrees_of_freedom > 0, variances, worst_case)
    return comparison._replace(
        means=fit.means,
        mean_vectors=fit.mean_vectors,
        effective_sizes=comparison.effective_sizes * ~np.isnan(fit.means).all(axis=0),
        hc2_variances=variances,
        pooled_variances=variances,
        null_variance=variances.sum(axis=0),
        degrees_of_freedom=fit.degrees_of_freedom,
        dispersion=np.ones(len(variance)),
        dispersion_df=np.full(len(variance), np.inf),
        is_traffic_weighted=np.zeros(len(variance), bool),
        jackknife=fit,
    )


def compute_t_inflation(fit: JackknifeFit) -> Array:
    """Return, by pair, the factor on the variance with which a normal distribution stands for the t."""
    z_score = compute_critical_value(_POSTERIOR_ALPHA)
    return np.asarray((compute_t_quantile(z_score, np.maximum(fit.degrees_of_freedom, 1)) / z_score) ** 2)


def correct_lift_interval(lift: Interval, fit: JackknifeFit) -> Interval:
    """Return `lift`, an interval for independent means, corrected for the covariance of the two means.

    As in Fieller's interval, a limit r is as far from the estimate as the standard error of first − r·second
    implies. Nothing changes at r = 1, so the interval excludes 0 exactly when that of the difference does.
    """
    first, second = fit.mean_variances
    variance_share = safe_divide(fit.difference_variance, first + second, 1)

    def correct_limit(limit: Array) -> Array:
        is_bounded = np.isfinite(limit)
        start = np.where(is_bounded, limit, 0)
        assumed = variance_share * (first + (1 + start) ** 2 * second)
        corrected = start
        for _ in range(_LIFT_ITERATIONS):
            ratio = 1 + corrected
            actual = np.maximum(first + ratio**2 * second - 2 * ratio * fit.covariance, 0)
            corrected = lift.estimate + (start - lift.estimate) * np.sqrt(safe_divide(actual, assumed, 1))
        return np.where(is_bounded & (np.sign(corrected) == np.sign(limit)), corrected, limit)

    return Interval(lift.estimate, correct_limit(lift.low), correct_limit(lift.high))
