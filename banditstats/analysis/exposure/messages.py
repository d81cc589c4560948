"""The text of the findings on the effect by age."""

import math

from banditstats import formatting as fmt
from banditstats.analysis.checks.messages import format_check
from banditstats.analysis.comparison import Contrast
from banditstats.analysis.exposure import findings
from banditstats.analysis.messages.contrast import format_difference, format_subject

_SECONDS_PER_UNIT = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}


def format_age(age: findings.Age) -> str:
    """Return a length such as '7 days', in the largest unit that divides it."""
    units = _SECONDS_PER_UNIT if age.is_dated else {"step": 1}
    for unit, seconds in units.items():
        if age.length % seconds == 0:
            return fmt.format_count(age.length / seconds, unit)
    return f"{age.length:g} {list(units)[-1]}s"


def _format_lift(contrast: Contrast) -> str:
    has_lift = all(map(math.isfinite, contrast.lift))
    value, interval = fmt.format_lift(*contrast.lift) if has_lift else format_difference(contrast)
    unit = " points" if contrast.is_binary and not has_lift else ""
    return f"{value}{unit} ({interval})"


def _format_split(split: findings.AgeSplit) -> str:
    contrast = split.early
    return (
        f"against {fmt.format_arm(contrast.versus)}, {fmt.format_arm(contrast.arm)} changes {contrast.metric}"
        f" by {_format_lift(split.early)} within {format_age(split.age)} of assignment, and by"
        f" {_format_lift(split.late)} after that."
    )


def _format_speed(split: findings.AgeSplit) -> str:
    return (
        f"{format_subject(split.sooner_arm)} gets its results sooner, and its early lead fades:"
        f" {_format_split(split)}"
    )


def _format_window(window: findings.Age) -> str:
    length = format_age(window)
    return f"The figures therefore count {length} from assignment, on the units observed for that long."


@format_check.register
def _format_fading_effect(check: findings.FadingEffect) -> str:
    return f"The effect fades with time since assignment: {_format_split(check.split)}"


@format_check.register
def _format_growing_effect(check: findings.GrowingEffect) -> str:
    return f"The effect grows with time since assignment: {_format_split(check.split)}"


@format_check.register
def _format_closed_window(check: findings.ClosedWindowUsed) -> str:
    return f"{_format_speed(check.split)} {_format_window(check.window)}"


@format_check.register
def _format_unsettled_effect(check: findings.UnsettledEffect) -> str:
    sentences = [_format_speed(check.split)]
    if check.reason == "recurring":
        sentences = [
            _format_fading_effect(findings.FadingEffect(check.split)),
            "The total may show only novelty or speed, and not a lasting difference.",
        ]
    elif check.window and check.is_window_used:
        sentences += [_format_window(check.window), "The other arm is still catching up at that point."]
    else:
        sentences.append("The total favours the sooner arm, since recent units have had little time.")
    return " ".join([*sentences, "If only a fixed period after assignment matters, name it with window."])
