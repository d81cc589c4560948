"""The inference of column roles, and the interpretation of each role's values."""

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from tests.data.source_kinds import convert_table
from tests.helpers import assert_same_analysis, build_daily_log, get_check, simulate_ab_log

LOG = simulate_ab_log((0.1, 0.2), 600).assign(
    user_id=lambda log: log.time // 2 * 2 + (log.arm == "A"), propensity=0.5
)


def build_text_column_log(original_name, new_name):
    """Return `LOG` with one column renamed and stored as text, and with an unrelated numeric column."""
    log = LOG.rename(columns={original_name: new_name}).astype({new_name: str})
    return log.assign(age=20 + LOG.time % 37)


@pytest.mark.parametrize(
    ("role", "original_name", "new_name"),
    [
        ("arm", "arm", "Variation"),
        ("arm", "arm", "experiment_group"),
        ("arm", "arm", "Seite"),
        ("reward", "reward", "conversions"),
        ("reward", "reward", "Kauf"),
        ("unit", "user_id", "visitor_id"),
        ("unit", "user_id", "customer_id"),
        ("unit", "user_id", "distinct_id"),
        ("unit", "user_id", "user_pseudo_id"),
        ("propensity", "propensity", "probability"),
    ],
)
def test_role_is_inferred_and_reported(role, original_name, new_name):
    result = bs.analyze(LOG.rename(columns={original_name: new_name}))
    np.testing.assert_allclose(result.comparisons.low, bs.analyze(LOG).comparisons.low)
    assert result.columns[role] == [new_name]
    assert f"{role} = {new_name}" in " ".join(str(result).split())


@pytest.mark.parametrize(
    ("original_name", "alias"), [("reward", "conversion"), ("time", "day"), ("propensity", "probability")]
)
def test_invalid_value_does_not_prevent_role_inference(original_name, alias):
    log = build_text_column_log(original_name, alias)
    log.loc[4, alias] = "#DIV/0!"
    with pytest.raises(bs.InputError, match=f"column '{alias}'.*#DIV/0!"):
        bs.analyze(log)


def test_many_invalid_values_do_not_prevent_inference_of_reward_alias():
    log = build_text_column_log("reward", "conversion")
    log.loc[::5, "conversion"] = "#DIV/0!"
    with pytest.raises(bs.InputError, match=r"column 'conversion'.*#DIV/0!"):
        bs.analyze(log)


def test_column_with_invalid_value_stays_reward_candidate():
    log = build_text_column_log("reward", "Kauf")
    log.loc[4, "Kauf"] = "#DIV/0!"
    with pytest.raises(bs.InputError, match="could be the reward"):
        bs.analyze(log)


def test_arm_labels_take_precedence_over_secondary_alias():
    log = LOG.rename(columns={"arm": "Seite"}).assign(version=np.where(LOG.time % 2, "ios", "web"))
    assert bs.analyze(log).columns["arm"] == ["Seite"]


def test_all_ambiguous_roles_are_reported_in_one_error():
    log = pd.DataFrame({"shop": list("xy") * 9, "page": list("ppq") * 6, "bought": [0, 1] * 9, "spend": 2.5})
    with pytest.raises(bs.InputError, match=r"could be the arm.*could be the reward") as caught:
        bs.analyze(log)
    assert len(bs.analyze(log, **caught.value.cure).arms) == 2


@pytest.mark.parametrize(
    ("arms", "control"),
    [
        (("new", "old"), "old"),
        (("a variant", "original"), "original"),
        (("b", "ctrl"), "ctrl"),
        (("a", "holdout"), "holdout"),
        (("Mens E-Mail", "No E-Mail"), "No E-Mail"),
        (("no banner", "old"), "old"),
        (("blue", "north"), "blue"),
        (("x", "y"), "x"),
    ],
)
def test_inferred_control_is_reported_as_inferred(arms, control):
    log = pd.DataFrame({"arm": arms, "reward": 0})
    result = bs.analyze(log)
    assert result.comparisons.versus[0] == control
    assert "is a guess" in " ".join(result.remarks())
    assert "is a guess" not in " ".join(bs.analyze(log, control=control).remarks())


@pytest.mark.parametrize(("new_label", "arm_count"), [(None, 2), ("NA", 3)])
def test_missing_value_marker_as_arm_requires_labels_option(analyse, new_label, arm_count):
    text = "arm,reward\n" + "Test,1\nControl,0\nNA,0\n" * 5
    with pytest.raises(bs.InputError, match="'NA' looks like a missing value"):
        analyse(text)
    assert len(analyse(text, labels={"NA": new_label}).arms) == arm_count


@pytest.mark.parametrize("count_column", ["visitors", "Besucher"])
def test_daily_totals_require_count_option(count_column):
    log = build_daily_log(
        [(88 + day, 1_800 - day) for day in range(14)], [(15 + day % 3, 200) for day in range(14)]
    )
    log = log.rename(columns={"n": count_column, "reward": "converted"})
    with pytest.raises(bs.InputError, match=f'count="{count_column}"'):
        bs.analyze(log)
    assert bs.analyze(log, count=count_column).verdict.arm == "B"
    assert bs.analyze(log, count=False).verdict.arm == "A"


def test_per_user_session_count_is_not_inferred_as_trial_count():
    session_counts = 1 + np.random.default_rng(0).poisson(3, len(LOG))
    log = LOG[["arm"]].assign(sessions=session_counts, clicks=session_counts // 2)
    assert bs.analyze(log).arms.n.sum() == len(LOG)


class TestCumulativeTotals:
    DAILY = build_daily_log(
        [(50, 1_000), (40, 700), (30, 400), (9, 100)], [(6, 100), (25, 400), (60, 700), (99, 1_000)]
    )
    CUMULATIVE = DAILY.assign(**DAILY.groupby("arm")[["reward", "n"]].cumsum())

    def test_rejected_without_cumulative_option(self):
        with pytest.raises(bs.InputError, match="cumulative=True"):
            bs.analyze(self.CUMULATIVE, count="n")

    def test_cumulative_true_recovers_daily_totals_in_any_row_order(self):
        result = bs.analyze(self.CUMULATIVE[::-1], count="n", cumulative=True)
        assert_same_analysis(result, bs.analyze(self.DAILY, count="n"))

    def test_cumulative_false_sums_rows(self):
        result = bs.analyze(self.CUMULATIVE, count="n", cumulative=False)
        assert result.arms.n.sum() == self.CUMULATIVE.n.sum()

    def test_only_last_row_is_used_with_delayed_conversions(self):
        totals = build_daily_log(
            [(10, 1_000), (90, 1_010), (99, 2_000)], [(20, 1_000), (95, 1_020), (140, 2_000)]
        )
        expected = bs.analyze(totals[totals.day == 2], count="n")
        assert_same_analysis(bs.analyze(totals, count="n", cumulative=True), expected)


@pytest.mark.parametrize(("reward", "expected_mean"), [("reward", 0), ("Reward", 1.5)])
@pytest.mark.parametrize("source_kind", ["parquet", "polars", "arrow", "pandas", "jsonl"])
def test_names_that_differ_only_in_case_are_distinct(tmp_path, source_kind, reward, expected_mean):
    log = pd.DataFrame({"arm": list("AB") * 2, "reward": 0.0, "Reward": 1.5, "": 1, "id": 1, "ID": 2})
    result = bs.analyze(convert_table(log, source_kind, tmp_path), reward=reward)
    assert result.arms["mean"][0] == expected_mean


@pytest.mark.parametrize("row_count", [600, 12_000])
@pytest.mark.parametrize("source_kind", ["parquet", "polars", "arrow", "pandas"])
def test_uncommon_column_types_give_same_result(tmp_path, source_kind, row_count):
    reference = simulate_ab_log(rows=row_count).assign(
        user_id=lambda log: log.arm + (log.time // 3).astype(str)
    )
    reference["time"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(reference.time, "s")
    log = reference.assign(
        time=reference.time.astype("datetime64[ns]").dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        user_id=[b"\xff" + user_id.encode() for user_id in reference.user_id],
        reward=reference.reward.astype("float16"),
        nothing=None,
        half=np.float16(0.5),
        blob=b"\xff\x00",
    )
    assert_same_analysis(bs.analyze(convert_table(log, source_kind, tmp_path)), bs.analyze(reference))


def test_none_in_object_column_is_missing_arm():
    log = pd.DataFrame({"arm": pd.Series(["A", None, "B"], dtype=object), "reward": 1})
    assert list(bs.analyze(log).arms.arm) == ["A", "B"]


def test_float_and_integer_ids_identify_same_unit(tmp_path):
    LOG[::2].to_csv(tmp_path / "a.csv", index=False)
    LOG[1::2].astype({"user_id": float}).to_csv(tmp_path / "b.csv", index=False)
    assert_same_analysis(bs.analyze(tmp_path), bs.analyze(LOG))


def test_rows_with_missing_ids_are_separate_units():
    result = bs.analyze(LOG.assign(user_id=["NA", "NULL", ""] * 200, time=LOG.time // 100))
    assert "600 units" in get_check(result, "units").detail
    assert get_check(result, "repeats").status == "pass"


def test_currency_code_is_accepted_as_prefix_or_suffix(analyse):
    assert list(analyse("arm,reward\nA,12 USD\nB,0\nB,USD 3.50\n").arms["mean"]) == [12, 1.75]


def test_experiment_count_above_limit_is_rejected():
    with pytest.raises(bs.InputError, match="limit is 50,000 experiments"):
        bs.analyze(simulate_ab_log(rows=60_000).assign(test=lambda log: log.time), experiment="test")


class TestPolicyColumn:
    LOG = simulate_ab_log(rows=24_000).assign(arm=lambda log: (log.arm == "B") + 1, propensity=0.5)

    @pytest.mark.parametrize("last_rows_label", ["2.0", "two"])
    def test_labels_are_parsed_like_arm_labels(self, last_rows_label):
        log = self.LOG.assign(target=np.where(self.LOG.time < 23_990, "2", last_rows_label))
        estimates = bs.evaluate(log, "target", labels={"two": "2"}).estimates
        pd.testing.assert_frame_equal(estimates, bs.evaluate(self.LOG, 2).estimates)

    def test_fraction_outside_sample_makes_column_probabilities(self):
        log = self.LOG.assign(target=(self.LOG.arm == 2).astype(float).mask(self.LOG.time == 23_001, 0.5))
        expected = (log.target * log.reward / log.propensity).mean()
        assert bs.evaluate(log, "target").estimates.value[0] == pytest.approx(expected)
