"""Permutation tests of whether two samples of runs have the same distribution.

If both samples come from one strategy, every split of the pooled runs is as likely as the observed split. So
the tests keep their significance level however skewed regret is, and however few runs there are.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array

# Enough permutations are drawn that the rejection region of each test holds this many.
_TAIL_PERMUTATION_COUNT = 5
_PERMUTATIONS_PER_BLOCK = 500
_STATISTIC_TOLERANCE = 1e-9


class PermutationTest(NamedTuple):
    """A test of the largest standardized difference in means over several features.

    Attributes:
        feature_index: The feature that differs most.
        statistic: Its absolute difference, in standard errors.
        critical_value: The largest statistic that passes.
    """

    feature_index: int
    statistic: float
    critical_value: float

    @property
    def passed(self) -> bool:
        """Whether the samples are compatible with one distribution."""
        return self.statistic <= self.critical_value + _STATISTIC_TOLERANCE


def _standardize_features(features: Array, sample_size: int) -> Array:
    """Return `features` scaled so that a row's sum over a random sample has mean 0 and variance 1."""
    pool_size = features.shape[1]
    finite_population_factor = math.sqrt(sample_size * (pool_size - sample_size) / (pool_size - 1))
    standard_errors = features.std(axis=1, keepdims=True) * finite_population_factor
    is_variable = np.ptp(features, axis=1, keepdims=True) > 0
    deviations = features - features.mean(axis=1, keepdims=True)
    return np.asarray(deviations * is_variable / np.where(is_variable, standard_errors, 1))


def _draw_null_statistics(
    scores: Array, sample_size: int, permutation_count: int, rng: np.random.Generator
) -> Array:
    """Return each feature's statistic under random splits, with shape (feature, permutation)."""
    pool_size = scores.shape[1]
    blocks = []
    for start in range(0, permutation_count, _PERMUTATIONS_PER_BLOCK):
        indicators = np.zeros((min(_PERMUTATIONS_PER_BLOCK, permutation_count - start), pool_size))
        for indicator in indicators:
            indicator[rng.choice(pool_size, sample_size, replace=False, shuffle=False)] = 1
        blocks.append(np.abs(scores @ indicators.T))
    return np.hstack(blocks)


def run_permutation_tests(
    feature_sets: Sequence[Array], sample_size: int, rng: np.random.Generator, alpha: float
) -> list[PermutationTest]:
    """Return a test for each feature set, on the same permutations.

    Args:
        feature_sets: Arrays with shape (feature, pooled run).
        sample_size: The number of runs in the first sample, which come first in the pool.
        rng: The source of the permutations.
        alpha: The significance level of all tests together, with a Bonferroni correction.
    """
    scores = _standardize_features(np.vstack(feature_sets), sample_size)
    # The observed split counts as one of the permutations.
    permutation_count = math.ceil(_TAIL_PERMUTATION_COUNT * len(feature_sets) / alpha) - 1
    boundaries = np.cumsum([len(features) for features in feature_sets])[:-1]
    observed_sets = np.split(np.abs(scores[:, :sample_size].sum(axis=1)), boundaries)
    null_sets = np.split(_draw_null_statistics(scores, sample_size, permutation_count, rng), boundaries)
    return [
        PermutationTest(
            feature_index=int(observed.argmax()),
            statistic=float(observed.max()),
            critical_value=float(np.sort(null_statistics.max(axis=0))[-_TAIL_PERMUTATION_COUNT]),
        )
        for observed, null_statistics in zip(observed_sets, null_sets, strict=True)
    ]
