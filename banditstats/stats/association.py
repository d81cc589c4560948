"""Tests of association between a categorical column, the arm and the reward, in many groups at once.

A *cell* is one trial, or several with equal keys. A *group* is an experiment, and gets a test of its own.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from banditstats.arrays import Array, safe_divide

_MAX_DENSE_KEYS_PER_CELL = 8  # up to which counting the keys is faster than sorting them
_ROUNDING_ERROR = 1e-9  # of a sum of squares, relative to the terms that it was computed from


class Partition(NamedTuple):
    """Cells divided into parts, each of which lies in one group.

    Attributes:
        part_index: By cell.
        part_group: By part. It never decreases.
        group_count: The number of groups, some of which may have no parts.
    """

    part_index: Array
    part_group: Array
    group_count: int

    @classmethod
    def from_groups(cls, group_index: Array, group_count: int) -> Partition:
        """Return the partition whose parts are the groups."""
        return cls(group_index, np.arange(group_count), group_count)

    def split(self, codes: Array) -> Partition:
        """Return the non-empty parts with equal `codes` (non-negative, by cell), in increasing order."""
        code_count = int(codes.max(initial=0)) + 1
        keys = self.part_index * code_count + codes
        if len(self.part_group) * code_count <= _MAX_DENSE_KEYS_PER_CELL * len(keys):
            is_present = np.bincount(keys) > 0
            distinct_keys = np.flatnonzero(is_present)
            part_index = (np.cumsum(is_present) - 1)[keys]
        else:
            distinct_keys, part_index = np.unique(keys, return_inverse=True)
        return Partition(part_index, self.part_group[distinct_keys // code_count], self.group_count)

    def count_parts(self) -> Array:
        """Return the number of parts in each group."""
        return np.bincount(self.part_group, minlength=self.group_count)

    def sum_cells(self, values: Array) -> Array:
        """Return the sum in each part of `values` by cell."""
        return np.bincount(self.part_index, values, len(self.part_group))

    def sum_parts(self, values: Array) -> Array:
        """Return the sum in each group of `values` by part."""
        return np.bincount(self.part_group, values, self.group_count)

    def sum_groups(self, values: Array) -> Array:
        """Return the sum in each group of `values` by cell."""
        return self.sum_parts(self.sum_cells(values))

    def compute_means(self, sums: Array, trials: Array) -> Array:
        """Return, by cell, the mean of its part. `sums` and `trials` are by cell."""
        return safe_divide(self.sum_cells(sums), self.sum_cells(trials), 0)[self.part_index]


class Association(NamedTuple):
    """A test's result, by group.

    Attributes:
        pvalue: 1 where nothing could be tested.
        explained_variance: A proportion, less what sampling error alone would explain.
        trial_count: The trials that were tested.
    """

    pvalue: Array
    explained_variance: Array
    trial_count: Array


class ArmCounts(NamedTuple):
    """Trials of each arm, with shape (arm, cell).

    Attributes:
        observed: As logged.
        expected: If the cell had the proportions of its stratum.
        variance: By cell, the variance of the arm within its stratum, summed over its trials.
    """

    observed: Array
    expected: Array
    variance: Array

    @classmethod
    def from_strata(cls, strata: Partition, arm_index: Array, trials: Array) -> ArmCounts:
        """Return the counts of cells that have `trials` of the arm `arm_index`."""
        observed = (arm_index == np.arange(arm_index.max(initial=0) + 1)[:, None]) * trials
        proportions = np.array([strata.compute_means(counts, trials) for counts in observed])
        return cls(observed, proportions * trials, trials * (1 - (proportions**2).sum(axis=0)))


def measure_arm_association(
    categories: Partition, counts: ArmCounts, is_tested: Array | bool = True, parents: Partition | None = None
) -> Association:
    """Return the stratified χ² test that the arm is independent of `categories`.

    The statistic is the smaller of Pearson's and the likelihood ratio. In sparse tables the first has too
    heavy a tail, and the second too large a mean. `is_tested` is a mask by category. If the
    categories were split from `parents`, the arm is compared between the categories of each parent.
    """
    observed = np.array([categories.sum_cells(row) for row in counts.observed]) * is_tested
    expected = np.array([categories.sum_cells(row) for row in counts.expected]) * is_tested
    sizes = observed.sum(axis=0)
    squares = (observed - expected) ** 2
    pearson = categories.sum_parts(safe_divide(squares, expected, 0).sum(axis=0))
    log_ratios = special.xlogy(observed, safe_divide(observed, expected, 1))
    likelihood_ratio = 2 * categories.sum_parts(log_ratios.sum(axis=0))
    arm_count = np.sum([categories.sum_parts(row) > 0 for row in observed], axis=0)
    parent_count = 1 if parents is None else parents.count_parts()
    category_df = np.maximum(categories.sum_parts(sizes > 0) - parent_count, 0)
    degrees_of_freedom = category_df * np.maximum(arm_count - 1, 0)
    statistic = np.maximum(np.minimum(pearson, likelihood_ratio), 0)
    pvalue = np.where(degrees_of_freedom > 0, special.chdtrc(np.maximum(degrees_of_freedom, 1), statistic), 1)

    trial_count = categories.sum_parts(sizes)
    between_squares = categories.sum_parts(safe_divide(squares.sum(axis=0), sizes, 0))
    total_squares = categories.sum_parts(categories.sum_cells(counts.variance) * is_tested)
    explained = safe_divide(between_squares, total_squares, 0)
    return Association(
        pvalue, _adjust_explained_variance(explained, category_df, trial_count - 1), trial_count
    )


class Residuals(NamedTuple):
    """Rewards less the means of their strata.

    Attributes:
        strata: The parts whose means were subtracted.
        trials: By cell.
        sums: By cell.
        squares: By group, the sum of squares.
        degrees_of_freedom: By group.
    """

    strata: Partition
    trials: Array
    sums: Array
    squares: Array
    degrees_of_freedom: Array

    @classmethod
    def from_sums(cls, strata: Partition, trials: Array, sums: Array, square_sums: Array) -> Residuals:
        """Return the residuals of cells with these sums of rewards and of their squares."""
        means = strata.compute_means(sums, trials)
        raw_squares = strata.sum_groups(square_sums)
        squares = raw_squares - strata.sum_groups(means * sums)
        return cls(
            strata=strata,
            trials=trials,
            sums=sums - means * trials,
            squares=np.where(squares > _ROUNDING_ERROR * raw_squares, squares, 0),
            degrees_of_freedom=strata.sum_parts(np.maximum(strata.sum_cells(trials) - 1, 0)),
        )


def _adjust_explained_variance(explained: Array, model_df: Array, total_df: Array) -> Array:
    adjusted = 1 - (1 - explained) * safe_divide(total_df, total_df - model_df, 1)
    return np.asarray(np.clip(adjusted, 0, 1))


def _test_explained_variance(explained: Array, model_df: Array, total_df: Array) -> Association:
    """Return the F test of a model with `model_df` parameters that explains the proportion `explained`."""
    residual_df = total_df - model_df
    is_testable = (model_df > 0) & (residual_df > 0)
    unexplained = np.clip(1 - explained, 0, 1)
    pvalue = special.betainc(np.maximum(residual_df, 1) / 2, np.maximum(model_df, 1) / 2, unexplained)
    adjusted = _adjust_explained_variance(explained, model_df, total_df)
    return Association(np.where(is_testable, pvalue, 1), np.where(is_testable, adjusted, 0), total_df)


def _sum_between_squares(categories: Partition, residuals: Residuals) -> tuple[Array, Array]:
    """Return, by group, the sum of squares between `categories`, and the number of them that have trials."""
    sizes = categories.sum_cells(residuals.trials)
    squares = safe_divide(categories.sum_cells(residuals.sums) ** 2, sizes, 0)
    return categories.sum_parts(squares), categories.sum_parts(sizes > 0)


def measure_reward_association(
    categories: Partition, residuals: Residuals, constraint_count: Array | int = 1
) -> Association:
    """Return the one-way analysis of variance of `residuals` by `categories`.

    `constraint_count` is the number of sets of categories within which the residuals sum to 0.
    """
    between_squares, category_count = _sum_between_squares(categories, residuals)
    trial_count = residuals.strata.sum_groups(residuals.trials)
    model_df = category_count - constraint_count
    explained = safe_divide(between_squares, residuals.squares, 0)
    # Categories that cut across the strata share the degrees of freedom that the strata took.
    return _test_explained_variance(explained, model_df, trial_count - constraint_count)


def _sum_trend_squares(scores: Array, residuals: Residuals) -> Array:
    """Return, by group, the sum of squares of the regression of `residuals` on `scores` within strata."""
    strata = residuals.strata
    centered = scores - strata.compute_means(scores * residuals.trials, residuals.trials)
    score_squares = strata.sum_groups(centered**2 * residuals.trials)
    varies = score_squares > _ROUNDING_ERROR * strata.sum_groups(scores**2 * residuals.trials)
    return safe_divide(strata.sum_groups(centered * residuals.sums) ** 2, score_squares * varies, 0)


def measure_reward_trend(scores: Array, residuals: Residuals) -> Association:
    """Return the test of the slope of `residuals` on `scores`, which are by cell."""
    explained = safe_divide(_sum_trend_squares(scores, residuals), residuals.squares, 0)
    return _test_explained_variance(explained, np.ones(len(explained)), residuals.degrees_of_freedom)


def measure_cluster_trend(
    clusters: Partition, scores: Array, residuals: Residuals, arm_count: Array
) -> Association:
    """Return the test of the slope on `scores` against the variance between `clusters`, nested in arms."""
    between_squares, cluster_count = _sum_between_squares(clusters, residuals)
    explained = safe_divide(_sum_trend_squares(scores, residuals), between_squares, 0)
    return _test_explained_variance(explained, np.ones(len(explained)), cluster_count - arm_count)


def compute_quantile_edges(values: Array, bin_count: int) -> Array:
    """Return the inclusive upper limits of all but the last of at most `bin_count` bins of `values`."""
    ordered = np.sort(values)
    distinct = ordered[np.diff(ordered, prepend=-np.inf) > 0]
    if len(distinct) <= bin_count:
        return distinct[:-1]
    return np.unique(ordered[np.arange(1, bin_count) * len(ordered) // bin_count])
