import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

import banditstats as bs
from tests.helpers import CLICK_RATES, analyze_counts, assert_same_analysis, simulate_ab_log

SUCCESSES_AND_TRIALS = st.integers(1, 10**7).flatmap(
    lambda trials: st.tuples(st.integers(0, trials), st.just(trials))
)


@pytest.mark.parametrize(
    ("arms", "expected"),
    [
        ([(441, 73_737), (285, 88_398), (1_068, 205_234)], [0.9930095, 0, 0.0069905]),
        ([(0, 30), (0, 40)], [0.5694444, 0.4305556]),
        ([(10, 10**6), (30, 10**6)], [0.0007252, 0.9992748]),
    ],
)
def test_prob_best_matches_reference_values(arms, expected):
    np.testing.assert_allclose(analyze_counts(*arms, prior=(1, 1)).arms.prob_best, expected, atol=1e-7)


def has_rare_events(control, variant):
    """Return whether the interval may be that of the mid-p test, which has tests of its own."""
    successes, trials = np.add(control, variant)
    event_rate = min(successes, trials - successes) / trials
    count_variance = control[1] * variant[1] / trials * event_rate * (1 - event_rate)
    is_uneven = min(control[1], variant[1]) < trials / 3
    return 0 < count_variance < 0.11**-2 and (is_uneven or event_rate < 0.05)


@pytest.mark.slow
@given(SUCCESSES_AND_TRIALS, SUCCESSES_AND_TRIALS)
def test_fixed_split_intervals_match_statsmodels_and_agree_with_the_verdict(control, variant):
    result = analyze_counts(control, variant, split={"A": control[1], "B": variant[1]})
    row = result.comparisons.iloc[0]
    control_interval = result.arms.loc[0, ["low", "high"]].astype(float)
    np.testing.assert_allclose(control_interval, proportion_confint(*control, method="wilson"), atol=1e-9)
    if not has_rare_events(control, variant):
        newcombe_interval = confint_proportions_2indep(*variant, *control, method="newcomb")
        np.testing.assert_allclose([row.low, row.high], newcombe_interval, atol=1e-9)
    if result.verdict.status == "winner":
        assert row.low > 0 if result.verdict.arm == "B" else row.high < 0
        assert result.arms.set_index("arm").prob_best[result.verdict.arm] > 0.5
    if control[0] and np.isfinite(row.lift_high):
        assert (row.lift_low > 0, row.lift_high < 0) == (row.low > 0, row.high < 0)
    assert 0 <= result.regret.low <= result.regret.estimate <= result.regret.high
    assert "nan" not in str(result).lower()
    json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize(
    "log",
    [
        {"A": (1, 1), "B": (0, 1)},
        {"A": (2, 2), "B": (0, 2)},
        {"A": (0, 30), "B": (0, 40)},
        pd.DataFrame({"arm": ["A", "B"], "reward": [3.5, 90]}),
    ],
)
def test_tiny_samples_are_undecided(log):
    result = bs.analyze(log)
    assert result.verdict.status == "undecided"
    assert not result.arms.isna().any(axis=None)


def test_lift_over_a_zero_rate_is_printed_as_undefined():
    result = analyze_counts((0, 1_000), (30, 1_000))
    assert result.verdict.arm == "B"
    assert "undefined" in str(result)
    assert "100%" not in str(result)


def test_small_rates_keep_two_significant_digits():
    assert "0.0030%" in str(analyze_counts((10, 10**6), (30, 10**6)))


def test_regret_and_gain_of_an_uneven_split_have_a_closed_form():
    regret = analyze_counts((900_000, 9 * 10**6), (200_000, 10**6), split={"A": 9, "B": 1}).regret
    assert (regret.estimate, regret.gain) == pytest.approx((900_000, -400_000))


@pytest.mark.parametrize(
    ("arms", "status"),
    [([(10_000, 100_000), (10_050, 100_000)], "equivalent"), ([(100, 1_000), (101, 1_000)], "undecided")],
)
def test_equivalence_needs_an_interval_within_the_margin(arms, status):
    assert analyze_counts(*arms, margin=0.01).verdict.status == status


def test_minimize_reverses_the_winner_and_the_regret():
    result = bs.analyze(simulate_ab_log((0.1, 0.2)), minimize=True)
    assert result.verdict.arm == "A"
    assert result.arms.prob_best[0] > 0.99
    assert list(result.regret.by_arm.regret > 0) == [False, True]


@pytest.mark.parametrize(("direction", "is_harm"), [("maximize", False), ("minimize", True)])
def test_verdict_reports_harm_on_a_secondary_metric(direction, is_harm):
    log = simulate_ab_log((0.1, 0.2)).assign(errors=simulate_ab_log((0.1, 0.3)).reward)
    verdict = bs.analyze(log, reward=["reward", "errors"], **{direction: "errors"}).verdict
    assert ("does worse on errors" in verdict.text) == is_harm


def test_undecided_verdict_projects_the_planned_sample_size():
    verdict = analyze_counts((500, 10_000), (550, 10_000)).verdict
    planned_size = bs.plan(0.05, lift=0.1, repetitions=0).total
    assert 20_000 + verdict.more_trials == pytest.approx(planned_size, rel=0.03)


def test_prob_best_is_invariant_to_the_reward_scale():
    log = simulate_ab_log((0.01, 0.015), 20_000)
    log["reward"] = log.reward * np.random.default_rng(0).normal(40, 30, len(log))  # some are refunds
    in_cents = bs.analyze(log.assign(reward=log.reward * 100))
    np.testing.assert_allclose(in_cents.arms.prob_best, bs.analyze(log).arms.prob_best, atol=1e-9)


def test_intervals_are_invariant_to_a_large_reward_offset():
    log = simulate_ab_log(rows=20_000).assign(reward=np.random.default_rng(0).normal(size=20_000))
    shifted = bs.analyze(log.assign(reward=log.reward + 1e9)).comparisons[["low", "high"]]
    np.testing.assert_allclose(shifted, bs.analyze(log).comparisons[["low", "high"]], atol=2e-3)


def test_constant_reward_is_undecided():
    assert bs.analyze(simulate_ab_log(rows=20_000).assign(reward=0.1)).verdict.status == "undecided"


def test_repeated_rows_of_a_unit_do_not_narrow_the_interval():
    log = simulate_ab_log((0.1, 0.12)).drop(columns="time").assign(user_id=range(4_000))
    repeated = pd.concat([log for _ in range(10)])
    expected = bs.analyze(log).comparisons[["low", "high"]]
    np.testing.assert_allclose(bs.analyze(repeated).comparisons[["low", "high"]], expected, atol=1e-4)
    assert bs.analyze(repeated, unit=False, ignore="user_id").comparisons.high[0] < expected.high[0] - 0.01


def test_rows_without_a_unit_id_are_separate_units():
    log = simulate_ab_log((0.1, 0.12)).drop(columns="time")
    assert_same_analysis(bs.analyze(log.assign(user_id=None)), bs.analyze(log.assign(user_id=range(4_000))))


@pytest.mark.slow
@pytest.mark.parametrize("column_count", [3, 4, None])
def test_aggregated_rows_equal_the_individual_rows(column_count):
    log = bs.simulate_log(CLICK_RATES, bs.Thompson(0.1), horizon=6_000, batch=200, rng=1).iloc[
        :, :column_count
    ]
    log["time"] //= 200
    keys = [name for name in log if name != "reward"]
    aggregated = log.groupby(keys).reward.agg(reward="sum", n="size").reset_index()
    assert_same_analysis(bs.analyze(aggregated, count="n"), bs.analyze(log))


@pytest.mark.slow
def test_experiments_of_one_log_equal_their_separate_analyses():
    logs = {
        "x": simulate_ab_log((0.1, 0.3)),
        "y": bs.simulate_log(CLICK_RATES, bs.UCB1(), horizon=3_000, rng=1).iloc[:, :3],
        "z": simulate_ab_log()[:1],
    }
    result = bs.analyze(pd.concat(log.assign(test=name) for name, log in logs.items()), experiment="test")
    assert list(result.verdicts.experiment) == ["x", "y", "z"]
    assert list(result.verdicts.status[::2]) == ["winner", "undecided"]
    assert_same_analysis(result.experiments["x"], bs.analyze(logs["x"]))
    assert_same_analysis(result.experiments["y"], bs.analyze(logs["y"]))
    assert list(result.arms.experiment) == list("xxyyyz")
    assert "3 experiments" in str(result)


def test_segment_equals_its_separate_analysis_at_the_bonferroni_level():
    log = simulate_ab_log((0.1, 0.2)).assign(
        part=lambda table: table.time % 4, user_id=lambda table: table.time // 2
    )
    segments = bs.analyze(log, by="part").segments
    expected = bs.analyze(log[log.part == 2], split="equal", confidence_level=1 - 0.05 / 4).comparisons
    columns = ["difference", "low", "high"]
    np.testing.assert_allclose(segments.loc[[2], columns], expected[columns])
    assert segments.exploratory.all()


def test_one_column_can_be_both_the_time_and_the_segment():
    log = simulate_ab_log().assign(time=lambda table: table.time // 1_000)
    result = bs.analyze(log, by="time", split=pd.Series({"A": 1, "B": 1}), prior=np.ones(2))
    assert len(result.segments) == 4
    assert result.traffic.time.nunique() == 4


def test_arm_column_cannot_be_the_segment():
    with pytest.raises(bs.InputError, match="two purposes"):
        bs.analyze(simulate_ab_log(), by="arm")


@pytest.mark.parametrize(
    ("arms", "control", "expected"),
    [(["a", "Control"], None, "Control"), (["v10", "v9"], None, "v9"), ([1, 2], 2, "2")],
)
def test_control_is_inferred_or_named(arms, control, expected):
    result = bs.analyze(pd.DataFrame({"arm": arms, "reward": 0}), control=control)
    assert result.comparisons.versus[0] == expected


def test_misspelled_control_gets_a_suggestion():
    with pytest.raises(bs.InputError, match="Did you mean 'beta'"):
        bs.analyze(pd.DataFrame({"arm": ["alpha", "beta"], "reward": 0}), control="betta")


def test_next_allocation_follows_prob_best_above_a_floor():
    result = analyze_counts((10, 1_000), (50, 1_000), (90, 1_000))
    np.testing.assert_allclose(result.next_allocation.share, [0.05, 0.05, 0.9], atol=1e-3)
    np.testing.assert_allclose(result.allocate(floor=0.2).share, [0.2, 0.2, 0.6], atol=1e-3)
