"""Decisions on logs with unnamed design columns: python -m benchmarks.design_faults [LOGS [ROWS]]."""

import collections
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import banditstats as bs

DEFAULT_LOG_COUNT = 1_000
DEFAULT_ROW_COUNT = 14_000
_BASE_RATE = 0.1
_TARGET_Z = 2.8  # of the effect in a sound log, which gives a power of 80%


def _label_arms(is_variant: np.ndarray) -> np.ndarray:
    return np.where(is_variant, "B", "A")


def simulate_stores(rng: np.random.Generator, row_count: int, effect: float = 0) -> pd.DataFrame:
    """Return 20 stores, ten in each arm, with a standard deviation of 3 between and 20 within them."""
    store = rng.permutation(row_count) % 20
    is_variant = store >= 10
    reward = 100 + rng.normal(0, 3, 20)[store] + effect * is_variant + rng.normal(0, 20, row_count)
    return pd.DataFrame({"arm": _label_arms(is_variant), "reward": reward, "store_id": store + 100})


def simulate_confounder(rng: np.random.Generator, row_count: int, proportion: float = 0.8) -> pd.DataFrame:
    """Return equal arms. B gets `proportion` of the tier that converts at 25%, and A of that at 10%."""
    is_high = rng.random(row_count) < 0.5
    is_variant = rng.random(row_count) < np.where(is_high, proportion, 1 - proportion)
    reward = rng.random(row_count) < np.where(is_high, 0.25, 0.1)
    tier = np.where(is_high, "gold", "basic")
    return pd.DataFrame({"arm": _label_arms(is_variant), "reward": reward.astype(int), "tier": tier})


def simulate_untimed_ramp(rng: np.random.Generator, row_count: int, end: float = 0.9) -> pd.DataFrame:
    """Return equal arms in time order. B's share goes from 10% to `end`, and the rate from 2% to 30%."""
    is_variant = rng.random(row_count) < np.linspace(0.1, end, row_count)
    reward = rng.random(row_count) < np.linspace(0.02, 0.3, row_count)
    return pd.DataFrame({"arm": _label_arms(is_variant), "reward": reward.astype(int)})


def simulate_birthday_ramp(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    """Return an uneven ramp whose only date column is unrelated to the time of assignment."""
    birthday = np.datetime64("1960-01-01") + rng.integers(15_000, size=row_count)
    return simulate_untimed_ramp(rng, row_count, end=0.6).assign(birthday=birthday.astype(str))


def simulate_sound_log(rng: np.random.Generator, row_count: int, z_score: float = 0) -> pd.DataFrame:
    """Return a randomized log with 20 traits, ids, labels and outcomes."""
    is_variant = rng.random(row_count) < 0.5
    engagement = rng.random(row_count)
    effect = z_score * 2 * np.sqrt(_BASE_RATE * (1 - _BASE_RATE) / row_count)
    reward = rng.random(row_count) < _BASE_RATE * (0.5 + engagement) + effect * is_variant
    arm = _label_arms(is_variant)
    spare_columns = {
        "country": rng.choice(list("abcdefgh"), row_count),
        "device": rng.choice(["desk", "phone"], row_count),
        "engagement": engagement,
        "age": rng.integers(18, 80, row_count),
        "zip": rng.integers(10_000, 10_500, row_count),
        "is_member": engagement > 0.7,
        "request": rng.permutation(row_count),
        "row_number": np.arange(row_count),
        "token": [f"{value:x}" for value in rng.integers(2**60, size=row_count)],
        "colour": np.where(is_variant, "red", "blue"),
        "creative": np.char.add(arm, rng.integers(4, size=row_count).astype(str)),
        "bucket": rng.integers(50, size=row_count) + 50 * is_variant,
        "app_version": "3.1",
        "basket": reward * rng.lognormal(3, 1, row_count),
        "carrier": np.where(reward, rng.choice(["air", "road"], row_count), ""),
        "reached_cart": reward | (rng.random(row_count) < 0.2 + 0.05 * is_variant),
        "pages": rng.poisson(3 + 2 * reward + 0.2 * is_variant),
        "saw_banner": is_variant & (rng.random(row_count) < 0.9),
        "latency": rng.normal(100 + 20 * is_variant, 15),
        "scroll_depth": rng.beta(2 + is_variant, 3),
    }
    return pd.DataFrame(
        {"time": np.arange(row_count), "arm": arm, "reward": reward.astype(int), **spare_columns}
    )


class Setting(NamedTuple):
    """A kind of log, and the options with which it is analysed."""

    simulate: Callable[[np.random.Generator, int], pd.DataFrame]
    options: dict[str, Any]


SETTINGS = {
    "20 stores, no effect": Setting(simulate_stores, {}),
    "confounder at 80/20, no effect": Setting(simulate_confounder, {}),
    "the same, split fixed": Setting(simulate_confounder, {"split": "fixed"}),
    "confounder at 60/40, no effect": Setting(functools.partial(simulate_confounder, proportion=0.6), {}),
    "ramp without times, no effect": Setting(simulate_untimed_ramp, {}),
    "ramp with birthdays, no effect": Setting(simulate_birthday_ramp, {}),
    "sound, no effect": Setting(simulate_sound_log, {}),
    "sound, 80% power": Setting(functools.partial(simulate_sound_log, z_score=_TARGET_Z), {}),
    "the same, no spare columns": Setting(
        lambda rng, row_count: simulate_sound_log(rng, row_count, _TARGET_Z)[["time", "arm", "reward"]], {}
    ),
}


def measure_actions(setting: Setting, log_count: int, row_count: int) -> dict[str, float]:
    """Return the proportions of logs that get a decision (ship or keep), and that fail a check."""
    rng = np.random.default_rng(0)
    actions = collections.Counter(
        bs.analyze(setting.simulate(rng, row_count), **setting.options).recommendation.action
        for _ in range(log_count)
    )
    return {"decision": (actions["ship"] + actions["keep"]) / log_count, "failed": actions["fix"] / log_count}


def main(log_count: int = DEFAULT_LOG_COUNT, row_count: int = DEFAULT_ROW_COUNT) -> None:
    """Print the rates of every setting."""
    print(f"{log_count:,} logs of {row_count:,} rows")
    for name, setting in SETTINGS.items():
        rates = measure_actions(setting, log_count, row_count)
        print(
            f"{name:32} decision {rates['decision']:6.1%}   failed check {rates['failed']:6.1%}", flush=True
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
