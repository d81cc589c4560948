"""Look up a column by name in the header of a table."""

import dataclasses
from collections.abc import Sequence

from banditstats.data.names import normalize_name
from banditstats.data.sources.source_table import SourceTable
from banditstats.errors import InputError, find_closest_matches, format_quoted_list, format_suggestion


def find_matching_columns(header: Sequence[str], name: str) -> list[int]:
    """Return the indexes of the exact matches of `name`, or else of the matches after normalization."""
    exact_indexes = [index for index, column in enumerate(header) if column == name]
    if exact_indexes:
        return exact_indexes
    normalized_name = normalize_name(name)
    if not normalized_name:
        return []
    return [index for index, column in enumerate(header) if normalize_name(column) == normalized_name]


def list_named_columns(table: SourceTable) -> list[str]:
    """Return the header of `table` without empty names."""
    return [column for column in table.header if column]


def format_nesting_hint(table: SourceTable) -> str:
    """Return a sentence to append to an error if `table` has nested columns, or else an empty string."""
    if not table.nested_columns:
        return ""
    return (
        f" It is nested: flatten {format_quoted_list(table.nested_columns)} first, as pandas.json_normalize"
        " or R's unnest does."
    )


def get_column_index(
    table: SourceTable, name: str, option: str | None = None, *, may_be_nested: bool = False
) -> int:
    """Return the index of the column `name` in the header of `table`.

    Args:
        table: The table to search.
        name: The column name.
        option: The option that supplied `name`. The error suggests the closest column as its value.
        may_be_nested: Whether a column of arrays or objects is accepted.

    Raises:
        InputError: If no column or several columns match, or the column is nested.
    """
    indexes = find_matching_columns(table.header, name)
    if not indexes:
        columns = list_named_columns(table)
        closest_matches = find_closest_matches(name, columns)
        cure = {option: closest_matches[0]} if option and closest_matches else {}
        hints = format_suggestion(name, columns) + format_nesting_hint(table)
        raise InputError(f"{table.name} has no column {name!r}.{hints}", **cure)
    if len(indexes) > 1:
        raise InputError(f"{table.name} has {len(indexes)} columns named {name!r}. Rename all but one.")
    [index] = indexes
    if table.header[index] in table.nested_columns and not may_be_nested:
        raise InputError(f"{table.name} has objects or lists in {name!r}.{format_nesting_hint(table)}")
    return index


def merge_headers(tables: Sequence[SourceTable]) -> SourceTable:
    """Return the first table with the union of all headers, so that file order cannot hide a column."""
    merged_header = list(tables[0].header)
    for header in dict.fromkeys(table.header for table in tables[1:]):
        known_names = set(map(normalize_name, merged_header))
        merged_header += [column for column in header if normalize_name(column) not in known_names]
    return dataclasses.replace(tables[0], header=tuple(merged_header))
