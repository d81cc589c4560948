"""A Mantel-Haenszel score test of whether a filter keeps the same proportion of each arm."""

from typing import NamedTuple

import numpy as np
from scipy import special

from banditstats.arrays import Array, safe_divide


class SelectionSums(NamedTuple):
    """Sums over independent trials with the weight w and the kept proportion k.

    The first three have the shape (cell), and the others (measure, cell), for alternative measures of k.

    Attributes:
        trial_count: Σ 1.
        weight: Σ w.
        squared_weight: Σ w².
        kept_sum: Σ w·k.
        kept_cross: Σ w²·k.
        kept_squares: Σ w²·k².
    """

    trial_count: Array
    weight: Array
    squared_weight: Array
    kept_sum: Array
    kept_cross: Array
    kept_squares: Array


class ArmSelection(NamedTuple):
    """What a filter keeps of one experiment, by arm. Arms of which it keeps nothing are absent.

    Attributes:
        arms: The labels.
        total_sizes: The effective numbers of trials before the filter.
        kept_sizes: The same after it.
        kept_rates: The weighted proportions that it keeps, by the first measure.
        pvalue: Of equal proportions, with Bonferroni's correction. The largest among the measures.
    """

    arms: list[str]
    total_sizes: Array
    kept_sizes: Array
    kept_rates: Array
    pvalue: float


def _sum_by(index: Array, values: Array) -> Array:
    """Return the sums by `index` along the last axis of `values`."""
    return np.apply_along_axis(lambda row: np.bincount(index, row), -1, values)


def _compute_z_scores(stratum_index: Array, series_index: Array, sums: SelectionSums) -> Array:
    """Return each arm's score against the other arms of its strata, with shape (measure, series)."""

    def sum_stratum(values: Array) -> Array:
        return _sum_by(stratum_index, values)[..., stratum_index]

    stratum_weight = sum_stratum(sums.weight)
    rate = sum_stratum(sums.kept_sum) / stratum_weight
    proportion = sums.weight / stratum_weight
    stratum_size = sum_stratum(sums.trial_count)
    squares = np.maximum(sums.kept_squares - 2 * rate * sums.kept_cross + rate**2 * sums.squared_weight, 0)
    squares *= safe_divide(stratum_size, stratum_size - 1, 0)
    pooled_squares = sums.squared_weight * sum_stratum(squares) / sum_stratum(sums.squared_weight)

    def compute_variance(arm_squares: Array) -> Array:
        other_squares = sum_stratum(arm_squares) - arm_squares
        return _sum_by(series_index, (1 - proportion) ** 2 * arm_squares + proportion**2 * other_squares)

    # Either variance alone is too low for a few dropped rows under an uneven split.
    variance = np.maximum(compute_variance(squares), compute_variance(pooled_squares))
    score = _sum_by(series_index, sums.kept_sum - rate * sums.weight)
    return safe_divide(score, np.sqrt(variance) * (variance > 1e-9), 0)


def _index_pairs(first_index: Array, labels: Array) -> Array:
    """Return an index for each distinct pair, which increases with `first_index`."""
    _, label_index = np.unique(labels.astype(str), return_inverse=True)
    return np.unique(first_index * len(labels) + label_index, return_inverse=True)[1]


def compare_kept_rates(
    experiments: Array, arms: Array, strata: Array, sums: SelectionSums
) -> dict[str, ArmSelection]:
    """Return the selection of each experiment. The first three arguments are the labels of each cell."""
    _, experiment_index = np.unique(experiments.astype(str), return_inverse=True)
    series_index = _index_pairs(experiment_index, arms)
    is_analysed = np.bincount(series_index, sums.kept_sum[0])[series_index] > 0
    if not is_analysed.any():
        return {}
    sums = SelectionSums(*(values[..., is_analysed] for values in sums))
    experiments, arms, experiment_index = (
        values[is_analysed] for values in (experiments, arms, experiment_index)
    )
    series_index = _index_pairs(experiment_index, arms)
    z_scores = _compute_z_scores(_index_pairs(experiment_index, strata[is_analysed]), series_index, sums)
    totals = SelectionSums(*(_sum_by(series_index, values) for values in sums))
    _, first_cells = np.unique(series_index, return_index=True)
    boundaries = np.flatnonzero(np.diff(experiment_index[first_cells])) + 1
    selections = {}
    for series in np.split(np.arange(len(first_cells)), boundaries):
        weights = totals.weight[series]
        kept_weights = totals.kept_sum[0, series]
        test_count = len(series) if len(series) > 2 else 1
        z_score = np.abs(z_scores[:, series]).max(axis=1).min()
        selections[str(experiments[first_cells[series[0]]])] = ArmSelection(
            arms=list(map(str, arms[first_cells[series]])),
            total_sizes=weights * weights.sum() / totals.squared_weight[series].sum(),
            kept_sizes=kept_weights * kept_weights.sum() / totals.kept_squares[0, series].sum(),
            kept_rates=kept_weights / weights,
            pvalue=min(float(2 * test_count * special.ndtr(-z_score)), 1),
        )
    return selections
