"""The conclusion of an analysis, in words."""

import collections
import math
from collections.abc import Sequence

from banditstats import formatting as fmt
from banditstats.analysis import verdicts
from banditstats.analysis.checks.findings import AmbiguousDirection
from banditstats.analysis.checks.messages import format_check, summarize_check
from banditstats.analysis.checks.relative_loss import UndefinedRelativeLoss
from banditstats.analysis.comparison import Contrast
from banditstats.analysis.messages import noninferiority
from banditstats.analysis.messages.contrast import format_relation, format_sentence, format_subject

_TALLY_LABELS = {
    "variant won": "won by a variant",
    "control won": "won by the control",
    "noninferior": "with the loss ruled out",
    "undecided": "undecided",
    "equivalent": "equivalent",
    "untrustworthy": "untrustworthy",
}


def _format_harm(harm: Contrast) -> str:
    return f"But {fmt.format_arm(harm.arm)} does worse on {harm.metric}, where it is {format_relation(harm)}."


def _format_winner(winner: verdicts.Winner, claim: str) -> str:
    first = winner.contrasts[0]
    opening = f"{format_subject(winner.arm)} {claim}"
    if winner.mean is not None:
        opening += f", at {fmt.format_estimate(*winner.mean, is_rate=first.is_proportion)[0]}"
        if winner.mean_unit and not first.is_proportion:
            opening += f" a {winner.mean_unit}"
    sentences = [f"{opening}."]
    if first.arm == winner.arm:
        sentences.append(f"It is {format_relation(first)}.")
        sentences += [f"It is also {format_relation(contrast)}." for contrast in winner.contrasts[1:]]
    else:
        sentences.append(f"{format_sentence(first)}.")
    return " ".join([*sentences, *map(_format_harm, winner.harms)])


def _format_noninferior(conclusion: verdicts.Noninferior) -> str:
    bound = conclusion.bound
    arms = fmt.format_list(map(fmt.format_arm, [bound.contrast.arm, *conclusion.other_arms]))
    sentences = [
        f"For {arms}, {noninferiority.format_loss(bound)} is ruled out.",
        noninferiority.format_lift(bound),
    ]
    return " ".join([*sentences, *map(_format_harm, conclusion.harms)])


def _format_not_significant(conclusion: verdicts.NotSignificant) -> str:
    sentences = [f"{format_sentence(conclusion.contrast)}, which could be chance."]
    if conclusion.beaten_count:
        sentences.append(
            f"{format_subject(conclusion.leader)} is clearly better than {conclusion.beaten_count} of the"
            f" {conclusion.rival_count} other arms."
        )
    if conclusion.is_overdispersed:
        sentences.append(
            "The gap scatters between periods far more than chance allows, so it takes more periods to"
            " settle."
        )
    elif conclusion.additional_trials:
        sentences.append(
            f"If that gap is real, about {conclusion.additional_trials:,} more trials should settle it."
        )
    elif math.isfinite(conclusion.contrast.difference.low):
        sentences.append("It would take far more data to settle a gap of that size.")
    else:
        sentences.append("Collect more data.")
    return " ".join(sentences)


def _format_low_count_arms(conclusion: verdicts.LowCountArms) -> str:
    others = conclusion.among_others
    if not isinstance(others, verdicts.Winner):
        opening = _format_undecided_reason(others)
    elif (contrast := others.contrasts[0]).arm != others.arm:
        opening = _format_winner(others, f"beats {fmt.format_arm(contrast.arm)}")
    else:
        rivals = "the other arms" if contrast.names_control else fmt.format_arm(contrast.versus)
        opening = _format_winner(others, f"beats {rivals}")
    verb = "has" if len(conclusion.arms) == 1 else "have"
    return (
        f"{opening} But {fmt.format_list(map(fmt.format_arm, conclusion.arms))} {verb} only"
        f" {fmt.format_count(conclusion.trial_count, 'trial')}, too few to compare. If that is a stray label,"
        f" leave it out with labels={{{conclusion.arms[0]!r}: None}}."
    )


def _format_undecided_reason(conclusion: verdicts.Conclusion) -> str:
    match conclusion:
        case verdicts.Deferred(blocking_checks=checks):
            return " ".join(map(summarize_check, checks))
        case verdicts.ArmsWithoutData(arms=arms):
            return f"There are no data for {fmt.format_list(map(fmt.format_arm, arms))}."
        case verdicts.NotComparable(leader=leader, arms=arms):
            return (
                f"{format_subject(leader)} cannot be compared with"
                f" {fmt.format_list(map(fmt.format_arm, arms))}, for lack of rows from the same time. Run"
                " them side by side or, if they took turns in windows of time (a switchback), name the"
                " column of windows with unit."
            )
        case verdicts.TooFewEvents(is_binary=is_binary):
            requirement = "ten successes and ten failures" if is_binary else "ten observations an arm"
            return f"There are too few events to compare the best arms: a verdict needs {requirement}."
        case verdicts.LowCountArms():
            return _format_low_count_arms(conclusion)
        case verdicts.NotSignificant():
            return _format_not_significant(conclusion)
    raise TypeError(conclusion)


def _format_untrustworthy(conclusion: verdicts.Untrustworthy) -> str:
    failures = " ".join(map(format_check, conclusion.failed_checks))
    if all(
        isinstance(check, AmbiguousDirection | UndefinedRelativeLoss) for check in conclusion.failed_checks
    ):
        return failures
    if conclusion.if_fixed is None:
        return f"This experiment cannot be trusted. {failures}"
    return (
        f'This experiment cannot be trusted as it stands. {failures} With split="fixed" the verdict would be:'
        f" {format_verdict(conclusion.if_fixed)}"
    )


def format_verdict(conclusion: verdicts.Conclusion) -> str:
    """Return the text of a verdict."""
    match conclusion:
        case verdicts.Winner(metric=metric, lower_is_better=lower_is_better):
            return _format_winner(
                conclusion, f"wins with the lowest {metric}" if lower_is_better else f"wins on {metric}"
            )
        case verdicts.Equivalent(metric=metric, margin=margin, closest=closest):
            size = (
                f"{fmt.format_number(margin * 100)} points"
                if closest.is_proportion
                else fmt.format_number(margin)
            )
            return (
                f"The arms are equivalent on {metric}: no two differ by as much as {size}."
                f" {format_sentence(closest)}."
            )
        case verdicts.Noninferior():
            return _format_noninferior(conclusion)
        case verdicts.LossNotRuledOut(bound=bound):
            return (
                f"So far {noninferiority.format_loss(bound)} is not ruled out."
                f" {noninferiority.format_lift(bound)} {noninferiority.format_requirement(bound)}"
            )
        case verdicts.Untrustworthy():
            return _format_untrustworthy(conclusion)
        case verdicts.NothingToCompare(metric=metric):
            return f"There is nothing to compare: fewer than two arms have a value of {metric}."
    return f"No winner on {conclusion.metric} yet. {_format_undecided_reason(conclusion)}"


def format_status(conclusion: verdicts.Conclusion, control: str) -> str:
    """Return the status of a conclusion, distinguishing a winning control from a winning variant."""
    if not isinstance(conclusion, verdicts.Winner):
        return conclusion.status
    return "control won" if conclusion.arm == control else "variant won"


def format_tally(experiments: Sequence[tuple[verdicts.Conclusion, str]], alpha: float) -> str:
    """Return the headline of many experiments, from each one's conclusion and control."""
    counts = collections.Counter(format_status(conclusion, control) for conclusion, control in experiments)
    tally = fmt.format_list(
        f"{counts[status]:,} {label}" for status, label in _TALLY_LABELS.items() if counts[status]
    )
    return (
        f"{fmt.format_count(len(experiments), 'experiment')}: {tally}. Each is judged alone, so up to"
        f" {fmt.format_level(alpha)} of those with no real effect show a winner."
    )
