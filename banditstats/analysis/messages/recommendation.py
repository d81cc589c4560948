"""What to do and what it is worth, in words for a reader who is no statistician."""

import math

import numpy as np

from banditstats import formatting as fmt
from banditstats.analysis.checks.messages import summarize_check
from banditstats.analysis.experiment import ExperimentResult
from banditstats.analysis.guardrails import OPEN, GuardrailFinding
from banditstats.analysis.messages import noninferiority
from banditstats.analysis.messages.contrast import format_change, format_subject
from banditstats.analysis.messages.guardrails import format_cleared, format_possible_harm, format_violations
from banditstats.analysis.messages.verdict import format_verdict
from banditstats.analysis.recommendation import Action, Advice, PowerProjection
from banditstats.analysis.verdicts import Conclusion, Deferred, Equivalent, Noninferior, Winner

ACTION_LABELS: dict[Action, str] = {
    "ship": "Ship",
    "keep": "Do not ship",
    "continue": "Keep running",
    "stop": "Stop",
    "fix": "Fix first",
}
_CONVINCING_PROBABILITY = 0.9  # a probability of beating the control that a reader would take for a win


def _get_focus_findings(advice: Advice) -> list[GuardrailFinding]:
    return [finding for finding in advice.guardrails if finding.contrast.arm == advice.contrast.arm]


def _format_ship(advice: Advice, conclusion: Conclusion) -> list[str]:
    contrast = advice.contrast
    arm = fmt.format_arm(contrast.arm)
    guardrails = _get_focus_findings(advice)
    sentences = [f"Ship {arm}. Against {fmt.format_arm(contrast.versus)} it {format_change(contrast)}."]
    if bound := advice.loss_bound:
        sentences = [
            f"Ship {arm}: {noninferiority.format_loss(bound)} is ruled out.",
            noninferiority.format_tolerated_change(bound),
        ]
    sentences += format_cleared(guardrails)
    if isinstance(conclusion, Winner | Noninferior):
        guardrail_names = {finding.contrast.metric for finding in guardrails}
        harms = [
            harm
            for harm in conclusion.harms
            if harm.arm == contrast.arm and harm.metric not in guardrail_names
        ]
        sentences += [f"Note that it {format_change(harm)}." for harm in harms]
    if advice.tied_arms:
        tied_arms = fmt.format_list(map(format_subject, advice.tied_arms))
        sentences.append(f"{tied_arms} may be as good, but {arm} is the best guess.")
    if isinstance(conclusion, Equivalent):
        sentences.append("The gain is smaller than your margin.")
    return sentences


def _format_goal_met(advice: Advice) -> str:
    """Return a clause on how the focus arm meets the goal on the first metric."""
    contrast = advice.contrast
    if (bound := advice.loss_bound) and not advice.beats_control:
        return f"For {fmt.format_arm(contrast.arm)}, {noninferiority.format_loss(bound)} is ruled out"
    return f"{format_subject(contrast.arm)} {format_change(contrast)}"


def _format_keep(advice: Advice) -> list[str]:
    contrast = advice.contrast
    sentences = [f"Keep {fmt.format_arm(contrast.versus)}."]
    if advice.is_focus_violating:
        if advice.meets_goal:
            sentences.append(f"{_format_goal_met(advice)}, but it cannot ship.")
        return sentences
    change = format_change(contrast)
    if advice.loss_bound:
        change += (
            f", more than the {fmt.format_number(advice.loss_bound.margin, percent=True)} that you tolerate"
        )
    if advice.arm_count == 2:
        sentences.append(f"{format_subject(contrast.arm)} {change}.")
    else:
        sentences.append(f"No variant can ship: {fmt.format_arm(contrast.arm)} {change}.")
    return sentences


def _format_undecided(advice: Advice, conclusion: Conclusion) -> list[str]:
    contrast = advice.contrast
    control = fmt.format_arm(contrast.versus)
    bound = advice.loss_bound
    if isinstance(conclusion, Equivalent):
        opening = (
            f"Stop the test, and choose on other grounds: no two arms differ on {contrast.metric} by as much"
            " as your margin."
        )
        if bound is None:
            return [opening]
    elif advice.action == "continue":
        opening = "Keep the test running."
    else:
        opening = f"Stop the test and stay with {control}: it has reached its planned size."
    if isinstance(conclusion, Deferred):  # `stated_checks` give the reason
        return [opening]
    open_findings = [finding for finding in _get_focus_findings(advice) if finding.state == OPEN]
    if advice.meets_goal and open_findings:
        harms = fmt.format_list(map(format_possible_harm, open_findings))
        reason = f"{_format_goal_met(advice)}, but the data do not rule out {harms}."
    elif bound:
        loss = noninferiority.format_loss(bound)
        reason = f"The data do not rule out {loss}. {noninferiority.format_open_reason(bound)}"
    elif isinstance(conclusion, Winner) and conclusion.arm == contrast.arm:
        reason = (
            f"{format_subject(conclusion.arm)} leads every other arm on {contrast.metric}, but not by enough"
            " once the number of variants is allowed for."
        )
    else:
        variants = "variant that keeps to the guardrails" if advice.has_violation else "variant"
        suffix = " yet." if advice.action == "continue" else "."
        reason = f"No {variants} is clearly better than {control} on {contrast.metric}{suffix}"
    return [opening, reason]


def format_recommendation(advice: Advice, conclusion: Conclusion) -> str:
    """Return the recommendation, which names every violated guardrail whatever its action."""
    match advice.action:
        case "fix":
            sentences = ["Do not decide on these data.", format_verdict(conclusion)]
        case "ship":
            sentences = _format_ship(advice, conclusion)
        case "keep":
            sentences = _format_keep(advice)
        case _:
            sentences = _format_undecided(advice, conclusion)
    sentences += format_violations(advice.guardrails)
    if advice.action != "fix":
        sentences += map(summarize_check, advice.stated_checks)
    return " ".join(sentences)


def format_impact(experiment: ExperimentResult) -> str:
    """Return the focus arm's difference over all the traffic seen, or an empty string."""
    if experiment.impact is None or experiment.advice.action == "fix":
        return ""
    contrast = experiment.advice.contrast
    first = experiment.metrics[0]
    value, interval = fmt.format_estimate(*experiment.impact, is_difference=True)
    trials = fmt.format_count(first.sample_sizes.sum(), "unit" if first.is_per_unit else "trial")
    unit = f"successes on {contrast.metric}" if contrast.is_binary else f"in {contrast.metric}"
    return (
        f"Over the {trials} seen, {fmt.format_arm(contrast.arm)} in place of"
        f" {fmt.format_arm(contrast.versus)} comes to about {value} {unit} (from {interval})."
    )


def _format_duration(power: PowerProjection) -> str:
    if not power.additional_days:
        return ""
    return f", or {fmt.format_count(math.ceil(power.additional_days), 'day')} at this rate"


def _format_detectable_effect(experiment: ExperimentResult, power: PowerProjection) -> str:
    if bound := experiment.advice.loss_bound:
        if not math.isfinite(bound.detectable_loss):
            return ""
        size = fmt.format_number(bound.detectable_loss, digits=2, percent=True)
        return f"So far the test could reliably rule out only a change of {size} or more."
    size = fmt.format_number(power.minimum_detectable_effect, digits=2)
    if experiment.metrics[0].is_binary:
        size = f"{fmt.format_number(100 * power.minimum_detectable_effect, digits=2)} points"
    if power.minimum_detectable_lift > 0:
        size = f"{fmt.format_number(power.minimum_detectable_lift, digits=2, percent=True)} ({size})"
    return f"So far the test could reliably detect only a change of {size} or more."


def _format_requirement(experiment: ExperimentResult, power: PowerProjection) -> str:
    duration = _format_duration(power)
    if experiment.settings.planned_size and power.additional_trials:
        return f"The plan has {power.additional_trials:,} more trials{duration}."
    if bound := experiment.advice.loss_bound:
        return noninferiority.format_requirement(bound, duration)
    if not power.additional_trials:
        return "A gap as small as the one seen would take far more data to settle."
    return (
        f"If the gap seen is real, settling it takes about {power.additional_trials:,} more trials{duration}."
    )


def format_power(experiment: ExperimentResult) -> str:
    """Return the minimum detectable effect and the trials that an undecided experiment needs, if any."""
    power = experiment.power
    if power is None:
        return ""
    text = _format_detectable_effect(experiment, power)
    if experiment.advice.action != "continue":
        return text
    return f"{text} {_format_requirement(experiment, power)}".lstrip()


def _format_misleading_probability(experiment: ExperimentResult) -> str:
    first = experiment.metrics[0]
    certainty = np.nan_to_num(np.abs(first.prob_beat - 0.5)) * ~first.ranking.is_low_count_arm
    arm = int(certainty.argmax())
    if experiment.advice.beats_control or certainty[arm] < _CONVINCING_PROBABILITY - 0.5:
        return ""
    corrections = []
    if len(experiment.arms) > 2:
        corrections.append(f"{len(experiment.arms) - 1} variants")
    if experiment.settings.monitoring:
        corrections.append("repeated looks")
    qualifier = f", allowing for {fmt.format_list(corrections)}" if corrections else ""
    return (
        f"{format_subject(experiment.arms[arm])} has a chance of"
        f" {fmt.format_probability(first.prob_beat[arm])} to beat the control, but figures that far from 50%"
        f" often arise by luck alone. A decision needs an interval that excludes 0{qualifier}."
    )


def format_posterior_caveats(experiment: ExperimentResult) -> str:
    """Return why a posterior probability that seems to contradict the recommendation does not."""
    advice = experiment.advice
    first = experiment.metrics[0]
    if advice.loss_bound and advice.action != "fix" and not advice.beats_control:
        return (
            "The chance to beat the control does not decide here: a loss that you tolerate is enough to ship."
        )
    if advice.action in ("continue", "stop"):
        return _format_misleading_probability(experiment)
    if advice.action != "ship":
        return ""
    sentences = []
    if first.prob_beat[advice.focus_arm] < _CONVINCING_PROBABILITY:
        sentences.append(
            "The chance to beat the control is lower than the interval suggests, because of the prior."
        )
    likeliest_best = int(np.argmax(first.ranking.prob_best * ~first.ranking.is_low_count_arm))
    if likeliest_best != advice.focus_arm:
        sentences.append(
            f"{format_subject(experiment.arms[likeliest_best])} is likelier to be best on {first.name}, but"
            " has not cleared both the control and the guardrails."
        )
    return " ".join(sentences)


def format_shrunk_lift(experiment: ExperimentResult) -> str:
    """Return the lift to expect under `lift_prior`, or an empty string without one."""
    shrunk = experiment.shrunk_lift
    if experiment.advice.action == "fix" or shrunk is None or not np.isfinite(shrunk.estimate):
        return ""
    value, interval = fmt.format_lift(*shrunk)
    return (
        f"Given your past tests, expect a lift of about {value} ({interval}), since a measured lift is"
        " partly luck. That sizes the gain, and does not change the decision."
    )
