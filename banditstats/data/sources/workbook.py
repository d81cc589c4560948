"""Workbooks: select the sheet that holds a log, and copy its rows to delimited text."""

import csv
import dataclasses
import datetime
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

lazy from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from banditstats.data.names import normalize_name
from banditstats.data.sources.delimited import open_utf8_rows
from banditstats.data.sources.merged_cells import fill_merged_cells, flatten_header, read_merged_ranges
from banditstats.data.sources.source_table import MIXED_TYPE, NUMBER_PREFIX, SourceContext, SourceTable
from banditstats.data.text.dialect import (
    INSPECTED_ROW_COUNT,
    MAX_TITLE_ROWS,
    Dialect,
    count_header_matches,
    find_header_index,
)
from banditstats.errors import InputError, format_quoted_list, validate_choice

_MIN_INEXACT_INTEGER = 2**53  # in a float
_COPY_SEPARATOR = "\t"


class _Sheets(NamedTuple):
    """The non-empty worksheets of a workbook."""

    visible: list[CalamineSheet]
    hidden: list[CalamineSheet]


def _format_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ")
    # DuckDB takes the first line ending in a file for all of them, even inside a quoted cell.
    return str(value).replace("\r\n", "\n").replace("\r", "\n")


def _format_data_cell(value: object) -> str:
    # A large float may be a rounded id, and must not be written as an exact integer.
    if isinstance(value, float) and (not value.is_integer() or abs(value) >= _MIN_INEXACT_INTEGER):
        return f"{NUMBER_PREFIX}{value!r}"
    return _format_text(value)


def _has_header(sheet: CalamineSheet, header_keys: Collection[str]) -> bool:
    first_rows = sheet.to_python(nrows=MAX_TITLE_ROWS)
    return any(count_header_matches(map(str, row), header_keys) for row in first_rows)


def _may_continue(sheet: CalamineSheet, log_sheet: CalamineSheet, header_keys: Collection[str]) -> bool:
    """Return whether `sheet` could hold further rows of `log_sheet`, and not only notes."""
    return _has_header(sheet, header_keys) or sheet.width >= log_sheet.width


def _load_sheet(workbook: CalamineWorkbook, sheet_name: str) -> CalamineSheet:
    try:
        return workbook.get_sheet_by_name(sheet_name, load_merged_cells=True)
    except MergedCellsNotSupported:  # ODS, whose ranges `read_merged_ranges` reads itself
        return workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)


def _load_sheets(name: str, path: Path, sheet_name: str | None) -> _Sheets:
    """Return all sheets, or only `sheet_name`, which then counts as visible."""
    sheets = _Sheets(visible=[], hidden=[])
    try:
        workbook = CalamineWorkbook.from_path(str(path))
        if sheet_name:
            validate_choice("sheet", sheet_name, workbook.sheet_names)
        for metadata in workbook.sheets_metadata:
            if metadata.typ != SheetTypeEnum.WorkSheet or (sheet_name and metadata.name != sheet_name):
                continue
            sheet = _load_sheet(workbook, metadata.name)
            if not sheet.height:
                continue
            if sheet_name or metadata.visible == SheetVisibleEnum.Visible:
                sheets.visible.append(sheet)
            else:
                sheets.hidden.append(sheet)
    except CalamineError as error:
        raise InputError(f"{name} cannot be read as a spreadsheet: {error}.") from error
    return sheets


def _format_sheet_names(sheets: Iterable[CalamineSheet]) -> str:
    return format_quoted_list(sheet.name for sheet in sheets)


def _select_sheet(name: str, sheets: _Sheets, header_keys: Collection[str]) -> CalamineSheet:
    """Return the only visible sheet, or the longest if it has the header and the others are notes."""
    if sheets.hidden and not sheets.visible:
        raise InputError(
            f"{name} has data only on the hidden sheets {_format_sheet_names(sheets.hidden)}. Choose one with"
            " sheet.",
            sheet=sheets.hidden[0].name,
        )
    if not sheets.visible:
        raise InputError(f"{name} is empty.")
    longest, *others = sorted(sheets.visible, key=lambda sheet: -sheet.height)
    if not others:
        return longest
    is_continued = any(_may_continue(sheet, longest, header_keys) for sheet in others)
    if is_continued or not _has_header(longest, header_keys):
        raise InputError(
            f"{name} has data on the sheets {_format_sheet_names(sheets.visible)}. Choose one with sheet.",
            sheet=longest.name,
        )
    return longest


def _write_rows(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=_COPY_SEPARATOR, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerows(map(_format_data_cell, row) for row in rows)


def open_workbook(
    context: SourceContext, name: str, path: Path, sheet_name: str | None = None
) -> SourceTable:
    """Return the table on one sheet of the workbook `path`, which messages call `name`.

    `sheet_name` selects the sheet when the option `sheet` lists several.
    """
    if isinstance(context.options.sheet, str):
        sheet_name = context.options.sheet
    sheets = _load_sheets(name, path, sheet_name)
    sheet = _select_sheet(name, sheets, context.header_keys)
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    merged_ranges = fill_merged_cells(rows, read_merged_ranges(path, sheet))

    first_rows = [list(map(_format_text, row)) for row in rows[:INSPECTED_ROW_COUNT]]
    header_index = flatten_header(rows, find_header_index(first_rows, context.header_keys), merged_ranges)
    header_row = rows[header_index]
    header = tuple(_format_text(cell).strip() for cell in header_row)
    data_indexes = [index for index in range(header_index + 1, len(rows)) if rows[index] != header_row]

    copy_path = context.database.create_temporary_path(".csv")
    _write_rows(copy_path, (rows[index] for index in data_indexes))
    dialect = Dialect(
        separator=_COPY_SEPARATOR,
        header=header,
        data_offset=header_index + 1,
        mean_row_bytes=copy_path.stat().st_size / max(len(data_indexes), 1),
    )
    header_keys = set(map(normalize_name, header)) - {""}
    return dataclasses.replace(
        open_utf8_rows(context, name, copy_path, dialect, column_type=MIXED_TYPE),
        get_line_number=lambda row_number: data_indexes[row_number - 1] + 1,
        hidden_sheets=tuple(
            hidden.name for hidden in sheets.hidden if _may_continue(hidden, sheet, header_keys)
        ),
        merged_columns=tuple(
            (header[merged_range.column_index], merged_range.first_row + 1)
            for merged_range in merged_ranges
            if merged_range.first_row > header_index
        ),
    )
