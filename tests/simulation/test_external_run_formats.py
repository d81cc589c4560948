"""Number formats, wide matrices and the meaning of the values in runs from other programs."""

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.data.backends.duckdb_backend import DuckDBBackend
from tests.simulation.external_data import ARMS, RATES, REGRET, REWARDS, build_long_table

STEPS = [100, 500, 1_000, 2_000]
TOTALS = np.array([[1.5, 2.5], [2.5, 3.5], [3.0, 4.0], [3.5, 4.5]])


@pytest.mark.parametrize("layout", ["long", "step column", "row names"])
@pytest.mark.parametrize(("grouping", "decimal"), [(",", "."), (".", ",")])
def test_steps_with_thousands_separator_are_parsed(tmp_path, layout, grouping, decimal):
    steps = [f"{step:,}".replace(",", grouping) for step in STEPS]
    table = pd.DataFrame(TOTALS, index=steps, columns=["V1", "V2"])
    if layout != "row names":
        table = table.reset_index(names="step")
    if layout == "long":
        table = table.melt("step", var_name="run", value_name="regret")
    table.to_csv(tmp_path / "runs.csv", index=layout == "row names", decimal=decimal)
    curves = bs.study_from_runs(tmp_path / "runs.csv").curves
    assert list(curves.step) == STEPS
    assert list(curves.regret) == [2, 3, 3.5, 4]


@pytest.mark.parametrize("decimal", [".", ","])
def test_steps_with_three_decimal_places_are_not_thousands(tmp_path, decimal):
    table = pd.DataFrame({"step": [1.0, 2.0], "regret": [0.5, 1.25]})
    table.to_csv(tmp_path / "runs.csv", index=False, float_format="%.3f", decimal=decimal)
    assert bs.study_from_runs(tmp_path / "runs.csv").horizon == 2


def test_ambiguous_regret_is_rejected(tmp_path):
    path = tmp_path / "runs.csv"
    path.write_text("strategy,step,regret\nUCB1,1,900\nUCB1,2,1.200\n")
    with pytest.raises(bs.InputError, match=r"row 2.*'1\.200'.*decimal="):
        bs.study_from_runs(path)
    summary = bs.study_from_runs(path, decimal=",").summary
    assert dict(zip(summary.strategy, summary.regret, strict=True)) == {"UCB1": 1_200}


@pytest.mark.slow
@pytest.mark.parametrize("reader", ["runs", "RewardTable"])
def test_wide_matrix_is_parsed_by_one_expression(tmp_path, monkeypatch, reader):
    """DuckDB's planning time is quadratic in the number of parsing expressions."""
    values = np.random.default_rng(0).random((5, 1_000)).cumsum(axis=0).round(3)
    path = tmp_path / "matrix.csv"
    pd.DataFrame(values).add_prefix("V").to_csv(path, index=False)
    queries = []
    fetch_columns = DuckDBBackend.fetch_columns

    def record_query(database, query):
        queries.append(query)
        return fetch_columns(database, query)

    monkeypatch.setattr(DuckDBBackend, "fetch_columns", record_query)
    if reader == "runs":
        last_row = bs.study_from_runs(path, regret=True, transpose=False).runs.regret
    else:
        last_row = bs.RewardTable(path).rewards[-1]
    np.testing.assert_array_equal(last_row, values[-1])
    assert sum(query.upper().count("TRY_CAST") for query in queries) < 20


def build_sampled_regret_table(*columns):
    """Return a long table whose regret is the best arm's sampled reward minus the reward."""
    best_draws = np.random.default_rng(1).random(ARMS.shape) < max(RATES)
    regret = np.where(np.argmax(RATES) == ARMS, REWARDS, best_draws) - REWARDS
    available = {"reward": REWARDS, "regret": regret, "cum_regret": regret.cumsum(axis=0)}
    return build_long_table(choice=ARMS + 1, **{name: available[name] for name in columns})


@pytest.mark.parametrize("columns", [("reward", "regret"), ("reward", "regret", "cum_regret"), ("regret",)])
def test_regret_against_best_arm_draw_is_accepted(columns):
    study = bs.study_from_runs(build_sampled_regret_table(*columns), means=RATES)
    np.testing.assert_allclose(np.sort(study.runs.regret), np.sort(REGRET[-1]))


def test_cumulative_sampled_regret_named_regret_is_accepted():
    table = build_sampled_regret_table("reward", "cum_regret").rename(columns={"cum_regret": "regret"})
    assert bs.study_from_runs(table, means=RATES).summary.regret[0] == pytest.approx(REGRET[-1].mean())


@pytest.mark.parametrize("means", [RATES[::-1], [0.5, 0.2, 0.8], [0.2, 0.5, 0.7]])
@pytest.mark.parametrize("columns", [("reward", "regret"), ("regret",)])
def test_regret_against_best_arm_draw_rejects_wrong_means(means, columns):
    with pytest.raises(bs.InputError, match="Check the means"):
        bs.study_from_runs(build_sampled_regret_table(*columns), means=means)


@pytest.mark.parametrize("price", [1, 9.99])
@pytest.mark.parametrize("options", [{}, {"cumulative": True}])
def test_cumulative_rewards_are_rejected_until_declared_as_regret(price, options):
    totals = {
        "better": price * REWARDS.cumsum(axis=0),
        "worse": price * (REWARDS * (ARMS == 2)).cumsum(axis=0),
    }
    with pytest.raises(bs.InputError, match="regret=True") as error:
        bs.study_from_runs(totals, **options)
    assert bs.study_from_runs(totals, **options, **error.value.cure).horizon == len(REWARDS)
