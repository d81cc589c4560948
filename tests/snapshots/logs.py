"""Seeded logs, with ids and spare columns, that cover the designs which an analysis tells apart."""

import numpy as np
import pandas as pd


def build_log(rates=(0.10, 0.13), row_count=6_000, *, allocation="even", drift=0.0, seed=0):
    """Return a row for each visitor. `allocation` is even, ramp or context."""
    rng = np.random.default_rng(seed)
    progress = np.linspace(0, 1, row_count)
    is_mobile = rng.random(row_count) < 0.5
    weights = np.ones((row_count, len(rates)))
    if allocation == "ramp":
        weights[:, -1] = 0.1 + 4 * progress
    elif allocation == "context":
        weights[:, -1] = np.where(is_mobile, 4, 0.4)
    propensities = weights / weights.sum(axis=1, keepdims=True)
    arm_index = (rng.random(row_count)[:, None] > propensities.cumsum(axis=1)).sum(axis=1)
    history = rng.gamma(2, 0.5, row_count)
    converted = rng.random(row_count) < (np.array(rates)[arm_index] + drift * progress) * (0.5 + history / 2)
    orders = converted * (1 + rng.poisson(0.5, row_count))
    return pd.DataFrame(
        {
            "time": pd.Timestamp("2026-03-01") + pd.to_timedelta(np.round(14 * 86_400 * progress), "s"),
            "user_id": np.arange(row_count),
            "arm": np.array(["control", *"BCDEFGHIJKL"])[arm_index],
            "reward": converted.astype(int),
            "orders": orders,
            "revenue": np.round(orders * rng.lognormal(3, 0.6, row_count), 2),
            "duration": np.round(rng.gamma(3, 10 + arm_index), 1),
            "errors": (rng.random(row_count) < 0.05 * (1 + (arm_index == 2))).astype(int),
            "history": history.round(3),
            "device": np.where(is_mobile, "mobile", "desktop"),
            "assignment": propensities[np.arange(row_count), arm_index],
        }
    )


def build_logged_propensities(**options):
    return build_log(**options).rename(columns={"assignment": "propensity"})


def build_returning_users(*, is_sticky=True, **options):
    """Return a log in which each user has several rows, in one arm if `is_sticky`."""
    log = build_log(**options)
    user_numbers = np.random.default_rng(1).integers(700, size=len(log)).astype(str)
    return log.assign(user_id=log.arm + user_numbers if is_sticky else user_numbers)


def build_portfolio():
    """Return experiments that differ in their arms, size, allocation and need for units."""
    logs = [
        build_log(row_count=2_000, seed=1),
        build_log((0.1, 0.16), 3_000, allocation="ramp", drift=0.1, seed=2),
        build_log((0.1, 0.1, 0.18), 3_000, seed=3),
        build_log((0.15, 0.08), 2_500, seed=4),
        build_log((0.1, 0.12, 0.09, 0.11, 0.2, 0.1), 4_000, seed=5),
        build_log(row_count=30, seed=6),
        build_log((0.1,), 100, seed=7),
        build_returning_users(row_count=3_000, seed=8),
        build_log(row_count=2_000, seed=9).assign(time=pd.NaT),
        build_log((0.2, 0.21), 2_000, seed=10),
    ]
    return pd.concat(
        [log.assign(test=f"test {index}", user_id=log.user_id.astype(str)) for index, log in enumerate(logs)],
        ignore_index=True,
    )


def build_events():
    """Return a table of assignments and a table of their purchases."""
    log = build_log()
    purchases = log.loc[log.reward == 1, ["user_id", "time", "revenue"]]
    delays = pd.to_timedelta(np.random.default_rng(2).integers(-1, 100, len(purchases)), "h")
    return log[["user_id", "time", "arm"]], purchases.assign(time=purchases.time + delays)
