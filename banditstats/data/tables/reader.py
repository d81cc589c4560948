"""The one reader of tables that are not logs. It parses their values as those of a log are parsed."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from banditstats.arrays import Array
from banditstats.data.options import FileOptions
from banditstats.data.read_errors import convert_read_errors
from banditstats.data.schema.column_sample import ColumnSample
from banditstats.data.schema.fields import Field, FieldKind
from banditstats.data.schema.lookup import list_named_columns, merge_headers
from banditstats.data.schema.sample import draw_sample
from banditstats.data.schema.value_constraints import RowConstraint
from banditstats.data.schema.value_parser import ValueParser, load_columns
from banditstats.data.sources.data_source import DataSource
from banditstats.data.sources.dispatch import read_source
from banditstats.data.sources.files import SourceSet
from banditstats.data.sources.source_table import SourceContext, SourceTable
from banditstats.data.tables.number_matrix import NumberMatrix, read_number_matrix
from banditstats.errors import InputError


def _list_all_named_columns(tables: Sequence[SourceTable]) -> Sequence[str]:
    return list_named_columns(merge_headers(tables))


def _list_first_header(tables: Sequence[SourceTable]) -> Sequence[str]:
    return tables[0].header


@dataclasses.dataclass(frozen=True, kw_only=True)
class TableSpec:
    """Which columns `read_table` reads, and how it parses them.

    Attributes:
        select_columns: Takes the opened files and returns the names of the columns to read.
        table_name: Replaces the name of the source in error messages.
        as_numbers: Whether every column must hold numbers. By default its values decide.
        is_matrix: Whether all columns hold the same quantity, and so share one decimal separator.
        integer_columns: The columns in which 1,000 can only be a thousand.
        keep_empty_rows: Whether to return the rows in which every cell is empty.
        missing_value_message: If set, a missing number in a non-empty row is an error that ends in this text.
    """

    select_columns: Callable[[Sequence[SourceTable]], Sequence[str]] = _list_all_named_columns
    table_name: str | None = None
    as_numbers: bool = False
    is_matrix: bool = False
    integer_columns: Collection[str] = ()
    keep_empty_rows: bool = False
    missing_value_message: str | None = None


class _Column(NamedTuple):
    """One parsed column. Both arrays have shape (row,)."""

    values: Array
    is_empty: Array


def _infer_kind(sample: ColumnSample) -> FieldKind:
    # Booleans such as yes and no stay labels, since they may name arms.
    has_only_words = bool(sample.values) and all(map(str.isalpha, sample.values))
    return "number" if sample.holds_numbers and not has_only_words else "label"


def _build_fields(context: SourceContext, tables: Sequence[SourceTable], spec: TableSpec) -> list[Field]:
    names = spec.select_columns(tables)
    fields = [Field(name, alias=f"column_{index}", kind="number") for index, name in enumerate(names)]
    if spec.as_numbers:
        return fields
    samples = draw_sample(context.backend, tables, "sample").fetch_column_samples(names)
    return [field._replace(kind=_infer_kind(samples[field.column])) for field in fields]


def _create_parser(context: SourceContext, tables: Sequence[SourceTable], spec: TableSpec) -> ValueParser:
    """Return a parser whose formats are inferred from all rows."""
    fields = _build_fields(context, tables, spec)
    if spec.table_name is not None:
        tables = [dataclasses.replace(table, name=spec.table_name) for table in tables]
    integer_columns = {column.strip() for column in spec.integer_columns}
    return ValueParser.infer_formats(
        context.backend,
        [load_columns(table, fields) for table in tables],
        fields,
        context.options,
        sample=None,
        is_matrix=spec.is_matrix,
        integer_fields=[field for field in fields if field.column in integer_columns],
    )


def _validate_complete_rows(
    parser: ValueParser, fields: Sequence[Field], matrix: NumberMatrix, message: str
) -> None:
    """Raise `InputError` for the first missing value in a row of `matrix` that is not empty."""
    is_empty_row = matrix.is_empty.all(axis=1, keepdims=True)
    is_missing = np.isnan(matrix.values) & ~is_empty_row
    if not is_missing.any():
        return
    row_index, field_index = np.argwhere(is_missing)[0]
    missing_field = fields[field_index]
    non_empty_field = fields[matrix.is_empty[row_index].argmin()]
    # Locating the row takes a query, which is cheap only for a few columns.
    pair_parser = parser.select_fields(list(dict.fromkeys([missing_field, non_empty_field])))
    constraint = RowConstraint(f"{missing_field.alias} IS NULL", missing_field, message)
    pair_parser.raise_violation(
        [constraint], pair_parser.build_query, f"trim({non_empty_field.raw_text_sql}) <> ''"
    )


def _read_number_columns(parser: ValueParser, spec: TableSpec) -> dict[Field, _Column]:
    fields = [field for field in parser.fields if field.kind == "number"]
    if not fields:
        return {}
    matrix = read_number_matrix(parser, fields)
    if spec.missing_value_message is not None:
        _validate_complete_rows(parser, fields, matrix, spec.missing_value_message)
    return {
        field: _Column(values=matrix.values[:, index], is_empty=matrix.is_empty[:, index])
        for index, field in enumerate(fields)
    }


def _read_label_column(parser: ValueParser, field: Field) -> _Column:
    field_parser = parser.select_fields([field])
    constraints = field_parser.build_constraints()
    is_invalid_sql = " OR ".join(f"({constraint.violation_sql})" for constraint in constraints) or "false"
    outputs = (
        f"{field.alias}, coalesce(trim({field.raw_text_sql}), '') = '', coalesce({is_invalid_sql}, false)"
    )
    blocks = []
    for table in parser.tables:
        with convert_read_errors([table]):
            blocks.append(
                parser.backend.fetch_columns(
                    f"SELECT {outputs} FROM ({field_parser.build_query(table)}) AS cells"
                )
            )
    labels, is_empty, is_invalid = map(np.concatenate, zip(*blocks, strict=True))
    if is_invalid.any():
        field_parser.raise_violation(constraints, field_parser.build_query)
    return _Column(values=labels, is_empty=is_empty.astype(bool))


def _read_columns(spec: TableSpec, context: SourceContext, source_set: SourceSet) -> dict[str, Array]:
    parser = _create_parser(context, source_set.tables, spec)
    columns = _read_number_columns(parser, spec)
    columns |= {field: _read_label_column(parser, field) for field in parser.fields if field.kind == "label"}
    values_by_name = {field.column: columns[field].values for field in parser.fields}
    if spec.keep_empty_rows:
        return values_by_name
    is_empty_row = np.all([column.is_empty for column in columns.values()], axis=0)
    if is_empty_row.all():
        raise InputError(f"{parser.tables[0].name} has no rows.")
    if not is_empty_row.any():
        return values_by_name
    return {name: values[~is_empty_row] for name, values in values_by_name.items()}


def read_table(
    source: DataSource, options: FileOptions | None = None, spec: TableSpec | None = None
) -> dict[str, Array]:
    """Return the columns of `source` by name, as floats with NaN or as text with None for missing values.

    Dates are returned as ISO 8601 text.

    Raises:
        InputError: If `source` cannot be read or has no rows, or a value is invalid or ambiguous.
    """
    read_columns = functools.partial(_read_columns, spec or TableSpec())
    return read_source(source, read_columns, (), options or FileOptions())


def parse_columns(
    columns: Mapping[str, Array],
    options: FileOptions | None = None,
    *,
    table_name: str = "The table",
    as_numbers: bool = False,
    is_matrix: bool = False,
    integer_columns: Collection[str] = (),
) -> dict[str, Array]:
    """Return in-memory `columns` of equal length parsed by `read_table`, with every row kept.

    The keyword arguments are those of `TableSpec`. A column without a name is parsed only with `as_numbers`.
    """
    spec = TableSpec(
        select_columns=_list_first_header if as_numbers else _list_all_named_columns,
        table_name=table_name,
        as_numbers=as_numbers,
        is_matrix=is_matrix,
        integer_columns=integer_columns,
        keep_empty_rows=True,
    )
    parsed_columns = read_table(pd.DataFrame(dict(columns), dtype=object), options, spec)
    return {name: parsed_columns.get(name.strip(), column) for name, column in columns.items()}
