"""No output overwrites an input or another output, and failures to write are reported."""

import json
import os
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import banditstats as bs
from banditstats.cli import main
from tests.cli.helpers import run_process
from tests.helpers import simulate_ab_log

SMALL_STUDY = "--strategy UCB1 --horizon 20 --repetitions 8"
OVERWRITE_MESSAGE = "would overwrite the input file"


def write_records(table, path):
    table.to_json(path, orient="records", lines=True)


def read_directory():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def input_files(working_directory):
    Path("logs").mkdir()
    write_records(simulate_ab_log(rows=200), "log.json")
    simulate_ab_log(rows=200).to_csv("logs/log.csv", index=False)
    write_records(pd.DataFrame({"A": [0, 1] * 15, "B": [1, 1] * 15}), "table.json")
    study = (
        'environment = "RewardTable(\'table.json\')"\nstrategies = ["UCB1"]\nhorizon = 20\nrepetitions = 8'
    )
    Path("study.toml").write_text(study)
    Path("symlink.json").symlink_to("log.json")
    Path("hardlink.json").hardlink_to("log.json")
    Path("reports").mkdir()
    Path("reports/study.html").symlink_to("../study.toml")


@pytest.mark.parametrize(
    "command_line",
    [
        f"simulate --environment \"RewardTable('table.json')\" {SMALL_STUDY} --out table.json",
        f"simulate --environment \"RewardTable('tab*.json')\" {SMALL_STUDY} --out table.json",
        f"simulate --environment \"Contextual('log.json', ['reward', 'time'], 1)\" {SMALL_STUDY}"
        " --out log.json",
        "simulate study.toml --out table.json",
        "simulate study.toml --out-dir reports",
        "analyze log.json --out symlink.json",
        "analyze log.json --out hardlink.json",
        "analyze logs --allocation logs/log.csv",
        "analyze log.json --allocation new.csv --out log.json",
        "analyze logs --events log.json --out log.json",
        "plan --log log.json --lift 0.1 --out hardlink.json",
        "audit logs --strategy ucb1 --population table.json --save-log table.json",
        "parity --r-file table.json --strategy ucb1 --out table.json",
        "parity --runs 'tab*.json' --strategy ucb1 --arms 0.1,0.2 --out table.json",
        "runs log.json --out hardlink.json",
    ],
)
@pytest.mark.slow
def test_command_rejects_output_that_is_an_input(command_line, capsys):
    files_before = read_directory()
    assert main(shlex.split(command_line)) == 2
    assert OVERWRITE_MESSAGE in capsys.readouterr().err
    assert read_directory() == files_before


@pytest.mark.parametrize(
    "command_line",
    [
        "analyze logs --out r.json --out logs/../r.json",
        "analyze logs --allocation hardlink.json --out symlink.json",
        "simulate study.toml --out-dir new --out new/study.pdf",
    ],
)
def test_command_rejects_two_outputs_on_one_file(command_line, capsys):
    assert main(shlex.split(command_line)) == 2
    assert "are the same file" in capsys.readouterr().err


def test_report_in_log_directory_can_be_replaced():
    main(["analyze", "logs", "--out", "logs/report.json"])
    assert main(["analyze", "logs", "--out", "logs/report.json", "--control", "B"]) == 0
    assert json.loads(Path("logs/report.json").read_text())["settings"]["control"] == "B"


@pytest.mark.slow
def test_command_rejects_output_that_is_standard_input():
    with open("logs/log.csv") as log_file:
        process = run_process("analyze", "-", "--allocation", "logs/log.csv", stdin=log_file)
    assert OVERWRITE_MESSAGE in process.stderr


def test_command_rejects_output_that_is_a_write_ahead_log(capsys):
    with closing(sqlite3.connect("log.db")) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        simulate_ab_log(rows=200).to_sql("log", connection, index=False)
        assert main(["analyze", "log.db", "--allocation", "log.db-wal"]) == 2
    assert OVERWRITE_MESSAGE in capsys.readouterr().err


@pytest.mark.parametrize(
    ("compute_result", "output_name"),
    [
        (lambda: bs.analyze("log.json"), "hardlink.json"),
        (lambda: bs.simulate(bs.RewardTable("table.json"), [bs.UCB1()], horizon=20), "table.json"),
        (
            lambda: bs.sweep(
                bs.RewardTable("table.json"), bs.UCB1(), parameter="c", values=[1, 2], horizon=20
            ),
            "table.json",
        ),
        (lambda: bs.run_study_file("study.toml").result, "reports/study.html"),
    ],
    ids=["hard link", "simulate", "sweep", "study file"],
)
@pytest.mark.slow
def test_write_report_rejects_input_after_change_of_directory(compute_result, output_name, tmp_path):
    result = compute_result()
    os.chdir("logs")
    with pytest.raises(bs.InputError, match=OVERWRITE_MESSAGE):
        bs.write_report(result, tmp_path / output_name)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("arguments", [["analyze", "A=1/10", "B=2/10"], ["--version"]])
@pytest.mark.slow
def test_full_standard_output_gives_one_error_line(arguments, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with open("/dev/full", "w") as full_device:
        process = run_process(*arguments, stdout=full_device)
    assert process.stderr == "Error: Cannot write to standard output: No space left on device.\n"
    assert process.returncode == 2


@pytest.mark.parametrize("label", ["=1+1", "@SUM(A1)", "+cmd", "-2+3"])
@pytest.mark.slow
def test_saved_log_has_no_formulas(label):
    log = bs.simulate_log(bs.Bernoulli({label: 0.3, "B": 0.5}), bs.Thompson(floor=0.2), horizon=200, rng=0)
    log[["time", "arm", "reward"]].assign(**{"=note": "=2+2"}).to_csv("audited.csv", index=False)
    main(shlex.split("audit audited.csv --strategy Thompson(floor=0.2) --context =note --save-log saved.csv"))
    saved_log = pd.read_csv("saved.csv")
    assert set(saved_log.arm) == {f"'{label}", "B"}
    assert set(saved_log["'=note"]) == {"'=2+2"}
    assert f"propensity_'{label}" in saved_log
    assert bs.evaluate("saved.csv", "uniform").n == 200


@pytest.mark.slow
def test_saved_log_escapes_agent_names():
    log = bs.simulate_log(bs.Bernoulli([0.3, 0.5]), bs.Thompson(floor=0.2), horizon=200, rng=0)
    decisions = log[["time", "arm", "reward"]]
    pd.concat([decisions.assign(server="=1+1"), decisions.assign(server="B")]).to_csv(
        "agents.csv", index=False
    )
    main(shlex.split("audit agents.csv --strategy Thompson(floor=0.2) --agent server --save-log saved.csv"))
    assert set(pd.read_csv("saved.csv").agent) == {"'=1+1", "B"}
