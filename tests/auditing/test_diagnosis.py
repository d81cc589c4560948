"""A cause is named only if the log can test it and it fits."""

import math

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from tests.auditing.programs import (
    create_epsilon_greedy_policy,
    create_ucb_policy,
    explore_non_greedy_arms,
    simulate_policy,
)

pytestmark = pytest.mark.slow

UCB1 = bs.UCB1()
EPSILON_GREEDY = bs.EpsilonGreedy(0.1)
RATE_GRID = (np.arange(400) + 0.5) / 400


def create_random_log(run_count, step_count):
    rng = np.random.default_rng(0)
    runs = np.repeat(np.arange(run_count), step_count)
    return pd.DataFrame(
        {"run": runs, "arm": rng.integers(3, size=len(runs)), "reward": rng.integers(2, size=len(runs))}
    )


def create_ucb_log(seed, step_count=10_000):
    """Return a log of UCB with c = √1.5 and a t that counts the current step, on close arms."""
    rng = np.random.default_rng(seed)
    successes = np.zeros(3)
    pulls = np.zeros(3)
    rows = []
    for t in range(1, step_count + 1):
        arm = np.argmax(successes / pulls + np.sqrt(1.5 * np.log(t) / pulls)) if pulls.all() else t - 1
        reward = int(rng.random() < (0.5, 0.52, 0.55)[arm])
        successes[arm] += reward
        pulls[arm] += 1
        rows.append((arm, reward))
    return pd.DataFrame(rows, columns=["arm", "reward"])


def create_thompson_log(apply_floor, seed=0, step_count=3_000):
    """Return a log of Thompson sampling whose probabilities come from integration on a grid."""
    rng = np.random.default_rng(seed)
    log_density = np.zeros((3, len(RATE_GRID)))
    rows = []
    for _ in range(step_count):
        mass = np.exp(log_density - log_density.max(1, keepdims=True))
        mass /= mass.sum(1, keepdims=True)
        cdf = np.maximum(mass.cumsum(1) - mass / 2, 1e-100)
        weights = apply_floor((mass * cdf.prod(0) / cdf).sum(1))
        arm = rng.choice(3, p=weights / weights.sum())
        reward = int(rng.random() < (0.2, 0.3, 0.35)[arm])
        log_density[arm] += np.log(RATE_GRID if reward else 1 - RATE_GRID)
        rows.append((arm, reward))
    return pd.DataFrame(rows, columns=["arm", "reward"])


@pytest.mark.parametrize(
    ("strategy", "policy", "simulation_options", "cause", "message"),
    [
        (UCB1, create_ucb_policy(c=2), {}, "constant", "UCB1(c=2.0)"),
        (
            UCB1,
            create_ucb_policy(c=0.7, clock_offset=1),
            {},
            "constant",
            "UCB1(c=0.7), and t counts the current step",
        ),
        (UCB1, create_ucb_policy(logarithm=np.log10), {}, "logarithm", "base 10"),
        (UCB1, create_ucb_policy(clock_offset=1), {}, "clock", "off by one"),
        (UCB1, create_ucb_policy(reward_sign=-1), {}, "minimizes", "minimizes the reward"),
        (UCB1, create_ucb_policy(), {"batch": 30}, "batch", "batch=30"),
        (EPSILON_GREEDY, create_epsilon_greedy_policy(epsilon=0), {}, "constant", "never explores"),
        (EPSILON_GREEDY, create_epsilon_greedy_policy(epsilon=0.3), {}, "constant", "epsilon=0.3"),
        (
            EPSILON_GREEDY,
            create_epsilon_greedy_policy(explored_arm_count=2),
            {},
            "exploration",
            "omits arm 3",
        ),
        (
            EPSILON_GREEDY,
            explore_non_greedy_arms,
            {"step_count": 8_000},
            "exploration",
            "omits the greedy arm",
        ),
    ],
)
def test_common_cause_is_diagnosed(strategy, policy, simulation_options, cause, message):
    result = bs.audit(simulate_policy(policy, **simulation_options), strategy, arms=[1, 2, 3])
    assert result.status == "differs"
    assert result.cause == cause
    assert message in result.text
    assert result.log.propensity.isna().all()


@pytest.mark.parametrize(("run_count", "step_count"), [(40, 300), (5, 40)])
def test_random_runs_get_no_cause(run_count, step_count):
    result = bs.audit(create_random_log(run_count, step_count), bs.UCB1())
    assert result.status == "differs"
    assert result.cause is None


@pytest.mark.parametrize("seed", range(2))
def test_irrational_constant_and_current_clock_are_both_found(seed):
    result = bs.audit(create_ucb_log(seed), bs.UCB1())
    assert f"UCB1(c={math.sqrt(1.5)}), and t counts the current step" in result.text


def test_current_clock_is_accepted_when_declared():
    assert bs.audit(create_ucb_log(0), bs.UCB1(math.sqrt(1.5)), clock="current").status == "agrees"


def test_completed_clock_is_reported_when_current_is_declared():
    result = bs.audit(simulate_policy(create_ucb_policy()), bs.UCB1(), clock="current")
    assert 'pass clock="completed"' in result.text


def test_cause_that_later_rows_reject_is_not_named():
    log = pd.concat([create_ucb_log(0), create_random_log(1, 500).drop(columns="run")])
    assert bs.audit(log, bs.UCB1(math.sqrt(1.5))).cause is None


@pytest.fixture(scope="module")
def clipped_log():
    return create_thompson_log(lambda probabilities: np.maximum(probabilities, 0.2))


@pytest.mark.parametrize("declared_floor", [0.0, 0.2])
def test_clipping_is_found_with_its_floor(clipped_log, declared_floor):
    result = bs.audit(clipped_log, bs.Thompson(declared_floor))
    assert "clips probabilities at a floor of 0.2 " in result.text


def test_mixed_floor_is_reported_as_a_constant():
    log = create_thompson_log(lambda probabilities: 0.2 + 0.4 * probabilities)
    assert "Thompson(floor=0.2)" in bs.audit(log, bs.Thompson()).text


def test_causes_that_predict_the_same_choices_are_both_reported():
    # On two arms, exploring only the other arm with probability 0.3 equals epsilon = 0.6.
    def choose_arm(means, pulls, t, rng):
        return rng.integers(2) if rng.random() < 0.6 else means[:2].argmax()

    result = bs.audit(simulate_policy(choose_arm, step_count=1_000), bs.EpsilonGreedy(0.3))
    assert "the log cannot distinguish them" in result.text
