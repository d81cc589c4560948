"""The rewards and regret of built-in environments, tie-breaking, and batched or delayed feedback."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import banditstats as bs
from tests.helpers import CLICK_RATES, assert_mean_near

pytestmark = pytest.mark.slow

MIN_P_VALUE = 1e-4
SWAPPED_ARMS = bs.Piecewise({0: bs.Bernoulli([0.7, 0.3]), 3_000: bs.Bernoulli([0.2, 0.6])})


@pytest.mark.parametrize("arm_count", [3, 50])
def test_ties_are_broken_uniformly(arm_count):
    study = bs.simulate(bs.Bernoulli([0] * arm_count), bs.Greedy(), horizon=20, repetitions=50_000, rng=1)
    shares = study.allocation.set_index("step").share
    assert stats.chisquare(shares[1] * 50_000).pvalue > MIN_P_VALUE
    assert stats.chisquare(shares[20] * 50_000 * 20).pvalue > MIN_P_VALUE


def test_random_gaussian_draws_means_in_each_repetition():
    environment = bs.RandomGaussian(2, mean=5, spread=3, sd=0.5)
    runs = bs.simulate(environment, bs.Thompson(), horizon=1, repetitions=20_000, rng=1).runs
    assert_mean_near(runs.regret, 3 / np.sqrt(np.pi))  # the mean of the larger of two normals
    assert stats.kstest(runs.reward, stats.norm(5, np.hypot(3, 0.5)).cdf).pvalue > MIN_P_VALUE


def test_random_bernoulli_draws_rates_from_prior():
    study = bs.simulate(bs.RandomBernoulli(2), bs.Uniform(), horizon=100, repetitions=5_000, rng=1)
    assert_mean_near(study.runs.regret, 100 * (2 / 3 - 1 / 2))


def test_piecewise_regret_is_against_best_arm_of_each_step():
    study = bs.simulate(SWAPPED_ARMS, bs.Greedy(), horizon=5_000, ties="first", rng=1)
    np.testing.assert_allclose(study.curves.regret, 0.4 * (study.steps - 3_000).clip(0))
    assert study.summary.best_share[0] == pytest.approx(0.6)
    assert study.summary.locked_share[0] == 1
    assert study.summary.growth[0] == "undetermined"


def test_discounting_lowers_regret_after_change_point():
    strategies = [bs.Thompson(), bs.DiscountedThompson(0.99), bs.DiscountedUCB(0.99)]
    summary = bs.simulate(SWAPPED_ARMS, strategies, horizon=5_000, rng=1).summary
    assert summary.regret_high[1:].max() < summary.regret_low[0]


@pytest.fixture
def reward_table():
    return bs.RewardTable(pd.DataFrame({"round": [1, 2, 3, 4], "x": [1, 0, 0, 0], "y": [0, 1, 1, 0]}))


def test_reward_table_regret_is_against_best_arm_in_hindsight(reward_table):
    study = bs.simulate(reward_table, bs.Greedy(), horizon=4, repetitions=1, ties="first")
    assert list(study.curves.regret) == [-1, 0, 1, 1]


def test_reward_table_rejects_horizon_beyond_its_rounds(reward_table):
    with pytest.raises(bs.InputError, match="4 rounds"):
        bs.simulate(reward_table, bs.Greedy(), horizon=5)


def test_gaussian_rewards_are_normal():
    environment = bs.Gaussian({"x": 5, "y": -2}, sd={"y": 3, "x": 0.5})
    log = bs.simulate_log(environment, bs.Uniform(), horizon=20_000, rng=1)
    assert stats.kstest(log.reward[log.arm == "y"], stats.norm(-2, 3).cdf).pvalue > MIN_P_VALUE


def test_revenue_rewards_are_zero_inflated_lognormal():
    environment = bs.Revenue([0.1, 0.1], amount=40, sigma=0.8)
    rewards = bs.simulate_log(environment, bs.Uniform(), horizon=50_000, rng=1).reward
    assert_mean_near(rewards > 0, 0.1)
    amount_distribution = stats.lognorm(0.8, scale=40 * np.exp(-(0.8**2) / 2))
    assert stats.kstest(rewards[rewards > 0], amount_distribution.cdf).pvalue > MIN_P_VALUE


def test_gaussian_thompson_is_invariant_to_location_and_scale():
    def measure_best_share(location, scale):
        environment = bs.Gaussian([location, location + scale / 2], sd=scale)
        return bs.simulate(environment, bs.Thompson(), horizon=500, rng=1).runs.best_share.mean()

    best_share = measure_best_share(location=0, scale=1)
    assert best_share > 0.8
    assert best_share == pytest.approx(measure_best_share(location=1e9, scale=100), abs=1e-3)


@pytest.mark.parametrize(("batch", "delay"), [(1, 0), (7, 0), (1, 5), (10, 23), (30_000, 0)])
def test_delayed_rewards_use_propensity_of_their_decision(batch, delay):
    environment = bs.Bernoulli([0.3, 0.7])
    gamma = 0.3
    options = {"horizon": 200, "batch": batch, "delay": delay, "rng": 1}
    log = bs.simulate_log(environment, bs.Exp3(gamma), **options)

    log_odds_updates = np.where(log.arm == "B", 1, -1) * gamma * log.reward / log.propensity / 2
    log_odds = np.append(0, np.cumsum(log_odds_updates))
    update_counts = (log.time // batch * batch - delay).clip(0)
    expected = (1 - gamma) / (1 + np.exp(-log_odds[update_counts])) + gamma / 2
    np.testing.assert_allclose(log.propensity_B, expected)
    assert bs.simulate(environment, bs.Exp3(gamma), **options).runs.reward[0] == log.reward.sum()


def test_ucb1_plays_round_robin_until_rewards_arrive():
    log = bs.simulate_log(CLICK_RATES, bs.UCB1(), horizon=90, batch=90, rng=1)
    assert list(log.arm.value_counts()) == [30, 30, 30]
