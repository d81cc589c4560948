"""The scorecard as an HTML table for a notebook.

Styles are inline, because notebooks strip style sheets from untrusted output and share them between cells.
"""

import html

from banditstats.reporting.blocks import Scorecard, ScorecardRow

# Of medium luminance, for contrast with both light and dark themes.
_COLORS = {
    "good": "#1a8f6a",
    "pass": "#1a8f6a",
    "bad": "#d9533a",
    "fail": "#d9533a",
    "warn": "#b07a12",
    "neutral": "#7a8591",
}
_BAR_WIDTH = 160  # in pixels


def _render_cell(content: str, alignment: str = "right", tag: str = "td") -> str:
    return f'<{tag} style="text-align:{alignment};vertical-align:middle">{content}</{tag}>'


def _render_captioned(text: str, caption: str, style: str) -> str:
    return f'<div style="{style}"><b>{html.escape(text)}</b><br><small>{html.escape(caption)}</small></div>'


def _render_rectangle(left: float, width: float, height: int, style: str) -> str:
    """Return a vertically centered rectangle. `left`, `width` and `height` are in pixels."""
    position = f"position:absolute;left:{left:.0f}px;top:50%;margin-top:{-height // 2}px"
    return f'<div style="{position};width:{width:.0f}px;height:{height}px;{style}"></div>'


def _render_bar(row: ScorecardRow) -> str:
    rectangles = [_render_rectangle(_BAR_WIDTH / 2, 1, 24, f"background:{_COLORS['neutral']}")]
    if row.bar:
        low, estimate, high = (_BAR_WIDTH * position for position in row.bar)
        style = f"background:{_COLORS[row.tone]};border-radius:5px"
        rectangles.append(_render_rectangle(low, high - low, 6, f"{style};opacity:.45"))
        rectangles.append(_render_rectangle(estimate - 5, 10, 10, style))
    return f'<div style="position:relative;width:{_BAR_WIDTH}px;height:24px">{"".join(rectangles)}</div>'


def _render_row(row: ScorecardRow, has_guardrails: bool) -> str:
    name = _render_captioned(row.metric, row.caption, "max-width:22em;overflow-wrap:anywhere")
    cells = [
        _render_cell(name, "left"),
        _render_cell(html.escape(row.control)),
        _render_cell(html.escape(row.variant)),
        _render_cell(_render_captioned(row.lift, row.interval, f"color:{_COLORS[row.tone]}")),
        _render_cell(_render_bar(row)),
    ]
    if has_guardrails:
        color = _COLORS[row.mark or "neutral"]
        cells.append(_render_cell(f'<b style="color:{color}">{html.escape(row.guardrail)}</b>'))
    return f"<tr>{''.join(cells)}</tr>"


def render_scorecard(scorecard: Scorecard) -> str:
    """Return `scorecard` as a table, followed by its note."""
    titles = ["Control", "Variant", "Lift", "", *(["Guardrail"] if scorecard.has_guardrails else [])]
    header = [_render_cell("Metric and variant", "left", "th")]
    header += [_render_cell(title, tag="th") for title in titles]
    rows = [f"<tr>{''.join(header)}</tr>"]
    for section in scorecard.sections:
        if section.title:
            style = f"text-align:left;text-transform:uppercase;font-size:85%;color:{_COLORS['neutral']}"
            title = html.escape(section.title)
            rows.append(f'<tr><th colspan="{len(header)}" style="{style}">{title}</th></tr>')
        rows += [_render_row(row, scorecard.has_guardrails) for row in section.rows]
    return f"<table>{''.join(rows)}</table><p><small>{html.escape(scorecard.note)}</small></p>"
