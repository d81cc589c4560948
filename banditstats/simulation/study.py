"""`simulate`, and the `Study` that it and `study_from_runs` return."""

import dataclasses
import itertools
from concurrent.futures import Executor
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from banditstats.arrays import Array
from banditstats.data.provenance import Provenance
from banditstats.engine.schedule import run_jobs
from banditstats.environments.base import Environment
from banditstats.errors import MAX_HORIZON, InputError, Seed, compute_alpha, validate_int
from banditstats.results import Result, TextTable
from banditstats.simulation import findings, tables, theory
from banditstats.simulation.crossings import Crossing, find_main_crossing
from banditstats.simulation.estimation import StrategyEstimator
from banditstats.simulation.messages import growth as growth_messages
from banditstats.simulation.messages import study as messages
from banditstats.simulation.options import Checkpoints, Strategies, create_jobs, parse_checkpoints
from banditstats.simulation.outlook import PredictedCrossing, Remedy, find_remedy, predict_crossing
from banditstats.simulation.records import StrategyRuns, StudyConfig, build_study_config


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Study(Result):
    """Strategies compared over many repetitions. Tables are computed when first read.

    For external runs, tables have only the columns that the data provide.

    Examples:
        >>> import banditstats as bs
        >>> study = bs.simulate(bs.Bernoulli([0.2, 0.8]), [bs.UCB1(), bs.Thompson()], horizon=500, rng=1)
        >>> study.comparisons[["strategy", "versus", "difference"]].round()
          strategy    versus  difference
        0     UCB1  Thompson        10.0
    """

    config: StudyConfig
    strategy_runs: dict[str, StrategyRuns]
    confidence_level: float

    exported_attributes = (
        "settings",
        "summary",
        "comparisons",
        "growth",
        "curves",
        "rewards",
        "allocation",
        "runs",
    )

    @property
    def environment(self) -> Environment:
        """The arms. It raises `InputError` for external runs whose reward distribution is unknown."""
        if self.config.environment is None:
            raise InputError("The environment of these runs is unknown. Pass means to study_from_runs.")
        return self.config.environment

    @property
    def origin(self) -> Provenance | None:
        """Where external runs were read."""
        return self.config.origin

    @property
    def steps(self) -> Array:
        """The checkpoints."""
        return self.config.steps

    @property
    def horizon(self) -> int:
        """The number of steps in a repetition."""
        return self.config.horizon

    @property
    def repetition_range(self) -> findings.RepetitionRange:
        """The fewest and the most repetitions of any strategy."""
        counts = [runs.repetition_count for runs in self.strategy_runs.values()]
        return findings.RepetitionRange(minimum=min(counts), maximum=max(counts))

    @property
    def repetitions(self) -> int:
        """The number of repetitions of the strategy with the fewest."""
        return self.repetition_range.minimum

    @property
    def settings(self) -> dict[str, Any]:
        """The options that reproduce this study."""
        return self.config.settings | {"confidence_level": self.confidence_level}

    @cached_property
    def estimators(self) -> dict[str, StrategyEstimator]:
        """Each strategy's intervals and growth verdict, by label."""
        alpha = 1 - self.confidence_level
        return {
            label: StrategyEstimator(self.config, runs, alpha) for label, runs in self.strategy_runs.items()
        }

    def get_input_paths(self) -> tuple[Path, ...]:
        """Return the files that were read, including the environment's."""
        environment = self.config.environment
        return (*super().get_input_paths(), *(environment.input_paths if environment else ()))

    def regret_of(self, label: str) -> Array:
        """Return the cumulative regret of the strategy `label`, with the shape (checkpoint, repetition)."""
        return self.strategy_runs[label].regret

    # Tables

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row per strategy. `regret` is pseudo-regret; `realised_regret` counts the rewards paid."""
        return tables.build_summary_table(self.estimators)

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """The rows of `summary`, from the lowest mean regret to the highest."""
        return self.summary.sort_values("regret", kind="stable")

    @cached_property
    def growth(self) -> pd.DataFrame:
        """Growth verdicts with their reasons and the theory. `slope` is regret per step in the last half."""
        return tables.build_growth_table(self.estimators)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row per strategy and repetition."""
        return tables.build_runs_table(self.estimators)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """Mean regret over time, with a simultaneous confidence band for each strategy."""
        return tables.build_curves_table(self.estimators)

    @cached_property
    def rewards(self) -> pd.DataFrame:
        """The average reward up to each step, with pointwise intervals. Empty if rewards are unknown.

        `recent_reward` and `recent_best_share` cover the steps since the previous checkpoint.
        """
        return tables.build_rewards_table(self.estimators)

    @cached_property
    def allocation(self) -> pd.DataFrame:
        """Each arm's proportion of the plays up to each step. Empty if the plays are unknown."""
        return tables.build_allocation_table(self.estimators)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """Differences in final regret, for every pair.

        `lower_share` is the proportion of runs in which `strategy` had less regret than `versus`.
        """
        return tables.build_comparison_table(self.estimators, itertools.combinations(self.strategy_runs, 2))

    @cached_property
    def excess_regret(self) -> pd.DataFrame:
        """Each other strategy's difference from the best, in the order of `ranking`."""
        best_label, *other_labels = self.ranking.strategy
        return tables.build_comparison_table(self.estimators, [(label, best_label) for label in other_labels])

    @property
    def bounds(self) -> pd.DataFrame:
        """The Lai-Robbins line and, if UCB1 is among the strategies, its bound."""
        strategies = [runs.strategy for runs in self.strategy_runs.values()]
        return theory.build_bounds_table(self.config.environment, strategies, self.steps)

    # Findings

    @property
    def best_mean(self) -> float:
        """The expected reward per step of always playing the best arm, or NaN if it is unknown."""
        return findings.compute_best_mean(self.config, next(iter(self.strategy_runs.values())))

    @property
    def benchmark(self) -> findings.Benchmark | None:
        """What regret is measured against, if the arms' means are known."""
        return findings.compute_benchmark(self.config, next(iter(self.strategy_runs.values())))

    @cached_property
    def winner(self) -> findings.Winner:
        """The strategy with the lowest mean regret."""
        label = self.ranking.strategy.iloc[0]
        return findings.find_winner(label, self.estimators[label], self.excess_regret)

    @property
    def rank_reversal(self) -> findings.RankReversal | None:
        """The significantly worse strategy that most often beats the winner in a single run."""
        return findings.find_rank_reversal(self.excess_regret)

    @cached_property
    def context_value(self) -> findings.ContextValue | None:
        """The regret that the use of context can avoid, if the environment has any."""
        return findings.compute_context_value(self.config, self.estimators)

    @cached_property
    def main_crossing(self) -> Crossing | None:
        """The crossing of two regret curves that messages and figures highlight."""
        return find_main_crossing(self.curves, self.growth, self.ranking.strategy)

    @cached_property
    def predicted_crossing(self) -> PredictedCrossing | None:
        """The crossing that theory predicts after the horizon."""
        return predict_crossing(self.estimators, self.growth)

    @cached_property
    def remedy(self) -> Remedy:
        """What would resolve the undetermined growth verdicts."""
        return find_remedy(self.estimators)

    # Text

    @property
    def headline(self) -> str:
        """The winner, and how it compares with the other strategies."""
        return messages.format_winner(self.winner, self.horizon, self.repetition_range, self.confidence_level)

    @property
    def takeaway(self) -> str:
        """The growth verdicts, and the main crossing if it involves the winner."""
        crossing = self.main_crossing
        if crossing and self.winner.label not in (crossing.strategy, crossing.overtakes):
            crossing = None
        return growth_messages.format_takeaway(self.growth, crossing)

    @property
    def notes(self) -> list[str]:
        """The value of context, or how external runs were interpreted."""
        if self.context_value is None:
            return list(self.config.notes)
        return [messages.format_context_value(self.context_value)]

    @property
    def outlook(self) -> dict[str, str]:
        """Paragraphs on the undetermined growth verdicts, by title."""
        return growth_messages.format_outlook(self.growth, self.remedy, self.predicted_crossing)

    def remarks(self) -> list[str]:
        """Return the paragraphs that follow the table."""
        return list(filter(None, [*self.notes, self.takeaway, " ".join(self.outlook.values())]))

    def build_tables(self) -> list[TextTable]:
        """Return the summary, ready to print."""
        return [messages.format_summary_table(self.ranking, self.repetition_range, self.confidence_level)]


def simulate(
    environment: Environment,
    strategies: Strategies,
    *,
    horizon: int,
    repetitions: int = 200,
    rng: Seed = None,
    ties: str = "random",
    batch: int = 1,
    delay: int = 0,
    checkpoints: Checkpoints = None,
    confidence_level: float = 0.95,
    workers: int | None = None,
    executor: Executor | None = None,
    compiled: bool = True,
) -> Study:
    """Run each strategy on the environment many times, and compare their regret.

    Args:
        environment: The arms, such as `Bernoulli([0.02, 0.05, 0.08])`.
        strategies: One strategy, a list, or a dict of label to strategy.
        horizon: Steps in a repetition.
        repetitions: Independent runs. In each, all strategies get common random numbers.
        rng: A seed or a NumPy generator. A repetition depends only on the seed and its own index.
        ties: "random", or "first" for the first of the arms with the top score.
        batch: The strategy is updated after every `batch` steps.
        delay: A reward arrives this many steps after its decision.
        checkpoints: The steps at which curves are stored, or their number if evenly spaced. By default
            about 80.
        confidence_level: Of all confidence intervals.
        workers: The number of threads. By default one per core.
        executor: Any `concurrent.futures` executor, to use instead of the threads.
        compiled: False runs plain Python, slowly, so that `print` and a debugger work in a strategy.

    Returns:
        The study, with tables of regret, its growth, rewards and allocation.

    Raises:
        InputError: An option is out of range, or a strategy does not support the environment.

    Examples:
        >>> import banditstats as bs
        >>> study = bs.simulate(bs.Bernoulli([0.2, 0.8]), [bs.UCB1(), bs.Thompson()], horizon=500, rng=1)
        >>> study.summary[["strategy", "regret", "regret_low", "regret_high"]].round(1)
           strategy  regret  regret_low  regret_high
        0      UCB1    13.3        12.9         13.8
        1  Thompson     3.4         3.2          3.6
    """
    compute_alpha(confidence_level)
    horizon = validate_int("horizon", horizon, at_least=1, at_most=MAX_HORIZON)
    requested_steps = parse_checkpoints(horizon, checkpoints)
    jobs = create_jobs(
        environment,
        strategies,
        horizon=horizon,
        repetitions=repetitions,
        rng=rng,
        ties=ties,
        batch=batch,
        delay=delay,
        requested_steps=requested_steps,
        compiled=compiled,
    )
    outputs = run_jobs(list(jobs.values()), workers, executor)
    runs_by_label = {
        label: StrategyRuns.from_engine(job.strategy, output)
        for (label, job), output in zip(jobs.items(), outputs, strict=True)
    }
    return Study(build_study_config(jobs, outputs[0], requested_steps), runs_by_label, confidence_level)
