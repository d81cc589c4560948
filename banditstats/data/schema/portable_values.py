"""Portable SQL that converts a non-numeric column to a number, for tables that stay in their database."""

_CLOCK_TIME = "[0-9]:[0-9][0-9]"
_HAS_TIME_ZONE = f"{_CLOCK_TIME}.*([-+][0-9]|[a-z]/[a-z])"
_ISO_TIMESTAMP = "^[-+0-9:. T]*Z?$"
# Every word that a timestamp may contain. Any other is taken for a time zone abbreviation.
_KNOWN_WORDS = (
    "[a-z]+(/[a-z_-]+)+|january|february|march|april|june|july|august|september|october|november|december"
    "|(mon|tues|wednes|thurs|fri|satur|sun)day|jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec"
    "|mon|tue|wed|thu|fri|sat|sun|utc|gmt|am|pm|t|z"
)

TIME_ZONE_PROBLEM = (
    "has an ambiguous time zone abbreviation or another unknown word. Only UTC, GMT and Z are accepted. Write"
    " an offset, as in 2026-01-31 14:30+01:00, or name another column with time."
)


def build_unknown_time_zone_sql(text: str) -> str:
    """Return SQL for whether the timestamp `text` has a word such as BST, which names several time zones."""
    remainder = f"regexp_replace(lower({text}), '(^|[^a-z])({_KNOWN_WORDS})([^a-z]|$)', ' ', 'g')"
    # Adjacent words share a delimiter, so one pass removes only every other word.
    remainder = f"regexp_replace({remainder}, '(^|[^a-z])({_KNOWN_WORDS})([^a-z]|$)', ' ', 'g')"
    return (
        f"CASE WHEN regexp_matches({text}, '{_ISO_TIMESTAMP}') THEN false"
        f" ELSE regexp_matches({remainder}, '[a-z]') END"
    )


def _build_text_timestamp_sql(column: str) -> str:
    """Return SQL for epoch seconds, or NULL for an unknown zone. A time without an offset is UTC."""
    text = f"nullif(trim({column}), '')"
    # PostgreSQL reads GMT+2 by the POSIX convention, as two hours west.
    with_offset = f"regexp_replace({text}, ' ?(UTC|GMT|utc|gmt)[+]', '+')"
    with_offset = f"regexp_replace({with_offset}, ' ?(UTC|GMT|utc|gmt)-', '-')"
    return (
        f"CASE WHEN {build_unknown_time_zone_sql(text)} THEN NULL"
        f" WHEN regexp_matches(lower({text}), '{_HAS_TIME_ZONE}') THEN epoch({with_offset}::TIMESTAMPTZ)"
        f" ELSE epoch({text}::TIMESTAMP) END"
    )


def build_portable_value_sql(column: str, column_type: str, *, is_time: bool) -> str:
    """Return SQL for `column` as a number, or as seconds since 1970 if `is_time`."""
    if not is_time:
        return f"{column}::DOUBLE"
    if column_type == "VARCHAR":
        return _build_text_timestamp_sql(column)
    return f"epoch({column})"
