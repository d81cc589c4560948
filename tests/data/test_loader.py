"""`open_log`, its retries and log records, and the named aggregates of the relation that it yields."""

import logging

import numpy as np
import pandas as pd
import polars as pl
import pytest

import banditstats as bs
from banditstats.data.loader import open_log
from banditstats.data.options import LogOptions
from tests.helpers import assert_same_analysis, simulate_ab_log

OPTIONS = LogOptions(rewards=("reward",))
SMALL_LOG = pd.DataFrame({"arm": ["A", "A", "B", None], "reward": [1, 0, 1, 1]})


def sum_rewards(log):
    columns, _ = log.validate_and_aggregate({"arm": "arm"}, {"total": "sum(reward_0)"})
    return columns["total"].sum()


def create_log_with_unsampled_value(reward):
    """Return a 0/1 log, but for `reward` in a row that the sample skips."""
    log = simulate_ab_log(rows=20_000)
    log.loc[1, "reward"] = reward
    return log


class TestRetry:
    @pytest.mark.parametrize(("reward", "expected_pass_count"), [(1, 1), (7, 2)])
    def test_first_pass_is_repeated_only_if_a_row_contradicts_the_sample(self, reward, expected_pass_count):
        frame = create_log_with_unsampled_value(reward)
        relations = []

        def record_pass(log):
            relations.append(log)
            return sum_rewards(log)

        with open_log(frame, OPTIONS, record_pass) as log:
            assert log.first_pass_result == frame.reward.sum()
            assert log.relation is relations[-1]
        assert len(relations) == expected_pass_count

    def test_retry_is_logged_without_cell_values(self, caplog):
        with caplog.at_level(logging.DEBUG, "banditstats"):
            bs.analyze(create_log_with_unsampled_value(987_654_321))
        assert "Retrying with formats inferred from all rows" in caplog.text
        assert "987654321" not in caplog.text

    def test_normalized_copy_is_logged_without_the_line(self, tmp_path, caplog):
        path = tmp_path / "log.csv"
        path.write_bytes(b"arm,reward,note\nA,1,secret\r\nB,0,secret\n,\nB,1,secret\n")
        with caplog.at_level(logging.DEBUG, "banditstats"), open_log(path, OPTIONS, sum_rewards) as log:
            assert log.first_pass_result == 2
        assert "Retrying on a normalized copy" in caplog.text
        assert "secret" not in caplog.text


class TestNamedAggregates:
    @pytest.fixture
    def relation(self):
        with open_log(SMALL_LOG, OPTIONS, sum_rewards) as log:
            yield log.relation

    def test_equal_sql_is_computed_once(self, relation, caplog):
        with caplog.at_level(logging.DEBUG, "banditstats"):
            columns = relation.aggregate(
                {"arm": "arm"}, {"first": "max(reward_0)", "2nd name": "max(reward_0)"}
            )
        assert list(columns) == ["arm", "first", "2nd name"]
        assert caplog.text.count("max(reward_0)") == 1

    def test_where_cannot_admit_rows_without_an_arm(self, relation):
        columns = relation.aggregate({}, {"rows": "count(*)"}, where="reward_0 = 0 OR reward_0 = 1")
        assert list(columns["rows"]) == [3]

    def test_validation_reports_rows_without_an_arm(self, relation):
        columns, report = relation.validate_and_aggregate({"arm": "arm"}, {})
        assert dict(zip(columns["arm"], columns["row_count"], strict=True)) == {"A": 2, "B": 1}
        assert report.missing_arm_row_count == 1


def test_negative_nan_reward_is_missing():
    log = simulate_ab_log(rows=200)
    rewards = np.where(log.index == 0, -np.nan, log.reward)
    frame = pl.from_pandas(log).with_columns(reward=pl.Series(rewards))
    assert bs.analyze(frame, missing="drop").arms.n.sum() == 199


def test_categorical_arm_equals_string_arm():
    log = simulate_ab_log(rows=200).replace({"A": " it's"})
    assert_same_analysis(bs.analyze(log.astype({"arm": "category"})), bs.analyze(log))


class TestPolicyColumn:
    def test_probability_may_have_a_decimal_comma(self):
        log = simulate_ab_log(rows=400).assign(
            propensity=0.5, target=lambda log: np.where(log.arm == "A", 0.25, 0.75)
        )
        with_commas = log.assign(target=log.target.astype(str).str.replace(".", ","))
        pd.testing.assert_frame_equal(
            bs.evaluate(with_commas, "target").estimates, bs.evaluate(log, "target").estimates
        )

    def test_arm_label_may_have_a_decimal_comma(self):
        log = simulate_ab_log(rows=400).assign(propensity=0.5, target="B")
        with_commas = log.replace({"A": "0,25", "B": "0,5"})
        pd.testing.assert_frame_equal(
            bs.evaluate(with_commas, "target").estimates, bs.evaluate(log, "target").estimates
        )
