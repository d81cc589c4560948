"""Reading a database file preserves the caller's locks on it, and the fingerprint covers its WAL."""

import contextlib
import hashlib
import sqlite3
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

import banditstats as bs
from banditstats.data.sources import database_worker

pytestmark = [pytest.mark.slow, pytest.mark.database]

ROW_COUNT = 200
CREATE_LOG = f"""
    CREATE TABLE log AS
    WITH RECURSIVE steps(step) AS (SELECT 0 UNION ALL SELECT step + 1 FROM steps WHERE step < {ROW_COUNT - 1})
    SELECT CASE step % 2 WHEN 0 THEN 'A' ELSE 'B' END AS arm,
        CAST(step % 7 = 0 AS INTEGER) AS reward FROM steps
"""
INSERT_ROW = "INSERT INTO log VALUES ('A', 1)"


def connect_with_log(engine, path):
    connection = duckdb.connect(path) if engine == "duckdb" else sqlite3.connect(path, autocommit=True)
    if engine == "sqlite3":
        connection.execute("PRAGMA journal_mode = WAL")
    connection.execute(CREATE_LOG)
    return contextlib.closing(connection)


def insert_in_subprocess(engine, path):
    """Return the number of rows that a second process could commit, which is 0 or 1."""
    timeout = "timeout=0" if engine == "sqlite3" else ""
    script = (
        f"import sys, {engine}; connection = {engine}.connect(sys.argv[1], {timeout});"
        " connection.execute(sys.argv[2]); connection.commit(); connection.close()"
    )
    process = subprocess.run([sys.executable, "-c", script, path, INSERT_ROW], capture_output=True)
    return int(process.returncode == 0)


def count_rows(engine, path):
    with contextlib.closing(sys.modules[engine].connect(path)) as connection:
        return connection.execute("SELECT count(*) FROM log").fetchone()[0]


def analyze_and_hash(path):
    bs.analyze(path).origin.compute_fingerprint()


def analyze_directory(path):
    bs.analyze(path.parent)


def analyze_under_other_suffix(path):
    alias = path.with_name("alias.data")
    alias.symlink_to(path)
    with pytest.raises(bs.InputError, match="open database"):
        bs.analyze(alias)


@pytest.mark.parametrize("read", [analyze_and_hash, analyze_directory, analyze_under_other_suffix])
@pytest.mark.parametrize("engine", ["duckdb", "sqlite3"])
def test_no_commit_is_lost(tmp_path, engine, read):
    path = tmp_path / "shop.db"
    with connect_with_log(engine, path) as connection:
        read(path)
        first_commit_count = insert_in_subprocess(engine, path)
        connection.execute(INSERT_ROW)
        second_commit_count = insert_in_subprocess(engine, path) if engine == "sqlite3" else 0
    assert count_rows(engine, path) == ROW_COUNT + first_commit_count + 1 + second_commit_count


def test_no_commit_is_lost_during_sqlite_transaction(tmp_path):
    path = tmp_path / "shop.db"
    with connect_with_log("sqlite3", path) as connection:
        connection.executescript(f"PRAGMA journal_mode = MEMORY; BEGIN IMMEDIATE; {INSERT_ROW}")
        analyze_and_hash(path)
        other_commit_count = insert_in_subprocess("sqlite3", path)
        connection.execute("COMMIT")
    assert count_rows("sqlite3", path) == ROW_COUNT + 1 + other_commit_count


@pytest.mark.parametrize(("engine", "wal_suffix"), [("duckdb", ".wal"), ("sqlite3", "-wal")])
class TestUncheckpointedCommits:
    def test_rows_and_fingerprint_include_wal(self, tmp_path, engine, wal_suffix):
        path = tmp_path / "shop.db"
        with connect_with_log(engine, path):
            result = bs.analyze(path)
            fingerprint = result.origin.compute_fingerprint()
            content = path.read_bytes() + Path(f"{path}{wal_suffix}").read_bytes()
        assert result.arms.n.sum() == ROW_COUNT
        assert fingerprint == f"{hashlib.sha256(content).hexdigest()} (SHA-256)"

    def test_later_commit_invalidates_fingerprint(self, tmp_path, engine, wal_suffix):
        path = tmp_path / "shop.db"
        with connect_with_log(engine, path) as connection:
            connection.execute("CHECKPOINT" if engine == "duckdb" else "PRAGMA wal_checkpoint(TRUNCATE)")
            result = bs.analyze(path)
            connection.execute(INSERT_ROW)
            assert result.origin.compute_fingerprint().startswith("unknown")


def test_non_database_file_is_rejected(tmp_path):
    path = tmp_path / "shop.db"
    path.write_text("arm,reward\nA,1\n")
    with pytest.raises(bs.InputError, match="neither a DuckDB nor an SQLite"):
        bs.analyze(path)


def test_duckdb_view_with_enum_and_128_bit_columns(tmp_path):
    path = tmp_path / "shop.duckdb"
    with connect_with_log("duckdb", path) as connection:
        connection.execute(
            "CREATE TYPE arm_label AS ENUM ('A', 'B'); CREATE SCHEMA reports;"
            " CREATE VIEW reports.typed AS SELECT arm::arm_label AS arm,"
            " reward::HUGEINT AS reward FROM shop.log, range(30)"
        )
        assert list(bs.analyze(path, table="reports.typed").arms.n) == [30 * ROW_COUNT / 2] * 2


@pytest.mark.parametrize("engine", ["duckdb", "sqlite3"])
def test_one_subprocess_reads_all_tables_and_exits(tmp_path, monkeypatch, engine):
    path = tmp_path / "shop.db"
    with connect_with_log(engine, path) as connection:
        connection.execute(
            "CREATE TABLE users AS SELECT row_number() OVER () AS user_id, log.arm FROM log, log AS other"
        )
        connection.execute(
            "CREATE TABLE orders AS SELECT user_id, 1 AS reward FROM users WHERE user_id % 7 = 0"
        )
    processes = []

    class RecordedProcess(subprocess.Popen):
        def __init__(self, arguments, **options):
            super().__init__(arguments, **options)
            if database_worker.__file__ in arguments:
                processes.append(self)

    monkeypatch.setattr(subprocess, "Popen", RecordedProcess)
    assert bs.analyze(path, table="users", events="orders").arms.n.sum() == ROW_COUNT**2
    assert len(processes) == 1
    assert processes[0].returncode is not None


def test_unexpected_subprocess_exit_is_reported(tmp_path, monkeypatch):
    path = tmp_path / "shop.db"
    with connect_with_log("sqlite3", path):
        pass
    script_path = tmp_path / "failing_worker.py"
    script_path.write_text("raise SystemExit(3)")
    monkeypatch.setattr(database_worker, "__file__", str(script_path))
    with pytest.raises(bs.InputError, match="exited with status 3"):
        bs.analyze(path)
