"""Ratios, winsorized means, quantiles and covariate adjustment, against R's survey, sandwich and boot."""

import numpy as np
import pandas as pd

from banditstats.analysis.analyze import analyze
from banditstats.analysis.result import Analysis
from banditstats.arrays import Array
from banditstats.metrics.mean import Mean
from banditstats.metrics.quantile import Quantile
from banditstats.metrics.ratio import Ratio
from banditstats.parity.case import CaseGroup, Comparison
from banditstats.parity.cases.comparison import get_variant_difference
from banditstats.parity.cases.datasets import to_r_variables

GROUP = CaseGroup("Metrics")

_COVARIATES = ["prior_spend", "region"]
# Defines `designs`: for each arm, a survey design whose clusters are the users.
_R_SURVEY_DESIGNS = """
    designs <- lapply(split(data.frame(user_id, orders, spend, wait), arm), function(rows) {
      survey::svydesign(~user_id, data = rows)
    })
"""
# Defines `fit`: a regression on the arm, the centred covariates and their interactions.
_R_INTERACTION_FIT = """
    covariates <- scale(model.matrix(~ prior_spend + factor(user_id %% 3))[, -1], scale = FALSE)
    fit <- lm(spend ~ arm * covariates)
"""


def _create_shop_log(user_count: int = 3_000, max_visits: int = 1) -> pd.DataFrame:
    rng = np.random.default_rng(4)
    user_ids = np.repeat(np.arange(user_count), rng.integers(1, max_visits + 1, user_count))
    prior_spend = rng.gamma(2, 10, user_count)[user_ids]
    arms = user_ids % 2
    orders = rng.poisson(prior_spend / 15)
    return pd.DataFrame(
        {
            "user_id": user_ids,
            "arm": arms,
            "prior_spend": prior_spend,
            "region": np.array(["north", "south", "west"])[user_ids % 3],
            "orders": orders,
            "spend": orders * rng.lognormal(3 + 0.1 * arms, 0.5),
            "wait": prior_spend * rng.lognormal(0.1 * arms, 0.3),
        }
    )


def _get_arm_estimates(result: Analysis) -> Array:
    """Return a row for the control and a row for the variant, with the estimate and its standard error."""
    differences = get_variant_difference(result)
    variant_then_control = np.column_stack([differences.means.estimate, np.sqrt(differences.hc2_variances)])
    return variant_then_control[::-1]


def _compare_survey_ratios(log: pd.DataFrame) -> Comparison:
    return Comparison(
        python_values=_get_arm_estimates(analyze(log, reward=Ratio("spend", "orders"))),
        r_code=f"""
            {_R_SURVEY_DESIGNS}
            ratios <- lapply(designs, function(design) survey::svyratio(~spend, ~orders, design))
            lapply(ratios, function(ratio) c(coef(ratio), survey::SE(ratio)))
        """,
        r_variables=to_r_variables(log),
    )


@GROUP.register("Ratio", call="survey::svyratio")
def _compare_ratios() -> Comparison:
    return _compare_survey_ratios(_create_shop_log())


@GROUP.register("Ratio over returning users", call="survey::svyratio")
def _compare_clustered_ratios() -> Comparison:
    return _compare_survey_ratios(_create_shop_log(max_visits=5))


@GROUP.register("Capped mean", call="quantile, t.test")
def _compare_winsorized_means() -> Comparison:
    log = _create_shop_log()
    return Comparison(
        python_values=_get_arm_estimates(analyze(log, reward=Mean("spend", cap=0.95))),
        r_code="""
            winsorized <- pmin(spend, quantile(spend, 0.95, type = 1))
            sapply(split(winsorized, arm), function(values) c(mean(values), t.test(values)$stderr))
        """,
        r_variables=to_r_variables(log),
    )


@GROUP.register("Quantiles", call="quantile")
def _compare_quantiles() -> Comparison:
    log = _create_shop_log()
    metrics = [Quantile(column, level) for column in ("wait", "orders") for level in (0.5, 0.9)]
    return Comparison(
        python_values=analyze(log, reward=metrics).arms["mean"],
        r_code="""
            lapply(list(wait, orders), function(values) {
              lapply(c(0.5, 0.9), function(level) tapply(values, arm, quantile, level, type = 1))
            })
        """,
        r_variables=to_r_variables(log),
    )


@GROUP.register("Quantile's interval, returning users", call="survey::svyquantile", tolerance=0.02)
def _compare_clustered_quantile_intervals() -> Comparison:
    """Both are Woodruff's interval. Ours interpolates, and is symmetric with the longer of its two sides."""
    log = _create_shop_log(20_000, max_visits=4)
    return Comparison(
        python_values=analyze(log, reward=Quantile("wait", 0.5)).arms[["low", "high"]],
        r_code=f"""
            {_R_SURVEY_DESIGNS}
            lapply(designs, function(design) confint(survey::svyquantile(~wait, design, 0.5, qrule = "hf1")))
        """,
        r_variables=to_r_variables(log),
    )


@GROUP.register("Covariates", call="lm")
def _compare_adjusted_difference() -> Comparison:
    log = _create_shop_log()
    return Comparison(
        python_values=analyze(log, reward="spend", covariates=_COVARIATES).comparisons.difference,
        r_code=f"{_R_INTERACTION_FIT} coef(fit)[2]",
        r_variables=to_r_variables(log),
    )


@GROUP.register("Covariates, the standard error", call="lm, sandwich::vcovHC", tolerance=0.002)
def _compare_adjusted_standard_error() -> Comparison:
    """Ours comes from each arm's residuals, and converges to the sandwich estimate as the sample grows."""
    log = _create_shop_log(60_000)
    differences = get_variant_difference(analyze(log, reward="spend", covariates=_COVARIATES))
    scale = 10  # takes the values above 1, where the tolerance is relative
    return Comparison(
        python_values=scale * np.sqrt(differences.hc2_variances.sum()),
        r_code=f"{_R_INTERACTION_FIT} {scale} * sqrt(sandwich::vcovHC(fit, 'HC2')[2, 2])",
        r_variables=to_r_variables(log),
    )


@GROUP.register("Ratio's interval", call="boot::boot.ci", tolerance=0.03)
def _compare_ratio_difference_interval() -> Comparison:
    log = _create_shop_log(6_000)
    return Comparison(
        python_values=analyze(log, reward=Ratio("spend", "orders")).comparisons[["low", "high"]],
        r_code="""
            compute_difference <- function(arms, rows) {
              ratios <- rowsum(spend[rows], arms[rows]) / rowsum(orders[rows], arms[rows])
              ratios[2] - ratios[1]
            }
            resamples <- boot::boot(arm, compute_difference, 2000, strata = arm)
            boot::boot.ci(resamples, type = "norm")$normal[2:3]
        """,
        r_variables=to_r_variables(log),
    )
