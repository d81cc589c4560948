"""`evaluate` without a context model."""

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from benchmarks.intervals.off_policy import measure_estimator_coverage
from tests.helpers import CLICK_RATES, get_check, simulate_ab_log
from tests.offpolicy.logs import UNEVEN_SPLIT, aggregate_rows, build_uneven_log


@pytest.fixture(scope="module")
def log():
    return build_uneven_log(3_000)


def get_estimate(result, estimator):
    return result.estimates.set_index("estimator").loc[estimator]


@pytest.mark.slow
def test_intervals_cover_true_value_on_bandit_logs():
    rates = measure_estimator_coverage(
        CLICK_RATES, bs.EpsilonGreedy(0.3), "uniform", row_count=3_000, trial_count=100, seed=0
    )
    min_coverage = 0.92 - 3 * (0.92 * 0.08 / 100) ** 0.5
    assert rates["trusted"] > 0.9
    assert min(rates["ipw"], rates["snipw"], rates["dr"]) > min_coverage


def test_single_arm_policy_uses_rows_of_that_arm(log):
    result = bs.evaluate(log, "C")
    arm_rewards = log.reward[log.arm == "C"]
    assert get_estimate(result, "snipw").value == pytest.approx(arm_rewards.mean())
    assert result.effective_sample_size == pytest.approx(len(arm_rewards))
    assert result.max_weight == pytest.approx(10)


@pytest.mark.parametrize("policy", [{"C": 1, "A": 0}, "target_arm"], ids=["dict", "column"])
def test_equivalent_policy_forms_give_equal_estimates(log, policy):
    log = log.assign(target_arm="C")
    pd.testing.assert_frame_equal(bs.evaluate(log, policy).estimates, bs.evaluate(log, "C").estimates)


def test_probability_column_matches_uniform_policy(log):
    log = log.assign(target_probability=1 / 3)
    actual = bs.evaluate(log, "target_probability")
    expected = bs.evaluate(log, "uniform")
    pd.testing.assert_series_equal(get_estimate(actual, "ipw"), get_estimate(expected, "ipw"))
    # The other intervals depend on the reward model, which pools the arms for a probability column.
    assert get_estimate(actual, "snipw").value == pytest.approx(get_estimate(expected, "snipw").value)


def test_aggregated_log_gives_same_estimates_as_rows(log):
    actual = bs.evaluate(aggregate_rows(log), "uniform", count="n")
    pd.testing.assert_frame_equal(actual.estimates, bs.evaluate(log, "uniform").estimates)


def test_duplicating_each_units_row_keeps_intervals(log):
    duplicated_log = pd.concat([log.assign(user_id=log.index)] * 5)
    actual = bs.evaluate(duplicated_log, "uniform").estimates
    expected = bs.evaluate(log, "uniform").estimates
    np.testing.assert_allclose(actual[["low", "high"]], expected[["low", "high"]], atol=1e-3)


def test_rewards_of_all_ones_give_degenerate_interval():
    result = bs.evaluate(build_uneven_log(900).assign(reward=1), "uniform")
    assert get_estimate(result, "snipw").tolist() == [1, 1, 1]


def test_rewards_of_all_zeros_give_positive_upper_limits():
    result = bs.evaluate(build_uneven_log(900).assign(reward=0), "uniform")
    assert result.estimates.high.min() > 0.001


@pytest.mark.parametrize("offset", [0, -1])
def test_limits_stay_within_support_of_two_valued_reward(offset):
    log = pd.DataFrame(
        {
            "arm": np.repeat(["A", "B"], [200, 1_800]),
            "reward": np.repeat([1, 0, 1, 0], [198, 2, 1_700, 100]) + offset,
            "propensity": np.repeat([0.1, 0.9], [200, 1_800]),
        }
    )
    limits = bs.evaluate(log, "A").estimates.set_index("estimator")[["low", "high"]] - offset
    assert limits.high.max() <= 1
    assert limits.low.min() >= 0
    np.testing.assert_allclose(limits.loc[["snipw", "dr"]], [[0.964, 0.997], [0.964, 0.997]], atol=0.001)


@pytest.mark.parametrize("first_reward", [0, 10**9])
def test_outlier_in_first_row_of_unused_arm_keeps_precision(log, first_reward):
    log = log.sort_values("arm", ignore_index=True)
    log.loc[0, "reward"] = first_reward
    estimate = get_estimate(bs.evaluate(log, "C"), "dr")
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * (0.24 / 300) ** 0.5, rel=0.1)


def build_large_totals(arms, propensity):
    return pd.DataFrame({"arm": list(arms), "n": 480_000, "reward": 0, "propensity": propensity})


def test_small_positivity_violation_fails_overlap_in_large_log():
    deterministic_rows = pd.DataFrame({"arm": ["A"], "n": 40_000, "reward": 0, "propensity": 1.0})
    log = pd.concat([deterministic_rows, build_large_totals("AB", 0.5)])
    overlap = get_check(bs.evaluate(log, "B", count="n"), "overlap")
    assert overlap.status == "fail"
    assert "sum to 960,000, expected 1,000,000" in overlap.detail


@pytest.mark.parametrize(
    ("arms", "propensity"), [("AB", 0.5), ("ABC", 0.33), ("ABCDEFGH", 0.12)], ids=["exact", "1%", "4%"]
)
def test_rounded_constant_propensities_pass_overlap_in_large_log(arms, propensity):
    result = bs.evaluate(build_large_totals(arms, propensity), "B", count="n")
    assert get_check(result, "overlap").status == "pass"


def test_equal_weights_that_are_not_one_fail_overlap():
    result = bs.evaluate(build_large_totals("AB", 0.25), "uniform", count="n")
    assert get_check(result, "overlap").status == "fail"


def build_dominant_weight_log():
    log = build_uneven_log(5_000)
    log.loc[0, ["reward", "propensity"]] = [1, 1e-6]
    return log


@pytest.mark.parametrize(
    ("build_log", "policy"),
    [
        pytest.param(build_dominant_weight_log, "uniform", id="dominant weight"),
        pytest.param(lambda: build_uneven_log(900), {"A": 0.5, "new": 0.5}, id="unplayed arm"),
        pytest.param(
            lambda: bs.simulate_log(CLICK_RATES, bs.UCB1(), horizon=5_000, rng=1),
            "C",
            id="deterministic log",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_failed_overlap_omits_estimate_from_headline(build_log, policy):
    result = bs.evaluate(build_log(), policy)
    assert get_check(result, "overlap").status == "fail"
    assert len(result.estimates) == 3
    assert "cannot say" in result.headline
    assert "interval" not in result.headline


def test_even_split_needs_no_propensities():
    log = simulate_ab_log((0.1, 0.3))
    values = bs.evaluate(log, "B").estimates.set_index("estimator").value
    np.testing.assert_allclose(values[["ipw", "snipw"]], log.reward[log.arm == "B"].mean())


def test_undeclared_uneven_split_without_propensities_is_rejected(log):
    with pytest.raises(bs.InputError, match="propensities or a fixed allocation"):
        bs.evaluate(log.drop(columns="propensity"), "B")


def test_declared_uneven_split_needs_no_propensities(log):
    assert bs.evaluate(log.drop(columns="propensity"), "B", split=UNEVEN_SPLIT).trusted


@pytest.mark.parametrize(
    ("columns", "policy", "options", "message"),
    [
        ({}, {"A": 50, "B": 50}, {}, "must sum to 1, got 100"),
        ({}, "A", {"rewrd": "x"}, "Did you mean 'reward'"),
        ({"propensity": [0.5] * 8 + [None]}, "A", {}, "row 9.*without a propensity"),
        ({"p": [0.5] * 8 + [7]}, "p", {}, "row 9.*not a probability"),
    ],
)
def test_invalid_input_is_rejected(columns, policy, options, message):
    with pytest.raises(bs.InputError, match=message):
        bs.evaluate(build_uneven_log(9).assign(**columns), policy, **options)
