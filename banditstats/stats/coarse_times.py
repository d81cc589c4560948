"""The error of a comparison within dates, if the allocation also moves within a date.

A date's difference then has a bias: the covariance over the day of the allocation p and the base rate,
divided by p(1 − p). Adjacent dates show how far p moved. The base rate's variation within a day is unknown,
so it gets a prior, which the differences of all dates update.

Arrays have the shape (date, pair), with the dates of each experiment consecutive and in time order.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from banditstats.arrays import Array, safe_divide, sum_by_group

_MIN_CHANGE_Z = 3.0  # between the allocations of adjacent dates
# The priors are relative to the base rate. They were chosen on daily cycles of ±30%, and are measured by
# benchmarks/time_designs.py. The first is of a cycle that repeats each day, and so biases all dates alike.
_SYSTEMATIC_SD = 0.13
_INDEPENDENT_SDS = (0.0, 0.1, 0.2, 0.3)
_GRADUAL_SD_RATIO = 0.3  # of a linear change within a day, to a jump between the adjacent dates' allocations
_TOLERATED_INFLATION = 0.15  # the smaller α of an adaptive allocation already covers this much
_PLANNED_STEP = 0.05  # a planned allocation is a multiple of this,
_PLANNED_SMALL_STEP = 0.01  # or of this, below twice the larger step
_PLANNED_ALPHA = 0.01


class DailyComparisons(NamedTuple):
    """Pairs of arms by date.

    Attributes:
        group_index: By date, its experiment. It never decreases.
        arm_trials: Of the first arm of the pair.
        reference_trials: Of the second.
        differences: The first arm's mean minus the second's, in standard deviations of one trial.
        base_rate: The scale of the base rate, in the same unit.
        is_constant: Whether the allocation is known not to move within the date.
    """

    group_index: Array
    arm_trials: Array
    reference_trials: Array
    differences: Array
    base_rate: Array
    is_constant: Array

    @property
    def trials(self) -> Array:
        """The trials of both arms."""
        return np.asarray(self.arm_trials + self.reference_trials)

    @property
    def allocation(self) -> Array:
        """The first arm's proportion of `trials`."""
        return safe_divide(self.arm_trials, self.trials, 0)

    @property
    def information(self) -> Array:
        """The inverse of the sampling variance of `differences`."""
        return np.asarray(self.allocation * self.reference_trials)

    def sum_dates(self, values: Array) -> Array:
        """Return the sums of `values` over the dates of each experiment, with shape (experiment, pair)."""
        return sum_by_group(self.group_index, values, self.group_index[-1] + 1)


class _BiasFactors(NamedTuple):
    """The bias of each date's difference, for a relative variation of the base rate of 1."""

    systematic: Array
    independent: Array


def _compute_changes(days: DailyComparisons) -> Array:
    """Return the allocation minus that of the previous date, or 0 if that is not significant."""
    previous_trials = np.roll(days.trials, 1, axis=0)
    change = days.allocation - np.roll(days.allocation, 1, axis=0)
    midpoint = days.allocation - change / 2
    variance = midpoint * (1 - midpoint) * (safe_divide(1.0, days.trials) + safe_divide(1.0, previous_trials))
    return np.where(change**2 > _MIN_CHANGE_Z**2 * variance, change, 0)


def _find_planned_steps(days: DailyComparisons, is_moving: Array, is_first: Array) -> Array:
    """Return whether a ramp takes a round value on each of several consecutive dates, as a plan does."""
    allocation = days.allocation
    step = np.where(np.abs(allocation - 0.5) > 0.5 - 2 * _PLANNED_STEP, _PLANNED_SMALL_STEP, _PLANNED_STEP)
    distance = allocation - step * np.round(allocation / step)
    squared_z = safe_divide(distance**2 * days.trials, allocation * (1 - allocation), 0)
    pvalue = special.chdtrc(np.maximum(days.sum_dates(is_moving), 1), days.sum_dates(is_moving * squared_z))
    has_consecutive_steps = days.sum_dates(is_moving & np.roll(is_moving, 1, axis=0) & ~is_first) > 0
    return np.asarray(has_consecutive_steps & (pvalue > _PLANNED_ALPHA))[days.group_index]


def _compute_bias_factors(days: DailyComparisons) -> _BiasFactors:
    """A date that has the allocation of an adjacent one had it all day, so its factors are 0."""
    is_first = (np.diff(days.group_index, prepend=-1) != 0)[:, None]
    changes = _compute_changes(days) * ~is_first
    next_changes = np.roll(changes, -1, axis=0)
    before = np.where(is_first, next_changes, changes)
    after = np.where(np.roll(is_first, -1, axis=0), changes, next_changes)
    is_moving = (before != 0) & (after != 0) & (days.information > 0) & ~days.is_constant
    is_moving &= ~_find_planned_steps(days, is_moving, is_first)

    # The allocation stayed between those of the adjacent dates. At an end or a turn, one limit is 0 or 1.
    allocation = days.allocation
    downward_range = np.maximum(changes, -next_changes)
    upward_range = np.maximum(-changes, next_changes)
    max_variance = np.where(downward_range > 0, downward_range, allocation) * np.where(
        upward_range > 0, upward_range, 1 - allocation
    )
    is_gradual = (before * after > 0) & np.roll(is_moving, 1, axis=0) & np.roll(is_moving, -1, axis=0)
    max_sd = np.sqrt(max_variance) * np.where(is_gradual, _GRADUAL_SD_RATIO, 1)
    linear_sd = (before + after) / 2 / np.sqrt(12)
    scale = safe_divide(is_moving * days.base_rate, allocation * (1 - allocation), 0)
    return _BiasFactors(scale * linear_sd, scale * max_sd)


class _Posterior(NamedTuple):
    """The common effect under one of `_INDEPENDENT_SDS`, with shape (experiment, pair)."""

    mean: Array
    variance: Array
    log_likelihood: Array


def _fit_effect(days: DailyComparisons, factors: _BiasFactors, independent_sd: float) -> _Posterior:
    """Regress the differences on the systematic factor, whose slope has a normal prior."""
    inflation = 1 + days.information * (independent_sd * factors.independent) ** 2
    precision = days.information / inflation
    total_precision = np.maximum(days.sum_dates(precision), 1e-300)
    mean_factor = days.sum_dates(precision * factors.systematic) / total_precision
    mean_difference = days.sum_dates(precision * days.differences) / total_precision
    factor = factors.systematic - mean_factor[days.group_index]
    difference = days.differences - mean_difference[days.group_index]
    slope_precision = days.sum_dates(precision * factor**2) + _SYSTEMATIC_SD**-2
    slope = days.sum_dates(precision * factor * difference) / slope_precision
    chi_square = days.sum_dates(precision * difference**2) - slope**2 * slope_precision
    log_determinant = days.sum_dates(np.log(inflation)) + np.log(total_precision * slope_precision)
    return _Posterior(
        mean=mean_difference - slope * mean_factor,
        variance=1 / total_precision + mean_factor**2 / slope_precision,
        log_likelihood=-(chi_square + log_determinant) / 2,
    )


def compute_variance_inflation(days: DailyComparisons) -> Array:
    """Return the stratified difference's posterior mean squared error over its sampling variance.

    The result has the shape (experiment, pair). It is 1 where the allocation moves within no date.
    """
    factors = _compute_bias_factors(days)
    information = days.sum_dates(days.information)
    estimate = safe_divide(days.sum_dates(days.information * days.differences), information, 0)
    fits = [_fit_effect(days, factors, independent_sd) for independent_sd in _INDEPENDENT_SDS]
    probabilities = special.softmax([fit.log_likelihood for fit in fits], axis=0)
    squared_errors = np.array([(estimate - fit.mean) ** 2 + fit.variance for fit in fits])
    inflation = information * (probabilities * squared_errors).sum(axis=0)
    return np.asarray(np.maximum(inflation - _TOLERATED_INFLATION, 1))
