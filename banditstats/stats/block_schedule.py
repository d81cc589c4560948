"""Tests of whether the arms of a sequence of blocks were scheduled in advance, and not chosen by a bandit."""

import numpy as np
from scipy import special

from banditstats.arrays import Array, safe_divide
from banditstats.stats.block_grid import MIN_SWITCHES, BlockSequence

_MIN_SWITCHES_PER_REGION = 1.5  # a stepped wedge and a crossover have one
_MIN_RELATIVE_ALLOCATION = 0.3  # of an even split; a bandit gives a losing arm less
_MIN_RELATIVE_SWITCH_RATE = 0.5  # of that of independent blocks
_MIN_FEEDBACK_BLOCKS = 24
_FEEDBACK_ALPHA = 1e-5
_HISTORY_BLOCKS = 4
_MAX_PERIOD = 400
_MIN_PERIODIC_AGREEMENT = 0.98


def _has_long_runs(blocks: BlockSequence, allocation: Array, alpha: float) -> bool:
    """Return whether the arm changes significantly, and much, less often than in independent blocks."""
    switch_count = blocks.is_switch.sum()
    opportunity_count = blocks.has_predecessor.sum()
    switch_probability = 1 - (allocation**2).sum()
    return bool(
        switch_count < _MIN_RELATIVE_SWITCH_RATE * switch_probability * opportunity_count
        and special.bdtr(switch_count, opportunity_count, switch_probability) < alpha
    )


def _has_allocation_trend(blocks: BlockSequence, allocation: Array, alpha: float) -> bool:
    """Return whether some arms have earlier blocks than others, by the Kruskal-Wallis test."""
    _, ranks = np.unique(blocks.number, return_inverse=True)
    scores = (ranks - ranks.mean()) / ranks.std()
    chi_square = (np.bincount(blocks.arm, scores) ** 2 / (allocation * len(scores))).sum()
    return bool(special.chdtrc(len(allocation) - 1, chi_square) < alpha)


def _is_periodic(arms: Array) -> bool:
    periods = range(2, min(len(arms) // 3, _MAX_PERIOD) + 1)
    return any((arms[period:] == arms[:-period]).mean() >= _MIN_PERIODIC_AGREEMENT for period in periods)


def _compute_residuals(regressors: Array, response: Array) -> Array:
    scaled = safe_divide(regressors, np.abs(regressors).max(axis=0), 0)
    coefficients = np.linalg.lstsq(scaled, response)[0]
    return np.asarray(response - scaled @ coefficients)


def _compute_feedback_pvalue(blocks: BlockSequence, arm: int) -> float:
    """Return the p-value for whether the lead of `arm` so far predicts that it is chosen next."""
    is_side = np.column_stack([blocks.arm == arm, blocks.arm != arm])
    trial_counts = np.cumsum(is_side * blocks.trial_counts[:, None], axis=0)[:-1]
    means = safe_divide(np.cumsum(is_side * blocks.reward_sums[:, None], axis=0)[:-1], trial_counts)
    lead = np.nan_to_num(means[:, 0] - means[:, 1])
    elapsed = np.arange(1.0, len(is_side))
    surplus = np.cumsum(is_side[:-1, 0] - is_side[:, 0].mean())
    bonuses = np.sqrt(safe_divide(np.log1p(trial_counts.sum(axis=1, keepdims=True)), trial_counts, 0))
    bonus_lead = (bonuses[:, 0] - bonuses[:, 1]) * elapsed**1.5
    recent_arms = [np.roll(is_side[:, 0], lag)[1:] for lag in range(1, _HISTORY_BLOCKS + 1)]
    # A schedule may depend on earlier arms too. The lead has the scales of Thompson sampling and of UCB.
    balance = np.column_stack([np.ones(len(lead)), surplus, bonus_lead, *recent_arms])
    feedback = np.column_stack([np.sign(lead), lead * elapsed**0.5, lead * elapsed**1.5])
    choice_residuals = _compute_residuals(balance, is_side[1:, 0].astype(float))
    # Wooldridge's robust score test, since a schedule may be random in only a few of its blocks.
    scores = _compute_residuals(balance, feedback) * choice_residuals[:, None]
    chi_square = len(lead) - (_compute_residuals(scores, np.ones(len(lead))) ** 2).sum()
    return float(special.chdtrc(feedback.shape[1], max(chi_square, 0)))


def _follows_rewards(blocks: BlockSequence, arm_count: int) -> bool:
    if blocks.region.any() or len(blocks.arm) < _MIN_FEEDBACK_BLOCKS:
        return False
    pvalue = min(_compute_feedback_pvalue(blocks, arm) for arm in range(arm_count))
    # Under a trend, a fixed rotation moves the lead in step with the arm.
    return pvalue * arm_count < _FEEDBACK_ALPHA and not _is_periodic(blocks.arm)


def is_scheduled(blocks: BlockSequence, alpha: float) -> bool:
    """Return whether the arms keep switching, in steady proportions and regardless of the rewards.

    `alpha` is the level of the tests for long runs and for a trend. The arms must be numbered without gaps.
    """
    allocation = np.bincount(blocks.arm) / len(blocks.arm)
    region_count = np.count_nonzero(~blocks.has_predecessor)
    return bool(
        blocks.is_switch.sum() >= max(MIN_SWITCHES, _MIN_SWITCHES_PER_REGION * region_count)
        and allocation.min() * len(allocation) >= _MIN_RELATIVE_ALLOCATION
        and not _has_long_runs(blocks, allocation, alpha)
        and not _has_allocation_trend(blocks, allocation, alpha)
        and not _follows_rewards(blocks, len(allocation))
    )
