"""Metrics on events on the command line, and in the command and the call that reproduce a report."""

import datetime
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.cli import main
from banditstats.options.event_syntax import parse_event_tables
from banditstats.reporting.reproduction import build_reproduction_command

UNIT_COUNT = 400
START = pd.Timestamp("2026-03-01")
OPTIONS = {
    "event": "event",
    "reward": {
        "order": bs.Funnel(["view", "cart"], table="views"),
        "order value": bs.Ratio("revenue", bs.Count(table="orders"), window="5d"),
    },
    "guardrails": {bs.Conversion("view", window=("1d", "2d"), table="views"): 0.5},
    "covariates": [bs.Mean("revenue", window="-3d")],
    "window": (datetime.timedelta(0), datetime.timedelta(days=4)),
    "as_of": datetime.datetime(2026, 3, 9, 12),
}


@pytest.fixture
def tables():
    rng = np.random.default_rng(0)

    def draw_rows(user_ids, first_day, last_day):
        offsets = pd.to_timedelta(rng.uniform(first_day, last_day, len(user_ids)), unit="D").round("s")
        return pd.DataFrame({"user_id": user_ids, "time": START + offsets})

    log = draw_rows(np.arange(UNIT_COUNT), 0, 2).assign(arm=rng.choice(["A", "B"], UNIT_COUNT))
    orders = draw_rows(rng.integers(UNIT_COUNT, size=900), -4, 10)
    views = draw_rows(rng.integers(UNIT_COUNT, size=2_000), -4, 10)
    tables = {
        "log": log,
        "orders": orders.assign(revenue=rng.integers(1, 50, len(orders))),
        "views": views.assign(event=rng.choice(["view", "cart"], len(views))),
    }
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    return tables


@pytest.mark.slow
def test_command_reproduces_analysis_of_named_tables(tables, capsys):
    result = bs.analyze("log.csv", events={"orders": Path("orders.csv"), "views": "views.csv"}, **OPTIONS)
    _, *arguments = shlex.split(build_reproduction_command("analyze", result.settings, result.origin))
    assert "orders=orders.csv" in arguments
    assert main([*arguments, "--json"]) == 0
    actual = pd.DataFrame(json.loads(capsys.readouterr().out)["comparisons"])
    pd.testing.assert_frame_equal(actual, pd.DataFrame(result.to_dict()["comparisons"]))


@pytest.mark.slow
def test_python_call_reproduces_analysis_of_named_tables(tables):
    events = {"orders": tables["orders"], "views": ["views.csv"]}
    result = bs.analyze(tables["log"], events=events, **OPTIONS)
    source = build_reproduction_command("analyze", result.settings, result.origin)
    reproduced = eval(source, {"bs": bs, "log": tables["log"], "events": events})
    pd.testing.assert_frame_equal(reproduced.comparisons, result.comparisons)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["a.csv"], "a.csv"),
        (["a.csv", "logs/day=1/b.csv"], ["a.csv", "logs/day=1/b.csv"]),
        (["day=1"], "day=1"),
        (["day=*/a.csv"], "day=*/a.csv"),
        (["x=a.csv", "y=day=1", "x=b.csv"], {"x": ["a.csv", "b.csv"], "y": "day=1"}),
    ],
)
def test_events_argument_is_named_unless_it_is_an_existing_path(arguments, expected):
    Path("day=1").mkdir()
    Path("day=1/a.csv").touch()
    assert parse_event_tables(arguments) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--events orders=orders.csv --events views.csv", "'views.csv' has no name"),
        ("--events orders=orders.csv --allocation orders.csv", "orders.csv"),
        ("--events orders.csv --covariate 'Mean(revenue, window=7d)'", "does not look back"),
        ("--events orders.csv --reward revenue --window 8d,7d", "must end after it starts"),
    ],
)
def test_invalid_event_options_are_rejected(tables, options, message, capsys):
    assert main(["analyze", "log.csv", *shlex.split(options)]) == 2
    assert message in capsys.readouterr().err


def test_table_name_without_a_command_line_form_gives_python_call():
    source = build_reproduction_command("analyze", {"events": {"a=b": [Path("a.csv")]}})
    assert source == "bs.analyze(events={'a=b': ['a.csv']})"
