"""The summary of a log that `evaluate`, `replay`, `personalise` and `plan` build on."""

from collections.abc import Sequence
from typing import NamedTuple

from banditstats.analysis.checks.allocation import Allocation
from banditstats.analysis.checks.data_quality import check_missing_data
from banditstats.analysis.checks.findings import Check
from banditstats.analysis.effects import select_experiment
from banditstats.analysis.estimation import ArmSummary, floor_sparse_variance, select_sample, summarize_arms
from banditstats.analysis.experiment import extract_experiment
from banditstats.analysis.pipeline import AnalyzedBatch, analyze_log, scan_log
from banditstats.analysis.settings import Settings
from banditstats.arrays import Array
from banditstats.data.provenance import Provenance
from banditstats.data.relation import LogRelation
from banditstats.metrics.naming import LabeledMetric


class LogSummary(NamedTuple):
    """The first metric of a log of one experiment. Arrays are by arm.

    Attributes:
        batch: The analysis that is summarized. Its columns have not been screened.
        metric: Its name.
        arms: The labels.
        provenance: Where the log came from.
        allocation: The kind of allocation, and its `split` check.
        missing_check: On rows without an arm or a reward.
        is_binary: Whether the metric is a rate.
        is_clustered: Whether it is a mean over rows, of which a unit has several.
        is_by_unit: Whether such units are the randomized trials.
        sample_sizes: The trials that have a value.
        row_trials: All trials, with a row as a trial.
        rows_without_propensity: In a log that has propensities.
        mean_cluster_size: The design effect of row counts.
        daily_trials: If times are dates.
        has_enough_events: Whether each arm has enough events for a comparison with the control.
        pooled: Of the randomized trials, with no weights or covariates.
        adjusted: The same with the covariates, unless the trials need weights.
        by_row: As if all rows were independent.
        floored_row_variance: The variances of `by_row`, but at least the pooled one in a sparse arm.
        design_effect: The factor by which units raise the variances of `pooled`, where rows are the trials.
    """

    batch: AnalyzedBatch
    metric: str
    arms: tuple[str, ...]
    provenance: Provenance
    allocation: Allocation
    missing_check: Check
    is_binary: bool
    is_clustered: bool
    is_by_unit: bool
    sample_sizes: Array
    row_trials: Array
    rows_without_propensity: int
    mean_cluster_size: float
    daily_trials: float | None
    has_enough_events: Array
    pooled: ArmSummary
    adjusted: ArmSummary
    by_row: ArmSummary
    floored_row_variance: Array
    design_effect: Array


def summarize_log(log: LogRelation, metrics: Sequence[LabeledMetric], settings: Settings) -> LogSummary:
    """Analyze an open log of one experiment. Without `metrics`, its first reward column is the metric."""
    [analyzed] = analyze_log(scan_log(log, metrics, [], settings), settings)
    batch = analyzed.analysis
    data = batch.comparers[0].data
    design = data.design
    profile = batch.source.profile
    by_row = summarize_arms(select_sample(data.spec, design.rows, is_per_unit=False), data.boundary)
    adjusted = data.pooled if design.weighted_strata else summarize_arms(data.compared, data.boundary)
    filled_counts = {
        column: profile.statistics.sum_by_arm(counts)[0] for column, counts in profile.filled_counts.items()
    }
    row_counts = profile.statistics.sum_by_arm(profile.row_counts)[0]
    return LogSummary(
        batch=analyzed,
        metric=data.spec.name,
        arms=design.rows.arms[0],
        provenance=batch.context.report.provenance,
        allocation=batch.allocations[0],
        missing_check=check_missing_data(
            batch.context.report, row_counts, filled_counts, batch.context.missing == "zero"
        ),
        is_binary=data.is_binary,
        is_clustered=data.is_clustered,
        is_by_unit=design.is_by_unit,
        sample_sizes=data.sample_sizes[0],
        row_trials=design.rows.sum_by_arm(design.rows.trial_counts)[0],
        rows_without_propensity=int(profile.missing_propensity_counts.sum()),
        mean_cluster_size=float(design.compute_mean_cluster_size()[0]),
        daily_trials=extract_experiment(batch, 0).daily_trials,
        has_enough_events=batch.metrics[0].versus_control.has_enough_events[0],
        pooled=select_experiment(data.pooled, 0),
        adjusted=select_experiment(adjusted, 0),
        by_row=select_experiment(by_row, 0),
        floored_row_variance=floor_sparse_variance(by_row, data.events)[0],
        design_effect=data.design_effect[0],
    )
