"""Each arm's difference from the control, in each period and cumulatively."""

import dataclasses

import numpy as np

from banditstats.analysis.batch import BatchAnalysis
from banditstats.analysis.comparison import ArmComparer, build_metric_pairs, run_tests
from banditstats.analysis.pipeline import AnalyzedBatch
from banditstats.analysis.tables.effects import get_arm_labels
from banditstats.analysis.tables.grouped import (
    GroupedColumns,
    create_empty_columns,
    flatten_columns,
    merge_columns,
)
from banditstats.analysis.time_windows import find_time_ranges
from banditstats.arrays import Array, safe_divide
from banditstats.stats.sequential import SequentialBoundary
from banditstats.stats.strata import MAX_PERIODS

_ESTIMATE_COLUMNS = ("difference", "low", "high", "running", "running_low", "running_high")


def _estimate_periods(comparer: ArmComparer, period_count: int) -> Array:
    """Return the values of `_ESTIMATE_COLUMNS`, with shape (column, experiment, arm, period).

    The running values are what an analysis at the end of each period would give on the same strata.
    """
    data = comparer.data
    pairs = build_metric_pairs(data, comparer.control)
    period_trials = data.design.compared_strata.period_trials.sum(axis=2)
    completion = safe_divide(period_trials.cumsum(axis=1), period_trials.sum(axis=1, keepdims=True), 1)
    single_look = SequentialBoundary(data.boundary.alpha)
    estimates = []
    for period in range(period_count):
        boundary = data.boundary
        if boundary.information_fraction is not None:
            boundary = dataclasses.replace(
                boundary, information_fraction=boundary.information_fraction * completion[:, [period]]
            )
        _, in_period = run_tests(data, pairs.select_periods(period, period), single_look)
        _, cumulative = run_tests(data, pairs.select_periods(0, period), boundary)
        estimates.append([*in_period.difference, *cumulative.difference])
    return np.stack(estimates, axis=-1).reshape(
        len(_ESTIMATE_COLUMNS), *data.sample_sizes.shape, period_count
    )


def _build_metric_timeline(analysis: BatchAnalysis, metric_index: int) -> GroupedColumns:
    """Return the rows of one metric, whose periods cover the trials that have matured on it."""
    comparer = analysis.comparers[metric_index]
    effects = analysis.metrics[metric_index]
    strata = comparer.data.design.compared_strata
    group_count = len(strata.has_time)
    period_count = strata.stratum_period.max() + 1
    has_period = np.zeros((group_count, period_count), bool)
    has_period[strata.stratum_group, strata.stratum_period] = True
    has_period &= strata.has_time[:, None]
    time_ranges = find_time_ranges(strata.statistics, strata.cell_period, group_count * MAX_PERIODS)
    raw_times = time_ranges.reshape(2, group_count, MAX_PERIODS)[..., :period_count]
    raw_times = np.where(
        has_period, raw_times, raw_times[0][has_period][0]
    )  # padding must be a valid time too
    start, end = analysis.context.time_encoding.to_display_values(raw_times.ravel()).reshape(
        2, group_count, 1, period_count
    )
    columns: dict[str, Array | str] = {
        "metric": effects.name,
        "arm": get_arm_labels(analysis)[..., None],
        "time": start,
        "until": end,
    }
    columns |= zip(_ESTIMATE_COLUMNS, _estimate_periods(comparer, period_count), strict=True)
    return flatten_columns(columns, effects.is_variant[..., None] & has_period[:, None])


def build_timeline_table(batch: AnalyzedBatch) -> GroupedColumns:
    """Return a row for each metric, variant and period. An experiment without times has none."""
    parts = [
        _build_metric_timeline(batch.analysis, metric_index)
        for metric_index, comparer in enumerate(batch.analysis.comparers)
        if comparer.data.design.compared_strata.has_time.any()
    ]
    if not parts:
        return create_empty_columns(["metric", "arm", "time", "until", *_ESTIMATE_COLUMNS])
    return merge_columns(parts)
