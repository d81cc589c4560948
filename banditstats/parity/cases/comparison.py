"""The stratified comparison of two arms, against R's own tests and regressions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from banditstats.analysis.analyze import analyze
from banditstats.analysis.comparison import ArmDifferences
from banditstats.analysis.effects import select_experiment
from banditstats.analysis.result import Analysis
from banditstats.parity.case import CaseGroup, Comparison
from banditstats.parity.cases.datasets import to_r_variables

GROUP = CaseGroup("Comparison of arms")

_ROWS_PER_DAY = 600
_RAMP_ALLOCATIONS = (0.1, 0.3, 0.5, 0.8)


def _create_daily_log(variant_allocations: Sequence[float]) -> pd.DataFrame:
    """Return a log with one day, and so one stratum, for each allocation. The base level rises daily."""
    rng = np.random.default_rng(2)
    days = np.repeat(np.arange(len(variant_allocations)), _ROWS_PER_DAY)
    is_variant = rng.random(len(days)) < np.array(variant_allocations)[days]
    return pd.DataFrame(
        {
            "day": days,
            "arm": is_variant + 1,
            "click": rng.random(len(days)) < 0.1 + 0.08 * days + 0.03 * is_variant,
            "spend": rng.normal(10 + 3 * days + is_variant, 2 + 4 * is_variant),
        }
    )


def get_variant_difference(result: Analysis) -> ArmDifferences:
    """Return the second arm against the control, on the first metric."""
    return select_experiment(result.experiment.metrics[0].versus_control, 1)


def get_estimate_and_error(result: Analysis) -> list[float]:
    """Return the difference of the two arms and its HC2 standard error."""
    differences = get_variant_difference(result)
    return [float(differences.difference.estimate), float(np.sqrt(differences.hc2_variances.sum()))]


def _compare_mantel_haenszel_statistic(log: pd.DataFrame) -> Comparison:
    """Compare z scores. Ours lacks R's factor (n − 1)/n, and our p-value is multiplied by `alpha_divisor`."""
    result = analyze(log, reward="click")
    pvalue = result.comparisons.pvalue[0] / get_variant_difference(result).alpha_divisor
    return Comparison(
        python_values=-special.ndtri(pvalue / 2),
        r_code="""
            statistic <- mantelhaen.test(table(arm, click, day), correct = FALSE)$statistic
            sqrt(statistic * length(click) / (length(click) - 1))
        """,
        r_variables=to_r_variables(log),
    )


@GROUP.register("Rates under a steady split", call="mantelhaen.test")
def _compare_rates_under_constant_allocation() -> Comparison:
    return _compare_mantel_haenszel_statistic(_create_daily_log([0.5, 0.5, 0.5, 0.5]))


@GROUP.register("Rates under a ramp", call="mantelhaen.test")
def _compare_rates_under_ramp() -> Comparison:
    return _compare_mantel_haenszel_statistic(_create_daily_log(_RAMP_ALLOCATIONS))


@GROUP.register("Rates under a ramp, the difference", call="lm")
def _compare_rate_difference_under_ramp() -> Comparison:
    log = _create_daily_log(_RAMP_ALLOCATIONS)
    return Comparison(
        python_values=analyze(log, reward="click").comparisons.difference,
        r_code="coef(lm(click ~ arm + factor(day)))[2]",
        r_variables=to_r_variables(log),
    )


@GROUP.register("Means under a ramp", call="lm, sandwich::vcovHC")
def _compare_means_under_ramp() -> Comparison:
    log = _create_daily_log([0.1, 0.2, 0.3, 0.5])
    return Comparison(
        python_values=get_estimate_and_error(analyze(log, reward="spend")),
        r_code="estimate_stratified_difference(spend, arm, day)",
        r_variables=to_r_variables(log),
    )


@GROUP.register("Weights by propensity", call="lm, sandwich::vcovHC", tolerance=0.005)
def _compare_inverse_propensity_weighting() -> Comparison:
    """Our variance has a small-sample factor that HC0 lacks."""
    rng = np.random.default_rng(3)
    variant_propensities = rng.choice([0.2, 0.7], 4_000)
    is_variant = rng.random(len(variant_propensities)) < variant_propensities
    log = pd.DataFrame(
        {
            "arm": is_variant,
            "reward": rng.normal(100 * variant_propensities + 5 * is_variant, 90),
            "propensity": np.where(is_variant, variant_propensities, 1 - variant_propensities),
        }
    )
    return Comparison(
        python_values=get_estimate_and_error(analyze(log)),
        r_code="""
            fit <- lm(reward ~ arm, weights = 1 / propensity)
            c(coef(fit)[2], sqrt(sandwich::vcovHC(fit, "HC0")[2, 2]))
        """,
        r_variables=to_r_variables(log),
    )


@GROUP.register("Repeated units", call="lm, sandwich::vcovCL")
def _compare_clustered_variances() -> Comparison:
    rng = np.random.default_rng(3)
    user_count = 200
    user_ids = np.repeat(np.arange(user_count), rng.integers(1, 8, user_count))
    rewards = rng.normal(size=user_count)[user_ids] + rng.normal(size=len(user_ids))
    log = pd.DataFrame({"user_id": user_ids, "arm": user_ids % 2, "reward": rewards})
    differences = get_variant_difference(analyze(log))
    return Comparison(
        python_values=np.append(differences.difference.estimate, differences.hc2_variances),
        r_code="""
            variances <- sapply(1:0, function(label) {
              in_arm <- arm == label
              sandwich::vcovCL(lm(reward[in_arm] ~ 1), cluster = user_id[in_arm], type = "HC0")
            })
            c(coef(lm(reward ~ arm))[2], variances)
        """,
        r_variables=to_r_variables(log),
    )
