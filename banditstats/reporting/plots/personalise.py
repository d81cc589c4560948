"""The plot of a personalisation."""

from matplotlib.axes import Axes

from banditstats import formatting as fmt
from banditstats.errors import InputError
from banditstats.offpolicy.personalisation.result import Personalisation
from banditstats.reporting.plots import style


def personal_gains(result: Personalisation, *, ax: Axes | None = None) -> Axes:
    """Plot the gain of personalising over each single arm, starting with the best arm.

    Args:
        result: From `personalise`.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes.

    Raises:
        InputError: If a check failed, so that there is no gain.
    """
    if not result.trusted:
        raise InputError(f"There is no gain to draw. {result.headline}")
    ax = style.get_axes(ax)
    comparisons = result.comparisons.sort_values("gain", kind="stable").head(style.MAX_ROWS)
    labels = [f"Over {fmt.format_arm(arm)}" for arm in comparisons.arm]
    colors = [style.PALETTE[2] if low > 0 else style.GREY for low in comparisons.low]
    style.draw_intervals(ax, labels, comparisons.gain, comparisons.low, comparisons.high, colors, reference=0)
    objective = result.objective
    axis_label = f"{'Reduction' if objective.minimize else 'Gain'} in {objective.label}"
    if objective.metric.is_binary:
        axis_label += ", in points"
    style.set_number_ticks(ax.xaxis, scale=100 if objective.metric.is_binary else 1)
    style.set_axis_labels(ax, axis_label)
    return ax
