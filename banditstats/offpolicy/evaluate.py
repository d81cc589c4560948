"""`evaluate`: the value of a fixed policy on a logged experiment."""

import functools
from concurrent.futures import Executor
from typing import NamedTuple, Unpack

import numpy as np

from banditstats.analysis.checks.data_quality import check_missing_data
from banditstats.analysis.checks.findings import Check
from banditstats.analysis.screening.column_report import merge_checks
from banditstats.analysis.settings import Split
from banditstats.analysis.single_metric import MetricKeywords
from banditstats.analysis.summary import LogSummary
from banditstats.data.loader import open_log
from banditstats.data.policy import PolicySums, aggregate_policy
from banditstats.data.relation import LogRelation
from banditstats.data.sources.data_source import DataSource
from banditstats.data.trials import read_trials
from banditstats.errors import compute_alpha
from banditstats.offpolicy.checks import list_missing_data_findings
from banditstats.offpolicy.column_screen import screen_log
from banditstats.offpolicy.evaluation.context_model import estimate_with_context
from banditstats.offpolicy.evaluation.estimation import compute_policy_statistics, estimate_policy_value
from banditstats.offpolicy.evaluation.findings import ContextModelOk, ContextModelShift
from banditstats.offpolicy.evaluation.overlap import check_overlap
from banditstats.offpolicy.evaluation.policy import UNIFORM_POLICY, PolicyChoice, resolve_policy
from banditstats.offpolicy.evaluation.result import Evaluation
from banditstats.offpolicy.logging_policy import (
    apply_strata,
    infer_fixed_propensities,
    summarize_without_covariates,
    validate_fixed_allocation,
)
from banditstats.offpolicy.metric_format import MetricFormat
from banditstats.offpolicy.request import ColumnNames, Contexts, build_off_policy_request
from banditstats.stats.intervals import compute_critical_value


class _AggregatedLog(NamedTuple):
    """The first pass over a log.

    Attributes:
        relation: The rows, with propensities if the log has strata.
        summary: None if the log records propensities.
        sums: The statistics under the target policy.
        fixed_propensities: By arm. None if `relation` has propensities.
        reward_column: The name of the reward.
        missing_data_check: On rows without an arm or a reward.
    """

    relation: LogRelation
    summary: LogSummary | None
    sums: PolicySums
    fixed_propensities: dict[str, float] | None
    reward_column: str
    missing_data_check: Check


def _aggregate_log(log: LogRelation, split: Split) -> _AggregatedLog:
    summary = None if log.schema.has_propensity else summarize_without_covariates(log, split)
    fixed_propensities = None if summary is None else infer_fixed_propensities(log, summary)
    log = apply_strata(log)
    sums = aggregate_policy(log, fixed_propensities)
    [reward_field] = log.schema.rewards.values()
    missing_data_check = check_missing_data(
        sums.report,
        row_counts=np.bincount(sums.arm_index, sums.row_counts),
        filled_counts={reward_field.column: np.bincount(sums.arm_index, sums.reward_counts)},
        is_missing_zero=log.options.missing == "zero",
    )
    return _AggregatedLog(log, summary, sums, fixed_propensities, reward_field.column, missing_data_check)


def evaluate(
    log: DataSource,
    policy: PolicyChoice,
    *,
    context: Contexts | None = None,
    split: Split = None,
    strata: ColumnNames = None,
    ignore: ColumnNames = None,
    confidence_level: float = 0.95,
    executor: Executor | None = None,
    **columns: Unpack[MetricKeywords],
) -> Evaluation:
    """Estimate the mean reward that a fixed policy would have earned on the log's traffic.

    Args:
        log: As for `analyze`. It needs propensities, or else a fixed allocation.
        policy: "uniform", one arm, a dict of arm to probability, or a column. The column holds the arm that
            the policy would play in each row, or the probability that it gives to the logged arm.
        context: Pre-treatment columns, or metrics that look back. A reward model on them narrows the doubly
            robust interval.
        split: The planned fixed allocation of a log without propensities.
        strata: Columns within whose values the allocation of a log without propensities was fixed.
        ignore: Columns that the arm itself changes, so that they are not screened as confounders.
        confidence_level: The coverage of the intervals.
        executor: Any `concurrent.futures` executor, on which the files are read.
        **columns: The column, file and event options of `analyze`. `reward` is one column, or a `Mean`
            without cap, a `Count`, a `Conversion` or a `Funnel`. Units whose window is open are left out.

    Returns:
        The inverse propensity, self-normalised and doubly robust estimates, with their checks.

    Raises:
        InputError: If the log or an argument is invalid, or the log has neither propensities nor a fixed
            allocation.

    Examples:
        >>> import banditstats as bs
        >>> import pandas as pd
        >>> log = pd.DataFrame({"arm": ["A", "B"], "reward": [100, 150], "n": [1000, 1000]})
        >>> bs.evaluate(log, {"A": 0.2, "B": 0.8}, count="n").estimates.round(3)
          estimator  value    low   high
        0       ipw   0.14  0.121  0.160
        1     snipw   0.14  0.123  0.159
        2        dr   0.14  0.123  0.159
    """
    critical_value = compute_critical_value(compute_alpha(confidence_level))
    policy_column = policy if isinstance(policy, str) and policy != UNIFORM_POLICY else None
    options, log_settings = build_off_policy_request(
        columns, context=context, strata=strata, ignore=ignore, policy=policy_column
    )
    context_names = options.covariates
    first_pass = functools.partial(_aggregate_log, split=split)

    with open_log(log, options, first_pass, executor) as opened_log:
        screened = screen_log(opened_log, first_pass, opened_log.first_pass_result.summary, split)
        aggregated = screened.opened.first_pass_result
        relation = aggregated.relation
        if aggregated.summary is not None:
            validate_fixed_allocation(aggregated.summary, screened.checks)
        target_policy = resolve_policy(policy, relation.schema, aggregated.sums)
        statistics = compute_policy_statistics(relation, aggregated.sums, target_policy)
        overlap_check = check_overlap(aggregated.sums, target_policy, statistics)
        context_model = None
        if context_names and overlap_check.status == "pass":
            trials = read_trials(relation).expand_to_single_trials()
            context_model = estimate_with_context(trials, target_policy, aggregated.fixed_propensities)

    estimates = estimate_policy_value(
        statistics, critical_value, context_model.estimate if context_model else None
    )
    findings = [overlap_check]
    if context_model and context_model.has_significant_shift:
        findings.append(ContextModelShift(context_names))
    elif context_model:
        findings.append(ContextModelOk(context_names, variance_reduction=1 - estimates.variance_ratio))
    findings += list_missing_data_findings(aggregated.missing_data_check)
    findings += screened.event_checks

    settings = {"policy": policy, **log_settings, "split": split, "confidence_level": confidence_level}
    return Evaluation(
        intervals=estimates.intervals,
        effective_sample_size=statistics.sums.effective_sample_size,
        max_weight=statistics.max_weight,
        findings=merge_checks(findings, screened.checks),
        column_report=screened.column_report,
        logged=statistics.sums.reward_mean,
        n=int(statistics.sums.trial_count),
        policy_description=target_policy.description,
        metric=MetricFormat(aggregated.reward_column, statistics.support.is_binary, confidence_level),
        origin=aggregated.sums.report.provenance,
        settings=settings,
    )
