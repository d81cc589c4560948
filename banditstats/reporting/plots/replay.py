"""The plots of a replay."""

from matplotlib.axes import Axes

from banditstats.offpolicy.replaying.result import Replay
from banditstats.reporting.plots import style

_HIDDEN_STEP_PROPORTION = 0.02  # the mean of the first few steps is noisy, and would set the axis limits


def _assign_strategy_colors(result: Replay) -> dict[str, str]:
    labels = [estimate.strategy for estimate in result.strategy_estimates]
    return style.assign_colors(labels, [estimate.strategy for estimate in result.ranked_estimates])


def replay_rewards(result: Replay, *, ax: Axes | None = None) -> Axes:
    """Plot each strategy's mean reward with its interval, against the log's own over as many trials.

    Args:
        result: From `replay`.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    ax = style.get_axes(ax)
    labels = [estimate.strategy for estimate in result.ranked_estimates]
    ranked = result.summary.set_index("strategy").loc[labels]
    color_by_label = _assign_strategy_colors(result)
    colors = [color_by_label[label] for label in labels]
    style.draw_intervals(
        ax, labels, ranked.mean_reward, ranked.low, ranked.high, colors, reference=result.logged_run
    )
    style.set_reward_ticks(ax.xaxis, result.metric.is_binary)
    style.set_axis_labels(ax, result.metric.name)
    return ax


def learning_curves(result: Replay, *, ax: Axes | None = None) -> Axes:
    """Plot each strategy's cumulative mean reward against the number of matched rows.

    Args:
        result: From `replay`.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    ax = style.get_axes(ax)
    curves = result.curves
    visible_curves = curves[curves.step >= _HIDDEN_STEP_PROPORTION * curves.step.max()]
    legend_entries = style.draw_lines(
        ax, visible_curves, "step", "mean_reward", "strategy", _assign_strategy_colors(result)
    )
    legend_entries["The log, over as many trials"] = ax.axhline(
        result.logged_run, color=style.TEXT_COLOR, linewidth=0.9, linestyle="--"
    )
    style.set_number_ticks(ax.xaxis)
    style.set_reward_ticks(ax.yaxis, result.metric.is_binary)
    style.set_axis_labels(ax, "Rows matched", f"Average {result.metric.name} so far")
    style.add_legend(ax, legend_entries)
    return ax
