"""The check that the trigger is as common in each arm, so that the triggered units are comparable."""

import dataclasses
from typing import ClassVar

import numpy as np

from banditstats import formatting as fmt
from banditstats.analysis.checks.findings import Check
from banditstats.analysis.checks.messages import format_check
from banditstats.analysis.comparison import ARM, REFERENCE
from banditstats.analysis.dilution import DilutedEffect
from banditstats.analysis.effects import MetricEffects
from banditstats.analysis.thresholds import CHECK_ALPHA


@dataclasses.dataclass(frozen=True)
class TriggerBalanced(Check, check="trigger", status="pass"):
    """No arm's trigger rate differs from the control's. `effect` is that of the recommendation's arm."""

    is_in_recommendation: ClassVar[bool] = True

    event: str
    triggered_count: float
    assigned_count: float
    effect: DilutedEffect | None = None


@dataclasses.dataclass(frozen=True)
class TriggerImbalance(Check, check="trigger", status="fail"):
    """The trigger rate of `arm` differs from the control's, among units assigned at the same time."""

    event: str
    arm: str
    control: str
    rate: float
    control_rate: float


@dataclasses.dataclass(frozen=True)
class TriggerAbsent(Check, check="trigger", status="warn"):
    """No unit has had the trigger since its assignment."""

    blocks_decision: ClassVar[bool] = True

    event: str


@format_check.register
def _format_trigger_balanced(check: TriggerBalanced) -> str:
    rate = fmt.format_proportion(check.triggered_count / check.assigned_count)
    text = (
        f"The comparison covers the {check.triggered_count:,.0f} of {check.assigned_count:,.0f} units"
        f" ({rate}) that had {check.event}, which is about as common in each arm."
    )
    effect = check.effect
    if effect is None or not np.isfinite(effect.lift).all():
        return text
    lift, interval = fmt.format_lift(*effect.lift)
    return (
        f"{text} On all traffic, {fmt.format_arm(effect.arm)} changes {effect.metric} by {lift}"
        f" ({fmt.format_level(effect.confidence_level)} interval {interval})."
    )


@format_check.register
def _format_trigger_imbalance(check: TriggerImbalance) -> str:
    return (
        f"The trigger {check.event} occurs for {fmt.format_proportion(check.rate)} of the units of"
        f" {fmt.format_arm(check.arm)} and {fmt.format_proportion(check.control_rate)} of those of"
        f" {fmt.format_arm(check.control)}, so the triggered units are not comparable. Use an event that"
        " precedes the change and is logged in every arm, or leave out trigger."
    )


@format_check.register
def _format_trigger_absent(check: TriggerAbsent) -> str:
    return (
        f"No unit has had the trigger {check.event!r} since its assignment, so there is nothing to compare"
        " yet. If it should have occurred, check its name and its logging."
    )


def check_trigger(
    event: str, arms: tuple[str, ...], rates: MetricEffects
) -> TriggerBalanced | TriggerImbalance | TriggerAbsent:
    """Return the finding on one experiment's trigger `rates`.

    They are compared within strata of the time of assignment, in which arms were observed for equally long.
    """
    triggered_count = round(np.nansum(rates.pooled_means * rates.sample_sizes))
    if not triggered_count:
        return TriggerAbsent(event)
    pvalues = np.nan_to_num(rates.adjusted_pvalues, nan=1)
    arm = int(pvalues.argmin())
    if pvalues[arm] >= CHECK_ALPHA:
        return TriggerBalanced(event, triggered_count, rates.sample_sizes.sum())
    means = rates.versus_control.means.estimate[arm]
    return TriggerImbalance(event, arms[arm], arms[rates.control], means[ARM], means[REFERENCE])
