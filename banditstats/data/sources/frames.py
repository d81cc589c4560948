"""In-memory tables: pandas, polars, Arrow and DuckDB. Only the columns in use are converted in full."""

import abc
import sys
from collections.abc import Collection, Sequence
from typing import Any, override

lazy import pandas as pd
lazy import polars as pl
lazy import pyarrow as pa

from banditstats.data.backends.duckdb_backend import DuckDBBackend
from banditstats.data.sources.data_source import DEFAULT_TABLE_NAME, ArrowTable
from banditstats.data.sources.frame_columns import (
    convert_arrow_column,
    convert_pandas_column,
    convert_polars_column,
    is_text_dtype,
    is_unsupported_arrow_type,
)
from banditstats.data.sources.source_table import MIXED_TYPE, SourceContext, SourceTable, alias_columns
from banditstats.errors import InputError

_MIN_SAMPLE_ROWS = 5_000
# A narrow sample is copied into DuckDB at once, since every query on a view would inspect the frame again.
_MAX_MATERIALIZED_COLUMNS = 50


class _ArrowStream:
    """A table seen only through Arrow's C stream interface, which needs no pyarrow and can be read once."""

    def __init__(self, table: ArrowTable) -> None:
        self.__arrow_c_stream__ = table.__arrow_c_stream__


def _is_instance(table: object, library: str, class_name: str) -> bool:
    """Return `isinstance` without importing `library`, which can take as long as reading a million rows."""
    return library in sys.modules and isinstance(table, getattr(sys.modules[library], class_name))


def is_table(source: object) -> bool:
    """Return whether `open_table` accepts `source`."""
    return hasattr(source, "__arrow_c_stream__") or _is_instance(source, "polars", "LazyFrame")


class _Frame(abc.ABC):
    """A table with random access to its rows and columns."""

    def __init__(self, table: Any, column_names: Sequence[str]) -> None:
        self.table = table
        self.column_names = column_names

    @abc.abstractmethod
    def select(self, column_indexes: Sequence[int], step: int) -> object:
        """Return every `step`th row of these columns, named c0, c1, ..., as DuckDB can register them."""

    def get_column_type(self, column_index: int, sql_type: str) -> str:
        """Return the type for `SourceTable.types` of a column that DuckDB imports as `sql_type`."""
        return sql_type


class _PandasFrame(_Frame):
    def __init__(self, table: Any) -> None:
        index_names = [name for name in table.index.names if name is not None and name not in table.columns]
        frame = table.reset_index(index_names) if index_names else table
        super().__init__(frame, list(map(str, frame.columns)))
        self._dtypes = list(frame.dtypes)

    @override
    def select(self, column_indexes: Sequence[int], step: int) -> object:
        columns = {
            f"c{index}": convert_pandas_column(self.table.iloc[::step, index]).array
            for index in column_indexes
        }
        return pd.DataFrame(columns, copy=False)

    @override
    def get_column_type(self, column_index: int, sql_type: str) -> str:
        if is_text_dtype(self._dtypes[column_index]):
            return "VARCHAR"
        return MIXED_TYPE if sql_type == "VARCHAR" else sql_type


class _PolarsFrame(_Frame):
    @override
    def select(self, column_indexes: Sequence[int], step: int) -> object:
        columns = {
            f"c{index}": convert_polars_column(self.table.to_series(index)[::step])
            for index in column_indexes
        }
        return _ArrowStream(pl.DataFrame(columns))


class _ArrowFrame(_Frame):
    @override
    def select(self, column_indexes: Sequence[int], step: int) -> object:
        columns = {
            f"c{index}": convert_arrow_column(self.table.column(index)[::step]) for index in column_indexes
        }
        return pa.table(columns)


def _wrap_frame(table: Any) -> _Frame | None:
    """Return the adapter for `table`, or None if it can only be streamed."""
    if _is_instance(table, "pandas", "DataFrame"):
        return _PandasFrame(table)
    if _is_instance(table, "polars", "LazyFrame"):
        table = table.collect()
    if _is_instance(table, "polars", "DataFrame"):
        return _PolarsFrame(table, table.columns)
    is_batches = any(_is_instance(table, "pyarrow", name) for name in ("RecordBatchReader", "RecordBatch"))
    if is_batches and any(map(is_unsupported_arrow_type, table.schema.types)):
        table = pa.table(table)
    if _is_instance(table, "pyarrow", "Table"):
        return _ArrowFrame(table, table.column_names)
    return None


def _import_table(database: DuckDBBackend, table: object, *, materialize: bool = False) -> str:
    """Return a relation for `table`. It is copied only if it is a stream, or with `materialize`."""
    view = database.register(table)
    if materialize or isinstance(table, _ArrowStream):
        return database.materialize(f"{view}_rows", f"FROM {view}")
    return view


def _describe_columns(database: DuckDBBackend, relation: str) -> dict[str, str]:
    """Return the SQL type of each column, by name."""
    return {name: sql_type for name, sql_type, *_ in database.fetch_rows(f"DESCRIBE FROM {relation}")}


def _open_duckdb_relation(database: DuckDBBackend, relation: Any, name: str) -> SourceTable:
    """Return the table for a relation of another DuckDB connection, whose columns in use are streamed."""

    def import_columns(column_indexes: Collection[int], source: Any = relation) -> str:
        projection = ", ".join(f"#{index + 1} AS c{index}" for index in sorted(column_indexes))
        return _import_table(database, _ArrowStream(source.project(projection)))

    sample = import_columns(range(len(relation.columns)), relation.limit(_MIN_SAMPLE_ROWS))
    types = tuple(_describe_columns(database, sample).values())
    return SourceTable(
        name, sample, tuple(relation.columns), types, len(relation), load_columns=import_columns
    )


def _open_stream(database: DuckDBBackend, stream: ArrowTable, name: str) -> SourceTable:
    relation = _import_table(database, _ArrowStream(stream))
    types = _describe_columns(database, relation)
    [(row_count,)] = database.fetch_rows(f"SELECT count(*) FROM {relation}")
    return SourceTable(
        name, alias_columns(relation, len(types)), tuple(types), tuple(types.values()), row_count
    )


def _open_frame(context: SourceContext, frame: _Frame, name: str) -> SourceTable:
    database = context.database
    row_count = len(frame.table)
    column_count = len(frame.column_names)
    if not column_count or not (row_count or context.allows_no_rows):
        raise InputError(f"{name} is empty.")

    def import_columns(column_indexes: Collection[int]) -> str:
        return _import_table(database, frame.select(sorted(column_indexes), step=1))

    sample_step = max(row_count // _MIN_SAMPLE_ROWS, 1)
    is_narrow = column_count <= _MAX_MATERIALIZED_COLUMNS
    sample = _import_table(database, frame.select(range(column_count), sample_step), materialize=is_narrow)
    sql_types = _describe_columns(database, sample).values()
    return SourceTable(
        name,
        relation=sample,
        header=tuple(column_name.strip() for column_name in frame.column_names),
        types=tuple(frame.get_column_type(index, sql_type) for index, sql_type in enumerate(sql_types)),
        estimated_row_count=row_count,
        sample_rows=lambda requested_row_count: sample,
        is_sample_materialized=is_narrow,
        load_columns=None if sample_step == 1 else import_columns,
    )


def open_table(context: SourceContext, table: Any, name: str = DEFAULT_TABLE_NAME) -> SourceTable:
    """Return the source table for an in-memory `table`, which messages call `name`."""
    if _is_instance(table, "duckdb", "DuckDBPyRelation"):
        return _open_duckdb_relation(context.database, table, name)
    if frame := _wrap_frame(table):
        return _open_frame(context, frame, name)
    return _open_stream(context.database, table, name)
