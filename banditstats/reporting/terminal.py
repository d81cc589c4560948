"""Results as plain text, for a terminal."""

import textwrap
import unicodedata

from banditstats.formatting import escape_control_characters
from banditstats.results import Result, TextTable

_PARAGRAPH_WIDTH = 100
_REPR_WIDTH = 110


def _measure_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies."""
    if text.isascii():
        return len(text)
    spacing_characters = (character for character in text if not unicodedata.combining(character))
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in spacing_characters
    )


def _pad_cell(text: str, width: int, is_left_aligned: bool) -> str:
    padding = " " * (width - _measure_width(text))
    return text + padding if is_left_aligned else padding + text


def format_truncation_note(table: TextTable, max_rows: int) -> str:
    """Return the note on the rows of `table` beyond `max_rows`, which is empty if there are none."""
    omitted_row_count = len(table.rows) - max_rows
    return f"… and {omitted_row_count:,} more rows" if omitted_row_count > 0 else ""


def render_table(table: TextTable, max_rows: int) -> str:
    """Return the title, the header and the first `max_rows` rows of `table`, in aligned columns."""
    rows = [list(map(escape_control_characters, row)) for row in (table.header, *table.rows[:max_rows])]
    column_widths = [max(map(_measure_width, column)) for column in zip(*rows, strict=True)]
    lines = [escape_control_characters(table.title)]
    for row in rows:
        cells = [
            _pad_cell(cell, column_widths[column_index], column_index in table.text_columns)
            for column_index, cell in enumerate(row)
        ]
        lines.append("  " + "  ".join(cells).rstrip())
    if note := format_truncation_note(table, max_rows):
        lines.append(f"  {note}")
    return "\n".join(lines)


def wrap_paragraph(text: str) -> str:
    """Return `text` wrapped at spaces, with control characters escaped."""
    escaped_text = escape_control_characters(text)
    return textwrap.fill(escaped_text, _PARAGRAPH_WIDTH, break_long_words=False, break_on_hyphens=False)


def render_repr(result: Result) -> str:
    """Return one line with the type of `result` and the start of its finding."""
    summary = textwrap.shorten(
        escape_control_characters(result.opening_paragraphs[0]), _REPR_WIDTH, placeholder=" …"
    )
    return f"<{type(result).__name__}: {summary}>"


def render_text(result: Result) -> str:
    """Return the opening paragraphs, the tables and the remarks of `result`."""
    sections = list(map(wrap_paragraph, result.opening_paragraphs))
    sections += [render_table(table, result.max_table_rows) for table in result.build_tables()]
    sections += map(wrap_paragraph, result.remarks())
    return "\n\n".join(sections)
