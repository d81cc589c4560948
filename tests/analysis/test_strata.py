"""`strata` and `weights`, against closed forms, SciPy and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.contingency_tables import StratifiedTable, mcnemar

import banditstats as bs
from tests.helpers import assert_same_analysis, get_check

DEVICE_TOTALS = pd.DataFrame(
    {
        "device": ["desk", "desk", "phone", "phone"],
        "arm": ["control", "new", "control", "new"],
        "n": [1600, 400, 400, 1600],
        "conversions": [320, 100, 8, 112],
    }
)


def get_effect(result):
    return result.comparisons.iloc[0]


def simulate_pairs(pair_count, seed):
    rng = np.random.default_rng(seed)
    levels = rng.uniform(100, 220, pair_count)
    control = levels + rng.normal(0, 2, pair_count)
    new = levels + 9 + rng.normal(0, 2, pair_count)
    return build_pairs(control, new), stats.ttest_rel(new, control)


def build_pairs(control, new):
    pair = np.tile(np.arange(len(control)), 2)
    arm = np.repeat(["control", "new"], len(control))
    return pd.DataFrame({"pair": pair, "arm": arm, "reward": np.r_[control, new]})


def simulate_confounded_log(row_count, seed, effect=0.0):
    """Return a log in which the tier sets both the assignment and the rate."""
    rng = np.random.default_rng(seed)
    is_gold = rng.random(row_count) < 0.5
    is_new = rng.random(row_count) < np.where(is_gold, 0.8, 0.2)
    rate = np.where(is_gold, 0.25, 0.10) + effect * is_new
    columns = {
        "tier": np.where(is_gold, "gold", "basic"),
        "arm": np.where(is_new, "new", "control"),
        "reward": (rng.random(row_count) < rate).astype(int),
    }
    return pd.DataFrame(columns)


def simulate_sampled_log(row_count, seed):
    """Return a sample with weights, in which the effect is larger for the trials that weigh more."""
    rng = np.random.default_rng(seed)
    weight = rng.choice([1.0, 9.0], row_count)
    is_new = rng.random(row_count) < 0.5
    reward = rng.normal(10 + weight + is_new * weight / 3, 2)
    return pd.DataFrame({"w": weight, "arm": np.where(is_new, "new", "control"), "reward": reward})


def test_totals_by_stratum_reverse_the_pooled_order():
    result = bs.analyze(DEVICE_TOTALS, count="n", strata=["device"])
    assert get_effect(result).difference == pytest.approx(0.05)
    assert result.recommendation.action == "ship"
    assert result.arms.set_index("arm")["mean"].to_dict() == pytest.approx({"new": 0.16, "control": 0.11})


def test_pvalue_is_that_of_mantel_and_haenszel():
    tables = [[[320, 1280], [100, 300]], [[8, 392], [112, 1488]]]
    expected = StratifiedTable(tables).test_null_odds().statistic * 4000 / 3999
    pvalue = get_effect(bs.analyze(DEVICE_TOTALS, count="n", strata="device")).pvalue
    assert pvalue == pytest.approx(stats.chi2.sf(expected, 1), rel=1e-6)


def test_rows_and_totals_agree():
    log = simulate_confounded_log(3_000, seed=0)
    totals = log.groupby(["tier", "arm"]).reward.agg(n="size", reward="sum").reset_index()
    assert_same_analysis(bs.analyze(log, strata="tier"), bs.analyze(totals, count="n", strata="tier"))


@pytest.mark.parametrize("pair_count", [12, 28, 3_000])
def test_pairs_give_the_paired_t_test(pair_count):
    log, expected = simulate_pairs(pair_count, seed=pair_count)
    effect = get_effect(bs.analyze(log, strata="pair"))
    assert (effect.low, effect.high) == pytest.approx(tuple(expected.confidence_interval()), rel=1e-6)


def test_binary_pairs_give_mcnemars_test():
    control = np.repeat([1, 1, 0, 0], [100, 30, 55, 315])
    new = np.repeat([1, 0, 1, 0], [100, 30, 55, 315])
    expected = mcnemar([[100, 30], [55, 315]], exact=False, correction=False).statistic * 1000 / 999
    pvalue = get_effect(bs.analyze(build_pairs(control, new), strata="pair")).pvalue
    assert pvalue == pytest.approx(stats.chi2.sf(expected, 1), rel=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_constant_added_to_each_stratum_leaves_the_difference_unchanged(seed):
    rng = np.random.default_rng(seed)
    log = simulate_confounded_log(1_500, seed).assign(region=rng.integers(4, size=1_500), time=range(1_500))
    log["reward"] = rng.normal(size=1_500)
    shifted = log.assign(reward=log.reward + 7 * log.region * (log.tier == "gold"))
    effects = [get_effect(bs.analyze(rows, strata=["tier", "region"])) for rows in (log, shifted)]
    assert effects[1].difference == pytest.approx(effects[0].difference)
    assert effects[1].low == pytest.approx(effects[0].low)


def test_strata_and_a_ramp_are_both_allowed_for():
    rng = np.random.default_rng(0)
    progress = np.linspace(0, 1, 60_000)
    is_gold = rng.random(60_000) < 0.5
    is_new = rng.random(60_000) < 0.1 + 0.5 * progress + 0.3 * is_gold
    log = pd.DataFrame({"time": range(60_000), "gold": is_gold, "arm": np.where(is_new, "new", "control")})
    log["reward"] = rng.normal(10 + 3 * progress + 2 * is_gold + 0.1 * is_new)
    assert get_effect(bs.analyze(log, strata="gold")).difference == pytest.approx(0.1, abs=0.04)


def test_a_continuous_stratum_column_is_binned():
    rng = np.random.default_rng(0)
    engagement = rng.random(20_000)
    is_new = rng.random(20_000) < 0.1 + 0.8 * engagement
    log = pd.DataFrame({"engagement": engagement, "arm": np.where(is_new, "new", "control")})
    log["reward"] = rng.normal(5 * engagement)
    result = bs.analyze(log, strata="engagement")
    assert get_effect(result).difference == pytest.approx(0, abs=0.06)
    assert get_check(result, "strata").status == "pass"


def test_a_stratum_with_one_arm_is_named_and_counted():
    log = simulate_confounded_log(2_000, seed=0)
    with_staff = pd.concat([log, pd.DataFrame({"tier": "staff", "arm": "new", "reward": [1] * 40})])
    result = bs.analyze(with_staff, strata="tier")
    assert "1 (staff) has only one arm. That leaves 40 of 2,040" in get_check(result, "strata").detail
    assert get_effect(result).difference == pytest.approx(
        get_effect(bs.analyze(log, strata="tier")).difference
    )


@pytest.mark.parametrize(
    ("strata", "message"), [("store", "name their column with unit"), ("tire", "tier"), ("arm", "is the arm")]
)
def test_unusable_strata_are_refused(strata, message):
    log = simulate_confounded_log(500, seed=0)
    log["store"] = log.arm + (log.index % 5).astype(str)
    with pytest.raises(bs.InputError, match=message):
        bs.analyze(log, arm="arm", strata=strata)


def test_weights_give_weighted_least_squares_with_a_robust_variance():
    log = simulate_sampled_log(4_000, seed=0)
    design = sm.add_constant((log.arm == "new").astype(float))
    fit = sm.WLS(log.reward, design, log.w).fit(cov_type="HC0")
    effect = get_effect(bs.analyze(log, weights="w"))
    assert effect.difference == pytest.approx(fit.params.iloc[1])
    assert effect.high - effect.difference >= 1.96 * fit.bse.iloc[1]


def test_weighted_strata_count_by_their_population():
    log = simulate_sampled_log(20_000, seed=1)
    population_effect = (1 * 1 / 3 + 9 * 9 / 3) / 10
    effect = get_effect(bs.analyze(log.assign(region=log.w), weights="w", strata="region"))
    assert effect.difference == pytest.approx(population_effect, abs=0.15)


def test_weights_restore_a_log_whose_zeros_were_sampled():
    rng = np.random.default_rng(0)
    user = rng.integers(20_000, size=200_000)
    reward = rng.random(200_000) < np.where(user % 2, 0.06, 0.03)
    log = pd.DataFrame({"user_id": user, "arm": np.where(user % 2, "new", "control"), "reward": reward * 1})
    sample = log[reward | (rng.random(200_000) < 0.1)].eval("w = 10 - 9 * reward")
    result = bs.analyze(sample, weights="w", per="row", split="fixed")
    expected = sample.eval("y = w * reward").groupby("arm")[["y", "w"]].sum().eval("y / w")
    assert result.arms.set_index("arm")["mean"].to_dict() == pytest.approx(expected.to_dict())


@pytest.mark.parametrize("weight", [0, -1, None, "heavy"])
def test_a_bad_weight_is_refused_with_its_row(weight, tmp_path):
    log = simulate_sampled_log(200, seed=0).astype({"w": object})
    log.loc[57, "w"] = weight
    log.to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(bs.InputError, match="59"):
        bs.analyze(tmp_path / "log.csv", weights="w")


@pytest.mark.slow
def test_ibis_and_events_give_the_same_stratified_and_weighted_result():
    ibis = pytest.importorskip("ibis")
    log = simulate_confounded_log(2_000, seed=0).assign(user_id=range(2_000), w=np.tile([1.0, 3.0], 1_000))
    options = {"strata": "tier", "weights": "w"}
    expected = bs.analyze(log, **options)
    assert_same_analysis(bs.analyze(ibis.duckdb.connect().create_table("log", log), **options), expected)
    events = log.loc[log.reward == 1, ["user_id", "reward"]]
    assert_same_analysis(bs.analyze(log.drop(columns="reward"), events=events, **options), expected)
