"""Quantile bins for a label column that holds numbers, as portable SQL."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.data.relation import LogRelation
from banditstats.data.schema.fields import Field
from banditstats.data.schema.stored_columns import locate_column
from banditstats.data.schema.value_parser import ValueParser, build_number_sql
from banditstats.data.sql import count_where, format_double, quote_literal

_MIN_NUMERIC_FRACTION = 0.5  # of the distinct labels; the others, such as "unknown", stay labels
_MAX_MAGNITUDE = 1e300  # excludes infinities and NaN, which SQL orders above every number
_MIN_HISTOGRAM_CELLS = 200
_HISTOGRAM_CELLS_PER_BIN = 10
_MAX_EDGE_SHIFT = 0.15  # the fraction of a bin's trials by which an edge may move to a rounder number
_MAX_SIGNIFICANT_DIGITS = 17


class NumberBins(NamedTuple):
    """Intervals of a numeric column that have about equally many trials.

    Attributes:
        label_sql: SQL for the column's label.
        number_sql: SQL for that label as a number, which is NULL for any other text.
        edges: Increasing. Each is the inclusive lower limit of a bin after the first.
        labels: The name of each bin, in increasing order.
        value_count: The number of distinct numbers.
        is_integer: Whether all numbers are integers.
    """

    label_sql: str
    number_sql: str
    edges: Sequence[float]
    labels: Sequence[str]
    value_count: int
    is_integer: bool

    def add_column(self, relation: str, alias: str) -> str:
        """Return `relation` with each row's bin as `alias`. A label that is no finite number is unchanged."""
        # A column of its own is parsed once, whereas CASE would evaluate `number_sql` in every branch.
        number = f"{alias}_number"
        limits = [-_MAX_MAGNITUDE, *self.edges, _MAX_MAGNITUDE]
        results = [self.label_sql, *map(quote_literal, self.labels)]
        cases = " ".join(
            f"WHEN {number} < {format_double(limit)} THEN {result}"
            for limit, result in zip(limits, results, strict=True)
        )
        parsed = f"(SELECT *, {self.number_sql} AS {number} FROM {relation} AS unbinned)"
        return f"(SELECT *, CASE {cases} ELSE {self.label_sql} END AS {alias} FROM {parsed} AS parsed)"


class _Histogram(NamedTuple):
    """Consecutive ranges of values. All but those with heavily tied values have equally many trials."""

    minima: Array
    maxima: Array
    trial_counts: Array
    value_counts: Array
    fractional_counts: Array


def _build_parse_sql(log: LogRelation, field: Field) -> str:
    """Return SQL for the label of `field` as a number, in the format that a reward's text would have."""
    is_text = any(locate_column(table, field).needs_parsing for table in log.parser.tables)
    if not (is_text and log.backend.can_fetch_rows):
        return f"TRY_CAST({field.alias} AS DOUBLE)"
    number_field = Field(field.column, alias="column_0", kind="number")
    parser = ValueParser.infer_formats(
        log.backend, log.parser.tables, [number_field], log.options, log.sample.tables, is_matrix=True
    )
    number_format = parser.number_formats[number_field]
    # Either reading of an ambiguous 1.200 gives valid bins, so the likelier one is used.
    decimal = number_format.decimal or number_format.likely_decimal
    return build_number_sql(field.alias, "VARCHAR", number_format._replace(decimal=decimal))


def _holds_numbers(log: LogRelation, label_sql: str, number_sql: str) -> bool:
    counts = log.aggregate_sample(
        {"labels": f"count(DISTINCT {label_sql})", "numbers": f"count(DISTINCT {number_sql})"}
    )
    # With a single label, the sample may lie within a run of empty cells.
    return bool(counts["labels"] <= 1 or counts["numbers"] >= _MIN_NUMERIC_FRACTION * counts["labels"])


def _query_histogram(log: LogRelation, number_sql: str, cell_count: int) -> _Histogram:
    def select_values(relation: str) -> str:
        values = f"SELECT {number_sql} AS amount, trials FROM {relation} AS log WHERE arm IS NOT NULL"
        condition = f"abs(amount) < {format_double(_MAX_MAGNITUDE)} AND trials > 0"
        return f"SELECT amount, trials FROM ({values}) AS amounts WHERE {condition}"

    def select_cells(relation: str) -> str:
        distinct = f"SELECT amount, sum(trials) AS size FROM {relation} AS amounts GROUP BY amount"
        preceding = "sum(size) OVER (ORDER BY amount ROWS UNBOUNDED PRECEDING) - size"
        cell = f"floor({cell_count} * ({preceding}) / sum(size) OVER ())"
        ranked = f"SELECT amount, size, {cell} AS cell FROM ({distinct}) AS distinct_amounts"
        return (
            "SELECT min(amount) AS minimum, max(amount) AS maximum, sum(size) AS trial_count,"
            f" count(*) AS value_count, {count_where('amount <> floor(amount)')} AS fractional_count"
            f" FROM ({ranked}) AS ranked GROUP BY cell ORDER BY cell"
        )

    return _Histogram(*(np.asarray(column, float) for column in log.run_query(select_values, select_cells)))


def _choose_bin_starts(trial_counts: Array, bin_count: int) -> list[int]:
    """Return the first cell of each bin after the first. A tied value does not use up the later bins."""
    cumulative = np.concatenate([[0], np.cumsum(trial_counts)])
    starts = [0]
    for remaining_bins in range(bin_count, 1, -1):
        candidates = cumulative[starts[-1] + 1 : -1]
        if not len(candidates):
            break
        assigned = cumulative[starts[-1]]
        target = assigned + (cumulative[-1] - assigned) / remaining_bins
        starts.append(starts[-1] + 1 + int(np.abs(candidates - target).argmin()))
    return starts[1:]


def _find_roundest_number(low: float, high: float) -> float:
    """Return the number in (`low`, `high`] with the fewest significant digits, preferring a final 5."""
    if low < 0 <= high:
        return 0.0
    exponent = math.floor(math.log10(max(abs(low), abs(high))))
    for decimals in range(-exponent, _MAX_SIGNIFICANT_DIGITS - exponent):
        for candidate in (round((low + high) / 2, decimals), round(low + high, decimals) / 2):
            if low < candidate <= high:
                return candidate
    return high


def _choose_edge(histogram: _Histogram, previous_start: int, start: int, next_start: int) -> float:
    """Return a round lower limit for the bin of the cells from `start` to before `next_start`."""
    below = histogram.trial_counts[previous_start:start][::-1].cumsum()
    above = histogram.trial_counts[start:next_start].cumsum()
    # The shift is symmetric, so that it is 0 beside a tied value, whose bin then holds nothing else.
    shift = min(int((counts <= _MAX_EDGE_SHIFT * counts[-1]).sum()) for counts in (below, above))
    return _find_roundest_number(
        float(histogram.maxima[start - 1 - shift]), float(histogram.minima[start + shift])
    )


def _format_limit(value: float) -> str:
    text = f"{value:,.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:,}"
    # Four digits have no separator, since they are often a year.
    return (text.replace(",", "") if abs(value) < 10_000 else text).replace("-", "−")


def _format_labels(histogram: _Histogram, edges: Sequence[float], *, is_integer: bool) -> list[str]:
    labels = []
    for low, high in itertools.pairwise([-math.inf, *edges, math.inf]):
        cells = np.flatnonzero((histogram.maxima >= low) & (histogram.minima < high))
        minimum = max(low, float(histogram.minima[cells[0]]))
        maximum = min(high - 1 if is_integer else high, float(histogram.maxima[cells[-1]]))
        if minimum == maximum:
            labels.append(_format_limit(minimum))
        elif is_integer:
            labels.append(f"{_format_limit(minimum)} to {_format_limit(maximum)}")
        elif low == -math.inf:
            labels.append(f"< {_format_limit(high)}")
        elif high == math.inf:
            labels.append(f"≥ {_format_limit(low)}")
        else:
            labels.append(f"{_format_limit(low)} to < {_format_limit(high)}")
    return labels


def fit_number_bins(log: LogRelation, field: Field, *, bin_count: int, max_values: int) -> NumberBins | None:
    """Return at most `bin_count` quantile bins of the label `field`, fitted on all trials in one scan.

    The result is None if the labels are not numbers, or have at most `max_values` distinct numbers.
    """
    number_sql = _build_parse_sql(log, field)
    if not _holds_numbers(log, field.alias, number_sql):
        return None
    cell_count = max(_MIN_HISTOGRAM_CELLS, _HISTOGRAM_CELLS_PER_BIN * bin_count)
    histogram = _query_histogram(log, number_sql, cell_count)
    value_count = int(histogram.value_counts.sum())
    if value_count <= max_values:
        return None
    is_integer = not histogram.fractional_counts.any()
    starts = [0, *_choose_bin_starts(histogram.trial_counts, bin_count), len(histogram.minima)]
    edges = [_choose_edge(histogram, *starts[index : index + 3]) for index in range(len(starts) - 2)]
    if is_integer:
        edges = [float(math.ceil(edge)) for edge in edges]
    labels = _format_labels(histogram, edges, is_integer=is_integer)
    return NumberBins(field.alias, number_sql, edges, labels, value_count, is_integer)
