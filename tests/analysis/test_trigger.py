"""The option `trigger`, against pandas."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import banditstats as bs
from benchmarks.triggers import TRIGGER_RATE, Tables, simulate_assignments, simulate_checkouts

pytestmark = pytest.mark.slow


def simulate_tables(design: str = "even", new_trigger_rate: float = TRIGGER_RATE) -> Tables:
    rng = np.random.default_rng(0)
    users = simulate_assignments(design, 1, 3_000, rng).drop(columns="test")
    return simulate_checkouts(users, rng, new_trigger_rate)


def analyze_tables(assignments: pd.DataFrame, events: pd.DataFrame, **options) -> bs.Analysis:
    defaults = {"event": "event", "reward": "revenue", "trigger": "saw_checkout"}
    return bs.analyze(assignments, events=events, **(defaults | options))


def get_status(result: bs.Analysis, check: str) -> str:
    return result.checks.set_index("check").status[check]


def test_events_and_windows_count_from_the_first_trigger_after_assignment():
    assignments, events = simulate_tables()
    triggers = events[events.event == "saw_checkout"]
    before_assignment = assignments.assign(time=assignments.time - 1, event="saw_checkout").drop(
        columns="arm"
    )
    all_events = pd.concat([events, before_assignment, triggers.assign(time=triggers.time + 15)])
    # The later purchase is 10 steps after the trigger, and 20 after the assignment.
    result = analyze_tables(assignments, all_events, window=12, as_of=3_000)
    purchases = events.merge(assignments, on="user_id").query("time_x == time_y + 20").groupby("arm").revenue
    assert result.arms.n.tolist() == purchases.size().tolist()
    assert result.arms.pooled_mean.tolist() == pytest.approx(purchases.mean().tolist())
    assert result.checks.query("status != 'pass'").check.tolist() == ["join"]  # for the early events
    # The window from the assignment lacks the later purchase, and yet the lift is not magnified.
    assert result.all_traffic.lift[0] == pytest.approx(result.comparisons.lift[0])


def test_effect_on_all_traffic_is_scaled_by_the_trigger_rate():
    assignments, events = simulate_tables()
    assignments["time"] = 0
    events["time"] = events.groupby("user_id").cumcount()
    metrics = {"revenue": "revenue", "order": bs.Ratio("revenue", bs.Count("purchase"))}
    result = analyze_tables(assignments, events, reward=metrics)
    joined = events.merge(assignments[["user_id", "arm"]])
    rate = (events.event == "saw_checkout").sum() / len(assignments)
    control, new = (group for _, group in joined[joined.time == 2].groupby("arm").revenue)
    welch = stats.ttest_ind(new, control, equal_var=False).confidence_interval()
    baseline = joined.query("arm == 'control'").revenue.sum() / (assignments.arm == "control").sum()
    scaled, direct = result.all_traffic.itertuples()
    assert scaled.difference == pytest.approx(rate * (new.mean() - control.mean()))
    assert scaled.lift == pytest.approx(scaled.difference / baseline)
    assert (scaled.low, scaled.high) == pytest.approx((rate * welch.low, rate * welch.high), rel=0.03)
    assert direct.difference == pytest.approx(joined.groupby("arm").revenue.mean().diff()["new"])
    assert "On all traffic, new changes revenue by +" in result.recommendation.text
    assert "Against the control, on all traffic" in str(result)


def test_trigger_that_the_arm_affects_fails():
    result = analyze_tables(*simulate_tables(new_trigger_rate=0.4))
    assert get_status(result, "trigger") == "fail"
    assert get_status(result, "split") == "pass"
    assert result.recommendation.action == "fix"
    assert result.all_traffic.method.tolist() == ["direct"]


def test_ramp_with_late_triggers_passes():
    assignments, events = simulate_tables("ramp")
    events["time"] += np.random.default_rng(1).integers(2_000, size=len(assignments))[events.user_id]
    events = events[events.time < 2_000]
    is_triggered = assignments.user_id.isin(events[events.event == "saw_checkout"].user_id)
    assert stats.chi2_contingency(pd.crosstab(assignments.arm, is_triggered)).pvalue < 1e-3
    assert get_status(analyze_tables(assignments, events), "trigger") == "pass"


def test_sample_ratio_covers_untriggered_units():
    assignments, events = simulate_tables()
    is_triggered = assignments.user_id.isin(events[events.event == "saw_checkout"].user_id)
    is_lost = ~is_triggered & (assignments.arm == "new") & (assignments.user_id % 3 == 0)
    assert get_status(analyze_tables(assignments[~is_lost], events, split="equal"), "split") == "fail"


def test_trigger_that_has_not_occurred_continues():
    assignments, events = simulate_tables()
    result = analyze_tables(assignments, events[events.event == "purchase"])
    assert result.recommendation.action == "continue"
    assert "No unit has had the trigger 'saw_checkout'" in str(result)
    assert result.all_traffic.empty


def test_misspelled_trigger_is_an_input_error():
    with pytest.raises(bs.InputError, match=r"saw_chekout.*saw_checkout"):
        analyze_tables(*simulate_tables(), trigger="saw_chekout")


def test_overlapping_experiments_are_of_the_triggered_units():
    assignments, events = simulate_tables()
    second = assignments.assign(test=1, arm=np.random.default_rng(1).permutation(assignments.arm))
    results = analyze_tables(pd.concat([assignments.assign(test=0), second]), events, experiment="test")
    purchases = events.merge(second, on="user_id").query("time_x == time_y + 20")
    assert results.interactions.query("experiment == '1'").n.sum() == (purchases.arm == "new").sum()


def test_aa_tests_copy_the_triggered_units():
    assignments, events = simulate_tables()
    options = {"event": "event", "reward": "revenue", "trigger": "saw_checkout", "repetitions": 5, "rng": 0}
    result = bs.simulate_aa_tests(assignments, events=events, **options)
    assert f"{(events.event == 'saw_checkout').sum():,}" in str(result)
