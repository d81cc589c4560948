"""Index strategies that use the Kullback-Leibler divergence between Bernoulli distributions."""

import math
from typing import override

from banditstats.errors import validate_float
from banditstats.strategies.arithmetic import log
from banditstats.strategies.bounds import compute_bernoulli_kl, compute_kl_upper_bound
from banditstats.strategies.index import IndexStrategy
from banditstats.strategies.records import Arm, Round


class KLUCB(IndexStrategy):
    """Play the arm with the largest q such that n·kl(m, q) ≤ ln t + c·ln ln t.

    kl is the Kullback-Leibler divergence between Bernoulli distributions.

    Source: Garivier and Cappé (2011), The KL-UCB algorithm for bounded stochastic bandits and beyond.

    Limits: Rewards must lie in [0, 1]. Like every deterministic strategy, it sends a whole batch to one arm.

    Args:
        c: The coefficient of the ln ln t term, at least 0.

    Raises:
        InputError: If `c` is out of range.

    Examples:
        >>> import banditstats as bs
        >>> bs.KLUCB().scores(means=[0.03, 0.06], pulls=[100, 400]).round(3)
        array([0.131, 0.111])
    """

    c: float = 0.0
    unit_rewards = True
    needs = ()

    def __post_init__(self) -> None:
        validate_float("c", self.c, at_least=0)

    @override
    def compute_index(self, arm: Arm, round: Round) -> float:
        threshold = max(0.0, log(round.t) + self.c * log(max(log(round.t), 1e-300)))
        return compute_kl_upper_bound(arm.mean, threshold / arm.pulls, arm.is_slow_path)


class IMED(IndexStrategy):
    """Play the arm with the smallest n·kl(m, max m) + ln n.

    kl is the Kullback-Leibler divergence between Bernoulli distributions. The score is the negated index.

    Source: Honda and Takemura (2015), Non-asymptotic analysis of a new bandit algorithm for
    semi-bounded rewards.

    Limits: Rewards must lie in [0, 1]. It is deterministic, so its log has no propensities to weight by.

    Examples:
        >>> import banditstats as bs
        >>> bs.IMED().scores(means=[0.03, 0.06], pulls=[100, 400]).round(3)
        array([-5.573, -5.991])
    """

    unit_rewards = True
    needs = ("best_mean",)

    @override
    def compute_index(self, arm: Arm, round: Round) -> float:
        if (round.best_mean >= 1) & (arm.mean < 1):  # the divergence is infinite
            return -math.inf
        return -(arm.pulls * compute_bernoulli_kl(arm.mean, round.best_mean) + log(arm.pulls))
