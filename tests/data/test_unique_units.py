"""The shortcut for logs with one row for each unit gives the result of the pass by unit."""

import logging

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.data.aggregation import units
from tests.helpers import assert_same_analysis, get_check, simulate_ab_log

ROW_COUNT = 4_000


@pytest.fixture(params=["integer", "text"])
def log(request):
    ids = pd.Series(np.random.default_rng(0).permutation(ROW_COUNT))
    return simulate_ab_log(rows=ROW_COUNT).assign(
        user_id=ids if request.param == "integer" else "user_" + ids.astype(str)
    )


def analyze_and_count_unit_passes(log, caplog, **options):
    with caplog.at_level(logging.INFO, "banditstats"):
        result = bs.analyze(log, **options)
    return result, caplog.text.count("by_unit=True")


def test_unique_ids_skip_the_pass_by_unit_and_keep_its_result(log, caplog, monkeypatch):
    result, pass_count = analyze_and_count_unit_passes(log, caplog)
    monkeypatch.setattr(units.UniqueUnitProof, "_scan_hashes", lambda proof: False)
    expected = bs.analyze(log)
    assert pass_count == 0
    assert_same_analysis(result, expected)
    pd.testing.assert_frame_equal(result.checks, expected.checks)


@pytest.mark.parametrize("max_hashes", [ROW_COUNT * 2, ROW_COUNT // 5])
def test_one_unit_in_two_arms_is_found_in_any_partition(log, max_hashes, monkeypatch):
    monkeypatch.setattr(units, "_MAX_HASHES", max_hashes)
    crossover = log[log.arm == "A"][:1].assign(arm="B", time=ROW_COUNT)
    assert get_check(bs.analyze(pd.concat([log, crossover])), "units").status == "warn"


def test_ids_that_repeat_only_across_experiments_are_unique(log, caplog):
    logs = pd.concat([log.assign(test="first"), log.assign(test="second")])
    result, pass_count = analyze_and_count_unit_passes(logs, caplog, experiment="test")
    assert pass_count == 0
    assert_same_analysis(result.experiments["second"], bs.analyze(log))


def test_distinct_ids_with_equal_hashes_remain_distinct_units():
    ids = [f"org_{1000 + index // 1000}:user_{index % 1000}" for index in range(20_000)]
    log = simulate_ab_log(rows=len(ids))
    assert_same_analysis(bs.analyze(log.assign(user_id=ids)), bs.analyze(log))


@pytest.mark.parametrize(("copy_count", "status"), [(0, "pass"), (1, "warn")])
def test_hashes_from_the_first_pass_over_a_text_file_give_the_same_result(
    log, copy_count, status, tmp_path, monkeypatch
):
    log.loc[5:8, "user_id"] = None
    pd.concat([log, log[:copy_count]]).to_csv(tmp_path / "log.csv", index=False)
    expected = bs.analyze(tmp_path / "log.csv")
    monkeypatch.setattr(units, "_MIN_LONG_LOG_ROWS", 0)
    monkeypatch.setattr(units.UniqueUnitProof, "_has_repeats_in_sample", lambda proof: False)
    result = bs.analyze(tmp_path / "log.csv")
    assert_same_analysis(result, expected)
    assert get_check(result, "repeats").status == status
