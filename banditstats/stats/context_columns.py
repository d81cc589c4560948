"""The normalization of context values to numbers and categories, which every encoder starts from."""

import datetime
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
lazy import pandas as pd

from banditstats.arrays import Array
from banditstats.errors import InputError

# By name: floats with NaN for a missing value, or strings with None.
ContextColumns = Mapping[str, Array]

MAX_FEATURES = 256  # including the intercept
MAX_CATEGORIES = 64  # per column; rarer categories are encoded as none of these

_ISO_DATE_PATTERN = r"\d{4}-\d\d-\d\d($|[ T]\d\d:)"  # the format in which the log reader returns dates
_MAX_MAGNITUDE = 1e100  # keeps sums of squares finite


def validate_feature_count(feature_count: int) -> None:
    """Raise `InputError` if `feature_count` exceeds `MAX_FEATURES`."""
    if feature_count > MAX_FEATURES:
        raise InputError(
            f"These contexts make {feature_count:,} features, and the limit is {MAX_FEATURES}. Each numeric"
            " column, each category, each column with missing values and the intercept adds one. Use fewer"
            " columns."
        )


def _convert_to_seconds(value: datetime.date | datetime.timedelta) -> float:
    """Return a duration's length, or the time since 1970. A time without a zone is in UTC."""
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if not isinstance(value, datetime.datetime):
        value = datetime.datetime.fromordinal(value.toordinal())
    return value.replace(tzinfo=value.tzinfo or datetime.UTC).timestamp()


def normalize_value(name: str, value: object) -> float | str | None:
    """Return one value of the context `name` as a number or a category, or None if it is missing.

    A time becomes its seconds since 1970.
    """
    if type(value) is float and abs(value) <= _MAX_MAGNITUDE:  # the fast path of an agent's decisions
        return value
    if isinstance(value, str):
        return value.strip() or None
    if value is None or type(value).__name__ in ("NAType", "NaTType"):  # avoids importing pandas
        return None
    if isinstance(value, np.datetime64):
        return normalize_value(name, value.astype("datetime64[us]").item())
    if isinstance(value, datetime.date | datetime.timedelta):
        return _convert_to_seconds(value)
    if isinstance(value, numbers.Number | np.bool_) and not isinstance(value, complex):
        number = float(value)  # type: ignore[arg-type]  # Decimal is a Number, but not a Real
        if math.isnan(number):
            return None
        if abs(number) <= _MAX_MAGNITUDE:
            return number
    raise InputError(f"The context {name!r} holds {value!r}. Pass a finite number, a string, a time or None.")


def format_category(value: float | str) -> str:
    """Return the category name of a normalized value."""
    return value if isinstance(value, str) else f"{value:.15g}"


def are_iso_dates(texts: Array) -> bool:
    """Return whether `texts` is not empty, and every item starts with an ISO 8601 date."""
    return len(texts) > 0 and bool(pd.Series(texts, dtype=object).str.match(_ISO_DATE_PATTERN).all())


def parse_iso_dates(values: pd.Series) -> Array:
    """Return seconds since 1970, with NaN where a value is missing or is not an ISO 8601 date."""
    times = pd.to_datetime(values, errors="coerce", format="ISO8601", utc=True)
    return np.asarray((times - pd.Timestamp(0, tz="UTC")).dt.total_seconds())


def _normalize_column(name: str, values: pd.Series) -> Array:
    if values.dtype.kind in "biuf":
        column: Array = values.to_numpy(float, na_value=np.nan)
        normalize_value(name, np.fmax.reduce(np.abs(column), initial=0))  # validates the largest magnitude
        return column
    value_index, distinct_values = pd.factorize(values)
    # A missing value has the index -1, which selects the final None.
    normalized = [*(normalize_value(name, value) for value in distinct_values), None]
    if isinstance(values.dtype, pd.CategoricalDtype):
        categories = [None if value is None else format_category(value) for value in normalized]
        return np.asarray(np.array(categories, object)[value_index])
    has_text = any(isinstance(value, str) for value in normalized)
    return np.asarray(np.array(normalized, object if has_text else float)[value_index])


def _encode_text_column(column: Array) -> Array:
    """Return ISO 8601 dates as seconds since 1970, and any other text as category names."""
    value_index, distinct_values = pd.factorize(column)
    texts = np.array([*map(format_category, distinct_values), None], object)
    if are_iso_dates(texts[:-1]):
        seconds = parse_iso_dates(pd.Series(texts, dtype=object))
        if not np.isnan(seconds[:-1]).any():
            return np.asarray(seconds[value_index])
    return np.asarray(texts[value_index])


def _get_column_names(frame: pd.DataFrame) -> list[str]:
    if list(frame.columns) == list(range(frame.shape[1])):
        return [f"x{index + 1}" for index in range(frame.shape[1])]
    return [str(name) for name in frame.columns]


def _normalize_frame(
    frame: pd.DataFrame, names: list[str], parse_text: Callable[[ContextColumns], ContextColumns] | None
) -> dict[str, Array]:
    if len(set(names)) < len(names):
        raise InputError(f"Two contexts are named {max(names, key=names.count)!r}. Rename one.")
    columns = {}
    text_columns = {}
    for name, (_, values) in zip(names, frame.items(), strict=True):
        columns[name] = _normalize_column(name, values)
        if columns[name].dtype == object and not isinstance(values.dtype, pd.CategoricalDtype):
            text_columns[name] = columns[name]
    if parse_text and text_columns:
        columns |= parse_text(text_columns)
    for name in text_columns:
        if columns[name].dtype == object:
            columns[name] = _encode_text_column(columns[name])
    return columns


def normalize_columns(
    table: Any,
    limit_column_count: bool = True,
    parse_text: Callable[[ContextColumns], ContextColumns] | None = None,
) -> dict[str, Array]:
    """Return the normalized columns of a table. Unnamed ones are called x1, x2 and so on.

    Args:
        table: A pandas or polars DataFrame, a matrix, a dict of columns or a list of rows.
        limit_column_count: Whether to reject more columns than `MAX_FEATURES` allows.
        parse_text: Converts text columns that no reader has parsed yet. Categorical columns bypass it.
    """
    try:
        is_polars = hasattr(table, "to_pandas")
        frame = pd.DataFrame(table.to_dict(as_series=False) if is_polars else table)
        names = _get_column_names(frame)
        if limit_column_count:
            validate_feature_count(len(names) + 1)
        return _normalize_frame(frame, names, parse_text)
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(f"The contexts must be a table of numbers and categories: {error}.") from error
