"""Read contexts from memory or from a file with the parser that reads logs."""

import contextlib
import datetime
import functools
import os
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
lazy import pandas as pd

from banditstats.arrays import Array
from banditstats.data.options import FileOptions
from banditstats.data.schema.column_sample import ColumnSample, is_date_text, is_number_text
from banditstats.data.schema.sample import SAMPLE_ROWS
from banditstats.errors import InputError
from banditstats.stats.binning import Binning
from banditstats.stats.context_columns import format_category, normalize_columns, normalize_value
lazy from banditstats.data.tables.reader import parse_columns, read_table


class _AmbiguousContextError(InputError):
    """A context value needs the option `decimal` or `dayfirst`, which a table of contexts does not take."""


def _may_need_parsing(column: Array) -> bool:
    texts = [None if value is None else format_category(value) for value in column[:SAMPLE_ROWS]]
    sample = ColumnSample(texts)
    return not sample.values or sample.holds_numbers or sample.holds_dates


def _parse_text_columns(columns: Mapping[str, Array]) -> dict[str, Array]:
    """Return the columns that may hold numbers or dates, parsed. Plain categories need no database."""
    candidates = {name: column for name, column in columns.items() if _may_need_parsing(column)}
    try:
        return parse_columns(candidates) if candidates else {}
    except InputError as error:
        if not error.cure:
            raise
        message = f"{error} A table of contexts takes no such option: convert the column."
        raise _AmbiguousContextError(message) from error


def read_contexts(table: Any, limit_column_count: bool = True) -> dict[str, Array]:
    """Return the columns of a table or a file, as floats with NaN or categories with None.

    With `limit_column_count`, a table with more columns than a contextual strategy takes is an `InputError`.
    """
    if isinstance(table, str | os.PathLike):
        return normalize_columns(read_table(table), limit_column_count)
    return normalize_columns(table, limit_column_count, _parse_text_columns)


def parse_binned_column(binning: Binning, column: pd.Series, settings: Mapping[str, Any]) -> pd.Series:
    """Return `column` with its text parsed as `binning.kind`, under the log's `decimal` and `dayfirst`."""
    if binning.kind == "category" or not any(isinstance(value, str) for value in column.unique()):
        return column
    options = FileOptions(decimal=settings.get("decimal"), dayfirst=settings.get("dayfirst"))
    columns = {binning.name: column.to_numpy(object)}
    parsed_columns = parse_columns(columns, options, as_numbers=binning.kind == "number")
    return pd.Series(parsed_columns[binning.name])


@functools.lru_cache(maxsize=4_096)
def _parse_formatted_text(name: str, text: str) -> float | None:
    try:
        [[value]] = read_contexts({name: [text]}).values()
    except _AmbiguousContextError as error:
        raise InputError(
            f"The context {name!r} holds {text!r}, which is ambiguous. Pass a number or a date."
        ) from error
    except InputError:
        return None
    return float(value) if isinstance(value, np.floating) else None


def parse_context_text(name: str, text: str) -> float | None:
    """Return the number, or the seconds since 1970, in one context value. Return None for a category.

    Python's own formats come first, because the log's parser takes milliseconds to start. They also decide
    `1.200`, for which a single value has no column to consult.
    """
    for parse in (float, datetime.datetime.fromisoformat):
        with contextlib.suppress(ValueError):  # InputError is a subclass
            return cast(float | None, normalize_value(name, parse(text)))
    return _parse_formatted_text(name, text) if is_number_text(text) or is_date_text(text) else None
