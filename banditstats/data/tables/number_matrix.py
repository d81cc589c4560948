"""Read many number columns into a matrix, in time that is linear in the number of cells."""

import collections
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.data.read_errors import convert_read_errors
from banditstats.data.schema.column_types import is_numeric_type
from banditstats.data.schema.fields import Field
from banditstats.data.schema.stored_columns import list_column_indexes
from banditstats.data.schema.value_parser import ValueParser, build_number_sql
from banditstats.data.sources.source_table import MIXED_TYPE, NUMBER_PREFIX, SourceTable
from banditstats.data.text import value_formats
from banditstats.data.text.number_formats import NumberFormat, build_stacked_sql

_MAX_MAGNITUDE = 1e100


class NumberMatrix(NamedTuple):
    """Parsed number columns. Every array has shape (row, field).

    Attributes:
        values: The numbers, with NaN for a missing or unparsable value.
        is_invalid: Whether the value is unparsable or too large.
        is_empty: Whether the cell holds nothing, not even a marker such as NA.
    """

    values: Array
    is_invalid: Array
    is_empty: Array


def build_stacked_number_sql(formats: Mapping[int, NumberFormat]) -> str:
    """Return SQL for the number in the column `x` of `build_stacked_sql`, from formats by column index."""
    indexes_by_format = collections.defaultdict(list)
    for column_index, number_format in formats.items():
        indexes_by_format[number_format].append(str(column_index))
    cases = (
        f"WHEN column_index IN ({', '.join(indexes)}) THEN {build_number_sql('x', MIXED_TYPE, number_format)}"
        for number_format, indexes in indexes_by_format.items()
    )
    return f"CASE {' '.join(cases)} END"


def _read_text_columns(parser: ValueParser, table: SourceTable) -> NumberMatrix:
    column_indexes = list_column_indexes(table, parser.fields)
    formats = {
        index: parser.number_formats[field]
        for index, field in zip(column_indexes, parser.fields, strict=True)
    }
    cells = build_stacked_sql(table.relation, {index: f"c{index}::VARCHAR" for index in formats})
    is_blank = value_formats.build_is_blank_sql(f"ltrim(x, '{NUMBER_PREFIX}')")
    is_invalid = f"CASE WHEN value IS NULL THEN NOT {is_blank} ELSE abs(value) > {_MAX_MAGNITUDE} END"
    is_empty = "CASE WHEN value IS NULL THEN coalesce(trim(x), '') = '' ELSE false END"
    stacked_arrays = parser.backend.fetch_columns(
        f"SELECT value, {is_invalid}, {is_empty}"
        f" FROM (SELECT x, {build_stacked_number_sql(formats)} AS value FROM ({cells}))"
    )
    return NumberMatrix(*(array.reshape(-1, len(formats)) for array in stacked_arrays))


def _read_typed_columns(parser: ValueParser, table: SourceTable) -> NumberMatrix:
    aliases = ", ".join(field.alias for field in parser.fields)
    columns = parser.backend.fetch_columns(f"SELECT {aliases} FROM ({parser.build_query(table)}) AS cells")
    values = np.column_stack(columns)
    return NumberMatrix(values=values, is_invalid=np.abs(values) > _MAX_MAGNITUDE, is_empty=np.isnan(values))


def _read_table_matrix(parser: ValueParser, table: SourceTable) -> NumberMatrix:
    """Read the typed and the text columns with one query each, and restore the order of the fields."""
    is_typed = np.array(
        [is_numeric_type(table.types[index]) for index in list_column_indexes(table, parser.fields)]
    )
    is_typed |= not parser.backend.can_fetch_rows  # a remote database casts text itself
    blocks = []
    for is_selected, read_columns in ((is_typed, _read_typed_columns), (~is_typed, _read_text_columns)):
        if fields := list(itertools.compress(parser.fields, is_selected)):
            with convert_read_errors([table]):
                blocks.append(read_columns(parser.select_fields(fields), table))
    block_order = np.argsort(~is_typed, kind="stable")
    field_order = np.argsort(block_order)
    return NumberMatrix(*(np.hstack(arrays)[:, field_order] for arrays in zip(*blocks, strict=True)))


def read_number_matrix(parser: ValueParser, fields: Sequence[Field]) -> NumberMatrix:
    """Return every row of the number `fields`, or raise `InputError` for the first invalid value."""
    parser = parser.select_fields(fields)
    blocks = [_read_table_matrix(parser, table) for table in parser.tables]
    matrix = NumberMatrix(*map(np.vstack, zip(*blocks, strict=True)))
    if matrix.is_invalid.any():
        _, field_index = np.argwhere(matrix.is_invalid)[0]
        field_parser = parser.select_fields([fields[field_index]])
        field_parser.raise_violation(field_parser.build_constraints(), field_parser.build_query)
    return matrix
