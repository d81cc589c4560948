"""The steps from the sufficient statistics of a batch of experiments to their decisions, in order."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from banditstats.analysis.checks import data_quality, stability, units
from banditstats.analysis.checks.allocation import Allocation, classify_allocations
from banditstats.analysis.checks.attrition import find_attrition
from banditstats.analysis.checks.design_checks import merge_design_checks, revise_allocation
from banditstats.analysis.checks.direction import check_directions
from banditstats.analysis.checks.findings import Check
from banditstats.analysis.checks.join import check_join
from banditstats.analysis.checks.maturity import check_maturity, drop_premature_checks
from banditstats.analysis.checks.relative_loss import check_relative_loss
from banditstats.analysis.checks.row_filter import check_filter
from banditstats.analysis.checks.strata import check_strata
from banditstats.analysis.comparison import ArmComparer
from banditstats.analysis.design import Design, partition_groups
from banditstats.analysis.dilution import DilutedEffect
from banditstats.analysis.effects import MetricEffects, estimate_effects
from banditstats.analysis.estimation import find_binary_experiments, prepare_metric
from banditstats.analysis.exposure.curves import ExposureCurve
from banditstats.analysis.guardrails import GuardrailStates, classify_guardrails
from banditstats.analysis.ranking import rank_arms
from banditstats.analysis.recommendation import Advice, recommend_actions
from banditstats.analysis.screening.column_report import ColumnReport
from banditstats.analysis.settings import Settings
from banditstats.analysis.specs import MetricSpec
from banditstats.analysis.verdicts import Conclusion, decide_verdicts
from banditstats.data.aggregation.statistics import ExperimentProfile
from banditstats.data.aggregation.time_encoding import TimeEncoding
from banditstats.data.relation import IngestReport
from banditstats.data.schema.fields import Schema


class LogContext(NamedTuple):
    """What all the experiments of a log share."""

    schema: Schema
    report: IngestReport
    time_encoding: TimeEncoding
    missing: str | None  # the option: "drop", "zero" or None

    @property
    def reward_columns(self) -> dict[str, str]:
        """The log's own name for each requested reward column."""
        return {name: field.column for name, field in self.schema.rewards.items()}


class BatchInput(NamedTuple):
    """All that was read about a batch of experiments.

    Attributes:
        design: Their trials.
        profile: What the first pass found about their rows.
        segment_checks: By experiment, the finding on the split within segments.
        design_checks: By experiment, the findings on a switchback or on reassigned units. Empty without any.
    """

    design: Design
    profile: ExperimentProfile
    segment_checks: Sequence[Check | None]
    design_checks: Sequence[Sequence[Check]] = ()

    def select(self, groups: Sequence[int]) -> BatchInput:
        """Return the input of `groups`, which are increasing indices into this batch."""
        return BatchInput(
            design=self.design.select(np.array(groups)),
            profile=self.profile.select(np.array(groups)),
            segment_checks=[self.segment_checks[index] for index in groups],
            design_checks=self.design_checks and [self.design_checks[index] for index in groups],
        )


@dataclasses.dataclass(frozen=True, eq=False)
class BatchAnalysis:
    """The analysis of a batch of experiments. Lists are by experiment, unless they are by metric."""

    context: LogContext
    settings: Settings
    source: BatchInput
    comparers: list[ArmComparer]  # by metric
    metrics: list[MetricEffects]  # by metric; the first decides
    guardrails: dict[str, GuardrailStates]
    allocations: list[Allocation]
    checks: list[list[Check]]
    conclusions: list[Conclusion]
    advice: list[Advice]
    column_reports: Sequence[ColumnReport] = ()  # empty until the columns are screened
    exposure_curves: Sequence[Sequence[ExposureCurve]] = ()  # empty without event times
    diluted_effects: Sequence[Sequence[DilutedEffect]] = ()  # empty without a trigger


def _check_attrition(
    source: BatchInput,
    context: LogContext,
    comparers: Sequence[ArmComparer],
    metrics: Sequence[MetricEffects],
) -> list[Check | None]:
    """Return the first finding among the metrics that decide. The `missing` option resolves the check."""
    findings: Mapping[int, Check] = {}
    for comparer, effects in zip(comparers, metrics, strict=True):
        if context.missing is None and (effects is metrics[0] or effects.spec.is_guardrail):
            findings = {
                **find_attrition(comparer, effects.ranking.leader, source.profile, context.reward_columns),
                **findings,
            }
    return [findings.get(index) for index in range(len(source.design.group_indices))]


def _run_checks(
    source: BatchInput,
    context: LogContext,
    settings: Settings,
    comparers: Sequence[ArmComparer],
    metrics: Sequence[MetricEffects],
    guardrails: dict[str, GuardrailStates],
    allocations: Sequence[Allocation],
) -> list[list[Check]]:
    """Return each experiment's findings: first of the checks that can fail, then of those that only warn."""
    design = source.design
    schema = context.schema
    join_report = context.report.join_report
    attrition = _check_attrition(source, context, comparers, metrics)
    missing_rows = data_quality.check_missing_rows(
        source.profile,
        context.report,
        is_missing_zero=context.missing == "zero",
        needs_time=schema.timestamp is not None,
        needs_propensity=design.is_propensity_weighted,
    )
    findings_by_check = [
        check_filter(
            context.report.filter_report, [group.experiment for group in design.rows.groups], settings
        ),
        [allocation.check for allocation in allocations],
        check_strata(design, [field.column for field in schema.strata]),
        units.check_crossover(design, schema.unit.column if schema.unit else None, join_report, settings),
        units.check_denominator(comparers[0], metrics[0], settings),
        units.check_covariate_balance(comparers[0], metrics[0]),
        attrition,
        check_directions(comparers, metrics, guardrails),
        check_relative_loss(metrics[0]),
        [
            check if allocation.method == "fixed" and not allocation.differs_by_block else None
            for check, allocation in zip(source.segment_checks, allocations, strict=True)
        ],
        stability.check_drift(metrics[0]),
        stability.check_effect_trend(comparers[0], metrics[0]),
        stability.check_dispersion(comparers[0], metrics[0]),
        data_quality.check_duplicates(source.profile),
        # Both findings are of the `missing` check, and the failure takes precedence.
        [None if failure else warning for failure, warning in zip(attrition, missing_rows, strict=True)],
        [check_join(join_report)] * len(allocations),
        check_maturity([effects.spec for effects in metrics], source.profile, join_report),
        data_quality.check_outliers([comparer.data for comparer in comparers]),
        data_quality.check_event_counts(comparers[0].data),
    ]
    return [
        drop_premature_checks([check for check in checks if check is not None])
        for checks in zip(*findings_by_check, strict=True)
    ]


def replace_checks(analysis: BatchAnalysis, checks: list[list[Check]]) -> BatchAnalysis:
    """Return `analysis` with `checks`, and with the conclusions and advice that follow from them."""
    comparers = analysis.comparers
    effects = analysis.metrics[0]
    settings = analysis.settings
    conclusions = decide_verdicts(comparers, effects, checks, settings.margin)
    advice = recommend_actions(
        comparers, effects, analysis.guardrails, conclusions, checks, settings.planned_size
    )
    return dataclasses.replace(analysis, checks=checks, conclusions=conclusions, advice=advice)


def _analyze_uniform_batch(
    source: BatchInput,
    specs: Sequence[MetricSpec],
    is_binary: Sequence[bool],
    context: LogContext,
    settings: Settings,
) -> BatchAnalysis:
    design = source.design
    control = np.array([settings.find_control(arms) for arms in design.rows.arms])
    allocations = classify_allocations(design, source.profile.assignments, settings)
    if source.design_checks:
        allocations = list(map(revise_allocation, allocations, source.design_checks, strict=True))
    is_fixed_allocation = np.array([allocation.method == "fixed" for allocation in allocations])
    comparers = []
    metrics = []
    for spec, is_rate in zip(specs, is_binary, strict=True):
        observed = design.select_observed(spec.metric.inputs)
        boundary = settings.create_boundary(observed.assigned_counts.sum(axis=1))
        data = prepare_metric(spec, observed, boundary, is_per_unit=settings.per == "unit", is_binary=is_rate)
        comparer = ArmComparer(data, control)
        ranking = rank_arms(comparer, settings.prior)
        comparers.append(comparer)
        metrics.append(estimate_effects(comparer, ranking, is_fixed_allocation, settings))
    guardrails = classify_guardrails(comparers, metrics)
    checks = _run_checks(source, context, settings, comparers, metrics, guardrails, allocations)
    if source.design_checks:
        checks = list(map(merge_design_checks, checks, source.design_checks, strict=True))
    undecided = BatchAnalysis(
        context=context,
        settings=settings,
        source=source,
        comparers=comparers,
        metrics=metrics,
        guardrails=guardrails,
        allocations=allocations,
        checks=[],
        conclusions=[],
        advice=[],
    )
    return replace_checks(undecided, checks)


def analyze_batch(
    source: BatchInput, specs: Sequence[MetricSpec], context: LogContext, settings: Settings
) -> Iterator[BatchAnalysis]:
    """Yield the analyses of a batch, split so that each metric is a rate in all of a part or in none."""
    is_binary = [
        find_binary_experiments(spec, source.design, is_per_unit=settings.per == "unit") for spec in specs
    ]
    for groups in partition_groups(*is_binary):
        flags = [bool(is_rate[groups[0]]) for is_rate in is_binary]
        yield _analyze_uniform_batch(source.select(groups.tolist()), specs, flags, context, settings)
