"""Totals whose count column is not named, and logs of single trials that only resemble them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import banditstats as bs
from banditstats.data.schema.grid_layout import find_grid_keys
from banditstats.stats.proportionality import fit_proportional_model
from tests.data.source_kinds import convert_table, read_columns


def simulate_device_totals(day_count=14):
    rng = np.random.default_rng(0)
    dates = pd.date_range("2026-01-01", periods=day_count).astype(str)
    keys = pd.MultiIndex.from_product([dates, ["desk", "phone"], ["A", "B"]])
    log = keys.to_frame(index=False, name=["date", "device", "variant"])
    log["traffic"] = rng.poisson(
        np.where(log.variant == "A", 400, 900) * np.where(log.device == "desk", 1, 4)
    )
    log["conversions"] = rng.binomial(log.traffic, np.where(log.device == "desk", 0.2, 0.05))
    return log


def simulate_blocks(block_count, count_column):
    rng = np.random.default_rng(0)
    trials = rng.integers(12, 26, 2 * block_count)
    return pd.DataFrame(
        {"group": ["A", "B"] * block_count, count_column: trials, "Responses": rng.binomial(trials, 0.4)}
    )


@pytest.mark.parametrize(
    ("source_kind", "day_count"),
    [("csv", 1), ("csv", 14), ("pandas", 1_500), pytest.param("ibis", 14, marks=pytest.mark.slow)],
)
def test_totals_by_date_and_device_require_count(tmp_path, source_kind, day_count):
    with pytest.raises(bs.InputError, match='count="traffic"') as caught:
        bs.analyze(convert_table(simulate_device_totals(day_count), source_kind, tmp_path))
    assert caught.value.cure == {"count": "traffic"}


@pytest.mark.parametrize("count_column", ["N", "Anzahl"])
@pytest.mark.parametrize("block_count", [10, 200, 2_000])
def test_small_blocks_require_count(block_count, count_column):
    log = simulate_blocks(block_count, count_column)
    with pytest.raises(bs.InputError, match=f'count="{count_column}"'):
        bs.analyze(log, reward="Responses")


def test_error_for_ambiguous_reward_names_reward_and_count():
    log = simulate_blocks(10, "N")
    with pytest.raises(bs.InputError, match='reward="Responses" and count="N"') as caught:
        bs.analyze(log)
    assert bs.analyze(log, **caught.value.cure).arms.n.sum() == log.N.sum()


@pytest.mark.parametrize(
    ("column", "value"),
    [("traffic", "pending"), ("traffic", "-1"), ("traffic", "3"), ("conversions", "pending")],
)
def test_invalid_cell_does_not_hide_totals(column, value):
    log = simulate_device_totals().astype(str)
    log.loc[5, column] = value
    with pytest.raises(bs.InputError, match='count="traffic"'):
        bs.analyze(log)


def test_counts_with_exponents_require_count():
    log = pd.DataFrame({"arm": ["A", "B"], "traffic": ["1e+05", "2.5e+05"], "clicks": ["500", "1e+03"]})
    with pytest.raises(bs.InputError, match='count="traffic"'):
        bs.analyze(log)


def test_rates_by_date_and_device_require_count():
    log = simulate_device_totals().rename(columns={"traffic": "visitors"})
    with pytest.raises(bs.InputError, match='count="visitors"'):
        bs.analyze(log.assign(conversions=log.conversions / log.visitors))


@pytest.mark.parametrize(
    ("source_kind", "row_count"),
    [("pandas", 50), ("pandas", 2_000), pytest.param("ibis", 200, marks=pytest.mark.slow)],
)
def test_spare_integers_are_not_trial_counts(tmp_path, source_kind, row_count):
    rng = np.random.default_rng(0)
    items = rng.poisson(2, row_count)
    log = pd.DataFrame(
        {
            "arm": rng.choice(["A", "B"], row_count),
            "items": items,
            "age": rng.integers(18, 70, row_count),
            "page_views": 10 + rng.geometric(0.05, row_count),
            "seconds": 40 + 30 * items + rng.integers(20, size=row_count),
            "year": 2026,
            "number": 1_000 + np.arange(row_count),
        }
    )
    assert read_columns(convert_table(log, source_kind, tmp_path), reward="items")["reward"] == ["items"]


def test_grid_is_found_in_a_sample_and_not_in_independent_rows():
    rng = np.random.default_rng(0)
    arm, day, device = np.indices((2, 300, 3)).reshape(3, -1)[:, rng.permutation(1_800)[:600]]
    row_id = np.arange(600)
    keys = find_grid_keys(arm, [row_id, day % 7, device, day])
    assert {int(codes.max()) for codes in keys} >= {2, day.max()}
    assert find_grid_keys(arm, [row_id, day % 7, device, rng.permutation(day)]) is None


def test_proportional_fit_matches_statsmodels():
    log = simulate_blocks(40, "N")
    groups = (log.group == "B").to_numpy(int)
    design = sm.add_constant(groups)
    poisson = sm.families.Poisson()
    proportional = sm.GLM(log.Responses, design, poisson, exposure=log.N).fit()
    constant = sm.GLM(log.Responses, design, poisson).fit()
    outcomes = np.column_stack([log.Responses, log.N - log.Responses])
    binomial = sm.GLM(outcomes, design, sm.families.Binomial()).fit()
    fit = fit_proportional_model(log.Responses.to_numpy(float), log.N.to_numpy(float), groups)
    assert fit.log_likelihood_ratio == pytest.approx(39 * np.log(constant.deviance / proportional.deviance))
    assert fit.dispersion == pytest.approx(binomial.pearson_chi2 / binomial.df_resid)
