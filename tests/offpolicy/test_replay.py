"""`replay`: its estimates, its rejection level, and the logs that it rejects."""

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from benchmarks.intervals.off_policy import replay_truncated_logs
from tests.helpers import CLICK_RATES, assert_mean_near, get_check
from tests.offpolicy.logs import TRUE_RATES, aggregate_rows, build_uneven_log

pytestmark = pytest.mark.slow

STRATEGIES = {"thompson": bs.Thompson(), "ucb": bs.UCB1(), "uniform": bs.Uniform()}
TOO_FEW_ROWS = "too few usable rows"


@pytest.fixture(scope="module")
def replay_summaries():
    """The estimates on 40 logs, each of which represents an experiment of 400 trials."""
    return pd.concat(
        bs.replay(build_uneven_log(4_000, seed), STRATEGIES, rng=seed).summary for seed in range(40)
    )


@pytest.mark.parametrize("label", STRATEGIES)
def test_estimates_are_unbiased_and_cover_simulated_value(replay_summaries, label):
    study = bs.simulate(bs.Bernoulli(TRUE_RATES), STRATEGIES[label], horizon=400, repetitions=10_000, rng=1)
    true_value = study.summary.reward.item() / 400
    estimates = replay_summaries[replay_summaries.strategy == label]
    assert_mean_near(estimates.mean_reward, true_value)
    assert_mean_near(estimates.matched, 400)
    assert ((estimates.low <= true_value) & (true_value <= estimates.high)).sum() >= 34


def test_result_is_independent_of_row_order():
    log = build_uneven_log(3_000)
    actual = bs.replay(log.sort_values(["arm", "reward"]), bs.UCB1(), rng=1)
    pd.testing.assert_frame_equal(actual.summary, bs.replay(log, bs.UCB1(), rng=1).summary)


def test_aggregated_log_gives_similar_estimate_to_rows():
    log = build_uneven_log(3_000)
    actual = bs.replay(aggregate_rows(log), bs.UCB1(), count="n", rng=1).summary
    expected = bs.replay(log, bs.UCB1(), rng=1).summary
    assert actual.mean_reward.item() == pytest.approx(expected.mean_reward.item(), abs=0.03)


def test_undeclared_uneven_split_without_propensities_is_rejected():
    with pytest.raises(bs.InputError, match="propensities or a fixed allocation"):
        bs.replay(build_uneven_log(3_000).drop(columns="propensity"), bs.UCB1())


def test_deterministic_log_is_rejected_with_its_weight_sum():
    log = bs.simulate_log(CLICK_RATES, bs.UCB1(), horizon=5_000, rng=1)
    with pytest.raises(bs.InputError, match=r"weights of arm 'A' sum to [\d,]+, expected 5,000"):
        bs.replay(log, bs.UCB1())


def test_propensities_rounded_to_two_decimals_are_accepted_in_large_log():
    log = pd.DataFrame({"arm": list("ABC"), "n": 200_000, "reward": 50_000, "propensity": 0.33})
    assert bs.replay(log, bs.UCB1(), count="n", rng=1).trusted


def test_short_log_omits_estimate_from_headline():
    assert TOO_FEW_ROWS in bs.replay(build_uneven_log(200), bs.UCB1(), rng=1).headline


@pytest.mark.parametrize("row_count", [1_000, 10_000])
def test_default_level_is_min_propensity_in_log_with_floor(row_count):
    log = bs.simulate_log(CLICK_RATES, bs.Thompson(floor=0.05), horizon=row_count, rng=1)
    result = bs.replay(log, bs.UCB1(), rng=1)
    assert result.rejection_level == log.propensity.min()
    assert list(result.checks.check) == ["overlap"]


def test_default_level_matches_more_rows_with_small_bias_in_log_without_floor():
    estimates = replay_truncated_logs(CLICK_RATES, [bs.UCB1(), bs.Thompson()], trial_count=12)
    errors = (estimates.mean_reward - estimates.true).to_numpy().reshape(12, 2)  # (log, strategy)
    assert estimates.matched.median() > 100
    assert estimates.unbiased_rows.median() < 100
    assert estimates.covered.sum() >= 20
    assert_mean_near(errors.mean(axis=1), 0)


@pytest.fixture
def outlying_propensity_log():
    log = build_uneven_log(4_000)
    log.loc[log.arm.eq("C").idxmax(), "propensity"] = 0.001
    return log


def test_default_level_ignores_one_outlying_propensity(outlying_propensity_log):
    result = bs.replay(outlying_propensity_log, bs.UCB1(), rng=1)
    warning = get_check(result, "bias").detail
    assert result.rejection_level == 0.1
    assert 340 < result.length <= 400
    assert "in 1 trial," in warning
    assert warning in result.remarks()


def test_level_at_outlying_propensity_matches_too_few_rows(outlying_propensity_log):
    assert (
        TOO_FEW_ROWS in bs.replay(outlying_propensity_log, bs.UCB1(), rejection_level=0.001, rng=1).headline
    )


def test_default_level_does_not_truncate_contextual_assignment():
    rng = np.random.default_rng(0)
    variant_propensities = np.where(rng.random(6_000) < 0.5, 0.5, 0.01)
    is_variant = rng.random(6_000) < variant_propensities
    log = pd.DataFrame(
        {
            "time": np.arange(6_000),
            "arm": np.where(is_variant, "B", "A"),
            "propensity": np.where(is_variant, variant_propensities, 1 - variant_propensities),
            "reward": is_variant & (variant_propensities < 0.5),  # only in the segment that seldom gets B
        }
    )
    result = bs.replay(log, bs.Uniform(), rng=1)
    assert result.rejection_level == 0.01
    assert TOO_FEW_ROWS in result.headline


@pytest.fixture
def two_segment_log():
    """B has reward 1 only in the second segment, where its propensity is a tenth as high. A always has 0."""
    return pd.DataFrame(
        [("A", 0, 0.5, 2_500), ("B", 0, 0.5, 2_500), ("A", 0, 0.95, 4_750), ("B", 250, 0.05, 250)],
        columns=["arm", "reward", "propensity", "n"],
    )


def test_default_level_is_unbiased_across_segments(two_segment_log):
    result = bs.replay(two_segment_log, bs.Uniform(), count="n", rng=1)
    assert result.summary.mean_reward.item() == pytest.approx(0.5 / 2, abs=0.015)
    assert result.length == 500


def test_high_level_has_predicted_bias_and_reports_it(two_segment_log):
    result = bs.replay(two_segment_log, bs.Uniform(), count="n", rejection_level=0.5, rng=1)
    rows_per_match = (1 / 0.5 + 1 / 0.275) / 2
    assert result.summary.mean_reward.item() == pytest.approx(250 / 2_750 / 2, abs=0.003)
    assert result.length == pytest.approx(10_000 / rows_per_match, rel=0.04)
    assert "B has 55.0% of the rows" in get_check(result, "bias").detail


def test_baseline_is_value_of_logs_first_choices_over_replay_length():
    logging_strategy = bs.EpsilonGreedy(bs.LinearDecay(1, 0.1, 4_000))
    log = bs.simulate_log(bs.Bernoulli([0.3, 0.7]), logging_strategy, horizon=20_000, rng=1)
    result = bs.replay(log, bs.UCB1(), rng=1)
    early_value = log.arm[:1_000].map({"A": 0.3, "B": 0.7}).mean()
    assert result.length == 1_000
    assert result.logged == pytest.approx(log.reward.mean())
    assert result.logged_run == pytest.approx(early_value, abs=0.025)
    assert result.logged_run < result.logged - 0.1
    assert "first 1,000 choices" in result.headline


@pytest.mark.parametrize("level", [0, 1.5, "low"])
def test_invalid_rejection_level_is_rejected(level):
    with pytest.raises(bs.InputError, match="rejection_level"):
        bs.replay(build_uneven_log(200), bs.UCB1(), rejection_level=level)
