"""The text of a replay: its findings, headline and table."""

import functools
from collections.abc import Sequence

from banditstats import formatting as fmt
from banditstats.analysis.checks.findings import Check
from banditstats.analysis.checks.messages import format_check
from banditstats.offpolicy.metric_format import MetricFormat
from banditstats.offpolicy.replaying import findings
from banditstats.offpolicy.replaying.estimation import StrategyEstimate
from banditstats.results import TextTable


@functools.singledispatch
def format_finding(finding: Check) -> str:
    """Return the message of a finding of `replay`, or of one that it shares with `analyze`."""
    return format_check(finding)


@format_finding.register
def _format_match_count(finding: findings.EnoughMatches) -> str:
    return (
        f"About {finding.matched_count:,.0f} of {finding.trial_count:,} trials match, at a rejection level of"
        f" {fmt.format_number(finding.rejection_level, digits=2)}."
    )


@format_finding.register
def _format_too_few_matches(finding: findings.TooFewMatches) -> str:
    return (
        f"{_format_match_count(finding)} Log more rows, or a strategy with a higher floor. A higher"
        " rejection_level may match more."
    )


@format_finding.register
def _format_truncation_bias(finding: findings.TruncationBias) -> str:
    return (
        "The estimates may be biased: the propensity is below the rejection level in"
        f" {fmt.format_count(finding.row_count, 'trial')}, and {fmt.format_arm(finding.arm)} has"
        f" {fmt.format_proportion(finding.accepted_ratio)} of the rows that it should. Times and visitors for"
        " which an arm was rare are underrepresented, which matters if their rewards differ. A"
        " rejection_level below the smallest propensity,"
        f" {fmt.format_number(finding.min_propensity, digits=2)}, avoids that."
    )


def format_failure_headline(failures: Sequence[Check]) -> str:
    """Return the headline of a replay that failed a check. It gives no estimate."""
    is_too_short = all(failure.check == "overlap" for failure in failures)
    opening = (
        "This log has too few usable rows to replay." if is_too_short else "This log cannot be replayed."
    )
    return " ".join([opening, *map(format_finding, failures)])


def format_best_strategy(
    ranked_estimates: Sequence[StrategyEstimate], overlapping_strategies: Sequence[str], metric: MetricFormat
) -> str:
    """Return the mean reward of the first of `ranked_estimates`, and the strategies that may equal it."""
    best = ranked_estimates[0]
    mean, limits = metric.format_estimate(best.mean_reward, best.low, best.high)
    earnings = f"the most: {mean}" if len(ranked_estimates) > 1 else mean
    text = (
        f"On {metric.name}, {best.strategy} would have earned {earnings} a trial over {best.matched:,.0f}"
        f" trials ({metric.interval_label} {limits})."
    )
    if overlapping_strategies:
        text += f" Its interval overlaps that of {fmt.format_list(overlapping_strategies)}."
    return text


def format_log_baseline(
    *, length: int, early_mean: float, trial_count: int, overall_mean: float, metric: MetricFormat
) -> str:
    """Return the value of the log's first `length` choices, and the mean reward of all its trials."""
    return (
        f"The log's own first {length:,} choices were worth {metric.format_mean(early_mean)} a trial, and all"
        f" {trial_count:,} earned {metric.format_mean(overall_mean)}."
    )


def build_strategy_table(estimates: Sequence[StrategyEstimate], metric: MetricFormat) -> TextTable:
    """Return a row for each strategy."""
    rows = [
        [
            estimate.strategy,
            *metric.format_estimate(estimate.mean_reward, estimate.low, estimate.high),
            f"{estimate.matched:,.0f}",
        ]
        for estimate in estimates
    ]
    return TextTable(
        title="Replay",
        header=["Strategy", "Mean reward", metric.interval_label, "Rows matched"],
        rows=rows,
        note=(
            "A strategy can use only the rows that match its choices, so it has that many trials to learn in."
            " Intervals include the log's own sampling error."
        ),
    )
