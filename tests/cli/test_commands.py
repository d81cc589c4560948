"""Error messages, example commands, logging and start-up imports."""

import logging
import os
import shlex
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from banditstats.cli import main
from banditstats.cli.parser import parse_arguments
from banditstats.cli.streams import log_to_stderr
from banditstats.options.commands import COMMANDS
from tests.cli.helpers import run_process, write_log


@pytest.fixture(autouse=True)
def input_files(working_directory):
    write_log("my log.csv", row_count=4_000)
    Path("empty.csv").touch()
    Path("typo.toml").write_text(
        'environment = "Bernoulli([0.1, 0.2])"\nstrategies = ["UCB1"]\nhorizn = 100\n'
    )
    Path("malformed.toml").write_text("horizon = = 1")


def test_allocation_file_respects_floor():
    assert main(["analyze", "my log.csv", "--allocation", "next.csv", "--floor", "0.1"]) == 0
    assert list(pd.read_csv("next.csv").share) == pytest.approx([0.1, 0.9])


def test_allocation_does_not_replace_named_pipe():
    os.mkfifo("pipe")
    assert main(["analyze", "my log.csv", "--allocation", "pipe"]) == 2
    assert Path("pipe").is_fifo()


def test_allocation_expands_home_directory_and_escapes_formulas(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert main(["analyze", "my log.csv", "--label", "B==1+1", "--allocation", "~/next.csv"]) == 0
    assert list(pd.read_csv("home/next.csv").arm) == ["'=1+1", "A"]


@pytest.mark.parametrize(("arguments", "expected_text"), [([], "Exp3(gamma=0.05)"), (["kl-ucb"], "Garivier")])
def test_strategies_prints_signatures_and_descriptions(arguments, expected_text, capsys):
    assert main(["strategies", *arguments]) == 0
    assert expected_text in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("analyze 'my log.csv' --reward rewrd", "Did you mean 'reward'"),
        ("analyze 'my log.csv' --arm cost --reward arm", "not numbers"),
        ("analyze empty.csv", "empty"),
        ("analyze nowhere.csv", "No log file"),
        ("analyze 'my log.csv' --out report.docx", ".html"),
        ("analyze 'my log.csv' --out empty.csv/report.json", "Cannot write"),
        ("analyze 'my log.csv' --allocation 'my log.csv'", "would overwrite the input file"),
        ("analyze 'my log.csv' --allocation r.json --out r.json", "are the same file"),
        ("simulate --arms 0.1,0.2 --strategy 'EpsilonGreedy(2)'", "epsilon must be"),
        ("simulate --arms 0.1", "2 to 1,000 arms"),
        ("simulate", "--arms"),
        ("simulate --arms 0.1,0.2 --horizon 50 --checkpoints 10,60", "checkpoint"),
        ("simulate --arms 0.1,0.2 --horizon long", "--horizon: cannot parse 'long'"),
        ("simulate typo.toml", "typo.toml: Unknown key 'horizn'. Did you mean 'horizon'?"),
        ("simulate malformed.toml", "line 1"),
        ("simulate nowhere.toml", "No such file"),
        ("plan --base-rate 5 --lift 0.1", "base_rate"),
    ],
)
def test_invalid_input_gives_one_error_line_and_status_2(command_line, message, capsys):
    assert main(shlex.split(command_line)) == 2
    stdout, stderr = capsys.readouterr()
    assert stdout == ""
    assert stderr.count("\n") == 1
    assert message in stderr


@pytest.mark.parametrize(
    ("log_text", "options"),
    [
        ("arm,variant,reward\n" + "x,p,1\ny,q,0\n" * 3, []),
        ("day,arm,visitors,converted\n1,A,900,90\n1,B,900,95\n", []),
        ("arm,reward\nA,1\nB,0\na,1\n", ["--json"]),
        ("arm,reward\nA,1\nB,0\n", ["--reward", "rewrd"]),
    ],
    ids=["two arm columns", "counts", "labels differ in case", "mistyped column"],
)
def test_example_command_in_error_succeeds(log_text, options, capsys):
    Path("a log.csv").write_text(log_text)
    assert main(["analyze", "a log.csv", *options]) == 2
    _, separator, example = capsys.readouterr().err.partition("For example: banditstats")
    assert separator
    assert main(shlex.split(example)) == 0


@pytest.mark.parametrize(
    ("log_text", "options"),
    [
        ("arm,note\nA,x\nB,y\n", []),
        ("shop,page,reward\n" + "x,p,1\ny,q,0\n" * 3, []),
        ("arm,reward,cost\nA,1,2\nB,0,3\n", ["--reward", "cost", "--reward", "rewrd"]),
    ],
    ids=["placeholder", "arbitrary column", "repeated option"],
)
def test_implausible_example_is_omitted(log_text, options, capsys):
    Path("other.csv").write_text(log_text)
    assert main(["analyze", "other.csv", *options]) == 2
    assert "For example" not in capsys.readouterr().err


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_command_accepts_verbose(command):
    arguments = [command.name, "--verbose"]
    arguments += [f"--{option.name}=x" for option in command.iterate_options() if option.is_required]
    if command.positional:
        arguments.append("log.csv")
    assert parse_arguments(arguments).options["verbose"] is True


def test_verbose_logs_to_stderr_and_leaves_stdout_unchanged(capsys):
    main(["analyze", "my log.csv", "--verbose"])
    verbose_output = capsys.readouterr()
    main(["analyze", "my log.csv"])
    default_output = capsys.readouterr()
    assert " banditstats.data." in verbose_output.err
    assert default_output.err == ""
    assert verbose_output.out == default_output.out


def test_log_records_have_control_characters_escaped(capsys):
    with log_to_stderr(is_enabled=True):
        logging.getLogger("banditstats.data").debug("SELECT %s", "\x1b[2J")
    assert capsys.readouterr().err.endswith("banditstats.data: SELECT \\x1b[2J\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command_line", "unneeded_modules"),
    [
        ("analyze --help", {"numpy", "logging"}),
        ("analyze 'my log.csv' --json", {"matplotlib", "pandas", "numba"}),
        ("analyze 'my log.csv' --out report.html", {"numba"}),
    ],
)
def test_command_does_not_import_unneeded_modules(command_line, unneeded_modules):
    process = run_process(
        *shlex.split(command_line), python_options=["-X", "importtime"], stdout=subprocess.DEVNULL
    )
    imported_packages = {
        line.rpartition("|")[2].strip().partition(".")[0] for line in process.stderr.splitlines()
    }
    assert process.returncode == 0
    assert "banditstats" in imported_packages
    assert imported_packages & unneeded_modules == set()
