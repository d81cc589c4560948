"""Experiments that share units."""

import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import banditstats as bs
from banditstats.data import overlaps
from banditstats.reporting.layouts.portfolio import build_experiments_document
from benchmarks.segments import simulate_overlapping_experiments
from tests.data.test_ibis import create_table, server  # noqa: F401

LOG = simulate_overlapping_experiments(np.random.default_rng(0), interaction=1.5).drop(columns="step")


def analyze(log, **options):
    return bs.analyze(log, experiment="test", **options)


def get_arms(log):
    return log.pivot(index="user_id", columns="test", values="arm")


@pytest.fixture(scope="module")
def result():
    return analyze(LOG)


def test_effects_within_the_other_experiments_arms_match_pandas(result):
    users = get_arms(LOG).assign(reward=LOG.groupby("user_id").reward.first())
    rows = result.interactions.query("experiment == 'banner' and other == 'price'")
    assert rows.other_arm.tolist() == ["control", "new"]
    assert set(rows.shared_units) == {4_000}
    np.testing.assert_allclose(rows[["versus_mean", "mean"]], users.pivot_table("reward", "price", "banner"))


def test_only_the_interacting_pair_is_reported(result):
    assert set(result.interactions.query("interaction_pvalue < 0.05").experiment) == {"banner", "price"}
    [remark] = result.remarks()
    assert "depends on the arm of" in remark
    assert remark in str(build_experiments_document(result).blocks[2])
    assert len(result.to_dict()["interactions"]) == 12


def test_assignment_pvalue_is_pearsons_with_bonferronis_correction():
    log = LOG.copy()
    is_copied = (log.test == "search") & (log.user_id < 300)
    log.loc[is_copied.to_numpy(), "arm"] = get_arms(LOG).banner[:300].to_numpy()
    arms = get_arms(log)
    expected = stats.chi2_contingency(pd.crosstab(arms.banner, arms.search), correction=False).pvalue
    result = analyze(log)
    rows = result.interactions.query("experiment == 'banner' and other == 'search'")
    np.testing.assert_allclose(rows.assignment_pvalue, 6 * expected)
    assert "The arms of banner and search were not assigned independently" in result.remarks()[0]


def test_identical_assignments_are_dependent_and_have_no_interaction_test():
    banner = LOG[LOG.test == "banner"]
    result = analyze(pd.concat([banner, banner.assign(test="o'clock: 1")]))
    assert result.interactions.interaction_pvalue.isna().all()
    [remark] = result.remarks()
    assert "not assigned independently to the 4,000 units" in remark


@pytest.mark.slow
def test_simultaneous_ramps_under_drift_give_no_finding():
    log = simulate_overlapping_experiments(np.random.default_rng(0), 10_000, is_ramped=True)
    arms = get_arms(log)
    assert stats.chi2_contingency(pd.crosstab(arms.banner, arms.price)).pvalue < 1e-50
    table = analyze(log, time="step").interactions
    assert table[["interaction_pvalue", "assignment_pvalue"]].min(axis=None) > 0.001


def test_independent_experiments_are_reported_as_such():
    [remark] = analyze(LOG[LOG.test != "price"]).remarks()
    assert remark.startswith("In 1 pair of experiments with shared units, there is no sign")


@pytest.mark.slow
def test_repeated_rows_of_a_unit_add_no_evidence(result):
    repeated = analyze(pd.concat([LOG.assign(visit=visit) for visit in range(3)]))
    np.testing.assert_allclose(
        np.log(repeated.interactions.interaction_pvalue), np.log(result.interactions.interaction_pvalue), 0.1
    )


def test_experiments_that_randomize_each_row_are_not_tested():
    rng = np.random.default_rng(0)
    log = LOG.assign(user_id=LOG.user_id % 500, arm=rng.choice(["control", "new"], len(LOG)))
    assert analyze(log).interactions.empty


@pytest.mark.parametrize("shared_count", [0, 10])
def test_experiments_with_few_shared_units_are_not_tested(shared_count):
    offsets = LOG.test.map({"banner": 0, "price": 10_000, "search": 20_000})
    result = analyze(LOG.assign(user_id=LOG.user_id + offsets * (LOG.user_id >= shared_count)))
    assert result.interactions.empty
    assert not result.remarks()


def test_portfolio_counts_filtered_rows_and_lists_its_columns():
    result = analyze(LOG.drop(columns="user_id"), where="test <> 'price'")
    [remark] = result.remarks()
    assert remark.startswith("Left out 4,000 of 12,000 rows")
    assert ("Where", "", remark) in build_experiments_document(result).blocks[2].rows
    assert set(result.column_checks.column) == {"test", "arm", "reward"}


def test_log_without_a_unit_runs_no_further_query(caplog):
    with caplog.at_level(logging.INFO, "banditstats.data.overlaps"):
        analyze(LOG.drop(columns="user_id"))
        assert not caplog.messages
        analyze(LOG.head(4_010))
        assert caplog.messages


@pytest.mark.parametrize("limits", [{"MAX_PAIRS": 1}, {"_MAX_SPARSE_JOIN_ROWS": 0, "_MAX_JOIN_ROWS": 10_000}])
def test_limit_is_stated(monkeypatch, limits):
    for name, value in limits.items():
        monkeypatch.setattr(overlaps, name, value)
    result = analyze(LOG)
    assert set(result.interactions.experiment) == {"banner", "price"}
    assert "the tests cover 1 pair" in result.remarks()[-1]


@pytest.mark.slow
def test_event_log_gives_the_result_of_its_units(result):
    orders = LOG[LOG.test == "banner"].query("reward == 1")[["user_id", "reward"]]
    joined = analyze(LOG.drop(columns="reward"), events=orders, reward="reward")
    pd.testing.assert_frame_equal(joined.interactions, result.interactions)


@pytest.mark.slow
def test_units_are_matched_across_files_on_an_executor(result, tmp_path):
    for name, rows in LOG.groupby("test"):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    with ThreadPoolExecutor(1) as executor:
        pd.testing.assert_frame_equal(analyze(tmp_path, executor=executor).interactions, result.interactions)


@pytest.mark.slow
@pytest.mark.database
@pytest.mark.exhaustive
def test_postgres_gives_the_overlaps_and_binned_segments_of_a_frame(server):  # noqa: F811
    log = simulate_overlapping_experiments(np.random.default_rng(0), 600, is_ramped=True)
    log = log.assign(age=log.user_id % 70 / 2).reset_index(drop=True)
    actual = analyze(create_table(server, "overlap_log", log), time="step", by="age")
    expected = analyze(log, time="step", by="age")
    pd.testing.assert_frame_equal(actual.interactions, expected.interactions)
    pd.testing.assert_frame_equal(actual.segments, expected.segments)
