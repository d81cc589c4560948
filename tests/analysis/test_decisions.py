import numpy as np
import pandas as pd
import pytest
from scipy import stats

import banditstats as bs
from banditstats.stats.sequential import SequentialBoundary
from benchmarks import decisions
from tests.helpers import (
    ARM_LABELS,
    analyze_counts,
    assert_same_analysis,
    build_daily_log,
    get_check,
    simulate_ab_log,
)

TRIALS_PER_ARM = 20_000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def analyze_with_guardrail(*arms, **options):
    """Analyze arms given as (successes, errors)."""
    rows = [(label, *pair, TRIALS_PER_ARM) for label, pair in zip(ARM_LABELS, arms, strict=False)]
    log = pd.DataFrame(rows, columns=["arm", "reward", "errors", "n"])
    return bs.analyze(log, count="n", **{"minimize": "errors", "guardrails": ["errors"]} | options)


def build_log_of_successes(successes, daily_trials):
    """Return a log from successes with shape (arm, day)."""
    return build_daily_log(
        *([(count, daily_trials) for count in arm_successes] for arm_successes in successes)
    )


@pytest.mark.parametrize(
    ("arms", "options", "action", "arm"),
    [
        ([(2_000, 900), (2_300, 910), (2_320, 890)], {}, "ship", "C"),
        ([(2_000, 900), (2_300, 910), (2_500, 1_200)], {}, "ship", "B"),
        ([(2_000, 900), (2_300, 1_200)], {}, "keep", "A"),
        ([(2_000, 900), (1_700, 900)], {}, "keep", "A"),
        ([(2_000, 900), (1_700, 900), (2_010, 900)], {}, "continue", None),
        ([(2_000, 900), (2_300, 910)], {"guardrails": {"errors": 0.02}}, "continue", None),
        ([(2_000, 900), (2_300, 1_050)], {"guardrails": {"errors": 0.3}}, "ship", "B"),
        ([(2_000, 900), (2_300, 1_200)], {"guardrails": {"errors": 0.1}}, "keep", "A"),
        ([(2_000, 900), (2_010, 900)], {"margin": 0.01}, "stop", None),
        ([(2_000, 900), (2_010, 900)], {"monitoring": 2 * TRIALS_PER_ARM}, "stop", None),
        ([(2_000, 900), (2_010, 900)], {"monitoring": 3 * TRIALS_PER_ARM}, "continue", None),
        ([(2_000, 900), (2_300, 900)], {"split": {"A": 2, "B": 1}}, "fix", None),
    ],
)
def test_recommended_action_and_arm(arms, options, action, arm):
    result = analyze_with_guardrail(*arms, **options)
    assert (result.recommendation.action, result.recommendation.arm) == (action, arm)
    assert " ".join(str(result).split()).startswith(result.recommendation.text)
    assert len(repr(result)) < 130


def test_two_better_variants_leave_the_verdict_undecided():
    result = analyze_with_guardrail((2_000, 900), (2_300, 910), (2_320, 890))
    assert result.verdict.status == "undecided"
    assert "B may be as good" in result.recommendation.text
    assert list(result.comparisons.guardrail) == ["", "", "cleared", "cleared"]


@pytest.mark.parametrize("minimize", [False, True])
def test_prob_beat_matches_monte_carlo(minimize, rng):
    successes = np.array([120, 150, 131])
    draw_count = 400_000
    rates = rng.beta(1 + successes, 1_001 - successes, (draw_count, 3))
    result = analyze_counts(*((count, 1_000) for count in successes), prior=(1, 1), minimize=minimize)
    expected = ((rates[:, 1:] > rates[:, :1]) != minimize).mean(axis=0)
    np.testing.assert_allclose(result.comparisons.prob_beat, expected, atol=4 * (0.25 / draw_count) ** 0.5)


def test_high_prob_beat_without_significance_is_explained():
    result = analyze_counts((120, 1_000), (148, 1_000))
    assert result.comparisons.prob_beat[0] > 0.95
    assert result.recommendation.action == "continue"
    assert any("by luck alone" in remark for remark in result.remarks())


def test_planned_boundary_at_full_information():
    assert SequentialBoundary(0.05, True, 1.0).compute_critical_value(1, 1) == pytest.approx(2.3447, abs=1e-4)


@pytest.mark.parametrize("information_fraction", [0.1, 0.7, 3.0])
def test_pvalue_at_the_planned_boundary_is_alpha(information_fraction):
    boundary = SequentialBoundary(0.05, True, information_fraction)
    tail_probability = stats.norm.sf(boundary.compute_critical_value(1.5, 1))
    assert boundary.compute_pvalue(tail_probability, 1.5, 1) == pytest.approx(0.05)


@pytest.mark.slow
def test_fitted_prior_recovers_the_true_distribution_of_lifts(rng):
    log, _ = decisions.simulate_portfolio(1_000, rng)
    prior = bs.fit_prior(bs.analyze(log, count="n", experiment="test"))
    assert (prior.mean, prior.sd) == pytest.approx((0.005, 0.04), abs=0.004)


def test_lift_prior_shrinks_the_lift_and_keeps_the_verdict():
    arms = [(1_000, 10_000), (1_120, 10_000)]
    shrunk = analyze_counts(*arms, lift_prior=(0, 0.01))
    assert shrunk.verdict == analyze_counts(*arms).verdict
    assert shrunk.comparisons.shrunk_low[0] < 0 < shrunk.comparisons.shrunk_lift[0] < 0.01
    assert any("does not change the decision" in remark for remark in shrunk.remarks())


def test_fit_prior_rejects_a_single_experiment():
    with pytest.raises(bs.InputError, match="many experiments"):
        bs.fit_prior(analyze_counts((1_000, 10_000), (1_120, 10_000)))


def test_qvalues_match_scipy(rng):
    log, _ = decisions.simulate_portfolio(40, rng)
    result = bs.analyze(log, count="n", experiment="test")
    min_pvalues = result.comparisons.groupby("experiment", sort=False).pvalue_adjusted.min()
    np.testing.assert_allclose(result.verdicts.qvalue, stats.false_discovery_control(min_pvalues))


@pytest.mark.parametrize("day", [0, 3, 5])
@pytest.mark.parametrize("monitoring", [False, 200_000])
def test_timeline_equals_the_analyses_of_each_day_and_each_look(monitoring, day, rng):
    log = build_log_of_successes([rng.binomial(5_000, rate, 6) for rate in (0.1, 0.12)], 5_000)
    timeline = bs.analyze(log, count="n", monitoring=monitoring).timeline
    columns = ["difference", "low", "high"]
    daily = bs.analyze(log[log.day == day], count="n").comparisons.loc[0, columns]
    cumulative = bs.analyze(log[log.day <= day], count="n", monitoring=monitoring).comparisons.loc[0, columns]
    np.testing.assert_allclose(timeline.iloc[day, 4:].astype(float), [*daily, *cumulative])


def test_timeline_is_empty_without_times():
    assert analyze_counts((1, 10), (2, 10)).timeline.empty


@pytest.mark.parametrize(
    ("base_rates", "differences", "expected"),
    [
        (np.full(14, 0.1), 0.03 * 0.75 ** np.arange(14), "fades"),
        (np.full(14, 0.1), 0.002 * np.arange(14), "grows"),
        (np.linspace(0.05, 0.2, 14), np.linspace(0.05, 0.2, 14) * 0.2, "No sign"),
        (np.linspace(0.05, 0.2, 14), 0.02, "No sign"),
    ],
)
def test_effect_trend_is_distinguished_from_base_rate_drift(base_rates, differences, expected, rng):
    log = build_log_of_successes(rng.binomial(200_000, [base_rates, base_rates + differences]), 200_000)
    assert expected in get_check(bs.analyze(log, count="n"), "effect").detail


def test_guardrail_is_analyzed_beside_an_inferred_reward():
    log = simulate_ab_log().assign(errors=simulate_ab_log(seed=1).reward)
    with_guardrail = bs.analyze(log, guardrails="errors")
    with_guardrail.comparisons.pop("guardrail")
    assert_same_analysis(with_guardrail, bs.analyze(log, reward=["reward", "errors"]))
