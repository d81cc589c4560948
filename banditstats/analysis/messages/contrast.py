"""One arm against another, in words."""

import math

import numpy as np

from banditstats import formatting as fmt
from banditstats.analysis.comparison import Contrast


def format_subject(arm: str) -> str:
    """Return an arm's name for the start of a sentence."""
    return arm if fmt.format_arm(arm) == arm else f"Arm {arm}"


def format_difference(contrast: Contrast) -> tuple[str, str]:
    """Return the signed difference and its interval, in points for a rate."""
    return fmt.format_estimate(*contrast.difference, is_rate=contrast.is_proportion, is_difference=True)


def format_change(contrast: Contrast) -> str:
    """Return a phrase such as 'raises clicks by 4.5% (95% interval +1.2% to +7.9%)'."""
    has_lift = np.isfinite(contrast.lift).all()
    value, interval = fmt.format_lift(*contrast.lift) if has_lift else format_difference(contrast)
    size = value.lstrip("+−")
    if contrast.is_proportion and not has_lift:
        size += " points"
    verb = "raises" if contrast.difference.estimate > 0 else "lowers"
    return (
        f"{verb} {contrast.metric} by {size} ({fmt.format_level(contrast.confidence_level)} interval"
        f" {interval})"
    )


def format_relation(contrast: Contrast) -> str:
    """Return a phrase such as '0.82 points (4.5%) above B (95% interval +0.31 to +1.33)'."""
    value, interval = format_difference(contrast)
    size = value.lstrip("+−")
    if contrast.is_proportion:
        size += " point" if size == "1" else " points"
    if abs(contrast.lift.estimate) > 0:
        size += f" ({fmt.format_lift(*contrast.lift)[0].lstrip('+−')})"
    direction = "above" if contrast.difference.estimate > 0 else "below"
    relation = "level with" if value == "0" else f"{size} {direction}"
    role = "the control, " if contrast.names_control else ""
    uncertainty = "too few data for an interval"
    if math.isfinite(contrast.difference.low):
        uncertainty = f"{fmt.format_level(contrast.confidence_level)} interval {interval}"
    return f"{relation} {role}{fmt.format_arm(contrast.versus)} ({uncertainty})"


def format_clause(contrast: Contrast) -> str:
    """Return the contrast for the middle of a sentence."""
    return f"{fmt.format_arm(contrast.arm)} is {format_relation(contrast)}"


def format_sentence(contrast: Contrast) -> str:
    """Return the contrast for the start of a sentence, with no full stop."""
    return f"{format_subject(contrast.arm)} is {format_relation(contrast)}"
