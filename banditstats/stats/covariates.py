"""Covariate adjustment (CUPED) on moments, with a slope for each arm (Lin, 2013)."""

from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array, safe_divide, sum_by_group
from banditstats.stats.moments import Moments

_MIN_TRIALS_PER_SLOPE = 10  # an arm with fewer is not adjusted
_RANK_TOLERANCE = 1e-9


class CovariateAdjustment(NamedTuple):
    """The result of `adjust_for_covariates`."""

    moments: Moments  # of the residuals, by cell
    variance_inflation: Array  # (group, arm): the cost of estimating the slopes


def _fit_slopes(
    stratum_moments: Moments, stratum_group: Array, group_count: int, value_count: int
) -> tuple[Array, Array]:
    """Return within-stratum slopes (group, arm, value, covariate) and the covariates' rank (group, arm)."""
    products = stratum_moments.products
    centered = products - products[..., :1] * stratum_moments.means[..., None, :]
    within = sum_by_group(stratum_group, centered, group_count)
    covariate_squares = np.einsum("...ii->...i", within)[..., value_count:]
    raw_squares = sum_by_group(stratum_group, np.einsum("...ii->...i", products), group_count)
    is_varying = covariate_squares > 1e-12 * raw_squares[..., value_count:]
    scale = safe_divide(1.0, np.sqrt(covariate_squares * is_varying), 0)[..., None]
    correlations = within[..., value_count:, value_count:] * scale * scale.mT
    inverse = np.linalg.pinv(correlations, _RANK_TOLERANCE, hermitian=True)
    slopes = scale * (inverse @ (scale * within[..., value_count:, :value_count]))
    return slopes.mT, np.linalg.matrix_rank(correlations, rtol=_RANK_TOLERANCE, hermitian=True)


def adjust_for_covariates(
    moments: Moments,
    *,
    arm_index: Array,
    stratum_index: Array,
    stratum_group: Array,
    arm_count: int,
    covariate_count: int,
) -> CovariateAdjustment:
    """Subtract from each value what the covariates predict.

    Covariates are centered on all arms of a stratum together, so their drift cannot bias the effect.

    Args:
        moments: By cell. The covariates are the last `covariate_count` elements of x.
        arm_index: By cell.
        stratum_index: By cell.
        stratum_group: By stratum, the experiment that it belongs to. Every experiment has a stratum.
        arm_count: Of each experiment.
        covariate_count: The number of covariate terms.
    """
    stratum_count = len(stratum_group)
    group_count = stratum_group.max() + 1
    value_count = moments.products.shape[-1] - covariate_count

    def sum_by_stratum(values: Array) -> Array:
        sums = sum_by_group(stratum_index * arm_count + arm_index, values, stratum_count * arm_count)
        return sums.reshape(stratum_count, arm_count, *values.shape[1:])

    stratum_moments = moments.map(sum_by_stratum)
    slopes, rank = _fit_slopes(stratum_moments, stratum_group, group_count, value_count)
    sizes = stratum_moments.map(lambda sums: sum_by_group(stratum_group, sums, group_count)).effective_size
    is_adjusted = sizes >= _MIN_TRIALS_PER_SLOPE * (rank + 1)
    slopes = slopes * is_adjusted[..., None, None]
    slopes[..., 0, :] = 0  # the constant 1 stays as it is

    cell_slopes = slopes[stratum_group[stratum_index], arm_index]
    identity = np.broadcast_to(np.eye(value_count), (len(arm_index), value_count, value_count))
    transform = np.concatenate([identity, -cell_slopes], axis=2)
    covariate_means = stratum_moments.sum(axis=1).means[stratum_index, value_count:]
    transform[:, :, 0] += np.einsum("nvc,nc->nv", cell_slopes, covariate_means)
    # Residuals fall short by the slopes' degrees of freedom, and the slopes' errors add as much again.
    variance_inflation = safe_divide(sizes - 1, sizes - 1 - 2 * rank * is_adjusted, 1)
    return CovariateAdjustment(moments.map(lambda sums: transform @ sums @ transform.mT), variance_inflation)
