"""The stratified comparison under ramps and bandits, on logs with known answers."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import banditstats as bs
from tests.helpers import (
    CLICK_RATES,
    analyze_counts,
    assert_same_analysis,
    build_daily_log,
    get_check,
    simulate_ab_log,
)

# A is better on each day, and B is better in the pooled rows.
SIMPSON_DAYS = ([(500, 2_000), (900, 18_000)], [(400, 2_000), (80, 2_000)])


@pytest.fixture(scope="module")
def adaptive_log():
    return bs.simulate_log(CLICK_RATES, bs.Thompson(0.1), horizon=5_000, rng=1)


def test_stratification_removes_simpsons_paradox():
    result = bs.analyze(build_daily_log([(180, 900), (10, 200)], [(20, 100), (90, 1_800)]), count="n")
    assert result.comparisons.difference[0] == pytest.approx(0, abs=1e-12)
    assert result.verdict.status == "undecided"
    assert get_check(result, "drift").status == "warn"
    np.testing.assert_allclose(result.arms[["mean", "pooled_mean"]], [[0.1, 190 / 1_100], [0.1, 110 / 1_900]])
    np.testing.assert_allclose(result.arms.prob_best, 0.5, atol=0.02)
    assert "Pooled" in str(result)
    assert "no detectable regret" in result.regret.text


def test_constant_lift_is_recovered_under_a_ramp_and_a_rising_rate():
    result = bs.analyze(
        build_daily_log([(500, 5_000), (300, 1_000)], [(600, 5_000), (3_240, 9_000)]), count="n"
    )
    assert result.comparisons.lift[0] == pytest.approx(0.2)
    ax = bs.plots.lift_posteriors(result, ax=Figure().add_subplot())
    lifts, densities = ax.collections[0].get_paths()[0].vertices.T
    assert lifts[densities.argmax()] == pytest.approx(0.2, abs=0.01)


def test_difference_and_pvalue_match_mantel_haenszel():
    log = build_daily_log([(180, 900), (10, 200)], [(26, 100), (130, 1_800)])
    row = bs.analyze(log, count="n").comparisons.iloc[0]
    assert row.difference == pytest.approx(0.0348148, abs=1e-7)
    # R's mantelhaen.test gives 0.0676, and 1.5 is the alpha divisor of an adaptive allocation.
    assert row.pvalue / 1.5 == pytest.approx(0.0676, abs=1e-4)
    assert row.low < 0


def assert_stratified_by_day(result):
    assert result.verdict.arm == "A"
    assert result.comparisons.difference[0] == pytest.approx(-0.0242857, abs=1e-7)


@pytest.mark.parametrize("name", ["day", "ds", "created_at", "exposed_at", "first_exposure_time", "week"])
def test_time_column_is_inferred_from_its_name(name):
    assert_stratified_by_day(bs.analyze(build_daily_log(*SIMPSON_DAYS, name), count="n"))


def test_only_date_column_is_the_time():
    log = build_daily_log(*SIMPSON_DAYS, "Tag")
    log["Tag"] = log.Tag.map({0: "2026-01-31", 1: "2026-02-01"})
    assert_stratified_by_day(bs.analyze(log, count="n"))


def test_partition_directories_give_the_time(tmp_path):
    for day, rows in build_daily_log(*SIMPSON_DAYS).groupby("day"):
        directory = tmp_path / f"day=2026-01-0{day + 1}"
        directory.mkdir()
        rows.drop(columns="day").to_csv(directory / "log.csv", index=False)
    assert_stratified_by_day(bs.analyze(tmp_path, count="n"))


def test_two_candidate_time_columns_are_ambiguous():
    with pytest.raises(bs.InputError, match="could be the time: 'day', 'signed_up'"):
        bs.analyze(build_daily_log(*SIMPSON_DAYS).assign(signed_up="2020-01-01"), count="n")


def test_overdispersed_days_are_undecided():
    control = [(successes, 5_000) for successes in (300, 800, 450, 750, 350, 700)]
    variant = [(successes, 5_000) for successes in (700, 350, 600, 300, 650, 400)]
    result = bs.analyze(build_daily_log(control, variant), count="n")
    assert result.verdict.status == "undecided"
    assert "scatter" in result.verdict.text
    assert get_check(result, "scatter").status == "warn"


@pytest.mark.parametrize("extra_columns", [{}, {"propensity": 0.5}])
def test_even_split_uses_the_fixed_method(extra_columns):
    assert bs.analyze(simulate_ab_log().assign(**extra_columns)).design.method == "fixed"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dropped_prefix", "method"), [("none", "periods"), ("propensity", "periods"), ("time", "propensities")]
)
def test_method_for_a_bandit_depends_on_its_columns(adaptive_log, dropped_prefix, method):
    columns = [name for name in adaptive_log if not name.startswith(dropped_prefix)]
    assert bs.analyze(adaptive_log[columns]).design.method == method


@pytest.mark.slow
def test_ordered_rows_equal_a_time_column(adaptive_log):
    ordered = bs.analyze(adaptive_log[["arm", "reward"]], ordered=True)
    assert_same_analysis(ordered, bs.analyze(adaptive_log[["time", "arm", "reward"]]))


def test_arms_that_share_no_stratum_are_not_compared():
    log = simulate_ab_log((0.1, 0.5))
    verdict = bs.analyze(log.assign(time=(log.arm == "B").astype(int))).verdict
    assert verdict.status == "undecided"
    assert "cannot be compared" in verdict.text
    assert "unit" in verdict.text


def test_significantly_worse_arm_gives_regret_a_positive_lower_limit():
    result = analyze_counts((130, 1_000), (120, 1_000), (90, 1_000))
    assert result.regret.low >= -1_000 * result.comparisons.high[1] > 0


def test_low_count_arm_is_named_and_does_not_lead():
    arms = [(310, 827), (255, 827), (1, 1)]
    verdict = analyze_counts(*arms).verdict
    assert verdict.status == "undecided"
    assert "A beats B" in verdict.text
    assert "labels={'C': None}" in verdict.text
    assert analyze_counts(*arms, labels={"C": None}).verdict.arm == "A"
