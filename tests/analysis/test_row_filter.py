"""The check on `where`: selection after assignment fails it, and sound conditions pass."""

import shlex

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.contingency_tables import StratifiedTable

import banditstats as bs
from banditstats.cli import main
from banditstats.reporting.reproduction import build_reproduction_command
from banditstats.stats.selection import SelectionSums, compare_kept_rates
from tests.helpers import get_check

ROW_COUNT = 4_000


def create_log(variant_probability=0.5):
    rng = np.random.default_rng(0)
    is_variant = rng.random(ROW_COUNT) < variant_probability
    return pd.DataFrame(
        {
            "variant": np.where(is_variant, "B", "A"),
            "revenue": rng.exponential(size=ROW_COUNT) * (rng.random(ROW_COUNT) < 0.3),
            "platform": rng.choice(["ios", "android"], ROW_COUNT),
            "crashed": is_variant & (rng.random(ROW_COUNT) < 0.03),
        }
    )


def get_status(log, condition, **options):
    return get_check(bs.analyze(log, reward="revenue", where=condition, **options), "where").status


def test_statistic_is_the_mantel_haenszel_test():
    kept = np.array([[50, 70], [110, 130]])  # (stratum, arm)
    sizes = np.array([[100, 100], [400, 400]])
    measures = kept.reshape(1, -1).astype(float)
    sums = SelectionSums(*[sizes.ravel().astype(float)] * 3, *[measures] * 3)
    labels = (np.array([""] * 4), np.array(["A", "B"] * 2), np.array(["x", "x", "y", "y"]))
    tables = [
        np.array([successes, totals - successes]) for successes, totals in zip(kept, sizes, strict=True)
    ]
    assert compare_kept_rates(*labels, sums)[""].pvalue == pytest.approx(
        StratifiedTable(tables).test_null_odds().pvalue
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("condition", "status"),
    [
        ("platform = 'ios' AND revenue >= 0", "pass"),
        ("revenue > 0", "fail"),
        ("NOT crashed", "fail"),  # too few rows for the sample ratio test
    ],
)
def test_selection_by_reward_or_by_arm_fails(condition, status):
    result = bs.analyze(create_log(), reward="revenue", where=condition, split="fixed")
    assert get_check(result, "where").status == status
    assert (result.recommendation.action == "fix") == (status == "fail")
    assert "Left out" in str(result)


@pytest.mark.slow
def test_ramp_with_a_changing_mix_of_traffic_passes():
    day = np.arange(ROW_COUNT) // 400
    log = create_log(0.1 + 0.08 * day).assign(day=day)
    log["is_new"] = np.random.default_rng(1).random(ROW_COUNT) < 0.1 + 0.08 * day
    assert get_status(log, "is_new", time="day") == "pass"
    assert get_status(log, "is_new", time=False) == "fail"


@pytest.mark.slow
def test_rows_with_a_split_of_their_own_pass_if_it_is_declared_or_logged():
    is_ios = (create_log().platform == "ios").to_numpy()
    probability = np.where(is_ios, 0.8, 0.3)
    log = create_log(probability)
    assert get_status(log, "platform = 'ios'", split="fixed") == "fail"
    assert get_status(log, "platform = 'ios'", split={"A": 20, "B": 80}) == "pass"
    log["propensity"] = np.where(log.variant == "B", probability, 1 - probability)
    assert get_status(log, "platform = 'ios'") == "pass"


@pytest.mark.slow
def test_units_and_not_their_rows_are_counted():
    log = create_log(0.3)[:200].rename_axis("user_id").reset_index()
    log = log.loc[log.index.repeat(np.where((log.variant == "B") & (log.platform == "android"), 100, 20))]
    assert get_status(log, "platform = 'ios'") == "pass"
    assert get_status(log.drop(columns="user_id"), "platform = 'ios'") == "fail"


@pytest.mark.slow
def test_column_that_the_time_determines_passes_in_a_switchback():
    hour = np.arange(ROW_COUNT * 2) // 40
    is_peak = hour % 24 >= 12
    is_variant = (np.random.default_rng(0).random(200) < np.where(is_peak[::40], 0.6, 0.4))[hour]
    log = pd.DataFrame({"variant": is_variant, "revenue": np.arange(len(hour)) % 3, "is_peak": is_peak})
    log["time"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(len(log)) * 90, "s")
    assert get_status(log, "is_peak") == "pass"
    assert get_status(log.drop(columns="time"), "is_peak") == "fail"


@pytest.mark.slow
def test_only_the_affected_experiment_of_a_portfolio_fails():
    totals = pd.DataFrame(
        {"test": np.repeat(["x", "y"], 4), "arm": list("AABB") * 2, "is_kept": [True, False] * 4}
    )
    totals = totals.assign(n=[900, 100, 900, 100, 900, 100, 820, 180], reward=50)
    result = bs.analyze(totals, experiment="test", count="n", where="is_kept")
    assert list(result.checks.query("check == 'where'").status) == ["pass", "fail"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "call",
    [
        lambda log, **options: bs.evaluate(log, "uniform", **options),
        lambda log, **options: bs.replay(log, bs.Uniform(), repetitions=2, **options),
        lambda log, **options: bs.personalise(log, "crashed", **options),
    ],
)
def test_off_policy_calls_count_rows_and_fail_on_the_reward(call):
    log = create_log()[:1_000].assign(crashed=np.arange(1_000) % 2)
    checks = call(log, reward="revenue", where="platform = 'ios'").checks.set_index("check")
    assert f"Left out {(log.platform != 'ios').sum()} of 1,000 rows" in checks.detail["where"]
    checks = call(log.assign(propensity=0.5), reward="revenue", where="revenue < 2").checks.set_index("check")
    assert checks.status["where"] == "fail"


@pytest.mark.slow
def test_plan_uses_the_kept_rows():
    log = create_log()
    result = bs.plan(log=log, reward="revenue", lift=0.1, where="revenue > 0")
    assert result.base_rate == pytest.approx(log.revenue[log.revenue > 0].mean())
    assert "Left out" in str(result)


@pytest.mark.slow
def test_reproducing_command_gives_the_same_rows(tmp_path, capsys):
    path = tmp_path / "log.csv"
    create_log().rename(columns={"platform": "the os"}).to_csv(path, index=False)
    result = bs.analyze(path, reward="revenue", where="""\"the os\" != '$HOME' AND "the os" LIKE 'i%'""")
    main(shlex.split(build_reproduction_command("analyze", result.settings, result.origin))[1:])
    assert str(result).split() == capsys.readouterr().out.split()
