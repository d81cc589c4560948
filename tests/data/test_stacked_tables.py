"""Logs that hold several metrics or experiments, and sound ones that resemble them."""

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.data.loader import open_log
from banditstats.data.options import LogOptions
from tests.data.source_kinds import IBIS, convert_table, read_columns
from tests.helpers import assert_same_analysis, simulate_ab_log


def build_totals(column, labels=("purchase", "click"), trials=5_000, successes=(250, 180, 1_000, 1_300)):
    return pd.DataFrame(
        {column: np.repeat(labels, 2), "arm": ["old", "new"] * 2, "n": trials, "reward": successes}
    )


def build_long_rows(column, unit_count=6_000):
    wide = simulate_ab_log(rows=unit_count).rename(columns={"reward": "purchase", "time": "user_id"})
    wide["click"] = (np.random.default_rng(1).random(unit_count) < 0.4) * 1
    return wide.melt(["user_id", "arm"], var_name=column, value_name="reward")


@pytest.mark.parametrize(("source_kind", "column"), [("csv", "metric"), ("pandas", "Kennzahl")])
def test_row_for_each_metric_is_rejected(tmp_path, source_kind, column):
    source = convert_table(build_totals(column), source_kind, tmp_path)
    with pytest.raises(bs.InputError, match=f"'{column}'.*where=.*experiment=.*strata=.*by=") as caught:
        bs.analyze(source, count="n")
    assert list(bs.analyze(source, count="n", **caught.value.cure).arms["mean"]) == [0.26, 0.2]


@pytest.mark.parametrize("option", ["experiment", "strata", "by", "ignore"])
def test_option_settles_column_and_its_copy(option):
    log = build_totals("metric")
    if option != "ignore":
        log["metric_id"] = [7, 7, 8, 8]
    options = LogOptions(
        rewards=("reward",), count="n", **{option: "metric" if option == "experiment" else ("metric",)}
    )
    with open_log(log, options, lambda relation: relation.aggregate({}, {"trials": "sum(trials)"})) as opened:
        assert opened.first_pass_result["trials"] == [20_000]


def test_equal_irregular_trials_are_rejected_at_similar_rates():
    log = build_totals("Kennzahl", trials=[5_012, 4_987] * 2, successes=[250, 180, 270, 300])
    with pytest.raises(bs.InputError, match="same number of trials"):
        bs.analyze(log, count="n")


def test_spelling_of_a_label_does_not_hide_its_part():
    with pytest.raises(bs.InputError, match="same number of trials"):
        bs.analyze(build_totals("x").assign(x=["Purchase", "purchase", "click", "click."]), count="n")


def test_rows_of_means_are_rejected():
    log = build_totals("Kennzahl", successes=[3.1, 3.0, 41.0, 44.0]).assign(sd=[2, 2, 30, 30])
    with pytest.raises(bs.InputError, match="'Kennzahl'"):
        bs.analyze(log, count="n", mean="reward", sd="sd")


@pytest.mark.parametrize("column", ["experiment", "Test name", "study"])
def test_experiments_in_totals_are_rejected(column):
    log = build_totals(column, ("banner", "price"), trials=[5_000, 5_000, 9_000, 8_000])
    with pytest.raises(bs.InputError, match="several experiments") as caught:
        bs.analyze(log, count="n")
    assert caught.value.cure == {"experiment": column}


@pytest.mark.parametrize(
    "log",
    [
        build_totals("device", ("desk", "phone"), [1_600, 400, 400, 1_600], [320, 100, 8, 112]),
        build_totals("region", ("north", "south"), successes=[250, 280, 300, 310]),
        build_totals("half", ("first", "second")).assign(day=[1, 1, 2, 2]),
        build_totals("experiment", ("banner", "banner")),
        build_totals("region", ("north", "north")).assign(experiment=["off", "on"] * 2),
    ],
    ids=["unequal trials", "similar rates", "periods", "one experiment", "copy of the arm"],
)
def test_sound_totals_are_accepted(log):
    assert read_columns(log, count="n")["count"] == ["n"]


@pytest.mark.parametrize(("source_kind", "column"), [("pandas", "metric_name"), ("parquet", "Kennzahl")])
def test_long_rows_are_rejected(tmp_path, source_kind, column):
    with pytest.raises(bs.InputError, match=f"column '{column}'"):
        bs.analyze(convert_table(build_long_rows(column), source_kind, tmp_path))


@pytest.mark.parametrize("source_kind", ["csv", IBIS])
def test_long_rows_without_units_are_rejected(tmp_path, source_kind):
    log = build_long_rows("Kennzahl", 1_001).drop(columns="user_id")
    with pytest.raises(bs.InputError, match="column 'Kennzahl'"):
        bs.analyze(convert_table(log, source_kind, tmp_path))


def test_second_experiment_after_the_sample_is_rejected(tmp_path):
    log = simulate_ab_log(rows=8_000).assign(experiment_id=np.repeat([11, 12], [7_000, 1_000]))
    source = convert_table(log, "csv", tmp_path)
    with pytest.raises(bs.InputError, match="'11', '12'"):
        bs.analyze(source)
    assert_same_analysis(bs.analyze(source, where="experiment_id = 11"), bs.analyze(log[:7_000]))


def test_assignments_of_two_experiments_are_rejected_before_the_join():
    exposures = pd.DataFrame({"user_id": range(40), "arm": list("AB") * 20, "experiment": list("xxyy") * 10})
    with pytest.raises(bs.InputError, match="several experiments"):
        bs.analyze(exposures, events=pd.DataFrame({"user_id": range(9), "revenue": 1.5}), reward="revenue")


def test_balanced_blocks_and_numbered_visits_are_accepted():
    visits = build_long_rows("visit", 1_001).replace({"purchase": "visit 1", "click": "visit 2"})
    assert read_columns(visits)["arm"] == ["arm"]
    blocks = build_long_rows("region", 1_000).assign(arm=list("AB") * 1_000, user_id=range(2_000))
    assert read_columns(blocks)["arm"] == ["arm"]
    assert read_columns(blocks.drop(columns="user_id"))["arm"] == ["arm"]
