"""A seed determines the runs, whatever the parallelism and the engine's optimizations."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from tests.helpers import CLICK_RATES

pytestmark = pytest.mark.slow

HORIZON = 30_000
SCALAR_REPETITIONS = 4  # so few run in one lane each, without the vector engine's optimizations


def simulate_thompson_runs(other_strategies=None, **options):
    strategies = (other_strategies or {}) | {"thompson": bs.Thompson()}
    study = bs.simulate(CLICK_RATES, strategies, **{"horizon": HORIZON, "rng": 1} | options)
    return study.runs.query("strategy == 'thompson'").reset_index(drop=True)


def assert_vector_engine_matches_scalar(environment, strategy, **options):
    options |= {"horizon": 2_000, "rng": 1}
    vector_runs = bs.simulate(environment, strategy, repetitions=40, **options).runs
    scalar_runs = bs.simulate(environment, strategy, repetitions=SCALAR_REPETITIONS, **options).runs
    pd.testing.assert_frame_equal(vector_runs[:SCALAR_REPETITIONS], scalar_runs, check_exact=True)


@pytest.fixture(scope="module")
def expected_runs():
    return simulate_thompson_runs(workers=1)


@pytest.mark.parametrize(
    "options", [{"workers": 3}, {"other_strategies": {"first": bs.UCB1()}}, {"repetitions": 333}], ids=str
)
def test_runs_do_not_depend_on_workers_strategies_or_repetitions(expected_runs, options):
    runs = simulate_thompson_runs(**options)[: len(expected_runs)]
    pd.testing.assert_frame_equal(runs, expected_runs, check_exact=True)


def test_runs_do_not_depend_on_executor(expected_runs):
    with ThreadPoolExecutor(3) as executor:
        runs = simulate_thompson_runs(executor=executor)
    pd.testing.assert_frame_equal(runs, expected_runs, check_exact=True)


def test_different_seed_gives_different_runs(expected_runs):
    assert not simulate_thompson_runs(rng=2).equals(expected_runs)


def test_simulated_log_is_first_repetition(expected_runs):
    log = bs.simulate_log(CLICK_RATES, bs.Thompson(), horizon=HORIZON, rng=1)
    assert log.reward.sum() == expected_runs.reward[0]


@pytest.mark.parametrize("options", [{}, {"ties": "first"}, {"batch": 7, "delay": 3}], ids=str)
def test_incremental_argmax_matches_full_scoring(options):
    environment = bs.Bernoulli(np.linspace(0.1, 0.5, 45))
    assert_vector_engine_matches_scalar(environment, bs.EpsilonGreedy(0.2), **options)


@pytest.mark.parametrize("arm_count", [3, 12])
def test_cached_square_roots_match_recomputed_ones(arm_count):
    environment = bs.Bernoulli(np.linspace(0.1, 0.5, arm_count))
    assert_vector_engine_matches_scalar(environment, bs.UCB1(), batch=3, delay=5)


def test_generator_advances_between_calls():
    generator = np.random.default_rng(5)
    first_runs = simulate_thompson_runs(horizon=99, rng=generator)
    assert not first_runs.equals(simulate_thompson_runs(horizon=99, rng=generator))


def test_equally_seeded_generators_give_equal_runs():
    first_runs = simulate_thompson_runs(horizon=99, rng=np.random.default_rng(5))
    assert first_runs.equals(simulate_thompson_runs(horizon=99, rng=np.random.default_rng(5)))


def test_global_random_state_is_unchanged():
    initial_state = np.random.get_state()[1].copy()
    simulate_thompson_runs(horizon=99, rng=np.random.default_rng(5))
    np.testing.assert_array_equal(np.random.get_state()[1], initial_state)


def test_strategies_get_common_random_numbers():
    runs = bs.simulate(bs.Bernoulli([0.3, 0.3]), [bs.UCB1(), bs.Thompson()], horizon=1_000, rng=1).runs
    np.testing.assert_array_equal(
        runs.reward[runs.strategy == "UCB1"], runs.reward[runs.strategy == "Thompson"]
    )
