"""The confidence intervals of a target policy's value, by each estimator."""

from typing import NamedTuple

import numpy as np

from banditstats.analysis.thresholds import SPARSE_EVENTS
from banditstats.data.policy import PolicySums, compute_unit_design_effects
from banditstats.data.relation import LogRelation
from banditstats.offpolicy.evaluation.policy import TargetPolicy
from banditstats.stats.intervals import Interval, compute_t_interval
from banditstats.stats.off_policy import (
    WEIGHT,
    WEIGHTED_REWARD,
    Estimate,
    RewardSupport,
    WeightedSums,
    compute_value_interval,
    estimate_doubly_robust,
    estimate_ipw,
    estimate_snipw,
)

_MANY_UNITS = 100  # from here on, the correction for few clusters would widen an interval by under 2%


class DesignEffects(NamedTuple):
    """The factors by which repeated units raise the variance of each statistic.

    Attributes:
        ipw: Of the inverse propensity estimate.
        normalized: Of the self-normalized estimate. It also stands in for the doubly robust one.
        weight_sum: Of the sum of the importance weights.
        effective_unit_count: The number of equally weighted units that would estimate them as precisely.
    """

    ipw: float
    normalized: float
    weight_sum: float
    effective_unit_count: float


class PolicyStatistics(NamedTuple):
    """A log's statistics under the importance weights of a target policy.

    Attributes:
        sums: The Gram matrices.
        support: The values that the rewards take.
        event_count: The non-zero rewards among the rows that have a positive weight.
        max_weight: The largest importance weight.
        design_effects: All 1 unless units have several rows.
    """

    sums: WeightedSums
    support: RewardSupport
    event_count: float
    max_weight: float
    design_effects: DesignEffects


class ValueEstimates(NamedTuple):
    """A policy's value.

    Attributes:
        intervals: By estimator: "ipw", "snipw" and "dr".
        variance_ratio: The factor by which the context model, if any, changes the doubly robust variance.
    """

    intervals: dict[str, Interval]
    variance_ratio: float


def _apply_target_probabilities(sums: PolicySums, policy: TargetPolicy) -> WeightedSums:
    """Return `sums` with each inverse propensity multiplied by the policy's probability of the logged arm."""
    index_by_arm = {arm: index for index, arm in enumerate(policy.arms)}
    arm_index = np.array([index_by_arm.get(arm, 0) for arm in sums.arms])[sums.arm_index]
    probabilities = policy.probabilities[np.arange(len(arm_index)), arm_index]
    factors = np.ones(sums.products.shape[:2])
    factors[:, WEIGHT] = probabilities
    factors[:, WEIGHTED_REWARD] = probabilities
    return WeightedSums(
        products=sums.products * factors[:, None, :] * factors[:, :, None],
        arm_index=arm_index,
        target_probabilities=policy.probabilities,
        reward_offset=sums.center,
    )


def compute_policy_statistics(log: LogRelation, sums: PolicySums, policy: TargetPolicy) -> PolicyStatistics:
    """Return the weighted statistics. If the log has a unit column, this takes one more pass over it."""
    weighted = _apply_target_probabilities(sums, policy)
    probabilities = weighted.logged_arm_probabilities
    design_effects = compute_unit_design_effects(
        log, sums, policy.fixed_probabilities, estimate_ipw(weighted).value, estimate_snipw(weighted).value
    )
    min_reward, max_reward = sums.reward_range
    support = RewardSupport(
        minimum=min_reward,
        maximum=max_reward,
        is_two_valued=sums.has_two_values,
        is_zero_inflated=not sums.has_two_values and sums.zero_counts.sum() > weighted.trial_count / 2,
    )
    return PolicyStatistics(
        sums=weighted,
        support=support,
        event_count=(weighted.cell_trial_counts - sums.zero_counts)[probabilities > 0].sum(),
        max_weight=float(np.nanmax(probabilities * sums.max_weights, initial=0)),
        design_effects=DesignEffects(*design_effects),
    )


def _inflate_variance(estimate: Estimate, design_effect: float) -> Estimate:
    return Estimate(estimate.value, estimate.variance * design_effect)


def _correct_for_few_units(critical_value: float, unit_count: float) -> float:
    """Return the critical value of a t test on `unit_count` cluster means, with Bessel's correction."""
    if unit_count >= _MANY_UNITS:
        return critical_value
    degrees_of_freedom = max(unit_count - 1, 1)
    correction = np.sqrt(1 + 1 / degrees_of_freedom)
    return float(compute_t_interval(0, correction, degrees_of_freedom, critical_value).high)


def estimate_policy_value(
    statistics: PolicyStatistics, critical_value: float, context_estimate: Estimate | None
) -> ValueEstimates:
    """Return each estimator's interval. A `context_estimate` replaces the doubly robust one on arm means."""
    sums = statistics.sums
    design_effects = statistics.design_effects
    critical_value = _correct_for_few_units(critical_value, design_effects.effective_unit_count)
    sample_size = sums.effective_sample_size / design_effects.normalized
    min_variance = 0.0
    if statistics.support.is_zero_inflated and sample_size and statistics.event_count < SPARSE_EVENTS:
        min_variance = sums.reward_variance / sample_size  # a few non-zero rewards understate their variance

    def compute_interval(estimate: Estimate, effective_size: float, *, is_normalized: bool) -> Interval:
        return compute_value_interval(
            Estimate(estimate.value, max(estimate.variance, min_variance)),
            statistics.support,
            effective_sample_size=effective_size,
            critical_value=critical_value,
            is_normalized=is_normalized,
        )

    ipw = _inflate_variance(estimate_ipw(sums), design_effects.ipw)
    snipw = _inflate_variance(estimate_snipw(sums), design_effects.normalized)
    doubly_robust = _inflate_variance(estimate_doubly_robust(sums), design_effects.normalized)
    variance_ratio = 1.0
    if context_estimate is not None:
        if min(doubly_robust.variance, context_estimate.variance) > 0:
            variance_ratio = context_estimate.variance / doubly_robust.variance
        doubly_robust = context_estimate

    snipw_interval = compute_interval(snipw, sample_size, is_normalized=True)
    robust_interval = compute_interval(
        doubly_robust, sample_size / min(variance_ratio, 1), is_normalized=True
    )
    intervals = {
        "ipw": compute_interval(ipw, sample_size, is_normalized=False),
        # Self-normalization shifts weight to overrepresented arms. Its variance omits that bias, so its
        # interval is extended to contain the doubly robust one.
        "snipw": Interval(
            estimate=snipw_interval.estimate,
            low=np.fmin(snipw_interval.low, robust_interval.low),
            high=np.fmax(snipw_interval.high, robust_interval.high),
        ),
        "dr": robust_interval,
    }
    return ValueEstimates(intervals, variance_ratio)
