"""A fixed test against bandits: simulate each design on the same traffic, and analyze its logs."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from banditstats import formatting as fmt
from banditstats.analysis.analyze import analyze
from banditstats.arrays import Array
from banditstats.engine.records import ArmRecord
from banditstats.engine.state import BLOCK_LANE_COUNT
from banditstats.environments.synthetic import Bernoulli
from banditstats.planning.records import DesignComparison, DesignOutcome
from banditstats.simulation.options import create_jobs
from banditstats.stats.argmax_probability import compute_beta_argmax_probabilities
from banditstats.stats.bootstrap import compute_mean_interval
from banditstats.stats.intervals import compute_critical_value, compute_wilson_interval
from banditstats.strategies import ExploreThenCommit, Strategy, Thompson, Uniform
from banditstats.strategies.records import compute_arm_probability
from banditstats.workers import map_on_threads, resolve_worker_count, show_progress

_TARGET_BATCH_COUNT = 100
_MAX_BATCH_SIZE = 20_000


class _Scenario(NamedTuple):
    """What the simulations of all designs share."""

    environment: Bernoulli
    batch_size: int
    batch_count: int
    repetitions: int
    seed: int

    @property
    def horizon(self) -> int:
        """The trials of one run."""
        return self.batch_size * self.batch_count


class _CumulativeCounts(NamedTuple):
    """Totals before the first batch and after each batch, with shape (batch + 1, run, arm)."""

    trials: Array
    successes: Array


def _simulate_counts(scenario: _Scenario, strategy: Strategy) -> _CumulativeCounts:
    [job] = create_jobs(
        scenario.environment,
        strategy,
        horizon=scenario.horizon,
        repetitions=scenario.repetitions,
        rng=scenario.seed,
        batch=scenario.batch_size,
    ).values()
    driver = job.prepare()
    with show_progress("Simulating", scenario.repetitions * scenario.batch_count) as advance_progress:

        def simulate_block(first_run: int) -> _CumulativeCounts:
            trials = []
            successes = []
            for state in driver.iterate_batches(first_run):
                arms = ArmRecord(state.arms)
                trials.append(np.array(arms.pulls).T)  # copied, since the next batch overwrites the state
                successes.append(np.array(arms.total).T)
                advance_progress(BLOCK_LANE_COUNT)
            return _CumulativeCounts(np.array(trials), np.array(successes))

        first_runs = range(0, scenario.repetitions, BLOCK_LANE_COUNT)
        tasks = [functools.partial(simulate_block, first_run) for first_run in first_runs]
        blocks = map_on_threads(tasks, resolve_worker_count(None))
    requested_runs = slice(scenario.repetitions)  # the last block is padded to the vector width
    return _CumulativeCounts(
        trials=np.concatenate([block.trials for block in blocks], axis=1)[:, requested_runs],
        successes=np.concatenate([block.successes for block in blocks], axis=1)[:, requested_runs],
    )


def _compute_propensities(strategy: Strategy, counts: _CumulativeCounts, batch_size: int) -> Array:
    """Return each arm's probability in each batch, with shape (batch × run, arm)."""
    arm_count = counts.trials.shape[-1]
    if isinstance(strategy, Thompson):
        successes = counts.successes[:-1].reshape(-1, arm_count)
        failures = counts.trials[:-1].reshape(-1, arm_count) - successes
        best_probabilities = compute_beta_argmax_probabilities(1 + successes, 1 + failures)
        return np.asarray(compute_arm_probability(best_probabilities, strategy.floor * arm_count, arm_count))
    batch_trials = np.diff(counts.trials, axis=0).reshape(-1, arm_count)
    if isinstance(strategy, ExploreThenCommit):
        return batch_trials / batch_size
    return np.full(batch_trials.shape, 1 / arm_count)


def _simulate_logs(scenario: _Scenario, strategy: Strategy) -> pd.DataFrame:
    """Return the logs of all runs: a row for each batch, run and arm, with every arm's propensity."""
    labels = scenario.environment.labels
    counts = _simulate_counts(scenario, strategy)
    batch_trials = np.diff(counts.trials, axis=0)
    batch_index, run_index, arm_index = np.indices(batch_trials.shape).reshape(3, -1)
    logs = pd.DataFrame(
        {
            "run": run_index,
            "time": batch_index,
            "arm": np.array(labels)[arm_index],
            "n": batch_trials.ravel(),
            "reward": np.diff(counts.successes, axis=0).ravel(),
        }
    )
    propensities = _compute_propensities(strategy, counts, scenario.batch_size)
    logs[[f"propensity_{label}" for label in labels]] = propensities.repeat(len(labels), axis=0)
    return logs


def _simulate_design(
    name: str, strategy: Strategy, scenario: _Scenario, rates: Sequence[float], alpha: float
) -> DesignOutcome:
    best_arm = scenario.environment.labels[int(np.argmax(rates))]
    suboptimality_gap = max(rates) - min(rates)
    logs = _simulate_logs(scenario, strategy)
    regrets = suboptimality_gap * logs[logs.arm != best_arm].groupby("run").n.sum().to_numpy()
    regret = compute_mean_interval(regrets[None], alpha, 0, suboptimality_gap * scenario.horizon).select(0)
    verdicts = analyze(
        logs, experiment="run", count="n", cumulative=False, confidence_level=1 - alpha
    ).verdicts
    correct_rate = float((verdicts.arm == best_arm).mean())
    correct = compute_wilson_interval(correct_rate, scenario.repetitions, compute_critical_value(alpha))
    return DesignOutcome(
        design=name,
        regret=float(regret.estimate),
        regret_low=float(regret.low),
        regret_high=float(regret.high),
        right_winner=correct_rate,
        right_winner_low=float(correct.low),
        right_winner_high=float(correct.high),
        wrong_winner=float((verdicts.status == "winner").mean()) - correct_rate,
    )


def compare_designs(
    rates: list[float], *, total_size: int, floor: float, repetitions: int, seed: int, alpha: float
) -> DesignComparison:
    """Return the regret and the verdicts of an even split, explore-then-commit and Thompson sampling.

    Args:
        rates: By arm. All but the highest are equal.
        total_size: The trials of one run, which are rounded to whole batches.
        floor: The minimum probability of an arm under Thompson sampling.
        repetitions: The number of runs of each design.
        seed: The same for each design, which gives common random numbers.
        alpha: Of the analyses and of the intervals.
    """
    arm_count = len(rates)
    batch_size = arm_count * math.ceil(min(total_size / _TARGET_BATCH_COUNT, _MAX_BATCH_SIZE) / arm_count)
    batch_count = max(2, round(total_size / batch_size))
    scenario = _Scenario(
        environment=Bernoulli(rates),
        batch_size=batch_size,
        batch_count=batch_count,
        repetitions=repetitions,
        seed=seed,
    )
    explore_then_commit = ExploreThenCommit(batch_size * (batch_count // 2))
    thompson_name = f"Thompson, {fmt.format_number(floor, percent=True)} floor"
    thompson = Thompson(floor)  # validates the floor before any simulation starts
    simulate = functools.partial(_simulate_design, scenario=scenario, rates=rates, alpha=alpha)
    return DesignComparison(
        even_split=simulate("Even split", Uniform()),
        explore_then_commit=simulate("Explore half, then commit", explore_then_commit),
        thompson=simulate(thompson_name, thompson),
    )
