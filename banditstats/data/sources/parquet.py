"""Parquet files."""

from collections.abc import Iterator
from pathlib import Path

from banditstats.data.sources.source_table import Scan, SourceContext, SourceTable, create_scanned_table
from banditstats.data.sql import quote_literal

_PARQUET_SCAN = Scan("read_parquet", "")


def _read_sibling_names(schema_elements: Iterator[tuple[str, int | None]], sibling_count: int) -> list[str]:
    """Return the names of the next `sibling_count` fields, from names and child counts in preorder."""
    names = []
    for _ in range(sibling_count):
        name, child_count = next(schema_elements)
        names.append(name)
        _read_sibling_names(schema_elements, child_count or 0)  # skips the descendants
    return names


def open_parquet(context: SourceContext, name: str, path: Path) -> SourceTable:
    """Return the table in the Parquet file `path`, which messages call `name`."""
    relation = _PARQUET_SCAN.build_relation([path], 1)
    column_types = [
        column_type for _, column_type, *_ in context.database.fetch_rows(f"DESCRIBE FROM {relation}")
    ]
    # The names come from the file's schema, since DuckDB renames those that differ only in letter case.
    [(row_count, schema_elements)] = context.database.fetch_rows(
        f"SELECT (SELECT count(*) FROM {relation}), list((name, num_children))"
        f" FROM parquet_schema({quote_literal(_PARQUET_SCAN.escape_path(path))})"
    )
    _root, *field_elements = schema_elements
    header = [column.strip() for column in _read_sibling_names(iter(field_elements), len(column_types))]
    return create_scanned_table(name, path, _PARQUET_SCAN, header, column_types, row_count)
