"""Residuals of a weighted regression on one or two sets of fixed effects."""

import numpy as np

from banditstats.arrays import Array, safe_divide, sum_by_group

_RELATIVE_TOLERANCE = 1e-11  # of the norm of a column
_MAX_ITERATIONS = 500  # a balanced panel needs one, and a sparse one a few dozen


def subtract_group_means(values: Array, weights: Array, group_index: Array) -> Array:
    """Return `values` (row, column) minus the weighted mean of each row's group."""
    totals = np.bincount(group_index, weights)
    sums = sum_by_group(group_index, weights[:, None] * values, len(totals))
    return np.asarray(values - safe_divide(sums, totals[:, None], 0)[group_index])


def subtract_two_way_effects(values: Array, weights: Array, first_index: Array, second_index: Array) -> Array:
    """Return the residuals of `values` (row, column) from an additive model of two factors.

    The first factor is absorbed, and conjugate gradients solve for the effects of the second. No matrix is
    formed, so both factors may have many levels.
    """
    residuals = subtract_group_means(values, weights, first_index)
    totals = np.bincount(second_index, weights)[:, None]
    tolerance = _RELATIVE_TOLERANCE**2 * (weights @ values**2)
    direction = np.zeros((len(totals), values.shape[1]))
    previous_norm = np.zeros(values.shape[1])
    for _ in range(_MAX_ITERATIONS):
        gradient = sum_by_group(second_index, weights[:, None] * residuals, len(totals))
        preconditioned = safe_divide(gradient, totals, 0)
        norm = (gradient * preconditioned).sum(axis=0)
        is_active = norm > tolerance
        if not is_active.any():
            break
        direction = preconditioned + safe_divide(norm, previous_norm, 0) * direction
        change = subtract_group_means(direction[second_index], weights, first_index)
        residuals = residuals - safe_divide(norm * is_active, weights @ change**2, 0) * change
        previous_norm = norm
    return residuals
