"""The tables of a study and of a sweep, and the memory that they take."""

import dataclasses
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import banditstats as bs
from benchmarks.intervals.regret import measure_regret_coverage
from tests.helpers import CLICK_RATES, assert_mean_near

pytestmark = pytest.mark.slow

HORIZON = 777
MEAN_BANNER_GAP = 0.03


@pytest.fixture(scope="module")
def study():
    return bs.simulate(CLICK_RATES, [bs.UCB1(), bs.Uniform(), bs.UCB1()], horizon=HORIZON, rng=1)


def test_repeated_labels_are_numbered(study):
    assert list(study.summary.strategy) == ["UCB1", "Uniform", "UCB1 #2"]


def test_summary_matches_runs(study):
    regret = study.runs.groupby("strategy", sort=False).regret
    np.testing.assert_allclose(
        study.summary[["regret", "regret_median", "regret_p90"]].T,
        [regret.mean(), regret.median(), regret.quantile(0.9)],
    )


def test_final_band_contains_summary_interval(study):
    final_band = study.curves[study.curves.step == HORIZON].reset_index()
    np.testing.assert_allclose(final_band.regret, study.summary.regret)
    assert (final_band.low <= study.summary.regret_low + 1e-9).all()
    assert (final_band.high >= study.summary.regret_high - 1e-9).all()


def test_realised_regret_has_mean_of_pseudo_regret(study):
    runs = study.runs[study.runs.strategy != "UCB1 #2"]
    assert_mean_near(runs.realised_regret - runs.regret, 0)


def test_uniform_regret_is_horizon_times_mean_gap(study):
    assert_mean_near(study.runs.regret[study.runs.strategy == "Uniform"], HORIZON * MEAN_BANNER_GAP)


def test_equal_strategies_differ_by_exactly_zero(study):
    comparison = study.comparisons.set_index(["strategy", "versus"]).loc["UCB1", "UCB1 #2"]
    assert list(comparison[["difference", "low", "high"]]) == [0, 0, 0]


def test_study_is_frozen(study):
    with pytest.raises(dataclasses.FrozenInstanceError):
        study.confidence_level = 0.5


def test_interval_stays_within_possible_regret():
    summary = bs.simulate(bs.Bernoulli([0.1, 0.9]), bs.Greedy(), horizon=5_000, repetitions=30, rng=1).summary
    assert 0 <= summary.regret_low[0] <= round(summary.regret_high[0], 6) <= 4_000


def test_intervals_have_nominal_coverage():
    trial_count = 400
    coverage = measure_regret_coverage(
        CLICK_RATES, bs.EpsilonGreedy(0.1), horizon=1_000, repetitions=30, trial_count=trial_count, seed=1
    )
    assert coverage["mean"] >= 0.93 - 3 * (0.93 * 0.07 / trial_count) ** 0.5
    assert coverage["curve"] >= 0.91 - 3 * (0.91 * 0.09 / trial_count) ** 0.5


def test_locked_rate_matches_probability_of_wrong_first_reward():
    study = bs.simulate(bs.Bernoulli([0.1, 0.9]), bs.Greedy(), horizon=200, repetitions=5_000, rng=1)
    assert_mean_near(study.runs.locked, 0.1)  # the first reward decides, and one in ten is the worse arm's


@pytest.mark.parametrize("strategy", [bs.EpsilonGreedy(0.1), bs.Exp3Mean(0.1)], ids=repr)
class TestForcedExploration:
    def test_does_not_hide_lock_in(self, strategy):
        # After the change point, the estimates cannot reverse in the remaining steps.
        environment = bs.Piecewise({0: bs.Bernoulli([1, 0]), 8_000: bs.Bernoulli([0.9, 1])})
        study = bs.simulate(environment, strategy, horizon=12_000, repetitions=64, rng=1)
        regret = study.regret_of(strategy.label)
        assert_mean_near((regret[-1] - regret[-2]) / (study.steps[-1] - study.steps[-2]), 0.095)
        assert study.summary.locked_share[0] == pytest.approx(1, abs=0.04)

    def test_is_not_counted_as_lock_in(self, strategy):
        study = bs.simulate(bs.Bernoulli([1, 0]), strategy, horizon=12_000, repetitions=64, rng=1)
        assert study.summary.locked_share[0] == 0


def test_uniform_allocation_is_never_locked():
    assert not bs.simulate(
        CLICK_RATES, [bs.Uniform(), bs.EpsilonGreedy(1)], horizon=400, rng=1
    ).runs.locked.any()


def test_identified_is_probability_that_best_arm_has_top_mean():
    # With a single batch, UCB1 alternates, so each arm has 20 pulls.
    study = bs.simulate(bs.Bernoulli([0.4, 0.5]), bs.UCB1(), horizon=40, batch=40, repetitions=20_000, rng=1)
    successes = np.arange(21)
    rival_has_fewer = stats.binom.cdf(successes, 20, 0.4) - stats.binom.pmf(successes, 20, 0.4) / 2
    assert_mean_near(study.runs.identified, stats.binom.pmf(successes, 20, 0.5) @ rival_has_fewer)
    assert study.summary.identified[0] == pytest.approx(study.runs.identified.mean())


def test_any_of_equal_arms_counts_as_identified():
    assert bs.simulate(bs.Bernoulli([0.3, 0.3]), bs.UCB1(), horizon=40, rng=1).summary.identified[0] == 1


@pytest.mark.parametrize(
    ("checkpoints", "expected_steps"),
    [(4, [50, 100, 150, 200]), ([90, 3, 3], [3, 90, 200]), (1, [200]), (999, list(range(1, 201)))],
)
def test_checkpoints_select_rows_without_changing_runs(checkpoints, expected_steps):
    study = bs.simulate(CLICK_RATES, bs.Thompson(), horizon=200, checkpoints=checkpoints, rng=1)
    assert list(study.curves.step) == expected_steps
    assert list(study.rewards.step) == expected_steps
    assert list(study.allocation.query("arm == 'A'").step) == expected_steps

    default_study = bs.simulate(CLICK_RATES, bs.Thompson(), horizon=200, rng=1)
    pd.testing.assert_frame_equal(study.runs, default_study.runs)
    total_reward = study.rewards.recent_reward @ np.diff([0, *expected_steps])
    assert total_reward == pytest.approx(default_study.summary.reward[0])

    shorter_study = bs.simulate(CLICK_RATES, bs.Thompson(), horizon=expected_steps[0], rng=1)
    assert study.curves.regret[0] == pytest.approx(shorter_study.summary.regret[0])


def test_sweep_finds_interior_optimum():
    result = bs.sweep(
        CLICK_RATES, bs.EpsilonGreedy(), parameter="epsilon", values=[0, 0.1, 1], horizon=5_000, rng=1
    )
    assert result.best == 0.1
    assert_mean_near(result.study.runs.regret.tail(200), 5_000 * MEAN_BANNER_GAP)


def measure_peak_bytes(horizon):
    tracemalloc.start()
    bs.simulate(CLICK_RATES, bs.Greedy(), horizon=horizon, repetitions=128, rng=1, workers=1)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes


def test_peak_memory_does_not_grow_with_horizon():
    measure_peak_bytes(10)  # loads the kernel
    assert measure_peak_bytes(1_000_000) < 2 * measure_peak_bytes(1_000)


def test_stored_repetition_takes_about_one_kilobyte():
    bs.simulate(CLICK_RATES, bs.Greedy(), horizon=9)  # loads the kernel
    tracemalloc.start()
    study = bs.simulate(CLICK_RATES, [bs.Greedy()] * 4, horizon=1_000, repetitions=5_000, rng=1)
    stored_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(study.steps) > 70
    assert stored_bytes / len(study.runs) < 1_100
