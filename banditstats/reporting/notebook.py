"""Results as an HTML fragment, for a notebook."""

import html
from collections.abc import Sequence

from banditstats.reporting.notebook_scorecard import render_scorecard
from banditstats.reporting.registry import build_notebook_scorecard
from banditstats.reporting.terminal import format_truncation_note
from banditstats.results import Result, TextTable


def _render_paragraph(text: str) -> str:
    return f"<p>{html.escape(text)}</p>"


def _render_bold_paragraph(text: str) -> str:
    return f"<p><b>{html.escape(text)}</b></p>"


def _render_row(tag: str, cells: Sequence[str], text_columns: Sequence[int]) -> str:
    elements = []
    for column_index, cell in enumerate(cells):
        alignment = "left" if column_index in text_columns else "right"
        elements.append(f'<{tag} style="text-align:{alignment}">{html.escape(cell)}</{tag}>')
    return f"<tr>{''.join(elements)}</tr>"


def _render_table(table: TextTable, max_rows: int) -> str:
    rows = [_render_row("th", table.header, table.text_columns)]
    rows += [_render_row("td", row, table.text_columns) for row in table.rows[:max_rows]]
    note = format_truncation_note(table, max_rows)
    return f"{_render_bold_paragraph(table.title)}<table>{''.join(rows)}</table>{note}"


def render_html(result: Result) -> str:
    """Return the opening paragraphs, any scorecard, the tables and the remarks of `result`."""
    finding, *paragraphs = result.opening_paragraphs
    elements = [_render_bold_paragraph(finding), *map(_render_paragraph, paragraphs)]
    if scorecard := build_notebook_scorecard(result):
        elements.append(render_scorecard(scorecard))
    elements += [_render_table(table, result.max_table_rows) for table in result.build_tables()]
    elements += map(_render_paragraph, result.remarks())
    # Without these classes, MathJax would typeset the text between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(elements)}</div>'
