"""Error rates of `analyze` on simulated truth: python -m benchmarks.calibration [--arms K] [--logs N]."""

import argparse
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import banditstats as bs
from banditstats.analysis.batch import BatchAnalysis
from banditstats.analysis.estimation import select_sample, summarize_arms
from benchmarks.summed import analyze_sums
from benchmarks.truth import DESIGNS, OVERDISPERSED_DESIGNS, REWARD_MODELS, Scenario, simulate_conversions

_TRIAL_COUNTS = (400, 10**4, 10**6, 10**8)
_MAX_ARMS_IN_MEMORY = 400  # over all logs of one chunk
_MAX_FALSE_WINNER_RATE = 0.06
_MIN_COVERAGE = 0.93
_MONTE_CARLO_ALPHA = 0.001
_POWER_CHUNK_SIZE = 100


class _ErrorRates(NamedTuple):
    reward: str
    propensities: bool
    false_winners: float
    pooled_false_winners: float
    coverage_equal: float
    coverage_unequal: float
    untrustworthy: float


def _compute_coverage(batches: Sequence[BatchAnalysis], true_differences: np.ndarray) -> float:
    """Return the coverage of the differences from the control."""
    differences = [batch.metrics[0].versus_control.difference for batch in batches]
    _, low, high = np.concatenate(differences, axis=1)[..., 1:]
    return float(((low <= true_differences[1:]) & (true_differences[1:] <= high)).mean())


def _compute_pooled_winner_rate(batches: Sequence[BatchAnalysis]) -> float:
    """Return the proportion of logs in which z intervals on pooled rows put one arm above all others."""
    summaries = []
    for batch in batches:
        data = batch.comparers[0].data
        summaries.append(
            summarize_arms(select_sample(data.spec, data.design.rows, is_per_unit=False), data.boundary)
        )
    mean = np.concatenate([summary.mean for summary in summaries])
    variance = np.concatenate([summary.variance for summary in summaries])
    is_ahead = mean[:, :, None] - mean[:, None] > 1.96 * np.sqrt(variance[:, :, None] + variance[:, None])
    return float((is_ahead.sum(axis=2) == mean.shape[1] - 1).any(axis=1).mean())


def _measure_chunk(
    scenario: Scenario, log_count: int, rng: np.random.Generator, rewards: Iterable[str]
) -> Iterator[_ErrorRates]:
    effect = min(0.04, (scenario.arm_count / scenario.trial_count) ** 0.5)  # about three standard errors
    alternative = scenario._replace(effect=effect)
    null_runs = simulate_conversions(scenario, log_count, rng)
    alternative_runs = simulate_conversions(alternative, log_count, rng)
    for reward in rewards:
        model = REWARD_MODELS[reward]
        null_logs = list(null_runs.sample_logs(model, rng))
        alternative_logs = list(alternative_runs.sample_logs(model, rng))
        true_differences = alternative.arm_effects * model.reward_per_conversion
        # Without propensities, no method could tell the visitors of "by context" apart.
        for has_propensity in (True,) if scenario.design == "by context" else (True, False):
            null_results, alternative_results = (
                analyze_sums(logs, model, scenario.arm_count, has_propensity=has_propensity)
                for logs in (null_logs, alternative_logs)
            )
            statuses = np.array(
                [conclusion.status for batch in null_results for conclusion in batch.conclusions]
            )
            yield _ErrorRates(
                reward=reward,
                propensities=has_propensity,
                false_winners=(statuses == "winner").mean(),
                pooled_false_winners=_compute_pooled_winner_rate(null_results),
                coverage_equal=_compute_coverage(null_results, scenario.arm_effects),
                coverage_unequal=_compute_coverage(alternative_results, true_differences),
                untrustworthy=(statuses == "untrustworthy").mean(),
            )


def measure_error_rates(
    scenario: Scenario, log_count: int, seed: int, rewards: Iterable[str] = REWARD_MODELS
) -> pd.DataFrame:
    """Return a row for each reward, with propensities and without, from logs of equal and of unequal arms."""
    rng = np.random.default_rng([seed, DESIGNS.index(scenario.design), scenario.trial_count])
    chunk_count = math.ceil(log_count * scenario.arm_count / _MAX_ARMS_IN_MEMORY)
    chunk_size = log_count // chunk_count
    rows = [row for _ in range(chunk_count) for row in _measure_chunk(scenario, chunk_size, rng, rewards)]
    table = pd.DataFrame(rows).groupby(["reward", "propensities"], as_index=False).mean()
    return table.assign(design=scenario.design, trials=scenario.trial_count, logs=chunk_size * chunk_count)


def find_missed_targets(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows with over 6% false winners or under 93% coverage, beyond Monte Carlo error."""
    coverage = table[["coverage_equal", "coverage_unequal"]].min(axis=1)
    max_false_winners = stats.binom.isf(_MONTE_CARLO_ALPHA, table.logs, _MAX_FALSE_WINNER_RATE)
    max_misses = stats.binom.isf(_MONTE_CARLO_ALPHA, table.logs, 1 - _MIN_COVERAGE)
    return table[
        (table.false_winners * table.logs > max_false_winners) | ((1 - coverage) * table.logs > max_misses)
    ]


def measure_power(log_count: int, seed: int, batch: int) -> list[float]:
    """Return how often the better of rates 0.08 and 0.11 wins, with propensities and without.

    Each log has 10,000 trials of floored Thompson sampling, which learns after every `batch` trials.
    """
    environment = bs.Bernoulli([0.08, 0.11])
    is_correct = []
    for chunk in itertools.batched(range(log_count), _POWER_CHUNK_SIZE, strict=False):
        logs = [
            bs.simulate_log(
                environment, bs.Thompson(0.05), horizon=10_000, batch=batch, rng=seed + index
            ).assign(log=index)
            for index in chunk
        ]
        results = (
            bs.analyze(pd.concat(logs), experiment="log", propensity=column) for column in (None, False)
        )
        is_correct.append([result.verdicts.arm == environment.arms[1] for result in results])
    return np.concatenate(is_correct, axis=1).mean(axis=1).tolist()


def format_summary(table: pd.DataFrame) -> str:
    """Return the worst rates of each design and size, and the settings that miss a target."""
    table = table.assign(coverage=table[["coverage_equal", "coverage_unequal"]].min(axis=1))
    reducers = {
        "false_winners": "max",
        "coverage": "min",
        "pooled_false_winners": "max",
        "untrustworthy": "max",
    }
    worst = table.pivot_table(
        index="design", columns="trials", values=list(reducers), aggfunc=reducers, sort=False
    )
    regular = table[~table.design.isin(OVERDISPERSED_DESIGNS)]
    missed = find_missed_targets(table)
    return (
        f"The worst setting of each design and size:\n{worst.round(3).to_string()}\n\n"
        f"Without hourly random effects:\n{regular[list(reducers)].agg(['mean', 'min', 'max']).round(4)}\n\n"
        f"{len(missed)} of {len(table)} settings miss a target:\n{missed.round(3).to_string()}"
    )


def main() -> None:
    """Run the benchmark, and print its results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=1_000, help="logs for each setting")
    parser.add_argument("--arms", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--out", help="a CSV file with a row for each setting")
    options = parser.parse_args()
    if options.arms == 2:
        for batch in (100, 1):
            power = measure_power(2 * options.logs, options.seed, batch)
            print(f"Power, learning every {batch} trials:", power, flush=True)
    scenarios = [Scenario(*setting, options.arms) for setting in itertools.product(DESIGNS, _TRIAL_COUNTS)]
    with ProcessPoolExecutor(options.workers) as pool:
        tables = pool.map(
            measure_error_rates, scenarios, itertools.repeat(options.logs), itertools.repeat(options.seed)
        )
        table = pd.concat(tables, ignore_index=True)
    if options.out:
        table.to_csv(options.out, index=False)
    print(format_summary(table))


if __name__ == "__main__":
    main()
