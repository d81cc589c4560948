"""The order of the arms on one metric: which leads, which are significantly behind, and their posteriors.

Unless stated otherwise, arrays have the shape (experiment, arm).
"""

from typing import NamedTuple

import numpy as np

from banditstats.analysis.comparison import ARM, REFERENCE, ArmComparer, ArmDifferences
from banditstats.analysis.estimation import MetricData
from banditstats.analysis.thresholds import MIN_EVENTS
from banditstats.arrays import Array, safe_divide, take_per_row
from banditstats.stats.posterior import (
    Beta,
    BetaPrior,
    Normal,
    Posterior,
    choose_default_prior,
    compute_prob_best_and_loss,
)

_MIN_ARM_TRIALS = 10
_LOW_COUNT_RATIO = 0.02  # of the largest arm's trials


class AdjustedMeans(NamedTuple):
    """Means whose differences from the reference arm, and their errors, are those of the comparison."""

    mean: Array
    effective_size: Array  # 0 for an arm that cannot be compared with the reference arm
    variance: Array


class ArmRanking(NamedTuple):
    """The result of `rank_arms`.

    Attributes:
        is_low_count_arm: Arms that are too small to lead.
        reference_arm: By experiment, the arm whose worst comparison is the best. Any winner is this arm.
        is_unbeaten: The other arms that are not significantly worse than the reference arm.
        adjusted: The means that the posterior is centered on.
        prior: Of a rate, by experiment.
        posterior: Of each arm's mean.
        prob_best: Each arm's posterior probability of being the best.
        expected_loss: From choosing each arm.
        leader: By experiment, the arm that beats all but low-count arms, or else the likeliest to be best.
        runner_up: By experiment, the likeliest best arm that the leader does not beat, or else the closest.
    """

    is_low_count_arm: Array
    reference_arm: Array
    is_unbeaten: Array
    adjusted: AdjustedMeans
    prior: BetaPrior
    posterior: Posterior
    prob_best: Array
    expected_loss: Array
    leader: Array
    runner_up: Array

    @property
    def has_contender(self) -> Array:
        """By experiment, whether the reference arm fails to beat some arm that is not a low-count one."""
        return np.asarray((self.is_unbeaten & ~self.is_low_count_arm).any(axis=-1))

    @property
    def display_order(self) -> Array:
        """The arms from the leader down."""
        is_follower = ~mask_arm(self.leader, self.prob_best.shape[-1])
        keys = (self.expected_loss, -self.prob_best.round(3), is_follower, self.is_low_count_arm)
        return np.asarray(np.lexsort(keys))


def mask_arm(arm: Array, arm_count: int) -> Array:
    """Return a mask with a last axis of arms, which is true at `arm`."""
    return np.asarray(np.arange(arm_count) == np.asarray(arm)[..., None])


def find_low_count_arms(trial_counts: Array) -> Array:
    """Return a mask of arms with very few trials, which usually indicates a mistyped label."""
    is_relatively_small = trial_counts <= _LOW_COUNT_RATIO * trial_counts.max(axis=-1, keepdims=True)
    return np.asarray((trial_counts < _MIN_ARM_TRIALS) & is_relatively_small)


def _compute_leads(differences: ArmDifferences, is_low_count_arm: Array) -> Array:
    """Return the reference arm's advantage over each arm, in margins of error. NaN where it is undefined."""
    advantage, low, high = differences.gain.negate()
    margin = np.where(advantage > 0, advantage - low, high - advantage)
    leads = np.where(margin < np.inf, advantage / (margin + 1e-100), 1e-9 * np.sign(advantage))
    return np.where(is_low_count_arm, np.nan, leads)


def _find_reference_arms(comparer: ArmComparer, is_low_count_arm: Array) -> Array:
    """Return the arm with the best worst comparison, by moving to any arm ahead of the current one."""
    sizes = comparer.data.sample_sizes
    is_control_large = take_per_row(sizes, comparer.control) >= sizes.max(axis=1) / 2
    current = np.where(is_control_large, comparer.control, sizes.argmax(axis=1))
    best = current
    best_lead = np.full(len(sizes), -np.inf)
    is_visited = np.zeros(sizes.shape, bool)
    while not take_per_row(is_visited, current).all():
        leads = _compute_leads(comparer.compare_with(current), is_low_count_arm)
        worst_lead = np.fmin.reduce(leads, axis=1, initial=np.inf)
        best = np.where(worst_lead > best_lead, current, best)
        best_lead = np.maximum(best_lead, worst_lead)
        is_visited |= mask_arm(current, sizes.shape[1])
        leads = np.where(is_visited | np.isnan(leads), np.inf, leads)
        current = np.where((leads < 0).any(axis=1), leads.argmin(axis=1), current)
    return best


def _adjust_means(data: MetricData, differences: ArmDifferences, reference_arm: Array) -> AdjustedMeans:
    is_reference = mask_arm(reference_arm, data.sample_sizes.shape[1])
    largest_rival = differences.effective_sizes[..., REFERENCE].argmax(axis=1)

    def apportion_variance(variances: Array) -> Array:
        """Give the reference arm its variance against its largest rival, and each other arm the remainder."""
        reference_variance = take_per_row(variances[..., REFERENCE], largest_rival)[:, None]
        remainder = np.maximum(variances[..., REFERENCE] - reference_variance, 0)
        return np.where(is_reference, reference_variance, variances[..., ARM] + remainder)

    reference_mean = take_per_row(differences.means.estimate[..., REFERENCE], largest_rival)[:, None]
    mean = reference_mean + np.where(is_reference, 0, differences.difference.estimate)
    inverse_sizes = apportion_variance(safe_divide(1.0, differences.effective_sizes))
    sizes = np.where(np.isnan(mean), 0, safe_divide(1.0, inverse_sizes, 0))
    if data.is_binary:
        variance = safe_divide(mean * (1 - mean), sizes)
        mean = mean.clip(0, 1)
    else:
        is_sparse = data.events.is_sparse
        is_side_sparse = np.stack(
            np.broadcast_arrays(is_sparse, take_per_row(is_sparse, reference_arm)[:, None]), axis=-1
        )
        variance = apportion_variance(
            np.maximum(differences.hc2_variances, is_side_sparse * differences.pooled_variances)
        )
    is_comparable = differences.effective_sizes.any(axis=(1, 2))[:, None]
    return AdjustedMeans(
        mean=np.where(is_comparable, mean, data.pooled.mean),
        effective_size=np.where(is_comparable, sizes, data.pooled.effective_size),
        variance=np.where(is_comparable, variance, data.pooled.variance),
    )


def _choose_prior(data: MetricData, requested: tuple[float, float] | None) -> BetaPrior:
    sizes = data.sample_sizes
    if requested or not data.is_binary:
        successes, failures = requested or (np.nan, np.nan)
        return BetaPrior(np.full(len(sizes), successes), np.full(len(sizes), failures))
    return choose_default_prior(np.nansum(sizes * data.pooled.mean, axis=1), sizes.sum(axis=1))


def _compute_posterior(data: MetricData, adjusted: AdjustedMeans, prior: BetaPrior) -> Posterior:
    sizes = adjusted.effective_size
    is_known = (sizes > 0) & ~np.isnan(adjusted.mean)
    if data.is_binary:
        successes = np.where(is_known, adjusted.mean * sizes, 0)
        return Beta(prior.successes[:, None] + successes, prior.failures[:, None] + sizes - successes)
    pooled = data.pooled
    total_size = pooled.effective_size.sum(axis=1, keepdims=True)
    overall_mean = safe_divide(
        np.nansum(pooled.effective_size * pooled.mean, axis=1, keepdims=True), total_size, 0
    )
    mean = np.where(is_known, adjusted.mean, overall_mean)
    total_squares = pooled.sum_of_squares + pooled.effective_size * (mean - overall_mean) ** 2
    trial_variance = total_squares.sum(axis=1, keepdims=True) / np.maximum(total_size - 1, 1)
    is_small = (sizes < MIN_EVENTS) & (data.events.nonzero < data.min_events)
    small_sample_variance = is_small * trial_variance / np.maximum(sizes, 1)
    variance = np.fmax(np.where(is_known, adjusted.variance, 0), small_sample_variance)
    # Quadrature needs a positive width, also for an arm with constant rewards.
    min_sd = 1e-9 * np.sqrt(trial_variance) + 1e-11 * np.abs(mean).max(axis=1, keepdims=True)
    return Normal(mean, np.maximum(np.sqrt(variance), np.maximum(min_sd, 1e-100)))


def _find_runners_up(
    differences: ArmDifferences, leader: Array, is_low_count_arm: Array, prob_best: Array
) -> Array:
    """`differences` are from the leader."""
    is_follower = ~mask_arm(leader, prob_best.shape[1])
    is_eligible = is_follower & ~is_low_count_arm
    is_eligible = np.where(is_eligible.any(axis=1, keepdims=True), is_eligible, is_follower)
    is_unbeaten = is_eligible & ~differences.is_worse
    likeliest = np.where(is_unbeaten, prob_best, -1).argmax(axis=1)
    leads = np.where(is_eligible, _compute_leads(differences, is_low_count_arm), np.nan)
    closest = np.where(np.isnan(leads), np.inf, leads).argmin(axis=1)
    runner_up = np.where(is_unbeaten.any(axis=1), likeliest, closest)
    return np.where(is_eligible.sum(axis=1) < 2, is_eligible.argmax(axis=1), runner_up)


def rank_arms(comparer: ArmComparer, prior: tuple[float, float] | None) -> ArmRanking:
    """Return the ranking of each experiment's arms. `prior` is the user's Beta prior, if any."""
    data = comparer.data
    arm_count = data.sample_sizes.shape[1]
    is_low_count_arm = find_low_count_arms(data.sample_sizes)
    leaves_two_arms = (~is_low_count_arm).sum(axis=1, keepdims=True) > 1
    is_low_count_arm = np.where(leaves_two_arms, is_low_count_arm, data.sample_sizes == 0)
    reference_arm = _find_reference_arms(comparer, is_low_count_arm)
    differences = comparer.compare_with(reference_arm)
    is_unbeaten = ~differences.is_worse & ~mask_arm(reference_arm, arm_count)
    adjusted = _adjust_means(data, differences, reference_arm)
    beta_prior = _choose_prior(data, prior)
    posterior = _compute_posterior(data, adjusted, beta_prior)
    prob_best, expected_loss = compute_prob_best_and_loss(
        posterior if data.spec.sign > 0 else posterior.negate()
    )
    leader = reference_arm
    if arm_count > 2:
        likeliest = np.where(is_low_count_arm | (adjusted.effective_size == 0), -1, prob_best).argmax(axis=1)
        leader = np.where((is_unbeaten & ~is_low_count_arm).any(axis=1), likeliest, reference_arm)
    return ArmRanking(
        is_low_count_arm=is_low_count_arm,
        reference_arm=reference_arm,
        is_unbeaten=is_unbeaten,
        adjusted=adjusted,
        prior=beta_prior,
        posterior=posterior,
        prob_best=prob_best,
        expected_loss=expected_loss,
        leader=leader,
        runner_up=_find_runners_up(comparer.compare_with(leader), leader, is_low_count_arm, prob_best),
    )
