"""The models of contextual strategies, against R's `solve` and `glm`."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from banditstats.agent.agent import Agent
from banditstats.arrays import Array
from banditstats.engine.trace import trace_decisions
from banditstats.environments.contextual import Contextual
from banditstats.parity.case import CaseGroup, Comparison
from banditstats.simulation.options import create_jobs
from banditstats.strategies import LinUCB, LogisticUCB

GROUP = CaseGroup("Context")

_ARM_COUNT = 3
_FEATURE_COUNT = 10  # more than the 8 columns that the engine's matrix routines process in one block


class _Population(NamedTuple):
    """Contexts with shape (row, feature), on very different scales, and rates with shape (row, arm)."""

    contexts: Array
    rates: Array


def _create_population(row_count: int) -> _Population:
    rng = np.random.default_rng(0)
    features = rng.uniform(-1, 1, (row_count, _FEATURE_COUNT))
    log_odds = features @ rng.normal(0, 0.5, (_FEATURE_COUNT, _ARM_COUNT)) - 1
    return _Population(contexts=features * 10.0 ** np.arange(_FEATURE_COUNT) + 50, rates=expit(log_odds))


@GROUP.register("LinUCB step by step", call="ridge regression by solve", basis="transcribed", tolerance=1e-6)
def _compare_linucb_scores() -> Comparison:
    """The intercept's penalty of 1e-6 makes the system ill-conditioned, which costs both sides precision."""
    population = _create_population(200)
    first_step = 20
    environment = Contextual(population.contexts, population.rates)
    [job] = create_jobs(environment, LinUCB(), horizon=400, repetitions=1, rng=1).values()
    trace = trace_decisions(job)
    return Comparison(
        python_values=trace.scores[first_step - 1 :],
        r_code="""
            population_size <- nrow(contexts)
            features <- cbind(1, scale(contexts) * sqrt(population_size / (population_size - 1)))[rows, ]
            penalty <- diag(c(1e-6, rep(1, ncol(contexts))))
            fit_arm <- function(arm, step) {
              arm_steps <- which(arms[seq_len(step - 1)] == arm)
              design <- features[arm_steps, , drop = FALSE]
              arm_rewards <- rewards[arm_steps]
              gram <- crossprod(design) + penalty
              coefficients <- solve(gram, crossprod(design, arm_rewards))
              c(prediction = features[step, ] %*% coefficients,
                leverage = features[step, ] %*% solve(gram, features[step, ]),
                residual_sum = sum(arm_rewards^2) - sum(arm_rewards * design %*% coefficients))
            }
            sapply(first_step:length(arms), function(step) {
              fits <- sapply(sort(unique(arms)), fit_arm, step)
              residual_variance <- sum(fits["residual_sum", ]) / (step - 1)
              fits["prediction", ] + sqrt(fits["leverage", ] * residual_variance)
            })
        """,
        r_variables={
            "contexts": population.contexts,
            "first_step": first_step,
            "rows": trace.row + 1,
            "arms": trace.arm + 1,
            "rewards": trace.reward,
        },
    )


@GROUP.register("Logistic predictions and their standard errors", call="glm", tolerance=0.025)
def _compare_logistic_predictions() -> Comparison:
    """Laplace updates are approximate, so the tolerance is half of a prediction's standard error of 0.05."""
    population = _create_population(20_000)
    prediction_count = 20
    clicks = (np.random.default_rng(1).random(len(population.rates)) < population.rates[:, 0]).astype(float)
    context_names = [f"x{index + 1}" for index in range(_FEATURE_COUNT)]
    log = pd.DataFrame(population.contexts, columns=context_names).assign(arm="A", reward=clicks)

    def compute_scores(width: float) -> Array:
        agent = Agent.from_log(LogisticUCB(width), log, context=context_names)
        return np.ravel([agent.scores(context=context) for context in population.contexts[:prediction_count]])

    predictions = compute_scores(width=0)
    standard_errors = compute_scores(width=1) - predictions
    return Comparison(
        python_values=np.append(predictions, np.log(standard_errors)),
        r_code="""
            visitors <- data.frame(contexts)
            fit <- glm(clicks ~ ., binomial, visitors)
            predictions <- predict(fit, head(visitors, prediction_count), se.fit = TRUE)
            c(predictions$fit, log(predictions$se.fit))
        """,
        r_variables={"contexts": population.contexts, "prediction_count": prediction_count, "clicks": clicks},
    )
