"""`simulate_log` with `reward_delay`."""

import numpy as np
import pandas as pd
import pytest

import banditstats as bs

pytestmark = pytest.mark.slow

ARMS = bs.Bernoulli([0.5, 0.5])


@pytest.mark.parametrize("batch", [1, 7])
def test_zero_delay_gives_the_decisions_of_an_ordinary_log(batch: int) -> None:
    options = {"horizon": 60, "rng": 1, "batch": batch, "compiled": False}
    expected = bs.simulate_log(ARMS, bs.EpsilonGreedy(0.3), **options)
    assignments, events = bs.simulate_log(ARMS, bs.EpsilonGreedy(0.3), reward_delay=0, **options)
    pd.testing.assert_frame_equal(assignments.drop(columns="user_id"), expected.drop(columns="reward"))
    assert events.user_id.tolist() == np.flatnonzero(expected.reward).tolist()


@pytest.mark.parametrize(
    ("environment", "strategy"),
    [(ARMS, bs.Thompson()), (ARMS, bs.DiscountedThompson(0.95)), (bs.Gaussian([1, 2]), bs.Thompson())],
)
def test_propensities_follow_from_the_rewards_that_had_arrived(
    environment: bs.Environment, strategy: bs.Strategy
) -> None:
    assignments, events = bs.simulate_log(
        environment, strategy, horizon=80, reward_delay=[20, 4], rng=2, compiled=False
    )
    for step in (30, 79):
        arrived = events[events.time <= step].set_index("user_id").reward
        agent = bs.Agent(strategy, ["A", "B"], rewards=None if environment.binary else "real", compiled=False)
        for unit, arm in enumerate(assignments.arm[:step]):
            agent.observe(arm, arrived.get(unit, 0.0))
        assert assignments.propensity_A[step] == pytest.approx(agent.probabilities()[0], abs=1e-6)


def test_arrived_rewards_match_the_exponential_distribution() -> None:
    assignments, events = bs.simulate_log(
        ARMS,
        bs.Uniform(),
        horizon=1_000,
        daily=250,
        reward_delay={"B": "6h", "A": "3d"},
        rng=3,
        compiled=False,
    )
    assert assignments.time[250] == pd.Timestamp("2026-01-02")
    observed = assignments.user_id.isin(events.user_id).groupby(assignments.arm).mean()
    mean_days = np.array([3, 0.25])
    expected = 0.5 * (1 - mean_days / 4 * (1 - np.exp(-4 / mean_days)))  # over uniform ages of up to 4 days
    standard_errors = np.sqrt(expected * (1 - expected) / 500)
    assert (np.abs(observed - expected) < 3 * standard_errors).all()


def test_contextual_strategy_learns_from_late_rewards() -> None:
    environment = bs.Contextual.from_labels(pd.DataFrame({"x": [0.0, 1.0]}), ["A", "B"])
    assignments, _ = bs.simulate_log(
        environment, bs.LinUCB(), horizon=120, batch=10, reward_delay=5, rng=4, compiled=False
    )
    assert ((assignments.arm == "B") == (assignments.x == 1))[-40:].mean() > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reward_delay": "3d"}, "needs daily"),
        ({"reward_delay": {"A": 1, "C": 2}}, "one for each of the arms"),
        ({"reward_delay": -1}, "reward_delay"),
        ({"reward_delay": 1, "delay": 2}, "only one"),
        ({"daily": 0}, "daily"),
    ],
)
def test_invalid_options_raise(options: dict[str, object], message: str) -> None:
    with pytest.raises(bs.InputError, match=message):
        bs.simulate_log(ARMS, bs.Uniform(), horizon=10, compiled=False, **options)
