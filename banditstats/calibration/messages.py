"""The text of a set of A/A tests."""

import banditstats.analysis.screening.messages  # noqa: F401 (registers the text of its findings)
from banditstats import formatting as fmt
from banditstats.analysis.checks.messages import format_check
from banditstats.calibration.rates import Rate
from banditstats.calibration.summary import AASummary, CopyDesign, NamedRate
from banditstats.results import TextTable

_MIN_REPORTED_FAILURE_RATE = 0.05
_MIN_ASSIGNMENTS = 100  # with fewer, one assignment moves a rate by over a point
_UNIT_DESCRIPTIONS = {
    "row": "reassigns the log's {count} rows",
    "trial": "keeps the log's {count} trials in their arms, and draws their successes at the pooled rate",
    "unit": "reassigns the {count} values of {column}, each with all its rows",
    "episode": "reassigns {count} runs of rows of one {column}, which keep an arm about as long as logged",
    "schedule": "exchanges whole sequences of arms among the {count} values of {column}",
    "time_block": "reassigns the {count} time blocks of the switchback, each with all its rows",
}


def format_true_lift(lift: float) -> str:
    """Return a lift that the user chose, such as +10%."""
    return fmt.format_number(lift, percent=True, signed=True)


def _format_copy_count(summary: AASummary) -> str:
    copy_count = len(summary.results)
    return "1 copy" if copy_count == 1 else f"{copy_count:,} copies"


def _format_range(rate: Rate) -> str:
    if not rate.copy_count:
        return fmt.MISSING
    return f"{fmt.format_proportion(rate.low)} to {fmt.format_proportion(rate.high)}"


def _format_rate(rate: Rate, summary: AASummary) -> str:
    level = fmt.format_level(summary.confidence_level)
    return f"{fmt.format_proportion(rate.estimate)} ({level} interval {_format_range(rate)})"


def _format_calibration(summary: AASummary) -> str:
    rates = summary.rates
    copies = f"{_format_copy_count(summary)} of this log with no true effect"
    if rates.status == "inconclusive" and rates.commonest_failure and rates.coverages[0].copy_count:
        return (
            f"The error rate cannot be measured: {fmt.format_proportion(rates.failed_check.estimate)} of"
            f" {copies} fail a check, and so name no winner. {format_check(rates.commonest_failure)}"
        )
    if rates.status == "inconclusive":
        return f"The error rate cannot be measured: most of {copies} have too few data for an interval."
    winners = f"In {copies}, the analysis named a winner in {_format_rate(rates.false_winner, summary)}."
    target = fmt.format_level(summary.alpha)
    if rates.status == "calibrated":
        caveat = " That does not clear a warning on the log itself." if summary.unresolved_checks else ""
        return f"No sign of too many false winners. {winners} Up to {target} is expected.{caveat}"
    coverage = fmt.format_proportion(rates.coverages[0].estimate)
    return (
        f"Do not trust this analysis on this log. {winners} Its intervals contained the truth in {coverage}."
        f" Those should be at most {target} and at least {fmt.format_level(summary.confidence_level)}."
    )


def format_headline(summary: AASummary) -> str:
    """Return whether the analysis keeps its error rate, and its power if a lift was added."""
    sentences = [_format_calibration(summary)]
    if summary.rates.status == "inconclusive":
        return sentences[0]
    if summary.noninferiority is not None:
        sentences.append(
            f"With a loss of {fmt.format_level(summary.noninferiority)} tolerated, it recommended shipping an"
            f" equally good variant in {_format_rate(summary.rates.ship, summary)}."
        )
    if lifted := summary.lifted:
        sentences.append(
            f"The analysis detected a change of {format_true_lift(lifted.added.lift)} in {summary.metrics[0]}"
            f" in {_format_rate(lifted.rates.power, summary)}."
        )
    return " ".join(sentences)


def _format_rate_row(row: NamedRate, summary: AASummary) -> list[str]:
    of_metric = f" for {row.metric}" if len(summary.metrics) > 1 else ""
    names = {
        "false_winner_rate": "Names a winner",
        "coverage": f"Interval{of_metric} contains the truth",
        "failed_check_rate": "Fails a check",
        "power": "Detects the change",
        "ship_rate": "Recommends shipping",
        "true_winner_rate": f"Names {fmt.format_arm(summary.variant)} the winner",
    }
    targets = {
        "false_winner_rate": f"≤ {fmt.format_level(summary.alpha)}",
        "coverage": f"≥ {fmt.format_level(summary.confidence_level)}",
    }
    return [
        format_true_lift(row.true_lift) if row.true_lift else "none",
        names[row.name],
        fmt.format_proportion(row.rate.estimate),
        _format_range(row.rate),
        targets.get(row.name, ""),
    ]


def format_rate_table(summary: AASummary) -> TextTable:
    """Return every rate with its interval and its target."""
    return TextTable(
        title=f"The analysis of {_format_copy_count(summary)}",
        header=[
            "True effect",
            "Outcome",
            "Copies",
            f"{fmt.format_level(summary.confidence_level)} interval",
            "Target",
        ],
        rows=[_format_rate_row(row, summary) for row in summary.list_rates()],
        note="More repetitions narrow these intervals.",
        text_columns=(0, 1),
    )


def list_warnings(summary: AASummary) -> list[str]:
    """Return the findings that the headline omits."""
    rates = summary.rates
    warnings = []
    if ignored := summary.design.ignored_columns:
        warnings.append(
            f"The copies follow {fmt.format_list(map(repr, ignored))} as the log does, but the options hide"
            " that from their analysis."
        )
    if summary.design.assignment_count < _MIN_ASSIGNMENTS:
        warnings.append(
            f"Warn: the design allows only {summary.design.assignment_count:.0f} assignments, so copies"
            " repeat, and another log of this size may have quite different rates."
        )
    if metrics := [summary.metrics[index] for index in rates.undercovered_metrics if index]:
        warnings.append(f"Warn: the intervals for {fmt.format_list(metrics)} are too narrow.")
    if rates.status == "inconclusive":
        return warnings
    if rates.commonest_failure and rates.failed_check.estimate > _MIN_REPORTED_FAILURE_RATE:
        warnings.append(
            f"Warn: many copies fail a check. For example: {format_check(rates.commonest_failure)}"
        )
    for check in summary.unresolved_checks:
        warnings.append(f"Warn ({check.check}), on the log itself: {format_check(check)}")
    return warnings


def _format_allocation(design: CopyDesign) -> str:
    if design.is_by_propensity:
        return "Arms are drawn with the logged propensities."
    if design.is_within_unit:
        return f"Arms are permuted within each {design.unit_column!r}."
    scope = " as it changed over time" if design.is_by_time else ""
    if design.strata:
        scope += f" within each {fmt.format_list(map(repr, design.strata))}"
    return f"The allocation is the log's own{scope}."


def format_design(summary: AASummary) -> str:
    """Return how the copies were made."""
    design = summary.design
    units = _UNIT_DESCRIPTIONS[design.unit_kind].format(
        count=f"{design.unit_count:,}", column=repr(design.unit_column)
    )
    sentences = [f"Each copy {units}.", _format_allocation(design)]
    if design.equalized_arms:
        arms = fmt.format_list(map(fmt.format_arm, design.equalized_arms))
        sentences.append(f"The logged effect of {arms} on {summary.metrics[0]} was removed first.")
    if summary.lifted:
        sentences.append(f"A second set of copies adds the lift to {fmt.format_arm(summary.variant)}.")
    if summary.lifted and not summary.lifted.added.is_exact:
        sentences.append("It applies before the cap, so coverage is that of the copies without it.")
    return " ".join(sentences)


def list_limits(summary: AASummary) -> list[str]:
    """Return the errors that the copies cannot show."""
    design = summary.design
    limits = ["Copies cannot show a confounder or a cluster that is not in the log, or a fault in logging."]
    if design.is_by_time or design.is_by_propensity:
        limits.append(
            "Their allocation does not react to their rewards, so they omit the bias that a bandit's feedback"
            " causes; simulate_log has it."
        )
    if design.unit_kind == "trial":
        limits.append("Totals hide returning users, so their trials are taken to be independent.")
    if design.unit_kind in ("episode", "schedule", "time_block") or design.is_within_unit:
        limits.append("They have no carry-over from one arm to the next.")
    if summary.is_monitored:
        limits.append("Each is analysed once, at its end, so the rate over all looks is higher.")
    return limits
