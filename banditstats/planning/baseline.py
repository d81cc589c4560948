"""The mean, standard deviation and daily traffic of a metric, estimated from a past log."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from banditstats.analysis.estimation import ArmSummary
from banditstats.analysis.settings import Settings
from banditstats.analysis.single_metric import (
    MetricKeywords,
    SingleMetricRequest,
    build_single_metric_request,
)
from banditstats.analysis.summary import summarize_log
from banditstats.data.events.report import JoinReport
from banditstats.data.loader import open_log
from banditstats.data.sources.data_source import DataSource
from banditstats.errors import InputError
from banditstats.metrics.covariates import Covariates
from banditstats.metrics.naming import MetricChoice
from banditstats.planning.records import SECONDS_PER_DAY, Baseline

_ARM_OPTIONS = {"arm", "labels", "propensity"}  # they do not apply, since all rows form one arm


def _compute_trial_std(summary: ArmSummary) -> float:
    """Return the standard deviation of one trial of the only arm, from the variance of its mean."""
    return float(np.sqrt(summary.variance[0] * summary.effective_size[0]))


def build_baseline_request(
    reward: MetricChoice | None, covariates: Covariates, columns: Mapping[str, Any]
) -> SingleMetricRequest:
    """Return how to read a past log, for the arguments of `plan` with these names."""
    option_names = {*MetricKeywords.__optional_keys__, "per"} - _ARM_OPTIONS
    return build_single_metric_request({"reward": reward, **columns}, option_names, covariates=covariates)


def _compute_window_days(report: JoinReport | None) -> float:
    """Return how long after its assignment a unit's last window closes."""
    if report is None or not report.is_dated:
        return 0.0
    window_ends = [maturity.window.end for maturity in report.inputs.values() if maturity.window]
    return max([0.0, *window_ends]) / SECONDS_PER_DAY


def estimate_baseline(
    log: DataSource, request: SingleMetricRequest, per: Literal["row", "unit"] | None
) -> Baseline:
    """Return the baseline of the requested metric over all rows, so the log needs no arm column."""
    metrics = [request.metric] if request.metric else []
    covariates = request.covariates
    settings = Settings(split="fixed", per=per)
    options = dataclasses.replace(request.options, one_arm=True, propensity=False)
    with open_log(log, options, lambda relation: summarize_log(relation, metrics, settings)) as opened_log:
        summary = opened_log.first_pass_result
        filter_report = opened_log.relation.filter_report
        join_report = opened_log.relation.join_report

    unadjusted_std = _compute_trial_std(summary.pooled)
    adjusted_std = _compute_trial_std(summary.adjusted)
    if not (unadjusted_std > 0 and summary.has_enough_events[0]):
        raise InputError(
            f"{summary.metric} has too few events, or no variance, to plan from. Use a longer log."
        )
    reads_events = bool(options.event_inputs) or not options.sum_units
    is_bernoulli = summary.is_binary and not summary.is_clustered and not covariates
    return Baseline(
        mean=float(summary.pooled.mean[0]),
        std=None if is_bernoulli else adjusted_std,
        variance_reduction=1 - (adjusted_std / unadjusted_std) ** 2 if covariates and adjusted_std else None,
        daily_trials=summary.daily_trials,
        is_by_unit=summary.is_by_unit,
        provenance=summary.provenance,
        metric=summary.metric,
        filter_report=filter_report,
        join_report=join_report if reads_events else None,
        window_days=_compute_window_days(join_report),
    )
