"""Non-inferiority tests on simulated truth: python -m benchmarks.noninferiority [EXPERIMENTS]."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

import banditstats as bs

MARGIN = 0.05
DAY_COUNT = 10


def find_shipped(log: pd.DataFrame, **options: Any) -> np.ndarray:
    """Return whether each experiment of `log` ships."""
    result = bs.analyze(log, experiment="test", split="fixed", **{"noninferiority": MARGIN, **options})
    return (result.verdicts.action == "ship").to_numpy()


def simulate_rates(
    rates: Sequence[float],
    sizes: Sequence[int],
    test_count: int,
    rng: np.random.Generator,
    day_count: int = 1,
) -> pd.DataFrame:
    """Return totals by experiment, day and arm. `sizes` are for one day."""
    successes = rng.binomial(sizes, rates, (test_count, day_count, len(rates)))
    test, day, arm = np.indices(successes.shape).reshape(3, -1)
    log = pd.DataFrame({"test": test, "arm": arm, "reward": successes.ravel(), "n": np.array(sizes)[arm]})
    return log.assign(day=day) if day_count > 1 else log


def measure_daily_looks(monitoring: bool | int, test_count: int, rng: np.random.Generator) -> float:
    """Return how often any daily look ships a variant whose loss equals the margin."""
    log = simulate_rates([0.1, 0.1 * (1 - MARGIN)], [5_000] * 2, test_count, rng, DAY_COUNT)
    looks = [find_shipped(log[log.day <= day], count="n", monitoring=monitoring) for day in range(DAY_COUNT)]
    return float(np.any(looks, axis=0).mean())


def measure_revenue(ratio: float, sizes: Sequence[int], test_count: int, rng: np.random.Generator) -> float:
    """Return the ship rate if 10% of visitors place a lognormal order, scaled by `ratio` in the variant."""
    rows = []
    for test in range(test_count):
        for arm, size in enumerate(sizes):
            orders = rng.lognormal(size=rng.binomial(size, 0.1)) * (ratio if arm else 1)
            mean = orders.sum() / size
            rows.append((test, arm, size, mean, ((orders**2).sum() - size * mean**2) / (size - 1)))
    log = pd.DataFrame(rows, columns=["test", "arm", "n", "revenue", "variance"])
    return float(find_shipped(log, count="n", mean="revenue", variance="variance").mean())


def measure_stores(arm_count: int, test_count: int, rng: np.random.Generator) -> float:
    """Return the ship rate at the margin with six stores in each arm, and five rows for each store."""
    test, arm, store, _ = np.indices((test_count, arm_count, 6, 5)).reshape(4, -1)
    levels = rng.normal(100, 4, (test_count, arm_count, 6))[test, arm, store]
    sales = (levels + rng.normal(0, 4, len(test))) * np.where(arm, 1 - MARGIN, 1)
    log = pd.DataFrame(
        {"test": test, "arm": arm, "store": (test * arm_count + arm) * 6 + store, "sales": sales}
    )
    return float(find_shipped(log, reward="sales", unit="store").mean())


def main(test_count: int) -> None:
    """Print the false-ship rates, which should be at most 2.5%, and the powers, which should be 80%."""
    rng = np.random.default_rng(0)

    def measure_rates(rates: Sequence[float], sizes: Sequence[int], **options: Any) -> float:
        return float(find_shipped(simulate_rates(rates, sizes, test_count, rng), count="n", **options).mean())

    def measure_plan(rate: float, **options: Any) -> float:
        return measure_rates([rate] * 2, [bs.plan(rate, **options).sample_size] * 2, **options)

    at_margin = 0.1 * (1 - MARGIN)
    revenue_size = bs.plan(
        mean=0.1 * np.e**0.5, sd=np.sqrt(0.1 * np.e**2 - 0.01 * np.e), noninferiority=MARGIN
    )
    rates = {
        "At the margin, 500 an arm": measure_rates([0.1, at_margin], [500] * 2),
        "At the margin, 5,000,000 an arm": measure_rates([0.1, at_margin], [5_000_000] * 2),
        "At the margin, 90/10": measure_rates([0.1, at_margin], [18_000, 2_000]),
        "At the margin, minimize": measure_rates([0.01, 0.01 * (1 + MARGIN)], [20_000] * 2, minimize=True),
        "At the margin, five variants": measure_rates([0.1] + [at_margin] * 5, [20_000] * 6),
        "At the margin, daily looks with a planned size": measure_daily_looks(100_000, test_count, rng),
        "At the margin, daily looks without one": measure_daily_looks(True, test_count, rng),
        "At the margin, revenue": measure_revenue(1 - MARGIN, [5_000] * 2, test_count, rng),
        "At the margin, revenue, 10/90": measure_revenue(1 - MARGIN, [1_000, 9_000], test_count, rng),
        "At the margin, six stores an arm": measure_stores(2, test_count, rng),
        "At the margin, six stores in each of four arms": measure_stores(4, test_count, rng),
        "Planned power, 10%": measure_plan(0.1, noninferiority=0.02),
        "Planned power, 1%, minimize": measure_plan(0.01, noninferiority=0.25, minimize=True),
        "Planned power, revenue": measure_revenue(1, [revenue_size.sample_size] * 2, test_count, rng),
    }
    for name, rate in rates.items():
        print(f"{name:50} {rate:6.1%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 4_000)
