"""Confidence intervals for a mean, and for the difference and the ratio of two means."""

from typing import NamedTuple

import numpy as np
from scipy import special

from banditstats.arrays import Array, ArrayOrFloat, Index, safe_divide

# Tuned on lognormal rewards with σ up to 2.
_NEGLIGIBLE_SKEWNESS = 0.1
_WIDENING_PER_SKEWNESS = 8
# At a very early sequential look, the tail would underflow, and the square of a t quantile overflow.
_MAX_Z = 30
_MAX_T_QUANTILE = 1e100


class Interval(NamedTuple):
    """Estimates with their confidence limits, as arrays of one shape."""

    estimate: Array
    low: Array
    high: Array

    def select(self, index: Index) -> Interval:
        """Return the intervals at `index`."""
        return Interval(self.estimate[index], self.low[index], self.high[index])

    def shift(self, offset: ArrayOrFloat) -> Interval:
        """Return the intervals moved by `offset`."""
        return Interval(self.estimate + offset, self.low + offset, self.high + offset)

    def negate(self) -> Interval:
        """Return the intervals of the negated quantity."""
        return Interval(-self.estimate, -self.high, -self.low)

    def orient(self, sign: int) -> Interval:
        """Return the intervals negated if `sign` is negative, so that higher is better."""
        return self if sign > 0 else self.negate()


def compute_critical_value(alpha: float) -> float:
    """Return the normal quantile of a two-sided interval."""
    return float(-special.ndtri(alpha / 2))


def compute_wilson_interval(rate: ArrayOrFloat, size: ArrayOrFloat, z: ArrayOrFloat) -> Interval:
    """Return Wilson's score interval at the critical value `z`. With no trials it runs from 0 to 1."""
    observed = np.where(size > 0, rate, 0)
    center = (size * observed + z * z / 2) / (size + z * z)
    half_width = z * np.sqrt(size * observed * (1 - observed) + z * z / 4) / (size + z * z)
    low = np.where(observed > 0, center - half_width, 0)
    high = np.where((observed < 1) & (size > 0), center + half_width, 1)
    return Interval(np.asarray(rate), low, high)


def compute_t_quantile(z: ArrayOrFloat, degrees_of_freedom: ArrayOrFloat) -> Array:
    """Return the t quantile with the same tail probability as the normal quantile `z`."""
    quantile = -special.stdtrit(degrees_of_freedom, special.ndtr(-np.minimum(z, _MAX_Z)))
    return np.asarray(np.minimum(quantile, _MAX_T_QUANTILE))


def compute_t_interval(
    mean: ArrayOrFloat, standard_error: ArrayOrFloat, degrees_of_freedom: ArrayOrFloat, z: ArrayOrFloat
) -> Interval:
    """Return the t interval at the level of the normal quantile `z`. Without a variance it is unbounded."""
    is_bounded = (degrees_of_freedom > 0) & np.isfinite(standard_error)
    half_width = compute_t_quantile(z, np.where(is_bounded, degrees_of_freedom, 1)) * standard_error
    low = np.where(is_bounded, mean - half_width, -np.inf)
    high = np.where(is_bounded, mean + half_width, np.inf)
    return Interval(np.asarray(mean), low, high)


def widen_for_skewness(interval: Interval, skewness: Array) -> Interval:
    """Return a t interval widened toward a long tail. `skewness` is the sample's, divided by √n.

    A sample that missed the tail has a low mean, a low variance and a low skewness at once, so this goes
    further than Hall's correction.
    """
    mean, low, high = interval
    factor = 1 + _WIDENING_PER_SKEWNESS * np.maximum(np.abs(skewness) - _NEGLIGIBLE_SKEWNESS, 0)
    low = np.where(skewness < -_NEGLIGIBLE_SKEWNESS, mean - (mean - low) * factor, low)
    high = np.where(skewness > _NEGLIGIBLE_SKEWNESS, mean + (high - mean) * factor, high)
    return Interval(mean, low, high)


def compute_difference_interval(first: Interval, second: Interval) -> Interval:
    """Return first − second, adding the distances to the limits in quadrature.

    On Wilson intervals this is Newcombe's method.
    """
    difference = first.estimate - second.estimate
    low = difference - np.hypot(first.estimate - first.low, second.high - second.estimate)
    high = difference + np.hypot(first.high - first.estimate, second.estimate - second.low)
    is_undefined = np.isnan(difference)
    return Interval(difference, np.where(is_undefined, -np.inf, low), np.where(is_undefined, np.inf, high))


def _solve_ratio_limit(numerator: Interval, denominator: Interval, side: int) -> Array:
    """Return the lower (`side` −1) or upper (+1) root of Fieller's quadratic, in its stable form."""
    numerator_limit = numerator.low if side < 0 else numerator.high
    denominator_limit = np.where(side * numerator_limit >= 0, denominator.low, denominator.high)
    quadratic = denominator_limit * (2 * denominator.estimate - denominator_limit)
    linear = numerator.estimate * denominator.estimate
    constant = numerator_limit * (2 * numerator.estimate - numerator_limit)
    root = side * np.sqrt(np.maximum(linear**2 - quadratic * constant, 0))
    return np.asarray(np.where(side * linear >= 0, (linear + root) / quadratic, constant / (linear - root)))


def compute_lift_interval(variant: Interval, base: Interval) -> Interval:
    """Return variant / base − 1, by the method of variance estimates recovery (Donner and Zou, 2012).

    The interval holds the ratios r for which `compute_difference_interval` of variant and r·base includes 0.
    It is NaN unless the base is positive, and unbounded where the base may be 0.
    """
    with np.errstate(all="ignore"):
        ratio = safe_divide(variant.estimate, base.estimate)
        low = _solve_ratio_limit(variant, base, -1)
        high = _solve_ratio_limit(variant, base, 1)
    low = np.where(((base.low > 0) | (variant.low >= 0)) & ~np.isnan(low), low, -np.inf)
    high = np.where((base.low > 0) & ~np.isnan(high), high, np.inf)
    is_defined = np.isfinite(ratio)
    return Interval(ratio - 1, np.where(is_defined, low - 1, np.nan), np.where(is_defined, high - 1, np.nan))
