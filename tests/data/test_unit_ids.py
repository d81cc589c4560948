"""Unit ids keep their identity, whatever their shape and storage type."""

import contextlib
import decimal
import json
import re
import shutil
import sqlite3
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

import banditstats as bs
from banditstats.data.loader import open_log
from banditstats.data.options import LogOptions
from banditstats.data.sources.r_objects import read_r_file
from banditstats.data.trials import read_trials
from tests.helpers import get_check

STRUCTURED_IDS = [f"org_{1000 + index // 1000}:user_{index % 1000}" for index in range(20_000)]
UNIT_COUNT = 120
MISSING_COUNT = 3
ROUNDED_ID_MESSAGE = "column 'user_id'.*floating-point"


def build_columns(ids):
    """Return a log in which every id has two rows of one arm, followed by rows without an id."""
    arms = ["AB"[index % 2] for index in range(len(ids))]
    user_ids = [*ids, *ids, *[None] * MISSING_COUNT]
    return {
        "user_id": user_ids,
        "arm": [*arms, *arms, *["A"] * MISSING_COUNT],
        "reward": [int(index % 3 == 0) for index in range(len(user_ids))],
    }


def count_units(source, **options):
    detail = get_check(bs.analyze(source, **options), "units").detail
    return int(re.search(r"([\d,]+) units", detail)[1].replace(",", ""))


def generate_integer_ids(rng):
    """Return neighbouring integers around a random 19-digit one, and some of every smaller length."""
    start = int(rng.integers(10**18, 2**63 - UNIT_COUNT))
    shorter_ids = [sign * (10**power + 1) for power in range(18) for sign in (1, -1)]
    return [*shorter_ids, *range(start, start + UNIT_COUNT - len(shorter_ids))]


def generate_text_ids(rng):
    """Return ids of which many would be equal as numbers, as prefixes or without letter case."""
    start = int(rng.integers(10**18, 2**62))
    ids = []
    for index in range(UNIT_COUNT // 10):
        ids += [
            str(start + index),
            f"0{start + index}",
            f"{start}{start}{index}",
            f"{start}.{index + 1}",
            f"{start}.{index + 1}00000",
            f"{index + 1}e400",
            f"user+{index}@example.org",
            f"USER+{index}@example.org",
            f'用户 "{index}", |',
            str(uuid.UUID(bytes=rng.bytes(16))),
        ]
    return ids


def write_file(path, write):
    write(path)
    return path


def to_pandas(columns, dtype=object):
    return pd.DataFrame(columns | {"user_id": pd.Series(columns["user_id"], dtype=object).astype(dtype)})


def to_categorical(columns, directory):
    categories = list(dict.fromkeys(value for value in columns["user_id"] if value is not None))
    codes = [-1 if value is None else categories.index(value) for value in columns["user_id"]]
    return pd.DataFrame(columns | {"user_id": pd.Categorical.from_codes(codes, categories)})


def to_decimal_table(columns, decimal_type):
    ids = [None if value is None else decimal.Decimal(value) for value in columns["user_id"]]
    return pa.table(columns | {"user_id": pa.array(ids, decimal_type)})


def write_json_lines(columns, directory):
    lines = map(json.dumps, pa.table(columns).to_pylist())
    return write_file(directory / "log.jsonl", lambda path: path.write_text("\n".join(lines)))


def write_sqlite(columns, directory):
    with contextlib.closing(sqlite3.connect(directory / "log.sqlite")) as connection, connection:
        connection.execute("CREATE TABLE log (user_id, arm, reward)")
        connection.executemany("INSERT INTO log VALUES (?, ?, ?)", zip(*columns.values(), strict=True))
    return directory / "log.sqlite"


def write_mixed_directory(columns, directory):
    """Store each id once in its own type and once as text."""
    table = pl.DataFrame(columns)
    table[:UNIT_COUNT].write_parquet(directory / "first.parquet")
    table[UNIT_COUNT:].write_csv(directory / "second.csv")
    return directory


def to_ibis(table):
    connection = duckdb.connect()
    connection.from_arrow(pa.table(table)).create("log")
    return pytest.importorskip("ibis").duckdb.from_connection(connection).table("log")


STORAGE_TYPES = {
    "pandas_object": lambda columns, directory: to_pandas(columns),
    "pandas_categorical": to_categorical,
    "pandas_arrow": lambda columns, directory: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda columns, directory: pl.DataFrame(columns),
    "arrow": lambda columns, directory: pa.table(columns),
    "duckdb": lambda columns, directory: duckdb.connect().from_arrow(pa.table(columns)),
    "ibis": lambda columns, directory: to_ibis(pa.table(columns)),
    "csv": lambda columns, directory: write_file(directory / "log.csv", pl.DataFrame(columns).write_csv),
    "parquet": lambda columns, directory: write_file(
        directory / "log.parquet", lambda path: parquet.write_table(pa.table(columns), path)
    ),
    "feather": lambda columns, directory: write_file(
        directory / "log.feather", lambda path: feather.write_feather(pa.table(columns), path)
    ),
    "json_lines": write_json_lines,
    "sqlite": write_sqlite,
    "mixed_directory": write_mixed_directory,
}
INTEGER_STORAGE_TYPES = {
    "pandas_nullable": lambda columns: to_pandas(columns, "Int64"),
    "pandas_decimal": lambda columns: to_decimal_table(columns, pa.decimal128(22, 2)).to_pandas(),
    "polars_int128": lambda columns: pl.DataFrame(columns).cast({"user_id": pl.Int128}),
    "decimal128": lambda columns: to_decimal_table(columns, pa.decimal128(22, 2)),
    "decimal256": lambda columns: to_decimal_table(columns, pa.decimal256(50, 2)),
    "ibis_numeric": lambda columns: to_ibis(to_decimal_table(columns, pa.decimal128(20, 0))),
    "ibis_scaled_numeric": lambda columns: to_ibis(to_decimal_table(columns, pa.decimal128(22, 2))),
}


@pytest.mark.parametrize(
    ("generate_ids", "storage_type"),
    [
        *((generate_integer_ids, name) for name in STORAGE_TYPES),
        *(
            (generate_text_ids, name)
            for name in ("pandas_object", "arrow", "ibis", "csv", "json_lines", "sqlite")
        ),
    ],
)
def test_random_ids_keep_their_distinct_count(tmp_path, generate_ids, storage_type):
    rng = np.random.default_rng(list(storage_type.encode()))
    columns = build_columns(generate_ids(rng))
    assert count_units(STORAGE_TYPES[storage_type](columns, tmp_path)) == UNIT_COUNT + MISSING_COUNT


@pytest.mark.parametrize(("seed", "storage_type"), list(enumerate(INTEGER_STORAGE_TYPES)))
def test_random_integer_ids_keep_their_distinct_count(seed, storage_type):
    columns = build_columns(generate_integer_ids(np.random.default_rng(seed)))
    assert count_units(INTEGER_STORAGE_TYPES[storage_type](columns)) == UNIT_COUNT + MISSING_COUNT


def test_structured_ids_are_distinct_units():
    assert count_units(pd.DataFrame(build_columns(STRUCTURED_IDS))) == 20_000 + MISSING_COUNT


def test_structured_ids_keep_their_own_events():
    assignments = pd.DataFrame({"user_id": STRUCTURED_IDS, "arm": ["A", "B"] * 10_000})
    events = pd.DataFrame({"user_id": STRUCTURED_IDS, "revenue": [1.0, 2.0, 3.0, 6.0] * 5_000})
    arms = bs.analyze(assignments, events=events, reward="revenue").arms
    assert arms[["n", "mean"]].to_numpy() == pytest.approx(np.array([[10_000, 2], [10_000, 4]]))


@pytest.mark.parametrize("use_executor", [False, True])
def test_trials_number_structured_ids_in_stored_order(tmp_path, use_executor):
    log = pd.DataFrame(build_columns(STRUCTURED_IDS))
    log.to_parquet(tmp_path / "log.parquet")
    options = LogOptions(rewards=("reward",))
    with (
        ThreadPoolExecutor(1) as executor,
        open_log(
            tmp_path / "log.parquet", options, read_trials, executor if use_executor else None
        ) as opened,
    ):
        trials = opened.first_pass_result
    expected = [*range(20_000), *range(20_000), *range(20_000, 20_000 + MISSING_COUNT)]
    assert pd.factorize(trials.unit)[0].tolist() == expected


@pytest.mark.parametrize(
    ("assignment_type", "event_type", "start"),
    [
        ("BIGINT", "VARCHAR", 10**18),
        ("BIGINT", "UBIGINT", 10**18),
        ("VARCHAR", "DECIMAL(20, 0)", 10**18),
        ("DECIMAL(22, 2)", "BIGINT", 10**18),
        ("HUGEINT", "UHUGEINT", 10**30),
        ("INTEGER", "BIGINT", -100),
        ("DOUBLE", "BIGINT", 10**15),
        ("VARCHAR", "FLOAT", -100),
    ],
)
def test_ids_of_different_types_match_exactly(tmp_path, assignment_type, event_type, start):
    path = tmp_path / "log.duckdb"
    with duckdb.connect(path) as connection:
        connection.execute(
            f"CREATE TABLE assignments AS SELECT ({start} + i)::{assignment_type} AS user_id,"
            " ['A', 'B'][i % 2 + 1] AS arm FROM range(200) AS t(i);"
            f"CREATE TABLE orders AS SELECT ({start} + i)::{event_type} AS user_id, i AS revenue"
            " FROM range(200) AS t(i)"
        )
    result = bs.analyze(path, table="assignments", events="orders", reward="revenue")
    assert result.arms["mean"].tolist() == pytest.approx([99, 100])


@pytest.mark.parametrize("id_text", ["1e+05", "100000.0", "1.000000000000000000e+05"])
def test_exact_float_text_is_the_integer_id(id_text):
    columns = build_columns(list(map(str, range(100_000, 100_000 + UNIT_COUNT))))
    columns["user_id"][0] = id_text
    assert count_units(pd.DataFrame(columns)) == UNIT_COUNT + MISSING_COUNT


ROUNDED_ID_SOURCES = {
    "float64": lambda log, directory: log,
    "float32": lambda log, directory: log.assign(user_id=np.float32(2**24) + log.index.to_numpy("float32")),
    "object": lambda log, directory: log.astype({"user_id": object}),
    "ibis": lambda log, directory: to_ibis(log),
    "csv": lambda log, directory: write_file(directory / "log.csv", log.to_csv),
    "spreadsheet_csv": lambda log, directory: log.assign(user_id="1.23457E+11"),
    "json": lambda log, directory: write_json_lines(log, directory),
    "stata": lambda log, directory: write_file(directory / "log.dta", log.to_stata),
    "workbook": lambda log, directory: write_file(directory / "log.xlsx", log.to_excel),
}


@pytest.mark.parametrize("storage_type", ROUNDED_ID_SOURCES)
def test_ids_rounded_in_floats_are_refused(tmp_path, storage_type):
    log = pd.DataFrame(build_columns(range(10**18, 10**18 + UNIT_COUNT)))
    with pytest.raises(bs.InputError, match=ROUNDED_ID_MESSAGE):
        bs.analyze(ROUNDED_ID_SOURCES[storage_type](log, tmp_path))


def test_rounded_ids_among_events_are_refused():
    assignments = pd.DataFrame({"user_id": 10**18 + np.arange(200), "arm": ["A", "B"] * 100})
    events = pd.DataFrame({"user_id": assignments.user_id.astype(float), "revenue": 1.5})
    with pytest.raises(bs.InputError, match=ROUNDED_ID_MESSAGE):
        bs.analyze(assignments, events=events, reward="revenue")


def test_largest_exact_float_ids_are_read():
    log = pd.DataFrame(build_columns(range(2**53 - UNIT_COUNT, 2**53)))
    assert count_units(log) == UNIT_COUNT + MISSING_COUNT


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_r_ids_keep_all_digits(tmp_path):
    script = """
    bytes <- as.raw(c(0x0d, 0xe0, 0xb6, 0xb3, 0xa7, 0x64, 0, 1, 0x80, rep(0, 7)))
    ids <- data.frame(deferred = as.character(c(1234567890123456768, NA)))
    ids$wide <- structure(readBin(bytes, "double", 2, endian = "big"), class = "integer64")
    saveRDS(ids, "ids.rds")
    """
    subprocess.run(["Rscript", "-"], input=script, text=True, cwd=tmp_path, check=True)
    tables, _ = read_r_file("ids.rds", tmp_path / "ids.rds", None)
    assert tables[""].frame.to_dict("list") == {
        "deferred": ["1234567890123456768", None],
        "wide": [10**18 + 1, None],
    }
