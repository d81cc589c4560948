"""The structure that a copy keeps of its log."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from banditstats.analysis.request import build_request
from banditstats.calibration.baseline import read_baseline
from banditstats.calibration.randomization import infer_scheme
from banditstats.calibration.schemes import permute_within_blocks
from benchmarks.aa_tests import simulate_ramp, simulate_switchback


def draw_copy(log, **options):
    """Return the scheme, and the rows with the logged arm as `logged_arm` and the drawn one as `arm`."""
    rng = np.random.default_rng(1)
    data = read_baseline(log, build_request(options), None).data
    scheme = infer_scheme(data.rows, data.schema, data.time_encoding, rng)
    rows = pd.DataFrame(scheme.draw_copy(data.rows, rng).columns).assign(logged_arm=data.rows.columns["arm"])
    return scheme, rows


def build_log(arm_index, **columns):
    reward = np.random.default_rng(0).normal(10, 1, len(arm_index))
    return pd.DataFrame({"arm": np.array(["a", "b", "c"])[arm_index], "reward": reward, **columns})


@given(st.lists(st.integers(0, 4), min_size=1, max_size=30))
def test_permutation_stays_within_blocks(blocks):
    block_index = np.array(blocks)

    donor_index = permute_within_blocks(block_index, np.random.default_rng(0))

    assert sorted(donor_index) == list(range(len(blocks)))
    assert block_index[donor_index].tolist() == blocks


def test_ramp_keeps_each_day_allocation():
    _, rows = draw_copy(simulate_ramp(np.random.default_rng(0), 0))

    daily = rows.groupby("instant")[["arm", "logged_arm"]].sum()
    assert daily.arm.equals(daily.logged_arm)
    assert (rows.arm != rows.logged_arm).mean() > 0.3


def test_strata_keep_their_allocations():
    regions = np.arange(600) % 3
    arm_index = 1 * (np.random.default_rng(0).random(600) < 0.2 + 0.3 * regions)

    _, rows = draw_copy(build_log(arm_index, region=regions), strata="region", split="fixed")

    counts = rows.groupby("stratum_0")[["arm", "logged_arm"]].sum()
    assert counts.arm.equals(counts.logged_arm)
    assert (rows.arm != rows.logged_arm).mean() > 0.3


def test_switchback_reassigns_blocks_and_not_runs():
    scheme, rows = draw_copy(simulate_switchback(np.random.default_rng(0), 0))

    assert scheme.unit_count == 168
    assert (rows.groupby(rows.instant // 7_200).arm.nunique() == 1).all()


def test_regions_of_switchback_have_blocks_of_their_own():
    rng = np.random.default_rng(0)
    cities = np.arange(1_800) % 3
    minutes = np.arange(1_800)
    times = pd.Timestamp("2026-03-02") + pd.to_timedelta(minutes, "min")
    log = build_log(rng.integers(0, 2, (3, 30))[cities, minutes // 60], city=cities, timestamp=times)

    for options in ({"strata": "city"}, {"unit": "city"}):
        scheme, _ = draw_copy(log, **options)
        assert (scheme.unit_kind, scheme.unit_count) == ("time_block", 90)


def test_stepped_wedge_exchanges_start_dates():
    stores = np.arange(96) // 8
    weeks = np.arange(96) % 8

    scheme, rows = draw_copy(
        build_log(1 * (weeks > stores // 2), store=stores, week=weeks), unit="store", time="week"
    )

    assert scheme.unit_kind == "schedule"
    treated_weeks = rows.groupby("unit")[["arm", "logged_arm"]].sum()
    assert rows.groupby("unit").arm.is_monotonic_increasing.all()
    assert sorted(treated_weeks.arm) == sorted(treated_weeks.logged_arm)
    assert not treated_weeks.arm.equals(treated_weeks.logged_arm)


def test_crossover_keeps_each_unit_in_both_arms():
    _, rows = draw_copy(build_log(np.arange(200) % 2, user_id=np.arange(200) // 2))

    assert (rows.groupby("unit").arm.sum() == 1).all()
    assert (rows.arm != rows.logged_arm).mean() > 0.3


@pytest.mark.parametrize("redraw_rate", [0.3, 1])
def test_returning_users_switch_arms_as_often_as_logged(redraw_rate):
    rng = np.random.default_rng(0)
    users = np.arange(8_000) // 4
    is_draw = (np.arange(8_000) % 4 == 0) | (rng.random(8_000) < redraw_rate)
    arm_index = rng.integers(0, 2, 8_000)[np.cumsum(is_draw) - 1]
    steps = rng.integers(0, 20, 2_000)[users] + np.arange(8_000) % 4

    _, rows = draw_copy(build_log(arm_index, user_id=users, step=steps), time="step")

    assert rows.groupby("unit").arm.diff().abs().mean() == pytest.approx(redraw_rate / 2, abs=0.025)


def test_propensities_of_all_arms_give_each_row_its_own_distribution():
    rng = np.random.default_rng(0)
    propensities = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])[np.arange(6_000) % 2]
    arm_index = (rng.random((6_000, 1)) > propensities.cumsum(axis=1)[:, :2]).sum(axis=1)
    log = build_log(
        arm_index, **{f"propensity_{arm}": propensities[:, index] for index, arm in enumerate("abc")}
    )
    log["reward"] = 2 + np.arange(6_000) % 2

    _, rows = draw_copy(log)

    frequencies = pd.crosstab(rows.reward_0, rows.arm, normalize="index").to_numpy()
    assert frequencies == pytest.approx(propensities[:2], abs=0.03)
    assert rows.propensity.to_numpy() == pytest.approx(propensities[rows.reward_0.astype(int) - 2, rows.arm])


def test_two_arms_of_three_do_not_imply_complementary_propensities():
    rng = np.random.default_rng(0)
    log = build_log(rng.integers(0, 2, 1_000), propensity=rng.choice([0.2, 0.3], 1_000))

    scheme, rows = draw_copy(log)

    assert not scheme.is_by_propensity
    assert set(rows.propensity) == {0.2, 0.3}


def test_few_clusters_have_binomial_number_of_assignments():
    stores = np.arange(120) % 6
    data = read_baseline(build_log(stores % 2, store=stores), build_request({"unit": "store"}), None).data

    scheme = infer_scheme(data.rows, data.schema, data.time_encoding, np.random.default_rng(0))

    assert scheme.count_assignments(data.rows) == 20
