import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.metrics.naming import parse_metric, to_labeled_metrics


def winsorize(values, lower, upper):
    return values.clip(*np.quantile(values, [lower, upper], method="inverted_cdf"))


def build_orders(row_count=4_000):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"arm": ["A", "B"] * (row_count // 2), "margin": 10 * rng.standard_t(2, row_count)})
    return log.assign(orders=1 + rng.poisson(2, row_count))


def test_cap_keeps_a_sparse_guardrail():
    revenue = np.concatenate([np.repeat([50, 0], [payers, 20_000 - payers]) for payers in (200, 100)])
    log = pd.DataFrame({"arm": np.repeat(["A", "B"], 20_000), "revenue": revenue})
    log["click"] = np.where(log.arm == "A", log.index % 10 == 0, log.index % 5 == 0)
    result = bs.analyze(log, guardrails=[bs.Mean("revenue", cap=0.99)])
    assert result.comparisons.lift[1] == pytest.approx(-0.5)
    assert result.recommendation.action == "keep"


@pytest.mark.parametrize("payer_rate", [0.002, 0.011, 0.018])
def test_sparse_column_is_capped_among_its_nonzero_values(payer_rate):
    rng = np.random.default_rng(0)
    kind = rng.choice([1, -1, 0], 100_000, p=[payer_rate, 0.002, 0.998 - payer_rate])
    log = pd.DataFrame({"arm": ["A", "B"] * 50_000, "revenue": kind * rng.lognormal(3, 1, 100_000)})
    lower = np.quantile(log.revenue[kind < 0], 0.01, method="inverted_cdf")
    upper = np.quantile(log.revenue[kind > 0], 0.99, method="inverted_cdf")
    expected = log.revenue.clip(lower, upper).groupby(log.arm).mean()
    result = bs.analyze(log, reward=bs.Mean("revenue", cap=(0.01, 0.99)))
    np.testing.assert_allclose(result.arms["mean"], expected)


def test_each_experiment_has_its_own_sparse_cap():
    dense = build_orders().assign(test="dense")
    sparse = dense.assign(test="sparse", margin=np.where(dense.index % 301 == 0, 50.0, 0))
    result = bs.analyze(pd.concat([dense, sparse]), reward=bs.Mean("margin", cap=0.99), experiment="test")
    expected = [
        *winsorize(dense.margin, 0, 0.99).groupby(dense.arm).mean(),
        *sparse.groupby("arm").margin.mean(),
    ]
    np.testing.assert_allclose(result.arms["mean"], expected)


def test_two_sided_cap_matches_numpy():
    log = build_orders()
    result = bs.analyze(log, reward=bs.Mean("margin", cap=(0.05, 0.9)))
    np.testing.assert_allclose(result.arms["mean"], winsorize(log.margin, 0.05, 0.9).groupby(log.arm).mean())


def test_ratio_caps_both_columns():
    log = build_orders()
    totals = log[["margin", "orders"]].apply(winsorize, args=(0.01, 0.95)).groupby(log.arm).sum()
    result = bs.analyze(log, reward=bs.Ratio("margin", "orders", cap=(0.01, 0.95)))
    np.testing.assert_allclose(result.arms["mean"], totals.margin / totals.orders)


@pytest.mark.parametrize("cap", [(0.99, 0.01), (0.1, 0.5, 0.9), 99, "0.99", (-0.1, 0.9)])
def test_invalid_cap_is_refused(cap):
    with pytest.raises(bs.InputError, match="cap"):
        bs.Mean("margin", cap=cap)


def build_statuses():
    statuses = ["0_no"] * 70 + ["1_yes"] * 20 + ["2_later"] * 10 + ["0_no"] * 58 + ["1_YES"] * 40 + [None] * 2
    return pd.DataFrame({"arm": np.repeat(["A", "B"], 100), "outcome": statuses})


def test_success_selects_the_label_that_counts():
    metrics = [bs.Mean("outcome", success="1_yes"), bs.Mean("outcome", success="2_later")]
    result = bs.analyze(build_statuses(), reward=metrics)
    assert list(result.arms["mean"]) == pytest.approx([0.2, 40 / 98, 0.1, 0])


@pytest.mark.parametrize("dtype", [int, float, str])
def test_success_matches_a_number_in_any_storage_type(dtype):
    log = pd.DataFrame({"arm": ["A", "B"] * 6, "stars": [5, 5, 4, 5, 1, 5] * 2}).astype({"stars": dtype})
    assert list(bs.analyze(log, reward=bs.Mean("stars", success=5)).arms["mean"]) == pytest.approx([1 / 3, 1])


def test_reward_of_labels_names_the_success_option():
    with pytest.raises(bs.InputError, match=r"'0_no'.*Mean\('outcome', success="):
        bs.analyze(build_statuses())


def test_unknown_success_label_is_refused():
    with pytest.raises(bs.InputError, match=r"never has success='1_yess'\. Did you mean"):
        bs.analyze(build_statuses(), reward=bs.Mean("outcome", success="1_yess"))


@pytest.mark.parametrize(
    "metric",
    [
        bs.Mean("a, b", cap=(0.01, 0.99)),
        bs.Mean("status", success="1_yes"),
        bs.Mean("status", success="paid, late"),
        bs.Mean("status", success="yes"),
        bs.Ratio("spend", "orders", cap=0.99),
        bs.Ratio("spend", "cap", cap=[0, 0.9]),
    ],
    ids=str,
)
def test_options_survive_the_command_line(metric):
    assert parse_metric(str(to_labeled_metrics(metric)[0])).metric == metric


def test_success_applies_to_assignments_and_to_events():
    assignments = build_statuses().assign(user_id=range(200))
    orders = pd.DataFrame(
        {"user_id": [0, 0, 1, 100, 101], "status": ["paid", "paid", "void", "paid", "paid"]}
    )
    metrics = [bs.Mean("status", success="paid"), bs.Mean("outcome", success="1_yes")]
    result = bs.analyze(assignments, events=orders, reward=metrics)
    assert list(result.arms["mean"]) == pytest.approx([0.01, 0.02, 0.2, 40 / 98])
