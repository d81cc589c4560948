"""One file, sheet or table, as an SQL relation with the columns c0, c1, ..."""

import dataclasses
import glob
import itertools
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from banditstats.data import sql
from banditstats.data.backends.base import SqlBackend
from banditstats.data.backends.duckdb_backend import DuckDBBackend
from banditstats.data.backends.ibis_backend import IbisBackend
from banditstats.data.options import FileOptions
from banditstats.data.text.dialect import Dialect

# The type of a text column in which values that the source stores as numbers have a prefix.
MIXED_TYPE = "MIXED"
# That prefix. Such a number is in Python's format, whatever the locale of the text around it.
NUMBER_PREFIX = "\x1f"

_HEADER_PADDING = ' \t\xa0\ufeff"'


class SourceContext(NamedTuple):
    """What every source needs in order to open.

    Attributes:
        database: The private DuckDB connection and its temporary directory.
        options: How to read the files.
        header_keys: The normalized column names that identify a header row.
        ibis_backend: Set if the rows stay in the user's database.
        allows_no_rows: Whether an in-memory table may be empty, as an early table of events is.
    """

    database: DuckDBBackend
    options: FileOptions
    header_keys: Collection[str]
    ibis_backend: IbisBackend | None = None
    allows_no_rows: bool = False

    @property
    def backend(self) -> SqlBackend:
        """The backend that runs the queries on the source's tables."""
        return self.ibis_backend or self.database


class Scan(NamedTuple):
    """A call of a DuckDB table function. Files with equal scans can be read in one call.

    Attributes:
        function: Such as read_csv.
        options: Its further arguments, each after a comma.
        columns: The select list on its result.
        condition: SQL on the columns c0, c1, ... for the rows to keep. Empty keeps all.
    """

    function: str
    options: str
    columns: str = "*"
    condition: str = ""

    @staticmethod
    def escape_path(path: Path) -> str:
        """Return the glob pattern that matches only `path`."""
        return glob.escape(str(path.absolute()))

    def build_relation(
        self, paths: Sequence[Path], column_count: int, constant_columns: Sequence[Sequence[str]] = ()
    ) -> str:
        """Return the relation of the files' rows.

        Args:
            paths: The files.
            column_count: The number of columns, including the constant ones.
            constant_columns: For each column to append, SQL for its value in each file.
        """
        patterns = sql.quote_literals(map(self.escape_path, paths))
        call = f"{self.function}([{patterns}], hive_partitioning=false{self.options})"
        if self.columns == "*":  # renamed, so that a column named file_index cannot shadow DuckDB's
            call = alias_columns(call, column_count - len(constant_columns))
        constants = [
            f"([{', '.join(values)}]::VARCHAR[])[file_index::INT + 1]" for values in constant_columns
        ]
        query = f"(SELECT {', '.join([self.columns, *constants])} FROM {call})"
        relation = alias_columns(query, column_count)
        return filter_relation(relation, self.condition) if self.condition else relation


def filter_relation(relation: str, condition: str) -> str:
    """Return the rows of `relation` that meet `condition`."""
    return f"(SELECT * FROM {relation} WHERE {condition}) AS part"


def alias_columns(relation: str, column_count: int) -> str:
    """Return `relation` with its columns renamed to c0, c1, ..."""
    return f"{relation} AS part({', '.join(f'c{index}' for index in range(column_count))})"


@dataclasses.dataclass(frozen=True)
class SourceTable:
    """One file, sheet or table.

    Attributes:
        name: As shown in messages.
        relation: SQL for its rows. If `load_columns` is set, only for a sample of them.
        header: The column names.
        types: The SQL type of each column, or `MIXED`.
        estimated_row_count: The estimated row count, which is 0 only if there are certainly none.
        path: The file that DuckDB reads, which may be a converted copy.
        scan: How DuckDB reads `path`.
        constant_values: SQL for the values of the last columns, which come from partitions and file names.
        dialect: The format of delimited text.
        has_header_rows: Whether the relation has the header among its rows, possibly several times.
        label: The name of its sheet or file, in case that is an arm.
        has_row_order: Whether the rows have a stored order, which does not depend on the query plan.
        nested_columns: The names of columns that hold objects or lists.
        sample_rows: Returns a relation of about so many rows from the table's whole length, if it can.
        is_sample_materialized: Whether that relation is already a table in the backend.
        load_columns: Returns the relation of all rows, given the indexes of the columns in use.
        get_line_number: Returns the line on which a row ends, if known. Both count from 1.
        copy_normalized: Returns a normalized copy that DuckDB's strict CSV reader accepts.
        content_path: The file whose bytes identify the rows. Never a database file.
        hidden_sheets: Unread sheets of its workbook that may hold rows of the log.
        merged_columns: The name and first line of each column that has merged cells.
    """

    name: str
    relation: str
    header: tuple[str, ...]
    types: tuple[str, ...]
    estimated_row_count: float
    path: Path | None = None
    scan: Scan | None = None
    constant_values: tuple[str, ...] = ()
    dialect: Dialect | None = None
    has_header_rows: bool = False
    label: str = ""
    has_row_order: bool = True
    nested_columns: tuple[str, ...] = ()
    sample_rows: Callable[[int], str | None] = lambda row_count: None
    is_sample_materialized: bool = False
    load_columns: Callable[[Collection[int]], str] | None = None
    get_line_number: Callable[[int], int | None] = lambda row_number: None
    copy_normalized: Callable[[], SourceTable] | None = None
    content_path: Path | None = None
    hidden_sheets: tuple[str, ...] = ()
    merged_columns: tuple[tuple[str, int], ...] = ()

    def is_named_in(self, message: str) -> bool:
        """Return whether a library's error message has this table's path."""
        return self.path is not None and str(self.path.absolute()) in message

    def format_row_location(self, row_number: int | None) -> str:
        """Return the table's name with the row and the line, as far as they are known."""
        if row_number is None:
            return self.name
        location = f"{self.name}, row {row_number:,}"
        line_number = self.get_line_number(row_number)
        return f"{location} (line {line_number:,})" if line_number else location

    def filter_header_rows(self, column_indexes: Collection[int]) -> str:
        """Return the relation without the rows in which all these columns hold their own names."""
        stored_column_count = len(self.header) - len(self.constant_values)
        names = {
            f"c{index}": sql.quote_literal(self.header[index])
            for index in column_indexes
            if index < stored_column_count and self.header[index]
        }
        if not (self.has_header_rows and names):
            return self.relation
        # Testing one column first keeps the slower trims off nearly all rows.
        may_be_header = next(f"contains({column}, {name})" for column, name in names.items())
        is_header = " AND ".join(
            f"trim({column}, '{_HEADER_PADDING}') = {name}" for column, name in names.items()
        )
        is_data = f"CASE WHEN {may_be_header} THEN NOT coalesce({is_header}, false) ELSE true END"
        return f"{self.relation} WHERE {is_data}"


def create_scanned_table(
    name: str, path: Path, scan: Scan, header: Sequence[str], types: Sequence[str], row_count: float
) -> SourceTable:
    """Return the table for a file that DuckDB reads with `scan`."""
    relation = scan.build_relation([path], len(header))
    return SourceTable(name, relation, tuple(header), tuple(types), row_count, path=path, scan=scan)


def create_placeholder_table(name: str) -> SourceTable:
    """Return an empty table that stands for an unopened one in error messages."""
    return SourceTable(name, relation="", header=(), types=(), estimated_row_count=0)


def _get_scan_key(table: SourceTable) -> Hashable:
    return (
        table.scan or id(table),
        table.header,
        table.types,
        table.has_header_rows,
        len(table.constant_values),
    )


def _merge_tables(tables: Sequence[SourceTable]) -> SourceTable:
    first = tables[0]
    if first.scan is None:
        return first
    paths = [table.path for table in tables if table.path]
    constant_columns = list(zip(*(table.constant_values for table in tables), strict=True))
    relation = first.scan.build_relation(paths, len(first.header), constant_columns)
    return dataclasses.replace(
        first, relation=relation, estimated_row_count=sum(table.estimated_row_count for table in tables)
    )


def merge_scans(tables: Sequence[SourceTable]) -> list[SourceTable]:
    """Return the tables, with each run of consecutive files that DuckDB can read in one scan merged."""
    return [_merge_tables(list(group)) for _, group in itertools.groupby(tables, _get_scan_key)]


def add_constant_columns(table: SourceTable, constants: Mapping[str, str]) -> SourceTable:
    """Return `table` with further text columns. `constants` has SQL for the value of each, by name."""
    original_column_count = len(table.header)
    values = sql.list_aliased(
        {
            f"c{index}": f"{value}::VARCHAR"
            for index, value in enumerate(constants.values(), original_column_count)
        }
    )

    def extend_relation(relation: str) -> str:
        return f"(SELECT *, {values} FROM {relation}) AS part"

    def sample_rows(row_count: int) -> str | None:
        relation = table.sample_rows(row_count)
        return relation and extend_relation(relation)

    def load_columns(column_indexes: Collection[int]) -> str:
        assert table.load_columns is not None
        return extend_relation(
            table.load_columns([index for index in column_indexes if index < original_column_count])
        )

    def copy_normalized() -> SourceTable:
        assert table.copy_normalized is not None
        return add_constant_columns(table.copy_normalized(), constants)

    return dataclasses.replace(
        table,
        relation=extend_relation(table.relation),
        header=(*table.header, *constants),
        types=(*table.types, *("VARCHAR" for _ in constants)),
        constant_values=(*table.constant_values, *constants.values()),
        sample_rows=sample_rows,
        load_columns=load_columns if table.load_columns else None,
        copy_normalized=copy_normalized if table.copy_normalized else None,
    )
