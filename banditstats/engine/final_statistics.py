"""The final statistics of each repetition: its reward, lock-in, and whether it identified the best arm."""

from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.engine.records import MIN_PULLS, ArmRecord, LaneRecord
from banditstats.engine.state import State, merge_blocks

_LOCK_IN_STANDARD_DEVIATIONS = 3  # the allowance for sampling error in the number of exploratory plays


class FinalStatistics(NamedTuple):
    """Each array has shape (repetition,).

    Attributes:
        reward: The cumulative reward.
        best_arm_proportion: The proportion of plays that went to a best arm.
        best_total: The expected reward of always playing the best arm.
        is_locked_in: Whether, in the last quarter and excluding uniform exploration, one suboptimal arm
            had more than half of the plays and the best arms had under 1%.
        is_stuck: Whether one suboptimal arm had every play after the first quarter.
        identification_rate: Whether the arm with the highest sample mean is a best arm; a fraction if tied.
        matched_count: The number of rows of a replayed log that were used.
    """

    reward: Array
    best_arm_proportion: Array
    best_total: Array
    is_locked_in: Array
    is_stuck: Array
    identification_rate: Array
    matched_count: Array

    def clear_best_arm_statistics(self) -> FinalStatistics:
        """Return a copy for contextual environments, which have no single best arm."""
        all_false = np.zeros_like(self.is_locked_in)
        return self._replace(
            is_locked_in=all_false,
            is_stuck=all_false,
            identification_rate=np.full_like(self.identification_rate, np.nan),
        )


class PlaySnapshot(NamedTuple):
    """The play counts and the exploration probability at one step."""

    plays: Array  # (arm, repetition)
    explore_probability: Array  # (repetition,)

    @classmethod
    def from_state(cls, state: State) -> PlaySnapshot:
        """Return a copy of those fields of `state`."""
        return cls(
            plays=merge_blocks(ArmRecord(state.arms).plays, len(state.lanes)),
            explore_probability=LaneRecord(state.lanes).explore_probability.flatten(),
        )


def _detect_lock_in(
    third_quartile: PlaySnapshot, final: PlaySnapshot, is_best: Array, quarter_length: int
) -> Array:
    epsilon = (third_quartile.explore_probability + final.explore_probability) / 2
    exploratory_plays_per_arm = quarter_length * epsilon / len(is_best)
    greedy_plays = final.plays - third_quartile.plays - exploratory_plays_per_arm
    greedy_total = quarter_length * (1 - epsilon)
    margin = _LOCK_IN_STANDARD_DEVIATIONS * np.sqrt(exploratory_plays_per_arm * is_best.sum(axis=0))
    has_suboptimal_majority = np.where(is_best, 0, greedy_plays).max(axis=0) > greedy_total / 2 + margin
    is_best_starved = np.where(is_best, greedy_plays, 0).sum(axis=0) < greedy_total / 100 + margin
    return np.asarray(has_suboptimal_majority & is_best_starved & (epsilon < 1))


def _compute_identification_rate(state: State) -> Array:
    """Return the proportion of the arms with the highest sample mean that also have the highest true mean."""
    arms = ArmRecord(state.arms)
    is_candidate = (arms.is_eliminated == 0) & (arms.pulls > 0)
    sample_means = np.where(is_candidate, arms.total / np.maximum(arms.pulls, MIN_PULLS), -np.inf)
    sample_means = merge_blocks(sample_means, len(state.lanes))
    true_means = merge_blocks(arms.true_mean, len(state.lanes))
    is_recommended = sample_means == sample_means.max(axis=0)
    is_best = true_means == true_means.max(axis=0)
    return np.asarray((is_recommended & is_best).sum(axis=0) / is_recommended.sum(axis=0))


def compute_final_statistics(
    state: State,
    first_quartile: PlaySnapshot,
    third_quartile: PlaySnapshot,
    late_mean_sums: Array,
    step_count: int,
) -> FinalStatistics:
    """Return the statistics of every lane of `state` after `step_count` steps.

    Args:
        state: The final state.
        first_quartile: The snapshot at the end of the first quarter of the steps.
        third_quartile: The snapshot at the start of the last quarter.
        late_mean_sums: The true means summed over the last quarter, with shape (arm, repetition).
        step_count: The length of the run.
    """
    final = PlaySnapshot.from_state(state)
    quarter_length = step_count // 4
    is_best = late_mean_sums == late_mean_sums.max(axis=0)
    suboptimal_plays = np.where(is_best, 0, final.plays - first_quartile.plays)
    lanes = LaneRecord(state.lanes)
    return FinalStatistics(
        reward=lanes.cumulative_reward.flatten(),
        best_arm_proportion=lanes.best_plays.flatten() / step_count,
        best_total=lanes.best_total.flatten(),
        is_locked_in=_detect_lock_in(third_quartile, final, is_best, quarter_length),
        is_stuck=suboptimal_plays.max(axis=0) == step_count - quarter_length,
        identification_rate=_compute_identification_rate(state),
        matched_count=lanes.matched_count.flatten(),
    )
