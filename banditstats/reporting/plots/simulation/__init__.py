"""Figures of simulated studies, sweeps and explanations."""

from banditstats.reporting.plots.simulation.parameters import choice_probabilities, response, sensitivity
from banditstats.reporting.plots.simulation.regret import (
    growth_exponents,
    ranked_regret,
    regret_curves,
    regret_spread,
)
from banditstats.reporting.plots.simulation.rewards import (
    allocation,
    average_reward,
    recent_best_share,
    recent_reward,
)

__all__ = [
    "allocation",
    "average_reward",
    "choice_probabilities",
    "growth_exponents",
    "ranked_regret",
    "recent_best_share",
    "recent_reward",
    "regret_curves",
    "regret_spread",
    "response",
    "sensitivity",
]
