"""Strategies that choose by each arm's posterior: Thompson sampling and Bayes-UCB."""

from dataclasses import field
from typing import override

import numpy as np
from numpy.typing import NDArray

from banditstats.errors import validate_beta_prior, validate_float
from banditstats.strategies.base import Strategy
from banditstats.strategies.bounds import compute_beta_upper_quantile, compute_normal_upper_quantile
from banditstats.strategies.definition import Parameters
from banditstats.strategies.posterior import (
    compute_standard_error,
    compute_thompson_probabilities,
    draw_from_posterior,
    needs_forced_play,
    validate_floor,
)
from banditstats.strategies.records import Arm, Round


class _PosteriorStrategy(Strategy):
    """A strategy whose normal model accepts a known standard deviation of the rewards."""

    sd: float | None = field(default=None, kw_only=True)
    known_sd = 0.0  # `sd` as the kernels read it; an instance overrides this class constant
    _reads_pooled_variance = True

    def __post_init__(self) -> None:
        if self.sd is not None:
            object.__setattr__(self, "known_sd", validate_float("sd", self.sd, above=1e-100, below=1e100))

    @override
    def _get_compiled_values(self) -> Parameters:
        # Without `sd`, `known_sd` stays a compile-time constant. A run-time test of it costs 10%.
        values = super()._get_compiled_values()
        if self.sd is None:
            del values["sd"]
            return values
        return values | {"known_sd": self.known_sd}


class Thompson(_PosteriorStrategy):
    """Play the arm with the largest draw from its posterior, and each arm with probability at least `floor`.

    0/1 rewards have a Beta posterior. Other rewards have N(m, s²/n), where s² is the pooled within-arm
    variance, or the arm's own variance if that is over 1 + 8/n times as large.

    Source: Thompson (1933), On the likelihood that one unknown probability exceeds another.

    Limits: With floor=0, weak arms get too little traffic to be estimated. Set a floor to analyze the log.

    Args:
        floor: The minimum probability of each arm, from 0 to the smaller of 0.5 and 1/K.
        prior: The parameters (a, b) of the Beta prior for 0/1 rewards, each at least 0.01.
        sd: The rewards' standard deviation, if known. All rewards then have the posterior N(m, sd²/n).

    Raises:
        InputError: If a parameter is out of range.

    Examples:
        >>> import banditstats as bs
        >>> bs.Thompson(floor=0.05).probabilities(means=[0.03, 0.06], pulls=[100, 400]).round(2)
        array([0.18, 0.82])
    """

    floor: float = 0.0
    prior: tuple[float, float] = (1.0, 1.0)
    needs = ("variance", "binary")

    def __post_init__(self) -> None:
        validate_float("floor", self.floor, at_least=0, at_most=0.5)
        object.__setattr__(self, "prior", validate_beta_prior(self.prior))
        super().__post_init__()

    @override
    def check(self, arms: int, low: float, high: float) -> None:
        validate_floor(self.floor, arms)

    @override
    def score(self, arm: Arm, round: Round) -> float:
        return draw_from_posterior(arm, round, self.prior, self.known_sd)

    @override
    def explore(self, round: Round) -> float:
        return self.floor * round.arms

    @override
    def top_chances(self, arms: Arm, round: Round) -> NDArray[np.float64]:
        return compute_thompson_probabilities(arms, round, self.prior, self.known_sd)


class DiscountedThompson(Thompson):
    """Play the arm with the largest draw from its posterior, with exponentially discounted counts and sums.

    Source: Raj and Kalyani (2017), Taming non-stationary bandits: a Bayesian approach.

    Limits: Its effective window is about 1/(1 − discount) steps, so regret is linear on stationary rewards.

    Args:
        discount: The factor that multiplies all counts and sums at every reward, in (0, 1].
        floor: As in `Thompson`.
        prior: As in `Thompson`.
        sd: As in `Thompson`.

    Raises:
        InputError: If a parameter is out of range.

    Examples:
        >>> import banditstats as bs
        >>> swap = bs.Piecewise({0: bs.Bernoulli([1, 0]), 100: bs.Bernoulli([0, 1])})
        >>> log = bs.simulate_log(swap, bs.DiscountedThompson(0.95), horizon=200, rng=1, compiled=False)
        >>> log.arm[:100].mode()[0], log.arm[100:].mode()[0]
        ('A', 'B')
    """

    discount: float = 0.999
    floor: float = field(default=0.0, kw_only=True)
    prior: tuple[float, float] = field(default=(1.0, 1.0), kw_only=True)
    needs = ("variance", "binary")

    def __post_init__(self) -> None:
        validate_float("discount", self.discount, above=0, at_most=1)
        super().__post_init__()

    @override
    def retention(self) -> float:
        return self.discount


class BayesUCB(_PosteriorStrategy):
    """Play the arm with the largest posterior quantile of order 1 − 1/(t+1), under a flat prior.

    0/1 rewards have a Beta posterior, and other rewards the normal posterior of `Thompson`.

    Source: Kaufmann, Cappé and Garivier (2012), On Bayesian upper confidence bounds for bandit problems.

    Limits: It is deterministic, so its log has no propensities to weight by.

    Args:
        sd: The rewards' standard deviation, if known. All rewards then have the posterior N(m, sd²/n).

    Raises:
        InputError: If `sd` is not a positive number.

    Examples:
        >>> import banditstats as bs
        >>> bs.BayesUCB().scores(means=[0.03, 0.06], pulls=[100, 400]).round(3)
        array([0.115, 0.102])
    """

    needs = ("variance", "binary")

    @override
    def score(self, arm: Arm, round: Round) -> float:
        tail_probability = 1 / (round.t + 1)
        if (not round.binary) | (self.known_sd > 0):
            standard_error = compute_standard_error(arm, round, self.known_sd)
            bound = arm.mean + standard_error * compute_normal_upper_quantile(tail_probability)
            return arm.untried() if needs_forced_play(arm, round, self.known_sd) else bound
        if round.t < 1:  # the quantile of order 0
            return 0.0
        return compute_beta_upper_quantile(
            1 + arm.total, 1 + (arm.pulls - arm.total), tail_probability, arm.is_slow_path
        )
