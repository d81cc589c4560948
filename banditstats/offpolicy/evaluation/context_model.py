"""The doubly robust estimate with a cross-fitted reward model on each row's context."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array, safe_divide, take_per_row
from banditstats.data.policy import map_arm_labels
from banditstats.data.trials import Trials
from banditstats.offpolicy.evaluation.policy import TargetPolicy
from banditstats.stats.context_columns import normalize_columns
from banditstats.stats.off_policy import Estimate, compute_doubly_robust_scores
from banditstats.stats.reward_model import assign_folds, predict_out_of_fold

_MAX_ADJUSTMENT_Z = 4


class ContextModelEstimate(NamedTuple):
    """The doubly robust estimate, and whether the context shifts it by more than sampling error explains."""

    estimate: Estimate
    has_significant_shift: bool


class _RowPolicy(NamedTuple):
    """The target policy of each row, over the arms of the reward model.

    Attributes:
        arm_index: By row, the logged arm.
        distributions: The policy's distinct distributions, with shape (distribution, arm).
        distribution_index: By row.
        logged_arm_probabilities: By row.
    """

    arm_index: Array
    distributions: Array
    distribution_index: Array
    logged_arm_probabilities: Array


def _expand_policy(trials: Trials, policy: TargetPolicy) -> _RowPolicy:
    zero_index = np.zeros(len(trials.arm), int)
    if not policy.arms:  # only the logged arm's probability is known, so the model pools all arms
        assert trials.policy_probability is not None
        return _RowPolicy(
            arm_index=zero_index,
            distributions=np.ones((1, 1)),
            distribution_index=zero_index,
            logged_arm_probabilities=trials.policy_probability,
        )
    if policy.fixed_probabilities is not None:
        distributions = np.array([[policy.fixed_probabilities.get(arm, 0.0) for arm in trials.arms]])
        distribution_index = zero_index
    else:
        assert trials.policy is not None
        # The last distribution is all zeros, for a label that is not an arm of the log.
        distributions = np.eye(len(trials.arms) + 1, len(trials.arms))
        indices = {label: trials.arms.index(arm) for label, arm in map_arm_labels(trials.arms).items()}
        distribution_index = np.fromiter((indices.get(label, -1) for label in trials.policy.tolist()), int)
    return _RowPolicy(
        arm_index=trials.arm,
        distributions=distributions,
        distribution_index=distribution_index,
        logged_arm_probabilities=distributions[distribution_index, trials.arm],
    )


def _compute_sum_variance(residuals: Array) -> float:
    """Return the variance of the sum of independent terms, from their deviations from the mean."""
    return float(residuals @ residuals) * len(residuals) / max(len(residuals) - 1, 1)


def _estimate_mean(scores: Array, unit_index: Array | None) -> Estimate:
    """Return the mean, with the larger of its independent and its cluster-robust variance."""
    mean = float(scores.mean())
    sum_variance = _compute_sum_variance(scores - mean)
    if unit_index is not None:
        sum_variance = max(sum_variance, _compute_sum_variance(np.bincount(unit_index, scores - mean)))
    return Estimate(mean, sum_variance / len(scores) ** 2)


def _compute_context_adjustments(
    trials: Trials, policy: _RowPolicy, weights: Array, arm_means: Array, unit_index: Array | None
) -> Array:
    """Return, by row, what the context model adds to the doubly robust score of the model `arm_means`."""
    adjustments = np.empty(len(weights))
    fold_index = assign_folds(len(weights), unit_index)
    chunks = predict_out_of_fold(
        normalize_columns(trials.context), policy.arm_index, trials.reward, fold_index, len(arm_means)
    )
    for rows, predictions in chunks:
        context_effects = predictions - arm_means
        target_probabilities = policy.distributions[policy.distribution_index[rows]]
        # The score is linear in the model, so the difference of two scores is a score with no reward.
        adjustments[rows] = compute_doubly_robust_scores(
            direct_estimates=(context_effects * target_probabilities).sum(axis=1),
            weights=weights[rows],
            rewards=0.0,
            predictions=take_per_row(context_effects, policy.arm_index[rows]),
        )
    return adjustments


def estimate_with_context(
    trials: Trials, policy: TargetPolicy, fixed_propensities: Mapping[str, float] | None
) -> ContextModelEstimate:
    """Return the doubly robust estimate with a reward model on `trials.context`.

    Args:
        trials: One row for each trial, all with a reward.
        policy: The target policy.
        fixed_propensities: By arm, for a log that records no propensities.
    """
    row_policy = _expand_policy(trials, policy)
    propensities = trials.propensity
    if fixed_propensities is not None:
        propensities = np.array([fixed_propensities[arm] for arm in trials.arms])[trials.arm]
    weights = safe_divide(row_policy.logged_arm_probabilities, propensities, 0)
    unit_index = None if trials.unit is None else np.unique(trials.unit, return_inverse=True)[1]
    arm_index = row_policy.arm_index
    arm_count = row_policy.distributions.shape[1]
    reward_sums = np.bincount(arm_index, trials.reward, arm_count)
    arm_means = safe_divide(reward_sums, np.bincount(arm_index, minlength=arm_count), 0)

    adjustments = _compute_context_adjustments(trials, row_policy, weights, arm_means, unit_index)
    unadjusted_scores = compute_doubly_robust_scores(
        direct_estimates=(row_policy.distributions @ arm_means)[row_policy.distribution_index],
        weights=weights,
        rewards=trials.reward,
        predictions=arm_means[arm_index],
    )
    estimate = _estimate_mean(unadjusted_scores + adjustments, unit_index)
    # The adjustments have expectation 0 if the context is pre-treatment and the propensities are correct.
    shift = _estimate_mean(adjustments, unit_index)
    max_squared_shift = max(_MAX_ADJUSTMENT_Z**2 * shift.variance, estimate.variance)
    return ContextModelEstimate(estimate, has_significant_shift=shift.value**2 > max_squared_shift)
