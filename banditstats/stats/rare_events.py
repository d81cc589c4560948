"""The conditional mid-p test of two rates, for few events under an uneven split, and intervals that agree.

There the count in the smaller arm is skewed, and a normal tail is several times too small at the levels that
a correction for many segments or experiments uses. Arrays have the shape (pair) or (side, pair).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from banditstats.arrays import Array, safe_divide
from banditstats.stats.intervals import Interval, compute_difference_interval, compute_wilson_interval

# Edgeworth expansion: at these skewnesses of the count, a normal tail exceeds a two-sided level of 0.05 / 30
# by about 5% and 13%. The second is for pairs whose test is approximate, and has other safeguards.
_MIN_EXCHANGEABLE_SKEWNESS = 0.11
_MIN_OTHER_SKEWNESS = 0.18
_MAX_COUNT_VARIANCE = _MIN_EXCHANGEABLE_SKEWNESS**-2  # no count with a larger one is that skewed
_MAX_RARE_RATE = 0.05  # convention; below it, intervals are aligned with the test under any split
# Of the count's third cumulant to its variance. Under a split more even than 2:1, the tails are not heavy.
_MIN_CUMULANT_RATIO = 1 / 3
# Tuned on ramps through an even split: strata that are skewed this much toward a tail decide its weight.
_MIN_TAIL_IMBALANCE = 0.1
_MAX_COUNT = 255  # at least 15 standard deviations above the mean; a larger count has the tail of this one
_TAIL_LENGTH = 60  # the counts beyond the observed one that add to its tail, over 6 standard deviations
_MIN_TAIL = 1e-300
_MAX_CRITICAL_VALUE = 37  # its normal tail is the smallest that does not underflow
_BISECTION_STEPS = 30


class RateTest(NamedTuple):
    """Two rates with their intervals, and the absolute z score of their difference."""

    means: Interval
    statistic: Array


class NullDistribution(NamedTuple):
    """What determines the distribution of each pair's difference under equal rates.

    Attributes:
        sizes: The effective sizes, with shape (side, pair).
        variance: Of the difference.
        imbalances: With shape (side, pair), as `compute_imbalances` gives them.
        is_exchangeable: Whether trials are independent and had a fixed allocation. Only then is the
            conditional distribution known, so elsewhere the statistic is never raised.
    """

    sizes: Array
    variance: Array
    imbalances: Array
    is_exchangeable: Array


class _EventCounts(NamedTuple):
    """Each pair's rate in both arms together, and the null variance of one arm's event count."""

    pooled_rate: Array
    variance: Array

    @property
    def event_rate(self) -> Array:
        """The rate of the rarer outcome."""
        return np.asarray(np.minimum(self.pooled_rate, 1 - self.pooled_rate))


class _CountDistribution(NamedTuple):
    """The hypergeometric count of the rarer outcome in the smaller arm of a 2×2 table with fixed margins."""

    variance: Array  # as in Pearson's test
    arm_proportion: Array
    event_rate: Array

    @property
    def mean(self) -> Array:
        """The expected count."""
        return np.asarray(self.variance / ((1 - self.arm_proportion) * (1 - self.event_rate)))


def compute_imbalances(trial_counts: Array, variances: Array, sum_by_side: Callable[[Array], Array]) -> Array:
    """Return the proportion of a stratum's trials by which each side is smaller, averaged over the strata.

    Args:
        trial_counts: With shape (side, entry), where an entry is one stratum of one pair.
        variances: By entry, its term of the pair's null variance, which is its weight.
        sum_by_side: Sums values with shape (side, entry) to the shape (side, pair).
    """
    weights = np.maximum(variances, 0)
    imbalances = np.maximum(trial_counts[::-1] - trial_counts, 0) / trial_counts.sum(axis=0)
    return safe_divide(sum_by_side(weights * imbalances), sum_by_side(weights[None]), 0)


def _compute_mid_score(distribution: _CountDistribution, z_score: Array) -> Array:
    """Return the normal score of the mid-p of the count whose Pearson statistic is `z_score`.

    In one stratum that count is the observed one. Otherwise it is fractional, and scores are interpolated.
    """
    mean = distribution.mean
    arm_size = (mean / distribution.event_rate)[:, None]
    event_count = (mean / distribution.arm_proportion)[:, None]
    other_count = arm_size / distribution.arm_proportion[:, None] - arm_size - event_count
    max_count = np.ceil(np.minimum(arm_size, event_count) - 1e-6).clip(1, _MAX_COUNT)
    count = np.clip(mean + z_score * np.sqrt(distribution.variance), 0, max_count[:, 0])

    counts = np.arange(min(max_count.max(), np.maximum(count, mean).max() + _TAIL_LENGTH))
    ratios = (arm_size - counts) * (event_count - counts) / ((counts + 1) * (other_count + counts + 1))
    ratios = np.where(counts < max_count, ratios, 0)  # of the next count's probability to this one's
    masses = np.column_stack([np.ones(len(ratios)), ratios.cumprod(axis=1)])

    lower_count = np.minimum(count, max_count[:, 0] - 1).astype(int)
    neighbors = lower_count[:, None] + np.arange(2)
    half_masses = np.take_along_axis(masses, neighbors, axis=1) / 2
    lower_tails = np.take_along_axis(masses.cumsum(axis=1), neighbors, axis=1) - half_masses
    upper_tails = np.take_along_axis(masses[:, ::-1].cumsum(axis=1)[:, ::-1], neighbors, axis=1) - half_masses
    tails = np.minimum(lower_tails, upper_tails) / (lower_tails + upper_tails)
    scores = np.sign(upper_tails - lower_tails) * special.ndtri(np.maximum(tails, _MIN_TAIL))
    return np.asarray(scores[:, 0] + (count - lower_count) * (scores[:, 1] - scores[:, 0]))


def _compute_rate_intervals(rates: Array, sizes: Array, critical_value: Array) -> Interval:
    """Return the outer of Wilson's and Jeffreys's limits. After few events Wilson's lower one is too high."""
    wilson = compute_wilson_interval(rates, sizes, critical_value)
    tail = special.ndtr(-np.minimum(critical_value, _MAX_CRITICAL_VALUE))
    successes = rates * sizes + 0.5
    failures = (1 - rates) * sizes + 0.5
    low = np.fmin(wilson.low, special.betaincinv(successes, failures, tail))
    high = np.fmax(wilson.high, 1 - special.betaincinv(failures, successes, tail))
    return Interval(rates, low, high)


def _measure_inner_width(means: Interval) -> Array:
    """Return the distance from the difference to its limit on the side of zero."""
    estimate, low, high = compute_difference_interval(means.select(0), means.select(1))
    return np.where(estimate > 0, estimate - low, high - estimate)


def _fit_inner_limits(means: Interval, sizes: Array, target_width: Array) -> Interval:
    """Return `means` with the two limits that face each other at the level that gives `target_width`."""
    lower_bound = np.zeros(len(target_width))
    upper_bound = np.full(len(target_width), float(_MAX_CRITICAL_VALUE))
    for _ in range(_BISECTION_STEPS):
        midpoint = (lower_bound + upper_bound) / 2
        fitted = _compute_rate_intervals(means.estimate, sizes, midpoint)
        is_too_narrow = _measure_inner_width(fitted) < target_width
        lower_bound = np.where(is_too_narrow, midpoint, lower_bound)
        upper_bound = np.where(is_too_narrow, upper_bound, midpoint)
    is_higher = means.estimate > means.estimate[::-1]
    return Interval(
        means.estimate,
        np.where(is_higher, fitted.low, means.low),
        np.where(is_higher, means.high, fitted.high),
    )


def _replace_pairs(means: Interval, pairs: Array, replacement: Interval) -> Interval:
    limits = np.array(means)
    limits[..., pairs] = replacement
    return Interval(*limits)


def _align_intervals(test: RateTest, sizes: Array, critical_value: Array, is_eligible: Array) -> Interval:
    """Return intervals whose difference excludes 0 if and only if the statistic exceeds `critical_value`.

    Where the two disagree in an eligible pair, the limit near 0 becomes the test-based one (Miettinen, 1976).
    """
    means, statistic = test
    distance = np.abs(means.estimate[0] - means.estimate[1])
    pairs = np.flatnonzero(
        is_eligible & ((_measure_inner_width(means) < distance) != (statistic > critical_value))
    )
    if not len(pairs):
        return means
    target_width = distance * critical_value / np.maximum(statistic, critical_value / 2)
    fitted = _fit_inner_limits(means.select((..., pairs)), sizes[:, pairs], target_width[pairs])
    return _replace_pairs(means, pairs, fitted)


def _apply_mid_p(
    test: RateTest, null: NullDistribution, critical_value: Array, counts: _EventCounts, pairs: Array
) -> RateTest:
    rates = test.means.estimate[:, pairs]
    pooled_rate = counts.pooled_rate[pairs]
    # The side with more of the rarer outcome has a heavy tail in the strata where it is the smaller side.
    excess_side = ((rates[0] > rates[1]) == (pooled_rate > 0.5)).astype(int)
    toward = null.imbalances[excess_side, pairs]
    imbalance = np.where(
        toward > _MIN_TAIL_IMBALANCE, toward, toward - null.imbalances[1 - excess_side, pairs]
    )
    distribution = _CountDistribution(
        counts.variance[pairs], (1 - np.abs(imbalance)) / 2, counts.event_rate[pairs]
    )
    sign = np.where(imbalance > 0, 1, -1)
    normal_statistic = test.statistic[pairs]
    mid_statistic = sign * _compute_mid_score(distribution, sign * normal_statistic)
    statistic = test.statistic.copy()
    statistic[pairs] = mid_statistic.clip(0, np.where(null.is_exchangeable[pairs], np.inf, normal_statistic))
    means = _compute_rate_intervals(rates, null.sizes[:, pairs], critical_value[pairs])
    return RateTest(_replace_pairs(test.means, pairs, means), statistic)


def correct_for_rare_events(test: RateTest, null: NullDistribution, critical_value: Array) -> RateTest:
    """Return `test` with the mid-p test in place of the normal tail, for the pairs whose count is skewed.

    The test is exact in one stratum. With strata or clusters, it takes the 2×2 table whose count has the
    variance and the skewness of the stratified count. `critical_value` is on the scale of the statistic.
    """
    sizes = null.sizes
    trial_count = sizes.sum(axis=0)
    counts = _EventCounts(
        pooled_rate=safe_divide((test.means.estimate * sizes).sum(axis=0), trial_count),
        variance=safe_divide(sizes[0] * sizes[1], trial_count) ** 2 * null.variance,
    )
    has_few_events = (counts.event_rate > 0) & (counts.variance > 0) & (counts.variance < _MAX_COUNT_VARIANCE)
    if not has_few_events.any():
        return test
    cumulant_ratio = null.imbalances.sum(axis=0) * (1 - 2 * counts.event_rate)
    min_skewness = np.where(null.is_exchangeable, _MIN_EXCHANGEABLE_SKEWNESS, _MIN_OTHER_SKEWNESS)
    is_skewed = has_few_events & (cumulant_ratio > _MIN_CUMULANT_RATIO)
    is_skewed &= cumulant_ratio**2 > min_skewness**2 * counts.variance
    critical_value = np.broadcast_to(critical_value, is_skewed.shape)
    if is_skewed.any():
        test = _apply_mid_p(test, null, critical_value, counts, np.flatnonzero(is_skewed))
    is_rare = has_few_events & (counts.event_rate < _MAX_RARE_RATE)
    return test._replace(means=_align_intervals(test, sizes, critical_value, is_skewed | is_rare))
