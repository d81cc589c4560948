"""`noninferiority` in `analyze`: its decisions and text, and its error rate on simulated truth."""

import hypothesis
import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st
from statsmodels.stats.proportion import test_proportions_2indep as run_proportion_test

import banditstats as bs
from banditstats.reporting.scorecard import build_scorecard
from tests.helpers import get_check

MILLION = 1_000_000


def analyze_successes(*successes, size=MILLION, **options):
    counts = {arm: (count, size) for arm, count in zip("ABCD", successes, strict=False)}
    return bs.analyze(counts, **{"noninferiority": 0.02, **options})


def analyze_portfolio(successes, size, **options):
    experiment, arm = np.indices(successes.shape).reshape(2, -1)
    totals = pd.DataFrame({"test": experiment, "arm": arm, "n": size, "reward": successes.ravel()})
    return bs.analyze(totals, experiment="test", count="n", **options)


@pytest.mark.parametrize(
    ("successes", "minimize", "action", "status", "tone", "phrase"),
    [
        (100_050, False, "ship", "noninferior", "good", "a loss of 2% in conversion is ruled out"),
        (99_000, False, "ship", "noninferior", "good", "real but less than you tolerate"),
        (103_000, False, "ship", "winner", "good", "raises conversion"),
        (98_600, False, "continue", "undecided", "neutral", "do not rule out a loss of 2%"),
        (95_000, False, "keep", "winner", "bad", "more than the 2% that you tolerate"),
        (101_000, True, "ship", "noninferior", "good", "a rise of 2% in conversion is ruled out"),
        (101_500, True, "continue", "undecided", "neutral", "do not rule out a rise of 2%"),
        (105_000, True, "keep", "winner", "bad", "more than the 2% that you tolerate"),
    ],
)
def test_recommendation_verdict_and_scorecard_agree(successes, minimize, action, status, tone, phrase):
    result = analyze_successes(100_000, successes, minimize=minimize)
    assert (result.recommendation.action, result.verdict.status) == (action, status)
    assert phrase in result.recommendation.text
    assert ("A wins" in str(result)) == (action == "keep")
    assert "because of the prior" not in str(result)
    [section] = build_scorecard(result.experiment, 10).sections
    assert "2%" in section.title
    assert section.rows[0].tone == tone


@hypothesis.given(st.integers(500, 5_000), st.floats(0.85, 1.1), st.floats(0.01, 0.2))
@hypothesis.settings(max_examples=6, derandomize=True, deadline=None)
def test_two_arms_ship_as_the_score_test_of_statsmodels_decides(control, ratio, margin):
    variant = round(control * ratio)
    expected = run_proportion_test(
        variant,
        20_000,
        control,
        20_000,
        value=1 - margin,
        method="score",
        compare="ratio",
        alternative="larger",
    )
    hypothesis.assume(abs(expected.statistic - 1.96) > 0.02)
    result = analyze_successes(control, variant, size=20_000, noninferiority=margin)
    assert (result.recommendation.action == "ship") == (expected.pvalue < 0.025)
    assert (result.recommendation.action == "ship") == (result.comparisons.lift_low[0] > -margin)


@pytest.mark.slow
@pytest.mark.parametrize(("arm_count", "sign"), [(2, -1), (4, 1)])
def test_false_ship_rate_at_the_margin_is_half_of_alpha(arm_count, sign):
    rates = [0.1] + [0.1 * (1 - sign * 0.05)] * (arm_count - 1)
    successes = np.random.default_rng(0).binomial(50_000, rates, (1_000, arm_count))
    result = analyze_portfolio(successes, 50_000, noninferiority=0.05, minimize=sign < 0)
    assert 0.008 < (result.verdicts.action == "ship").mean() < 0.04  # 2.5% within three standard errors


def test_number_of_variants_is_allowed_for():
    assert analyze_successes(100_000, 98_850).recommendation.action == "ship"
    result = analyze_successes(100_000, 98_850, 98_000, 98_000)
    assert result.recommendation.action == "continue"
    assert "number of variants" in result.recommendation.text


def test_best_non_inferior_arm_ships():
    result = analyze_successes(100_000, 99_800, 100_100, 90_000)
    assert (result.recommendation.action, result.recommendation.arm) == ("ship", "C")
    assert list(result.comparisons.noninferiority) == ["cleared", "cleared", "broken"]


def test_undecided_test_needs_the_trials_that_plan_gives():
    result = analyze_successes(1_000, 1_000, size=10_000)
    required = bs.plan(0.1, noninferiority=0.02).total
    assert result.verdict.more_trials == pytest.approx(required - 20_000, rel=0.1)
    assert f"{result.verdict.more_trials:,} more trials" in result.verdict.text
    assert "unlikely" in analyze_successes(100_000, 97_900).verdict.text


def test_monitoring_widens_the_test_and_stops_at_the_planned_size():
    assert analyze_successes(100_000, 99_000, monitoring=10 * MILLION).recommendation.action == "continue"
    assert analyze_successes(100_000, 99_000, monitoring=True).recommendation.action == "continue"
    assert analyze_successes(100_000, 98_500, monitoring=2 * MILLION).recommendation.action == "stop"


def create_totals(**columns):
    return pd.DataFrame({"arm": ["control", "new"], "n": MILLION, "orders": [100_000, 99_900], **columns})


def test_guardrail_blocks_and_secondary_harm_is_noted():
    totals = create_totals(visits=[50_000, 45_000])
    blocked = bs.analyze(totals, count="n", reward="orders", guardrails=["visits"], noninferiority=0.02)
    assert blocked.recommendation.action == "keep"
    assert "is ruled out, but it cannot ship" in blocked.recommendation.text
    noted = bs.analyze(totals, count="n", reward=["orders", "visits"], noninferiority=0.02)
    assert noted.recommendation.action == "ship"
    assert "lowers visits" in noted.recommendation.text


@pytest.mark.parametrize(
    "options", [{"reward": "errors"}, {"reward": "orders", "guardrails": {"errors": 0.02}}]
)
def test_unstated_direction_that_decides_fails_a_check(options):
    result = bs.analyze(create_totals(errors=[20_000, 20_250]), count="n", noninferiority=0.02, **options)
    assert get_check(result, "direction").status == "fail"


def test_missing_rewards_that_could_cross_the_margin_fail_a_check():
    log = pd.DataFrame({"arm": ["A", "B"] * 2_000, "reward": [1.0, 1.0, 0.0, 0.0] * 1_000})
    log.loc[1:200:2, "reward"] = np.nan
    assert get_check(bs.analyze(log, noninferiority=0.08), "missing").status == "fail"


@pytest.mark.parametrize(("mean", "sd", "action"), [(-5, 1, "fix"), (0, 0, "fix"), (0.01, 1, "continue")])
def test_control_mean_that_is_not_positive_never_ships(mean, sd, action):
    totals = pd.DataFrame({"arm": ["A", "B"], "n": 1_000, "profit": mean, "sd": [sd, 1]})
    result = bs.analyze(totals, count="n", mean="profit", sd="sd", noninferiority=0.02)
    assert result.recommendation.action == action
    assert (
        "needs a positive mean" if action == "fix" else "not clearly above 0"
    ) in result.recommendation.text


def test_portfolio_counts_non_inferior_experiments_as_discoveries():
    result = analyze_portfolio(
        np.array([[100_000, 100_000], [100_000, 98_000]]), MILLION, noninferiority=0.02
    )
    assert list(result.verdicts.action) == ["ship", "continue"]
    assert list(result.verdicts.qvalue < 0.05) == [True, False]
    assert "1 with the loss ruled out" in result.headline
