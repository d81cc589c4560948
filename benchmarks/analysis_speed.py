"""`analyze` beside tea-tasting, on tables as users have them."""

import functools
import timeit
from pathlib import Path

import duckdb
import pandas as pd

import banditstats as bs
from benchmarks.processes import measure_command, measure_script, write_query

_LARGE_ROW_COUNT = 10**7
_ROWS_PER_RETURNING_USER = 5
# SQL for the id of the user with the number `person`. The multiplier permutes them, so ids are not sorted.
_INTEGER_ID = "(person * 2654435761) % 4294967296"
_ID_COLUMNS = {
    "no ids": "",
    "integer ids": f", {_INTEGER_ID} AS user_id",
    "text ids": f", 'user_' || {_INTEGER_ID} AS user_id",
}
_EXPERIMENT = "tt.Experiment(reward=tt.Mean('reward'), variant='arm')"
_SHOP_QUERY = """
SELECT arm, before, views, orders, (orders > 0)::INT AS converted,
       round(orders * 30 * exp(random()), 2) AS spend
FROM (SELECT *, (random() < 0.02 * views)::INT AS orders
      FROM (SELECT ['A', 'B'][1 + i % 2] AS arm, round(50 * u, 2) AS before,
                   (1 + 6 * u + 3 * random())::INT AS views
            FROM (SELECT i, random() AS u FROM range({row_count}) t(i))))
"""
# The funnel gives a metric for each of its steps, which makes twelve.
_EVENT_METRICS = """[
    bs.Mean('revenue', event='purchase'), bs.Mean('revenue', event='purchase', window='14d'),
    bs.Conversion('purchase'), bs.Conversion('cart', window='1d'),
    bs.Conversion('view', window=('1d', '2d')), bs.Conversion('view', window=('7d', '8d')),
    bs.Count('view'), bs.Count('error', window='1d'),
    bs.Ratio(bs.Mean('revenue', event='purchase'), bs.Count('purchase')),
    bs.Funnel(['view', 'cart', 'purchase']),
]"""


def _build_log_query(row_count: int, id_column: str, rows_per_user: int = 1) -> str:
    """Return SQL for four weeks of an even split, with a time, a 0/1 reward and a spare column."""
    person = "i" if rows_per_user == 1 else f"(hash(i) % {row_count // rows_per_user})::BIGINT"
    return f"""
        SELECT TIMESTAMP '2026-01-01' + to_seconds((i * 2.4e6 / {row_count})::BIGINT) AS timestamp
               {id_column},
               ['A', 'B'][1 + (hash(person) % 2)::INT] AS arm, (random() < 0.1)::INT AS reward,
               ['US', 'DE', 'FR', 'JP', 'BR'][1 + (hash(person, 'country') % 5)::INT] AS country
        FROM (SELECT i, {person} AS person FROM range({row_count}) t(i))
    """


def _build_scan_code(file_name: str) -> str:
    return f"polars.scan_{Path(file_name).suffix[1:]}({file_name!r})"


def _compare_processes(our_code: str, their_expression: str, repeat_count: int = 3) -> dict[str, float]:
    ours = measure_script(f"import banditstats as bs; print({our_code})", repeat_count)
    theirs = measure_script(f"import polars, tea_tasting as tt; print({their_expression})", repeat_count)
    return {
        **ours,
        "tea-tasting seconds": theirs["seconds"],
        "tea-tasting MB": theirs["MB"],
        "time ratio": ours["seconds"] / theirs["seconds"],
        "memory ratio": ours["MB"] / theirs["MB"],
    }


def time_files() -> pd.DataFrame:
    """Ten million rows with one row for each user, as whole processes."""
    rows = {}
    for file_name in ("log.parquet", "log.csv"):
        for ids, id_column in _ID_COLUMNS.items():
            write_query(_build_log_query(_LARGE_ROW_COUNT, id_column), file_name)
            their_expression = f"{_EXPERIMENT}.analyze({_build_scan_code(file_name)})"
            rows[file_name, ids] = _compare_processes(f"bs.analyze({file_name!r})", their_expression)
            rows[file_name, ids]["command seconds"] = measure_command(f"analyze {file_name}", 1)["seconds"]
    return pd.DataFrame(rows).T


def time_returning_users() -> pd.DataFrame:
    """Ten million rows of two million users. For tea-tasting, polars first groups them by user."""
    rows = {}
    for file_name in ("log.parquet", "log.csv"):
        for ids in ("integer ids", "text ids"):
            write_query(
                _build_log_query(_LARGE_ROW_COUNT, _ID_COLUMNS[ids], _ROWS_PER_RETURNING_USER), file_name
            )
            users = (
                f"{_build_scan_code(file_name)}.group_by('user_id', 'arm').agg(polars.col('reward').sum())"
            )
            their_expression = f"{_EXPERIMENT}.analyze({users}.collect())"
            rows[file_name, ids] = _compare_processes(f"bs.analyze({file_name!r})", their_expression, 2)
    return pd.DataFrame(rows).T


def time_frames() -> pd.DataFrame:
    """Warm calls on pandas frames with one row for each user, in milliseconds."""
    import tea_tasting as tt  # only this section needs it in this process

    experiment = tt.Experiment(reward=tt.Mean("reward"), variant="arm")
    rows = {}
    for row_count in (10**3, 10**5, 10**6):
        for ids in ("integer ids", "text ids"):
            frame = duckdb.sql(_build_log_query(row_count, _ID_COLUMNS[ids])).df()
            ours, theirs = (
                1e3 * min(timeit.repeat(functools.partial(analyze, frame), number=1, repeat=9))
                for analyze in (bs.analyze, experiment.analyze)
            )
            rows[row_count, ids] = {"ms": ours, "tea-tasting ms": theirs, "time ratio": ours / theirs}
    return pd.DataFrame(rows).T


def time_metrics() -> pd.DataFrame:
    """A rate, a mean and two ratios with a covariate on ten million rows, and a p90 on 100,000."""
    write_query(_SHOP_QUERY.format(row_count=_LARGE_ROW_COUNT), "shop.csv")
    write_query(_SHOP_QUERY.format(row_count=10**5), "small.csv")
    our_metrics = "['converted', 'spend', bs.Ratio('spend', 'orders'), bs.Ratio('orders', 'views')]"
    their_metrics = (
        "a=tt.Mean('converted', 'before'), b=tt.Mean('spend', 'before'),"
        " c=tt.RatioOfMeans('spend', 'orders', 'before'), d=tt.RatioOfMeans('orders', 'views', 'before')"
    )
    rows = {
        "four metrics": _compare_processes(
            f"bs.analyze('shop.csv', covariates='before', reward={our_metrics})",
            f"tt.Experiment({their_metrics}, variant='arm').analyze(polars.scan_csv('shop.csv'))",
        ),
        "p90 of 100,000 rows": _compare_processes(
            "bs.analyze('small.csv', reward=bs.Quantile('before', 0.9))",
            "tt.Experiment(q=tt.Quantile('before', 0.9),"
            " variant='arm').analyze(polars.scan_csv('small.csv'))",
            repeat_count=1,
        ),
        "p90 of ten million rows": measure_command("analyze shop.csv --reward 'Quantile(before, 0.9)'", 1),
    }
    return pd.DataFrame(rows).T


def time_experiments() -> pd.DataFrame:
    """5,000 experiments of 200 rows each."""
    columns = "i % 5000 AS test, i AS time, (random() < 0.5)::INT AS arm, (random() < 0.1)::INT AS reward"
    write_query(f"SELECT {columns} FROM range(1000000) t(i)", "many.csv")
    commands = ("analyze many.csv --experiment test", "analyze many.csv --experiment test --json")
    return pd.DataFrame({command: measure_command(command, 2) for command in commands}).T


def time_huge_logs() -> pd.DataFrame:
    """100 million rows of Parquet, of as many users and of 20 million. It needs about 10 GB of disk."""
    rows = {}
    for rows_per_user in (1, _ROWS_PER_RETURNING_USER):
        write_query(_build_log_query(10**8, _ID_COLUMNS["integer ids"], rows_per_user), "huge.parquet")
        rows[f"{rows_per_user} row(s) for each user"] = measure_command("analyze huge.parquet", 1)
    Path("huge.parquet").unlink()
    return pd.DataFrame(rows).T


def time_events() -> pd.DataFrame:
    """Ten million assignments and 50 million events in Parquet, with one metric and with twelve."""
    time = "TIMESTAMP '2026-01-01' + to_seconds((random() * 2.4e6)::BIGINT) AS timestamp"
    assignment_columns = f"i AS user_id, ['A', 'B'][1 + i % 2] AS arm, {time}"
    event = "['view', 'view', 'view', 'cart', 'purchase', 'error'][1 + (hash(i, 'event') % 6)::INT] AS event"
    event_columns = f"hash(i) % 11000000 AS user_id, round(50 * random(), 2) AS revenue, {event}, {time}"
    write_query(f"SELECT {assignment_columns} FROM range(10000000) t(i)", "exposures.parquet")
    write_query(f"SELECT {event_columns} FROM range(50000000) t(i)", "orders.parquet")
    command = "analyze exposures.parquet --events orders.parquet --window 7d"
    call = (
        "bs.analyze('exposures.parquet', events='orders.parquet', event='event', window='7d',"
        f" reward={_EVENT_METRICS})"
    )
    rows = {
        command: measure_command(command, 1),
        "twelve metrics": measure_script(f"import banditstats as bs; print({call})", 1),
    }
    return pd.DataFrame(rows).T
