"""Coverage of each metric on events, on simulated truth: python -m benchmarks.event_coverage [LOGS]."""

import argparse
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import banditstats as bs
from banditstats.metrics.base import Metric

_DESIGNS = ("even", "ramp", "bandit")
_DAY_COUNT = 20
_DAILY_USERS = 50
_CHUNK_SIZE = 100  # logs in one portfolio
_WINDOW_DAYS = 3
_START = pd.Timestamp("2026-03-01")
_PURCHASE_EFFECT = 0.02
_MEAN_AMOUNT = np.exp(3.5)  # of a lognormal(3, 1)
_CART_FIRST_PROBABILITY = 0.8


class Case(NamedTuple):
    """A metric and its true difference, which is additive and so does not depend on the allocation."""

    metric: Metric
    true_difference: float


_SESSIONS = Case(bs.Count("session"), 0.2)
_CASES = {
    "conversion": Case(bs.Conversion("purchase"), _PURCHASE_EFFECT),
    "retention": Case(bs.Conversion("return", window=("4d", "5d")), 0.03),
    "funnel": Case(bs.Funnel(["cart", "purchase"]), _CART_FIRST_PROBABILITY * _PURCHASE_EFFECT),
    "count": _SESSIONS,
    "revenue": Case(bs.Mean("value", event="purchase"), _PURCHASE_EFFECT * _MEAN_AMOUNT),
    "revenue per order": Case(bs.Ratio(bs.Mean("value", event="order"), bs.Count("order")), 2),
    "ratio of rates": Case(bs.Ratio(bs.Conversion("order"), bs.Conversion("page")), 0),
    "median of units": Case(bs.Quantile("value", 0.5, event="watch", per="unit"), 1),
}
_EVENT_QUANTILE_CASES = {
    "median of events": Case(bs.Quantile("value", 0.5, event="page"), 10),
    "p95 of events": Case(bs.Quantile("value", 0.95, event="page"), 10),
}
_ADJUSTED_CASES = {"count, look-back covariate": _SESSIONS}
_TRIGGERED_CASES = {"conversion, triggered": Case(bs.Conversion("payment"), 0.05)}


def _compute_propensities(design: str, day: int, successes: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Return the variant's propensity in each log, given counts of the shape (log, arm)."""
    if design == "bandit":  # Thompson sampling with a floor of 5%
        z_scores = np.diff(successes / trials)[:, 0] / np.sqrt((0.15 / trials).sum(axis=1))
        return 0.05 + 0.9 * stats.norm.cdf(z_scores)
    return np.full(len(trials), 0.5 if design == "even" else 0.05 + 0.9 * day / _DAY_COUNT)


def simulate_users(design: str, log_count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return each user's arm, time in days and purchase. The bandit sees a purchase once it has occurred."""
    shape = (_DAY_COUNT, log_count, _DAILY_USERS)
    days, log_indices, _ = np.indices(shape)
    times = days + 0.5  # one batch of assignments a day
    purchase_ages = rng.uniform(0.1, _WINDOW_DAYS, shape)
    arms = np.zeros(shape, int)
    has_purchase = np.zeros(shape, bool)
    for day in range(_DAY_COUNT):
        is_in_arm = arms[:day, ..., None] == [0, 1]
        is_observed = (has_purchase & (times + purchase_ages < day))[:day, ..., None]
        successes = (is_in_arm & is_observed).sum(axis=(0, 2))
        propensities = _compute_propensities(design, day, successes + 1, is_in_arm.sum(axis=(0, 2)) + 2)
        arms[day] = rng.random(shape[1:]) < propensities[:, None]
        purchase_rates = 0.1 + 0.15 * times[day] / _DAY_COUNT + _PURCHASE_EFFECT * arms[day]
        has_purchase[day] = rng.random(shape[1:]) < purchase_rates
    columns = {
        "log": log_indices,
        "arm": arms,
        "time": times,
        "has_purchase": has_purchase,
        "purchase_age": purchase_ages,
    }
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


def simulate_events(users: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Return the events of `users`. Every rate and level drifts with the time of assignment."""
    arm = users.arm.to_numpy()
    drift = users.time.to_numpy() / _DAY_COUNT
    engagement = rng.gamma(2, 0.5, len(users))
    has_purchase = users.has_purchase.to_numpy()
    purchase_age = users.purchase_age.to_numpy()
    tables = []

    def add_events(
        name: str,
        counts: np.ndarray,
        ages: tuple[float | np.ndarray, float | np.ndarray] = (0, _WINDOW_DAYS),
        scale: float | np.ndarray = 0,
        offset: float | np.ndarray = 0,
    ) -> None:
        """Append events at ages uniform in `ages`, with the value `offset` + `scale` × lognormal(0, 1)."""
        user = np.arange(len(users)).repeat(counts.astype(int))
        low, high, scales, offsets = (
            np.broadcast_to(values, len(users))[user] for values in (*ages, scale, offset)
        )
        time = users.time.to_numpy()[user] + rng.uniform(low, high)
        value = offsets + scales * rng.lognormal(0, 1, len(user))
        tables.append(pd.DataFrame({"user_id": user, "time": time, "event": name, "value": value}))

    def draw_flags(probabilities: float | np.ndarray) -> np.ndarray:
        return rng.random(len(users)) < probabilities

    add_events("purchase", has_purchase, (purchase_age, purchase_age), scale=np.exp(3))
    cart_age = purchase_age + np.where(draw_flags(_CART_FIRST_PROBABILITY), -0.05, 0.05)
    add_events("cart", has_purchase | draw_flags(0.2), (cart_age, cart_age))
    add_events("return", draw_flags(0.2 + 0.2 * drift + 0.03 * arm), (4, 5))
    add_events("session", rng.poisson(engagement * (0.5 + drift) + 0.2 * arm))
    add_events("session", rng.poisson(engagement), (-_WINDOW_DAYS, 0))
    add_events("order", rng.poisson(engagement * (0.2 + 0.3 * drift)), scale=10, offset=8 * drift + 2 * arm)
    user_latency = rng.lognormal(4, 0.5, len(users))
    add_events("page", rng.poisson(2 * engagement), scale=user_latency, offset=50 * drift + 10 * arm)
    add_events("watch", np.full(len(users), 2), scale=3, offset=2 * drift + 0.5 * arm)
    is_triggered = draw_flags(0.3 + 0.2 * drift)
    add_events("checkout", is_triggered, (0, 1))
    add_events("payment", is_triggered & draw_flags(0.3 + 0.2 * drift + 0.05 * arm), (1, _WINDOW_DAYS))
    return pd.concat(tables, ignore_index=True).astype({"event": "category"})


def measure_coverage(design: str, log_count: int, seed: int) -> pd.Series:
    """Return the proportion of `log_count` logs whose interval contains the truth, for each case."""
    rng = np.random.default_rng([seed, _DESIGNS.index(design)])
    users = simulate_users(design, log_count, rng)
    events = simulate_events(users, rng)
    exposures = users[["log", "arm", "time"]].assign(user_id=users.index)
    for table in (exposures, events):
        table["time"] = _START + pd.to_timedelta((86_400 * table.time).round(), "s")

    def measure_cases(cases: dict[str, Case], **options: object) -> pd.Series:
        rows = bs.analyze(
            exposures,
            events=events,
            event="event",
            reward={name: case.metric for name, case in cases.items()},
            experiment="log",
            window=f"{_WINDOW_DAYS}d",
            as_of=_START + pd.Timedelta(days=_DAY_COUNT),
            **options,
        ).comparisons
        rows = rows[rows.metric.isin(cases)]  # without the earlier steps of a funnel
        truth = rows.metric.map({name: case.true_difference for name, case in cases.items()})
        return truth.between(rows.low, rows.high).groupby(rows.metric, sort=False).sum() / log_count

    look_back = bs.Count("session", window=(f"-{_WINDOW_DAYS}d", "0d"))
    return pd.concat(
        [
            measure_cases(_CASES),
            measure_cases(_EVENT_QUANTILE_CASES),
            measure_cases(_ADJUSTED_CASES, covariates=[look_back]),
            measure_cases(_TRIGGERED_CASES, trigger="checkout"),
        ]
    )


def main() -> None:
    """Run the benchmark, and print its results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=int, nargs="?", default=500, help="logs for each design")
    log_count = parser.parse_args().logs
    chunk_sizes = [min(_CHUNK_SIZE, log_count - start) for start in range(0, log_count, _CHUNK_SIZE)]
    coverage = {
        design: sum(size * measure_coverage(design, size, seed) for seed, size in enumerate(chunk_sizes))
        for design in _DESIGNS
    }
    print((pd.DataFrame(coverage) / log_count).to_string(float_format="{:.1%}".format))


if __name__ == "__main__":
    main()
