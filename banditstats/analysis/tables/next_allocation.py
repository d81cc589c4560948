"""Traffic allocation for the next batch of visitors: Thompson sampling with a floor."""

import numpy as np

from banditstats.analysis.guardrails import BROKEN
from banditstats.analysis.pipeline import AnalyzedBatch
from banditstats.analysis.tables.effects import get_arm_labels
from banditstats.analysis.tables.grouped import GroupedColumns, flatten_columns
from banditstats.errors import validate_float
from banditstats.stats.posterior import compute_prob_best_and_loss, get_default_floor


def build_allocation_table(batch: AnalyzedBatch, floor: float | None = None) -> GroupedColumns:
    """Return a row for each arm. A guardrail violation gives 0, and a failed check an even split."""
    analysis = batch.analysis
    first = analysis.metrics[0]
    arm_count = first.sample_sizes.shape[1]
    if floor is None:
        floor = get_default_floor(arm_count)
    floor = validate_float("floor", floor, at_least=0, at_most=1 / arm_count)
    is_eligible = np.ones(first.sample_sizes.shape, bool)
    for guardrail in analysis.guardrails.values():
        is_eligible &= guardrail.as_cost != BROKEN
    prob_best = first.ranking.prob_best.copy()
    posterior = first.ranking.posterior if first.spec.sign > 0 else first.ranking.posterior.negate()
    # Renormalizing would divide by 0 where an excluded arm has all the probability.
    for index in np.flatnonzero(~is_eligible.all(axis=1)).tolist():
        eligible = (index, is_eligible[index])
        prob_best[eligible] = compute_prob_best_and_loss(posterior.select(eligible)).prob_best
    eligible_count = is_eligible.sum(axis=1, keepdims=True)
    is_trusted = np.array([[advice.action != "fix"] for advice in analysis.advice])
    shares = np.where(is_trusted, floor + (1 - floor * eligible_count) * prob_best, 1 / eligible_count)
    return flatten_columns(
        {"arm": get_arm_labels(analysis), "share": shares * is_eligible}, np.ones(shares.shape, bool)
    )
