"""A/A tests on single logs against `analyze` on new ones: python -m benchmarks.aa_tests [--logs N]."""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import banditstats as bs
from banditstats.arrays import Array

_ROW_COUNT = 2_000
_START = pd.Timestamp("2026-03-02")
_DAYS = 14
_LOGGED_LIFT = 0.5  # of the logs that are copied, which must not change the answer


class Scenario(NamedTuple):
    """A kind of log, the options that analyse it, and a lift that it detects about half of the time."""

    simulate: Callable[[np.random.Generator, float], pd.DataFrame]
    options: dict[str, Any]
    lift: float


def _build_log(is_variant: Array, reward: Array, **columns: object) -> pd.DataFrame:
    return pd.DataFrame({"arm": np.where(is_variant, "new", "control"), "reward": reward, **columns})


def _to_times(proportions: Array) -> pd.DatetimeIndex:
    return _START + pd.to_timedelta(proportions * _DAYS, "D")


def simulate_rates(rng: np.random.Generator, lift: float) -> pd.DataFrame:
    """Return an even split of 0/1 rewards."""
    is_variant = rng.random(_ROW_COUNT) < 0.5
    return _build_log(is_variant, 1 * (rng.random(_ROW_COUNT) < 0.2 * (1 + lift * is_variant)))


def simulate_revenue(rng: np.random.Generator, lift: float) -> pd.DataFrame:
    """Return an even split of skewed rewards, with a number of orders for a ratio."""
    is_variant = rng.random(_ROW_COUNT) < 0.5
    orders = 1 + rng.poisson(1, _ROW_COUNT)
    revenue = orders * rng.lognormal(3, 0.6, _ROW_COUNT) * (1 + lift * is_variant)
    return _build_log(is_variant, revenue, orders=orders)


def simulate_ramp(rng: np.random.Generator, lift: float) -> pd.DataFrame:
    """Return a daily ramp from 10% to 90%, while the base rate rises from 10% to 40%."""
    progress = np.sort(rng.integers(0, _DAYS, _ROW_COUNT)) / _DAYS
    is_variant = rng.random(_ROW_COUNT) < 0.1 + 0.8 * progress
    rates = (0.1 + 0.3 * progress) * (1 + lift * is_variant)
    return _build_log(is_variant, 1 * (rng.random(_ROW_COUNT) < rates), date=_to_times(progress).round("D"))


def simulate_targeting(rng: np.random.Generator, lift: float) -> pd.DataFrame:
    """Return logged propensities that favour the variant for visitors who convert more often."""
    is_frequent = rng.random(_ROW_COUNT) < 0.5
    propensities = np.where(is_frequent, 0.8, 0.2)
    is_variant = rng.random(_ROW_COUNT) < propensities
    reward = 1 * (rng.random(_ROW_COUNT) < (0.1 + 0.3 * is_frequent) * (1 + lift * is_variant))
    return _build_log(is_variant, reward, propensity=np.where(is_variant, propensities, 1 - propensities))


def simulate_stores(rng: np.random.Generator, lift: float) -> pd.DataFrame:
    """Return 40 stores that are each in one arm."""
    stores = rng.integers(0, 40, _ROW_COUNT)
    is_variant = stores % 2 == 1
    reward = rng.normal(rng.normal(10, 1, 40)[stores], 2) * (1 + lift * is_variant)
    return _build_log(is_variant, reward, store=stores)


def simulate_pairs(rng: np.random.Generator, lift: float) -> pd.DataFrame:
    """Return 40 pairs, which differ ten times as much as their members."""
    pairs = np.arange(80) // 2
    is_variant = np.arange(80) % 2 == 1
    reward = rng.normal(rng.normal(100, 10, 40)[pairs], 1) * (1 + lift * is_variant)
    return _build_log(is_variant, reward, pair=pairs)


def simulate_switchback(rng: np.random.Generator, lift: float) -> pd.DataFrame:
    """Return 168 blocks of two hours, each with a random arm and a random level."""
    progress = np.sort(rng.random(_ROW_COUNT))
    blocks = (progress * 168).astype(int)
    is_variant = (rng.random(168) < 0.5)[blocks]
    reward = rng.normal(rng.normal(10, 1, 168)[blocks], 2) * (1 + lift * is_variant)
    return _build_log(is_variant, reward, timestamp=_to_times(progress))


SCENARIOS = {
    "rate": Scenario(simulate_rates, {}, 0.2),
    "mean": Scenario(simulate_revenue, {}, 0.08),
    "ratio": Scenario(simulate_revenue, {"reward": bs.Ratio("reward", "orders")}, 0.07),
    "median": Scenario(simulate_revenue, {"reward": bs.Quantile("reward", 0.5)}, 0.1),
    "ramp": Scenario(simulate_ramp, {}, 0.2),
    "propensities": Scenario(simulate_targeting, {}, 0.2),
    "clusters": Scenario(simulate_stores, {"unit": "store"}, 0.07),
    "pairs": Scenario(simulate_pairs, {"strata": "pair"}, 0.005),
    "switchback": Scenario(simulate_switchback, {}, 0.04),
}


def measure_winner_rate(scenario: Scenario, lift: float, log_count: int, rng: np.random.Generator) -> float:
    """Return the proportion of new logs in which `analyze` names a winner."""
    logs = [scenario.simulate(rng, lift).assign(test=index) for index in range(log_count)]
    results = bs.analyze(pd.concat(logs), experiment="test", **scenario.options)
    return float(np.mean([result.verdict.status == "winner" for result in results.experiments.values()]))


def main() -> None:
    """Print both measurements of each scenario."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=1_000, help="new logs, and copies in all")
    parser.add_argument("--copied-logs", type=int, default=10, help="the logs that share those copies")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    rows = {}
    for name, scenario in SCENARIOS.items():
        tests = [
            bs.simulate_aa_tests(
                scenario.simulate(rng, _LOGGED_LIFT),
                repetitions=arguments.logs // arguments.copied_logs,
                lift=scenario.lift,
                rng=rng,
                **scenario.options,
            )
            for _ in range(arguments.copied_logs)
        ]
        rows[name] = {
            "false_winners": np.mean([test.false_winner_rate for test in tests]),
            "true_false_winners": measure_winner_rate(scenario, 0, arguments.logs, rng),
            "power": np.mean([test.power or 0 for test in tests]),
            "true_power": measure_winner_rate(scenario, scenario.lift, arguments.logs, rng),
            "coverage": np.mean([test.coverage for test in tests]),
        }
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()
