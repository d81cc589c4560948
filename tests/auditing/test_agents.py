"""Logs that hold several agents."""

import json

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.cli import main
from tests.auditing.programs import create_ucb_policy, simulate_policy

pytestmark = pytest.mark.slow

EXPECTED_STATUSES = {"default": "agrees", "wide": "differs"}


@pytest.fixture(scope="module")
def log():
    """Two agents with three runs each, in the columns that R's contextual package writes."""
    runs = [
        simulate_policy(create_ucb_policy(c), step_count=200, seed=run).assign(
            agent=agent, sim=run, t=range(1, 201)
        )
        for agent, c in (("default", 2**0.5), ("wide", 2))
        for run in range(3)
    ]
    return pd.concat(runs, ignore_index=True).rename(columns={"arm": "choice"})


def get_statuses(result):
    return {agent: result[agent].status for agent in result}


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda log: log, id="by_agent"),
        pytest.param(lambda log: log.sort_values(["t", "sim"]), id="interleaved"),
        pytest.param(lambda log: log.drop(columns="t"), id="no_steps"),
        pytest.param(lambda log: log[log.sim == 0].drop(columns="sim"), id="one_run"),
        pytest.param(lambda log: log.rename(columns={"agent": "algorithm"}), id="other_name"),
    ],
)
def test_each_agent_is_audited_separately(log, transform):
    assert get_statuses(bs.audit(transform(log), bs.UCB1())) == EXPECTED_STATUSES


def test_agents_with_labels_like_arms_are_not_read_as_arms(log):
    result = bs.audit(log.replace({"default": "A", "wide": "B"}), bs.UCB1())
    assert get_statuses(result) == {"A": "agrees", "B": "differs"}


def test_each_agent_can_have_its_own_strategy(log):
    assert bs.audit(log, {"default": "ucb1", "wide": bs.UCB1(2)}).status == "agrees"


def test_combined_log_keeps_the_agent_of_each_row(log):
    result = bs.audit(log, bs.UCB1())
    assert result.log.agent.sort_index().tolist() == log.agent.tolist()


def test_command_saves_the_log_of_every_agent(log, tmp_path):
    source_path = tmp_path / "log.csv"
    saved_path = tmp_path / "saved.csv"
    rows = log[log.agent == "default"]
    pd.concat([rows, rows.assign(agent="copy")]).to_csv(source_path, index=False)
    main(["audit", str(source_path), "--strategy", "ucb1", "--save-log", str(saved_path)])
    assert pd.read_csv(saved_path).agent.value_counts().to_dict() == {"copy": 600, "default": 600}


def test_json_has_each_audit(log, tmp_path):
    path = bs.write_report(bs.audit(log, bs.UCB1()), tmp_path / "audit.json")
    audits = json.loads(path.read_text())["audits"]
    assert {agent: audit["status"] for agent, audit in audits.items()} == EXPECTED_STATUSES


def test_plot_shows_the_agent_that_differs(log):
    legend = bs.audit(log, bs.UCB1()).plot().get_legend()
    assert "First impossible decision" in [text.get_text().replace("\n", " ") for text in legend.get_texts()]


@pytest.mark.parametrize(
    "labels", ["Firefox", ["Firefox", "Safari"] * 150, [f"Browser {index}" for index in range(300)], None]
)
def test_agent_column_that_describes_one_sequence_does_not_split_it(labels):
    log = simulate_policy(create_ucb_policy(), step_count=300).assign(agent=labels)
    assert bs.audit(log, bs.UCB1()).n == 300


def test_ambiguous_agent_column_is_named_after_a_mismatch(log):
    interleaved = log[log.sim == 0].sort_values("t").assign(t=np.arange(400))
    with pytest.raises(bs.InputError, match="Pass agent='agent'"):
        bs.audit(interleaved, bs.UCB1())


def test_agent_column_with_an_unknown_name_can_be_named(log):
    result = bs.audit(log.rename(columns={"agent": "bot"}), bs.UCB1(), agent="bot")
    assert get_statuses(result) == EXPECTED_STATUSES


@pytest.mark.parametrize(
    ("transform", "options", "message"),
    [
        (lambda log: log.rename(columns={"agent": "bot"}), {}, "start again at decision 601"),
        (lambda log: log.assign(agent=log.agent.where(log.index != 4)), {"agent": "agent"}, "Decision 5 "),
        (lambda log: log, {"strategy": {"default": "ucb1"}}, "no entry for the agent 'wide'"),
    ],
)
def test_invalid_agents_are_rejected(log, transform, options, message):
    with pytest.raises(bs.InputError, match=message):
        bs.audit(transform(log), **{"strategy": bs.UCB1()} | options)
