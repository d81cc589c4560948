"""Ramps whose returning units mostly keep their arm."""

import ibis
import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from benchmarks.time_logs import RampScenario, simulate_ramp
from tests.helpers import assert_same_analysis, get_check

pytestmark = pytest.mark.slow


def simulate_visits(user_count=6_000, **scenario):
    """Return a ramp whose reward is the user's number of visits, so that any confounding is large."""
    visits = simulate_ramp(RampScenario(user_count, **scenario), np.random.default_rng(0))
    return visits.assign(reward=visits.groupby("user_id").arm.transform("size").clip(upper=4)).drop(
        columns="converted"
    )


def compute_z_score(result, true_difference=0):
    [comparison] = result.comparisons.itertuples()
    return (comparison.difference - true_difference) / (comparison.high - comparison.low) * 4


@pytest.mark.parametrize("has_dates_only", [False, True])
def test_previous_arm_removes_confounding_by_frequency(has_dates_only):
    visits = simulate_visits(has_dates_only=has_dates_only)
    visits["reward"] += visits.arm == "new"
    result = bs.analyze(visits)
    assert "previous arm" in result.design.text
    assert abs(compute_z_score(result, 1)) < 3
    assert compute_z_score(bs.analyze(visits.drop(columns="user_id")), 1) < -6
    crossover_count = (visits.groupby("user_id").arm.nunique() > 1).sum()
    assert get_check(result, "units").detail.startswith(f"{crossover_count:,} of 6,000 units")


def test_files_and_ibis_agree_with_a_frame(tmp_path):
    visits = simulate_visits(2_000)
    visits.sample(frac=1, random_state=0).to_csv(tmp_path / "log.csv", index=False)
    expected = bs.analyze(visits)
    assert "previous arm" in expected.design.text
    for log in (tmp_path / "log.csv", ibis.duckdb.connect().create_table("log", visits)):
        assert_same_analysis(bs.analyze(log), expected)


def test_sums_by_unit_follow_the_first_arm():
    visits = simulate_visits(2_000, has_dates_only=True)
    first_visits = (
        visits[visits.time == visits.groupby("user_id").time.transform("min")].groupby("user_id").arm
    )
    first_arm = first_visits.first()[first_visits.nunique() == 1]
    relabeled = visits.assign(arm=visits.user_id.map(first_arm))
    result = bs.analyze(visits, per="unit")
    assert_same_analysis(result, bs.analyze(relabeled.dropna(), per="unit"))
    assert f"left out, with {relabeled.arm.isna().sum()} rows" in get_check(result, "units").detail


def test_hash_buckets_are_compared_by_time_alone():
    visits = simulate_visits(reassignment_rate=None)
    rng = np.random.default_rng(1)
    is_brief = visits.time - visits.groupby("user_id").time.transform("min") < pd.Timedelta("5D")
    visits = visits[is_brief].assign(reward=lambda table: table.reward + rng.normal(size=len(table)))
    result = bs.analyze(visits, per="row")
    assert "others of their own time" in result.design.text
    assert abs(compute_z_score(result)) < 3


def test_sticky_units_and_per_row_randomization_keep_their_methods_in_a_portfolio():
    logs = {rate: simulate_visits(2_000, reassignment_rate=rate) for rate in (0, 0.3, 1)}
    log = pd.concat([visits.assign(test=str(rate)) for rate, visits in logs.items()])
    results = bs.analyze(log, experiment="test").experiments
    for rate, visits in logs.items():
        assert ("previous arm" in results[str(rate)].design.text) == (rate == 0.3)
        assert results[str(rate)].comparisons.difference[0] == pytest.approx(
            bs.analyze(visits).comparisons.difference[0]
        )


def test_declared_split_still_fails_on_crossovers():
    assert get_check(bs.analyze(simulate_visits(2_000), split="equal"), "units").status == "fail"
