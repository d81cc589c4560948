import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from tests.helpers import (
    CLICK_RATES,
    analyze_counts,
    assert_mean_near,
    assert_same_analysis,
    build_daily_log,
    get_check,
    simulate_ab_log,
)


def assert_split_check_fails(result):
    assert get_check(result, "split").status == "fail"
    assert result.verdict.status == "untrustworthy"
    assert result.verdict.arm is None


@pytest.mark.parametrize(
    ("arms", "split"),
    [([(0, 0), (50, 500), (40, 500)], "equal"), ([(50, 500), (40, 500)], dict.fromkeys("ABC", 1))],
)
def test_planned_arm_without_trials_is_a_sample_ratio_mismatch(arms, split):
    assert_split_check_fails(analyze_counts(*arms, split=split))


@pytest.mark.slow
def test_rows_lost_from_one_arm_of_a_bandit_contradict_its_propensities():
    log = bs.simulate_log(CLICK_RATES, bs.Thompson(0.1), horizon=9_000, rng=1)
    assert_split_check_fails(bs.analyze(log[(log.arm != "A") | (log.time % 2 == 0)]))


def test_even_counts_contradict_uneven_propensities():
    log = simulate_ab_log()
    assert_split_check_fails(bs.analyze(log.assign(propensity=np.where(log.arm == "A", 0.6, 0.4))))


def test_declared_uneven_split_passes():
    assert get_check(analyze_counts((90, 900), (10, 100), split={"A": 9, "B": 1}), "split").status == "pass"


@pytest.mark.parametrize(("split", "status"), [(None, "warn"), ("equal", "fail")])
def test_units_in_several_arms_are_reported(split, status):
    log = simulate_ab_log().assign(user_id=lambda table: table.time // 2)
    assert get_check(bs.analyze(log, split=split), "units").status == status


def test_duplicate_rows_are_reported_and_kept():
    log = simulate_ab_log()
    result = bs.analyze(pd.concat([log, log[:70]]))
    assert "70 rows repeat" in get_check(result, "repeats").detail
    assert result.arms.n.sum() == 4_070


def test_visitors_who_share_a_timestamp_are_not_duplicates():
    log = simulate_ab_log()
    assert get_check(bs.analyze(log.assign(time=log.time // 3)), "repeats").status == "pass"


def test_missing_values_are_counted_and_not_read_as_zero():
    log = simulate_ab_log()
    incomplete = log.assign(reward=log.reward.mask(log.time < 5), arm=log.arm.mask(log.time == 9))
    result = bs.analyze(incomplete)
    assert_same_analysis(result, bs.analyze(incomplete.dropna()))
    assert "1 row with no arm" in get_check(result, "missing").detail
    assert "5 rows with no reward" in get_check(result, "missing").detail


def test_revenue_that_is_empty_for_non_buyers_needs_missing():
    log = simulate_ab_log()
    log["reward"] *= 20.5 + log.time % 7
    sparse = log.assign(reward=log.reward.where(log.reward > 0))
    with pytest.raises(bs.InputError, match=r'missing="zero".*missing="drop"'):
        bs.analyze(sparse)
    assert_same_analysis(bs.analyze(sparse, missing="zero"), bs.analyze(log))
    assert bs.analyze(sparse, missing="drop").arms["mean"].min() > 20


def test_outlier_is_reported_with_its_value():
    log = simulate_ab_log().assign(reward=np.random.default_rng(0).normal(size=4_000))
    assert get_check(bs.analyze(log), "outliers").status == "pass"
    log.loc[5, "reward"] = 1_234
    assert "1,234" in get_check(bs.analyze(log), "outliers").detail


def test_arm_with_few_events_gets_a_warning():
    assert get_check(analyze_counts((3, 500), (40, 500)), "events").status == "warn"


@pytest.mark.slow
def test_drift_pvalue_is_uniform_without_drift():
    logs = pd.concat(simulate_ab_log(seed=seed).assign(test=seed) for seed in range(200))
    results = bs.analyze(logs, experiment="test").experiments.values()
    pvalues = np.array([result.experiment.metrics[0].drift_pvalue for result in results])
    assert_mean_near(pvalues < 0.2, 0.2)


def test_uneven_split_without_times_is_untrustworthy_until_declared():
    control = (20_000, 100_000)
    variant = (20_000, 93_600)
    result = analyze_counts(control, variant)
    assert_split_check_fails(result)
    declared = analyze_counts(control, variant, split="fixed")
    assert declared.verdict.arm == "B"
    assert declared.verdict.text in result.verdict.text
    assert bs.analyze(build_daily_log([control], [variant]), count="n").verdict.status == "untrustworthy"


@pytest.mark.parametrize(("variant_trials", "status"), [(10_000, "pass"), (9_360, "fail"), (2_000, "warn")])
def test_steady_split_fails_only_if_it_is_nearly_even(variant_trials, status):
    log = build_daily_log([(900, 10_000) for _ in range(9)], [(200, variant_trials) for _ in range(9)])
    result = bs.analyze(log, count="n")
    assert get_check(result, "split").status == status
    assert result.design.method == "fixed"


def test_sample_ratio_mismatch_in_one_segment_is_named():
    log = pd.DataFrame(
        {
            "device": np.tile(["phone", "desk", "tablet"], 2),
            "arm": list("AAABBB"),
            "reward": [2_400, 2_480, 120, 2_450, 2_521, 29],
            "n": [24_000, 24_803, 1_197, 24_500, 25_208, 292],
        }
    )
    result = bs.analyze(log, count="n", by="device")
    segment_check = get_check(result, "segments")
    assert get_check(result, "split").status == "pass"
    assert segment_check.status == "warn"
    assert "tablet" in segment_check.detail
    assert "1,197" in segment_check.detail


@pytest.mark.parametrize("has_units", [True, False])
def test_duplicates_in_one_arm_are_attributed_and_add_no_gain(has_units):
    log = simulate_ab_log((0.2, 0.1))
    if has_units:
        log["user_id"] = log.time
    result = bs.analyze(pd.concat([log, log[log.arm == "A"]]))
    assert "mostly in A" in get_check(result, "repeats").detail
    assert result.regret.gain == 0
    assert "gained" not in result.regret.text


@pytest.mark.slow
def test_duplicates_in_a_long_log_are_estimated_from_a_sample():
    log = simulate_ab_log(rows=200_000)
    detail = get_check(bs.analyze(pd.concat([log, log[:20_000]])), "repeats").detail
    assert int(detail.split()[1].replace(",", "")) == pytest.approx(20_000, rel=0.1)


def simulate_orders():
    """Return users left-joined to their orders. B has more but smaller orders, and more revenue per user."""
    rng = np.random.default_rng(0)
    arm = rng.integers(2, size=6_000)
    order_counts = rng.poisson(np.where(arm, 3, 1))
    user = np.repeat(np.arange(len(arm)), np.maximum(order_counts, 1))
    amounts = rng.gamma(4, np.where(arm[user], 6, 12)) * (order_counts[user] > 0)
    return pd.DataFrame({"user_id": user, "arm": np.array(["A", "B"])[arm[user]], "reward": amounts})


def test_row_count_that_depends_on_the_arm_needs_per():
    result = bs.analyze(simulate_orders())
    assert result.verdict.status == "untrustworthy"
    assert get_check(result, "per").status == "fail"
    assert "Per row, B is" in result.verdict.text
    assert 'per="unit"' in result.verdict.text


@pytest.mark.parametrize(("per", "winner"), [("row", "A"), ("unit", "B")])
def test_per_chooses_the_estimand(per, winner):
    assert bs.analyze(simulate_orders(), per=per).verdict.arm == winner


def test_per_unit_equals_a_log_of_unit_sums():
    log = simulate_orders()
    unit_sums = log.groupby(["user_id", "arm"], as_index=False).reward.sum()
    assert_same_analysis(bs.analyze(log, per="unit"), bs.analyze(unit_sums))


def test_per_unit_needs_a_unit_column():
    with pytest.raises(bs.InputError, match="no unit"):
        bs.analyze(simulate_orders(), per="unit", unit=False)
