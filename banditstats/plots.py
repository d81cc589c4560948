"""Every figure of the reports. Each function takes a result and an optional `ax`, and returns the Axes.

Examples:
    >>> import banditstats as bs
    >>> from matplotlib.figure import Figure
    >>> result = bs.analyze({"control": (90, 1_000), "new": (140, 1_000)})
    >>> ax = bs.plots.arm_intervals(result, ax=Figure().add_subplot())
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['new', 'control']
"""

from banditstats.reporting.plots.aa_tests import copy_intervals, pvalue_histogram
from banditstats.reporting.plots.analysis import (
    arm_intervals,
    differences,
    posteriors,
    regret_by_arm,
    regret_over_time,
    reward_over_time,
    segment_differences,
    traffic,
)
from banditstats.reporting.plots.audit import audit_counts, audit_plays
from banditstats.reporting.plots.decision import (
    effect_over_time,
    experiment_lifts,
    experiment_verdicts,
    lift_posteriors,
)
from banditstats.reporting.plots.evaluate import policy_value
from banditstats.reporting.plots.exposure import exposure_curve
from banditstats.reporting.plots.parity import parity_curves
from banditstats.reporting.plots.personalise import personal_gains
from banditstats.reporting.plots.plan import design_tradeoff, power_curve
from banditstats.reporting.plots.replay import learning_curves, replay_rewards
from banditstats.reporting.plots.simulation import (
    allocation,
    average_reward,
    choice_probabilities,
    growth_exponents,
    ranked_regret,
    recent_best_share,
    recent_reward,
    regret_curves,
    regret_spread,
    response,
    sensitivity,
)

__all__ = [
    "allocation",
    "arm_intervals",
    "audit_counts",
    "audit_plays",
    "average_reward",
    "choice_probabilities",
    "copy_intervals",
    "design_tradeoff",
    "differences",
    "effect_over_time",
    "experiment_lifts",
    "experiment_verdicts",
    "exposure_curve",
    "growth_exponents",
    "learning_curves",
    "lift_posteriors",
    "parity_curves",
    "personal_gains",
    "policy_value",
    "posteriors",
    "power_curve",
    "pvalue_histogram",
    "ranked_regret",
    "recent_best_share",
    "recent_reward",
    "regret_by_arm",
    "regret_curves",
    "regret_over_time",
    "regret_spread",
    "replay_rewards",
    "response",
    "reward_over_time",
    "segment_differences",
    "sensitivity",
    "traffic",
]
