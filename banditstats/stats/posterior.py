"""Posteriors of the arms' means, and the distribution of their maximum by quadrature.

Arms lie along the last axis of the parameters. Any axes before it are separate problems.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from banditstats.arrays import Array, ArrayOrFloat, Index

_GRID_SIGMAS = 7
_POINTS_PER_WIDTH = 64  # grid points in the width of a peak
_MIN_GRID_POINTS = 32
_MAX_GRID_POINTS = 2**16
_ARMS_PER_CHUNK = 128  # few enough for the processor's cache


def _compute_stirling_error(x: Array) -> Array:
    """Return ln Γ(x) minus Stirling's formula, without cancellation at large x."""
    small = np.minimum(x, 30)
    direct = special.gammaln(small) - (small - 0.5) * np.log(small) + small - 0.5 * np.log(2 * np.pi)
    series = (1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x
    return np.asarray(np.where(x < 30, direct, series))


class _Support(NamedTuple):
    """The range that holds nearly all of a density, and the width of its peak."""

    low: Array
    high: Array
    peak_width: Array


class Beta(NamedTuple):
    """Beta(a, b). Quadrature is on the logit, where every Beta density is smooth and bounded."""

    a: Array
    b: Array

    @property
    def mean(self) -> Array:
        """The mean, a / (a + b)."""
        return np.asarray(self.a / (self.a + self.b))

    def select(self, index: Index) -> Beta:
        """Return the posteriors at `index`."""
        return Beta(self.a[index], self.b[index])

    def negate(self) -> Beta:
        """Return the posterior of 1 minus the rate."""
        return Beta(self.b, self.a)

    def compute_quantile(self, probability: ArrayOrFloat) -> Array:
        """Return the quantile at `probability`."""
        return np.asarray(special.betaincinv(self.a, self.b, probability))

    def compute_density(self, x: Array) -> Array:
        """Return the density at `x`."""
        log_kernel = special.xlogy(self.a - 1, x) + special.xlog1py(self.b - 1, -x)
        return np.asarray(np.exp(log_kernel - special.betaln(self.a, self.b)))

    def draw_samples(self, rng: np.random.Generator, count: int) -> Array:
        """Return draws with shape (count, arm)."""
        return rng.beta(self.a, self.b, (count, len(self.a)))

    def compute_support(self) -> _Support:
        """Return the support of the logit."""
        mode = np.log(self.a / self.b)
        width = np.sqrt(1 / self.a + 1 / self.b)
        log_density_drop = _GRID_SIGMAS**2 / 2 + 1  # the tails are exponential, with slopes a and b
        low = mode - np.hypot(_GRID_SIGMAS * width, log_density_drop / self.a)
        high = mode + np.hypot(_GRID_SIGMAS * width, log_density_drop / self.b)
        return _Support(low, high, np.minimum(width, 1.5))

    def evaluate_grid(self, logits: Array) -> tuple[Array, Array]:
        """Return the density of the logit at `logits`, and the rates that they stand for."""
        a = self.a[..., None]
        b = self.b[..., None]
        total = a + b
        stirling_error = (
            _compute_stirling_error(total) - _compute_stirling_error(a) - _compute_stirling_error(b)
        )
        log_peak = 0.5 * np.log(a * b / total / (2 * np.pi)) + stirling_error
        offset = np.clip(logits - np.log(a / b), -1e6, 1e6)
        tail_slope = np.where(offset < 0, a, b)
        distance = np.abs(offset)
        log_drop = tail_slope * distance + total * np.log1p(tail_slope / total * np.expm1(-distance))
        return np.exp(log_peak - log_drop), special.expit(logits)


class Normal(NamedTuple):
    """A normal posterior."""

    mean: Array
    sd: Array

    def select(self, index: Index) -> Normal:
        """Return the posteriors at `index`."""
        return Normal(self.mean[index], self.sd[index])

    def negate(self) -> Normal:
        """Return the posterior of the negated mean."""
        return Normal(-self.mean, self.sd)

    def compute_quantile(self, probability: ArrayOrFloat) -> Array:
        """Return the quantile at `probability`."""
        return np.asarray(self.mean + self.sd * special.ndtri(probability))

    def compute_density(self, x: Array) -> Array:
        """Return the density at `x`."""
        return np.asarray(np.exp(-0.5 * ((x - self.mean) / self.sd) ** 2) / (self.sd * np.sqrt(2 * np.pi)))

    def draw_samples(self, rng: np.random.Generator, count: int) -> Array:
        """Return draws with shape (count, arm)."""
        return self.mean + self.sd * rng.standard_normal((count, len(self.mean)))

    def compute_support(self) -> _Support:
        """Return the support of the mean."""
        return _Support(self.mean - _GRID_SIGMAS * self.sd, self.mean + _GRID_SIGMAS * self.sd, self.sd)

    def evaluate_grid(self, points: Array) -> tuple[Array, Array]:
        """Return the density at `points`, and the points."""
        return self.select((..., None)).compute_density(points), points


Posterior = Beta | Normal


class BestArmSummary(NamedTuple):
    """Each arm's probability of having the largest mean, and the expected loss from choosing it."""

    prob_best: Array
    expected_loss: Array


def _integrate_maximum(posterior: Posterior) -> BestArmSummary:
    """Integrate the probability that each arm is the maximum over a grid.

    The maximum lies above the highest of the arms' lower limits. An arm that reaches above that point has
    its peak within a few of its own widths of it, so a grid that widens from there resolves every arm.
    """
    low, high, peak_width = posterior.compute_support()
    start = low.max(axis=-1, keepdims=True)
    end = high.max(axis=-1, keepdims=True)
    scale = np.where(high > start, high - low, np.inf).min(axis=-1, keepdims=True) / 2
    grid_length = np.arcsinh((end - start) / scale)
    required_points = _POINTS_PER_WIDTH * grid_length.max() * ((high - low) / peak_width).max() / 2
    point_count = int(np.clip(required_points, _MIN_GRID_POINTS, _MAX_GRID_POINTS))
    grid = grid_length * np.linspace(0, 1, point_count)
    density, values = posterior.evaluate_grid((start + scale * np.sinh(grid))[..., None, :])
    mass = density * (scale * np.cosh(grid) * grid_length / (point_count - 1))[..., None, :]
    # The trapezoid rule with the Euler-Maclaurin correction.
    survival = np.cumsum(mass[..., ::-1], axis=-1)[..., ::-1] - mass / 2 + np.gradient(mass, axis=-1) / 12
    cdf = np.clip(1 - survival, 1e-300, 1)
    joint = mass * (cdf.prod(axis=-2, keepdims=True) / cdf)
    joint /= joint.sum(axis=(-1, -2), keepdims=True)
    expected_maximum = (joint * values).sum(axis=(-1, -2))
    return BestArmSummary(joint.sum(axis=-1), np.maximum(expected_maximum[..., None] - posterior.mean, 0))


def compute_prob_best_and_loss(posterior: Posterior) -> BestArmSummary:
    """Return each arm's probability of being the best, within 1e-6, and its expected loss."""
    if isinstance(posterior, Normal):  # centered, so that a large common level costs no precision
        posterior = Normal(posterior.mean - posterior.mean.max(axis=-1, keepdims=True), posterior.sd)
    shape = posterior[0].shape
    if shape[-1] == 1:
        return BestArmSummary(np.ones(shape), np.zeros(shape))
    problems = type(posterior)(*(parameter.reshape(-1, shape[-1]) for parameter in posterior))
    prob_best = np.empty(problems[0].shape)
    expected_loss = np.empty(problems[0].shape)
    chunk_size = max(1, _ARMS_PER_CHUNK // shape[-1])
    for start in range(0, len(prob_best), chunk_size):
        chunk = slice(start, start + chunk_size)
        prob_best[chunk], expected_loss[chunk] = _integrate_maximum(problems.select(chunk))
    return BestArmSummary(prob_best.reshape(shape), expected_loss.reshape(shape))


class BetaPrior(NamedTuple):
    """A Beta prior on a rate, by experiment."""

    successes: Array
    failures: Array


def choose_default_prior(success_count: Array, trial_count: Array) -> BetaPrior:
    """Return the prior whose mean is the overall rate, and whose smaller parameter is 1.

    At click rates a flat prior would favor the least played arm.
    """
    rate = (success_count + 1) / (trial_count + 2)
    rarer_rate = np.minimum(rate, 1 - rate)
    return BetaPrior(rate / rarer_rate, (1 - rate) / rarer_rate)


def get_default_floor(arm_count: int) -> float:
    """Return the minimum proportion of traffic for an arm: 5%, but at most half of all traffic in total."""
    return min(0.05, 0.5 / arm_count)
