"""Simulations compared with the results of other implementations and of the literature.

A pair of numbers is a mean and its standard error.
"""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import banditstats as bs
from banditstats import plots
from banditstats.stats.growth import compute_lai_robbins_constant
from tests.helpers import CLICK_RATES, assert_mean_near

DECAY = bs.EpsilonGreedy(bs.InverseSqrtDecay())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("strategy", "horizon", "first_tie_reward", "reward_std", "best_share", "random_tie_reward"),
    [
        (bs.Greedy(), 5_000, (100, 0), 9.9, 0, (310.02, 0.34)),
        (bs.EpsilonGreedy(0.1), 5_000, (357.24, 0.12), 38.8, 0.794, (367.74, 0.12)),
        (DECAY, 5_000, (350.83, 0.21), 65.9, 0.742, (364.43, 0.18)),
        (bs.EpsilonGreedy(0.1), 50_000, (3820.4, 0.5), 74.8, 0.918, (3829.8, 0.5)),
        (DECAY, 50_000, (3850.4, 2.4), 341.5, 0.910, (3870.5, 2.3)),
    ],
    ids=str,
)
def test_banner_clicks_match_reference(
    strategy, horizon, first_tie_reward, reward_std, best_share, random_tie_reward
):
    runs = bs.simulate(CLICK_RATES, strategy, horizon=horizon, repetitions=6_000, rng=1, ties="first").runs
    assert_mean_near(runs.reward, *first_tie_reward)
    assert runs.reward.std() == pytest.approx(reward_std, rel=0.1)
    assert_mean_near(runs.best_share, best_share, 0.001)
    random_tie_runs = bs.simulate(CLICK_RATES, strategy, horizon=horizon, repetitions=6_000, rng=2).runs
    assert_mean_near(random_tie_runs.reward, *random_tie_reward)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("strategy", "mean", "standard_error"),
    [
        (bs.UCB1(), 0.09721, 0.00005),
        (bs.Exp3Mean(0.01), 0.09754, 0.00005),
        (bs.Exp3Mean(0.05), 0.09722, 0.00027),
        (bs.Exp3Mean(0.1), 0.09436, 0.0005),
        (bs.Exp3(0.01), 0.09813, 0.00005),
        (bs.Exp3(0.05), 0.09771, 0.00004),
        (bs.Exp3(0.1), 0.09591, 0.00005),
    ],
    ids=str,
)
def test_mean_reward_over_220_000_steps_matches_reference(strategy, mean, standard_error):
    study = bs.simulate(bs.Bernoulli([0.02, 0.06, 0.10]), strategy, horizon=220_000, repetitions=256, rng=1)
    assert_mean_near(study.runs.reward / 220_000, mean, standard_error)


# The last six were published without a standard error; 0.3 is that of others with a similar variance.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("strategy", "mean", "standard_error"),
    [
        (bs.UCB1(), 95.59, 0.06),
        (bs.Exp3(0.05), 67.03, 0.14),
        (bs.EpsilonGreedy(0.1), 32.3, 0.1),
        (bs.Softmax(0.01), 26.6, 0.6),
        (bs.KLUCB(), 26.0, 0.3),
        (bs.BayesUCB(), 22.1, 0.6),
        (bs.Thompson(), 19.5, 0.3),
        (bs.UCB1Tuned(), 43.9, 0.3),
        (bs.UCB2(0.1), 48.8, 0.3),
        (bs.UCB1Normal(), 38.7, 0.3),
        (bs.MOSS(), 53.2, 0.3),
        (bs.IMED(), 17.7, 0.3),
        (bs.Exp3Mean(0.05), 91.7, 0.3),
    ],
    ids=str,
)
def test_regret_matches_other_implementations(strategy, mean, standard_error):
    study = bs.simulate(CLICK_RATES, strategy, horizon=5_000, repetitions=2_048, rng=1)
    assert_mean_near(study.runs.regret, mean, standard_error)


@pytest.mark.slow
class TestTenArmedTestbed:
    """Levels are read from Sutton and Barto's figures 2.2, 2.4 and 2.5, which also average 2,000 runs."""

    EXPECTED_BEST_MEAN = 1.5388  # of the largest of ten standard normals

    @pytest.fixture(scope="class")
    @classmethod
    def study(cls):
        return bs.run_study_file(Path(__file__).parents[2] / "reports" / "testbed.toml").result

    @pytest.fixture(scope="class")
    @classmethod
    def final_levels(cls, study):
        return study.rewards.query("step > 950").groupby("strategy").mean()

    def test_best_mean(self, study):
        assert study.best_mean == pytest.approx(self.EXPECTED_BEST_MEAN, abs=4 * 0.587 / 2_000**0.5)

    @pytest.mark.parametrize(
        ("column", "expected", "tolerance"),
        [
            ("recent_reward", {"Greedy": 1.0, "ε = 0.01": 1.3, "ε = 0.1": 1.4, "UCB, c = 2": 1.5}, 0.07),
            (
                "recent_best_share",
                {"Greedy": 0.35, "ε = 0.01": 0.6, "ε = 0.1": 0.8, "Gradient, step 0.1": 0.85},
                0.04,
            ),
        ],
    )
    def test_final_levels_match_figures(self, final_levels, column, expected, tolerance):
        actual = final_levels[column][list(expected)]
        assert dict(actual) == pytest.approx(expected, abs=tolerance)
        assert actual.is_monotonic_increasing

    @pytest.mark.parametrize("column", ["recent_reward", "recent_best_share"])
    def test_plot_shows_final_levels(self, study, final_levels, column):
        lines = getattr(plots, column)(study, ax=Figure().add_subplot()).lines
        drawn_levels = [line.get_ydata()[950:].mean() for line in lines]
        assert sorted(drawn_levels) == pytest.approx(sorted(final_levels[column]))

    def test_ucb_reward_spikes_at_step_11(self, study):
        # UCB has then played each arm once and chooses the top one, whose bonus then drops.
        rewards = study.rewards.set_index(["strategy", "step"]).recent_reward["UCB, c = 2"]
        assert rewards[10] == pytest.approx(0, abs=4 * (2 / 2_000) ** 0.5)
        assert rewards[11] == pytest.approx(self.EXPECTED_BEST_MEAN / 2**0.5, abs=4 * (1.7 / 2_000) ** 0.5)
        assert rewards[11] > rewards[12]


@pytest.mark.parametrize(
    ("means", "expected"), [(CLICK_RATES.means, 6.0506345), ([0.1, 0.5, 0.9], 1.2381657)]
)
def test_bernoulli_lai_robbins_constant(means, expected):
    assert compute_lai_robbins_constant(np.array(means)) == pytest.approx(expected, abs=1e-7)


def test_gaussian_lai_robbins_constant():
    assert compute_lai_robbins_constant(np.array([0.0, 1.0]), np.ones(2)) == 2


@pytest.mark.slow
def test_fixed_epsilon_is_linear_and_ucb1_logarithmic():
    strategies = {"fixed": bs.EpsilonGreedy(0.1), "ucb": bs.UCB1()}
    result = bs.regret_growth(CLICK_RATES, strategies, max_horizon=10**7, rng=1)
    assert list(result.summary.growth) == ["linear", "logarithmic"]
    assert list(result.summary.theory) == ["linear", "logarithmic"]
    assert result.summary.slope[0] == pytest.approx(0.003, rel=0.02)
    np.testing.assert_allclose(result.summary.theory_slope[0], 0.003)

    [crossing] = result.crossings.itertuples()
    assert (crossing.strategy, crossing.overtakes) == ("ucb", "fixed")
    regret = bs.simulate(CLICK_RATES, strategies, horizon=crossing.step, rng=2).summary.regret
    assert regret[0] == pytest.approx(regret[1], rel=0.03)


@pytest.mark.slow
def test_ucb1_reward_on_ads_table_matches_reference(shared):
    table = bs.RewardTable(shared / "data" / "ads_reward_table.csv")
    summary = bs.simulate(table, bs.UCB1(), horizon=len(table.rewards), repetitions=1, ties="first").summary
    assert summary.reward[0] == 2_053
    assert summary.reward[0] + summary.regret[0] == 2_695
