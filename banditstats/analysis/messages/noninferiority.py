"""A non-inferiority test, in words."""

import math

from banditstats import formatting as fmt
from banditstats.analysis.messages.contrast import format_change, format_sentence, format_subject
from banditstats.analysis.noninferiority import LossBound


def format_margin(margin: float, *, lower_is_better: bool) -> str:
    """Return a phrase such as 'a loss of 2%', or 'a rise of 2%' for a cost."""
    return f"a {'rise' if lower_is_better else 'loss'} of {fmt.format_number(margin, percent=True)}"


def format_loss(bound: LossBound) -> str:
    """Return a phrase such as 'a loss of 2% in clicks'."""
    return f"{format_margin(bound.margin, lower_is_better=bound.lower_is_better)} in {bound.contrast.metric}"


def format_lift(bound: LossBound) -> str:
    """Return a sentence on the arm's lift, which is on the scale of the margin."""
    contrast = bound.contrast
    if not math.isfinite(bound.relative_gain.low):
        return f"{format_sentence(contrast)}."
    value, interval = fmt.format_lift(*contrast.lift)
    return (
        f"{format_subject(contrast.arm)} differs from {fmt.format_arm(contrast.versus)} by {value}"
        f" ({fmt.format_level(contrast.confidence_level)} interval {interval})."
    )


def format_tolerated_change(bound: LossBound) -> str:
    """Return a sentence on an arm that ships, which says whether a loss within the margin is significant."""
    change = f"Against {fmt.format_arm(bound.contrast.versus)} it {format_change(bound.contrast)}"
    if bound.is_worse:
        return f"{change}, which is real but less than you tolerate."
    return format_lift(bound) if bound.relative_gain.low <= 0 else f"{change}."


def format_open_reason(bound: LossBound) -> str:
    """Return a sentence on why the margin is not ruled out."""
    contrast = bound.contrast
    subject = format_subject(contrast.arm)
    gain = bound.relative_gain
    if not math.isfinite(gain.low):
        return (
            f"The mean of {contrast.metric} in {fmt.format_arm(contrast.versus)} is not clearly above 0, so a"
            " change relative to it has no limit."
        )
    if gain.low > -bound.margin:
        return f"{subject} comes close, but not by enough once the number of variants is allowed for."
    worst = fmt.format_number(-float(gain.low), digits=2, percent=True)
    if bound.is_worse:
        return f"{subject} is worse than {fmt.format_arm(contrast.versus)}, possibly by as much as {worst}."
    return f"{subject} could still be as much as {worst} worse than {fmt.format_arm(contrast.versus)}."


def format_requirement(bound: LossBound, duration: str = "") -> str:
    """Return a sentence on the further trials that an open test needs. `duration` follows their number."""
    if bound.projection is None:
        if not math.isfinite(bound.relative_gain.low):
            return "Collect more data."
        return "The change seen is near your limit or beyond it, so more data are unlikely to let it ship."
    assumption = (
        "the arms are in fact equal" if bound.projection.assumes_equal_arms else "the gap seen is real"
    )
    return (
        f"If {assumption}, a decision takes about {bound.projection.additional_trials:,} more"
        f" trials{duration}."
    )
