"""Merged cells in a worksheet, whose value is stored only in the top left cell."""

import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
lazy from xml.etree import ElementTree

lazy from python_calamine import CalamineSheet, MergedCellsNotSupported

from banditstats.data.names import normalize_name
from banditstats.data.sources.source_table import SourceTable
from banditstats.errors import InputError

_ODS_TABLE_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class MergedRange(NamedTuple):
    """Zero-based, inclusive bounds of a range that spans several rows."""

    first_row: int
    last_row: int
    column_index: int  # of the leftmost column


def _get_ods_count(element: ElementTree.Element, attribute: str) -> int:
    return int(element.get(_ODS_TABLE_NAMESPACE + attribute, 1))


def _read_ods_ranges(path: Path, sheet_name: str) -> Iterator[MergedRange]:
    """Read the ranges from the document's XML, since calamine does not expose them for ODS."""
    is_selected = False
    row_index = 0
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        for event, element in ElementTree.iterparse(content, ("start", "end")):
            if event == "start" and element.tag == f"{_ODS_TABLE_NAMESPACE}table":
                is_selected = element.get(f"{_ODS_TABLE_NAMESPACE}name") == sheet_name
                row_index = 0
            elif event == "end" and element.tag == f"{_ODS_TABLE_NAMESPACE}table-row":
                column_index = 0
                for cell in element:
                    row_span = _get_ods_count(cell, "number-rows-spanned")
                    if is_selected and row_span > 1:
                        yield MergedRange(
                            first_row=row_index, last_row=row_index + row_span - 1, column_index=column_index
                        )
                    column_index += _get_ods_count(cell, "number-columns-repeated")
                row_index += _get_ods_count(element, "number-rows-repeated")
                element.clear()


def read_merged_ranges(path: Path, sheet: CalamineSheet) -> list[MergedRange]:
    """Return the ranges of a calamine `sheet` that span several rows."""
    try:
        bounds = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        try:
            return list(_read_ods_ranges(path, sheet.name))
        except (ElementTree.ParseError, ValueError) as error:
            raise zipfile.BadZipFile(f"content.xml is malformed ({error})") from error
    return [
        MergedRange(first_row=top, last_row=bottom, column_index=left)
        for (top, left), (bottom, _) in bounds
        if bottom > top
    ]


def fill_merged_cells(rows: list[list[Any]], ranges: Iterable[MergedRange]) -> list[MergedRange]:
    """Copy each range's value down its rows in place, and return the ranges that were copied.

    A row with no value of its own stays empty: it is the lower half of the record above it.
    """
    has_values = [any(cell != "" for cell in row) for row in rows]
    filled_ranges = []
    for merged_range in ranges:
        top_row = rows[merged_range.first_row] if merged_range.first_row < len(rows) else []
        if merged_range.column_index >= len(top_row) or top_row[merged_range.column_index] == "":
            continue
        covered_indexes = range(merged_range.first_row + 1, min(merged_range.last_row + 1, len(rows)))
        target_indexes = [index for index in covered_indexes if has_values[index]]
        for row_index in target_indexes:
            rows[row_index][merged_range.column_index] = top_row[merged_range.column_index]
        if target_indexes:
            filled_ranges.append(merged_range)
    return filled_ranges


def flatten_header(rows: list[list[Any]], header_index: int, ranges: Iterable[MergedRange]) -> int:
    """Combine a header that is merged over several rows into the last of them, and return that index.

    Each column gets its lowest name, so a caption over a group of columns is dropped.
    """
    header_ranges = [
        merged_range
        for merged_range in ranges
        if merged_range.first_row <= header_index <= merged_range.last_row
    ]
    first_index = min((merged_range.first_row for merged_range in header_ranges), default=header_index)
    last_index = max((merged_range.last_row for merged_range in header_ranges), default=header_index)
    header_rows = rows[first_index : last_index + 1]
    if not all(isinstance(cell, str) for row in header_rows for cell in row):
        return header_index  # the range reaches into the data
    last_index = min(last_index, len(rows) - 1)
    columns = zip(*header_rows, strict=True)
    rows[last_index] = [next(filter(None, reversed(names)), "") for names in columns]
    return last_index


def validate_not_merged(tables: Sequence[SourceTable], summed_columns: Collection[str]) -> None:
    """Raise `InputError` if a reward or a count is merged, since filling it down would multiply it."""
    summed_keys = set(map(normalize_name, summed_columns))
    for table in tables:
        for column, line_number in table.merged_columns:
            if normalize_name(column) in summed_keys:
                raise InputError(
                    f"{table.name}, line {line_number:,}, column {column!r}: the cell is merged over several"
                    " rows, so its value could be their total or the value of each. Unmerge it, and give"
                    " each row its own value."
                )
