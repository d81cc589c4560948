"""`noninferiority` in `plan`, against closed forms and against the decisions of `analyze`."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import banditstats as bs
from tests.analysis.test_noninferiority import analyze_portfolio


@pytest.mark.parametrize(("minimize", "ratio"), [(False, 0.9), (True, 1.1)])
def test_power_for_means_is_that_of_the_noncentral_t(minimize, ratio):
    result = bs.plan(mean=10, sd=2, noninferiority=0.1, minimize=minimize, sample_size=40, split=[2, 1])
    noncentrality = 1 / (2 * np.sqrt(1 / 40 + ratio**2 / 80))
    assert result.power == pytest.approx(stats.nct.sf(stats.t.ppf(0.975, 118), 118, noncentrality))


def test_size_for_rates_is_farrington_and_mannings():
    control, variant, ratio = 0.2, 0.21, 0.8

    def compute_deviance(rate):
        fitted = np.array([rate, ratio * rate])
        observed = np.array([control, variant])
        return -(observed * np.log(fitted) + (1 - observed) * np.log1p(-fitted)).sum()

    def compute_std(control_rate, variant_rate):
        return np.sqrt(variant_rate * (1 - variant_rate) + ratio**2 * control_rate * (1 - control_rate))

    null_rate = optimize.minimize_scalar(compute_deviance, bounds=(0.01, 0.99), options={"xatol": 1e-9}).x
    root = stats.norm.ppf(0.975) * compute_std(null_rate, ratio * null_rate)
    root += stats.norm.ppf(0.9) * compute_std(control, variant)
    result = bs.plan(control, lift=0.05, noninferiority=0.2, power=0.9)
    assert result.sample_size == np.ceil((root / (variant - ratio * control)) ** 2)
    assert "rules out a loss of 20%, from 20% to 16%, if the true lift is +5%" in result.headline
    assert result.designs.empty


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "margin", "minimize"), [(0.02, 0.3, True)])
def test_planned_size_delivers_its_power(rate, margin, minimize):
    options = {"noninferiority": margin, "minimize": minimize}
    size = bs.plan(rate, **options).sample_size
    successes = np.random.default_rng(0).binomial(size, rate, (1_000, 2))
    ship_rate = (analyze_portfolio(successes, size, **options).verdicts.action == "ship").mean()
    assert ship_rate == pytest.approx(0.8, abs=0.04)  # three standard errors


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base_rate": 0.1, "lift": -0.02}, "no sample size can rule out"),
        ({"base_rate": 0.1, "lift": 0.03, "minimize": True}, "no sample size can rule out"),
        ({"base_rate": 0.1, "sample_size": 100, "power": 0.8}, "at most one of"),
        ({"base_rate": 0.1, "noninferiority": 2}, "noninferiority"),
        ({"mean": -3, "sd": 1}, "needs a positive mean"),
        ({"log": pd.DataFrame({"errors": [0, 1] * 20}), "reward": "errors"}, "named like a cost"),
    ],
)
def test_invalid_arguments_raise_input_error(options, message):
    with pytest.raises(bs.InputError, match=message):
        bs.plan(**{"noninferiority": 0.02, **options})
