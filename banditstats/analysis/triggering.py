"""What an analysis with `trigger` adds: the check of the trigger rates, and the effect on all traffic."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import partial

from banditstats.analysis.batch import BatchAnalysis, replace_checks
from banditstats.analysis.checks.findings import Check
from banditstats.analysis.dilution import DilutedEffect, compute_diluted_effects
from banditstats.analysis.effects import MetricEffects, select_experiment
from banditstats.analysis.pipeline import AnalyzedBatch, ScannedLog
from banditstats.analysis.screening.outcomes import Outcome
from banditstats.analysis.screening.reanalysis import FirstPass, Reanalyzer
from banditstats.analysis.settings import Settings
from banditstats.analysis.specs import MetricSpec
from banditstats.analysis.trigger_check import TriggerBalanced, check_trigger
from banditstats.data.aggregation.numeric_strata import bin_numeric_strata
from banditstats.data.aggregation.passes import profile_log
from banditstats.data.events.trigger import TRIGGER_FIELD
from banditstats.data.loader import OpenLog
from banditstats.data.relation import LogRelation
from banditstats.errors import InputError
from banditstats.metrics.mean import Mean


def _scan_trigger_rates(log: LogRelation, settings: Settings) -> ScannedLog:
    """Run the first pass over a table of units, with whether a unit had the trigger as the only metric."""
    spec = MetricSpec(TRIGGER_FIELD.column, Mean(TRIGGER_FIELD.column))
    schema = dataclasses.replace(log.schema, rewards={spec.name: TRIGGER_FIELD}, covariates=(), segments=())
    rates = dataclasses.replace(log.with_extra_fields([TRIGGER_FIELD]), schema=schema)
    profile = profile_log(bin_numeric_strata(rates), (spec.metric.inputs,), settings.planned_weights)
    return ScannedLog([spec], profile)


def _select_metrics(analysis: BatchAnalysis, index: int) -> dict[str, MetricEffects]:
    return {effects.name: select_experiment(effects, index) for effects in analysis.metrics}


def _select_outcome_metrics(outcome: Outcome) -> Mapping[str, MetricEffects]:
    return _select_metrics(outcome.source.batch.analysis, outcome.batch_index)


@dataclasses.dataclass(frozen=True)
class _TriggerAnalyzer:
    """Two further analyses of all assigned units, each under the reading that an experiment adopted."""

    event: str
    trigger_rates: Reanalyzer
    all_traffic: Reanalyzer

    def _analyze_experiment(self, analysis: BatchAnalysis, index: int) -> tuple[Check, list[DilutedEffect]]:
        rows = analysis.source.design.rows
        name = rows.groups[index].experiment
        arms = rows.arms[index]
        reading = analysis.column_reports[index].reading
        # Each join replaces the table of units. Later passes read it, so the join with the trigger is last.
        overall_outcome = self.all_traffic.get_outcome(reading, name)
        rate_outcome = self.trigger_rates.get_outcome(reading, name)
        if isinstance(rate_outcome, InputError):
            raise rate_outcome
        [rates] = _select_outcome_metrics(rate_outcome).values()
        check = check_trigger(self.event, arms, rates)
        if check.blocks_decision:
            return check, []
        if isinstance(overall_outcome, InputError):  # as when only the triggered units have a reward
            return check, []
        overall = _select_outcome_metrics(overall_outcome)
        dilute = partial(compute_diluted_effects, arms, is_trigger_balanced=check.status == "pass")
        effects = [
            effect
            for metric, triggered in _select_metrics(analysis, index).items()
            for effect in dilute(triggered, overall[metric], rates)
        ]
        if isinstance(check, TriggerBalanced):
            focus_arm = analysis.advice[index].contrast.arm
            focus_effect = next((effect for effect in effects if effect.arm == focus_arm), None)
            check = dataclasses.replace(check, effect=focus_effect)
        return check, effects

    def extend_batch(self, batch: AnalyzedBatch) -> AnalyzedBatch:
        """Return `batch` with each experiment's `trigger` check and effects on all traffic."""
        analysis = batch.analysis
        all_checks = []
        all_effects = []
        for index, checks in enumerate(analysis.checks):
            check, effects = self._analyze_experiment(analysis, index)
            all_checks.append([check, *checks])
            all_effects.append(effects)
        analysis = dataclasses.replace(analysis, diluted_effects=all_effects)
        return batch._replace(analysis=replace_checks(analysis, all_checks))


def add_trigger_results(
    opened: OpenLog[ScannedLog], first_pass: FirstPass, settings: Settings, batches: Sequence[AnalyzedBatch]
) -> list[AnalyzedBatch]:
    """Return the screened `batches` with what `trigger` adds. The events are joined again."""
    report = opened.relation.join_report
    if report is None or report.trigger is None:
        return list(batches)
    scan_rates = partial(_scan_trigger_rates, settings=settings)
    analyzer = _TriggerAnalyzer(
        event=report.trigger,
        trigger_rates=Reanalyzer(opened.reader, scan_rates, settings, batches),
        all_traffic=Reanalyzer(opened.reader.without_trigger(), first_pass, settings, batches),
    )
    return list(map(analyzer.extend_batch, batches))
