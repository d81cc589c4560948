"""Figures of a study's rewards, and of its allocation to arms."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from banditstats.errors import InputError
from banditstats.reporting.plots import style
from banditstats.reporting.plots.simulation.strategies import (
    assign_strategy_colors,
    get_drawn_rows,
    has_many_strategies,
)
from banditstats.simulation.study import Study

FIRST_AVERAGED_STEP = 10  # earlier averages are noisy, and would dominate the vertical axis


def _validate_column(table: pd.DataFrame, column_name: str, required_data: str) -> None:
    if table.empty or column_name not in table:
        raise InputError(f"This figure needs {required_data} at each step, which these runs do not have.")


def _has_rate_rewards(study: Study) -> bool:
    return study.config.reward_support == (0, 1)


def average_reward(study: Study, *, ax: Axes | None = None) -> Axes:
    """Draw the average reward up to each step, and that of the best arm."""
    ax = style.get_axes(ax)
    _validate_column(study.rewards, "reward", "the rewards")
    is_late_enough = study.rewards.step >= min(FIRST_AVERAGED_STEP, study.horizon)
    rewards = study.rewards[is_late_enough].drop(columns=["low", "high"])
    legend_entries = style.draw_lines(
        ax, rewards, "step", "reward", "strategy", assign_strategy_colors(study)
    )
    if benchmark := study.benchmark:
        is_drawn = study.steps >= rewards.step.min()
        best_rewards = benchmark.average_rewards[is_drawn]
        [line] = ax.plot(
            study.steps[is_drawn], best_rewards, color=style.TEXT_COLOR, linewidth=0.9, linestyle="--"
        )
        legend_entries["Best arm" if benchmark.is_single_arm else "Best arm of each step"] = line
    ax.set_xscale("log")
    ax.margins(x=0)
    style.set_number_ticks(ax.xaxis)
    style.set_reward_ticks(ax.yaxis, _has_rate_rewards(study))
    style.set_axis_labels(ax, "Step (log scale)", "Average reward so far")
    style.add_legend(ax, legend_entries, abbreviate=has_many_strategies(study))
    return ax


def _draw_recent_values(ax: Axes, study: Study, column_name: str, *, y_label: str, is_rate: bool) -> None:
    _validate_column(study.rewards, column_name, "the arms and rewards")
    values = study.rewards[["strategy", "step", column_name]]
    colors = assign_strategy_colors(study)
    legend_entries = style.draw_lines(ax, values, "step", column_name, "strategy", colors)
    style.add_legend(ax, legend_entries, abbreviate=has_many_strategies(study))
    ax.margins(x=0)
    style.set_number_ticks(ax.xaxis)
    style.set_reward_ticks(ax.yaxis, is_rate)
    style.set_axis_labels(ax, "Step", y_label)


def recent_reward(study: Study, *, ax: Axes | None = None) -> Axes:
    """Draw the average reward between consecutive checkpoints."""
    ax = style.get_axes(ax)
    _draw_recent_values(
        ax, study, "recent_reward", y_label="Average reward", is_rate=_has_rate_rewards(study)
    )
    return ax


def recent_best_share(study: Study, *, ax: Axes | None = None) -> Axes:
    """Draw the best arm's proportion of the plays between consecutive checkpoints."""
    ax = style.get_axes(ax)
    _draw_recent_values(ax, study, "recent_best_share", y_label="Plays of the best arm", is_rate=True)
    ax.set_ylim(0, 1.02)
    return ax


def allocation(study: Study, *, ax: Axes | None = None) -> Axes:
    """Draw each arm's proportion of each strategy's plays."""
    ax = style.get_axes(ax)
    _validate_column(study.allocation, "share", "the arms played")
    labels = list(get_drawn_rows(study).strategy)
    final_allocation = study.allocation[study.allocation.step == study.horizon]
    arms_by_plays = list(final_allocation.groupby("arm").share.sum().sort_values(ascending=False).index)
    arm_colors = style.assign_colors(study.config.arm_labels, arms_by_plays)
    shares, colors = style.pivot_shares(final_allocation, "strategy", arm_colors)
    shares = shares.loc[labels]
    offsets = shares.cumsum(axis=1) - shares
    legend_entries = {}
    for arm, color in zip(shares, colors, strict=True):
        ax.barh(range(len(labels)), shares[arm], left=offsets[arm], color=color, height=0.6, linewidth=0)
        legend_entries[arm] = Patch(color=color)
    ax.set_xlim(0, 1)
    style.set_row_labels(ax, labels, has_many_strategies(study))
    style.set_reward_ticks(ax.xaxis, True)
    style.set_axis_labels(ax, "Share of plays")
    style.add_legend(ax, legend_entries)
    return ax
