"""Convert the data frames and matrices among R's objects to DataFrames."""

import functools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from rdata.parser import RObject, RObjectType

from banditstats.arrays import Array
from banditstats.data.sources import r_format
from banditstats.errors import InputError

type _ColumnArray = Array | pd.api.extensions.ExtensionArray

_SECONDS_PER_UNIT = {"secs": 1, "mins": 60, "hours": 3_600, "days": 86_400, "weeks": 604_800}
_ATOMIC_TYPES = (RObjectType.LGL, RObjectType.INT, RObjectType.REAL, RObjectType.STR)
_MAX_EPOCH_SECONDS = 253_402_300_799  # the end of the year 9999
_INTEGER64_NA = -(2**63)


class RTable(NamedTuple):
    """A data frame or a matrix.

    Attributes:
        frame: The values, with any row names as the index.
        nested_columns: The columns of lists or tables, which are empty in `frame`.
    """

    frame: pd.DataFrame
    nested_columns: tuple[str, ...] = ()


class RFile(NamedTuple):
    """The tables of one file by name, such as `results$ucb`. A table that is saved alone has the name ""."""

    tables: dict[str, RTable]
    is_workspace: bool


class _RValue:
    """A parsed R object, with its references resolved and its strings decoded."""

    def __init__(self, node: RObject, native_encoding: str) -> None:
        self._node = node.referenced_object or node
        self._native_encoding = native_encoding
        self.object_type = self._node.info.type

    def _wrap_node(self, node: RObject) -> _RValue:
        return _RValue(node, self._native_encoding)

    def _decode_string(self, string_node: RObject) -> str | None:
        if string_node.value is None:
            return None
        return r_format.decode_string(string_node.value, string_node.info.gp, self._native_encoding)

    def iterate_pairlist(self) -> Iterator[tuple[str, _RValue]]:
        """Yield the names and values of a pairlist, which is the type of attributes and workspaces."""
        node = self._node
        while node.info.type is RObjectType.LIST:
            name = self._decode_string(self._wrap_node(node.tag)._node.value) if node.tag else None
            value_node, node = node.value
            yield name or "", self._wrap_node(value_node)

    @functools.cached_property
    def attributes(self) -> dict[str, _RValue]:
        """The attributes, by name."""
        if self._node.attributes is None:
            return {}
        return dict(self._wrap_node(self._node.attributes).iterate_pairlist())

    def get_attribute(self, name: str) -> list[Any]:
        """Return the elements of the attribute `name`, or an empty list if it is absent."""
        return list(self.attributes[name].get_elements()) if name in self.attributes else []

    def get_elements(self) -> Any:
        """Return a list of `_RValue` for a list, of strings for text, and else an array or None."""
        elements = self._node.value
        if self.object_type is RObjectType.VEC:
            return list(map(self._wrap_node, elements))
        # The binary parser has decoded its strings already, and the ASCII parser has not.
        if self.object_type is RObjectType.STR and elements and isinstance(elements[0], RObject):
            return list(map(self._decode_string, elements))
        return elements


def _convert_epoch_seconds(seconds: Array) -> Array:
    is_valid = np.abs(seconds) <= _MAX_EPOCH_SECONDS
    microseconds = np.rint(np.where(is_valid, seconds, 0) * 1e6).astype(np.int64)
    return np.where(is_valid, microseconds.view("datetime64[us]"), np.datetime64("NaT", "us"))


def _convert_vector(vector: _RValue) -> _ColumnArray:
    """Return an atomic vector as an array, with times in UTC and durations in seconds."""
    elements = vector.get_elements()
    if vector.object_type is RObjectType.STR:
        return pd.array(elements, dtype="string")
    classes = vector.get_attribute("class")
    values = np.ma.getdata(elements)
    is_missing = np.ma.getmaskarray(elements)
    if "factor" in classes:
        levels = pd.array(vector.get_attribute("levels"), dtype="string")
        return levels.take(np.where(is_missing, 0, values) - 1, allow_fill=True)
    if "integer64" in classes:  # stored in the bits of doubles
        integers = values.view(np.int64)
        return pd.arrays.IntegerArray(integers, integers == _INTEGER64_NA)
    if vector.object_type is RObjectType.REAL:  # R's NA is a signalling NaN, for which NumPy emits warnings
        values = np.where(np.isnan(values), np.nan, values)
    if "difftime" in classes:
        return np.where(is_missing, np.nan, values) * _SECONDS_PER_UNIT[vector.get_attribute("units")[0]]
    if "Date" in classes or "POSIXct" in classes:
        unit = "days" if "Date" in classes else "secs"
        return _convert_epoch_seconds(np.where(is_missing, np.nan, values) * _SECONDS_PER_UNIT[unit])
    if not is_missing.any():
        return values
    if vector.object_type is RObjectType.LGL:
        return pd.arrays.BooleanArray(values, is_missing)
    return pd.arrays.IntegerArray(values, is_missing)


def _convert_data_frame(data_frame: _RValue) -> RTable:
    columns = []
    nested_columns = []
    for name, vector in zip(data_frame.get_attribute("names"), data_frame.get_elements(), strict=True):
        is_single_column = math.prod(vector.get_attribute("dim")[1:]) == 1
        if vector.object_type in _ATOMIC_TYPES and is_single_column:
            columns.append(pd.Series(_convert_vector(vector), name=name or "", copy=False))
        else:
            nested_columns.append(name)
            columns.append(pd.Series(name=name, dtype="string"))
    if not columns:
        return RTable(pd.DataFrame())
    frame = pd.concat(columns, axis=1)
    row_names = data_frame.attributes.get("row.names")
    # R stores automatic row names as NA followed by the row count.
    if row_names is not None and not np.ma.is_masked(row_names.get_elements()):
        frame.index = pd.Index(row_names.get_elements())
    return RTable(frame, tuple(nested_columns))


def _get_name(names: Sequence[str | None] | None, index: int, default_prefix: str = "") -> str:
    """Return the name of an element, or its 1-based index after `default_prefix` if it has none."""
    name = names[index] if names else None
    return name or f"{default_prefix}{index + 1}"


def _join_names(parent_name: str, child_name: str) -> str:
    return f"{parent_name}${child_name}" if parent_name else child_name


def _convert_array(array: _RValue, name: str) -> Iterator[tuple[str, RTable]]:
    """Yield a matrix, or each layer of a three-dimensional array, with its name."""
    row_count, column_count, *extra_dimensions = map(int, array.get_attribute("dim"))
    layer_count = math.prod(extra_dimensions)
    names_by_axis = dict(enumerate(names.get_elements() for names in array.get_attribute("dimnames")))
    row_names = names_by_axis.get(0)
    header = [_get_name(names_by_axis.get(1), index, default_prefix="V") for index in range(column_count)]
    values = _convert_vector(array)  # in column-major order
    for layer_index in range(layer_count):
        columns = {}
        for column_index in range(column_count):
            offset = (layer_index * column_count + column_index) * row_count
            columns[column_index] = values[offset : offset + row_count]
        frame = pd.DataFrame(columns).set_axis(header, axis=1)
        if row_names and column_count:
            frame.index = pd.Index(row_names)
        if extra_dimensions:
            yield _join_names(name, _get_name(names_by_axis.get(2), layer_index)), RTable(frame)
        else:
            yield name, RTable(frame)


def _find_tables(value: _RValue, name: str) -> Iterator[tuple[str, RTable]]:
    """Yield every table in `value` with its name. A list with a class, such as a model, is not searched."""
    is_list = value.object_type is RObjectType.VEC
    classes = value.get_attribute("class") if is_list else []
    if "data.frame" in classes:
        yield name, _convert_data_frame(value)
    elif value.object_type in _ATOMIC_TYPES and len(value.get_attribute("dim")) in (2, 3):
        yield from _convert_array(value, name)
    elif is_list and not classes:
        element_names = value.get_attribute("names")
        for index, element in enumerate(value.get_elements()):
            yield from _find_tables(element, _join_names(name, _get_name(element_names, index)))
    elif value.object_type is RObjectType.LIST:
        for element_name, element in value.iterate_pairlist():
            yield from _find_tables(element, _join_names(name, element_name))


def read_r_file(name: str, path: Path, encoding: str | None) -> RFile:
    """Return the tables in the R file `path`, which messages call `name`. No code in the file is run."""
    data = path.read_bytes()
    try:
        parsed = r_format.parse_r_data(data, encoding)
        root = _RValue(parsed.root, parsed.native_encoding)
        named_tables = list(_find_tables(root, name=""))
    except UnicodeError, MemoryError:
        raise
    except Exception as error:  # a corrupt file can make the parser raise any exception
        raise InputError(
            f"{name} cannot be read as an R file. It may be truncated or corrupt, or hold an object that"
            " needs an R package. Save the table alone, with saveRDS(as.data.frame(x), file)."
        ) from error
    tables = dict(named_tables)
    if not tables:
        raise InputError(
            f"{name} holds no data frame or matrix. Save one, such as saveRDS(as.data.frame(x), file)."
        )
    if len(tables) < len(named_tables):
        raise InputError(f"{name} holds several tables of the same name. Give each a unique name.")
    return RFile(tables, is_workspace=root.object_type is RObjectType.LIST)
