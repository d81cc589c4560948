"""The figures of an audit."""

import numpy as np
from matplotlib.axes import Axes

from banditstats.auditing.messages import format_event_label
from banditstats.auditing.result import Audit
from banditstats.errors import InputError
from banditstats.reporting.plots import style


def audit_counts(result: Audit, *, ax: Axes | None = None) -> Axes:
    """Plot the count that violates its limits most, or else the primary count, against its limits.

    Args:
        result: An audit of a strategy that chooses at random.
        ax: The axes to draw on. By default a new figure.

    Returns:
        The axes.

    Raises:
        InputError: The audit has no counts, because the strategy is deterministic.
    """
    fit = result.fit
    if not fit.counts:
        raise InputError("This figure needs a strategy that chooses at random. Use audit_plays.")
    ax = style.get_axes(ax)
    count = (fit.failed_counts or fit.counts)[0]
    test = count.test
    [observed_line] = ax.plot(test.steps, test.observed, color=style.PALETTE[0 if test.passes else 3])
    [expected_line] = ax.plot(test.steps, test.expected, "--", color=style.TEXT_COLOR, linewidth=0.9)
    limit_band = ax.fill_between(
        test.steps, test.low.clip(0), np.minimum(test.high, test.trials), color=style.GREY, alpha=0.3
    )
    style.set_number_ticks(ax.xaxis)
    style.set_number_ticks(ax.yaxis)
    style.set_axis_labels(ax, "Decision", format_event_label(fit, count))
    style.add_legend(ax, {"The log": observed_line, "Expected": expected_line, "Allowed": limit_band})
    return ax


def audit_plays(result: Audit, *, ax: Axes | None = None) -> Axes:
    """Plot each arm's cumulative plays, and mark the first impossible decision.

    Args:
        result: An audit.
        ax: The axes to draw on. By default a new figure.

    Returns:
        The axes.
    """
    ax = style.get_axes(ax)
    curves = result.cumulative_plays
    final_curve_points = curves[curves.step == curves.step.max()]
    ranked_arms = [result.arms[arm_index] for arm_index in np.argsort(-final_curve_points.plays.to_numpy())]
    colors = style.assign_colors(result.arms, ranked_arms)
    legend_entries = style.draw_lines(ax, curves, "step", "plays", "arm", colors, "other arms")
    impossible_row = result.verdict.first_impossible_row
    if impossible_row is not None:
        marker_line = ax.axvline(impossible_row + 1, color=style.TEXT_COLOR, linewidth=0.9, linestyle="--")
        legend_entries["First impossible decision"] = marker_line
    style.set_number_ticks(ax.xaxis)
    style.set_number_ticks(ax.yaxis)
    style.set_axis_labels(ax, "Decision", "Plays so far")
    style.add_legend(ax, legend_entries)
    return ax
