"""The check on rewards that are missing more often in some arms (differential attrition)."""

from collections.abc import Mapping

import numpy as np

from banditstats.analysis.checks.findings import DifferentialAttrition
from banditstats.analysis.comparison import REFERENCE, ArmComparer
from banditstats.analysis.estimation import find_value_range, select_sample, summarize_arms
from banditstats.analysis.ranking import mask_arm
from banditstats.analysis.thresholds import CHECK_ALPHA
from banditstats.arrays import Array, safe_divide, take_per_row
from banditstats.data.aggregation.statistics import ExperimentProfile
from banditstats.stats.intervals import Interval
from banditstats.stats.significance import compute_independence_pvalue


def _classify_differences(difference: Interval) -> Array:
    """Return +1 where the interval is above 0, −1 where it is below, and otherwise 0."""
    return np.asarray((difference.low > 0).astype(int) - (difference.high < 0))


def _find_sensitive_arms(comparer: ArmComparer, missing_rate: Array, reference: Array) -> Array:
    """Return a mask of the arms whose comparison with `reference` the missing values could change.

    These are Manski's bounds: a missing value may be anywhere in the observed range.
    """
    data = comparer.data
    if not data.spec.metric.is_mean:  # a ratio or a quantile has no such bound in its sums
        return np.asarray(missing_rate != take_per_row(missing_rate, reference)[:, None])
    rows = select_sample(data.spec, data.design.rows, is_per_unit=False)
    lowest, highest = find_value_range(rows)
    minimum = 0.0 if data.is_binary else np.fmin.reduce(lowest, axis=1, keepdims=True)
    maximum = 1.0 if data.is_binary else np.fmax.reduce(highest, axis=1, keepdims=True)
    means = summarize_arms(rows, data.boundary).mean
    rows_per_trial = safe_divide(rows.count_trials().sum(axis=1), data.sample_sizes.sum(axis=1), 1)[:, None]
    largest_fall = rows_per_trial * missing_rate * (means - minimum)
    largest_rise = rows_per_trial * missing_rate * (maximum - means)
    differences = comparer.compare_with(reference)
    difference = differences.difference
    if margin := data.spec.noninferiority:  # the decision changes at the margin, and not at 0
        tolerated = (
            margin * differences.means.estimate[..., REFERENCE] * (reference == comparer.control)[:, None]
        )
        difference = difference.shift(data.spec.sign * tolerated)
    observed = _classify_differences(difference)
    worst_case = difference.shift(-largest_fall - take_per_row(largest_rise, reference)[:, None])
    best_case = difference.shift(largest_rise + take_per_row(largest_fall, reference)[:, None])
    is_sensitive = (_classify_differences(worst_case) != observed) | (
        _classify_differences(best_case) != observed
    )
    return np.asarray(is_sensitive & ~mask_arm(reference, missing_rate.shape[1]))


def find_attrition(
    comparer: ArmComparer, leader: Array, profile: ExperimentProfile, reward_columns: Mapping[str, str]
) -> dict[int, DifferentialAttrition]:
    """Return a finding, by experiment index, where unequal missing rates could change one metric's result."""
    data = comparer.data
    statistics = profile.statistics
    columns = [reward_columns[metric_input.column] for metric_input in data.spec.metric.inputs]
    filled_rows = np.min([statistics.sum_by_arm(profile.filled_counts[column]) for column in columns], axis=0)
    missing_rows = statistics.sum_by_arm(profile.row_counts) - filled_rows
    is_unequal = compute_independence_pvalue(np.stack([missing_rows, filled_rows], axis=1)) < CHECK_ALPHA
    if not is_unequal.any():
        return {}
    observed_trials = select_sample(data.spec, statistics, is_per_unit=False).count_trials()
    missing_rate = 1 - safe_divide(observed_trials, statistics.sum_by_arm(statistics.trial_counts), 1)
    findings: dict[int, DifferentialAttrition] = {}
    for reference in (comparer.control, leader):
        is_sensitive = _find_sensitive_arms(comparer, missing_rate, reference)
        imbalance = np.abs(missing_rate - take_per_row(missing_rate, reference)[:, None])
        worst_arm = np.where(is_sensitive, imbalance, -1).argmax(axis=1)
        for index in np.flatnonzero(is_unequal & is_sensitive.any(axis=1)).tolist():
            arms = (worst_arm[index], reference[index])
            rates = {statistics.arms[index][arm]: float(missing_rate[index, arm]) for arm in arms}
            findings.setdefault(index, DifferentialAttrition(data.spec.name, rates))
    return findings
