"""Figures of regret: over time, at the horizon, and its growth."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from banditstats.reporting.plots import style
from banditstats.reporting.plots.simulation.strategies import (
    assign_strategy_colors,
    get_drawn_rows,
    has_many_strategies,
)
from banditstats.simulation.crossings import Crossing
from banditstats.simulation.growth import GrowthStudy
from banditstats.simulation.messages.growth import format_approximate_count, format_legend_notes
from banditstats.simulation.study import Study
from banditstats.simulation.theory import UCB1_BOUND

_MAX_DRAWN_RUNS = 300  # for each strategy
_GOLDEN_RATIO_CONJUGATE = 0.618034  # its multiples modulo 1 give an even, deterministic jitter
_JITTER_HEIGHT = 0.6
_MEDIAN_HALF_HEIGHT = 0.38


def ranked_regret(study: Study, *, ax: Axes | None = None) -> Axes:
    """Draw each strategy's final regret with its confidence interval, the lowest first."""
    ax = style.get_axes(ax)
    rows = get_drawn_rows(study)
    has_intervals = study.repetitions > 1
    style.draw_intervals(
        ax,
        list(rows.strategy),
        rows.regret,
        rows.regret_low if has_intervals else rows.regret,
        rows.regret_high if has_intervals else rows.regret,
        list(rows.strategy.map(assign_strategy_colors(study))),
        reference=0,
        abbreviate=has_many_strategies(study),
    )
    style.set_number_ticks(ax.xaxis)
    style.set_axis_labels(ax, f"Regret after {study.horizon:,} steps")
    return ax


def _crop_to_crossing(curves: pd.DataFrame, crossing: Crossing) -> pd.DataFrame:
    """Return the steps that the two crossing strategies share, or twice the crossing's if that is more."""
    horizons = curves.groupby("strategy").step.max()
    shared_horizon = min(horizons[crossing.strategy], horizons[crossing.overtakes])
    return curves[curves.step <= max(shared_horizon, 2 * crossing.step)]


def _choose_alignment(axis_fraction: float) -> str:
    """Return the alignment that keeps a label at this horizontal position inside the figure."""
    if axis_fraction < 0.35:
        return "left"
    return "right" if axis_fraction > 0.65 else "center"


def _draw_crossing(ax: Axes, curves: pd.DataFrame, crossing: Crossing) -> None:
    """Draw a ring on the crossing, and its label above the plot, where no line can overlap it."""
    curve = curves[curves.strategy == crossing.strategy]
    point = (crossing.step, float(np.interp(crossing.step, curve.step, curve.regret)))
    ax.axvline(crossing.step, color=style.TEXT_COLOR, linewidth=0.8, linestyle=":")
    ax.plot(*point, "o", color=style.TEXT_COLOR, markerfacecolor="none", markersize=9, clip_on=False)
    axis_fraction, _ = ax.transLimits.transform(ax.transScale.transform(point))
    ax.annotate(
        f"Crossing near step {format_approximate_count(crossing.step)}",
        (crossing.step, 1),
        xycoords=ax.get_xaxis_transform(),
        xytext=(0, 3),
        textcoords="offset points",
        horizontalalignment=_choose_alignment(axis_fraction),
        fontweight="bold",
    )


def _set_regret_limits(ax: Axes, regret: pd.Series, *, log_regret: bool) -> None:
    """Fit the vertical axis to the mean curves, so that a wide band cannot flatten them."""
    if regret.empty:
        return
    if log_regret:
        ax.set(yscale="log", ylim=(regret.min(), 3 * regret.max()))
    elif regret.max() > 0:
        ax.set_ylim(1.05 * min(regret.min(), 0), min(ax.get_ylim()[1], 1.5 * regret.max()))


def _draw_bounds(ax: Axes, bounds: pd.DataFrame) -> dict[str, Line2D]:
    """Draw the theoretical curves, and return their legend entries."""
    legend_entries = {}
    for (name, curve), line_style in zip(bounds.groupby("bound", sort=False), ("--", ":"), strict=False):
        [line] = ax.plot(curve.step, curve.regret, line_style, color=style.TEXT_COLOR, linewidth=1.1)
        legend_entries[str(name)] = line
        if ax.get_yscale() == "log":
            ax.set_ylim(top=max(ax.get_ylim()[1], 2 * curve.regret.max()))
    return legend_entries


def regret_curves(
    result: Study | GrowthStudy,
    *,
    log_time: bool = False,
    log_regret: bool = False,
    theory: bool = False,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw mean regret over time with its confidence band, the growth classes, and the main crossing.

    Args:
        result: The result of `simulate`, `study_from_runs` or `regret_growth`.
        log_time: Whether steps are on a logarithmic scale.
        log_regret: Whether regret is on a logarithmic scale.
        theory: Whether to add the Lai-Robbins line and, with `log_regret`, UCB1's bound.
        legend: Whether to add a legend.
        ax: The axes to draw on. By default those of a new figure.
    """
    ax = style.get_axes(ax)
    curves = result.curves
    crossing = result.main_crossing
    if crossing and not log_time:
        curves = _crop_to_crossing(curves, crossing)
    if result.repetitions == 1:
        curves = curves.drop(columns=["low", "high"])
    if log_regret:
        curves = curves[curves.regret > 0]

    marker = "o" if curves.step.nunique() < 2 else ""  # a line of one point would be invisible
    colors = assign_strategy_colors(result)
    legend_entries = style.draw_lines(ax, curves, "step", "regret", "strategy", colors, marker=marker)
    if log_time:
        ax.set_xscale("log")
    _set_regret_limits(ax, curves.regret, log_regret=log_regret)
    if theory:
        bounds = result.bounds
        legend_entries |= _draw_bounds(ax, bounds if log_regret else bounds[bounds.bound != UCB1_BOUND])

    ax.margins(x=0)
    style.set_number_ticks(ax.xaxis)
    style.set_number_ticks(ax.yaxis)
    x_label = "Step (log scale)" if log_time else "Step"
    y_label = "Regret (log scale)" if log_regret else "Regret"
    style.set_axis_labels(ax, x_label, y_label)
    if crossing and not log_regret:
        _draw_crossing(ax, curves, crossing)
    if legend:
        verdicts = result.growth if isinstance(result, Study) else result.summary
        style.add_legend(ax, legend_entries, format_legend_notes(verdicts), has_many_strategies(result))
    return ax


def growth_exponents(result: Study | GrowthStudy, *, ax: Axes | None = None) -> Axes:
    """Draw each strategy's growth exponent, between logarithmic (0) and linear (1)."""
    ax = style.get_axes(ax)
    rows = get_drawn_rows(result)
    style.draw_intervals(
        ax,
        list(rows.strategy),
        rows.exponent,
        rows.exponent_low,
        rows.exponent_high,
        list(rows.strategy.map(assign_strategy_colors(result))),
        abbreviate=has_many_strategies(result),
    )
    left, right = ax.get_xlim()
    ax.set_xlim(min(-0.25, left), max(1.25, right))
    ax.set_xticks([0, 0.5, 1], ["0\nlog", "0.5\nroot", "1\nlinear"])
    style.set_axis_labels(ax, "Growth exponent")
    return ax


def _thin_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """Return runs that are evenly spaced by rank, including each strategy's worst."""
    ranks = runs.groupby("strategy").regret.rank(method="first", ascending=False)
    drawn_ranks = np.linspace(1, ranks.max(), _MAX_DRAWN_RUNS).round()
    return runs[ranks.isin(drawn_ranks)]


def regret_spread(study: Study, *, ax: Axes | None = None) -> Axes:
    """Draw the final regret of single runs and its median. Runs locked on a suboptimal arm are crosses."""
    ax = style.get_axes(ax)
    rows = get_drawn_rows(study)
    runs = _thin_runs(study.runs)
    runs = runs[runs.strategy.isin(rows.strategy)]
    row_indexes = {label: index for index, label in enumerate(rows.strategy)}
    jitter = (runs.repetition * _GOLDEN_RATIO_CONJUGATE % 1 - 0.5) * _JITTER_HEIGHT
    sns.scatterplot(
        runs.assign(row=runs.strategy.map(row_indexes) + jitter, locked=runs.get("locked", False)),
        x="regret",
        y="row",
        hue="strategy",
        style="locked",
        markers={False: "o", True: "X"},
        size="locked",
        sizes={False: 9, True: 30},
        palette=assign_strategy_colors(study),
        alpha=0.55,
        linewidth=0,
        legend=False,
        ax=ax,
    )
    row_centers = np.arange(len(rows))
    ax.vlines(
        rows.regret_median,
        row_centers - _MEDIAN_HALF_HEIGHT,
        row_centers + _MEDIAN_HALF_HEIGHT,
        color="black",
        linewidth=1.4,
    )
    style.set_row_labels(ax, list(rows.strategy), has_many_strategies(study))
    style.set_number_ticks(ax.xaxis)
    style.set_axis_labels(ax, "Regret of a single run")
    return ax
