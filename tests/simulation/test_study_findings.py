"""The advice, the finding and the best-arm line of a study's report."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import banditstats as bs
from banditstats import plots
from banditstats.reporting.registry import build_layout

pytestmark = pytest.mark.slow

MOSS_ARMS = bs.Bernoulli([0.9, 0.8])


@pytest.fixture(scope="module")
def moss_advice():
    return " ".join(bs.simulate(MOSS_ARMS, bs.MOSS(), horizon=5_000, rng=1).remarks())


@pytest.fixture(scope="module")
def loser_crossing_study():
    steps = np.arange(1, 1_001)[:, None]
    noise = np.random.default_rng(0).uniform(0.9, 1.1, 40)
    curves = {"linear": 0.05 * steps, "concave": 4 * np.log1p(steps / 10), "winner": np.log1p(steps / 100)}
    return bs.study_from_runs({label: curve * noise for label, curve in curves.items()})


def test_moss_is_not_advised_to_run_longer(moss_advice):
    assert "regret_growth" not in moss_advice


def test_moss_is_advised_to_compare_horizons(moss_advice):
    assert "different horizons" in moss_advice


def test_regret_growth_does_not_extend_moss():
    assert bs.regret_growth(MOSS_ARMS, bs.MOSS(), max_horizon=16_000, rng=1).summary.horizon[0] == 4_000


def test_fixture_has_a_crossing_between_losers(loser_crossing_study):
    assert loser_crossing_study.main_crossing[:2] == ("concave", "linear")


def test_finding_opens_with_the_winner(loser_crossing_study):
    assert build_layout(loser_crossing_study).blocks[0].text.startswith("winner has the lowest regret")


def test_finding_omits_a_crossing_between_losers(loser_crossing_study):
    assert "overtakes" not in build_layout(loser_crossing_study).blocks[0].text


def draw_best_arm_line(environment, horizon):
    study = bs.simulate(environment, bs.Greedy(), horizon=horizon, rng=1)
    return plots.average_reward(study, ax=Figure().add_subplot()).lines[-1].get_data()


def test_best_arm_line_follows_a_piecewise_environment():
    environment = bs.Piecewise({0: bs.Bernoulli([0.8, 0.3]), 300: bs.Bernoulli([0.1, 0.2])})
    steps, rewards = draw_best_arm_line(environment, horizon=1_000)
    best_means = np.where(np.arange(1_000) < 300, 0.8, 0.2)
    np.testing.assert_allclose(rewards, best_means.cumsum()[np.array(steps) - 1] / steps)


def test_best_arm_line_follows_a_reward_table():
    table = np.column_stack([np.arange(100) < 60, np.arange(100) >= 80]).astype(float)
    steps, rewards = draw_best_arm_line(bs.RewardTable(table), horizon=100)
    np.testing.assert_allclose(rewards, np.minimum(steps, 60) / steps)
