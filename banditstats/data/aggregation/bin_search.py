"""Estimate the time bins before the first pass, and verify them on its result."""

from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array, reduce_by_group
from banditstats.data.aggregation.cells import CellTable, build_cell_table, build_series_keys
from banditstats.data.aggregation.time_binning import (
    MAX_UNBINNED_ROWS,
    TimeBinning,
    TimeRanges,
    compute_bin_width,
    compute_max_bins,
)
from banditstats.data.aggregation.time_encoding import TimeEncoding
from banditstats.data.aggregation.validation import validate_epoch_unit
from banditstats.data.relation import LogRelation

_ESTIMATE_MARGIN = 1.25  # the factor by which an estimated row count or span may be off at no cost


class BinningChoice(NamedTuple):
    """The bins that the data calls for, and whether a pass's cells are fine enough to merge into them."""

    binning: TimeBinning
    is_resolved: bool


def _infer_encoding(log: LogRelation, min_times: Array, max_times: Array) -> TimeEncoding:
    if log.schema.timestamp is None or np.isnan(min_times).all():
        return TimeEncoding()
    min_time = np.nanmin(min_times)
    max_time = np.nanmax(max_times)
    validate_epoch_unit(log, min_time, max_time)
    return TimeEncoding.from_range(min_time, max_time, log.has_dates)


def _estimate_by_scan(log: LogRelation, max_cells: int) -> TimeBinning:
    keys = build_series_keys(log.schema)
    result = log.aggregate(keys, {"min_time": "min(instant)", "max_time": "max(instant)"})
    table = build_cell_table(result, log.schema)
    encoding = _infer_encoding(log, table.columns["min_time"], table.columns["max_time"])
    starts = encoding.to_seconds(table.columns["min_time"])
    ends = encoding.to_seconds(table.columns["max_time"])
    group_count = len(table.groups)
    # Infinite times are invalid, and the first pass will report them.
    starts = reduce_by_group(
        np.fmin, table.group_index, np.where(np.isinf(starts), np.nan, starts), group_count
    )
    ends = reduce_by_group(np.fmax, table.group_index, np.where(np.isinf(ends), np.nan, ends), group_count)
    max_bins = compute_max_bins(len(table.group_index), max_cells)
    widths = {
        group.experiment: compute_bin_width(span, max_bins)
        for group, span in zip(table.groups, (ends - starts).tolist(), strict=True)
    }
    return TimeBinning(encoding, widths)


def _estimate_from_sample(log: LogRelation, max_cells: int) -> TimeBinning:
    sample = log.sample_profile
    if log.schema.timestamp:
        time_range = np.array([sample.min_time, sample.max_time])
    else:
        time_range = np.array([0, log.estimated_row_count], float)
    encoding = _infer_encoding(log, time_range[:1], time_range[1:])
    start, end = encoding.to_seconds(np.where(np.isfinite(time_range), time_range, 0))
    span = end - start
    max_bins = compute_max_bins(sample.distinct_counts["arm"], max_cells)
    width = compute_bin_width(span, _ESTIMATE_MARGIN * max_bins) or 1.0
    return TimeBinning(encoding, {"": width}, limits=(start - span - 1, end + span + 1))


def estimate_binning(log: LogRelation, max_cells: int) -> TimeBinning:
    """Return bins that are likely to be fine enough, without being many."""
    has_experiments = log.schema.experiment is not None
    max_unbinned_rows = max_cells if has_experiments else MAX_UNBINNED_ROWS
    if not log.has_time or log.estimated_row_count <= _ESTIMATE_MARGIN * max_unbinned_rows:
        return TimeBinning()
    is_sample_representative = log.sample.is_representative or log.schema.timestamp is None
    if has_experiments or not is_sample_representative:
        return _estimate_by_scan(log, max_cells)
    return _estimate_from_sample(log, max_cells)


def choose_binning(log: LogRelation, table: CellTable, max_cells: int) -> BinningChoice:
    """Return the bins for the times that a pass has found."""
    if not log.has_time:
        return BinningChoice(TimeBinning(), is_resolved=True)
    encoding = _infer_encoding(log, table.columns["min_time"], table.columns["max_time"])
    starts = encoding.to_seconds(table.columns["min_time"])
    ends = encoding.to_seconds(table.columns["max_time"])
    row_counts = table.columns["row_count"]
    max_unbinned_rows = MAX_UNBINNED_ROWS if row_counts.sum() <= max_cells else 0
    is_binned = np.bincount(table.group_index, row_counts) > max_unbinned_rows
    is_binned_cell = is_binned[table.group_index]
    is_resolved = not ((ends > starts) & ~is_binned_cell).any()

    series_codes = table.group_index * len(table.arms.labels) + table.arms.codes
    max_bins = compute_max_bins(len(np.unique(series_codes[is_binned_cell])), max_cells)
    widths = dict.fromkeys((group.experiment for group in table.groups), 0.0)
    group_slices = table.get_group_slices()
    for index in np.flatnonzero(is_binned).tolist():
        cells = group_slices[index]
        has_time = np.isfinite(starts[cells])
        if has_time.any():
            ranges = TimeRanges(starts[cells][has_time], ends[cells][has_time], row_counts[cells][has_time])
            width = ranges.choose_width(max_bins)
            widths[table.groups[index].experiment] = width
            is_resolved = is_resolved and ranges.fit_within_bins(width)
    return BinningChoice(TimeBinning(encoding, widths), is_resolved)
