"""Time bins in logs that are too long for each distinct time to be a bin."""

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from tests.helpers import assert_same_analysis

pytestmark = pytest.mark.slow

ROW_COUNT = 60_000


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    progress = np.linspace(0, 1, ROW_COUNT)
    time = pd.Timestamp("2026-01-05") + pd.to_timedelta(np.arange(ROW_COUNT) * 21, "s")
    return pd.DataFrame(
        {"time": time, "arm": rng.random(ROW_COUNT) < progress, "reward": rng.random(ROW_COUNT) < progress}
    )


def count_stratum_trials(result):
    return result._batch.source.design.strata.stratum_trials.sum(1)


@pytest.mark.parametrize("order", ["newest first", "shuffled", "by arm"])
@pytest.mark.parametrize("suffix", ["csv", "csv.gz"])
def test_row_order_and_format_do_not_matter(log, order, suffix, tmp_path):
    rows = {
        "newest first": log[::-1],
        "shuffled": log.sample(frac=1, random_state=0),
        "by arm": log.sort_values("arm"),
    }
    rows[order].to_csv(tmp_path / f"log.{suffix}", index=False)
    assert_same_analysis(bs.analyze(tmp_path / f"log.{suffix}"), bs.analyze(log))


@pytest.mark.parametrize("ticks_per_second", [1, 10**3, 10**9])
def test_unix_times_in_any_unit_equal_dates(log, ticks_per_second):
    seconds = (log.time - pd.Timestamp("1970-01-01")) // pd.Timedelta(seconds=1)
    assert_same_analysis(bs.analyze(log.assign(time=seconds * ticks_per_second)), bs.analyze(log))


@pytest.mark.parametrize("row", [0, 20_011])
def test_one_outlying_time_does_not_merge_the_strata(log, row, tmp_path):
    with_outlier = log.assign(time=log.time.mask(log.index == row, pd.Timestamp("1970-01-01")))
    with_outlier.to_csv(tmp_path / "log.csv", index=False)
    result = bs.analyze(tmp_path / "log.csv")
    assert len(count_stratum_trials(result)) == ROW_COUNT // 250
    assert count_stratum_trials(result).max() < 270
    assert_same_analysis(result, bs.analyze(with_outlier))


def test_experiments_of_different_lengths_each_get_their_own_bins(log):
    steps = log.assign(time=np.arange(ROW_COUNT))
    logs = {"long": steps.assign(time=steps.time * 1_000), "short": steps[::2], "tiny": steps[::40]}
    result = bs.analyze(
        pd.concat(experiment_log.assign(test=name) for name, experiment_log in logs.items()),
        experiment="test",
    )
    for name, experiment_log in logs.items():
        assert_same_analysis(result.experiments[name], bs.analyze(experiment_log))
