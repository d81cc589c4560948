"""From effects, guardrails and verdicts to an action: ship, keep, continue, stop or fix."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from banditstats.analysis.checks.findings import Check
from banditstats.analysis.checks.maturity import Maturity, count_pending_units
from banditstats.analysis.comparison import ArmComparer, Contrast
from banditstats.analysis.effects import MetricEffects, select_experiment
from banditstats.analysis.guardrails import (
    BROKEN,
    CLEARED,
    GuardrailFinding,
    GuardrailStates,
    list_guardrail_findings,
)
from banditstats.analysis.noninferiority import (
    LossBound,
    NoninferiorityStates,
    build_loss_bound,
    classify_losses,
)
from banditstats.analysis.ranking import mask_arm
from banditstats.analysis.sample_size import compute_detectable_effect, project_additional_trials
from banditstats.analysis.verdicts import Conclusion, Deferred, Equivalent, Untrustworthy
from banditstats.arrays import Array, take_per_row

Action = Literal["ship", "keep", "continue", "stop", "fix"]


class PowerProjection(NamedTuple):
    """What an undecided comparison with the control could have detected, and what it still needs."""

    minimum_detectable_effect: float  # with a power of 80%
    minimum_detectable_lift: float
    additional_trials: int | None  # if the observed difference is the true one, or up to the planned size
    additional_days: float | None


@dataclasses.dataclass(frozen=True)
class Advice:
    """What to do with one experiment, and the facts that the recommendation states.

    Attributes:
        action: What to do.
        focus_arm: The index of the arm to ship, or else of the best arm apart from the control.
        arm_count: Of the experiment.
        contrast: Of that arm with the control.
        beats_control: Whether that arm is significantly better.
        is_focus_violating: Whether that arm violates a guardrail.
        tied_arms: Other arms that could ship, and are not significantly worse than it.
        guardrails: Every guardrail of that arm, and every violation by another.
        observed_count: The randomized trials on which the first metric has been observed.
        pending_count: The units whose window on that metric is open.
        loss_bound: The non-inferiority test of that arm, if there is a margin.
        losses: That test of every arm.
        stated_checks: The findings that the recommendation states.
    """

    action: Action
    focus_arm: int
    arm_count: int
    contrast: Contrast
    beats_control: bool
    is_focus_violating: bool
    tied_arms: list[str]
    guardrails: list[GuardrailFinding]
    observed_count: float
    pending_count: int
    loss_bound: LossBound | None = None
    losses: NoninferiorityStates | None = None
    stated_checks: Sequence[Check] = ()

    @property
    def meets_goal(self) -> bool:
        """Whether the focus arm could ship on the first metric alone."""
        return self.loss_bound.state == CLEARED if self.loss_bound else self.beats_control

    @property
    def has_violation(self) -> bool:
        """Whether any arm violates a guardrail."""
        return any(finding.state == BROKEN for finding in self.guardrails)


class ExperimentDecision(NamedTuple):
    """The outcome of one experiment of a portfolio."""

    name: str
    conclusion: Conclusion
    advice: Advice
    sample_size: float


class _VariantStatus(NamedTuple):
    """Masks with shape (experiment, arm)."""

    is_candidate: Array  # a variant that is not a low-count arm
    is_better: Array
    meets_goal: Array  # significantly better or, with a margin, non-inferior
    is_rejected: Array  # significantly worse (by more than any margin), or violating
    is_violating: Array
    can_ship: Array


def _classify_variants(
    first: MetricEffects, guardrails: Mapping[str, GuardrailStates], losses: NoninferiorityStates | None
) -> _VariantStatus:
    gain = first.versus_control.gain
    is_candidate = first.is_variant & ~first.ranking.is_low_count_arm
    is_better = is_candidate & first.is_significant & (gain.low > 0)
    is_violating = np.zeros(is_candidate.shape, bool)
    meets_goal = is_better if losses is None else losses.states == CLEARED
    is_inferior = first.is_significant & (gain.high < 0) if losses is None else losses.states == BROKEN
    can_ship = meets_goal.copy()
    for guardrail in guardrails.values():
        is_violating |= guardrail.states == BROKEN
        can_ship &= guardrail.states == CLEARED
    is_rejected = is_violating | is_inferior
    return _VariantStatus(is_candidate, is_better, meets_goal, is_rejected, is_violating, can_ship)


def _choose_focus_arms(first: MetricEffects, status: _VariantStatus) -> Array:
    """Return the best arm of the first non-empty set, from arms that can ship down to any variant."""
    preferences = (
        status.can_ship,
        status.meets_goal & ~status.is_violating,
        status.is_candidate & ~status.is_rejected,
        status.is_candidate,
    )
    is_eligible = first.is_variant
    for mask in reversed(preferences):
        is_eligible = np.where(mask.any(axis=1, keepdims=True), mask, is_eligible)
    # Among many small arms the largest difference is mostly sampling error, so the likeliest best is
    # chosen unless some arm meets the goal.
    ranking = first.ranking
    gain = np.nan_to_num(first.versus_control.gain.estimate, nan=-1e300)
    merit = np.where(status.meets_goal.any(axis=1, keepdims=True), gain, ranking.prob_best)
    is_winner_eligible = take_per_row(is_eligible, ranking.reference_arm) & ~ranking.is_unbeaten.any(axis=1)
    return np.where(
        is_winner_eligible, ranking.reference_arm, np.where(is_eligible, merit, -np.inf).argmax(axis=1)
    )


def _choose_action(
    conclusion: Conclusion,
    *,
    can_ship: bool,
    is_all_rejected: bool,
    is_all_violating: bool,
    is_complete: bool,
) -> Action:
    if isinstance(conclusion, Untrustworthy):
        return "fix"
    if isinstance(conclusion, Deferred):
        return "keep" if is_all_violating else "continue"
    if can_ship:
        return "ship"
    if is_all_rejected:
        return "keep"
    return "stop" if is_complete or isinstance(conclusion, Equivalent) else "continue"


def _find_complete_experiments(
    comparers: Sequence[ArmComparer], status: _VariantStatus, planned_size: int | None
) -> Array:
    """Return a mask of the experiments with `planned_size` matured trials on each deciding metric."""

    def has_planned_size(comparer: ArmComparer) -> Array:
        return np.asarray(comparer.data.design.assigned_counts.sum(axis=1) >= (planned_size or np.inf))

    is_complete = has_planned_size(comparers[0])
    for comparer in comparers:
        if comparer.data.spec.is_guardrail:
            is_complete &= has_planned_size(comparer) | ~status.meets_goal.any(axis=1)
    return is_complete


def _is_stated(check: Check, action: Action) -> bool:
    """Return whether a recommendation with `action` states the finding."""
    is_awaited = action == "continue" and isinstance(check, Maturity) and check.delays_decision
    return is_awaited or check.blocks_decision or check.is_in_recommendation


def recommend_actions(
    comparers: Sequence[ArmComparer],
    first: MetricEffects,
    guardrails: Mapping[str, GuardrailStates],
    conclusions: Sequence[Conclusion],
    checks: Sequence[Sequence[Check]],
    planned_size: int | None,
) -> list[Advice]:
    """Return each experiment's advice. `planned_size` is the planned number of trials, if there is one."""
    comparer = comparers[0]
    design = comparer.data.design
    losses = classify_losses(comparer, first)
    status = _classify_variants(first, guardrails, losses)
    focus_arms = _choose_focus_arms(first, status)
    is_focus_arm = mask_arm(focus_arms, status.can_ship.shape[1])
    is_tied = status.can_ship & ~is_focus_arm
    if is_tied.any():
        is_tied &= ~comparer.compare_with(focus_arms).is_worse
    can_ship = status.can_ship.any(axis=1)
    is_all_rejected = status.is_candidate.any(axis=1) & (status.is_rejected | ~status.is_candidate).all(
        axis=1
    )
    is_all_violating = status.is_violating.any(axis=1) & (status.is_violating | ~first.is_variant).all(axis=1)
    is_complete = _find_complete_experiments(comparers, status, planned_size)
    guardrail_findings = list_guardrail_findings(comparers, guardrails, is_focus_arm & first.is_variant)
    observed_counts = design.assigned_counts.sum(axis=1).tolist()
    advice = []
    for index, focus_arm in enumerate(focus_arms.tolist()):
        action = _choose_action(
            conclusions[index],
            can_ship=can_ship[index],
            is_all_rejected=is_all_rejected[index],
            is_all_violating=is_all_violating[index],
            is_complete=is_complete[index],
        )
        experiment_advice = Advice(
            action=action,
            focus_arm=focus_arm,
            arm_count=is_focus_arm.shape[1],
            contrast=comparer.build_contrast(index, focus_arm, first.control),
            beats_control=bool(status.is_better[index, focus_arm]),
            is_focus_violating=bool(status.is_violating[index, focus_arm]),
            tied_arms=[design.rows.arms[index][arm] for arm in is_tied[index].nonzero()[0]],
            guardrails=guardrail_findings[index],
            observed_count=observed_counts[index],
            pending_count=count_pending_units(checks[index], first.name),
            loss_bound=losses and build_loss_bound(comparer, first, losses, index, focus_arm),
            losses=losses and select_experiment(losses, index),
            stated_checks=[check for check in checks[index] if _is_stated(check, action)],
        )
        advice.append(experiment_advice)
    return advice


def project_power(
    first: MetricEffects,
    advice: Advice,
    *,
    trial_count: float,
    planned_size: int | None,
    daily_trials: float | None,
) -> PowerProjection | None:
    """Return the projection for one experiment's focus arm. None if it is decided or has no interval."""
    difference = advice.contrast.difference
    margin = float(difference.high - difference.low) / 2
    if advice.action not in ("continue", "stop") or advice.meets_goal or not math.isfinite(margin):
        return None
    critical_value = float(first.versus_control.critical_value[advice.focus_arm])
    detectable = compute_detectable_effect(margin, critical_value)
    control_mean = float(first.means.estimate[first.control])
    sample_size = first.sample_sizes.sum()
    if planned_size:
        additional_trials: int | None = max(int(planned_size - advice.observed_count), 0)
    elif advice.loss_bound:
        projection = advice.loss_bound.projection
        additional_trials = projection.additional_trials if projection else None
    else:
        additional_trials = project_additional_trials(difference, critical_value, sample_size)
    # Units mature as fast as they are assigned, so the pending ones are no loss of traffic.
    trials_per_row = (trial_count - advice.pending_count) / (
        advice.observed_count if planned_size else sample_size
    )
    return PowerProjection(
        minimum_detectable_effect=detectable,
        minimum_detectable_lift=detectable / control_mean if control_mean > 0 else math.nan,
        additional_trials=additional_trials,
        additional_days=additional_trials * trials_per_row / daily_trials
        if additional_trials and daily_trials
        else None,
    )
