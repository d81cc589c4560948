"""The discretization of each context into a few bins, at thresholds that are round enough to print."""

import contextlib
import dataclasses
import datetime
import itertools
import math
from collections.abc import Callable
from typing import Literal

import numpy as np
lazy import pandas as pd

from banditstats.arrays import Array
from banditstats.errors import InputError
from banditstats.stats.context_columns import (
    MAX_CATEGORIES,
    are_iso_dates,
    format_category,
    normalize_value,
    parse_iso_dates,
)

_MAX_RANGES = 24
_QUANTILE_SAMPLE_SIZE = 50_000
_DATE_SAMPLE_SIZE = 1_000  # distinct strings that decide whether a column holds dates
_SECONDS_PER_DAY = 86_400
_FLOAT_DIGITS = 16
_BOOLEAN_VALUES = {"true": 1.0, "false": 0.0}


@dataclasses.dataclass(frozen=True)
class Binning:
    """The bins of one context. The last bin holds missing values.

    Attributes:
        name: The context.
        kind: Its type. A time is in seconds since 1970.
        thresholds: Of numbers and times. Each is the inclusive lower limit of a bin after the first.
        categories: Of a categorical context, the categories that have a bin. All others share the next bin.
        distinct_values: Each bin's value, if no bin had more than one. Otherwise empty.
        has_missing: Whether the log had missing values.
    """

    name: str
    kind: Literal["number", "time", "category"]
    thresholds: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()
    distinct_values: tuple[float, ...] = ()
    has_missing: bool = False

    def __len__(self) -> int:
        return len(self.thresholds) + len(self.categories) + 2

    @property
    def is_categorical(self) -> bool:
        """Whether the bins have no order."""
        return self.kind == "category"

    @property
    def missing_bin(self) -> int:
        """The index of the bin of missing values."""
        return len(self) - 1

    @property
    def other_bin(self) -> int:
        """The index of the bin of rare and unknown categories."""
        return len(self.categories)

    def assign_bins(self, column: Array | pd.Series) -> Array:
        """Return the bin index of each value."""
        if self.is_categorical:
            bins = _map_distinct_values(column, self._build_category_lookup(), self.missing_bin)
            return bins.astype(np.uint8)
        if self.kind == "time":
            return self.digitize(_parse_dates(self.name, column))
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            return self.digitize(np.asarray(column, float))
        return self.digitize(_map_distinct_values(column, self._parse_number, np.nan))

    def digitize(self, numbers: Array) -> Array:
        """Return the bin index of each float."""
        bins = np.zeros(len(numbers), np.uint8)
        for threshold in self.thresholds:  # several times faster than a binary search
            bins += numbers >= threshold
        bins[np.isnan(numbers)] = self.missing_bin
        return bins

    def _parse_number(self, value: object) -> float:
        normalized = normalize_value(self.name, value)
        if normalized is None:
            return np.nan
        try:
            return float(_BOOLEAN_VALUES.get(str(normalized).lower(), normalized))
        except ValueError:
            raise InputError(
                f"The context {self.name!r} holds {value!r}, but was numeric in the log. Pass a number or a"
                " missing value."
            ) from None

    def _build_category_lookup(self) -> Callable[[object], int]:
        """Match by text and then by numeric value, since another reader may turn "007" into 7."""
        bin_by_text = {category: index for index, category in enumerate(self.categories)}
        bin_by_number: dict[float, int] = {}
        for category, index in bin_by_text.items():
            with contextlib.suppress(InputError):
                bin_by_number.setdefault(self._parse_number(category), index)

        def find_bin(value: object) -> int:
            if isinstance(value, datetime.timedelta):
                raise InputError(
                    f"The context {self.name!r} holds durations. Convert them to numbers, in the log too."
                )
            normalized = normalize_value(self.name, value)
            if normalized is None:
                return self.missing_bin
            if isinstance(normalized, str):
                return bin_by_text.get(normalized, self.other_bin)
            return bin_by_text.get(format_category(normalized), bin_by_number.get(normalized, self.other_bin))

        return find_bin


def _map_distinct_values(
    column: Array | pd.Series, convert: Callable[[object], float], missing_result: float
) -> Array:
    """Apply `convert` to a column, with one call for each distinct value."""
    value_index, distinct_values = pd.factorize(column)
    return np.asarray(np.array([*map(convert, distinct_values), missing_result])[value_index])


def _parse_dates(name: str, column: Array | pd.Series) -> Array:
    """Return seconds since 1970, and raise `InputError` for a value that is not a date."""
    values = pd.Series(column).replace("", None)
    if values.dtype.kind in "biuf" and values.count():
        raise InputError(f"The context {name!r} holds numbers, but had dates in the log. Pass dates.")
    seconds = parse_iso_dates(values)
    invalid_values = values[np.isnan(seconds) & values.notna()]
    if len(invalid_values):
        raise InputError(
            f"The context {name!r} holds {invalid_values.iloc[0]!r}, expected a date such as 2026-01-31."
        )
    return seconds


def _choose_round_number(above: float, at_most: float) -> float:
    """Return the number with the fewest significant digits in the interval (above, at_most]."""
    if above < 0 <= at_most:
        return 0.0
    min_decimals = -math.ceil(math.log10(max(abs(above), abs(at_most), 1e-300)))
    for decimals in range(min_decimals, min_decimals + _FLOAT_DIGITS):
        candidate = round((above + at_most) / 2, decimals)
        if above < candidate <= at_most:
            return candidate
    return at_most


def _fit_ranges(name: str, kind: Literal["number", "time"], numbers: Array) -> Binning:
    """Return a bin for each distinct value if they are few, and otherwise bins of about equal frequency."""
    present = numbers[~np.isnan(numbers)]
    sample = present
    if len(present) > _QUANTILE_SAMPLE_SIZE:
        sample = present[np.random.default_rng(0).integers(len(present), size=_QUANTILE_SAMPLE_SIZE)]
    sample = np.sort(sample)
    distinct = np.unique(sample)
    if len(distinct) <= _MAX_RANGES:
        is_exhaustive = np.isin(present, distinct).all()
        return Binning(
            name,
            kind,
            thresholds=tuple(distinct[1:].tolist()),
            distinct_values=tuple(distinct.tolist()) if is_exhaustive else (),
        )
    # Each threshold may lie anywhere between the medians of two adjacent bins.
    medians = sample[((np.arange(_MAX_RANGES) + 0.5) / _MAX_RANGES * len(sample)).astype(int)]
    resolution = 1
    if kind == "time":
        if medians[-1] - medians[0] > _MAX_RANGES * _SECONDS_PER_DAY:
            resolution = _SECONDS_PER_DAY
        medians = medians // resolution
    distinct_medians = np.unique(medians).tolist()
    if len(distinct_medians) < 3:  # nearly all rows have one value, which gets a bin to itself
        next_index = np.searchsorted(distinct, distinct_medians[0] * resolution, "right")
        thresholds = distinct[max(next_index - 1, 1) : next_index + 1].tolist()
    else:
        thresholds = [
            resolution * _choose_round_number(lower, upper)
            for lower, upper in itertools.pairwise(distinct_medians)
        ]
    return Binning(name, kind, thresholds=tuple(thresholds))


def _fit_text_column(name: str, column: Array) -> tuple[Binning, Array]:
    value_index, distinct = pd.factorize(column)  # a missing value has the index -1
    if are_iso_dates(distinct[:_DATE_SAMPLE_SIZE]):
        seconds = np.append(_parse_dates(name, distinct), np.nan)[value_index]
        binning = _fit_ranges(name, "time", seconds)
        return binning, binning.digitize(seconds)
    counts = np.bincount(value_index + 1, minlength=1)[1:]
    frequent = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
    frequent = frequent[np.argsort(distinct[frequent])]
    binning = Binning(name, "category", categories=tuple(distinct[frequent]))
    bin_by_value = np.append(np.full(len(distinct), binning.other_bin), binning.missing_bin).astype(np.uint8)
    bin_by_value[frequent] = np.arange(len(frequent))
    return binning, bin_by_value[value_index]


def fit_binning(name: str, column: Array) -> tuple[Binning, Array]:
    """Return the bins of a context, and each row's bin. `column` has floats with NaN or strings with None."""
    if column.dtype == object:
        binning, bins = _fit_text_column(name, column)
    else:
        numbers = column.astype(float, copy=False)
        binning = _fit_ranges(name, "number", numbers)
        bins = binning.digitize(numbers)
    return dataclasses.replace(binning, has_missing=bool((bins == binning.missing_bin).any())), bins
