"""The base class of results: tables that become DataFrames on access, conversion to JSON, and display."""

import abc
import dataclasses
import datetime
import itertools
import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self, overload

import numpy as np
lazy import pandas as pd
lazy from matplotlib.axes import Axes

from banditstats.arrays import Array

# As module imports, these are the edges at which mypy breaks the cycle between results and reporting.
lazy import banditstats.reporting.notebook as notebook
lazy import banditstats.reporting.registry as registry
lazy import banditstats.reporting.terminal as terminal

Columns = Mapping[str, Array | Sequence[Any]]

# Values of these types are valid JSON as they are. A float may be NaN or infinite, which JSON lacks.
_JSON_SCALAR_TYPES = frozenset({str, int, bool, type(None)})


@dataclasses.dataclass(frozen=True)
class TextTable:
    """A table of formatted cells.

    Attributes:
        title: The caption above the table.
        header: The column names.
        rows: The cells of each row.
        note: Text below the table, in reports only.
        text_columns: The indices of the left-aligned columns, which may wrap. The others hold numbers.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: Sequence[int] = (0,)


class TextSerialized:
    """The base class of settings that are written to JSON as their `str`."""


class VariableName(str):
    """A placeholder in a result's settings for an in-memory table. Its repr has no quotes."""

    def __repr__(self) -> str:
        return str(self)


def get_absolute_paths(*locations: object) -> tuple[Path, ...]:
    """Return the paths in `locations`, each of which is a path, a list of paths or an in-memory table."""
    paths = []
    for location in locations:
        items = location if isinstance(location, list | tuple) else [location]
        paths += [Path(item).expanduser().absolute() for item in items if isinstance(item, str | os.PathLike)]
    return tuple(paths)


def build_dataframe(columns: Columns) -> pd.DataFrame:
    """Return `columns` as a DataFrame. pandas is imported on the first call."""
    return pd.DataFrame(columns)


class table_property[Owner]:  # noqa: N801 (a decorator, named like `property`)
    """A cached property whose method returns columns, and whose value is a DataFrame.

    `to_dict` reads the columns directly, so that JSON output does not import pandas.
    """

    def __init__(self, build_columns: Callable[[Owner], Columns]) -> None:
        self.build_columns = build_columns
        self.__doc__ = build_columns.__doc__

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: Owner, owner: type) -> pd.DataFrame: ...
    def __get__(self, instance: Owner | None, owner: type) -> Self | pd.DataFrame:
        if instance is None:
            return self
        table = build_dataframe(self.build_columns(instance))
        # The instance attribute shadows this descriptor from now on.
        return vars(instance).setdefault(self.build_columns.__name__, table)


def _to_json_cells(column: Array | Sequence[Any]) -> Sequence[Any]:
    """Return the cells of `column` as JSON values, without a Python call for each cell where possible."""
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        values = column.astype(object)
        values[~np.isfinite(column)] = None
        return list(values.tolist())
    cells = column.tolist() if isinstance(column, np.ndarray) else column
    if _JSON_SCALAR_TYPES.issuperset(map(type, cells)):
        return cells
    return list(map(to_json_value, cells))


def _to_json_records(columns: Columns) -> list[dict[str, Any]]:
    rows = zip(*map(_to_json_cells, columns.values()), strict=True)
    # This is `dict(zip(names, row))` for each row, without a loop in bytecode.
    return list(map(dict, map(zip, itertools.repeat(tuple(columns)), rows)))


def _to_json_container(value: Any) -> Any:
    if isinstance(value, Serializable):
        return value.to_dict()
    if hasattr(value, "to_records"):  # a DataFrame, detected without importing pandas
        records = value.astype(object).where(value.notna(), None).to_dict("records")
        return to_json_value(records)
    if dataclasses.is_dataclass(value):
        return {field.name: to_json_value(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return list(map(to_json_value, value))
    return value


def to_json_value(value: Any) -> Any:
    """Return `value` in the types of strict JSON. NaN and infinity become None; unknown types are kept."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, os.PathLike | datetime.timedelta | TextSerialized):
        return str(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return _to_json_container(value)


class Serializable:
    """An object that converts to JSON.

    Attributes:
        exported_attributes: The names of the attributes to convert, which are also the JSON keys.
    """

    exported_attributes: ClassVar[tuple[str, ...]]

    def _export_attribute(self, name: str) -> Any:
        descriptor = getattr(type(self), name, None)
        if isinstance(descriptor, table_property):
            return _to_json_records(descriptor.build_columns(self))
        return to_json_value(getattr(self, name))

    def to_dict(self) -> dict[str, Any]:
        """Return the content as JSON values, with each table as a list of records."""
        return {name: self._export_attribute(name) for name in self.exported_attributes}


class Result(Serializable, abc.ABC):
    """The return value of an analysis or a simulation. It prints as its finding and main tables."""

    max_table_rows: ClassVar[int] = 25  # the row limit of a table in a terminal or a notebook

    @property
    @abc.abstractmethod
    def headline(self) -> str:
        """The finding, in plain sentences."""

    @property
    def opening_paragraphs(self) -> list[str]:
        """The paragraphs before the tables."""
        return [self.headline]

    @abc.abstractmethod
    def build_tables(self) -> list[TextTable]:
        """Return the main tables, formatted for printing."""

    def remarks(self) -> list[str]:
        """Return the paragraphs after the tables."""
        return []

    def get_input_paths(self) -> tuple[Path, ...]:
        """Return the files, directories and glob patterns that were read, which no output may overwrite."""
        origin = getattr(self, "origin", None)
        log_paths = [stamp.path for stamp in origin.files] if origin else []
        return (*log_paths, *vars(self).get("_extra_input_paths", ()))

    def add_input_paths(self, *locations: object) -> Self:
        """Record inputs that `origin` does not list, such as a study file or an environment's table."""
        attributes = vars(self)  # results are frozen dataclasses, which reject assignment
        recorded_paths = attributes.get("_extra_input_paths", ())
        attributes["_extra_input_paths"] = (*recorded_paths, *get_absolute_paths(*locations))
        return self

    def to_dict(self) -> dict[str, Any]:
        """Return the headline and the content as JSON values, with each table as a list of records."""
        return {"headline": self.headline, **super().to_dict()}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the main figure on `ax`, or on a new figure. `banditstats.plots` has all figures."""
        return registry.draw_main_figure(self, ax)

    def __repr__(self) -> str:
        return terminal.render_repr(self)

    def __str__(self) -> str:
        return terminal.render_text(self)

    def _repr_html_(self) -> str:
        return notebook.render_html(self)
