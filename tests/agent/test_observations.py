"""`Agent.observe` and `Agent.from_log`."""

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from tests.agent.helpers import compute_reward, create_agent, get_document, join_arms, run_agent

REVENUE = pd.DataFrame({"arm": ["A", "B"] * 500, "reward": [20.0] * 100 + [0.0] * 3 + [np.nan] * 897})
TOTALS = pd.DataFrame({"arm": ["A", "B"] * 10, "impressions": 50, "clicks": [2.0] * 12 + [np.nan] * 8})
TOTALS_OPTIONS = {"reward": "clicks", "count": "impressions"}


@pytest.mark.parametrize(("log", "options"), [(REVENUE, {}), (TOTALS, TOTALS_OPTIONS)])
def test_empty_rewards_are_rejected_without_missing(log, options):
    with pytest.raises(bs.InputError, match="missing="):
        bs.Agent.from_log(bs.UCB1(), log, compiled=False, **options)


@pytest.mark.parametrize(
    ("log", "options", "missing", "expected_pulls"),
    [
        (REVENUE, {}, "zero", 1_000),
        (REVENUE, {}, "drop", 103),
        (TOTALS, TOTALS_OPTIONS, "zero", 1_000),
        (TOTALS, TOTALS_OPTIONS, "drop", 600),
    ],
)
def test_missing_selects_the_rows_to_learn_from(log, options, missing, expected_pulls):
    agent = bs.Agent.from_log(bs.UCB1(), log, missing=missing, compiled=False, **options)
    assert get_document(agent)["overall"]["pulls"] == expected_pulls


@pytest.mark.slow
@pytest.mark.parametrize("strategy", [bs.UCB1(), bs.Thompson(0.05), bs.Exp3(0.2)], ids=str)
def test_from_log_reproduces_the_agent_that_wrote_the_log(strategy, tmp_path):
    original = bs.Agent(strategy, "ABC", rng=1)
    log = pd.DataFrame([decision.row(compute_reward(decision)) for decision in run_agent(original, 200)])
    log.sample(frac=1, random_state=0).to_csv(tmp_path / "log.csv", sep=";", index=False)
    rebuilt = bs.Agent.from_log(strategy, tmp_path / "log.csv", rng=1, compiled=False)
    np.testing.assert_allclose(rebuilt.probabilities(), original.probabilities())
    assert join_arms(run_agent(rebuilt, 20)) == join_arms(run_agent(original, 20))


def test_from_log_reads_counts_by_arm():
    agent = bs.Agent.from_log(bs.UCB1(), {"A": (120, 1000), "B": (150, 900)}, compiled=False)
    np.testing.assert_allclose(agent.scores(), bs.UCB1().scores([0.12, 150 / 900], [1000, 900]))


def observe_total(agent, arm, rewards):
    agent.observe(arm, rewards.sum(), len(rewards), sd=rewards.std(ddof=1))


def observe_each_reward(agent, arm, rewards):
    for reward in rewards:
        agent.observe(arm, reward)


@pytest.mark.parametrize("observe_rewards", [observe_total, observe_each_reward])
def test_observe_keeps_the_variance_of_rewards_with_a_large_mean(observe_rewards):
    mean = 1e6
    rewards = np.random.default_rng(0).normal(mean, 3, (2, 50))
    agent = create_agent(bs.UCB1Normal(), "AB")
    observe_rewards(agent, "A", rewards[0])
    observe_rewards(agent, "B", rewards[1])
    expected = rewards.mean(axis=1) + np.sqrt(16 * rewards.var(axis=1, ddof=1) * np.log(100) / 50)
    np.testing.assert_allclose(agent.scores() - mean, expected - mean, rtol=1e-6)
