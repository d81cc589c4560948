"""The non-inferiority test: whether a relative loss on the first metric is ruled out.

It is the one-sided test, at half of `alpha`, that the interval of the lift implies.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from scipy import special

from banditstats.analysis.comparison import (
    ARM,
    REFERENCE,
    ArmComparer,
    ArmDifferences,
    Contrast,
    compare_arms,
)
from banditstats.analysis.effects import MetricEffects, adjust_variant_pvalues
from banditstats.analysis.guardrails import BROKEN, CLEARED, OPEN
from banditstats.analysis.sample_size import compute_detectable_effect, project_additional_trials
from banditstats.arrays import Array, safe_divide
from banditstats.stats.intervals import Interval

_MAX_Z = 37  # beyond it, the normal tail probability underflows


class NoninferiorityStates(NamedTuple):
    """Each arm against the control, with shape (experiment, arm).

    Attributes:
        states: `CLEARED` if a loss of the margin is ruled out, `BROKEN` if a larger one is established,
            and otherwise `OPEN`.
        pvalues: Twice the one-sided p-values, Holm-adjusted over the variants.
    """

    states: Array
    pvalues: Array


class LossProjection(NamedTuple):
    """The further trials that rule out the margin with a power of 80%."""

    additional_trials: int
    assumes_equal_arms: bool  # and otherwise that the observed lift is the true one


class LossBound(NamedTuple):
    """One arm's non-inferiority test.

    Attributes:
        contrast: Of the arm with the control.
        margin: The relative loss to rule out.
        state: As in `NoninferiorityStates`.
        lower_is_better: Whether a loss is a rise.
        is_worse: Whether the arm is significantly worse than the control, by any amount.
        detectable_loss: The smallest margin that has a power of 80% at this size, if the arms are equal.
        projection: For an open test that more trials could clear.
    """

    contrast: Contrast
    margin: float
    state: str
    lower_is_better: bool
    is_worse: bool
    detectable_loss: float
    projection: LossProjection | None

    @property
    def relative_gain(self) -> Interval:
        """The lift, oriented so that positive is better."""
        return self.contrast.lift.orient(-1 if self.lower_is_better else 1)


def _compute_pvalues(comparer: ArmComparer, sign: int, margin: float) -> Array:
    """Return unadjusted p-values, from the distance between each lift and its confidence limit.

    That distance is scaled as a normal quantile. It is taken at the level of Holm's first step, so that
    the scaling errs on the conservative side for the t distribution of a few clusters.
    """
    data = comparer.data
    variant_count = data.sample_sizes.shape[1] - 1
    differences: ArmDifferences = comparer.compare_with(comparer.control)
    if variant_count > 1:
        boundary = dataclasses.replace(data.boundary, alpha=data.boundary.alpha / variant_count)
        differences = compare_arms(dataclasses.replace(data, boundary=boundary), comparer.control)
    gain = differences.lift.orient(sign)
    half_width = np.maximum(gain.estimate - gain.low, np.finfo(float).eps)
    z_scores = differences.critical_value * safe_divide(gain.estimate + margin, half_width, 0)
    tail = special.ndtr(-np.nan_to_num(z_scores).clip(0, _MAX_Z))
    sizes = differences.effective_sizes
    information = safe_divide(sizes[..., ARM] * sizes[..., REFERENCE], sizes.sum(axis=-1), 0)
    return data.boundary.compute_pvalue(tail, differences.alpha_divisor, information)


def classify_losses(
    comparer: ArmComparer, effects: MetricEffects, sign: int | None = None
) -> NoninferiorityStates | None:
    """Return the test of each arm, or None if the metric has no margin. `sign` overrides its direction."""
    margin = effects.spec.noninferiority
    if margin is None:
        return None
    sign = sign or effects.spec.sign
    differences = effects.versus_control
    gain = differences.difference.orient(sign)
    relative_gain = differences.lift.orient(sign)
    is_candidate = effects.is_variant & ~effects.ranking.is_low_count_arm & differences.has_enough_events
    pvalues = np.where(is_candidate, _compute_pvalues(comparer, sign, margin), 1)
    pvalues = adjust_variant_pvalues(pvalues, effects.is_variant)
    # A gain rules out every loss, also where the lift is undefined.
    is_better = is_candidate & effects.is_significant & (gain.low > 0)
    pvalues = np.where(is_better, np.minimum(pvalues, effects.adjusted_pvalues), pvalues)
    is_cleared = is_better | ((pvalues < comparer.data.boundary.alpha) & (relative_gain.low > -margin))
    # Against a control mean of 0 the lift is NaN, and every loss exceeds the margin.
    is_broken = effects.is_significant & (gain.high < 0) & ~(relative_gain.high >= -margin)
    return NoninferiorityStates(np.where(is_cleared, CLEARED, np.where(is_broken, BROKEN, OPEN)), pvalues)


def _project_trials(
    gain: Interval, margin: float, critical_value: float, trial_count: float
) -> LossProjection | None:
    """Project at the observed `gain` if it is well inside the margin, or else at 0 if that is plausible."""
    if gain.estimate > -margin and (
        trials := project_additional_trials(gain.shift(margin), critical_value, trial_count)
    ):
        return LossProjection(trials, assumes_equal_arms=False)
    at_equality = gain.shift(margin - gain.estimate)
    if gain.high >= 0 and (
        trials := project_additional_trials(at_equality, critical_value, trial_count, max_factor=math.inf)
    ):
        return LossProjection(trials, assumes_equal_arms=True)
    return None


def build_loss_bound(
    comparer: ArmComparer, effects: MetricEffects, losses: NoninferiorityStates, index: int, arm: int
) -> LossBound:
    """Return the test of `arm` in the experiment `index`."""
    margin = effects.spec.noninferiority
    assert margin is not None
    contrast = comparer.build_contrast(index, arm, comparer.control)
    gain = contrast.lift.orient(effects.spec.sign)
    state = str(losses.states[index, arm])
    critical_value = float(effects.versus_control.critical_value[index, arm])
    trial_count = effects.sample_sizes[index].sum()
    return LossBound(
        contrast=contrast,
        margin=margin,
        state=state,
        lower_is_better=effects.spec.sign < 0,
        is_worse=bool(
            effects.is_significant[index, arm] and effects.versus_control.gain.high[index, arm] < 0
        ),
        detectable_loss=compute_detectable_effect(float(gain.estimate - gain.low), critical_value),
        projection=_project_trials(gain, margin, critical_value, trial_count) if state == OPEN else None,
    )
