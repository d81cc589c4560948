"""The option `where`: the same rows as a filter in pandas on every source, and its errors."""

import concurrent.futures
import sqlite3

import numpy as np
import pandas as pd
import polars as pl
import pytest

import banditstats as bs
from banditstats.data.filtering.apply import filter_sources
from banditstats.data.options import LogOptions
from banditstats.data.sources.dispatch import create_source_context, open_source
from tests.helpers import get_check


def create_log(row_count=600):
    rng = np.random.default_rng(0)
    log = pd.DataFrame(
        {
            "variant": rng.choice(["A", "B"], row_count),
            "converted": rng.integers(2, size=row_count),
            "Platform": rng.choice(["ios", "android", "o'phone"], row_count),
            "age": rng.choice([5, 9, 18, 30, 100], row_count),
            "basket size": rng.choice([0.5, 1.25, 12.5, np.nan], row_count),
            "is_bot": rng.random(row_count) < 0.3,
            "date": pd.Timestamp("2026-02-20") + pd.to_timedelta(rng.integers(20, size=row_count), "D"),
        }
    )
    return log.sort_values("date", ignore_index=True)


LOG = create_log()
OPTIONS = {"reward": "converted", "split": "fixed"}
COMBINED = """platform <> 'android' AND age >= 18 AND is_bot = false
    AND date >= '2026-03-01' AND "basket size" > 1.2"""
COMBINED_MASK = (
    (LOG.Platform != "android")
    & (LOG.age >= 18)
    & ~LOG.is_bot
    & (LOG.date >= "2026-03-01")
    & (LOG["basket size"] > 1.2)
)


def assert_has_rows(result, rows):
    expected = rows.groupby("variant").converted.agg(["size", "mean"])
    actual = result.arms.set_index("arm").sort_index()
    assert list(actual.n) == list(expected["size"])
    assert list(actual.pooled_mean) == pytest.approx(list(expected["mean"]))


def write_csv(directory, log=LOG, name="log.csv", **options):
    path = directory / name
    log.to_csv(path, index=False, **options)
    return path


def write_parquet(directory):
    pl.from_pandas(LOG).write_parquet(directory / "log.parquet")
    return directory / "log.parquet"


def write_parts(directory):
    return [write_csv(directory, LOG[start : start + 200], f"{start}.csv") for start in (0, 200, 400)]


def write_sqlite(directory):
    connection = sqlite3.connect(directory / "log.sqlite")
    LOG.to_sql("log", connection, index=False)
    connection.close()
    return directory / "log.sqlite"


def create_ibis_table(log):
    ibis = pytest.importorskip("ibis")
    return ibis.duckdb.connect().create_table("log", log)


SOURCES = {
    "pandas": lambda directory: LOG,
    "german csv": lambda directory: write_csv(directory, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "parquet": write_parquet,
    "sqlite": write_sqlite,
    "ibis text": lambda directory: create_ibis_table(
        LOG.astype(dict.fromkeys(["age", "date", "is_bot"], str))
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("source", SOURCES)
def test_every_source_keeps_the_rows_that_pandas_keeps(tmp_path, source):
    result = bs.analyze(SOURCES[source](tmp_path), where=COMBINED, **OPTIONS)
    assert_has_rows(result, LOG[COMBINED_MASK])
    assert f"Left out {(~COMBINED_MASK).sum()} of 600 rows" in get_check(result, "where").detail


@pytest.mark.slow
@pytest.mark.parametrize("has_executor", [False, True])
def test_several_files_are_filtered(tmp_path, has_executor):
    with concurrent.futures.ThreadPoolExecutor(1) as executor:
        result = bs.analyze(
            write_parts(tmp_path),
            where="age > 9",
            executor=executor if has_executor else None,
            time=False,
            **OPTIONS,
        )
    assert_has_rows(result, LOG[LOG.age > 9])


def count_kept_rows(source, condition):
    options = LogOptions(where=condition)
    with create_source_context(source, options, ()) as context:
        [table] = filter_sources(context, open_source(context, source), options).tables
        return table.row_counts.kept


CONDITIONS = {
    "PLATFORM = 'o''phone'": LOG.Platform == "o'phone",
    "platform IN ('ios', 'web') OR NOT is_bot": (LOG.Platform == "ios") | ~LOG.is_bot,
    "upper(platform) NOT LIKE 'I%' -- comment": LOG.Platform != "ios",
    "age BETWEEN 9 AND 30": LOG.age.between(9, 30),
    "age >= '18'": LOG.age >= 18,
    "-age % 2 = 0 AND age::INT / 4 > 4": LOG.age >= 18,
    "age > basket_size": LOG.age > LOG["basket size"],
    "basket_size IS NULL": LOG["basket size"].isna(),
    "coalesce(basket_size, 0) < 1": LOG["basket size"].fillna(0) < 1,
    "is_bot = 1": LOG.is_bot,
    "is_bot = 'false' AND platform <> ''": ~LOG.is_bot,
    "is_bot IS NOT TRUE AND platform IS NOT NULL": ~LOG.is_bot,
    "date = '2026-3-1'": LOG.date == "2026-03-01",
    "date < '2026-03-01T01:00+02:00'": LOG.date < "2026-03-01",
    "date::DATE < DATE '2026-02-20' + INTERVAL 7 DAY": LOG.date < "2026-02-27",
    "extract(isodow FROM date) < 6": LOG.date.dt.day_of_week < 5,
    "date + 2 > '2026-03-01' AND date - DATE '2026-03-01' < age": LOG.date.between(
        "2026-02-28", pd.Timestamp("2026-02-28") + pd.to_timedelta(LOG.age, "D")
    ),
    "(age + 1) || '' = 19": LOG.age == 18,
    "strftime(date, '%Y-%m-%d') >= DATE '2026-03-01' AND date >= date": LOG.date >= "2026-03-01",
    "age // 10 IN [1, 3]": LOG.age.isin([18, 30]),
    "CASE WHEN is_bot THEN age ELSE 0 END > 20": LOG.is_bot & (LOG.age > 20),
}


@pytest.mark.parametrize("condition", CONDITIONS)
def test_text_cells_compare_like_typed_values(tmp_path, condition):
    expected = CONDITIONS[condition].sum()
    assert count_kept_rows(LOG, condition) == expected
    assert count_kept_rows(write_csv(tmp_path), condition) == expected


@pytest.mark.parametrize(
    ("cells", "condition", "expected"),
    [
        (["007", "7", "7.0"], "value = '007'", 1),
        (["007", "7", "7.0"], "value = 7", 3),
        (["9007199254740993", "9007199254740992"], "value = 9007199254740993", 1),
        (["NA", "EU", "none", ""], "value = 'NA'", 1),
        (["NA", "EU", "none", ""], "value IS NULL", 2),
        (["NA", "EU", "none", ""], "value = ''", 1),
        (["value", "other"], "value = 'value'", 1),
        (["2026-02", "2026-03", "2026-11"], "value >= '2026-03'", 2),
        (["01/03/2026", "28/02/2026"], "value >= '2026-03-01'", 1),
        (["1"] * 6_000 + ["2,5"], "value > 2.25", 1),
    ],
)
def test_text_column_is_read_by_its_content(tmp_path, cells, condition, expected):
    path = write_csv(tmp_path, pd.DataFrame({"arm": "A", "value": cells}))
    assert count_kept_rows(path, condition) == expected


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("age > 1; SELECT 1", "several statements"),
        ("age > 1; SET threads = 1", "several statements"),
        ("age > 1 ORDER BY 1", "further clause"),
        ("age > 1 GROUP BY ALL", "further clause"),
        ("age > 1 UNION SELECT 2", "further clause"),
        ("age IN (SELECT 1 FROM range(3))", "subquery"),
        ("read_text('log.csv') = platform", "function 'read_text'"),
        ("current_setting('threads') = age", "function 'current_setting'"),
        ("random() < 0.5 AND age > 1", "function 'random'"),
        ("age > avg(age)", "function 'avg'"),
        ("age > avg(age) OVER ()", "window function"),
        ("age = ?", "cannot contain"),
        ("age::BLOB = age", "cast to 'blob'"),
        ("age >", "not a valid SQL condition"),
        ("age > 1) OR (true", "not a valid SQL condition"),
        ("platfrom = 'ios'", "no column 'platfrom'.*Platform"),
        ('platform = "ios"', "Text needs single quotes"),
        ("'platform' = 'ios'", "reads no column"),
        ("platform = 'iOS'", "keeps none of the 600 rows.*'ios'"),
        ("age > 'old'", "'old' where it needs a number"),
        ("date > '2026-02-30'", "needs a date such as"),
        ("year(date + 1) > date + 1", "an expression of another type"),
        ("date > '01/03/2026'", "needs a date such as"),
        ("platform > 3", "row 1.*column 'Platform': where cannot read"),
        ("lower(platform, platform) = 'ios'", "cannot be evaluated"),
        ("regexp_matches(platform, '(')", "cannot be evaluated"),
        ("", "must be an SQL condition"),
        (3, "must be an SQL condition"),
    ],
)
def test_invalid_condition_raises_input_error(tmp_path, condition, message):
    with pytest.raises(bs.InputError, match=message):
        count_kept_rows(write_csv(tmp_path), condition)


@pytest.mark.slow
def test_left_out_rows_are_not_validated_and_errors_have_the_file_row(tmp_path):
    log = LOG.astype({"converted": str, "age": str})
    log.loc[log.Platform != "ios", ["converted", "age"]] = "invalid"
    condition = "platform = 'ios' AND age > 5"
    mask = (LOG.Platform == "ios") & (LOG.age > 5)
    assert_has_rows(bs.analyze(write_csv(tmp_path, log), where=condition, **OPTIONS), LOG[mask])
    index = log.index[mask][50]
    log.loc[index, "converted"] = "x1"
    with pytest.raises(bs.InputError, match=rf"row {index + 1} \(line {index + 2}\), column 'converted'"):
        bs.analyze(write_csv(tmp_path, log), where=condition, **OPTIONS)


@pytest.mark.slow
def test_roles_are_inferred_from_kept_rows_that_the_original_sample_lacks():
    stacked = pd.DataFrame({"variant": "n/a", "metric": "note", "converted": "text"}, index=range(40_000))
    rows = LOG[["variant", "converted"]].assign(metric="purchase").set_axis(np.arange(600) * 8 + 1)
    stacked.loc[rows.index] = rows.astype(str)[stacked.columns]
    assert_has_rows(bs.analyze(stacked, where="metric = 'purchase'"), LOG)


def create_running_totals():
    totals = LOG.groupby(["Platform", "variant", "date"]).converted.agg(n="size", converted="sum")
    return totals.groupby(["Platform", "variant"]).cumsum().reset_index()


@pytest.mark.slow
def test_running_totals_are_differenced_before_times_are_left_out():
    condition = "platform = 'ios' AND date BETWEEN '2026-02-25' AND '2026-03-08'"
    result = bs.analyze(
        create_ibis_table(create_running_totals()), count="n", cumulative=True, where=condition, **OPTIONS
    )
    assert_has_rows(result, LOG[(LOG.Platform == "ios") & LOG.date.between("2026-02-25", "2026-03-08")])


@pytest.mark.slow
def test_running_totals_that_cannot_be_split_by_time_raise():
    totals = pd.DataFrame(
        {"variant": ["A", "B"] * 3, "day": [1, 1, 2, 2, 3, 3], "n": [50, 50, 99, 99, 99, 99]}
    )
    totals["converted"] = [5, 5, 10, 10, 20, 20]
    options = {"count": "n", "time": "day", "cumulative": True, **OPTIONS}
    assert list(bs.analyze(totals, where="day <= 2", **options).arms.pooled_mean) == [10 / 99] * 2
    with pytest.raises(bs.InputError, match="cannot be split"):
        bs.analyze(totals, where="day >= 2", **options)
    with pytest.raises(bs.InputError, match="apart from other columns"):
        bs.analyze(totals, where="day >= 2 OR variant = 'A'", **options)


@pytest.mark.slow
@pytest.mark.parametrize("is_single_table", [False, True])
def test_condition_selects_assignments_and_not_events(is_single_table):
    assignments = LOG[["variant", "Platform", "date"]].assign(user_id=LOG.index)
    events = assignments.loc[LOG.converted == 1, ["user_id", "date"]].assign(event="buy")
    if is_single_table:
        log, options = pd.concat([assignments.assign(event="assign"), events]), {}
    else:
        log, options = assignments, {"events": events}
    result = bs.analyze(log, event="event", reward="buy", split="fixed", where="platform = 'ios'", **options)
    assert_has_rows(result, LOG[LOG.Platform == "ios"])
    assert get_check(result, "join").status == "pass"
    assert f"Left out {(LOG.Platform != 'ios').sum()} of 600 rows" in get_check(result, "where").detail
