"""Guardrail findings, in words."""

import math
from collections.abc import Sequence

from banditstats import formatting as fmt
from banditstats.analysis.guardrails import BROKEN, GuardrailFinding
from banditstats.analysis.messages.contrast import format_change, format_subject

_MAX_LISTED_METRICS = 3


def _format_direction(finding: GuardrailFinding) -> str:
    return "less is better" if finding.lower_is_better else "more is better"


def _format_change(finding: GuardrailFinding) -> str:
    return f"{format_change(finding.contrast)}, where {_format_direction(finding)}"


def format_possible_harm(finding: GuardrailFinding) -> str:
    """Return the largest loss that the data allow, such as 'a rise of up to 12% in errors'."""
    contrast = finding.contrast
    movement = "rise" if finding.lower_is_better else "fall"
    worst_difference = float(
        contrast.difference.high if finding.lower_is_better else -contrast.difference.low
    )
    if math.isfinite(finding.max_loss):
        size = f"up to {fmt.format_number(max(finding.max_loss, 0), digits=2, percent=True)}"
    elif not math.isfinite(worst_difference):
        size = "any size"
    elif contrast.is_proportion:
        size = f"up to {fmt.format_number(100 * max(worst_difference, 0), digits=2)} points"
    else:
        size = f"up to {fmt.format_number(max(worst_difference, 0), digits=2)}"
    return f"a {movement} of {size} in {contrast.metric}"


def format_violations(findings: Sequence[GuardrailFinding]) -> list[str]:
    """Return one sentence for each violated guardrail, with the arm that violates it most."""
    by_metric: dict[str, list[GuardrailFinding]] = {}
    for finding in findings:
        if finding.state == BROKEN:
            by_metric.setdefault(finding.contrast.metric, []).append(finding)
    sentences = []
    for violations in by_metric.values():
        worst, *others = sorted(violations, key=lambda finding: -abs(finding.contrast.difference.estimate))
        sentence = f"{format_subject(worst.contrast.arm)} breaks a guardrail: it {_format_change(worst)}."
        if others:
            verb = "does" if len(others) == 1 else "do"
            sentence += (
                f" So {verb} {fmt.format_list(fmt.format_arm(finding.contrast.arm) for finding in others)}."
            )
        sentences.append(sentence)
    return sentences


def format_cleared(findings: Sequence[GuardrailFinding]) -> list[str]:
    """Return sentences on the guardrails of an arm that ships: what moved, and what harm remains possible."""
    sentences = []
    unchanged = []
    for finding in findings:
        if not finding.is_significant:
            unchanged.append(finding)
            continue
        is_loss = finding.lower_is_better == (finding.contrast.difference.estimate > 0)
        qualifier = ", but by less than you tolerate" if is_loss else ""
        sentences.append(f"It {_format_change(finding)}{qualifier}.")
    if unchanged:
        names = fmt.format_list((finding.contrast.metric for finding in unchanged), _MAX_LISTED_METRICS)
        # An undefined loss (NaN) is on a metric that is 0 in the control, so any finite one says more.
        worst = max(
            unchanged, key=lambda finding: -math.inf if math.isnan(finding.max_loss) else finding.max_loss
        )
        sentences.append(f"On {names}, no harm detected; {format_possible_harm(worst)} remains possible.")
    return sentences
