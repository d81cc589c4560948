"""Detect rows that are totals over many trials although no count column was named.

A column of integers that are never below the reward may be the trial count, or a trait such as age. The
layout of the table and the fit of the reward to the column tell them apart. benchmarks/inferred_roles.py
measures the thresholds.
"""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from banditstats.arrays import Array, combine_codes
from banditstats.data.aliases import COUNT_COLUMN_PATTERN, ID_COLUMN_PATTERN
from banditstats.data.names import normalize_name
from banditstats.data.schema.column_sample import ColumnSample, ColumnSamples
from banditstats.data.schema.grid_layout import find_grid_keys
from banditstats.stats.proportionality import ProportionalFit, fit_proportional_model

MAX_VIOLATION_PROPORTION = 0.02  # of rows with more successes than trials, which are then invalid rows
_MIN_ROWS_FOR_VIOLATION = 20
# Below these medians a count may be one unit's own sessions or page views: in a grid or a small table, in a
# longer table, and if only its name suggests it.
_MIN_GRID_TRIALS = 5
_MIN_BLOCK_TRIALS = 10
_MIN_NAMED_TRIALS = 20
_MAX_TINY_TABLE_ROWS = 20
_MAX_SMALL_TABLE_ROWS = 60
_MIN_LOG_ROWS = 1_000  # from here on, nearly every row must have `_MIN_BLOCK_TRIALS`, not only the median
_TAIL_PROBABILITY = 0.05
# Outside a grid, totals are blocks of similar sizes or have many successes. Durations are neither.
_MAX_BLOCK_SIZE_RATIO = 3
_MIN_BLOCK_RATE = 0.02
_MIN_CAMPAIGN_SUCCESSES = 10
# Totals repeat each time once for each arm, so at most half of their times are distinct, plus a margin.
_MAX_DISTINCT_TIME_FRACTION = 0.6
_MAX_RATE_GROUPS = 10  # a key with at most so many values, such as the device, may have a rate for each
# Log-likelihood ratios of "the reward is proportional to the column" against "it is unrelated".
_DECISIVE_LOG_RATIO = 4
_SMALL_TABLE_LOG_RATIO = -2


def has_count_name(column: str) -> bool:
    """Return whether the name `column` suggests trial counts."""
    return bool(COUNT_COLUMN_PATTERN.fullmatch(normalize_name(column)))


def _is_enumeration(counts: Array) -> bool:
    """Return whether `counts` are consecutive integers that occur equally often, as row numbers do."""
    values, frequencies = np.unique(counts, return_counts=True)
    return bool(len(values) == np.ptp(values) + 1 > 2 and np.ptp(frequencies) == 0)


@dataclasses.dataclass(frozen=True)
class _SampledTable:
    """The columns of one sample. `others` has every column but the arm, the time and the reward."""

    reward: ColumnSample
    arm: ColumnSample
    time: ColumnSample | None
    others: ColumnSamples

    @property
    def row_count(self) -> int:
        return len(self.reward.cells)

    @functools.cached_property
    def has_one_row_per_arm_and_time(self) -> bool:
        if self.time is None:
            return len(set(self.arm.cells)) == len(self.arm.cells)
        keys = set(zip(self.arm.cells, self.time.cells, strict=False))
        has_repeated_times = len(set(self.time.cells)) <= _MAX_DISTINCT_TIME_FRACTION * self.row_count
        return len(keys) == self.row_count and has_repeated_times

    @functools.cached_property
    def grid_keys(self) -> Sequence[Array] | None:
        """The codes of the columns that, with the arm, identify a row. None unless the table is a grid."""
        times = [] if self.time is None else [self.time]
        labels = [sample for sample in self.others.values() if not sample.is_mostly_numeric]
        # Further totals can pass for keys by chance, so the first search leaves out the numbers.
        for samples in ([*times, *labels], [*times, *self.others.values()]):
            columns = [sample.codes for sample in samples if len(sample.cells) == self.row_count]
            if (keys := find_grid_keys(self.arm.codes, columns)) is not None:
                return keys
        return [] if self.has_one_row_per_arm_and_time else None

    def fit_reward(self, trials: Array, successes: Array, is_valid: Array) -> ProportionalFit:
        """Return the better fit, with a rate for each arm or for each arm within each coarse key."""
        coarse_keys = [codes for codes in self.grid_keys or () if codes.max() < _MAX_RATE_GROUPS]
        groupings = (self.arm.codes, functools.reduce(combine_codes, coarse_keys, self.arm.codes))
        fits = [
            fit_proportional_model(successes[is_valid], trials[is_valid], groups[is_valid])
            for groups in groupings
        ]
        return max(fits, key=lambda fit: fit.log_likelihood_ratio)

    def holds_trials(self, column: str) -> bool:
        """Return whether `column` holds the trial counts of the rows."""
        is_named = has_count_name(column)
        if not is_named and self.reward.integers is None:
            return False
        trials = self.others[column].integers
        if trials is None or len(trials) != self.row_count or not (trials > 1).any():
            return False
        if is_named and self.has_one_row_per_arm_and_time:
            return True
        successes = self.reward.integers
        if successes is None:
            is_large = np.median(trials[trials > 0]) >= _MIN_NAMED_TRIALS
            return bool(is_large and (self.reward.is_probability or self.grid_keys is not None))
        violation_limit = max(
            MAX_VIOLATION_PROPORTION * self.row_count, self.row_count >= _MIN_ROWS_FOR_VIOLATION
        )
        is_valid = (successes <= trials) & (trials > 0)
        if np.count_nonzero(successes > trials) > violation_limit or not is_valid.any():
            return False
        if not self._has_size_of_totals(column, trials[is_valid], successes[is_valid]):
            return False
        return self._is_fit_sufficient(column, trials[is_valid], self.fit_reward(trials, successes, is_valid))

    def _has_size_of_totals(self, column: str, trials: Array, successes: Array) -> bool:
        """Return whether the counts are too large for one unit's own, given the table's layout."""
        low, median, high = np.quantile(trials, [_TAIL_PROBABILITY, 0.5, 1 - _TAIL_PROBABILITY])
        if median < _MIN_GRID_TRIALS:
            return False
        if self.grid_keys is not None or (has_count_name(column) and median >= _MIN_NAMED_TRIALS):
            return True
        if (median if self.row_count < _MIN_LOG_ROWS else low) < _MIN_BLOCK_TRIALS:
            return False
        is_blocks = high <= _MAX_BLOCK_SIZE_RATIO * low and successes.sum() >= _MIN_BLOCK_RATE * trials.sum()
        return bool(is_blocks or np.median(successes) >= _MIN_CAMPAIGN_SUCCESSES)

    def _is_fit_sufficient(self, column: str, trials: Array, fit: ProportionalFit) -> bool:
        """Return whether `fit` shows trial counts. The threshold depends on the table's layout."""
        log_ratio = fit.log_likelihood_ratio
        is_grid = self.grid_keys is not None
        is_long = not is_grid and self.row_count > _MAX_SMALL_TABLE_ROWS
        if has_count_name(column):
            return log_ratio > -_DECISIVE_LOG_RATIO
        if is_long:
            return log_ratio > _DECISIVE_LOG_RATIO and fit.is_binomial
        if not np.ptp(trials):  # a constant such as the year is proportional to any reward
            return not fit.is_overdispersed
        if ID_COLUMN_PATTERN.search(column.casefold()) or _is_enumeration(trials):
            return log_ratio > _DECISIVE_LOG_RATIO
        if is_grid:
            return log_ratio > -_DECISIVE_LOG_RATIO
        is_tiny = self.row_count <= _MAX_TINY_TABLE_ROWS
        return log_ratio > _SMALL_TABLE_LOG_RATIO and (is_tiny or fit.is_binomial)


def find_count_column(
    reward: ColumnSample, arm: ColumnSample, time: ColumnSample | None, candidates: ColumnSamples
) -> str | None:
    """Return the column among `candidates` that holds trial counts, or None if rows are single trials."""
    if reward.is_binary or not reward.is_mostly_numeric or len(arm.cells) != len(reward.cells):
        return None
    table = _SampledTable(reward, arm, time, candidates)
    columns = sorted(candidates, key=lambda column: not has_count_name(column))
    return next(filter(table.holds_trials, columns), None)
