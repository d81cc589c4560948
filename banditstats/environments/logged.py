"""A log as an environment, for replay by rejection sampling.

A play consumes rows up to the next one that has its arm and survives thinning. A row with propensity e
survives with probability c/e, where c is the smallest propensity, so every arm is matched at the same rate c.
This is the replay method of Li, Chu, Langford and Wang (2011), except that a rejected row needs no new
decision. Thinning draws from the inverted key of the repetition, which separates it from the steps' stream.
"""

from typing import override

import numpy as np
from numpy.typing import NDArray

from banditstats.arrays import Array
from banditstats.environments.base import Environment, Phase, infer_support
from banditstats.environments.samplers import LaneState, RewardSampler
from banditstats.strategies import draws

_END_OF_LOG = -1  # in place of a row index


class ReplaySampler(RewardSampler):
    """Pays the reward of the next matching row, and 0 once the log is exhausted."""

    logged_arms: NDArray[np.int16]  # by row
    rewards: NDArray[np.float64]  # by row
    survival_probabilities: NDArray[np.float64]  # by row
    rewards_by_arm: NDArray[np.float64]  # the rewards sorted by arm; empty unless `resample` is set
    arm_offsets: NDArray[np.int64]  # where each arm starts in `rewards_by_arm`, then the row count
    resample: bool  # bootstrap: pay a random one of the arm's rewards instead of the row's

    @override
    def sample_reward(
        self, arm: int, mean: float, step: int, seed: draws.Bits, lanes: LaneState, lane: int
    ) -> float:
        for row in range(lanes.log_cursor[lane], len(self.logged_arms)):
            if self.logged_arms[row] != arm:
                continue
            thinning_draw = draws.draw_uniform(draws.advance_bits(~lanes.random_key[lane], row))
            if thinning_draw < self.survival_probabilities[row]:
                lanes.log_cursor[lane] = row + 1
                lanes.matched_count[lane] += 1
                arm_row_count = self.arm_offsets[arm + 1] - self.arm_offsets[arm]
                resampled_index = self.arm_offsets[arm] + int(draws.draw_uniform(seed) * arm_row_count)
                reward: float = self.rewards_by_arm[resampled_index] if self.resample else self.rewards[row]
                return reward
        lanes.log_cursor[lane] = len(self.logged_arms)
        return 0.0


class BinaryReplaySampler(ReplaySampler):
    """A `ReplaySampler` of 0/1 rewards."""

    is_binary = True


class ReplayEnvironment(Environment):
    """A log for replay with a strategy that uses no context. Arrays have shape (row,), in replay order.

    Args:
        labels: The arms' labels.
        arms: Each row's arm index.
        rewards: Each row's reward.
        survival: Each row's probability of surviving thinning.
        resample: Whether to replay a bootstrap sample of the log.
    """

    def __init__(
        self,
        labels: tuple[str, ...],
        logged_arms: Array,
        rewards: Array,
        survival_probabilities: Array,
        *,
        resample: bool,
    ) -> None:
        self.arms = labels
        self.binary, self.support = infer_support(rewards)
        sampler_class = BinaryReplaySampler if self.binary else ReplaySampler
        self._sampler: RewardSampler = sampler_class(
            logged_arms=logged_arms.astype(np.int16),
            rewards=rewards,
            survival_probabilities=survival_probabilities,
            rewards_by_arm=rewards[np.argsort(logged_arms, kind="stable")] if resample else rewards[:0],
            arm_offsets=np.append(0, np.bincount(logged_arms, minlength=len(labels)).cumsum()),
            resample=resample,
        )
        # The true means are unknown, so every arm gets the overall mean.
        self._means = np.full((len(labels), 1), rewards.mean())

    @override
    def build_phases(self, keys: draws.BitsArray, horizon: int) -> list[Phase]:
        return [Phase(first_step=0, sampler=self._sampler, means=self._means)]


class ContextualReplaySampler(RewardSampler):
    """Thins the rows before the strategy chooses, so that each surviving row gets a decision.

    Skipping rows after the choice would favor the contexts in which the chosen arm was common. A repeated
    decision may reuse the step's random numbers, because every arm is matched at the same rate.
    """

    logged_arms: NDArray[np.int16]  # by row
    rewards: NDArray[np.float64]  # by row
    survival_probabilities: NDArray[np.float64]  # by row
    resample: bool  # bootstrap: draw the rows with replacement
    has_contexts = True

    @override
    def sample_row(self, seed: draws.Bits, lanes: LaneState, lane: int) -> int:
        row_count = len(self.logged_arms)
        while lanes.log_cursor[lane] < row_count:
            bits = draws.mix_bits(draws.advance_bits(~lanes.random_key[lane], lanes.log_cursor[lane]))
            row = int(draws.draw_uniform(bits) * row_count) if self.resample else lanes.log_cursor[lane]
            lanes.log_cursor[lane] += 1
            if draws.to_unit_interval(bits) < self.survival_probabilities[row]:
                return row
        return _END_OF_LOG

    @override
    def accepts_arm(self, arm: int, lanes: LaneState) -> bool:
        is_exhausted: bool = lanes.row[0] < 0
        is_match: bool = self.logged_arms[lanes.row[0]] == arm
        return is_exhausted | is_match

    @override
    def sample_reward(
        self, arm: int, mean: float, step: int, seed: draws.Bits, lanes: LaneState, lane: int
    ) -> float:
        has_row = lanes.row[lane] >= 0
        lanes.matched_count[lane] += has_row
        return self.rewards[lanes.row[lane]] if has_row else 0.0


class ContextualReplayEnvironment(ReplayEnvironment):
    """A log for replay with a contextual strategy. `contexts` has shape (row, feature)."""

    _requires_single_lane = True  # a rejected decision restarts the step, which lanes cannot do independently

    def __init__(
        self,
        labels: tuple[str, ...],
        logged_arms: Array,
        rewards: Array,
        survival_probabilities: Array,
        contexts: Array,
        *,
        resample: bool,
    ) -> None:
        super().__init__(labels, logged_arms, rewards, survival_probabilities, resample=False)
        self._context_features = contexts
        self._sampler = ContextualReplaySampler(
            logged_arms=logged_arms.astype(np.int16),
            rewards=rewards,
            survival_probabilities=survival_probabilities,
            resample=resample,
        )
