"""A normal prior on log lifts: fitted to past experiments, and used to shrink a new lift."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.stats.intervals import Interval

_GRID_POINTS = 600


class LogLifts(NamedTuple):
    """The logarithm of each arm's mean over the control's, and the two parts of its variance."""

    estimate: Array
    arm_variance: Array
    control_variance: Array


class LiftPrior(NamedTuple):
    """The distribution of true relative lifts, for `analyze(lift_prior=...)`. `fit_prior` estimates it.

    Attributes:
        mean: The average true lift, such as 0.
        sd: The standard deviation of true lifts, such as 0.03 for 3%.

    Examples:
        >>> LiftPrior(0, 0.03)
        LiftPrior(mean=0, sd=0.03)
    """

    mean: float
    sd: float


def fit_lift_prior(experiments: Sequence[LogLifts]) -> LiftPrior:
    """Fit a prior by marginal likelihood, in which the arms of an experiment share their control's error.

    The likelihood is integrated over the standard deviation, whose estimate is often 0 otherwise.
    """
    estimates = np.concatenate([lifts.estimate for lifts in experiments])
    arm_variances = np.concatenate([lifts.arm_variance for lifts in experiments])
    control_variances = np.array([lifts.control_variance.mean() for lifts in experiments])
    offsets = np.cumsum([0, *(len(lifts.estimate) for lifts in experiments[:-1])])
    scale = np.sqrt(np.median(arm_variances))
    sd_grid = np.geomspace(scale / 300, 10 * (estimates.std() + scale), _GRID_POINTS)
    means = np.empty(_GRID_POINTS)
    mean_variances = np.empty(_GRID_POINTS)
    log_likelihoods = np.empty(_GRID_POINTS)
    for index, sd in enumerate(sd_grid):
        precision = 1 / (arm_variances + sd**2)
        precision_sums = np.add.reduceat(precision, offsets)
        weighted_sums = np.add.reduceat(precision * estimates, offsets)
        correction = 1 / (1 + control_variances * precision_sums)  # the Sherman-Morrison formula
        information = correction @ precision_sums
        mean = correction @ weighted_sums / information
        shared_squares = (control_variances * correction) @ weighted_sums**2
        sum_of_squares = precision @ estimates**2 - shared_squares - information * mean**2
        log_determinant = np.log(precision).sum() + np.log(correction).sum() - np.log(information)
        means[index] = mean
        mean_variances[index] = 1 / information
        log_likelihoods[index] = (log_determinant - sum_of_squares) / 2
    weights = sd_grid * np.exp(log_likelihoods - log_likelihoods.max())
    center = np.average(means, weights=weights)
    variance = np.average(sd_grid**2 + mean_variances + (means - center) ** 2, weights=weights)
    return LiftPrior(float(np.expm1(center)), float(np.exp(center) * np.sqrt(variance)))


def shrink_lifts(lifts: LogLifts, prior: LiftPrior, z: float) -> Interval:
    """Return the posterior interval of each relative lift, at the critical value `z`."""
    prior_mean = np.log1p(prior.mean)
    prior_variance = (prior.sd / (1 + prior.mean)) ** 2
    shrinkage_weight = prior_variance / (prior_variance + lifts.arm_variance + lifts.control_variance)
    mean = prior_mean + shrinkage_weight * (lifts.estimate - prior_mean)
    half_width = z * np.sqrt(prior_variance * (1 - shrinkage_weight))
    return Interval(np.expm1(mean), np.expm1(mean - half_width), np.expm1(mean + half_width))


def compute_prior_density(prior: LiftPrior) -> tuple[Array, Array]:
    """Return relative lifts that span the prior, and its density at them."""
    z_scores = np.linspace(-3.5, 3.5, 200)
    lifts = (1 + prior.mean) * np.exp(z_scores * prior.sd / (1 + prior.mean)) - 1
    return lifts, np.exp(-(z_scores**2) / 2) / np.sqrt(2 * np.pi) / np.gradient(lifts, z_scores)
