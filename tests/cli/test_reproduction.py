"""The command or the Python call in a report reproduces its result."""

import json
import shlex

import pandas as pd
import pytest

import banditstats as bs
from banditstats.cli import main
from banditstats.reporting.blocks import Code
from banditstats.reporting.reproduction import build_reproduction_command
from banditstats.reporting.write import build_document, encode_json
from tests.cli.helpers import write_log
from tests.helpers import CLICK_RATES

pytestmark = pytest.mark.slow

TABLE_NAMES = ("summary", "curves", "comparisons", "arms", "estimates", "designs")
RESULT_FACTORIES = {
    "analyze": lambda: bs.analyze(
        "my log.csv",
        reward=["reward", "cost"],
        minimize=["cost"],
        control="-b",
        labels={"B": "-b"},
        split={"A": 1, "-b": 1},
        prior=(1, 2),
        time=False,
        margin=0.01,
        monitoring=True,
    ),
    "guardrails": lambda: bs.analyze(
        "my log.csv",
        reward={"the rate": "reward", "p90": bs.Quantile("cost", 0.9)},
        guardrails={"p90": 0.1, bs.Mean("cost", cap=0.9): 0.02},
        monitoring=9_000,
        lift_prior=(-0.01, 0.1),
    ),
    "simulate": lambda: bs.simulate(
        CLICK_RATES,
        {"it's mine": bs.EpsilonGreedy(bs.InverseSqrtDecay()), "UCB1": bs.UCB1()},
        horizon=300,
        ties="first",
        batch=5,
        checkpoints=[10, 25],
    ),
    "piecewise": lambda: bs.simulate(
        bs.Piecewise({0: CLICK_RATES, 50: CLICK_RATES}),
        [bs.UCB1(), bs.UCB1()],
        horizon=99,
        repetitions=9,
        checkpoints=7,
    ),
    "growth": lambda: bs.regret_growth(CLICK_RATES, [bs.UCB1()], max_horizon=4_000, repetitions=40),
    "sweep": lambda: bs.sweep(CLICK_RATES, bs.UCB1(), parameter="c", values=[0.1, 1], horizon=99),
    "evaluate": lambda: bs.evaluate("my log.csv", {"A": 0.25, "B": 0.75}, confidence_level=0.9),
    "replay": lambda: bs.replay("my log.csv", [bs.Thompson(0.1)], repetitions=8, rejection_level=0.3),
    "plan": lambda: bs.plan(0.2, lift=0.5, repetitions=10),
    "plan from log": lambda: bs.plan(
        log="my log.csv", reward=bs.Ratio("reward", "cost"), lift=0.1, split=[2, 1], daily=900
    ),
}


@pytest.fixture(autouse=True)
def log_file(working_directory):
    write_log("my log.csv", row_count=4_000)


def run_for_json(command_line, capsys):
    _, command_name, *arguments = shlex.split(command_line)
    assert main([command_name, "--json", *arguments]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("name", RESULT_FACTORIES)
def test_command_in_report_reproduces_result(name, capsys):
    result = RESULT_FACTORIES[name]()
    [command_line] = [block.text for block in build_document(result).blocks if isinstance(block, Code)]
    actual = run_for_json(command_line, capsys)
    expected = json.loads(encode_json(result))
    assert actual["headline"] == expected["headline"]
    for table_name in TABLE_NAMES:
        if isinstance(expected.get(table_name), list):
            pd.testing.assert_frame_equal(
                pd.DataFrame(actual[table_name]), pd.DataFrame(expected[table_name])
            )


@pytest.mark.parametrize(
    ("function_name", "compute_result"),
    [
        ("analyze", lambda: bs.analyze("odd.csv", labels={"x=1": "y,z"}, split={"y,z": 1, "a,b": 1})),
        ("analyze", lambda: bs.analyze("odd.csv", reward="reward", guardrails=["p=0.5"])),
        ("analyze", lambda: bs.analyze({"-a": (10, 100), "b,c=d": (20, 100)})),
        ("evaluate", lambda: bs.evaluate("odd.csv", "x=1", ordered=False)),
    ],
)
def test_command_reproduces_result_with_separators_in_labels(function_name, compute_result, capsys):
    log = pd.read_csv("my log.csv").replace({"A": "x=1", "B": "a,b"})
    log.rename(columns={"cost": "p=0.5"}).to_csv("odd.csv", index=False)
    result = compute_result()
    actual = run_for_json(build_reproduction_command(function_name, result.settings, result.origin), capsys)
    expected = json.loads(encode_json(result))
    assert actual | {"settings": None} == expected | {"settings": None}


@pytest.mark.parametrize(
    "options",
    [
        {"reward": ["reward", bs.Ratio("reward", "cost")], "guardrails": ["cost"], "minimize": ["cost"]},
        {"reward": {"the rate": "reward"}, "guardrails": {bs.Mean("cost", cap=0.9): 0.02}},
    ],
    ids=["lists", "dicts"],
)
def test_python_call_reproduces_analysis_of_in_memory_table(options):
    log = pd.read_csv("my log.csv")
    result = bs.analyze(log, **options)
    source = build_reproduction_command("analyze", result.settings, result.origin)
    assert eval(source, {"bs": bs, "log": log}).to_dict() == result.to_dict()


@pytest.mark.parametrize(
    ("function_name", "settings", "expected"),
    [
        (
            "simulate",
            {"environment": "Mine({'Mean(x)': 0.1})"},
            "bs.simulate(environment=Mine({'Mean(x)': 0.1}))",
        ),
        (
            "simulate",
            {"environment": "Bernoulli([0, 1])", "strategies": {"a": "Mine(LinearDecay())"}},
            "bs.simulate(environment=bs.Bernoulli([0, 1]), strategies={'a': Mine(bs.LinearDecay())})",
        ),
        ("study_from_runs", {"environment": "Mine()"}, "bs.study_from_runs(means=Mine())"),
        ("simulate", {"compiled": False, "batch": 1}, "bs.simulate(compiled=False)"),
    ],
    ids=["call in a label", "custom strategy", "other keyword", "keyword without a flag"],
)
def test_unrepresentable_settings_give_python_call(function_name, settings, expected):
    assert build_reproduction_command(function_name, settings) == expected


@pytest.mark.parametrize(
    ("function_name", "is_flag_expected"), [("simulate", False), ("audit", True), ("check_parity", True)]
)
def test_random_ties_are_omitted_only_where_they_are_the_default(function_name, is_flag_expected):
    command_line = build_reproduction_command(function_name, {"ties": "random"})
    assert ("--ties random" in command_line) == is_flag_expected
