"""Measure how often `personalise` and `evaluate` report a gain that is only speed, without a window."""

import argparse

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import banditstats as bs

UNIT_COUNT = 20_000
DAY_COUNT = 21
EQUAL_RATES = [[0.3, 0.3], [0.3, 0.3]]
EQUAL_DELAYS = [[2, 2], [2, 2]]


def generate_tables(rates: ArrayLike, mean_days: ArrayLike, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return assignments and events. `rates` and `mean_days` of delay have shape (device, arm)."""
    rng = np.random.default_rng(seed)
    days = rng.uniform(0, DAY_COUNT, UNIT_COUNT)
    device, arm = rng.integers(2, size=(2, UNIT_COUNT))
    event_days = days + rng.exponential(np.asarray(mean_days)[device, arm])
    is_observed = (rng.random(UNIT_COUNT) < np.asarray(rates)[device, arm]) & (event_days < DAY_COUNT)
    units = pd.DataFrame({"user_id": np.arange(UNIT_COUNT)})
    assignments = units.assign(
        time=pd.to_datetime(days, unit="D", origin="2026-01-01"), arm=np.array(["A", "B"])[arm], device=device
    )
    events = units.assign(time=pd.to_datetime(event_days, unit="D", origin="2026-01-01"), reward=1)
    return assignments, events[is_observed]


def measure_personalise(name: str, rates: ArrayLike, mean_days: ArrayLike, log_count: int) -> None:
    """Print how many logs give rules, and how many fail a check."""
    results = []
    for seed in range(log_count):
        assignments, events = generate_tables(rates, mean_days, seed)
        results.append(bs.personalise(assignments, "device", events=events))
    rule_count = sum(len(result.rules) > 1 for result in results)
    failure_count = sum(not result.trusted for result in results)
    print(f"personalise, {name}: rules in {rule_count}, a failed check in {failure_count} of {log_count}")


def measure_evaluate(name: str, rates: ArrayLike, mean_days: ArrayLike, log_count: int) -> None:
    """Print how many logs fail a check."""
    failure_count = 0
    for seed in range(log_count):
        assignments, events = generate_tables(rates, mean_days, seed)
        failure_count += not bs.evaluate(assignments, "B", events=events).trusted
    print(f"evaluate, {name}: a failed check in {failure_count} of {log_count}")


def main() -> None:
    """Print the rates of each scenario."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=30, help="the number of logs of each scenario")
    log_count = parser.parse_args().logs
    measure_personalise("only speed", EQUAL_RATES, [[1, 3], [3, 1]], log_count)
    measure_personalise("a real gain", [[0.35, 0.3], [0.3, 0.35]], EQUAL_DELAYS, log_count)
    measure_evaluate("only speed", EQUAL_RATES, [[3, 1], [3, 1]], log_count)
    measure_evaluate("a real gain", [[0.3, 0.35], [0.3, 0.35]], EQUAL_DELAYS, log_count)


if __name__ == "__main__":
    main()
