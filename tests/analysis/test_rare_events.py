"""The mid-p test for few events under an uneven split."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import banditstats as bs
from tests.helpers import analyze_counts, build_daily_log

SIZES = (9_000, 1_000)


def compute_mid_p(masses, count):
    return 2 * min(masses[:count].sum(), masses[count + 1 :].sum()) + masses[count]


def compute_null_masses(event_counts, sizes):
    """Return the distribution of the second arm's events, given the margins."""
    return stats.hypergeom.pmf(np.arange(sum(event_counts) + 1), sum(sizes), sum(event_counts), sizes[1])


@pytest.fixture(scope="module", params=["successes", "failures"])
def grid(request):
    """Return the comparison of each pair of event counts, with its exact mid-p."""
    tables = list(itertools.product([1, 9, 45, 200], range(36)))
    rows = [
        (index, arm, count if request.param == "successes" else size - count, size)
        for index, counts in enumerate(tables)
        for arm, count, size in zip("AB", counts, SIZES, strict=True)
    ]
    log = pd.DataFrame(rows, columns=["test", "arm", "reward", "n"])
    expected = [compute_mid_p(compute_null_masses(counts, SIZES), counts[1]) for counts in tables]
    return bs.analyze(log, experiment="test", count="n").comparisons.assign(expected=expected)


def test_pvalue_is_the_hypergeometric_mid_p(grid):
    rows = grid[grid.expected < 0.7]
    np.testing.assert_allclose(rows.pvalue, rows.expected, rtol=1e-6)


def test_intervals_exclude_zero_exactly_where_the_pvalue_is_under_alpha(grid):
    is_significant = grid.pvalue < 0.05
    assert is_significant.equals((grid.low > 0) | (grid.high < 0))
    assert is_significant.equals((grid.lift_low > 0) | (grid.lift_high < 0))
    assert grid.difference.between(grid.low, grid.high).all()


def test_two_events_in_a_small_arm_name_no_winner():
    """Pearson's test gives p = 0.02."""
    result = analyze_counts((9, 9_500), (2, 400), split="fixed")
    assert result.comparisons.low[0] < 0
    assert result.verdict.status == "undecided"


def test_stratified_pvalue_is_near_that_of_the_exact_convolution():
    control = [(10, 2_700), (25, 2_750), (4, 2_690)]
    variant = [(4, 300), (5, 250), (2, 310)]
    masses = np.ones(1)
    for first, second in zip(control, variant, strict=True):
        masses = np.convolve(masses, compute_null_masses(*zip(first, second, strict=True)))
    pvalue = bs.analyze(build_daily_log(control, variant), count="n").comparisons.pvalue[0]
    assert pvalue == pytest.approx(compute_mid_p(masses, 11), rel=0.1)


def test_even_split_keeps_pearsons_test():
    expected = stats.chi2_contingency([[3, 997], [12, 988]], correction=False).pvalue
    assert analyze_counts((3, 1_000), (12, 1_000)).comparisons.pvalue[0] == pytest.approx(expected)
