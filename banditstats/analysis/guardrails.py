"""The state of each guardrail metric for each arm: cleared, open or broken."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from banditstats.analysis.comparison import ArmComparer, Contrast
from banditstats.analysis.effects import MetricEffects, adjust_variant_pvalues
from banditstats.arrays import Array, safe_divide, take_per_row
from banditstats.stats.sequential import SequentialBoundary

CLEARED = "cleared"
OPEN = "open"
BROKEN = "broken"

# The relative loss that an early stop must rule out on a guardrail that has no tolerance of its own.
PLANNED_TOLERANCE = 0.05
# Without a planned size there is no final look, so a strict tolerance could block a decision for ever.
OPEN_ENDED_TOLERANCE = 0.15
# A guardrail with a smaller proportion of the first metric's matured units is at an early look.
_MIN_MATURED_PROPORTION = 0.5


class GuardrailStates(NamedTuple):
    """One guardrail, with shape (experiment, arm).

    Attributes:
        as_specified: The states in the direction of the metric's spec.
        as_cost: The same, but with less as better if the direction is ambiguous.
        is_significant: Whether the arm differs from the control, Holm-adjusted over guardrails and arms.
    """

    as_specified: Array
    as_cost: Array
    is_significant: Array

    @property
    def states(self) -> Array:
        """The state that is reported. It is open where it depends on an ambiguous direction."""
        return np.where(self.as_specified == self.as_cost, self.as_specified, OPEN)


class GuardrailFinding(NamedTuple):
    """One arm against the control on one guardrail."""

    contrast: Contrast
    state: str
    lower_is_better: bool
    is_significant: bool

    @property
    def max_loss(self) -> float:
        """The largest relative loss inside the confidence interval. NaN if the lift is undefined."""
        return float(self.contrast.lift.high if self.lower_is_better else -self.contrast.lift.low)


def _clear_monitored(
    effects: MetricEffects, sign: int, boundary: SequentialBoundary, guardrail_count: int
) -> Array:
    """Return a mask of the arms that clear a guardrail without a tolerance under sequential monitoring.

    Sequential intervals are wide at early looks, so the absence of a significant loss is no evidence there.
    """
    differences = effects.versus_control
    tolerance = OPEN_ENDED_TOLERANCE if boundary.information_fraction is None else PLANNED_TOLERANCE
    gain = differences.difference.orient(sign)
    is_always_zero = (differences.means.estimate == 0).all(axis=-1)
    is_cleared = (differences.lift.orient(sign).low > -tolerance) | (gain.low > 0) | is_always_zero
    if boundary.information_fraction is None:
        return np.asarray(is_cleared)
    # The final look is one look at a one-sided question, so it needs no sequential correction.
    z_scores = safe_divide(gain.estimate, np.sqrt(differences.variances.sum(axis=-1)), 0)
    shows_no_harm = np.isfinite(gain.estimate) & (z_scores > special.ndtri(boundary.alpha / guardrail_count))
    return np.asarray(is_cleared | ((boundary.information_fraction >= 1) & shows_no_harm))


def _classify_arms(
    effects: MetricEffects,
    sign: int,
    *,
    is_significant: Array,
    is_immature: Array,
    boundary: SequentialBoundary,
    guardrail_count: int,
) -> Array:
    """Return each arm's state on one guardrail, if `sign` is the direction that is better."""
    tolerance = effects.spec.tolerance
    gain = effects.versus_control.difference.orient(sign)
    relative_gain = effects.versus_control.lift.orient(sign)
    is_broken = is_significant & (gain.high < 0)
    max_loss = PLANNED_TOLERANCE if tolerance is None else tolerance
    is_loss_ruled_out = (relative_gain.low > -max_loss) | (gain.low > 0)
    if tolerance is not None:
        # Where the lift is undefined (NaN), only a significant difference decides.
        is_broken &= ~(relative_gain.high >= -tolerance)
        is_cleared = is_loss_ruled_out
    elif boundary.is_monitored:
        is_cleared = _clear_monitored(effects, sign, boundary, guardrail_count)
    else:
        is_cleared = np.isfinite(gain.estimate)
    # Among the first few matured units, the absence of a significant loss is no evidence.
    is_cleared = is_cleared & (~is_immature | (is_loss_ruled_out & effects.versus_control.has_enough_events))
    return np.where(is_broken, BROKEN, np.where(is_cleared, CLEARED, OPEN))


def _find_immature_arms(guardrail: ArmComparer, first: ArmComparer) -> Array:
    """Return a mask of the arms where they or the control have far fewer matured units than on `first`."""
    is_few = (
        guardrail.data.design.assigned_counts < _MIN_MATURED_PROPORTION * first.data.design.assigned_counts
    )
    return np.asarray(is_few | take_per_row(is_few, guardrail.control)[:, None])


def classify_guardrails(
    comparers: Sequence[ArmComparer], metrics: Sequence[MetricEffects]
) -> dict[str, GuardrailStates]:
    """Return the states of the guardrails among `metrics`, by name. `comparers` are by metric too."""
    guardrails = [
        (comparer, effects)
        for comparer, effects in zip(comparers, metrics, strict=True)
        if effects.spec.is_guardrail
    ]
    if not guardrails:
        return {}
    pvalues = np.stack([effects.versus_control.pvalue for _, effects in guardrails], axis=1)
    adjusted = adjust_variant_pvalues(pvalues, metrics[0].is_variant[:, None])
    states = {}
    for index, (comparer, effects) in enumerate(guardrails):
        boundary = comparer.data.boundary
        is_significant = (adjusted[:, index] < boundary.alpha) & effects.versus_control.has_enough_events
        classify_arms = functools.partial(
            _classify_arms,
            effects,
            is_significant=is_significant,
            is_immature=_find_immature_arms(comparer, comparers[0]),
            boundary=boundary,
            guardrail_count=len(guardrails),
        )
        as_specified = classify_arms(effects.spec.sign)
        as_cost = classify_arms(-1) if effects.spec.is_direction_ambiguous else as_specified
        states[effects.name] = GuardrailStates(as_specified, as_cost, is_significant)
    return states


def list_guardrail_findings(
    comparers: Sequence[ArmComparer], guardrails: Mapping[str, GuardrailStates], is_focus_arm: Array
) -> list[list[GuardrailFinding]]:
    """Return, for each experiment, every guardrail of its focus arm and every violation by another arm."""
    findings: list[list[GuardrailFinding]] = [[] for _ in is_focus_arm]
    for comparer in comparers:
        spec = comparer.data.spec
        if not spec.is_guardrail:
            continue
        guardrail = guardrails[spec.name]
        states = guardrail.states
        for index, arm in np.argwhere(is_focus_arm | (states == BROKEN)).tolist():
            finding = GuardrailFinding(
                contrast=comparer.build_contrast(index, arm, comparer.control),
                state=str(states[index, arm]),
                lower_is_better=spec.sign < 0,
                is_significant=bool(guardrail.is_significant[index, arm]),
            )
            findings[index].append(finding)
    return findings
