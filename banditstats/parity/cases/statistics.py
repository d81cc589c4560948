"""Intervals, tests, posteriors, logged regret and power, against R."""

from typing import Any

import numpy as np
import pandas as pd

from banditstats.analysis.analyze import analyze
from banditstats.analysis.result import Analysis
from banditstats.arrays import Array
from banditstats.environments.synthetic import Bernoulli
from banditstats.offpolicy.evaluate import evaluate
from banditstats.offpolicy.replay import replay
from banditstats.parity.case import CaseGroup, Comparison
from banditstats.parity.cases.datasets import create_ramp_log, to_r_variables
from banditstats.simulation.log import simulate_log
from banditstats.stats import power, significance
from banditstats.strategies import UCB1, Uniform

GROUP = CaseGroup("Statistics")

_SUCCESSES = np.array([120, 150, 171])
_TRIALS = np.array([2_000, 2_050, 1_980])
_COUNT_VARIABLES = {"successes": _SUCCESSES, "trials": _TRIALS}
_POSTERIOR_VARIABLES = {"shape1": 1 + _SUCCESSES, "shape2": 1 + _TRIALS - _SUCCESSES}
_MEAN_COLUMNS = ["mean", "low", "high"]
_DIFFERENCE_COLUMNS = ["difference", "low", "high"]


def _analyze_counts(trials: Array = _TRIALS, **options: Any) -> Analysis:
    """Return the analysis of `_SUCCESSES` out of `trials`, under a uniform prior."""
    log = pd.DataFrame({"arm": [1, 2, 3], "reward": _SUCCESSES, "n": trials})
    result: Analysis = analyze(log, count="n", prior=(1, 1), **options)
    return result


def _create_lognormal_log(control_size: int = 300, variant_size: int = 320) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    rewards = np.append(rng.lognormal(3, 0.6, control_size), rng.lognormal(3.1, 0.9, variant_size))
    return pd.DataFrame({"arm": np.repeat([1, 2], [control_size, variant_size]), "reward": rewards})


@GROUP.register("Wilson interval", call="prop.test")
def _compare_wilson_intervals() -> Comparison:
    return Comparison(
        python_values=_analyze_counts(confidence_level=0.9).arms[_MEAN_COLUMNS],
        r_code="mapply(compute_wilson_interval, successes, trials, level = 0.9)",
        r_variables=_COUNT_VARIABLES,
    )


@GROUP.register(
    "Newcombe difference and lift",
    call="compute_newcombe_interval, compute_lift_interval",
    basis="transcribed",
)
def _compare_newcombe_intervals() -> Comparison:
    return Comparison(
        python_values=_analyze_counts().comparisons[[*_DIFFERENCE_COLUMNS, "lift", "lift_low", "lift_high"]],
        r_code="""
            intervals <- Map(compute_wilson_interval, successes, trials)
            control <- intervals[[1]]
            lapply(intervals[-1], function(variant) {
              c(compute_newcombe_interval(variant, control), compute_lift_interval(variant, control))
            })
        """,
        r_variables=_COUNT_VARIABLES,
    )


@GROUP.register("P-values", call="prop.test, p.adjust")
def _compare_pvalues() -> Comparison:
    return Comparison(
        python_values=_analyze_counts().comparisons[["pvalue", "pvalue_adjusted"]],
        r_code="""
            pvalues <- sapply(2:3, function(arm) {
              prop.test(successes[c(1, arm)], trials[c(1, arm)], correct = FALSE)$p.value
            })
            rbind(pvalues, p.adjust(pvalues, "holm"))
        """,
        r_variables=_COUNT_VARIABLES,
    )


@GROUP.register("Segments", call="prop.test, p.adjust")
def _compare_segment_pvalues() -> Comparison:
    log = pd.DataFrame({"segment": [1, 1, 2, 2], "arm": [1, 2, 1, 2], "reward": [50, 75, 60, 71], "n": 1_000})
    return Comparison(
        python_values=analyze(log, count="n", by="segment").segments.pvalue_adjusted,
        r_code="""
            pvalues <- sapply(1:2, function(index) {
              prop.test(reward[segment == index], n[segment == index], correct = FALSE)$p.value
            })
            p.adjust(pvalues, "bonferroni")
        """,
        r_variables=to_r_variables(log),
    )


@GROUP.register("Mean interval", call="t.test")
def _compare_t_intervals() -> Comparison:
    log = _create_lognormal_log()
    log["reward"] = np.log(log.reward)
    return Comparison(
        python_values=analyze(log).arms[["low", "high"]],
        r_code="lapply(split(reward, arm), function(rewards) t.test(rewards)$conf.int)",
        r_variables=to_r_variables(log),
    )


@GROUP.register("Mean interval, skewed rewards", call="compute_skewed_mean_interval", basis="transcribed")
def _compare_skewed_mean_intervals() -> Comparison:
    log = _create_lognormal_log()
    return Comparison(
        python_values=analyze(log).arms[_MEAN_COLUMNS],
        r_code="lapply(split(reward, arm), compute_skewed_mean_interval)",
        r_variables=to_r_variables(log),
    )


@GROUP.register("Difference of means", call="t.test")
def _compare_mean_differences() -> Comparison:
    """Welch's standard error is the larger in the first log, and the pooled one in the second."""
    logs = {"first": _create_lognormal_log(400, 100), "second": _create_lognormal_log(100, 400)}
    columns = [*_DIFFERENCE_COLUMNS, "pvalue"]
    return Comparison(
        python_values=[analyze(log, split="fixed").comparisons[columns] for log in logs.values()],
        r_code="lapply(logs, function(log) with(log, compare_means(reward[arm == 2], reward[arm == 1])))",
        r_variables={"logs": {name: to_r_variables(log) for name, log in logs.items()}},
    )


@GROUP.register("Traffic tests", call="chisq.test")
def _compare_chi_squared_tests() -> Comparison:
    allocation = np.array([0.34, 0.33, 0.33])
    contingency_table = np.array([_SUCCESSES, _TRIALS])
    return Comparison(
        python_values=[
            significance.compute_goodness_of_fit_pvalue(_TRIALS, allocation),
            significance.compute_independence_pvalue(contingency_table),
        ],
        r_code="c(chisq.test(trials, p = allocation)$p.value, chisq.test(contingency_table)$p.value)",
        r_variables={"trials": _TRIALS, "allocation": allocation, "contingency_table": contingency_table},
    )


@GROUP.register("Drift test", call="lm, anova")
def _compare_drift_pvalue() -> Comparison:
    log = create_ramp_log(rate_trend=0.015)
    return Comparison(
        python_values=analyze(log).experiment.metrics[0].drift_pvalue,
        r_code="compute_drift_pvalue(reward, arm, time)",
        r_variables=to_r_variables(log),
    )


@GROUP.register("Posterior quantiles", call="qbeta")
def _compare_posterior_quantiles() -> Comparison:
    return Comparison(
        python_values=_analyze_counts().experiment.metrics[0].ranking.posterior.compute_quantile(0.025),
        r_code="qbeta(0.025, shape1, shape2)",
        r_variables=_POSTERIOR_VARIABLES,
    )


@GROUP.register(
    "Chance best and expected loss",
    call="compute_beta_prob_best, compute_expected_loss",
    basis="transcribed",
    tolerance=1e-6,
)
def _compare_beta_prob_best_and_loss() -> Comparison:
    return Comparison(
        python_values=_analyze_counts().arms[["prob_best", "expected_loss"]],
        r_code="rbind(compute_beta_prob_best(shape1, shape2), compute_expected_loss(shape1, shape2))",
        r_variables=_POSTERIOR_VARIABLES,
    )


@GROUP.register(
    "Chance best, real rewards", call="compute_normal_prob_best", basis="transcribed", tolerance=1e-6
)
def _compare_normal_prob_best() -> Comparison:
    log = _create_lognormal_log(40, 45)
    return Comparison(
        python_values=analyze(log).arms.prob_best,
        r_code="""
            standard_errors <- tapply(reward, arm, function(rewards) t.test(rewards)$stderr)
            compute_normal_prob_best(c(tapply(reward, arm, mean)), c(standard_errors))
        """,
        r_variables=to_r_variables(log),
    )


@GROUP.register("Next allocation", call="thompson", basis="transcribed", tolerance=1e-6)
def _compare_next_allocation() -> Comparison:
    return Comparison(
        python_values=_analyze_counts().next_allocation.share,
        r_code="probabilities(thompson(floor = 0.05), new_state(successes / trials, trials))",
        r_variables=_COUNT_VARIABLES,
    )


@GROUP.register("Monitoring", call="compute_always_valid_level", basis="transcribed")
def _compare_always_valid_intervals() -> Comparison:
    return Comparison(
        python_values=_analyze_counts(monitoring=True).comparisons[_DIFFERENCE_COLUMNS],
        r_code="""
            sapply(2:3, function(arm) {
              level <- compute_always_valid_level(trials[1], trials[arm])
              intervals <- Map(compute_wilson_interval, successes, trials, level)
              compute_newcombe_interval(intervals[[arm]], intervals[[1]])
            })
        """,
        r_variables=_COUNT_VARIABLES,
    )


@GROUP.register(
    "Regret of a log (by simulation)", call="estimate_logged_regret", basis="transcribed", tolerance=0.05
)
def _compare_logged_regret() -> Comparison:
    trials = np.array([4_000, 2_000, 1_000])
    regret = _analyze_counts(trials, split={1: 4, 2: 2, 3: 1}).regret
    assert regret is not None  # a rate has regret
    return Comparison(
        python_values=[regret.low, regret.high, regret.gain_low, regret.gain_high],
        r_code="estimate_logged_regret(successes, trials)",
        r_variables={"successes": _SUCCESSES, "trials": trials},
    )


@GROUP.register("Off-policy estimates", call="estimate_policy_value", basis="transcribed")
def _compare_off_policy_estimates() -> Comparison:
    log = create_ramp_log().iloc[::5].assign(reward=np.random.default_rng(4).normal(5, 2, 400))
    return Comparison(
        python_values=evaluate(log, {1: 0.2, 2: 0.5, 3: 0.3}).estimates[["value", "low", "high"]],
        r_code="estimate_policy_value(reward, arm, propensity, policy = c(0.2, 0.5, 0.3))",
        r_variables=to_r_variables(log),
    )


@GROUP.register("Replay", call="replay_log", basis="transcribed")
def _compare_replay() -> Comparison:
    log = simulate_log(Bernoulli({1: 0.2, 2: 0.4, 3: 0.3}), Uniform(), horizon=3_000, rng=5)
    summary = replay(log, UCB1(), repetitions=2, ties="first", rng=1).summary
    return Comparison(
        python_values=summary[["mean_reward", "matched"]],
        r_code="replay_log(ucb1(), arms, rewards)",
        r_variables={"arms": log.arm.astype(int), "rewards": log.reward},
    )


@GROUP.register("Power and size, rates", call="power.prop.test", tolerance=1e-7)
def _compare_rate_power() -> Comparison:
    base_rate = 0.05
    alpha = 0.05
    test = power.TwoSampleTest(base_rate, None, alpha)
    return Comparison(
        python_values=[
            test.compute_power(0.01, 4_000),
            test.solve_sample_size(0.01, 0.9),
            base_rate + test.solve_difference(4_000, 0.8),
        ],
        r_code="""
            solve_test <- function(...) power.prop.test(p1 = 0.05, ..., strict = TRUE, tol = 1e-12)
            c(solve_test(n = 4000, p2 = 0.06)$power,
              solve_test(p2 = 0.06, power = 0.9)$n,
              solve_test(n = 4000, power = 0.8)$p2)
        """,
    )


@GROUP.register("Power and size, means", call="power.t.test", tolerance=1e-7)
def _compare_mean_power() -> Comparison:
    standard_deviation = 20
    alpha = 0.05
    test = power.TwoSampleTest(0, standard_deviation, alpha)
    return Comparison(
        python_values=[
            test.compute_power(15, 12),
            test.solve_sample_size(2, 0.8),
            test.solve_difference(400, 0.9),
        ],
        r_code="""
            solve_test <- function(...) power.t.test(sd = 20, ..., strict = TRUE, tol = 1e-12)
            c(solve_test(n = 12, delta = 15)$power,
              solve_test(delta = 2, power = 0.8)$n,
              solve_test(n = 400, power = 0.9)$delta)
        """,
    )
