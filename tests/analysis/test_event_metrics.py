"""Each metric on events against a pandas calculation, on logs with ties and events at the windows' limits."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.metrics.base import Metric
from tests.data.test_ibis import create_table, run_postgres_server

pytestmark = pytest.mark.slow

START = pd.Timestamp("2026-03-01 03:00")
DAY = pd.Timedelta(days=1)
TICKS_PER_DAY = 2  # a coarse grid, so that ties and events at the limits of a window are common
AS_OF = START + 9 * DAY
ARMS = ["control", "new"]
EVENT_NAMES = ["view", "cart", "purchase", "session", "checkout"]


class Tables(NamedTuple):
    exposures: pd.DataFrame
    actions: pd.DataFrame
    requests: pd.DataFrame


def simulate_tables(seed, user_count=500):
    """Return shuffled tables with repeated exposures, unmatched ids, missing values and inactive users."""
    rng = np.random.default_rng(seed)
    first_ticks = rng.integers(11 * TICKS_PER_DAY, size=user_count + 10)

    def build_rows(users, tick_offsets, **columns):
        times = START + (first_ticks[users] + tick_offsets) * DAY / TICKS_PER_DAY
        rows = pd.DataFrame({"user_id": [f"user_{user}" for user in users], "time": times, **columns})
        return rows.sample(frac=1, random_state=seed, ignore_index=True)

    def build_events(**columns):
        row_count = len(next(iter(columns.values())))
        users = rng.integers(user_count // 5, user_count + 10, row_count)
        return build_rows(users, rng.integers(-4 * TICKS_PER_DAY, 6 * TICKS_PER_DAY, row_count), **columns)

    def draw_values(row_count):
        return np.where(rng.random(row_count) < 0.05, np.nan, rng.lognormal(3, 0.7, row_count).round())

    exposed = np.r_[:user_count, rng.integers(user_count, size=user_count // 2)]
    delays = np.r_[np.zeros(user_count, int), rng.integers(6, size=user_count // 2)]
    return Tables(
        build_rows(exposed, delays, variant=rng.choice(ARMS, user_count)[exposed]),
        build_events(event=rng.choice(EVENT_NAMES, 20 * user_count), amount=draw_values(20 * user_count)),
        build_events(ms=draw_values(6 * user_count)),
    )


class Cohort(NamedTuple):
    """The units whose window has closed, by id, and the events in their windows."""

    units: pd.DataFrame
    events: pd.DataFrame

    def filter_events(self, name):
        return self._replace(events=self.events[self.events.event == name])

    def sum_by_unit(self, column):
        return self.events.groupby("user_id")[column].sum().reindex(self.units.index, fill_value=0)

    def count_by_unit(self):
        return self.events.groupby("user_id").size().reindex(self.units.index, fill_value=0)

    def average_by_arm(self, values):
        return values.groupby(self.units.variant).mean()


def select_cohort(units, events, window, observation_end):
    """Return the cohort for a `window` in days: None, a length (closed) or a pair (half-open)."""
    start, end = window if isinstance(window, tuple) else (0, window)
    if end is not None:
        units = units[units.time + end * DAY <= observation_end]
    events = events[events.time <= observation_end].merge(units, on="user_id", suffixes=("", "_start"))
    age = (events.time - events.time_start) / DAY
    inclusive = "left" if isinstance(window, tuple) else "both"
    return Cohort(units, events[age.between(start, np.inf if end is None else end, inclusive=inclusive)])


def select_units(tables, observation_end, trigger=None):
    """Return each unit's arm, and the time of its first exposure or of the first trigger since then."""
    exposures = tables.exposures[tables.exposures.time <= observation_end]
    units = exposures.sort_values("time").groupby("user_id").first()
    if trigger is None:
        return units
    triggers = select_cohort(units, tables.actions, None, observation_end).filter_events(trigger).events
    return triggers.sort_values("time").groupby("user_id")[["time", "variant"]].first()


def compute_mean(cohort, column, event=None):
    return cohort.average_by_arm((cohort.filter_events(event) if event else cohort).sum_by_unit(column))


def compute_count(cohort, event=None):
    return cohort.average_by_arm((cohort.filter_events(event) if event else cohort).count_by_unit())


def compute_funnel(cohort, *steps):
    """Return the rate of `steps` in order. Ties are in order, unless a step repeats the previous one."""
    reached_at = pd.Series(pd.Timestamp.min, cohort.units.index)
    for previous_step, step in zip((None, *steps), steps, strict=False):
        events = cohort.filter_events(step).events
        previous_time = reached_at.reindex(events.user_id).to_numpy()
        is_in_order = events.time > previous_time if step == previous_step else events.time >= previous_time
        reached_at = events[is_in_order].groupby("user_id").time.min()
    return cohort.average_by_arm(cohort.units.index.to_series().isin(reached_at.index))


def compute_quantile(values, arms, level):
    return values.groupby(arms).agg(lambda part: np.nanquantile(part, level, method="inverted_cdf"))


class Case(NamedTuple):
    metric: Metric
    window: int | tuple[int, int]
    compute_expected: Callable[[Cohort], pd.Series]
    table: str = "actions"


DEFAULT_WINDOW = 2
CASES = {
    "sum": Case(bs.Mean("amount"), DEFAULT_WINDOW, lambda cohort: compute_mean(cohort, "amount")),
    "sum_of_one_event": Case(
        bs.Mean("amount", event="purchase", window="3d"),
        3,
        lambda cohort: compute_mean(cohort, "amount", "purchase"),
    ),
    "sum_in_second_table": Case(
        bs.Mean("ms", window=("1d", "4d")), (1, 4), lambda cohort: compute_mean(cohort, "ms"), "requests"
    ),
    "count": Case(bs.Count("view"), DEFAULT_WINDOW, lambda cohort: compute_count(cohort, "view")),
    "count_of_table": Case(bs.Count(table="requests", window="1d"), 1, compute_count, "requests"),
    "look_back": Case(
        bs.Count("session", window=("-3d", "0d")), (-3, 0), lambda cohort: compute_count(cohort, "session")
    ),
    "conversion": Case(bs.Conversion("cart", window="1d"), 1, lambda cohort: compute_funnel(cohort, "cart")),
    "retention": Case(
        bs.Conversion("session", window=("4d", "5d")),
        (4, 5),
        lambda cohort: compute_funnel(cohort, "session"),
    ),
    "funnel": Case(
        bs.Funnel(["view", "cart", "purchase"], window="4d"),
        4,
        lambda cohort: compute_funnel(cohort, "view", "cart", "purchase"),
    ),
    "funnel_with_repeats": Case(
        bs.Funnel(["view", "view", "cart", "view"], window="5d"),
        5,
        lambda cohort: compute_funnel(cohort, "view", "view", "cart", "view"),
    ),
    "per_order": Case(
        bs.Ratio(bs.Mean("amount", event="purchase"), bs.Count("purchase")),
        DEFAULT_WINDOW,
        lambda cohort: compute_mean(cohort, "amount", "purchase") / compute_count(cohort, "purchase"),
    ),
    "ratio_with_window": Case(
        bs.Ratio("amount", bs.Count("purchase"), window="3d"),
        3,
        lambda cohort: compute_mean(cohort, "amount") / compute_count(cohort, "purchase"),
    ),
    "step_conversion": Case(
        bs.Ratio(bs.Funnel(["view", "cart"]), bs.Conversion("view")),
        DEFAULT_WINDOW,
        lambda cohort: compute_funnel(cohort, "view", "cart") / compute_funnel(cohort, "view"),
    ),
    "quantile_of_events": Case(
        bs.Quantile("ms", 0.9, window="3d"),
        3,
        lambda cohort: compute_quantile(cohort.events.ms, cohort.events.variant, 0.9),
        "requests",
    ),
    "quantile_of_one_event": Case(
        bs.Quantile("amount", 0.5, event="purchase"),
        DEFAULT_WINDOW,
        lambda cohort: compute_quantile(
            cohort.events.amount.where(cohort.events.event == "purchase"), cohort.events.variant, 0.5
        ),
    ),
    "quantile_of_units": Case(
        bs.Quantile("amount", 0.75, per="unit"),
        DEFAULT_WINDOW,
        lambda cohort: compute_quantile(cohort.sum_by_unit("amount"), cohort.units.variant, 0.75),
    ),
}


def analyze_tables(tables, **options):
    events = {"actions": tables.actions, "requests": tables.requests}
    return bs.analyze(tables.exposures, events=events, event="event", **options)


def assert_matches_pandas(sources, tables, *, as_of, trigger=None, names=tuple(CASES)):
    cases = {name: CASES[name] for name in names}
    metrics = {name: case.metric for name, case in cases.items()}
    result = analyze_tables(
        sources, reward=metrics, window=f"{DEFAULT_WINDOW}d", as_of=as_of, trigger=trigger
    )
    effects_by_name = {effects.name: effects for effects in result.experiment.metrics}
    observation_end = as_of or max(tables.actions.time.max(), tables.requests.time.max())
    units = select_units(tables, observation_end, trigger)
    exposed_units = select_units(tables, observation_end).loc[units.index]
    actual, expected = {}, {}
    for name, case in cases.items():
        # A look-back ends at the exposure even under a trigger, so that the arm cannot affect it.
        case_units = exposed_units if name == "look_back" else units
        cohort = select_cohort(case_units, getattr(tables, case.table), case.window, observation_end)
        expected[name] = pytest.approx(case.compute_expected(cohort)[ARMS].tolist(), rel=1e-9)
        actual[name] = effects_by_name[name].pooled_means.tolist()
        if not isinstance(case.metric, bs.Quantile):
            expected[name, "units"] = cohort.units.variant.value_counts()[ARMS].tolist()
            actual[name, "units"] = effects_by_name[name].sample_sizes.tolist()
    assert actual == expected


def test_look_back_equals_prepared_covariate():
    tables = simulate_tables(3)
    units = select_units(tables, AS_OF)
    select_actions = functools.partial(select_cohort, units, tables.actions, observation_end=AS_OF)
    prepared = units.assign(
        amount=select_actions(3).sum_by_unit("amount"), before=select_actions((-3, 0)).sum_by_unit("amount")
    )
    expected = bs.analyze(prepared.dropna(), reward="amount", covariates="before")
    look_back = bs.Mean("amount", window=("-3d", "0d"))
    result = analyze_tables(tables, reward=bs.Mean("amount", window="3d"), covariates=look_back, as_of=AS_OF)
    columns = ["difference", "low", "high"]
    np.testing.assert_allclose(result.comparisons[columns], expected.comparisons[columns], rtol=1e-9)


def test_metrics_match_pandas():
    tables = simulate_tables(1)
    assert_matches_pandas(tables, tables, as_of=None)


def test_triggered_metrics_match_pandas():
    tables = simulate_tables(2)
    names = ["sum", "look_back", "retention", "funnel", "quantile_of_events"]
    assert_matches_pandas(tables, tables, as_of=AS_OF, trigger="checkout", names=names)


@pytest.mark.database
def test_metrics_match_pandas_in_postgres():
    tables = simulate_tables(4)
    with run_postgres_server() as connection:
        sources = Tables(*(create_table(connection, name, rows) for name, rows in tables._asdict().items()))
        connection.raw_sql("ANALYZE")  # the planner has no statistics on new tables
        # Each quantile adds queries, so they and the trigger have calls of their own.
        averages = [name for name, case in CASES.items() if not isinstance(case.metric, bs.Quantile)]
        assert_matches_pandas(sources, tables, as_of=AS_OF, names=averages)
        assert_matches_pandas(sources, tables, as_of=AS_OF, names=["quantile_of_events", "quantile_of_units"])
        assert_matches_pandas(sources, tables, as_of=AS_OF, trigger="checkout", names=["conversion"])
