"""Columns that keep their role in spite of empty or invalid cells, and times that are named as steps."""

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from tests.data.source_kinds import IBIS, convert_table, read_columns
from tests.helpers import assert_same_analysis, get_check

ROW_COUNT = 6_000
PROGRESS = np.arange(ROW_COUNT) / ROW_COUNT
TIMES = pd.Series(pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(ROW_COUNT) * 5, "min")).astype(str)
UNIFORMS = np.random.default_rng(1).random(ROW_COUNT)


def simulate_ramp(allocation=0.1 + 0.8 * PROGRESS):
    """Return equal arms whose rate rises with the allocation to B, so that the pooled B looks better."""
    rng = np.random.default_rng(0)
    arms = np.where(rng.random(ROW_COUNT) < allocation, "B", "A")
    return pd.DataFrame({"variant": arms, "converted": (rng.random(ROW_COUNT) < 0.02 + 0.3 * PROGRESS) * 1})


RAMP = simulate_ramp()


def assert_no_decision(result):
    assert result.recommendation.action not in ("ship", "keep")
    assert result.comparisons.low[0] < 0 < result.comparisons.high[0]


@pytest.mark.parametrize(
    ("source_kind", "pending_proportion"),
    [("csv", 0.011), ("csv", 0.6), pytest.param("ibis", 0.011, marks=pytest.mark.slow)],
)
def test_reward_with_text_is_not_replaced_by_another_column(tmp_path, source_kind, pending_proportion):
    purchased = RAMP.converted.astype(str).mask(pending_proportion > UNIFORMS, "pending")
    log = pd.DataFrame({"variant": RAMP.variant, "purchased": purchased, "load_ms": 300 + 99 * UNIFORMS})
    with pytest.raises(bs.InputError, match=r"could be the reward.*'purchased'"):
        bs.analyze(convert_table(log, source_kind, tmp_path))


def test_empty_reward_alias_is_not_replaced_by_another_column():
    log = pd.DataFrame({"variant": list("AB") * 10, "conversion": np.nan, "load_ms": np.arange(20) / 3})
    with pytest.raises(bs.InputError, match="'conversion' has no values"):
        bs.analyze(log)


@pytest.mark.parametrize(
    ("column", "blank_proportion"),
    [("created_at", 0.12), ("created_at", 0.6), ("timestamp", 0.9), ("erfasst", 0.12)],
)
def test_time_with_empty_cells_is_used_and_they_are_counted(column, blank_proportion):
    is_blank = blank_proportion > UNIFORMS
    result = bs.analyze(RAMP.assign(**{column: TIMES.mask(is_blank)}))
    assert result.columns["time"] == [column]
    assert f"{is_blank.sum():,}" in get_check(result, "missing").detail
    assert_no_decision(result)


@pytest.mark.parametrize("source_kind", ["jsonl", IBIS])
def test_frequent_word_in_time_column_is_a_missing_time(tmp_path, source_kind):
    log = RAMP.assign(created_at=TIMES.mask(UNIFORMS < 0.02, "unknown"))
    expected = bs.analyze(RAMP.assign(time=TIMES.mask(UNIFORMS < 0.02)))
    assert_same_analysis(bs.analyze(convert_table(log, source_kind, tmp_path)), expected)


def test_frequent_malformed_time_is_reported_with_its_row():
    log = RAMP.assign(created_at=TIMES.mask(np.arange(ROW_COUNT) % 20 == 7, "error 500"))
    with pytest.raises(bs.InputError, match=r"row 8, column 'created_at': 'error 500'"):
        bs.analyze(log)


def test_phase_without_times_is_not_pooled_with_steady_phase():
    log = simulate_ramp(np.where(PROGRESS < 0.4, 0.1, 0.9)).assign(created_at=TIMES.mask(PROGRESS < 0.4))
    assert_no_decision(bs.analyze(log))


def test_arm_without_any_time_is_still_compared():
    log = simulate_ramp(0.5)
    assert_same_analysis(bs.analyze(log.assign(time=TIMES.mask(log.variant == "B"))), bs.analyze(log))


def test_times_that_start_after_the_sample_are_used(tmp_path):
    log = RAMP.assign(created_at=TIMES.mask(np.arange(ROW_COUNT) < 5_100))
    result = bs.analyze(convert_table(log, "parquet", tmp_path))
    assert result.columns["time"] == ["created_at"]
    assert_no_decision(result)


@pytest.mark.parametrize("column", ["converted_at", "event_time", "timestamp"])
def test_time_of_conversion_excludes_no_trial(column):
    rng = np.random.default_rng(2)
    arms = rng.choice(["A", "B"], ROW_COUNT)
    log = pd.DataFrame({"arm": arms, "reward": (np.where(arms == "A", 0.55, 0.7) > UNIFORMS) * 1})
    result = bs.analyze(log.assign(**{column: TIMES.where(log.reward == 1)}))
    means = log.groupby("arm").reward.mean()
    assert result.comparisons.difference[0] == pytest.approx(means["B"] - means["A"])


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("step", np.arange(ROW_COUNT)),
        ("Round", np.arange(ROW_COUNT) // 300),
        ("ts", 1_767_225_600 + 86_400 * (np.arange(ROW_COUNT) // 300)),
    ],
)
def test_step_alias_is_the_time(column, values):
    log = RAMP.assign(**{column: values})
    if column != "Round":  # only the row order shows that a few small numbers are times
        log = log.sample(frac=1, random_state=0)
    result = bs.analyze(log)
    assert result.columns["time"] == [column]
    assert_same_analysis(result, bs.analyze(log.rename(columns={column: "time"})))


def test_step_of_funnel_is_not_the_time():
    log = simulate_ramp(0.5).assign(step=1 + (5 * UNIFORMS).astype(int))
    assert "time" not in read_columns(log)


def test_dates_take_precedence_over_step():
    assert read_columns(RAMP.assign(step=range(ROW_COUNT), logged=TIMES))["time"] == ["logged"]


def test_ignored_column_gets_no_role_from_its_values():
    assert "time" not in bs.analyze(simulate_ramp(0.5).assign(step=range(ROW_COUNT)), ignore="step").columns


@pytest.mark.parametrize(("value", "step"), [("0", ROW_COUNT), ("1.7", ROW_COUNT), ("timeout", 20)])
def test_invalid_probability_is_reported_with_its_row(tmp_path, value, step):
    log = RAMP.assign(probability="0.5")
    log.loc[17::step, "probability"] = value
    with pytest.raises(bs.InputError, match=rf"row 18 .*'probability': '{value}'"):
        bs.analyze(convert_table(log, "csv", tmp_path))


def test_mostly_empty_unit_is_used():
    log = simulate_ramp(0.5)
    has_id = np.arange(ROW_COUNT) < 60
    log["customer_id"] = (log.variant + (log.index % 6).astype(str)).where(has_id)
    assert read_columns(log)["unit"] == ["customer_id"]


def test_arm_alias_in_strata_does_not_make_another_column_the_arm():
    log = RAMP.assign(tier=np.where(UNIFORMS < 0.5, "gold", "basic"))
    with pytest.raises(bs.InputError, match="'variant' is named like the arm"):
        bs.analyze(log, strata="variant")
    assert bs.analyze(log, strata="variant", arm="tier").columns["strata"] == ["variant"]
