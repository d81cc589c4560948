"""From an open log to the analyses of its experiments."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from banditstats.analysis.aggregator import create_aggregator
from banditstats.analysis.batch import BatchAnalysis, BatchInput, LogContext, analyze_batch
from banditstats.analysis.checks.findings import NoComparableBlock
from banditstats.analysis.checks.messages import format_check
from banditstats.analysis.checks.strata import check_blocks
from banditstats.analysis.design import Design, infer_designs
from banditstats.analysis.exposure.analysis import create_exposure_analyzer
from banditstats.analysis.segmentation import SegmentColumn, check_segments, create_segment_reader
from banditstats.analysis.settings import Settings
from banditstats.analysis.specs import MetricSpec, build_metric_specs
from banditstats.analysis.time_designs import split_by_time_design
from banditstats.data.aggregation.numeric_strata import bin_numeric_strata
from banditstats.data.aggregation.passes import LogProfile, profile_log
from banditstats.data.aggregation.statistics import (
    AggregationSpec,
    SufficientStatistics,
    Weighting,
)
from banditstats.data.relation import LogRelation
from banditstats.errors import InputError, format_suggestion
from banditstats.metrics.naming import LabeledMetric


class ScannedLog(NamedTuple):
    """A log's metrics, and the result of the first pass over its rows."""

    specs: Sequence[MetricSpec]
    profile: LogProfile


class AnalyzedBatch(NamedTuple):
    """A batch of experiments, and the designs of the segments of at least those experiments."""

    analysis: BatchAnalysis
    segments: Sequence[SegmentColumn]


def _validate_arms(log: LogRelation, experiments: Sequence[tuple[str, ...]], settings: Settings) -> None:
    all_arms = list(dict.fromkeys(arm for arms in experiments for arm in arms))
    planned = settings.planned_weights
    if planned and (unplanned := [arm for arm in all_arms if arm not in planned]):
        raise InputError(
            f"The log has the arm {unplanned[0]!r}, but split does"
            f" not.{format_suggestion(unplanned[0], planned)}"
        )
    if len(all_arms) < 2 and log.schema.experiment is None and not log.options.one_arm:
        raise InputError(
            f"The column {log.schema.arm.column!r} has only one arm, {all_arms[0]!r}, so there is nothing to"
            " compare. Check that the log is complete, or name another column with arm."
        )
    settings.validate_control(sorted(all_arms))


def _validate_strata(log: LogRelation, rows: SufficientStatistics) -> None:
    """Raise `InputError` if no stratum has two arms. In a portfolio, that only fails a check."""
    columns = [field.column for field in log.schema.strata]
    if not columns or log.schema.experiment or log.options.one_arm:
        return
    check = check_blocks(rows, 0, columns)
    if isinstance(check, NoComparableBlock):
        raise InputError(format_check(check))


def scan_log(
    log: LogRelation,
    metrics: Sequence[LabeledMetric],
    guardrails: Sequence[LabeledMetric],
    settings: Settings,
) -> ScannedLog:
    """Run the first pass, which validates the log. Without `metrics`, its reward columns are the metrics."""
    if settings.per == "unit" and log.schema.unit is None and log.join_report is None:
        raise InputError(
            'per="unit" sums each unit\'s rows, but the log has no unit. Name its column with unit.'
        )
    reward_columns = {name: field.column for name, field in log.schema.rewards.items()}
    specs = build_metric_specs(reward_columns, metrics, guardrails, settings)
    log = bin_numeric_strata(log)
    profile = profile_log(log, tuple(spec.metric.inputs for spec in specs), settings.planned_weights)
    _validate_arms(log, profile.experiments.statistics.arms, settings)
    _validate_strata(log, profile.experiments.statistics)
    return ScannedLog(specs, profile)


def infer_log_designs(profile: LogProfile, settings: Settings) -> Iterator[Design]:
    """Yield the experiments of a log in batches of one design."""
    schema = profile.log.source.schema
    rows = profile.experiments.statistics
    return infer_designs(
        rows,
        create_aggregator(profile, AggregationSpec(tuple(rows.metrics)), rows.groups),
        may_repeat_units=schema.unit is not None and not profile.experiments.has_unique_units,
        has_unit=schema.unit is not None,
        is_per_unit=settings.per == "unit",
        weighting=Weighting.SAMPLING if schema.weight else Weighting.NONE,
    )


def analyze_log(scanned: ScannedLog, settings: Settings) -> list[AnalyzedBatch]:
    """Return the analyses of all experiments of a log that is still open, in batches."""
    specs, profile = scanned
    log = profile.log.source
    context = LogContext(log.schema, profile.report, profile.time_binning.encoding, log.options.missing)
    add_exposure = create_exposure_analyzer(profile)

    batches = []
    for part in split_by_time_design(profile, infer_log_designs(profile, settings), settings):
        read_segments = create_segment_reader(part.profile)
        for design in part.designs:
            segments = read_segments(design)
            source = BatchInput(
                design=design,
                profile=profile.experiments.select(design.group_indices),
                segment_checks=check_segments(design, segments),
                design_checks=part.get_checks(design),
            )
            batches += [
                AnalyzedBatch(add_exposure(analysis), segments)
                for analysis in analyze_batch(source, specs, context, part.settings)
            ]
    return batches
