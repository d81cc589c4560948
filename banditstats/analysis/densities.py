"""Posterior curves for plots of one experiment."""

import numpy as np

from banditstats.analysis.effects import MetricEffects
from banditstats.arrays import Array

_DENSITY_POINTS = 120
_TAIL_PROBABILITY = 5e-4
# Consecutive Fibonacci numbers give a lattice that fills the unit square more evenly than random draws.
_LATTICE_SIZE = 4_181
_LATTICE_STEP = 2_584
_MAX_INTERQUARTILE_DISTANCE = 4.5
_MAX_LIFT_DISTANCE = 3.0  # from the median lift, or that multiple of it


def compute_mean_densities(effects: MetricEffects) -> tuple[Array, Array]:
    """Return points on the scale of the reported means and the posterior density, both (point, arm)."""
    posterior = effects.ranking.posterior
    low = posterior.compute_quantile(_TAIL_PROBABILITY)
    points = np.linspace(low, posterior.compute_quantile(1 - _TAIL_PROBABILITY), _DENSITY_POINTS)
    return points + effects.level_shift, posterior.compute_density(points)


def sample_lift_posterior(effects: MetricEffects, arm: int) -> Array:
    """Return evenly spread values from the posterior of an arm's lift, without its far tails.

    A ratio has heavy tails where the control's mean may be near 0. An undefined lift has no density.
    """
    probabilities = (np.arange(_LATTICE_SIZE) + 0.5) / _LATTICE_SIZE
    lattice = np.column_stack(
        [probabilities[np.arange(_LATTICE_SIZE) * _LATTICE_STEP % _LATTICE_SIZE], probabilities]
    )
    arm_means, control_means = effects.pair_posterior.select(arm).compute_quantile(lattice).T
    lifts = arm_means[control_means > 0] / control_means[control_means > 0] - 1
    if len(lifts) < 2 or not np.ptp(lifts) > 1e-9:
        return np.zeros(0)
    lower_quartile, median, upper_quartile = np.quantile(lifts, [0.25, 0.5, 0.75])
    max_distance = min(
        _MAX_INTERQUARTILE_DISTANCE * (upper_quartile - lower_quartile),
        _MAX_LIFT_DISTANCE * max(abs(median), 1),
    )
    return np.asarray(lifts[np.abs(lifts - median) <= max_distance])
