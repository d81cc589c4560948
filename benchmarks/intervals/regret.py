"""Coverage of a study's regret intervals, and its growth verdicts compared with theory."""

import dataclasses
import itertools

import numpy as np
import pandas as pd
from scipy import stats

import banditstats as bs
from benchmarks.intervals.environments import BANNERS, DISTANT_ARMS

ROUNDING_TOLERANCE = 1e-9
REPETITION_COUNTS = (30, 200)


def check_coverage(study: bs.Study, true_curve: np.ndarray, true_rival_regret: float) -> dict[str, bool]:
    """Return whether the first strategy's final interval, band and paired interval cover the truth."""
    final = study.summary.iloc[0]
    band = study.curves[study.curves.strategy == final.strategy]
    paired = study.comparisons.iloc[0]
    is_in_band = (band.low <= true_curve + ROUNDING_TOLERANCE) & (
        true_curve <= band.high + ROUNDING_TOLERANCE
    )
    return {
        "mean": final.regret_low <= true_curve[-1] <= final.regret_high,
        "curve": is_in_band.all(),
        "paired": paired.low <= true_curve[-1] - true_rival_regret <= paired.high,
    }


def measure_regret_coverage(
    environment: bs.Environment,
    strategy: bs.Strategy,
    *,
    horizon: int,
    repetitions: int,
    trial_count: int,
    seed: int,
) -> dict[str, float]:
    """Return the coverage of the final regret, of the whole curve, and of the difference from UCB1."""
    strategies = {"tested": strategy, "rival": bs.UCB1(0.7)}
    reference = bs.simulate(environment, strategies, horizon=horizon, repetitions=100_000, rng=seed)
    true_curve = reference.regret_of("tested").mean(1)
    true_rival_regret = reference.regret_of("rival")[-1].mean()
    rows = []
    for trial_seed in range(seed + 1, seed + 1 + trial_count):
        study = bs.simulate(environment, strategies, horizon=horizon, repetitions=repetitions, rng=trial_seed)
        rows.append(check_coverage(study, true_curve, true_rival_regret))
    return pd.DataFrame(rows).mean().to_dict()


def run_coverage_benchmark() -> pd.DataFrame:
    """Return the coverage for seven strategies on two sets of arms."""
    strategies = [
        bs.Greedy(),
        bs.EpsilonGreedy(0.1),
        bs.EpsilonGreedy(bs.InverseSqrtDecay()),
        bs.Softmax(0.05),
        bs.UCB1(),
        bs.Thompson(),
        bs.Exp3(),
    ]
    rows = []
    for repetitions, environment, strategy in itertools.product(
        REPETITION_COUNTS, (BANNERS, DISTANT_ARMS), strategies
    ):
        coverage = measure_regret_coverage(
            environment, strategy, horizon=2_000, repetitions=repetitions, trial_count=500, seed=0
        )
        rows.append(
            {"repetitions": repetitions, "arms": len(environment.arms), "strategy": strategy.label} | coverage
        )
    return pd.DataFrame(rows)


def compute_exact_commit_regret(
    environment: bs.Gaussian | bs.Bernoulli, exploration_steps: int, steps: np.ndarray
) -> np.ndarray:
    """Return explore-then-commit's expected regret at `steps`, on two arms of which the first is better."""
    best_mean, worse_mean = environment.means
    gap = best_mean - worse_mean
    pulls = exploration_steps // 2
    if isinstance(environment, bs.Gaussian):
        wrong_probability = stats.norm.cdf(-gap / np.sqrt((environment.sd**2).sum() / pulls))
    else:
        successes = np.arange(pulls + 1)
        worse_arm = stats.binom(pulls, worse_mean)
        worse_arm_leads = worse_arm.sf(successes) + worse_arm.pmf(successes) / 2
        wrong_probability = stats.binom.pmf(successes, pulls, best_mean) @ worse_arm_leads
    explored_steps = np.minimum(steps, exploration_steps)
    return gap * (explored_steps // 2 + wrong_probability * (steps - explored_steps))


def remove_strategy_and_means(study: bs.Study, label: str) -> bs.Study:
    """Return one strategy's study with only what `study_from_runs` knows without `means`."""
    runs = dataclasses.replace(study.strategy_runs[label], strategy=None)
    max_regret = np.full(len(study.steps), np.inf)
    config = study.config._replace(environment=None, scaled_gap=None, max_regret=max_regret)
    return bs.Study(config, {label: runs}, study.confidence_level)


def measure_commit_coverage(
    environment: bs.Gaussian | bs.Bernoulli, exploration_steps: int, *, repetitions: int, trial_count: int
) -> dict[str, float]:
    """Return coverage against the exact regret over 1,000 steps, and the median interval.

    The paired difference is from a strategy that explores twice as long. `external` is the coverage when
    the strategy and the means are unknown.
    """
    strategies = {
        "tested": bs.ExploreThenCommit(exploration_steps),
        "rival": bs.ExploreThenCommit(2 * exploration_steps),
    }
    rows = []
    for seed in range(trial_count):
        study = bs.simulate(environment, strategies, horizon=1_000, repetitions=repetitions, rng=seed)
        exact_curve = compute_exact_commit_regret(environment, exploration_steps, study.steps)
        rival_curve = compute_exact_commit_regret(environment, 2 * exploration_steps, study.steps)
        final = study.summary.iloc[0]
        external = remove_strategy_and_means(study, "tested").summary.iloc[0]
        rows.append(
            {
                **check_coverage(study, exact_curve, rival_curve[-1]),
                "external": external.regret_low <= exact_curve[-1] <= external.regret_high,
                "low": final.regret_low,
                "high": final.regret_high,
            }
        )
    table = pd.DataFrame(rows)
    coverages = table[["mean", "curve", "paired", "external"]].mean()
    return {"exact": exact_curve[-1], **coverages, **table[["low", "high"]].median()}


def run_commit_benchmark() -> pd.DataFrame:
    """Return the coverage for explore-then-commit, whose rare lock-in defeats the bootstrap."""
    environments = [bs.Gaussian([0, -gap]) for gap in (0.2, 0.5, 1)]
    environments += [bs.Bernoulli([0.6, 0.4]), bs.Bernoulli([0.1, 0.02])]
    rows = []
    for repetitions, environment, steps in itertools.product(REPETITION_COUNTS, environments, (20, 100, 200)):
        coverage = measure_commit_coverage(environment, steps, repetitions=repetitions, trial_count=300)
        rows.append(
            {"repetitions": repetitions, "means": environment.means.tolist(), "exploration": steps} | coverage
        )
    return pd.DataFrame(rows)


def run_growth_benchmark() -> pd.DataFrame:
    """Return the counts of verdicts that agree with theory on random arms, and print those that do not."""
    rng = np.random.default_rng(2027)
    strategies = [
        bs.Uniform(),
        bs.Greedy(),
        bs.EpsilonGreedy(0.05),
        bs.EpsilonGreedy(bs.InverseSqrtDecay(3)),
        bs.Exp3(0.1),
        bs.UCB1(),
        bs.UCB1Tuned(),
        bs.IMED(),
        bs.Thompson(),
    ]
    tables = []
    for _ in range(30):
        max_rate = rng.choice([0.3, 1])
        arm_count = rng.integers(2, 6)
        environment = bs.Bernoulli(rng.uniform(0, max_rate, arm_count).round(3))
        for horizon in (2_000, 10_000, 50_000):
            study = bs.simulate(environment, strategies, horizon=horizon, repetitions=128, rng=rng)
            tables.append(study.growth.assign(call="simulate"))
        for strategy in strategies:
            result = bs.regret_growth(environment, strategy, repetitions=128, max_horizon=256_000, rng=rng)
            tables.append(result.summary.assign(call="regret_growth"))
    verdicts = pd.concat(tables, ignore_index=True)
    conditions = [verdicts.growth == "undetermined", verdicts.growth == verdicts.theory]
    verdicts["outcome"] = np.select(conditions, ["undetermined", "right"], "wrong")
    wrong_verdicts = verdicts[verdicts.outcome == "wrong"]
    print(wrong_verdicts[["call", "strategy", "horizon", "growth", "theory", "exponent"]].to_string())
    return pd.crosstab(verdicts.call, verdicts.outcome)
