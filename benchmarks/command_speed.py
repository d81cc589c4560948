"""The time and peak memory of each command, and the time of the same work as a warm Python call."""

import functools
from collections.abc import Callable

import numpy as np
import pandas as pd

import banditstats as bs
from benchmarks import personalising
from benchmarks.engine_speed import CLICK_RATES, measure_seconds
from benchmarks.processes import measure_command, measure_script, write_query

_ARMS_OPTION = "--arms 0.02,0.05,0.08"
# A ramp from an even split to 8% for two arms, over 28 days, with times and the chosen arm's propensity.
_RAMP_QUERY = """
SELECT TIMESTAMP '2026-01-01' + to_milliseconds((i * 2.4e9 / {row_count})::BIGINT) AS timestamp,
       ['A', 'B', 'C'][k] AS arm, (random() < 0.05 + 0.001 * k)::INT AS reward,
       round([p, p, 1 - 2 * p][k], 6) AS propensity
FROM (SELECT i, p, 1 + (u > p)::INT + (u > 2 * p)::INT AS k
      FROM (SELECT i, 1 / 3 - i / {row_count} / 4 AS p, random() AS u FROM range({row_count}) t(i)))
"""
_SCAN_QUERY = "SELECT arm, avg(reward), avg(propensity), max(timestamp) FROM '{file_name}' GROUP BY 1"


def _measure_command_and_call(arguments: str, call: Callable[[], object]) -> dict[str, float]:
    return measure_command(arguments, 2) | {"Python call": measure_seconds(call, 2)}


def time_commands() -> pd.DataFrame:
    """Small inputs. A cold run has no compiled kernel in its cache."""
    write_query(_RAMP_QUERY.format(row_count=10_000), "10k.csv")
    commands = [
        "--help",
        "strategies",
        "analyze 10k.csv",
        "analyze 10k.csv --out a.html --out a.pdf",
        "evaluate 10k.csv --policy uniform",
        "replay 10k.csv --strategy thompson",
        "plan --base-rate 0.05 --lift 0.1",
        "plan --base-rate 0.05 --lift 0.1 --repetitions 0",
        f"simulate {_ARMS_OPTION}",
        f"simulate {_ARMS_OPTION} --strategy ucb1 --horizon 1e6 --repetitions 1000",
        f"growth {_ARMS_OPTION} --strategy EpsilonGreedy --strategy UCB1 --rng 1",
        "demo",
        "parity --strategy ucb1",
        "parity",
    ]
    rows = {code: measure_script(code, 2) for code in ("import pandas", "import banditstats")}
    rows |= {command: measure_command(command, 2) for command in commands}
    for command in (f"simulate {_ARMS_OPTION}", "demo"):
        rows[f"{command} (cold)"] = measure_command(command, 1, is_cold=True)
    return pd.DataFrame(rows).T


def time_adaptive_logs() -> pd.DataFrame:
    """Large logs with propensities. `scans` is the time over that of a bare DuckDB scan of the same file."""
    scan_seconds = {}
    for file_name, row_count in (("1m.csv", 10**6), ("10m.csv", 10**7)):
        write_query(_RAMP_QUERY.format(row_count=row_count), file_name)
        code = f"import duckdb; duckdb.sql({_SCAN_QUERY.format(file_name=file_name)!r}).fetchall()"
        scan_seconds[file_name] = measure_script(code)["seconds"]
    calls = {
        "analyze 1m.csv --json": lambda: bs.analyze("1m.csv").to_dict(),
        "analyze 10m.csv --json": lambda: bs.analyze("10m.csv").to_dict(),
        "evaluate 10m.csv --policy uniform --json": lambda: bs.evaluate("10m.csv", "uniform"),
        "replay 1m.csv --strategy thompson --json": lambda: bs.replay("1m.csv", bs.Thompson()),
    }
    rows = {command: _measure_command_and_call(command, call) for command, call in calls.items()}
    for command, row in rows.items():
        row["scans"] = row["seconds"] / scan_seconds[command.split()[1]]
    return pd.DataFrame(rows).T


def time_audits() -> pd.DataFrame:
    """`audit` of a strategy's own log, without its propensities."""
    rows = {}
    for strategy in (bs.UCB1(), bs.EpsilonGreedy(), bs.Exp3(), bs.Thompson()):
        log = bs.simulate_log(bs.Bernoulli(CLICK_RATES), strategy, horizon=10**6, rng=0)
        for step_count in (10**4, 10**6):
            log[["time", "arm", "reward"]][:step_count].to_csv("decisions.csv", index=False)
            rows[strategy.label, step_count] = _measure_command_and_call(
                f"audit decisions.csv --strategy '{strategy!r}'",
                functools.partial(bs.audit, "decisions.csv", strategy),
            )
    return pd.DataFrame(rows).T


def time_personalisation() -> pd.DataFrame:
    """`personalise` on three arms and 20 context columns."""
    rng = np.random.default_rng(0)
    rows = {}
    for row_count in (10**4, 10**6):
        noise_columns = {f"x{index}": rng.normal(size=row_count).round(4) for index in range(16)}
        log = personalising.simulate_log(personalising.Design(row_count=row_count, arm_count=3), "real", rng)
        log.assign(**noise_columns).to_csv("visitors.csv", index=False)
        context = [*personalising.CONTEXT_NAMES, *noise_columns]
        command = " --context ".join(["personalise visitors.csv", *context])
        rows[row_count] = _measure_command_and_call(
            command, functools.partial(bs.personalise, "visitors.csv", context)
        )
    return pd.DataFrame(rows).T


def time_external_runs() -> pd.DataFrame:
    """`study_from_runs` on a matrix of regret, with shape (step, repetition)."""
    rows = {}
    for horizon, repetitions in ((1_000, 30), (5_000, 200)):
        study = bs.simulate(
            bs.Bernoulli(CLICK_RATES),
            bs.UCB1(),
            horizon=horizon,
            repetitions=repetitions,
            checkpoints=horizon,
            rng=0,
        )
        pd.DataFrame(study.regret_of("UCB1")).add_prefix("V").to_csv("runs.csv", index=False)
        rows[f"{horizon:,} × {repetitions}"] = _measure_command_and_call(
            f"runs runs.csv {_ARMS_OPTION}",
            lambda: bs.study_from_runs("runs.csv", means=CLICK_RATES).summary,
        )
    return pd.DataFrame(rows).T
