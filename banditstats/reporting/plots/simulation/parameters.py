"""Figures of sweeps and explanations: how regret or a decision depends on a parameter."""

import pandas as pd
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from banditstats.reporting.plots import style
from banditstats.simulation.explain import Explanation
from banditstats.simulation.sweep import Sweep

_MIN_LOG_SCALE_RATIO = 20  # of the largest parameter value to the smallest


def _set_parameter_axis(ax: Axes, values: pd.Series) -> None:
    if values.min() > 0 and values.max() >= _MIN_LOG_SCALE_RATIO * values.min():
        ax.set_xscale("log")
    style.set_number_ticks(ax.xaxis)


def _assign_arm_colors(result: Explanation) -> dict[str, str]:
    arm_labels = list(result.state.arm)
    return style.assign_colors(arm_labels, arm_labels)


def sensitivity(result: Sweep, *, ax: Axes | None = None) -> Axes:
    """Draw final regret against the swept parameter."""
    ax = style.get_axes(ax)
    curve = result.summary.rename(columns={"regret_low": "low", "regret_high": "high"})
    curve = curve.sort_values("value").assign(line="regret")
    style.draw_lines(ax, curve, "value", "regret", "line", {"regret": style.PALETTE[0]}, marker="o")
    ax.axvline(result.best, color=style.TEXT_COLOR, linewidth=0.9, linestyle="--")
    _set_parameter_axis(ax, curve.value)
    style.set_number_ticks(ax.yaxis)
    style.set_axis_labels(ax, result.parameter, f"Regret after {result.study.horizon:,} steps")
    return ax


def choice_probabilities(result: Explanation, *, ax: Axes | None = None) -> Axes:
    """Draw each arm's probability of being played next."""
    ax = style.get_axes(ax)
    sns.barplot(
        result.state,
        x="probability",
        y="arm",
        hue="arm",
        palette=_assign_arm_colors(result),
        saturation=1,
        width=0.6,
        legend=False,
        ax=ax,
    )
    ax.set_xlim(0, 1)
    style.set_row_labels(ax, list(result.state.arm))
    style.set_reward_ticks(ax.xaxis, True)
    style.set_axis_labels(ax, "Probability of being played")
    return ax


def _draw_bonus_curves(ax: Axes, result: Explanation) -> None:
    colors = _assign_arm_colors(result)
    style.draw_lines(ax, result.curves, "value", "bonus", "arm", dict.fromkeys(colors, style.TEXT_COLOR))
    sns.scatterplot(
        result.state, x="pulls", y="bonus", hue="arm", palette=colors, s=60, legend=False, zorder=3, ax=ax
    )
    legend_entries: dict[str, Artist] = {arm: Patch(color=color) for arm, color in colors.items()}
    legend_entries["Gaps between the means"] = ax.axhspan(
        0, result.largest_gap, color=style.PALETTE[1], alpha=0.25, linewidth=0
    )
    ax.set_ylim(bottom=0)
    style.set_number_ticks(ax.yaxis)
    style.set_axis_labels(ax, "Pulls of the arm", "Bonus above the mean")
    style.add_legend(ax, legend_entries)


def _draw_probability_curves(ax: Axes, result: Explanation) -> None:
    colors = _assign_arm_colors(result)
    legend_entries = style.draw_lines(ax, result.curves, "value", "probability", "arm", colors)
    style.set_reward_ticks(ax.yaxis, True)
    style.set_axis_labels(ax, str(result.vary), "Probability")
    style.add_legend(ax, legend_entries)


def response(result: Explanation, *, ax: Axes | None = None) -> Axes:
    """Draw the arms' probabilities against the varied parameter, or their bonus against their pulls."""
    ax = style.get_axes(ax)
    if result.vary == "pulls":
        _draw_bonus_curves(ax, result)
    else:
        _draw_probability_curves(ax, result)
    _set_parameter_axis(ax, result.curves.value)
    return ax
