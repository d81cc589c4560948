"""A log gives the same result in every file format, layout and notation."""

import gzip
import os
import signal
import tempfile
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import banditstats as bs
from banditstats.data.backends.duckdb_backend import connect
from banditstats.data.schema.sample import SAMPLE_ROWS
from banditstats.data.sources import delimited
from tests.helpers import assert_same_analysis, get_check, simulate_ab_log

ARM_LABELS = [
    "01", "1", "1.1", "1.10", "NA", "None", "TRUE", "a,b", "x;y", 'say "hi"', "it's", "é 对照", "<b>",
    "{rows}", "_x",
]  # fmt: skip
DATE_FORMATS = [
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%SZ",
    "%d/%m/%Y %H:%M",
    "%-m/%-d/%Y %-I:%M %p",
    "%d.%m.%y %H:%M:%S",
    "%b %-d, %Y %H:%M",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%Y/%m/%d %H:%M",
]
SEPARATORS_BY_SUFFIX = {"csv": ",", "csv.gz": ",", "CSV": ";", "tsv": "\t"}


def build_ramp_log(arms=("A", "B"), row_count=700):
    """Return a month-long log with a changing allocation, so that its result depends on every column."""
    rng = np.random.default_rng(0)
    arm_indexes = (rng.random(row_count) < np.linspace(0.1, 0.9, row_count)).astype(int)
    return pd.DataFrame(
        {
            "time": pd.Timestamp("2026-01-05") + pd.to_timedelta(np.arange(row_count) * 61, "min"),
            "arm": np.array(arms)[arm_indexes],
            "reward": rng.random(row_count) < 0.3,
            "spend": rng.normal(5, 9, row_count).round(2),
        }
    )


def format_times(times, time_format):
    epoch_seconds = (times - pd.Timestamp(0)).dt.total_seconds().astype(int)
    match time_format:
        case "seconds":
            return epoch_seconds
        case "milliseconds":
            return epoch_seconds * 1_000
        case "offsets":
            zones = ("Asia/Tokyo", "America/Denver")
            utc_times = times.dt.tz_localize("UTC")
            return [time.tz_convert(zones[index % 2]).isoformat() for index, time in enumerate(utc_times)]
    return times.dt.strftime(time_format)


def encode_delimited(log, separator, irregularities):
    decimal = "," if separator == ";" else "."
    lines = log.to_csv(sep=separator, decimal=decimal, index="index" in irregularities).splitlines()
    if "empty rows" in irregularities:
        lines[40:40] = ["", separator * lines[0].count(separator)]
    if "title" in irregularities:
        lines = ["Banner test, January", "", *lines]
    line_ending = "\r\n" if "crlf" in irregularities else "\n"
    text = line_ending.join(lines) + line_ending
    return text.encode("utf-8-sig" if "bom" in irregularities else "utf-8")


def write_log(log, directory, suffix, irregularities):
    path = Path(directory, f"my 'log' [1] *.{suffix}")
    if suffix == "parquet":
        log.to_parquet(path)
    elif suffix == "jsonl":
        log.to_json(path, orient="records", lines=True)
    elif suffix == "xlsx":
        log.to_excel(path, index="index" in irregularities, startrow=2 if "title" in irregularities else 0)
    else:
        data = encode_delimited(log, SEPARATORS_BY_SUFFIX[suffix], irregularities)
        path.write_bytes(gzip.compress(data) if suffix == "csv.gz" else data)
    return path


@pytest.mark.slow
@settings(max_examples=70)
@given(
    arms=st.lists(st.sampled_from(ARM_LABELS), min_size=2, max_size=2, unique=True),
    suffix=st.sampled_from(["csv", *SEPARATORS_BY_SUFFIX, "parquet", "jsonl", "xlsx"]),
    time_format=st.sampled_from([*DATE_FORMATS, "offsets", "seconds", "milliseconds"]),
    booleans=st.sampled_from([(0, 1), ("FALSE", "TRUE"), ("no", "Yes"), (False, True)]),
    row_order=st.sampled_from(["ascending", "descending", "by arm"]),
    irregularities=st.sets(st.sampled_from(["bom", "crlf", "title", "empty rows", "index", "aliases"])),
)
def test_any_format_gives_reference_result(arms, suffix, time_format, booleans, row_order, irregularities):
    reference = build_ramp_log(arms)
    log = reference.assign(
        time=format_times(reference.time, time_format),
        reward=[booleans[is_success] for is_success in reference.reward],
    )
    log = {"ascending": log, "descending": log[::-1], "by arm": log.sort_values("arm")}[row_order]
    if "aliases" in irregularities:
        log = log.rename(columns={"time": " TimeStamp ", "arm": "VARIANT"})
    with tempfile.TemporaryDirectory() as directory:
        result = bs.analyze(write_log(log, directory, suffix, irregularities), reward=["reward", "spend"])
    expected = bs.analyze(reference, reward=["reward", "spend"])
    assert_same_analysis(result, expected)
    assert list(result.traffic.time) == list(expected.traffic.time)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda log: pl.from_pandas(log).lazy(),
        pa.table,
        lambda log: log.astype({"arm": "category", "reward": "Int8"}).set_index("time"),
    ],
    ids=["polars", "lazy polars", "arrow", "pandas extension types"],
)
def test_in_memory_table_gives_reference_result(convert):
    log = build_ramp_log()
    assert_same_analysis(bs.analyze(convert(log)), bs.analyze(log))


def test_hive_partitions_give_reference_result(tmp_path):
    log = build_ramp_log()
    log.to_parquet(tmp_path, partition_cols=["arm"])
    (tmp_path / "_SUCCESS").touch()
    assert_same_analysis(bs.analyze(tmp_path), bs.analyze(log))


@pytest.mark.parametrize("is_glob", [True, False], ids=["glob", "list"])
def test_files_with_different_dialects_give_reference_result(tmp_path, is_glob):
    log = build_ramp_log()
    log[:300].to_csv(tmp_path / "day1.csv", index=False)
    log[300:].iloc[:, ::-1].to_csv(tmp_path / "day2.csv", index=False, sep=";", decimal=",")
    source = f"{tmp_path}/day*.csv" if is_glob else [tmp_path / "day2.csv", tmp_path / "day1.csv"]
    assert_same_analysis(bs.analyze(source), bs.analyze(log))


@pytest.mark.parametrize(
    ("last_line", "expected"),
    [("A,0.4", 0.4), ('A,"0,4"', 0.4), ('A,"$1,234.50"', 1_234.5), ("A,(7)", -7), ("A, yes ", 1)],
)
def test_number_format_outside_sample_is_parsed(analyse, last_line, expected):
    arms = analyse("arm,reward\n" + "A,0\nB,0\n" * SAMPLE_ROWS + last_line).arms
    assert arms["mean"][0] * arms.n[0] == pytest.approx(expected)


@pytest.mark.slow
def test_ambiguous_date_outside_sample_is_rejected(analyse):
    with pytest.raises(bs.InputError, match="'01/02/2026' could have its day"):
        analyse("date,arm,reward\n" + "01/01/2026,A,0\n" * SAMPLE_ROWS + "01/02/2026,B,0\n")


@pytest.mark.slow
def test_date_outside_sample_determines_day_order(analyse):
    ambiguous_rows = "01/02/2026,A,0\n02/02/2026,B,1\n" * SAMPLE_ROWS
    result = analyse(f"date,arm,reward\n{ambiguous_rows}02/13/2026,A,0\n")
    assert result.traffic.time.min() == pd.Timestamp("2026-01-02")


@pytest.mark.parametrize("terminator", ["\r\n", "\r", "\n  \n", "\n,\n", "\n , ,\t, ,,\n"])
@pytest.mark.parametrize("row_count", [1, 3 * SAMPLE_ROWS])
def test_mixed_line_endings_and_ragged_empty_rows_are_read(analyse, monkeypatch, terminator, row_count):
    monkeypatch.setattr(delimited, "_COPY_CHUNK_CHARACTERS", 1_000)
    last_rows = f"B,0,,{terminator}B,1,,{terminator}".removesuffix("\n")
    result = analyse("arm,reward,x,y\n" + "A,1,,\n" * row_count + last_rows)
    assert list(result.arms.n) == [row_count, 2]


@pytest.mark.slow
@pytest.mark.parametrize(
    "read_log",
    [lambda path: bs.evaluate(path, "A"), lambda path: bs.replay(path, bs.UCB1(), rng=1)],
    ids=["evaluate", "replay"],
)
def test_log_with_different_header_line_ending_is_read(tmp_path, read_log):
    log = simulate_ab_log()
    path = tmp_path / "log.csv"
    path.write_bytes(log.to_csv(index=False, lineterminator="\r\n").replace("\r", "", 1).encode())
    assert read_log(path).n == len(log)


def test_reward_table_with_different_header_line_ending_is_read(tmp_path):
    path = tmp_path / "rewards.csv"
    path.write_bytes(b"A,B\n1,0\r\n0,1\r\n")
    assert bs.RewardTable(path).rewards.tolist() == [[1, 0], [0, 1]]


def test_empty_rows_are_counted(analyse):
    missing_check = get_check(analyse("arm,reward\nA,1\n,\nB,0\n"), "missing")
    assert missing_check.status == "pass"
    assert missing_check.detail == "No missing values. Skipped 1 empty row."


def write_two_sheets(path, other_sheet, has_header=True):
    with pd.ExcelWriter(path) as workbook:
        other_sheet.to_excel(workbook, sheet_name="Other", header=has_header)
        build_ramp_log().to_excel(workbook, sheet_name="Data")


def test_sheet_of_notes_is_skipped(tmp_path):
    path = tmp_path / "log.xlsx"
    write_two_sheets(path, pd.DataFrame({"note": ["hello"]}))
    assert_same_analysis(bs.analyze(path), bs.analyze(build_ramp_log()))


@pytest.mark.parametrize("has_header", [True, False])
def test_second_sheet_with_rows_requires_sheet_option(tmp_path, has_header):
    path = tmp_path / "log.xlsx"
    write_two_sheets(path, build_ramp_log()[:9], has_header)
    with pytest.raises(bs.InputError, match="'Other', 'Data'"):
        bs.analyze(path)
    assert_same_analysis(bs.analyze(path, sheet="Data"), bs.analyze(build_ramp_log()))


@pytest.mark.slow
def test_propensity_column_for_each_of_max_arms_is_read():
    log = bs.simulate_log(bs.Bernoulli([0.5] * 1_000), bs.Uniform(), horizon=2_500, rng=1)
    assert bs.analyze(log).arms.n.sum() == len(log)


@pytest.mark.slow
def test_sql_syntax_in_names_is_escaped():
    name = "x\"'); DROP TABLE given; -- {rows}"
    log = bs.simulate_log(bs.Bernoulli({name: 0.1, "B": 0.3}), bs.Thompson(0.1), horizon=2_000, rng=1)
    result = bs.analyze(log.rename(columns={"reward": name}), reward=name)
    assert list(result.arms.arm) == ["B", name]
    assert result.arms.metric[0] == name
    assert result.design.method == "periods"


@pytest.mark.slow
def test_sigint_interrupts_running_query():
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with connect() as backend:
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                backend.fetch_rows("SELECT sum(hash(i)) FROM range(100000000000) t(i)")
    finally:
        signal.signal(signal.SIGINT, previous_handler)
