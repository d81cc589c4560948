"""Tests on logged propensities: whether they are constant, and whether their inverses sum as they must."""

from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array, safe_divide

# Tuned: inverse propensity weights are skewed, and every arm of every experiment is tested.
MAX_WEIGHT_SUM_Z = 5
# The relative error of a weight sum that is attributed to rounded propensities, such as 0.33 for 1/3.
WEIGHT_SUM_TOLERANCE = 0.02

_CONSTANT_RELATIVE_RANGE = 1e-6  # covers propensities that were stored in single precision
_ROUNDING_ERROR_PER_ARM = 0.0051
_MAX_ROUNDING_ERROR = 0.1


class WeightSumMismatch(NamedTuple):
    """A sum of inverse propensity weights that contradicts the number of trials.

    Attributes:
        arm_index: The index of the sum among those that were tested.
        weight_sum: Σ 1/e over the arm's trials, where e is the propensity.
        expected_sum: The number of trials of all arms.
        z_score: Their absolute difference beyond the tolerance, in standard errors.
    """

    arm_index: int
    weight_sum: float
    expected_sum: float
    z_score: float


def get_rounding_tolerance(arm_count: int) -> float:
    """Return how far from 1 the sum of propensities with two decimals may be."""
    return min(_MAX_ROUNDING_ERROR, _ROUNDING_ERROR_PER_ARM * arm_count)


def is_constant_propensity(lowest: Array, highest: Array) -> Array:
    """Return a mask of the arms whose `lowest` and `highest` propensities are equal. NaN gives False."""
    return np.asarray(highest - lowest <= _CONSTANT_RELATIVE_RANGE * highest)


def is_fixed_split(lowest: Array, highest: Array) -> Array:
    """Return whether propensities are constant and sum to 1. Both arguments have the shape (..., arm)."""
    sums_to_one = np.abs(highest.sum(axis=-1) - 1) <= get_rounding_tolerance(highest.shape[-1])
    return np.asarray(is_constant_propensity(lowest, highest).all(axis=-1) & sums_to_one)


def compute_weight_sum_z_scores(
    weight_sums: Array, expected_sums: Array, variances: Array, tolerance: float = WEIGHT_SUM_TOLERANCE
) -> Array:
    """Return each sum's absolute error beyond the relative `tolerance`, in standard errors.

    The score is negative within the tolerance, and 0 where the variance is 0.
    """
    excess = np.abs(weight_sums - expected_sums) - tolerance * expected_sums
    return safe_divide(excess, np.sqrt(variances), 0)


def find_weight_sum_mismatch(
    weight_sums: Array, expected_sums: Array, variances: Array, *, rounding_error: float = 0
) -> WeightSumMismatch | None:
    """Test that inverse propensity weights sum to the number of trials, and return the worst violation.

    They do so in expectation if the propensities are correct and no trial gave the arm probability 0.

    Args:
        weight_sums: By arm.
        expected_sums: By arm, the number of trials over which it was summed.
        variances: By arm, the variance of `weight_sums - expected_sums`. An arm with 0 is not tested.
        rounding_error: A known relative error of the propensities, which is added to the tolerance.
    """
    tolerance = WEIGHT_SUM_TOLERANCE + rounding_error
    z_scores = compute_weight_sum_z_scores(weight_sums, expected_sums, variances, tolerance)
    arm_index = int(z_scores.argmax())
    if z_scores[arm_index] < MAX_WEIGHT_SUM_Z:
        return None
    return WeightSumMismatch(
        arm_index=arm_index,
        weight_sum=float(weight_sums[arm_index]),
        expected_sum=float(expected_sums[arm_index]),
        z_score=float(z_scores[arm_index]),
    )


def format_weight_sum_mismatch(mismatch: WeightSumMismatch, arm: str | None) -> str:
    """Return the finding and its causes. `arm` is None for the importance weights of a target policy."""
    subject = "the policy" if arm is None else f"arm {arm!r}"
    affected_arm = "one of its arms" if arm is None else "the arm"
    return (
        f"The inverse propensity weights of {subject} sum to {mismatch.weight_sum:,.0f}, expected"
        f" {mismatch.expected_sum:,.0f} (z = {mismatch.z_score:,.1f}, limit {MAX_WEIGHT_SUM_Z}). The"
        f" propensities are incorrect, or {affected_arm} had probability 0 for some rows."
    )
