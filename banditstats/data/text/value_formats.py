"""SQL that parses missing values, booleans and numbers in the notation of any locale.

In this module, `text` is an SQL expression of type VARCHAR.
"""

from collections.abc import Callable
from typing import Any

from banditstats.data.sql import quote_literal, quote_literals

# Runs a query on the relation `cells`, whose column `x` holds text values, and returns the rows. With several
# source tables, it runs once for each and the rows are concatenated.
type CellQuery = Callable[[str], list[tuple[Any, ...]]]

MISSING_VALUE_MARKERS = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n", "-")
TRUE_WORDS = ("true", "t", "yes", "y")
_FALSE_WORDS = ("false", "f", "no", "n")
BOOLEAN_WORDS = (*_FALSE_WORDS, *TRUE_WORDS)

_CURRENCY_PATTERN = r"[A-Z]{0,3}\p{Sc}|[A-Z]{3}"
_IGNORED_CHARACTER_PATTERN = "[\\s\u00a0\u202f'’%]"
# A number with an exponent has no thousands separator, so 1.234e-05 is not ambiguous.
DECIMAL_POINT_PATTERN = (
    r"[+-]?(([1-9]\d{0,2}(,\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?|\d*(\.\d*)?([eE][+-]?\d+)?)"
)
DECIMAL_COMMA_PATTERN = r"[+-]?([1-9]\d{0,2}(\.\d{3})+(,\d*)?|\d*(,\d*)?([eE][+-]?\d+)?)"
_AMBIGUOUS_PATTERN = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"


def build_trim_sql(text: str) -> str:
    """Return SQL for `text` without leading and trailing spaces, tabs and non-breaking spaces."""
    return f"trim({text}, ' \t\u00a0')"


def build_is_blank_sql(text: str) -> str:
    """Return SQL for whether `text` is NULL, empty or a missing-value marker such as NA."""
    return f"({text} IS NULL OR lower({build_trim_sql(text)}) IN ({quote_literals(MISSING_VALUE_MARKERS)}))"


def build_digits_sql(text: str, currency_pattern: str = _CURRENCY_PATTERN) -> str:
    """Return SQL for `text` without currency, percent sign and grouping spaces, and with (7) as -7."""
    removed_pattern = _IGNORED_CHARACTER_PATTERN
    if currency_pattern:
        removed_pattern = f"{currency_pattern}|{removed_pattern}"
    with_ascii_minus = f"replace({text}, '−', '-')"
    digits = f"regexp_replace({with_ascii_minus}, {quote_literal(removed_pattern)}, '', 'g')"
    return rf"regexp_replace({digits}, '^\((.*)\)$', '-\1')"


def build_currency_sql(text: str) -> str:
    """Return SQL for the currency sign or code of the amount in `text`, or '' if it has none."""
    currency = f"regexp_extract({text}, '{_CURRENCY_PATTERN}')"
    return rf"CASE WHEN regexp_matches({text}, '\d') THEN {currency} ELSE '' END"


def build_is_ambiguous_sql(text: str) -> str:
    """Return SQL for whether the one separator in `text` could be a decimal or a thousands separator."""
    return f"regexp_full_match({build_digits_sql(text)}, '{_AMBIGUOUS_PATTERN}')"


def build_has_separator_sql(text: str) -> str:
    """Return SQL for whether `text` consists of digits with points or commas, in any arrangement."""
    return rf"regexp_full_match({build_digits_sql(text)}, '[+-]?\d+[.,][\d.,]*')"


def _build_localized_number_sql(text: str, decimal: str | None, currency: str) -> str:
    digits = build_digits_sql(text, currency.replace("$", "[$]"))
    if decimal == ",":
        value = f"TRY_CAST(translate({digits}, ',.', '.') AS DOUBLE)"
        return f"CASE WHEN regexp_full_match({digits}, '{DECIMAL_COMMA_PATTERN}') THEN {value} END"
    value = f"TRY_CAST(replace({digits}, ',', '') AS DOUBLE)"
    point_value = f"CASE WHEN regexp_full_match({digits}, '{DECIMAL_POINT_PATTERN}') THEN {value} END"
    if decimal == ".":
        return point_value
    is_unambiguous = f"NOT contains({text}, ',') AND NOT {build_is_ambiguous_sql(text)}"
    return f"CASE WHEN {is_unambiguous} THEN {point_value} END"


def build_parse_number_sql(text: str, decimal: str | None, currency: str) -> str:
    """Return SQL for the number, percentage or boolean in `text` as a DOUBLE, or NULL if there is none.

    Args:
        text: The SQL expression to parse.
        decimal: The decimal separator. With None, 1.200 and 1,5 are NULL.
        currency: The one currency sign or code that is accepted, or an empty string.
    """
    word = f"lower({build_trim_sql(text)})"
    divisor = f"CASE WHEN contains({text}, '%') THEN 100 ELSE 1 END"
    slow_path = (
        f"CASE WHEN {text} IS NULL THEN NULL"
        f" WHEN {word} IN ({quote_literals(TRUE_WORDS)}) THEN 1"
        f" WHEN {word} IN ({quote_literals(_FALSE_WORDS)}) THEN 0"
        f" ELSE ({_build_localized_number_sql(text, decimal, currency)}) / {divisor} END"
    )
    cast_first = f"coalesce(TRY_CAST({text} AS DOUBLE), {slow_path})"
    if decimal == ".":
        return cast_first
    # The cast would take a thousands separator for a decimal point.
    return f"CASE WHEN contains({text}, '.') THEN {slow_path} ELSE {cast_first} END"
