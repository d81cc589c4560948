"""The sampled values of one column, and what kind of values they are."""

import collections
import dataclasses
import functools
import math
import re
from collections.abc import Callable, Mapping

import numpy as np

from banditstats.arrays import Array
from banditstats.data.schema.cell_counts import PLACEHOLDER_PATTERN, CellCounts, is_timestamp_type
from banditstats.data.schema.column_types import is_numeric_type
from banditstats.data.text import value_formats

type ColumnSamples = Mapping[str, ColumnSample]  # by column name

_MIN_FILLED_RATIO = 0.9  # of a time column; one with the times of conversions is emptier
# A column of numbers may have one invalid value for so many distinct values, or else for so many cells.
_DISTINCT_VALUES_PER_INVALID = 20
_CELLS_PER_INVALID = 100
_MIN_CELLS_FOR_INVALID = 10

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[/.]\d\d[/.]\d\d|\d\d?/\d\d?/\d\d"
    rf"|(\w+,? )?(\d\d?[ -]{_MONTH}[ -]\d\d(\d\d)?|{_MONTH} \d\d?\w*,? \d{{4}}))($|[ T,])",
    re.IGNORECASE,
)
_PERIOD = re.compile(
    r"(19|20)\d\d([ /-]?Q[1-4]|[ -]?W\d\d?(-[1-7])?|[-/](0[1-9]|1[0-2]))"
    rf"|(Q[1-4][ /-]?|(0[1-9]|1[0-2])/|{_MONTH}[ -])(19|20)\d\d",
    re.IGNORECASE,
)
# Version numbers such as 1.10.12 and 10.15.20, which `_DATE` matches too.
_VERSION = re.compile(r"\d\.\d\d\.\d\d|\d\d\.(00|1[3-9]|[2-9]\d)\.\d\d")
_OPEN_RANGE = re.compile(r"[<>≤≥]=?\s?\d+|\d+\s?(\+|or more)")  # the last category of 1, 2, 3, 4+
_CURRENCY_SIGN = r"[A-Z]{0,3}[$¢-¥฿\u20a0-\u20c0]"
_NUMBER = re.compile(
    r"(?!.*\.\d\d?\.|.*\d\.\d+\.\d\d?$)"  # not a date, a version or an IP address, such as 25.05.2025
    rf"[(+\-−]?({_CURRENCY_SIGN})?\s?[+\-−]?(\d[\d.,\s'’]*|[.,]\d+)([eE][+-]?\d+)?"
    rf"\s?(%|{_CURRENCY_SIGN}|[A-Z]{{3}})?\)?"
)
_CURRENCY_CODE_PREFIX = re.compile(r"^[A-Z]{3}\s")  # not in `_NUMBER`, since IOS 17 is a category
_NON_NEGATIVE_INTEGER = re.compile(r"\d+(\.0+)?|[1-9]\d{0,2}([,\s'.]\d{3})+")
_EXPONENT_NUMBER = re.compile(r"\d([.,]\d+)?[eE]\+\d\d")
_PROBABILITY = re.compile(r"0|0?[.,]\d+|1([.,]0*)?|[\d.]+e-\d+|[\d.,]+\s?%")
_BINARY_VALUES = frozenset(("0", "1", "0.0", "1.0", *value_formats.BOOLEAN_WORDS))
_PLACEHOLDER = re.compile(PLACEHOLDER_PATTERN)
_NON_FINITE_VALUES = ("inf", "-inf", "-nan")


def is_number_or_boolean(text: str) -> bool:
    """Return whether `text` has the shape of a number, or is a word such as TRUE or no."""
    return bool(_NUMBER.fullmatch(text)) or text.lower() in value_formats.BOOLEAN_WORDS


def is_date_text(text: str) -> bool:
    """Return whether `text` has the shape of a date, a week, a month or a quarter."""
    return bool(_DATE.match(text) or _PERIOD.fullmatch(text)) and not _VERSION.fullmatch(text)


def is_number_text(text: str) -> bool:
    """Return whether `text` has the shape of a number in some locale."""
    return bool(_NUMBER.fullmatch(_CURRENCY_CODE_PREFIX.sub("", text)))


def _parse_number(text: str) -> float:
    """Return the value of a plain number or a boolean, or NaN. A comma is a decimal separator."""
    if text.lower() in value_formats.BOOLEAN_WORDS:
        return float(text.lower() in value_formats.TRUE_WORDS)
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def _parse_count(text: str) -> float:
    """Return the value of a non-negative integer with any thousands separator or an exponent, or NaN."""
    if _NON_NEGATIVE_INTEGER.fullmatch(text):
        return float(re.sub(r"\.0{1,2}$|\D", "", text))
    number = _parse_number(text) if _EXPONENT_NUMBER.fullmatch(text) else math.nan  # R writes 1e+05
    return number if number.is_integer() else math.nan


@dataclasses.dataclass(frozen=True)
class ColumnSample:
    """The sampled values of one column.

    Attributes:
        cells: As text, with None for NULL. Empty for a table that stays in its database.
        sql_type: The column's type in all sampled tables, or an empty string.
        is_partial: Whether the log has more rows than the sample.
        database_counts: For a table that stays in its database, the `counts` that it computed.
    """

    cells: list[str | None]
    sql_type: str = ""
    is_partial: bool = False
    database_counts: CellCounts | None = None

    @functools.cached_property
    def values(self) -> set[str]:
        """The distinct cells that are not blank."""
        return {
            cell
            for cell in set(self.cells)
            if cell is not None and cell.lower() not in value_formats.MISSING_VALUE_MARKERS
        }

    @functools.cached_property
    def _has_only_typed_numbers(self) -> bool:
        return is_numeric_type(self.sql_type) and self.values.isdisjoint(_NON_FINITE_VALUES)

    @functools.cached_property
    def frequencies(self) -> dict[str, int]:
        """The number of cells that have each of `values`."""
        cell_counts = collections.Counter(self.cells)
        return {value: cell_counts[value] for value in self.values}

    def _count_cells(self, predicate: Callable[[str], object]) -> int:
        return sum(count for value, count in self.frequencies.items() if predicate(value))

    @functools.cached_property
    def counts(self) -> CellCounts:
        """The number of cells of each kind."""
        if self.database_counts is not None:
            return self.database_counts
        filled_count = sum(self.frequencies.values())
        counts = CellCounts(len(self.cells), filled_count, distinct_count=len(self.values))
        if is_timestamp_type(self.sql_type):
            return counts._replace(date_count=filled_count)
        if self.is_numeric:
            return counts._replace(number_count=filled_count)
        if all(map(_DATE.match, self.values)):
            return counts._replace(date_count=filled_count)
        return counts._replace(
            number_count=self._count_cells(is_number_or_boolean),
            date_count=self._count_cells(_DATE.match),
            placeholder_count=self._count_cells(_PLACEHOLDER.match),
            period_count=self._count_cells(_PERIOD.fullmatch),
        )

    def _map_cells(self, convert: Callable[[str], float]) -> Array:
        """Return `convert` of each cell, or NaN for a blank, with shape (row,)."""
        converted: dict[str | None, float] = {value: convert(value) for value in self.values}
        return np.array([converted.get(cell, math.nan) for cell in self.cells], float)

    @functools.cached_property
    def numbers(self) -> Array:
        """Each cell as a number, or NaN unless it is a plain number or a boolean."""
        return self._map_cells(_parse_number)

    @property
    def has_digits(self) -> Array:
        """For each cell, whether it is neither blank nor a placeholder such as "unknown"."""
        return np.asarray(self._map_cells(lambda value: not _PLACEHOLDER.match(value)) == 1)

    @functools.cached_property
    def codes(self) -> Array:
        """An integer from 0 for each cell, equal exactly where the cells are equal."""
        codes = {cell: code for code, cell in enumerate(dict.fromkeys(self.cells))}
        return np.array([codes[cell] for cell in self.cells], int)

    def drop_rare_invalid_values(self) -> ColumnSample:
        """Return the sample without rare invalid cells, such as #DIV/0!, among numbers or dates."""
        if self._has_only_typed_numbers or is_timestamp_type(self.sql_type):
            return self
        invalid_values = {
            value
            for value in self.values
            if not (is_number_or_boolean(value) or _DATE.match(value) or _PERIOD.fullmatch(value))
        }
        remaining_cells = [cell for cell in self.cells if cell not in invalid_values]
        invalid_count = len(self.cells) - len(remaining_cells)
        valid_count = sum(self.frequencies.values()) - invalid_count
        is_rare = valid_count >= _MIN_CELLS_FOR_INVALID and invalid_count <= max(
            1, valid_count // _CELLS_PER_INVALID
        )
        return ColumnSample(remaining_cells, self.sql_type) if invalid_count and is_rare else self

    @property
    def is_dated(self) -> bool:
        """Whether nearly every row has a date."""
        return self.counts.date_count > _MIN_FILLED_RATIO * self.counts.row_count

    @property
    def is_period(self) -> bool:
        """Whether nearly every row has a week, a month or a quarter, such as 2026-W01, 2026-03 or 2025Q4."""
        return self.counts.period_count > _MIN_FILLED_RATIO * self.counts.row_count

    @property
    def holds_dates(self) -> bool:
        """Whether the filled cells are dates or periods, apart from rare invalid ones."""
        values = self.drop_rare_invalid_values().values
        return bool(values) and all(map(is_date_text, values))

    @functools.cached_property
    def is_numeric(self) -> bool:
        """Whether every value is a number or a boolean. A column with only blank cells is not numeric."""
        if self._has_only_typed_numbers:
            return not self.cells or bool(self.values)
        return bool(self.values) and all(map(is_number_or_boolean, self.values))

    @property
    def is_mostly_numeric(self) -> bool:
        """Whether over half of the filled cells are numbers or booleans."""
        return self.is_numeric or 2 * self.counts.number_count > self.counts.filled_count

    @property
    def holds_numbers(self) -> bool:
        """Whether the column is numeric, apart from a few invalid values that the first pass will report."""
        if self.is_numeric:
            return True
        invalid_value_count = sum(not _NUMBER.fullmatch(value) for value in self.values)
        if _DISTINCT_VALUES_PER_INVALID * invalid_value_count < len(self.values):
            return True
        # With few distinct numbers, only the count of cells tells an invalid value from a category.
        values = self.drop_rare_invalid_values().values
        is_ordinal = any(map(_OPEN_RANGE.fullmatch, self.values))
        return bool(values) and all(map(_NUMBER.fullmatch, values)) and not is_ordinal

    @property
    def is_binary(self) -> bool:
        """Whether every value is 0, 1 or a boolean."""
        return bool(self.values) and all(value.lower() in _BINARY_VALUES for value in self.values)

    @property
    def is_probability(self) -> bool:
        """Whether at least half of the filled cells have the shape of a fraction or a percentage."""
        return 2 * self._count_cells(_PROBABILITY.fullmatch) >= sum(self.frequencies.values())

    @functools.cached_property
    def integers(self) -> Array | None:
        """Each cell as a count, or NaN if it is blank, text or negative. None unless most are counts.

        A single fraction also gives None, since it shows that the column holds measurements.
        """
        other_values = (value for value in self.values if math.isnan(_parse_count(value)))
        invalid_count = 0
        for value in other_values:
            if _NUMBER.fullmatch(value) and not _NON_NEGATIVE_INTEGER.fullmatch(value.removeprefix("-")):
                return None
            invalid_count += self.frequencies[value]
        if 2 * invalid_count >= sum(self.frequencies.values()):
            return None
        return self._map_cells(_parse_count)
