"""The error rates over a set of copies, with intervals for their Monte Carlo error."""

import collections
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from banditstats.analysis.checks.findings import Check
from banditstats.arrays import Array
from banditstats.calibration.runs import CopyResult
from banditstats.stats.intervals import Interval, compute_critical_value, compute_wilson_interval

type Status = Literal["calibrated", "miscalibrated", "inconclusive"]

_EXCESS_ALPHA = 0.005  # one-sided; so few calibrated analyses are called miscalibrated by each rate
_MAX_UNDECIDABLE_PROPORTION = 0.5  # of copies, above which a low rate of winners says nothing


class Rate(NamedTuple):
    """A proportion of copies, with its Wilson interval. All three numbers are NaN without copies."""

    estimate: float
    low: float
    high: float
    copy_count: int

    def exceeds(self, limit: float) -> bool:
        """Return whether the rate is above `limit` by an exact binomial test."""
        if not self.estimate > limit:
            return False
        event_count = round(self.estimate * self.copy_count)
        return bool(special.bdtrc(event_count - 1, self.copy_count, limit) < _EXCESS_ALPHA)

    def complement(self) -> Rate:
        """Return the rate of the opposite outcome."""
        return Rate(1 - self.estimate, 1 - self.high, 1 - self.low, self.copy_count)


class LiftRates(NamedTuple):
    """The rates over the copies in which one arm has a lift.

    Attributes:
        power: It differs significantly from the control in the lift's direction, and no check fails.
        winner: The verdict names it. None unless it is the best of more than two arms.
        coverage: Its interval contains the lift. None for a capped metric, whose true lift is smaller.
        ship: The recommendation is to ship a variant.
    """

    power: Rate
    winner: Rate | None
    coverage: Rate | None
    ship: Rate


class NullRates(NamedTuple):
    """The rates over the copies in which no arm has an effect.

    Attributes:
        false_winner: The verdict names a winner.
        failed_check: A check fails, so that no winner can be named.
        ship: The recommendation is to ship a variant.
        coverages: By metric: the interval of a difference from the control contains 0.
        undercovered_metrics: The indices of those whose coverage is significantly too low.
        commonest_failure: An example of the check that fails most often, if any does.
        status: Whether the first metric's rates are within Monte Carlo error of their targets.
    """

    false_winner: Rate
    failed_check: Rate
    ship: Rate
    coverages: Sequence[Rate]
    undercovered_metrics: Sequence[int]
    commonest_failure: Check | None
    status: Status


def _build_rate(estimate: float, copy_count: int, alpha: float) -> Rate:
    if not copy_count:
        return Rate(math.nan, math.nan, math.nan, 0)
    interval = compute_wilson_interval(estimate, copy_count, compute_critical_value(alpha))
    return Rate(estimate, float(interval.low), float(interval.high), copy_count)


def _estimate_rate(outcomes: Sequence[bool], alpha: float) -> Rate:
    return _build_rate(sum(outcomes) / len(outcomes), len(outcomes), alpha)


def _estimate_ship_rate(results: Sequence[CopyResult], alpha: float) -> Rate:
    return _estimate_rate([result.action == "ship" for result in results], alpha)


def find_covering(intervals: Interval, true_value: float) -> Array:
    """Return whether each interval contains `true_value`."""
    return np.asarray((intervals.low <= true_value) & (true_value <= intervals.high))


def _estimate_coverage(intervals: Interval, true_value: float, alpha: float) -> Rate:
    """`intervals` have the shape (copy, arm). Those of a copy share its control, so it counts once."""
    has_interval = np.isfinite(intervals.low) | np.isfinite(intervals.high)
    covering_count = (find_covering(intervals, true_value) & has_interval).sum()
    estimate = float(covering_count / max(int(has_interval.sum()), 1))
    return _build_rate(estimate, int(has_interval.any(axis=1).sum()), alpha)


def stack_intervals(intervals: Sequence[Interval]) -> Interval:
    """Return the intervals of all copies, with a leading copy axis."""
    return Interval(*np.stack(intervals, axis=1))


def _find_commonest_failure(results: Sequence[CopyResult]) -> Check | None:
    failures = [result.failed_check for result in results if result.failed_check]
    counts = collections.Counter(map(type, failures))
    return max(failures, key=lambda failure: counts[type(failure)], default=None)


def compute_null_rates(results: Sequence[CopyResult], alpha: float) -> NullRates:
    """Return the rates over copies without an effect."""
    differences = stack_intervals([result.difference for result in results])
    false_winner = _estimate_rate([result.winner is not None for result in results], alpha)
    failed_check = _estimate_rate([result.failed_check is not None for result in results], alpha)
    coverages = [
        _estimate_coverage(differences.select((slice(None), metric_index)), 0, alpha)
        for metric_index in range(differences.estimate.shape[1])
    ]
    undecidable_proportion = max(failed_check.estimate, 1 - coverages[0].copy_count / len(results))
    undercovered = [index for index, coverage in enumerate(coverages) if coverage.complement().exceeds(alpha)]
    status: Status = "calibrated"
    if false_winner.exceeds(alpha):
        status = "miscalibrated"
    elif undecidable_proportion > _MAX_UNDECIDABLE_PROPORTION:
        status = "inconclusive"
    elif 0 in undercovered:
        status = "miscalibrated"
    return NullRates(
        false_winner=false_winner,
        failed_check=failed_check,
        ship=_estimate_ship_rate(results, alpha),
        coverages=coverages,
        undercovered_metrics=undercovered,
        commonest_failure=_find_commonest_failure(results),
        status=status,
    )


class AddedLift(NamedTuple):
    """The effect that the second set of copies has on the first metric.

    Attributes:
        lift: Relative to the control.
        arm: The label of the arm that has it.
        arm_index: Into the log's arms.
        is_sole_best: Whether it makes that arm better than several others.
        is_exact: Whether the metric changes by exactly `lift`.
    """

    lift: float
    arm: str
    arm_index: int
    is_sole_best: bool
    is_exact: bool


def compute_lift_rates(results: Sequence[CopyResult], added: AddedLift, alpha: float) -> LiftRates:
    """Return the rates over copies that have the effect `added`."""
    index = (0, added.arm_index)
    is_detected = [
        bool(result.is_significant[index] and result.difference.estimate[index] * added.lift > 0)
        and result.failed_check is None
        for result in results
    ]
    lifts = stack_intervals([result.lift for result in results]).select((slice(None), 0, [added.arm_index]))
    is_winner = [result.winner == added.arm for result in results]
    return LiftRates(
        power=_estimate_rate(is_detected, alpha),
        winner=_estimate_rate(is_winner, alpha) if added.is_sole_best else None,
        coverage=_estimate_coverage(lifts, added.lift, alpha) if added.is_exact else None,
        ship=_estimate_ship_rate(results, alpha),
    )
