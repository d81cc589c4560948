"""The private DuckDB connection: its memory limit, and the reuse of instances between calls."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

import banditstats as bs
from banditstats.data.backends import duckdb_pool
from banditstats.data.backends.duckdb_backend import connect
from tests.helpers import simulate_ab_log

FORK_SCRIPT = """
import os, sys
from banditstats.data.backends.duckdb_backend import connect

def sum_range():
    with connect() as database:
        return database.fetch_rows("SELECT sum(i) FROM range(1000000) AS numbers(i)")

expected = sum_range()
child_id = os.fork()
assert sum_range() == expected
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child_id, 0)[1]) if child_id else 0)
"""


def get_setting(database, name):
    [(value,)] = database.fetch_rows(f"SELECT current_setting('{name}')")
    return value


def get_memory_limit(database):
    size, unit = get_setting(database, "memory_limit").split()
    return float(size) * {"MiB": 1, "GiB": 1024}[unit]


def count_relations(database):
    [(relation_count,)] = database.fetch_rows("SELECT count(*) FROM information_schema.tables")
    return relation_count


class TestMemoryLimit:
    def test_wide_table_does_not_lower_limit_of_join(self):
        with connect() as database:
            default_limit = get_memory_limit(database)
            with database.configure_for_join():
                join_limit = get_memory_limit(database)
                database.materialize("wide", "SELECT 1", column_count=240)
                assert get_memory_limit(database) == join_limit
            assert default_limit < get_memory_limit(database) < join_limit

    def test_join_does_not_lower_limit_of_wide_table(self):
        with connect() as database:
            database.materialize("wide", "SELECT 1", column_count=1_000)
            wide_limit = get_memory_limit(database)
            with database.configure_for_join():
                assert get_memory_limit(database) == wide_limit
            assert get_memory_limit(database) == wide_limit

    def test_next_connection_has_default_limit(self):
        with connect() as database:
            default_limit = get_memory_limit(database)
            database.materialize("wide", "SELECT 1", column_count=1_000)
        with connect() as database:
            assert get_memory_limit(database) == default_limit


class TestInstanceReuse:
    @pytest.fixture
    def started_instances(self, monkeypatch):
        duckdb_pool.close_idle_instances()
        instances = []
        start_instance = duckdb.connect

        def record_instance(**options):
            instances.append(start_instance(**options))
            return instances[-1]

        monkeypatch.setattr(duckdb, "connect", record_instance)
        return instances

    def test_consecutive_calls_share_one_instance(self, started_instances):
        log = simulate_ab_log(rows=100)
        bs.analyze(log)
        bs.analyze(log)
        assert len(started_instances) == 1

    @pytest.mark.parametrize(
        "statement",
        [
            "CREATE TEMP TABLE leftover AS FROM range(10)",
            "CREATE TABLE leftover AS FROM range(10)",
            "ATTACH ':memory:' AS other; CREATE VIEW other.leftover AS SELECT 1",
        ],
    )
    def test_next_connection_sees_no_data(self, statement):
        with connect() as database:
            database.register(simulate_ab_log(rows=10))
            database.fetch_rows(statement)
        with connect() as database:
            assert count_relations(database) == 0

    def test_nested_connections_have_separate_settings(self):
        with connect() as outer, connect() as inner:
            assert get_setting(outer, "temp_directory") != get_setting(inner, "temp_directory")

    def test_instance_is_closed_after_an_exception(self, started_instances):
        with pytest.raises(ZeroDivisionError), connect():
            raise ZeroDivisionError
        with pytest.raises(duckdb.ConnectionException):
            started_instances[0].execute("SELECT 1")

    @pytest.mark.slow
    def test_instance_that_spilled_is_not_reused(self, started_instances):
        with connect() as database:
            database.fetch_rows("SET memory_limit = '20MB'; SET threads = 1")
            database.materialize("large", "SELECT hash(i) FROM range(5000000) AS numbers(i)")
        with connect():
            assert len(started_instances) == 2

    @pytest.mark.slow
    def test_concurrent_calls_are_isolated(self):
        logs = [simulate_ab_log(rows=100 + index, seed=index) for index in range(8)]
        with ThreadPoolExecutor(4) as executor:
            results = list(executor.map(bs.analyze, logs))
        assert [result.arms.n.sum() for result in results] == list(map(len, logs))

    @pytest.mark.slow
    @pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
    def test_parent_and_child_can_query_after_fork(self):
        process = subprocess.run(
            [sys.executable, "-c", FORK_SCRIPT], capture_output=True, timeout=120, check=False
        )
        assert process.returncode == 0, process.stderr
