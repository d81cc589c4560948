"""The always-valid limits on an event's count."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from banditstats.stats.frequencies import compare_frequencies

ALPHA = 0.01
TRIAL_COUNTS = st.integers(5, 3_000)
PROBABILITIES = st.floats(0.001, 0.999)


def compute_binomial_test(trial_count, probability):
    """Return the test of an event that has the same probability at every step, with one checkpoint."""
    all_steps = np.ones(trial_count, bool)
    return compare_frequencies(
        is_possible=all_steps,
        has_occurred=all_steps,
        probabilities=np.full(trial_count, probability),
        checkpoints=np.array([trial_count]),
        alpha=ALPHA,
    )


@given(TRIAL_COUNTS, PROBABILITIES)
def test_binomial_probability_outside_the_limits_is_at_most_alpha(trial_count, probability):
    min_count, max_count = compute_binomial_test(trial_count, probability).get_accepted_range()
    distribution = stats.binom(trial_count, probability)
    assert distribution.cdf(min_count - 1) + distribution.sf(max_count) <= ALPHA


@given(TRIAL_COUNTS, PROBABILITIES)
def test_upper_limit_is_close_to_an_extreme_binomial_quantile(trial_count, probability):
    extreme_quantile = stats.binom(trial_count, probability).isf(1e-6)
    assert (
        compute_binomial_test(trial_count, probability).high[0] < extreme_quantile + 0.002 * trial_count + 4
    )
