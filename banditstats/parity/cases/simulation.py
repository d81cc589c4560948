"""The statistics of a simulation study, against R. They follow the other statistics in the report."""

import numpy as np

from banditstats.parity.case import CaseGroup, Comparison
from banditstats.parity.cases.worked_examples import CLICK_RATES
from banditstats.stats import growth
from banditstats.stats.bootstrap import compute_mean_interval

GROUP = CaseGroup("Statistics")


@GROUP.register("Growth fit", call="fit_growth_exponent", basis="transcribed")
def _compare_growth_exponent() -> Comparison:
    increments = np.random.default_rng(6).gamma(2, size=(5, 60)) * 1.5 ** np.arange(5)[:, None]
    return Comparison(
        python_values=growth.fit_slope(increments),
        r_code="fit_growth_exponent(increments)",
        r_variables={"increments": increments},
    )


@GROUP.register(
    "Lai-Robbins constant, UCB1's bound",
    call="compute_lai_robbins_constant, compute_ucb1_bound",
    basis="transcribed",
)
def _compare_regret_bounds() -> Comparison:
    return Comparison(
        python_values=[
            growth.compute_lai_robbins_constant(CLICK_RATES),
            float(growth.compute_ucb1_bound(CLICK_RATES, np.array(1e6))),
        ],
        r_code="c(compute_lai_robbins_constant(rates), compute_ucb1_bound(rates, 1e6))",
        r_variables={"rates": CLICK_RATES},
    )


@GROUP.register("Interval over repetitions (by simulation)", call="boot::boot.ci, t.test", tolerance=0.03)
def _compare_bootstrap_interval() -> Comparison:
    values = np.random.default_rng(7).lognormal(3, 1, 100)
    _, low, high = compute_mean_interval(values[None], 0.05, 0, np.inf)
    return Comparison(
        python_values=[low, high], r_code="compute_hull_interval(values)", r_variables={"values": values}
    )
