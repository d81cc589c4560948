"""Tests on tables of counts and sums, and corrections for multiple testing. Leading axes are separate tests.

statsmodels has most of these, but importing it would add a second to each command.
"""

import numpy as np
from scipy import special

from banditstats.arrays import Array, ArrayOrFloat, safe_divide


def adjust_holm(pvalues: Array) -> Array:
    """Return p-values adjusted for the family-wise error rate along the last axis (Holm, 1979)."""
    order = np.argsort(pvalues, axis=-1)
    scaled = np.take_along_axis(pvalues, order, -1) * np.arange(pvalues.shape[-1], 0, -1)
    adjusted = np.empty(pvalues.shape)
    np.put_along_axis(adjusted, order, np.maximum.accumulate(scaled, axis=-1), -1)
    return np.minimum(adjusted, 1)


def adjust_benjamini_hochberg(pvalues: Array) -> Array:
    """Return one-dimensional `pvalues` adjusted for the false discovery rate."""
    order = np.argsort(-pvalues)
    ranks = np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum.accumulate(pvalues[order] * len(order) / ranks)
    return adjusted


def _compute_chi_square_tail(statistic: Array, degrees_of_freedom: Array) -> Array:
    return np.where(degrees_of_freedom > 0, special.chdtrc(np.maximum(degrees_of_freedom, 1), statistic), 1.0)


def compute_goodness_of_fit_pvalue(counts: Array, weights: Array) -> Array:
    """Return the p-value of Pearson's χ² test that `counts` (..., category) are proportional to `weights`."""
    proportions = safe_divide(weights, weights.sum(axis=-1, keepdims=True), 0)
    expected = counts.sum(axis=-1, keepdims=True) * proportions
    statistic = safe_divide((counts - expected) ** 2, expected, 0).sum(axis=-1)
    pvalue = _compute_chi_square_tail(statistic, (expected > 0).sum(axis=-1) - 1)
    has_impossible_count = ((counts > 0) & (expected == 0)).any(axis=-1)
    return np.where(has_impossible_count, 0.0, pvalue)


def compute_independence_pvalue(counts: Array) -> Array:
    """Return the p-value of Pearson's χ² test of independence in `counts` (..., row, column)."""
    row_totals = counts.sum(axis=-1, keepdims=True)
    column_totals = counts.sum(axis=-2, keepdims=True)
    expected = safe_divide(row_totals * column_totals, row_totals.sum(axis=-2, keepdims=True), 0)
    statistic = safe_divide((counts - expected) ** 2, expected, 0).sum(axis=(-2, -1))
    row_count = np.count_nonzero(row_totals, axis=(-2, -1))
    column_count = np.count_nonzero(column_totals, axis=(-2, -1))
    return _compute_chi_square_tail(statistic, np.maximum(row_count - 1, 0) * np.maximum(column_count - 1, 0))


def compute_drift_pvalue(
    counts: Array, sums: Array, sum_of_squares: Array, design_effect: ArrayOrFloat = 1.0
) -> Array:
    """Return the p-value of the F test for a period effect in the model reward ~ arm + period.

    Args:
        counts: Trials, with shape (..., period, arm).
        sums: Their rewards, with the same shape.
        sum_of_squares: Within arms, with shape (...).
        design_effect: The factor by which repeated units raise the variance.
    """
    arm_counts = counts.sum(axis=-2, keepdims=True)
    trial_count = counts.sum(axis=(-2, -1))
    arm_means = safe_divide(sums.sum(axis=-2, keepdims=True), arm_counts, 0)
    period_residuals = (sums - counts * arm_means).sum(axis=-1)
    period_diagonal = counts.sum(axis=-1)[..., None] * np.eye(counts.shape[-2])
    information = period_diagonal - safe_divide(counts, arm_counts, 0) @ counts.mT
    eigenvalues, eigenvectors = np.linalg.eigh(information)
    is_estimable = eigenvalues > 1e-9 * np.maximum(trial_count, 1)[..., None]
    projections = np.einsum("...p,...pe->...e", period_residuals, eigenvectors)
    explained = safe_divide(projections**2, eigenvalues * is_estimable, 0).sum(axis=-1)
    model_df = is_estimable.sum(axis=-1)
    residual_df = trial_count - np.count_nonzero(arm_counts, axis=(-2, -1)) - model_df
    unexplained = np.maximum(sum_of_squares - explained, 1e-12 * sum_of_squares)
    statistic = safe_divide(explained * np.maximum(residual_df, 1), model_df * unexplained, 0) / design_effect
    pvalue = special.fdtrc(np.maximum(model_df, 1), np.maximum(residual_df, 1), statistic)
    return np.where((model_df > 0) & (residual_df >= 1) & (sum_of_squares > 0), pvalue, 1.0)
