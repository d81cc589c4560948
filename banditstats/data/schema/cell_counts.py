"""Counts of the kinds of cells in a sampled column, and the portable query for them."""

from collections.abc import Sequence
from typing import NamedTuple

from banditstats.data import sql
from banditstats.data.backends.base import SqlBackend
from banditstats.data.schema.column_types import is_numeric_type
from banditstats.data.sources.source_table import SourceTable
from banditstats.data.text.value_formats import MISSING_VALUE_MARKERS

# Only these forms are cast alike by every database.
_NUMBER_PATTERN = "^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?$"
ISO_DATE_PATTERN = "^[0-9]{4}-[0-9]{2}-[0-9]{2}"
_ARRAY_START_PATTERN = r"^[\[{] *[0-9.]"
# A word such as "unknown". Without a digit it is no malformed time, and # starts a spreadsheet error.
PLACEHOLDER_PATTERN = "^[^0-9#]*$"


class CellCounts(NamedTuple):
    """How many sampled cells of a column are of each kind.

    Attributes:
        row_count: All cells.
        filled_count: Those that are neither empty nor a missing-value marker.
        distinct_count: The distinct values among the filled cells.
        number_count: Numbers and booleans.
        date_count: Dates and timestamps.
        placeholder_count: Text that matches `PLACEHOLDER_PATTERN`.
        period_count: Weeks, months and quarters. Not counted in a database.
        array_count: Text that starts like an array of numbers. Counted only in a database.
    """

    row_count: int
    filled_count: int
    distinct_count: int
    number_count: int = 0
    date_count: int = 0
    placeholder_count: int = 0
    period_count: int = 0
    array_count: int = 0


def is_timestamp_type(sql_type: str) -> bool:
    """Return whether a column of this SQL type holds dates or timestamps."""
    return sql_type.startswith(("TIMESTAMP", "DATE"))


def _build_aggregates(column: str, sql_type: str) -> dict[str, str]:
    """Return portable SQL for the attributes of `CellCounts` that a column of `sql_type` can have."""
    aggregates = {"row_count": "count(*)"}
    if is_numeric_type(sql_type) or is_timestamp_type(sql_type):
        value = column
        aggregates["number_count" if is_numeric_type(sql_type) else "date_count"] = f"count({column})"
    else:
        text = f"trim({column}::VARCHAR)"
        markers = sql.quote_literals(MISSING_VALUE_MARKERS)
        value = f"CASE WHEN lower({text}) NOT IN ({markers}) THEN {text} END"
        patterns = {
            "number_count": _NUMBER_PATTERN,
            "date_count": ISO_DATE_PATTERN,
            "placeholder_count": PLACEHOLDER_PATTERN,
            "array_count": _ARRAY_START_PATTERN,
        }
        for name, pattern in patterns.items():
            aggregates[name] = sql.count_where(f"regexp_matches({value}, '{pattern}')")
    return aggregates | {"filled_count": f"count({value})", "distinct_count": f"count(DISTINCT {value})"}


def fetch_cell_counts(
    backend: SqlBackend, table: SourceTable, column_indexes: Sequence[int]
) -> list[CellCounts]:
    """Return the counts of these columns of `table` from one query, which fetches none of their values."""
    column_aggregates = [_build_aggregates(f"c{index}", table.types[index]) for index in column_indexes]
    expressions = {text: text for aggregates in column_aggregates for text in aggregates.values()}
    results = backend.fetch_aggregates(f"(SELECT * FROM {table.relation})", expressions)
    return [
        CellCounts(**{name: int(results[text]) for name, text in aggregates.items()})
        for aggregates in column_aggregates
    ]
