"""Environments that draw their rewards from parametric distributions."""

from collections.abc import Mapping, Sequence
from typing import override

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import betaincinv, ndtri

from banditstats.environments.arm_values import broadcast_to_arms, parse_arm_values
from banditstats.environments.base import REAL_SUPPORT, Environment, Phase, generate_arm_labels
from banditstats.environments.samplers import (
    MAX_MAGNITUDE,
    BernoulliSampler,
    GaussianSampler,
    RevenueSampler,
    RewardSampler,
)
from banditstats.errors import MAX_ARMS, InputError, validate_beta_prior, validate_float, validate_int
from banditstats.strategies import draws

PerArmValues = Mapping[str, float] | Mapping[int, float] | Sequence[float] | NDArray[np.float64]


class StationaryEnvironment(Environment):
    """Arms whose means are the same at every step and in every repetition."""

    steady = True

    def __init__(self, labels: tuple[str, ...], means: NDArray[np.float64], sampler: RewardSampler) -> None:
        self.arms = labels
        self.means = means
        self._sampler = sampler

    @override
    def build_phases(self, keys: draws.BitsArray, horizon: int) -> list[Phase]:
        return [Phase(first_step=0, sampler=self._sampler, means=self.means[:, None])]

    @override
    def get_fixed_means(self) -> NDArray[np.float64]:
        return self.means

    def _format_by_arm(self, values: NDArray[np.float64]) -> str:
        return repr(dict(zip(self.labels, values.tolist(), strict=True)))


class Bernoulli(StationaryEnvironment):
    """Rewards of 0 or 1, such as clicks.

    Args:
        means: Each arm's success probability, as a list or as a dict by arm label.

    Raises:
        InputError: If a rate is outside [0, 1], or there are not 2 to 1,000 arms.

    Examples:
        >>> import banditstats as bs
        >>> bs.Bernoulli([0.02, 0.05])
        Bernoulli({'A': 0.02, 'B': 0.05})
    """

    def __init__(self, means: PerArmValues) -> None:
        labels, rates = parse_arm_values("rate", means, at_least=0, at_most=1)
        super().__init__(labels, rates, BernoulliSampler())

    def __repr__(self) -> str:
        return f"Bernoulli({self._format_by_arm(self.means)})"


class Gaussian(StationaryEnvironment):
    """Normal rewards.

    Args:
        means: Each arm's mean, as a list or as a dict by arm label.
        sd: The standard deviation of the rewards: one number, or one for each arm.

    Raises:
        InputError: If a value is out of range, or `sd` does not match the arms.

    Examples:
        >>> import banditstats as bs
        >>> bs.Gaussian({"old": 10, "new": 11}, sd=2)
        Gaussian({'old': 10.0, 'new': 11.0}, sd=[2.0, 2.0])
    """

    support = REAL_SUPPORT
    binary = False

    def __init__(self, means: PerArmValues, sd: float | PerArmValues = 1.0) -> None:
        labels, true_means = parse_arm_values("mean", means, above=-MAX_MAGNITUDE, below=MAX_MAGNITUDE)
        self.sd = broadcast_to_arms("sd", sd, labels, at_least=0, below=MAX_MAGNITUDE)
        self.max_reward_sd = self.sd.max()
        super().__init__(labels, true_means, GaussianSampler(sd=self.sd))

    def __repr__(self) -> str:
        return f"Gaussian({self._format_by_arm(self.means)}, sd={self.sd.tolist()})"


class Revenue(StationaryEnvironment):
    """Zero-inflated lognormal rewards: a visitor buys at the arm's rate, and pays a lognormal amount.

    Args:
        rates: Each arm's purchase probability, as a list or as a dict by arm label.
        amount: The mean of a purchase, above 0: one number, or one for each arm.
        sigma: The standard deviation of a purchase's logarithm, in [0, 5].

    Raises:
        InputError: If a value is out of range, or `amount` does not match the arms.

    Examples:
        >>> import banditstats as bs
        >>> bs.Revenue([0.02, 0.03], amount=[50, 40]).means
        array([1. , 1.2])
    """

    support = (0.0, np.inf)
    binary = False

    def __init__(self, rates: PerArmValues, amount: float | PerArmValues = 50.0, sigma: float = 1.0) -> None:
        labels, self.rates = parse_arm_values("rate", rates, at_least=0, at_most=1)
        self.amount = broadcast_to_arms("amount", amount, labels, above=0, below=MAX_MAGNITUDE)
        self.sigma = validate_float("sigma", sigma, at_least=0, at_most=5)
        sampler = RevenueSampler(amounts=self.amount, sigma=self.sigma)
        super().__init__(labels, self.rates * self.amount, sampler)
        variances = self.means * (self.amount * np.exp(self.sigma**2) - self.means)
        self.max_reward_sd = np.sqrt(variances).max()

    def __repr__(self) -> str:
        rates = self._format_by_arm(self.rates)
        return f"Revenue({rates}, amount={self.amount.tolist()}, sigma={self.sigma})"


def _draw_prior_quantiles(keys: draws.BitsArray, arm_count: int) -> NDArray[np.float64]:
    """Return uniform draws of shape (arm, repetition). Inverted keys give them their own stream."""
    seeds = draws.advance_bits(draws.mix_bits(~keys), np.arange(arm_count)[:, None])
    return np.asarray(draws.draw_uniform(seeds))  # type: ignore[arg-type]  # it is elementwise


class RandomBernoulli(Environment):
    """Rewards of 0 or 1, with rates that each repetition draws from a Beta prior. Mean regret is Bayesian.

    Args:
        arms: The number of arms, from 2 to 1,000.
        prior: The parameters (a, b) of the Beta distribution, each at least 0.01.

    Raises:
        InputError: If a parameter is out of range.

    Examples:
        >>> import banditstats as bs
        >>> bs.RandomBernoulli(3, prior=(2, 38)).labels
        ('A', 'B', 'C')
    """

    def __init__(self, arms: int, prior: tuple[float, float] = (1.0, 1.0)) -> None:
        self.arms = generate_arm_labels(validate_int("arms", arms, at_least=2, at_most=MAX_ARMS))
        self.prior = validate_beta_prior(prior)

    @override
    def build_phases(self, keys: draws.BitsArray, horizon: int) -> list[Phase]:
        rates = betaincinv(*self.prior, _draw_prior_quantiles(keys, len(self.labels)))
        return [Phase(first_step=0, sampler=BernoulliSampler(), means=rates)]

    def __repr__(self) -> str:
        return f"RandomBernoulli({len(self.labels)}, prior={self.prior})"


class RandomGaussian(Environment):
    """Normal rewards, with means that each repetition draws from N(mean, spread²).

    `RandomGaussian(10)` is the ten-armed testbed of Sutton and Barto (2018).

    Args:
        arms: The number of arms, from 2 to 1,000.
        mean: The mean of the arms' means.
        spread: The standard deviation of the arms' means.
        sd: The standard deviation of the rewards.

    Raises:
        InputError: If a parameter is out of range.

    Examples:
        >>> import banditstats as bs
        >>> bs.RandomGaussian(10)
        RandomGaussian(10, mean=0.0, spread=1.0, sd=1.0)
    """

    support = REAL_SUPPORT
    binary = False

    def __init__(self, arms: int, mean: float = 0.0, spread: float = 1.0, sd: float = 1.0) -> None:
        self.arms = generate_arm_labels(validate_int("arms", arms, at_least=2, at_most=MAX_ARMS))
        self.prior_mean = validate_float("mean", mean, above=-MAX_MAGNITUDE, below=MAX_MAGNITUDE)
        self.prior_sd = validate_float("spread", spread, at_least=0, below=MAX_MAGNITUDE)
        self.max_reward_sd = validate_float("sd", sd, at_least=0, below=MAX_MAGNITUDE)

    @override
    def build_phases(self, keys: draws.BitsArray, horizon: int) -> list[Phase]:
        arm_count = len(self.labels)
        means = self.prior_mean + self.prior_sd * ndtri(_draw_prior_quantiles(keys, arm_count))
        sampler = GaussianSampler(sd=np.full(arm_count, self.max_reward_sd))
        return [Phase(first_step=0, sampler=sampler, means=means)]

    def __repr__(self) -> str:
        arm_count = len(self.labels)
        return (
            f"RandomGaussian({arm_count}, mean={self.prior_mean}, spread={self.prior_sd},"
            f" sd={self.max_reward_sd})"
        )


class Piecewise(Environment):
    """A piecewise-stationary environment. Regret is measured against the best arm of each step.

    Args:
        pieces: A dict from each piece's first step to its environment. The first piece starts at step 0. The
            pieces must be all `Bernoulli`, all `Gaussian` or all `Revenue`, with the same arms.

    Raises:
        InputError: If no piece starts at step 0, or the pieces differ in type or in arms.

    Examples:
        >>> import banditstats as bs
        >>> outage = bs.Piecewise({0: bs.Bernoulli([1, 1]), 3: bs.Bernoulli([0, 0])})
        >>> bs.simulate_log(outage, bs.Uniform(), horizon=5, rng=1, compiled=False).reward.tolist()
        [1.0, 1.0, 1.0, 0.0, 0.0]
    """

    def __init__(self, pieces: Mapping[int, StationaryEnvironment]) -> None:
        if not isinstance(pieces, Mapping) or 0 not in pieces:
            raise InputError(
                f"pieces must be a dict from first step to environment that starts at 0, got {pieces!r}."
            )
        pieces_by_step = {
            validate_int("The first step of a piece", step, at_least=0): piece
            for step, piece in pieces.items()
        }
        self.pieces = dict(sorted(pieces_by_step.items()))
        first_piece = self.pieces[0]
        for step, piece in self.pieces.items():
            has_same_type = isinstance(piece, StationaryEnvironment) and type(piece) is type(first_piece)
            if not has_same_type or piece.arms != first_piece.arms:
                raise InputError(
                    f"The piece at step {step:,} is {piece!r}. The pieces must be all Bernoulli, all Gaussian"
                    " or all Revenue, with the same arms in the same order."
                )
        self.arms = first_piece.arms
        self.support = first_piece.support
        self.binary = first_piece.binary
        self.max_reward_sd = first_piece.max_reward_sd

    @override
    def build_phases(self, keys: draws.BitsArray, horizon: int) -> list[Phase]:
        return [
            piece.build_phases(keys, horizon)[0]._replace(first_step=step)
            for step, piece in self.pieces.items()
            if step < horizon
        ]

    def __repr__(self) -> str:
        return f"Piecewise({self.pieces})"
