"""The findings on other readings of a log, in words for a reader who is no statistician."""

from banditstats import formatting as fmt
from banditstats.analysis.checks.messages import format_check
from banditstats.analysis.messages.contrast import format_clause
from banditstats.analysis.screening import findings
from banditstats.data.reading import Reading

_ACTION_PHRASES = {
    "ship": "shipping {arm}",
    "keep": "keeping {arm}",
    "continue": "no decision yet",
    "stop": "stopping the test",
}


def _format_subject(reading: Reading) -> str:
    return fmt.format_list([*reading.columns, *(["the order of the rows"] if reading.ordered else [])])


def _format_options(reading: Reading, time_column: str | None = None) -> str:
    """Return the keyword arguments that give `reading`, in a log whose inferred time is `time_column`."""
    options = []
    if reading.strata:
        options.append(f"strata={list(reading.strata)!r}")
    if reading.time is not None:
        options.append(f"time={reading.time!r}")
    if reading.ordered:
        options += ["time=False", "ordered=True"] if time_column else ["ordered=True"]
    if reading.cluster is not None:
        options.append(f"unit={reading.cluster!r}")
    return fmt.format_list(options)


def _format_scope(reading: Reading) -> str:
    if reading.cluster is not None:
        return f"With each {reading.cluster} as one unit"
    if reading.ordered and not reading.columns:
        return "Among neighbouring rows"
    position = " and position" if reading.ordered else ""
    return f"Among rows with the same {fmt.format_list(reading.columns)}{position}"


def _format_result(scope: str, result: findings.ReadingResult, *, with_action: bool) -> str:
    text = f"{scope}, on {result.contrast.metric}, {format_clause(result.contrast)}"
    if result.action is None or not with_action:
        return f"{text}."
    action = _ACTION_PHRASES[result.action].format(arm=fmt.format_arm(result.arm))
    return f"{text}, which would mean {action}."


def _format_cause(reading: Reading, subject: str) -> str:
    if reading.cluster is not None:
        return f"Each {reading.cluster} lies in one arm, so its rows may not be independent."
    if reading.ordered and not reading.columns:
        return f"The arms' shares change along the rows, as under a ramp, and the {subject} depends on that."
    return f"The arms differ in {_format_subject(reading)}, and the {subject} depends on that."


def _format_remedy(finding: findings.ReadingsDisagree) -> str:
    """Return the options that settle the question, each with the fact that it asserts."""
    reading = finding.reading
    options = _format_options(reading, finding.time_column)
    columns = fmt.format_list(reading.columns)
    ignore = f"ignore={list(reading.columns)!r}"
    if reading.cluster is not None:
        return f"If arms were assigned independently within each {columns}, pass {ignore}."
    if reading.ordered and not reading.columns:
        return (
            f"If the rows are in time order, pass {options}. Otherwise name the column that holds the time of"
            " assignment with time."
        )
    if finding.alternative is None and not finding.error:
        return (
            f"If arms were chosen by {columns}, choose at random for some visitors and log each row's"
            f" propensity. If it is the arm that changes {columns}, pass {ignore}."
        )
    if reading.time is not None and not reading.strata:
        condition = f"{columns} is the time of assignment"
    else:
        condition = f"{columns} {'was' if len(reading.columns) == 1 else 'were'} known before assignment"
    return f"If {condition}, pass {options}. If it is the arm that changes {columns}, pass {ignore}."


@format_check.register
def _format_readings_disagree(finding: findings.ReadingsDisagree) -> str:
    scope = _format_scope(finding.reading)
    baseline = finding.baseline
    alternative = finding.alternative
    is_same_action = alternative is not None and (alternative.action, alternative.arm) == (
        baseline.action,
        baseline.arm,
    )
    sentences = [
        _format_cause(finding.reading, "estimate" if is_same_action else "result"),
        _format_result("Over all rows", baseline, with_action=not is_same_action),
    ]
    if alternative is not None:
        sentences.append(_format_result(scope, alternative, with_action=not is_same_action))
    elif finding.error:
        sentences.append(f"{scope}, the arms cannot be compared: {finding.error}")
    else:
        sentences.append(f"{scope}, the arms cannot be compared.")
    return " ".join([*sentences, _format_remedy(finding)])


@format_check.register
def _format_same_action(finding: findings.SameAction) -> str:
    options = _format_options(finding.reading)
    return f"Differs between the arms, but the decision does not depend on it (tested with {options})."


@format_check.register
def _format_pairing_not_used(finding: findings.PairingNotUsed) -> str:
    return (
        "Explains part of the reward. If it was known before assignment,"
        f" {_format_options(finding.reading)} may narrow the interval."
    )


@format_check.register
def _format_clustering_not_needed(finding: findings.ClusteringNotNeeded) -> str:
    return "Each value lies in one arm, but its cluster-robust variance is no larger than the one in use."


@format_check.register
def _format_readings_skipped(finding: findings.ReadingsSkipped) -> str:
    return (
        f"Too many columns differ between the arms, so {_format_subject(finding.reading)} could not be"
        " tested. Name those that the arm changes with ignore, and run again."
    )


@format_check.register
def _format_clustering_used(finding: findings.ClusteringUsed) -> str:
    column = finding.reading.cluster
    widening = ""
    if 1 < finding.width_ratio < float("inf"):
        widening = f" That makes the interval {finding.width_ratio:.1f} times as wide."
    return (
        f"Each {column} lies in one arm, and they differ by more than chance, so each is counted as one unit"
        f" (a cluster).{widening} If {column} is only a label given after rows were assigned one by one, pass"
        f" ignore={[column]!r}."
    )


@format_check.register
def _format_pairing_used(finding: findings.PairingUsed) -> str:
    columns = fmt.format_list(finding.reading.columns)
    return f"Each {columns} has every arm, so the arms are compared within it, as paired data."


def format_finding(finding: findings.ReadingFinding) -> str:
    """Return the message of `finding`."""
    return format_check(finding)
