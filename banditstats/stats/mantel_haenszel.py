"""The stratified comparison of two arms, which is valid under any allocation that changes only with time.

Both arms' means are averaged over the strata with the same weights (Mantel and Haenszel, 1959), so drift in
the base rate moves both alike. Many pairs of arms, also of different experiments, are compared in one call.
An axis named "side" has the two arms of a pair.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import special

from banditstats.arrays import Array, ArrayOrFloat, safe_divide, sum_by_group
from banditstats.stats.jackknife import ClusterEntries, JackknifeFit
from banditstats.stats.moments import Estimand, Moments
from banditstats.stats.rare_events import compute_imbalances
from banditstats.stats.strata import MAX_PERIODS

ADAPTIVE_ALPHA_DIVISOR = 1.5  # if the allocation changes over time
STARVED_ALPHA_DIVISOR = 4.0  # if it also leaves an arm of the pair almost no traffic
_STARVED_PROPORTION = 0.08  # of the last two periods' trials, divided by the number of arms
_MIN_EXPECTED_EVENTS = 10
_REWEIGHTING_Z = 3.29  # p < 0.001
_MIN_TREND_PERIODS = 4
_MIN_DISPERSION_PERIODS = 5
_DISPERSION_ALPHA = 0.01


class ArmPairs(NamedTuple):
    """Pairs of arms, with one entry for each stratum in which both arms of a pair have trials.

    Attributes:
        moments: With shape (side, entry).
        pair_index: By entry.
        period_index: By entry.
        period_trials: The trials of all arms of the experiment, with shape (pair, period).
        arm_count: The number of arms in each experiment.
        is_adaptive: By pair, whether the allocation changes over time.
        event_density: By pair, the events that a trial is worth. It is 1 for a dense reward.
        min_variance: By pair, a floor for the variance of one trial where the pair has too few events.
        design_effect: The factor by which each side's variance is raised, with shape (side, pair).
        has_sampling_weights: Whether strata count by the population that they stand for, not by their trials.
        min_dispersion: By pair, a floor for `StratifiedComparison.dispersion`.
        clusters: The same trials by cluster, if variances come from a jackknife.
    """

    moments: Moments
    pair_index: Array
    period_index: Array
    period_trials: Array
    arm_count: int
    is_adaptive: Array
    event_density: Array
    min_variance: Array
    design_effect: Array
    has_sampling_weights: bool = False
    min_dispersion: ArrayOrFloat = 1.0
    clusters: ClusterEntries | None = None

    def select_periods(self, first: int, last: int) -> Self:
        """Return the pairs with only the periods from `first` to `last`, inclusive."""
        is_selected = (first <= np.arange(MAX_PERIODS)) & (np.arange(MAX_PERIODS) <= last)
        entries = is_selected[self.period_index]
        return self._replace(
            moments=self.moments[:, entries],
            pair_index=self.pair_index[entries],
            period_index=self.period_index[entries],
            period_trials=self.period_trials * is_selected,
            clusters=self.clusters and self.clusters.select(is_selected[self.clusters.period_index]),
        )

    def sum_by_pair(self, values: Array) -> Array:
        """Return sums by pair of `values` by entry."""
        return sum_by_group(self.pair_index, values, len(self.period_trials))

    def sum_by_side(self, values: Array) -> Array:
        """Return sums with shape (side, pair, ...) of `values` with shape (side, entry, ...)."""
        return np.array([self.sum_by_pair(side_values) for side_values in values])

    def sum_by_period(self, values: Array) -> Array:
        """Return sums with shape (pair, period) of `values` by entry."""
        keys = self.pair_index * MAX_PERIODS + self.period_index
        return np.bincount(keys, values, self.period_trials.size).reshape(self.period_trials.shape)


class StratifiedComparison(NamedTuple):
    """The result of `compare_pairs`. The first five fields are by side and pair, and the others by pair.

    Attributes:
        means: NaN for a pair that shares no stratum.
        mean_vectors: The means of x, along a last axis.
        effective_sizes: The sample sizes that would give the same variance in one stratum.
        hc2_variances: Of each mean, from the arm's own residuals.
        pooled_variances: Of each mean, from the residuals of both arms.
        null_variance: Of the difference, if arms were assigned at random within strata.
        degrees_of_freedom: For a t interval of the difference.
        alpha_divisor: The factor by which α is divided under adaptive allocation.
        dispersion: χ²/df of the periods' differences, if significant, or else 1. Variances include it.
        dispersion_df: Its degrees of freedom, or infinity.
        is_traffic_weighted: The effect changes, so periods are weighted by their traffic.
        trend_z: The slope of the difference over time, in standard errors. NaN with too few periods.
        imbalances: With shape (side, pair), the mean proportion of a stratum's trials by which a side is
            smaller.
        jackknife: The fit that the means and variances come from, if trials are clustered.
    """

    means: Array
    mean_vectors: Array
    effective_sizes: Array
    hc2_variances: Array
    pooled_variances: Array
    null_variance: Array
    degrees_of_freedom: Array
    alpha_divisor: Array
    dispersion: Array
    dispersion_df: Array
    is_traffic_weighted: Array
    trend_z: Array
    imbalances: Array
    jackknife: JackknifeFit | None = None

    @property
    def variances(self) -> Array:
        """The HC2 or the pooled variances, whichever give the difference the larger variance."""
        is_hc2_larger = self.hc2_variances.sum(axis=0) >= self.pooled_variances.sum(axis=0)
        return np.where(is_hc2_larger, self.hc2_variances, self.pooled_variances)


class _StratifiedFit(NamedTuple):
    means: Array  # (side, pair)
    mean_vectors: Array
    weight: Array  # by entry, normalized within its pair
    difference_residual: Array  # by entry: its difference minus its pair's
    level_residual: Array  # by entry: the mean of its two arms minus its pair's
    hc2_variances: Array  # (side, entry)
    pooled_variances: Array
    null_variance: Array  # by entry


def _fit_strata(pairs: ArmPairs, estimand: Estimand, mh_weight: Array, weight: Array) -> _StratifiedFit:
    """Return the means under `weight`, and each stratum's variances.

    Residuals are those of a regression on stratum and arm. In one stratum the HC2 variance is Welch's.
    """
    moments = pairs.moments
    pair_index = pairs.pair_index
    sizes = moments.effective_size
    total_size = sizes[0] + sizes[1]
    total_weight = pairs.sum_by_pair(weight)
    normalized_weight = weight / total_weight[pair_index]
    stratum_means = moments.means
    mean_vectors = pairs.sum_by_side(stratum_means * normalized_weight[:, None])
    means = np.where(total_weight > 0, estimand.evaluate(mean_vectors), np.nan)

    coefficients = estimand.linearize(mean_vectors)[:, pair_index]
    influence = np.einsum("sei,sei->se", coefficients, stratum_means)
    coefficients[..., 0] -= (influence[0] * sizes[0] + influence[1] * sizes[1]) / total_size
    weighted_squares, squared_weight_squares = moments.sum_squares(coefficients)
    sum_of_squares = (weighted_squares * sizes / moments.weight).sum(axis=0)
    # The one degree of freedom of the arm effect is divided among the strata.
    effect_df = mh_weight / pairs.sum_by_pair(mh_weight)[pair_index]
    pooled_variances = safe_divide(sum_of_squares, total_size - 1 - effect_df - 1e-12, 0) / sizes
    unexplained = 1 - 1 / total_size - effect_df * mh_weight / sizes**2  # 1 minus a trial's leverage
    sandwich = squared_weight_squares / moments.weight**2 / np.maximum(unexplained, 1e-9)

    difference_residual = influence[0] - influence[1]
    effect = (means[0] - means[1])[pair_index]
    null_squares = sum_of_squares / mh_weight + effect * (effect + 2 * difference_residual)
    return _StratifiedFit(
        means=means,
        mean_vectors=mean_vectors,
        weight=normalized_weight,
        difference_residual=difference_residual,
        level_residual=influence.mean(axis=0),
        hc2_variances=np.where(unexplained > 1e-9, sandwich, pooled_variances),
        pooled_variances=pooled_variances,
        null_variance=null_squares / (total_size - 1),
    )


class _PeriodEffects(NamedTuple):
    """The difference in each period, with shape (pair, period)."""

    mh_weight: Array
    has_enough_events: Array
    difference_residual: Array
    variance: Array


def _summarize_periods(pairs: ArmPairs, mh_weight: Array, fit: _StratifiedFit) -> _PeriodEffects:
    period_weight = pairs.sum_by_period(mh_weight)
    hc2_sum = pairs.sum_by_period(mh_weight**2 * fit.hc2_variances.sum(axis=0))
    pooled_sum = pairs.sum_by_period(mh_weight**2 * fit.pooled_variances.sum(axis=0))
    design_effect = pairs.design_effect.max(axis=0)[:, None]
    variance = safe_divide(np.maximum(hc2_sum, pooled_sum), period_weight**2, 0) * design_effect
    expected_events = period_weight * pairs.event_density[:, None]
    return _PeriodEffects(
        mh_weight=period_weight,
        has_enough_events=(expected_events >= _MIN_EXPECTED_EVENTS) & (variance > 0),
        difference_residual=safe_divide(
            pairs.sum_by_period(mh_weight * fit.difference_residual), period_weight, 0
        ),
        variance=variance,
    )


def _normalize_rows(weights: Array) -> Array:
    return safe_divide(weights, weights.sum(axis=1, keepdims=True), 0)


def _needs_traffic_weights(periods: _PeriodEffects, period_trials: Array) -> Array:
    """Return whether weighting the periods by their traffic would significantly move each estimate."""
    traffic_weight = _normalize_rows(periods.has_enough_events * period_trials)
    weight_change = traffic_weight - _normalize_rows(periods.has_enough_events * periods.mh_weight)
    standard_error = np.sqrt((weight_change**2 * periods.variance).sum(axis=1))
    estimate_change = (weight_change * periods.difference_residual).sum(axis=1)
    return np.asarray(np.abs(estimate_change) > _REWEIGHTING_Z * standard_error)


def _fit_trend(periods: _PeriodEffects, differences: Array) -> tuple[Array, Array]:
    """Return the z score of a weighted linear trend in `differences`, and the χ² of the residuals."""
    precision = safe_divide(periods.has_enough_events, periods.variance, 0)
    normalized_precision = _normalize_rows(precision)

    def center(values: Array) -> Array:
        return np.asarray(values - (normalized_precision * values).sum(axis=1, keepdims=True))

    time = center(np.arange(MAX_PERIODS))
    differences = center(differences)
    covariance = (precision * time * differences).sum(axis=1)
    slope_z = safe_divide(covariance, np.sqrt((precision * time**2).sum(axis=1)), 0)
    return slope_z, np.maximum((precision * differences**2).sum(axis=1) - slope_z**2, 0)


def _compute_trend_z(
    pairs: ArmPairs, mh_weight: Array, fit: _StratifiedFit, periods: _PeriodEffects
) -> Array:
    """Return the weaker of the trends in the difference and in the lift, or 0 if their signs differ.

    A constant lift on a drifting base rate also moves the difference, and the reverse.
    """
    lift = safe_divide(2 * (fit.means[0] - fit.means[1]), np.abs(fit.means.sum(axis=0)), 0).clip(-2, 2)
    level = safe_divide(pairs.sum_by_period(mh_weight * fit.level_residual), periods.mh_weight, 0)
    absolute_z, _ = _fit_trend(periods, periods.difference_residual)
    relative_z, _ = _fit_trend(periods, periods.difference_residual - lift[:, None] * level)
    weaker_z = np.where(np.abs(absolute_z) < np.abs(relative_z), absolute_z, relative_z)
    trend_z = weaker_z * (absolute_z * relative_z > 0)
    return np.where(periods.has_enough_events.sum(axis=1) >= _MIN_TREND_PERIODS, trend_z, np.nan)


def _estimate_dispersion(periods: _PeriodEffects) -> tuple[Array, Array]:
    """Return χ²/df about the linear trend, and df, where that is significant. Elsewhere 1 and infinity."""
    _, chi_square = _fit_trend(periods, periods.difference_residual)
    period_count = periods.has_enough_events.sum(axis=1)
    degrees_of_freedom = np.maximum(period_count - 2, 1)
    pvalue = special.chdtrc(degrees_of_freedom, chi_square)
    is_overdispersed = (period_count >= _MIN_DISPERSION_PERIODS) & (pvalue < _DISPERSION_ALPHA)
    dispersion = np.where(is_overdispersed, chi_square / degrees_of_freedom, 1)
    return dispersion, np.where(is_overdispersed, degrees_of_freedom, np.inf)


def _choose_alpha_divisor(pairs: ArmPairs, period_weight: Array) -> Array:
    """Return the correction for adaptive allocation, which makes tails heavier, most for a starved arm."""
    period_count = MAX_PERIODS - (pairs.period_trials[:, ::-1] > 0).argmax(axis=1, keepdims=True)
    is_recent = np.arange(MAX_PERIODS) >= period_count - 2
    recent_weight = (period_weight * is_recent).sum(axis=1)
    recent_trials = (pairs.period_trials * is_recent).sum(axis=1)
    # One standard error is added, or an arm at a 5% floor would often count as starved by sampling error.
    upper_weight = recent_weight + np.sqrt(recent_weight)
    is_starved = upper_weight * pairs.arm_count < _STARVED_PROPORTION * recent_trials
    return np.where(pairs.is_adaptive, np.where(is_starved, STARVED_ALPHA_DIVISOR, ADAPTIVE_ALPHA_DIVISOR), 1)


def _compute_stratum_weight(sizes: Array) -> Array:
    """Return Mantel and Haenszel's weight for `sizes` with shape (side, entry)."""
    return np.asarray(sizes[0] * sizes[1] / (sizes[0] + sizes[1]))


def compare_pairs(pairs: ArmPairs, estimand: Estimand) -> StratifiedComparison:
    """Return each pair's two means, as they would be had both arms run at the same times."""
    trial_counts = pairs.moments.effective_size
    mh_weight = _compute_stratum_weight(trial_counts)
    weight = _compute_stratum_weight(pairs.moments.weight) if pairs.has_sampling_weights else mh_weight
    fit = _fit_strata(pairs, estimand, mh_weight, weight)
    periods = _summarize_periods(pairs, mh_weight, fit)
    trend_z = _compute_trend_z(pairs, mh_weight, fit, periods)
    dispersion, dispersion_df = _estimate_dispersion(periods)
    dispersion = np.maximum(dispersion, pairs.min_dispersion)
    is_traffic_weighted = _needs_traffic_weights(periods, pairs.period_trials)
    if is_traffic_weighted.any():
        traffic_factor = safe_divide(periods.has_enough_events * pairs.period_trials, periods.mh_weight, 0)
        factor = np.where(is_traffic_weighted[:, None], traffic_factor, 1)
        fit = _fit_strata(pairs, estimand, mh_weight, weight * factor[pairs.pair_index, pairs.period_index])

    squared_weight = fit.weight**2
    sizes = safe_divide(1.0, pairs.sum_by_side(squared_weight / trial_counts), 0)
    hc2_variances = pairs.sum_by_side(squared_weight * fit.hc2_variances) * pairs.design_effect
    mean_design_effect = safe_divide((pairs.design_effect * sizes).sum(axis=0), sizes.sum(axis=0), 1)
    pooled_variances = pairs.sum_by_side(squared_weight * fit.pooled_variances) * mean_design_effect
    has_few_events = periods.mh_weight.sum(axis=1) * pairs.event_density < _MIN_EXPECTED_EVENTS
    pooled_variances = np.maximum(
        pooled_variances, safe_divide(has_few_events * pairs.min_variance, sizes, 0)
    )

    welch_denominator = safe_divide(hc2_variances**2, sizes - 1 - 1e-9, 0).sum(axis=0)
    welch_df = safe_divide(hc2_variances.sum(axis=0) ** 2, welch_denominator)
    stratum_trials = trial_counts.sum(axis=0)
    residual_df = pairs.sum_by_pair(stratum_trials - 1) - 1
    total_trials = pairs.sum_by_pair(stratum_trials)
    # In one stratum, the factor (n − 1)/n turns the Mantel-Haenszel test into Pearson's.
    null_variance = pairs.sum_by_pair(squared_weight * fit.null_variance) * safe_divide(
        total_trials - 1, total_trials
    )
    return StratifiedComparison(
        means=fit.means,
        mean_vectors=fit.mean_vectors,
        effective_sizes=sizes,
        hc2_variances=hc2_variances * dispersion,
        pooled_variances=pooled_variances * dispersion,
        null_variance=null_variance * dispersion,
        degrees_of_freedom=np.fmin(welch_df, np.minimum(residual_df, dispersion_df)),
        alpha_divisor=_choose_alpha_divisor(pairs, periods.mh_weight),
        dispersion=dispersion,
        dispersion_df=dispersion_df,
        is_traffic_weighted=is_traffic_weighted,
        imbalances=compute_imbalances(trial_counts, squared_weight * fit.null_variance, pairs.sum_by_side),
        trend_z=trend_z / np.sqrt(dispersion),
    )
