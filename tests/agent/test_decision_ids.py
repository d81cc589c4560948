"""Decision ids across snapshots and replicas, and the listing and expiry of pending decisions."""

import contextlib

import pytest

import banditstats as bs
from banditstats.agent.pending import create_id
from tests.agent.helpers import create_agent, get_document, restore_agent


def get_totals(agent):
    return dict(zip(agent.arms, get_document(agent)["by_arm"]["total"], strict=True))


def count_misattributed_rewards(agent, decisions):
    misattributed_count = 0
    for decision in decisions:
        before = get_totals(agent)
        with contextlib.suppress(bs.InputError):
            agent.update(decision.id, 1)
        after = get_totals(agent)
        misattributed_count += any(after[arm] != before[arm] for arm in after if arm != decision.arm)
    return misattributed_count


@pytest.mark.slow
@pytest.mark.parametrize("rng", [None, 2], ids=["restored", "replica"])
def test_id_issued_after_snapshot_never_credits_another_arm(rng):
    original = create_agent(bs.Thompson())
    restored = restore_agent(original.to_json(), rng=rng)
    original.update(original.select(available=["A"]), 1)
    restored.update(restored.select(available=["C"]), 1)
    late_decisions = original.select_many(150)
    restored.select_many(150)
    assert count_misattributed_rewards(restored, late_decisions) == 0


def test_id_never_credits_another_arm_at_the_same_index():
    original = create_agent(bs.Uniform())
    restored = restore_agent(original.to_json())
    original.add_arm("D")
    restored.remove_arm("A")
    restored.add_arm("E")
    restored.add_arm("A")
    late_decisions = original.select_many(60)
    restored.select_many(60)
    assert count_misattributed_rewards(restored, late_decisions) == 0


def test_id_issued_for_another_context_is_rejected():
    original = create_agent(bs.LinUCB(), ["A"])
    restored = restore_agent(original.to_json())
    decision = original.select(context={"age": 20})
    restored.select(context={"age": 70})
    with pytest.raises(bs.InputError, match="not pending"):
        restored.update(decision.id, 1)


def test_replica_accepts_id_that_was_pending_in_snapshot():
    original = create_agent(bs.Uniform())
    decision = original.select(available=["B"])
    replica = restore_agent(original.to_json(), rng=2)
    replica.update(decision.id, 1)
    assert get_totals(replica) == {"A": 0, "B": 1, "C": 0}


def test_ids_are_distinct_after_conversion_to_float64():
    ids = [decision.id for decision in create_agent(bs.Uniform()).select_many(200)]
    assert sorted({int(float(decision_id)) for decision_id in ids}) == sorted(ids)


def test_create_id_skips_an_id_in_use():
    used_id = create_id(1, 0, "A", None, ())
    assert create_id(1, 0, "A", None, {used_id}) != used_id


@pytest.fixture
def agent():
    """An agent after four plays, of which the second has a reward and the third is of a removed arm."""
    agent = create_agent(bs.UCB1(), "ABCD", ties="first", rewards="binary")
    agent.update(agent.select_many(4)[1], 0)
    agent.remove_arm("C")
    return restore_agent(agent.to_json())


@pytest.mark.parametrize(
    ("min_age", "expected"),
    [(0, [(0, "A"), (2, None), (3, "D")]), (1, [(0, "A"), (2, None)]), (3, [(0, "A")]), (4, [])],
)
def test_list_pending_filters_by_age(agent, min_age, expected):
    assert [(decision.step, decision.arm) for decision in agent.list_pending(min_age=min_age)] == expected


@pytest.mark.parametrize(("reward", "expected_pulls"), [(0, [1, 1, 0]), (None, [0, 1, 0])])
def test_expire_pending_applies_reward(agent, reward, expected_pulls):
    agent.expire_pending(min_age=1, reward=reward)
    assert get_document(agent)["by_arm"]["pulls"] == expected_pulls


def test_expire_pending_removes_the_decisions_that_it_returns(agent):
    before = agent.list_pending()
    expired = agent.expire_pending(min_age=1, reward=None)
    assert expired == before[:2]
    assert agent.list_pending() == before[2:]


def test_expire_pending_with_invalid_reward_changes_nothing(agent):
    agent.remove_arm("A")
    before = agent.to_json()
    with pytest.raises(bs.InputError, match="Pass 0 or 1"):
        agent.expire_pending(min_age=0, reward=0.5)
    assert agent.to_json() == before
