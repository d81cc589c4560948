"""Metrics whose windows close at different times, and the findings of the event join."""

import json

import numpy as np
import pandas as pd
import pytest

import banditstats as bs

START = pd.Timestamp("2026-03-01")
DAY = pd.Timedelta(days=1)
WEEKLY = bs.Conversion("purchase", window="7d")


def generate_tables(day_count, *, unit_count=4_000, error_rate=0.05, treatment_probability=lambda days: 0.5):
    """Return assignments and events up to `day_count`. Purchases are 20% in control and 30% in new."""
    rng = np.random.default_rng(25)
    days = np.sort(rng.uniform(0, day_count, unit_count))
    is_new = rng.random(unit_count) < treatment_probability(days)
    assignments = pd.DataFrame(
        {
            "user": np.arange(unit_count),
            "arm": np.where(is_new, "new", "control"),
            "time": (START + pd.to_timedelta(days, "D")).floor("s"),
            "country": rng.choice(["de", "fr"], unit_count),
            "tenure": rng.normal(size=unit_count),
        }
    )
    rates = {"view": 0.9, "purchase": 0.2 + 0.1 * is_new, "error": np.where(is_new, error_rate, 0.05)}
    parts = []
    for event, rate in rates.items():
        units = assignments[rng.random(unit_count) < rate]
        times = units.time + pd.to_timedelta(rng.integers(1, 3_000, len(units)), "s")
        amounts = rng.exponential(10, len(units)) if event == "purchase" else np.nan
        parts.append(pd.DataFrame({"user": units.user, "event": event, "time": times, "amount": amounts}))
    events = pd.concat(parts, ignore_index=True)
    return assignments, events[events.time <= START + day_count * DAY]


def analyze_events(assignments, events, reward=WEEKLY, **options):
    return bs.analyze(assignments, events=events, event="event", unit="user", reward=reward, **options)


def get_check(result, name):
    return result.checks.set_index("check").loc[name]


def select_matured(assignments, events, day_count):
    return assignments[assignments.time + day_count * DAY <= events.time.max()]


@pytest.mark.parametrize(
    "options", [{"missing": "zero"}, {"monitoring": 4_000, "covariates": "tenure", "by": "country"}]
)
def test_each_metric_equals_the_analysis_of_its_matured_units(options):
    assignments, events = generate_tables(10, treatment_probability=lambda days: 0.2 + 0.06 * days)
    rewards = {
        "weekly": bs.Mean("amount", event="purchase", window="7d", cap=0.9),
        "daily": bs.Conversion("purchase", window="1d"),
    }
    result = analyze_events(assignments, events, rewards, **options)
    amounts = events[events.event == "purchase"].set_index("user").amount
    units = assignments.assign(amount=assignments.user.map(amounts).fillna(0))
    units["purchase"] = (units.amount > 0).astype(int)
    for name, day_count, reward in [("weekly", 7, bs.Mean("amount", cap=0.9)), ("daily", 1, "purchase")]:
        matured = select_matured(units, events, day_count).drop(columns="user")
        expected = bs.analyze(matured, reward=reward, **options)
        columns = ["difference", "low", "high"]
        actual = result.comparisons[result.comparisons.metric == name]
        np.testing.assert_allclose(actual[columns], expected.comparisons[columns], rtol=1e-9)
        assert (
            f"On {name}, {len(matured):,} of 4,000 units have matured" in get_check(result, "maturity").detail
        )
    assert get_check(result, "missing").detail == "No missing values."
    assert result.timeline[result.timeline.metric == "weekly"].until.max() < START + 3.1 * DAY


@pytest.mark.parametrize(
    "options",
    [
        {"reward": bs.Conversion("error", window="7d")},  # named like a cost
        {"monitoring": 1_000, "covariates": "tenure", "by": "country"},
        {"reward": bs.Mean("amount", event="purchase", window="7d", cap=0.99), "strata": "country"},
        {"reward": bs.Quantile("amount", 0.9, per="unit", window="7d"), "noninferiority": 0.05},
    ],
)
def test_log_without_matured_units_continues(options):
    assignments, events = generate_tables(3, treatment_probability=lambda days: 0.1 + 0.2 * days)
    result = analyze_events(assignments, events, **options)
    assert result.recommendation.action == "continue"
    assert "0 of 4,000 units have matured; the rest will by 10 Mar 2026." in result.recommendation.text
    assert list(result.checks.check[result.checks.status == "warn"]) == ["maturity"]
    assert "nan" not in str(result)


@pytest.mark.slow
def test_log_without_matured_units_has_reports(tmp_path):
    rewards = {"purchase": WEEKLY, "views": bs.Count("view", window="1d")}
    result = analyze_events(*generate_tables(3), rewards, by="country")
    for suffix in ("json", "html", "pdf"):
        bs.write_report(result, tmp_path / f"report.{suffix}")
    assert json.loads((tmp_path / "report.json").read_text())["recommendation"]["action"] == "continue"
    assert "0 of 4,000 units have matured" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "report.pdf").read_bytes().startswith(b"%PDF")
    assert np.isnan(result.regret.estimate)


def test_arm_without_matured_units_defers_the_decision():
    assignments, events = generate_tables(14)
    is_late = (assignments.time > START + 8 * DAY) & (assignments.user % 3 == 0)
    assignments.loc[is_late, "arm"] = "late"
    result = analyze_events(assignments, events)
    assert result.comparisons.set_index("arm").low["new"] > 0
    assert result.recommendation.action == "continue"
    assert "too few in some arm; the rest will by 21 Mar 2026" in result.recommendation.text


@pytest.mark.parametrize(("window", "action"), [("1d", "ship"), ("9d", "continue"), ("30d", "continue")])
def test_guardrail_is_not_cleared_before_it_matures(window, action):
    guardrail = bs.Conversion("error", window=window)
    result = analyze_events(
        *generate_tables(10),
        {"goal": bs.Conversion("purchase", window="1d"), "errors": guardrail},
        guardrails=["errors"],
        minimize="errors",
    )
    assert result.recommendation.action == action
    assert ("On errors, " in result.recommendation.text and "matured" in result.recommendation.text) == (
        action == "continue"
    )


def test_planned_size_does_not_stop_before_a_guardrail_matures():
    rewards = {"goal": bs.Conversion("purchase", window="1d"), "views": bs.Conversion("view", window="30d")}
    result = analyze_events(*generate_tables(10), rewards, guardrails=["views"], monitoring=3_000)
    assert result.recommendation.action == "continue"


def test_violated_guardrail_is_named_before_the_goal_matures():
    rewards = {"goal": WEEKLY, "errors": bs.Conversion("error", window="1h")}
    tables = generate_tables(3, error_rate=0.15)
    result = analyze_events(*tables, rewards, guardrails=["errors"], minimize="errors")
    assert result.recommendation.action == "keep"
    assert "breaks a guardrail: it raises errors" in result.recommendation.text


def test_finished_campaign_warns_and_as_of_restores_its_units():
    tables = generate_tables(15)
    result = analyze_events(*tables, "purchase", window="14d")
    assert get_check(result, "maturity").status == "warn"
    assert "as_of" in get_check(result, "maturity").detail
    restored = analyze_events(*tables, "purchase", window="14d", as_of="2026-04-01")
    assert restored.arms.n.sum() == 4_000
    assert get_check(restored, "maturity").status == "pass"


def test_future_event_closes_no_window():
    assignments, events = generate_tables(10)
    future = events.head(1).assign(time=START + 365 * DAY)
    result = analyze_events(assignments, pd.concat([events, future]))
    assert result.arms.n.sum() == len(select_matured(assignments, events, 7))
    assert get_check(result, "join").status == "warn"
    assert "end on 10 Mar 2026, although 1 event came far later" in get_check(result, "join").detail


def test_rows_after_as_of_are_counted():
    assignments, events = generate_tables(10)
    late_counts = [(table.time > START + 9 * DAY).sum() for table in (assignments, events)]
    result = analyze_events(assignments, events, as_of="2026-03-10")
    assert "{} assignments after as_of and {} events after as_of".format(*late_counts) in " ".join(
        result.remarks()
    )


def test_sample_ratio_test_covers_pending_units():
    assignments, events = generate_tables(14)
    is_lost = (assignments.arm == "new") & (assignments.time > START + 7 * DAY)
    result = analyze_events(assignments[~is_lost], events, split="equal")
    assert get_check(result, "split").status == "fail"


def test_event_that_has_not_occurred_counts_as_zero():
    result = analyze_events(*generate_tables(10), bs.Count("refund", window="1d"))
    assert list(result.arms["mean"]) == [0, 0]
    assert result.recommendation.action == "continue"
    assert "Warn (join)" in str(result)
    assert "No 'refund' event has occurred yet" in get_check(result, "join").detail


def test_events_with_dates_only_count_on_the_day_of_assignment():
    assignments, events = generate_tables(10)
    result = analyze_events(assignments, events.assign(time=events.time.dt.floor("D")), as_of="2026-04-01")
    assert (result.arms.n * result.arms["mean"]).sum() == pytest.approx(
        (events.event == "purchase").sum(), rel=0.01
    )
    assert "cut to days" in get_check(result, "join").detail


def test_experiments_of_a_portfolio_mature_separately():
    assignments, events = generate_tables(20)
    assignments["test"] = np.where(assignments.time < START + 14 * DAY, "old", "recent")
    results = analyze_events(assignments, events, experiment="test")
    assert results.experiments["old"].recommendation.action == "ship"
    recent_count = (assignments.test == "recent").sum()
    assert f"0 of {recent_count:,} units" in results.experiments["recent"].recommendation.text


def test_projected_duration_does_not_count_pending_units_as_lost_traffic():
    result = analyze_events(*generate_tables(10), bs.Conversion("purchase", window="228h"))
    power = result.experiment.power
    assert power.additional_days == pytest.approx(power.additional_trials / 400, rel=0.05)


def test_untriggered_units_are_neither_pending_nor_missing():
    assignments, events = generate_tables(10)
    result = analyze_events(assignments, events, trigger="view")
    assert (
        f" of {(events.event == 'view').sum():,} units have matured" in get_check(result, "maturity").detail
    )
    assert get_check(result, "missing").detail == "No missing values."


def test_early_events_are_expected_with_a_look_back():
    assignments, events = generate_tables(10)
    events = pd.concat([events, events.assign(time=events.time - 3 * DAY).query("event == 'view'")])
    assert get_check(analyze_events(assignments, events), "join").status == "warn"
    result = analyze_events(assignments, events, covariates=bs.Count("view", window="-7d"))
    assert get_check(result, "join").status == "pass"
