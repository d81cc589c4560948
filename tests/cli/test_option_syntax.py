"""Option declarations, repeated options, and the round trip of values through a command line."""

import inspect
import json
import shlex

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.cli import main
from banditstats.cli.parser import parse_arguments
from banditstats.options.commands import COMMANDS, COMMANDS_BY_FUNCTION
from banditstats.options.invocation import format_command
from tests.cli.helpers import write_log

SPECIAL_TEXTS = [
    *("a,b", "x=0.1", "k=1,j=2", "-b", "--", 'it\'s "$HOME"'),
    *('{"a": 1}', '["a"]', '"a"', "a as b", "a\\"),
]


def format_and_parse(command_name, paths, settings):
    command_line = format_command(COMMANDS[command_name], paths, settings)
    command, options = parse_arguments(shlex.split(command_line)[1:])
    assert command.name == command_name
    return options


@pytest.mark.parametrize("text", SPECIAL_TEXTS)
@pytest.mark.parametrize(
    ("command_name", "build_settings"),
    [
        ("analyze", lambda text: {"labels": {text: text, "other": None}, "split": {text: 1, "B": 2}}),
        ("analyze", lambda text: {"control": text, "by": [text], "minimize": [text], "maximize": [text]}),
        ("evaluate", lambda text: {"policy": text, "context": [text], "sheet": [text]}),
        ("evaluate", lambda text: {"policy": {text: 1}}),
        ("personalise", lambda text: {"context": [text], "pre_treatment": [text], "cost": {text: 0.5}}),
        ("audit", lambda text: {"strategy": "UCB1()", "arms": [text, "B"], "repetition": text}),
    ],
)
def test_settings_round_trip(command_name, build_settings, text):
    settings = build_settings(text)
    assert format_and_parse(command_name, [text], settings) == {"log": [text], **settings}


@pytest.mark.parametrize("text", SPECIAL_TEXTS)
def test_means_round_trip(text):
    means = {text: 0.1, "B": 0.2}
    assert format_and_parse("runs", ["runs.csv"], {"means": means})["means"] == means


def test_random_labels_round_trip():
    rng = np.random.default_rng(0)
    labels = ["".join(rng.choice(list("a1,= \"'{}[]\\-\n"), rng.integers(1, 6))) for _ in range(300)]
    renames = dict(zip(labels, reversed(labels), strict=True))
    assert format_and_parse("analyze", ["log.csv"], {"labels": renames})["labels"] == renames


def test_labels_without_separators_use_short_form():
    settings = {"labels": {"A": "old"}, "split": {"old": 9, "B": 1}}
    command_line = format_command(COMMANDS["analyze"], ["log.csv"], settings)
    assert command_line == "banditstats analyze log.csv --label A=old --split old=9,B=1"


@pytest.mark.parametrize("function_name", COMMANDS_BY_FUNCTION)
def test_declared_defaults_equal_those_of_function(function_name):
    parameters = inspect.signature(getattr(bs, function_name)).parameters
    declared_defaults = {
        option.name: option.default
        for option in COMMANDS_BY_FUNCTION[function_name].iterate_options()
        if option.default is not None and option.name in parameters
    }
    assert declared_defaults == {name: parameters[name].default for name in declared_defaults}


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("analyze log.csv --arm cost --arm time", "--arm sets arm to 'time'"),
        ("analyze log.csv --time time --no-time", "takes one value"),
        ("analyze log.csv --cumulative --no-cumulative", "takes one value"),
        ("analyze log.csv --dayfirst --monthfirst", "takes one value"),
        ("analyze log.csv --monitoring 900 --monitoring", "takes one value"),
        ("analyze log.csv --allocation a.csv --allocation b.csv", "takes one value"),
        ("analyze log.csv --label A=x --label A=y", "maps 'A' to both"),
        ("analyze log.csv --split A=1,B=1,A=2", "'A' is given more than once"),
        ("personalise log.csv --context cost --cost A=1 --cost B=2", "takes one value"),
        ("simulate --arms 0.1,0.2 --environment Bernoulli([0.3,0.4])", "takes one value"),
        ("plan log.csv --lift 0.1 --reward reward --reward cost", "one reward"),
        ("evaluate log.csv --policy A --reward reward --reward cost", "one reward"),
    ],
)
def test_conflicting_repeated_option_is_rejected(command_line, message, capsys):
    write_log("log.csv", row_count=400)
    assert main(shlex.split(command_line)) == 2
    assert message in capsys.readouterr().err


def test_option_repeated_with_same_value_is_accepted():
    assert parse_arguments(["analyze", "log.csv", "--arm", "cost", "--arm", "cost"]).options["arm"] == "cost"


def test_bare_monitoring_flag_does_not_consume_path():
    assert parse_arguments(["analyze", "--monitoring", "log.csv"]).options == {
        "log": ["log.csv"],
        "monitoring": 1,
    }


def test_repeated_events_are_all_read(capsys):
    users = pd.DataFrame({"user_id": range(200), "arm": ["A", "B"] * 100})
    users.to_csv("users.csv", index=False)
    users[["user_id"]].assign(spend=users.user_id % 4 // 2).to_csv("first.csv", index=False)
    users[["user_id"]].assign(spend=10).to_csv("second.csv", index=False)
    main(shlex.split("analyze users.csv --events first.csv --events second.csv --reward spend --json"))
    assert [arm["mean"] for arm in json.loads(capsys.readouterr().out)["arms"]] == pytest.approx([10.5, 10.5])
