"""Bias and coverage of `evaluate` and `replay`, on logs without context."""

import itertools

import numpy as np
import pandas as pd

import banditstats as bs
from benchmarks.intervals.environments import BANNERS, DISTANT_ARMS

ESTIMATORS = ("ipw", "snipw", "dr")
LOG_COLUMNS = ["time", "arm", "reward", "propensity"]


def measure_estimator_coverage(
    environment: bs.Bernoulli | bs.Revenue,
    logging_strategy: bs.Strategy,
    policy: str,
    *,
    row_count: int,
    trial_count: int,
    seed: int,
) -> dict[str, float]:
    """Return the proportion of logs that pass the overlap check, and each estimator's coverage among them."""
    if policy == "uniform":
        true_value = environment.means.mean()
    else:
        true_value = environment.means[environment.arms.index(policy)]
    trusted_count = 0
    covered_counts = np.zeros(len(ESTIMATORS))
    for trial_seed in range(seed, seed + trial_count):
        log = bs.simulate_log(environment, logging_strategy, horizon=row_count, rng=trial_seed)
        result = bs.evaluate(log[["arm", "reward", "propensity"]], policy)
        if result.trusted:
            trusted_count += 1
            estimates = result.estimates
            covered_counts += ((estimates.low <= true_value) & (true_value <= estimates.high)).to_numpy()
    coverages = covered_counts / max(trusted_count, 1)
    return {"trusted": trusted_count / trial_count} | dict(zip(ESTIMATORS, coverages, strict=True))


def run_evaluation_benchmark() -> pd.DataFrame:
    """Return the coverage of `evaluate` for three environments, three logging strategies and two policies."""
    environments = (BANNERS, DISTANT_ARMS, bs.Revenue([0.02, 0.03, 0.04]))
    logging_strategies = (bs.Uniform(), bs.EpsilonGreedy(0.2), bs.Thompson())
    rows = []
    for environment, strategy, policy in itertools.product(
        environments, logging_strategies, ("uniform", "A")
    ):
        coverage = measure_estimator_coverage(
            environment, strategy, policy, row_count=3_000, trial_count=200, seed=0
        )
        rows.append({"arms": repr(environment)[:24], "logger": strategy.label, "policy": policy} | coverage)
    return pd.DataFrame(rows)


def add_truth_columns(summary: pd.DataFrame, true_means: pd.Series) -> pd.DataFrame:
    """Return a replay's summary with the columns `true`, `bias` and `covered`. `true_means` is by label."""
    true_mean = summary.strategy.map(true_means)
    return summary.assign(
        true=true_mean,
        bias=summary.mean_reward / true_mean - 1,
        covered=true_mean.between(summary.low, summary.high),
    )


def summarize_accuracy(replays: pd.DataFrame) -> pd.DataFrame:
    """Return each strategy's relative bias, its standard error, and the coverage."""
    return replays.groupby("strategy").agg(
        bias=("bias", "mean"), error=("bias", "sem"), coverage=("covered", "mean")
    )


def run_replay_benchmark() -> pd.DataFrame:
    """Return bias and coverage against `simulate`, on ε-greedy logs whose propensities are at least 0.1."""
    strategies = [bs.Uniform(), bs.Greedy(), bs.EpsilonGreedy(0.1), bs.UCB1(), bs.Thompson()]
    replay_length = 600
    tables = {}
    for environment in (BANNERS, DISTANT_ARMS):
        arm_count = len(environment.arms)
        reference = bs.simulate(environment, strategies, horizon=replay_length, repetitions=50_000, rng=0)
        true_means = reference.summary.set_index("strategy").reward / replay_length
        replays = []
        for seed in range(200):
            log = bs.simulate_log(environment, bs.EpsilonGreedy(0.1 * arm_count), horizon=6_000, rng=seed)
            replays.append(
                add_truth_columns(bs.replay(log[LOG_COLUMNS], strategies, rng=seed).summary, true_means)
            )
        tables[arm_count] = summarize_accuracy(pd.concat(replays))
    return pd.concat(tables, names=["arms"])


def replay_truncated_logs(
    environment: bs.Bernoulli, strategies: list[bs.Strategy], *, trial_count: int
) -> pd.DataFrame:
    """Return replays of Thompson logs without a floor, each beside `simulate` over the length it reached."""
    reference = bs.simulate(
        environment, strategies, horizon=4_000, checkpoints=4_000, repetitions=2_000, rng=0
    )
    regret_curves = pd.DataFrame(
        {label: reference.regret_of(label).mean(1) for label in reference.summary.strategy},
        index=reference.steps,
    )
    replays = []
    for seed in range(trial_count):
        log = bs.simulate_log(environment, bs.Thompson(), horizon=10_000, rng=seed + 1)[LOG_COLUMNS]
        result = bs.replay(log, strategies, rng=seed)
        true_means = environment.means.max() - regret_curves.loc[result.length] / result.length
        replays.append(
            add_truth_columns(result.summary, true_means).assign(
                unbiased_rows=len(log) * log.propensity.min(),
                trusted=not (result.checks.status == "fail").any(),
            )
        )
    return pd.concat(replays)


def run_truncation_benchmark() -> pd.DataFrame:
    """Return bias and coverage where the headline gives a number, and the median rows matched in all logs."""
    strategies = [bs.EpsilonGreedy(0.1), bs.UCB1(), bs.Thompson()]
    tables = {}
    for environment in (BANNERS, bs.Bernoulli([0.1, 0.12]), DISTANT_ARMS):
        replays = replay_truncated_logs(environment, strategies, trial_count=100)
        sizes = replays.groupby("strategy").agg(
            unbiased_rows=("unbiased_rows", "median"), rows=("matched", "median"), trusted=("trusted", "mean")
        )
        tables[str(environment.means)] = sizes.join(summarize_accuracy(replays[replays.trusted]))
    return pd.concat(tables)
