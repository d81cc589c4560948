"""The check that a non-inferiority margin, which is relative to the control's mean, is defined."""

import dataclasses

import numpy as np

from banditstats import formatting as fmt
from banditstats.analysis.checks.findings import Check
from banditstats.analysis.checks.messages import format_check
from banditstats.analysis.comparison import REFERENCE
from banditstats.analysis.effects import MetricEffects
from banditstats.arrays import take_per_row


@dataclasses.dataclass(frozen=True)
class UndefinedRelativeLoss(Check, check="noninferiority", status="fail"):
    """The control's mean is negative or constantly 0, so no amount of data bounds a relative loss."""

    metric: str
    control_mean: float


@format_check.register
def _format_undefined_relative_loss(check: UndefinedRelativeLoss) -> str:
    return (
        f"noninferiority is a loss relative to the control, and needs a positive mean, but the control's mean"
        f" of {check.metric} is {fmt.format_number(check.control_mean)}. Measure it on a positive scale"
        " (for a cost, with minimize), or replace noninferiority with margin, in the metric's own units."
    )


def check_relative_loss(first: MetricEffects) -> list[Check | None]:
    """Return a failed check where the margin is undefined, unless some variant is significantly better."""
    checks: list[Check | None] = [None] * len(first.control)
    if first.spec.noninferiority is None:
        return checks
    differences = first.versus_control
    is_not_positive = (differences.means.high[..., REFERENCE] <= 0) & differences.has_enough_events
    has_better_arm = (first.is_significant & differences.is_better).any(axis=1)
    control_means = take_per_row(first.means.estimate, first.control)
    is_undefined = is_not_positive.any(axis=1) | (
        (control_means == 0) & (not first.is_binary) & differences.has_enough_events.all(axis=1)
    )
    for index in np.flatnonzero(is_undefined & ~has_better_arm).tolist():
        checks[index] = UndefinedRelativeLoss(first.name, float(control_means[index]))
    return checks
