"""The types of value that a caller may pass as a log or a table."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

DEFAULT_TABLE_NAME = "The table"  # in messages about an in-memory table


class ArrowTable(Protocol):
    """A table with the Arrow C stream interface, as pandas, polars, pyarrow and DuckDB provide."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class LazyTable(Protocol):
    """A polars LazyFrame."""

    def collect_schema(self) -> object:
        """Return the names and types of the columns."""

    def collect(self) -> ArrowTable:
        """Run the query and return its rows."""


class IbisTable(Protocol):
    """An Ibis table expression."""

    def schema(self) -> object:
        """Return the names and types of the columns."""

    def get_backend(self) -> object:
        """Return the connection that holds the table."""


FilePath = str | os.PathLike[str]
ArmCounts = Mapping[str, tuple[int, int]]  # successes and trials, by arm
DataSource = FilePath | Sequence[FilePath] | ArrowTable | LazyTable | IbisTable | ArmCounts
