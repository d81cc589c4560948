"""Find the time column among columns that have no primary alias, also if some of its cells are unusable."""

import numpy as np

from banditstats.arrays import Array
from banditstats.data.names import is_secondary_alias, is_step_alias
from banditstats.data.schema.column_sample import ColumnSample, ColumnSamples
from banditstats.stats.significance import compute_independence_pvalue

_MIN_EPOCH_SECONDS = 9e8  # in 1998
# A step restarts with each run, or with each arm of a sorted file. The steps of a funnel restart far more.
_MAX_RESTART_PROPORTION = 0.1
_MIN_STEP_CHANGES = 3
_DEPENDENCE_ALPHA = 0.001
# Rarer text is an invalid value, which is reported with its row.
_MIN_PLACEHOLDER_PROPORTION = 0.01
_MIN_PLACEHOLDERS = 10


def _count_times(column: str, sample: ColumnSample) -> int:
    """Return the number of cells that could be times. Numbers count only under an alias."""
    counts = sample.counts
    number_count = counts.number_count if is_secondary_alias(column, "time") else 0
    return max(counts.date_count + counts.period_count, number_count)


def _is_aliased_time(column: str, sample: ColumnSample) -> bool:
    if not is_secondary_alias(column, "time"):
        return False
    counts = sample.counts
    return sample.is_numeric or 2 * max(counts.date_count, counts.number_count) > counts.row_count


def _is_monotonic(numbers: Array) -> bool:
    changes = np.diff(numbers)
    rise_count = np.count_nonzero(changes > 0)
    fall_count = np.count_nonzero(changes < 0)
    change_count = rise_count + fall_count
    has_few_restarts = min(rise_count, fall_count) <= _MAX_RESTART_PROPORTION * change_count
    return bool(change_count >= _MIN_STEP_CHANGES and has_few_restarts)


def _holds_steps(sample: ColumnSample) -> bool:
    """Return whether the values order the rows, unlike the step of a funnel or a game's last round."""
    counts = sample.counts
    if sample.is_binary or not sample.is_mostly_numeric:
        return False
    if counts.distinct_count > max(counts.filled_count / 2, _MIN_STEP_CHANGES):
        return True
    numbers = sample.numbers[np.isfinite(sample.numbers)]
    return _is_monotonic(numbers) or bool(numbers.size and np.median(numbers) >= _MIN_EPOCH_SECONDS)


def find_time_candidates(samples: ColumnSamples) -> list[str]:
    """Return the aliases and the columns of dates, or else those of periods, or else those of steps."""
    alias_columns = [column for column, sample in samples.items() if _is_aliased_time(column, sample)]
    date_columns = [column for column, sample in samples.items() if sample.is_dated]
    return (
        list(dict.fromkeys(alias_columns + date_columns))
        or [column for column, sample in samples.items() if sample.is_period]
        or [column for column, sample in samples.items() if is_step_alias(column) and _holds_steps(sample)]
    )


def _is_dependent(has_time: Array, codes: Array) -> bool:
    """Return whether `has_time` is associated with the integer `codes` of another column of the sample."""
    if len(codes) != len(has_time) or not len(codes):  # some files lack a column, or no cell was fetched
        return False
    counts = np.zeros((2, codes.max() + 1))
    np.add.at(counts, (has_time.astype(int), codes), 1)
    return bool(compute_independence_pvalue(counts) < _DEPENDENCE_ALPHA)


def _is_incomplete_time(column: str, sample: ColumnSample, arm: ColumnSample, reward: ColumnSample) -> bool:
    counts = sample.counts
    is_named = is_secondary_alias(column, "time") or is_step_alias(column)
    if not counts.filled_count:
        return is_named and sample.is_partial  # the times may start after the sampled rows
    time_count = _count_times(column, sample)
    has_time = sample.has_digits
    is_rewarded = np.nan_to_num(reward.numbers) != 0
    follows_reward = _is_dependent(has_time, is_rewarded.astype(int))
    if is_named:
        is_conversion_time = follows_reward and not is_rewarded[~has_time].any()
        return 2 * time_count > counts.filled_count - counts.placeholder_count and not is_conversion_time
    # Without a name, only cells that are missing at random tell the time of assignment from an outcome's.
    is_missing_at_random = bool(sample.cells) and not (follows_reward or _is_dependent(has_time, arm.codes))
    return 2 * time_count > counts.row_count and is_missing_at_random


def find_incomplete_time_column(
    samples: ColumnSamples, arm: ColumnSample, reward: ColumnSample
) -> str | None:
    """Return the column that `find_time_candidates` misses only for its empty or invalid cells, if any."""
    columns = [
        column
        for column, sample in samples.items()
        if (_count_times(column, sample) or not sample.counts.filled_count)
        and _is_incomplete_time(column, sample, arm, reward)
    ]
    if len(columns) > 1:
        columns = [column for column in columns if is_secondary_alias(column, "time")]
    return max(columns, key=lambda column: samples[column].counts.filled_count, default=None)


def has_placeholders(sample: ColumnSample) -> bool:
    """Return whether a column of times has words such as "unknown" so often that they mark missing times."""
    counts = sample.counts
    min_count = max(_MIN_PLACEHOLDERS, _MIN_PLACEHOLDER_PROPORTION * counts.filled_count)
    return min_count < counts.placeholder_count < counts.filled_count
