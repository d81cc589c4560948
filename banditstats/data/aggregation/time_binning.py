"""Choose the time bins, which the analysis merges into strata.

A bin's width is a power of two, so finer bins merge into it exactly. A pass can therefore start from an
estimated width, and the result still depends on the data alone: not on row order, format or file boundaries.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array, reduce_by_group
from banditstats.data.aggregation.time_encoding import TimeEncoding
from banditstats.data.sql import format_double, quote_literals
from banditstats.stats.strata import MAX_STRATA, choose_stratum_count

MAX_UNBINNED_ROWS = 20_000  # in an experiment of up to this size, every distinct time is a bin
MAX_CELLS = 1_200_000  # in the result of one pass
MAX_BINS = 2 * MAX_STRATA
_MIN_BINS = 32
# Bins are refined if over this proportion of rows is in bins that each hold this many strata's rows.
_MAX_OVERFULL_PROPORTION = 0.05
_OVERFULL_STRATA = 4
_MAX_REFINEMENT = 4  # times the usual number of non-empty bins


class TimeBinning(NamedTuple):
    """The bins of all experiments.

    Attributes:
        encoding: Of the time column.
        widths: By experiment, in seconds or steps. With 0, or no entry, every distinct time is a bin.
        limits: If set, the times beyond each limit share a bin, which bounds the cost of a wrong estimate.
    """

    encoding: TimeEncoding = TimeEncoding()
    widths: Mapping[str, float] = {}
    limits: tuple[float, float] | None = None

    def build_key_sql(self, width_factor: float = 1) -> str:
        """Return SQL for a row's bin, with every width multiplied by `width_factor`."""
        time = self.encoding.seconds_sql
        if self.limits:
            lower, upper = map(format_double, self.limits)
            time = (
                f"CASE WHEN {time} < {lower} THEN {lower} WHEN {time} > {upper} THEN {upper} ELSE {time} END"
            )
        experiments_by_key = defaultdict(list)
        for experiment, width in self.widths.items():
            key = f"floor({time} / {format_double(width * width_factor)})" if width else "instant"
            experiments_by_key[key].append(experiment)
        *other_keys, last_key = experiments_by_key or ["instant"]
        cases = [
            f"WHEN experiment IN ({quote_literals(experiments_by_key[key])}) THEN {key}" for key in other_keys
        ]
        return f"CASE {' '.join(cases)} ELSE {last_key} END" if cases else last_key


def compute_max_bins(series_count: int, max_cells: int) -> int:
    """Return the bins that each experiment may have, if all experiments have `series_count` arms in total."""
    return min(max(max_cells // max(series_count, 1), _MIN_BINS), MAX_BINS)


def compute_bin_width(span: float, bin_count: float) -> float:
    """Return the smallest power of two that divides `span` into at most `bin_count` bins. 0 for no span."""
    return 2.0 ** math.ceil(math.log2(span / bin_count)) if span > 0 else 0.0


def assign_bins(seconds: Array, width: Array | float) -> Array:
    """Return the bin of each time. Where `width` is 0, that is the time itself."""
    is_binned = np.greater(width, 0)
    return np.where(is_binned, np.floor(seconds / np.where(is_binned, width, 1)), seconds)


class TimeRanges(NamedTuple):
    """The range of times in each of one experiment's cells, in seconds, and the cell's row count."""

    start: Array
    end: Array
    row_counts: Array

    def fit_within_bins(self, width: float) -> bool:
        """Return whether each range lies inside a single bin of this width."""
        return bool((assign_bins(self.start, width) == assign_bins(self.end, width)).all())

    def choose_width(self, max_bins: int) -> float:
        """Return the width for the whole span, or less if an outlying time or a burst overfills a few bins.

        If the ranges are too long to decide, the result is the next width to try, and they do not fit it.
        """
        width = compute_bin_width(self.end.max() - self.start.min(), max_bins)
        while width and self.fit_within_bins(width):
            refined_width = self._refine_width(width, max_bins)
            if refined_width >= width:
                break
            width = refined_width
        return width

    def _refine_width(self, width: float, max_bins: int) -> float:
        bins, bin_index = np.unique(assign_bins(self.start, width), return_inverse=True)
        row_counts = np.bincount(bin_index, self.row_counts)
        total_rows = self.row_counts.sum()
        starts = reduce_by_group(np.fmin, bin_index, self.start, len(bins))
        spans = reduce_by_group(np.fmax, bin_index, self.end, len(bins)) - starts
        stratum_count = min(choose_stratum_count(total_rows, 2), max_bins)
        is_overfull = (spans > 0) & (row_counts > _OVERFULL_STRATA * total_rows / stratum_count)
        overfull_proportion = row_counts[is_overfull].sum() / total_rows
        if overfull_proportion <= _MAX_OVERFULL_PROPORTION:
            return width

        def count_filled_bins(candidate_width: float) -> float:
            return float(np.minimum(row_counts, spans / candidate_width + 1).sum())

        refined_width = compute_bin_width(spans[is_overfull].sum(), max_bins * overfull_proportion)
        while refined_width < width and count_filled_bins(refined_width) > _MAX_REFINEMENT * max_bins:
            refined_width *= 2
        return refined_width
