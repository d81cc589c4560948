"""Logs and assertions that several test modules share."""

import string

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import banditstats as bs

CLICK_RATES = bs.Bernoulli({"A": 0.02, "B": 0.05, "C": 0.08})
ARM_LABELS = string.ascii_uppercase


def analyze_counts(*arms, **options):
    """Analyze (successes, trials) pairs, whose arms are named A, B, C, ..."""
    rows = [(label, *pair) for label, pair in zip(ARM_LABELS, arms, strict=False)]
    return bs.analyze(pd.DataFrame(rows, columns=["arm", "reward", "n"]), count="n", **options)


def build_daily_log(first_arm, second_arm, column="day"):
    """Return a log of two arms' (successes, trials) on consecutive days."""
    arms = {"A": first_arm, "B": second_arm}
    rows = [(day, arm, *pair) for arm, pairs in arms.items() for day, pair in enumerate(pairs)]
    return pd.DataFrame(rows, columns=[column, "arm", "reward", "n"])


def simulate_ab_log(rates=(0.1, 0.1), rows=4_000, seed=0):
    """Return an even split between arms with these conversion rates."""
    rng = np.random.default_rng(seed)
    arm = rng.integers(len(rates), size=rows)
    reward = (rng.random(rows) < np.array(rates)[arm]).astype(int)
    return pd.DataFrame({"time": np.arange(rows), "arm": np.array(list(ARM_LABELS))[arm], "reward": reward})


def get_check(result, name):
    """Return the row of the health check `name`."""
    return result.checks.set_index("check").loc[name]


def assert_rate_at_most(rate, sample_size, max_rate=0.06):
    """Assert that an observed rate exceeds the limit by no more than Monte Carlo error (p < 0.001)."""
    assert rate * sample_size <= stats.binom.isf(0.001, sample_size, max_rate)


def assert_mean_near(values, mean, error=0.0):
    """Assert that the mean of `values` is within four standard errors of a reference with its own `error`."""
    values = np.asarray(values)
    standard_error = np.hypot(values.std(ddof=1) / len(values) ** 0.5, error)
    assert values.mean() == pytest.approx(mean, abs=4 * standard_error)


def assert_same_analysis(actual, expected):
    """Assert that two analyses have the same tables, verdict and method."""
    pd.testing.assert_frame_equal(actual.arms, expected.arms, rtol=1e-7, atol=1e-9)
    pd.testing.assert_frame_equal(actual.comparisons, expected.comparisons, rtol=1e-7, atol=1e-9)
    assert actual.verdict.status == expected.verdict.status
    assert actual.design.method == expected.design.method
