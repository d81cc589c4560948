"""The binning of contexts, and the policy tree search against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from banditstats.stats.binning import fit_binning
from banditstats.stats.policy_tree import PolicyTreeSearch, assign_arms

ROW_COUNT = 90


def compute_best_score_by_brute_force(columns, scores):
    """Return the highest total score of any tree of depth two. `scores` has the shape (arm, row)."""
    splits = [column < threshold for column in columns for threshold in np.unique(column)]

    def compute_leaf_score(rows):
        return scores[:, rows].sum(axis=1).max()

    def compute_subtree_score(rows):
        return max(compute_leaf_score(rows & split) + compute_leaf_score(rows & ~split) for split in splits)

    return max(compute_subtree_score(split) + compute_subtree_score(~split) for split in splits)


@pytest.mark.parametrize("arm_count", [2, 4])
@pytest.mark.parametrize("seed", range(4))
def test_search_without_penalty_matches_brute_force(seed, arm_count):
    rng = np.random.default_rng(seed)
    columns = rng.integers(4, size=(3, ROW_COUNT)).astype(float)
    scores = rng.normal(size=(arm_count, ROW_COUNT))
    negligible_variances = np.full(ROW_COUNT, 1e-20)
    binnings, column_bins = zip(*(fit_binning("x", column) for column in columns), strict=True)
    bins = np.array(column_bins)
    search = PolicyTreeSearch(binnings, arm_count)
    search.add_rows(bins[:, :40], scores[:, :40], negligible_variances[:40])
    search.add_rows(bins[:, 40:], scores[:, 40:], negligible_variances[40:])
    tree = search.find_best_tree()

    matching_leaf_counts = np.sum([leaf.match_rows(bins, ROW_COUNT) for leaf in tree], axis=0)
    total_score = scores[assign_arms(tree, bins, ROW_COUNT), np.arange(ROW_COUNT)].sum()
    assert (matching_leaf_counts == 1).all()
    assert total_score == pytest.approx(compute_best_score_by_brute_force(columns, scores))


@given(st.lists(st.floats(-1e99, 1e99) | st.just(np.nan), min_size=1, max_size=200))
def test_binning_is_monotone_and_separates_missing_values(values):
    column = np.sort(values)
    binning, bins = fit_binning("x", column)
    assert (np.diff(bins.astype(int)) >= 0).all()
    assert ((bins == binning.missing_bin) == np.isnan(column)).all()
    assert (np.diff(binning.thresholds) > 0).all()


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_thresholds_have_at_most_three_significant_digits(scale):
    binning, bins = fit_binning("x", np.random.default_rng(0).lognormal(size=5_000) * scale)
    assert binning.thresholds == tuple(float(f"{threshold:.3g}") for threshold in binning.thresholds)
    assert np.bincount(bins).max() < 500


def test_dominant_value_is_separated_from_other_values():
    _, bins = fit_binning("x", np.append(np.zeros(9_850), np.arange(1, 151)))
    assert (bins > 0).sum() == 150
