"""The policy that `personalise` recommends: the validated tree if it gains, and otherwise the best arm."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from banditstats.arrays import safe_divide
from banditstats.offpolicy.personalisation.rules import format_rule
from banditstats.stats.binning import Binning
from banditstats.stats.intervals import Interval
from banditstats.stats.policy_gain import ValidatedTree, WeightedSample
from banditstats.stats.policy_tree import Leaf, PolicyTree, list_used_contexts


class Segment(NamedTuple):
    """The trials of one leaf.

    Attributes:
        leaf: Its conditions and arm, as indices.
        rule: Its conditions as text.
        arm: The label of its arm.
        proportion: Of all trials.
        mean_rewards: By arm, net of costs, and in sample.
    """

    leaf: Leaf
    rule: str
    arm: str
    proportion: float
    mean_rewards: dict[str, float]


class Recommendation(NamedTuple):
    """A policy with its held-out gain.

    Attributes:
        segments: By decreasing size. There is one if personalising does not pay.
        gain: Over the best single arm.
        gains_by_arm: Over each single arm.
        best_arm: The best single arm.
        used_contexts: The names of the contexts that the rules test.
    """

    segments: list[Segment]
    gain: Interval
    gains_by_arm: dict[str, Interval]
    best_arm: str
    used_contexts: list[str]

    @property
    def is_personalised(self) -> bool:
        """Whether the policy depends on context."""
        return len(self.segments) > 1

    @property
    def tree(self) -> PolicyTree:
        """The leaves of the segments."""
        return [segment.leaf for segment in self.segments]

    @property
    def ranked_arms(self) -> list[str]:
        """The arms from best to worst, which is by increasing gain over them."""
        return sorted(self.gains_by_arm, key=lambda arm: float(self.gains_by_arm[arm].estimate))

    @property
    def reassigned_proportion(self) -> float:
        """The proportion of trials that get an arm other than `best_arm`."""
        return sum(segment.proportion for segment in self.segments if segment.arm != self.best_arm)


def recommend_policy(
    validated: ValidatedTree,
    sample: WeightedSample,
    arms: Sequence[str],
    binnings: Sequence[Binning],
    *,
    minimize: bool,
) -> Recommendation:
    """Return the tree if the lower limit of its gain is positive, and otherwise one arm for everyone."""
    if validated.gain.low > 0:
        best_arm_index = int(np.argmin([gain.estimate for gain in validated.gains_by_arm]))
        tree = validated.tree
    else:
        best_arm_index = validated.best_arm_index
        tree = [Leaf((), best_arm_index)]
    segments = []
    for leaf in tree:
        is_member = leaf.match_rows(sample.bins, sample.trial_count)
        weights = np.where(is_member, sample.weights, 0)
        mean_scores = safe_divide(validated.scores @ weights, weights.sum())
        mean_rewards = -mean_scores if minimize else mean_scores
        segment = Segment(
            leaf=leaf,
            rule=format_rule(leaf, binnings),
            arm=arms[leaf.arm_index],
            proportion=float(sample.row_counts @ is_member / sample.row_counts.sum()),
            mean_rewards=dict(zip(arms, mean_rewards.tolist(), strict=True)),
        )
        segments.append(segment)
    segments.sort(key=lambda segment: -segment.proportion)
    context_indices = list_used_contexts([segment.leaf for segment in segments])
    return Recommendation(
        segments=segments,
        gain=validated.gain,
        gains_by_arm=dict(zip(arms, validated.gains_by_arm, strict=True)),
        best_arm=arms[best_arm_index],
        used_contexts=[binnings[index].name for index in context_indices],
    )
