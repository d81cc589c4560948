"""Confidence intervals for a mean over repetitions.

Rare lock-in skews regret, so a t interval alone undercovers. Unless stated otherwise, `values` has the shape
(row, repetition), and each row gets an interval.
"""

import functools

import numpy as np
from scipy import special

from banditstats.arrays import Array, ArrayOrFloat
from banditstats.stats.intervals import Interval

RESAMPLE_COUNT = 2_000
# One large matrix product would wake BLAS threads, which then spin and slow the engine.
_BATCH_COUNT = 20
_MAX_GROUPS = 256  # more repetitions are resampled in groups, which keeps the cost constant
# Lower limits on a resample's standard deviation, relative to the sample's. They keep the pivots finite.
_MIN_STD_RATIO = 1e-6
_MIN_BAND_STD_RATIO = 0.25


@functools.lru_cache(maxsize=4)
def _draw_resampling_weights(item_count: int) -> Array:
    """Return each item's weight in each resample: (batch, item, resample). The seed is fixed."""
    indexes = np.random.default_rng(0).integers(item_count, size=(RESAMPLE_COUNT, item_count))
    indexes += item_count * np.arange(RESAMPLE_COUNT)[:, None]
    counts = np.bincount(indexes.ravel(), minlength=indexes.size).reshape(_BATCH_COUNT, -1, item_count)
    return counts.swapaxes(1, 2).copy() / item_count


def _sum_groups(residuals: Array) -> Array:
    """Return the columns summed into at most `_MAX_GROUPS` groups."""
    repetition_count = residuals.shape[-1]
    if repetition_count <= _MAX_GROUPS:
        return residuals
    group_starts = np.arange(_MAX_GROUPS) * repetition_count // _MAX_GROUPS
    return np.add.reduceat(residuals, group_starts, axis=-1)


def _compute_residuals(values: Array, mean: Array) -> Array:
    """Return `values` minus each row's `mean`, with exact zeros in a row that varies only by rounding."""
    is_variable = np.ptp(values, axis=-1) > 1e-12 * np.abs(mean)
    return np.asarray((values - mean[:, None]) * is_variable[:, None])


class _Resamples:
    """The mean and variance of each bootstrap resample of `residuals`, with the shape (row, resample)."""

    def __init__(self, residuals: Array) -> None:
        group_sums = _sum_groups(residuals)
        squares = group_sums**2
        row_count, self.group_count = group_sums.shape
        batches = np.concatenate([group_sums, squares]) @ _draw_resampling_weights(self.group_count)
        moments = batches.swapaxes(0, 1).reshape(-1, RESAMPLE_COUNT)
        self.mean = moments[:row_count]
        self.variance = moments[row_count:] - self.mean**2
        self.sample_variance = squares.mean(-1, keepdims=True)

    def compute_pivots(self, min_std_ratio: float) -> Array:
        """Return the t statistic of each resample."""
        variance = np.maximum(self.variance, min_std_ratio**2 * self.sample_variance + 1e-300)
        return np.asarray(self.mean / np.sqrt(variance / (self.group_count - 1)))


def compute_band_alpha(values: Array, alpha: float) -> float:
    """Return the error rate for each row at which all rows hold together with the error rate `alpha`.

    It is the normal tail probability of the bootstrap's sup-z critical value, and at least Bonferroni's.
    """
    group_sums = _sum_groups(_compute_residuals(values, values.mean(-1)))
    group_count = group_sums.shape[-1]
    standard_errors = np.sqrt((group_sums**2).mean(-1, keepdims=True) / group_count + 1e-300)
    largest_z = np.abs((group_sums / standard_errors) @ _draw_resampling_weights(group_count)).max(1)
    critical_z = np.sort(largest_z, axis=None)[-1 - int(RESAMPLE_COUNT * alpha)]
    return float(np.clip(2 * special.ndtr(-critical_z), alpha / len(values), alpha))


def compute_mean_interval(
    values: Array, alpha: float, floor: ArrayOrFloat, ceiling: ArrayOrFloat, *, simultaneous: bool = False
) -> Interval:
    """Return the hull of the t and bootstrap-t intervals for the mean of each row.

    Args:
        values: One value for each repetition: (row, repetition).
        alpha: Two-sided error rate.
        floor: The lowest possible mean of each row, to which the interval is clipped.
        ceiling: The highest possible mean, likewise.
        simultaneous: Whether to widen the intervals to a studentized sup-t band, which holds for all rows.
    """
    repetition_count = values.shape[-1]
    mean = values.mean(-1)
    if repetition_count < 2:
        return Interval(mean, floor + np.zeros_like(mean), ceiling + np.zeros_like(mean))
    residuals = _compute_residuals(values, mean)
    sum_of_squares = np.einsum("ij,ij->i", residuals, residuals)
    standard_error = np.sqrt(sum_of_squares / (repetition_count * (repetition_count - 1)))

    resamples = _Resamples(residuals)
    tail_count = int(RESAMPLE_COUNT * alpha / 2)
    sorted_pivots = np.sort(resamples.compute_pivots(_MIN_STD_RATIO), axis=-1)
    t_quantile = special.stdtrit(repetition_count - 1, 1 - alpha / 2)
    lower_multiplier = np.maximum(sorted_pivots[:, -1 - tail_count], t_quantile)
    upper_multiplier = np.maximum(-sorted_pivots[:, tail_count], t_quantile)
    if simultaneous:
        band_pivots = resamples.compute_pivots(_MIN_BAND_STD_RATIO)
        lower_multiplier = np.maximum(lower_multiplier, np.sort(band_pivots.max(0))[-1 - tail_count])
        upper_multiplier = np.maximum(upper_multiplier, -np.sort(band_pivots.min(0))[tail_count])
    return Interval(
        estimate=mean,
        low=(mean - lower_multiplier * standard_error).clip(floor, mean),
        high=(mean + upper_multiplier * standard_error).clip(mean, ceiling),
    )


def compute_independent_difference(first: Interval, second: Interval) -> Interval:
    """Return the interval of `first` minus `second`, for independent means.

    Each limit combines the two margins on its side (the MOVER method), which preserves their skewness.
    """
    difference = first.estimate - second.estimate
    return Interval(
        estimate=difference,
        low=difference - np.hypot(first.estimate - first.low, second.high - second.estimate),
        high=difference + np.hypot(first.high - first.estimate, second.estimate - second.low),
    )


def compute_quantile(values: Array, probability: float) -> float:
    """Return `np.quantile` of a vector, without its overhead, which exceeds the time of a small study."""
    sorted_values = np.sort(values)
    last_index = len(values) - 1
    index, fraction = divmod(probability * last_index, 1)
    lower = sorted_values[int(index)]
    upper = sorted_values[min(int(index) + 1, last_index)]
    return float(lower + fraction * (upper - lower))
