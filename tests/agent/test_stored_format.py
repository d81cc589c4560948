"""Agents that earlier releases saved, and JSON that is not a saved agent."""

import json

import numpy as np
import pytest

import banditstats as bs
from tests.agent.helpers import (
    FIXTURE_DIRECTORY,
    create_agent,
    get_document,
    join_arms,
    restore_agent,
    run_agent,
)

VERSION_1_TEXT = (FIXTURE_DIRECTORY / "agent-v1.json").read_text()
# Each has a saved agent with one pending decision, the scale of its rewards, and its next 40 arms.
VERSION_1_CASES = json.loads((FIXTURE_DIRECTORY / "agents-v1-decisions.json").read_text())
# Written by commit 0dafa2c: each saved agent, the rewards of its pending ids, and the next 30 decisions.
VERSION_2_CASES = json.loads((FIXTURE_DIRECTORY / "agents-v2-decisions.json").read_text())
parametrize_version_2 = pytest.mark.parametrize("case", VERSION_2_CASES, ids=lambda case: case["name"])


def uses_normal_posterior(saved):
    """Return whether the agent's decisions depend on the variance floor, which differs from version 2's."""
    return saved["strategy"]["name"] in ("Thompson", "BayesUCB") and not saved["binary"]


def restore_document(document, **options):
    return restore_agent(json.dumps(document), **options)


def get_strategy_name(case):
    return case["saved"]["strategy"]["name"]


def restore_version_1(case):
    agent = restore_document(case["saved"])
    pending_id = case["saved"]["waiting"][0][0]
    agent.update(pending_id, case["scale"])
    return agent


@pytest.mark.parametrize("case", VERSION_1_CASES, ids=get_strategy_name)
def test_version_1_accepts_pending_ids(case):
    assert restore_version_1(case).list_pending() == []


@pytest.mark.parametrize(
    "case",
    [case for case in VERSION_1_CASES if not uses_normal_posterior(case["saved"])],
    ids=get_strategy_name,
)
def test_version_1_repeats_decisions(case):
    assert join_arms(run_agent(restore_version_1(case), 40, case["scale"])) == case["next"]


def test_version_1_migration_keeps_all_state():
    saved = json.loads(VERSION_1_TEXT)
    migrated = get_document(restore_agent(VERSION_1_TEXT))
    # Reverse the migration.
    migrated["by_arm"]["memory"] = [value for [value] in migrated["by_arm"]["memory"]]
    migrated["by_arm"] = {key: migrated["by_arm"][key] for key in saved["by_arm"]}
    migrated["overall"] = {key: migrated["overall"][key] for key in saved["overall"]}
    migrated["waiting"] = [entry[:3] for entry in migrated["waiting"]]
    assert {key: migrated[key] for key in saved} == saved | {"version": 3}


def test_version_1_restores_exp3_weights():
    saved = json.loads(VERSION_1_TEXT)
    agent = bs.Agent.from_json(VERSION_1_TEXT, compiled=False)
    weights = np.exp(saved["by_arm"]["memory"])
    np.testing.assert_allclose(agent.probabilities(), 0.8 * weights / weights.sum() + 0.2 / 3)
    agent.update(saved["waiting"][0][0], 1)
    assert join_arms(run_agent(agent, 20)) == "BABBBBBABCBBBBBBBBBB"


def continue_agent(case):
    agent = restore_document(case["saved"])
    for decision_id, reward in case["late_rewards"]:
        agent.update(decision_id, reward)
    for row in case["next"]:
        decision = agent.select(context=row["context"])
        agent.update(decision, row["reward"])
        yield decision.arm, decision.propensity


@parametrize_version_2
def test_version_2_accepts_pending_ids(case):
    agent = restore_document(case["saved"])
    for decision_id, reward in case["late_rewards"]:
        agent.update(decision_id, reward)
    assert agent.list_pending() == []


@pytest.mark.parametrize(
    "case",
    [case for case in VERSION_2_CASES if not uses_normal_posterior(case["saved"])],
    ids=lambda case: case["name"],
)
def test_version_2_repeats_decisions(case):
    expected = [(row["arm"], pytest.approx(row["propensity"])) for row in case["next"]]
    assert list(continue_agent(case)) == expected


@parametrize_version_2
def test_version_2_migration_keeps_all_state(case):
    saved = case["saved"]
    migrated = get_document(restore_document(saved))
    assert migrated == saved | {"version": 3, "waiting": [[*entry, entry[0]] for entry in saved["waiting"]]}


class CappedGreedy(bs.Strategy):
    cap: float | None = None

    def score(self, arm, round):
        return arm.mean if self.cap is None else min(arm.mean, self.cap)


def build_custom_state(parameters):
    return VERSION_2_CASES[0]["saved"] | {"strategy": {"custom": "CappedGreedy", "parameters": parameters}}


@pytest.mark.parametrize("parameters", [{}, {"cap": None}])
def test_null_parameter_equals_an_absent_one(parameters):
    assert (
        restore_document(build_custom_state(parameters), strategy=CappedGreedy()).strategy == CappedGreedy()
    )


def test_parameter_with_another_value_is_rejected():
    with pytest.raises(bs.InputError, match="was saved with"):
        restore_document(build_custom_state({}), strategy=CappedGreedy(0.5))


def test_custom_strategy_is_restored_when_it_is_passed():
    text = create_agent(CappedGreedy(0.5)).to_json()
    assert restore_agent(text, strategy=CappedGreedy(0.5)).to_json() == text


def test_custom_strategy_must_be_passed():
    with pytest.raises(bs.InputError, match="strategy="):
        restore_agent(create_agent(CappedGreedy(0.5)).to_json())


def test_numeric_arm_value_is_restored():
    decision = restore_agent(create_agent(bs.UCB1(), [1, 2], ties="first").to_json()).select()
    assert decision.arm == "1"
    assert decision.value == 1


def test_from_json_with_rng_keeps_state_and_changes_random_stream():
    agent = create_agent(bs.Thompson(0.05))
    run_agent(agent, 20)
    first = restore_agent(agent.to_json(), rng=10)
    second = restore_agent(agent.to_json(), rng=11)
    np.testing.assert_array_equal(first.probabilities(), second.probabilities())
    assert join_arms(first.select_many(50)) != join_arms(second.select_many(50))


def test_truncated_json_is_rejected():
    with pytest.raises(bs.InputError, match="not a valid saved agent"):
        restore_agent(VERSION_1_TEXT[:50])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 4}, "Upgrade"),
        ({"version": 2, "waiting": [[0, 9, 0.5, None]]}, "pending decision's arm"),
        ({"values": ["A"]}, "differ in length"),
        ({"arms": ["A", "B"], "values": ["A", "B"]}, r"plays has shape \(3,\), expected \(2,\)"),
    ],
)
def test_inconsistent_document_is_rejected(changes, message):
    with pytest.raises(bs.InputError, match=message):
        restore_document(get_document(create_agent(bs.UCB1())) | changes)


@pytest.mark.parametrize("depth", [100, 5_000, 500_000])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
@pytest.mark.parametrize("field", ["strategy", "values"])
def test_deeply_nested_json_is_rejected(field, opening, closing, depth):
    template = json.dumps(VERSION_2_CASES[0]["saved"] | {field: "NESTED"})
    text = template.replace('"NESTED"', opening * depth + "0" + closing * depth)
    with pytest.raises(bs.InputError, match="nested more than 32 levels"):
        bs.Agent.from_json(text)
