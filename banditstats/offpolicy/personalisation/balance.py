"""The checks that the weighted sample is valid: overlap between the arms, and covariate balance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from banditstats.analysis.checks.findings import Check
from banditstats.analysis.thresholds import CHECK_ALPHA
from banditstats.arrays import Array, safe_divide
from banditstats.offpolicy.personalisation import findings
from banditstats.stats.binning import Binning
from banditstats.stats.policy_gain import WARMUP_FOLD_COUNT, WeightedSample
from banditstats.stats.policy_tree import PolicyTree, list_used_contexts
from banditstats.stats.propensities import (
    WEIGHT_SUM_TOLERANCE,
    WeightSumMismatch,
    compute_weight_sum_z_scores,
    find_weight_sum_mismatch,
)

_MIN_EFFECTIVE_SIZE = 50  # of each arm, in the validation folds
_LEAF_BALANCE_ALPHA = 0.01  # higher than CHECK_ALPHA, since imbalance between leaves would appear as a gain
_MIN_FINITE_POPULATION_CORRECTION = 1e-6


def check_overlap(sample: WeightedSample, arms: Sequence[str], *, uses_propensities: bool) -> Check:
    """Test that assignment was random, and that each arm has enough effective trials to validate a tree."""
    if uses_propensities and (sample.inverse_propensities == 1).all():
        return findings.DeterministicAssignment()
    is_scored = sample.fold_index >= WARMUP_FOLD_COUNT
    weights = np.where(is_scored, sample.weights * sample.inverse_propensities, 0)
    weight_sums = np.bincount(sample.arm_index, weights, len(arms))
    effective_sizes = safe_divide(weight_sums**2, np.bincount(sample.arm_index, weights**2, len(arms)), 0)
    trial_counts = np.bincount(sample.arm_index, minlength=len(arms))
    rarest_index = np.lexsort([trial_counts, effective_sizes])[0]  # trial counts break ties
    effective_size = float(effective_sizes[rarest_index])
    if effective_size >= _MIN_EFFECTIVE_SIZE:
        return findings.OverlapOk(arms[rarest_index], effective_size)
    return findings.LowEffectiveSampleSize(arms[rarest_index], effective_size, _MIN_EFFECTIVE_SIZE)


class _GroupSums(NamedTuple):
    """Each arm's sum of weights in some groups of trials. All arrays have the shape (group, arm)."""

    weight_sums: Array
    expected_sums: Array
    variances: Array  # of their difference

    def append_cumulative_groups(self) -> _GroupSums:
        """Return these groups, followed by every prefix and every suffix of them as one group."""
        return _GroupSums(
            *(np.vstack([sums, sums.cumsum(axis=0), sums[::-1].cumsum(axis=0)]) for sums in self)
        )


class _BalanceTest:
    """Tests that each arm's weights sum to the size of a group, as they do in any pre-treatment group.

    Trials count by their overlap weights, both in the sums and in the size.
    """

    def __init__(self, sample: WeightedSample, arm_count: int, *, uses_propensities: bool) -> None:
        self._sample = sample
        self._arm_count = arm_count
        self._uses_propensities = uses_propensities
        overlap_weights = sample.overlap_weights
        self._weights = overlap_weights * sample.inverse_propensities
        # A trial's squared residual (weight·1[arm] − overlap_weight)² has one term for every arm, and one
        # for its own arm only.
        self._common_squares = overlap_weights**2
        self._logged_arm_squares = self._weights * (self._weights - 2 * overlap_weights)
        self._design_effect = 1.0
        if sample.unit_index is not None:
            self._design_effect = max(
                sample.compute_design_effect(
                    self._weights * (sample.arm_index == arm_index) - overlap_weights
                )
                for arm_index in range(arm_count)
            )
        # Σw³/Σw² is the expected weight of an arm's next trial. It gives a variance to a group without one.
        self._size_biased_weights = safe_divide(
            np.bincount(sample.arm_index, self._weights**3, arm_count),
            np.bincount(sample.arm_index, self._weights**2, arm_count),
            0,
        )

    def _sum_by_group(self, group_index: Array) -> _GroupSums:
        group_index = group_index.astype(np.intp)
        group_sizes = np.bincount(group_index, self._sample.overlap_weights)[:, None]
        common_squares = np.bincount(group_index, self._common_squares)[:, None]
        shape = (len(group_sizes), self._arm_count)
        keys = group_index * self._arm_count + self._sample.arm_index
        key_count = len(group_sizes) * self._arm_count
        logged_arm_squares = np.bincount(keys, self._logged_arm_squares, key_count).reshape(shape)
        min_variances = group_sizes * self._size_biased_weights - common_squares
        return _GroupSums(
            weight_sums=np.bincount(keys, self._weights, key_count).reshape(shape),
            expected_sums=np.broadcast_to(group_sizes, shape),
            variances=self._design_effect * np.maximum(common_squares + logged_arm_squares, min_variances),
        )

    def find_total_mismatch(self) -> WeightSumMismatch | None:
        """Test the logged propensities on all trials as one group."""
        sums = self._sum_by_group(np.zeros(self._sample.trial_count, int))
        to_trials = self._sample.trial_count / sums.expected_sums[0]  # messages count in trials
        return find_weight_sum_mismatch(
            weight_sums=sums.weight_sums[0] * to_trials,
            expected_sums=sums.expected_sums[0] * to_trials,
            variances=sums.variances[0].clip(0) * to_trials**2,
        )

    def is_imbalanced(self, group_index: Array, alpha: float, *, is_ordered: bool) -> bool:
        """Return whether any arm's sum is wrong in any group, with Bonferroni's correction."""
        sums = self._sum_by_group(group_index)
        if is_ordered:
            sums = sums.append_cumulative_groups()
        variances = sums.variances.clip(0)
        tolerance = WEIGHT_SUM_TOLERANCE
        if not self._uses_propensities:
            # Weights from the strata's allocation are not rounded, and their sum over all trials is exact.
            tolerance = 0
            outside_proportions = 1 - sums.expected_sums / self._sample.overlap_weights.sum()
            variances *= np.maximum(outside_proportions, _MIN_FINITE_POPULATION_CORRECTION)
        z_scores = compute_weight_sum_z_scores(sums.weight_sums, sums.expected_sums, variances, tolerance)
        return bool(2 * special.ndtr(-z_scores.max()) * z_scores.size < alpha)


def _find_imbalanced_contexts(
    test: _BalanceTest, sample: WeightedSample, binnings: Sequence[Binning], tree: PolicyTree
) -> list[str]:
    """Test each context's bins and, if they pass, the leaves of the tree."""
    names = [
        binning.name
        for binning, bins in zip(binnings, sample.bins, strict=True)
        if test.is_imbalanced(bins, CHECK_ALPHA / len(binnings), is_ordered=not binning.is_categorical)
    ]
    if names:
        return names
    leaf_index = np.argmax([leaf.match_rows(sample.bins, sample.trial_count) for leaf in tree], axis=0)
    if test.is_imbalanced(leaf_index, _LEAF_BALANCE_ALPHA, is_ordered=False):
        return [binnings[context_index].name for context_index in list_used_contexts(tree)]
    return []


def check_balance(
    sample: WeightedSample,
    arms: Sequence[str],
    binnings: Sequence[Binning],
    tree: PolicyTree,
    *,
    uses_propensities: bool,
) -> list[Check]:
    """Return the findings on the weights' sums, the contexts and the rows per unit.

    A context fails if the arm changed it, or if it influenced assignment in a way that the weights omit.
    """
    test = _BalanceTest(sample, len(arms), uses_propensities=uses_propensities)
    if uses_propensities and (mismatch := test.find_total_mismatch()):
        return [findings.ArmWeightMismatch(arms[mismatch.arm_index], mismatch)]
    checks: list[Check] = []
    if imbalanced_contexts := _find_imbalanced_contexts(test, sample, binnings, tree):
        checks.append(findings.CovariateImbalance(imbalanced_contexts, uses_propensities))
    else:
        checks.append(findings.CovariateBalanceOk())
    if (sample.row_counts > 1).any():
        size_class = np.log2(sample.row_counts**2).astype(int)  # two classes for each doubling
        if test.is_imbalanced(size_class, CHECK_ALPHA, is_ordered=True):
            checks.append(findings.RowCountImbalance())
    return checks
