"""The conclusions of a study, as plain records for its messages and its report."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from banditstats.arrays import Array
from banditstats.environments.contextual import Contextual
from banditstats.simulation.estimation import StrategyEstimator, compare_final_regret
from banditstats.simulation.records import StrategyRuns, StudyConfig
from banditstats.stats.intervals import Interval

_MIN_REVERSAL_PROPORTION = 0.05


class RepetitionRange(NamedTuple):
    """The fewest and the most repetitions of any strategy. They differ only for external runs."""

    minimum: int
    maximum: int


class StrategyDifference(NamedTuple):
    """The final regret of `strategy` minus that of `versus`."""

    strategy: str
    versus: str
    difference: Interval


class Winner(NamedTuple):
    """The strategy with the lowest mean regret.

    Attributes:
        label: The strategy's.
        regret: Its mean at the horizon.
        repetition_count: Its number of runs.
        tied_labels: The strategies that do not have significantly more regret.
        runner_up: The excess regret of the next best strategy, or None if there is no other.
    """

    label: str
    regret: Interval
    repetition_count: int
    tied_labels: list[str]
    runner_up: StrategyDifference | None


class RankReversal(NamedTuple):
    """A strategy with significantly more regret than the winner, which beats it in a `proportion` of runs."""

    label: str
    winner_label: str
    proportion: float


class ContextValue(NamedTuple):
    """The regret that the use of context can avoid.

    Attributes:
        best_single_arm: The arm with the highest mean over all contexts.
        single_arm_regret: Of always playing that arm.
        measured_gain: The best context-free strategy against the best contextual one, if there are both.
    """

    best_single_arm: str
    single_arm_regret: float
    measured_gain: StrategyDifference | None


class Benchmark(NamedTuple):
    """What regret is measured against: the best arm of each step, or a reward table's best fixed arm."""

    average_rewards: Array  # per step, up to each checkpoint
    is_single_arm: bool


def find_winner(label: str, estimator: StrategyEstimator, excess_regret: pd.DataFrame) -> Winner:
    """Return the finding on the best strategy, given the table `Study.excess_regret`."""
    runner_up = None
    if len(excess_regret):
        row = excess_regret.iloc[0]
        difference = Interval(row.difference, row.low, row.high)
        runner_up = StrategyDifference(strategy=row.strategy, versus=label, difference=difference)
    return Winner(
        label=label,
        regret=estimator.final_regret,
        repetition_count=estimator.runs.repetition_count,
        tied_labels=list(excess_regret.strategy[excess_regret.low <= 0]),
        runner_up=runner_up,
    )


def find_rank_reversal(excess_regret: pd.DataFrame) -> RankReversal | None:
    """Return the most frequent reversal in the table `Study.excess_regret`, unless all are rare."""
    is_worse = excess_regret.low > 0
    candidates = excess_regret[is_worse & (excess_regret.lower_share >= _MIN_REVERSAL_PROPORTION)]
    if candidates.empty:
        return None
    row = candidates.loc[candidates.lower_share.idxmax()]
    return RankReversal(label=row.strategy, winner_label=row.versus, proportion=row.lower_share)


def _measure_context_gain(estimators: Mapping[str, StrategyEstimator]) -> StrategyDifference | None:
    contextual_regrets = {}
    context_free_regrets = {}
    for label, estimator in estimators.items():
        strategy = estimator.runs.strategy
        if strategy is not None and strategy.traits.is_contextual:
            contextual_regrets[label] = float(estimator.final_regret.estimate)
        else:
            context_free_regrets[label] = float(estimator.final_regret.estimate)
    if not (contextual_regrets and context_free_regrets):
        return None
    context_free_label = min(context_free_regrets, key=context_free_regrets.__getitem__)
    contextual_label = min(contextual_regrets, key=contextual_regrets.__getitem__)
    comparison = compare_final_regret(estimators[context_free_label], estimators[contextual_label])
    return StrategyDifference(
        strategy=context_free_label, versus=contextual_label, difference=comparison.difference
    )


def compute_context_value(
    config: StudyConfig, estimators: Mapping[str, StrategyEstimator]
) -> ContextValue | None:
    """Return the value of context, or None if the environment has none."""
    if not isinstance(config.environment, Contextual):
        return None
    arm_label, gap = config.environment.best_single_arm
    return ContextValue(
        best_single_arm=arm_label,
        single_arm_regret=gap * config.horizon,
        measured_gain=_measure_context_gain(estimators),
    )


def compute_best_mean(config: StudyConfig, runs: StrategyRuns) -> float:
    """Return the expected reward per step of always playing the best arm, or NaN if it is unknown."""
    if runs.final_optimal_reward is None:
        return math.nan
    return float(runs.final_optimal_reward.mean() / config.horizon)


def compute_benchmark(config: StudyConfig, runs: StrategyRuns) -> Benchmark | None:
    """Return the benchmark of regret, or None if the arms' means are unknown."""
    best_mean = compute_best_mean(config, runs)
    if not math.isfinite(best_mean):
        return None
    if runs.optimal_rewards is None or config.environment is None:
        return Benchmark(np.full(len(config.steps), best_mean), is_single_arm=True)
    hindsight_rewards = config.environment.compute_hindsight_rewards(config.steps)
    if hindsight_rewards is not None:
        return Benchmark(hindsight_rewards / config.steps, is_single_arm=True)
    average_rewards = runs.optimal_rewards / runs.repetition_count / config.steps
    is_constant = np.allclose(average_rewards, best_mean, rtol=1e-6, atol=0)
    return Benchmark(average_rewards, is_single_arm=is_constant)
