"""Coverage of quantiles of events and of triggered analyses: python -m benchmarks.triggers [LOGS]."""

import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import banditstats as bs

DESIGNS = ("even", "ramp", "bandit")
SLOWDOWN = 0.3
TRIGGER_RATE = 0.3
TRIGGERED_EFFECT = 2.0
_TRIGGERED_REVENUE = 10.0
_OTHER_REVENUE = 3.0  # of every user, before any trigger
_STEP_COUNT = 20
_LOG_MS_MEAN = 6.0
_LOG_MS_SD = 0.5  # of a user's level, and again of a view about that level
_QUANTILE_LEVELS = (0.5, 0.95)


class Tables(NamedTuple):
    """The assignments and the events of some experiments."""

    assignments: pd.DataFrame
    events: pd.DataFrame


def simulate_assignments(
    design: str, log_count: int, user_count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Return one row for each user. The bandit learns from `level`, which the user's events share."""
    shape = (log_count, user_count // _STEP_COUNT)
    advantage = np.zeros((log_count, 1))
    tables = []
    for step in range(_STEP_COUNT):
        z_scores = advantage / np.sqrt(max(step, 1) * shape[1])
        propensities = {
            "even": 0.5,
            "ramp": 0.1 + 0.8 * step / _STEP_COUNT,
            "bandit": 0.1 + 0.8 * stats.norm.cdf(z_scores),
        }
        is_new = rng.random(shape) < propensities[design]
        level = rng.normal(size=shape)
        advantage += np.where(is_new, level, -level).sum(axis=1, keepdims=True)
        columns = {
            "test": np.arange(log_count).repeat(shape[1]),
            "arm": np.where(is_new, "new", "control").ravel(),
            "time": step * 100 + rng.integers(100, size=level.size),
            "level": level.ravel(),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True).rename_axis("user_id").reset_index()


def simulate_page_views(users: pd.DataFrame, rng: np.random.Generator) -> Tables:
    """Return page views, of which the arm new has half as many, each slower by `SLOWDOWN`."""
    view_rates = np.where(users.arm == "new", 3, 6) * rng.gamma(2, 0.5, len(users))
    views = users.loc[users.index.repeat(rng.poisson(view_rates))]
    log_ms = _LOG_MS_MEAN + _LOG_MS_SD * (views.level + rng.normal(size=len(views)))
    events = views[["user_id"]].assign(
        time=views.time + rng.integers(50, size=len(views)),
        ms=np.exp(log_ms) * np.where(views.arm == "new", 1 + SLOWDOWN, 1),
    )
    return Tables(users.drop(columns="level"), events.reset_index(drop=True))


def simulate_checkouts(
    users: pd.DataFrame, rng: np.random.Generator, new_trigger_rate: float = TRIGGER_RATE
) -> Tables:
    """Return purchases before and after the event saw_checkout. The arm changes only the later ones."""
    trigger_rates = np.where(users.arm == "new", new_trigger_rate, TRIGGER_RATE)
    triggered = users[rng.random(len(users)) < trigger_rates]
    revenue = _TRIGGERED_REVENUE + TRIGGERED_EFFECT * (triggered.arm == "new") + triggered.level
    parts = [
        users.assign(event="purchase", revenue=rng.exponential(_OTHER_REVENUE, len(users))),
        triggered.assign(event="saw_checkout", time=triggered.time + 10),
        triggered.assign(
            event="purchase", time=triggered.time + 20, revenue=revenue * rng.gamma(4, 0.25, len(triggered))
        ),
    ]
    events = pd.concat(parts, ignore_index=True)[["user_id", "time", "event", "revenue"]]
    return Tables(users.drop(columns="level"), events)


def _compute_coverage(table: pd.DataFrame, truth: float, prefix: str = "") -> str:
    return f"{((table[f'{prefix}low'] <= truth) & (truth <= table[f'{prefix}high'])).mean():.1%}"


def _measure_quantiles(users: pd.DataFrame, rng: np.random.Generator) -> dict[str, str]:
    assignments, events = simulate_page_views(users, rng)
    metrics = {f"p{100 * level:.0f}": bs.Quantile("ms", level) for level in _QUANTILE_LEVELS}
    table = bs.analyze(assignments, events=events, reward=metrics, experiment="test").comparisons
    coverage = {}
    for name, metric in metrics.items():
        control = np.exp(_LOG_MS_MEAN + np.sqrt(2) * _LOG_MS_SD * stats.norm.ppf(metric.q))
        coverage[name] = _compute_coverage(table[table.metric == name], SLOWDOWN * control)
        coverage[f"{name} lift"] = _compute_coverage(table[table.metric == name], SLOWDOWN, "lift_")
    return coverage


def _measure_triggers(users: pd.DataFrame, rng: np.random.Generator) -> dict[str, str]:
    assignments, events = simulate_checkouts(users, rng)
    results = bs.analyze(
        assignments, events=events, event="event", reward="revenue", trigger="saw_checkout", experiment="test"
    )
    analyses = results.experiments.values()
    diluted = pd.concat([analysis.all_traffic for analysis in analyses])
    difference = TRIGGER_RATE * TRIGGERED_EFFECT
    lift = difference / (_OTHER_REVENUE + TRIGGER_RATE * _TRIGGERED_REVENUE)
    return {
        "triggered": _compute_coverage(results.comparisons, TRIGGERED_EFFECT),
        "diluted": _compute_coverage(diluted, difference),
        "diluted lift": _compute_coverage(diluted, lift, "lift_"),
        "false alarms": f"{(diluted.method == 'direct').mean():.1%}",
    }


def main(log_count: int = 500, user_count: int = 2_000) -> None:
    """Print the coverage of 95% intervals under each design."""
    rng = np.random.default_rng(0)
    for design in DESIGNS:
        users = simulate_assignments(design, log_count, user_count, rng)
        print(design, _measure_quantiles(users, rng), _measure_triggers(users, rng))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
