import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.analysis.specs import is_named_like_cost
from benchmarks.decisions import simulate_monitored_guardrail
from tests.helpers import get_check

TRIAL_COUNT = 20_000


def build_totals(**columns):
    arm_count = len(next(iter(columns.values())))
    return pd.DataFrame({"arm": list("abcd")[:arm_count], "n": TRIAL_COUNT, **columns})


def analyze_totals(log, **options):
    return bs.analyze(log, count="n", **{"reward": "conversion"} | options)


def get_shares(table):
    return dict(zip(table.arm, table.share, strict=True))


@pytest.mark.parametrize("floor", [None, 0, 0.2])
@pytest.mark.parametrize(
    "options", [{"minimize": "errors"}, {}, {"minimize": "errors", "split": {"a": 2, "b": 1, "c": 1}}]
)
def test_violating_arm_gets_no_traffic(floor, options):
    log = build_totals(conversion=[2_000, 2_050, 3_500], errors=[400, 400, 800])
    shares = get_shares(analyze_totals(log, guardrails=["errors"], **options).allocate(floor=floor))
    assert shares["c"] == 0
    assert sum(shares.values()) == pytest.approx(1)


def test_remaining_arms_share_traffic_by_their_own_posteriors():
    log = build_totals(conversion=[2_000, 2_050, 3_500], errors=[400, 400, 800])
    result = analyze_totals(log, guardrails=["errors"], minimize="errors", prior=(1, 1))
    expected = analyze_totals(log[:2], prior=(1, 1)).next_allocation.share
    np.testing.assert_allclose(result.next_allocation.share[:2], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("conversions", "action"),
    [([2_000, 2_020, 2_060], "continue"), ([2_000, 2_400, 2_500], "ship"), ([2_000, 1_500, 2_500], "keep")],
)
def test_recommendation_names_every_violated_guardrail(conversions, action):
    stable = {f"metric_{index}": [900, 900, 900] for index in range(9)}
    log = build_totals(
        conversion=conversions, **stable, errors=[400, 400, 800], retained=[9_000, 9_000, 8_000]
    )
    result = analyze_totals(log, guardrails=[*stable, "errors", "retained"], minimize="errors")
    assert result.recommendation.action == action
    assert "c breaks a guardrail: it raises errors by 100%" in result.recommendation.text
    assert "c breaks a guardrail: it lowers retained by 11.1%" in result.recommendation.text


@pytest.mark.parametrize("errors", [[400, 780], [780, 400]])
@pytest.mark.parametrize("guardrails", [["errors"], {"errors": 0.02}])
def test_cost_guardrail_without_direction_gives_no_decision(errors, guardrails):
    result = analyze_totals(build_totals(conversion=[2_000, 2_400], errors=errors), guardrails=guardrails)
    assert result.recommendation.action == "fix"
    assert "minimize=['errors']" in get_check(result, "direction").detail


@pytest.mark.parametrize(
    ("options", "action", "phrase"),
    [
        ({"minimize": "errors"}, "keep", "less is better"),
        ({"maximize": "errors"}, "ship", "more is better"),
        ({"maximize": True}, "ship", "more is better"),
        ({"maximize": True, "minimize": ["Errors"]}, "keep", "less is better"),
    ],
)
def test_stated_direction_decides_and_is_reported(options, action, phrase):
    log = build_totals(conversion=[2_000, 2_400], errors=[400, 780])
    recommendation = analyze_totals(log, guardrails=["errors"], **options).recommendation
    assert recommendation.action == action
    assert "raises errors by 95%" in recommendation.text
    assert phrase in recommendation.text


def test_unchanged_cost_guardrail_needs_no_direction():
    log = build_totals(conversion=[2_000, 2_400], errors=[400, 405])
    assert analyze_totals(log, guardrails=["errors"]).recommendation.action == "ship"


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, ("fix", None)), ({"minimize": True}, ("keep", "a")), ({"maximize": "churn"}, ("ship", "b"))],
)
def test_first_metric_named_like_cost_needs_direction(options, expected):
    recommendation = analyze_totals(build_totals(churn=[400, 600]), reward="churn", **options).recommendation
    assert (recommendation.action, recommendation.arm) == expected


@pytest.mark.parametrize(
    "options", [{"minimize": True, "maximize": True}, {"minimize": "churn", "maximize": "churn"}]
)
def test_conflicting_directions_are_refused(options):
    with pytest.raises(bs.InputError, match="Both minimize and maximize name 'churn'"):
        analyze_totals(build_totals(churn=[400, 600]), reward="churn", **options)


@pytest.mark.parametrize(
    "name",
    ["errors", "p95_latency", "Churned", "crashRate", "load_ms", "page load time", "unsubscribed", "opt_out"],
)
def test_cost_names_are_recognized(name):
    assert is_named_like_cost(name)


@pytest.mark.parametrize(
    "name", ["conversion", "revenue", "items", "flag", "terror_movies", "retention_7", "spend"]
)
def test_other_names_are_not_costs(name):
    assert not is_named_like_cost(name)


@pytest.mark.slow
@pytest.mark.parametrize("is_planned", [True, False])
def test_harmful_variant_rarely_ships_under_monitoring(is_planned):
    assert simulate_monitored_guardrail(0.15, 200, np.random.default_rng(0), is_planned=is_planned) < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("is_planned", [True, False])
def test_harmless_variant_still_ships_under_monitoring(is_planned):
    assert simulate_monitored_guardrail(0, 200, np.random.default_rng(0), is_planned=is_planned) >= 0.8


@pytest.mark.parametrize(
    ("monitoring", "action", "phrase"),
    [
        (4 * TRIAL_COUNT, "continue", "do not rule out a rise of up to"),
        (True, "continue", "do not rule out a rise of up to"),
        (2 * TRIAL_COUNT, "ship", "no harm detected; a rise of up to"),
        (False, "ship", "no harm detected; a rise of up to 16% in errors remains possible"),
    ],
)
def test_imprecise_guardrail_blocks_only_an_early_stop(monitoring, action, phrase):
    log = build_totals(conversion=[2_000, 2_600], errors=[400, 405])
    result = analyze_totals(log, guardrails=["errors"], minimize="errors", monitoring=monitoring)
    assert result.recommendation.action == action
    assert phrase in result.recommendation.text


@pytest.mark.parametrize("retained", [[18_000, 18_010], [0, 0]])
def test_precise_guardrail_allows_an_early_stop(retained):
    log = build_totals(conversion=[2_000, 2_600], retained=retained)
    result = analyze_totals(log, guardrails=["retained"], monitoring=4 * TRIAL_COUNT)
    assert result.recommendation.action == "ship"


def test_personalise_needs_the_direction_of_a_cost():
    log = pd.DataFrame({"arm": ["A", "B"] * 300, "churn": np.arange(600) % 3 == 0, "age": np.arange(600) % 7})
    with pytest.raises(bs.InputError, match="minimize=True"):
        bs.personalise(log, ["age"], reward="churn")
