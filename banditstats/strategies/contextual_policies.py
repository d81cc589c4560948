"""The built-in contextual strategies: UCB and Thompson sampling, on linear and logistic regressions."""

from typing import override

import numpy as np
from numpy.typing import NDArray

from banditstats.errors import validate_float
from banditstats.strategies.contextual import LinearStrategy, LogisticStrategy, RegressionStrategy
from banditstats.strategies.posterior import compute_normal_draw_probabilities, validate_floor
from banditstats.strategies.records import Arm, Round


def _lacks_estimate(arm: Arm) -> bool:
    """Return whether the arm needs a forced play. A linear model has no standard error until a reward ≠ 0."""
    return (arm.pulls == 0) | (arm.uncertainty == 0)


class _RegressionUCB(RegressionStrategy):
    """The score is the prediction plus `width` standard errors."""

    width: float = 1.0

    def __post_init__(self) -> None:
        validate_float("width", self.width, at_least=0)
        super().__post_init__()

    @override
    def score(self, arm: Arm, round: Round) -> float:
        return arm.untried() if _lacks_estimate(arm) else arm.mean + self.width * arm.uncertainty


class _RegressionThompson(RegressionStrategy):
    """The score is a normal draw around the prediction, with a deviation of `width` standard errors."""

    width: float = 1.0
    floor: float = 0.0

    def __post_init__(self) -> None:
        validate_float("width", self.width, above=0)
        validate_float("floor", self.floor, at_least=0, at_most=0.5)
        super().__post_init__()

    @override
    def check(self, arms: int, low: float, high: float) -> None:
        validate_floor(self.floor, arms)
        super().check(arms, low, high)

    @override
    def score(self, arm: Arm, round: Round) -> float:
        draw = arm.mean + self.width * arm.uncertainty * arm.draw_normal()
        return arm.untried() if _lacks_estimate(arm) else draw

    @override
    def explore(self, round: Round) -> float:
        return self.floor * round.arms

    @override
    @np.errstate(all="ignore")
    def top_chances(self, arms: Arm, round: Round) -> NDArray[np.float64]:
        return compute_normal_draw_probabilities(arms, self.width * arms.uncertainty, _lacks_estimate(arms))


class LinUCB(_RegressionUCB, LinearStrategy):
    """Play the arm with the largest θ·x + width·s·√(x'Px), from a ridge regression for each arm.

    θ and P are the coefficients and the unscaled covariance of the arm's ridge regression on the context x,
    and s is the pooled residual standard deviation.

    Source: Li, Chu, Langford and Schapire (2010), A contextual-bandit approach to personalized news article
    recommendation.

    Limits: It is deterministic, so the arms' contexts do not overlap. Avoid it if you will analyze the log.

    Args:
        width: The exploration bonus in standard errors, at least 0.
        ridge: The L2 penalty on each standardized feature's slope, in [1e-6, 1e12].

    Raises:
        InputError: If a parameter is out of range.

    Examples:
        >>> import banditstats as bs
        >>> environment = bs.Contextual.from_labels({"age": [20, 70]}, ["app", "email"])
        >>> log = bs.simulate_log(environment, bs.LinUCB(), horizon=60, rng=1, compiled=False)
        >>> log.groupby("age").arm.last().tolist()
        ['app', 'email']
    """

    needs = ()


class LinThompson(_RegressionThompson, LinearStrategy):
    """Play the arm with the largest draw from N(θ·x, width²·s²·x'Px), from a ridge regression for each arm.

    θ and P are the coefficients and the unscaled covariance of the arm's ridge regression on the context x,
    and s is the pooled residual standard deviation.

    Source: Agrawal and Goyal (2013), Thompson sampling for contextual bandits with linear payoffs.

    Limits: With floor=0, some contexts almost never get some arms. Set a floor to analyze the log.

    Args:
        width: The factor on the standard deviation of the draws, above 0.
        floor: The minimum probability of each arm, from 0 to the smaller of 0.5 and 1/K.
        ridge: The L2 penalty on each standardized feature's slope, in [1e-6, 1e12].

    Raises:
        InputError: If a parameter is out of range.

    Examples:
        >>> import banditstats as bs
        >>> environment = bs.Contextual.from_labels({"age": [20, 70]}, ["app", "email"])
        >>> log = bs.simulate_log(environment, bs.LinThompson(), horizon=60, rng=1, compiled=False)
        >>> log.groupby("age").arm.last().tolist()
        ['app', 'email']
    """

    width: float = 0.5
    needs = ()


class LogisticUCB(_RegressionUCB, LogisticStrategy):
    """Play the arm with the largest log odds θ·x + width·√(x'Px), from a logistic regression for each arm.

    θ and P are the mean and the covariance of the Laplace approximation to the arm's logistic regression on
    the context x.

    Source: Li, Lu and Zhou (2017), Provably optimal algorithms for generalized linear contextual bandits.

    Limits: It is deterministic, so the arms' contexts do not overlap. Avoid it if you will analyze the log.
    Rewards must lie in [0, 1].

    Args:
        width: The exploration bonus in standard errors, at least 0.
        ridge: The L2 penalty on each standardized feature's slope, in [1e-6, 1e12].

    Raises:
        InputError: If a parameter is out of range.

    Examples:
        >>> import banditstats as bs
        >>> environment = bs.Contextual.from_labels({"age": [20, 70]}, ["app", "email"])
        >>> log = bs.simulate_log(environment, bs.LogisticUCB(), horizon=60, rng=1, compiled=False)
        >>> log.groupby("age").arm.last().tolist()
        ['app', 'email']
    """

    width: float = 1.5
    needs = ()


class LogisticThompson(_RegressionThompson, LogisticStrategy):
    """Play the arm with the largest draw of log odds from N(θ·x, width²·x'Px), from logistic regressions.

    θ and P are the mean and the covariance of the Laplace approximation to the arm's logistic regression on
    the context x.

    Source: Chapelle and Li (2011), An empirical evaluation of Thompson sampling.

    Limits: With floor=0, some contexts almost never get some arms. Set a floor to analyze the log.
    Rewards must lie in [0, 1].

    Args:
        width: The factor on the standard deviation of the draws, above 0.
        floor: The minimum probability of each arm, from 0 to the smaller of 0.5 and 1/K.
        ridge: The L2 penalty on each standardized feature's slope, in [1e-6, 1e12].

    Raises:
        InputError: If a parameter is out of range.

    Examples:
        >>> import banditstats as bs
        >>> environment = bs.Contextual.from_labels({"age": [20, 70]}, ["app", "email"])
        >>> log = bs.simulate_log(environment, bs.LogisticThompson(), horizon=60, rng=1, compiled=False)
        >>> log.groupby("age").arm.last().tolist()
        ['app', 'email']
    """

    width: float = 0.7
    needs = ()
