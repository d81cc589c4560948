"""The tables of arms, comparisons, checks and verdicts."""

import numpy as np

from banditstats.analysis.batch import BatchAnalysis
from banditstats.analysis.checks.messages import build_check_columns
from banditstats.analysis.effects import MetricEffects
from banditstats.analysis.experiment import compute_shrunk_lifts
from banditstats.analysis.messages.verdict import format_verdict
from banditstats.analysis.pipeline import AnalyzedBatch
from banditstats.analysis.tables.grouped import GroupedColumns, flatten_columns, merge_columns
from banditstats.analysis.verdicts import Winner
from banditstats.arrays import Array, take_per_row


def get_arm_labels(analysis: BatchAnalysis) -> Array:
    """Return the labels with shape (experiment, arm)."""
    return np.array(analysis.source.design.rows.arms, object)


def build_arm_table(batch: AnalyzedBatch) -> GroupedColumns:
    """Return a row for each metric and arm."""
    labels = get_arm_labels(batch.analysis)
    parts = []
    for effects in batch.analysis.metrics:
        columns: dict[str, Array | str] = {
            "metric": effects.name,
            "arm": labels,
            "n": effects.sample_sizes.astype(np.int64),
            "mean": effects.means.estimate,
            "low": effects.means.low,
            "high": effects.means.high,
            "prob_best": effects.ranking.prob_best,
            "expected_loss": effects.ranking.expected_loss,
            "pooled_mean": effects.pooled_means,
        }
        parts.append(flatten_columns(columns, np.ones(labels.shape, bool)))
    return merge_columns(parts)


def _build_optional_columns(analysis: BatchAnalysis, effects: MetricEffects) -> dict[str, Array | str]:
    columns: dict[str, Array | str] = {}
    if shrunk := compute_shrunk_lifts(effects, analysis.settings):
        if effects is not analysis.metrics[0]:  # the prior is of the first metric only
            shrunk = shrunk.shift(np.nan)
        columns |= {"shrunk_lift": shrunk.estimate, "shrunk_low": shrunk.low, "shrunk_high": shrunk.high}
    if analysis.guardrails:
        guardrail = analysis.guardrails.get(effects.name)
        columns["guardrail"] = guardrail.states.astype(object) if guardrail else ""
    if analysis.settings.noninferiority is not None:
        states = np.array([advice.losses.states for advice in analysis.advice if advice.losses], object)
        columns["noninferiority"] = states if effects is analysis.metrics[0] else ""
    if effects.variance_reduction is not None:
        columns["variance_reduction"] = effects.variance_reduction
    return columns


def build_comparison_table(batch: AnalyzedBatch) -> GroupedColumns:
    """Return a row for each metric and variant."""
    labels = get_arm_labels(batch.analysis)
    parts = []
    for effects in batch.analysis.metrics:
        differences = effects.versus_control
        columns: dict[str, Array | str] = {
            "metric": effects.name,
            "arm": labels,
            "versus": take_per_row(labels, effects.control)[:, None],
            "difference": differences.difference.estimate,
            "low": differences.difference.low,
            "high": differences.difference.high,
            "pvalue": differences.pvalue,
            "pvalue_adjusted": effects.adjusted_pvalues,
            "lift": differences.lift.estimate,
            "lift_low": differences.lift.low,
            "lift_high": differences.lift.high,
            "pooled_difference": effects.pooled_differences,
            "prob_beat": effects.prob_beat,
        }
        parts.append(
            flatten_columns(columns | _build_optional_columns(batch.analysis, effects), effects.is_variant)
        )
    return merge_columns(parts)


def build_check_table(batch: AnalyzedBatch) -> GroupedColumns:
    """Return a row for each finding."""
    checks = batch.analysis.checks
    experiment_index = np.repeat(np.arange(len(checks)), [len(findings) for findings in checks])
    columns = build_check_columns([finding for findings in checks for finding in findings])
    return GroupedColumns(
        experiment_index, {name: np.array(column, object) for name, column in columns.items()}
    )


def build_verdict_table(batch: AnalyzedBatch) -> GroupedColumns:
    """Return a row for each experiment. `pvalue` is its smallest adjusted one, or 1 after a failed check."""
    analysis = batch.analysis
    first = analysis.metrics[0]
    ranking = first.ranking
    labels = get_arm_labels(analysis)
    differences = analysis.comparers[0].compare_with(ranking.leader).difference.negate()
    actions = np.array([advice.action for advice in analysis.advice], object)
    conclusions = analysis.conclusions
    pvalues = first.adjusted_pvalues
    if first.spec.noninferiority is not None:
        pvalues = np.array([advice.losses.pvalues for advice in analysis.advice if advice.losses])
    columns = {
        "status": np.array([conclusion.status for conclusion in conclusions], object),
        "arm": np.array(
            [conclusion.arm if isinstance(conclusion, Winner) else None for conclusion in conclusions], object
        ),
        "n": first.sample_sizes.sum(axis=1).astype(np.int64),
        "leader": take_per_row(labels, ranking.leader),
        "versus": take_per_row(labels, ranking.runner_up),
        "difference": take_per_row(differences.estimate, ranking.runner_up) + 0.0,  # −0.0 becomes 0.0
        "low": take_per_row(differences.low, ranking.runner_up),
        "high": take_per_row(differences.high, ranking.runner_up),
        "method": np.array([allocation.method for allocation in analysis.allocations], object),
        "text": np.array([format_verdict(conclusion) for conclusion in conclusions], object),
        "action": actions,
        "pvalue": np.where(actions == "fix", 1.0, pvalues.min(axis=1)),
    }
    return GroupedColumns(np.arange(len(actions)), columns)
