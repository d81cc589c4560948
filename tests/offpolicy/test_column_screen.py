"""The column screen, and the options that settle it, in `evaluate`, `replay` and `personalise`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import banditstats as bs
from benchmarks import design_faults
from tests.helpers import get_check

pytestmark = pytest.mark.slow

CONFOUNDED = design_faults.simulate_confounder(np.random.default_rng(0), 4_000)
CONFOUNDED["age"] = np.random.default_rng(1).integers(20, 60, len(CONFOUNDED))
CALLS = {
    "evaluate": lambda log, **options: bs.evaluate(log, "B", **options),
    "replay": lambda log, **options: bs.replay(log, bs.UCB1(), rng=0, repetitions=8, **options),
    "personalise": lambda log, **options: bs.personalise(log, "age", **options),
}


@pytest.mark.parametrize("name", ["evaluate", "replay"])
def test_confounder_is_an_error_despite_a_fixed_split(name):
    with pytest.raises(bs.InputError, match=r"Over all rows.*same tier.*strata=\['tier'\]"):
        CALLS[name](CONFOUNDED, split="fixed")


def test_confounder_fails_personalise_despite_a_fixed_split():
    result = CALLS["personalise"](CONFOUNDED, split="fixed")
    assert not result.trusted
    assert "strata=['tier']" in get_check(result, "split").detail


@pytest.mark.parametrize(
    ("name", "option", "role"),
    [
        *((name, "strata", "strata") for name in CALLS),
        ("personalise", "ignore", "ignored"),
        ("replay", "ignore", "ignored"),
    ],
)
def test_strata_and_ignore_settle_the_check(name, option, role):
    result = CALLS[name](CONFOUNDED, **{option: "tier"})
    assert result.trusted
    assert result.settings[option] == ["tier"]
    assert result.to_dict()["column_checks"][2]["role"] == role


def test_strata_give_the_post_stratified_value():
    means = CONFOUNDED[CONFOUNDED.arm == "B"].groupby("tier").reward.mean()
    expected = means @ CONFOUNDED.tier.value_counts(normalize=True)
    estimates = CALLS["evaluate"](CONFOUNDED, strata="tier").estimates.set_index("estimator")
    np.testing.assert_allclose(estimates.value[["ipw", "snipw"]], expected)
    with_context = CALLS["evaluate"](CONFOUNDED, strata="tier", context="age")
    assert with_context.estimates.value[2] == pytest.approx(expected, abs=0.005)


def test_where_restricts_the_rows():
    log = CONFOUNDED.drop(columns="tier")
    result = CALLS["evaluate"](log, where="age < 40")
    assert result.estimates.value[1] == pytest.approx(log.reward[(log.age < 40) & (log.arm == "B")].mean())
    assert get_check(result, "where").status != "fail"


def test_where_that_selects_by_arm_fails_replay():
    result = CALLS["replay"](CONFOUNDED.assign(propensity=0.5), where="reward = 0 OR arm = 'A' OR age < 59")
    assert not result.trusted
    assert "too few" not in result.headline


@pytest.mark.parametrize("extra_columns", [{}, {"propensity": 0.5}])
def test_unnamed_cluster_equals_the_named_unit(extra_columns):
    log = design_faults.simulate_stores(np.random.default_rng(0), 14_000).assign(**extra_columns)
    result = bs.evaluate(log, "B")
    pd.testing.assert_frame_equal(result.estimates, bs.evaluate(log, "B", unit="store_id").estimates)
    store_means = log[log.arm == "B"].groupby("store_id").reward.mean()
    expected = stats.ttest_1samp(store_means, 0).confidence_interval()
    np.testing.assert_allclose(result.estimates.loc[1, ["low", "high"]].astype(float), expected, atol=0.01)
    assert get_check(result, "clusters").status == "warn"


@pytest.mark.parametrize("name", CALLS)
def test_weights_are_refused_by_name(name):
    with pytest.raises(bs.InputError, match="weights applies only to analyze"):
        CALLS[name](CONFOUNDED, weights="age")


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (CONFOUNDED.assign(propensity=0.5), "has its own"),
        (
            CONFOUNDED[(CONFOUNDED.tier == "gold") | (CONFOUNDED.arm == "A")],
            "'basic' .* no trials of the arm 'B'",
        ),
        (CONFOUNDED.assign(tier=[f"t{index // 2}" for index in range(4_000)]), "at most 1,000"),
    ],
    ids=["logged propensities", "absent arm", "too many"],
)
def test_unusable_strata_are_refused(log, message):
    with pytest.raises(bs.InputError, match=message):
        bs.evaluate(log, "B", strata="tier")
