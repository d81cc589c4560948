"""The plots of A/A tests."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from banditstats.calibration.messages import format_true_lift
from banditstats.calibration.result import AATests
from banditstats.errors import InputError
from banditstats.reporting.plots import style

_PVALUE_BINS = 20
_MAX_DRAWN_COPIES = 200
_COVERING_COLOR = style.GREY
_MISSING_COLOR = style.PALETTE[3]


def copy_intervals(result: AATests, *, lifted: bool = False, ax: Axes | None = None) -> Axes:
    """Plot the intervals of the first 200 copies, sorted by estimate, against the true effect.

    Args:
        result: From `simulate_aa_tests`.
        lifted: Show the lifts of the copies with `lift`, and not the differences of those without an effect.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes.

    Raises:
        InputError: With `lifted`, if the result has no lift.
    """
    details = result.details
    if lifted and details.lifted is None:
        raise InputError("lifted=True needs a result of simulate_aa_tests with lift.")
    true_lift = details.lifted.added.lift if lifted and details.lifted else 0.0
    estimate, low, high = ("lift", "lift_low", "lift_high") if lifted else ("difference", "low", "high")
    copies = result.copies[result.copies.true_lift == true_lift].head(_MAX_DRAWN_COPIES)
    copies = copies[np.isfinite(copies[low] + copies[high])].sort_values(estimate)
    ranks = np.arange(1, len(copies) + 1)
    covers = copies.covers.to_numpy()

    ax = style.get_axes(ax)
    legend_entries: dict[str, Artist] = {}
    for label, is_drawn, color in (
        ("Contains the truth", covers, _COVERING_COLOR),
        ("Misses it", ~covers, _MISSING_COLOR),
    ):
        drawn = copies[is_drawn]
        legend_entries[label] = ax.vlines(ranks[is_drawn], drawn[low], drawn[high], color, linewidth=1.2)
    ax.plot(ranks, copies[estimate], ".", color=style.TEXT_COLOR, markersize=2)
    truth = f"Truth: {format_true_lift(true_lift)}" if lifted else "Truth: no effect"
    legend_entries[truth] = ax.axhline(true_lift, color=style.TEXT_COLOR, linewidth=0.9, linestyle="--")
    if lifted:
        ax.axhline(0, color=style.TEXT_COLOR, linewidth=0.6)
        style.set_number_ticks(ax.yaxis, scale=100, unit="%")
    else:
        style.set_number_ticks(ax.yaxis, scale=100 if details.is_binary else 1)
    unit = " (points)" if details.is_binary and not lifted else ""
    style.set_axis_labels(
        ax, "Copies, sorted by estimate", f"{estimate.capitalize()} in {details.metrics[0]}{unit}"
    )
    style.add_legend(ax, legend_entries)
    return ax


def pvalue_histogram(result: AATests, *, ax: Axes | None = None) -> Axes:
    """Plot the histogram of the p-values of the copies without an effect, against the uniform distribution.

    Args:
        result: From `simulate_aa_tests`.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    ax = style.get_axes(ax)
    pvalues = result.copies.pvalue[result.copies.true_lift == 0].dropna()
    ax.hist(pvalues, _PVALUE_BINS, range=(0, 1), color=style.PALETTE[0], edgecolor="white", linewidth=0.6)
    uniform = ax.axhline(len(pvalues) / _PVALUE_BINS, color=style.TEXT_COLOR, linewidth=0.9, linestyle="--")
    ax.set_xlim(0, 1)
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    style.set_axis_labels(ax, "p-value", "Copies")
    style.add_legend(ax, {"Uniform": uniform})
    return ax
