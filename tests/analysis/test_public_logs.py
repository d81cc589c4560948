"""Public experiments, against values computed with R or by quadrature."""

import numpy as np
import pytest

import banditstats as bs
from tests.helpers import get_check

pytestmark = pytest.mark.slow


def test_cookie_cats_matches_r(shared):
    options = {"arm": "version", "control": "gate_30", "prior": (1, 1)}
    week = bs.analyze(
        shared / "data" / "cookie_cats.csv", reward=["retention_7", "sum_gamerounds"], **options
    )
    np.testing.assert_allclose(week.arms["mean"][:2], [8_502 / 44_700, 8_279 / 45_489])
    assert (week.verdict.arm, week.comparisons.pvalue[0]) == ("gate_30", pytest.approx(0.00155425, abs=1e-8))
    assert week.arms.prob_best[0] == pytest.approx(0.9992227, abs=1e-7)
    assert list(week.arms.expected_loss[:2]) == [
        pytest.approx(5.47813e-7, abs=1e-11),  # by R's integrate
        pytest.approx(0.0082017, abs=1e-7),
    ]
    assert "p = 0.0086" in get_check(week, "split").detail
    assert "49,854" in get_check(week, "outliers").detail
    day = bs.analyze(shared / "data" / "cookie_cats.csv", reward="retention_1", **options)
    assert (day.comparisons.pvalue[0], day.arms.prob_best[0]) == pytest.approx(
        (0.0744097, 0.962794), abs=1e-6
    )
    assert day.verdict.status == "undecided"


def test_hillstrom_matches_r(shared):
    result = bs.analyze(
        shared / "data" / "hillstrom.csv",
        arm="segment",
        reward=["spend", "conversion"],
        control="No E-Mail",
        prior=(1, 1),
    )
    spend = result.comparisons[:2]
    np.testing.assert_allclose(spend.difference, [0.7698272, 0.4244122], atol=1e-7)
    width_ratios = (spend.high - spend.low) / [1.0545146 - 0.4851397, 0.6798676 - 0.1689568]
    assert width_ratios.between(1 - 1e-6, 1.001).all()
    np.testing.assert_allclose(
        spend.pvalue, [1.163815e-7, 0.0011294], rtol=0.011
    )  # what 0.1% of width does to p
    np.testing.assert_allclose(result.arms["mean"][3:], [267 / 21_307, 122 / 21_306, 189 / 21_387])
    assert result.arms.prob_best[3] == pytest.approx(0.9998991, abs=1e-7)
    assert result.verdict.arm == "Mens E-Mail"
    assert result.checks.status.isin(["pass", "skip"]).all()


def test_open_bandit_matches_reference_values(shared):
    thompson, uniform = (
        bs.analyze(shared / "data" / f"obd_{name}_men.csv", arm="item_id") for name in ("bts", "random")
    )
    for result, clicks, allocation in ((thompson, 69, "adaptive"), (uniform, 46, "fixed")):
        assert (len(result.arms), round(result.arms.n @ result.arms.pooled_mean)) == (34, clicks)
        assert (result.design.allocation, result.verdict.status) == (allocation, "undecided")
    likeliest_best = thompson.arms.loc[thompson.arms.prob_best.idxmax()]
    assert (likeliest_best.arm, likeliest_best.n, likeliest_best.pooled_mean) == ("17", 515, 11 / 515)
    value = bs.evaluate(shared / "data" / "obd_bts_men.csv", "uniform", arm="item_id")
    np.testing.assert_allclose(value.estimates.value[:2], [0.00300862633, 0.00318942316], atol=1e-11)
    assert value.effective_sample_size == pytest.approx(655.71, abs=0.005)


def test_hillstrom_with_a_ratio_and_covariates(shared):
    options = {"arm": "segment", "control": "No E-Mail", "labels": {"Womens E-Mail": None}}

    def get_standard_errors(result):
        return [effects.versus_control.hc2_variances[0].sum() ** 0.5 for effects in result.experiment.metrics]

    ratio = bs.analyze(shared / "data" / "hillstrom.csv", reward=bs.Ratio("spend", "conversion"), **options)
    np.testing.assert_allclose(
        [*ratio.arms["mean"], *get_standard_errors(ratio)], [113.526929, 114.002705, 11.5258], rtol=1e-5
    )
    cuped = bs.analyze(
        shared / "data" / "hillstrom.csv",
        reward=["spend", "visit"],
        covariates=["history", "recency"],
        **options,
    )
    np.testing.assert_allclose(cuped.comparisons.difference, [0.769070, 0.0766217], rtol=1e-6)
    np.testing.assert_allclose(
        get_standard_errors(cuped), [0.145189, 0.00337079], rtol=1e-3
    )  # HC2 has the covariates' leverage too


def test_cookie_cats_with_a_cap_and_quantiles(shared):
    rounds = [bs.Mean("sum_gamerounds", cap=0.99), *(bs.Quantile("sum_gamerounds", q) for q in (0.5, 0.9))]
    result = bs.analyze(shared / "data" / "cookie_cats.csv", reward=rounds)
    np.testing.assert_allclose(result.arms["mean"], [49.135839, 48.853921, 17, 16, 135, 134], rtol=1e-7)
    assert result.comparisons.pvalue[0] == pytest.approx(0.61519, abs=1e-4)
