"""SQLite rows are read in stored order, and sources without one are rejected where order matters."""

import contextlib
import sqlite3

import pytest

import banditstats as bs
from tests.helpers import assert_same_analysis, simulate_ab_log

pytestmark = [pytest.mark.slow, pytest.mark.database]

LOG = simulate_ab_log(rows=6_000).drop(columns="time")
UNORDERED_TABLES = ["log_view", "clustered"]


@pytest.fixture(scope="module")
def database_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("sqlite") / "shop.sqlite"
    with contextlib.closing(sqlite3.connect(path)) as connection:
        LOG.assign(note="unused " * 10).to_sql("log", connection, index=False)
        connection.executescript("""
            CREATE INDEX by_arm ON log (arm, reward);
            CREATE VIEW log_view AS SELECT arm, reward FROM log;
            CREATE VIEW timed_view AS SELECT rowid - 1 AS time, arm, reward FROM log;
            CREATE TABLE clustered (arm, reward, serial, PRIMARY KEY (arm, reward, serial)) WITHOUT ROWID;
            INSERT INTO clustered SELECT arm, reward, 'row ' || rowid FROM log;
        """)
    return path


@pytest.mark.parametrize("table", ["log", "timed_view"])
def test_covering_index_does_not_change_order(database_path, table):
    assert_same_analysis(bs.analyze(database_path, table=table, ordered=True), bs.analyze(LOG, ordered=True))


@pytest.mark.parametrize("table", UNORDERED_TABLES)
def test_ordered_is_rejected_without_stored_order(database_path, table):
    with pytest.raises(bs.InputError, match="no stored row order"):
        bs.analyze(database_path, table=table, ordered=True)


@pytest.mark.parametrize("table", UNORDERED_TABLES)
def test_audit_is_rejected_without_stored_order(database_path, table):
    with pytest.raises(bs.InputError, match="no stored row order"):
        bs.audit(database_path, bs.UCB1(), table=table)


@pytest.mark.parametrize("table", UNORDERED_TABLES)
def test_analysis_that_needs_no_order_succeeds(database_path, table):
    assert_same_analysis(bs.analyze(database_path, table=table), bs.analyze(LOG))


def test_replay_without_times_does_not_depend_on_order(database_path):
    options = {"repetitions": 2, "rng": 1}
    result = bs.replay(database_path, bs.UCB1(), table="log_view", **options)
    assert str(result) == str(bs.replay(LOG, bs.UCB1(), **options))
