"""Agents with a contextual strategy."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.stats.context_columns import normalize_columns
from tests.context.population import CONTEXTS, ENVIRONMENT, ROW_COUNT

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("strategy", [bs.LinUCB(), bs.LogisticThompson(floor=0.02)], ids=str)
def test_agent_reproduces_simulated_log(strategy):
    log = bs.simulate_log(ENVIRONMENT, strategy, horizon=120, rng=2, compiled=False)
    agent = bs.Agent(strategy, "ABC", rng=2, contexts=CONTEXTS, compiled=False)
    rows = []
    for context, reward in zip(log[list(CONTEXTS)].to_dict("records"), log.reward, strict=True):
        decision = agent.select(context=context)
        agent.update(decision, reward)
        rows.append(decision.row(reward))
    pd.testing.assert_frame_equal(pd.DataFrame(rows), log)


def test_online_standardization_matches_batch_ridge_regression():
    """The scales drift, a constant column starts to vary, a category appears, and ten rewards are delayed."""
    rng = np.random.default_rng(1)
    table = CONTEXTS.assign(clock=1.8e9 + np.arange(ROW_COUNT) ** 1.2, late=[0] * 200 + [1, 9] * 100)
    table.loc[300:, "device"] = rng.choice(["tablet", "phone"], 100)
    rewards = 5 + table.age.fillna(30) / 10 + (table.device == "tablet") + rng.normal(size=ROW_COUNT)
    contexts = table.to_dict("records")
    agent = bs.Agent(bs.LinUCB(width=0), ["A"], rewards="real")
    delayed_decisions = [agent.select(context=context) for context in contexts[:10]]
    for context, reward in zip(contexts[10:], rewards[10:], strict=True):
        agent.update(agent.select(context=context), reward)
    for decision, reward in zip(delayed_decisions, rewards[:10], strict=True):
        agent.update(decision, reward)

    features = agent._learner.encoder.features.encode(normalize_columns(table), ROW_COUNT)
    penalties = np.diag([1e-6] + [1] * (features.shape[1] - 1))
    coefficients = np.linalg.solve(features.T @ features + penalties, features.T @ rewards)
    scores = [agent.scores(context=context)[0] for context in contexts[::40]]
    # The tolerance covers the few values that were clipped under an earlier scale.
    np.testing.assert_allclose(scores, features[::40] @ coefficients, atol=0.01)


def test_saved_state_is_complete_after_arms_and_categories_change():
    agent = bs.Agent(bs.LinUCB(), "ABC", rng=1)
    contexts = CONTEXTS.to_dict("records")
    for step, context in enumerate(contexts[:60]):
        agent.update(agent.select(context=context), step % 3 == 0)
    pending_decisions = agent.select_many(3, context=CONTEXTS[60:63])
    original_scores = agent.scores(context=contexts[0])
    agent.remove_arm("A")
    agent.add_arm("D")
    assert list(agent.scores(context=contexts[0])) == [*original_scores[1:], np.inf]

    def continue_and_serialize(replica):
        for decision in pending_decisions:
            replica.update(decision.id, 1)
        replica.update(replica.select(context={"device": "watch", "joined": datetime.date(2026, 1, 1)}), 1)
        replica.observe("D", 2, 5, context=contexts[1])
        return replica.to_json()

    json_replica = bs.Agent.from_json(agent.to_json())
    pickle_replica = pickle.loads(pickle.dumps(agent))
    expected = continue_and_serialize(agent)
    assert continue_and_serialize(json_replica) == expected
    assert continue_and_serialize(pickle_replica) == expected


def test_from_log_learns_best_arm_for_each_context(tmp_path):
    path = tmp_path / "log.csv"
    bs.simulate_log(ENVIRONMENT, bs.Uniform(), horizon=3_000, rng=1).to_csv(path, index=False)
    agent = bs.Agent.from_log(bs.LinUCB(), path, context=["age", "device"])
    contexts = [{"age": 20, "device": "phone"}, {"age": 20, "device": "desk"}, {"age": 78, "device": "desk"}]
    assert [agent.select(context=context).arm for context in contexts] == ["B", "A", "C"]


@pytest.mark.parametrize("context", [None, "phone", {"x": [1]}, {"x": np.inf}, {"arm": 1}, [0.0] * 300])
def test_invalid_context_is_rejected_and_leaves_state_unchanged(context):
    agent = bs.Agent(bs.LinUCB(), "AB")
    original_state = agent.to_json()
    with pytest.raises(bs.InputError):
        agent.select(context=context)
    assert agent.to_json() == original_state
