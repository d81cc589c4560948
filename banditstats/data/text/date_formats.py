"""Infer the date formats of a text column, and build the SQL that parses them.

In this module, `text` is an SQL expression of type VARCHAR.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from banditstats.data.sql import quote_literals
from banditstats.data.text.value_formats import (
    DECIMAL_COMMA_PATTERN,
    DECIMAL_POINT_PATTERN,
    CellQuery,
    build_is_blank_sql,
    build_trim_sql,
)

_ISO_DATE_LENGTH = 10
_MAX_DIGIT_PATTERNS = 200
# Earlier dates are two-digit years that were parsed as four-digit ones.
_MICROSECONDS_FROM_YEAR_1000_TO_EPOCH = 30_610_224_000_000_000

_ISO_TIMESTAMP_PATTERN = re.compile(
    r"\d{4}-\d\d-\d\d(?P<separator>[ T])\d\d:\d\d:\d\d(?P<fraction>\.\d{1,6})?(?P<zone>Z?)"
)
_TIME_OF_DAY_FORMATS = (
    "",
    *(
        f"{separator}%H:%M{seconds}{offset}"
        for separator in " T"
        for seconds in ("", ":%S", ":%S.%n")
        for offset in ("", "%z")
    ),
    " %I:%M %p",
    " %I:%M:%S %p",
)
_UNAMBIGUOUS_DATE_FORMATS = (
    *(
        separator.join(["%d", month, year])
        for separator in " -"
        for month in ("%b", "%B")
        for year in ("%y", "%Y")
    ),
    "%b %d %Y",
    "%B %d %Y",
    "%d.%m.%y",
    "%d.%m.%Y",
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
)
_DAY_FIRST_FORMATS = ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y")  # each has a month-first counterpart
_PERIOD_FORMATS = ("%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%Y", "%G-W%V", "%G-W%V-%u")
_CANDIDATE_FORMATS = (
    *(
        date_format + time_format
        for date_format in (*_UNAMBIGUOUS_DATE_FORMATS, *_DAY_FIRST_FORMATS)
        for time_format in _TIME_OF_DAY_FORMATS
    ),
    *_PERIOD_FORMATS,
)

# Patterns and replacements that are applied in order, ignoring case.
_NORMALIZATION_RULES = (
    # Drop the weekday and the padding.
    (r"^\s*((mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?|\s+$", ""),
    # 10:00:00,5 becomes 10:00:00.5.
    (r"(:\d\d),(\d)", r"\1.\2"),
    # 31st becomes 31.
    (r"(\d)(st|nd|rd|th)\b", r"\1"),
    # Commas, any whitespace and "at" become one space.
    (r"[,\s\x{a0}\x{202f}]+(at )?", " "),
    # Drop a zone name after a numeric offset, and then the space or GMT before the offset.
    (r"(:\d\d(\.\d+)? ?(UTC|GMT)? ?[+-]\d\d(:?\d\d)?) ([a-z]{2,5}|\([a-z ]+\))$", r"\1"),
    (r"(:\d\d(\.\d+)?) ?(UTC|GMT)? ?([+-]\d\d(:?\d\d)?)$", r"\1\4"),
    # Drop UTC, which is the default, and put a space before AM or PM.
    (r"(:\d\d(\.\d+)?) ?(UTC|GMT|Z)$", r"\1"),
    (r"(\d)([ap]m)( ?(UTC|GMT|Z))?$", r"\1 \2"),
    (r" ([ap]m) ?(UTC|GMT|Z)$", r" \1"),
    # A quarter becomes its first month.
    (r"^(Q[1-4])[ /-]?(\d{4})$", r"\2\1"),
    (r"^(\d{4})[ /-]?Q1$", r"\1-01"),
    (r"^(\d{4})[ /-]?Q2$", r"\1-04"),
    (r"^(\d{4})[ /-]?Q3$", r"\1-07"),
    (r"^(\d{4})[ /-]?Q4$", r"\1-10"),
    # 2026W01 becomes 2026-W01.
    (r"^(\d{4})[ -]?W(\d\d?(-\d)?)$", r"\1-W\2"),
)


def _build_normalized_date_sql(text: str) -> str:
    for pattern, replacement in _NORMALIZATION_RULES:
        text = f"regexp_replace({text}, '{pattern}', '{replacement}', 'gi')"
    return text


def build_has_zone_abbreviation_sql(text: str) -> str:
    """Return SQL for whether a time ends in an abbreviation such as BST, which names several time zones."""
    space = r"[,\s\x{a0}\x{202f}]*"
    pattern = rf":\d\d(?:[.,]\d+)?(?:{space}[AP]M)?{space}([A-Z]{{2,5}}){space}$"
    return f"(regexp_extract(upper({text}), '{pattern}', 1) NOT IN ('', 'UTC', 'GMT', 'AM', 'PM'))"


def _build_shifted_microseconds_sql(timestamp_sql: str) -> str:
    """Return SQL for the microseconds since the year 1000. The unsigned cast makes earlier times NULL."""
    return f"TRY_CAST(epoch_us({timestamp_sql}) + {_MICROSECONDS_FROM_YEAR_1000_TO_EPOCH} AS UBIGINT)"


def _build_iso_attempt_sql(text: str) -> str:
    return _build_shifted_microseconds_sql(f"TRY_CAST({text} AS TIMESTAMPTZ)")


class DateFormats(NamedTuple):
    """The `strptime` formats of one column. ISO 8601 is always accepted as well."""

    formats: tuple[str, ...] = ()

    def _build_format_attempts(self, text: str) -> list[str]:
        """Return the SQL that parses `text` with `formats`, as a list that is empty without formats."""
        if not self.formats:
            return []
        return [_build_shifted_microseconds_sql(f"try_strptime({text}, [{quote_literals(self.formats)}])")]

    def build_epoch_seconds_sql(self, text: str) -> str:
        """Return SQL for the time in `text` as seconds since the Unix epoch, or NULL if it has none.

        The attempts run from cheapest to most expensive: `formats`, ISO 8601, then both on normalized text.
        """
        normalized = _build_normalized_date_sql(text)
        normalized_attempts = [*self._build_format_attempts(normalized), _build_iso_attempt_sql(normalized)]
        # DuckDB evaluates a repeated subexpression for every row unless it is inside a CASE.
        slow_path = f"CASE WHEN {text} <> '' THEN coalesce({', '.join(normalized_attempts)}) END"

        # The cast would parse BST as Bangladesh time. Dates and most offsets skip the slow regex.
        has_no_zone_name = (
            f"strlen({text}) <= {_ISO_DATE_LENGTH} OR suffix({text}, '0') OR contains({text}, '+')"
        )
        is_abbreviated = (
            f"CASE WHEN {has_no_zone_name} THEN false ELSE {build_has_zone_abbreviation_sql(text)} END"
        )
        fallback = (
            f"CASE WHEN NOT {is_abbreviated} THEN coalesce({_build_iso_attempt_sql(text)}, {slow_path}) END"
        )

        attempts = ", ".join([*self._build_format_attempts(text), fallback])
        return f"(coalesce({attempts})::BIGINT - {_MICROSECONDS_FROM_YEAR_1000_TO_EPOCH}) / 1e6"


class DateInference(NamedTuple):
    """The result of date format inference.

    Attributes:
        best_formats: The formats that parse the most values.
        tied_formats: The month-first formats, if they parse as many values as the day-first `best_formats`.
        is_ambiguous: Whether the two give different times for some value.
    """

    best_formats: DateFormats
    tied_formats: DateFormats | None = None
    is_ambiguous: bool = False


class _DigitPattern(NamedTuple):
    """The values of a column that are equal after every digit is replaced by 9."""

    min_value: str
    max_value: str
    is_iso: bool


def _query_digit_patterns(run_query: CellQuery) -> list[_DigitPattern]:
    """Return the most frequent patterns."""
    rows = run_query(
        f"SELECT min(x), max(x), bool_and({DateFormats().build_epoch_seconds_sql('x')} IS NOT NULL)"
        f" FROM cells WHERE NOT {build_is_blank_sql('x')}"
        rf" GROUP BY regexp_replace(x, '\d', '9', 'g') ORDER BY count(*) DESC LIMIT {_MAX_DIGIT_PATTERNS}"
    )
    return [_DigitPattern(*row) for row in rows]


def _find_iso_formats(examples: Iterable[str]) -> tuple[str, ...]:
    """Return the formats of the ISO timestamps without an offset, which parse faster than the cast."""
    formats = []
    for example in examples:
        if match := _ISO_TIMESTAMP_PATTERN.fullmatch(example):
            fraction = ".%f" if match["fraction"] else ""
            formats.append(f"%Y-%m-%d{match['separator']}%H:%M:%S{fraction}{match['zone']}")
    return tuple(dict.fromkeys(formats))


def _to_month_first(date_format: str) -> str:
    if not date_format.startswith(_DAY_FIRST_FORMATS):
        return date_format
    return date_format.replace("%d/%m", "%m/%d").replace("%d-%m", "%m-%d")


def _find_matching_formats(run_query: CellQuery, examples: Iterable[str]) -> tuple[str, ...]:
    """Return the candidate formats that parse some example, with either the day or the month first."""
    normalized_examples = (
        f"SELECT {_build_normalized_date_sql('x')} AS x"
        f" FROM unnest([{quote_literals(examples)}]) AS examples(x)"
    )
    tests = ", ".join(
        f"bool_or(year(try_strptime(x, ['{date_format}', '{_to_month_first(date_format)}'])) > 999)"
        for date_format in _CANDIDATE_FORMATS
    )
    matches = run_query(f"SELECT {tests} FROM ({normalized_examples})")[0]
    return tuple(
        date_format for date_format, is_match in zip(_CANDIDATE_FORMATS, matches, strict=True) if is_match
    )


def _select_day_order(
    run_query: CellQuery, day_first: DateFormats, month_first: DateFormats
) -> DateInference:
    """Return the order that parses more distinct values, or both if they tie."""
    parsed_values = (
        f"SELECT {day_first.build_epoch_seconds_sql('x')} AS day_first,"
        f" {month_first.build_epoch_seconds_sql('x')} AS month_first FROM (SELECT DISTINCT x FROM cells)"
    )
    rows = run_query(
        "SELECT count(day_first), count(month_first), count(*) FILTER (day_first <> month_first)"
        f" FROM ({parsed_values})"
    )
    day_first_count, month_first_count, conflict_count = map(sum, zip(*rows, strict=True))
    if day_first_count == month_first_count:
        return DateInference(
            best_formats=day_first, tied_formats=month_first, is_ambiguous=conflict_count > 0
        )
    return DateInference(day_first if day_first_count > month_first_count else month_first)


def infer_date_formats(run_query: CellQuery, dayfirst: bool | None) -> DateInference:
    """Return the formats that parse the most values of a column.

    Args:
        run_query: Runs a query on the column's values.
        dayfirst: Whether the day precedes the month in 01/02/2026. With None, the values decide.
    """
    patterns = _query_digit_patterns(run_query)
    if all(pattern.is_iso for pattern in patterns):
        return DateInference(DateFormats(_find_iso_formats(pattern.min_value for pattern in patterns)))
    examples = {value for pattern in patterns for value in (pattern.min_value, pattern.max_value)}
    day_first = DateFormats(_find_matching_formats(run_query, examples))
    month_first = DateFormats(tuple(map(_to_month_first, day_first.formats)))
    if dayfirst is False:
        return DateInference(month_first)
    if dayfirst is not None or day_first == month_first:
        return DateInference(day_first)
    return _select_day_order(run_query, day_first, month_first)


def is_mostly_numeric(run_query: CellQuery) -> bool:
    """Return whether most values of a time column are numbers, such as steps or epoch seconds."""
    is_number = f"regexp_full_match({build_trim_sql('x')}, '{DECIMAL_POINT_PATTERN}|{DECIMAL_COMMA_PATTERN}')"
    rows = run_query(
        f"SELECT count(*) FILTER ({is_number}), count(*) FROM cells WHERE NOT {build_is_blank_sql('x')}"
    )
    number_count = sum(count for count, _ in rows)
    value_count = sum(count for _, count in rows)
    return bool(2 * number_count > value_count)
