"""Agents and deterministic rewards for the tests of this package."""

import json
from pathlib import Path

import banditstats as bs

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"


def create_agent(strategy, arms="ABC", **options):
    """Return a seeded agent that runs as plain Python, so that no kernel is compiled."""
    return bs.Agent(strategy, arms, rng=1, horizon=40, compiled=False, **options)


def restore_agent(text, **options):
    return bs.Agent.from_json(text, compiled=False, **options)


def get_document(agent):
    return json.loads(agent.to_json())


def compute_reward(decision):
    """Return 0 or 1. The expected decisions in the fixtures depend on this formula."""
    return int((decision.step * 7 + ord(decision.arm)) % 5 < 2)


def run_agent(agent, step_count, reward_scale=1):
    """Select and update `step_count` times, and return the decisions."""
    decisions = []
    for _ in range(step_count):
        decision = agent.select()
        agent.update(decision, reward_scale * compute_reward(decision))
        decisions.append(decision)
    return decisions


def join_arms(decisions):
    return "".join(decision.arm for decision in decisions)
