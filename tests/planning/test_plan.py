"""`plan`: its power analysis against R and against simulation, and its comparison of designs."""

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from benchmarks import decisions

R_PROPORTION_SAMPLE_SIZE = 31_234  # power.prop.test(p1 = 0.05, p2 = 0.055, power = 0.8)
R_MEAN_SAMPLE_SIZE = 1_571  # power.t.test(delta = 2, sd = 20, power = 0.8)


def approximate_default_power(test_count):
    """Return 0.8 with a tolerance of four binomial standard errors."""
    return pytest.approx(0.8, abs=4 * (0.8 * 0.2 / test_count) ** 0.5)


def test_sample_size_for_rate_matches_r():
    assert bs.plan(0.05, lift=0.1, repetitions=0).sample_size == R_PROPORTION_SAMPLE_SIZE


def test_power_is_solved_from_difference_and_sample_size():
    result = bs.plan(0.05, difference=0.005, sample_size=R_PROPORTION_SAMPLE_SIZE, repetitions=0)
    assert result.power == pytest.approx(0.8, abs=1e-4)


def test_minimum_detectable_effect_is_solved_from_sample_size():
    result = bs.plan(0.05, sample_size=R_PROPORTION_SAMPLE_SIZE, repetitions=0)
    assert result.lift == pytest.approx(0.1, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("effect", [{"difference": 2}, {"mean": 40, "lift": 0.05}])
def test_sample_size_for_mean_matches_r(effect):
    assert bs.plan(sd=20, **effect).sample_size == R_MEAN_SAMPLE_SIZE


def test_uneven_split_gives_sizes_and_duration():
    result = bs.plan(0.1, difference=0.1, split={"new": 1, "old": 2}, daily=50)
    assert result.sizes == {"new": 144, "old": 288}
    assert result.total == 432
    assert result.days == 9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Pass lift, sample_size or both"),
        ({"lift": 30}, "lift or difference takes the rate from 0.05 to 1.55"),
        ({"lift": 0}, "lift or difference must not be 0"),
        ({"lift": 0.1, "difference": 0.1}, "lift or difference, not both"),
        ({"lift": 0.1, "sample_size": 9, "power": 0.8}, "at most two of lift"),
        ({"sample_size": 1, "power": 0.999}, "cannot reach power=0.999 for any lift"),
        ({"lift": 0.1, "arms": 3, "split": [1, 1]}, "split has 2 arms, but arms is 3"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(bs.InputError, match=message):
        bs.plan(0.05, **options)


@pytest.mark.slow
def test_simulated_designs_trade_power_for_regret():
    result = bs.plan(0.1, lift=0.3, repetitions=400, rng=1)
    even_split, explore_then_commit, thompson = result.designs.itertuples()
    assert even_split.right_winner == approximate_default_power(400)
    assert even_split.regret == pytest.approx(result.sample_size * 0.03, rel=0.02)
    assert thompson.regret < explore_then_commit.regret < even_split.regret
    assert explore_then_commit.right_winner < even_split.right_winner


@pytest.mark.slow
def test_planned_tests_achieve_their_power():
    powers = decisions.measure_planned_power(500, np.random.default_rng(0))
    assert powers == dict.fromkeys(powers, approximate_default_power(500))


def build_order_log(row_count, rng, lift=0.0):
    """Return a log in which the covariate `before` explains part of the spend per order."""
    log = pd.DataFrame(
        {
            "before": rng.gamma(4, 1, row_count),
            "orders": 1 + rng.poisson(1, row_count),
            "arm": np.arange(row_count) % 2,
        }
    )
    order_values = (log.before + rng.gamma(4, 1, row_count)) * (1 + lift * log.arm)
    return log.assign(spend=log.orders * order_values)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("covariates", "expected_saving"), [([], None), (["before"], pytest.approx(0.4, abs=0.02))]
)
def test_plan_from_past_log_achieves_its_power(covariates, expected_saving):
    rng = np.random.default_rng(0)
    options = {"reward": bs.Ratio("spend", "orders"), "covariates": covariates}
    past_log = build_order_log(70_000, rng).drop(columns="arm")
    past_log["date"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(past_log.index % 7, "D")
    plan = bs.plan(log=past_log, lift=0.04, **options)
    assert plan.baseline.daily_trials == pytest.approx(10_000)
    assert plan.saving == expected_saving

    logs = build_order_log(200 * plan.total, rng, lift=0.04)
    logs["test"] = logs.index // plan.total
    verdicts = bs.analyze(logs, experiment="test", **options).verdicts
    assert (verdicts.action == "ship").mean() == approximate_default_power(200)
