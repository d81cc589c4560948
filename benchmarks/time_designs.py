"""Error rates of designs in time: python -m benchmarks.time_designs [--logs N] [--only TEXT]."""

import argparse
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import banditstats as bs
from benchmarks.time_logs import START, RampScenario, SwitchbackScenario, simulate_block_totals, simulate_ramp
from benchmarks.truth import Scenario, simulate_conversions

_SWITCHBACKS = {
    "random hours": SwitchbackScenario(lift=0.03),
    "random hours, 1,000 trials": SwitchbackScenario(trial_count=1_000, lift=0.8),
    "random hours, 10 million trials": SwitchbackScenario(trial_count=10**7, lift=0.01),
    "random hours, large shocks": SwitchbackScenario(shock_sd=0.1, lift=0.05),
    "random hours, 5 days": SwitchbackScenario(day_count=5, lift=0.03),
    "random hours, 2 days": SwitchbackScenario(day_count=2, lift=0.1),
    "random hours, 6 regions": SwitchbackScenario(region_count=6, day_count=7, lift=0.03),
    "random 15 minutes, 7 days": SwitchbackScenario(15, 7, lift=0.03),
    "random 6 hours": SwitchbackScenario(360, lift=0.03),
    "random days, 14": SwitchbackScenario(1_440, lift=0.15),
    "random days, 56": SwitchbackScenario(1_440, 56, lift=0.03),
    "random weeks, 12": SwitchbackScenario(10_080, 84, lift=0.15),
    "alternating hours": SwitchbackScenario(order="alternating", lift=0.05),
    "alternating hours, 10 million trials": SwitchbackScenario(
        order="alternating", trial_count=10**7, lift=0.03
    ),
    "alternating 8 hours": SwitchbackScenario(480, order="alternating", lift=0.1),
    "alternating days": SwitchbackScenario(1_440, order="alternating", lift=0.15),
}
_RAMPS = {
    "reassigned on 30% of visits": RampScenario(),
    "reassigned on 30%, dates only": RampScenario(has_dates_only=True),
    "reassigned on 5% of visits": RampScenario(reassignment_rate=0.05),
    "hash buckets": RampScenario(reassignment_rate=None),
}
_DATED_DESIGNS = ("ramp", "rollout", "epsilon", "thompson", "thompson floor", "ucb")
_MAX_ROWS_IN_MEMORY = 500_000
_MAX_LOGS_IN_MEMORY = 100


class Setting(NamedTuple):
    """A kind of log. `simulate` takes a number of logs, and returns them with the column `log`."""

    name: str
    lift: float
    simulate: Callable[[int, np.random.Generator], pd.DataFrame]
    options: dict[str, Any]
    chunk_size: int = _MAX_LOGS_IN_MEMORY


def _stack_logs(
    simulate: Callable[[np.random.Generator], pd.DataFrame], log_count: int, rng: np.random.Generator
) -> pd.DataFrame:
    return pd.concat([simulate(rng).assign(log=index) for index in range(log_count)], ignore_index=True)


def simulate_daily_totals(scenario: Scenario, log_count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return logs of a design that moves within the day, with a row for each date and arm."""
    conversions = simulate_conversions(scenario, log_count, rng)
    steps_per_day = 24 * scenario.steps_per_hour
    trials, successes = (
        counts.reshape(log_count, -1, steps_per_day, scenario.arm_count).sum(axis=2)
        for counts in (conversions.trial_counts, conversions.success_counts)
    )
    log, day, arm = np.indices(trials.shape).reshape(3, -1)
    return pd.DataFrame(
        {
            "log": log,
            "time": START + pd.to_timedelta(day, "D"),
            "arm": np.where(arm, "new", "control"),
            "n": trials.ravel(),
            "conversions": successes.ravel(),
        }
    )


def _list_switchbacks() -> Iterator[Setting]:
    for name, scenario in _SWITCHBACKS.items():
        options = {"count": "n", "strata" if scenario.region_count > 1 else "ignore": "region"}
        for lift in (0, scenario.lift):
            simulate = functools.partial(simulate_block_totals, scenario._replace(lift=lift))
            yield Setting(name, lift, functools.partial(_stack_logs, simulate), options)


def _list_ramps(user_count: int) -> Iterator[Setting]:
    # Few logs are analysed together, since a portfolio has fewer cells for each.
    for name, scenario in _RAMPS.items():
        simulate = functools.partial(simulate_ramp, scenario._replace(user_count=user_count))
        chunk_size = max(_MAX_ROWS_IN_MEMORY // (10 * user_count), 1)
        yield Setting(name, 0, functools.partial(_stack_logs, simulate), {"unit": "user_id"}, chunk_size)


def _list_dated_designs() -> Iterator[Setting]:
    for design, trial_count in itertools.product(_DATED_DESIGNS, (10**6, 10**7)):
        simulate = functools.partial(simulate_daily_totals, Scenario(design, trial_count, steps_per_hour=1))
        yield Setting(f"{design} by date, {trial_count:,} trials", 0, simulate, {"count": "n"}, 1_000)


def measure_winner_rate(setting: Setting, log_count: int, rng: np.random.Generator) -> float:
    """Return the proportion of logs that have a winner."""
    winner_count = 0
    for chunk in itertools.batched(range(log_count), setting.chunk_size, strict=False):
        result = bs.analyze(setting.simulate(len(chunk), rng), experiment="log", **setting.options)
        winner_count += int((result.verdicts.status == "winner").sum())
    return winner_count / log_count


def main() -> None:
    """Run the benchmark, and print its results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=1_000, help="logs for each setting")
    parser.add_argument("--users", type=int, default=100_000, help="users in each log of reassigned units")
    parser.add_argument("--only", default="", help="a part of the names of the settings to run")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    settings = [*_list_switchbacks(), *_list_dated_designs(), *_list_ramps(options.users)]
    for index, setting in enumerate(settings):
        if options.only in setting.name:
            rate = measure_winner_rate(setting, options.logs, np.random.default_rng([options.seed, index]))
            print(f"{setting.name:<40} lift {setting.lift:>4.0%}: a winner in {rate:.1%}", flush=True)


if __name__ == "__main__":
    main()
