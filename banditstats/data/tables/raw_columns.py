"""Read the columns of a table whose roles are not known yet.

Only unambiguous plain numbers are converted. Anything else stays text, since a label such as `UCB1` or `yes`
would be parsed as an amount or a boolean.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from banditstats.arrays import Array
from banditstats.data.read_errors import convert_read_errors
from banditstats.data.schema.column_types import is_numeric_type
from banditstats.data.sources.source_table import NUMBER_PREFIX, SourceContext, SourceTable
from banditstats.data.tables.number_matrix import build_stacked_number_sql
from banditstats.data.text.number_formats import (
    NumberFormat,
    NumberProfile,
    build_stacked_sql,
    find_table_decimal,
    infer_number_format,
    profile_numbers,
)

_IS_PLAIN_NUMBER_SQL = r"regexp_full_match(x, '[-+.,\deE]+')"


def _build_trimmed_cells_sql(relation: str, column_indexes: Sequence[int]) -> str:
    """Return a relation of `column_index` and the trimmed cell `x`, which is NULL if it is empty or NA."""
    stacked = build_stacked_sql(relation, {index: f"c{index}::VARCHAR" for index in column_indexes})
    trimmed = "CASE WHEN x < '!' OR suffix(x, ' ') THEN trim(x, ' ') ELSE x END"  # most cells skip the trim
    return (
        "(SELECT column_index, CASE WHEN trimmed NOT IN ('', 'NA') THEN trimmed END AS x"
        f" FROM (SELECT column_index, {trimmed} AS trimmed FROM ({stacked})))"
    )


def _infer_formats(
    context: SourceContext, cells: str, column_indexes: Sequence[int]
) -> dict[int, NumberFormat]:
    number_cells = f"FROM {cells} WHERE {_IS_PLAIN_NUMBER_SQL}"
    profiles = profile_numbers(
        lambda query: context.database.fetch_rows(f"WITH cells AS ({number_cells}) {query}")
    )
    table_decimal = find_table_decimal(profiles.values())
    formats = {}
    for index in column_indexes:
        inferred = infer_number_format(profiles.get(index, NumberProfile()), table_decimal, is_strict=False)
        formats[index] = NumberFormat(decimal=context.options.decimal or inferred.decimal)
    return formats


def _restore_typed_cells(texts: Array) -> Array:
    """Return `texts` with the cells that the source typed as numbers converted back to floats."""
    cells = (
        float(text.removeprefix(NUMBER_PREFIX)) if text and text.startswith(NUMBER_PREFIX) else text
        for text in texts
    )
    return np.fromiter(cells, dtype=object, count=len(texts))


def _read_text_columns(
    context: SourceContext, relation: str, column_indexes: Sequence[int]
) -> dict[int, Array]:
    """Return these text columns by index, each as floats if all its cells are plain, unambiguous numbers."""
    cells = _build_trimmed_cells_sql(relation, column_indexes)
    number_sql = build_stacked_number_sql(_infer_formats(context, cells, column_indexes))
    value_sql = f"CASE WHEN starts_with(x, '{NUMBER_PREFIX}') OR {_IS_PLAIN_NUMBER_SQL} THEN {number_sql} END"
    stacked_values, stacked_is_empty = context.database.fetch_columns(
        f"SELECT {value_sql}, x IS NULL FROM {cells}"
    )
    values = stacked_values.reshape(-1, len(column_indexes))
    is_empty = stacked_is_empty.reshape(values.shape)
    columns = dict(zip(column_indexes, values.T, strict=True))

    has_text = (np.isnan(values) & ~is_empty).any(axis=0)
    if text_indexes := list(itertools.compress(column_indexes, has_text)):
        index_list = ", ".join(map(str, text_indexes))
        [stacked_texts] = context.database.fetch_columns(
            f"SELECT x FROM {cells} WHERE column_index IN ({index_list})"
        )
        texts = _restore_typed_cells(stacked_texts).reshape(-1, len(text_indexes))
        columns.update(zip(text_indexes, texts.T, strict=True))
    return columns


def read_raw_columns(context: SourceContext, table: SourceTable) -> list[Array]:
    """Return every column of `table` in header order, as floats or as objects."""
    column_indexes = range(len(table.header))
    relation = (
        table.load_columns(column_indexes) if table.load_columns else table.filter_header_rows(column_indexes)
    )
    casts = {}
    for index, column_type in enumerate(table.types):
        if is_numeric_type(column_type) and column_type != "BOOLEAN":
            casts[index] = f"c{index}::DOUBLE AS value_{index}"
        elif not context.backend.can_fetch_rows:
            casts[index] = f"c{index}::VARCHAR AS value_{index}"
    columns = {}
    with convert_read_errors([table]):
        if casts:
            query = f"SELECT {', '.join(casts.values())} FROM {relation}"
            columns = dict(zip(casts, context.backend.fetch_columns(query), strict=True))
        if text_indexes := [index for index in column_indexes if index not in casts]:
            columns |= _read_text_columns(context, relation, text_indexes)
    return [columns[index] for index in column_indexes]
