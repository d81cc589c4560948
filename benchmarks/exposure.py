"""How often `analyze` ships, with no window given, where outcomes come after a delay.

Run `python -m benchmarks.exposure --logs 200 --units 1000 10000`. Conversions are analysed from their sums,
unless `--rows` is given. Rows are analysed together, as the experiments of one table.
"""

import argparse
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

import banditstats as bs
from benchmarks.exposure_sums import THOMPSON_FLOOR, DelayModel, decide_from_sums, draw_cohorts

START = pd.Timestamp("2026-03-02")
ARMS = np.array(["control", "new"])
_THOMPSON_DRAWS = 2_000


class EventLog(NamedTuple):
    """Assignments and their events. Times are in days until `convert_to_dates`."""

    assignments: pd.DataFrame
    events: pd.DataFrame


class DelayedConversions(DelayModel):
    """The same model, with a row for each unit."""

    def draw_log(self, unit_count: int, rng: np.random.Generator) -> EventLog:
        """Return a log. Thompson sampling is updated daily, on the conversions seen so far."""
        assigned_at = np.sort(rng.uniform(0, self.days, unit_count))
        arm = np.zeros(unit_count, int)
        converted_at = np.full(unit_count, np.inf)
        for day in range(self.days):
            start, stop = np.searchsorted(assigned_at, [day, day + 1])
            probability = 0.5
            if self.is_thompson:
                trials = np.bincount(arm[:start], minlength=2)
                successes = np.bincount(arm[:start], converted_at[:start] < day, minlength=2)
                draws = rng.beta(1 + successes, 1 + trials - successes, (_THOMPSON_DRAWS, 2))
                probability = np.clip(draws.argmax(axis=1).mean(), THOMPSON_FLOOR, 1 - THOMPSON_FLOOR)
            day_arm = (rng.random(stop - start) < probability).astype(int)
            converts = rng.random(stop - start) < np.take(self.rates, day_arm)
            delay = np.where(converts, rng.exponential(np.take(self.mean_delays, day_arm)), np.inf)
            arm[start:stop] = day_arm
            converted_at[start:stop] = assigned_at[start:stop] + delay
        users = np.flatnonzero(converted_at < self.days)
        return _build_log(arm, assigned_at, users, converted_at[users])


class WeeklyLifts(NamedTuple):
    """Recurring events, whose rate in the new arm has a lift in each week since assignment."""

    lifts: Sequence[float]
    weekly_rate: float = 1.0

    def draw_log(self, unit_count: int, rng: np.random.Generator) -> EventLog:
        """Return a log with a week for each lift. The units' own rates have a gamma distribution."""
        days = 7 * len(self.lifts)
        assigned_at = rng.uniform(0, days, unit_count)
        arm = rng.integers(2, size=unit_count)
        rates = rng.gamma(2, self.weekly_rate / 2, (unit_count, 1)) * (1 + np.outer(arm, self.lifts))
        counts = rng.poisson(rates)
        users, weeks = np.divmod(np.arange(counts.size).repeat(counts.ravel()), len(self.lifts))
        occurred_at = assigned_at[users] + 7 * (weeks + rng.random(len(users)))
        return _build_log(arm, assigned_at, users[occurred_at < days], occurred_at[occurred_at < days])


def _build_log(arm: np.ndarray, assigned_at: np.ndarray, users: np.ndarray, times: np.ndarray) -> EventLog:
    return EventLog(
        pd.DataFrame({"user_id": np.arange(len(arm)), "arm": ARMS[arm], "time": assigned_at}),
        pd.DataFrame({"user_id": users, "time": times, "orders": 1}),
    )


def convert_to_dates(log: EventLog) -> EventLog:
    """Return `log` with its times as dates from `START`, to the second."""
    return EventLog(
        *(table.assign(time=START + pd.to_timedelta((table.time * 86_400).round(), "s")) for table in log)
    )


def concatenate_logs(logs: Sequence[EventLog]) -> EventLog:
    """Return `logs` as the experiments 0, 1, ... of one log, with distinct users."""
    assignments = []
    events = []
    offset = 0
    for index, log in enumerate(logs):
        assignments.append(log.assignments.assign(user_id=log.assignments.user_id + offset, test=index))
        events.append(log.events.assign(user_id=log.events.user_id + offset))
        offset += len(log.assignments)
    return EventLog(pd.concat(assignments), pd.concat(events))


SCENARIOS: dict[str, DelayedConversions | WeeklyLifts] = {
    "sooner": DelayedConversions((0.1, 0.1), (3, 1), 21),
    "sooner-thompson": DelayedConversions((0.1, 0.1), (3, 1), 21, is_thompson=True),
    "worse": DelayedConversions((0.12, 0.1), (8, 1), 14),
    "worse-thompson": DelayedConversions((0.12, 0.1), (8, 1), 14, is_thompson=True),
    "later": DelayedConversions((0.1, 0.1), (1, 3), 21),
    "better": DelayedConversions((0.1, 0.12), (3, 3), 21),
    "better-and-sooner": DelayedConversions((0.1, 0.12), (3, 1), 21),
    "novelty": WeeklyLifts((0.2, 0, -0.02, -0.01)),
    "lasting": WeeklyLifts((0.08, 0.08, 0.08, 0.08)),
}


def decide_from_rows(logs: Sequence[EventLog], window_days: int | None) -> list[str]:
    """Return the action that `analyze` recommends for each log."""
    assignments, events = convert_to_dates(concatenate_logs(logs))
    window = f"{window_days}d" if window_days else None
    result = bs.analyze(assignments, events=events, reward="orders", experiment="test", window=window)
    return [decision.advice.action for decision in result.list_decisions()]


def main() -> None:
    """Print the proportion of each action, for each scenario and size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--units", type=int, nargs="+", default=[1_000, 10_000])
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--window-days", type=int, help="for comparison; by default no window is given")
    parser.add_argument("--rows", action="store_true")
    arguments = parser.parse_args()
    for name, unit_count in itertools.product(arguments.scenarios, arguments.units):
        scenario = SCENARIOS[name]
        rng = np.random.default_rng(unit_count)
        if isinstance(scenario, DelayedConversions) and not arguments.rows:
            counts = draw_cohorts(scenario, unit_count, arguments.logs, rng)
            actions = decide_from_sums(counts, arguments.window_days)
        else:
            logs = [scenario.draw_log(unit_count, rng) for _ in range(arguments.logs)]
            actions = decide_from_rows(logs, arguments.window_days)
        proportions = pd.Series(actions).value_counts(normalize=True).sort_index()
        text = "  ".join(f"{action} {proportion:.1%}" for action, proportion in proportions.items())
        print(f"{name:18} {unit_count:>10,} units  {text}", flush=True)


if __name__ == "__main__":
    main()
