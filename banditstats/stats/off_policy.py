"""Off-policy estimators on sufficient statistics, with analytic confidence intervals.

Every estimator averages a score that is linear in the vector (1, d, w, w·d), where d is a row's centered
reward and w is its importance weight. The Gram matrix of that vector therefore gives each estimate and its
variance, and no row has to be held in memory.
"""

from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array, ArrayOrFloat, safe_divide
from banditstats.stats.intervals import Interval, compute_wilson_interval

# Indices into the vector (1, d, w, w·d).
CONSTANT, REWARD, WEIGHT, WEIGHTED_REWARD = range(4)


class Estimate(NamedTuple):
    """A point estimate with its sampling variance."""

    value: float
    variance: float


class WeightedSums(NamedTuple):
    """The statistics of cells, which are sets of rows with one logged arm and one target distribution.

    Attributes:
        products: The Gram matrices of (1, d, w, w·d), with shape (cell, 4, 4).
        arm_index: By cell, the logged arm, as a column of `target_probabilities`.
        target_probabilities: The target policy, with shape (cell, arm). It may be a sparse array.
        reward_offset: The constant that was subtracted from each reward to give d.
    """

    products: Array
    arm_index: Array
    target_probabilities: Array
    reward_offset: float

    def sum_products(self, first: int, second: int = CONSTANT) -> float:
        """Return the sum over all rows of the product of two components of (1, d, w, w·d)."""
        return float(self.products[:, first, second].sum())

    @property
    def trial_count(self) -> float:
        """The number of trials that have a reward."""
        return self.sum_products(CONSTANT)

    @property
    def cell_trial_counts(self) -> Array:
        """The same by cell."""
        return self.products[:, CONSTANT, CONSTANT]

    @property
    def logged_arm_probabilities(self) -> Array:
        """By cell, the target policy's probability of the logged arm."""
        return self.target_probabilities[np.arange(len(self.arm_index)), self.arm_index]

    @property
    def effective_sample_size(self) -> float:
        """Kish's effective sample size, (Σw)² / Σw²."""
        return float(safe_divide(self.sum_products(WEIGHT) ** 2, self.sum_products(WEIGHT, WEIGHT), 0))

    @property
    def reward_mean(self) -> float:
        """The unweighted mean of the logged rewards."""
        return self.reward_offset + self.sum_products(REWARD) / self.trial_count

    @property
    def reward_variance(self) -> float:
        """The unweighted variance of the logged rewards."""
        mean_square = self.sum_products(REWARD, REWARD) / self.trial_count
        return max(mean_square - (self.sum_products(REWARD) / self.trial_count) ** 2, 0)

    def estimate_mean_score(
        self,
        *,
        constant: ArrayOrFloat = 0.0,
        reward: ArrayOrFloat = 0.0,
        weight: ArrayOrFloat = 0.0,
        weighted_reward: ArrayOrFloat = 0.0,
    ) -> Estimate:
        """Return the mean score for these coefficients of (1, d, w, w·d), each a scalar or by cell."""
        terms = (constant, reward, weight, weighted_reward)
        coefficients = np.column_stack([np.broadcast_to(term, len(self.arm_index)) for term in terms])
        trial_count = self.trial_count
        mean = float(np.einsum("ci,ci->", coefficients, self.products[:, CONSTANT]) / trial_count)
        coefficients[:, CONSTANT] -= mean
        squared_deviations = float(np.einsum("ci,cij,cj->", coefficients, self.products, coefficients))
        return Estimate(mean, max(squared_deviations, 0) / (trial_count * max(trial_count - 1, 1)))


def estimate_ipw(sums: WeightedSums) -> Estimate:
    """Return the inverse propensity weighted estimate, the mean of w·reward."""
    return sums.estimate_mean_score(weight=sums.reward_offset, weighted_reward=1.0)


def estimate_snipw(sums: WeightedSums) -> Estimate:
    """Return the self-normalized estimate, Σw·reward / Σw, with its variance by the delta method."""
    weight_sum = sums.sum_products(WEIGHT)
    if not weight_sum:
        return Estimate(np.nan, np.inf)
    centered_value = sums.sum_products(WEIGHTED_REWARD) / weight_sum
    scale = sums.trial_count / weight_sum
    linearized = sums.estimate_mean_score(weight=-centered_value * scale, weighted_reward=scale)
    return Estimate(sums.reward_offset + centered_value, linearized.variance)


def compute_doubly_robust_scores(
    *, direct_estimates: Array, weights: Array, rewards: ArrayOrFloat, predictions: Array
) -> Array:
    """Return each row's doubly robust (AIPW) score.

    Args:
        direct_estimates: The reward model's prediction under the target policy.
        weights: The importance weights.
        rewards: The logged rewards.
        predictions: The reward model's prediction for the logged arm.
    """
    return np.asarray(direct_estimates + weights * (rewards - predictions))


def estimate_doubly_robust(sums: WeightedSums) -> Estimate:
    """Return the mean doubly robust score, with each arm's leave-one-out mean as the reward model.

    An arm with under two rows is predicted by the mean of the other arms. The coefficients are the formula
    of `compute_doubly_robust_scores`, expanded in (1, d, w, w·d).
    """
    arm_count = sums.target_probabilities.shape[1]
    trial_counts = np.bincount(sums.arm_index, sums.cell_trial_counts, arm_count)
    reward_sums = np.bincount(sums.arm_index, sums.products[:, CONSTANT, REWARD], arm_count)
    other_arm_means = safe_divide(sums.sum_products(REWARD) - reward_sums, sums.trial_count - trial_counts, 0)
    arm_means = np.where(trial_counts > 1, safe_divide(reward_sums, trial_counts), other_arm_means)
    # The mean of a row's arm without that row is mean + influence·(mean − d).
    influence = safe_divide(1.0, trial_counts - 1, 0)[sums.arm_index]
    logged_arm_means = arm_means[sums.arm_index]
    target_influence = sums.logged_arm_probabilities * influence
    centered = sums.estimate_mean_score(
        constant=sums.target_probabilities @ arm_means + target_influence * logged_arm_means,
        reward=-target_influence,
        weight=-(1 + influence) * logged_arm_means,
        weighted_reward=1 + influence,
    )
    return Estimate(sums.reward_offset + centered.value, centered.variance)


class RewardSupport(NamedTuple):
    """The values that the logged rewards take.

    Attributes:
        minimum: The smallest reward.
        maximum: The largest reward.
        is_two_valued: Whether every reward is one of those two.
        is_zero_inflated: Whether most rewards are 0, and the rest take several values.
    """

    minimum: float
    maximum: float
    is_two_valued: bool
    is_zero_inflated: bool

    @property
    def is_binary(self) -> bool:
        """Whether every reward is 0 or 1."""
        return self.is_two_valued and {self.minimum, self.maximum} <= {0, 1}

    @property
    def mean_bounds(self) -> tuple[float, float]:
        """The limits of the true mean: the two values if there are two, and otherwise the rewards' sign."""
        if self.is_two_valued and self.minimum < self.maximum:
            return self.minimum, self.maximum
        if self.minimum == self.maximum and self.minimum in (0, 1):
            return 0, 1
        lower_bound = 0 if self.minimum >= 0 else -np.inf
        upper_bound = 0 if self.maximum <= 0 else np.inf
        return lower_bound, upper_bound


def build_scalar_interval(estimate: float, low: float, high: float) -> Interval:
    """Return the `Interval` of one estimate."""
    return Interval(*np.array([estimate, low, high], float))


def _compute_wilson_limits(
    estimate: Estimate, bounds: tuple[float, float], sample_size: float, critical_value: float
) -> tuple[float, float]:
    """Return the Wilson score limits of the mean of a reward that takes only the two values `bounds`."""
    lower_bound, upper_bound = bounds
    width = upper_bound - lower_bound
    rate = min(max((estimate.value - lower_bound) / width, 0), 1)
    if 0 < rate < 1 and estimate.variance > 0:
        sample_size = min(sample_size, rate * (1 - rate) * width**2 / estimate.variance)
    wilson = compute_wilson_interval(rate, sample_size, critical_value)
    return lower_bound + width * float(wilson.low), lower_bound + width * float(wilson.high)


def compute_value_interval(
    estimate: Estimate,
    support: RewardSupport,
    *,
    effective_sample_size: float,
    critical_value: float,
    is_normalized: bool,
) -> Interval:
    """Return the Wald interval of a policy's value, or a score interval where rare rewards skew the estimate.

    Unless the estimator `is_normalized`, the noise of the weights is part of its variance, so the score
    interval is extended to contain the Wald interval, and the estimate is not clipped.
    """
    value = estimate.value
    if not effective_sample_size > 0:
        return build_scalar_interval(value, -np.inf, np.inf)
    margin = critical_value * np.sqrt(estimate.variance)
    low = value - margin
    high = value + margin
    bounds = support.mean_bounds
    if np.isfinite(bounds).all() and (support.minimum < support.maximum or value == 0):
        wilson_low, wilson_high = _compute_wilson_limits(
            estimate, bounds, effective_sample_size, critical_value
        )
        low = wilson_low if is_normalized else min(low, wilson_low)
        high = wilson_high if is_normalized else max(high, wilson_high)
    elif support.is_zero_inflated and value > 0:
        # The upper score limit of a mean whose variance is proportional to it, as a Poisson count's is.
        high = value + margin**2 / (2 * value) + margin * np.sqrt(1 + (margin / (2 * value)) ** 2)
    if is_normalized:
        value = np.clip(value, *bounds)
    return build_scalar_interval(value, np.clip(low, *bounds), np.clip(high, *bounds))
