"""Intervals and growth verdicts when few or no runs lock on a suboptimal arm."""

import numpy as np
import pytest
from scipy import stats

import banditstats as bs
from benchmarks.intervals.regret import compute_exact_commit_regret

pytestmark = pytest.mark.slow

CLOSE_ARMS = bs.Gaussian([0, -0.5])
DISTANT_ARMS = bs.Gaussian([0, -2])  # after 100 plays, a wrong commitment has probability 1e-23
COMMIT = bs.ExploreThenCommit(100)
MIN_COVERAGE = 0.93


def compute_exact_regret(steps, exploration_steps=100):
    wrong_probability = stats.norm.cdf(-0.5 * np.sqrt(exploration_steps / 4))
    explored = np.minimum(steps, exploration_steps)
    return 0.5 * (explored // 2 + wrong_probability * (steps - explored))


@pytest.fixture(scope="module", params=[30, 200])
def studies(request):
    options = {"horizon": 1_000, "repetitions": request.param, "checkpoints": 10}
    strategies = {"short": COMMIT, "long": bs.ExploreThenCommit(200)}
    return [bs.simulate(CLOSE_ARMS, strategies, rng=seed, **options) for seed in range(100)]


@pytest.fixture(scope="module")
def unlocked_study():
    return bs.simulate(DISTANT_ARMS, COMMIT, horizon=1_000, rng=1)


def test_final_interval_covers_exact_regret(studies):
    exact = compute_exact_regret(1_000)
    is_covered = [study.summary.regret_low[0] <= exact <= study.summary.regret_high[0] for study in studies]
    assert np.mean(is_covered) >= MIN_COVERAGE


def test_final_interval_is_far_below_worst_regret(studies):
    assert max(study.summary.regret_high[0] for study in studies) < 150


def test_band_covers_exact_curve(studies):
    bands = [study.curves.query("strategy == 'short'") for study in studies]
    is_covered = [compute_exact_regret(band.step).between(band.low, band.high).all() for band in bands]
    assert np.mean(is_covered) >= MIN_COVERAGE


def test_paired_interval_covers_exact_difference(studies):
    exact = compute_exact_regret(1_000) - compute_exact_regret(1_000, exploration_steps=200)
    is_covered = [study.comparisons.low[0] <= exact <= study.comparisons.high[0] for study in studies]
    assert np.mean(is_covered) >= MIN_COVERAGE


def test_benchmark_formula_gives_known_exact_regret():
    [regret] = compute_exact_commit_regret(CLOSE_ARMS, 100, np.array([1_000]))
    assert regret == pytest.approx(27.79, abs=0.005)


@pytest.mark.parametrize("locked_count", [0, 1, 3, 15])
@pytest.mark.parametrize("run_count", [30, 200])
def test_upper_limit_of_external_runs_matches_clopper_pearson(locked_count, run_count):
    steps = np.arange(1, 1_001)[:, None]
    is_locked = np.arange(run_count) < locked_count
    regret = 0.5 * (np.minimum(steps, 100) // 2 + is_locked * np.maximum(steps - 100, 0))
    study = bs.study_from_runs({"commit": regret}, means=CLOSE_ARMS)
    proportion = stats.binomtest(locked_count, run_count).proportion_ci().high
    # An unobserved run may reach 500, whereas a locked one has 475.
    assert study.summary.regret_high[0] == pytest.approx(25 + 450 * proportion, rel=0.04)


def test_external_runs_without_means_allow_for_lock_in():
    regret = np.tile(0.5 * (np.minimum(np.arange(1, 1_001), 100) // 2)[:, None], 30)
    assert 60 < bs.study_from_runs({"commit": regret}).summary.regret_high[0] < 100


def test_band_has_positive_width_at_every_step(unlocked_study):
    assert (unlocked_study.curves.high > unlocked_study.curves.low).all()


def test_exploring_strategy_with_equal_runs_gets_narrow_positive_width():
    row = bs.simulate(bs.Gaussian([0, -100]), bs.UCB1(), horizon=10_000, rng=1).summary.iloc[0]
    assert 0 < row.regret_high - row.regret_low < 0.1 * row.regret


def test_constant_rewards_keep_an_exact_interval():
    row = bs.simulate(bs.Gaussian([1, 0], sd=0), COMMIT, horizon=1_000, rng=1).summary.iloc[0]
    assert (row.regret_low, row.regret_high, row.growth) == (50, 50, "bounded")


def test_runs_without_lock_in_are_not_classified_as_bounded(unlocked_study):
    assert unlocked_study.summary.growth[0] == "undetermined"


def test_runs_without_lock_in_are_advised_to_add_repetitions(unlocked_study):
    assert "add repetitions" in " ".join(unlocked_study.remarks())


def test_regret_growth_does_not_extend_runs_without_late_regret():
    row = bs.regret_growth(DISTANT_ARMS, COMMIT, max_horizon=64_000, rng=1).summary.iloc[0]
    assert (row.growth, row.horizon) == ("undetermined", 4_000)


def test_sweep_intervals_have_positive_width():
    options = {"parameter": "steps", "values": [100, 200], "horizon": 1_000, "rng": 1}
    summary = bs.sweep(DISTANT_ARMS, COMMIT, **options).summary
    assert (summary.regret_high > summary.regret_low).all()
