"""The `overlap` check of `evaluate`: whether the log has the rows that the target policy needs."""

import numpy as np

from banditstats.analysis.checks.findings import Check
from banditstats.arrays import reduce_by_group, safe_divide, sum_by_group
from banditstats.data.policy import PolicySums
from banditstats.offpolicy.evaluation import findings
from banditstats.offpolicy.evaluation.estimation import PolicyStatistics
from banditstats.offpolicy.evaluation.policy import TargetPolicy, list_played_arms
from banditstats.stats.off_policy import CONSTANT, WEIGHT
from banditstats.stats.propensities import WeightSumMismatch, find_weight_sum_mismatch, is_fixed_split

_MIN_EFFECTIVE_SIZE = 10
# Below this effective sample size the weights must be nearly even, which is at least half of the usable rows.
_MIN_EFFECTIVE_SIZE_IF_UNEVEN = 100
_MIN_WEIGHT_SUM_VARIANCE = 0.01  # so that weights that are all equal, but are not 1, are tested too


def _compute_rounding_error(sums: PolicySums) -> float:
    """Return how far from 1 the propensities of a fixed split sum, or 0 if the log has no fixed split."""
    arm_count = len(sums.arms)
    products = sum_by_group(sums.arm_index, sums.products, arm_count)
    lowest = safe_divide(1.0, reduce_by_group(np.fmax, sums.arm_index, sums.max_weights, arm_count), 0)
    # The sums have no highest propensity, but the harmonic mean equals the lowest only if all are equal.
    harmonic_means = safe_divide(products[:, CONSTANT, CONSTANT], products[:, CONSTANT, WEIGHT], 0)
    return float(abs(lowest.sum() - 1)) if is_fixed_split(lowest, harmonic_means) else 0.0


def _test_weight_sum(sums: PolicySums, statistics: PolicyStatistics) -> WeightSumMismatch | None:
    trial_count = statistics.sums.trial_count
    mean_weight = statistics.sums.estimate_mean_score(weight=1.0)
    variance = max(
        mean_weight.variance * trial_count**2 * statistics.design_effects.weight_sum, _MIN_WEIGHT_SUM_VARIANCE
    )
    return find_weight_sum_mismatch(
        weight_sums=np.array([statistics.sums.sum_products(WEIGHT)]),
        expected_sums=np.array([trial_count]),
        variances=np.array([variance]),
        rounding_error=_compute_rounding_error(sums),
    )


def check_overlap(sums: PolicySums, policy: TargetPolicy, statistics: PolicyStatistics) -> Check:
    """Return the first failure among positivity, the effective sample size and the sum of the weights."""
    played_arms = list_played_arms(sums)
    is_target_arm = policy.probabilities.sum(axis=0) > 0
    unplayed_arms = [
        arm for index, arm in enumerate(policy.arms) if is_target_arm[index] and arm not in played_arms
    ]
    if unplayed_arms:
        return findings.PositivityViolation(unplayed_arms=unplayed_arms, played_arms=played_arms)
    weighted = statistics.sums
    weights = findings.WeightSummary(
        effective_sample_size=weighted.effective_sample_size,
        trial_count=weighted.trial_count,
        max_weight=statistics.max_weight,
    )
    usable_trial_count = weighted.cell_trial_counts[weighted.logged_arm_probabilities > 0].sum()
    min_size = max(_MIN_EFFECTIVE_SIZE, min(_MIN_EFFECTIVE_SIZE_IF_UNEVEN, usable_trial_count / 2))
    if weights.effective_sample_size < min_size:
        return findings.LowEffectiveSampleSize(weights)
    if mismatch := _test_weight_sum(sums, statistics):
        return findings.PolicyWeightMismatch(mismatch)
    return findings.OverlapOk(weights)
