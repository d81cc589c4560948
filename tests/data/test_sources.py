"""Sources other than one file: typed counts, a sheet or a file for each arm, and databases."""

import collections
import contextlib
import getpass
import glob
import logging
import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import duckdb
import ibis
import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.cli import main
from banditstats.data.backends.ibis_backend import IbisBackend
from banditstats.data.sql import quote_identifier
from tests.analysis.screening.screen_helpers import (
    classify_columns,
    simulate_clustered_log,
    simulate_confounded_log,
)
from tests.analysis.test_readings import DEVICE_TOTALS
from tests.data.test_events import create_shop_tables
from tests.helpers import analyze_counts, assert_same_analysis, simulate_ab_log
from tests.metrics.test_metrics import METRICS, SHOP_LOG

INJECTION_NAME = "x\"'); DROP TABLE orders; --"
PASSWORD = "a-secret-password"
PRIVATE_DIGITS = "918273645"
SQL_TYPES = {"i": "BIGINT", "f": "FLOAT8", "b": "BOOLEAN", "M": "TIMESTAMP", "O": "TEXT"}  # by dtype kind

EXPOSURES, ORDERS = create_shop_tables()
LOG = SHOP_LOG.assign(
    arm=SHOP_LOG.arm.map({0: "it's \\", 1: "B"}),
    time=pd.Timestamp("2026-01-01") + pd.to_timedelta(SHOP_LOG.time, "D"),
    **{INJECTION_NAME: SHOP_LOG.orders > 0},
    propensity=0.5 + (SHOP_LOG.user_id % 2 - 0.5) / 50,
).reset_index(drop=True)
TABLES = {INJECTION_NAME: LOG, "exposures": EXPOSURES, "orders": ORDERS}
OPTIONS = {"reward": {"paid": INJECTION_NAME} | METRICS, "covariates": "before", "by": "device"}


class TestTypedCounts:
    COUNTS = (("A", (120, 1_000)), ("B", (165, 1_000)))

    def test_dict_equals_table_of_totals(self):
        expected = analyze_counts((120, 1_000), (165, 1_000))
        pd.testing.assert_series_equal(
            bs.analyze(dict(self.COUNTS)).comparisons.low, expected.comparisons.low
        )

    def test_command_arguments_equal_dict(self, capsys):
        assert main(["analyze", "A=120/1000", "B=165/1,000"]) == 0
        assert capsys.readouterr().out.strip() == str(bs.analyze(dict(self.COUNTS)))

    def test_more_successes_than_trials_raises(self):
        with pytest.raises(bs.InputError, match="successes of 'A'"):
            bs.analyze({"A": (1_000, 120), "B": (1, 2)})


@pytest.mark.slow
def test_sheet_and_file_names_become_arms(tmp_path):
    log = simulate_ab_log().replace({"A": "Control", "B": "Test"})
    with pd.ExcelWriter(tmp_path / "results.xlsx") as workbook:
        for arm, rows in log.groupby("arm"):
            rows.drop(columns="arm").to_excel(workbook, sheet_name=arm, index=False)
            rows.drop(columns="arm").to_csv(tmp_path / f"{arm}.csv", index=False)
    expected = bs.analyze(log)
    assert_same_analysis(bs.analyze(tmp_path / "results.xlsx", sheet=["Control", "Test"]), expected)
    assert_same_analysis(bs.analyze(f"{tmp_path}/*.csv"), expected)


def write_duckdb_file(path):
    with duckdb.connect(path) as connection:
        for name, table in TABLES.items():
            connection.from_df(table).query("frame", f"CREATE TABLE {quote_identifier(name)} AS FROM frame")


def write_sqlite_file(path):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        for name, table in TABLES.items():
            table.to_sql(name, connection, index=False)


@pytest.mark.slow
@pytest.mark.database
@pytest.mark.parametrize(
    ("suffix", "write_file"), [("duckdb", write_duckdb_file), ("sqlite", write_sqlite_file)]
)
def test_database_file_is_read_and_unchanged(tmp_path, suffix, write_file):
    path = tmp_path / f"shop.{suffix}"
    write_file(path)
    original_bytes = path.read_bytes()
    assert_same_analysis(bs.analyze(path, table=INJECTION_NAME, **OPTIONS), bs.analyze(LOG, **OPTIONS))
    assert_same_analysis(
        bs.analyze(path, table="exposures", events="orders"), bs.analyze(EXPOSURES, events=ORDERS)
    )
    with pytest.raises(bs.InputError, match="has the tables"):
        bs.analyze(path)
    assert path.read_bytes() == original_bytes
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.slow
def test_duckdb_relation_equals_dataframe():
    assert_same_analysis(bs.analyze(duckdb.connect().from_df(LOG), **OPTIONS), bs.analyze(LOG, **OPTIONS))


@contextlib.contextmanager
def run_postgres_server():
    """Yield an Ibis connection to a new server that listens only on a socket in its temporary directory."""
    initdb_path = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"))
    user = "nobody" if os.geteuid() == 0 else getpass.getuser()  # PostgreSQL does not run as root
    with tempfile.TemporaryDirectory() as directory:
        shutil.chown(directory, user)

        def run_program(program, *arguments):
            command = [Path(initdb_path).with_name(program), "-D", f"{directory}/data", *arguments]
            subprocess.run(command, user=user, cwd=directory, check=True, stdout=subprocess.DEVNULL)

        run_program(
            "initdb", "--auth=trust", "--username=tester", "--no-sync", "--encoding=UTF8", "--locale=C"
        )
        server_options = f"-k {directory} -c listen_addresses= -c jit=off -F"
        run_program("pg_ctl", "start", "-l", f"{directory}/log", "-o", server_options)
        try:
            yield ibis.postgres.connect(host=directory, user="tester", password=PASSWORD, database="postgres")
        finally:
            run_program("pg_ctl", "stop", "-m", "immediate")


def create_table(connection, name, frame):
    columns = ", ".join(
        f"{quote_identifier(column)} {SQL_TYPES[dtype.kind]}" for column, dtype in frame.dtypes.items()
    )
    connection.raw_sql(f"CREATE TABLE {name} ({columns})")
    if connection.name == "duckdb":
        connection.con.cursor().append(name, frame)
    else:
        with connection.con.cursor().copy(f"COPY {name} FROM STDIN (FORMAT csv)") as copy:
            copy.write(frame.to_csv(index=False, header=False))


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def connection(request):
    is_postgres = request.param == "postgres"
    with run_postgres_server() if is_postgres else contextlib.nullcontext(ibis.duckdb.connect()) as backend:
        for name, frame in {"log": LOG, "exposures": EXPOSURES, "orders": ORDERS}.items():
            create_table(backend, name, frame)
        yield backend


@pytest.fixture
def results(monkeypatch):
    """Return a list that receives each query on an Ibis table, with the columns of its result."""
    recorded_results = []
    fetch_columns = IbisBackend._fetch_columns

    def record_result(backend, query):
        columns = fetch_columns(backend, query)
        recorded_results.append((query, columns))
        return columns

    monkeypatch.setattr(IbisBackend, "_fetch_columns", record_result)
    return recorded_results


def add_private_columns(log):
    """Return `log` with columns whose every value contains `PRIVATE_DIGITS`."""
    ids = int(PRIVATE_DIGITS) * 10**6 + 7 * np.random.default_rng(1).permutation(len(log))
    return log.assign(ticket=ids, email=[f"{number}@example.com" for number in ids], balance=ids + 0.25)


def find_private_values(results):
    values = {str(value) for _, columns in results for column in columns for value in column}
    return [value for value in values if PRIVATE_DIGITS in value]


@pytest.mark.slow
@pytest.mark.database
class TestIbis:
    @pytest.mark.parametrize("has_units", [False, True])
    def test_cluster_is_found_without_fetching_ids_or_text(self, connection, results, has_units):
        log = add_private_columns(simulate_clustered_log(cluster_size=300, cluster_sd=8))
        log = log.assign(reward=log.reward.round(), store_id=log.pop("shop") + int(PRIVATE_DIGITS) * 100)
        if has_units:
            log["user_id"] = log.ticket + 1
        create_table(connection, f"stores_{has_units:d}", log)
        result = bs.analyze(connection.table(f"stores_{has_units:d}"), reward="reward")
        assert not find_private_values(results)
        assert result.column_checks.set_index("column").role["store_id"] == "cluster"
        assert_same_analysis(result, bs.analyze(log, reward="reward"))

    def test_sample_is_independent_of_the_stored_order(self, connection, results):
        log = simulate_confounded_log(12_000)
        samples = []
        for name, rows in {"forward": log, "backward": log[::-1]}.items():
            create_table(connection, name, rows)
            assert classify_columns(connection.table(name)) == {"kind": "StratumSuspect"}
            [columns] = [columns for query, columns in results if "row_hash" in query]
            samples.append(collections.Counter(zip(*columns, strict=True)))
            results.clear()
        assert samples[0] == samples[1]
        assert samples[0].total() == pytest.approx(10_000, abs=200)  # 5 standard deviations

    def test_masked_columns_are_classified_as_in_a_dataframe(self, connection):
        log = simulate_confounded_log(2_000).sort_values("arm", ignore_index=True)
        noise = np.random.default_rng(1).normal(size=len(log))
        log = log.assign(
            line=log.index,
            cohort=log.arm.map({"A": "control", "B": "treatment"}),
            score=noise + 3 * (log.kind == "paid"),
            uses=(log.arm == "B") * (noise > 0) * 3,
            day=[f"2026-01-{1 + index % 28:02}" for index in log.index],
        )
        create_table(connection, "sorted_log", log)
        options = {"arm": "arm", "reward": "reward", "time": False}
        assert classify_columns(connection.table("sorted_log"), **options) == classify_columns(log, **options)

    def test_totals_by_device_name_the_stratum(self, connection):
        create_table(connection, "device_totals", DEVICE_TOTALS)
        result = bs.analyze(connection.table("device_totals"), count="n")
        assert "strata=['device']" in result.recommendation.text

    def test_only_aggregates_and_one_sample_leave_the_database(self, connection, results, tmp_path, caplog):
        with caplog.at_level(logging.DEBUG, "banditstats"):
            result = bs.analyze(connection.table("log"), **OPTIONS)
        expected = bs.analyze(LOG, **OPTIONS)
        assert_same_analysis(result, expected)
        pd.testing.assert_frame_equal(result.segments, expected.segments)
        max_group_count = 20 * 2 * 3  # days, arms and segments
        sample, sums = [columns for _, columns in results if len(columns[0]) > max_group_count]
        assert len(sample[0]) == pytest.approx(10_000, abs=500)  # 5 standard deviations at most
        assert not set(LOG.before[LOG.before != 0]) & {value for column in sample[3:] for value in column}
        assert len(sums[0]) < len(sample[0]) / 10
        assert PASSWORD not in caplog.text
        bs.write_report(result, tmp_path / "report.json", tmp_path / "report.html")
        assert not [path for path in tmp_path.iterdir() if PASSWORD in path.read_text()]

    def test_event_join_equals_that_of_dataframes(self, connection):
        options = {"reward": ["revenue", "click"], "event": "action", "window": "5d"}
        result = bs.analyze(connection.table("exposures"), events=connection.table("orders"), **options)
        assert_same_analysis(result, bs.analyze(EXPOSURES, events=ORDERS, **options))

    def test_error_names_column_of_invalid_value(self, connection):
        with pytest.raises(bs.InputError, match=r"column 'age'.*not the probability"):
            bs.analyze(connection.table("exposures"), reward="user_id", propensity="age")
