"""Strategies for best-arm identification, which minimize the probability of error and not regret."""

import math
from typing import NamedTuple, override

import numpy as np
from numpy.typing import NDArray

from banditstats.arrays import Array
from banditstats.errors import validate_float
from banditstats.strategies.arithmetic import ceil, exp, floor, log
from banditstats.strategies.base import Strategy
from banditstats.strategies.posterior import (
    compute_standard_error,
    compute_thompson_probabilities,
    draw_from_posterior,
    needs_forced_play,
)
from banditstats.strategies.records import FORCED_SCORE_THRESHOLD, Arm, Round

_FLAT_PRIOR = (1.0, 1.0)
_UNKNOWN_SD = 0.0
_ROUNDING_TOLERANCE = 1e-9  # stops rounding errors from moving an exact integer across `ceil` or `floor`


class Leader(NamedTuple):
    """The arm with the largest posterior draw so far in a sweep, with its posterior mean and variance."""

    draw: float = -math.inf
    position: float = 0.0
    mean: float = 0.0
    variance: float = 0.0
    uniform_draw: float = 0.0  # below β the leader is played, and otherwise its challenger


def _compute_beta_moments(arm: Arm) -> tuple[float, float]:
    mean = (1 + arm.total) / (2 + arm.pulls)
    return mean, mean * (1 - mean) / (3 + arm.pulls)


def _compute_posterior_moments(arm: Arm, round: Round) -> tuple[float, float]:
    """Return the mean and the variance of the arm's posterior."""
    if round.binary:
        return _compute_beta_moments(arm)
    return arm.mean, compute_standard_error(arm, round, _UNKNOWN_SD) ** 2


def _compute_z_distance[Value: (float, Array)](lead: Value, variance: Value) -> Value:
    """Return the leader's `lead` over an arm in standard errors, or 0 if the lead is negative."""
    distance: Value = np.maximum(lead, 0.0) / np.sqrt(variance)
    return distance


class TopTwoThompson(Strategy):
    """Play the Thompson sampling leader with probability β, and otherwise its closest challenger.

    The challenger is the arm whose posterior mean trails the leader's by the fewest standard errors. Russo's
    rule, to resample until another arm leads, takes exponentially many draws as the posteriors concentrate.

    Source: Russo (2016), Simple Bayesian algorithms for best arm identification. The challenger is that of
    T3C, by Shang, de Heide, Ménard, Kaufmann and Valko (2020).

    Limits: A fraction 1 − β of the traffic goes to suboptimal arms, so regret is linear.

    Args:
        beta: The probability β of playing the leader, in (0, 1].

    Raises:
        InputError: If `beta` is out of range.

    Examples:
        >>> import banditstats as bs
        >>> bs.TopTwoThompson().probabilities(means=[0.1, 0.4, 0.7], pulls=[200, 200, 200]).round(2)
        array([0. , 0.5, 0.5])
    """

    beta: float = 0.5
    needs = ("variance", "binary")
    run_memory = Leader()
    _reads_pooled_variance = True

    def __post_init__(self) -> None:
        validate_float("beta", self.beta, above=0, at_most=1)

    @override
    def begin_sweep(self, round: Round) -> Leader:
        return Leader(draw=-math.inf, position=0.0, mean=0.0, variance=0.0, uniform_draw=0.0)

    @override
    def visit_arm(self, arm: Arm, round: Round) -> Leader:
        draw = draw_from_posterior(arm, round, _FLAT_PRIOR, _UNKNOWN_SD)
        mean, variance = (
            _compute_posterior_moments(arm, round) if not draw > FORCED_SCORE_THRESHOLD else (0.0, 0.0)
        )
        candidate = Leader(
            draw=draw,
            position=float(arm.position),
            mean=mean,
            variance=variance,
            uniform_draw=arm.draw_uniform(),
        )
        leader: Leader = round.memory
        return leader if draw <= leader.draw else candidate  # a NaN draw propagates, and triggers the retry

    @override
    def score(self, arm: Arm, round: Round) -> float:
        leader: Leader = round.memory
        if leader.draw > FORCED_SCORE_THRESHOLD:
            return arm.untried() if needs_forced_play(arm, round, _UNKNOWN_SD) else 0.0
        if arm.position == leader.position:
            return 1.0 if leader.uniform_draw < self.beta else -math.inf
        mean, variance = _compute_posterior_moments(arm, round)
        # `top_chances` splits ties evenly, so they must be broken at random even with ties="first".
        jitter: float = 1e-9 * arm.draw_uniform()
        return jitter - _compute_z_distance(leader.mean - mean, leader.variance + variance)

    @override
    @np.errstate(all="ignore")
    def top_chances(self, arms: Arm, round: Round) -> NDArray[np.float64]:
        leader_probabilities = compute_thompson_probabilities(arms, round, _FLAT_PRIOR, _UNKNOWN_SD)
        means, variances = map(np.asarray, _compute_posterior_moments(arms, round))
        probabilities = self.beta * leader_probabilities
        for leader in range(leader_probabilities.shape[-1]):
            distances = _compute_z_distance(means[:, [leader]] - means, variances[:, [leader]] + variances)
            distances[:, leader] = np.inf
            is_challenger = distances == distances.min(axis=-1, keepdims=True)
            challenge_probability = (1 - self.beta) * leader_probabilities[:, [leader]]
            probabilities += challenge_probability * is_challenger / is_challenger.sum(axis=-1, keepdims=True)
        if round.binary:
            return probabilities
        has_forced_arm = np.any(needs_forced_play(arms, round, _UNKNOWN_SD), axis=-1, keepdims=True)
        return np.where(has_forced_arm, leader_probabilities, probabilities)


class WorstArm(NamedTuple):
    """The arm with the smallest mean so far in a sweep."""

    mean: float = math.inf
    tie_breaker: float = 0.0
    position: float = 0.0


class SuccessiveHalving(Strategy):
    """Play the arms in rotation, and eliminate the worse half after each of ⌈log₂ K⌉ equal stages.

    Arms are ranked by the mean of all their rewards so far. An agent needs `horizon`, after which one arm
    remains.

    Source: Karnin, Koren and Somekh (2013), Almost optimal exploration in multi-armed bandits.

    Limits: Avoid it if the reward earned during the test matters, or on nonstationary rewards: an eliminated
    arm is never played again.

    Examples:
        >>> import banditstats as bs
        >>> bs.SuccessiveHalving().probabilities(means=[0.1, 0.4, 0.2, 0.3], pulls=[25] * 4, horizon=200)
        array([0. , 0.5, 0. , 0.5])
    """

    needs = ("horizon",)
    run_memory = WorstArm()

    def count_survivors(self, round: Round) -> float:
        """Return the number of arms that the current stage keeps."""
        stage_count = ceil(log(round.all_arms) / log(2.0) - _ROUNDING_TOLERANCE)
        # Stages count rewards and not plays, so that no arm is eliminated while its rewards are pending.
        completed_stages = floor(round.pulls * stage_count / round.horizon + _ROUNDING_TOLERANCE)
        return ceil(round.all_arms * exp(-completed_stages * log(2.0)) - _ROUNDING_TOLERANCE)

    @override
    def wants_sweep(self, round: Round, done: int) -> bool:
        return round.arms > max(self.count_survivors(round), 1.0)  # each sweep eliminates one arm

    @override
    def begin_sweep(self, round: Round) -> WorstArm:
        return WorstArm(mean=math.inf, tie_breaker=0.0, position=0.0)

    @override
    def visit_arm(self, arm: Arm, round: Round) -> WorstArm:
        candidate = WorstArm(mean=arm.mean, tie_breaker=arm.draw_uniform(), position=float(arm.position))
        worst: WorstArm = round.memory
        is_worse = candidate.mean < worst.mean
        loses_tie = (candidate.mean == worst.mean) & (candidate.tie_breaker < worst.tie_breaker)
        return candidate if is_worse | loses_tie else worst

    @override
    def stays_on(self, arm: Arm, round: Round) -> bool:
        worst: WorstArm = round.memory
        return arm.position != worst.position

    @override
    def score(self, arm: Arm, round: Round) -> float:
        return -arm.plays
