"""Simulated switchbacks and reassigned units with known effects, from NumPy alone."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

START = pd.Timestamp("2026-03-02")
MINUTES_PER_DAY = 1_440
RAMP = (0.05, 0.2, 0.5, 0.8)
_RAMP_DAYS = 28


class SwitchbackScenario(NamedTuple):
    """A switchback whose base rate has a daily cycle, a trend, and shocks by day, hour of day and block."""

    block_minutes: int = 60
    day_count: int = 14
    trial_count: int = 1_000_000
    lift: float = 0.0
    order: Literal["random", "alternating"] = "random"
    region_count: int = 1
    shock_sd: float = 0.01
    base_rate: float = 0.1


def simulate_block_totals(scenario: SwitchbackScenario, rng: np.random.Generator) -> pd.DataFrame:
    """Return a row for each region and block, with its `time`, `arm`, `n` and `conversions`."""
    minutes = np.arange(0, scenario.day_count * MINUTES_PER_DAY, scenario.block_minutes)
    shape = (scenario.region_count, len(minutes))
    is_treated = rng.random(shape) < 0.5
    if scenario.order == "alternating":
        is_treated = (np.arange(len(minutes)) + rng.integers(2, size=(scenario.region_count, 1))) % 2 == 1
    days = minutes / MINUTES_PER_DAY
    cycle = np.sin(2 * np.pi * days)
    shocks = (
        rng.normal(size=scenario.day_count)[minutes // MINUTES_PER_DAY]
        + rng.normal(size=24)[minutes // 60 % 24]
        + rng.normal(size=shape)
    )
    region_levels = np.linspace(1, 1.5, scenario.region_count)[:, None]
    level = (1 + 0.3 * cycle) * (0.9 + 0.2 * days / scenario.day_count) * (1 + scenario.shock_sd * shocks)
    trials = rng.poisson(scenario.trial_count / is_treated.size * (1 + 0.5 * cycle), shape)
    rates = scenario.base_rate * region_levels * level * (1 + scenario.lift * is_treated)
    return pd.DataFrame(
        {
            "time": np.tile(START + pd.to_timedelta(minutes, "min"), scenario.region_count),
            "region": np.repeat([f"region {index}" for index in range(shape[0])], shape[1]),
            "arm": np.where(is_treated, "new", "control").ravel(),
            "n": trials.ravel(),
            "conversions": rng.binomial(trials, rates).ravel(),
        }
    )


def expand_blocks(totals: pd.DataFrame, block_minutes: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return a row for each trial of `totals`, at a uniform time within its block."""
    rows = totals.loc[totals.index.repeat(totals.n)]
    is_converted = rows.groupby(level=0).cumcount() < rows.conversions
    delays = pd.to_timedelta(rng.integers(block_minutes * 60_000, size=len(rows)), "ms")
    rows = rows.assign(time=rows.time + delays, converted=is_converted.astype(int))
    return rows.drop(columns=["n", "conversions"]).sort_values("time", ignore_index=True)


class RampScenario(NamedTuple):
    """A ramp over four weeks. Frequent visitors convert less.

    Attributes:
        user_count: Each has a geometric number of visits.
        lift: Of a visit in the new arm.
        reassignment_rate: The probability that a later visit draws its arm again. With None, a user is in the
            new arm whenever the ramp has reached the user's hash bucket.
        has_dates_only: Whether the time of day is missing.
    """

    user_count: int = 100_000
    lift: float = 0.0
    reassignment_rate: float | None = 0.3
    has_dates_only: bool = False


def simulate_ramp(scenario: RampScenario, rng: np.random.Generator) -> pd.DataFrame:
    """Return a row for each visit, with its `time`, `user_id`, `arm` and `converted`."""
    is_frequent = rng.random(scenario.user_count) < 0.3
    user = np.repeat(np.arange(scenario.user_count), rng.geometric(np.where(is_frequent, 0.2, 0.7)))
    days = np.sort(user + rng.random(len(user))) % 1 * _RAMP_DAYS
    allocation = np.array(RAMP)[(days * len(RAMP) / _RAMP_DAYS).astype(int)]
    if scenario.reassignment_rate is None:
        is_treated = rng.random(scenario.user_count)[user] < allocation
    else:
        is_drawn = (np.diff(user, prepend=-1) != 0) | (rng.random(len(user)) < scenario.reassignment_rate)
        last_draw = np.maximum.accumulate(np.arange(len(user)) * is_drawn)
        is_treated = (rng.random(len(user)) < allocation)[last_draw]
    user_rates = np.where(is_frequent, 0.08, 0.2) * rng.uniform(0.2, 1.8, scenario.user_count)
    seconds = np.floor(days) * 86_400 if scenario.has_dates_only else np.floor(days * 86_400)
    visits = pd.DataFrame(
        {
            "time": START + pd.to_timedelta(seconds, "s"),
            "user_id": user,
            "arm": np.where(is_treated, "new", "control"),
            "converted": (rng.random(len(user)) < user_rates[user] * (1 + scenario.lift * is_treated)).astype(
                int
            ),
        }
    )
    return visits.iloc[np.argsort(days)].reset_index(drop=True)
