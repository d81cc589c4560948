"""The row counts that spare a long log a scan, and the recognition of an unnamed propensity column."""

import logging

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from tests.analysis.screening.screen_helpers import ARMS, classify_columns, simulate_confounded_log

ROW_COUNT = 250_000


@pytest.mark.slow
@pytest.mark.parametrize("values", [("free", "paid"), (3, 7)])
def test_balanced_reward_predictor_is_cleared_by_row_counts(values, caplog):
    log = simulate_confounded_log(ROW_COUNT, allocation=0.5, values=values).rename(columns={"kind": "region"})
    with caplog.at_level(logging.INFO, "banditstats"):
        assert classify_columns(log) == {"region": "independent"}
    assert "Counting the rows" in caplog.text
    assert "spare columns" not in caplog.text


@pytest.mark.slow
def test_imbalance_too_small_for_the_sample_is_found(caplog):
    log = simulate_confounded_log(ROW_COUNT, allocation=0.507)
    with caplog.at_level(logging.INFO, "banditstats"):
        assert classify_columns(log) == {"kind": "StratumSuspect"}
    assert "Counting the rows" in caplog.text


@pytest.mark.slow
def test_imbalance_from_missing_rewards_is_found():
    log = simulate_confounded_log(ROW_COUNT, allocation=0.5)
    is_dropped = np.random.default_rng(1).random(ROW_COUNT) < 0.03
    log["reward"] = log.reward.mask(is_dropped & ((log.arm == "B") == (log.kind == "paid")))
    assert classify_columns(log) == {"kind": "StratumSuspect"}


@pytest.mark.slow
def test_long_stacked_table_is_rejected():
    rng = np.random.default_rng(0)
    arms = ARMS[rng.integers(2, size=ROW_COUNT // 2)]
    parts = [
        pd.DataFrame({"arm": arms, "reward": rng.binomial(1, rate, len(arms)), "step": name})
        for name, rate in {"opened": 0.4, "bought": 0.05}.items()
    ]
    with pytest.raises(bs.InputError, match="same number of trials"):
        bs.analyze(pd.concat(parts).sample(frac=1, random_state=0))


def simulate_log_with_probability(high):
    """Return a log in which `p` is `high` for the arm that `kind` favours, whose true probability is 0.8."""
    log = simulate_confounded_log(allocation=0.8)
    is_paid = log.kind == "paid"
    propensity_of_b = np.where(is_paid, high, 1.01 - high)
    return log.assign(p=np.where(log.arm == "B", propensity_of_b, 1 - propensity_of_b))


def test_unnamed_propensity_is_cleared_if_its_context_is_tested():
    findings = classify_columns(simulate_log_with_probability(0.8), reward="reward")
    assert findings == {"kind": "StratumSuspect", "p": "logged_propensity"}


def test_fractions_that_do_not_match_the_allocation_stay_suspect():
    assert classify_columns(simulate_log_with_probability(0.6), reward="reward")["p"] == "StratumSuspect"


def test_unnamed_propensity_stays_suspect_without_its_context():
    log = simulate_log_with_probability(0.8).drop(columns="kind")
    assert classify_columns(log, reward="reward") == {"p": "StratumSuspect"}
