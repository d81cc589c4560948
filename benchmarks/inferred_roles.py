"""Measure how often sound logs are refused as totals or as stacked tables, and how often totals are missed.

python -m benchmarks.inferred_roles --logs 200
"""

import argparse
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from banditstats.data.loader import open_log
from banditstats.data.options import LogOptions
from banditstats.errors import InputError

Generator = np.random.Generator


class Scenario(NamedTuple):
    """A kind of log, whether it must be refused, and the options beside `reward`."""

    name: str
    simulate: Callable[[Generator], pd.DataFrame]
    expects_refusal: bool
    options: Mapping[str, Any] = {}


def simulate_rows(rng: Generator, min_rows: int, max_rows: int) -> pd.DataFrame:
    """Return single trials of a count reward, with 20 spare traits, outcomes, ids and labels."""
    size = int(np.exp(rng.uniform(np.log(min_rows), np.log(max_rows))))
    device = rng.choice(["desk", "phone", "tablet"], size)
    activity = rng.gamma(2, 0.5, size) * np.where(device == "desk", 2, 0.7)
    page_views = 1 + rng.poisson(rng.uniform(2, 10) * activity)
    reward = rng.binomial(page_views, rng.uniform(0.05, 0.5))
    columns = {
        "arm": rng.choice(["A", "B"], size),
        "reward": reward,
        "date": pd.Timestamp("2026-01-01") + pd.to_timedelta(np.sort(rng.integers(14, size=size)), "D"),
        "device": device,
        "page_views": page_views,
        "age": rng.integers(18, 75, size),
        "items": reward + rng.poisson(1, size),
        "seconds": (30 * page_views * rng.lognormal(0, 0.5, size)).astype(int) + 5,
        "load_ms": rng.lognormal(6, 0.4, size).astype(int),
        "basket_cents": reward * rng.integers(500, 5_000, size),
        "tenure_days": rng.integers(30, 2_000, size),
        "screen_width": rng.choice([360, 768, 1_280, 1_920], size),
        "postcode": rng.integers(10_000, 99_999, size),
        "year": 2026,
        "record": 1_000 + np.arange(size),
        "order_id": rng.permutation(10 * size)[:size] + 50_000,
        "experiment": "checkout",
        "country": rng.choice(["de", "fr", "us", "br", "jp"], size),
        "gender": rng.choice(["female", "male"], size),
        "goal": rng.choice(["browse", "buy"], size),
        "status": np.where(reward > 0, "active", "bounced"),
        "score": rng.random(size),
        "is_new": rng.random(size) < 0.3,
    }
    return pd.DataFrame(columns)


def simulate_totals(rng: Generator) -> pd.DataFrame:
    """Return totals by date, device and country, with further totals and labels."""
    dates = pd.date_range("2026-01-01", periods=rng.choice([1, 7, 14, 60]))
    keys = [dates, ["desk", "phone"], ["de", "fr", "us"][: rng.integers(1, 4)], ["A", "B"]]
    log = pd.MultiIndex.from_product(keys).to_frame(index=False, name=["date", "device", "country", "arm"])
    is_desk = log.device == "desk"
    traffic = 10 ** rng.uniform(1.7, 4) * np.where(is_desk, 1, rng.choice([1, 3]))
    log["traffic"] = rng.poisson(traffic * np.where(log.arm == "A", 1, rng.choice([1, 4])))
    log["reward"] = rng.binomial(log.traffic, np.where(is_desk, 0.2, 0.06) * rng.lognormal(0, 0.1, len(log)))
    for index, rate in enumerate((0.001, 0.005, 0.01, 0.02, 0.03)):
        log[f"total_{index}"] = rng.binomial(log.traffic, rate)
    return log.assign(
        weekday=log.date.dt.day_name(),
        week=log.date.dt.isocalendar().week.astype(int),
        platform=np.where(is_desk, "web", "app"),
        experiment="checkout",
        metric="purchase",
        revenue=log.reward * rng.uniform(20, 30, len(log)),
    )


def simulate_blocks(rng: Generator, count_column: str, is_paired: bool) -> pd.DataFrame:
    """Return blocks of 12 to 25 trials. With `is_paired`, each block has a row for both arms."""
    size = 2 * int(np.exp(rng.uniform(np.log(4), np.log(1_000))))
    trials = rng.integers(12, 26, size)
    log = pd.DataFrame({"block": [f"b{index // (1 + is_paired)}" for index in range(size)]})
    log["arm"] = ["A", "B"] * (size // 2)
    log[count_column] = trials
    log["reward"] = rng.binomial(trials, rng.uniform(0.15, 0.7))
    return log


def simulate_crossover(rng: Generator) -> pd.DataFrame:
    """Return a score of each of 40 people in both arms, with their age."""
    levels = np.repeat(rng.normal(6, 1.5, 40), 2)
    columns = {
        "person": np.repeat([f"p{index}" for index in range(40)], 2),
        "arm": ["A", "B"] * 40,
        "reward": np.clip(rng.normal(levels, 1).round(), 0, 10).astype(int),
        "age": np.repeat(rng.integers(18, 75, 40), 2),
    }
    return pd.DataFrame(columns)


SCENARIOS = (
    Scenario("1,000 to 8,000 rows", functools.partial(simulate_rows, min_rows=1_000, max_rows=8_000), False),
    Scenario("100 to 1,000 rows", functools.partial(simulate_rows, min_rows=100, max_rows=1_000), False),
    Scenario("30 to 100 rows", functools.partial(simulate_rows, min_rows=30, max_rows=100), False),
    Scenario("40 people in both arms", simulate_crossover, False),
    Scenario("totals with count", simulate_totals, False, {"count": "traffic"}),
    Scenario("totals without count", simulate_totals, True),
    Scenario("blocks, N", functools.partial(simulate_blocks, count_column="N", is_paired=False), True),
    Scenario("blocks, x", functools.partial(simulate_blocks, count_column="x", is_paired=False), True),
    Scenario("paired blocks, x", functools.partial(simulate_blocks, count_column="x", is_paired=True), True),
)


def is_refused(log: pd.DataFrame, options: Mapping[str, Any]) -> bool:
    """Return whether opening `log` raises `InputError`."""
    try:
        with open_log(log, LogOptions(rewards=("reward",), **options), lambda relation: None):
            return False
    except InputError:
        return True


def main() -> None:
    """Print the number of refused logs in each scenario."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=200, help="logs for each scenario")
    log_count = parser.parse_args().logs
    for index, scenario in enumerate(SCENARIOS):
        logs = (scenario.simulate(np.random.default_rng([index, seed])) for seed in range(log_count))
        refusal_count = sum(is_refused(log, scenario.options) for log in logs)
        expected = "all" if scenario.expects_refusal else "none"
        print(f"{scenario.name}: {refusal_count} of {log_count} refused (expected: {expected})", flush=True)


if __name__ == "__main__":
    main()
