"""Wider time bins for the pass by age, which has dozens of sums in each cell."""

import numpy as np

from banditstats.data.aggregation.passes import LogProfile
from banditstats.data.aggregation.query import AggregationQuery
from banditstats.data.aggregation.statistics import AggregationSpec
from banditstats.data.aggregation.time_binning import TimeRanges

_CELL_LIMIT_DIVISOR = 8  # the pass runs while the first pass's result is still in memory
_MIN_BINS = 12


def limit_cells(profile: LogProfile, spec: AggregationSpec) -> LogProfile:
    """Return `profile` with bins that keep the result of a pass for `spec` small, as far as they can."""
    rows = profile.experiments.statistics
    max_cells = AggregationQuery(profile.log, spec).max_cells_per_block // _CELL_LIMIT_DIVISOR
    if len(rows.group_index) <= max_cells:
        return profile
    max_bins = max(max_cells // sum(map(len, rows.arms)), _MIN_BINS)
    binning = profile.time_binning
    starts = binning.encoding.to_seconds(rows.min_time)
    ends = binning.encoding.to_seconds(rows.max_time)
    widths = dict(binning.widths)
    for index, group in enumerate(rows.groups):
        cells = rows.find_cells(np.array([index]))
        cells = cells[np.isfinite(starts[cells])]
        if len(cells):
            width = TimeRanges(starts[cells], ends[cells], rows.trial_counts[cells]).choose_width(max_bins)
            widths[group.experiment] = max(width, widths.get(group.experiment, 0))
    return profile._replace(time_binning=binning._replace(widths=widths))
