"""Test whether a policy's gain comes from rewards that only arrive sooner.

The test of `analyze` compares whole arms, so it misses an arm that is sooner in one segment and later in
another.
"""

from collections.abc import Sequence

import numpy as np

from banditstats.analysis.checks.findings import Check
from banditstats.analysis.checks.messages import format_check
from banditstats.arrays import safe_divide
from banditstats.data.trials import Trials
from banditstats.offpolicy.personalisation.recommendation import Recommendation
from banditstats.offpolicy.personalisation.sample import build_weighted_sample
from banditstats.stats.binning import Binning
from banditstats.stats.policy_gain import WeightedSample
from banditstats.stats.policy_tree import assign_arms

_OPPOSING_Z = 2.33  # one-sided 1%, which is at most 5% over the five ages


class SpeedDependentGain(Check, check="window", status="fail"):
    """The best single arm regains on the policy in later events."""


@format_check.register
def _format_speed_dependent_gain(check: SpeedDependentGain) -> str:
    return (
        "The rules pick the arms whose results come sooner: in later events the best single arm catches up."
        " Recent units have had little time, so the gain may be only speed. Name a window that is long"
        " enough for late events."
    )


def _compute_gain_z_score(sample: WeightedSample, recommendation: Recommendation, best_index: int) -> float:
    """Return the z-score of the policy's reward minus the best arm's, on the trials where the two differ."""
    policy_arms = assign_arms(recommendation.tree, sample.bins, sample.trial_count)
    signs = (sample.arm_index == policy_arms).astype(float) - (sample.arm_index == best_index)
    weights = signs * sample.inverse_propensities * sample.overlap_weights
    # Late rewards fall with the time of assignment, so they are centred within its strata.
    strata = sample.stratum_index
    means = np.bincount(strata, sample.rewards)[strata] / np.bincount(strata)[strata]
    scores = weights * (sample.rewards - means)
    return float(safe_divide(scores.sum(), np.sqrt(scores @ scores), 0))


def check_speed(
    trials: Trials,
    binnings: Sequence[Binning],
    recommendation: Recommendation,
    *,
    uses_propensities: bool,
    minimize: bool,
) -> list[Check]:
    """Return a failure if, after some age, the policy earns clearly less than the best single arm.

    Args:
        trials: A row for each unit.
        binnings: Of their contexts.
        recommendation: The policy.
        uses_propensities: Whether to weight by the logged propensities.
        minimize: Whether lower rewards are better.
    """
    if trials.early_rewards is None or not recommendation.is_personalised:
        return []
    bins = np.array([binning.assign_bins(trials.context[binning.name]) for binning in binnings])
    best_index = trials.arms.index(recommendation.best_arm)
    for early_rewards in trials.early_rewards.T:
        is_old_enough = ~np.isnan(early_rewards)
        if not is_old_enough.any():
            continue
        late_rewards = (trials.reward - early_rewards) * (-1 if minimize else 1)
        sample = build_weighted_sample(
            trials._replace(reward=late_rewards).select_rows(is_old_enough),
            bins[:, is_old_enough],
            uses_propensities=uses_propensities,
            is_per_unit=False,
            rng=np.random.default_rng(0),  # it only assigns the folds, which are not used
        )
        if _compute_gain_z_score(sample, recommendation, best_index) < -_OPPOSING_Z:
            return [SpeedDependentGain()]
    return []
