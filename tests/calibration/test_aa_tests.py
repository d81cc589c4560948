"""The rates of `simulate_aa_tests`, against closed forms and designs whose errors are known."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import banditstats as bs
from banditstats.cli import main
from banditstats.reporting.reproduction import build_reproduction_command
from benchmarks import aa_tests as scenarios
from benchmarks.aa_tests import SCENARIOS

COUNTS = {"control": (500, 5_000), "new": (520, 5_000)}


def assert_rate_near(rate, expected, copy_count):
    low, high = stats.binom.interval(0.999, copy_count, expected)
    assert low <= rate * copy_count <= high


def compute_power(difference, standard_error):
    return stats.norm.sf(1.96 - abs(difference) / standard_error)


def simulate(name, lift=0.0):
    return SCENARIOS[name].simulate(np.random.default_rng(0), lift)


@pytest.mark.parametrize(("lift", "variant_successes"), [(0.12, 520), (0.12, 2_000), (-0.12, 200)])
def test_totals_match_closed_form_power_whatever_the_logged_effect(lift, variant_successes):
    result = bs.simulate_aa_tests(COUNTS | {"new": (variant_successes, 5_000)}, lift=lift, rng=0)

    rates = 0.1 * np.array([1, 1 + lift])
    assert_rate_near(result.power, compute_power(0.012, np.sqrt((rates * (1 - rates)).sum() / 5_000)), 200)
    assert_rate_near(result.false_winner_rate, 0.05, 200)
    assert_rate_near(result.coverage, 0.95, 200)


@pytest.mark.slow
@pytest.mark.parametrize(
    "effect", [lambda values: values + 30, lambda values: values * 4], ids=["add", "scale"]
)
@pytest.mark.parametrize("arm_size", [200, 1_000], ids=["moments", "quantiles"])
def test_logged_effect_on_mean_does_not_change_power(effect, arm_size):
    values = np.random.default_rng(0).normal(10, 2, (2, arm_size))
    log = pd.DataFrame({"arm": np.repeat(["a", "b"], arm_size), "reward": [*values[0], *effect(values[1])]})
    standard_error = values[0].std() * np.sqrt(2 / arm_size)

    result = bs.simulate_aa_tests(log, repetitions=100, lift=2 * standard_error / values[0].mean(), rng=0)

    assert_rate_near(result.power, compute_power(2, 1), 100)
    assert "effect of b on reward was removed" in result.design


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENARIOS)
def test_copies_have_no_effect_or_exactly_the_lift(name):
    lift = SCENARIOS[name].lift

    result = bs.simulate_aa_tests(
        simulate(name, 0.5), repetitions=30, lift=lift, rng=0, **SCENARIOS[name].options
    )

    assert result.status == "calibrated"
    for true_lift, copies in result.copies.groupby("true_lift"):
        assert stats.ttest_1samp(np.log1p(copies.lift), np.log1p(true_lift)).pvalue > 0.001
    assert 0.15 < result.power < 0.9


@pytest.mark.slow
def test_ignored_clusters_give_false_winner_rate_of_their_design_effect():
    log = simulate("clusters")
    store_totals = (log.reward - log.reward.mean()).groupby(log.store).sum()
    design_effect = (store_totals**2).sum() / (len(log) * log.reward.var())

    result = bs.simulate_aa_tests(log, ignore="store", split="fixed", repetitions=100, rng=0)

    assert_rate_near(result.false_winner_rate, 2 * stats.norm.sf(1.96 / np.sqrt(design_effect)), 100)
    assert result.status == "miscalibrated"
    assert result.headline.startswith("Do not trust")
    assert "The copies follow 'store'" in result.remarks()[0]


@pytest.mark.slow
def test_unnamed_clusters_are_reassigned_whole():
    result = bs.simulate_aa_tests(simulate("clusters"), repetitions=50, rng=0)

    assert "40 values of 'store'" in result.design
    assert result.status == "calibrated"


@pytest.mark.slow
def test_analysis_keeps_its_own_unit_below_ignored_clusters():
    log = simulate("clusters")
    log["user_id"] = log.store * 100 + np.arange(len(log)) % 20
    options = {"ignore": "store", "split": "fixed"}
    [width] = bs.analyze(log, **options).comparisons.eval("high - low")

    result = bs.simulate_aa_tests(log, repetitions=30, rng=0, **options)

    assert result.status == "miscalibrated"
    assert result.copies.eval("high - low").mean() == pytest.approx(width, rel=0.05)


@pytest.mark.parametrize(("name", "option"), [("ramp", "time"), ("propensities", "propensity")])
def test_ignored_allocation_gives_false_winners(name, option):
    result = bs.simulate_aa_tests(simulate(name), split="fixed", repetitions=20, rng=0, **{option: False})

    assert result.false_winner_rate > 0.8


def test_check_that_fails_in_all_copies_is_not_reported_as_calibration():
    result = bs.simulate_aa_tests({"a": (500, 5_000), "b": (820, 8_000)}, repetitions=20, rng=0)

    assert result.status == "inconclusive"
    assert "100% of 20 copies" in result.headline


def test_confounder_of_log_is_reported_although_copies_lack_it():
    log = simulate("propensities")
    log["tier"] = np.where((log.arm == "new") == (log.pop("propensity") > 0.5), "gold", "basic")

    result = bs.simulate_aa_tests(log, split="fixed", repetitions=10, rng=0)

    assert "does not clear a warning" in result.headline
    assert "tier" in result.remarks()[0]


def test_noninferiority_ships_at_its_power_and_at_half_alpha_on_the_margin():
    result = bs.simulate_aa_tests(COUNTS, noninferiority=0.12, lift=-0.12, rng=0)

    equal_rate, marginal_rate = result.summary.query("rate == 'ship_rate'").estimate
    assert_rate_near(equal_rate, compute_power(np.log(0.88), np.sqrt(2 * 0.9 / 510)), 200)
    assert_rate_near(marginal_rate, 0.025, 200)
    assert "With a loss of 12% tolerated" in result.headline


def test_few_schedules_are_counted_and_warned_of():
    stores = np.arange(36) // 6
    weeks = np.arange(36) % 6
    arms = np.where(weeks > 1 + stores // 3, "new", "control")
    log = pd.DataFrame({"store": stores, "week": weeks, "arm": arms, "reward": np.sin(np.arange(36))})

    result = bs.simulate_aa_tests(log, unit="store", time="week", repetitions=5, rng=0)

    assert "only 20 assignments" in result.remarks()[0]  # 3 of 6 stores start first
    assert any("carry-over" in limit for limit in result.limits)


def test_three_arms_report_detection_and_winner_separately():
    result = bs.simulate_aa_tests(COUNTS | {"other": (510, 5_000)}, lift=0.15, rng=0)

    rates = result.summary.set_index("rate").estimate
    assert rates["true_winner_rate"] < rates["power"] == result.power
    assert result.false_winner_rate < 0.05


def test_capped_metric_takes_coverage_from_copies_without_lift():
    result = bs.simulate_aa_tests(
        simulate("mean"),
        reward=bs.Mean("reward", cap=0.8),
        guardrails="orders",
        repetitions=10,
        lift=1,
        rng=0,
    )

    coverages = result.summary.query("rate == 'coverage'")
    assert coverages.true_lift.tolist() == [0, 0]
    assert result.coverage == coverages.estimate.iloc[0]


@pytest.mark.slow
def test_result_depends_on_neither_threads_nor_batches_nor_row_order(monkeypatch):
    log = simulate("clusters")
    options = {"unit": "store", "repetitions": 3, "lift": 0.1}
    expected = bs.simulate_aa_tests(log, rng=3, **options).copies
    monkeypatch.setattr("banditstats.calibration.runs._MAX_BATCH_COPIES", 1)

    actual = bs.simulate_aa_tests(log.sample(frac=1, random_state=0), rng=3, **options).copies

    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


def test_means_of_whole_clusters_are_reassigned():
    totals = (
        simulate("clusters", 0.5).groupby(["store", "arm"]).reward.agg(["size", "mean", "std"]).reset_index()
    )

    result = bs.simulate_aa_tests(
        totals, count="size", mean="mean", sd="std", unit="store", repetitions=50, lift=0.07, rng=0
    )

    assert result.status == "calibrated"
    assert result.copies.query("true_lift > 0").lift.mean() == pytest.approx(0.07, abs=0.02)


MEANS = pd.DataFrame({"arm": ["a", "b"], "n": [100, 100], "average": [1.0, 1.1], "spread": [0.5, 0.5]})
BEFORE_AND_AFTER = pd.DataFrame({"arm": np.repeat(["a", "b"], 200), "step": np.arange(400) // 200}).assign(
    reward=np.arange(400) % 2
)


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (COUNTS, {"lift": -1}, "lift must be above -1"),
        (COUNTS, {"lift": 10}, "largest possible lift is 9"),
        (COUNTS, {"repetitions": 0}, "repetitions must be at least 1"),
        (COUNTS, {"experiment": "test"}, "one experiment"),
        (COUNTS, {"stratum": "region"}, "strata"),
        (MEANS, {"count": "n", "mean": "average", "sd": "spread"}, "Rows of means"),
        (BEFORE_AND_AFTER, {"time": "step"}, "every copy would equal it"),
        (
            scenarios.simulate_pairs(np.random.default_rng(0), 0).eval("reward = -reward"),
            {"lift": 0.1},
            "above 0",
        ),
    ],
)
def test_invalid_input_raises_input_error(log, options, message):
    with pytest.raises(bs.InputError, match=message):
        bs.simulate_aa_tests(log, **options)


@pytest.mark.slow
def test_reproduction_command_gives_same_json_and_writes_reports(tmp_path, capsys):
    path = tmp_path / "ramp.csv"
    simulate("ramp").to_csv(path, index=False)
    result = bs.simulate_aa_tests(path, repetitions=10, lift=-0.2, monitoring=True)
    _, *arguments = shlex.split(
        build_reproduction_command("simulate_aa_tests", result.settings, result.origin)
    )

    main([*arguments, "--json", "--out", str(tmp_path / "aa.html")])

    assert json.loads(capsys.readouterr().out)["copies"] == result.to_dict()["copies"]
    report = (tmp_path / "aa.html").read_text()
    assert "does not react to their rewards" in report
    assert "analysed once" in report
