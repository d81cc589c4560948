"""Every call that takes a log, on each supported Ibis backend, and the errors on the others."""

import functools

import ibis
import numpy as np
import pandas as pd
import polars as pl
import pytest

import banditstats as bs
from banditstats.data.backends.ibis_backend import IbisBackend
from banditstats.data.loader import open_log
from banditstats.data.options import build_single_reward_options
from banditstats.data.trials import read_trials
from tests.data.test_events import create_shop_tables
from tests.data.test_sources import run_postgres_server
from tests.helpers import assert_same_analysis

pytestmark = [pytest.mark.slow, pytest.mark.database]

EXPOSURES, ORDERS = create_shop_tables()


def create_log(row_count=600):
    rng = np.random.default_rng(0)
    user_ids = rng.integers(row_count // 3, size=row_count)
    arms = np.array(["New one", "b"])
    return pd.DataFrame(
        {
            "user_id": user_ids,
            "arm": arms[user_ids % 2],
            "time": pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(row_count), "h"),
            "reward": (rng.random(row_count) < 0.1 + 0.7 * (user_ids % 3 == 0)).astype(int),
            "device": np.array(["desk", "phone", "tablet"])[user_ids % 3],
            "target_arm": arms[user_ids % 5 % 2],
            "target_probability": rng.random(row_count),
            "propensity_new_one": 0.5,
            "propensity_b": 0.5,
        }
    )


def create_ucb1_log(step_count=100):
    rewards = np.random.default_rng(0).normal([0.3, 0.6], 0.1, (step_count, 2))
    arms = [0, 1]
    for step in range(2, step_count):
        counts = np.bincount(arms)
        means = np.bincount(arms, rewards[range(step), arms]) / counts
        arms.append(np.argmax(means + np.sqrt(2 * np.log(step) / counts)))
    return pd.DataFrame({"step": range(step_count), "arm": arms, "reward": rewards[range(step_count), arms]})


LOG = create_log()
DECISIONS = create_ucb1_log()
CALLS = {
    "analyze": lambda log: bs.analyze(log, by="device"),
    "evaluate_arm": lambda log: bs.evaluate(log, "b"),
    "evaluate_arm_column": lambda log: bs.evaluate(log, "target_arm"),
    "evaluate_probability_column": lambda log: bs.evaluate(log, "target_probability"),
    "replay": lambda log: bs.replay(log, bs.UCB1(), repetitions=2, rng=1),
    "personalise": lambda log: bs.personalise(log, "device"),
    "plan": lambda log: bs.plan(log=log, lift=0.1),
}


@functools.cache
def format_expected_result(call):
    return str(call(LOG))


def create_table(connection, name, frame):
    if connection.name == "polars":
        connection.create_table(name, pl.from_pandas(frame))
    elif connection.name == "sqlite":
        frame.to_sql(name, connection.con, index=False)
    elif connection.name == "duckdb":
        connection.con.from_df(frame).create(name)
    else:
        connection.create_table(name, schema=ibis.memtable(frame).schema())
        with connection.con.cursor().copy(f"COPY {name} FROM STDIN (FORMAT csv)") as copy:
            copy.write(frame.to_csv(index=False, header=False))
    return connection.table(name)


@pytest.fixture(scope="module")
def server():
    with run_postgres_server() as connection:
        yield connection


def connect(request):
    if request.param == "postgres":
        return request.getfixturevalue("server")
    return getattr(ibis, request.param).connect()


@pytest.fixture(scope="module", params=["duckdb", "postgres", "sqlite", "polars"])
def connection(request):
    backend = connect(request)
    for name, frame in {"log": LOG, "decisions": DECISIONS, "exposures": EXPOSURES, "orders": ORDERS}.items():
        create_table(backend, name, frame)
    return backend


@pytest.fixture(params=["duckdb", "postgres"])
def aggregating_connection(request):
    backend = connect(request)
    yield backend
    backend.raw_sql("DROP TABLE IF EXISTS scratch; SET TimeZone = 'UTC'")


class TestSupportedBackends:
    @pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
    def test_result_equals_that_of_dataframe(self, connection, call):
        assert str(call(connection.table("log"))) == format_expected_result(call)

    def test_audit_agrees_with_logged_strategy(self, connection):
        assert bs.audit(connection.table("decisions"), bs.UCB1(), compiled=False).status == "agrees"

    def test_event_join_equals_that_of_dataframes(self, connection):
        result = bs.analyze(connection.table("exposures"), events=connection.table("orders"), window="5d")
        assert_same_analysis(result, bs.analyze(EXPOSURES, events=ORDERS, window="5d"))

    def test_ordered_is_rejected(self, connection):
        with pytest.raises(bs.InputError, match="no stored row order"):
            bs.analyze(connection.table("log"), time=False, ordered=True)


@pytest.mark.parametrize("backend_name", ["clickhouse", "bigquery", "mysql"])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_other_backend_is_rejected_before_any_query(backend_name, call):
    class UnconnectedBackend(type(ibis.sqlite.connect())):
        name = backend_name

    schema = ibis.schema({"arm": "string", "reward": "int64"})
    table = ibis.expr.operations.DatabaseTable("log", schema, UnconnectedBackend()).to_expr()
    with pytest.raises(bs.InputError, match=f"backend '{backend_name}' is not supported"):
        call(table)


def test_ibis_can_drop_table_with_installed_sqlglot():
    connection = ibis.sqlite.connect()
    connection.create_table("orders", ORDERS)
    connection.drop_table("orders")
    assert "orders" not in connection.list_tables()


def test_unbound_table_is_rejected():
    with pytest.raises(bs.InputError, match="unbound"):
        bs.analyze(ibis.table({"arm": "string", "reward": "int64"}, name="log"))


def test_untranslatable_sql_raises(server):
    backend = IbisBackend(server.sql("SELECT 1 AS x"))
    with pytest.raises(bs.InputError, match="IGNORE NULLS"):
        backend.fetch_rows("SELECT first_value(1 IGNORE NULLS) OVER ()")


@pytest.mark.parametrize("backend_name", ["duckdb", "sqlite"])
def test_events_come_from_their_own_connection(backend_name):
    first = getattr(ibis, backend_name).connect()
    second = getattr(ibis, backend_name).connect()
    create_table(first, "orders", ORDERS.assign(revenue=1.0))
    result = bs.analyze(
        create_table(first, "exposures", EXPOSURES), events=create_table(second, "orders", ORDERS)
    )
    assert_same_analysis(result, bs.analyze(EXPOSURES, events=ORDERS))


def test_server_table_with_events_elsewhere_is_rejected(server):
    with pytest.raises(bs.InputError, match="same Ibis connection"):
        bs.analyze(server.sql("SELECT 1 AS user_id, 'A' AS arm"), events=ORDERS)


def create_scratch_table(connection, columns, row_count=200):
    connection.raw_sql(
        f"CREATE TABLE scratch AS SELECT (i % 2)::TEXT AS arm, (i % 7 = 0)::INT AS reward, {columns}"
        f" FROM generate_series(0, {row_count - 1}) AS series(i)"
    )
    return connection.table("scratch")


@pytest.mark.parametrize("aggregating_connection", ["postgres"], indirect=True)
def test_unused_columns_of_any_type_are_ignored(aggregating_connection):
    columns = (
        "1.5::money AS a, 'a'::bytea AS b, '(1,2)'::point AS c, '1 day'::interval AS d, '<a/>'::xml AS e,"
        " '{}'::jsonb AS f, '{1}'::int[] AS g, 'a'::tsvector AS h, '[1,2]'::int4range AS j,"
        " '10:00'::timetz AS k, '10'::bit(2) AS l, gen_random_uuid() AS m, '{1,2,3}'::line AS o"
    )
    table = create_scratch_table(aggregating_connection, columns)
    assert list(bs.analyze(table, reward="reward").arms.n) == [100, 100]


@pytest.mark.parametrize("aggregating_connection", ["postgres"], indirect=True)
def test_money_column_is_read_as_reward(aggregating_connection):
    table = create_scratch_table(aggregating_connection, "(i + 0.25)::money AS revenue")
    assert list(bs.analyze(table, reward="revenue").arms["mean"]) == [99.25, 100.25]


@pytest.mark.parametrize("id_type", ["NUMERIC(20, 0)", "NUMERIC(22, 2)"])
def test_19_digit_ids_stay_distinct(aggregating_connection, id_type):
    table = create_scratch_table(
        aggregating_connection, f"({10**18} + i % 2000)::{id_type} AS user_id", 4_000
    )
    assert bs.analyze(table, per="unit").arms.n.sum() == 2_000


class TestTextTimes:
    @staticmethod
    def read_time(connection, text):
        table = create_scratch_table(connection, f"'{text}'::TEXT AS sent", 20)
        with open_log(table, build_single_reward_options({"time": "sent"}), read_trials) as log:
            return pd.Timestamp(log.first_pass_result.time[0], unit="s")

    @pytest.mark.parametrize(
        "text",
        [
            "2026-07-01 12:00:00",
            "2026-07-01T14:00:00+02:00",
            "2026-07-01 06:30:00-0530",
            "2026-07-01T12:00:00Z",
            "2026-07-01 12:00:00 UTC",
            "2026-07-01 12:00:00 GMT",
            "2026-07-01 14:00:00 GMT+02:00",
            "2026-07-01 13:00:00 Europe/London",
        ],
    )
    def test_offset_is_applied_and_session_time_zone_is_ignored(self, aggregating_connection, text):
        aggregating_connection.raw_sql("SET TimeZone = 'Asia/Tokyo'")
        assert self.read_time(aggregating_connection, text) == pd.Timestamp("2026-07-01 12:00")

    @pytest.mark.parametrize("zone", ["BST", "CST", "ast"])
    def test_abbreviation_is_rejected(self, aggregating_connection, zone):
        with pytest.raises(bs.InputError, match=f"{zone}.*time zone abbreviation"):
            self.read_time(aggregating_connection, f"2026-07-01 12:00:00 {zone}")
