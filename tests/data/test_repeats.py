"""Rows are reported as duplicates only if no column tells them apart."""

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from tests.helpers import get_check


def build_visits(row_count=2_000):
    user_ids = np.arange(row_count) // 10
    rewards = np.random.default_rng(0).integers(2, size=row_count)
    visits = pd.DataFrame({"user_id": user_ids, "arm": np.where(user_ids % 2, "A", "B"), "reward": rewards})
    return visits.assign(page=visits.index % 5, hour=visits.index % 10 // 5)


def get_repeats_check(source, **options):
    return get_check(bs.analyze(source, **options), "repeats")


@pytest.mark.parametrize("row_count", [2_000, 60_000])
def test_visits_that_other_columns_tell_apart_are_not_duplicates(row_count):
    assert get_repeats_check(build_visits(row_count)).status == "pass"


@pytest.mark.parametrize("write_index", [False, True])
def test_true_duplicates_among_visits_are_counted(tmp_path, write_index):
    visits = build_visits()
    pd.concat([visits, visits[:70]], ignore_index=True).to_csv(tmp_path / "log.csv", index=write_index)
    assert get_repeats_check(tmp_path / "log.csv").detail.startswith("70 rows repeat")


def test_duplicates_are_counted_by_experiment():
    visits = build_visits()
    log = pd.concat(
        [visits.assign(test="clean"), visits.assign(test="copied"), visits[:70].assign(test="copied")]
    )
    results = bs.analyze(log, experiment="test")
    assert [get_check(results.experiments[name], "repeats").status for name in ("clean", "copied")] == [
        "pass",
        "warn",
    ]


def test_structured_ids_are_not_duplicates():
    ids = [f"org_{1000 + index // 1000}:user_{index % 1000}" for index in range(20_000)]
    log = build_visits(20_000)[["arm", "reward"]].assign(user_id=ids)
    assert get_repeats_check(log).status == "pass"


def test_undecodable_byte_in_an_unused_column_does_not_stop_the_analysis(tmp_path):
    content = build_visits(200_000).assign(note="x").to_csv(index=False).encode()
    middle = content.index(b"x", len(content) * 5 // 11)
    (tmp_path / "log.csv").write_bytes(content[:middle] + b"\xff" + content[middle + 1 :])
    assert bs.analyze(tmp_path / "log.csv").arms.n.sum() == 200_000
