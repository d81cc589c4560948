"""The check on metrics that are named like a cost, but whose direction the user has not stated."""

from collections.abc import Sequence

import numpy as np

from banditstats.analysis.checks.findings import AmbiguousDirection, Check
from banditstats.analysis.comparison import ArmComparer, Contrast
from banditstats.analysis.effects import MetricEffects
from banditstats.analysis.guardrails import BROKEN, CLEARED, GuardrailStates
from banditstats.analysis.noninferiority import classify_losses
from banditstats.analysis.ranking import mask_arm
from banditstats.arrays import Array


def _find_decisive_arms(
    effects: MetricEffects,
    first: MetricEffects,
    first_comparer: ArmComparer,
    guardrail: GuardrailStates | None,
) -> Array:
    """Return a mask of the arms whose decision depends on the direction of the metric of `effects`."""
    is_decisive = np.zeros(effects.sample_sizes.shape, bool)
    losses = classify_losses(first_comparer, first)
    if effects is first and losses:
        losses_as_cost = classify_losses(first_comparer, first, sign=-1)
        assert losses_as_cost is not None
        is_decisive |= losses.states != losses_as_cost.states
    if effects is first:
        ranking = first.ranking
        closest_variant = np.where(ranking.leader == first.control, ranking.runner_up, ranking.leader)
        is_in_verdict = mask_arm(closest_variant, is_decisive.shape[1]) & ~ranking.has_contender[:, None]
        is_decisive |= first.is_significant | first.versus_control.is_worse | is_in_verdict
    if guardrail:
        could_ship = (
            losses.states == CLEARED if losses else first.is_significant & (first.versus_control.gain.low > 0)
        )
        is_violation = (guardrail.as_specified == BROKEN) | (guardrail.as_cost == BROKEN)
        is_decisive |= (guardrail.as_specified != guardrail.as_cost) & (is_violation | could_ship)
    has_estimate = np.isfinite(effects.versus_control.difference.estimate)
    return np.asarray(is_decisive & effects.is_variant & has_estimate)


def check_directions(
    comparers: Sequence[ArmComparer], metrics: Sequence[MetricEffects], guardrails: dict[str, GuardrailStates]
) -> list[Check | None]:
    """Return a failed check where the decision depends on whether more or less of a cost is better."""
    contrasts: list[list[Contrast]] = [[] for _ in metrics[0].control]
    for comparer, effects in zip(comparers, metrics, strict=True):
        if not effects.spec.is_direction_ambiguous:
            continue
        is_decisive = _find_decisive_arms(effects, metrics[0], comparers[0], guardrails.get(effects.name))
        clearest_arm = np.where(is_decisive, effects.versus_control.pvalue, np.inf).argmin(axis=1)
        for index in np.flatnonzero(is_decisive.any(axis=1)).tolist():
            contrasts[index].append(comparer.build_contrast(index, clearest_arm[index], effects.control))
    return [AmbiguousDirection(ambiguous) if ambiguous else None for ambiguous in contrasts]
