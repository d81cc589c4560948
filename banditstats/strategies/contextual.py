"""The base classes of contextual strategies, which fit one regression for each arm on the context x.

An arm's coefficients have a normal posterior with mean θ and covariance P. The engine stores and updates
both, and these classes define the likelihood.
"""

from dataclasses import field
from typing import ClassVar, override

import numpy as np
from numpy.typing import NDArray

from banditstats.errors import validate_float
from banditstats.strategies.arithmetic import exp
from banditstats.strategies.base import Strategy
from banditstats.strategies.definition import hook

_MAX_NEWTON_ITERATIONS = 50
_NEWTON_TOLERANCE = 1e-4  # in log odds


class RegressionStrategy(Strategy):
    """A strategy with a Bayesian regression for each arm, updated after every reward."""

    ridge: float = field(default=1.0, kw_only=True)
    intercept_penalty: ClassVar[float]
    _is_contextual = True

    def __post_init__(self) -> None:
        validate_float("ridge", self.ridge, at_least=1e-6, at_most=1e12)

    def get_penalties(self, feature_count: int) -> NDArray[np.float64]:
        """Return the prior precision of each coefficient. The intercept is the first feature."""
        return np.append(self.intercept_penalty, np.full(feature_count - 1, self.ridge))

    @hook
    def compute_update_factors(self, mean: float, variance: float, reward: float) -> tuple[float, float]:
        """Return the factors (g, h) of the rank-one update θ += g·Px and P -= h·Pxx'P.

        Args:
            mean: The prediction θ·x before the update.
            variance: Its unscaled variance x'Px.
            reward: The observed reward.
        """
        raise NotImplementedError

    @hook
    def estimate_noise_variance(self, residual_sum_of_squares: float, pulls: float) -> float:
        """Return the factor that scales x'Px to the variance of a prediction.

        Args:
            residual_sum_of_squares: Of the current fits of all arms, including the ridge penalties.
            pulls: The number of rewards of all arms.
        """
        raise NotImplementedError


class LinearStrategy(RegressionStrategy):
    """The base class of strategies on a ridge regression for each arm. Subclass it and implement `score`.

    `arm.mean` is the prediction for the current context. `arm.uncertainty` is its standard error, from the
    residual variance pooled over all arms.

    Args:
        ridge: The L2 penalty on each standardized feature's slope, in [1e-6, 1e12]. The intercept is
            practically unpenalized.

    Raises:
        InputError: If `ridge` is out of range.

    Examples:
        >>> import banditstats as bs
        >>> class LinGreedy(bs.LinearStrategy):
        ...     def score(self, arm, round):
        ...         return arm.mean if arm.pulls >= 10 else arm.untried()
        >>> environment = bs.Contextual.from_labels({"age": [20, 70]}, ["app", "email"])
        >>> log = bs.simulate_log(environment, LinGreedy(), horizon=50, rng=1, compiled=False)
        >>> print(log.reward[20:].mean())
        1.0
    """

    intercept_penalty = 1e-6  # so that adding a constant to all rewards changes nothing

    @override
    def compute_update_factors(self, mean: float, variance: float, reward: float) -> tuple[float, float]:
        covariance_factor = 1 / (1 + variance)  # the Sherman-Morrison formula
        return (reward - mean) * covariance_factor, covariance_factor

    @override
    def estimate_noise_variance(self, residual_sum_of_squares: float, pulls: float) -> float:
        return residual_sum_of_squares / max(pulls, 1.0)


class LogisticStrategy(RegressionStrategy):
    """The base class of strategies on a logistic regression for each arm. Subclass it and implement `score`.

    Rewards must lie in [0, 1]. `arm.mean` is the predicted log odds for the current context, and
    `arm.uncertainty` its standard error.

    Args:
        ridge: The L2 penalty on each standardized feature's slope, in [1e-6, 1e12].

    Raises:
        InputError: If `ridge` is out of range.

    Examples:
        >>> import banditstats as bs
        >>> class LogisticGreedy(bs.LogisticStrategy):
        ...     def score(self, arm, round):
        ...         return arm.mean if arm.pulls >= 10 else arm.untried()
        >>> environment = bs.Contextual.from_labels({"age": [20, 70]}, ["app", "email"])
        >>> log = bs.simulate_log(environment, LogisticGreedy(), horizon=50, rng=1, compiled=False)
        >>> print(log.reward[20:].mean())
        1.0
    """

    unit_rewards = True
    intercept_penalty = 0.1

    @override
    def compute_update_factors(self, mean: float, variance: float, reward: float) -> tuple[float, float]:
        # The Laplace approximation, at the mode of the previous posterior times the reward's likelihood.
        # Newton's method cannot overshoot if it starts from the feasible log odds nearest to 0.
        log_odds = min(max(0.0, mean + variance * (reward - 1)), mean + variance * reward)
        rate = 0.5
        for _ in range(_MAX_NEWTON_ITERATIONS):
            rate = 1 / (1 + exp(-log_odds))
            step = (mean + variance * (reward - rate) - log_odds) / (1 + variance * rate * (1 - rate))
            log_odds = log_odds + step
            rate = rate + step * rate * (1 - rate)
            if abs(step) < _NEWTON_TOLERANCE:
                break
        return reward - rate, rate * (1 - rate) / (1 + variance * rate * (1 - rate))

    @override
    def estimate_noise_variance(self, residual_sum_of_squares: float, pulls: float) -> float:
        return 1.0
