"""The regret of a logged experiment, from posterior draws of the arms' means."""

import numpy as np

from banditstats.arrays import Array
from banditstats.stats.intervals import Interval
from banditstats.stats.posterior import Posterior

_MAX_DRAWS = 40_000
_MAX_DRAWN_VALUES = 4_000_000


def draw_means(posterior: Posterior, widening: float) -> Array:
    """Return draws (draw, arm), `widening` times as far from the mean. A fixed seed makes them repeat."""
    draw_count = min(_MAX_DRAWS, _MAX_DRAWN_VALUES // len(posterior.mean))
    draws = posterior.draw_samples(np.random.default_rng(0), draw_count)
    return np.asarray(posterior.mean + widening * (draws - posterior.mean))


def _select_row_quantiles(values: Array, probability: float) -> Array:
    """Return a quantile of each row. It reorders `values` in place."""
    rank = round(probability * (values.shape[1] - 1))
    values.partition(rank, axis=1)
    return values[:, rank]


def compute_regret_curve(
    cumulative_plays: Array, gaps: Array, min_gaps: Array, draws: Array, alpha: float
) -> Interval:
    """Return the regret after each row of `cumulative_plays`.

    The plug-in estimate is positive even between equal arms, so the result is 0 unless some gap is
    significant. The lower limit is the cost of `min_gaps`, or the gain that one arm would surely have given.

    Args:
        cumulative_plays: With shape (time, arm).
        gaps: Each arm's estimated suboptimality gap.
        min_gaps: The lower confidence limit of each gap that is significant, and otherwise 0.
        draws: From `draw_means`.
        alpha: The error rate of the interval.
    """
    arm_draws = np.ascontiguousarray((draws - draws.mean()).T)  # selection is faster along rows
    rewards = cumulative_plays @ arm_draws
    total_plays = cumulative_plays.sum(axis=1)
    high = _select_row_quantiles(np.outer(total_plays, arm_draws.max(axis=0)) - rewards, 1 - alpha / 2)
    if not min_gaps.any():
        return Interval(np.zeros_like(high), np.zeros_like(high), high)
    tail = alpha / (2 * len(min_gaps))
    best_arm = _select_row_quantiles(total_plays[-1] * arm_draws - rewards[-1], tail).argmax()
    best_arm_gain = _select_row_quantiles(np.outer(total_plays, arm_draws[best_arm]) - rewards, tail)
    low = np.maximum(best_arm_gain, cumulative_plays @ min_gaps)
    high = np.maximum(high, low)
    return Interval(np.clip(cumulative_plays @ gaps, low, high), low, high)


def compute_gain_over_even_split(extra_plays: Array, means: Array, draws: Array, alpha: float) -> Interval:
    """Return the reward from each arm's `extra_plays` beyond an even split."""
    low, high = np.quantile(draws @ extra_plays, [alpha / 2, 1 - alpha / 2])
    return Interval(np.clip(means @ extra_plays, low, high), low, high)
