"""Whether counts are proportional to another column, as successes are to trials."""

import math
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array, safe_divide

_MAX_BINOMIAL_DISPERSION = 3  # allows for rates that vary a little from row to row
_MAX_Z_SCORE = 3.5
_MIN_RELATIVE_RESIDUAL = 1e-12  # keeps the ratio finite for an exact fit


class ProportionalFit(NamedTuple):
    """The fit of successes = rate × trials, with a rate for each group.

    Attributes:
        log_likelihood_ratio: Against a constant mean for each group, each model with its own variance.
        dispersion: Pearson's χ² of the binomial model over its degrees of freedom.
        elasticity_z: The score statistic for an exponent of trials other than 1.
        degrees_of_freedom: Rows less groups.
    """

    log_likelihood_ratio: float
    dispersion: float
    elasticity_z: float
    degrees_of_freedom: int

    @property
    def is_overdispersed(self) -> bool:
        """Whether the successes vary far more than binomial counts."""
        return self.dispersion > _MAX_BINOMIAL_DISPERSION

    @property
    def is_binomial(self) -> bool:
        """Whether the successes have both the mean and the variance of binomial counts."""
        min_dispersion = 1 - _MAX_Z_SCORE * math.sqrt(2 / max(self.degrees_of_freedom, 1))
        has_variance = self.dispersion >= min_dispersion and not self.is_overdispersed
        return has_variance and abs(self.elasticity_z) < _MAX_Z_SCORE


def _compute_group_ratios(numerators: Array, denominators: Array, groups: Array) -> Array:
    """Return, for each row, the ratio of its group's sums."""
    return safe_divide(np.bincount(groups, numerators), np.bincount(groups, denominators), 0)[groups]


def _compute_poisson_deviance(counts: Array, means: Array) -> float:
    """Return the deviance of `means`, which have the same sum as `counts`."""
    is_positive = counts > 0
    deviance = 2 * (counts[is_positive] * np.log(counts[is_positive] / means[is_positive])).sum()
    return float(max(deviance, _MIN_RELATIVE_RESIDUAL * max(counts.sum(), 1)))


def fit_proportional_model(successes: Array, trials: Array, groups: Array) -> ProportionalFit:
    """Return the fit to `successes` of positive `trials` and integer `groups`, all with shape (row,)."""
    degrees_of_freedom = len(groups) - len(np.unique(groups))
    rates = _compute_group_ratios(successes, trials, groups)
    means = rates * trials
    constant_means = _compute_group_ratios(successes, np.ones(len(groups)), groups)
    deviance_ratio = _compute_poisson_deviance(successes, constant_means) / _compute_poisson_deviance(
        successes, means
    )

    residuals = successes - means
    variances = means * (1 - rates)
    dispersion = safe_divide(residuals**2, variances, 0).sum() / max(degrees_of_freedom, 1)
    log_trials = np.log(trials)
    centered = log_trials - _compute_group_ratios(log_trials * trials, trials, groups)
    score_variance = dispersion * (variances * centered**2).sum()
    return ProportionalFit(
        log_likelihood_ratio=degrees_of_freedom / 2 * math.log(deviance_ratio),
        dispersion=float(dispersion),
        elasticity_z=float((residuals * centered).sum() / math.sqrt(score_variance)) if score_variance else 0,
        degrees_of_freedom=degrees_of_freedom,
    )
