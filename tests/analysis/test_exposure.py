"""The effect by time since assignment, and the decision where outcomes take time."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import banditstats as bs
from banditstats.analysis.exposure.findings import Age
from banditstats.analysis.exposure.messages import format_age
from banditstats.data.events.ages import DurationRange, choose_ages
from benchmarks.exposure import (
    SCENARIOS,
    START,
    DelayedConversions,
    EventLog,
    WeeklyLifts,
    concatenate_logs,
    convert_to_dates,
)

DAY = 86_400


def draw_log(scenario: DelayedConversions | WeeklyLifts, unit_count: int = 10_000) -> EventLog:
    return scenario.draw_log(unit_count, np.random.default_rng(0))


def analyze_log(log: EventLog, **options):
    assignments, events = convert_to_dates(log)
    return bs.analyze(assignments, events=events, **{"reward": "orders", **options})


def get_effect_check(result: bs.Analysis) -> pd.Series:
    [(_, row)] = result.checks[result.checks.check == "effect"].iterrows()
    return row


@pytest.fixture(scope="module")
def sooner_log() -> EventLog:
    return draw_log(SCENARIOS["sooner"], 30_000)


@pytest.fixture(scope="module")
def sooner_result(sooner_log):
    return analyze_log(sooner_log, as_of=START + pd.Timedelta(days=21))


@pytest.mark.slow
def test_curve_matches_pandas_on_units_that_reached_each_age(sooner_log, sooner_result):
    units = sooner_log.assignments.merge(sooner_log.events, on="user_id", how="left", suffixes=("", "_event"))
    curve = sooner_result.exposure_curve
    assert list(curve.columns) == ["metric", "arm", "age", "difference", "low", "high"]
    assert curve.age.tolist() == [1, 3, 5, 10, 16]
    for row in curve.itertuples():
        matured = units[units.time + row.age <= 21]
        rates = (matured.time_event - matured.time <= row.age).groupby(matured.arm).agg(["mean", "sem"])
        standard_error = np.hypot(*rates["sem"])
        # Stratifying by time moves the estimate by a small fraction of its standard error.
        expected = rates["mean"]["new"] - rates["mean"]["control"]
        assert row.difference == pytest.approx(expected, abs=0.3 * standard_error)
        assert row.high - row.low == pytest.approx(2 * 1.96 * standard_error, rel=0.05)
    assert len(sooner_result.to_dict()["exposure_curve"]) == len(curve)


@pytest.mark.slow
def test_sooner_arm_is_reported_on_closed_windows(sooner_log, sooner_result):
    assert sooner_result.recommendation.action == "continue"
    [finding] = (check for check in sooner_result.experiment.checks if check.check == "effect")
    assert f"count {format_age(finding.window)} from assignment" in sooner_result.recommendation.text
    expected = analyze_log(
        sooner_log, as_of=START + pd.Timedelta(days=21), window=f"{finding.window.length:.0f}s"
    )
    pd.testing.assert_frame_equal(sooner_result.comparisons, expected.comparisons)
    assert expected.exposure_curve.difference.iloc[-1] == expected.comparisons.difference.iloc[0]


@pytest.mark.slow
def test_plot_draws_the_curve_in_percentage_points(sooner_result):
    ax = bs.plots.exposure_curve(sooner_result, ax=Figure().add_subplot())
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), sooner_result.exposure_curve.difference)
    assert ax.get_xlabel() == "Days since assignment"
    assert "(pts)" in ax.get_ylabel()


@pytest.mark.slow
def test_each_experiment_gets_the_action_for_its_timing():
    cases = [
        (DelayedConversions((0.1, 0.1), (1, 3), 21), "continue", "control gets its results sooner"),
        (DelayedConversions((0.1, 0.14), (3, 3), 21), "ship", "No sign that the effect fades"),
        (DelayedConversions((0.1, 0.2), (3, 1), 21), "ship", "new gets its results sooner"),
        (DelayedConversions((0.2, 0.1), (3, 1), 21), "keep", "grows with time since assignment"),
        (DelayedConversions((0.12, 0.1), (12, 1), 21), "continue", "novelty or speed"),
    ]
    result = analyze_log(concatenate_logs([draw_log(case[0]) for case in cases]), experiment="test")
    for experiment, (_, action, detail) in zip(result.experiments.values(), cases, strict=True):
        assert experiment.recommendation.action == action
        assert detail in get_effect_check(experiment).detail
    assert result.exposure_curve.experiment.nunique() == len(cases)


@pytest.mark.slow
def test_worse_but_sooner_arm_does_not_ship_under_thompson_sampling():
    result = analyze_log(draw_log(SCENARIOS["worse-thompson"]))
    assert result.recommendation.action == "continue"
    assert result.verdict.status == "undecided"


@pytest.mark.slow
def test_novelty_does_not_ship_but_a_lasting_part_does():
    logs = [draw_log(SCENARIOS["novelty"]), draw_log(WeeklyLifts((0.6, 0.2, 0.2, 0.2)))]
    novelty, lasting = analyze_log(concatenate_logs(logs), experiment="test").experiments.values()
    assert novelty.comparisons.low.iloc[0] > 0
    assert [novelty.recommendation.action, lasting.recommendation.action] == ["continue", "ship"]
    for result in (novelty, lasting):
        assert "fades" in result.recommendation.text
        assert get_effect_check(result).status == "warn"


@pytest.mark.slow
def test_given_window_decides_and_fading_is_stated():
    result = analyze_log(draw_log(SCENARIOS["novelty"]), window="14d", reward=bs.Mean("orders", cap=0.99))
    assert result.recommendation.action == "ship"
    assert "fades" in result.recommendation.text


@pytest.mark.slow
def test_runner_up_that_is_only_later_is_not_beaten():
    sooner = draw_log(DelayedConversions((0.05, 0.1), (1, 1), 21), 30_000)
    later = draw_log(DelayedConversions((0.05, 0.11), (1, 5), 21), 30_000)
    later.assignments.replace({"new": "later"}, inplace=True)
    assignments, events = concatenate_logs([sooner, later])
    result = analyze_log(EventLog(assignments.drop(columns="test"), events), split="fixed")
    assert result.verdict.arm != "new"
    assert "new gets its results sooner" in result.recommendation.text


@pytest.mark.slow
def test_guardrail_is_not_violated_by_an_arm_that_is_only_later():
    assignments, events = draw_log(SCENARIOS["later"], 60_000)
    signups = np.random.default_rng(1).random(len(assignments)) < np.where(assignments.arm == "new", 0.3, 0.2)
    log = EventLog(assignments.assign(signups=signups.astype(int)), events)
    result = analyze_log(log, reward="signups", guardrails=["orders"])
    assert result.recommendation.action != "keep"
    assert not result.experiment.advice.has_violation
    assert "control gets its results sooner" in result.recommendation.text


@pytest.mark.slow
def test_recent_experiment_is_tested_beside_an_old_one():
    old, recent = draw_log(SCENARIOS["better"], 2_000), draw_log(SCENARIOS["worse"], 5_000)
    recent = EventLog(*(table.assign(time=table.time + 300) for table in recent))
    results = analyze_log(concatenate_logs([old, recent]), experiment="test").experiments
    assert "fades" in results["1"].recommendation.text
    assert results["1"].recommendation.action == "continue"


def test_curve_is_empty_without_event_times():
    result = bs.analyze({"control": (90, 1_000), "new": (140, 1_000)})
    assert result.exposure_curve.empty
    with pytest.raises(bs.InputError, match="no exposure curve"):
        bs.plots.exposure_curve(result)


@pytest.mark.parametrize(
    ("end", "is_dated", "expected"),
    [
        (28 * DAY, True, ["1 day", "4 days", "7 days", "14 days", "21 days"]),
        (2 * DAY, True, ["2 hours", "6 hours", "12 hours", "1 day", "36 hours"]),
        (8, False, ["1 step", "2 steps", "4 steps", "6 steps"]),
        (0, False, []),
    ],
)
def test_ages_are_round_and_distinct(end, is_dated, expected):
    assert [
        format_age(Age(age, is_dated)) for age in choose_ages(0, DurationRange(end, end), is_dated=is_dated)
    ] == expected
