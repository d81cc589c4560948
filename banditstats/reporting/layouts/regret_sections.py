"""The sections that the reports of a study, a sweep and a growth study share."""

import textwrap
from collections.abc import Mapping
from typing import Any

from banditstats import formatting as fmt
from banditstats.reporting.blocks import Block, Facts, Figure
from banditstats.reporting.plots.simulation.regret import growth_exponents, regret_curves
from banditstats.reporting.plots.simulation.strategies import has_many_strategies
from banditstats.simulation.growth import GrowthStudy
from banditstats.simulation.messages.growth import format_crossing
from banditstats.simulation.study import Study
from banditstats.simulation.theory import LAI_ROBBINS_LINE, UCB1_BOUND

_MAX_ENVIRONMENT_LENGTH = 130  # characters
_MIN_LOG_TIME_RATIO = 10  # of the last step to the first, for a figure on logarithmic time


def format_subtitle(settings: Mapping[str, Any]) -> str:
    """Return the environment, the size of the study, and the options that are not at their defaults."""
    parts = [textwrap.shorten(settings["environment"], _MAX_ENVIRONMENT_LENGTH, placeholder=" …")]
    if "horizon" in settings:
        parts.append(fmt.format_count(settings["horizon"], "step"))
    parts.append(fmt.format_count(settings["repetitions"], "repetition"))
    if settings["batch"] != 1:
        parts.append(f"batch {settings['batch']:,}")
    if settings["delay"] != 0:
        parts.append(f"delay {settings['delay']:,}")
    if settings["ties"] == "first":
        parts.append("ties to the first arm")
    return " · ".join(parts)


def format_method(*, is_paired: bool) -> str:
    """Return the paragraph on how strategies are compared, and on intervals and growth."""
    if is_paired:
        comparison = (
            "Every strategy meets the same random rewards in each repetition, and is compared with the others"
            " repetition by repetition."
        )
    else:
        comparison = (
            "The runs were simulated elsewhere, so those of different strategies are compared as independent."
        )
    return (
        f"{comparison} Intervals are the wider of the t and bootstrap-t intervals, and a band holds for its"
        " whole curve at once. Where runs can lock on a wrong arm, intervals also allow for a lock-in that no"
        " run met. Growth is judged on the regret added in five windows of steps, each twice as long as the"
        " last."
    )


def build_curve_figures(result: Study | GrowthStudy) -> list[Block]:
    """Return the figures of regret on linear and on logarithmic time."""
    linear_caption = (
        "Regret is the reward lost so far against the best arm. A line that stays straight keeps paying;"
        " one that flattens has learned."
    )
    if result.main_crossing and len(result.summary) > 2:
        linear_caption += f" At the ring, {format_crossing(result.main_crossing)}"
    figures: list[Block] = [Figure(regret_curves, result, linear_caption)]
    if result.curves.step.max() >= _MIN_LOG_TIME_RATIO * result.curves.step.min():
        log_caption = (
            "The same lines on logarithmic time: logarithmic regret ends straight, and linear regret shoots"
            " up."
        )
        options = {"log_time": True, "legend": not has_many_strategies(result)}
        figures.append(Figure(regret_curves, result, log_caption, options))
    return figures


def build_outlook_blocks(result: Study | GrowthStudy) -> list[Block]:
    """Return the paragraphs on undetermined verdicts, one per block, so that a page can end between them."""
    return [Facts([(title, "", text)]) for title, text in result.outlook.items()]


def build_growth_figures(result: Study | GrowthStudy) -> list[Block]:
    """Return the figures of the exponents and of regret on log-log axes, if any exponent was fitted."""
    if result.summary.exponent.isna().all():
        return []
    exponent_caption = (
        "Near 1, regret grows in step with traffic; near 0, each doubling of traffic costs the same."
    )
    curve_caption = (
        "Both scales are logarithmic: linear regret is a straight diagonal, and logarithmic regret bends"
        " toward level."
    )
    bound_names = set(result.bounds.bound)
    if LAI_ROBBINS_LINE in bound_names:
        curve_caption += (
            " The Lai-Robbins line is a lower bound only in the limit, so good strategies can lie below it."
        )
    if UCB1_BOUND in bound_names:
        curve_caption += " UCB1's bound is a guarantee, and a loose one."
    return [
        Figure(growth_exponents, result, exponent_caption),
        Figure(regret_curves, result, curve_caption, {"log_time": True, "log_regret": True, "theory": True}),
    ]
