"""The cross-fitted reward model, and `evaluate` with `context`."""

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.offpolicy.evaluation.context_model import estimate_with_context
from banditstats.offpolicy.evaluation.policy import TargetPolicy
from banditstats.stats.reward_model import assign_folds, cross_fit
from benchmarks import personalising
from benchmarks.intervals.context import generate_log, measure_coverage
from tests.helpers import assert_rate_at_most, get_check
from tests.offpolicy.logs import aggregate_rows

CONTEXT_NAMES = ["x", "device"]


def build_context_log(reward_kind):
    return generate_log("even", reward_kind, 3_000, np.random.default_rng(0))


@pytest.fixture(scope="module")
def log():
    return build_context_log("clicks")


@pytest.fixture(scope="module")
def single_arm_result(log):
    return bs.evaluate(log, "C", context=CONTEXT_NAMES)


def test_predictions_match_least_squares_on_other_folds():
    rng = np.random.default_rng(0)
    covariates = rng.uniform(size=(6_000, 2))
    arm_index = rng.integers(2, size=6_000)
    rewards = 3 + np.where(arm_index, covariates[:, 0], -2 * covariates[:, 1]) + rng.normal(0, 0.1, 6_000)
    fold_index = assign_folds(6_000)
    context = {"large_offset": 1e9 + covariates[:, 0], "no_offset": covariates[:, 1]}
    predictions = cross_fit(context, arm_index, rewards, fold_index, 2)

    design_matrix = np.column_stack([np.ones(6_000), covariates])
    is_held_out = fold_index == 0
    is_training = ~is_held_out & (arm_index == 1)
    coefficients, *_ = np.linalg.lstsq(design_matrix[is_training], rewards[is_training], rcond=None)
    np.testing.assert_allclose(
        predictions[is_held_out, 1], design_matrix[is_held_out] @ coefficients, atol=1e-3
    )


def test_units_rewards_affect_only_predictions_of_other_units():
    rng = np.random.default_rng(0)
    unit_ids = rng.integers(50, size=500)
    arm_index = rng.integers(2, size=500)
    rewards = rng.normal(size=500)
    context = {"covariate": rewards}
    fold_index = assign_folds(500, unit_ids)
    is_perturbed = unit_ids == 7
    original = cross_fit(context, arm_index, rewards, fold_index, 2)
    perturbed = cross_fit(context, arm_index, np.where(is_perturbed, rewards + 99, rewards), fold_index, 2)
    np.testing.assert_allclose(original[is_perturbed], perturbed[is_perturbed], atol=1e-9)
    assert np.abs(original - perturbed).max() > 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("design", "policy"), [("bandit", "A"), pytest.param("units", "pick", marks=pytest.mark.exhaustive)]
)
def test_context_narrows_intervals_and_keeps_coverage(design, policy):
    rates = measure_coverage(design, "real", policy, row_count=2_000, trial_count=25, seed=0)
    assert_rate_at_most(1 - rates["coverage"], 25)
    assert rates["width"] < 0.9
    assert rates["trusted"] > 0.9


@pytest.mark.slow
def test_standardized_errors_are_standard_normal_under_contextual_assignment():
    log_count = 200
    design = personalising.Design("context", has_propensities=True, base_rate=0.3, row_count=1_000)
    true_value = 0.375  # half of the rows are members, whose rate is 1.5 times the base rate
    policy = TargetPolicy("always B", ["A", "B"], np.array([[0.0, 1.0]]), fixed_probabilities={"B": 1.0})
    rng = np.random.default_rng(0)
    z_scores = []
    for _ in range(log_count):
        trials = personalising.convert_to_trials(personalising.simulate_log(design, "equal", rng))
        estimate = estimate_with_context(trials, policy, fixed_propensities=None).estimate
        z_scores.append((estimate.value - true_value) / np.sqrt(estimate.variance))
    assert np.mean(z_scores) == pytest.approx(0, abs=4 / np.sqrt(log_count))
    assert np.std(z_scores) == pytest.approx(1, abs=4 / np.sqrt(2 * log_count))


@pytest.mark.parametrize("policy", [{"C": 1}, "pick"], ids=["dict", "column"])
def test_equivalent_policy_forms_give_equal_estimates(log, single_arm_result, policy):
    actual = bs.evaluate(log.assign(pick="C"), policy, context=CONTEXT_NAMES)
    pd.testing.assert_frame_equal(actual.estimates, single_arm_result.estimates)


def test_probability_column_uses_pooled_reward_model(log, single_arm_result):
    log = log.assign(target_probability=np.where(log.arm == "C", 0.98, 0.01))
    result = bs.evaluate(log, "target_probability", context=CONTEXT_NAMES)
    _, context_finding = result.findings
    assert result.intervals["dr"].estimate == pytest.approx(
        single_arm_result.intervals["dr"].estimate, abs=0.005
    )
    assert context_finding.variance_reduction > 0.1


def test_declared_split_replaces_propensities(log, single_arm_result):
    result = bs.evaluate(log.drop(columns="propensity"), "C", context=CONTEXT_NAMES, split="equal")
    assert result.intervals["dr"].estimate == pytest.approx(
        single_arm_result.intervals["dr"].estimate, abs=0.002
    )


def test_aggregated_log_gives_similar_interval_to_rows(log):
    log = log.assign(x=np.sign(log.x))
    actual = bs.evaluate(aggregate_rows(log, CONTEXT_NAMES), "A", context=CONTEXT_NAMES, count="n")
    expected = bs.evaluate(log, "A", context=CONTEXT_NAMES)
    np.testing.assert_allclose(actual.intervals["dr"], expected.intervals["dr"], atol=0.003)


def test_uninformative_context_with_missing_values_keeps_interval(log):
    log = log.assign(reward=log.reward.mask(log.index % 9 == 0), noise=log.noise.mask(log.index % 7 == 0))
    actual = bs.evaluate(log, "A", context="noise")
    np.testing.assert_allclose(actual.intervals["dr"], bs.evaluate(log, "A").intervals["dr"], atol=0.003)


def test_post_treatment_context_fails_context_check():
    log = build_context_log("real")
    log.loc[log.arm == "A", "reward"] += 0.5
    result = bs.evaluate(log.assign(later=log.reward + 0.1 * log.noise), "A", context="later")
    assert get_check(result, "context").status == "fail"
    assert "cannot say" in result.headline


def test_reward_column_as_context_is_rejected(log):
    with pytest.raises(bs.InputError, match="known before"):
        bs.evaluate(log, "A", context="reward", reward="reward")
