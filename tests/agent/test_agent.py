"""Selection and updates: agreement with the simulator, delayed rewards, invalid input and threads."""

import dataclasses
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import banditstats as bs
from banditstats.agent.context import IncrementalEncoder
from banditstats.stats.context_columns import normalize_columns
from banditstats.stats.features import FeatureEncoding
from tests.agent.helpers import create_agent, get_document, join_arms, run_agent
from tests.helpers import CLICK_RATES

STRATEGIES = [bs.UCB1(), bs.Exp3(0.2), bs.Thompson(0.05), bs.EpsilonGreedy(bs.InverseSqrtDecay())]


@pytest.mark.slow
@pytest.mark.parametrize("strategy", STRATEGIES, ids=str)
def test_decisions_equal_those_of_simulate_log(strategy):
    expected = bs.simulate_log(CLICK_RATES, strategy, horizon=500, rng=7)
    agent = bs.Agent(strategy, "ABC", rng=7)
    rows = []
    for reward in expected.reward:
        decision = agent.select()
        agent.update(decision, reward)
        rows.append(decision.row(reward))
    tolerance = 1e-3 if strategy.traits.has_probability_formula else 1e-12
    pd.testing.assert_frame_equal(pd.DataFrame(rows), expected, atol=tolerance)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("strategy", "reward_scale"),
    [*((strategy, 1) for strategy in STRATEGIES), (bs.Thompson(), 12.5)],
    ids=str,
)
def test_restored_agent_continues_identically(strategy, reward_scale):
    original = bs.Agent(strategy, "ABC", rng=1)
    run_agent(original, 60, reward_scale)
    pending = original.select()
    restored = bs.Agent.from_json(original.to_json())
    original.update(pending.id, reward_scale)
    restored.update(pending.id, reward_scale)
    assert run_agent(restored, 60, reward_scale) == run_agent(original, 60, reward_scale)
    assert restored.to_json() == original.to_json()


def test_ucb1_selects_each_arm_once_while_rewards_are_pending():
    assert sorted(join_arms(create_agent(bs.UCB1()).select_many(3))) == ["A", "B", "C"]


def test_state_does_not_depend_on_the_order_of_delayed_rewards():
    def run_with_delay(order_decisions):
        agent = create_agent(bs.UCB1())
        for decision in order_decisions(agent.select_many(9)):
            agent.update(decision, decision.arm == "B")
        return agent

    in_order = run_with_delay(list)
    assert run_with_delay(reversed).to_json() == in_order.to_json()
    np.testing.assert_allclose(in_order.scores(), bs.UCB1().scores([0, 1, 0], [3, 3, 3]))


@pytest.mark.parametrize("reward", [math.nan, math.inf, "1", None, 5])
def test_invalid_reward_leaves_state_unchanged(reward):
    agent = create_agent(bs.Exp3(0.2))
    decision = agent.select()
    before = agent.to_json()
    with pytest.raises(bs.InputError, match="reward"):
        agent.update(decision, reward)
    assert agent.to_json() == before


@pytest.mark.parametrize(
    ("case", "message"), [("updated", "not pending"), ("label", "integer id"), ("other_arm", "not 'Z'")]
)
def test_invalid_decision_leaves_state_unchanged(case, message):
    agent = create_agent(bs.Exp3(0.2))
    decisions = {
        "updated": run_agent(agent, 1)[0],
        "label": "A",
        "other_arm": dataclasses.replace(agent.select(), arm="Z"),
    }
    before = agent.to_json()
    with pytest.raises(bs.InputError, match=message):
        agent.update(decisions[case], 1)
    assert agent.to_json() == before


@pytest.mark.parametrize(
    ("strategy", "call", "message"),
    [
        (bs.Exp3(), lambda agent: agent.observe("A", 0.5), "propensity"),
        (bs.Thompson(), lambda agent: agent.observe("A", 250.5, 10), "sd="),
        (bs.UCB1(), lambda agent: agent.observe("Z", 1), "Unknown arm"),
        (bs.UCB1(), lambda agent: agent.select(available=[]), "one arm or more"),
        (bs.UCB1(), lambda agent: agent.add_arm("A"), "Two arms"),
        (bs.Thompson(0.3), lambda agent: agent.add_arm("D"), "floor"),
    ],
)
def test_invalid_call_leaves_state_unchanged(strategy, call, message):
    agent = create_agent(strategy)
    before = agent.to_json()
    with pytest.raises(bs.InputError, match=message):
        call(agent)
    assert agent.to_json() == before


def test_first_real_reward_warns_at_the_call_site():
    agent = create_agent(bs.Thompson())
    run_agent(agent, 5)
    with pytest.warns(UserWarning, match='rewards="real"') as caught:
        agent.update(agent.select(), 2)
    assert caught[0].filename == __file__


def test_binary_agent_rejects_a_real_reward():
    agent = create_agent(bs.Thompson(), rewards="binary")
    run_agent(agent, 5)
    with pytest.raises(bs.InputError, match="Pass 0 or 1"):
        agent.update(agent.select(), 2)


def test_real_agent_starts_with_the_real_reward_model():
    assert not get_document(create_agent(bs.Thompson(), rewards="real"))["binary"]


@pytest.mark.slow
@given(
    st.lists(st.tuples(st.none() | st.floats(-1e30, 1e30), st.none() | st.sampled_from("xyz")), min_size=1)
)
def test_row_encoding_equals_table_encoding(rows):
    columns = normalize_columns(pd.DataFrame(rows, columns=["number", "category"]))
    encoder = IncrementalEncoder(FeatureEncoding.from_columns(columns))
    contexts = [encoder.parse({"number": number, "category": category}) for number, category in rows]
    encoded_rows = [encoder.encode(context) for context in contexts]
    np.testing.assert_allclose(encoded_rows, encoder.features.encode(columns, len(rows)))


@pytest.mark.slow
def test_concurrent_calls_lose_no_decision_or_reward():
    agent = bs.Agent(bs.Thompson(0.05), "ABC", rng=1)

    def serve_requests(thread_index):
        agent.add_arm(f"thread {thread_index}")
        decisions = [agent.select() for _ in range(500)]
        for decision in decisions:
            agent.update(decision, 1)
        agent.remove_arm(f"thread {thread_index}")
        return decisions

    with ThreadPoolExecutor(4) as pool:
        decisions = [*batch for batch in pool.map(serve_requests, range(4))]
    expected_totals = [sum(decision.arm == arm for decision in decisions) for arm in "ABC"]
    assert sorted(decision.step for decision in decisions) == list(range(2_000))
    assert get_document(agent)["by_arm"]["total"] == expected_totals
    assert agent.list_pending() == []
