import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from tests.snapshots.logs import (
    build_events,
    build_log,
    build_logged_propensities,
    build_portfolio,
    build_returning_users,
)

THREE_RATES = (0.10, 0.14, 0.18)
MANY_RATES = (0.10, 0.11, 0.09, 0.12, 0.10, 0.17, 0.16, 0.08)
METRICS = [
    bs.Mean("revenue", cap=0.99),
    bs.Ratio("revenue", "orders"),
    bs.Quantile("duration", 0.9),
    "reward",
]
GUARDRAILS = {"guardrails": ["errors", "revenue"], "minimize": "errors"}


def analyze_events():
    assignments, purchases = build_events()
    return bs.analyze(assignments, events=purchases, reward="revenue", window="3d")


def analyze_daily_means():
    log = build_log()
    totals = log.groupby([log.time.dt.date, "arm"]).duration.agg(["count", "mean", "std"]).reset_index()
    return bs.analyze(totals, count="count", mean="mean", sd="std", minimize=True)


def analyze_dirty_log():
    log = build_log()
    log["revenue"] = log.revenue.mask(log.index % 50 == 0).mask(log.index == 7, 9_000)
    return bs.analyze(pd.concat([log, log[:200]]), reward="revenue")


def analyze_unequal_missing():
    log = build_log()
    return bs.analyze(log.assign(reward=log.reward.mask((log.arm == "B") & (log.index % 5 == 0))))


def analyze_fading_effect():
    day, arm = np.indices((14, 2)).reshape(2, -1)
    successes = np.random.default_rng(0).binomial(50_000, 0.1 + 0.03 * arm * 0.75**day)
    return bs.analyze(pd.DataFrame({"day": day, "arm": arm, "reward": successes, "n": 50_000}), count="n")


CASES = {
    "even": lambda: bs.analyze(build_log(), by="device"),
    "counts": lambda: bs.analyze({"A": (120, 1_000), "B": (148, 1_000)}, prior=(1, 1), lift_prior=(0, 0.05)),
    "no_events": lambda: bs.analyze({"A": (0, 30), "B": (0, 40)}),
    "undefined_lift": lambda: bs.analyze({"A": (0, 1_000), "B": (30, 1_000)}),
    "low_count_arm": lambda: bs.analyze({"A": (310, 827), "B": (255, 827), "C": (1, 1)}),
    "equivalent": lambda: bs.analyze({"A": (10_000, 100_000), "B": (10_050, 100_000)}, margin=0.01),
    "ratio_mismatch": lambda: bs.analyze({"A": (100, 1_000), "B": (190, 1_400)}, split="equal"),
    "undeclared_split": lambda: bs.analyze({"A": (100, 1_000), "B": (600, 4_000)}),
    "empty_arm": lambda: bs.analyze(build_log(), split={"control": 1, "B": 1, "C": 0.0001}),
    "ramp": lambda: bs.analyze(build_log((0.1, 0.06), 20_000, allocation="ramp", drift=0.25)),
    "ramp_many_arms": lambda: bs.analyze(build_log(MANY_RATES, 12_000, allocation="ramp", drift=0.1)),
    "many_arms": lambda: bs.analyze(build_log(MANY_RATES, 12_000), reward=["revenue", "reward"]),
    "propensities": lambda: bs.analyze(build_logged_propensities(allocation="context"), by="device"),
    "constant_propensities": lambda: bs.analyze(build_logged_propensities()),
    "confounded": lambda: bs.analyze(
        build_log(allocation="context").assign(
            reward=lambda log: log.errors | (log.history > 1) & (log.device == "mobile")
        )
    ),
    "metrics": lambda: bs.analyze(build_log(THREE_RATES), reward=METRICS, by="device"),
    "covariates": lambda: bs.analyze(
        build_log(), reward=["reward", *METRICS[:3]], covariates=["history", "device"]
    ),
    "unbalanced_covariate": lambda: bs.analyze(build_log(), covariates="duration"),
    "guardrails": lambda: bs.analyze(build_log(THREE_RATES, 12_000), **GUARDRAILS),
    "ambiguous_direction": lambda: bs.analyze(build_log(THREE_RATES), guardrails={"errors": 0.1}),
    "planned_monitoring": lambda: bs.analyze(build_log(THREE_RATES), monitoring=10_000, **GUARDRAILS),
    "open_ended_monitoring": lambda: bs.analyze(build_log(), monitoring=True, reward="revenue"),
    "sticky_units": lambda: bs.analyze(build_returning_users(), reward=["reward", "revenue"], by="device"),
    "per_unit": lambda: bs.analyze(build_returning_users(allocation="ramp"), per="unit", reward="revenue"),
    "crossing_units": lambda: bs.analyze(build_returning_users(is_sticky=False)),
    "events": analyze_events,
    "daily_means": analyze_daily_means,
    "dirty_log": analyze_dirty_log,
    "unequal_missing": analyze_unequal_missing,
    "fading_effect": analyze_fading_effect,
    "portfolio": lambda: bs.analyze(build_portfolio(), experiment="test", by="device"),
    "portfolio_metrics": lambda: bs.analyze(
        build_portfolio(),
        experiment="test",
        reward=METRICS,
        covariates="history",
        monitoring=3_000,
        **GUARDRAILS,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_analysis_matches_snapshot(name, assert_matches_snapshot):
    assert_matches_snapshot(f"analysis/{name}", CASES[name]())
