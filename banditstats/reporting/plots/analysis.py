"""Figures of one analysed experiment: its arms, its regret and its traffic."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from banditstats import formatting as fmt
from banditstats.analysis.densities import compute_mean_densities
from banditstats.analysis.effects import MetricEffects
from banditstats.analysis.result import Analysis
from banditstats.errors import InputError, validate_choice
from banditstats.reporting.plots import style

MIN_PLOTTED_TRIALS = 30  # of an arm in a period
MAX_SEGMENT_ROWS = 2 * style.MAX_ROWS
_MAX_SEGMENT_WIDTH_RATIO = 4  # of an interval to the typical one, for it to set the axis


def get_metric(result: Analysis, name: str | None) -> MetricEffects:
    """Return the results of the metric `name`, or by default of the first."""
    metrics = {effects.name: effects for effects in result.experiment.metrics}
    return result.experiment.metrics[0] if name is None else metrics[validate_choice("metric", name, metrics)]


def assign_arm_colors(result: Analysis) -> dict[str, str]:
    """Return each arm's color. The leaders, the control and the largest arms get their own."""
    arms = result.experiment.arms
    first = result.experiment.metrics[0]
    priority = [
        *first.ranking.display_order[:3],
        first.control,
        *np.argsort(-first.sample_sizes, kind="stable"),
    ]
    return style.assign_colors(arms, [arms[arm] for arm in priority])


def format_difference_label(result: Analysis, effects: MetricEffects) -> str:
    """Return the label of an axis of differences from the control."""
    unit = " (pts)" if effects.is_proportion else ""
    return f"Difference in {effects.name} from {fmt.format_arm(result.experiment.control)}{unit}"


def _label_difference_axis(ax: Axes, result: Analysis, effects: MetricEffects) -> None:
    style.set_number_ticks(ax.xaxis, scale=100 if effects.is_proportion else 1)
    style.set_axis_labels(ax, format_difference_label(result, effects))


def require_times(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table over time, or raise `InputError` if it is empty because the log has no times."""
    if table.empty:
        raise InputError(
            "This figure needs a log with times. Name the column with time, or pass ordered=True."
        )
    return table


def arm_intervals(
    result: Analysis, *, metric: str | None = None, most: int = style.MAX_ROWS, ax: Axes | None = None
) -> Axes:
    """Plot each arm's mean with its confidence interval, for the `most` arms likeliest to be best."""
    ax = style.get_axes(ax)
    effects = get_metric(result, metric)
    colors = assign_arm_colors(result)
    order = effects.ranking.display_order[:most]
    labels = [result.experiment.arms[arm] for arm in order]
    style.draw_intervals(ax, labels, *effects.means.select(order), [colors[label] for label in labels])
    style.set_reward_ticks(ax.xaxis, bool(effects.is_proportion))
    style.set_axis_labels(
        ax, f"{effects.name}, corrected for drift" if effects.is_drift_corrected else effects.name
    )
    return ax


def differences(
    result: Analysis, *, metric: str | None = None, most: int = style.MAX_ROWS, ax: Axes | None = None
) -> Axes:
    """Plot each arm's difference from the control with its confidence interval."""
    ax = style.get_axes(ax)
    effects = get_metric(result, metric)
    colors = assign_arm_colors(result)
    order = [arm for arm in effects.ranking.display_order if arm != effects.control][:most]
    labels = [result.experiment.arms[arm] for arm in order]
    intervals = effects.versus_control.difference.select(order)
    style.draw_intervals(ax, labels, *intervals, [colors[label] for label in labels], reference=0)
    _label_difference_axis(ax, result, effects)
    return ax


def _limit_segment_axis(ax: Axes, rows: pd.DataFrame) -> None:
    """Let the intervals of tiny segments run off the axis, so that the others stay legible."""
    widths = rows.high - rows.low
    # The typical width is that of the segment of the median trial.
    by_width = rows.n[widths.sort_values().index].cumsum()
    typical_width = widths[(by_width >= by_width.iloc[-1] / 2).idxmax()]
    is_precise = widths <= _MAX_SEGMENT_WIDTH_RATIO * typical_width
    if is_precise.all() or not 0 < typical_width < np.inf:
        return
    values = [0, *rows.low[is_precise], *rows.high[is_precise]]
    ax.set_xlim(min(values) - typical_width / 2, max(values) + typical_width / 2)


def segment_differences(
    result: Analysis,
    *,
    column: str | None = None,
    metric: str | None = None,
    most: int = MAX_SEGMENT_ROWS,
    ax: Axes | None = None,
) -> Axes:
    """Plot the differences in the `most` largest segments of `column`, by default the first of `by`."""
    ax = style.get_axes(ax)
    effects = get_metric(result, metric)
    colors = assign_arm_colors(result)
    table = result.segments
    if table.empty:
        raise InputError("This figure needs segments. Name their column with by.")
    column_names = list(table.column.unique())
    column = column_names[0] if column is None else validate_choice("column", column, column_names)
    rows = table[(table.metric == effects.name) & (table.column == column)]
    rows = rows.loc[rows.groupby("segment").n.transform("sum").nlargest(most).index].sort_index()
    labels = list(rows.segment if len(colors) == 2 else rows.segment + ": " + rows.arm)
    style.draw_intervals(
        ax, labels, rows.difference, rows.low, rows.high, [colors[arm] for arm in rows.arm], reference=0
    )
    _limit_segment_axis(ax, rows)
    _label_difference_axis(ax, result, effects)
    style.set_axis_labels(ax, format_difference_label(result, effects), column)
    return ax


def posteriors(result: Analysis, *, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the posterior density of the mean of each arm that has a color."""
    ax = style.get_axes(ax)
    effects = get_metric(result, metric)
    colors = assign_arm_colors(result)
    points, densities = compute_mean_densities(effects)
    labels = np.tile(result.experiment.arms, len(points))
    curves = pd.DataFrame({"arm": labels, "value": points.ravel(), "density": densities.ravel()})
    if effects.is_binary:
        curves = curves[curves.value.between(0, 1)]
    curves = curves[curves.arm.map(colors) != style.GREY]
    legend_entries = style.draw_lines(ax, curves, "value", "density", "arm", colors)
    for arm, curve in curves.groupby("arm"):
        ax.fill_between(curve.value, curve.density, color=colors[str(arm)], alpha=0.12, linewidth=0)
    ax.set(yticks=[], ylim=(0, None))
    style.set_reward_ticks(ax.xaxis, bool(effects.is_proportion))
    style.set_axis_labels(ax, effects.name, "Plausibility")
    style.add_legend(ax, legend_entries)
    return ax


def regret_over_time(result: Analysis, *, ax: Axes | None = None) -> Axes:
    """Plot the cumulative regret with its confidence interval."""
    ax = style.get_axes(ax)
    curve = require_times(result.regret.curve)
    style.draw_lines(ax, curve.assign(line="regret"), "time", "regret", "line", {"regret": style.TEXT_COLOR})
    style.set_time_ticks(ax, curve.time)
    style.set_number_ticks(ax.yaxis)
    style.set_axis_labels(ax, "Time", f"Regret in {result.experiment.metrics[0].name}")
    return ax


def regret_by_arm(result: Analysis, *, most: int = style.MAX_ROWS, ax: Axes | None = None) -> Axes:
    """Plot the part of the regret that came from each arm."""
    ax = style.get_axes(ax)
    rows = result.regret.by_arm.nlargest(most, "regret")
    colors = assign_arm_colors(result)
    sns.barplot(
        rows, x="regret", y="arm", hue="arm", palette=colors, saturation=1, width=0.6, legend=False, ax=ax
    )
    style.set_row_labels(ax, list(rows.arm))
    style.set_number_ticks(ax.xaxis)
    style.set_axis_labels(ax, f"Regret in {result.experiment.metrics[0].name}")
    return ax


def traffic(result: Analysis, *, ax: Axes | None = None) -> Axes:
    """Plot each arm's share of the traffic over time."""
    ax = style.get_axes(ax)
    table = require_times(result.traffic)
    shares, colors = style.pivot_shares(table, "time", assign_arm_colors(result))
    edges = pd.Series([*shares.index, table.until.max()])
    ax.stackplot(
        edges, np.vstack([shares, shares.tail(1)]).T, colors=colors, step="post", linewidth=0, alpha=0.9
    )
    ax.margins(0)
    style.set_time_ticks(ax, edges)
    style.set_reward_ticks(ax.yaxis, True)
    style.set_axis_labels(ax, "Time", "Share of traffic")
    style.add_legend(ax, {arm: Patch(color=color) for arm, color in zip(shares, colors, strict=True)})
    return ax


def reward_over_time(result: Analysis, *, ax: Axes | None = None) -> Axes:
    """Plot each arm's mean in each period in which it has at least 30 trials."""
    ax = style.get_axes(ax)
    first = result.experiment.metrics[0]
    colors = assign_arm_colors(result)
    table = require_times(result.trend)
    table = table[(table.n >= MIN_PLOTTED_TRIALS) & (table.arm.map(colors) != style.GREY)]
    legend_entries = style.draw_lines(ax, table, "time", "mean", "arm", colors, marker="o", markersize=4)
    style.set_time_ticks(ax, table.time)
    style.set_reward_ticks(ax.yaxis, bool(first.is_proportion))
    style.set_axis_labels(ax, "Time", first.name)
    style.add_legend(ax, legend_entries)
    return ax
