"""The contextual speed baseline: a numba loop with one ridge regression per arm, one repetition at a time.

Each step samples a row of contexts, and rewards are 0 or 1. Only the final regret is kept.
"""

import math

import numpy as np
from numba import njit

from banditstats.arrays import Array

_ROW_COUNT = 5_000


@njit(error_model="numpy", fastmath=True)
def simulate_regrets(
    is_thompson: bool,
    contexts: Array,
    true_means: Array,
    horizon: int,
    repetition_count: int,
    exploration_scale: float,
    generator: np.random.Generator,
) -> Array:
    """Return each repetition's regret. `contexts` is (row, feature), and `true_means` is (row, arm)."""
    row_count, feature_count = contexts.shape
    arm_count = true_means.shape[1]
    regrets = np.zeros(repetition_count)
    directions = np.empty((arm_count, feature_count))  # each arm's covariance times the context
    for repetition in range(repetition_count):
        covariances = np.zeros((arm_count, feature_count, feature_count))
        coefficients = np.zeros((arm_count, feature_count))
        for arm in range(arm_count):
            covariances[arm] = np.eye(feature_count)
        for _ in range(horizon):
            row = int(generator.random() * row_count)
            context = contexts[row]
            best_score = -1e300
            best_arm = 0
            best_mean = 0.0
            best_variance = 0.0
            for arm in range(arm_count):
                mean = 0.0
                variance = 0.0
                for feature in range(feature_count):
                    direction = 0.0
                    for column in range(feature_count):
                        direction += covariances[arm, feature, column] * context[column]
                    directions[arm, feature] = direction
                    mean += coefficients[arm, feature] * context[feature]
                    variance += direction * context[feature]
                multiplier = generator.standard_normal() if is_thompson else 1.0
                score = mean + exploration_scale * math.sqrt(variance) * multiplier
                if score > best_score:
                    best_score = score
                    best_arm = arm
                    best_mean = mean
                    best_variance = variance
            reward = np.float64(generator.random() < true_means[row, best_arm])
            for feature in range(feature_count):
                gain = directions[best_arm, feature] / (1 + best_variance)
                coefficients[best_arm, feature] += gain * (reward - best_mean)
                for column in range(feature_count):
                    covariances[best_arm, feature, column] -= gain * directions[best_arm, column]
            regrets[repetition] += true_means[row].max() - true_means[row, best_arm]
    return regrets


def create_problem(arm_count: int, feature_count: int, seed: int = 0) -> tuple[Array, Array]:
    """Return contexts and the click rates of a logistic model. `feature_count` includes the intercept."""
    generator = np.random.default_rng(seed)
    contexts = generator.standard_normal((_ROW_COUNT, feature_count - 1))
    coefficients = generator.standard_normal((feature_count - 1, arm_count))
    log_odds = contexts @ coefficients / math.sqrt(feature_count) - 2
    return contexts, 1 / (1 + np.exp(-log_odds))
