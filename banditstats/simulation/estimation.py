"""Estimates from one strategy's runs, and the difference between two strategies."""

import dataclasses
from functools import cached_property
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array, Index
from banditstats.simulation import theory
from banditstats.simulation.lock_in import (
    UnobservedRange,
    compute_lock_in_interval,
    compute_unobserved_difference,
    compute_unobserved_regret,
)
from banditstats.simulation.records import StrategyRuns, StudyConfig
from banditstats.stats.bootstrap import compute_independent_difference
from banditstats.stats.growth import UNDETERMINED, Growth, classify_growth, compute_window_edges
from banditstats.stats.intervals import Interval

_LAST_ROW = [-1]  # as a list, so that indexing keeps the checkpoint axis
_TUNED_TO_HORIZON = "its exploration is tuned to the horizon, so one run of any length cannot show its growth"


@dataclasses.dataclass(frozen=True, eq=False)
class StrategyEstimator:
    """Confidence intervals and the growth verdict of one strategy, at the two-sided error rate `alpha`."""

    config: StudyConfig
    runs: StrategyRuns
    alpha: float

    @cached_property
    def unobserved_regret(self) -> UnobservedRange | None:
        """Limits on the regret of a repetition that was not observed, at each checkpoint."""
        return compute_unobserved_regret(self.config, self.runs)

    @cached_property
    def final_regret(self) -> Interval:
        """The mean regret at the horizon, as scalars."""
        return self._compute_regret_interval(_LAST_ROW, simultaneous=False).select(0)

    @cached_property
    def growth(self) -> Growth:
        """The verdict on the growth of regret."""
        config = self.config
        if config.no_verdict_reason:
            return Growth(UNDETERMINED, config.no_verdict_reason)
        if theory.is_tuned_to_horizon(self.runs.strategy):
            return Growth(UNDETERMINED, _TUNED_TO_HORIZON)
        edge_indexes = np.searchsorted(config.steps, compute_window_edges(config.horizon))
        return classify_growth(
            self.runs.regret[edge_indexes],
            horizon=config.horizon,
            gap=config.scaled_gap,
            stuck_proportion=self.runs.stuck_proportion,
            alpha=self.alpha,
            has_random_rewards=config.has_random_rewards,
        )

    def _compute_regret_interval(self, rows: Index, *, simultaneous: bool) -> Interval:
        limits = (self.config.min_regret[rows], self.config.max_regret[rows])
        unobserved = None if self.unobserved_regret is None else self.unobserved_regret.select_rows(rows)
        return compute_lock_in_interval(
            self.runs.regret[rows], self.alpha, limits, unobserved, simultaneous=simultaneous
        )

    def compute_regret_band(self) -> Interval:
        """Return the mean regret at the reported checkpoints, with a simultaneous confidence band."""
        return self._compute_regret_interval(self.config.reported_indexes, simultaneous=True)

    def compute_average_reward(self) -> Interval:
        """Return the reward per step up to each reported checkpoint, with pointwise intervals."""
        assert self.runs.rewards is not None
        rows = self.config.reported_indexes
        steps = self.config.reported_steps
        averages = self.runs.rewards[rows] / steps[:, None]
        unobserved = None
        if self.unobserved_regret is not None and self.unobserved_regret.can_lock_in:
            extra_regret = (self.unobserved_regret.highest - self.runs.regret.mean(-1))[rows]
            unobserved = UnobservedRange(
                lowest=averages.mean(-1) - extra_regret / steps, highest=averages.max(-1), can_lock_in=True
            )
        return compute_lock_in_interval(averages, self.alpha, self.config.reward_support, unobserved)

    def compute_late_slope(self) -> float:
        """Return the mean regret per step in the last half of the horizon."""
        steps = self.config.steps
        horizon = self.config.horizon
        if len(steps) == 1:
            return float(self.final_regret.estimate / horizon)
        halfway_index = max(int(np.searchsorted(steps, horizon // 2, side="right")) - 1, 0)
        added_regret = self.runs.final_regret - self.runs.regret[halfway_index]
        return float(added_regret.mean() / (horizon - steps[halfway_index]))


class RegretComparison(NamedTuple):
    """Two strategies' final regret compared."""

    difference: Interval  # the first's mean minus the second's, as scalars
    lower_share: float  # the proportion of runs in which the first has less regret


def _compute_paired_difference(first: StrategyEstimator, second: StrategyEstimator) -> Interval:
    first_regret = first.runs.final_regret
    second_regret = second.runs.final_regret
    # Equal strategies have equal runs, observed or not.
    is_same_strategy = repr(first.runs.strategy) == repr(second.runs.strategy)
    are_identical = is_same_strategy and np.array_equal(first_regret, second_regret)
    unobserved = None
    if first.unobserved_regret and second.unobserved_regret and not are_identical:
        unobserved = compute_unobserved_difference(
            first.unobserved_regret.select_rows(_LAST_ROW),
            second.unobserved_regret.select_rows(_LAST_ROW),
            first_regret.mean(),
            second_regret.mean(),
        )
    max_difference = first.config.max_regret[-1] - first.config.min_regret[-1]
    limits = (-max_difference, max_difference)
    differences = first_regret - second_regret
    return compute_lock_in_interval(differences[None], first.alpha, limits, unobserved).select(0)


def _compute_unpaired_lower_share(first: Array, second: Array) -> float:
    """Return the proportion of all pairs in which the value from `first` is lower (Mann-Whitney's U)."""
    higher_counts = len(second) - np.searchsorted(np.sort(second), first, side="right")
    return float(higher_counts.mean() / len(second))


def compare_final_regret(first: StrategyEstimator, second: StrategyEstimator) -> RegretComparison:
    """Return a paired comparison under common random numbers, and otherwise an independent one."""
    if first.config.is_paired:
        return RegretComparison(
            difference=_compute_paired_difference(first, second),
            lower_share=float((first.runs.final_regret < second.runs.final_regret).mean()),
        )
    return RegretComparison(
        difference=compute_independent_difference(first.final_regret, second.final_regret),
        lower_share=_compute_unpaired_lower_share(first.runs.final_regret, second.runs.final_regret),
    )
