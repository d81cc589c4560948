"""Logs by date whose allocation moves within the day."""

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from benchmarks.time_designs import simulate_daily_totals
from benchmarks.time_logs import START
from benchmarks.truth import Scenario
from tests.helpers import assert_rate_at_most, get_check

LINEAR_RAMP = np.linspace(0.1, 0.9, 14)


def build_ramp(allocations, step="1D"):
    """Return the expected totals of a ramp with 100,000 trials at each time, and rates of 10% and 10.3%."""
    rows = [
        (
            START + index * pd.Timedelta(step),
            arm,
            propensity,
            round(1e5 * propensity),
            round(1e5 * propensity * rate),
        )
        for index, allocation in enumerate(allocations)
        for arm, propensity, rate in [("control", 1 - allocation, 0.1), ("new", allocation, 0.103)]
    ]
    return pd.DataFrame(rows, columns=["time", "arm", "propensity", "n", "conversions"])


def compute_width(log, propensity=False):
    [comparison] = bs.analyze(log, count="n", propensity=propensity).comparisons.itertuples()
    return comparison.high - comparison.low


@pytest.mark.slow
@pytest.mark.parametrize("design", ["rollout", "thompson floor"])
def test_false_winners_of_a_moving_allocation(design):
    log = simulate_daily_totals(Scenario(design, 10**7, steps_per_hour=1), 200, np.random.default_rng(0))
    verdicts = bs.analyze(log, count="n", experiment="log").verdicts
    assert_rate_at_most((verdicts.status == "winner").mean(), 200, max_rate=0.08)


@pytest.mark.parametrize(
    "allocations",
    [
        [0.5] * 14,
        np.repeat([0.07, 0.22, 0.53, 0.81], 3),
        [0.01, 0.05, 0.1, 0.25, 0.4, 0.5, 0.75],
        [0.13, 0.47],
    ],
    ids=["steady", "plateaus", "round steps", "two phases"],
)
def test_ordinary_ramps_have_the_interval_of_fine_times(allocations):
    assert compute_width(build_ramp(allocations)) == pytest.approx(
        compute_width(build_ramp(allocations, "1min"))
    )


def test_daily_changes_widen_the_interval_unless_propensities_are_constant():
    log = build_ramp(LINEAR_RAMP)
    fine_width = compute_width(build_ramp(LINEAR_RAMP, "1min"))
    result = bs.analyze(log, count="n", propensity=False)
    assert f"{compute_width(log) / fine_width:.1f} times as wide" in get_check(result, "scatter").detail
    assert "time of day" in result.design.advice
    assert compute_width(log, "propensity") == pytest.approx(fine_width)


@pytest.mark.parametrize("pattern", ["%Y%m%d", "%d"])
def test_dates_as_numbers_are_coarse_too(pattern):
    log = build_ramp(LINEAR_RAMP)
    assert compute_width(log.assign(time=log.time.dt.strftime(pattern).astype(int))) == pytest.approx(
        compute_width(log)
    )
