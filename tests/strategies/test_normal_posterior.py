"""The normal model of Thompson sampling, Bayes-UCB and top-two sampling."""

import numpy as np
import pytest
from scipy import stats

import banditstats as bs


def compute_mean_plays(environment, strategy, repetitions=2_000):
    """Return each arm's mean number of plays in 1,000 steps."""
    study = bs.simulate(environment, strategy, horizon=1_000, repetitions=repetitions, rng=1)
    return study.strategy_runs[strategy.label].plays[-1] / study.repetitions


@pytest.mark.slow
@pytest.mark.parametrize("strategy", [bs.Thompson(), bs.BayesUCB()], ids=str)
def test_distant_arm_does_not_increase_exploration_of_close_arm(strategy):
    with_distant_arm = compute_mean_plays(bs.Gaussian([1, 0.5, -100]), strategy)
    without_distant_arm = compute_mean_plays(bs.Gaussian([1, 0.5]), strategy)
    assert with_distant_arm[1] == pytest.approx(without_distant_arm[1], rel=0.15)


@pytest.mark.slow
def test_thompson_regret_on_ten_armed_testbed():
    study = bs.simulate(bs.RandomGaussian(10), bs.Thompson(), horizon=1_000, repetitions=10_000, rng=1)
    assert study.summary.regret[0] < 80


@pytest.mark.slow
@pytest.mark.parametrize("strategy", [bs.Thompson(), bs.DiscountedThompson(), bs.TopTwoThompson(1)], ids=str)
def test_probabilities_use_within_arm_variance(strategy):
    probabilities = strategy.probabilities([1, 0.5, -100], [50, 20, 2], variances=[1, 1, 1])
    assert probabilities[1] == pytest.approx(stats.norm.cdf(-0.5 / np.sqrt(1 / 50 + 1 / 20)), abs=1e-3)


def test_arm_with_only_zeros_gets_pooled_variance():
    scores = bs.BayesUCB().scores([2, 0], [30, 10], variances=[40, 0])
    assert scores[1] == pytest.approx(stats.norm.isf(1 / 41) * np.sqrt(30 / 10))


@pytest.mark.slow
def test_constant_rewards_do_not_force_round_robin():
    assert compute_mean_plays(bs.Gaussian([0.7, 0.1, 0.3], sd=0), bs.Thompson(), repetitions=32)[0] > 950


@pytest.mark.slow
@pytest.mark.parametrize("means", [[3, 2], [0.6, 0.2]])
def test_thompson_with_known_sd_matches_closed_form(means):
    expected = stats.norm.cdf((means[0] - means[1]) / (2 * np.sqrt(1 / 9 + 1)))
    assert bs.Thompson(sd=2).probabilities(means, [9, 1])[0] == pytest.approx(expected, abs=1e-3)


def test_bayes_ucb_with_known_sd_matches_closed_form():
    expected = np.array([3, 2]) + stats.norm.isf(1 / 11) * 2 / np.sqrt([9, 1])
    np.testing.assert_allclose(bs.BayesUCB(sd=2).scores([3, 2], [9, 1]), expected)


def test_known_sd_survives_agent_json_round_trip():
    agent = bs.Agent(bs.Thompson(sd=2), ["A", "B"], compiled=False)
    assert bs.Agent.from_json(agent.to_json(), compiled=False).strategy == bs.Thompson(sd=2)


@pytest.mark.parametrize("sd", [0, -1, np.nan, "wide"])
@pytest.mark.parametrize("strategy_class", [bs.Thompson, bs.DiscountedThompson, bs.BayesUCB])
def test_invalid_sd_is_rejected(strategy_class, sd):
    with pytest.raises(bs.InputError, match="sd"):
        strategy_class(sd=sd)
