"""The conclusion on the first metric. A winner is an arm that is significantly better than every other."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import numpy as np

from banditstats.analysis.checks.findings import Check, UnexplainedSplit
from banditstats.analysis.comparison import ARM, ArmComparer, Contrast
from banditstats.analysis.effects import MetricEffects
from banditstats.analysis.guardrails import CLEARED, OPEN
from banditstats.analysis.noninferiority import LossBound, LossProjection, build_loss_bound, classify_losses
from banditstats.analysis.ranking import mask_arm
from banditstats.analysis.sample_size import project_additional_trials
from banditstats.arrays import Array, take_per_row
from banditstats.stats.intervals import Interval
from banditstats.stats.significance import adjust_holm


@dataclasses.dataclass(frozen=True)
class Conclusion:
    """The conclusion on the first metric. Each subclass is one way to reach its status."""

    status: ClassVar[str] = "undecided"
    metric: str


@dataclasses.dataclass(frozen=True)
class Winner(Conclusion):
    """One arm is significantly better than every other."""

    status = "winner"
    arm: str
    mean: Interval | None  # None under an adaptive allocation, where the level depends on the period
    lower_is_better: bool
    mean_unit: str  # "trial" or "unit", or empty if the metric is not a mean
    contrasts: list[Contrast]  # with the control and the closest rival; the control is always `versus`
    harms: list[Contrast]  # on further metrics


@dataclasses.dataclass(frozen=True)
class Equivalent(Conclusion):
    """Every difference lies within the margin."""

    status = "equivalent"
    margin: float
    closest: Contrast


@dataclasses.dataclass(frozen=True)
class Untrustworthy(Conclusion):
    """A health check failed."""

    status = "untrustworthy"
    failed_checks: list[Check]
    if_fixed: Conclusion | None  # what split="fixed" would give, if only that is lacking


@dataclasses.dataclass(frozen=True)
class Deferred(Conclusion):
    """The outcomes need more time, so no comparison decides yet."""

    blocking_checks: list[Check]


class NothingToCompare(Conclusion):
    """Fewer than two arms have a value."""


@dataclasses.dataclass(frozen=True)
class ArmsWithoutData(Conclusion):
    """Some arms have no value."""

    arms: list[str]


@dataclasses.dataclass(frozen=True)
class LowCountArms(Conclusion):
    """Arms with very few trials keep the leader from beating all."""

    arms: list[str]
    trial_count: float
    among_others: Conclusion


@dataclasses.dataclass(frozen=True)
class NotComparable(Conclusion):
    """Some arms share no stratum with the leader."""

    leader: str
    arms: list[str]


@dataclasses.dataclass(frozen=True)
class TooFewEvents(Conclusion):
    """The two best arms have too few events for a test."""

    is_binary: bool


@dataclasses.dataclass(frozen=True)
class NotSignificant(Conclusion):
    """The interval of the difference between the two best arms includes 0."""

    contrast: Contrast
    leader: str
    beaten_count: int
    rival_count: int
    additional_trials: int | None
    is_overdispersed: bool


@dataclasses.dataclass(frozen=True)
class Noninferior(Conclusion):
    """A loss of the non-inferiority margin is ruled out for some variants, and none of them is a winner."""

    status = "noninferior"
    bound: LossBound  # of the best of them
    other_arms: list[str]
    harms: list[Contrast]  # on further metrics


@dataclasses.dataclass(frozen=True)
class LossNotRuledOut(Conclusion):
    """No variant has passed the non-inferiority test, and some have not failed it."""

    bound: LossBound  # of the likeliest best of those


def get_additional_trials(conclusion: Conclusion) -> int | None:
    """Return roughly how many more trials an undecided experiment needs, if that can be projected."""
    match conclusion:
        case NotSignificant():
            return conclusion.additional_trials
        case LossNotRuledOut(bound=LossBound(projection=LossProjection() as projection)):
            return projection.additional_trials
    return None


def _find_equivalent(comparer: ArmComparer, margin: float) -> Array:
    """Return, by experiment, whether the interval of every pair lies within ±`margin`."""
    group_count, arm_count = comparer.data.sample_sizes.shape
    is_equivalent = np.ones(group_count, bool)
    for arm in range(arm_count - 1):
        differences = comparer.compare_with(np.full(group_count, arm))
        is_close = (differences.difference.low > -margin) & (differences.difference.high < margin)
        is_equivalent &= (is_close & (comparer.data.is_binary | differences.has_enough_events))[
            :, arm + 1 :
        ].all(axis=1)
        if not is_equivalent.any():
            break
    return is_equivalent


def _find_harms(comparers: Sequence[ArmComparer], index: int, leader: Array) -> list[Contrast]:
    """Return where a winner is worse than the control (as the control, than any arm), Holm-adjusted."""
    if not comparers:
        return []
    control = comparers[0].control
    group_count, arm_count = comparers[0].data.sample_sizes.shape
    winner = leader[index]
    rivals = (
        [arm for arm in range(arm_count) if arm != winner] if winner == control[index] else [control[index]]
    )
    differences = [comparer.compare_with(leader) for comparer in comparers]
    pvalues = np.array([metric_differences.pvalue[index, rivals] for metric_differences in differences])
    is_significant = adjust_holm(pvalues.ravel()).reshape(pvalues.shape) < comparers[0].data.boundary.alpha
    harms = []
    for comparer, metric_differences, is_clear in zip(comparers, differences, is_significant, strict=True):
        # A rise in a metric that is named like a cost is the change that a reader must hear of.
        is_cost = comparer.data.spec.is_direction_ambiguous
        is_harm = (metric_differences.is_worse if is_cost else metric_differences.is_better)[
            index, rivals
        ] & is_clear
        if is_harm.any():
            rival = rivals[is_harm.argmax()]
            reference = control if rival == control[index] else np.full(group_count, rival)
            harms.append(comparer.build_contrast(index, winner, reference))
    return harms


class _VerdictRule:
    """The quantities that the rule needs, computed for a whole batch, and the rule for one experiment."""

    def __init__(
        self, comparers: Sequence[ArmComparer], effects: MetricEffects, margin: float | None
    ) -> None:
        self.comparer, *self.further_comparers = comparers
        self.effects = effects
        self.margin = margin
        ranking = effects.ranking
        arm_count = effects.sample_sizes.shape[1]
        # The control is always the base of a contrast, so that a pair has only one lift.
        is_control_leading = ranking.leader == effects.control
        self.closest_arm = np.where(is_control_leading, ranking.runner_up, ranking.leader)
        self.closest_reference = np.where(is_control_leading, ranking.leader, ranking.runner_up)
        self.versus_leader = self.comparer.compare_with(ranking.leader)
        shares_no_stratum = self.versus_leader.effective_sizes[..., ARM] == 0
        self.is_incomparable = (
            shares_no_stratum & ~ranking.is_low_count_arm & ~mask_arm(ranking.leader, arm_count)
        )
        self.beaten_counts = self.versus_leader.find_worse_in_any_pair(self.comparer.data.boundary.alpha).sum(
            axis=1
        )
        self.has_contender = ranking.has_contender
        self.is_blocking = ranking.is_unbeaten & ranking.is_low_count_arm
        self.is_equivalent = (
            np.zeros(len(ranking.leader), bool) if margin is None else _find_equivalent(self.comparer, margin)
        )
        self.is_overdispersed = take_per_row(self.versus_leader.dispersion, ranking.runner_up) > 1
        self.losses = classify_losses(self.comparer, effects)

    def _list_arms(self, index: int, mask: Array) -> list[str]:
        labels = self.comparer.data.design.rows.arms[index]
        return [label for label, is_listed in zip(labels, mask.tolist(), strict=True) if is_listed]

    def _contrast_closest(self, index: int) -> Contrast:
        return self.comparer.build_contrast(index, self.closest_arm[index], self.closest_reference)

    def _declare_winner(self, index: int) -> Winner:
        effects = self.effects
        ranking = effects.ranking
        leader = ranking.leader[index]
        control = effects.control[index]
        contrasts = [self._contrast_closest(index)]
        if control not in (leader, ranking.runner_up[index]) and not ranking.is_low_count_arm[index, control]:
            contrasts.insert(0, self.comparer.build_contrast(index, leader, effects.control))
        mean_unit = "unit" if effects.is_per_unit else "trial"
        return Winner(
            metric=effects.name,
            arm=self.comparer.data.design.rows.arms[index][leader],
            mean=None if effects.depends_on_period[index] else effects.means.select((index, leader)),
            lower_is_better=effects.spec.sign < 0,
            mean_unit=mean_unit if effects.spec.metric.is_mean else "",
            contrasts=contrasts,
            harms=_find_harms(self.further_comparers, index, ranking.leader),
        )

    def _explain_undecided(self, index: int) -> Conclusion:
        effects = self.effects
        labels = self.comparer.data.design.rows.arms[index]
        leader = labels[effects.ranking.leader[index]]
        runner_up = (index, effects.ranking.runner_up[index])
        if incomparable := self._list_arms(index, self.is_incomparable[index]):
            return NotComparable(effects.name, leader, incomparable)
        if not self.versus_leader.has_enough_events[runner_up]:
            return TooFewEvents(effects.name, effects.is_binary)
        additional_trials = None
        if self.versus_leader.gain.estimate[runner_up] < 0:
            additional_trials = project_additional_trials(
                self.versus_leader.difference.select(runner_up),
                self.versus_leader.critical_value[runner_up],
                effects.sample_sizes[index].sum(),
            )
        return NotSignificant(
            metric=effects.name,
            contrast=self._contrast_closest(index),
            leader=leader,
            beaten_count=int(self.beaten_counts[index]) if len(labels) > 2 else 0,
            rival_count=len(labels) - 1,
            additional_trials=additional_trials,
            is_overdispersed=bool(self.is_overdispersed[index]),
        )

    def _conclude_noninferiority(self, index: int, superiority: Conclusion) -> Conclusion:
        """Return the conclusion on the margin, or `superiority` if that already answers the question."""
        assert self.losses is not None
        effects = self.effects
        states = self.losses.states[index]
        is_cleared = states == CLEARED
        cleared_arms = self._list_arms(index, is_cleared)
        if isinstance(superiority, Winner) and superiority.arm in cleared_arms:
            return superiority
        if cleared_arms:
            gain = effects.versus_control.gain.estimate[index]
            arm = int(np.where(is_cleared, gain, -np.inf).argmax())
            bound = build_loss_bound(self.comparer, effects, self.losses, index, arm)
            cleared_arms.remove(bound.contrast.arm)
            harms = _find_harms(self.further_comparers, index, np.full(len(effects.control), arm))
            return Noninferior(effects.name, bound, cleared_arms, harms)
        is_open = (states == OPEN) & effects.is_variant[index] & ~effects.ranking.is_low_count_arm[index]
        if not is_open.any() or not isinstance(superiority, Winner | NotSignificant | LowCountArms):
            return superiority
        arm = int(np.where(is_open, effects.ranking.prob_best[index], -1).argmax())
        return LossNotRuledOut(
            effects.name, build_loss_bound(self.comparer, effects, self.losses, index, arm)
        )

    def conclude(self, index: int) -> Conclusion:
        """Return the conclusion from the data of one experiment, regardless of its checks."""
        superiority = self._conclude_superiority(index)
        return superiority if self.losses is None else self._conclude_noninferiority(index, superiority)

    def _conclude_superiority(self, index: int) -> Conclusion:
        name = self.effects.name
        sizes = self.effects.sample_sizes[index]
        empty_arms = self._list_arms(index, sizes == 0)
        if len(sizes) < 2 or len(empty_arms) == len(sizes):
            return NothingToCompare(name)
        if empty_arms:
            return ArmsWithoutData(name, empty_arms)
        if self.margin is not None and self.is_equivalent[index]:
            return Equivalent(name, self.margin, self._contrast_closest(index))
        conclusion = (
            self._explain_undecided(index) if self.has_contender[index] else self._declare_winner(index)
        )
        if blocking_arms := self._list_arms(index, self.is_blocking[index]):
            return LowCountArms(name, blocking_arms, sizes[self.is_blocking[index]].sum(), conclusion)
        return conclusion


def decide_verdicts(
    comparers: Sequence[ArmComparer],
    first: MetricEffects,
    checks: Sequence[Sequence[Check]],
    margin: float | None,
) -> list[Conclusion]:
    """Return each experiment's conclusion on the `first` metric, given its `checks`."""
    rule = _VerdictRule(comparers, first, margin)
    conclusions = []
    for index, experiment_checks in enumerate(checks):
        failed_checks = [check for check in experiment_checks if check.status == "fail"]
        blocking_checks = [check for check in experiment_checks if check.blocks_decision]
        conclude = (
            partial(Deferred, first.name, blocking_checks)
            if blocking_checks
            else partial(rule.conclude, index)
        )
        if not failed_checks:
            conclusions.append(conclude())
            continue
        lacks_only_split = all(isinstance(check, UnexplainedSplit) for check in failed_checks)
        conclusions.append(Untrustworthy(first.name, failed_checks, conclude() if lacks_only_split else None))
    return conclusions
