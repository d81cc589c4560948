"""Classify the growth of regret from its increments in five windows, each twice as long as the last.

A regression on the cumulative curve would have autocorrelated errors, and would classify UCB1 as linear.
Unless stated otherwise, `increments` has the shape (window, repetition).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from banditstats.arrays import Array
from banditstats.stats.intervals import compute_critical_value

GROWTH_CLASSES = ("bounded", "logarithmic", "power", "linear")  # the slowest first
UNDETERMINED = "undetermined"
NO_LATE_REGRET = "no run added regret after the first eighth of the steps, but a rarer run may"
FEW_RUNS_WITH_REGRET = "too few runs added regret in some window"

WINDOW_COUNT = 5
_LATE_WINDOWS = slice(-3, None)

# Required for any verdict.
MIN_REPETITIONS = 30
MIN_STEPS = 1_000
_MIN_RUNS_WITH_REGRET = 5  # in each window

# The range in which the exponent's confidence interval must lie, by class.
MAX_LOGARITHMIC_EXPONENT = 0.2
_LOGARITHMIC_RANGE = (-MAX_LOGARITHMIC_EXPONENT, MAX_LOGARITHMIC_EXPONENT)
_POWER_RANGE = (0.3, 0.8)
_LINEAR_RANGE = (0.95, 1.10)
MAX_INTERVAL_WIDTH = 2 * MAX_LOGARITHMIC_EXPONENT

_MIN_STUCK_PROPORTION = 0.05  # shows linear regret even where the horizon cannot resolve the gap
_POWER_HORIZON_FACTOR = 8  # a power law needs the gap resolved throughout the late windows

# A stable exponent is this close to that of adjacent windows, and to that of the trimmed increments.
MAX_WINDOW_DEVIATION = 0.1
_MAX_TRIMMED_DEVIATION = 0.15
_UNTRIMMED_PROPORTION = 0.75


class ExponentFit(NamedTuple):
    """The growth exponent with its confidence interval: 1 if linear, 1/2 for a root, 0 if logarithmic."""

    estimate: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def is_within(self, limits: tuple[float, float]) -> bool:
        """Return whether the confidence interval lies between the two `limits`."""
        return limits[0] <= self.low and self.high <= limits[1]


class Growth(NamedTuple):
    """A verdict on the growth of regret."""

    verdict: str  # one of GROWTH_CLASSES, or UNDETERMINED
    reason: str
    exponent: ExponentFit = ExponentFit()


def compute_window_edges(horizon: int) -> Array:
    """Return the steps T/32, T/16, ..., T, where T is `horizon`."""
    return np.asarray(np.maximum(1, horizon // 2 ** np.arange(WINDOW_COUNT, -1, -1)))


def compute_resolving_step(gap: float, horizon: float) -> float:
    """Return the step t at which t·gap² = 2 ln(horizon). Before it, the arms cannot be distinguished."""
    return 2 * math.log(horizon) / max(gap, 1e-100) ** 2


def compute_min_horizon(gap: float) -> float:
    """Return the shortest horizon that reaches its own resolving step, by fixed-point iteration."""
    horizon = float(MIN_STEPS)
    for _ in range(20):
        horizon = max(MIN_STEPS, compute_resolving_step(gap, horizon))
    return horizon


def fit_slope(increments: Array) -> tuple[float, float]:
    """Return the least-squares slope of log₂ of the mean increments, and its delta-method standard error."""
    window_count, repetition_count = increments.shape
    means = increments.mean(-1)
    centered_indexes = np.arange(window_count) - (window_count - 1) / 2
    weights = centered_indexes / (centered_indexes @ centered_indexes)
    influence = (weights / means) @ increments  # its mean is the sum of the weights, which is 0
    standard_error = math.sqrt(influence @ influence / (repetition_count * (repetition_count - 1)))
    return float(weights @ np.log2(means)), standard_error / math.log(2)


def _fit_exponent(increments: Array, alpha: float) -> ExponentFit:
    slope, standard_error = fit_slope(increments)
    margin = compute_critical_value(alpha) * standard_error
    return ExponentFit(estimate=slope, low=slope - margin, high=slope + margin)


def _is_stable(increments: Array, exponent: float) -> bool:
    """Return whether adjacent windows, and the runs that did not lock in, agree with `exponent`."""
    for window_index in range(WINDOW_COUNT - 1):
        slope, standard_error = fit_slope(increments[window_index : window_index + 2])
        if abs(slope - exponent) > MAX_WINDOW_DEVIATION + 2 * standard_error:
            return False
    untrimmed_count = round(_UNTRIMMED_PROPORTION * increments.shape[-1])
    trimmed = np.sort(increments, axis=-1)[:, :untrimmed_count]
    if not trimmed.any(-1).all():
        return False
    trimmed_slope, _ = fit_slope(trimmed)
    return abs(trimmed_slope - exponent) <= _MAX_TRIMMED_DEVIATION


def _compute_increments(regret: Array, horizon: int) -> Array:
    """Return the regret added in each window, corrected for the rounding of its edges to whole steps."""
    exact_lengths = horizon / 2.0 ** np.arange(WINDOW_COUNT, 0, -1)
    correction = exact_lengths / np.diff(compute_window_edges(horizon))
    return np.asarray(np.diff(regret, axis=0) * correction[:, None])


def _classify_sublinear(increments: Array, fit: ExponentFit, allows_power: bool) -> Growth:
    if fit.is_within(_LOGARITHMIC_RANGE) and _is_stable(increments, fit.estimate):
        return Growth("logarithmic", "each doubling of the steps adds the same regret", fit)
    if allows_power and fit.is_within(_POWER_RANGE) and _is_stable(increments, fit.estimate):
        return Growth("power", f"regret grows like the steps to the power {fit.estimate:.2f}", fit)
    if fit.high - fit.low > MAX_INTERVAL_WIDTH:
        return Growth(UNDETERMINED, "the exponent is too uncertain; add repetitions", fit)
    return Growth(UNDETERMINED, "the exponent has not settled", fit)


def classify_growth(
    regret: Array,
    *,
    horizon: int,
    gap: float | None,
    stuck_proportion: float,
    alpha: float,
    has_random_rewards: bool = True,
) -> Growth:
    """Return the verdict on the steps from `horizon` / 32 to `horizon`.

    Args:
        regret: Cumulative regret at `compute_window_edges(horizon)`: (edge, repetition).
        horizon: Steps in a repetition.
        gap: The smallest suboptimality gap on the scale of 0/1 rewards, if it is known.
        stuck_proportion: Of runs that played one suboptimal arm throughout the last three quarters.
        alpha: Two-sided error rate of the exponent's interval.
        has_random_rewards: If so, finitely many runs cannot show bounded regret, unless all arms are equal.
    """
    if regret.shape[-1] < MIN_REPETITIONS or horizon < MIN_STEPS:
        return Growth(UNDETERMINED, f"a verdict needs {MIN_REPETITIONS} repetitions and {MIN_STEPS:,} steps")
    increments = _compute_increments(regret, horizon)
    if not increments[_LATE_WINDOWS].any():
        if has_random_rewards and gap != math.inf:
            return Growth(UNDETERMINED, NO_LATE_REGRET)
        return Growth("bounded", "no run added regret after the first eighth of the steps")
    if ((increments > 0).sum(-1) < _MIN_RUNS_WITH_REGRET).any():
        return Growth(UNDETERMINED, FEW_RUNS_WITH_REGRET)

    resolving_step = compute_resolving_step(gap, horizon) if gap else math.inf
    if horizon >= resolving_step or stuck_proportion >= _MIN_STUCK_PROPORTION:
        late_fit = _fit_exponent(increments[_LATE_WINDOWS], alpha)
        if late_fit.is_within(_LINEAR_RANGE):
            return Growth("linear", "twice the steps add twice the regret", late_fit)

    fit = _fit_exponent(increments, alpha)
    if gap is None:
        reason = "without the arms' means and noise, slow learning cannot be told from none"
        return Growth(UNDETERMINED, reason, fit)
    if horizon < resolving_step:
        return Growth(UNDETERMINED, "too few steps to tell the closest arms apart", fit)
    allows_power = horizon / _POWER_HORIZON_FACTOR >= resolving_step
    return _classify_sublinear(increments, fit, allows_power)


def compute_lai_robbins_constant(means: Array, variances: Array | None = None) -> float:
    """Return the C of the asymptotic lower bound C·ln t.

    Rewards are Bernoulli, or normal if `variances` is given.
    """
    best_mean = means.max()
    is_suboptimal = means < best_mean
    gaps = best_mean - means[is_suboptimal]
    if variances is not None:
        return float((2 * variances[is_suboptimal] / gaps).sum())
    kl_divergences = special.rel_entr(means, best_mean) + special.rel_entr(1 - means, 1 - best_mean)
    return float((gaps / kl_divergences[is_suboptimal]).sum())


def compute_ucb1_bound(means: Array, steps: Array) -> Array:
    """Return the finite-time bound on UCB1's regret of Auer, Cesa-Bianchi and Fischer (2002)."""
    gaps = means.max() - means[means < means.max()]
    return np.asarray(8 * np.log(steps) * (1 / gaps).sum() + (1 + math.pi**2 / 3) * gaps.sum())
