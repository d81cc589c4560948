"""The worked examples of ε-greedy, UCB1 and regret, against the R reference."""

import numpy as np

from banditstats.environments.synthetic import Bernoulli
from banditstats.parity.case import CaseGroup, Comparison
from banditstats.simulation.study import simulate
from banditstats.strategies import UCB1, EpsilonGreedy

GROUP = CaseGroup("Worked examples")
CLICK_RATES = np.array([0.02, 0.05, 0.08])


@GROUP.register("ε-greedy probabilities", call="epsilon_greedy", basis="transcribed")
def _compare_epsilon_greedy_probabilities() -> Comparison:
    means = [0.1, 0.4, 0.3, 0]
    return Comparison(
        python_values=EpsilonGreedy(0.2).probabilities(means, np.ones(len(means))),
        r_code="probabilities(epsilon_greedy(0.2), new_state(means))",
        r_variables={"means": means},
    )


@GROUP.register("UCB1 scores", call="ucb1", basis="transcribed")
def _compare_ucb1_scores() -> Comparison:
    means = [0.03, 0.06, 0.05]
    pulls = [100, 400, 50]
    return Comparison(
        python_values=UCB1().scores(means, pulls),
        r_code="ucb1()$compute_scores(new_state(means, pulls))",
        r_variables={"means": means, "pulls": pulls},
    )


@GROUP.register("Regret arithmetic", call="compute_regret_per_step", basis="transcribed")
def _compare_regret_arithmetic() -> Comparison:
    horizon = 5_000
    study = simulate(Bernoulli(CLICK_RATES), EpsilonGreedy(0.1), horizon=horizon, repetitions=1, rng=1)
    return Comparison(
        python_values=[study.growth.theory_slope[0], study.summary.realised_regret[0]],
        r_code="""
            allocation <- probabilities(epsilon_greedy(0.1), new_state(rates))
            c(compute_regret_per_step(rates, allocation),
              compute_realised_regret(rates, horizon, total_reward))
        """,
        r_variables={"rates": CLICK_RATES, "horizon": horizon, "total_reward": study.summary.reward},
    )
