"""Convert the columns of pandas, polars and Arrow tables to types that DuckDB imports without loss."""

import decimal
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
lazy import pandas as pd
lazy import polars as pl
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from banditstats.data.sources.source_table import NUMBER_PREFIX

# Types that DuckDB cannot import, as they appear in the name of a column's type, which may be nested.
_UNSUPPORTED_ARROW_TYPES = re.compile(r"decimal256|halffloat")
_UNSUPPORTED_POLARS_TYPES = re.compile(r"Int128|Null|Float16")
_MAX_ENUM_CATEGORIES = 1_000  # DuckDB builds an ENUM type of the categories for every query


def is_unsupported_arrow_type(arrow_type: object) -> bool:
    """Return whether DuckDB cannot import this Arrow type."""
    return bool(_UNSUPPORTED_ARROW_TYPES.search(str(arrow_type)))


def _format_values(values: Iterable[object]) -> list[str | None]:
    return [None if value is None else str(value) for value in values]


def convert_arrow_column(column: Any) -> Any:
    """Return the column in a type that DuckDB can import. Wide decimals become text."""
    if column.type == pa.float16():
        return column.cast(pa.float64())
    if pa.types.is_decimal256(column.type):
        # Without the zeros of the scale, an id matches the same id stored as an integer.
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$", "")
    if is_unsupported_arrow_type(column.type):
        return pa.array(_format_values(column.to_pylist()), pa.string())
    return column


def convert_polars_column(column: Any) -> Any:
    """Return the column in a type that DuckDB can import. Wide integers become text."""
    if str(column.dtype) == "Float16":
        return column.cast(pl.Float64)
    if str(column.dtype) in ("Int128", "UInt128", "Null"):
        return column.cast(pl.String)
    if column.dtype == pl.Object or _UNSUPPORTED_POLARS_TYPES.search(str(column.dtype)):
        return pl.Series(_format_values(column.to_list()), dtype=pl.String)
    return column


def _convert_extension_column(column: Any) -> Any:
    """Return a pandas column without the extension types that would fail or lose digits later."""
    dtype = column.dtype
    if isinstance(dtype, pd.SparseDtype):
        return column.sparse.to_dense()
    if isinstance(dtype, pd.CategoricalDtype) and dtype.categories.dtype.kind in "iu":
        # With a missing value, astype would take the integers through floats.
        return column.cat.rename_categories(dtype.categories.astype("string"))
    if not isinstance(dtype, pd.ArrowDtype):
        return column
    array = convert_arrow_column(pa.array(column))
    if re.search("binary|decimal|run_end_encoded", str(array.type)):
        return pd.Series(array.to_pylist(), dtype=object)
    return pd.Series(pd.arrays.ArrowExtensionArray(array))


def _mark_number(value: object) -> object:
    """Return a value of an object column, with a non-integer number as text that has the prefix `TYPED`."""
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1):
        return f"[{', '.join(map(str, value))}]"  # numpy would round an array, and name a scalar's type
    if isinstance(value, decimal.Decimal) and value == value.to_integral_value():
        return f"{value:.0f}"  # so that the id 7.00 matches 7
    is_number = isinstance(value, float | np.floating | decimal.Decimal) and value == value  # NaN differs
    return f"{NUMBER_PREFIX}{value}" if is_number else value


def _convert_numeric_column(column: Any) -> Any:
    if column.dtype == "float16":
        return column.astype(float)
    has_negative_stride = isinstance(column.dtype, np.dtype) and column.to_numpy().strides[0] < 0
    return column.copy() if has_negative_stride else column  # DuckDB cannot read a reversed view


def is_text_dtype(dtype: Any) -> bool:
    """Return whether a pandas dtype guarantees that every value is a string or missing."""
    if isinstance(dtype, pd.CategoricalDtype):
        categories = dtype.categories
        return 0 < len(categories) <= _MAX_ENUM_CATEGORIES and isinstance(categories.dtype, pd.StringDtype)
    return isinstance(dtype, pd.StringDtype)


def convert_pandas_column(column: Any) -> Any:
    """Return a Series as numbers, times or text. Most are returned as they are, without a copy."""
    column = _convert_extension_column(column)
    if column.dtype.kind in "biufMm":
        return _convert_numeric_column(column)
    if is_text_dtype(column.dtype):
        return column
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        column = pd.Series(list(map(_mark_number, column)), dtype=object)
    # DuckDB would infer the type of an object column from a sample. As text, no value can be lost.
    return column.astype("string")
