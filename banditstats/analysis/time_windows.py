"""Each arm's traffic and mean over time, in windows that are long enough to plot."""

from typing import NamedTuple

import numpy as np

from banditstats.analysis.estimation import MetricData, select_sample
from banditstats.analysis.stratification import EXCLUDED, count_rewarded_trials, sum_by_part_and_arm
from banditstats.arrays import Array, reduce_by_group, safe_divide
from banditstats.data.aggregation.statistics import SufficientStatistics
from banditstats.data.aggregation.time_encoding import TimeEncoding
from banditstats.results import Columns
from banditstats.stats.strata import split_by_traffic

MAX_WINDOWS = 50
_WINDOW_TRIALS = 250  # or a tenth of a short log
_MIN_WINDOW_TRIALS_PER_ARM = 10


class TimeWindows(NamedTuple):
    """One experiment's metric in consecutive windows. `counts` and `means` have the shape (window, arm)."""

    start: Array
    end: Array
    counts: Array
    means: Array


def find_time_ranges(statistics: SufficientStatistics, part_index: Array, part_count: int) -> Array:
    """Return the first and the last time of each part, with shape (2, part). `part_index` is by cell."""
    start = reduce_by_group(np.fmin, part_index + 1, statistics.min_time, part_count + 1)
    end = reduce_by_group(np.fmax, part_index + 1, statistics.max_time, part_count + 1)
    return np.array([start[1:], end[1:]])


def summarize_windows(
    data: MetricData, experiment: int, time_encoding: TimeEncoding, max_windows: int = MAX_WINDOWS
) -> TimeWindows:
    """Return one experiment of a batch in at most `max_windows` windows. A log without times has none."""
    statistics = data.counted.statistics.select(np.array([experiment]))
    sample = select_sample(data.spec, statistics, is_per_unit=data.is_per_unit)
    bin_trials = np.bincount(statistics.bin_index + 1, count_rewarded_trials(statistics))[1:]
    _, arm_count = statistics.shape
    min_trials = max(min(_WINDOW_TRIALS, bin_trials.sum() / 10), _MIN_WINDOW_TRIALS_PER_ARM * arm_count)
    bin_window = split_by_traffic(bin_trials, int(np.clip(bin_trials.sum() // min_trials, 1, max_windows)))
    window_count = bin_window.max(initial=-1) + 1
    window_index = np.append(bin_window, EXCLUDED)[statistics.bin_index]
    times = time_encoding.to_display_values(find_time_ranges(statistics, window_index, window_count).ravel())
    moments = sample.moments.map(
        lambda sums: sum_by_part_and_arm(statistics, window_index, window_count, sums)
    )
    return TimeWindows(
        times[:window_count], times[window_count:], moments.weight, sample.estimand.evaluate(moments.means)
    )


def build_traffic_columns(windows: TimeWindows, arms: tuple[str, ...]) -> Columns:
    """Return a row for each window and arm."""
    return {
        "time": windows.start.repeat(len(arms)),
        "until": windows.end.repeat(len(arms)),
        "arm": np.tile(np.array(arms, object), len(windows.start)),
        "n": windows.counts.ravel().astype(np.int64),
        "share": safe_divide(windows.counts, windows.counts.sum(axis=1, keepdims=True), 0).ravel(),
        "mean": windows.means.ravel(),
    }
