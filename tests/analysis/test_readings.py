"""Logs whose design is in a column without a role, from the input to the decision and the report."""

import json
import logging
import os
import threading

import ibis
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import banditstats as bs
from benchmarks import design_faults
from tests.helpers import assert_same_analysis, get_check

pytestmark = pytest.mark.slow

DEVICE_TOTALS = pd.DataFrame(
    {
        "device": ["desk", "desk", "phone", "phone"],
        "arm": ["control", "new"] * 2,
        "reward": [320, 100, 8, 112],
        "n": [1_600, 400, 400, 1_600],
    }
)


def simulate(simulate_log, row_count=4_000, **parameters):
    return simulate_log(np.random.default_rng(0), row_count, **parameters)


def get_column_check(result, column):
    return result.column_checks.set_index("column").loc[column]


def analyze_as(form, log, **options):
    """Analyze the rows of `log` as a frame, as an Ibis table, or as assignments and a table of events."""
    if form == "ibis":
        return bs.analyze(ibis.sqlite.connect().create_table("log", log), **options)
    if form == "events":
        log = log.assign(user_id=np.arange(len(log)))
        events = log.loc[log.reward != 0, ["user_id", "reward"]]
        return bs.analyze(log.drop(columns="reward"), events=events, reward="reward", **options)
    return bs.analyze(log, **options)


@pytest.mark.parametrize(("form", "column"), [("frame", "store_id"), ("events", "school"), ("ibis", "site")])
def test_unnamed_cluster_gets_the_interval_of_its_means(form, column):
    log = simulate(design_faults.simulate_stores, 14_000).rename(columns={"store_id": column})
    result = analyze_as(form, log)
    store_means = log.groupby(["arm", column]).reward.mean()
    expected = stats.ttest_ind(store_means["B"], store_means["A"]).confidence_interval()
    comparison = result.comparisons.iloc[0]
    # The jackknife's variance is larger by the factor (19 / 20) × (10 / 9).
    assert comparison.high - comparison.low == pytest.approx((expected.high - expected.low) * 1.03, rel=0.01)
    assert get_column_check(result, column).role == "cluster"
    assert get_check(result, "clusters").status == "warn"
    assert f"{column} is read as the cluster" in str(result)


def test_cluster_reading_equals_the_named_unit_and_ignore_removes_it():
    log = simulate(design_faults.simulate_stores, 14_000)
    assert_same_analysis(bs.analyze(log), bs.analyze(log, unit="store_id"))
    assert_same_analysis(bs.analyze(log, ignore="store_id"), bs.analyze(log.drop(columns="store_id")))


def test_cluster_above_summed_units_keeps_the_sum_per_unit():
    log = simulate(design_faults.simulate_stores, 14_000)
    log["user_id"] = log.store_id * 1_000 + log.groupby("store_id").cumcount() // 2
    result = bs.analyze(log, per="unit")
    assert get_column_check(result, "store_id").role == "cluster"
    np.testing.assert_allclose(result.arms["mean"], 2 * log.groupby("arm").reward.mean())


def test_cluster_reading_keeps_the_information_fraction_of_monitoring():
    log = simulate(design_faults.simulate_stores, 14_000)
    assert_same_analysis(bs.analyze(log, monitoring=28_000), bs.analyze(log, unit="store_id", monitoring=40))


@pytest.mark.parametrize("form", ["frame", "ibis"])
def test_totals_by_device_show_both_results_and_the_options(form):
    result = analyze_as(form, DEVICE_TOTALS, count="n")
    assert (result.recommendation.action, result.verdict.status) == ("fix", "untrustworthy")
    for phrase in ("(35%) below control", "above control", "strata=['device']", "ignore=['device']"):
        assert phrase in result.recommendation.text
    stratified = analyze_as(form, DEVICE_TOTALS, count="n", strata=["device"])
    assert (stratified.recommendation.arm, stratified.comparisons.difference[0]) == (
        "new",
        pytest.approx(0.05),
    )


@pytest.mark.parametrize(
    ("form", "column", "proportion", "split"),
    [
        ("frame", "plan", 0.8, "fixed"),
        ("frame", "clicks", 0.6, "equal"),
        ("events", "tier", 0.8, None),
        ("ibis", "tier", 0.8, None),
    ],
)
def test_confounder_under_any_name_gives_no_decision(form, column, proportion, split):
    log = simulate(design_faults.simulate_confounder, 14_000, proportion=proportion)
    log = log.rename(columns={"tier": column})
    result = analyze_as(form, log, split=split)
    assert result.recommendation.action == "fix"
    assert f"strata=[{column!r}]" in get_column_check(result, column).finding


@pytest.mark.parametrize(
    ("form", "option", "action"), [("events", "strata", "continue"), ("frame", "ignore", "ship")]
)
def test_named_option_settles_the_question(form, option, action):
    log = simulate(design_faults.simulate_confounder)
    assert analyze_as(form, log, **{option: "tier"}).recommendation.action == action


@settings(max_examples=3)
@given(st.text("ab '\"%_;", min_size=1, max_size=6).map("x{}y".format))
def test_confounder_name_is_never_interpreted(column):
    result = bs.analyze(DEVICE_TOTALS.rename(columns={"device": column}), count="n")
    assert f"strata={[column]!r}" in result.verdict.text


def test_confounder_failure_replaces_the_advice_to_declare_a_split():
    log = simulate(design_faults.simulate_confounder)
    text = bs.analyze(log[(log.tier == "gold") | (log.index % 2 == 0)]).verdict.text
    assert "strata=['tier']" in text
    assert "split=" not in text


def test_number_that_determines_the_arm_gives_no_decision():
    rng = np.random.default_rng(0)
    tier = rng.integers(4, size=4_000)
    reward = (rng.random(4_000) < 0.1 + 0.15 * (tier >= 2)).astype(int)
    warmth = tier + rng.random(4_000)
    reward |= rng.random(4_000) < warmth / 10
    result = bs.analyze(
        pd.DataFrame({"arm": np.where(warmth > 2, "B", "A"), "reward": reward, "warmth": warmth})
    )
    assert result.recommendation.action == "fix"
    assert "ignore=['warmth']" in result.verdict.text


@pytest.mark.parametrize(("effect", "action", "check"), [(0.03, "fix", "split"), (0.3, "ship", "columns")])
def test_shifted_estimate_with_the_same_action(effect, action, check):
    counts = pd.DataFrame({"tier": list("ggbb"), "arm": list("ABAB"), "n": [20_000, 80_000, 80_000, 20_000]})
    counts["reward"] = (counts.n * (np.array([0.25, 0.25, 0.1, 0.1]) + effect * (counts.arm == "B"))).round()
    result = bs.analyze(counts, count="n")
    assert result.recommendation.action == action
    assert get_check(result, check).detail.count("above A") == 2
    assert "the estimate depends on that" in get_check(result, check).detail


def test_confounded_guardrail_is_the_metric_that_is_shown():
    log = simulate(design_faults.simulate_confounder, 14_000).rename(columns={"reward": "refunds"})
    rng = np.random.default_rng(1)
    log["reward"] = (rng.random(len(log)) < 0.2 + 0.1 * (log.arm == "B")).astype(int)
    result = bs.analyze(log, reward="reward", guardrails=["refunds"], minimize="refunds")
    assert result.recommendation.action == "fix"
    assert "Over all rows, on refunds" in result.verdict.text


def test_confounders_that_matter_only_jointly():
    first, second, arm = np.indices((2, 2, 2)).reshape(3, -1)
    variant_share = 0.2 + 0.3 * (first + second)
    trials = np.round(10_000 * np.where(arm, variant_share, 1 - variant_share))
    totals = pd.DataFrame({"region": np.array(["n", "s"])[first], "plan": np.array(["x", "y"])[second]})
    totals = totals.assign(
        arm=np.array(["A", "B"])[arm], n=trials, reward=trials * (0.1 + 0.1 * (first + second))
    )
    result = bs.analyze(totals.round(), count="n")
    assert result.recommendation.action == "fix"
    assert "region" in result.verdict.text
    assert "plan" in result.verdict.text


@pytest.mark.parametrize("form", ["frame", "events"])
def test_ramp_without_times_gives_no_decision(form):
    log = simulate(design_faults.simulate_untimed_ramp)
    result = analyze_as(form, log, split="fixed")
    assert result.recommendation.action == "fix"
    assert "pass ordered=True" in result.verdict.text
    assert "ignore" not in result.verdict.text
    assert analyze_as(form, log, ordered=True).recommendation.action == "continue"


def test_ramp_whose_only_date_is_a_birthday_gives_no_decision():
    log = simulate(design_faults.simulate_birthday_ramp)
    result = bs.analyze(log)
    assert result.recommendation.action == "fix"
    assert "time=False and ordered=True" in get_column_check(result, "birthday").finding
    assert bs.analyze(log, time=False, ordered=True).recommendation.action == "continue"


def test_pairing_column_gives_the_paired_t_test():
    rng = np.random.default_rng(0)
    rewards = rng.normal(100, 30, 40) + rng.normal([[0], [4]], 3, (2, 40))
    patients = [f"p{index}" for index in range(40)]
    result = bs.analyze(
        pd.DataFrame({"arm": np.repeat(["A", "B"], 40), "reward": rewards.ravel(), "twin": patients * 2})
    )
    expected = stats.ttest_rel(rewards[1], rewards[0]).confidence_interval()
    np.testing.assert_allclose(result.comparisons.loc[0, ["low", "high"]].astype(float), expected)
    assert "paired by twin" in str(result)
    assert (get_column_check(result, "twin").role, result.recommendation.action) == ("strata", "ship")


@pytest.mark.parametrize("days", [pd.date_range("2026-01-01", periods=28), range(28)], ids=["dates", "steps"])
def test_row_for_each_day_and_arm_is_paired(days):
    levels = np.linspace(100, 220, 28)
    rewards = np.concatenate([levels, levels + np.tile([6, 10, 8, 12], 7)])
    result = bs.analyze(
        pd.DataFrame({"day": [*days, *days], "arm": np.repeat(["A", "B"], 28), "reward": rewards})
    )
    interval = result.comparisons.loc[0, ["difference", "low", "high"]].astype(float)
    np.testing.assert_allclose(interval, [9, 8.12, 9.88], atol=0.005)


def test_unbalanced_column_that_explains_the_reward_is_not_a_pairing():
    rng = np.random.default_rng(0)
    arm = rng.choice(["A", "B"], 400)
    reward = rng.normal(100 + 3 * (arm == "B"), 10)
    log = pd.DataFrame({"arm": arm, "reward": reward, "band": [f"b{value:.0f}" for value in 2 * reward]})
    assert_same_analysis(bs.analyze(log), bs.analyze(log.drop(columns="band")))


def test_segment_column_can_be_a_cluster_or_a_confounder():
    stores = simulate(design_faults.simulate_stores, 14_000)
    assert_same_analysis(bs.analyze(stores, by="store_id"), bs.analyze(stores, unit="store_id"))
    assert "above control" in bs.analyze(DEVICE_TOTALS, count="n", by="device").verdict.text


def test_each_experiment_of_a_portfolio_has_its_own_reading():
    rng = np.random.default_rng(0)
    stores = design_faults.simulate_stores(rng, 2_000)
    logs = {
        "clustered": stores.assign(reward=stores.reward + 5 * (stores.store_id % 5)),
        "confounded": design_faults.simulate_confounder(rng, 2_000),
        "sound": design_faults.simulate_stores(rng, 1_000).drop(columns="store_id"),
    }
    result = bs.analyze(pd.concat(logs, names=["test"]).reset_index(level=0), experiment="test")
    assert list(result.verdicts.experiment) == list(logs)
    for name, log in logs.items():
        assert_same_analysis(result.experiments[name], bs.analyze(log))
    assert result.experiments["confounded"].recommendation.action == "fix"


def test_confounder_in_a_single_table_of_events():
    log = simulate(design_faults.simulate_confounder).assign(user_id=range(4_000), time=0, action="exposure")
    purchases = log[log.reward == 1].assign(time=1, action="purchase", arm=None, tier=None)
    events = pd.concat([log, purchases]).drop(columns="reward")
    result = bs.analyze(events, event="action", reward="purchase")
    assert "strata=['tier']" in result.verdict.text
    assert list(result.column_checks.role) == ["arm", "unused", "unit", "time", "event"]


def test_few_groups_that_determine_the_arm_give_no_winner():
    log = simulate(design_faults.simulate_confounder, 14_000, proportion=1)
    log["tier"] += np.where(log.index % 2, " monthly", " yearly")
    log.loc[log.index % 2 == 1, "reward"] = 0
    assert bs.analyze(log).recommendation.action != "ship"


def test_rejected_reading_gives_no_decision(monkeypatch):
    def reject_reading(*arguments):
        raise bs.InputError("Too many strata.")

    monkeypatch.setattr("banditstats.analysis.screening.reanalysis.analyze_log", reject_reading)
    result = bs.analyze(DEVICE_TOTALS, count="n")
    assert result.recommendation.action == "fix"
    assert "cannot be compared: Too many strata." in result.verdict.text


def test_sequence_number_is_offered_as_the_time():
    log = simulate(design_faults.simulate_untimed_ramp)
    assert "pass time='serial'" in bs.analyze(log.assign(serial=3 * log.index)).verdict.text


def test_column_that_leaves_the_decision_unchanged_passes():
    totals = DEVICE_TOTALS.assign(reward=[160, 120, 48, 512])
    result = bs.analyze(totals, count="n")
    assert result.recommendation.action == "ship"
    assert "does not depend on it" in get_column_check(result, "device").finding


def test_widest_of_nested_clusters_is_used():
    log = simulate(design_faults.simulate_stores, 14_000)
    result = bs.analyze(log.assign(till=log.store_id * 10 + log.index % 5))
    assert list(result.column_checks.role[2:]) == ["cluster", "unused"]
    assert "no larger" in get_column_check(result, "till").finding


def test_piped_log_is_read_once(tmp_path):
    path = tmp_path / "log.csv"
    os.mkfifo(path)
    writer = threading.Thread(target=path.write_text, args=[DEVICE_TOTALS.to_csv(index=False)])
    writer.start()
    assert "above control" in bs.analyze(path, count="n").verdict.text
    writer.join()


def test_number_of_readings_is_limited(monkeypatch, caplog):
    monkeypatch.setattr("banditstats.analysis.screening.reanalysis.MAX_READINGS", 1)
    with caplog.at_level(logging.INFO, "banditstats"):
        result = bs.analyze(DEVICE_TOTALS.assign(screen=["wide", "wide", "narrow", "narrow"]), count="n")
    assert caplog.text.count("Analysing the log again") == 1
    assert "could not be tested" in get_check(result, "screen").detail


def test_every_column_is_listed_in_the_table_the_json_and_the_report(tmp_path):
    log = simulate(design_faults.simulate_sound_log)
    result = bs.analyze(log, covariates="age", ignore="token")
    roles = result.column_checks.set_index("column").role
    assert list(roles.index) == list(log.columns)
    assert dict(roles[roles != "unused"]) == {
        "time": "time",
        "arm": "arm",
        "reward": "reward",
        "age": "covariates",
        "token": "ignored",
    }
    assert json.loads(json.dumps(result.to_dict()))["column_checks"] == result.column_checks.to_dict(
        "records"
    )
    bs.write_report(result, tmp_path / "report.html")
    assert "app_version" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("name", "options", "action", "arm"),
    [
        ("hillstrom", {"arm": "segment", "reward": "visit", "control": "No E-Mail"}, "ship", "Mens E-Mail"),
        (
            "hillstrom",
            {"arm": "segment", "reward": "conversion", "control": "No E-Mail"},
            "ship",
            "Mens E-Mail",
        ),
        ("hillstrom", {"arm": "segment", "reward": "spend", "control": "No E-Mail"}, "ship", "Mens E-Mail"),
        ("cookie_cats", {"arm": "version", "reward": "retention_7"}, "keep", "gate_30"),
        ("obd_random_men", {"arm": "item_id"}, "continue", None),
    ],
)
def test_public_logs_raise_no_question(shared, name, options, action, arm):
    result = bs.analyze(shared / "data" / f"{name}.csv", **options)
    assert (result.recommendation.action, result.recommendation.arm) == (action, arm)
    assert not result.experiment.column_report.checks
