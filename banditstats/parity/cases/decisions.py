"""Guardrails, sequential monitoring, empirical Bayes, plans and policy values, against R."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from banditstats.analysis.analyze import analyze
from banditstats.analysis.guardrails import BROKEN, CLEARED
from banditstats.offpolicy.evaluate import evaluate
from banditstats.parity.case import CaseGroup, Comparison
from banditstats.parity.cases.datasets import to_r_variables
from banditstats.planning.plan import plan
from banditstats.stats import significance
from banditstats.stats.empirical_bayes import LiftPrior, LogLifts, fit_lift_prior, shrink_lifts
from banditstats.stats.reward_model import assign_folds, cross_fit
from banditstats.stats.sequential import SequentialBoundary

GROUP = CaseGroup("Decisions")

_TRIALS_PER_ARM = 4_000
_CONTROL_SUCCESSES = 1_000
_LOGGING_POLICY = np.array([0.5, 0.3, 0.2])
_POLICY_LOG_ROWS = 4_000
# Defines `fit_log_ratio`: a binomial regression whose second coefficient is the log ratio of two rates.
_R_LOG_RATIO_FIT = """
    fit_log_ratio <- function(variant_successes) {
      successes <- c(control_successes, variant_successes)
      glm(cbind(successes, trials - successes) ~ c(0, 1), binomial("log"))
    }
"""
_CONTROL_VARIABLES = {"control_successes": _CONTROL_SUCCESSES, "trials": _TRIALS_PER_ARM}


def _create_two_arm_log(successes_by_metric: Mapping[str, tuple[int, int]]) -> pd.DataFrame:
    """Return a log with a 0/1 column for each metric, with these successes in the control and the variant."""
    row_indices = np.arange(_TRIALS_PER_ARM)
    columns = {
        metric: np.concatenate([row_indices < success_count for success_count in successes])
        for metric, successes in successes_by_metric.items()
    }
    return pd.DataFrame({"arm": np.repeat([1, 2], _TRIALS_PER_ARM), **columns})


def _compute_guardrail_states(variant_successes: Sequence[int], tolerance: float | None = None) -> list[str]:
    """Return the variant's state on one guardrail for each of `variant_successes`."""
    guardrails = {
        f"guardrail{index}": (_CONTROL_SUCCESSES, success_count)
        for index, success_count in enumerate(variant_successes)
    }
    result = analyze(
        _create_two_arm_log({"click": (400, 480), **guardrails}),
        reward="click",
        guardrails=list(guardrails) if tolerance is None else dict.fromkeys(guardrails, tolerance),
    )
    return [result.experiment.guardrail_states[name][1] for name in guardrails]


def _create_policy_log() -> pd.DataFrame:
    rng = np.random.default_rng(5)
    arm_indices = rng.choice(len(_LOGGING_POLICY), _POLICY_LOG_ROWS, p=_LOGGING_POLICY)
    covariates = rng.normal(size=_POLICY_LOG_ROWS)
    return pd.DataFrame(
        {
            "arm": arm_indices + 1,
            "covariate": covariates,
            "reward": rng.normal(5 + arm_indices + 2 * covariates),
            "propensity": _LOGGING_POLICY[arm_indices],
        }
    )


@GROUP.register("Guardrails that are broken", call="prop.test, p.adjust")
def _compare_violated_guardrails() -> Comparison:
    """The losses lie on both sides of Holm's thresholds, so no other correction gives the same answer."""
    variant_successes = [880, 900, 918, 925, 940, 990]
    return Comparison(
        python_values=[state == BROKEN for state in _compute_guardrail_states(variant_successes)],
        r_code="""
            pvalues <- sapply(variant_successes, function(successes) {
              prop.test(c(control_successes, successes), c(trials, trials), correct = FALSE)$p.value
            })
            p.adjust(pvalues, "holm") < 0.05
        """,
        r_variables={"variant_successes": variant_successes, **_CONTROL_VARIABLES},
    )


@GROUP.register("Guardrails with a tolerated loss", call="glm, confint.default")
def _compare_non_inferiority_guardrails() -> Comparison:
    variant_successes = [940, 965, 990, 1_020]
    return Comparison(
        python_values=[
            state == CLEARED for state in _compute_guardrail_states(variant_successes, tolerance=0.1)
        ],
        r_code=f"""
            {_R_LOG_RATIO_FIT}
            fits <- lapply(variant_successes, fit_log_ratio)
            sapply(fits, function(fit) exp(confint.default(fit)[2, 1]) > 0.9)
        """,
        r_variables={"variant_successes": variant_successes, **_CONTROL_VARIABLES},
    )


@GROUP.register("Lift's interval", call="glm, confint.default", tolerance=0.001)
def _compare_lift_interval() -> Comparison:
    """Ours inverts score intervals and R's is Wald's for the log ratio. They agree asymptotically."""
    variant_successes = 1_100
    result = analyze(_create_two_arm_log({"reward": (_CONTROL_SUCCESSES, variant_successes)}))
    return Comparison(
        python_values=result.comparisons[["lift", "lift_low", "lift_high"]],
        r_code=f"""
            {_R_LOG_RATIO_FIT}
            fit <- fit_log_ratio(variant_successes)
            expm1(c(coef(fit)[2], confint.default(fit)[2, ]))
        """,
        r_variables={"variant_successes": variant_successes, **_CONTROL_VARIABLES},
    )


@GROUP.register("False discovery rates", call="p.adjust")
def _compare_benjamini_hochberg() -> Comparison:
    pvalues = np.random.default_rng(1).random(30).round(1) ** 4  # rounded, so that there are ties
    return Comparison(
        python_values=significance.adjust_benjamini_hochberg(pvalues),
        r_code="p.adjust(pvalues, 'BH')",
        r_variables={"pvalues": pvalues},
    )


@GROUP.register(
    "Chance to beat the control", call="compute_beta_prob_best", basis="transcribed", tolerance=1e-6
)
def _compare_prob_beat() -> Comparison:
    successes = (400, 430)
    return Comparison(
        python_values=analyze(_create_two_arm_log({"reward": successes}), prior=(1, 1)).comparisons.prob_beat,
        r_code="compute_beta_prob_best(1 + successes, 1 + trials - successes)[2]",
        r_variables={"successes": successes, "trials": _TRIALS_PER_ARM},
    )


@GROUP.register(
    "Monitoring to a planned size", call="compute_crossing_probability", basis="transcribed", tolerance=1e-7
)
def _compare_planned_boundary() -> Comparison:
    """R integrates over the score at the planned size, whereas we have a closed form."""
    alpha = 0.05
    boundary = SequentialBoundary(alpha, is_monitored=True, information_fraction=1.0)
    return Comparison(
        python_values=alpha / 2,
        r_code="compute_crossing_probability(critical_value)",
        r_variables={"critical_value": boundary.compute_critical_value(1, 1)},
    )


@GROUP.register("Shrunk lifts", call="lm, confint.default")
def _compare_shrunk_lifts() -> Comparison:
    """In a regression with known variances, a normal prior is one more observation."""
    lifts = LogLifts(
        estimate=np.array([0.2, -0.05]),
        arm_variance=np.array([0.004, 0.0002]),
        control_variance=np.array([0.003, 0.003]),
    )
    prior_sd = 0.03
    critical_value = float(SequentialBoundary(alpha=0.05).compute_critical_value(1, 1))
    return Comparison(
        python_values=shrink_lifts(lifts, LiftPrior(0, prior_sd), critical_value),
        r_code="""
            shrink_lift <- function(log_lift, variance) {
              fit <- lm(c(log_lift, 0) ~ 1, weights = 1 / c(variance, prior_sd^2))
              expm1(coef(fit) + c(0, confint.default(fit) - coef(fit)) / sigma(fit))
            }
            t(mapply(shrink_lift, log_lifts, variances))
        """,
        r_variables={
            "log_lifts": lifts.estimate,
            "variances": lifts.arm_variance + lifts.control_variance,
            "prior_sd": prior_sd,
        },
    )


@GROUP.register("Prior on lift", call="fit_lift_prior", basis="transcribed", tolerance=1e-4)
def _compare_lift_prior() -> Comparison:
    """R uses full covariance matrices and `integrate`, whereas we use a rank-one update and a grid."""
    rng = np.random.default_rng(2)
    experiment_count = 12
    variant_count = 2
    arm_variances = rng.uniform(2e-4, 1e-3, (experiment_count, variant_count))
    control_variances = rng.uniform(2e-4, 1e-3, (experiment_count, 1)).repeat(variant_count, axis=1)
    log_lifts = rng.normal(0.01, 0.05, (experiment_count, variant_count))
    experiments = list(map(LogLifts, log_lifts, arm_variances, control_variances, strict=True))
    return Comparison(
        python_values=fit_lift_prior(experiments),
        r_code="fit_lift_prior(log_lifts, arm_variances, control_variances, experiments)",
        r_variables={
            "log_lifts": log_lifts.ravel(),
            "arm_variances": arm_variances.ravel(),
            "control_variances": control_variances.ravel(),
            "experiments": np.repeat(np.arange(experiment_count), variant_count),
        },
    )


@GROUP.register("A plan's size", call="power.prop.test")
def _compare_sample_size() -> Comparison:
    return Comparison(
        python_values=plan(0.2, lift=0.5, repetitions=0).sample_size,
        r_code="ceiling(power.prop.test(p1 = 0.2, p2 = 0.3, power = 0.8, strict = TRUE, tol = 1e-10)$n)",
    )


@GROUP.register("A plan's saving from covariates", call="lm", tolerance=0.001)
def _compare_variance_reduction() -> Comparison:
    log = _create_policy_log().query("arm == 1")[["covariate", "reward"]]
    saving = plan(log=log, reward="reward", covariates="covariate", lift=0.1, repetitions=0).saving
    assert saving is not None  # the plan has covariates
    return Comparison(
        python_values=saving,
        r_code="summary(lm(reward ~ covariate))$adj.r.squared",
        r_variables=to_r_variables(log),
    )


@GROUP.register("A policy's weighted values", call="survey::svymean, survey::svyratio")
def _compare_weighted_policy_values() -> Comparison:
    log = _create_policy_log().drop(columns="covariate")
    estimates = evaluate(log, {1: 0.2, 2: 0.5, 3: 0.3}).estimates
    ipw = estimates.iloc[0]
    self_normalized = estimates.iloc[1]
    return Comparison(
        python_values=[ipw.value, self_normalized.value, ipw.low, ipw.high],
        r_code="""
            weight <- c(0.2, 0.5, 0.3)[arm] / propensity
            design <- survey::svydesign(~1, data = data.frame(weight, weighted_reward = weight * reward))
            ipw <- survey::svymean(~weighted_reward, design)
            self_normalized <- survey::svyratio(~weighted_reward, ~weight, design)
            c(coef(ipw), coef(self_normalized), confint(ipw))
        """,
        r_variables=to_r_variables(log),
    )


@GROUP.register("Reward model across folds", call="lm, predict", tolerance=0.1)
def _compare_cross_fitted_predictions() -> Comparison:
    """The model of `evaluate` and `personalise` shrinks its slopes, so it agrees to a tenth of the noise."""
    log = _create_policy_log()
    folds = assign_folds(len(log))
    arm_indices = log.arm.to_numpy() - 1
    contexts = {"covariate": log.covariate.to_numpy()}
    predictions = cross_fit(contexts, arm_indices, log.reward.to_numpy(), folds, len(_LOGGING_POLICY))
    return Comparison(
        python_values=predictions[np.arange(len(log)), arm_indices],
        r_code="""
            rows <- data.frame(covariate, reward, arm = factor(arm))
            predict_fold <- function(fold) {
              predict(lm(reward ~ arm + covariate, rows[folds != fold, ]), rows[folds == fold, ])
            }
            unsplit(lapply(sort(unique(folds)), predict_fold), folds)
        """,
        r_variables={**to_r_variables(log), "folds": folds},
    )
