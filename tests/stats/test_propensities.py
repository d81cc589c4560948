"""The tests of constant propensities and of inverse propensity weight sums."""

import numpy as np
import pytest

from banditstats.stats.propensities import (
    find_weight_sum_mismatch,
    format_weight_sum_mismatch,
    is_fixed_split,
)


def find_mismatch(second_weight_sum, variance=10_000, rounding_error=0):
    """Test two arms of 10,000 trials, of which the first has the expected sum."""
    return find_weight_sum_mismatch(
        weight_sums=np.array([10_000, second_weight_sum]),
        expected_sums=np.full(2, 10_000),
        variances=np.full(2, variance),
        rounding_error=rounding_error,
    )


@pytest.mark.parametrize(
    ("lowest", "highest", "expected"),
    [
        pytest.param([0.33, 0.33, 0.33], [0.33, 0.33, 0.33], True, id="rounded"),
        pytest.param([0.4, 0.5], [0.5, 0.5], False, id="varying"),
        pytest.param([0.4, 0.4], [0.4, 0.4], False, id="sum below 1"),
        pytest.param([1.0, np.nan], [1.0, np.nan], False, id="arm without propensities"),
    ],
)
def test_fixed_split_is_constant_and_sums_to_one(lowest, highest, expected):
    assert is_fixed_split(np.array(lowest), np.array(highest)) == expected


@pytest.mark.parametrize("weight_sum", [9_310, 10_690])
def test_error_within_tolerance_and_z_limit_passes(weight_sum):
    assert find_mismatch(weight_sum) is None


@pytest.mark.parametrize("weight_sum", [9_290, 10_710])
def test_error_beyond_tolerance_and_z_limit_names_its_arm(weight_sum):
    assert find_mismatch(weight_sum).arm_index == 1


def test_rounding_error_widens_tolerance():
    assert find_mismatch(10_710, rounding_error=0.01) is None


def test_arm_with_zero_variance_is_not_tested():
    assert find_mismatch(0, variance=0) is None


def test_message_names_values():
    message = format_weight_sum_mismatch(find_mismatch(6_120), "B")
    assert "arm 'B' sum to 6,120, expected 10,000 (z = 36.8, limit 5)" in message
