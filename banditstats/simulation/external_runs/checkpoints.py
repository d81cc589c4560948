"""Reduce external runs to their totals at a study's checkpoints."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.errors import InputError
from banditstats.simulation.external_runs.arms import ArmMeans
from banditstats.simulation.external_runs.interpretation import CumulativeRuns, has_every_step
from banditstats.simulation.options import choose_checkpoints
from banditstats.simulation.records import StrategyRuns
from banditstats.stats.growth import compute_window_edges

_MAX_REPORTED_STEPS = 200  # more are thinned to the default checkpoints of `simulate`
# Linear interpolation over this ratio of steps misses a logarithm by 3% of a window's increment.
_MAX_INTERPOLATION_RATIO = 1.5
_MIN_LATE_STEPS = 4  # to recognize a constant slope


class CheckpointSelection(NamedTuple):
    """The checkpoints of a study of external runs."""

    steps: Array
    reported_steps: Array | None  # those that tables show, or None for all
    missing_edges: Array  # of the growth rule's windows, too far from any step to interpolate


def _get_shared_steps(strategies: Mapping[str, CumulativeRuns]) -> Array:
    first_label, *other_labels = strategies
    steps = strategies[first_label].steps
    for label in other_labels:
        unshared_steps = np.setxor1d(strategies[label].steps, steps, assume_unique=True)
        if len(unshared_steps):
            raise InputError(
                f"Only one of {first_label!r} and {label!r} has step {unshared_steps[-1]:,}. Keep the steps"
                " that all strategies have, or analyze them separately."
            )
    return steps


def select_checkpoints(strategies: Mapping[str, CumulativeRuns]) -> CheckpointSelection:
    """Return the steps to report, with the window edges that can be interpolated."""
    data_steps = _get_shared_steps(strategies)
    horizon = int(data_steps[-1])
    reported_steps = data_steps
    if len(data_steps) > _MAX_REPORTED_STEPS:
        reported_steps = np.unique(data_steps[np.searchsorted(data_steps, choose_checkpoints(horizon))])

    window_edges = compute_window_edges(horizon)
    absent_edges = np.setdiff1d(window_edges, data_steps)
    next_indexes = np.searchsorted(data_steps, absent_edges)
    is_wide_segment = data_steps[next_indexes] > _MAX_INTERPOLATION_RATIO * data_steps[next_indexes - 1]
    missing_edges = absent_edges[(next_indexes == 0) | is_wide_segment]

    steps = np.union1d(reported_steps, np.setdiff1d(window_edges, missing_edges))
    reports_all = len(steps) == len(reported_steps) and has_every_step(data_steps)
    return CheckpointSelection(
        steps=steps, reported_steps=None if reports_all else reported_steps, missing_edges=missing_edges
    )


def _interpolate_totals(steps: Array, data_steps: Array, totals: Array) -> Array:
    """Return `totals` (data step, repetition) linearly interpolated to `steps`."""
    next_indexes = np.searchsorted(data_steps, steps)
    segment_lengths = np.maximum(data_steps[next_indexes] - data_steps[next_indexes - 1], 1)
    remaining_fractions = (data_steps[next_indexes] - steps) / segment_lengths
    increments = totals[next_indexes] - totals[next_indexes - 1]
    return np.asarray(totals[next_indexes] - remaining_fractions[:, None] * increments)


def _compute_stuck_proportion(runs: CumulativeRuns) -> float:
    """Return the proportion of runs whose regret has a constant positive slope after the first quarter."""
    is_late = runs.steps >= runs.steps[-1] // 4
    if is_late.sum() < _MIN_LATE_STEPS:
        return 0.0
    slopes = np.diff(runs.regret[is_late], axis=0) / np.diff(runs.steps[is_late])[:, None]
    is_constant = np.ptp(slopes, axis=0) <= 1e-6 * slopes[0]
    return float((is_constant & (slopes[0] > 0)).mean())


def build_strategy_runs(runs: CumulativeRuns, steps: Array, arms: ArmMeans | None) -> StrategyRuns:
    """Return the totals of `runs` at the checkpoints `steps`."""
    result = StrategyRuns(
        regret=_interpolate_totals(steps, runs.steps, runs.regret),
        stuck_proportion=_compute_stuck_proportion(runs),
    )
    if runs.rewards is not None:
        result = dataclasses.replace(
            result,
            rewards=_interpolate_totals(steps, runs.steps, runs.rewards),
            final_reward=runs.rewards[-1].copy(),  # a view would keep every step in memory
        )
    if arms is None:
        return result
    final_optimal_reward = np.full(result.repetition_count, arms.means.max() * steps[-1])
    result = dataclasses.replace(result, final_optimal_reward=final_optimal_reward)
    if runs.arm_indexes is None:
        return result
    segments = np.split(runs.arm_indexes, steps[:-1])
    segment_plays = [np.bincount(segment.ravel(), minlength=len(arms.labels)) for segment in segments]
    plays = np.cumsum(segment_plays, axis=0)
    is_best_arm = arms.gaps == 0
    best_share = is_best_arm[runs.arm_indexes].mean(0)
    return dataclasses.replace(result, plays=plays, best_plays=plays @ is_best_arm, best_share=best_share)
