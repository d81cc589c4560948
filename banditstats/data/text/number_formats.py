"""Infer the decimal separator and the currency of text columns that hold numbers."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from banditstats.data.text import value_formats

_OTHER_SEPARATOR = {".": ",", ",": "."}


class NumberFormat(NamedTuple):
    """The notation of the numbers in one column."""

    decimal: str | None = None  # None if unknown, in which case a value such as 1.200 is not parsed
    currency: str = ""
    likely_decimal: str = "."  # suggested in the error for an ambiguous value


@dataclasses.dataclass
class NumberProfile:
    """The evidence on the number format of one column. 1.200 and 1,200 are ambiguous values."""

    decimal_separators: set[str] = dataclasses.field(default_factory=set)  # required by some value
    ambiguous_separator: str | None = None
    has_ambiguous_trailing_zero: bool = False
    has_value_without_separator: bool = False
    currency_counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)

    @property
    def currency(self) -> str:
        """The most frequent currency, or an empty string."""
        return max(sorted(self.currency_counts), key=self.currency_counts.__getitem__, default="")

    def suggests_grouping(self, *, is_strict: bool) -> bool:
        """Return whether the ambiguous values look like thousands rather than three decimal places."""
        if self.currency:
            return True
        # A program that writes 900 without decimals would write 1.2, not 1.200.
        return self.has_value_without_separator and (is_strict or self.has_ambiguous_trailing_zero)


def profile_numbers(run_query: value_formats.CellQuery) -> dict[int, NumberProfile]:
    """Return a profile by column index. The relation `cells` has the columns `column_index` and `x`."""
    is_castable = "TRY_CAST(x AS DOUBLE) IS NOT NULL"
    digits_sql = f"CASE WHEN {is_castable} THEN trim(x) ELSE {value_formats.build_digits_sql('x')} END"
    currency_sql = f"CASE WHEN {is_castable} THEN '' ELSE {value_formats.build_currency_sql('x')} END"
    normalized = f"SELECT column_index, {digits_sql} AS digits, {currency_sql} AS currency FROM cells"
    separator_sql = "CASE WHEN contains(digits, '.') THEN '.' WHEN contains(digits, ',') THEN ',' END"
    rows = run_query(
        f"SELECT column_index, currency, {separator_sql},"
        f" regexp_full_match(digits, '{value_formats.DECIMAL_POINT_PATTERN}'),"
        f" regexp_full_match(digits, '{value_formats.DECIMAL_COMMA_PATTERN}'), suffix(digits, '0'), count(*)"
        f" FROM ({normalized}) WHERE digits NOT IN ('', '-', '.', ',') GROUP BY ALL ORDER BY ALL"
    )
    profiles: dict[int, NumberProfile] = collections.defaultdict(NumberProfile)
    for column_index, currency, separator, fits_point, fits_comma, has_trailing_zero, row_count in rows:
        profile = profiles[column_index]
        if currency:
            profile.currency_counts[currency] += row_count
        if fits_point != fits_comma:
            profile.decimal_separators.add("." if fits_point else ",")
        elif fits_point and separator:
            profile.ambiguous_separator = separator
            profile.has_ambiguous_trailing_zero |= has_trailing_zero
        elif fits_point:
            profile.has_value_without_separator = True
    return profiles


def find_table_decimal(profiles: Iterable[NumberProfile]) -> str | None:
    """Return the decimal separator that the columns require, or None if they require neither or both."""
    separators = {separator for profile in profiles for separator in profile.decimal_separators}
    return separators.pop() if len(separators) == 1 else None


def infer_number_format(
    profile: NumberProfile, table_decimal: str | None, *, is_strict: bool = True, is_integer: bool = False
) -> NumberFormat:
    """Return the format of one column.

    Args:
        profile: The column's values.
        table_decimal: The separator of the other columns, used if no value of this one requires either.
        is_strict: Whether 900 beside 1.234 stays ambiguous although other columns have a decimal point.
            False suits a matrix that one program wrote.
        is_integer: Whether the values must be integers, so that 1,000 can only be a thousand.
    """
    separator = profile.ambiguous_separator
    if profile.decimal_separators or separator is None:
        return NumberFormat(decimal=find_table_decimal([profile]), currency=profile.currency)
    is_grouped = profile.suggests_grouping(is_strict=is_strict)
    decimal = None if is_grouped and table_decimal == separator else table_decimal
    if is_integer:
        decimal = decimal or _OTHER_SEPARATOR[separator]
    likely_decimal = _OTHER_SEPARATOR[separator] if is_grouped else "."
    return NumberFormat(decimal=decimal, currency=profile.currency, likely_decimal=likely_decimal)


def build_stacked_sql(relation: str, texts: Mapping[int, str]) -> str:
    """Return a query for `column_index` and `x`, with a row for each cell, in row-major order.

    `texts` has the SQL of each column by index. DuckDB plans one expression over stacked cells in linear
    time, whereas an expression for each column takes quadratic time.
    """
    indexes = ", ".join(map(str, texts))
    return (
        f"SELECT unnest([{indexes}]) AS column_index, unnest([{', '.join(texts.values())}]) AS x"
        f" FROM {relation}"
    )
