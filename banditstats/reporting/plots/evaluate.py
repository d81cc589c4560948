"""The plot of a policy evaluation."""

from matplotlib.axes import Axes

from banditstats.offpolicy.evaluation.messages import ESTIMATOR_LABELS
from banditstats.offpolicy.evaluation.result import Evaluation
from banditstats.reporting.plots import style


def policy_value(result: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Plot the three estimates of a policy's value, against the log's mean reward.

    Args:
        result: From `evaluate`. The intervals are grey if a check failed.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    ax = style.get_axes(ax)
    estimates = result.estimates
    labels = [ESTIMATOR_LABELS[estimator] for estimator in estimates.estimator]
    color = style.PALETTE[0] if result.trusted else style.GREY
    colors = [color for _ in labels]
    style.draw_intervals(
        ax, labels, estimates.value, estimates.low, estimates.high, colors, reference=result.logged
    )
    style.set_reward_ticks(ax.xaxis, result.metric.is_binary)
    style.set_axis_labels(ax, result.metric.name)
    return ax
