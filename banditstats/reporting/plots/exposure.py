"""The figure of the effect by time since assignment."""

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from banditstats.analysis.result import Analysis
from banditstats.errors import InputError, validate_choice
from banditstats.reporting.plots import style
from banditstats.reporting.plots.analysis import assign_arm_colors, format_difference_label, get_metric

_MAX_CURVES = 4
_HOURS_PER_DAY = 24
_MIN_DAYS = 2  # a shorter curve is drawn in hours


def exposure_curve(
    result: Analysis, *, metric: str | None = None, arm: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the difference from the control by time since assignment, by default of the leading variants."""
    experiment = result.experiment
    effects = get_metric(result, metric)
    curve = next((curve for curve in experiment.exposure_curves if curve.metric == effects.name), None)
    if curve is None:
        raise InputError(
            f"{effects.name} has no exposure curve. It needs a mean or a ratio of events, and the times of"
            " both the assignments and the events."
        )
    ax = style.get_axes(ax)
    order = dict.fromkeys([experiment.advice.focus_arm, *effects.ranking.display_order.tolist()])
    variants = {experiment.arms[index]: index for index in order if effects.is_variant[index]}
    labels = [validate_choice("arm", arm, variants)] if arm else list(variants)[:_MAX_CURVES]
    ages, unit = curve.ages, "Days" if curve.is_dated else "Steps"
    if curve.is_dated and ages[-1] < _MIN_DAYS:
        ages, unit = ages * _HOURS_PER_DAY, "Hours"
    colors = assign_arm_colors(result)
    lines = {}
    for label in labels:
        estimate, low, high = curve.difference.select(variants[label])
        [lines[label]] = ax.plot(ages, estimate, "o-", color=colors[label], linewidth=2, markersize=4)
        ax.fill_between(ages, low, high, color=colors[label], alpha=0.16, linewidth=0)
    ax.axhline(0, color=style.TEXT_COLOR, linewidth=0.9, linestyle="--")
    ax.set_xlim(left=0)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.set_number_ticks(ax.yaxis, scale=100 if effects.is_proportion else 1)
    style.set_axis_labels(ax, f"{unit} since assignment", format_difference_label(result, effects))
    style.add_legend(ax, lines)
    return ax
