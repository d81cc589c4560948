"""The join of assignments and events, from one table or two."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import banditstats as bs
from tests.helpers import assert_same_analysis, get_check

START_TIME = pd.Timestamp("2026-01-01")
DURATION_SECONDS = 20 * 86_400


def create_shop_tables(seed=0, user_count=900):
    """Return exposures, some repeated, and orders, some before the exposure and some by unexposed users."""
    rng = np.random.default_rng(seed)
    user_ids = np.append(np.arange(user_count), rng.integers(user_count, size=user_count // 3))
    exposures = pd.DataFrame(
        {"user_id": user_ids, "variant": np.array(["A", "B"])[user_ids % 2], "age": 20 + user_ids % 37}
    )
    order_count = 2 * user_count
    orders = pd.DataFrame(
        {
            "user_id": rng.integers(user_count + 50, size=order_count),
            "revenue": rng.gamma(2, 20, order_count),
            "action": rng.choice(["click", "buy"], order_count),
        }
    )
    for table in (exposures, orders):
        seconds = rng.choice(DURATION_SECONDS, len(table), replace=False)
        table["timestamp"] = START_TIME + pd.to_timedelta(seconds, "s")
    return exposures, orders


def join_with_pandas(exposures, orders, window_days=None):
    """Return the expected table of units."""
    units = exposures.sort_values("timestamp").drop_duplicates("user_id").set_index("user_id")
    delays = orders.timestamp - orders.user_id.map(units.timestamp)
    window = pd.Timedelta(days=window_days or 99)
    counted_orders = orders[delays.between(pd.Timedelta(0), window)]
    clicks = (counted_orders.action == "click").groupby(counted_orders.user_id).sum()
    revenue = counted_orders.groupby("user_id").revenue.sum()
    units = units.assign(revenue=revenue, clicks=clicks, click=clicks > 0)
    units = units.fillna({"revenue": 0, "clicks": 0, "click": False}).astype({"click": int})
    if window_days is None:
        return units
    return units[units.timestamp + window <= orders.timestamp.max()]


def get_first_exposure_times(exposures, orders):
    """Return, for each order, when its user was first exposed."""
    return orders.user_id.map(exposures.groupby("user_id").timestamp.min())


@pytest.mark.slow
@settings(max_examples=6)
@given(st.integers(0, 99), st.sampled_from([None, 3, 7]))
def test_two_tables_equal_pandas_join(seed, window_days):
    exposures, orders = create_shop_tables(seed, user_count=200)
    rewards = {"revenue": "revenue", "click": "click", "clicks": bs.Count("click")}
    window = f"{window_days}d" if window_days else None
    result = bs.analyze(
        exposures, events=orders, event="action", reward=rewards, window=window, covariates="age"
    )
    units = join_with_pandas(exposures, orders, window_days)
    assert_same_analysis(result, bs.analyze(units, reward=list(rewards), covariates="age"))


@pytest.mark.slow
def test_excluded_events_and_units_are_reported(tmp_path):
    exposures, orders = create_shop_tables()
    exposures.loc[len(exposures)] = (0, "B", 20, START_TIME + pd.Timedelta(days=30))
    exposures.to_csv(tmp_path / "exposures.csv", index=False)
    orders.rename(columns={"timestamp": "created_at"}).to_parquet(tmp_path / "orders.parquet")
    result = bs.analyze(
        tmp_path / "exposures.csv", events=tmp_path / "orders.parquet", window=datetime.timedelta(7)
    )
    exposure_times = get_first_exposure_times(exposures, orders)
    detail = get_check(result, "join").detail
    assert f"{(orders.timestamp < exposure_times).sum()} events before" in detail
    assert f"{orders.user_id[exposure_times.isna()].nunique()} ids" in detail
    assert get_check(result, "units").detail.startswith("1 of 900 units")


def test_single_table_equals_pandas_join():
    exposures, orders = create_shop_tables()
    later_orders = orders[orders.timestamp > get_first_exposure_times(exposures, orders)]
    actions = pd.concat([exposures.assign(action="view"), later_orders]).rename(columns={"user_id": "id"})
    result = bs.analyze(actions, unit="id", event="action", reward=["click", "revenue"])
    assert_same_analysis(result, bs.analyze(join_with_pandas(exposures, orders), reward=["click", "revenue"]))


@pytest.mark.parametrize(
    ("changed_columns", "options", "message"),
    [
        ({"user_id": lambda orders: "u" + orders.user_id.astype(str)}, {}, "Only 0 of the 900 units"),
        (
            {"revenue": lambda orders: orders.revenue.astype(str).mask(orders.index == 7, "lots")},
            {},
            "row 8.*'lots'",
        ),
        ({"revenue": float("nan")}, {}, "'revenue' of .* has no values"),
        ({}, {"event": "action", "reward": "clik"}, "Did you mean 'click'"),
        ({}, {"window": 7}, "with its unit"),
    ],
)
def test_invalid_events_or_options_raise(changed_columns, options, message):
    exposures, orders = create_shop_tables()
    with pytest.raises(bs.InputError, match=message):
        bs.analyze(exposures, events=orders.assign(**changed_columns), **{"reward": "revenue"} | options)


@pytest.mark.parametrize("is_single_table", [False, True])
def test_events_of_excluded_arm_are_not_unmatched(is_single_table):
    user_ids = np.arange(90)
    exposures = pd.DataFrame(
        {"user_id": user_ids, "variant": np.array(list("ABC"))[user_ids % 3], "time": START_TIME}
    )
    orders = pd.DataFrame(
        {"user_id": user_ids, "revenue": user_ids % 7, "time": START_TIME + pd.Timedelta(days=1)}
    )
    options = {"reward": "revenue", "labels": {"C": None}}
    if is_single_table:
        rows = pd.concat([exposures.assign(event="seen"), orders.assign(event="order")])
        result = bs.analyze(rows, event="event", **options)
    else:
        result = bs.analyze(exposures, events=orders, **options)
    expected_means = [orders.revenue[arm_index::3].mean() for arm_index in (0, 1)]
    assert list(result.arms["mean"]) == pytest.approx(expected_means)
    assert get_check(result, "join").status == "pass"
    assert get_check(result, "missing").status == "pass"
    assert "30 rows by labels" in get_check(result, "missing").detail
