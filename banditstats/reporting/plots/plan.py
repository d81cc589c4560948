"""The plots of a plan."""

from matplotlib.axes import Axes

from banditstats.planning.result import Plan
from banditstats.reporting.plots import style

_PROBABILITY_LIMITS = (0, 1.02)  # the margin keeps a line at 100% inside the axes


def power_curve(result: Plan, *, ax: Axes | None = None) -> Axes:
    """Plot the fixed test's power against its sample size, and mark the planned size.

    Args:
        result: From `plan`.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    ax = style.get_axes(ax)
    curve = result.curve.assign(line="power")
    style.draw_lines(ax, curve, "sample_size", "power", "line", {"power": style.PALETTE[0]})
    guide_sizes = [0, result.sample_size, result.sample_size]
    guide_powers = [result.power, result.power, 0]
    ax.plot(guide_sizes, guide_powers, "--", color=style.TEXT_COLOR, linewidth=0.9)
    ax.set(xlim=(0, curve.sample_size.max()), ylim=_PROBABILITY_LIMITS)
    style.set_number_ticks(ax.xaxis)
    style.set_reward_ticks(ax.yaxis, True)
    style.set_axis_labels(ax, "Trials an arm", "Power")
    return ax


def design_tradeoff(result: Plan, *, ax: Axes | None = None) -> Axes:
    """Plot each simulated design's regret against its probability of naming the right winner.

    Args:
        result: From `plan`.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    ax = style.get_axes(ax)
    legend_entries = {}
    for outcome, color in zip(result.comparison or (), style.PALETTE, strict=False):
        ax.hlines(outcome.right_winner, outcome.regret_low, outcome.regret_high, color=color, linewidth=2)
        ax.vlines(
            outcome.regret, outcome.right_winner_low, outcome.right_winner_high, color=color, linewidth=2
        )
        [marker] = ax.plot(outcome.regret, outcome.right_winner, "o", color=color, markersize=7)
        legend_entries[outcome.design] = marker
    _, max_regret = ax.get_xlim()
    ax.set(xlim=(0, 1.1 * max_regret), ylim=_PROBABILITY_LIMITS)
    style.set_number_ticks(ax.xaxis)
    style.set_reward_ticks(ax.yaxis, True)
    style.set_axis_labels(ax, "Regret, in successes", "Right winner named")
    style.add_legend(ax, legend_entries)
    return ax
