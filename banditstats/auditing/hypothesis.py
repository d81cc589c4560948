"""A description of the program that may have produced a log."""

import dataclasses
import math
from typing import Literal

from banditstats.strategies import Strategy


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hypothesis:
    """A strategy, the options of `audit`, and the ways in which a program may depart from them.

    Attributes:
        strategy: The strategy that the program implements.
        horizon: The number of plays that the program planned for, or 0 if it did not know.
        ties: The declared tie rule. None accepts any.
        batch: The number of steps between two updates.
        delay: The number of steps by which rewards are late.
        warmup: The number of steps at the start of each run that are not checked.
        tolerance: The largest difference between two scores that count as tied.
        compiled: Whether the strategy is replayed as compiled code.
        clock_offset: The number that is added to t.
        log_base: The base of the logarithm of t.
        clock_counts_rewards: Whether t counts the observed rewards, and not the plays.
        unexplored_arm: The index of an arm that exploration never draws, or "greedy" for the greedy arm.
        clip_floor: The value to which smaller probabilities are raised before they are renormalised.
        minimizes: Whether the program minimizes the reward.
        propensity_source: The propensities by which an importance-weighted strategy divides its rewards.
        reward_perturbation: A relative error in all rewards, to measure the sensitivity to rounding.
    """

    strategy: Strategy
    horizon: float
    ties: str | None
    batch: int
    delay: int
    warmup: int
    tolerance: float
    compiled: bool

    clock_offset: int = 0
    log_base: float = math.e
    clock_counts_rewards: bool = False
    unexplored_arm: int | Literal["greedy"] | None = None
    clip_floor: float = 0.0
    minimizes: bool = False
    propensity_source: Literal["strategy", "log", "none"] = "strategy"
    reward_perturbation: float = 0.0
