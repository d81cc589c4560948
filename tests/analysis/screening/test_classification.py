"""The classification of spare columns, on simulated logs whose truth is known."""

import numpy as np
import pandas as pd
import pytest

from banditstats.analysis.screening.suspects import ClusterSuspect, StratumSuspect
from tests.analysis.screening.screen_helpers import (
    ARMS,
    classify_columns,
    screen_experiments,
    screen_log,
    simulate_clustered_log,
    simulate_confounded_log,
    simulate_ramp_log,
)


def test_outcomes_ids_and_labels_are_cleared_with_their_reasons():
    rng = np.random.default_rng(0)
    row_count = 6_000
    variant = rng.integers(2, size=row_count)
    clicked = rng.random(row_count) < 0.3 + 0.3 * variant
    reward = 1 * (clicked & (rng.random(row_count) < 0.5))
    columns = {
        "constant": "web",
        "unique_id": [f"r{index}" for index in rng.permutation(row_count)],
        "arm_label": np.array(["red", "blue"])[variant],
        "nested_in_arm": 3 * variant + rng.integers(3, size=row_count),
        "arm_specific": variant * (rng.random(row_count) < 0.3 + 0.4 * reward),
        "independent": rng.choice(list("abc"), row_count),
        "follows_reward": reward * rng.lognormal(size=row_count),
        "reward_precondition": clicked,
        "unrelated_to_reward": rng.normal(100 + 20 * variant, 10),
        "weak_association": rng.normal(0.2 * variant + 0.3 * reward),
        "ignored": clicked,
    }
    # Neutral names, since a name can raise a suspicion.
    names = {reason: f"c{index}" for index, reason in enumerate(columns)}
    log = pd.DataFrame({"arm": ARMS[variant], "reward": reward, **columns}).rename(columns=names)
    reasons = classify_columns(log, reward="reward", ignore=names["ignored"])
    assert reasons == {name: reason for reason, name in names.items()}


@pytest.mark.parametrize("name", ["tier", "latency", "clicks_total"])
@pytest.mark.parametrize("values", [("free", "paid"), (0, 1), (None, "x")], ids=str)
def test_confounder_is_a_suspect_under_any_name(name, values):
    log = simulate_confounded_log(allocation=0.6, values=values).rename(columns={"kind": name})
    [suspect] = screen_log(log, reward="reward", split="fixed").suspects
    assert (type(suspect), suspect.column, suspect.needs_bins) == (StratumSuspect, name, False)
    indicator = log[name] == values[1]
    assert suspect.explained_variance == pytest.approx(indicator.corr(log.arm == "B") ** 2, abs=1e-3)


@pytest.mark.parametrize("option", ["by", "covariates"])
def test_segments_and_covariates_are_screened(option):
    assert classify_columns(simulate_confounded_log(), **{option: "kind"}) == {"kind": "StratumSuspect"}


def test_copy_of_a_stratum_column_is_cleared():
    log = simulate_confounded_log().assign(copy=lambda log: log.kind.str.upper())
    assert classify_columns(log, strata="kind") == {"copy": "independent"}


def test_integer_threshold_is_a_stratum_and_no_cluster():
    rng = np.random.default_rng(0)
    years = rng.integers(20, 60, 3_000)
    log = pd.DataFrame({"arm": ARMS[1 * (years > 40)], "reward": rng.normal(years, 10), "years": years})
    assert screen_log(log, reward="reward").suspects == [StratumSuspect("years", 1.0, needs_bins=True)]


def test_confounder_with_many_integer_codes_is_a_suspect():
    rng = np.random.default_rng(1)
    log = simulate_confounded_log(8_000, values=(0, 1))
    log["kind"] += 2 * rng.integers(40, size=len(log))
    [suspect] = screen_log(log, reward="reward").suspects
    assert (type(suspect), suspect.needs_bins) == (StratumSuspect, False)


def test_rule_that_reverses_over_time_is_a_suspect():
    log = simulate_confounded_log()
    log.loc[2_000:, "arm"] = log.arm[2_000:].map({"A": "B", "B": "A"})
    assert classify_columns(log.assign(time=range(len(log)))) == {"kind": "StratumSuspect"}


def test_contextual_propensities_clear_a_confounder():
    log = simulate_confounded_log()
    log["propensity"] = np.where((log.arm == "B") == (log.kind == "paid"), 0.8, 0.2)
    assert classify_columns(log) == {"kind": "propensity_weighted"}
    assert classify_columns(log.assign(propensity=0.5)) == {"kind": "StratumSuspect"}


def test_cluster_is_found_and_its_properties_are_cleared():
    log = simulate_clustered_log()
    log["country"] = np.array(list("pqr"))[log.shop % 3]
    assert screen_log(log, reward="reward").suspects == [ClusterSuspect("shop", 20)]


def test_cluster_above_a_named_unit_is_found():
    log = simulate_clustered_log(cluster_sd=8)
    log["user_id"] = np.arange(len(log)) // 4
    assert classify_columns(log, reward="reward") == {"shop": "ClusterSuspect"}


def test_labels_above_a_named_unit_are_tested_against_the_variance_of_units():
    log = simulate_clustered_log(cluster_count=200, cluster_size=20, cluster_sd=20)
    log["creative"] = log.arm + (log.shop % 6).astype(str)
    assert classify_columns(log, reward="reward", unit="shop") == {"creative": "nested_in_arm"}


def test_partly_sn_thy_id_is_a_cluster():
    rng = np.random.default_rng(0)
    log = simulate_clustered_log(cluster_count=800, cluster_size=5, cluster_sd=20)
    log["arm"] = np.where(rng.random(len(log)) < 0.3, rng.choice(ARMS, len(log)), log.arm)
    log["shop"] = "s" + log.shop.astype(str)
    assert classify_columns(log.sample(frac=1, random_state=0)) == {"shop": "ClusterSuspect"}


@pytest.mark.parametrize("date_format", ["%Y-%m-%d %H:%M:%S", "%m/%d/%Y %H:%M", None])
def test_unused_date_is_a_time(date_format):
    log = simulate_ramp_log()
    dates = pd.Series(pd.date_range("2026-03-01", periods=len(log), freq="7min"))
    log["seen"] = dates.dt.strftime(date_format) if date_format else dates
    shuffled = log.sample(frac=1, random_state=0)
    assert classify_columns(shuffled, time=False) == {"seen": "TimeSuspect"}


def test_row_order_is_a_time_unless_it_is_sorted_or_redundant():
    log = simulate_ramp_log()
    birthdays = pd.Timestamp("1970-01-01") + pd.to_timedelta(np.random.default_rng(0).permutation(4_000), "D")
    assert classify_columns(log) == {"(order)": "RowOrderSuspect"}
    assert classify_columns(log.assign(birthday=birthdays))["(order)"] == "RowOrderSuspect"
    assert classify_columns(log.assign(time=range(len(log)))) == {}
    assert classify_columns(log.sort_values("arm", kind="stable")) == {}
    assert classify_columns(log.sample(frac=1, random_state=0).sort_values("reward", kind="stable")) == {}


def test_balanced_column_that_explains_the_reward_is_a_pair():
    person = np.repeat(np.arange(28), 2)
    reward = 100 + 4.4 * person + np.tile([0, 6, 0, 10, 0, 8, 0, 12], 7)
    log = pd.DataFrame({"arm": ["A", "B"] * 28, "reward": reward, "who": person, "rounded": reward // 10})
    assert classify_columns(log, reward="reward") == {"who": "PairSuspect", "rounded": "independent"}


@pytest.mark.parametrize("devices", [("desk", "phone"), (1, 2)], ids=str)
def test_totals_are_weighted_by_their_trials(devices):
    totals = pd.DataFrame(
        {
            "kind": np.repeat(devices, 2),
            "arm": ["control", "new"] * 2,
            "conversions": [320, 100, 8, 112],
            "visitors": [1_600, 400, 400, 1_600],
            "errors": [3, 1, 1, 9],
            "cost": [80.5, 20.25, 21.5, 79.75],
        }
    )
    screening = screen_log(totals, reward="conversions", count="visitors")
    [suspect] = screening.suspects
    assert (suspect.column, suspect.explained_variance) == ("kind", pytest.approx(0.6**2, abs=1e-3))


def test_rows_of_means_can_be_clusters():
    log = simulate_clustered_log().assign(shop=lambda log: "s" + log.shop.astype(str))
    means = log.groupby(["shop", "arm"]).reward.agg(["mean", "std", "count"]).reset_index()
    assert classify_columns(means, mean="mean", sd="std", count="count") == {"shop": "ClusterSuspect"}


@pytest.mark.parametrize("name", ["Unnamed: 0", "record_id"])
def test_index_of_a_file_sorted_by_arm_is_cleared(name):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"arm": rng.choice(ARMS, 4_000), "reward": rng.normal(np.linspace(0, 1, 4_000))})
    log = log.sort_values("arm", kind="stable").assign(**{name: range(4_000)})
    assert classify_columns(log, reward="reward") == {name: "unique_id"}


def test_step_is_a_time_in_a_file_sorted_by_arm():
    log = simulate_ramp_log().assign(n_th=range(4_000)).sort_values("arm", kind="stable")
    assert classify_columns(log, reward="reward") == {"n_th": "TimeSuspect"}


def test_columns_with_equal_names_are_unreadable():
    log = simulate_confounded_log().assign(KIND=1)
    assert classify_columns(log, reward="reward") == {"kind": "unreadable", "KIND": "unreadable"}


def test_confounder_of_a_guardrail_is_a_suspect():
    log = simulate_confounded_log(values=(0, 1)).rename(columns={"reward": "errors"})
    log["reward"] = np.random.default_rng(1).integers(2, size=len(log))
    assert classify_columns(log, reward="reward", ignore="errors")["kind"] == "unrelated_to_reward"
    assert classify_columns(log, reward="reward", guardrails=["errors"]) == {"kind": "StratumSuspect"}


def test_order_of_totals_is_a_time_only_under_a_ramp():
    day, arm = np.indices((14, 2)).reshape(2, -1)
    totals = pd.DataFrame({"arm": ARMS[arm], "line": range(28), "n": 3_000, "reward": 200 + 20 * day})
    options = {"reward": "reward", "count": "n"}
    assert classify_columns(totals, **options) == {"line": "further_total"}
    ramp = totals.drop(columns="line").assign(n=3_000 + 200 * day * arm)
    assert classify_columns(ramp, **options) == {"(order)": "RowOrderSuspect"}


def test_row_order_is_screened_within_each_experiment():
    logs = [
        simulate_ramp_log(1_000, 0.1 if index == 3 else 0.5, index).assign(test=index) for index in range(10)
    ]
    screenings = screen_experiments(pd.concat(logs), experiment="test")
    assert [index for index in range(10) if screenings[str(index)].row_order] == [3]


def test_ids_in_order_of_their_rewards_are_clusters():
    log = simulate_clustered_log().assign(reward=lambda log: log.reward + 5 * log.shop)
    assert classify_columns(log, reward="reward") == {"shop": "ClusterSuspect"}
