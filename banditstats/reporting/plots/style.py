"""The colors, axes and legends that figures share, and their two common elements: intervals and lines."""

import datetime
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib import dates, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike
lazy from matplotlib import pyplot

from banditstats.arrays import Array

# Okabe and Ito's color-blind-safe palette, with a wine red for its yellow, which is too pale on white.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#882255", "#333333")
GREY = "#A9B0B8"
TEXT_COLOR = "#39424E"
MAX_ROWS = 12
# matplotlib omits legend entries whose label starts with "_", so labels are set after the legend is created.
PLACEHOLDER_LABEL = "x"

_LABEL_WIDTH = 22
_MAX_LABEL_LINES = 3
_ABBREVIATED_END_LENGTH = 13  # characters kept at each end of an abbreviated label
_BREAK_MARKER = "\N{ZERO WIDTH SPACE}"
_MAGNITUDE_SUFFIXES = ((1e9, "B"), (1e6, "M"), (1e3, "k"))
_MIN_SUFFIXED_AXIS_LIMIT = 1e5
_INTERVAL_MARGIN = 0.06  # relative to the range of the values


def get_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new pyplot figure, without the top and right spines."""
    if ax is None:
        _, ax = pyplot.subplots(layout="constrained")
    sns.despine(ax=ax)
    return ax


def assign_colors(names: Sequence[str], ranked_names: Sequence[str]) -> dict[str, str]:
    """Return a color for each name. If the palette is too small, all but the highest ranked are grey."""
    colored_names = names
    if len(names) > len(PALETTE):
        colored_names = list(dict.fromkeys(ranked_names))[: len(PALETTE) - 1]
    return dict.fromkeys(names, GREY) | dict(zip(colored_names, PALETTE, strict=False))


def _wrap_label(label: str) -> str:
    """Return `label` on at most three lines. Tables show it in full."""
    if len(label) > _LABEL_WIDTH and " (" not in label:
        # Allow a line break before the arguments of a call.
        label = label.replace("(", f"{_BREAK_MARKER} (", 1)
    lines = [
        line.replace(f"{_BREAK_MARKER} ", "").replace(_BREAK_MARKER, "")
        for line in textwrap.wrap(label, _LABEL_WIDTH, break_on_hyphens=False)
    ]
    if len(lines) > _MAX_LABEL_LINES:
        lines = [lines[0], lines[1] + "…", lines[-1]]
    return "\n".join(lines)


def _abbreviate_label(label: str) -> str:
    abbreviation = f"{label[:_ABBREVIATED_END_LENGTH]}…{label[-_ABBREVIATED_END_LENGTH:]}"
    return label if len(label) <= 2 * _ABBREVIATED_END_LENGTH + 1 else abbreviation


def _fit_labels(labels: Sequence[str], abbreviate: bool) -> list[str]:
    """Return `labels` wrapped or, with `abbreviate`, on one line each if that keeps them distinct."""
    normalized_labels = [" ".join(label.split()) for label in labels]
    abbreviations = list(map(_abbreviate_label, normalized_labels))
    if abbreviate and len(set(abbreviations)) == len(abbreviations):
        return abbreviations
    return list(map(_wrap_label, normalized_labels))


def set_axis_labels(ax: Axes, x_label: str = "", y_label: str = "") -> None:
    """Set both axis labels, wrapped, and with dollar signs as literal text."""
    ax.set_xlabel(textwrap.fill(x_label, 46), parse_math=False)
    ax.set_ylabel(textwrap.fill(y_label, 26), parse_math=False)


def _format_tick(value: float, axis_limit: float) -> str:
    """Return `value` with a magnitude suffix if the axis is long and two decimals represent it exactly."""
    if axis_limit >= _MIN_SUFFIXED_AXIS_LIMIT:
        for magnitude, suffix in _MAGNITUDE_SUFFIXES:
            if abs(value) >= magnitude and round(value, 6) % (magnitude / 100) == 0:
                return f"{value / magnitude:,.10g}{suffix}"
    return f"{round(value, 12):z,.10g}"


def set_number_ticks(axis: Axis, *, scale: float = 1, unit: str = "") -> None:
    """Label the ticks of `axis` with their values times `scale`, as in 2,000, 1.5M and 0.25%."""

    def format_label(value: float, _tick_index: float) -> str:
        axis_limit = max(map(abs, axis.get_view_interval())) * scale
        return (_format_tick(value * scale, axis_limit) + unit).replace("-", "−")

    if axis.get_scale() == "linear":
        axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
    else:
        axis.set_minor_formatter(ticker.NullFormatter())
    axis.set_major_formatter(format_label)


def set_reward_ticks(axis: Axis, is_rate: bool) -> None:
    """Label the ticks of an axis of rewards, as percentages if they are rates."""
    if is_rate:
        set_number_ticks(axis, scale=100, unit="%")
    else:
        set_number_ticks(axis)


def set_time_ticks(ax: Axes, times: pd.Series) -> None:
    """Label the x axis with UTC dates if `times` are timestamps, and otherwise with numbers."""
    if not pd.api.types.is_datetime64_any_dtype(times):
        set_number_ticks(ax.xaxis)
        return
    locator = dates.AutoDateLocator(datetime.UTC, minticks=2, maxticks=6)  # type: ignore[no-untyped-call]
    # Each list has a format for ticks of years, months, days, hours, minutes and seconds.
    formatter = dates.ConciseDateFormatter(  # type: ignore[no-untyped-call]
        locator,
        datetime.UTC,
        formats=["%Y", "%b %Y", "%d %b", "%H:%M", "%H:%M", "%M:%S"],
        offset_formats=["", "", "%Y", "%Y", "%d %b %Y", "%d %b %Y, %H h"],
        zero_formats=["%Y", "%b %Y", "%d %b", "%d %b", "%H:%M", "%M:%S"],
    )
    ax.xaxis.set(major_locator=locator, major_formatter=formatter)


def add_legend(
    ax: Axes, handles: Mapping[str, Artist], notes: Mapping[str, str] | None = None, abbreviate: bool = False
) -> None:
    """Add a legend to the right of the plot. `handles` and `notes` are by label; a note is a second line."""
    legend = ax.legend(
        handles.values(),
        [PLACEHOLDER_LABEL] * len(handles),
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        frameon=False,
        borderaxespad=0,
    )
    fitted_labels = _fit_labels(list(handles), abbreviate)
    for text, label, fitted_label in zip(legend.get_texts(), handles, fitted_labels, strict=True):
        note = f"\n{notes[label]}" if notes and label in notes else ""
        text.set(text=fitted_label + note, parse_math=False)


def set_row_labels(ax: Axes, labels: Sequence[str], abbreviate: bool = False) -> None:
    """Make the y axis a list of `labels`, from the top down."""
    ax.set_yticks(range(len(labels)), _fit_labels(labels, abbreviate), parse_math=False)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.yaxis.grid(False)
    ax.spines["left"].set_visible(False)


def _choose_axis_limits(values: Array) -> tuple[float, float]:
    """Return limits that contain the finite `values`, with a margin."""
    finite_values = values[np.isfinite(values)]
    if not len(finite_values):
        finite_values = np.zeros(1)
    margin = _INTERVAL_MARGIN * (np.ptp(finite_values) or abs(finite_values[0]) or 1)
    return finite_values.min() - margin, finite_values.max() + margin


def draw_intervals(
    ax: Axes,
    labels: Sequence[str],
    values: ArrayLike,
    lows: ArrayLike,
    highs: ArrayLike,
    colors: Sequence[str],
    reference: float | None = None,
    abbreviate: bool = False,
) -> None:
    """Draw a forest plot, with a dashed line at `reference`. An unbounded interval is dotted.

    The estimates, their limits and their colors have one item for each of `labels`.
    """
    estimates = np.asarray(values, float)
    lower_limits = np.asarray(lows, float)
    upper_limits = np.asarray(highs, float)
    references = [] if reference is None else [reference]
    left, right = _choose_axis_limits(np.concatenate([estimates, lower_limits, upper_limits, references]))
    row_indices = np.arange(len(labels))
    is_bounded = np.isfinite(lower_limits) & np.isfinite(upper_limits)
    ax.hlines(
        row_indices,
        np.clip(lower_limits, left, right),
        np.clip(upper_limits, left, right),
        colors=colors,
        linewidth=2.6,
        linestyles=np.where(is_bounded, "solid", "dotted").tolist(),
        alpha=0.75,
    )
    if np.isfinite(estimates).any():
        sns.scatterplot(
            x=estimates,
            y=row_indices,
            hue=row_indices,
            palette=dict(enumerate(colors)),
            s=55,
            linewidth=0.8,
            legend=False,
            zorder=3,
            ax=ax,
        )
    if reference is not None:
        ax.axvline(reference, color=TEXT_COLOR, linewidth=0.9, linestyle="--")
    ax.set_xlim(left, right)
    set_row_labels(ax, labels, abbreviate)


def draw_lines(
    ax: Axes,
    table: pd.DataFrame,
    x: str,
    y: str,
    by: str,
    colors: Mapping[str, str],
    grey_label: str = "others",
    **line_style: Any,
) -> dict[str, Any]:
    """Draw a line for each value of the column `by`, with a band if `table` has `low` and `high`.

    Returns:
        The legend handles by label. Grey lines have no band, and share one entry.
    """
    colored_names = [name for name, color in colors.items() if color != GREY]
    grey_names = [name for name, color in colors.items() if color == GREY]
    finite_rows = table[np.isfinite(table[y].astype(float))]
    if len(finite_rows):
        sns.lineplot(
            finite_rows,
            x=x,
            y=y,
            hue=by,
            hue_order=grey_names + colored_names,  # later lines are drawn on top
            palette=dict(colors),
            estimator=None,
            legend=False,
            linewidth=1.7,
            ax=ax,
            **line_style,
        )
    if "low" in finite_rows:
        for name, rows in finite_rows.groupby(by):
            color = colors[str(name)]
            if color != GREY:
                ax.fill_between(rows[x], rows.low, rows.high, color=color, alpha=0.16, linewidth=0)
    names_in_table = set(table[by])
    legend_colors = {name: colors[name] for name in colored_names if name in names_in_table}
    if names_in_table.intersection(grey_names):
        legend_colors[grey_label] = GREY
    return {label: Line2D([], [], color=color, linewidth=2.4) for label, color in legend_colors.items()}


def pivot_shares(
    table: pd.DataFrame, index: str, colors: Mapping[str, str]
) -> tuple[pd.DataFrame, list[str]]:
    """Return a column of shares for each arm, with the grey arms summed into one, and each column's color."""
    shares = table.pivot_table(index=index, columns="arm", values="share", sort=False)
    colored_arms = [arm for arm, color in colors.items() if color != GREY]
    column_colors = [colors[arm] for arm in colored_arms]
    grey_shares = shares.drop(columns=colored_arms)
    shares = shares[colored_arms]
    if grey_arm_count := len(grey_shares.columns):
        shares[f"{grey_arm_count} other arms"] = grey_shares.sum(axis=1)
        column_colors.append(GREY)
    return shares, column_colors
