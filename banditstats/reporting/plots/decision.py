"""Figures of effects: over time, as posteriors, and across experiments."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from banditstats.analysis.densities import sample_lift_posterior
from banditstats.analysis.messages.recommendation import ACTION_LABELS
from banditstats.analysis.portfolio import Experiments, fit_prior
from banditstats.analysis.recommendation import Action
from banditstats.analysis.result import Analysis
from banditstats.errors import validate_choice
from banditstats.reporting.plots import style
from banditstats.reporting.plots.analysis import (
    assign_arm_colors,
    format_difference_label,
    get_metric,
    require_times,
)
from banditstats.stats.empirical_bayes import compute_prior_density

_MAX_CURVES = 5
_MAX_WIDTH_RATIO = 1.25  # of a period's interval to the expected width, for the period to set the axis
_MAX_LIMIT_DISTANCE = 3  # in widths of the final interval
_AXIS_PADDING = 0.15
_ACTION_COLORS: dict[Action, str] = {
    "ship": style.PALETTE[2],
    "keep": style.PALETTE[3],
    "stop": style.PALETTE[0],
    "continue": style.GREY,
    "fix": style.PALETTE[1],
}


def _choose_difference_limits(rows: pd.DataFrame) -> tuple[float, float]:
    """Return axis limits for the periods of a timeline. Periods with few trials may run off the axis."""
    final_limits = rows[["running_low", "running_high"]].to_numpy(float)[-1]
    final_width = np.diff(final_limits)[0]
    period_limits = rows[["low", "high"]].to_numpy(float)
    # A period has about 1/k of the trials, so its interval is about √k times as wide as the final one.
    is_precise = np.diff(period_limits)[:, 0] <= _MAX_WIDTH_RATIO * final_width * np.sqrt(len(rows))
    limits = period_limits[is_precise].ravel()
    # Further out only estimates count, so that the running interval stays legible.
    limits = limits[np.abs(limits - final_limits.mean()) <= _MAX_LIMIT_DISTANCE * final_width]
    values = np.concatenate([[0], final_limits, limits, rows.difference.to_numpy(float)[is_precise]])
    values = values[np.isfinite(values)]
    padding = _AXIS_PADDING * (np.ptp(values) or 1)
    return values.min() - padding, values.max() + padding


def _draw_zero_line(ax: Axes, *, is_vertical: bool) -> None:
    draw_line = ax.axvline if is_vertical else ax.axhline
    draw_line(0, color=style.TEXT_COLOR, linewidth=0.9, linestyle="--")


def effect_over_time(
    result: Analysis, *, metric: str | None = None, arm: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot an arm's difference from the control by period and cumulatively, by default the focus arm's."""
    ax = style.get_axes(ax)
    effects = get_metric(result, metric)
    table = require_times(result.timeline)
    arm = validate_choice("arm", arm, table.arm.unique()) if arm else result.experiment.advice.contrast.arm
    rows = require_times(table[(table.metric == effects.name) & (table.arm == arm)])
    color = assign_arm_colors(result)[arm]
    if color == style.GREY:
        color = style.PALETTE[0]
    midpoints = rows.time + (rows.until - rows.time) / 2
    low, high = _choose_difference_limits(rows)
    clipped = rows[["low", "high", "running_low", "running_high"]].clip(low, high)
    has_estimate = rows.difference.notna()
    ax.vlines(
        midpoints[has_estimate],
        clipped.low[has_estimate],
        clipped.high[has_estimate],
        color=style.GREY,
        linewidth=1,
    )
    [dots] = ax.plot(midpoints, rows.difference, "o", color=style.TEXT_COLOR, markersize=3)
    [line] = ax.plot(rows.until, rows.running, color=color, linewidth=2)
    ax.fill_between(
        rows.until, clipped.running_low, clipped.running_high, color=color, alpha=0.16, linewidth=0
    )
    _draw_zero_line(ax, is_vertical=False)
    ax.set_ylim(low, high)
    style.set_time_ticks(ax, rows.until)
    style.set_number_ticks(ax.yaxis, scale=100 if effects.is_proportion else 1)
    style.set_axis_labels(ax, "Time", format_difference_label(result, effects))
    style.add_legend(ax, {"So far": line, "One period": dots})
    return ax


def lift_posteriors(result: Analysis, *, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the posterior of the lift of the leading arms."""
    ax = style.get_axes(ax)
    experiment = result.experiment
    effects = get_metric(result, metric)
    colors = assign_arm_colors(result)
    is_shown = effects.is_variant & effects.versus_control.has_enough_events
    leaders = [arm for arm in effects.ranking.display_order.tolist() if is_shown[arm]]
    legend_entries = {}
    for arm in list(dict.fromkeys([experiment.advice.focus_arm, *leaders]))[:_MAX_CURVES]:
        label = experiment.arms[arm]
        lifts = sample_lift_posterior(effects, arm)
        if len(lifts):
            sns.kdeplot(x=lifts, color=colors[label], fill=True, alpha=0.12, linewidth=1.7, cut=0, ax=ax)
            legend_entries[label] = Line2D([], [], color=colors[label], linewidth=2.4)
    _draw_zero_line(ax, is_vertical=True)
    ax.set(yticks=[])
    style.set_reward_ticks(ax.xaxis, True)
    style.set_axis_labels(ax, f"Lift in {effects.name} over {experiment.control}", "Plausibility")
    style.add_legend(ax, legend_entries)
    return ax


def experiment_lifts(result: Experiments, *, ax: Axes | None = None) -> Axes:
    """Plot the measured lifts of many experiments, against the true ones that the fitted prior expects."""
    ax = style.get_axes(ax)
    prior = result.prior or fit_prior(result)
    lifts = np.expm1(np.concatenate([log_lifts.estimate for log_lifts in result.list_usable_lifts()]))
    bin_count = int(np.clip(2 * np.sqrt(len(lifts)), 8, 40))
    bin_range = tuple(np.quantile(lifts, [0.005, 0.995]))
    sns.histplot(lifts, stat="density", binrange=bin_range, bins=bin_count, color=style.GREY, ax=ax)
    [line] = ax.plot(*compute_prior_density(prior), color=style.PALETTE[0], linewidth=2)
    _draw_zero_line(ax, is_vertical=True)
    ax.set(yticks=[])
    style.set_reward_ticks(ax.xaxis, True)
    style.set_axis_labels(ax, f"Lift in {result.metric_names[0]}", "Share of variants")
    style.add_legend(ax, {"Measured": Patch(color=style.GREY), "True, as fitted": line})
    return ax


def experiment_verdicts(result: Experiments, *, ax: Axes | None = None) -> Axes:
    """Plot how many experiments got each recommendation. Only a variant that ships is green."""
    ax = style.get_axes(ax)
    order = list(_ACTION_COLORS)
    sns.countplot(
        result.verdicts,
        y="action",
        hue="action",
        order=order,
        palette=_ACTION_COLORS,
        saturation=1,
        width=0.6,
        legend=False,
        ax=ax,
    )
    style.set_row_labels(ax, [ACTION_LABELS[action] for action in order])
    style.set_number_ticks(ax.xaxis)
    style.set_axis_labels(ax, "Experiments")
    return ax
