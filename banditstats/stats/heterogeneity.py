"""Tests that an effect is the same in all segments of a family, as a difference and as a relative lift.

Each is Cochran's Q on normal scores. Arrays have the shape (segment) or (side, segment), where the sides are
the variant and the control.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from banditstats.arrays import Array, safe_divide

_MIN_TAIL = 1e-300
_REWEIGHTING_STEPS = 3
_MIN_DEGREES_OF_FREEDOM = 0.05  # with fewer, all segments but one have next to no information


class SegmentEffects(NamedTuple):
    """The two means of each segment.

    Attributes:
        family_index: The test that each segment belongs to.
        means: NaN where the arms cannot be compared.
        sizes: The effective sample sizes.
        variances: Of the means. Rates do not use them, since theirs follow from the fitted rates.
        degrees_of_freedom: Of the variance of the difference.
    """

    family_index: Array
    means: Array
    sizes: Array
    variances: Array
    degrees_of_freedom: Array


class Heterogeneity(NamedTuple):
    """P-values by family. The first two are NaN where fewer than two segments have information.

    Attributes:
        pvalue: The larger of the two others. Where base rates differ, an effect that is constant on one scale
            varies on the other, and that alone is not heterogeneity.
        difference_pvalue: For a common difference.
        lift_pvalue: For a common lift. NaN if a mean is negative, and then it has no part in `pvalue`.
    """

    pvalue: Array
    difference_pvalue: Array
    lift_pvalue: Array


class _Contrasts(NamedTuple):
    """Each segment's variant − ratio × control − offset, which is 0 under the fitted common effect."""

    residual: Array
    variance: Array
    excess_kurtosis: Array
    control_mean: Array  # as fitted


def _fit_rate_contrasts(effects: SegmentEffects, ratio: Array, offset: Array) -> _Contrasts:
    """Take variances from the fitted rates, since an arm without events has no variance of its own."""
    rates = effects.means
    sizes = effects.sizes
    successes = (rates * sizes).sum(axis=0)
    control_rate = (successes - sizes[0] * offset) / (sizes[0] * ratio + sizes[1])
    # Both fitted rates must lie between 0 and 1.
    control_rate = control_rate.clip(np.maximum(-offset, 0), np.minimum((1 - offset) / ratio, 1))
    fitted_rates = np.array([ratio * control_rate + offset, control_rate]).clip(0, 1)
    trial_variances = fitted_rates * (1 - fitted_rates)
    event_weights = np.array([1 / sizes[0], ratio / sizes[1]])
    variance = (sizes * trial_variances * event_weights**2).sum(axis=0)
    fourth_cumulant = (sizes * trial_variances * (1 - 6 * trial_variances) * event_weights**4).sum(axis=0)
    # Estimating the variance from the segment's own events removes 3 / events from the kurtosis.
    event_count = np.minimum(successes, sizes.sum(axis=0) - successes)
    kurtosis = safe_divide(fourth_cumulant, variance**2, 0) - 3 / np.maximum(event_count, 1)
    variance = variance / (1 - 1 / np.maximum(sizes.sum(axis=0), 2))  # Bessel's correction
    return _Contrasts(rates[0] - ratio * rates[1] - offset, variance, np.maximum(kurtosis, 0), control_rate)


def _fit_mean_contrasts(effects: SegmentEffects, ratio: Array, offset: Array) -> _Contrasts:
    means = effects.means
    variance = effects.variances[0] + ratio**2 * effects.variances[1]
    residual = means[0] - ratio * means[1] - offset
    control_mean = means[1] + residual * safe_divide(ratio * effects.variances[1], variance, 0)
    return _Contrasts(residual, variance, np.zeros(len(variance)), control_mean)


def _sum_over_family(effects: SegmentEffects, values: Array) -> Array:
    """Return, by segment, the sum of `values` over its family."""
    return np.bincount(effects.family_index, values)[effects.family_index]


def _test_common_effect(
    effects: SegmentEffects, family_count: int, *, is_rate: bool, is_relative: bool
) -> Array:
    """Return each family's p-value for a common ratio (`is_relative`) or a common difference."""
    fit_contrasts = _fit_rate_contrasts if is_rate else _fit_mean_contrasts
    # Mantel and Haenszel's weights do not depend on the outcomes, so rare events do not bias the first fit.
    weight = effects.sizes.prod(axis=0) / effects.sizes.sum(axis=0)
    for _ in range(1 if is_rate else _REWEIGHTING_STEPS):
        variant_total, control_total = (_sum_over_family(effects, weight * side) for side in effects.means)
        has_ratio = is_relative & (variant_total > 0) & (control_total > 0)
        ratio = safe_divide(variant_total, control_total * has_ratio, 1)
        offset = safe_divide(variant_total - ratio * control_total, _sum_over_family(effects, weight), 0)
        contrasts = fit_contrasts(effects, ratio, offset)
        slope = np.abs(contrasts.control_mean) if is_relative else np.ones(len(weight))
        weight = safe_divide(slope, contrasts.variance, 0)

    standard_error = np.sqrt(contrasts.variance)
    t_score = safe_divide(contrasts.residual, standard_error, 0)
    tail = np.maximum(special.stdtr(effects.degrees_of_freedom, -np.abs(t_score)), _MIN_TAIL)
    z_score = -np.sign(t_score) * special.ndtri(tail)
    # With this weight, a segment's term has the mean and the variance of χ² on that many degrees of freedom.
    is_tested = (standard_error > 0) & (has_ratio == is_relative)
    term_weight = is_tested / (1 + contrasts.excess_kurtosis / 2)

    # Tarone's (1985) correction removes the direction in which another common effect would move the scores.
    direction = safe_divide(slope, standard_error, 0)
    information = _sum_over_family(effects, term_weight * direction**2)
    shift = safe_divide(_sum_over_family(effects, term_weight * direction * z_score), information, 0)
    leverage = safe_divide(term_weight * direction**2, information, 0)
    statistic = np.bincount(
        effects.family_index, term_weight * (z_score - shift * direction) ** 2, family_count
    )
    degrees_of_freedom = np.bincount(effects.family_index, term_weight * (1 - leverage), family_count)
    is_defined = degrees_of_freedom >= _MIN_DEGREES_OF_FREEDOM
    return np.asarray(special.chdtrc(np.where(is_defined, degrees_of_freedom, np.nan), statistic))


def compute_heterogeneity(effects: SegmentEffects, family_count: int, *, is_rate: bool) -> Heterogeneity:
    """Return the p-values of `family_count` families, whose segments are taken to be independent."""
    is_usable = np.isfinite(effects.means).all(axis=0) & (effects.sizes > 0).all(axis=0)
    is_usable &= np.isfinite(effects.variances).all(axis=0) & (effects.degrees_of_freedom > 0)
    usable = SegmentEffects(*(values[..., is_usable] for values in effects))
    difference_pvalue = _test_common_effect(usable, family_count, is_rate=is_rate, is_relative=False)
    lift_pvalue = _test_common_effect(usable, family_count, is_rate=is_rate, is_relative=True)
    # Without two segments that inform it, as where the others have no events, a common lift fits exactly.
    lift_pvalue = np.where(np.isnan(lift_pvalue), 1, lift_pvalue)
    has_negative_mean = np.bincount(usable.family_index, (usable.means < 0).any(axis=0), family_count) > 0
    pvalue = np.maximum(difference_pvalue, np.where(has_negative_mean, 0, lift_pvalue))
    return Heterogeneity(pvalue, difference_pvalue, np.where(has_negative_mean, np.nan, lift_pvalue))
