"""Few, unequal and crossing units, against regressions that are refitted without each unit."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import banditstats as bs
from banditstats.data.aggregation import clusters, passes
from banditstats.stats.fixed_effects import subtract_two_way_effects
from benchmarks.clusters import SCENARIOS, measure_rates
from tests.helpers import get_check

LIMITS = ["difference", "low", "high"]


def simulate_stores(sizes=(40,) * 12, effect=8.0, treated_count=None):
    rng = np.random.default_rng(1)
    store = np.arange(len(sizes)).repeat(sizes)
    is_treated = store < (treated_count or len(sizes) // 2)
    earlier = rng.normal(0, 2, len(sizes))[store]
    reward = 50 + earlier + rng.normal(0, 1, len(sizes))[store] + rng.normal(effect * is_treated, 5)
    return pd.DataFrame(
        {"store": store, "arm": np.where(is_treated, "B", "A"), "earlier": earlier, "reward": reward}
    )


def simulate_panel(assign, store_count=8, week_count=9, max_rows=1):
    rng = np.random.default_rng(2)
    cell = np.arange(store_count * week_count)
    store, week = np.divmod(
        cell.repeat(rng.integers(1, max_rows + 1, store_count).repeat(week_count)), week_count
    )
    is_treated = assign(store, week)
    reward = 100 + 10 * store + 5 * week + rng.normal(3 * is_treated, 1)
    return pd.DataFrame(
        {"store": store, "week": week, "arm": np.where(is_treated, "B", "A"), "reward": reward}
    )


def compare_stores(log, columns=(), **options):
    log = log[["store", "arm", "reward", *columns]]
    return bs.analyze(log, unit="store", **options).comparisons.iloc[0]


def refit_without_each(log, estimate):
    """Return an estimate and its jackknife standard error."""
    stores = log.store.unique()
    deviations = np.array([estimate(log[log.store != store]) for store in stores]) - estimate(log)
    return estimate(log), np.sqrt((deviations**2).sum() * (len(stores) - 1) / len(stores))


def fit_arm_coefficient(formula):
    return lambda log: smf.wls(formula, log, weights=log.get("weight", 1)).fit().params["arm[T.B]"]


def assert_t_interval(row, estimate, standard_error, degrees_of_freedom):
    limits = stats.t.interval(0.95, degrees_of_freedom, estimate, standard_error)
    np.testing.assert_allclose(row[LIMITS].astype(float), [estimate, *limits], rtol=1e-6)


def test_six_stores_against_six_have_a_winner_and_match_the_refitted_jackknife():
    log = simulate_stores()
    result = bs.analyze(log.drop(columns="earlier"), unit="store")
    assert result.verdict.arm == "B"
    reference = refit_without_each(log, fit_arm_coefficient("reward ~ arm"))
    assert_t_interval(result.comparisons.iloc[0], *reference, 10)


def test_plan_from_few_stores_counts_stores():
    log = simulate_stores().drop(columns="earlier")
    plan = bs.plan(log=log, unit="store", lift=0.1)
    assert "units an arm" in str(plan)


def test_ratio_matches_the_refitted_jackknife():
    log = simulate_stores().assign(orders=np.arange(480) % 7 + 1.0)

    def estimate(rows):
        totals = rows.groupby("arm")[["reward", "orders"]].sum()
        return (totals.reward / totals.orders).diff().iloc[1]

    row = compare_stores(log, ["orders"], reward=bs.Ratio("reward", "orders"))
    assert_t_interval(row, *refit_without_each(log, estimate), 10)


@pytest.mark.parametrize(
    ("formula", "column", "options"),
    [
        ("reward ~ arm + earlier", "earlier", {"covariates": ["earlier"]}),
        ("reward ~ arm", "weight", {"weights": "weight"}),
        ("reward ~ arm + C(region)", "region", {"strata": ["region"]}),
    ],
)
def test_unequal_stores_match_the_regression_with_fewer_degrees_of_freedom(formula, column, options):
    log = simulate_stores((5, 80, 20, 10, 40, 15, 30, 60, 8, 25, 12, 50))
    log = log.assign(weight=1.0 + log.store % 3, region=log.store % 2)[["store", "arm", "reward", column]]
    row = compare_stores(log, [column], **options)
    estimate, standard_error = refit_without_each(log, fit_arm_coefficient(formula))
    assert row.difference == pytest.approx(estimate)
    if column == "region":  # a stratum's factor is 5/6, not 11/12
        standard_error *= np.sqrt(10 / 11)
    assert stats.t.ppf(0.975, 10) < (row.high - estimate) / standard_error < stats.t.ppf(0.975, 4)


def test_quantile_interval_allows_for_stores():
    log = simulate_stores((200,) * 12)
    row = compare_stores(log, reward=bs.Quantile("reward", 0.5))
    estimate, standard_error = refit_without_each(log, fit_arm_coefficient("reward ~ arm"))
    assert row.difference == pytest.approx(log.groupby("arm").reward.median().diff().iloc[1], abs=0.05)
    assert (row.high - row.low) / 2 == pytest.approx(2.23 * standard_error, rel=0.3)
    assert row.low < estimate < row.high


def test_totals_by_store_equal_their_rows():
    log = simulate_stores().assign(reward=lambda rows: (rows.reward > 54).astype(int))
    totals = log.groupby(["store", "arm"]).reward.agg(["sum", "size"]).reset_index()
    row = compare_stores(totals.rename(columns={"sum": "reward"}), ["size"], count="size")
    np.testing.assert_allclose(row[LIMITS].astype(float), compare_stores(log)[LIMITS].astype(float))
    assert row.difference == pytest.approx(fit_arm_coefficient("reward ~ arm")(log))
    assert row.low < bs.analyze(log[["arm", "reward"]]).comparisons.low[0]


def test_geo_test_with_one_row_per_region_is_adjusted_and_has_a_winner():
    log = simulate_stores((1,) * 12).assign(earlier=lambda rows: 50 * rows.earlier)
    log["reward"] += log.earlier + 20 * (log.arm == "B")
    result = bs.analyze(log, unit="store", covariates=["earlier"])
    assert result.verdict.arm == "B"
    assert result.comparisons.difference[0] == pytest.approx(
        fit_arm_coefficient("reward ~ arm + earlier")(log)
    )
    assert result.arms["mean"].diff()[1] == pytest.approx(result.comparisons.difference[0])


@pytest.mark.parametrize("is_rate", [False, True])
def test_one_store_in_an_arm_has_no_winner(is_rate):
    log = simulate_stores(effect=30, treated_count=1).drop(columns="earlier")
    if is_rate:
        log["reward"] = (log.reward > 60).astype(int)
    result = bs.analyze(log, unit="store", split="fixed")
    assert result.verdict.status == "undecided"
    assert result.comparisons.low[0] < 0
    assert result.arms.prob_best.max() < 0.9


@pytest.mark.parametrize("design", ["unit", "strata", "both"])
def test_eight_pairs_equal_the_paired_t_test(design):
    log = simulate_panel(lambda _, week: week == 1, week_count=2).drop(columns="week")
    options = {"unit": "store"} if design == "unit" else {"strata": ["store"]}
    if design == "both":
        log["member"] = log.index
        options["unit"] = "member"
    result = bs.analyze(log, split="equal", **options)
    reference = stats.ttest_rel(log.reward[1::2].to_numpy(), log.reward[::2].to_numpy())
    np.testing.assert_allclose(
        result.comparisons.loc[0, ["low", "high"]].astype(float), reference.confidence_interval()
    )
    assert result.comparisons.pvalue[0] == pytest.approx(reference.pvalue)
    assert result.verdict.arm == "B"
    assert result.arms.prob_best[1] > 0.999


def test_paired_lift_interval_matches_fieller():
    log = simulate_panel(lambda _, week: week == 1, store_count=40, week_count=2)
    row = compare_stores(log)
    control, variant = log.reward.to_numpy().reshape(40, 2).T
    for limit in (row.lift_low, row.lift_high):
        assert stats.ttest_1samp(variant - (1 + limit) * control, 0).pvalue == pytest.approx(0.05, abs=0.001)


PANELS = {
    "stepped wedge": lambda store, week: week > store,
    "pre-period": lambda store, week: (store < 4) & (week > 4),
    "crossover": lambda store, week: (store % 2 == 0) == (week > 4),
}


@pytest.mark.parametrize(("design", "max_rows"), [*((name, 60) for name in PANELS), ("stepped wedge", 1)])
def test_panel_matches_two_way_fixed_effects(design, max_rows):
    log = simulate_panel(PANELS[design], max_rows=max_rows)
    result = bs.analyze(log, unit="store", time="week")
    row = result.comparisons.iloc[0]
    means = log.groupby(["store", "week", "arm"]).reward.agg(reward="mean", weight="size").reset_index()
    estimate, standard_error = refit_without_each(
        means, fit_arm_coefficient("reward ~ arm + C(store) + C(week)")
    )
    assert row.difference == pytest.approx(estimate)
    assert stats.t.ppf(0.975, 7) - 1e-6 < (row.high - estimate) / standard_error < stats.t.ppf(0.975, 4)
    assert result.verdict.arm == "B"
    assert get_check(result, "units").status == "pass"
    assert result.arms["mean"].diff()[1] == pytest.approx(estimate)
    assert result.timeline.running.iloc[-1] == pytest.approx(estimate)


def test_difference_in_differences_with_two_rows_per_store():
    log = simulate_panel(lambda store, week: (store < 8) & (week == 1), store_count=20, week_count=2)
    result = bs.analyze(log, unit="store", time="week")
    changes = np.diff(log.reward.to_numpy().reshape(20, 2)).ravel()
    assert result.comparisons.difference[0] == pytest.approx(changes[:8].mean() - changes[8:].mean())
    assert result.verdict.arm == "B"
    assert get_check(result, "units").status == "pass"


def test_segments_of_a_stepped_wedge_compare_stores_with_themselves():
    log = simulate_panel(PANELS["stepped wedge"], max_rows=20)
    log["device"] = np.where(log.index % 2, "phone", "desk")
    segments = bs.analyze(log, unit="store", time="week", by="device").segments
    estimate = fit_arm_coefficient("reward ~ arm + C(store) + C(week)")
    np.testing.assert_allclose(segments.difference, [estimate(rows) for _, rows in log.groupby("device")])


def test_new_hash_seed_fails_the_crossover_check():
    rng = np.random.default_rng(3)
    arms = rng.choice(["A", "B"], (60, 2))
    log = simulate_panel(lambda store, week: arms[store, week // 5] == "B", 60, 10, max_rows=60)
    assert get_check(bs.analyze(log, unit="store", time="week", split="equal"), "units").status == "fail"


def test_mislabeled_rows_do_not_turn_stores_into_a_crossover():
    log = simulate_stores().drop(columns="earlier")
    log.loc[[0, 50, 100], "arm"] = "A"
    result = bs.analyze(log, unit="store")
    assert get_check(result, "units").status == "warn"
    assert result.comparisons.difference[0] == pytest.approx(fit_arm_coefficient("reward ~ arm")(log))


@pytest.mark.parametrize(
    ("user_count", "user_sd", "formula"),
    [(60, 0, "reward ~ arm"), (60, 2, "reward ~ arm + C(store)"), (1_500, 2, "reward ~ arm")],
)
def test_per_row_randomization_has_unit_effects_only_if_few_users_differ(user_count, user_sd, formula):
    rng = np.random.default_rng(4)
    user = rng.integers(0, user_count, 10 * user_count)
    reward = rng.normal(rng.normal(0, user_sd, user_count)[user])
    log = pd.DataFrame({"store": user, "arm": rng.choice(["A", "B"], len(user)), "reward": reward})
    assert compare_stores(log).difference == pytest.approx(fit_arm_coefficient(formula)(log))


@pytest.mark.slow
@pytest.mark.parametrize("source", ["files", "ibis"])
@pytest.mark.parametrize("design", ["stores", "stepped wedge"])
def test_other_sources_equal_a_frame(source, design, tmp_path):
    log = simulate_panel(PANELS.get(design, lambda store, _: store % 2 == 0), max_rows=5)
    options = {"unit": "store", "time": "week"}
    if source == "ibis":
        table = pytest.importorskip("ibis").duckdb.connect().create_table("log", log)
        result = bs.analyze(table, **options)
    else:
        for part in range(2):
            log[part::2].to_csv(tmp_path / f"{part}.csv", index=False)
        with ThreadPoolExecutor(1) as executor:
            result = bs.analyze(tmp_path, executor=executor, **options)
    np.testing.assert_allclose(result.comparisons[LIMITS], bs.analyze(log, **options).comparisons[LIMITS])


def test_long_log_merges_units_into_groups(monkeypatch):
    log = simulate_stores((1_000, 1_000, *[4] * 1_000))
    log["time"] = np.random.default_rng(5).permutation(len(log))
    exact = compare_stores(log, ["time"])
    monkeypatch.setattr(passes, "MAX_CLUSTER_CELLS", 1_000)
    monkeypatch.setattr(clusters, "_MIN_CLUSTER_GROUPS", 200)
    merged = compare_stores(log, ["time"])
    assert merged.difference == pytest.approx(exact.difference)
    assert merged.high != exact.high
    assert merged.high - merged.low == pytest.approx(exact.high - exact.low, rel=0.3)


@pytest.mark.slow
def test_long_panel_widens_its_time_bins_and_keeps_every_store(monkeypatch):
    rng = np.random.default_rng(6)
    store = rng.integers(0, 80, 25_000)
    time = rng.random(len(store))
    is_treated = time > (store % 4 + 1) / 5
    reward = store + 3 * time + rng.normal(is_treated)
    log = pd.DataFrame(
        {"store": store, "time": time, "arm": np.where(is_treated, "B", "A"), "reward": reward}
    )
    log["region"] = store // 40
    exact = compare_stores(log, ["time", "region"], strata=["region"])
    monkeypatch.setattr(passes, "MAX_CLUSTER_CELLS", 1_000)
    coarse = compare_stores(log, ["time", "region"], strata=["region"])
    assert coarse.difference != exact.difference
    np.testing.assert_allclose(coarse[LIMITS].astype(float), exact[LIMITS].astype(float), atol=0.02)
    assert coarse.low < 1 < coarse.high


@settings(max_examples=20, derandomize=True, deadline=None)
@given(seed=st.integers(0, 1_000), row_count=st.integers(1, 60))
def test_two_way_residuals_equal_least_squares(seed, row_count):
    rng = np.random.default_rng(seed)
    first, second = rng.integers(0, 8, (2, row_count))
    weights = rng.lognormal(0, 1, row_count)
    values = rng.normal(size=(row_count, 2))
    dummies = np.column_stack([np.eye(8)[first], np.eye(8)[second]])
    roots = np.sqrt(weights)[:, None]
    expected = values - dummies @ np.linalg.lstsq(dummies * roots, values * roots)[0]
    np.testing.assert_allclose(subtract_two_way_effects(values, weights, first, second), expected, atol=1e-7)


@pytest.mark.slow
def test_twelve_unequal_stores_have_at_most_seven_percent_false_winners():
    assert measure_rates(SCENARIOS["12 unequal stores"], 1_000, effect=0).winner <= 0.07
