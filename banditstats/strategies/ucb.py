"""Upper confidence bound (UCB) strategies whose bounds have a closed form."""

import math
from typing import override

from banditstats.errors import InputError, validate_float, validate_int
from banditstats.strategies.arithmetic import ceil, exp, floor, log, sqrt
from banditstats.strategies.index import IndexStrategy
from banditstats.strategies.records import Arm, Round


class UCB1(IndexStrategy):
    """Play the arm with the largest m + c·√(ln t / n).

    Source: Auer, Cesa-Bianchi and Fischer (2002), Finite-time analysis of the multiarmed bandit problem.

    Limits: The default `c` suits rewards that span [0, 1]. On click rates it explores far too long.

    Args:
        c: The exploration coefficient, at least 0.

    Raises:
        InputError: If `c` is out of range.

    Examples:
        >>> import banditstats as bs
        >>> bs.UCB1().scores(means=[0.03, 0.06], pulls=[100, 400]).round(3)
        array([0.383, 0.236])
    """

    c: float = math.sqrt(2)
    needs = ()
    _never_scores_nan = True
    _reads_inverse_sqrt_pulls = True

    def __post_init__(self) -> None:
        validate_float("c", self.c, at_least=0)

    @override
    def compute_index(self, arm: Arm, round: Round) -> float:
        return arm.mean + self.c * sqrt(log(round.t)) * arm.get_inverse_sqrt_pulls()


class UCB2(IndexStrategy):
    """Play the arm with the largest m + √((1+α)·ln(e·t/n) / (2n)), until n is the next ⌈(1+α)^r⌉.

    The plays up to each such value are an epoch. An arm's memory is the n at which its epoch ends.

    Source: Auer, Cesa-Bianchi and Fischer (2002), Finite-time analysis of the multiarmed bandit problem.

    Limits: It stays with one arm for long epochs. Avoid it on nonstationary rewards, or ones far from [0, 1].

    Args:
        alpha: The growth rate α of the epochs, in [1e-6, 1].

    Raises:
        InputError: If `alpha` is out of range.

    Examples:
        >>> import banditstats as bs
        >>> bs.UCB2().scores(means=[0.03, 0.06], pulls=[107, 400], memory=[107, 406]).round(3)
        array([0.145,   inf])
    """

    alpha: float = 0.1
    needs = ()

    def __post_init__(self) -> None:
        validate_float("alpha", self.alpha, at_least=1e-6, at_most=1)

    @override
    def compute_index(self, arm: Arm, round: Round) -> float:
        bonus = sqrt((1 + self.alpha) * (1 + log(round.t / arm.pulls)) / (2 * arm.pulls))
        return math.inf if arm.plays < arm.memory else arm.mean + bonus

    @override
    def remember(self, arm: Arm, round: Round, reward: float, propensity: float) -> float:
        # The tolerances stop rounding errors from moving an exact power of 1 + α past an integer.
        log_growth = log(1 + self.alpha)
        epoch = floor(log(max(arm.pulls - 1, 0.5)) * (1 / log_growth) + 1e-9) + 1
        return ceil(exp(epoch * log_growth) * (1 - 1e-13))


class UCB1Tuned(IndexStrategy):
    """Play the arm with the largest m + √(ln t / n · min(1/4, variance + √(2 ln t / n))).

    Source: Auer, Cesa-Bianchi and Fischer (2002), Finite-time analysis of the multiarmed bandit problem.

    Limits: Rewards must lie in [0, 1]. It does well empirically, but has no proven regret bound.

    Examples:
        >>> import banditstats as bs
        >>> bs.UCB1Tuned().scores(means=[0.03, 0.06], pulls=[100, 400]).round(3)
        array([0.155, 0.12 ])
    """

    unit_rewards = True
    needs = ("variance",)

    @override
    def compute_index(self, arm: Arm, round: Round) -> float:
        log_time_per_pull = log(round.t) / arm.pulls
        variance_bound = min(0.25, arm.variance + sqrt(2 * log_time_per_pull))
        return arm.mean + sqrt(log_time_per_pull * variance_bound)


class UCB1Normal(IndexStrategy):
    """Play any arm with n < ⌈8 ln(t+1)⌉, else the one with the largest m + √(16·s²·ln t / n).

    s² is the unbiased sample variance of the arm's rewards.

    Source: Auer, Cesa-Bianchi and Fischer (2002), Finite-time analysis of the multiarmed bandit problem.

    Limits: Avoid it on rare events. An arm with only zeros has s² = 0, and so no exploration bonus.

    Examples:
        >>> import banditstats as bs
        >>> bs.UCB1Normal().scores(means=[5, 7], pulls=[100, 400], variances=[4, 4]).round(3)
        array([7.004, 7.998])
    """

    needs = ("variance",)

    @override
    def compute_index(self, arm: Arm, round: Round) -> float:
        if round.t < round.arms:  # the untried arms go first
            return arm.mean
        if arm.plays < 8 * log(round.t + 1):
            return math.inf
        if arm.pulls > 1:
            return arm.mean + sqrt(16 * arm.variance * log(round.t) / (arm.pulls - 1))
        return arm.untried()


class MOSS(IndexStrategy):
    """Play the arm with the largest m + √(max(0, ln(T/(K·n))) / n), where T is the horizon.

    If the horizon is unknown, T = t.

    Source: Audibert and Bubeck (2009), Minimax policies for adversarial and stochastic bandits.

    Limits: Exploration has ended by the horizon, so avoid it if the run may continue past that.

    Examples:
        >>> import banditstats as bs
        >>> bs.MOSS().scores(means=[0.03, 0.06], pulls=[100, 400], horizon=1_000).round(3)
        array([0.157, 0.084])
    """

    needs = ()

    @override
    def compute_index(self, arm: Arm, round: Round) -> float:
        return arm.mean + sqrt(max(0.0, log(round.horizon / (round.arms * arm.pulls))) / arm.pulls)


def _compute_nonstationary_index(arm: Arm, round: Round, c: float) -> float:
    """Return the UCB1 index with the discounted or windowed number of rewards in place of t."""
    return arm.mean + c * sqrt(log(round.pulls) / arm.pulls)


class DiscountedUCB(IndexStrategy):
    """Play the arm with the largest m + c·√(ln Σn / n), with exponentially discounted counts and sums.

    Source: Garivier and Moulines (2011), On upper-confidence bound policies for switching bandit problems.

    Limits: Its effective window is about 1/(1 − discount) steps, so regret is linear on stationary rewards.

    Args:
        discount: The factor that multiplies all counts and sums at every reward, in (0, 1].
        c: The exploration coefficient, at least 0.

    Raises:
        InputError: If a parameter is out of range.

    Examples:
        >>> import banditstats as bs
        >>> bs.DiscountedUCB().scores(means=[0.03, 0.06], pulls=[100, 400]).round(3)
        array([0.155, 0.122])
    """

    discount: float = 0.999
    c: float = 0.5
    needs = ()

    def __post_init__(self) -> None:
        validate_float("discount", self.discount, above=0, at_most=1)
        validate_float("c", self.c, at_least=0)

    @override
    def retention(self) -> float:
        return self.discount

    @override
    def compute_index(self, arm: Arm, round: Round) -> float:
        return _compute_nonstationary_index(arm, round, self.c)


class SlidingWindowUCB(IndexStrategy):
    """Play the arm with the largest m + c·√(ln Σn / n), with counts and sums over the last `window` rewards.

    Source: Garivier and Moulines (2011), On upper-confidence bound policies for switching bandit problems.

    Limits: It explores every arm again in each window, so regret is linear on stationary rewards.

    Args:
        window: The number of rewards kept over all arms: more than K, and at most 10,000,000.
        c: The exploration coefficient, at least 0.

    Raises:
        InputError: If a parameter is out of range.

    Examples:
        >>> import banditstats as bs
        >>> bs.SlidingWindowUCB(window=500).scores(means=[0.03, 0.06], pulls=[100, 400]).round(3)
        array([0.155, 0.122])
    """

    window: int
    c: float = 0.5
    needs = ()

    def __post_init__(self) -> None:
        validate_int("window", self.window, at_least=2, at_most=10_000_000)
        validate_float("c", self.c, at_least=0)

    @override
    def check(self, arms: int, low: float, high: float) -> None:
        if self.window <= arms:
            raise InputError(
                f"{self!r} would make only forced plays with {arms} arms. Increase window well above {arms}."
            )

    @override
    def recall_window(self) -> int:
        return int(self.window)

    @override
    def compute_index(self, arm: Arm, round: Round) -> float:
        return _compute_nonstationary_index(arm, round, self.c)
