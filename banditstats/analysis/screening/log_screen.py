"""Screen the columns of an open log, and add what its other readings show to its analysis."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from banditstats.analysis.batch import BatchAnalysis, analyze_batch, replace_checks
from banditstats.analysis.checks.findings import Check
from banditstats.analysis.exposure.closed_windows import find_window_request
from banditstats.analysis.exposure.curves import ExposureCurve
from banditstats.analysis.exposure.findings import replace_effect_check
from banditstats.analysis.pipeline import AnalyzedBatch, ScannedLog, analyze_log
from banditstats.analysis.screening.classification import screen_columns
from banditstats.analysis.screening.column_report import ColumnReport, merge_checks
from banditstats.analysis.screening.outcomes import Outcome, ReadingBatch
from banditstats.analysis.screening.pairing import find_paired_times
from banditstats.analysis.screening.reanalysis import FirstPass, Reanalyzer
from banditstats.analysis.screening.resolution import ResolutionConfig, resolve_suspects
from banditstats.analysis.screening.suspects import PairSuspect
from banditstats.analysis.settings import Settings
from banditstats.analysis.triggering import add_trigger_results
from banditstats.data.loader import OpenLog
from banditstats.errors import InputError


class _ScreenedExperiment(NamedTuple):
    outcome: Outcome
    report: ColumnReport
    checks: list[Check]  # without those of `report`
    exposure_curves: Sequence[ExposureCurve]


def _build_experiment(outcome: Outcome, report: ColumnReport) -> _ScreenedExperiment:
    analysis = outcome.source.batch.analysis
    curves = analysis.exposure_curves[outcome.batch_index] if analysis.exposure_curves else ()
    return _ScreenedExperiment(outcome, report, analysis.checks[outcome.batch_index], curves)


def _apply_closed_window(
    experiment: _ScreenedExperiment, name: str, reanalyzer: Reanalyzer
) -> _ScreenedExperiment:
    """Return the analysis on closed windows if one arm is sooner. The curves stay those of all events."""
    request = find_window_request(experiment.checks)
    if request is None:
        return experiment
    reading = dataclasses.replace(experiment.report.reading, window=request.window)
    outcome = reanalyzer.get_outcome(reading, name)
    if isinstance(outcome, InputError):  # the original finding then defers the decision
        return experiment
    windowed = _build_experiment(outcome, dataclasses.replace(experiment.report, reading=reading))
    return windowed._replace(
        checks=replace_effect_check(windowed.checks, request.finding),
        exposure_curves=experiment.exposure_curves,
    )


def _select_experiments(analysis: BatchAnalysis, indices: Sequence[int]) -> BatchAnalysis:
    if len(indices) == len(analysis.checks):
        return analysis
    specs = [effects.spec for effects in analysis.metrics]
    [selection] = analyze_batch(analysis.source.select(indices), specs, analysis.context, analysis.settings)
    return selection


def _add_findings(analysis: BatchAnalysis, experiments: Sequence[_ScreenedExperiment]) -> BatchAnalysis:
    analysis = dataclasses.replace(
        analysis,
        column_reports=[experiment.report for experiment in experiments],
        exposure_curves=[experiment.exposure_curves for experiment in experiments],
    )
    if not any(experiment.report.findings or experiment.exposure_curves for experiment in experiments):
        return analysis
    checks = [merge_checks(experiment.checks, experiment.report.checks) for experiment in experiments]
    return replace_checks(analysis, checks)


def _collect_batches(experiments: Sequence[_ScreenedExperiment]) -> Iterator[AnalyzedBatch]:
    """Yield the part of each batch whose experiments adopted its reading."""
    experiments_by_batch: Mapping[ReadingBatch, dict[int, _ScreenedExperiment]] = defaultdict(dict)
    for experiment in experiments:
        experiments_by_batch[experiment.outcome.source][experiment.outcome.batch_index] = experiment
    for source, members in experiments_by_batch.items():
        indices = sorted(members)
        analysis = _select_experiments(source.batch.analysis, indices)
        yield source.batch._replace(analysis=_add_findings(analysis, [members[index] for index in indices]))


def analyze_screened_log(
    opened: OpenLog[ScannedLog], first_pass: FirstPass, settings: Settings
) -> list[AnalyzedBatch]:
    """Return the analyses of all experiments of an open log, with every column accounted for.

    Args:
        opened: The log.
        first_pass: The function that `opened` was opened with.
        settings: The options of the analysis.
    """
    log = opened.relation
    batches = analyze_log(opened.first_pass_result, settings)
    designs = [batch.analysis.source.design for batch in batches]
    control = None if settings.control is None else str(settings.control)
    screenings = screen_columns(log, designs, control)
    paired_experiments = find_paired_times(designs)
    columns = opened.reader.list_columns(log)
    reanalyzer = Reanalyzer(opened.reader, first_pass, settings, batches)
    config = ResolutionConfig.from_log(log, reanalyzer, is_per_unit=settings.per == "unit")
    experiments = []
    for name, baseline in reanalyzer.baseline.items():
        screening = screenings[name]
        suspects = list(screening.suspects)
        if config.time_column is not None and name in paired_experiments:
            suspects.append(PairSuspect(config.time_column, explained_variance=math.nan))
        resolution = resolve_suspects(config, name, baseline, suspects)
        report = ColumnReport(columns, screening, resolution.findings, resolution.reading)
        experiment = _build_experiment(resolution.outcome, report)
        experiments.append(_apply_closed_window(experiment, name, reanalyzer))
    return add_trigger_results(opened, first_pass, settings, list(_collect_batches(experiments)))
