"""`personalise`: its rules, gain, checks and reports."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.cli import main
from banditstats.reporting.reproduction import build_reproduction_command
from benchmarks.personalising import CONTEXT_NAMES, DESIGNS, Design, measure_error_rates, simulate_log

ROW_COUNT = 4_000
DATES = pd.date_range("2026-01-01", periods=4)


def build_log(prefers_variant, **context):
    """Return a log in which B has rate 0.7 and A 0.3 where `prefers_variant`, and the reverse elsewhere."""
    rng = np.random.default_rng(0)
    is_variant = rng.random(len(prefers_variant)) < 0.5
    rewards = rng.random(len(prefers_variant)) < np.where(is_variant == prefers_variant, 0.7, 0.3)
    return pd.DataFrame({"arm": np.where(is_variant, "B", "A"), "reward": rewards.astype(int), **context})


def sample_column(values, seed=1):
    return pd.Series(values).sample(ROW_COUNT, replace=True, random_state=seed).reset_index(drop=True)


def get_arms_by_rule(result):
    return dict(zip(result.rules.rule, result.rules.arm, strict=True))


def list_failed_checks(result):
    return list(result.checks.check[result.checks.status == "fail"])


def assert_has_no_estimate(result):
    assert list_failed_checks(result) != []
    assert result.status == "no gain"
    assert result.rules.empty
    assert np.isnan(result.gain)


@pytest.fixture(scope="module")
def log():
    ages = sample_column([20, 30, 40, 50])
    return build_log(ages < 40, age=ages, country=sample_column(["FR", "DE", "IT", "ES", "PL"], seed=2))


@pytest.fixture(scope="module")
def result(log):
    return bs.personalise(log, ["age", "country"])


def test_true_gain_is_detected_with_its_rule(log, result):
    assert result.status == "gain"
    assert result.gain_low < 0.2 < result.gain_high
    assert result.gain_high - result.gain_low < 0.07
    assert get_arms_by_rule(result) == {"age < 40": "B", "age ≥ 40": "A"}
    assert result.rules.set_index("arm").share["B"] == pytest.approx((log.age < 40).mean())
    assert "If age < 40, give B" in result.text


@pytest.mark.parametrize(
    ("values", "variant_indices", "expected_rule"),
    [
        ([1e-9, 2e-9, 3e-9, 4e-9], [0, 1], "x < 3e-09"),
        ([1e6, 2e6, 3e6, 4e6, 5e6], [1, 2], "2,000,000 ≤ x < 4,000,000"),
        ([1, 2, 3, None], [0, 3], "x is 1 or empty"),
        ([1, 2, None], [2], "x is empty"),
        ([True, False], [0], "x is 1"),
        (list("abcdefg"), [1, 3, 4], "x is b, d or e"),
        (["a", "b", "c", "d", "e", None], [0, 5], "x is a or empty"),
        (DATES, [0, 1], "x < 2026-01-03"),
        (DATES.tz_localize("UTC"), [2, 3], "x ≥ 2026-01-03"),
        (DATES.strftime("%Y-%m-%d"), [0, 1], "x < 2026-01-03"),
    ],
)
def test_rule_text_uses_column_units_and_agrees_with_assign(values, variant_indices, expected_rule):
    value_index = sample_column(range(len(values)))
    prefers_variant = value_index.isin(variant_indices)
    log = build_log(prefers_variant, x=pd.Series(values)[value_index].reset_index(drop=True))
    result = bs.personalise(log, "x", time=False)
    assert get_arms_by_rule(result)[expected_rule] == "B"
    assert ((result.assign(log) == "B") == prefers_variant).all()


def test_tree_finds_interaction_without_marginal_effects():
    is_new = sample_column([0, 1])
    devices = sample_column(["phone", "desk"], seed=2)
    prefers_variant = (is_new == 1) == (devices == "phone")
    log = build_log(prefers_variant, new=is_new, device=devices)
    result = bs.personalise(log, ["new", "device"])
    assert len(result.rules) == 4
    assert ((result.assign(log) == "B") == prefers_variant).all()


def test_assign_treats_unknown_category_as_none_of_those_named():
    codes = sample_column(["007", "A1", "B2", "C3"])
    result = bs.personalise(build_log(codes == "007", code=codes), "code")
    assert list(result.assign({"code": ["007", 7, "new", None, 8]})) == ["B", "B", "A", "A", "A"]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        pytest.param(pd.DataFrame({"Age": ["25", "45"]}, index=[7, 3]), {7: "B", 3: "A"}, id="text frame"),
        pytest.param({"age": 25}, {0: "B"}, id="one row"),
        pytest.param([{"age": 25}], {0: "B"}, id="list of rows"),
        pytest.param(pd.DataFrame({"Age": ["25"]})[:0], {}, id="empty frame"),
    ],
)
def test_assign_accepts_each_table_type(result, table, expected):
    assert result.assign(table).to_dict() == expected


@pytest.mark.parametrize(
    ("table", "message"), [({"years": [1]}, "named 'age'"), ({"age": ["old"]}, "'old'"), (3, "a table")]
)
def test_assign_rejects_invalid_table(result, table, message):
    with pytest.raises(bs.InputError, match=message):
        result.assign(table)


def test_cost_above_effect_gives_single_arm(log):
    result = bs.personalise(log, "age", cost={"B": 0.6})
    assert result.status == "no gain"
    assert get_arms_by_rule(result) == {"everyone": "A"}
    assert result.gain_low <= 0 <= result.gain_high
    assert set(result.assign(log)) == {"A"}


def test_result_is_equivariant_under_affine_map_of_reward(log, result):
    transformed = bs.personalise(log.assign(reward=5e4 - 100 * log.reward), ["age", "country"], minimize=True)
    assert get_arms_by_rule(transformed) == get_arms_by_rule(result)
    assert transformed.recommendation.gain == pytest.approx(100 * np.array(result.recommendation.gain))


def test_log_sorted_by_arm_gives_same_rules(log, result):
    sorted_result = bs.personalise(log.sort_values(["arm", "reward"]), ["age", "country"])
    assert get_arms_by_rule(sorted_result) == get_arms_by_rule(result)


def test_duplicating_each_units_row_keeps_precision(log):
    log = log.assign(unit=range(ROW_COUNT))
    duplicated_log = pd.concat([log] * 3)
    original = bs.personalise(log, "age", unit="unit")
    per_row = bs.personalise(duplicated_log, "age", unit="unit")
    per_unit = bs.personalise(duplicated_log, "age", unit="unit", per="unit")
    original_width = original.gain_high - original.gain_low
    assert per_row.recommendation.gain == pytest.approx(original.recommendation.gain, abs=0.02)
    assert per_unit.gain_high - per_unit.gain_low == pytest.approx(3 * original_width, rel=0.15)


def test_rows_per_unit_that_differ_by_arm_fail_per_check(log):
    log = log.assign(unit=range(ROW_COUNT))
    return_visits = log[log.arm == "B"][::2]
    result = bs.personalise(pd.concat([log, return_visits]), "age", unit="unit")
    assert_has_no_estimate(result)
    assert list_failed_checks(result) == ["per"]


@pytest.fixture(scope="module")
def post_treatment_result(log):
    has_opened = ((log.arm == "B") & (log.reward == 1)) | (sample_column([0, 1], seed=5) == 1)
    return bs.personalise(log.assign(opened=has_opened), ["age", "opened"])


def test_post_treatment_context_fails_context_check(post_treatment_result):
    assert_has_no_estimate(post_treatment_result)
    assert list_failed_checks(post_treatment_result) == ["context"]
    assert "'opened'" in post_treatment_result.text


def test_assign_raises_after_failed_check(log, post_treatment_result):
    with pytest.raises(bs.InputError, match="cannot say"):
        post_treatment_result.assign(log)


@pytest.mark.slow
def test_plot_raises_after_failed_check(post_treatment_result):
    with pytest.raises(bs.InputError, match="cannot say"):
        post_treatment_result.plot()


def exclude_youngest_from_variant(log):
    is_eligible = log.age > 20
    return log.assign(arm=log.arm.where(is_eligible, "A"), propensity=np.where(is_eligible, 0.5, 1))


@pytest.mark.parametrize(
    "transform_log",
    [
        pytest.param(lambda log: log.assign(propensity=1.0), id="deterministic"),
        pytest.param(lambda log: log.assign(arm=np.where(log.age < 40, "B", "A")), id="confounded"),
        pytest.param(exclude_youngest_from_variant, id="positivity violation"),
        pytest.param(lambda log: log.sort_values("arm").assign(time=range(ROW_COUNT)), id="sequential arms"),
        pytest.param(lambda log: log[:60], id="short"),
        pytest.param(lambda log: log.groupby("arm").head(1), id="two rows"),
    ],
)
def test_log_without_overlap_gives_no_estimate(log, transform_log):
    result = bs.personalise(transform_log(log), "age")
    assert_has_no_estimate(result)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["gain"] is None


def test_positivity_violation_reports_weight_sum_in_trials(log):
    result = bs.personalise(exclude_youngest_from_variant(log), "age")
    assert "weights of arm 'B' sum to" in result.headline
    assert "expected 4,000" in result.headline


@pytest.mark.parametrize(
    "columns",
    [
        pytest.param({"reward": 0}, id="constant reward"),
        pytest.param({"age": 1}, id="constant context"),
        pytest.param({"age": np.nan}, id="missing context"),
        pytest.param({"age": sample_column([f"city {index}" for index in range(500)])}, id="many categories"),
    ],
)
def test_uninformative_column_gives_no_gain(log, columns):
    result = bs.personalise(log.assign(**columns), "age")
    assert result.status == "no gain"
    assert result.trusted
    assert "nan" not in str(result)


@pytest.fixture(scope="module")
def contextual_log():
    design = Design("context", has_propensities=True, base_rate=0.3, effect_size=0.2)
    return simulate_log(design, "real", np.random.default_rng(0))


def test_propensities_correct_contextual_assignment(contextual_log):
    result = bs.personalise(contextual_log, CONTEXT_NAMES)
    assert 0 < result.gain_low < 0.1 < result.gain_high


def test_contextual_assignment_without_propensities_gives_no_estimate(contextual_log):
    assert_has_no_estimate(bs.personalise(contextual_log.drop(columns="propensity"), CONTEXT_NAMES))


@pytest.mark.slow
def test_drift_under_ramp_gives_no_false_gain():
    design = DESIGNS["ramp and drift, times only"]._replace(row_count=3_000, base_rate=0.2)
    rates = measure_error_rates(design, "equal", log_count=10)
    assert rates.gain_rate == 0
    assert rates.check_failure_rate == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"context": []}, "context must name"),
        ({"context": "agee"}, "'age'"),
        ({"context": "reward", "reward": "reward"}, "known before assignment"),
        ({"context": list(map(str, range(51)))}, "limit is 50"),
        ({"cost": {"b": 1}}, "Did you mean 'B'"),
        ({"cost": {"B": np.nan}}, "finite"),
        ({"cost": 0.1}, "dict of arm"),
        ({"per": "visit"}, "Unknown per"),
        ({"count": "age", "context": "country"}, "totals"),
        ({"unit": "country", "per": "unit"}, "keep their arm"),
    ],
)
def test_invalid_option_is_rejected(log, options, message):
    with pytest.raises(bs.InputError, match=message):
        bs.personalise(log, **{"context": "age", **options})


@pytest.mark.slow
def test_reproduction_command_gives_same_gain_and_escapes_rules(tmp_path, capsys):
    log_path = tmp_path / "log.csv"
    html_path = tmp_path / "report.html"
    groups = sample_column(["<b>#x$</b>", "plain", "other"])
    build_log(groups == "<b>#x$</b>", group=groups).to_csv(log_path, index=False)
    result = bs.personalise(log_path, ["group"], cost={"B": 0.01}, minimize=True)
    _, *arguments = shlex.split(build_reproduction_command("personalise", result.settings, result.origin))
    exit_status = main([*arguments, "--json", "--out", str(html_path), "--out", str(tmp_path / "report.pdf")])
    assert not exit_status
    assert json.loads(capsys.readouterr().out)["gain"] == pytest.approx(result.gain)
    assert "group is &lt;b&gt;#x$" in html_path.read_text()
    assert "<b>#x" not in html_path.read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("row_count", "label"), [(60, "Cannot tell"), (ROW_COUNT, "One arm for everyone")])
def test_report_without_gain_has_its_label(log, tmp_path, row_count, label):
    result = bs.personalise(log[:row_count], "country")
    assert label in bs.write_report(result, tmp_path / "report.html").read_text()


@pytest.mark.slow
class TestHillstrom:
    CONTEXT_NAMES = (
        "recency",
        "history_segment",
        "history",
        "mens",
        "womens",
        "zip_code",
        "newbie",
        "channel",
    )

    @pytest.fixture
    def path(self, shared):
        return shared / "data" / "hillstrom.csv"

    def test_no_rule_beats_mens_email(self, path):
        result = bs.personalise(path, self.CONTEXT_NAMES, arm="segment", reward="visit")
        assert get_arms_by_rule(result) == {"everyone": "Mens E-Mail"}

    def test_costly_womens_email_goes_to_past_buyers(self, path):
        result = bs.personalise(
            path,
            self.CONTEXT_NAMES,
            arm="segment",
            reward="visit",
            labels={"Mens E-Mail": None},
            cost={"Womens E-Mail": 0.04},
        )
        assert get_arms_by_rule(result) == {"womens is 1": "Womens E-Mail", "womens is 0": "No E-Mail"}
        assert result.gain == pytest.approx(0.013, abs=0.002)

    def test_visit_as_context_gives_no_estimate(self, path):
        assert_has_no_estimate(bs.personalise(path, ["womens", "visit"], arm="segment", reward="spend"))


def test_default_seed_is_fixed():
    ages = sample_column(range(18, 80))
    log = build_log(ages > 40, age=ages)
    gain = bs.personalise(log, "age").gain
    assert bs.personalise(log, "age").gain == gain
    assert bs.personalise(log, "age", rng=5).gain != gain
