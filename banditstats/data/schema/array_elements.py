"""Portable SQL for the elements of a column of arrays: typed lists, or text such as [0.5, 0.5]."""

import re

from banditstats.data.schema.column_types import is_numeric_type

# JSON and Python, PostgreSQL, R, and numpy, which separates the elements by spaces.
_ARRAY_TEXT_PATTERN = re.compile(r"c?[\[{(]\s*(\"?[-+.\deE]+\"?[\s,;]+)+\"?[-+.\deE]+\"?\s*[\]})]")
_LIST_TYPE_PATTERN = re.compile(r"(.+)\[\d*\]")
_BRACKET_PATTERN = r'^ *c?[(]|[\[\]{})"]'
_SEPARATOR_PATTERN = r"\s*[,;]\s*|\s+"


def is_array_text(text: str) -> bool:
    """Return whether `text` is an array of at least two numbers."""
    return bool(_ARRAY_TEXT_PATTERN.fullmatch(text))


def get_element_type(column_type: str) -> str | None:
    """Return the type of the elements of a typed list of numbers, or None for any other `column_type`."""
    match = _LIST_TYPE_PATTERN.fullmatch(column_type)
    return match[1] if match and is_numeric_type(match[1]) else None


def _build_comma_separated_sql(text: str) -> str:
    contents = f"trim(regexp_replace({text}, '{_BRACKET_PATTERN}', '', 'g'))"
    return f"regexp_replace({contents}, '{_SEPARATOR_PATTERN}', ',', 'g')"


def build_element_text_sql(text: str, element_index: int) -> str:
    """Return SQL for an element of the array `text` as text. It is NULL if the array is shorter."""
    element = f"split_part({_build_comma_separated_sql(text)}, ',', {element_index + 1})"
    return f"nullif(nullif({element}, ''), 'NULL')"


def build_length_sql(text: str) -> str:
    """Return SQL for the number of elements of the array `text`."""
    elements = _build_comma_separated_sql(text)
    return f"length({elements}) - length(replace({elements}, ',', '')) + 1"
