"""Assignment that depends on the visitor, in a log without propensities that account for it."""

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from tests.helpers import get_check, simulate_ab_log


def simulate_confounded_log(column, category_count=None, row_count=4_000):
    """Return equal arms, where visitors with high engagement get B. `column` holds their engagement."""
    rng = np.random.default_rng(0)
    engagement = rng.random(row_count)
    confounder = engagement
    if category_count:
        confounder = np.array(list("pqrs"))[(engagement * category_count).astype(int)]
    reward = (rng.random(row_count) < 0.05 + 0.2 * engagement).astype(int)
    arm = np.where(engagement > 0.5, "B", "A")
    return pd.DataFrame({"time": range(row_count), "arm": arm, "reward": reward, column: confounder})


def simulate_agent_log(strategy, rates, row_count=3_000):
    """Return a log with columns that follow from the arm or the history, under uninformative names."""
    rng = np.random.default_rng(0)
    agent = bs.Agent(strategy, range(len(rates)), rng=0)
    rows = []
    for step in range(row_count):
        decision = agent.select()
        click = int(rng.random() < rates[int(decision.arm)])
        agent.update(decision, click)
        rows.append((step, int(decision.arm), click))
    log = pd.DataFrame(rows, columns=["time", "arm", "reward"])
    play_count = log.groupby("arm").cumcount() + 1
    running_mean = log.groupby("arm").reward.cumsum() / play_count
    return log.assign(
        c1=play_count,
        c2=running_mean,
        c3=running_mean + np.sqrt(2 * np.log(log.time + 1) / play_count),
        c4=log.reward.cumsum(),
        c5=log.reward * rng.lognormal(size=row_count),
        c6=np.array(list("xyz"))[log.arm],
        c7=rng.permutation(row_count),
        c8=[f"{arm}-{index}" for index, arm in enumerate(log.arm)],
        c9=log.time // 40,
        c10=rng.normal(size=row_count) + 0.5 * log.arm,
        country=rng.choice(list("abcde"), row_count),
    )


@pytest.mark.parametrize("extra_columns", [{}, {"propensity": 1.0}])
@pytest.mark.parametrize(
    ("column", "category_count"), [("x1", None), ("segment", 2), ("warmth", None), ("kind", 4)]
)
def test_confounded_assignment_has_no_winner(column, category_count, extra_columns):
    log = simulate_confounded_log(column, category_count).assign(**extra_columns)
    result = bs.analyze(log)
    assert result.verdict.status == "untrustworthy"
    assert column in get_check(result, "split").detail
    assert bs.analyze(log, ignore=column).verdict.arm == "B"


def test_weak_confounder_is_detected():
    log = simulate_confounded_log("warmth").assign(propensity=1.0)
    log["arm"] = np.where(log.warmth + np.random.default_rng(1).normal(0, 0.6, len(log)) > 0.5, "B", "A")
    assert "differ in warmth" in bs.analyze(log).verdict.text


def test_confounder_is_detected_in_files_without_times_and_by_evaluate(tmp_path):
    log = simulate_confounded_log("x1", row_count=40_000)
    log.to_csv(tmp_path / "log.csv", index=False)
    for source in (tmp_path / "log.csv", log.drop(columns="time")):
        assert "differ in x1" in bs.analyze(source).verdict.text
    with pytest.raises(bs.InputError, match="x1"):
        bs.evaluate(log, "B", context="x1")
    with pytest.raises(bs.InputError, match="no column 'x2'"):
        bs.analyze(log, ignore="x2")


@pytest.mark.slow
@pytest.mark.parametrize("strategy", [bs.UCB1(), bs.Thompson(), bs.EpsilonGreedy(0.2)], ids=str)
def test_columns_that_follow_from_the_arm_pass(strategy):
    assert get_check(bs.analyze(simulate_agent_log(strategy, (0.2, 0.3, 0.35))), "split").status != "fail"


def test_post_treatment_columns_pass():
    log = simulate_ab_log()
    rng = np.random.default_rng(0)
    variant = log.arm == "B"
    log = log.assign(
        saw_banner=variant & (rng.random(len(log)) < 0.95),
        latency_ms=rng.normal(100 + 90 * variant, 5),
        colour=np.where(variant, "red", "blue"),
        segment=log.arm,
    )
    assert get_check(bs.analyze(log), "split").status == "pass"


def test_drift_check_is_skipped_without_times():
    result = bs.analyze(simulate_ab_log().drop(columns="time"))
    assert get_check(result, "drift").status == "skip"
    assert "Drift could not be checked" in str(result)


@pytest.mark.parametrize("order", [["arm", "reward"], ["reward"], ["segment", "arm"]], ids=str)
def test_sorted_log_with_a_heterogeneous_effect_passes(order):
    rng = np.random.default_rng(0)
    arm = rng.permutation(4_000) % 2
    segment = rng.integers(2, size=4_000)
    reward = (rng.random(4_000) < np.where(arm == segment, 0.85, 0.15)).astype(int)
    log = pd.DataFrame({"arm": np.array(["A", "B"])[arm], "reward": reward, "segment": segment})
    assert get_check(bs.analyze(log.sort_values(order)), "split").status == "pass"


@pytest.mark.parametrize("labels", [(0, 1), ("A", "B")], ids=str)
def test_covariate_with_the_same_labels_as_the_arms_passes(labels):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({name: rng.choice(labels, 4_000) for name in ("arm", "segment")})
    assert get_check(bs.analyze(log.assign(reward=rng.integers(2, size=4_000))), "split").status == "pass"
