"""The delete-one-cluster jackknife of the stratified comparison, for few, unequal or crossing clusters.

The difference between two arms is the coefficient of the arm in a regression on strata, any covariates and,
if clusters are compared with themselves, a fixed effect for each cluster. Deleting a cluster subtracts a
closed form from the normal equations, so nothing is refitted. With fixed effects that is exact in a balanced
panel; otherwise it holds the other clusters' effects fixed.
"""

from typing import NamedTuple, Self

import numpy as np

from banditstats.arrays import Array, safe_divide, sum_by_group
from banditstats.stats.fixed_effects import subtract_group_means, subtract_two_way_effects
from banditstats.stats.moments import Estimand

_MIN_INFORMATION = 1e-8  # relative to a regressor's sum of squares; less is rounding error
_RIDGE = 1e-11  # on the same scale, so that collinear covariates have a solution
# Tuned: a cluster with this multiple of the mean leverage can carry most of the variance by itself.
_DOMINANT_LEVERAGE_RATIO = 5
_NORMAL_KURTOSIS = 3  # the expected fourth power of a deviation, over its squared variance
_SIDE_SIGNS = np.array([1.0, -1.0])


class ClusterEntries(NamedTuple):
    """The trials of pairs of arms, with one entry for each pair, stratum, cluster and side.

    Attributes:
        sums: Σ w·x with shape (entry, element), where x is 1, the values, and then the covariates.
        scatter: Σ w·(c − c̄)(x − x̄)ᵀ within each entry, for the covariates c: (entry, covariate, element).
        side: 0 for the first arm of the pair, and 1 for the second.
        pair_index: By entry.
        stratum_index: By entry. It need only be distinct within a pair, and so does `cluster_index`.
        cluster_index: By entry.
        period_index: By entry.
        has_effects: Whether each cluster has a fixed effect, so that it is compared with itself.
        is_sparse: By pair, whether an arm has few non-zero values among many zeros.
    """

    sums: Array
    scatter: Array
    side: Array
    pair_index: Array
    stratum_index: Array
    cluster_index: Array
    period_index: Array
    has_effects: bool
    is_sparse: Array | bool = False

    def select(self, entries: Array) -> Self:
        """Return the entries that the mask `entries` selects."""
        return self._replace(
            sums=self.sums[entries],
            scatter=self.scatter[entries],
            side=self.side[entries],
            pair_index=self.pair_index[entries],
            stratum_index=self.stratum_index[entries],
            cluster_index=self.cluster_index[entries],
            period_index=self.period_index[entries],
        )


class JackknifeFit(NamedTuple):
    """The result of `jackknife_pairs`. The first three fields are by side and pair, and the others by pair.

    Attributes:
        means: NaN where the difference cannot be estimated.
        mean_vectors: The means of x without the covariates, along a last axis.
        mean_variances: Of each mean by itself.
        covariance: Of the two means, which clusters in both arms make positive.
        difference_variance: Of the first mean minus the second.
        degrees_of_freedom: 0 where deleting one cluster leaves no comparison, so that there is no interval.
    """

    means: Array
    mean_vectors: Array
    mean_variances: Array
    covariance: Array
    difference_variance: Array
    degrees_of_freedom: Array


class _Grouping(NamedTuple):
    """A partition of rows into groups, numbered from 0."""

    indices: Array  # by row
    first_row: Array  # by group

    @classmethod
    def from_keys(cls, major: Array, minor: Array) -> Self:
        _, first_row, index = np.unique(
            major.astype(np.int64) * (minor.max(initial=0) + 1) + minor,
            return_index=True,
            return_inverse=True,
        )
        return cls(index, first_row)

    def sum(self, values: Array) -> Array:
        return sum_by_group(self.indices, values, len(self.first_row))


class _Layout:
    """How the entries nest in strata and clusters. A *block* is one cluster's part of one stratum."""

    def __init__(self, entries: ClusterEntries, pair_count: int) -> None:
        self.pair_count = pair_count
        self.weights = entries.sums[:, 0]
        self.means = entries.sums / self.weights[:, None]
        self.is_side = entries.side[:, None] == np.arange(2)
        self.strata = _Grouping.from_keys(entries.pair_index, entries.stratum_index)
        self.clusters = _Grouping.from_keys(entries.pair_index, entries.cluster_index)
        self.blocks = _Grouping.from_keys(self.clusters.indices, self.strata.indices)
        self.cluster_pair = entries.pair_index[self.clusters.first_row]
        self.block_stratum = self.strata.indices[self.blocks.first_row]
        self.block_cluster = self.clusters.indices[self.blocks.first_row]

    def sum_clusters(self, values: Array) -> Array:
        """Return sums by pair of `values` by cluster."""
        return sum_by_group(self.cluster_pair, values, self.pair_count)

    def sum_blocks(self, values: Array) -> Array:
        """Return sums by cluster of `values` by block."""
        return sum_by_group(self.block_cluster, values, len(self.cluster_pair))


class _Regression(NamedTuple):
    differences: Array  # (pair, element)
    deleted_differences: Array  # (cluster, element): without that cluster
    leverage: Array  # by cluster: its proportion of the information on the difference
    is_identified: Array  # by pair


def _solve_arm_coefficient(products: Array, scales: Array) -> tuple[Array, Array]:
    """Return the arm's coefficient on each element, and its sum of squares net of the covariates.

    `products` has the shape (..., regressor, regressor + element), with the arm first. `scales` are the
    regressors' sums of squares.
    """
    regressor_count = products.shape[-2]
    arm_row = products[:, 0]
    if regressor_count > 1:
        ridge = np.eye(regressor_count - 1) * (_RIDGE * scales[:, 1:, None] + 1e-100)
        slopes = np.linalg.solve(products[:, 1:, 1:regressor_count] + ridge, products[:, 1:, :1])
        arm_row = arm_row - (slopes * products[:, 1:]).sum(axis=1)
    information = arm_row[:, 0] * (arm_row[:, 0] > _MIN_INFORMATION * scales[:, 0])
    return safe_divide(arm_row[:, regressor_count:], information[:, None], 0), information


def _fit_regression(entries: ClusterEntries, layout: _Layout) -> _Regression:
    weights = layout.weights
    covariate_count = entries.scatter.shape[1]
    regressor_count = covariate_count + 1
    value_count = entries.sums.shape[1] - covariate_count
    order = np.roll(np.arange(entries.sums.shape[1]), covariate_count)  # the covariates first
    columns = np.column_stack([layout.is_side[:, 0], layout.means[:, order]])
    scatter = entries.scatter[..., order]
    squares = weights[:, None] * columns[:, :regressor_count] ** 2
    squares[:, 1:] += np.einsum("eii->ei", scatter[..., :covariate_count])
    scales = sum_by_group(entries.pair_index, squares, layout.pair_count)
    if entries.has_effects:
        residuals = subtract_two_way_effects(columns, weights, layout.strata.indices, layout.clusters.indices)
    else:
        residuals = subtract_group_means(columns, weights, layout.strata.indices)
    residuals[:, -value_count] = 0  # the constant 1 has no effect, not even by rounding error

    weighted = weights[:, None] * residuals
    products = weighted[:, :regressor_count, None] * residuals[:, None]
    products[:, 1:, 1:] += scatter
    cluster_products = layout.clusters.sum(products)
    totals = layout.sum_clusters(cluster_products)
    # Deleting a block also moves the mean of the rest of its stratum.
    block_sums = layout.blocks.sum(weighted)
    stratum_weights = layout.strata.sum(weights)[layout.block_stratum]
    other_weights = stratum_weights - layout.blocks.sum(weights)
    inverse_weights = safe_divide(other_weights > 1e-12 * stratum_weights, other_weights, 0)
    shifts = (inverse_weights[:, None] * block_sums[:, :regressor_count])[..., None] * block_sums[:, None]
    remainders = totals[layout.cluster_pair] - cluster_products - layout.sum_blocks(shifts)

    differences, information = _solve_arm_coefficient(totals, scales)
    deleted, remaining_information = _solve_arm_coefficient(remainders, scales[layout.cluster_pair])
    leverage = 1 - safe_divide(remaining_information, information[layout.cluster_pair], 0)
    return _Regression(differences, deleted, leverage.clip(0, 1), information > 0)


class _SideMeans(NamedTuple):
    """Mantel-Haenszel means of the two sides, along the first axis."""

    vectors: Array  # (side, pair, element)
    deleted_vectors: Array  # (side, cluster, element)
    proportions: Array  # (side, pair), of the weight in the strata that have both sides


def _compute_side_means(entries: ClusterEntries, layout: _Layout, value_count: int) -> _SideMeans:
    side_weights = layout.strata.sum(layout.is_side * layout.weights[:, None])
    mh_weight = side_weights.prod(axis=1) / side_weights.sum(axis=1)
    stratum = layout.strata.indices
    entry_weights = mh_weight[stratum] * layout.weights / side_weights[stratum, entries.side]
    terms = entry_weights[:, None] * layout.means[:, :value_count]
    sums = layout.clusters.sum(layout.is_side[..., None] * terms[:, None])
    totals = layout.sum_clusters(sums)
    vectors = safe_divide(totals, totals[..., :1], 0)
    remainders = totals[layout.cluster_pair] - sums
    deleted_vectors = safe_divide(remainders, remainders[..., :1], vectors[layout.cluster_pair])
    shared_weights = sum_by_group(
        entries.pair_index[layout.strata.first_row],
        side_weights * (mh_weight > 0)[:, None],
        layout.pair_count,
    )
    proportions = safe_divide(shared_weights, shared_weights.sum(axis=1, keepdims=True), 0)
    return _SideMeans(vectors.swapaxes(0, 1), deleted_vectors.swapaxes(0, 1), proportions.T)


def _impose_differences(vectors: Array, differences: Array, proportions: Array) -> Array:
    """Return the sides' `vectors` moved apart by `differences`, with the mean of both unchanged."""
    correction = differences - (vectors[0] - vectors[1])
    return np.asarray(vectors + (_SIDE_SIGNS[:, None] * proportions[::-1])[..., None] * correction)


class _ClusterCounts(NamedTuple):
    factors: Array  # by cluster: the multiplier of its squared deviation
    degrees_of_freedom: Array  # by pair


def _count_clusters(entries: ClusterEntries, layout: _Layout, is_informative: Array) -> _ClusterCounts:
    """Return the jackknife's (G − 1)/G and G − 2, generalized to strata of clusters and to crossovers."""
    is_crossing = layout.clusters.sum(layout.is_side).all(axis=1)
    crossing_counts = layout.sum_clusters(is_crossing)
    cluster_counts = layout.sum_clusters(is_informative)
    # A cluster within one stratum and one arm was drawn from the clusters of that stratum alone.
    is_nested = is_informative & ~is_crossing & (np.bincount(layout.block_cluster) == 1)
    stratum_sizes = np.bincount(layout.block_stratum)[layout.strata.indices[layout.clusters.first_row]]
    sizes = np.where(is_nested, stratum_sizes, cluster_counts[layout.cluster_pair])
    level_counts = np.maximum(layout.sum_clusters(is_nested / stratum_sizes), crossing_counts == 0)
    degrees_of_freedom = np.round(cluster_counts - 1 - level_counts, 6)
    if entries.has_effects:
        degrees_of_freedom *= crossing_counts > 1
    factors = safe_divide(sizes - 1, sizes, 0)
    # Deleting one of a matched pair deletes the pair, so this makes the jackknife of pairs the paired t test.
    pair_factors = safe_divide(cluster_counts - 2, cluster_counts, 0)[layout.cluster_pair]
    return _ClusterCounts(factors * np.where(is_nested & (sizes == 2), pair_factors, 1), degrees_of_freedom)


def _limit_degrees_of_freedom(layout: _Layout, leverage: Array, squared_deviations: Array) -> Array:
    """Return Satterthwaite's degrees of freedom for unequal clusters, or 0 if one is indispensable.

    With G − 2 alone, three treated clusters against thirty gave 10% false winners.
    """
    total_leverage = layout.sum_clusters(leverage)
    effective_count = safe_divide(total_leverage**2, layout.sum_clusters(leverage**2), 0)
    mean_leverage = safe_divide(total_leverage, layout.sum_clusters(leverage > _MIN_INFORMATION), 0)
    is_dominant = leverage > _DOMINANT_LEVERAGE_RATIO * mean_leverage[layout.cluster_pair]
    shares = safe_divide(squared_deviations, layout.sum_clusters(squared_deviations)[layout.cluster_pair], 0)
    dominant_limit = safe_divide(_NORMAL_KURTOSIS, layout.sum_clusters(is_dominant * shares**2), np.inf)
    return np.asarray(np.minimum(effective_count, dominant_limit) * (layout.sum_clusters(leverage == 1) == 0))


def jackknife_pairs(
    entries: ClusterEntries, estimand: Estimand, pair_count: int, *, linearize: bool = False
) -> JackknifeFit:
    """Return each pair's two means, and their variances over deletions of one cluster.

    Args:
        entries: The trials. Each entry must have a positive weight.
        estimand: The metric, as a function of the means of x without the covariates.
        pair_count: The number of pairs, some of which may have no entries.
        linearize: Whether variances are on the scale of `estimand.linearize`, as a quantile needs.
    """
    layout = _Layout(entries, pair_count)
    regression = _fit_regression(entries, layout)
    sides = _compute_side_means(entries, layout, regression.differences.shape[1])
    pair = layout.cluster_pair
    vectors = _impose_differences(sides.vectors, regression.differences, sides.proportions)
    deleted_vectors = _impose_differences(
        sides.deleted_vectors, regression.deleted_differences, sides.proportions[:, pair]
    )
    means = np.where(regression.is_identified, estimand.evaluate(vectors), np.nan)
    if linearize:
        deviations = (estimand.linearize(vectors)[:, pair] * (deleted_vectors - vectors[:, pair])).sum(
            axis=-1
        )
    else:
        deviations = estimand.evaluate(deleted_vectors) - means[:, pair]
    is_defined = layout.sum_clusters(np.isnan(deviations).any(axis=0)) == 0
    deviations = np.nan_to_num(deviations)

    counts = _count_clusters(entries, layout, regression.leverage > _MIN_INFORMATION)
    squared_deviations = counts.factors * (deviations[0] - deviations[1]) ** 2
    limit = _limit_degrees_of_freedom(layout, regression.leverage, squared_deviations)
    return JackknifeFit(
        means=means,
        mean_vectors=vectors,
        mean_variances=layout.sum_clusters((counts.factors * deviations**2).T).T,
        covariance=layout.sum_clusters(counts.factors * deviations[0] * deviations[1]),
        difference_variance=layout.sum_clusters(squared_deviations),
        degrees_of_freedom=np.minimum(counts.degrees_of_freedom, limit).clip(0) * is_defined,
    )
