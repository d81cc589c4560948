"""Strata, clusters, sampling weights and pairs, against R's lm, sandwich, survey and t.test."""

import numpy as np
import pandas as pd

from banditstats.analysis.analyze import analyze
from banditstats.analysis.result import Analysis
from banditstats.arrays import Array
from banditstats.metrics.ratio import Ratio
from banditstats.parity.case import CaseGroup, Comparison
from banditstats.parity.cases.comparison import get_estimate_and_error, get_variant_difference
from banditstats.parity.cases.datasets import to_r_variables

GROUP = CaseGroup("Designs")

# Ours is the HC2 variance, and survey's is HC0 times n/(n − 1). They differ by a few parts in n, here 8,000.
_SMALL_SAMPLE_TOLERANCE = 5e-4
# Defines `test_clusters`, which returns the values of `_get_test_values`. The HC3 type of vcovCL is the
# delete-one-cluster jackknife, (G − 1)/G · Σ (b_g − b)², and `scale` replaces that factor.
_R_CLUSTER_TEST = """
    test_clusters <- function(fit, df, scale = 1) {
      variance <- sandwich::vcovCL(fit, cluster = store, type = "HC3", cadjust = FALSE)[2, 2]
      error <- sqrt(scale * variance)
      difference <- coef(fit)[[2]]
      c(difference + c(0, -1, 1) * qt(0.975, df) * error, 2 * pt(-abs(difference) / error, df))
    }
"""
_R_PAIRED_TEST = """
    test <- t.test(spend[arm == 1], spend[arm == 0], paired = TRUE)
    c(test$estimate, test$conf.int, test$p.value)
"""


def _create_regional_log() -> pd.DataFrame:
    """Return four regions that differ in level, in allocation and in their mean sampling weight."""
    rng = np.random.default_rng(5)
    regions = np.repeat(np.arange(4), [3_000, 5_000, 8_000, 4_000])
    arms = (rng.random(len(regions)) < np.array([0.2, 0.4, 0.5, 0.7])[regions]).astype(int)
    weights = rng.uniform(1, 5, len(regions)) * (1 + regions)
    return pd.DataFrame(
        {
            "region": regions,
            "arm": arms,
            "sampling_weight": weights,
            "orders": 1 + rng.poisson(2, len(regions)),
            "spend": rng.normal(2_000 + 300 * regions + 10 * weights + 50 * arms, 400 + 200 * arms),
        }
    )


def _create_store_log() -> pd.DataFrame:
    """Return 16 stores of similar size, each in one arm. Every four consecutive stores are a region."""
    rng = np.random.default_rng(6)
    store_count = 16
    stores = np.repeat(np.arange(store_count), rng.integers(36, 45, store_count))
    arms = stores % 2
    levels = rng.normal(200, 30, store_count)[stores] + 40 * (stores // 4) + 20 * arms
    return pd.DataFrame(
        {"store": stores, "region": stores // 4, "arm": arms, "spend": rng.normal(levels, 50)}
    )


def _create_paired_log(pair_count: int = 15) -> pd.DataFrame:
    rng = np.random.default_rng(7)
    pairs = np.repeat(np.arange(pair_count), 2)
    arms = np.tile([0, 1], pair_count)
    levels = rng.normal(100, 25, pair_count)[pairs] + 3 * arms
    return pd.DataFrame({"pair": pairs, "arm": arms, "spend": rng.normal(levels, 4)})


def _get_test_values(result: Analysis) -> Array:
    """Return the difference, its limits and its p-value."""
    return np.asarray(result.comparisons[["difference", "low", "high", "pvalue"]], float)


@GROUP.register("Strata", call="lm, sandwich::vcovHC")
def _compare_strata() -> Comparison:
    log = _create_regional_log()[["region", "arm", "spend"]]
    return Comparison(
        python_values=get_estimate_and_error(analyze(log, reward="spend", strata="region", split="fixed")),
        r_code="estimate_stratified_difference(spend, arm, region)",
        r_variables=to_r_variables(log),
    )


@GROUP.register("Few clusters", call="lm, sandwich::vcovCL")
def _compare_few_clusters() -> Comparison:
    log = _create_store_log().drop(columns="region")
    return Comparison(
        python_values=_get_test_values(analyze(log, reward="spend", unit="store")),
        r_code=f"{_R_CLUSTER_TEST} test_clusters(lm(spend ~ arm), df = 14)",
        r_variables=to_r_variables(log),
    )


@GROUP.register("Clusters within strata", call="lm, sandwich::vcovCL")
def _compare_stratified_clusters() -> Comparison:
    """The jackknife's factor is that of a region's 4 stores, not of all 16."""
    log = _create_store_log()
    return Comparison(
        python_values=_get_test_values(analyze(log, reward="spend", unit="store", strata="region")),
        r_code=f"""
            {_R_CLUSTER_TEST}
            test_clusters(lm(spend ~ arm + factor(region)), df = 11, scale = (3 / 4) / (15 / 16))
        """,
        r_variables=to_r_variables(log),
    )


@GROUP.register("Stepped wedge", call="lm", basis="transcribed")
def _compare_stepped_wedge() -> Comparison:
    """Our p-value is multiplied by `alpha_divisor`, as under any allocation that changes."""
    rng = np.random.default_rng(8)
    store_count = 12
    week_count = 8
    stores = np.repeat(np.arange(store_count), week_count)
    weeks = np.tile(np.arange(week_count), store_count)
    arms = (weeks > stores // 2).astype(int)
    levels = rng.normal(500, 60, store_count)[stores] + 10 * weeks + 15 * arms
    log = pd.DataFrame({"store": stores, "week": weeks, "arm": arms, "spend": rng.normal(levels, 20)})
    differences = get_variant_difference(analyze(log, reward="spend", unit="store", time="week"))
    return Comparison(
        python_values=[differences.difference.estimate, differences.pvalue / differences.alpha_divisor],
        r_code="""
            compute_effect <- function(rows) {
              coef(lm(spend ~ arm + factor(store) + factor(week), subset = rows))[[2]]
            }
            effect <- compute_effect(store >= 0)
            replicates <- sapply(unique(store), function(deleted) compute_effect(store != deleted))
            df <- length(replicates) - 1
            c(effect, 2 * pt(-abs(effect) / sqrt(df * mean((replicates - effect)^2)), df))
        """,
        r_variables=to_r_variables(log),
    )


@GROUP.register("Sampling weights, the means", call="survey::svymean, survey::svyratio")
def _compare_weighted_means() -> Comparison:
    log = _create_regional_log().query("region == 2").drop(columns="region")
    result = analyze(log, reward=["spend", Ratio("spend", "orders")], weights="sampling_weight")
    return Comparison(
        python_values=result.arms["mean"],
        r_code="""
            designs <- lapply(split(data.frame(spend, orders, sampling_weight), arm), function(rows) {
              survey::svydesign(~1, weights = ~sampling_weight, data = rows)
            })
            c(
              sapply(designs, function(design) coef(survey::svymean(~spend, design))),
              sapply(designs, function(design) coef(survey::svyratio(~spend, ~orders, design)))
            )
        """,
        r_variables=to_r_variables(log),
    )


def _compare_survey_regression(log: pd.DataFrame, result: Analysis, formula: str) -> Comparison:
    return Comparison(
        python_values=get_estimate_and_error(result),
        r_code=f"""
            rows <- data.frame(spend, arm, region)
            design <- survey::svydesign(~1, strata = ~region, weights = sampling_weight, data = rows)
            fit <- survey::svyglm({formula}, design)
            c(coef(fit)[2], survey::SE(fit)[2])
        """,
        r_variables=to_r_variables(log),
    )


@GROUP.register("Sampling weights", call="survey::svyglm", tolerance=_SMALL_SAMPLE_TOLERANCE)
def _compare_weighted_difference() -> Comparison:
    log = _create_regional_log().query("region == 2").drop(columns="orders")
    result = analyze(log, reward="spend", weights="sampling_weight")
    return _compare_survey_regression(log, result, "spend ~ arm")


@GROUP.register("Sampling weights within strata", call="survey::svyglm", tolerance=_SMALL_SAMPLE_TOLERANCE)
def _compare_stratified_weighted_difference() -> Comparison:
    log = _create_regional_log().drop(columns="orders")
    result = analyze(log, reward="spend", weights="sampling_weight", strata="region", split="fixed")
    return _compare_survey_regression(log, result, "spend ~ arm + factor(region)")


@GROUP.register("Pairs", call="t.test")
def _compare_pairs() -> Comparison:
    log = _create_paired_log()
    return Comparison(
        python_values=_get_test_values(analyze(log, reward="spend", strata="pair")),
        r_code=_R_PAIRED_TEST,
        r_variables=to_r_variables(log),
    )


@GROUP.register("Units in both arms", call="t.test")
def _compare_crossover() -> Comparison:
    log = _create_paired_log()
    return Comparison(
        python_values=_get_test_values(analyze(log, reward="spend", unit="pair")),
        r_code=_R_PAIRED_TEST,
        r_variables=to_r_variables(log),
    )
