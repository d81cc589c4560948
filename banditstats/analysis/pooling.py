"""Whether a comparison of the arms' pooled means would mislead."""

from typing import Literal, NamedTuple

import numpy as np

from banditstats.analysis.batch import BatchAnalysis
from banditstats.analysis.comparison import ArmComparer, ArmDifferences, Contrast
from banditstats.analysis.effects import MetricEffects, select_experiment
from banditstats.analysis.estimation import floor_sparse_variance
from banditstats.arrays import Array, safe_divide
from banditstats.stats.intervals import Interval

Cause = Literal["weights", "sampling", "strata", "time", "units", "covariates"]


class _PooledClaim(NamedTuple):
    ahead: int
    behind: int
    is_pooled_winner: bool
    is_reversed: bool


class PoolingBias(NamedTuple):
    """Pooled means put one arm ahead of another, and the stratified comparison does not confirm that.

    Attributes:
        ahead: The arm that pooling favors.
        behind: The other arm.
        is_pooled_winner: Pooling finds it significantly ahead of every other arm.
        is_reversed: It is in fact significantly behind.
        cause: What pooling ignores.
        contrast: The right comparison of the two, with the control as its base if that is one of them.
        means: The right means of the contrast's arm and its base.
        pooled_means: Their pooled means.
    """

    ahead: str
    behind: str
    is_pooled_winner: bool
    is_reversed: bool
    cause: Cause
    contrast: Contrast
    means: Interval
    pooled_means: Array

    @property
    def pooled_difference(self) -> float:
        """The contrast's difference, in pooled means."""
        return float(self.pooled_means[0] - self.pooled_means[1])

    @property
    def pooled_lift(self) -> float:
        """That difference relative to the base."""
        return float(safe_divide(self.pooled_difference, abs(self.pooled_means[1])))


def _compare_with(comparer: ArmComparer, experiment: int, arm: int) -> ArmDifferences:
    return select_experiment(comparer.compare_with(np.full(len(comparer.control), arm)), experiment)


def _find_cause(batch: BatchAnalysis, experiment: int, leader: int) -> Cause | None:
    """Return what pooling ignores. Without a cause, two intervals could differ only marginally."""
    data = batch.comparers[0].data
    if data.design.is_propensity_weighted:
        return "weights"
    if data.design.has_sampling_weights:
        return "sampling"
    if data.design.has_blocks:
        return "strata"
    if batch.allocations[experiment].method != "fixed" or data.design.strata.is_adaptive[experiment]:
        return "time"
    if data.is_clustered and not data.design.is_by_unit:
        return "units"
    if data.is_covariate_adjusted:
        return "covariates"
    return "time" if (_compare_with(batch.comparers[0], experiment, leader).dispersion > 1).any() else None


def _find_wrong_claim(
    comparer: ArmComparer, effects: MetricEffects, experiment: int, merit: Array
) -> _PooledClaim | None:
    """`merit` has the pooled means, oriented so that higher is better, and NaN for low-count arms."""
    data = comparer.data
    pooled_leader = int(np.nanargmax(merit))
    leader = int(effects.ranking.leader)
    control = int(effects.control)
    is_rival = np.isfinite(merit) & (np.arange(len(merit)) != pooled_leader)
    variance = floor_sparse_variance(data.pooled, data.events)[experiment]
    critical_values = data.boundary.compute_critical_value(1, data.pooled.effective_size)
    margin = np.broadcast_to(critical_values, data.sample_sizes.shape)[experiment] * np.sqrt(
        variance + variance[pooled_leader]
    )
    versus_pooled_leader = _compare_with(comparer, experiment, pooled_leader)
    is_pooled_winner = bool(
        ((merit[pooled_leader] - merit > margin) & versus_pooled_leader.has_enough_events)[is_rival].all()
    )
    if merit[pooled_leader] > merit[leader] and versus_pooled_leader.is_better[leader]:
        return _PooledClaim(pooled_leader, leader, is_pooled_winner, is_reversed=True)
    is_unbeaten = is_rival & ~versus_pooled_leader.is_worse
    if is_pooled_winner and is_unbeaten.any():
        rival = int(np.where(is_unbeaten, merit, -np.inf).argmax())
        return _PooledClaim(
            pooled_leader,
            rival,
            is_pooled_winner=True,
            is_reversed=bool(versus_pooled_leader.is_better[rival]),
        )
    is_opposed = effects.is_significant & (
        effects.versus_control.gain.estimate * (merit - merit[control]) < 0
    )
    if not is_opposed.any():
        return None
    arm = int(is_opposed.argmax())
    ahead, behind = (arm, control) if merit[arm] > merit[control] else (control, arm)
    return _PooledClaim(ahead, behind, is_pooled_winner=False, is_reversed=True)


def find_pooling_bias(batch: BatchAnalysis, experiment: int, effects: MetricEffects) -> PoolingBias | None:
    """Return how pooling would mislead on the first metric, whose `effects` are of this experiment."""
    comparer = batch.comparers[0]
    merit = np.where(effects.ranking.is_low_count_arm, np.nan, effects.spec.sign * effects.pooled_means)
    if batch.advice[experiment].action == "fix" or np.isfinite(merit).sum() < 2:
        return None
    cause = _find_cause(batch, experiment, int(effects.ranking.leader))
    if cause is None or (claim := _find_wrong_claim(comparer, effects, experiment, merit)) is None:
        return None
    base, arm = (
        (claim.behind, claim.ahead) if claim.behind == effects.control else (claim.ahead, claim.behind)
    )
    labels = comparer.data.design.rows.arms[experiment]
    return PoolingBias(
        ahead=labels[claim.ahead],
        behind=labels[claim.behind],
        is_pooled_winner=claim.is_pooled_winner,
        is_reversed=claim.is_reversed,
        cause=cause,
        contrast=comparer.build_contrast(experiment, arm, np.full(len(comparer.control), base)),
        means=_compare_with(comparer, experiment, base).means.select(arm),
        pooled_means=effects.pooled_means[[arm, base]],
    )
