"""The posterior of an arm's mean: Beta for 0/1 rewards, and normal otherwise.

`known_sd` is the known standard deviation of the rewards, or 0 to estimate it. A positive value selects the
normal model even for 0/1 rewards. Except for `draw_from_posterior`, the functions also accept the arrays of
shape (decision, arm) that `Strategy.top_chances` receives.
"""

import numpy as np
from numpy.typing import NDArray

from banditstats.arrays import ArrayOrFloat
from banditstats.errors import InputError
from banditstats.strategies.arithmetic import select, sqrt
from banditstats.strategies.records import Arm, Round
lazy from banditstats.stats.argmax_probability import (
    compute_beta_argmax_probabilities,
    compute_normal_argmax_probabilities,
)

# An arm's variance replaces the pooled one above a ratio of 1 + _VARIANCE_MARGIN / pulls. Below that ratio
# the excess is mostly sampling error, and would only add exploration.
_VARIANCE_MARGIN = 8.0
# With this many degrees of freedom in the pooled variance, one play of an arm is enough.
_MIN_DEGREES_OF_FREEDOM = 5.0


def compute_standard_error(arm: Arm, round: Round, known_sd: float) -> float:
    """Return the posterior standard deviation of the arm's mean in the normal model.

    The pooled variance is a lower bound on the estimate, or an arm with only zeros would never be played.
    """
    exceeds_pooled = arm.variance * arm.pulls > round.pooled_variance * (arm.pulls + _VARIANCE_MARGIN)
    estimated_variance = select(exceeds_pooled, arm.variance, round.pooled_variance)
    return sqrt(select(known_sd > 0, known_sd * known_sd, estimated_variance) / arm.pulls)


def needs_forced_play(arm: Arm, round: Round, known_sd: float) -> bool:
    """Return whether the normal model still lacks a mean or a variance for this arm."""
    needs_second_play = (arm.plays < 2) & (round.pulls < round.all_arms + _MIN_DEGREES_OF_FREEDOM)
    lacks_variance = needs_second_play | (round.pooled_variance == 0)
    return (arm.pulls == 0) | (lacks_variance & (known_sd == 0))


def _compute_beta_parameters(arm: Arm, prior: tuple[float, float]) -> tuple[float, float]:
    return prior[0] + arm.total, prior[1] + (arm.pulls - arm.total)


def draw_from_posterior(arm: Arm, round: Round, prior: tuple[float, float], known_sd: float) -> float:
    """Return a draw of the arm's mean, or the score that forces a play if it has no posterior yet."""
    if round.binary & (known_sd == 0):
        a, b = _compute_beta_parameters(arm, prior)
        rate: float = arm.draw_beta(a, b)
        return rate
    if needs_forced_play(arm, round, known_sd):
        return arm.untried()
    deviation: float = compute_standard_error(arm, round, known_sd) * arm.draw_normal()
    return arm.mean + deviation


def compute_normal_draw_probabilities(
    arms: Arm, standard_errors: ArrayOrFloat, is_forced: NDArray[np.bool_] | bool
) -> NDArray[np.float64]:
    """Return each arm's probability of the largest normal draw. Forced arms take precedence."""
    is_forced = np.asarray(is_forced)
    if not is_forced.any():
        return compute_normal_argmax_probabilities(arms.mean, standard_errors)
    priority = np.where(is_forced, -arms.plays, -np.inf)  # ordered as `Arm.untried` is
    has_top_priority = priority == priority.max(axis=-1, keepdims=True)
    forced_probabilities = has_top_priority / has_top_priority.sum(axis=-1, keepdims=True)
    draw_probabilities = compute_normal_argmax_probabilities(
        arms.mean, np.where(is_forced, 1, standard_errors)
    )
    return np.where(is_forced.any(axis=-1, keepdims=True), forced_probabilities, draw_probabilities)


def compute_thompson_probabilities(
    arms: Arm, round: Round, prior: tuple[float, float], known_sd: float
) -> NDArray[np.float64]:
    """Return each arm's probability of the largest `draw_from_posterior`."""
    if round.binary and known_sd == 0:
        return compute_beta_argmax_probabilities(*_compute_beta_parameters(arms, prior))
    with np.errstate(all="ignore"):
        standard_errors = compute_standard_error(arms, round, known_sd)
        is_forced = needs_forced_play(arms, round, known_sd)
        return compute_normal_draw_probabilities(arms, standard_errors, is_forced)


def validate_floor(floor: float, arm_count: int) -> None:
    """Raise `InputError` if `arm_count` arms cannot each have a probability of at least `floor`."""
    if floor * arm_count > 1 + 1e-12:
        raise InputError(f"floor must be at most {1 / arm_count:.4g} with {arm_count} arms, got {floor}.")
