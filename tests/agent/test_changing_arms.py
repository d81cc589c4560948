"""Arms that are added, removed or unavailable."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import banditstats as bs
from tests.agent.helpers import create_agent, get_document, run_agent

STRATEGIES = [
    bs.UCB1(),
    bs.EpsilonGreedy(0.3),
    bs.Thompson(0.05),
    bs.Exp3(0.2),
    bs.GradientBandit(),
    bs.TsallisINF(),
    bs.SlidingWindowUCB(12),
    bs.DiscountedUCB(0.9),
    bs.TopTwoThompson(),
    bs.SuccessiveHalving(),
]
METHODS = [*["select"] * 3, *["update"] * 3, "add_arm", "remove_arm", "observe"]
# A method, and a number from which its arguments are derived.
CALL_SEQUENCES = st.lists(st.tuples(st.sampled_from(METHODS), st.integers(0, 99)), min_size=20, max_size=50)

LOG_LENGTH = 3_000
LOG_COUNT = 12
MAX_FALSE_WINNERS = 3  # at a rate of 5%, more have a probability of 0.2%


def select_and_check_probabilities(agent, unavailable):
    available = [arm for arm in agent.arms if arm not in unavailable]
    expected = agent.probabilities(available=available)
    decision = agent.select(available=available)
    assert list(decision.probabilities.values()) == pytest.approx(expected)
    assert sum(expected) == pytest.approx(1)
    assert decision.propensity > 0
    assert all(decision.probabilities[arm] == 0 for arm in unavailable)
    return decision


def apply_calls(agent, calls):
    """Apply the calls that are valid in the agent's state, and return the decisions that remain pending."""
    pending = []
    for call_index, (method, number) in enumerate(calls):
        arm = agent.arms[number % len(agent.arms)]
        if method == "select":
            can_mask = not agent.strategy.traits.eliminates_arms and len(agent.arms) > 1
            pending.append(select_and_check_probabilities(agent, [arm] if can_mask and number % 2 else []))
        elif method == "update" and pending:
            agent.update(pending.pop(number % len(pending)), number % 2)
        elif method == "add_arm" and len(agent.arms) < 8:
            agent.add_arm(f"new {call_index}")
        elif method == "remove_arm" and len(agent.arms) > 1:
            agent.remove_arm(arm)
        elif method == "observe":
            agent.observe(arm, number % 3, 3, propensity=0.5)
    return pending


def finish_and_serialize(agent, pending):
    for decision in pending:
        agent.update(decision, 1)
    for _ in range(5):
        agent.update(agent.select(), 1)
    return agent.to_json()


@pytest.mark.slow
@pytest.mark.parametrize("strategy", STRATEGIES, ids=str)
@settings(max_examples=8)
@given(calls=CALL_SEQUENCES)
def test_any_call_sequence_has_valid_propensities_and_survives_pickling(strategy, calls):
    agent = create_agent(strategy)
    pending = apply_calls(agent, calls)
    unpickled = pickle.loads(pickle.dumps(agent))
    assert finish_and_serialize(unpickled, pending) == finish_and_serialize(agent, pending)


@pytest.mark.slow
@pytest.mark.parametrize(
    "strategy", [bs.EpsilonGreedy(bs.InverseSqrtDecay(30)), bs.Exp3(0.2), bs.Thompson(0.05)], ids=str
)
def test_probabilities_among_available_arms_match_selection_frequencies(strategy):
    agent = bs.Agent(strategy, "ABCD", rng=3)
    run_agent(agent, 30)
    decisions = agent.select_many(3_000, available=["A", "C", "D"])
    probabilities = np.array([list(decision.probabilities.values()) for decision in decisions])
    counts = np.array([sum(decision.arm == arm for decision in decisions) for arm in agent.arms])
    standard_errors = np.sqrt((probabilities * (1 - probabilities)).sum(axis=0))
    assert (abs(counts - probabilities.sum(axis=0)) <= 4 * standard_errors).all()


def test_delayed_reward_of_a_removed_arm_is_credited_to_no_other_arm():
    agent = create_agent(bs.UCB1(), ties="first")
    decisions = agent.select_many(3)
    agent.remove_arm("B")
    agent.add_arm("B")
    for decision, reward in zip(decisions, [0, 1, 1], strict=True):
        agent.update(decision, reward)
    by_arm = get_document(agent)["by_arm"]
    assert agent.arms == ("A", "C", "B")
    assert by_arm["pulls"] == [1, 1, 0]
    assert by_arm["total"] == [0, 1, 0]


def complete_decision(agent, decision, rate, generator):
    reward = int(generator.random() < rate)
    agent.update(decision, reward)
    return decision.row(reward)


def simulate_arm_turnover(seed):
    """Return a log of equal arms with a rising rate, in which C is added late and B is removed early."""
    agent = bs.Agent(bs.Thompson(0.05), "AB", rng=seed)
    generator = np.random.default_rng(seed)
    rows = []
    for step in range(LOG_LENGTH):
        if step == 1_000:
            agent.add_arm("C")
        if step == 2_000:
            agent.remove_arm("B")
        rows.append(complete_decision(agent, agent.select(), 0.1 + 0.4 * step / LOG_LENGTH, generator))
    return pd.DataFrame(rows)


def simulate_restricted_arm(seed):
    """Return a log of equal arms, in which C is available only to visitors with a high rate."""
    agent = bs.Agent(bs.Thompson(0.05), "ABC", rng=seed)
    generator = np.random.default_rng(seed)
    rows = []
    for _ in range(LOG_LENGTH):
        has_high_rate = generator.random() < 0.5
        decision = agent.select(available=None if has_high_rate else ["A", "B"])
        rows.append(complete_decision(agent, decision, 0.5 if has_high_rate else 0.1, generator))
    return pd.DataFrame(rows)


def list_statuses(simulate_log):
    return [bs.analyze(simulate_log(seed)).verdict.status for seed in range(LOG_COUNT)]


@pytest.mark.slow
def test_arm_turnover_causes_no_false_winners():
    statuses = list_statuses(simulate_arm_turnover)
    assert "untrustworthy" not in statuses
    assert statuses.count("winner") <= MAX_FALSE_WINNERS


@pytest.mark.slow
def test_restricted_arm_causes_no_false_winners():
    assert list_statuses(simulate_restricted_arm).count("winner") <= MAX_FALSE_WINNERS
