import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import banditstats as bs
from banditstats.metrics.naming import LabeledMetric, parse_metric
from benchmarks import metric_coverage
from tests.helpers import assert_rate_at_most, assert_same_analysis, get_check

SHOP_LOGS = metric_coverage.simulate_shop_logs("ramp", 2, np.random.default_rng(0), has_returning_users=True)
SHOP_LOGS["device"] = SHOP_LOGS.user_id % 3
SHOP_LOG = SHOP_LOGS[SHOP_LOGS.log == 0].drop(columns="log")
METRICS = metric_coverage.METRICS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("design", "has_returning_users", "has_covariate"),
    [
        ("even", False, True),
        pytest.param("ramp", True, False, marks=pytest.mark.exhaustive),
        pytest.param("bandit", False, False, marks=pytest.mark.exhaustive),
    ],
)
def test_every_metric_has_nominal_coverage(design, has_returning_users, has_covariate):
    coverage = metric_coverage.measure_coverage(
        design, 150, has_returning_users=has_returning_users, has_covariate=has_covariate
    )
    assert_rate_at_most(1 - coverage.min(), 150, 0.07)


@pytest.mark.slow
@given(
    st.lists(st.integers(-3, 3) | st.floats(-9, 9, width=32), min_size=4, max_size=60),
    st.sampled_from([0.1, 0.5, 0.95]),
)
def test_quantiles_match_numpy_inverted_cdf(values, q):
    log = pd.DataFrame({"arm": np.arange(len(values)) % 2, "y": np.array(values, float)})
    expected = log.groupby("arm").y.agg(lambda y: np.quantile(y, q, method="inverted_cdf"))
    np.testing.assert_allclose(bs.analyze(log, reward=bs.Quantile("y", q)).arms["mean"], expected, atol=1e-9)


@pytest.mark.slow
def test_drifting_quantile_under_a_ramp_has_no_winner():
    rng = np.random.default_rng(0)
    progress = np.linspace(0, 1, 600_000)
    log = pd.DataFrame(
        {
            "time": progress,
            "arm": rng.random(len(progress)) < 0.05 + 0.9 * progress,
            "y": rng.lognormal(progress),
        }
    )
    row = bs.analyze(log, reward=bs.Quantile("y", 0.9), confidence_level=0.999).comparisons.iloc[0]
    assert row.low < 0 < row.high < row.pooled_difference / 5


@pytest.mark.slow
@pytest.mark.parametrize("name", METRICS)
def test_every_metric_with_segments_experiments_monitoring_and_covariates(name):
    options = {"reward": {name: METRICS[name]}, "by": "device", "monitoring": True, "covariates": "before"}
    batched = bs.analyze(SHOP_LOGS, experiment="log", **options)
    separate = bs.analyze(SHOP_LOG, **options)
    assert_same_analysis(batched.experiments["0"], separate)
    pd.testing.assert_frame_equal(batched.experiments["0"].segments, separate.segments, atol=1e-9)
    assert separate.arms.prob_best.sum() == pytest.approx(1)
    assert np.isfinite(separate.segments[["low", "high"]]).all(axis=None)
    assert "nan" not in str(separate)


@pytest.mark.parametrize(
    "metric", [bs.Mean("spend", cap=0.9), bs.Quantile("wait", 0.5), bs.Ratio("spend", "orders")], ids=str
)
def test_per_unit_equals_a_log_of_unit_sums(metric):
    units = SHOP_LOG.groupby(["user_id", "arm", "time"], as_index=False)[["spend", "wait", "orders"]].sum()
    assert_same_analysis(bs.analyze(SHOP_LOG, reward=metric, per="unit"), bs.analyze(units, reward=metric))


def test_custom_metric_equals_the_built_in_ratio():
    @dataclasses.dataclass(frozen=True)
    class Basket(bs.Metric):
        columns = ("spend", "orders")

        def value(self, spend, orders):
            return spend / orders

    custom = bs.analyze(SHOP_LOG, reward={"basket": Basket()})
    built_in = bs.analyze(SHOP_LOG, reward={"basket": bs.Ratio("spend", "orders")})
    pd.testing.assert_frame_equal(custom.comparisons, built_in.comparisons, rtol=1e-6)


class TestCovariates:
    @pytest.fixture
    def log(self):
        rng = np.random.default_rng(0)
        log = pd.DataFrame({"arm": rng.integers(2, size=20_000), "before": rng.normal(1e6, 1, 20_000)})
        log["shop"] = rng.choice(["x", "y", None], len(log))
        return log.assign(reward=log.before - 1e6 + 2 * (log.shop == "x") + rng.normal(size=len(log)))

    def test_variance_reduction_matches_the_closed_form(self, log):
        row = bs.analyze(log, covariates=["before", "shop"]).comparisons.iloc[0]
        assert row.variance_reduction == pytest.approx(1 - 1 / (2 + 8 / 9), abs=0.01)
        assert row.high - row.low == pytest.approx(2 * 1.96 * (4 / len(log)) ** 0.5, rel=0.03)

    def test_missing_value_outside_the_sample_drops_no_row(self, log):
        result = bs.analyze(log.assign(before=log.before.mask(log.index == 19_999)), covariates="before")
        assert result.arms.n.sum() == len(log)
        assert result.comparisons.variance_reduction[0] > 0.3

    def test_constant_and_collinear_covariates_change_nothing(self, log):
        result = bs.analyze(log.assign(copy=2 * log.before, one=1), covariates=["before", "copy", "one"])
        assert_same_analysis(result, bs.analyze(log, covariates="before"))

    def test_post_treatment_covariate_fails_the_check(self, log):
        result = bs.analyze(log.assign(before=log.before + 0.2 * log.arm), covariates=["shop", "before"])
        assert result.verdict.status == "untrustworthy"
        assert "before" in get_check(result, "covariates").detail


def test_means_and_variances_match_welchs_test():
    table = pd.DataFrame({"arm": [0, 1], "n": [1_050_994, 1_050_508], "mean": [2.12311862, 2.11659368]})
    result = bs.analyze(table.assign(v=[11.8301345, 11.7109848]), count="n", mean="mean", variance="v")
    assert result.comparisons.pvalue[0] == pytest.approx(0.168043, abs=2e-6)  # Welch's test in R


@pytest.mark.parametrize("cumulative", [False, True])
def test_daily_means_equal_their_rows(cumulative):
    log = SHOP_LOG[["time", "arm", "wait"]]
    days = [
        log[log.time <= day if cumulative else log.time == day].assign(time=day) for day in log.time.unique()
    ]
    table = pd.concat(days).groupby(["time", "arm"]).wait.agg(n="size", wait="mean", sd="std").reset_index()
    result = bs.analyze(table, count="n", mean="wait", sd="sd", cumulative=cumulative)
    pd.testing.assert_frame_equal(result.comparisons, bs.analyze(log).comparisons, rtol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reward": bs.Quantile("y", 0.5), "sd": "sd"}, "a row for each trial"),
        ({"mean": "y", "sd": "sd", "covariates": "x"}, "what covariates need"),
        ({"mean": "y"}, "either sd or variance"),
        ({"mean": "y", "sd": "x"}, "row 2.*not the spread"),
        ({"reward": bs.Count("click")}, "Name that column with event"),
    ],
)
def test_invalid_options_for_aggregated_rows_raise(options, message):
    with pytest.raises(bs.InputError, match=message):
        bs.analyze(pd.DataFrame({"arm": [0, 1], "n": 9, "y": 2, "sd": 1, "x": [1, -1]}), count="n", **options)


@given(st.text(min_size=1, max_size=8).filter(str.strip), st.sampled_from([None, "my label"]))
def test_metric_round_trips_through_its_command_line_text(name, label):
    for metric in (
        bs.Mean(name),
        bs.Mean(name, cap=0.9),
        bs.Ratio(name, "b"),
        bs.Quantile(name, 0.25),
        bs.Count(name),
    ):
        assert parse_metric(str(LabeledMetric(metric, label))) == LabeledMetric(metric, label)
