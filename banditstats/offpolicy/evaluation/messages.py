"""The text of a policy evaluation: its findings, headline and table."""

import functools
from collections.abc import Mapping, Sequence

from banditstats import formatting as fmt
from banditstats.analysis.checks.findings import Check
from banditstats.analysis.checks.messages import format_check
from banditstats.errors import format_quoted_list
from banditstats.offpolicy.evaluation import findings
from banditstats.offpolicy.metric_format import MetricFormat
from banditstats.results import TextTable
from banditstats.stats.intervals import Interval
from banditstats.stats.propensities import format_weight_sum_mismatch

ESTIMATOR_LABELS = {"ipw": "Inverse propensity", "snipw": "Self-normalised", "dr": "Doubly robust"}

_MAX_LISTED_ARMS = 6
_MIN_REPORTED_VARIANCE_REDUCTION = 0.01


@functools.singledispatch
def format_finding(finding: Check) -> str:
    """Return the message of a finding of `evaluate`, or of one that it shares with `analyze`."""
    return format_check(finding)


def _format_weights(weights: findings.WeightSummary) -> str:
    return (
        f"the effective sample size is {weights.effective_sample_size:,.0f} of"
        f" {fmt.format_count(weights.trial_count, 'trial')}, and the largest weight is"
        f" {fmt.format_number(weights.max_weight)}"
    )


@format_finding.register
def _format_overlap_ok(finding: findings.OverlapOk) -> str:
    return f"The log covers the policy: {_format_weights(finding.weights)}."


@format_finding.register
def _format_low_effective_sample_size(finding: findings.LowEffectiveSampleSize) -> str:
    return (
        f"The estimate depends on too few rows: {_format_weights(finding.weights)}. Log more traffic for the"
        " arms that the policy plays."
    )


@format_finding.register
def _format_positivity_violation(finding: findings.PositivityViolation) -> str:
    return (
        f"The policy plays {format_quoted_list(finding.unplayed_arms)}, which the log never did (it has"
        f" {format_quoted_list(finding.played_arms, _MAX_LISTED_ARMS)}). Log trials of every arm that the"
        " policy plays, or change the policy."
    )


@format_finding.register
def _format_policy_weight_mismatch(finding: findings.PolicyWeightMismatch) -> str:
    return f"{format_weight_sum_mismatch(finding.mismatch, arm=None)} Log a randomized strategy with a floor."


@format_finding.register
def _format_context_model_ok(finding: findings.ContextModelOk) -> str:
    effect = "does not lower"
    if finding.variance_reduction >= _MIN_REPORTED_VARIANCE_REDUCTION:
        effect = f"removes {finding.variance_reduction:.0%} of"
    columns = fmt.format_list(finding.columns)
    return f"A reward model on {columns} {effect} the doubly robust estimate's variance."


@format_finding.register
def _format_context_model_shift(finding: findings.ContextModelShift) -> str:
    return (
        f"The reward model on {fmt.format_list(finding.columns)} shifts the estimate by more than sampling"
        " error, so a column was recorded after assignment, or the propensities are incorrect. Pass as"
        " context only columns that were known before assignment."
    )


def format_failure_headline(policy_description: str, failures: Sequence[Check]) -> str:
    """Return the headline of an evaluation that failed a check. It gives no estimate."""
    reasons = " ".join(map(format_finding, failures))
    return f"This log cannot say what {policy_description} would earn. {reasons}"


def format_headline(
    policy_description: str, value: Interval, logged_mean: float, metric: MetricFormat
) -> str:
    """Return the policy's value beside the log's own mean reward."""
    estimate, limits = metric.format_estimate(*value)
    return (
        f"On {metric.name}, {policy_description} would have earned {estimate} a trial"
        f" ({metric.interval_label} {limits}). The log itself earned {metric.format_mean(logged_mean)}."
    )


def build_estimate_table(
    intervals: Mapping[str, Interval], metric: MetricFormat, *, is_trusted: bool
) -> TextTable:
    """Return a row for each estimator."""
    return TextTable(
        title="Estimates" if is_trusted else "Estimates (not to be relied on)",
        header=["Estimator", "Value", metric.interval_label],
        rows=[
            [ESTIMATOR_LABELS[estimator], *metric.format_estimate(*interval)]
            for estimator, interval in intervals.items()
        ],
        note=(
            "The headline is the doubly robust estimate. Estimators that disagree are a sign of poor overlap."
        ),
    )
