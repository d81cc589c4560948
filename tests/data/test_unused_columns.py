"""A column that the analysis does not use cannot change or prevent it."""

import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather

import banditstats as bs
from tests.helpers import assert_same_analysis, simulate_ab_log

ROW_COUNT = 200
LOG = simulate_ab_log(rows=ROW_COUNT)
ARROW_COLUMNS = {
    "decimal256": pa.array([decimal.Decimal(1)] * ROW_COUNT, pa.decimal256(50, 2)),
    "nested_decimal256": pa.array([[decimal.Decimal(1)]] * ROW_COUNT, pa.list_(pa.decimal256(50, 2))),
    "float16": pa.array(np.ones(ROW_COUNT, "float16")),
    "binary": pa.array([b"\xff"] * ROW_COUNT),
}


@pytest.fixture(scope="module")
def expected():
    return bs.analyze(LOG)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(None, pl.Null), (1, pl.Int128), (1, pl.UInt128), ([1], pl.List(pl.Int128)), ({"key": None}, None)],
)
def test_unused_polars_column_is_ignored(expected, value, dtype):
    table = pl.from_pandas(LOG).with_columns(unused=pl.Series([value] * ROW_COUNT, dtype=dtype))
    assert_same_analysis(bs.analyze(table), expected)


@pytest.mark.parametrize(
    ("column_type", "container"),
    [
        ("decimal256", "table"),
        ("nested_decimal256", "table"),
        ("decimal256", "stream"),
        ("float16", "feather"),
        ("binary", "feather"),
    ],
)
def test_unused_arrow_column_is_ignored(tmp_path, expected, column_type, container):
    table = pa.table(LOG).append_column("unused", ARROW_COLUMNS[column_type])
    feather.write_feather(table, tmp_path / "log.feather")
    sources = {"table": table, "stream": table.to_reader(), "feather": tmp_path / "log.feather"}
    assert_same_analysis(bs.analyze(sources[container]), expected)


def test_unused_sparse_column_is_ignored(expected):
    assert_same_analysis(bs.analyze(LOG.assign(unused=pd.arrays.SparseArray([0] * ROW_COUNT))), expected)


@pytest.fixture
def stata_path(tmp_path):
    path = tmp_path / "log.dta"
    labels = {"answer": {0: "yes", 1: "missing", 2: "missing"}}
    LOG.assign(answer=LOG.time % 3).to_stata(path, write_index=False, value_labels=labels)
    return path


def test_unused_stata_column_with_duplicate_labels_is_ignored(stata_path, expected):
    assert_same_analysis(bs.analyze(stata_path), expected)


def test_stata_codes_with_one_label_stay_distinct(stata_path):
    assert set(bs.analyze(stata_path, arm="answer").arms.arm) == {"yes", "missing (1)", "missing (2)"}


@pytest.mark.parametrize("name", ["File_Index", "filename"])
@pytest.mark.parametrize("suffix", [".parquet", ".jsonl"])
def test_column_named_like_a_virtual_column_does_not_change_partitions(tmp_path, expected, name, suffix):
    for arm, rows in LOG.groupby("arm"):
        path = tmp_path / f"arm={arm}" / f"log{suffix}"
        path.parent.mkdir()
        table = pl.from_pandas(rows.drop(columns="arm").assign(**{name: int(arm == "A")}))
        write = table.write_parquet if suffix == ".parquet" else table.write_ndjson
        write(path)
    assert_same_analysis(bs.analyze(tmp_path), expected)
