"""Reward samplers: the part of an environment that is compiled into the engine's loop.

A lane is one of the repetitions that the engine steps together.
"""

from typing import ClassVar, Protocol, override

import numpy as np
from numpy.typing import NDArray

from banditstats.arrays import Array
from banditstats.strategies import draws
from banditstats.strategies.arithmetic import exp
from banditstats.strategies.definition import Definition, hook
from banditstats.strategies.records import Luck

MAX_MAGNITUDE = 1e100  # of means, standard deviations and rewards, so that sums of squares stay finite


class LaneState(Protocol):
    """The per-repetition engine state that samplers use. Each array has shape (lane,)."""

    random_key: Array
    row: Array  # the index of the current context
    noise: Array  # the noise term of the current reward
    has_drawn: Array
    max_true_mean: Array  # over the arms
    min_true_mean: Array
    log_cursor: Array  # in a replay, the index of the next logged row
    matched_count: Array  # in a replay, the number of plays that a logged row has matched


class ArmState(Protocol):
    """The per-arm engine state that samplers use."""

    true_mean: Array  # shape (lane,)


class ArmStates(Protocol):
    """An `ArmState` for each arm."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> ArmState: ...


class RewardSampler(Definition):
    """Draws one reward for one play. All strategies get the same seeds: common random numbers."""

    is_binary: ClassVar[bool] = False  # whether every reward is 0 or 1
    has_noise: ClassVar[bool] = False  # whether rewards have a noise term, which is drawn in a separate pass
    updates_means: ClassVar[bool] = False  # whether the true means are updated at every step
    needs_validation: ClassVar[bool] = (
        False  # whether means and rewards must be validated against the support
    )
    has_contexts: ClassVar[bool] = False  # whether each step has a row of contexts

    @hook
    def sample_row(self, seed: draws.Bits, lanes: LaneState, lane: int) -> int:
        """Return the row index of the lane's next context."""
        return 0

    @hook
    def accepts_arm(self, arm: int, lanes: LaneState) -> bool:
        """Return whether a single lane's choice is accepted. If not, the step restarts with the next row."""
        return True

    @hook
    def update_means(self, arms: ArmStates, lanes: LaneState, step: int) -> None:
        """Set each arm's `true_mean` for `step`, and each lane's `max_true_mean` and `min_true_mean`."""

    @hook
    def is_in_support(self, value: float, binary: bool) -> bool:
        """Return whether `value` is in the support, which is {0, 1} if `binary` is set."""
        return True

    @hook
    def sample_noise(self, seed: draws.Bits) -> float:
        """Return the reward's noise term, in a separate pass that vectorizes as it has no lookup by arm."""
        return 0.0

    @hook
    def sample_reward(
        self, arm: int, mean: float, step: int, seed: draws.Bits, lanes: LaneState, lane: int
    ) -> float:
        """Return the reward for playing `arm`, whose expected reward is `mean`."""
        return mean


class BernoulliSampler(RewardSampler):
    """Rewards of 0 or 1."""

    is_binary = True

    @override
    def sample_reward(
        self, arm: int, mean: float, step: int, seed: draws.Bits, lanes: LaneState, lane: int
    ) -> float:
        return 1.0 if draws.draw_uniform(seed) < mean else 0.0


class GaussianSampler(RewardSampler):
    """Normal rewards."""

    sd: NDArray[np.float64]  # by arm
    has_noise = True

    @override
    def sample_noise(self, seed: draws.Bits) -> float:
        return draws.draw_normal(seed)

    @override
    def sample_reward(
        self, arm: int, mean: float, step: int, seed: draws.Bits, lanes: LaneState, lane: int
    ) -> float:
        deviation: float = self.sd[arm] * lanes.noise[lane]
        return mean + deviation


class RevenueSampler(RewardSampler):
    """Zero-inflated lognormal rewards."""

    amounts: NDArray[np.float64]  # by arm, the mean of a nonzero reward
    sigma: float  # the standard deviation of its logarithm
    has_noise = True

    @override
    def sample_noise(self, seed: draws.Bits) -> float:
        # A lognormal factor with mean 1. The stream's first position decides whether there is a purchase.
        return exp(self.sigma * (draws.draw_normal(draws.advance_bits(seed, 1)) - self.sigma / 2))

    @override
    def sample_reward(
        self, arm: int, mean: float, step: int, seed: draws.Bits, lanes: LaneState, lane: int
    ) -> float:
        amount = self.amounts[arm]
        is_purchase = draws.draw_uniform(seed) * amount < mean  # the purchase rate is mean / amount
        return amount * lanes.noise[lane] if is_purchase else 0.0


class TableSampler(RewardSampler):
    """Rewards that are fixed in advance."""

    table: NDArray[np.float64]  # shape (step, arm)

    @override
    def sample_reward(
        self, arm: int, mean: float, step: int, seed: draws.Bits, lanes: LaneState, lane: int
    ) -> float:
        reward: float = self.table[step, arm]
        return reward


class BinaryTableSampler(TableSampler):
    """A `TableSampler` of 0/1 rewards. The flag is a compile-time constant, so it needs its own class."""

    is_binary = True


class CustomEnvironment(Protocol):
    """The members of a user-defined `Environment` that its sampler uses."""

    steady: bool
    binary: bool
    support: tuple[float, float]

    def mean(self, arm: int, step: int) -> float:
        """Return the expected reward of `arm` at `step`."""

    def reward(self, arm: int, mean: float, luck: Luck) -> float:
        """Return one reward with the expectation `mean`."""


class CustomSampler(RewardSampler):
    """Rewards from a user-defined environment whose means are stationary."""

    environment: CustomEnvironment
    support: tuple[float, float]
    needs_validation = True

    @override
    def sample_reward(
        self, arm: int, mean: float, step: int, seed: draws.Bits, lanes: LaneState, lane: int
    ) -> float:
        luck = Luck(seed=draws.mix_bits(seed), is_slow_path=True, has_drawn=lanes.has_drawn, lane=-1)
        return self.environment.reward(arm, mean, luck)

    @override
    def is_in_support(self, value: float, binary: bool) -> bool:
        is_in_range = (self.support[0] <= value) & (value <= self.support[1]) & (abs(value) < MAX_MAGNITUDE)
        return (value == 0) | (value == 1) if binary else is_in_range


class NonstationaryCustomSampler(CustomSampler):
    """Rewards from a user-defined environment whose means depend on the step."""

    updates_means = True

    @override
    def update_means(self, arms: ArmStates, lanes: LaneState, step: int) -> None:
        max_mean = -np.inf
        min_mean = np.inf
        for arm in range(len(arms)):
            true_mean = self.environment.mean(arm, step)
            # NumPy's functions propagate NaN, so that validating the extremes validates every arm.
            max_mean = np.maximum(max_mean, true_mean)
            min_mean = np.minimum(min_mean, true_mean)
            for lane in range(len(lanes.random_key)):
                arms[arm].true_mean[lane] = true_mean
        for lane in range(len(lanes.random_key)):
            lanes.max_true_mean[lane] = max_mean
            lanes.min_true_mean[lane] = min_mean


class BinaryCustomSampler(CustomSampler):
    """0/1 rewards from a user-defined environment whose means are stationary."""

    is_binary = True


class BinaryNonstationaryCustomSampler(NonstationaryCustomSampler):
    """0/1 rewards from a user-defined environment whose means depend on the step."""

    is_binary = True


def create_custom_sampler(environment: CustomEnvironment) -> RewardSampler:
    """Return the sampler that calls the `mean` and `reward` methods of `environment`."""
    sampler_class: type[CustomSampler]
    if environment.steady:
        sampler_class = BinaryCustomSampler if environment.binary else CustomSampler
    else:
        sampler_class = BinaryNonstationaryCustomSampler if environment.binary else NonstationaryCustomSampler
    return sampler_class(environment=environment, support=environment.support)
