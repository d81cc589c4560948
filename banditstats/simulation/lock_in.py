"""Confidence intervals that allow for a lock-in which occurred in few or none of the repetitions."""

from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array, ArrayOrFloat, Index
from banditstats.simulation import theory
from banditstats.simulation.records import StrategyRuns, StudyConfig
from banditstats.stats.bootstrap import compute_band_alpha, compute_mean_interval
from banditstats.stats.intervals import Interval
from banditstats.stats.rare_runs import compute_rare_run_interval, find_nearly_constant_rows

# A strategy without theory is taken to commit if this proportion of its runs has stopped exploring.
_COMMITTED_PROPORTION = 0.9
# An unobserved run of a strategy that keeps exploring is assumed to have at most this multiple of the largest
# observed regret, plus one play of the worst arm.
_EXPLORING_REGRET_FACTOR = 2.0


class UnobservedRange(NamedTuple):
    """Limits on the value of a repetition that was not observed, for each row."""

    lowest: Array
    highest: Array
    can_lock_in: bool

    def select_rows(self, rows: Index) -> UnobservedRange:
        """Return the limits of `rows`."""
        return UnobservedRange(self.lowest[rows], self.highest[rows], self.can_lock_in)


def _has_committed(runs: StrategyRuns, steps: Array) -> bool:
    """Return whether nearly all runs end with equal regret, or add none in the second half of the steps."""
    if find_nearly_constant_rows(runs.regret[-1:])[0]:
        return True
    stopped_proportion = 0.0
    if len(steps) > 1:
        halfway_index = min(np.searchsorted(steps, steps[-1] // 2), len(steps) - 2)
        stopped_proportion = np.mean(runs.final_regret == runs.regret[halfway_index])
    return bool(stopped_proportion + runs.stuck_proportion >= _COMMITTED_PROPORTION)


def _compute_worst_regret(config: StudyConfig, runs: StrategyRuns) -> Array:
    """Return the regret of always playing the worst arm. Without means, its gap is estimated from `runs`."""
    if np.isfinite(config.max_regret).all():
        return config.max_regret
    largest_increments = np.diff(runs.regret, axis=0, prepend=0).max(-1)
    largest_gap = (largest_increments / np.diff(config.steps, prepend=0)).max()
    return np.asarray(config.steps * largest_gap)


def compute_unobserved_regret(config: StudyConfig, runs: StrategyRuns) -> UnobservedRange | None:
    """Return the limits at each checkpoint, or None if rewards are not random or regret is realised."""
    if config.is_realised or not config.has_random_rewards or runs.repetition_count < 2:
        return None
    can_lock_in = theory.can_lock_in(runs.strategy, config.environment)
    if can_lock_in is None:
        can_lock_in = _has_committed(runs, config.steps)
    worst_regret = _compute_worst_regret(config, runs)
    if can_lock_in:
        return UnobservedRange(config.min_regret, worst_regret, can_lock_in=True)
    highest = _EXPLORING_REGRET_FACTOR * runs.regret.max(-1) + worst_regret / config.steps
    return UnobservedRange(config.min_regret, np.minimum(highest, worst_regret), can_lock_in=False)


def compute_unobserved_difference(
    first: UnobservedRange, second: UnobservedRange, first_mean: float, second_mean: float
) -> UnobservedRange:
    """Return the limits of a paired difference in which one of the two strategies has an unobserved run."""
    lowest = np.minimum(first.lowest - second_mean, first_mean - second.highest)
    highest = np.maximum(first.highest - second_mean, first_mean - second.lowest)
    return UnobservedRange(lowest, highest, first.can_lock_in or second.can_lock_in)


def compute_lock_in_interval(
    values: Array,
    alpha: float,
    limits: tuple[ArrayOrFloat, ArrayOrFloat],
    unobserved: UnobservedRange | None,
    *,
    simultaneous: bool = False,
) -> Interval:
    """Return an interval for the mean of each row of `values` (rows, repetitions), within `limits`.

    Resampling cannot produce a run that was not observed. So every row of a strategy that can lock in, and
    any nearly constant row, gets a bound that covers `unobserved` instead. With `simultaneous`, the
    intervals form a band that holds for all rows.
    """
    if unobserved is None:
        return compute_mean_interval(values, alpha, *limits, simultaneous=simultaneous)
    is_rare = find_nearly_constant_rows(values) | unobserved.can_lock_in
    if not is_rare.any():
        return compute_mean_interval(values, alpha, *limits, simultaneous=simultaneous)
    row_alpha = compute_band_alpha(values, alpha) if simultaneous and unobserved.can_lock_in else alpha
    rare_interval = compute_rare_run_interval(
        values[is_rare], row_alpha, unobserved.lowest[is_rare], unobserved.highest[is_rare]
    )
    if is_rare.all():
        interval = rare_interval
    else:
        interval = compute_mean_interval(values, alpha, *limits, simultaneous=simultaneous)
        interval.low[is_rare] = rare_interval.low
        interval.high[is_rare] = rare_interval.high
    floor, ceiling = limits
    return Interval(interval.estimate, np.maximum(interval.low, floor), np.minimum(interval.high, ceiling))
