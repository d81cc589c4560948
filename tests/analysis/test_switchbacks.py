"""Switchbacks: their recognition, their comparison against a regression, and the washout."""

import ibis
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import banditstats as bs
from benchmarks.time_logs import START, SwitchbackScenario, expand_blocks, simulate_block_totals
from tests.helpers import assert_rate_at_most, assert_same_analysis, get_check

pytestmark = pytest.mark.slow


def simulate_totals(seed=0, **scenario):
    totals = simulate_block_totals(SwitchbackScenario(**scenario), np.random.default_rng(seed))
    return totals if "region_count" in scenario else totals.drop(columns="region")


def simulate_rows(block_minutes=60, trial_count=20_000, **scenario):
    totals = simulate_totals(block_minutes=block_minutes, trial_count=trial_count, **scenario)
    return expand_blocks(totals, block_minutes, np.random.default_rng(1))


def is_switchback(result):
    return "switchback" in set(result.checks.check)


def test_difference_is_that_of_a_regression_on_hour_and_day():
    totals = simulate_totals().assign(n=1_000)
    regressors = np.column_stack(
        [totals.arm == "new", pd.get_dummies(totals.time.dt.hour), pd.get_dummies(totals.time.dt.day)]
    ).astype(float)
    rates = (totals.conversions / totals.n).to_numpy()

    def fit_effect(is_kept):
        return np.linalg.lstsq(regressors[is_kept], rates[is_kept])[0][0]

    days = totals.time.dt.day.to_numpy()
    effect = fit_effect(days > 0)
    deviations = np.array([fit_effect(days != day) - effect for day in np.unique(days)])
    half_width = stats.t.ppf(0.975, 13) * np.sqrt(13 / 14 * (deviations**2).sum())
    [comparison] = bs.analyze(totals, count="n").comparisons.itertuples()
    assert comparison.difference == pytest.approx(effect, rel=1e-6)
    assert (comparison.high - comparison.low) / 2 == pytest.approx(half_width, rel=0.02)


def test_random_hours_have_power_and_few_false_winners():
    logs = [simulate_totals(seed, lift=0.03 * (seed % 2)).assign(log=seed) for seed in range(80)]
    verdicts = bs.analyze(pd.concat(logs), count="n", experiment="log").verdicts
    is_winner = (verdicts.status == "winner").to_numpy()
    assert_rate_at_most(is_winner[::2].mean(), 40)
    assert_rate_at_most(1 - is_winner[1::2].mean(), 40, max_rate=0.02)


@pytest.mark.parametrize(
    ("scenario", "length", "clusters"),
    [
        ({"block_minutes": 15, "day_count": 7}, "15 minutes", "by day"),
        ({"trial_count": 1_000}, "1 hour", "by day"),
        ({"day_count": 2}, "1 hour", "by 4 consecutive blocks"),
        ({"block_minutes": 1_440, "order": "alternating"}, "1 day", "by block"),
        ({"block_minutes": 10_080, "day_count": 42, "order": "alternating"}, "1 week", "by block"),
        ({"order": "alternating"}, "1 hour", "by time of day"),
    ],
)
def test_block_length_and_clusters_are_found(scenario, length, clusters):
    text = bs.analyze(simulate_rows(**scenario)).design.text
    assert f"blocks of {length}." in text
    assert f"clustered {clusters}." in text


def test_effect_of_the_hour_is_no_winner_under_strict_alternation():
    totals = simulate_totals(order="alternating", trial_count=10**7)
    totals.loc[totals.time.dt.hour == 12, "conversions"] *= 2
    result = bs.analyze(totals, count="n")
    assert result.verdict.status != "winner"
    assert get_check(result, "switchback").status == "warn"


def test_rows_totals_files_and_ibis_agree(tmp_path):
    totals = simulate_totals(trial_count=30_000).rename(columns={"conversions": "converted"})
    rows = simulate_rows(trial_count=30_000)
    assert_same_analysis(bs.analyze(totals, count="n"), bs.analyze(rows))
    rows.to_csv(tmp_path / "log.csv", index=False)
    expected = bs.analyze(rows, washout="10m")
    for log in (tmp_path / "log.csv", ibis.duckdb.connect().create_table("log", rows)):
        assert_same_analysis(bs.analyze(log, washout="10m"), expected)


def test_shifted_blocks_with_late_sessions_and_spare_columns_are_recognized():
    rows = simulate_rows(120, lift=0.5)
    rng = np.random.default_rng(2)
    rows = rows.assign(
        block_id=(rows.time - START) // pd.Timedelta("2h"),
        hour=rows.time.dt.hour,
        user_id=rng.integers(8_000, size=len(rows)),
        time=rows.time + pd.Timedelta("5h30min") + pd.to_timedelta(rng.exponential(60, len(rows)), "s"),
    )
    result = bs.analyze(rows)
    assert "blocks of 2 hours" in result.design.text
    assert result.recommendation.action == "ship"


@pytest.mark.parametrize("option", ["strata", "unit"])
def test_regions_are_switched_separately(option):
    rows = simulate_rows(region_count=4, day_count=7, lift=0.5)
    result = bs.analyze(rows, washout="5m", **{option: "region"})
    assert "each region was in one arm at a time, in 672 blocks" in result.design.text
    assert result.comparisons.lift_low[0] < 0.5 < result.comparisons.lift_high[0]
    blocks = rows.groupby(["region", rows.time.dt.floor("h")]).arm.first()
    switch_count = (blocks != blocks.groupby("region").shift().fillna(blocks)).sum()
    assert len(rows) - result.arms.n.sum() == pytest.approx(switch_count / 672 * len(rows) / 12, rel=0.15)


def test_metrics_covariates_weights_segments_and_monitoring():
    rows = simulate_rows()
    rng = np.random.default_rng(3)
    before = rng.normal(100, 20, len(rows))
    rows = rows.assign(
        before=before,
        spend=before + rng.normal(0, 5, len(rows)) + 2 * (rows.arm == "new"),
        items=1 + rng.poisson(1, len(rows)),
        device=rng.choice(["phone", "desk"], len(rows)),
        weight=rng.uniform(1, 2, len(rows)),
    )
    metrics = ["spend", bs.Ratio("spend", "items"), bs.Quantile("spend", 0.5)]
    unadjusted = bs.analyze(rows, reward=metrics, by="device", weights="weight")
    for comparison, expected in zip(unadjusted.comparisons.itertuples(), (2, 1, 2), strict=True):
        assert abs(comparison.difference - expected) < comparison.high - comparison.low
    assert len(unadjusted.segments) == 6
    adjusted, halfway = (
        bs.analyze(rows, reward="spend", covariates="before", monitoring=planned).comparisons.iloc[0]
        for planned in (False, 2 * len(rows))
    )
    assert adjusted.high - adjusted.low < (unadjusted.comparisons.high - unadjusted.comparisons.low)[0] / 2
    assert 1.3 < (halfway.high - halfway.low) / (adjusted.high - adjusted.low) < 2


def test_washout_removes_carry_over_and_counts_its_rows():
    rows = simulate_rows()
    hour = rows.time.dt.floor("h")
    arms = rows.groupby(hour).arm.first()
    previous_arm = hour.map(arms.shift()).fillna(rows.arm)
    is_washout = (previous_arm != rows.arm) & (rows.time.dt.minute < 10)
    rows = rows.assign(converted=10.0 * (rows.arm.mask(is_washout, previous_arm) == "new") + rows.converted)
    result = bs.analyze(rows, washout="10m")
    assert f"left out {is_washout.sum():,} rows" in get_check(result, "switchback").detail
    assert result.arms.n.sum() == (~is_washout).sum()
    assert result.comparisons.difference[0] == pytest.approx(10, abs=0.05)
    assert bs.analyze(rows).comparisons.high[0] < 9


def test_invalid_washout_is_an_input_error():
    rows = simulate_rows(trial_count=2_000).assign(user_id=lambda table: table.index % 500)
    shuffled = rows.assign(arm=np.random.default_rng(0).permutation(rows.arm))
    for log, options, message in [
        (shuffled, {}, "is for a switchback"),
        (rows, {"washout": "1h"}, "shorter than a block"),
        (rows, {"washout": "soon"}, "washout must be a length"),
        (rows, {"per": "unit"}, "cannot be combined"),
        (simulate_totals(), {"count": "n"}, "needs times within a block"),
    ]:
        with pytest.raises(bs.InputError, match=message):
            bs.analyze(log, **{"washout": "10m", **options})


def test_declared_split_and_traffic_are_tested_on_blocks():
    totals = simulate_totals()
    assert get_check(bs.analyze(totals, count="n", split="equal"), "split").status == "pass"
    uneven = bs.analyze(totals, count="n", split={"control": 0.8, "new": 0.2})
    assert get_check(uneven, "split").status == "fail"
    totals.loc[totals.arm == "new", ["n", "conversions"]] //= 2
    assert "changes the traffic" in get_check(bs.analyze(totals, count="n"), "per").detail


def test_numbered_blocks_are_recognized():
    totals = simulate_totals(lift=0.1).assign(time=lambda table: table.index)
    result = bs.analyze(totals, count="n")
    assert "336 blocks of 1 step" in result.design.text
    assert result.verdict.status == "winner"


def choose_by_ucb(rng):
    """Return the arms and the conversions of 336 blocks of 1,000 trials, each given to the UCB1 leader."""
    trials, successes = np.full(2, 1e-9), np.zeros(2)
    for _ in range(336):
        arm = (successes / trials + np.sqrt(2 * np.log(trials.sum() + 2) / trials)).argmax()
        conversions = rng.binomial(1_000, (0.1, 0.103)[arm])
        trials[arm] += 1_000
        successes[arm] += conversions
        yield ("control", "new")[arm], conversions


def test_one_switch_a_rollout_and_bandits_are_no_switchbacks():
    totals = simulate_totals()
    rng = np.random.default_rng(0)
    progress = np.linspace(0, 1, len(totals))
    arms, conversions = zip(*choose_by_ucb(rng), strict=True)
    logs = {
        "before and after": totals.assign(arm=np.where(progress > 0.5, "new", "control")),
        "rollout": totals.assign(arm=np.where(progress > rng.random(len(totals)), "new", "control")),
        "greedy": totals.assign(arm=np.where(rng.random(len(totals)) < 0.95, "new", "control")),
        "ucb": totals.assign(arm=arms, n=1_000, conversions=conversions),
    }
    for name, log in logs.items():
        assert not is_switchback(bs.analyze(log, count="n")), name
    batches = simulate_rows(trial_count=2_000).assign(time=lambda table: table.index)
    assert not is_switchback(bs.analyze(batches.assign(arm=batches.index // 100 % 2)))
