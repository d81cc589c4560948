"""The grouped tests of association, against SciPy's tests of a single group."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from banditstats.stats.association import (
    ArmCounts,
    Partition,
    Residuals,
    compute_quantile_edges,
    measure_arm_association,
    measure_reward_association,
    measure_reward_trend,
)


@pytest.mark.parametrize("seed", range(4))
def test_weighted_groups_match_scipy_on_their_rows(seed):
    rng = np.random.default_rng(seed)
    group, category, arm, trials = rng.integers([0, 0, 0, 1], [3, 4, 3, 4], (600, 4)).T
    reward = rng.normal(0.1 * category)
    groups = Partition.from_groups(group, 3)
    categories = groups.split(1_000 * category)
    residuals = Residuals.from_sums(groups, 1.0 * trials, trials * reward, trials * reward**2)
    by_arm = measure_arm_association(categories, ArmCounts.from_strata(groups, arm, 1.0 * trials))
    by_reward = measure_reward_association(categories, residuals)
    trend = measure_reward_trend(1.0 * category, residuals)

    cells = pd.DataFrame({"group": group, "category": category, "arm": arm, "reward": reward})
    for index, rows in cells.loc[cells.index.repeat(trials)].reset_index().groupby("group"):
        table = pd.crosstab(rows.category, rows.arm)
        pvalues = [stats.chi2_contingency(table, lambda_=power).pvalue for power in (0, 1)]
        samples = [part.reward for _, part in rows.groupby("category")]
        assert by_arm.pvalue[index] == pytest.approx(max(pvalues))
        assert by_reward.pvalue[index] == pytest.approx(stats.f_oneway(*samples).pvalue)
        assert trend.pvalue[index] == pytest.approx(stats.linregress(rows.category, rows.reward).pvalue)


@pytest.mark.parametrize(("arm_count", "category_count"), [(2, 500), (12, 30), (16, 60)])
def test_sparse_tables_keep_their_error_rate(arm_count, category_count):
    rng = np.random.default_rng(0)
    groups = Partition.from_groups(np.repeat(np.arange(200), 1_000), 200)
    probabilities = np.geomspace(1, 10, arm_count)
    arm = rng.choice(arm_count, 200_000, p=probabilities / probabilities.sum())
    counts = ArmCounts.from_strata(groups, arm, np.ones(len(arm)))
    pvalues = measure_arm_association(
        groups.split(rng.integers(category_count, size=len(arm))), counts
    ).pvalue
    assert (pvalues < 0.01).mean() <= 0.03


def test_quantile_edges_keep_few_values_apart():
    assert compute_quantile_edges(np.array([5.0] * 99 + [1, 9]), 4).tolist() == [1, 5]
    assert compute_quantile_edges(np.arange(100.0), 4).tolist() == [25, 50, 75]
