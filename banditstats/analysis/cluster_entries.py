"""From cells that are split by cluster to the jackknife's entries, and to each arm's own design effect."""

from typing import NamedTuple

import numpy as np

from banditstats.analysis.stratification import EXCLUDED, Stratification
from banditstats.arrays import Array, safe_divide, sum_by_group
from banditstats.data.aggregation.statistics import SufficientStatistics
from banditstats.metrics.estimand import MetricEstimand
from banditstats.stats.jackknife import ClusterEntries
from banditstats.stats.moments import Moments

_MIN_TRIALS_PER_TERM = 3  # an experiment with fewer is not adjusted for its covariates


def _sum_cells(strata: Stratification, products: Array) -> tuple[Array, Array]:
    """Return one cell of each stratum, cluster and arm that has a value, and the sum of their `products`."""
    statistics = strata.statistics
    assert statistics.clusters is not None
    cells = np.flatnonzero((strata.stratum_index != EXCLUDED) & (products[:, 0, 0] > 0))
    cluster_index = statistics.clusters.indices
    keys = strata.stratum_index * (cluster_index.max(initial=0) + 1) + cluster_index
    keys = keys * statistics.shape[1] + statistics.arm_index
    _, first, index = np.unique(keys[cells], return_index=True, return_inverse=True)
    return cells[first], sum_by_group(index, products[cells], len(first))


def _split_moments(products: Array, covariate_count: int, *, is_per_row: bool) -> tuple[Array, Array]:
    """Return the `sums` and the `scatter` of `ClusterEntries`."""
    value_count = products.shape[-1] - covariate_count
    sums = products[:, 0].copy()
    if not is_per_row:
        covariate_means = safe_divide(sums[:, value_count:], sums[:, :1])
        return sums, products[:, value_count:] - covariate_means[..., None] * sums[:, None]
    # A unit weighs as much as its rows, so that a large one has the leverage that it has on the estimate.
    sums[:, 0] = sums[:, 1]
    sums[:, value_count:] = products[:, 1, value_count:]
    return sums, np.zeros((len(sums), covariate_count, sums.shape[1]))


def build_cluster_entries(
    strata: Stratification, products: Array, reference: Array, *, covariate_count: int, is_per_row: bool
) -> ClusterEntries:
    """Return the entries of each arm's pair with the `reference` arm of its experiment.

    Args:
        strata: Of statistics that have clusters.
        products: Σ w·x·xᵀ by cell.
        reference: By experiment.
        covariate_count: The number of covariate terms at the end of x.
        is_per_row: Whether x is of a unit, while the metric is of rows.
    """
    statistics = strata.statistics
    assert statistics.clusters is not None
    _, arm_count = statistics.shape
    cells, products = _sum_cells(strata, products)
    group_index = statistics.group_index[cells]
    arm_index = statistics.arm_index[cells]
    sums, scatter = _split_moments(products, covariate_count, is_per_row=is_per_row)
    if covariate_count:
        trial_counts = statistics.sum_by_group(statistics.trial_counts)
        is_unadjusted = trial_counts[group_index] < _MIN_TRIALS_PER_TERM * (covariate_count + 1)
        sums[is_unadjusted, -covariate_count:] = 0
        scatter[is_unadjusted] = 0

    # A sum of the reference arm is in the pair of every other arm.
    is_reference = arm_index == reference[group_index]
    is_in_pair = is_reference[:, None] != (arm_index[:, None] == np.arange(arm_count))
    source, pair_arm = np.nonzero(is_in_pair)
    stratum_index = strata.stratum_index[cells][source]
    return ClusterEntries(
        sums=sums[source],
        scatter=scatter[source],
        side=is_reference[source].astype(int),
        pair_index=group_index[source] * arm_count + pair_arm,
        stratum_index=stratum_index,
        cluster_index=statistics.clusters.indices[cells][source],
        period_index=strata.stratum_period[stratum_index],
        has_effects=statistics.clusters.has_effects,
    )


class ClusterSummary(NamedTuple):
    """How clusters affect each arm's own mean, with shape (experiment, arm)."""

    design_effect: Array  # the jackknife's variance over that of independent trials, and at least 1
    effective_count: Array  # Kish's, of the clusters; 1 for a single cluster, and otherwise at least 2


def summarize_clusters(
    statistics: SufficientStatistics, moments: Moments, estimand: MetricEstimand
) -> ClusterSummary:
    """Return the jackknife of each arm's estimate over all its trials. `moments` are by cell."""
    assert statistics.clusters is not None
    group_count, arm_count = statistics.shape
    cluster_limit = statistics.clusters.indices.max(initial=0) + 1
    cell_series = statistics.group_index * arm_count + statistics.arm_index
    codes, index = np.unique(cell_series * cluster_limit + statistics.clusters.indices, return_inverse=True)
    series = codes // cluster_limit

    def sum_by_arm(values: Array) -> Array:
        return np.bincount(series, values, group_count * arm_count).reshape(statistics.shape)

    arm_moments = moments.map(statistics.sum_by_arm)
    coefficients = estimand.linearize(arm_moments.means)
    sums = sum_by_group(index, moments.products[:, 0], len(codes))
    influence = (coefficients.reshape(group_count * arm_count, -1)[series] * sums).sum(axis=1)
    sizes = sums[:, 1 if estimand.is_per_row else 0]
    shares = safe_divide(sizes, sum_by_arm(sizes).ravel()[series], 0)
    counts = sum_by_arm(shares > 0)
    clustered = sum_by_arm(safe_divide(influence, 1 - shares, 0) ** 2) * safe_divide(counts - 1, counts, 0)
    trial_counts = arm_moments.effective_size
    independent = arm_moments.sum_squares(coefficients)[1] * safe_divide(trial_counts, trial_counts - 1, 0)
    # With one cluster, assume the worst: that all its trials are equal.
    design_effect = np.where(counts > 1, safe_divide(clustered, independent, 1), trial_counts)
    effective_count = np.maximum(safe_divide(1.0, sum_by_arm(shares**2), 0), np.minimum(counts, 2))
    return ClusterSummary(np.maximum(design_effect, 1), effective_count)
