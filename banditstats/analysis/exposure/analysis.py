"""Add the effect by age, and its findings, to the analysis of a log of events."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from banditstats.analysis.aggregator import create_aggregator
from banditstats.analysis.batch import BatchAnalysis, replace_checks
from banditstats.analysis.checks.findings import Check
from banditstats.analysis.comparison import ArmComparer
from banditstats.analysis.design import Aggregator, Design, aggregate_compared
from banditstats.analysis.estimation import find_binary_experiments, prepare_metric
from banditstats.analysis.exposure import messages  # noqa: F401  (registers the text of the findings)
from banditstats.analysis.exposure.age_metrics import (
    AgedMetric,
    TimingMetrics,
    add_age_columns,
    find_aged_metric,
)
from banditstats.analysis.exposure.binning import limit_cells
from banditstats.analysis.exposure.curves import ExposureCurve
from banditstats.analysis.exposure.findings import GrowingEffect, UnsettledEffect, replace_effect_check
from banditstats.analysis.exposure.timing import ComparerFactory, PairFinding, TimingTest
from banditstats.analysis.guardrails import BROKEN
from banditstats.analysis.ranking import mask_arm
from banditstats.analysis.specs import MetricSpec
from banditstats.analysis.stratification import stratify
from banditstats.arrays import Array
from banditstats.data.aggregation.passes import LogProfile
from banditstats.data.aggregation.statistics import AggregationSpec, SufficientStatistics
from banditstats.metrics.base import Metric
from banditstats.metrics.inputs import MetricInputs
from banditstats.stats.intervals import Interval
from banditstats.stats.sequential import SequentialBoundary

_SECONDS_PER_DAY = 86_400


def _create_comparer_factory(analysis: BatchAnalysis, design: Design, name: str) -> ComparerFactory:
    """Return a cached function that compares a metric in `design`, at a single look, under `name`."""
    boundary = SequentialBoundary(analysis.settings.alpha)

    @functools.cache
    def get_comparer(metric: Metric) -> ArmComparer:
        spec = MetricSpec(name, metric)
        observed = design.select_observed(metric.inputs)
        is_binary = bool(find_binary_experiments(spec, observed, is_per_unit=False).all())
        data = prepare_metric(spec, observed, boundary, is_per_unit=False, is_binary=is_binary)
        return ArmComparer(data, analysis.comparers[0].control)

    return get_comparer


def _build_curves(
    aged: AgedMetric, total: ArmComparer, get_comparer: ComparerFactory, *, is_dated: bool
) -> list[ExposureCurve]:
    """Return each experiment's curve. That of a metric with a window ends with its reported difference."""
    ages = list(aged.ages)
    comparers = list(map(get_comparer, aged.list_cumulative_metrics()))
    if aged.window_end is not None:
        ages.append(aged.window_end)
        comparers.append(total)
    differences = np.stack([comparer.compare_with(total.control).difference for comparer in comparers], -1)
    display_ages = np.array(ages) / (_SECONDS_PER_DAY if is_dated else 1)
    return [
        ExposureCurve(aged.spec.name, display_ages, is_dated, Interval(*differences[:, experiment]))
        for experiment in range(len(total.control))
    ]


def _rank_finding(finding: Check) -> tuple[bool, bool, float]:
    """Return a key by which a finding that no window resolves is largest, and then the longest window."""
    if not isinstance(finding, UnsettledEffect):
        return False, not isinstance(finding, GrowingEffect), 0
    return True, finding.reason != "speed", finding.window.length if finding.window else np.inf


def _mask_focus_arms(analysis: BatchAnalysis) -> Array:
    is_variant = analysis.metrics[0].is_variant
    focus_arms = np.array([advice.focus_arm for advice in analysis.advice])
    return np.asarray(mask_arm(focus_arms, is_variant.shape[1]) & is_variant)


def _check_first_metric(analysis: BatchAnalysis, test: TimingTest) -> list[PairFinding]:
    """Test the pairs that decide: the focus arm and the control, and the leader and each other variant."""
    effects = analysis.metrics[0]
    leader = effects.ranking.leader
    arm_count = effects.sample_sizes.shape[1]
    pairs = test.check_pairs(effects.control, _mask_focus_arms(analysis))
    if arm_count > 2:
        is_rival = effects.is_variant & ~mask_arm(leader, arm_count) & ~effects.ranking.is_low_count_arm
        pairs += [
            pair for pair in test.check_pairs(leader, is_rival) if isinstance(pair.finding, UnsettledEffect)
        ]
    return pairs


def _check_guardrail(analysis: BatchAnalysis, test: TimingTest) -> list[PairFinding]:
    """Return the findings that call for a closed window, if it is violated or has a tolerance."""
    spec = test.aged.spec
    is_at_stake = (analysis.guardrails[spec.name].states == BROKEN) | (spec.tolerance is not None)
    return [
        pair
        for pair in test.check_pairs(test.total.control, _mask_focus_arms(analysis) & is_at_stake)
        if isinstance(pair.finding, UnsettledEffect) and pair.finding.window
    ]


def _add_findings(analysis: BatchAnalysis, pairs: Sequence[PairFinding]) -> BatchAnalysis:
    """Return `analysis` with the most restrictive finding of each experiment."""
    if not pairs:
        return analysis
    checks = list(analysis.checks)
    for experiment, finding in sorted(pairs, key=lambda pair: _rank_finding(pair.finding)):
        checks[experiment] = replace_effect_check(checks[experiment], finding)
    return replace_checks(analysis, checks)


def add_exposure(
    analysis: BatchAnalysis, aged_metrics: Sequence[AgedMetric], design: Design, *, is_dated: bool
) -> BatchAnalysis:
    """Return `analysis` with the curves of `aged_metrics`, and with the findings on their timing.

    Args:
        analysis: Of a batch.
        aged_metrics: In the order of its metrics.
        design: Its design, with the statistics of `list_age_inputs`.
        is_dated: Whether ages are in seconds.
    """
    totals = {comparer.data.spec.name: comparer for comparer in analysis.comparers}
    curves_by_metric = []
    pairs = []
    for aged in aged_metrics:
        total = totals[aged.spec.name]
        metric = aged.spec.metric
        name = aged.spec.name if metric.is_mean else metric.columns[0]
        get_comparer = _create_comparer_factory(analysis, design, name)
        curves_by_metric.append(_build_curves(aged, total, get_comparer, is_dated=is_dated))
        test = TimingTest(aged, total, get_comparer, is_dated)
        if total is analysis.comparers[0]:
            pairs += _check_first_metric(analysis, test)
        elif aged.is_guardrail_without_window:
            pairs += _check_guardrail(analysis, test)
    analysis = _add_findings(analysis, pairs)
    return dataclasses.replace(analysis, exposure_curves=list(zip(*curves_by_metric, strict=True)))


def _copy_design(parent: Design, run_pass: Aggregator) -> Design:
    """Return a design with the trials, weights and clusters of `parent`, and the metrics of `run_pass`."""

    def aggregate(**options: Any) -> SufficientStatistics:
        # A unit that has not reached an age has no value there.
        return dataclasses.replace(run_pass(**options), has_unobserved_trials=True)

    groups = parent.group_indices
    rows = aggregate(by_unit=False).select(groups)
    units = parent.units and aggregate(by_unit=True).select(groups)
    design = Design(groups, rows, units, stratify(units if units and parent.is_by_unit else rows))
    return aggregate_compared(design, aggregate, parent.weighting, parent.clusters and parent.clusters.key)


def list_age_inputs(aged_metrics: Sequence[AgedMetric], first: MetricSpec) -> tuple[MetricInputs, ...]:
    """Return the inputs of the pass by age. `first` is the metric that decides."""
    metrics = [metric for aged in aged_metrics for metric in aged.list_cumulative_metrics()]
    for aged in aged_metrics:
        if aged.spec is first or aged.is_guardrail_without_window:
            metrics += TimingMetrics.from_aged_metric(aged).list_metrics()
    return tuple(dict.fromkeys(metric.inputs for metric in metrics))


def create_exposure_analyzer(profile: LogProfile) -> Callable[[BatchAnalysis], BatchAnalysis]:
    """Return the function that adds the curves and their findings to a batch. All batches share one pass."""
    log = profile.log.source
    aggregator: Aggregator | None = None

    def analyze(analysis: BatchAnalysis) -> BatchAnalysis:
        nonlocal aggregator
        parent = analysis.source.design
        if log.join_report is None or parent.is_switchback:
            return analysis
        specs = [effects.spec for effects in analysis.metrics]
        aged_metrics = [aged for spec in specs if (aged := find_aged_metric(log, spec))]
        if not aged_metrics:
            return analysis
        if aggregator is None:
            pass_spec = AggregationSpec(list_age_inputs(aged_metrics, specs[0]))
            aged_profile = limit_cells(add_age_columns(profile, aged_metrics), pass_spec)
            aggregator = create_aggregator(aged_profile, pass_spec, profile.experiments.statistics.groups)
        design = _copy_design(parent, aggregator)
        return add_exposure(analysis, aged_metrics, design, is_dated=log.join_report.is_dated)

    return analyze
