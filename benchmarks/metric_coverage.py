"""Coverage of each kind of metric on simulated truth: python -m benchmarks.metric_coverage [LOGS]."""

import itertools
import sys

import numpy as np
import pandas as pd
from scipy import stats

import banditstats as bs

_DESIGNS = ("even", "ramp", "bandit")
_USER_COUNT = 4_000
_STEP_COUNT = 20
_CHUNK_SIZE = 100
_LOG_WAIT_EFFECT = 0.1
_LOG_WAIT_SD = np.hypot(0.5, 0.5)  # of the user's effect and the visit's together
METRICS = {
    "mean": bs.Mean("spend"),
    "capped mean": bs.Mean("spend", cap=0.99),
    "ratio": bs.Ratio("spend", "orders"),
    "median": bs.Quantile("wait", 0.5),
    "p90": bs.Quantile("wait", 0.9),
    "tied median": bs.Quantile("rounds", 0.5),
}
# The arms differ only in their waits. The order rate drifts, and is what the bandit learns from.
_TRUE_DIFFERENCES = dict.fromkeys(METRICS, 0.0) | {
    name: np.expm1(_LOG_WAIT_EFFECT) * np.exp(_LOG_WAIT_SD * stats.norm.ppf(level))
    for name, level in (("median", 0.5), ("p90", 0.9))
}


def _compute_variant_propensity(
    design: str, step: int, successes: np.ndarray, trials: np.ndarray
) -> np.ndarray | float:
    if design == "even":
        return 0.5
    if design == "ramp":
        return 0.05 + 0.9 * step / _STEP_COUNT
    z_scores = np.diff(successes / trials, axis=1) / np.sqrt((0.2 / trials).sum(axis=1, keepdims=True))
    return 0.05 + 0.9 * stats.norm.cdf(z_scores)


def simulate_shop_logs(
    design: str, log_count: int, rng: np.random.Generator, *, has_returning_users: bool
) -> pd.DataFrame:
    """Return logs whose revenue is skewed and mostly 0.

    Exactly half of the rounds are at most 4, which is the hardest case for a median with ties.
    """
    users_per_step = _USER_COUNT // _STEP_COUNT
    user_count = log_count * users_per_step
    successes = np.ones((log_count, 2))
    trials = np.ones((log_count, 2))
    log_index = np.arange(log_count).repeat(users_per_step)
    tables = []
    for step in range(_STEP_COUNT):
        propensity = _compute_variant_propensity(design, step, successes, trials)
        arm = (rng.random((log_count, users_per_step)) < propensity).ravel().astype(int)
        return_visits = rng.poisson(1.5, user_count)
        user = np.repeat(np.arange(user_count), 1 + return_visits if has_returning_users else 1)
        engagement = rng.gamma(2, 0.5, user_count)[user]
        user_log_wait = rng.normal(0, 0.5, user_count)[user]
        orders = rng.poisson(engagement * (0.1 + 0.2 * step / _STEP_COUNT))
        np.add.at(successes, (log_index[user], arm[user]), orders > 0)
        np.add.at(trials, (log_index[user], arm[user]), 1)
        columns = {
            "log": log_index[user],
            "time": step,
            "user_id": user + step * user_count,
            "arm": arm[user],
            "before": engagement + user_log_wait,
            "orders": orders,
            "spend": orders * rng.lognormal(3 + 0.3 * step / _STEP_COUNT, 1, len(user)),
            "wait": np.exp(user_log_wait + rng.normal(_LOG_WAIT_EFFECT * arm[user], 0.5)),
            "rounds": rng.integers(10, size=len(user)),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables).drop(columns=[] if has_returning_users else "user_id")


def measure_coverage(
    design: str, log_count: int, seed: int = 0, *, has_returning_users: bool, has_covariate: bool
) -> pd.Series:
    """Return the coverage of each of `METRICS`."""
    table = simulate_shop_logs(
        design, log_count, np.random.default_rng(seed), has_returning_users=has_returning_users
    )
    covariates = ["before"] if has_covariate else []
    rows = bs.analyze(table, reward=METRICS, experiment="log", covariates=covariates, per="row").comparisons
    is_covered = rows.metric.map(_TRUE_DIFFERENCES).between(rows.low, rows.high)
    return is_covered.groupby(rows.metric, sort=False).mean()


def main() -> None:
    """Run the benchmark, and print its results."""
    chunk_count = int(sys.argv[1]) // _CHUNK_SIZE if len(sys.argv) > 1 else 5
    coverage = {}
    for design, has_returning_users, has_covariate in itertools.product(
        _DESIGNS, (False, True), (False, True)
    ):
        chunks = [
            measure_coverage(
                design,
                _CHUNK_SIZE,
                seed,
                has_returning_users=has_returning_users,
                has_covariate=has_covariate,
            )
            for seed in range(chunk_count)
        ]
        coverage[design, has_returning_users, has_covariate] = sum(chunks) / chunk_count
    print(pd.DataFrame(coverage).T.rename_axis(["design", "returning", "covariate"]).round(3).to_string())


if __name__ == "__main__":
    main()
