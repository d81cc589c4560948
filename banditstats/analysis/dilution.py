"""The effect on all traffic of a change that reaches only the units with a trigger."""

from typing import Literal, NamedTuple

import numpy as np

from banditstats.analysis.comparison import ARM, REFERENCE
from banditstats.analysis.effects import MetricEffects
from banditstats.arrays import Array, safe_divide
from banditstats.stats.intervals import Interval, compute_lift_interval


class DilutedEffect(NamedTuple):
    """One arm minus the control on one metric, over all assigned units.

    Attributes:
        method: "scaled" is the effect on the triggered units times `trigger_rate`. "direct" is the comparison
            of all assigned units, for a metric that is no mean or a trigger that the arm affects.
        trigger_rate: The proportion of the two arms' units that had the trigger.
    """

    metric: str
    arm: str
    difference: Interval
    lift: Interval
    method: Literal["scaled", "direct"]
    trigger_rate: float
    is_binary: bool
    confidence_level: float


def _compute_relative_margin(interval: Interval) -> Array:
    return safe_divide(interval.high - interval.low, 2 * np.abs(interval.estimate))


def _widen(interval: Interval, relative_margin: Array) -> Interval:
    """Return the interval of a product with an independent factor of about 1.

    The factor's margin applies to each limit and not to the estimate, so a limit of 0 stays 0.
    """
    estimate, low, high = interval
    return Interval(
        estimate,
        estimate - np.hypot(estimate - low, low * relative_margin),
        estimate + np.hypot(high - estimate, high * relative_margin),
    )


def _scale(interval: Interval, factor: Array) -> Interval:
    return Interval(*(factor * limit for limit in interval))


def _pool_trigger_rates(trigger: MetricEffects, arm: int) -> Interval:
    """Return the trigger rate of `arm` and the control together."""
    rates = trigger.versus_control.means.select(arm)
    sizes = trigger.versus_control.effective_sizes[arm]
    weights = safe_divide(sizes, sizes.sum())
    rate = np.asarray(weights @ rates.estimate)
    margin = np.linalg.norm(weights * (rates.high - rates.low) / 2)
    return Interval(rate, rate - margin, rate + margin)


def _scale_effect(
    triggered: MetricEffects, overall: MetricEffects, rate: Interval, arm: int
) -> tuple[Interval, Interval]:
    """Return the difference and the lift over all units, if the arm changes nothing without the trigger."""
    rate_margin = _compute_relative_margin(rate)
    difference = _scale(triggered.versus_control.difference.select(arm), rate.estimate)
    baseline = overall.versus_control.means.select((arm, REFERENCE))
    contributions = _scale(triggered.versus_control.means.select(arm), rate.estimate)
    # Both arms get the rest of the control's mean, which comes from outside the trigger.
    remainder = baseline.estimate - contributions.estimate[REFERENCE]
    if contributions.estimate[REFERENCE] > 0:
        remainder = np.maximum(remainder, 0)  # a window from the assignment may end before the trigger
    means = contributions.shift(remainder)
    lift = compute_lift_interval(means.select(ARM), means.select(REFERENCE))
    lift_margin = np.hypot(rate_margin, _compute_relative_margin(baseline))
    return _widen(difference, rate_margin), _widen(lift, lift_margin)


def compute_diluted_effects(
    arms: tuple[str, ...],
    triggered: MetricEffects,
    overall: MetricEffects,
    trigger: MetricEffects,
    *,
    is_trigger_balanced: bool,
) -> list[DilutedEffect]:
    """Return the effect of each variant on all traffic, for one metric of one experiment.

    Args:
        arms: The labels.
        triggered: The metric over the triggered units, from their trigger on.
        overall: The metric over all units, from their assignment on.
        trigger: The trigger rate, as a metric over all units.
        is_trigger_balanced: Whether that rate is the same in every arm.
    """
    is_scaled = is_trigger_balanced and triggered.spec.metric.is_mean
    effects = []
    for arm in np.flatnonzero(triggered.is_variant).tolist():
        rate = _pool_trigger_rates(trigger, arm)
        if is_scaled:
            with np.errstate(invalid="ignore"):  # a limit is infinite where there are too few data
                difference, lift = _scale_effect(triggered, overall, rate, arm)
        else:
            difference = overall.versus_control.difference.select(arm)
            lift = overall.versus_control.lift.select(arm)
        effects.append(
            DilutedEffect(
                metric=triggered.name,
                arm=arms[arm],
                difference=difference,
                lift=lift,
                method="scaled" if is_scaled else "direct",
                trigger_rate=float(rate.estimate),
                is_binary=overall.is_binary,
                confidence_level=triggered.confidence_level,
            )
        )
    return effects
