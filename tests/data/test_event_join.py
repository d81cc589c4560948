"""The table of units and the report of the event join, with windows, several tables and early logs."""

import datetime

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.data.backends.duckdb_backend import DuckDBBackend
from banditstats.data.events.observation import EventHistogram, TimeBin, estimate_observation
from banditstats.data.loader import open_log
from banditstats.data.options import LogOptions
from banditstats.metrics.events import EventInput
from banditstats.metrics.windows import to_window
from tests.data.test_ibis import create_table
from tests.data.test_sources import run_postgres_server

START_TIME = pd.Timestamp("2026-01-01")
DAY = pd.Timedelta(days=1)
STEPS = ("view", "cart", "view", "buy")
INPUTS = {
    "spend": EventInput("sum", "revenue", "buy", to_window("3d")),
    "day_2": EventInput("count", None, "view", to_window(("2d", "3d"))),
    "bought": EventInput("any", None, "buy"),
    "before": EventInput("sum", "revenue", None, to_window("-2d")),
    "funnel": EventInput("steps", window=to_window("5d"), steps=STEPS),
    "twice": EventInput("steps", steps=("view", "view")),
}


def create_tables(user_count=120):
    """Return exposures and events on a grid of 12 hours, so that ties and edges are common."""
    rng = np.random.default_rng(0)
    user_ids = np.arange(user_count) - 5
    exposures = pd.DataFrame({"user_id": user_ids, "variant": np.array(["A", "B"])[user_ids % 2]})
    event_count = 20 * user_count
    events = pd.DataFrame(
        {
            "user_id": rng.integers(-3, user_count, event_count),
            "action": rng.choice(["view", "cart", "buy"], event_count),
            "revenue": rng.integers(1, 50, event_count).astype(float),
        }
    )
    for table in (exposures, events):
        table["time"] = START_TIME + rng.integers(20, size=len(table)) * DAY / 2
    return exposures.assign(number=user_ids), events


def run_join(exposures, events, inputs=INPUTS, **options):
    """Return each unit's inputs in the order of the exposures, and the report."""
    options = {"event": "action", "covariates": ("number",), "event_inputs": inputs} | options
    with open_log(exposures, LogOptions(events=events, rewards=tuple(inputs), **options), id) as opened:
        log = opened.relation
        aliases = ", ".join(field.alias for field in log.schema.rewards.values())
        order = log.schema.covariates[0].alias
        columns = log.run_query(lambda rows: f"SELECT {aliases} FROM {rows} AS units ORDER BY {order}")
        return pd.DataFrame(dict(zip(inputs, columns, strict=True))), log.join_report


def compute_expected(exposures, events, end_time):
    """Return `INPUTS` by a loop over the units."""
    rows = []
    for unit in exposures.itertuples():
        unit_events = events[events.user_id == unit.user_id]
        ages = ((unit_events.time - unit.time) / DAY).to_numpy()
        actions, revenue = unit_events.action.to_numpy(), unit_events.revenue.to_numpy()
        reached_age = 0
        for step in STEPS:
            reached_age = ages[(actions == step) & (ages >= reached_age)].min(initial=np.inf)
        unit_age = (end_time - unit.time) / DAY
        rows.append(
            {
                "spend": revenue[(actions == "buy") & (ages >= 0) & (ages <= 3)].sum()
                if unit_age >= 3
                else None,
                "day_2": ((actions == "view") & (ages >= 2) & (ages < 3)).sum() if unit_age >= 3 else None,
                "bought": ((actions == "buy") & (ages >= 0)).any(),
                "before": revenue[(ages >= -2) & (ages < 0)].sum(),
                "funnel": reached_age <= 5 if unit_age >= 5 else None,
                "twice": len(set(ages[(actions == "view") & (ages >= 0)])) > 1,
            }
        )
    return pd.DataFrame(rows).astype(float)


EXPOSURES, EVENTS = create_tables()
END_TIME = EVENTS.time.max()


@pytest.mark.slow
@pytest.mark.parametrize(("memory_bytes", "id_type"), [(1e9, int), (1e5, int), (1e5, str)])
def test_inputs_equal_loop_over_units(monkeypatch, memory_bytes, id_type):
    monkeypatch.setattr(DuckDBBackend, "join_memory_bytes", memory_bytes)
    values, report = run_join(EXPOSURES, EVENTS.astype({"user_id": id_type}))
    expected = compute_expected(EXPOSURES, EVENTS, END_TIME)
    pd.testing.assert_frame_equal(values, expected)
    assert report.inputs["funnel"].pending_count == expected.funnel.isna().sum()
    assert report.inputs["funnel"].last_maturity_time == (EXPOSURES.time.max() + 5 * DAY).timestamp()
    assert report.unmatched_id_count == 5
    ages = EVENTS.time - EVENTS.user_id.map(EXPOSURES.set_index("user_id").time)
    assert report.early_event_count == (ages < -2 * DAY).sum()


@pytest.mark.slow
@pytest.mark.database
def test_inputs_inside_postgres_equal_loop_over_units():
    with run_postgres_server() as connection:
        exposures = create_table(connection, "exposures", EXPOSURES)
        events = create_table(connection, "events", EVENTS)
        values, _ = run_join(exposures, {"all": events}, as_of=END_TIME)
    pd.testing.assert_frame_equal(values, compute_expected(EXPOSURES, EVENTS, END_TIME))


@pytest.mark.slow
@pytest.mark.parametrize("as_of", ["2026-01-08T01:00+01:00", datetime.date(2026, 1, 8), 1_767_830_400_000])
def test_rows_after_as_of_are_counted_and_excluded(as_of):
    end_time = START_TIME + 7 * DAY
    exposures, events = EXPOSURES[EXPOSURES.time <= end_time], EVENTS[EVENTS.time <= end_time]
    values, report = run_join(EXPOSURES, EVENTS, as_of=as_of)
    pd.testing.assert_frame_equal(values, compute_expected(exposures, events, end_time))
    assert report.late_assignment_count == len(EXPOSURES) - len(exposures)
    assert report.late_event_count == len(EVENTS) - len(events)


def test_outlying_future_event_closes_no_window():
    events = pd.concat([EVENTS, EVENTS.head(2).assign(time=START_TIME + 400 * DAY)])
    values, report = run_join(EXPOSURES, events)
    pd.testing.assert_frame_equal(values, compute_expected(EXPOSURES, events, END_TIME))
    assert report.outlier_event_count == 2


def test_only_dense_table_that_stopped_early_keeps_its_own_end():
    def build_histogram(days, daily_count):
        return EventHistogram([TimeBin(day, day, daily_count) for day in days], bin_width=1)

    histograms = [
        build_histogram(range(30), 99),
        build_histogram(range(20), 99),
        build_histogram(range(20), 1),
    ]
    assert estimate_observation(histograms, None).table_ends == [29, 19, 29]


@pytest.mark.parametrize("dated_table", ["exposures", "events"])
def test_dates_beside_times_are_cut_to_days(dated_table):
    tables = {"exposures": EXPOSURES, "events": EVENTS}
    floored = {name: table.assign(time=table.time.dt.floor("D")) for name, table in tables.items()}
    values, report = run_join(**tables | {dated_table: floored[dated_table]})
    expected = compute_expected(**floored, end_time=END_TIME)
    # The steps of a funnel are ordered by the events' own times, where they have any.
    names = ["spend", "day_2", "bought", "before"] if dated_table == "exposures" else list(INPUTS)
    pd.testing.assert_frame_equal(values[names], expected[names])
    assert report.date_cut_tables


def test_each_input_finds_its_table():
    is_order = EVENTS.action == "buy"
    tables = {"pages": EVENTS[~is_order].drop(columns="revenue"), "orders": EVENTS[is_order]}
    names = ["spend", "day_2", "bought"]
    values, _ = run_join(EXPOSURES, tables, {name: INPUTS[name] for name in names})
    pd.testing.assert_frame_equal(values, compute_expected(EXPOSURES, EVENTS, END_TIME)[names])


@pytest.mark.parametrize("suffix", [None, ".csv", ".parquet"])
def test_table_without_rows_closes_no_window(tmp_path, suffix):
    events = EVENTS.head(0)
    if suffix:
        path = tmp_path / f"events{suffix}"
        getattr(events, f"to_{suffix[1:]}")(path, index=False)
        events = path
    values, report = run_join(EXPOSURES, events)
    assert values.spend.isna().all()
    assert (values.bought == 0).all()
    assert report.empty_tables


def test_event_that_has_not_occurred_counts_as_zero():
    values, report = run_join(EXPOSURES, EVENTS, {"previews": EventInput("count", event="preview")})
    assert (values.previews == 0).all()
    assert report.absent_events == ("preview",)


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        ({"a": EVENTS, "b": EVENTS}, {"reward": "revenue"}, "could read the tables 'a', 'b'"),
        ({"a": EVENTS, "b": EVENTS}, {"reward": None}, "name what counts with reward"),
        ({"orders": EVENTS}, {"reward": bs.Count("buy", table="order")}, "Did you mean 'orders'"),
        (
            {"a": EVENTS[EVENTS.action == "view"], "b": EVENTS[EVENTS.action == "buy"]},
            {"reward": bs.Funnel(["view", "buy"])},
            "table",
        ),
        (EVENTS, {"reward": bs.Count("veiw")}, "Did you mean 'view'"),
        (EVENTS, {"reward": "revenu"}, "Did you mean 'revenue'"),
        (EVENTS, {"as_of": "last week"}, "as_of must be a date"),
        (EVENTS, {"as_of": "2025-01-01"}, "All 120 assignments"),
        (EVENTS.drop(columns="time"), {"as_of": "2026-01-05", "ignore": "revenue"}, "as_of needs the time"),
        (EVENTS.assign(time=EVENTS.time.dt.floor("D")), {"window": "36h"}, "not a whole number of days"),
    ],
)
def test_ambiguous_or_invalid_request_raises(events, options, message):
    with pytest.raises(bs.InputError, match=message):
        bs.analyze(EXPOSURES, events=events, **{"event": "action", "reward": "buy"} | options)
