"""SQL that normalizes a column to labels: arms, segments and unit ids."""

from collections.abc import Collection

from banditstats.data import sql
from banditstats.data.schema.column_types import FLOAT_TYPES, FRACTIONAL_TYPES, INTEGER_TYPES, is_numeric_type
from banditstats.data.text import value_formats

ROUNDED_ID_PROBLEM = (
    "is a floating-point number with too few significant digits to hold this id exactly, so different units"
    " may share it. Load or export the column from its source as text or integers, or pass unit=False."
)

# From these magnitudes on, neighbouring integers round to the same float.
_FLOAT32_ID_LIMIT = 2**24
_FLOAT64_ID_LIMIT = 2**53
# A bare 12e345 is not matched, because hexadecimal ids have that form.
_SIGNED_EXPONENT_PATTERN = r"-?\d([.,]\d+)?[eE]\+\d+"
_FLOAT_PATTERN = rf"-?\d+\.0|-?\d\.\d+[eE]\d+|{_SIGNED_EXPONENT_PATTERN}"


def build_label_sql(column: str, column_type: str, *, text: str, is_remote: bool, is_unit_id: bool) -> str:
    """Return SQL for the label in `column`, or NULL if it is empty. `text` is the column cast to text.

    The result is text, except for a local unit id of one of `INTEGER_TYPES`, which keeps its type.
    """
    if column_type == "BOOLEAN":
        return f"CASE {column} WHEN true THEN 'True' WHEN false THEN 'False' END"
    if is_unit_id and column_type in INTEGER_TYPES and not is_remote:
        return column
    if is_unit_id and column_type.startswith(FRACTIONAL_TYPES):
        return _build_fractional_id_sql(column, column_type, text=text, is_remote=is_remote)
    if is_numeric_type(column_type) and not column_type.startswith(FRACTIONAL_TYPES):
        return text
    if is_remote:
        return f"nullif(trim({text}), '')"
    padded = f"{text} < '!' OR suffix({text}, ' ')"  # testing first is faster than trimming every row
    label = f"CASE WHEN {padded} THEN nullif(trim({text}, ' \t\r\n'), '') ELSE {text} END"
    return _build_text_id_sql(text, label) if is_unit_id else label


def _build_fractional_id_sql(column: str, column_type: str, *, text: str, is_remote: bool) -> str:
    """Return SQL that formats an integral float or decimal as the integer, so that it joins with one."""
    is_integral = f"{column} = floor({column})"
    if column_type in FLOAT_TYPES:
        return (
            f"CASE WHEN {is_integral} AND abs({column}) < {_FLOAT64_ID_LIMIT} THEN {column}::BIGINT::VARCHAR"
            f" WHEN lower({text}) NOT IN ('nan', '-nan') THEN {text} END"
        )
    if is_remote:
        return f"CASE WHEN {is_integral} THEN {column}::DECIMAL(38, 0)::VARCHAR ELSE {text} END"
    return f"CASE WHEN contains({text}, '.') THEN rtrim(rtrim({text}, '0'), '.') ELSE {text} END"


def _build_text_id_sql(text: str, label: str) -> str:
    """Return SQL that reads NA as no id, and 1042.0 and R's 1e+05 as the integers that they stand for."""
    is_blank = (
        f"CASE WHEN strlen({text}) <= 5 AND NOT {text} BETWEEN '0' AND ':' THEN"
        f" {value_formats.build_is_blank_sql(text)} END"
    )
    number = f"TRY_CAST({text} AS DOUBLE)"
    is_integral = f"regexp_full_match({label}, '{_SIGNED_EXPONENT_PATTERN}') AND {number} = floor({number})"
    integer = f"CASE WHEN {is_integral} THEN TRY_CAST({number} AS BIGINT)::VARCHAR END"
    return (
        f"CASE WHEN {is_blank} THEN NULL"
        f" WHEN suffix({text}, '.0') THEN regexp_replace({label}, '^(-?\\d+)\\.0$', '\\1')"
        f" WHEN contains({text}, '+') THEN coalesce({integer}, {label}) ELSE {label} END"
    )


def build_rounded_id_sql(text: str, column_types: Collection[str], *, is_remote: bool) -> str:
    """Return SQL for whether a unit id may have lost digits in a floating-point number.

    `text` is the stored value cast to text, and `column_types` has the column's type in each source table.
    """
    limit = sql.format_double(_FLOAT32_ID_LIMIT if "FLOAT" in column_types else _FLOAT64_ID_LIMIT)
    has_floats = any(column_type in FLOAT_TYPES for column_type in column_types)
    if not has_floats and (is_remote or all(map(is_numeric_type, column_types))):
        return "false"
    if is_remote:
        return f"(abs({text}::DOUBLE) >= {limit} AND lower({text}) <> 'nan')"
    stripped = value_formats.build_trim_sql(text)
    magnitude = f"abs(TRY_CAST(replace({text}, ',', '.') AS DOUBLE))"
    integer_digits = f"strlen(TRY_CAST({magnitude} AS BIGINT)::VARCHAR)"
    mantissa_digits = f"strlen(regexp_replace({text}, '[eE].*|\\D', '', 'g'))"
    # R writes an exact integer with an exponent where that is shorter. Spreadsheets round, and write E.
    is_r_format = f"contains({text}, 'e') AND strlen({stripped}) < {integer_digits}"
    is_truncated = f"contains({text}, '+') AND {mantissa_digits} < {integer_digits} AND NOT ({is_r_format})"
    # The cheap tests keep the regular expression off nearly all rows.
    may_be_float = f"{text} < ':' AND (contains({text}, '+') OR contains({text}, '.') AND strlen({text}) > 9)"
    return (
        f"CASE WHEN {may_be_float} THEN CASE WHEN regexp_full_match({stripped}, '{_FLOAT_PATTERN}')"
        f" THEN {magnitude} >= {limit} OR {is_truncated} ELSE false END ELSE false END"
    )
