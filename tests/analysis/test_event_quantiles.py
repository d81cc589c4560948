"""Quantiles of events, against numpy and pandas."""

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from benchmarks.triggers import SLOWDOWN, Tables, simulate_assignments, simulate_page_views
from tests.data.test_ibis import create_table, run_postgres_server

pytestmark = pytest.mark.slow


def simulate_tables(design: str = "even", log_count: int = 1, user_count: int = 600) -> Tables:
    rng = np.random.default_rng(0)
    return simulate_page_views(simulate_assignments(design, log_count, user_count, rng), rng)


def compute_quantiles(table: pd.DataFrame, keys: list[str], level: float) -> list[float]:
    return table.groupby(keys).ms.agg(np.quantile, q=level, method="inverted_cdf").tolist()


def test_quantile_is_of_events_beside_metrics_of_units():
    assignments, events = simulate_tables()
    metrics = {
        "events": bs.Quantile("ms", 0.95),
        "units": bs.Quantile("ms", 0.95, per="unit"),
        "sum": bs.Mean("ms"),
    }
    result = bs.analyze(assignments, events=events, reward=metrics, time=False)
    sums = assignments.assign(ms=assignments.user_id.map(events.groupby("user_id").ms.sum()).fillna(0))
    expected = [
        *compute_quantiles(events.merge(assignments, on="user_id"), ["arm"], 0.95),
        *compute_quantiles(sums, ["arm"], 0.95),
        *sums.groupby("arm").ms.mean(),
    ]
    assert result.arms.pooled_mean.tolist() == pytest.approx(expected)
    assert "fail" not in set(result.checks.status)


def test_own_event_window_and_table_select_the_values():
    assignments, events = simulate_tables()
    events["event"] = np.resize(["view", "search", "view"], len(events))
    metric = bs.Quantile("ms", 0.5, event="view", window=(10, 30), table="pages")
    tables = {"pages": events, "other": events.assign(ms=0)}
    result = bs.analyze(assignments, events=tables, event="event", reward=metric, as_of=1_500)
    joined = events.merge(assignments, on="user_id", suffixes=("", "_assigned"))
    age = joined.time - joined.time_assigned
    is_counted = (joined.event == "view") & (age >= 10) & (age < 30) & (joined.time_assigned + 30 <= 1_500)
    assert result.arms.pooled_mean.tolist() == pytest.approx(
        compute_quantiles(joined[is_counted], ["arm"], 0.5)
    )


def test_copies_of_a_units_events_do_not_narrow_the_interval():
    assignments, events = simulate_tables()
    widths = []
    for table in (events, pd.concat([events] * 9)):
        [row] = bs.analyze(assignments, events=table, reward=bs.Quantile("ms", 0.5)).comparisons.itertuples()
        widths.append(row.high - row.low)
    assert widths[1] == pytest.approx(widths[0], rel=0.15)


def test_ramp_with_drift_gives_the_true_lift():
    assignments, events = simulate_tables("ramp", user_count=4_000)
    events["ms"] *= np.exp(-events.time / 2_000)
    result = bs.analyze(assignments, events=events, reward=bs.Quantile("ms", 0.5))
    pooled = result.arms.pooled_mean
    [row] = result.comparisons.itertuples()
    assert pooled[1] / pooled[0] - 1 < row.lift_low < SLOWDOWN < row.lift_high


def test_experiments_with_shared_units_and_segments_have_their_own_knots():
    assignments, events = simulate_tables()
    assignments["device"] = np.resize(["phone", "desktop"], len(assignments))
    events["ms"] *= np.where(events.user_id % 2, 1, 20)
    second = assignments.assign(test=1, arm=assignments.arm.to_numpy()[::-1])
    assignments = pd.concat([assignments, second], ignore_index=True)
    options = {"reward": bs.Quantile("ms", 0.9), "time": False, "by": "device", "experiment": "test"}
    results = bs.analyze(assignments, events=events, **options)
    joined = events.merge(assignments, on="user_id")
    assert results.arms.pooled_mean.tolist() == pytest.approx(compute_quantiles(joined, ["test", "arm"], 0.9))
    control, new = np.reshape(compute_quantiles(joined[joined.test == 0], ["arm", "device"], 0.9), (2, 2))
    segments = results.experiments["0"].segments.sort_values("segment")
    assert segments.difference.tolist() == pytest.approx(new - control)


@pytest.mark.database
def test_postgres_equals_frames():
    assignments, events = simulate_tables(user_count=200)
    options = {"reward": bs.Quantile("ms", 0.5), "window": 30}
    expected = bs.analyze(assignments, events=events, **options)
    with run_postgres_server() as connection:
        create_table(connection, "assignments", assignments)
        create_table(connection, "events", events)
        result = bs.analyze(connection.table("assignments"), events=connection.table("events"), **options)
    pd.testing.assert_frame_equal(result.comparisons, expected.comparisons)


def test_aa_tests_reject_a_quantile_of_events():
    assignments, events = simulate_tables()
    with pytest.raises(bs.InputError, match="one for each event"):
        bs.simulate_aa_tests(assignments, events=events, reward=bs.Quantile("ms", 0.5))


def test_unit_in_several_overlaps_counts_its_events_once_in_each():
    assignments, events = simulate_tables()
    rng = np.random.default_rng(1)
    others = [assignments.assign(test=index, arm=rng.permutation(assignments.arm)) for index in (1, 2)]
    options = {"reward": bs.Quantile("ms", 0.5), "time": False, "experiment": "test"}
    results = bs.analyze(pd.concat([assignments, *others]), events=events, **options)
    joined = events.merge(assignments.assign(other_arm=others[0].arm), on="user_id")
    control, new = np.reshape(compute_quantiles(joined, ["arm", "other_arm"], 0.5), (2, 2))
    rows = results.interactions.query("experiment == '0' and other == '1'").sort_values("other_arm")
    assert rows.difference.tolist() == pytest.approx(new - control)
