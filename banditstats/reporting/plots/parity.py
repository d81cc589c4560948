"""The figure of a parity check."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from banditstats.errors import InputError
from banditstats.parity.result import Parity
from banditstats.reporting.plots import style

_MAX_STRATEGIES = 6


def _select_strategies(curves: pd.DataFrame) -> list[str]:
    """Return all strategies, or a subset that spans the range of final regret if there are too many."""
    labels = list(dict.fromkeys(curves.strategy))
    if len(labels) <= _MAX_STRATEGIES:
        return labels
    labels_by_regret = curves.groupby("strategy").python.last().sort_values().index
    stride = len(labels) // (_MAX_STRATEGIES - 1)
    return list(labels_by_regret[::stride][:_MAX_STRATEGIES])


def parity_curves(result: Parity, *, ax: Axes | None = None) -> Axes:
    """Plot the mean regret in Python (lines) and in the reference (dots), for up to six strategies.

    Args:
        result: A check of built-in strategies or of external runs.
        ax: The axes to draw on. By default a new figure.

    Returns:
        The axes.

    Raises:
        InputError: The check has no regret curves.
    """
    if result.curves.empty:
        raise InputError("This figure needs a strategy that R has simulated, and this check has none.")
    ax = style.get_axes(ax)
    labels = _select_strategies(result.curves)
    curves = result.curves[result.curves.strategy.isin(labels)]
    colors = style.assign_colors(labels, labels)
    legend_entries = style.draw_lines(ax, curves, "step", "python", "strategy", colors)
    for label, curve in curves.groupby("strategy"):
        ax.errorbar(
            curve.step,
            curve.r,
            2 * curve.error,
            fmt="o",
            color=colors[str(label)],
            markersize=3.5,
            linewidth=0.8,
        )
    reference_marker = Line2D([], [], marker="o", linestyle="", color=style.TEXT_COLOR, markersize=4)
    legend_entries[f"{result.reference_label}, ± 2 standard errors"] = reference_marker
    style.set_number_ticks(ax.xaxis)
    style.set_axis_labels(ax, "Step", "Regret")
    style.add_legend(ax, legend_entries)
    return ax
