"""Render a report's figures as SVG, in the width of a page and in that of a phone. Sizes are in inches."""

import contextlib
import io
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib.figure
import matplotlib.style
import seaborn as sns
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.text import Text

from banditstats.reporting.blocks import Figure
from banditstats.reporting.fonts import BUNDLED_FAMILY
from banditstats.reporting.plots.style import PLACEHOLDER_LABEL, TEXT_COLOR

_RC_PARAMS_LOCK = threading.Lock()  # matplotlib's settings are shared by all threads
_INVALID_XML_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_PAGE_WIDTH = 6.9
_PHONE_WIDTH = 3.7
_DEFAULT_HEIGHT = 2.15
_LINE_HEIGHT = 0.14


class FigureImages(NamedTuple):
    """The SVG text of a figure. `narrow` is empty if it was not requested."""

    wide: str
    narrow: str


@contextlib.contextmanager
def apply_theme(fallback_families: Sequence[str]) -> Iterator[None]:
    """Apply the reports' matplotlib settings. The user's settings are neither used nor changed."""
    registered_families = font_manager.get_font_names()
    usable_families = [family for family in fallback_families if family in registered_families]
    settings: dict[Any, Any] = {
        **sns.axes_style("whitegrid"),
        "font.family": [BUNDLED_FAMILY, *usable_families, "sans-serif"],
        "font.size": 8.5,
        "svg.fonttype": "none",
        "svg.hashsalt": "banditstats",
        "text.parse_math": False,
        "grid.color": "#E6E9ED",
        "axes.edgecolor": "#B8BFC7",
        **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), TEXT_COLOR),
    }
    with _RC_PARAMS_LOCK, matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # reported once, for the whole report
        yield


def _render_svg(figure: matplotlib.figure.Figure, width: float, height: float) -> str:
    figure.set_size_inches(width, height)
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    text = buffer.getvalue()
    return _INVALID_XML_CHARACTER.sub("", text[text.index("<svg") :])


def _count_lines(labels: Sequence[Text]) -> list[int]:
    return [label.get_text().count("\n") + 1 for label in labels]


def _choose_plot_height(ax: Axes) -> float:
    """Return a height that fits the rows of an interval plot, whose y axis is inverted, or the default."""
    if not ax.yaxis_inverted():
        return _DEFAULT_HEIGHT
    line_counts = _count_lines(ax.get_yticklabels())
    row_height = 0.09 + _LINE_HEIGHT * max(line_counts, default=1)
    if len(line_counts) < 6:
        row_height += 0.08
    return 0.62 + len(line_counts) * row_height


def _move_legend_below(figure: matplotlib.figure.Figure, legend: Legend) -> None:
    lower_legend = figure.legend(
        [handle for handle in legend.legend_handles if handle is not None],
        [PLACEHOLDER_LABEL] * len(legend.get_texts()),
        loc="outside lower left",
        ncols=2,
        frameon=False,
        fontsize=7.5,
        handlelength=1.2,
        columnspacing=0.8,
    )
    for new_label, old_label in zip(lower_legend.get_texts(), legend.get_texts(), strict=True):
        new_label.set_text(old_label.get_text())
    legend.remove()


def render_figure(block: Figure, *, includes_narrow: bool) -> FigureImages:
    """Return the figure for a page and optionally for a phone, where its legend is below it."""
    figure = matplotlib.figure.Figure(layout="constrained")
    ax = block.plot(block.result, ax=figure.add_subplot(), **block.options)
    legend = ax.get_legend()
    plot_height = _choose_plot_height(ax)
    legend_line_counts = _count_lines(legend.get_texts()) if legend else []
    legend_height = 0.5 + 0.06 * len(legend_line_counts) + _LINE_HEIGHT * sum(legend_line_counts)
    wide_svg = _render_svg(figure, _PAGE_WIDTH, max(plot_height, legend_height))
    if not includes_narrow:
        return FigureImages(wide_svg, narrow="")
    if legend and legend_line_counts:
        _move_legend_below(figure, legend)
    narrow_height = plot_height + 0.1 * sum(legend_line_counts) + 0.15
    return FigureImages(wide_svg, narrow=_render_svg(figure, _PHONE_WIDTH, narrow_height))
